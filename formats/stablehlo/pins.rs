//! Turns the meshes and shardings of `sdy` into meshes and pins.

use std::collections::BTreeSet;
use std::sync::Arc;

use irc_dialects::dist::{Axes, DimLayout, Layout, Mesh, Part, RESHARD};
use irc_dialects::internal::*;
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::{Result, attrs, bail, ensure, error};
use rustc_hash::FxHashMap;

use super::syntax::{Attr, AxisRef, MeshRef, Module, Sharding, SubAxis};
use crate::import::emitter::Emitter;
use crate::import::identifier;

/// The meshes that shardings have named so far.
pub struct Meshes<'m> {
    module: &'m Module<'m>,
    /// None for a mesh without axes, which pins nothing.
    declared: FxHashMap<&'m MeshRef<'m>, Option<Declared<'m>>>,
}

/// A mesh in which each axis is cut wherever a sharding names a part of it.
struct Declared<'m> {
    mesh: Mesh,
    pieces: Vec<Piece<'m>>,
}

/// The part of an axis between two products of its sizes, major first.
struct Piece<'m> {
    axis: &'m str,
    from: i64,
    to: i64,
}

impl Declared<'_> {
    fn axes(&self, named: &[AxisRef<'_>]) -> Result<Axes> {
        let mut axes = Axes::new();
        for AxisRef { name, sub_axis } in named {
            let [from, to] = sub_axis.map_or([1, i64::MAX], SubAxis::ends);
            let lies_within = |piece: &Piece<'_>| piece.axis == name && from <= piece.from && piece.to <= to;
            let count = axes.len();
            axes.extend((0..self.pieces.len()).filter(|&at| lies_within(&self.pieces[at])));
            ensure!(axes.len() > count, Invalid, "the mesh `{}` has no axis `{name}`", self.mesh.name());
        }
        Ok(axes)
    }
}

impl<'m> Meshes<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        Self { module, declared: FxHashMap::default() }
    }

    fn declare(&self, b: &mut Emitter, reference: &'m MeshRef<'m>) -> Result<Option<Declared<'m>>> {
        let (name, axes) = match reference {
            MeshRef::Inline(axes) => (format!("mesh{}", self.declared.len()), axes),
            MeshRef::Named(name) => {
                let axes = self.module.meshes.get(name).ok_or_else(|| error!(Invalid, "there is no mesh `@{name}`"))?;
                (identifier(name), axes)
            }
        };
        ensure!(axes.len() <= Mesh::MAX_COUNT, Unsupported, "the mesh `{name}` has too many axes");
        let (mut pieces, mut named) = (Vec::new(), Vec::new());
        for (axis, size) in axes.iter() {
            ensure!(*size >= 1, Invalid, "the mesh axis `{axis}` must have a size of 1 or more, not {size}");
            let uses = self.module.sub_axes.iter().filter(|(mesh, used)| mesh == reference && used.name == *axis);
            let ends = uses.filter_map(|(_, used)| used.sub_axis).flat_map(SubAxis::ends);
            let cuts: BTreeSet<i64> = ends.filter(|&end| end != 1 && end != *size).collect();
            let cuts: Vec<i64> = [1].into_iter().chain(cuts).chain([*size]).collect();
            for (at, &[from, to]) in cuts.array_windows().enumerate() {
                ensure!(to >= from && to % from == 0, Unsupported, "the parts of the axis `{axis}` do not nest in it");
                let own = if cuts.len() == 2 { identifier(axis) } else { identifier(&format!("{axis}_{at}")) };
                pieces.push(Piece { axis, from, to });
                named.push((own, to / from));
            }
        }
        let named: Vec<(&str, i64)> = named.iter().map(|(name, size)| (&**name, *size)).collect();
        if named.is_empty() { Ok(None) } else { Ok(Some(Declared { mesh: b.mesh(&name, &named)?, pieces })) }
    }

    fn get(&mut self, b: &mut Emitter, reference: &'m MeshRef<'m>) -> Result<Option<&Declared<'m>>> {
        if !self.declared.contains_key(reference) {
            let declared = self.declare(b, reference)?;
            self.declared.insert(reference, declared);
        }
        Ok(self.declared[reference].as_ref())
    }

    /// The mesh, and its axes that stand for these. None for a mesh without axes.
    pub fn axes(
        &mut self,
        b: &mut Emitter,
        mesh: &'m MeshRef<'m>,
        named: &[AxisRef<'_>],
    ) -> Result<Option<(Mesh, Axes)>> {
        self.get(b, mesh)?.map(|declared| Ok((declared.mesh, declared.axes(named)?))).transpose()
    }

    fn layout(&mut self, b: &mut Emitter, x: Value, sharding: &'m Sharding<'m>) -> Result<Option<Arc<Layout>>> {
        let Some(declared) = self.get(b, &sharding.mesh)? else { return Ok(None) };
        let (ty, count) = (b.ty(x), sharding.dims.len());
        ensure!(count == ty.rank(), Invalid, "a sharding of {count} dims does not fit {}", ty.with_dist(None));
        let dims = sharding.dims.iter().zip(&ty.shape).map(|(dim, &size)| match declared.axes(&dim.axes)? {
            axes if axes.is_empty() && dim.is_open => Ok(DimLayout::Open),
            axes => Ok(DimLayout::Parts([Part { size, axes }].into())),
        });
        let partial = declared.axes(&sharding.unreduced)?.into_iter().map(|axis| (Reducer::Sum, axis));
        let layout = Layout::new(declared.mesh, dims.collect::<Result<_>>()?, partial.collect());
        layout.validate(ty, b.facts())?;
        let pins_nothing =
            count > 0 && layout.partial.is_empty() && layout.dims.iter().all(|it| *it == DimLayout::Open);
        Ok((!pins_nothing).then(|| layout.into()))
    }

    fn layout_of(&mut self, b: &mut Emitter, x: Value, attr: &'m Attr<'m>) -> Result<Option<Arc<Layout>>> {
        let Attr::Sharding(sharding) = attr else { bail!(Invalid, "expected a sharding, `#sdy.sharding<...>`") };
        self.layout(b, x, sharding).map_err(|error| error.at(sharding.offset))
    }

    pub fn pin_argument(&mut self, b: &mut Emitter, argument: Value, sharding: &'m Attr<'m>) -> Result<()> {
        let layout = self.layout_of(b, argument, sharding)?;
        b.function_mut().value_mut(argument).set_layout(layout);
        Ok(())
    }

    /// The value with a pin, if there is a sharding. The value itself is left as it is, for its other readers.
    pub fn constrain(&mut self, b: &mut Emitter, x: Value, sharding: Option<&'m Attr<'m>>) -> Result<Value> {
        let layout = sharding.map(|sharding| self.layout_of(b, x, sharding)).transpose()?.flatten();
        // A whole scalar costs nothing, and Shardy puts such constraints into the bodies of reductions.
        let layout = layout.filter(|layout| !layout.dims.is_empty() || !layout.partial.is_empty());
        if layout.is_none() || *b.ty(x).with_dist(layout.clone()).dist() == *b.ty(x).dist() {
            return Ok(x);
        }
        let pinned = b.emit_one(&RESHARD, &[x], attrs![])?;
        b.function_mut().value_mut(pinned).set_layout(layout);
        Ok(pinned)
    }
}
