//! Operators that combine the elements along some axes.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, OpDef, Reducer, Value};
use irc_dialects::{Result, attrs, tensor};

use super::{Emitter, Node, Operator, one};
use crate::lowering::running::{Accumulate, Prefix};
use crate::lowering::{position, span};

const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const LOCATE: &str = "axis keepdims select_last_index";

pub const OPERATORS: &[Operator] = &[
    one("ReduceSum", 2, REDUCE, |b, n| reduce(b, n, |b, x, axes, keep| b.sum(x, axes, keep))),
    one("ReduceMax", 2, REDUCE, |b, n| reduce(b, n, |b, x, axes, keep| b.max(x, axes, keep))),
    one("ReduceMin", 2, REDUCE, |b, n| reduce(b, n, |b, x, axes, keep| b.min(x, axes, keep))),
    one("ReduceProd", 2, REDUCE, |b, n| reduce(b, n, |b, x, axes, keep| b.reduce(Reducer::Prod, x, axes, keep))),
    one("ReduceMean", 2, REDUCE, |b, n| reduce(b, n, |b, x, axes, keep| b.mean(x, axes, keep))),
    one("ReduceL1", 2, REDUCE, |b, n| reduce(b, n, sum_of_magnitudes)),
    one("ReduceL2", 2, REDUCE, |b, n| reduce_reals(b, n, |b, x, axes, keep| b.p_norm(x, 2, axes, keep))),
    one("ReduceSumSquare", 2, REDUCE, |b, n| {
        reduce(b, n, |b, x, axes, keep| b.wide(x, |b, x| b.square(x).and_then(|x| b.sum(x, axes, keep))))
    }),
    one("ReduceLogSum", 2, REDUCE, |b, n| {
        reduce_reals(b, n, |b, x, axes, keep| b.sum(x, axes, keep).and_then(|sum| b.log(sum)))
    }),
    one("ReduceLogSumExp", 2, REDUCE, |b, n| reduce_reals(b, n, Emitter::log_sum_exp)),
    one("ArgMax", 1, LOCATE, |b, n| locate(b, n, &tensor::ARGMAX)),
    one("ArgMin", 1, LOCATE, |b, n| locate(b, n, &tensor::ARGMIN)),
    one("CumSum", 2, "exclusive reverse", |b, n| running(b, n, 0, Emitter::cumsum)),
    one("CumProd", 2, "exclusive reverse", |b, n| running(b, n, 1, Emitter::cumprod)),
    one("LogCumSumExp", 1, "axis", log_cum_sum_exp),
    one("Softmax", 1, "axis", |b, n| over_rows(b, n, |b, x, axis| b.softmax(x, axis))),
    one("LogSoftmax", 1, "axis", |b, n| over_rows(b, n, Emitter::precise_log_softmax)),
    one("Hardmax", 1, "axis", |b, n| over_rows(b, n, hardmax)),
];

type AlongAxis = fn(&mut Emitter, Value, usize) -> Result<Value>;

fn reduce(
    b: &mut Emitter,
    n: &Node<'_>,
    fold: impl FnOnce(&mut Emitter, Value, &[usize], bool) -> Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    let rank = b.rank(x);
    let axes = n.axes(b, 1, |_| rank)?.unwrap_or_default();
    let axes = if axes.is_empty() && !n.flag("noop_with_empty_axes", false) { span(0..rank) } else { axes };
    fold(b, x, &axes, n.flag("keepdims", true))
}

/// As [`reduce`], computing in f32 or f64 whatever the element type.
fn reduce_reals(
    b: &mut Emitter,
    n: &Node<'_>,
    fold: fn(&mut Emitter, Value, &[usize], bool) -> Result<Value>,
) -> Result<Value> {
    reduce(b, n, |b, x, axes, keep| {
        let real = if b.element(x).is_float() { b.widened(x)? } else { b.cast(x, ElementType::F64)? };
        fold(b, real, axes, keep).and_then(|folded| b.cast_like(folded, x))
    })
}

fn sum_of_magnitudes(b: &mut Emitter, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
    if b.element(x).is_float() {
        return b.p_norm(x, 1, axes, keepdims);
    }
    let magnitudes = b.abs(x)?;
    b.sum(magnitudes, axes, keepdims)
}

fn locate(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(b.rank(x), 0)?;
    let attrs = attrs![axis = axis, keepdims = n.flag("keepdims", true)];
    if !n.flag("select_last_index", false) {
        return b.emit_one(def, &[x], attrs);
    }
    let (last, flipped) = (b.size(x, axis) - 1, b.flip(x, axis)?);
    b.emit_one(def, &[flipped], attrs).and_then(|from_end| b.sub(last, from_end))
}

fn running(b: &mut Emitter, n: &Node<'_>, identity: i64, accumulate: Accumulate) -> Result<Value> {
    let x = n.input(0)?;
    let axis = position(n.known_number(b, 1)? as i64, b.rank(x))?;
    let prefix = Prefix { is_reversed: n.flag("reverse", false), is_exclusive: n.flag("exclusive", false) };
    b.over_prefixes(x, axis, prefix, identity, accumulate)
}

fn log_cum_sum_exp(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    b.log_cum_sum_exp(x, n.axis(b.rank(x), 0)?)
}

/// Before opset 13, a row is all the dims from `axis` on.
fn over_rows(b: &mut Emitter, n: &Node<'_>, compute: AlongAxis) -> Result<Value> {
    let x = n.input(0)?;
    let shape = b.shape(x);
    if n.opset >= 13 {
        return compute(b, x, n.axis(shape.len(), -1)?);
    }
    let axis = n.axis(shape.len(), 1)?;
    let rows = b.merge(x, axis..shape.len())?;
    compute(b, rows, axis).and_then(|rows| b.reshape(rows, &shape))
}

fn hardmax(b: &mut Emitter, x: Value, axis: usize) -> Result<Value> {
    let first = b.emit_one(&tensor::ARGMAX, &[x], attrs![axis = axis])?;
    b.one_hot(first, b.size(x, axis), axis).and_then(|is_first| b.cast_like(is_first, x))
}
