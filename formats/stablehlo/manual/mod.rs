//! `sdy.manual_computation`, which `jax.shard_map` gives: the program of one device, with collectives.
//!
//! irc's programs are global. So each value of the body gets a leading dim for each manual axis, which is split by
//! that axis. A collective is then a sum over such dims or a move of them, from which `partition` derives its own.

mod batching;
mod collectives;
mod devices;
mod lift;
mod varying;

use irc_dialects::dist::{Axes, Mesh};
use irc_dialects::internal::*;
use irc_dialects::ir::{Type, Value, Values};
use irc_dialects::{Result, bail, ensure};

pub use self::collectives::{all_gather, all_reduce, all_to_all, partition_id, permute, reduce_scatter};
pub use self::devices::Devices;
use self::devices::Mask;
use self::lift::Lifter;
use super::node::Node;
use super::reader::Reader;
use super::syntax::{Attr, AxisRef};
use crate::import::emitter::Emitter;

pub fn computation(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    ensure!(n.reader.devices.is_none(), Unsupported, "it lies within another");
    let (inward, outward, region) = (n.op.attrs.list("in_shardings"), n.op.attrs.list("out_shardings"), n.region(0)?);
    let fits = inward.len() == n.operands.len() && outward.len() == region.results.len();
    ensure!(fits, Invalid, "it needs a sharding for each operand and each result");
    let Some((mesh, manual)) = manual_axes(b, n, inward.iter().chain(outward).next())? else {
        return n.reader.region(b, region, &n.operands);
    };
    let devices = Devices::new(mesh, &manual);

    let (mut arguments, mut types) = (Vec::new(), Vec::new());
    for (&x, sharding) in n.operands.iter().zip(inward) {
        let (x, cuts) = (n.reader.meshes.constrain(b, x, Some(sharding))?, cuts(b, n.reader, &devices, sharding)?);
        let (mask, mut x) = (Mask::of(&cuts.concat()), devices.lifted(b, x, Mask::NONE)?);
        for (axis, along) in cuts.iter().enumerate() {
            x = devices.dealt(b, x, along, axis)?;
        }
        types.push(Type::new(b.element(x), b.shape(x).into_iter().skip(devices.rank())));
        arguments.push((devices.pinned(b, x, mask)?, mask));
    }
    // Composites would each need a rule of their own for more dims.
    n.reader.devices = Some(devices.clone());
    b.expand_composites(true);
    let body = b.region(&types, |b, params| n.reader.region(b, region, params));
    b.expand_composites(false);
    n.reader.devices = None;

    let results = Lifter::run(b, &devices, &body?, &arguments)?;
    let each = results.into_iter().zip(outward).map(|((x, mask), sharding)| {
        let cuts = cuts(b, n.reader, &devices, sharding)?;
        let x = devices.lifted(b, x, mask).and_then(|x| joined(b, &devices, x, &cuts))?;
        n.reader.meshes.constrain(b, x, Some(sharding))
    });
    each.collect()
}

/// None for a mesh without axes.
fn manual_axes<'m>(b: &mut Emitter, n: &mut Node<'_, 'm>, any: Option<&'m Attr<'m>>) -> Result<Option<(Mesh, Axes)>> {
    let Some(Attr::Sharding(sharding)) = any else { bail!(Invalid, "it needs a sharding") };
    let name = |attr: &Attr<'m>| {
        if let Attr::Text(name) = attr { Some(AxisRef { name: name.clone(), sub_axis: None }) } else { None }
    };
    let names: Vec<AxisRef<'_>> = n.op.attrs.list("manual_axes").iter().filter_map(name).collect();
    n.reader.meshes.axes(b, &sharding.mesh, &names)
}

/// For each dim of a sharding, the device dims that cut it.
fn cuts<'m>(
    b: &mut Emitter,
    reader: &mut Reader<'m>,
    devices: &Devices,
    sharding: &'m Attr<'m>,
) -> Result<Vec<Vec<usize>>> {
    let Attr::Sharding(sharding) = sharding else { bail!(Invalid, "expected a sharding") };
    ensure!(sharding.unreduced.is_empty(), Unsupported, "it has a value that is unreduced");
    let each = sharding.dims.iter().map(|dim| match reader.meshes.axes(b, &sharding.mesh, &dim.axes)? {
        Some((mesh, axes)) if mesh == devices.mesh => {
            Ok(axes.into_iter().filter_map(|axis| devices.dim_of(axis)).collect())
        }
        _ => bail!(Invalid, "its shardings must have one mesh"),
    });
    let cuts: Vec<Vec<usize>> = each.collect::<Result<_>>()?;
    let all = cuts.concat();
    ensure!(Mask::of(&all).dims().count() == all.len(), Invalid, "a sharding uses an axis twice");
    Ok(cuts)
}

/// The global value. Along an axis that cuts nothing, the first device's block counts.
fn joined(b: &mut Emitter, devices: &Devices, mut x: Value, cuts: &[Vec<usize>]) -> Result<Value> {
    ensure!(
        b.rank(x) == devices.rank() + cuts.len(),
        Invalid,
        "a sharding of {} dims does not fit its result",
        cuts.len()
    );
    for (axis, along) in cuts.iter().enumerate() {
        x = devices.collected(b, x, along, axis)?;
    }
    for dim in 0..devices.rank() {
        if b.size(x, dim) != 1.into() {
            x = b.slice(x, dim, 0, 1)?;
        }
    }
    b.regroup(x, 0..devices.rank(), &[])
}
