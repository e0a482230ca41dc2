//! The collectives of a manual computation. They are noted while its body is read, and carried out as it is lifted.

use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, ElementType, Op, OpDef, Reducer, Type, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::devices::{Devices, Mask};
use crate::import::emitter::Emitter;
use crate::stablehlo::body::Body;
use crate::stablehlo::node::Node;

/// It acts along the device dims `dims`. In this order, and each only if its attribute is there, it combines them by
/// `reduce`, joins their blocks along `join`, deals them those of `deal`, or gives each the block of one of `sources`.
pub static COLLECTIVE: OpDef = opaque_operation(
    "collective",
    1,
    &["dims", "reduce", "join", "deal", "sources", "shape"],
    |op| Ok(vec![Type::new(op.operands[0].element, op.attrs.dims("shape")?)]),
    |_| Err(error!(Internal, "a collective was not lifted")),
);

pub static DEVICE_NUMBER: OpDef = opaque_operation(
    "partition_id",
    0,
    &[],
    |_| Ok(vec![Type::scalar(ElementType::U32)]),
    |_| Err(error!(Internal, "a device's number was not lifted")),
);

fn devices(n: &Node<'_, '_>) -> Result<Devices> {
    n.reader.devices.clone().ok_or_else(|| error!(Unsupported, "it lies outside `sdy.manual_computation`"))
}

/// The rows of a table of device numbers.
fn table(n: &Node<'_, '_>, key: &str, mesh_size: usize) -> Result<Vec<Vec<i64>>> {
    let (numbers, sizes) = n.table(key, 2 * mesh_size)?;
    let is_device = |&number: &i64| (0..mesh_size as i64).contains(&number);
    ensure!(sizes.len() == 2 && numbers.iter().all(is_device), Invalid, "`{key}` must be rows of devices of the mesh");
    Ok(numbers.chunks(sizes[1].max(1)).map(<[i64]>::to_vec).collect())
}

/// The device dims, major first, along which the members of each group lie.
fn group_dims(n: &Node<'_, '_>, devices: &Devices) -> Result<Vec<usize>> {
    let irregular = || error!(Unsupported, "its groups do not run along whole manual axes");
    let groups = table(n, "replica_groups", devices.mesh.ranks())?;
    let (first, mut dims, mut offsets) = (groups.first().ok_or_else(irregular)?, Vec::new(), vec![0]);
    while let Some(next) = first.get(offsets.len()) {
        let fits = |dim: &usize| devices.stride(*dim) == next - first[0] && !dims.contains(dim);
        let dim = (0..devices.rank()).find(fits).ok_or_else(irregular)?;
        offsets = (0..devices.size(dim))
            .flat_map(|at| offsets.iter().map(move |own| own + at * devices.stride(dim)))
            .collect();
        dims.insert(0, dim);
    }
    let is_regular = |group: &Vec<i64>| {
        let starts_line = dims.iter().all(|&dim| group[0] / devices.stride(dim) % devices.size(dim) == 0);
        starts_line && group.iter().map(|member| member - group[0]).eq(offsets.iter().copied())
    };
    let covers_mesh = groups.len() * first.len() == devices.mesh.ranks();
    if covers_mesh && groups.iter().all(is_regular) { Ok(dims) } else { Err(irregular()) }
}

/// Notes a collective of each operand. `join` and `deal` are the attributes that name those dims.
fn collective(
    b: &mut Emitter,
    n: &Node<'_, '_>,
    reducer: Option<Reducer>,
    join: Option<&str>,
    deal: Option<&str>,
) -> Result<Values> {
    let devices = devices(n)?;
    let dims = group_dims(n, &devices)?;
    let each = n.operands.iter().map(|&x| {
        let (mut attrs, mut shape, count) = (attrs![dims = &dims[..]], b.shape(x), devices.count(&dims));
        if let Some(reducer) = reducer {
            attrs = attrs.with("reduce", reducer.name());
        }
        if let Some(deal) = deal {
            let axis = n.axis(deal, shape.len())?;
            (shape[axis], attrs) = (shape[axis].floor_div(count), attrs.with("deal", axis));
        }
        if let Some(join) = join {
            let axis = n.axis(join, shape.len())?;
            (shape[axis], attrs) = (shape[axis] * count, attrs.with("join", axis));
        }
        noted(b, x, attrs, shape)
    });
    each.collect()
}

fn noted(b: &mut Emitter, x: Value, attrs: Attrs, shape: Shape) -> Result<Value> {
    b.emit_one(&COLLECTIVE, &[x], attrs.with("shape", &shape[..]))
}

