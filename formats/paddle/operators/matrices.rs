//! Products, and other functions of matrices.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};
use smallvec::smallvec;

use super::create::identity;
use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("matmul", |b, n| matmul(b, n.x()?, n.input(1)?, n.flag("transpose_x")?, n.flag("transpose_y")?)),
    ("bmm", |b, n| b.matmul(n.x()?, n.input(1)?)),
    ("mv", |b, n| b.matmul(n.x()?, n.input(1)?)),
    ("dot", |b, n| b.einsum("...k,...k->...", &[n.x()?, n.input(1)?])),
    ("einsum", |b, n| b.einsum(&n.text("equation")?, &n.inputs(0)?)),
    ("linear_v2", |b, n| {
        let transposes = n.flag("transpose_weight")?;
        b.all_wide([n.x()?, n.input(1)?, n.input(2)?], |b, [x, weight, bias]| {
            matmul(b, x, weight, false, transposes).and_then(|product| b.add(product, bias))
        })
    }),
    ("addmm", add_product),
    ("baddbmm", add_product),
    ("bilinear", |b, n| {
        let products = b.einsum("bi,oij,bj->bo", &[n.x()?, n.input(2)?, n.input(1)?])?;
        n.optional(3)?.map_or(Ok(products), |bias| b.add(products, bias))
    }),
    ("multi_dot", |b, n| {
        let factors = n.inputs(0)?;
        let (&first, rest) = factors.split_first().ok_or_else(|| error!(Invalid, "there is nothing to multiply"))?;
        rest.iter().try_fold(first, |product, &factor| b.matmul(product, factor))
    }),
    ("kron", kron),
    ("cross", cross),
    ("matrix_power", matrix_power),
    ("inverse", |b, n| eliminate(b, n.x()?).map(|eliminated| eliminated.inverse)),
    ("det", |b, n| eliminate(b, n.x()?).map(|eliminated| eliminated.determinant)),
];

/// A vector is not transposed.
fn matmul(b: &mut Emitter, x: Value, y: Value, transpose_x: bool, transpose_y: bool) -> Result<Value> {
    let flags = [("transpose_a", transpose_x && b.rank(x) > 1), ("transpose_b", transpose_y && b.rank(y) > 1)];
    let set = flags.into_iter().filter(|(_, is_set)| *is_set);
    let attrs = set.fold(attrs![], |attrs, (name, _)| attrs.with(name, true));
    b.emit_one(&tensor::MATMUL, &[x, y], attrs)
}

fn add_product(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    b.all_wide([n.x()?, n.input(1)?, n.input(2)?], |b, [rest, x, y]| {
        let product = b.matmul(x, y)?;
        let (product, rest) = (b.affine(product, n.float("alpha")?, 0)?, b.affine(rest, n.float("beta")?, 0)?);
        b.add(product, rest)
    })
}

fn kron(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, y) = (n.x()?, n.input(1)?);
    let rank = b.rank(x).max(b.rank(y));
    let padded = |value| [&vec![Dim::ONE; rank - b.rank(value)][..], &b.shape(value)].concat();
    let (major, minor) = (padded(x), padded(y));
    let x = b.reshape(x, &major.iter().flat_map(|&size| [size, Dim::ONE]).collect::<Vec<_>>())?;
    let y = b.reshape(y, &minor.iter().flat_map(|&size| [Dim::ONE, size]).collect::<Vec<_>>())?;
    let shape: Vec<Dim> = (0..rank).map(|axis| major[axis] * minor[axis]).collect();
    b.mul(x, y).and_then(|products| b.reshape(products, &shape))
}

