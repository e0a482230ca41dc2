//! Fourier transforms, as products with the transform's matrix. A last dim of 2 holds complex numbers.

use std::f64::consts::TAU;

use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Operator, one};
use crate::lowering::position;
use crate::lowering::window::Windows;

pub const OPERATORS: &[Operator] = &[one("DFT", 3, "axis inverse onesided", dft), one("STFT", 4, "onesided", stft)];

/// The first `bins` terms of the transform of length `length` along the last dim but one, turning by `sign`.
fn transform(b: &mut Emitter, x: Value, length: Dim, bins: Dim, sign: f64) -> Result<Value> {
    let last = b.rank_from(x, 2)? - 1;
    let (size, parts) = (b.size(x, last - 1), b.size(x, last));
    ensure!(matches!(parts.as_constant(), Some(1 | 2)), Invalid, "the last dim must be 1 or 2, not {parts}");
    let (times, frequencies) = (b.ramp(size, 0, 2, I64)?, b.ramp(bins, 1, 2, I64)?);
    let steps = b.mul(times, frequencies).and_then(|steps| b.rem(steps, length))?;
    let turns = b.cast(steps, F64).and_then(|steps| b.div(steps, length))?;
    let angles = b.mul(turns, sign * TAU)?;
    let (cos, sin) = (b.cos(angles)?, b.sin(angles)?);
    let rows = [[cos, sin], [b.neg(sin)?, cos]].map(|row| b.stack(&row, 2));
    let rows = rows.into_iter().take(if parts == Dim::ONE { 1 } else { 2 }).collect::<Result<Vec<_>>>()?;
    let matrix = b.stack(&rows, 1)?;
    b.wide(x, |b, x| b.cast_like(matrix, x).and_then(|matrix| b.einsum("...tp,tpfq->...fq", &[x, matrix])))
}

fn dft(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, is_inverse, is_one_sided) = (n.input(0)?, n.flag("inverse", false), n.flag("onesided", false));
    let inner = b.rank_from(x, 2)? - 2;
    let default = n.int("axis", if n.opset < 20 { 1 } else { -2 });
    let axis =
        position(n.optional(2).map_or(Ok(default), |_| n.known_number(b, 2).map(|axis| axis as i64))?, inner + 2)?;
    ensure!(axis <= inner, Invalid, "the last dim cannot be transformed");
    let (size, gives_reals) = (b.size(x, axis), is_inverse && is_one_sided);
    let length = n.optional(1).map_or(Ok(if gives_reals { (size - 1) * 2 } else { size }), |_| n.size(b, 1))?;
    let half = length.floor_div(2) + 1;
    let mut x =
        b.move_axis(x, axis, inner).and_then(|x| b.slice(x, inner, 0, if gives_reals { half } else { length }))?;
    if gives_reals {
        // Each term that has a mirror image stands for that too.
        let doubled = b.ramp(b.size(x, inner), 0, 2, I64).and_then(|bins| b.mul(bins, 2))?;
        let is_alone = b.rem(doubled, length).and_then(|rest| b.equal(rest, 0))?;
        x = b.add(x, x).and_then(|twice| b.select(is_alone, x, twice))?;
    }
    let bins = if is_one_sided && !is_inverse { half } else { length };
    let mut y = transform(b, x, length, bins, if is_inverse { 1.0 } else { -1.0 })?;
    if is_inverse {
        y = b.div(y, length)?;
    }
    if gives_reals {
        y = b.slice(y, inner + 1, 0, 1)?;
    }
    b.move_axis(y, inner, axis)
}

fn stft(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (mut signal, step) = (n.input(0)?, n.known_number(b, 1)? as i64);
    // PyTorch leaves out the last dim of a real signal.
    if b.rank(signal) == 2 {
        signal = b.unsqueeze(signal, &[2])?;
    }
    let [_, samples, _] = b.exactly(signal)?;
    let length = match (n.optional(3), n.optional(2)) {
        (Some(_), _) => n.size(b, 3)?,
        (None, Some(window)) => b.ty(window).count(),
        (None, None) => samples,
    };
    let windows = Windows { strides: vec![step], ..Windows::new(&[length]) };
    let (mut frames, _) = b.move_axis(signal, 1, 2).and_then(|signal| b.unfold(signal, &windows, 0))?;
    if let Some(window) = n.optional(2) {
        frames = b.mul(frames, window)?;
    }
    let bins = if n.flag("onesided", true) { length.floor_div(2) + 1 } else { length };
    b.move_axis(frames, 1, 3).and_then(|frames| transform(b, frames, length, bins, -1.0))
}
