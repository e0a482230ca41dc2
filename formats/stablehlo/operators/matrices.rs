//! Triangular systems, Cholesky's factorisation, and batch normalisation.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure, tensor};
use smallvec::smallvec;

use super::{Operator, many, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::{Node, other_axes, require_equal, require_same_shape};

const NORM: &str = "epsilon feature_index";

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.triangular_solve", 2, triangular_solve).with("left_side lower unit_diagonal transpose_a"),
    one("stablehlo.cholesky", 1, cholesky).with("lower"),
    one("stablehlo.batch_norm_inference", 5, batch_norm_inference).with(NORM),
    many("stablehlo.batch_norm_training", 3, batch_norm_training).with(NORM),
    many("stablehlo.batch_norm_grad", 5, batch_norm_grad).with(NORM),
];

/// The axis of the rows of square matrices.
fn row_axis(b: &mut Emitter, x: Value) -> Result<usize> {
    let rows = b.rank_from(x, 2)? - 2;
    ensure!(b.element(x).is_float(), Invalid, "it takes floats, not {}", b.element(x));
    require_equal(b, b.size(x, rows), b.size(x, rows + 1)).map(|()| rows)
}

fn transposed_if(b: &mut Emitter, x: Value, rows: usize, holds: bool) -> Result<Value> {
    if holds { b.move_axis(x, rows, rows + 1) } else { Ok(x) }
}

/// One row or column, which keeps its dim.
fn line(b: &mut Emitter, x: Value, axis: usize, position: Value) -> Result<Value> {
    b.reshape(position, &[Dim::ONE]).and_then(|position| b.gather(x, position, axis))
}

fn with_line(b: &mut Emitter, x: Value, axis: usize, position: Value, line: Value) -> Result<Value> {
    b.reshape(position, &[Dim::ONE]).and_then(|position| b.scatter(&tensor::SCATTER, [x, position, line], axis, None))
}

/// Substitutes a row at a time, after the system is brought into the form `a @ x = b` with a lower `a`.
fn triangular_solve(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (matrix, sides) = (n.operands[0], n.operands[1]);
    let rows = row_axis(b, matrix)?;
    ensure!(b.rank(sides) == rows + 2, Invalid, "{} and {} differ in rank", b.ty(matrix), b.ty(sides));
    let is_transposed = match n.text("transpose_a")? {
        "NO_TRANSPOSE" => false,
        "TRANSPOSE" | "ADJOINT" => true,
        other => bail!(Invalid, "`{other}` is no way to transpose"),
    };
    let (is_right, has_units) = (!n.flag("left_side")?, n.flag("unit_diagonal")?);
    let is_upper = n.flag("lower")? == (is_transposed != is_right);
    let reversed = |b: &mut Emitter, x: Value, axis: usize| if is_upper { b.flip(x, axis) } else { Ok(x) };
    b.all_wide([sides, matrix], |b, [sides, matrix]| {
        let matrix = transposed_if(b, matrix, rows, is_transposed != is_right)?;
        let matrix = reversed(b, matrix, rows).and_then(|matrix| reversed(b, matrix, rows + 1))?;
        let sides = transposed_if(b, sides, rows, is_right).and_then(|sides| reversed(b, sides, rows))?;
        let (size, zeros) = (b.size(matrix, rows), b.full_like(sides, 0)?);
        require_equal(b, size, b.size(sides, rows))?;
        let (solved, _) = b.scan(size, &[zeros], |b, at, solved| {
            let (row, columns) = (line(b, matrix, rows, at)?, b.iota(&[size], 0, I64)?);
            let before = b.less(columns, at).and_then(|is_before| b.select(is_before, row, 0))?;
            let (known, side) = (b.matmul(before, solved[0])?, line(b, sides, rows, at)?);
            let (rest, pivot) = (b.sub(side, known)?, line(b, row, rows + 1, at)?);
            let next = if has_units { rest } else { b.div(rest, pivot)? };
            Ok((smallvec![with_line(b, solved[0], rows, at, next)?], Values::new()))
        })?;
        reversed(b, solved[0], rows).and_then(|solved| transposed_if(b, solved, rows, is_right))
    })
}

