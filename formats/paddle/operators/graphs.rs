//! `paddle.geometric`: messages along the edges of a graph, and reductions over segments of rows.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{BinaryOp, Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, tensor};

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("segment_pool", |b, n| {
        let last = b.cast(n.input(1)?, I64).and_then(|segments| b.max(segments, &[0], false))?;
        let count = b.add(last, 1).and_then(|count| b.maximum(count, 0))?;
        let count = b.run_time_size(count)?;
        collect(b, n.x()?, n.input(1)?, count, n.choice("pooltype", &REDUCERS)?)
    }),
    ("send_u_recv", |b, n| b.gather(n.x()?, n.input(1)?, 0).and_then(|messages| receive(b, n, messages, 2))),
    ("send_ue_recv", |b, n| {
        let sent = b.gather(n.x()?, n.input(2)?, 0)?;
        combine(b, n, sent, n.input(1)?).and_then(|messages| receive(b, n, messages, 3))
    }),
    ("send_uv", |b, n| {
        let (from, to) = (b.gather(n.x()?, n.input(2)?, 0)?, b.gather(n.input(1)?, n.input(3)?, 0)?);
        combine(b, n, from, to)
    }),
];

const REDUCERS: [(&str, Reducer); 4] =
    [("SUM", Reducer::Sum), ("MEAN", Reducer::Avg), ("MAX", Reducer::Max), ("MIN", Reducer::Min)];

/// The message of each edge. The dims after the first broadcast.
fn combine(b: &mut Emitter, n: &Node<'_>, x: Value, y: Value) -> Result<Value> {
    let rank = b.rank_from(x, 1)?.max(b.rank_from(y, 1)?);
    let mut aligned = |value: Value| b.regroup(value, 1..1, &vec![Dim::ONE; rank - b.rank(value)]);
    let (x, y) = (aligned(x)?, aligned(y)?);
    b.binary(n.choice("message_op", &[("ADD", BinaryOp::Add), ("MUL", BinaryOp::Mul)])?, x, y)
}

/// The operand `at` names each message's node, and the next counts the nodes unless it is 0 or less.
fn receive(b: &mut Emitter, n: &Node<'_>, messages: Value, at: usize) -> Result<Value> {
    let given = n.dim(b, at + 1)?.max(0);
    let count = given + b.size(n.x()?, 0) * (Dim::ONE - given.min(1));
    collect(b, messages, n.input(at)?, count, n.choice("reduce_op", &REDUCERS)?)
}

/// Reduces the rows that go to each of `count` places. A place that gets none is 0.
fn collect(b: &mut Emitter, rows: Value, places: Value, count: Dim, reducer: Reducer) -> Result<Value> {
    let (mut shape, rank, element) = (b.shape(rows), b.rank_from(rows, 1)?, b.element(rows));
    shape[0] = count;
    let fold = if reducer == Reducer::Avg { Reducer::Sum } else { reducer };
    let blank = b.full(&shape, fold.identity(element), element)?;
    let folded = b.scatter(&tensor::SCATTER, [blank, places, rows], 0, Some(fold))?;
    let (zeros, ones) = (b.full(&[count], 0, I64)?, b.cast(places, I64).and_then(|places| b.full_like(places, 1))?);
    let arrivals = b.scatter(&tensor::SCATTER, [zeros, places, ones], 0, Some(Reducer::Sum))?;
    let arrivals = b.along(arrivals, 0, rank)?;
    match reducer {
        Reducer::Sum => Ok(folded),
        Reducer::Avg => {
            let divisors = b.maximum(arrivals, 1).and_then(|arrivals| b.cast(arrivals, element))?;
            b.div(folded, divisors)
        }
        _ => b.equal(arrivals, 0).and_then(|is_empty| b.select(is_empty, 0, folded)),
    }
}
