//! Reading and writing the diagonals of matrices.

use irc_dialects::ir::{Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Table};
use crate::lowering::diagonal::matrices_last;
use crate::lowering::{inverse_permutation, position};

pub(super) const TABLE: Table = &[
    ("diagonal", diagonal),
    ("trace", |b, n| {
        let lines = diagonal(b, n)?;
        let last = b.rank(lines) - 1;
        b.sum(lines, &[last], false)
    }),
    ("diag", diag),
    ("diag_embed", diag_embed),
    ("fill_diagonal_tensor", fill_diagonal),
];

/// The diagonal's distance above the main one.
fn offset(n: &Node<'_>) -> Result<i64> {
    let offset = n.int("offset")?;
    ensure!(i32::try_from(offset).is_ok(), Invalid, "`offset` cannot be {offset}");
    Ok(offset)
}

/// Square matrices with the lines of the last dim on a diagonal.
fn embedded(b: &mut Emitter, lines: Value, offset: i64, elsewhere: Scalar) -> Result<Value> {
    let (mut shape, element) = (b.shape(lines), b.element(lines));
    let last = position(-1, shape.len())?;
    let size: Dim = shape[last] + offset.abs();
    shape[last] = size;
    shape.push(size);
    let blank = b.full(&shape, elsewhere, element)?;
    b.with_diagonals(blank, offset, lines)
}

fn diagonal(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let order = matrices_last([n.int("axis1")?, n.int("axis2")?], b.rank(n.x()?))?;
    let matrices = b.transpose(n.x()?, &order)?;
    b.diagonals(matrices, offset(n)?)
}

fn diag(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    if b.rank(n.x()?) >= 2 {
        return b.diagonals(n.x()?, offset(n)?);
    }
    let line = b.flatten(n.x()?)?;
    embedded(b, line, offset(n)?, n.value("padding_value", n.element()?)?)
}

fn diag_embed(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let matrices = embedded(b, n.x()?, offset(n)?, 0.into())?;
    let order = matrices_last([n.int("dim1")?, n.int("dim2")?], b.rank(matrices))?;
    b.transpose(matrices, &inverse_permutation(&order))
}

fn fill_diagonal(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let order = matrices_last([n.int("dim1")?, n.int("dim2")?], b.rank(n.x()?))?;
    let matrices = b.transpose(n.x()?, &order)?;
    let shape = b.diagonals(matrices, offset(n)?).map(|old| b.shape(old))?;
    let diagonals = b.reshape(n.input(1)?, &shape)?;
    b.with_diagonals(matrices, offset(n)?, diagonals)
        .and_then(|written| b.transpose(written, &inverse_permutation(&order)))
}