/// A column at a time. The other triangle of the result is zero.
fn cholesky(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (rows, is_upper) = (row_axis(b, n.operands[0])?, !n.flag("lower")?);
    b.wide(n.operands[0], |b, matrix| {
        let matrix = transposed_if(b, matrix, rows, is_upper)?;
        let (size, zeros) = (b.size(matrix, rows), b.full_like(matrix, 0)?);
        let (factor, _) = b.scan(size, &[zeros], |b, at, factor| {
            let row = line(b, factor[0], rows, at).and_then(|row| transposed_if(b, row, rows, true))?;
            let (column, known) = (line(b, matrix, rows + 1, at)?, b.matmul(factor[0], row)?);
            let rest = b.sub(column, known)?;
            let column = line(b, rest, rows, at).and_then(|it| b.sqrt(it)).and_then(|pivot| b.div(rest, pivot))?;
            let is_above = b.ramp(size, 0, 2, I64).and_then(|places| b.less(places, at))?;
            let column = b.select(is_above, 0, column)?;
            Ok((smallvec![with_line(b, factor[0], rows + 1, at, column)?], Values::new()))
        })?;
        transposed_if(b, factor[0], rows, is_upper)
    })
}

/// The axes that a batch norm takes statistics over, and these operands of one number a feature, to broadcast.
fn per_feature<const N: usize>(b: &mut Emitter, n: &Node<'_, '_>) -> Result<(Vec<usize>, [Value; N])> {
    let (x, rank) = (n.operands[0], b.rank(n.operands[0]));
    let (axis, mut vectors) = (n.axis("feature_index", rank)?, [x; N]);
    for (vector, &operand) in vectors.iter_mut().zip(&n.operands[1..]) {
        let [size] = b.exactly(operand)?;
        *vector = require_equal(b, size, b.size(x, axis)).and_then(|()| b.along(operand, axis, rank))?;
    }
    Ok((other_axes(&[axis], rank), vectors))
}

fn normalised(b: &mut Emitter, n: &Node<'_, '_>, [scale, offset, mean, variance]: [Value; 4]) -> Result<Value> {
    let (centred, factor) = (b.sub(n.operands[0], mean)?, b.inverse_deviation(variance, n.float("epsilon")?)?);
    b.mul(centred, factor).and_then(|unit| b.mul(unit, scale)).and_then(|scaled| b.add(scaled, offset))
}

fn batch_norm_inference(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    per_feature(b, n).and_then(|(_, vectors)| normalised(b, n, vectors))
}

fn batch_norm_training(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let (axes, [scale, offset]) = per_feature(b, n)?;
    let mean = b.mean(n.operands[0], &axes, true)?;
    let variance = b.sub(n.operands[0], mean).and_then(|it| b.square(it)).and_then(|it| b.mean(it, &axes, true))?;
    Ok(smallvec![normalised(b, n, [scale, offset, mean, variance])?, b.flatten(mean)?, b.flatten(variance)?])
}

fn batch_norm_grad(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let ((axes, [scale, mean, variance]), gradient) = (per_feature(b, n)?, n.operands[4]);
    require_same_shape(b, n.operands[0], gradient)?;
    let (centred, factor) = (b.sub(n.operands[0], mean)?, b.inverse_deviation(variance, n.float("epsilon")?)?);
    let unit = b.mul(centred, factor)?;
    let along = b.mul(gradient, unit)?;
    let (level, slope) = (b.mean(gradient, &axes, true)?, b.mean(along, &axes, true)?);
    let explained = b.mul(unit, slope).and_then(|tilt| b.add(tilt, level))?;
    let (rest, gain) = (b.sub(gradient, explained)?, b.mul(scale, factor)?);
    Ok(smallvec![b.mul(rest, gain)?, b.sum(along, &axes, false)?, b.sum(gradient, &axes, false)?])
}
