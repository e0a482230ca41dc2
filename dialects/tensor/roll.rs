//! `roll`, and `rotate`, its primitive form with one shift for each of some distinct axes.

use smallvec::smallvec;

use super::operands::shifted;
use crate::interp::{Evaluation, Tensor, array};
use crate::ir::{Builder, Call, Description, OpDef, OpView, Outside, Value, Values};
use crate::shape::{Dim, Shape};
use crate::{Result, attrs, ensure};

pub static ROLL: OpDef = OpDef::composite("roll", 1, &["shifts", "axes"], roll);

pub static ROTATE: OpDef =
    OpDef::primitive("rotate", 1, &["shifts", "axes"], describe, evaluate).with_gradient(|b, back| {
        let undone: Vec<Dim> = back.attrs.dims("shifts")?.into_iter().map(|shift| -shift).collect();
        b.emit_one(&ROTATE, &[back.cotangent], back.attrs.clone().with("shifts", undone)).map(Some)
    });

fn roll(b: &mut Builder, call: &Call<'_>) -> Result<Values> {
    let (x, shifts) = (call.operands[0], call.attrs.dims("shifts")?);
    let shape = b.shape(x);
    if call.attrs.get("axes").is_none() {
        let flat = b.reshape(x, &[b.ty(x).count()])?;
        let rolled = rotated(b, flat, &[shifts.into_iter().sum()])?;
        return Ok(smallvec![b.reshape(rolled, &shape)?]);
    }
    let (axes, mut totals) = (call.attrs.ints("axes")?, Shape::from_elem(Dim::ZERO, shape.len()));
    let paired = shifts.len() == axes.len() || shifts.len() == 1;
    ensure!(paired, Invalid, "`shifts` must have {} entries, not {}", axes.len(), shifts.len());
    for (axis, &shift) in axes.into_iter().zip(shifts.iter().cycle()) {
        let axis = attrs![axis = axis].axis(shape.len(), None)?;
        totals[axis] = totals[axis] + shift;
    }
    Ok(smallvec![rotated(b, x, &totals)?])
}

fn rotated(b: &mut Builder, x: Value, shifts: &[Dim]) -> Result<Value> {
    let (axes, shifts): (Vec<usize>, Vec<Dim>) =
        shifts.iter().copied().enumerate().filter(|&(_, shift)| shift != Dim::ZERO).unzip();
    b.emit_one(&ROTATE, &[x], attrs![shifts = shifts, axes = axes])
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let x = op.operands[0];
    let axes = op.attrs.axes("axes", x.rank())?;
    let (mut nest, mut access) = (Description::over(x.element, &x.shape), Description::identity(x.rank()));
    for (&axis, shift) in axes.iter().zip(op.attrs.dims_of_length("shifts", axes.len(), None)?) {
        let shift = match (shift.as_constant(), x.shape[axis].as_constant()) {
            (Some(shift), Some(size)) => shift.checked_rem(size).unwrap_or(0).into(),
            _ => shift,
        };
        access[axis] = shifted(&nest, axis, x.shape[axis], -shift, Outside::Wraps);
    }
    nest.operands.push(access);
    Ok(nest)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (mut x, attrs) = (run.operands[0].clone(), run.bound_attrs()?);
    for (axis, shift) in attrs.axes("axes", x.shape().len())?.into_iter().zip(attrs.ints("shifts")?) {
        let (before, size, after) = array::around(x.shape(), axis);
        let (rows, moved) =
            (x.reshaped(&[before, size, after])?, shift.checked_rem_euclid(size as i64).unwrap_or(0) as usize);
        let part = |start, length| array::block(&rows, &[0, start, 0], &[before, length, after]);
        x = array::concat(&[part(size - moved, moved)?, part(0, size - moved)?], 1)?.reshaped(x.shape())?;
    }
    Ok(vec![x])
}