fn cross(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    /// Stands for the first axis of size 3.
    const NO_AXIS: i64 = 9;
    let (x, y) = (n.x()?, n.input(1)?);
    let axis = match n.int("axis")? {
        NO_AXIS => b.shape(x).iter().position(|size| *size == 3.into()),
        _ => Some(n.axis_of(b, "axis", x)?),
    };
    let axis = axis.ok_or_else(|| error!(Invalid, "{} has no dim of 3", b.ty(x)))?;
    let mut turned = |value, shift: i64| b.emit_one(&tensor::ROLL, &[value], attrs![shifts = [shift], axes = [axis]]);
    let [x_next, x_last, y_next, y_last] = [turned(x, -1)?, turned(x, 1)?, turned(y, -1)?, turned(y, 1)?];
    let (forward, backward) = (b.mul(x_next, y_last)?, b.mul(x_last, y_next)?);
    b.sub(forward, backward)
}

/// By repeated squaring.
fn matrix_power(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, exponent, shape) = (n.x()?, n.int("n")?, b.shape(n.x()?));
    let size = shape[b.rank_from(x, 2)? - 1];
    let (mut square, mut power) = (if exponent < 0 { eliminate(b, x)?.inverse } else { x }, None);
    let mut left = exponent.unsigned_abs();
    while left > 0 {
        if left % 2 == 1 {
            power = Some(power.map_or(Ok(square), |power| b.matmul(power, square))?);
        }
        (square, left) = (b.matmul(square, square)?, left / 2);
    }
    power.map_or_else(|| identity(b, size, size, n.element()?).and_then(|one| b.broadcast(one, &shape)), Ok)
}

struct Eliminated {
    inverse: Value,
    determinant: Value,
}

/// Gauss-Jordan elimination with partial pivoting, on each matrix with the identity beside it.
fn eliminate(b: &mut Emitter, x: Value) -> Result<Eliminated> {
    let (rank, shape, element) = (b.rank_from(x, 2)?, b.shape(x), b.element(x));
    ensure!(element.is_float(), Invalid, "it takes floats, not {element}");
    let (size, batch) = (shape[rank - 1], shape[..rank - 2].iter().product());
    let matrices = b.widened(x).and_then(|x| b.reshape(x, &[batch, size, size]))?;
    let one = identity(b, size, size, element.accumulator()).and_then(|one| b.broadcast(one, &[batch, size, size]))?;
    let start = [b.concat(&[matrices, one], 2)?, b.full(&[batch, Dim::ONE, Dim::ONE], 1, element.accumulator())?];
    let numbers = b.ramp(size, 1, 3, I64)?;
    let (end, _) = b.scan(size, &start, |b, step, states| {
        let (rows, here) = (states[0], b.reshape(step, &[Dim::ONE])?);
        let magnitudes = b.gather(rows, here, 2).and_then(|column| b.abs(column))?;
        let candidates = b.less(numbers, step).and_then(|is_done| b.select(is_done, -1, magnitudes))?;
        let best = b.emit_one(&tensor::ARGMAX, &[candidates], attrs![axis = 1, keepdims = true])?;
        let (is_here, is_best) = (b.equal(numbers, step)?, b.equal(numbers, best)?);
        let chosen = b.select(is_best, rows, 0).and_then(|only| b.sum(only, &[1], true))?;
        let swapped = b.gather(rows, here, 1).and_then(|displaced| b.select(is_best, displaced, rows))?;
        let (pivot, factors) = (b.gather(chosen, here, 2)?, b.gather(swapped, here, 2)?);
        let unit = b.div(chosen, pivot)?;
        let cleared = b.mul(factors, unit).and_then(|multiples| b.sub(swapped, multiples))?;
        let (stays, negated) = (b.equal(best, step)?, b.neg(pivot)?);
        let product = b.select(stays, pivot, negated).and_then(|signed| b.mul(states[1], signed))?;
        // After a pivot of 0 the rows are not finite.
        let determinant = b.equal(states[1], 0).and_then(|is_singular| b.select(is_singular, 0, product))?;
        Ok((smallvec![b.select(is_here, unit, cleared)?, determinant], smallvec![]))
    })?;
    let inverse = b.narrow(end[0], 2, size, size).and_then(|inverse| b.reshape(inverse, &shape))?;
    let determinant = b.reshape(end[1], &shape[..rank - 2])?;
    Ok(Eliminated { inverse: b.cast(inverse, element)?, determinant: b.cast(determinant, element)? })
}
