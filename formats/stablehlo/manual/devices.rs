//! The leading dims that stand for devices.
//!
//! A *lifted* value has all of them, each with the size of its axis, or of 1 if the devices along it agree.

use std::ops::BitOr;

use irc_dialects::dist::{Axis, DimLayout, Layout, Mesh, Part, Parts, RESHARD};
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, ensure};

use crate::import::emitter::Emitter;
use crate::lowering::span;
use crate::stablehlo::node::require_equal;

/// The device dims along which a value may differ.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mask(u32);

impl Mask {
    pub const NONE: Self = Self(0);

    pub fn of(dims: &[usize]) -> Self {
        Self(dims.iter().fold(0, |bits, dim| bits | 1 << dim))
    }

    pub fn has(self, dim: usize) -> bool {
        self.0 >> dim & 1 == 1
    }

    pub fn dims(self) -> impl Iterator<Item = usize> {
        (0..u32::BITS as usize).filter(move |&dim| self.has(dim))
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone)]
pub struct Devices {
    pub mesh: Mesh,
    /// The manual axes that have more than one device.
    axes: Vec<Axis>,
}

impl Devices {
    pub fn new(mesh: Mesh, manual: &[Axis]) -> Self {
        let axes = (0..mesh.axes().len()).filter(|&axis| manual.contains(&axis) && mesh.size(axis) > 1);
        Self { mesh, axes: axes.collect() }
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    pub fn dim_of(&self, axis: Axis) -> Option<usize> {
        self.axes.iter().position(|&own| own == axis)
    }

    pub fn size(&self, dim: usize) -> i64 {
        self.mesh.size(self.axes[dim])
    }

    /// How far apart neighbours along a dim are numbered.
    pub fn stride(&self, dim: usize) -> i64 {
        self.mesh.stride(self.axes[dim]) as i64
    }

    pub fn count(&self, dims: &[usize]) -> i64 {
        dims.iter().map(|&dim| self.size(dim)).product()
    }

    pub fn are_all_manual(&self) -> bool {
        self.count(&span(0..self.rank())) == self.mesh.ranks() as i64
    }

    /// The shape of a lifted value.
    pub fn shape(&self, mask: Mask, local: &[Dim]) -> Shape {
        let size = |dim| if mask.has(dim) { self.size(dim).into() } else { Dim::ONE };
        (0..self.rank()).map(size).chain(local.iter().copied()).collect()
    }

    /// A value is kept without the device dims if all devices agree on it. This gives it them.
    pub fn lifted(&self, b: &mut Emitter, x: Value, mask: Mask) -> Result<Value> {
        if mask == Mask::NONE { b.unsqueeze(x, &span(0..self.rank())) } else { Ok(x) }
    }

    /// A lifted value, repeated along these dims too.
    pub fn spread(&self, b: &mut Emitter, x: Value, mask: Mask) -> Result<Value> {
        let mut shape = b.shape(x);
        mask.dims().for_each(|dim| shape[dim] = self.size(dim).into());
        b.broadcast(x, &shape)
    }

    /// A lifted value in the form in which one with this mask is kept.
    pub fn kept(&self, b: &mut Emitter, x: Value, mask: Mask) -> Result<Value> {
        if mask == Mask::NONE { b.regroup(x, 0..self.rank(), &[]) } else { self.spread(b, x, mask) }
    }

    /// As [`Self::kept`], with each device holding its own block.
    pub fn pinned(&self, b: &mut Emitter, x: Value, mask: Mask) -> Result<Value> {
        let x = self.kept(b, x, mask)?;
        let layout_of = |(dim, size): (usize, Dim)| match self.axes.get(dim) {
            Some(&axis) if mask.has(dim) => DimLayout::Parts([Part { size, axes: [axis][..].into() }].into()),
            _ if self.are_all_manual() => DimLayout::Parts(Parts::new()),
            _ => DimLayout::Open,
        };
        let layout = Layout::new(self.mesh, b.shape(x).into_iter().enumerate().map(layout_of).collect(), Vec::new());
        let pinned = b.emit_one(&RESHARD, &[x], attrs![])?;
        b.function_mut().value_mut(pinned).set_layout(Some(layout.into()));
        Ok(pinned)
    }

    /// Deals the blocks of a local axis to the devices along some dims, major first, which must agree so far.
    pub fn dealt(&self, b: &mut Emitter, mut x: Value, dims: &[usize], axis: usize) -> Result<Value> {
        let axis = self.rank() + axis;
        ensure!(axis < b.rank(x), Invalid, "a dim is out of range");
        for &dim in dims {
            let (count, size) = (self.size(dim), b.size(x, axis));
            let block = b.simplify(size.floor_div(count));
            require_equal(b, size, block * count)?;
            let blocks = b.regroup(x, axis..axis + 1, &[count.into(), block])?;
            x = b.move_axis(blocks, axis, dim).and_then(|moved| b.merge(moved, dim..dim + 2))?;
        }
        Ok(x)
    }

    /// The inverse of [`Self::dealt`]: joins the blocks of the devices along some dims.
    pub fn collected(&self, b: &mut Emitter, x: Value, dims: &[usize], axis: usize) -> Result<Value> {
        let (axis, mut x) = (self.rank() + axis, self.spread(b, x, Mask::of(dims))?);
        for &dim in dims.iter().rev() {
            let blocks = b.unsqueeze(x, &[dim + 1]).and_then(|x| b.move_axis(x, dim, axis))?;
            x = b.merge(blocks, axis..axis + 2)?;
        }
        Ok(x)
    }
}
