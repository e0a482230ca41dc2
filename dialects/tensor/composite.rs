//! What the decompositions of composites share.

use smallvec::smallvec;

use super::operands::Domain;
use crate::ir::{Builder, ElementType, Value, Values};
use crate::shape::{Constraint, Dim, List};
use crate::{Result, ensure};

/// Runs `body` on float operands of one type, with 16-bit floats as f32, and rounds its result back once.
pub(super) fn widely(
    b: &mut Builder,
    operands: &[Value],
    body: impl FnOnce(&mut Builder, &[Value]) -> Result<Value>,
) -> Result<Value> {
    let element = Domain::Floats.common(&operands.iter().map(|&operand| b.ty(operand)).collect::<Vec<_>>())?;
    let wide = operands.iter().map(|&operand| b.widened(operand)).collect::<Result<Values>>()?;
    body(b, &wide).and_then(|result| b.cast(result, element))
}

/// The results of a composite that has one.
pub(super) fn only(result: Result<Value>) -> Result<Values> {
    Ok(smallvec![result?])
}

/// `x`, required to have `shape`. A dim that is written differently is reshaped, which checks it.
pub(super) fn conformed(b: &mut Builder, mut x: Value, shape: &[Dim], what: &str) -> Result<Value> {
    let mut current = b.shape(x);
    let possible =
        |(&a, &c): (&Dim, &Dim)| a == c || b.function().facts.decide(&Constraint::equal(a, c)) != Some(false);
    let fits = current.len() == shape.len() && current.iter().zip(shape).all(possible);
    ensure!(fits, Invalid, "{what} must have the shape {}, not {}", List(shape), List(&current));
    for (axis, &size) in shape.iter().enumerate() {
        require_if_empty(b, x, axis, size)?;
        current[axis] = size;
        x = b.reshape(x, &current)?;
    }
    Ok(x)
}

/// Any two shapes with a 0 in them pass a reshape, so there a stand-in is reshaped to check one dim.
pub(super) fn require_if_empty(b: &mut Builder, x: Value, axis: usize, size: Dim) -> Result<()> {
    let given = b.ty(x).shape[axis];
    if b.ty(x).count() == Dim::ZERO && !b.function().facts.equal(given, b.simplify(size)) {
        let stand_in = b.full(&[given], 0, ElementType::Bool)?;
        b.reshape(stand_in, &[size])?;
    }
    Ok(())
}
