//! Running sums, products and extremes along an axis.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::Bool;
use irc_dialects::ir::{BinaryOp, Value};
use irc_dialects::{Result, ensure};

use super::reduce::line;
use super::{Emitter, Node, Table};
use crate::lowering::running::{Accumulate, Prefix};

pub(super) const TABLE: Table = &[
    ("cumsum", |b, n| running(b, n, 0.0, Emitter::cumsum)),
    ("cumprod", |b, n| {
        let products = running(b, n, 1.0, Emitter::cumprod)?;
        if b.rank(n.x()?) == 0 { b.reshape(products, &[]) } else { Ok(products) }
    }),
    ("logcumsumexp", |b, n| running(b, n, f64::NEG_INFINITY, Emitter::log_cum_sum_exp)),
    ("cummax", |b, n| running_extreme(b, n, BinaryOp::GreaterEqual)),
    ("cummin", |b, n| running_extreme(b, n, BinaryOp::LessEqual)),
];

fn running(b: &mut Emitter, n: &Node<'_>, identity: f64, accumulate: Accumulate) -> Result<Value> {
    let (x, axis) = line(b, n)?;
    let x = b.cast(x, n.element()?)?;
    ensure!(b.element(x) != Bool, Invalid, "it takes numbers, not bools");
    let prefix = Prefix { is_reversed: n.flag("reverse")?, is_exclusive: n.flag("exclusive")? };
    b.over_prefixes(x, axis, prefix, identity, accumulate)
}

/// The extremes, and then their positions.
fn running_extreme(b: &mut Emitter, n: &mut Node<'_>, beats: BinaryOp) -> Result<Value> {
    let (x, axis) = line(b, n)?;
    let positions = b.running_extreme_positions(x, axis, beats)?;
    n.give(&[b.cast(positions, n.element_of(1)?)?]);
    b.gather_elements(x, positions, axis)
}