fn reducer(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Option<Reducer>> {
    let body = Body::read(b, n, 0)?;
    body.check_arity(2, 1)?;
    n.operands = n.operands.iter().map(|&x| Ok(body.promoted(b, &[x])?[0])).collect::<Result<_>>()?;
    let reducers =
        body.reducers(b).ok_or_else(|| error!(Unsupported, "it must take a sum, a product or an extreme"))?;
    Ok(Some(reducers[0]))
}

pub fn all_reduce(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    reducer(b, n).and_then(|reducer| collective(b, n, reducer, None, None))
}

pub fn reduce_scatter(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    reducer(b, n).and_then(|reducer| collective(b, n, reducer, None, Some("scatter_dimension")))
}

pub fn all_gather(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    collective(b, n, None, Some("all_gather_dim"), None)
}

pub fn all_to_all(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    collective(b, n, None, Some("concat_dimension"), Some("split_dimension"))
}

/// All pairs must lie along one axis, and be the same in each line along it.
pub fn permute(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (devices, x) = (devices(n)?, n.operands[0]);
    let rows = table(n, "source_target_pairs", devices.mesh.ranks())?;
    let pairs: Option<Vec<[i64; 2]>> = rows.into_iter().map(|row| row.try_into().ok()).collect();
    let pairs = pairs.ok_or_else(|| error!(Invalid, "`source_target_pairs` must be pairs"))?;
    if devices.rank() == 0 && pairs.len() == devices.mesh.ranks() {
        return Ok(x);
    }
    let along = |dim: usize| {
        let (stride, size) = (devices.stride(dim), devices.size(dim));
        let (place, mut sources) = (|device: i64| device / stride % size, vec![-1; size as usize]);
        for &[source, target] in &pairs {
            sources[place(target) as usize] = place(source);
        }
        let agrees = |&[source, target]: &[i64; 2]| {
            source - target == (sources[place(target) as usize] - place(target)) * stride
        };
        let count = sources.iter().filter(|&&source| source >= 0).count() * devices.mesh.ranks() / size as usize;
        (pairs.len() == count && pairs.iter().all(agrees)).then(|| attrs![dims = [dim], sources = sources])
    };
    let attrs = (0..devices.rank()).find_map(along);
    noted(b, x, attrs.ok_or_else(|| error!(Unsupported, "its pairs do not run along one manual axis"))?, b.shape(x))
}

pub fn partition_id(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    ensure!(devices(n)?.are_all_manual(), Unsupported, "it needs all axes of the mesh to be manual");
    b.emit_one(&DEVICE_NUMBER, &[], attrs![])
}

pub fn dims_of(op: &Op) -> Vec<usize> {
    op.attrs.ints("dims").into_iter().flatten().map(|dim| dim as usize).collect()
}

/// Whether the devices of a group all get the same result.
pub fn unifies(op: &Op) -> bool {
    op.attrs.get("deal").is_none() && op.attrs.get("sources").is_none()
}

/// The result of a noted collective, from its lifted operand.
pub fn carried_out(b: &mut Emitter, devices: &Devices, op: &Op, x: Value) -> Result<Value> {
    let dims = dims_of(op);
    let axis = |key| op.attrs.int(key, None).ok().map(|axis| axis as usize);
    let mut x = devices.spread(b, x, Mask::of(&dims))?;
    if let Some(reducer) = op.attrs.text("reduce", None).ok().and_then(|name| Reducer::from_name(&name)) {
        x = b.reduce(reducer, x, &dims, true)?;
    }
    match (axis("join"), axis("deal"), op.attrs.ints("sources")) {
        (Some(join), Some(deal), _) => {
            // The blocks to deal get a dim of their own, since the two axes may be one.
            let (at, count) = (devices.rank() + deal, devices.count(&dims));
            let block = b.size(x, at).floor_div(count);
            let x = b.regroup(x, at..at + 1, &[count.into(), block])?;
            let x = devices.collected(b, x, &dims, join + usize::from(join >= deal))?;
            devices.dealt(b, x, &dims, deal).and_then(|x| b.merge(x, at..at + 2))
        }
        (Some(join), None, _) => devices.collected(b, x, &dims, join),
        (None, Some(deal), _) => devices.dealt(b, x, &dims, deal),
        (None, None, Ok(sources)) => permuted(b, x, dims[0], &sources),
        _ => Ok(x),
    }
}

/// A device whose source is -1 gets zeros.
fn permuted(b: &mut Emitter, x: Value, dim: usize, sources: &[i64]) -> Result<Value> {
    let size = sources.len() as i64;
    let received = || (0..).zip(sources.iter().copied()).filter(|&(_, source)| source >= 0);
    let shift = received().next().map_or(0, |(target, source)| (target - source).rem_euclid(size));
    let is_shift = received().all(|(target, source)| (source + shift) % size == target);
    let sources = b.sizes(&sources.iter().map(|&source| Dim::from(source)).collect::<Vec<_>>())?;
    let moved = match is_shift {
        true => b.emit_one(&tensor::ROTATE, &[x], attrs![shifts = [shift], axes = [dim]])?,
        false => b.gather(x, sources, dim)?,
    };
    if received().count() as i64 == size {
        return Ok(moved);
    }
    let rank = b.rank(x);
    let receives = b.greater_equal(sources, 0).and_then(|receives| b.along(receives, dim, rank))?;
    b.select(receives, moved, 0)
}
