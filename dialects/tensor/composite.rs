//! What the decompositions of composites share.

use smallvec::smallvec;

use super::operands::Domain;
use super::require::require_equal;
use crate::ir::{Attrs, Backward, Builder, Call, OpDef, Value, Values};
use crate::shape::{Constraint, Dim, List};
use crate::{Result, ensure, error};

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

/// The decomposition of a function of one float, computed [`widely`].
pub(super) fn of_float(
    b: &mut Builder,
    call: &Call<'_>,
    function: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Values> {
    only(widely(b, call.operands, |b, x| function(b, x[0])))
}

/// The gradient of a function of one float, from its slope at the operand.
pub(super) fn by_slope(
    b: &mut Builder,
    back: &Backward<'_>,
    slope: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Option<Value>> {
    let gradient = widely(b, &[back.operands[0], back.cotangent], |b, wide| {
        let slope = slope(b, wide[0])?;
        b.mul(wide[1], slope)
    });
    gradient.map(Some)
}

/// The share of a gradient that each of several equal extremes gets. `ties` counts them, in integers.
pub(super) fn shared_among(b: &mut Builder, gradient: Value, ties: Value) -> Result<Value> {
    widely(b, &[gradient], |b, wide| {
        let ties = b.cast(ties, b.element(wide[0]))?;
        b.div(wide[0], ties)
    })
}

/// Adds an operation with one operand and no attributes.
pub(super) fn applied(b: &mut Builder, def: &'static OpDef, x: Value) -> Result<Value> {
    b.emit_one(def, &[x], Attrs::default())
}

/// An attribute that is a number and does not depend on sizes.
pub(super) fn number(attrs: &Attrs, key: &str, default: f64) -> Result<f64> {
    let number = attrs.scalar(key, Some(default.into()))?;
    number.as_f64().ok_or_else(|| error!(Invalid, "`{key}` must be a constant, not {number}"))
}

/// `x`, required to have `shape`. A dim that is written differently is reshaped, which checks it.
pub(super) fn conformed(b: &mut Builder, mut x: Value, shape: &[Dim], what: &str) -> Result<Value> {
    let mut current = b.shape(x);
    let possible =
        |(&a, &c): (&Dim, &Dim)| a == c || b.function().facts.decide(&Constraint::equal(a, c)) != Some(false);
    let fits = current.len() == shape.len() && current.iter().zip(shape).all(possible);
    ensure!(fits, Invalid, "{what} must have the shape {}, not {}", List(shape), List(&current));
    for (axis, &size) in shape.iter().enumerate() {
        require_before_reshape(b, x, axis, size)?;
        current[axis] = size;
        x = b.reshape(x, &current)?;
    }
    Ok(x)
}

/// Requires one dim of `x` to have `size`, where a reshape that follows would not: it lets any two empty shapes pass.
pub(super) fn require_before_reshape(b: &mut Builder, x: Value, axis: usize, size: Dim) -> Result<()> {
    let is_empty = b.ty(x).count() == Dim::ZERO || b.simplify(size) == Dim::ZERO;
    if is_empty { require_equal(b, b.ty(x).shape[axis], size) } else { Ok(()) }
}
