//! Matrix products and distances.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, tensor};

use super::reduce::vector_norm;
use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("mm bmm mv dot matmul", |b, n| b.matmul(n.x()?, n.tensor(1)?)),
    ("addmm addmv baddbmm", |b, n| b.matmul(n.tensor(1)?, n.tensor(2)?).and_then(|product| added(b, n, product))),
    ("addbmm", |b, n| b.einsum("bik,bkj->ij", &[n.tensor(1)?, n.tensor(2)?]).and_then(|product| added(b, n, product))),
    ("linear", |b, n| {
        let attrs = if b.rank(n.tensor(1)?) == 2 { attrs![transpose_b = true] } else { attrs![] };
        let product = b.emit_one(&tensor::MATMUL, &[n.x()?, n.tensor(1)?], attrs)?;
        n.optional("bias").map_or(Ok(product), |bias| b.add(product, bias))
    }),
    ("einsum", |b, n| b.einsum(&n.text("equation").replace(' ', ""), &n.tensors(1))),
    ("_cdist_forward", distances),
    ("_pdist_forward", pair_distances),
];

/// `beta * self + alpha * product`. With a `beta` of 0, not even a NaN of `self` counts.
fn added(b: &mut Emitter, n: &Node<'_>, product: Value) -> Result<Value> {
    let scaled = |b: &mut Emitter, x, factor| match n.known(factor) {
        Some(1.0) => Ok(x),
        _ => b.wide(x, |b, x| n.operand(b, factor, n.element()?.accumulator()).and_then(|factor| b.mul(x, factor))),
    };
    let product = scaled(b, product, "alpha")?;
    if n.known("beta") == Some(0.0) {
        return Ok(product);
    }
    scaled(b, n.x()?, "beta").and_then(|rest| b.add(product, rest))
}

fn distances(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, y) = (n.x()?, n.tensor(1)?);
    let (rows, columns) = (b.rank_from(x, 2)? - 1, b.rank_from(y, 2)? - 2);
    let (x, y) = (b.unsqueeze(x, &[rows])?, b.unsqueeze(y, &[columns])?);
    distance(b, n, x, y)
}

/// From each row to each later one.
fn pair_distances(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([count, _], shape) = (b.exactly(n.x()?)?, n.shape()?);
    let later_rows = b.iota(&[count], 0, I64).and_then(|rows| b.sub(count - 1, rows))?;
    let (ends, pairs) = (b.cumsum(later_rows, 0)?, b.iota(&shape, 0, I64)?);
    let first = b.count_below(ends, pairs, true)?;
    let second = b.gather(ends, first, 0).and_then(|end| b.sub(pairs, end)).and_then(|back| b.add(back, count))?;
    let (x, y) = (b.gather(n.x()?, first, 0)?, b.gather(n.x()?, second, 0)?);
    distance(b, n, x, y)
}

fn distance(b: &mut Emitter, n: &Node<'_>, x: Value, y: Value) -> Result<Value> {
    let differences = b.sub(x, y)?;
    let last = b.rank(differences) - 1;
    vector_norm(b, differences, n.float("p")?, &[last], false)
}
