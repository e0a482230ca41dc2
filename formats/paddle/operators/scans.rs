//! Running sums, products and extremes along an axis.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::Bool;
use irc_dialects::ir::{BinaryOp, OpDef, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::reduce::line;
use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("cumsum", |b, n| running(b, n, 0.0, |b, x, axis| scanned(b, &tensor::CUMSUM, x, axis))),
    ("cumprod", |b, n| {
        let products = running(b, n, 1.0, |b, x, axis| scanned(b, &tensor::CUMPROD, x, axis))?;
        if b.rank(n.x()?) == 0 { b.reshape(products, &[]) } else { Ok(products) }
    }),
    ("logcumsumexp", |b, n| running(b, n, f64::NEG_INFINITY, Emitter::log_cum_sum_exp)),
    ("cummax", |b, n| running_extreme(b, n, BinaryOp::GreaterEqual)),
    ("cummin", |b, n| running_extreme(b, n, BinaryOp::LessEqual)),
];

fn scanned(b: &mut Emitter, def: &'static OpDef, x: Value, axis: usize) -> Result<Value> {
    b.emit_one(def, &[x], attrs![axis = axis])
}

type Scan = fn(&mut Emitter, Value, usize) -> Result<Value>;

fn running(b: &mut Emitter, n: &Node<'_>, identity: f64, scan: Scan) -> Result<Value> {
    let ((x, axis), reverse) = (line(b, n)?, n.flag("reverse")?);
    let mut x = b.cast(x, n.element()?)?;
    ensure!(b.element(x) != Bool, Invalid, "it takes numbers, not bools");
    if reverse {
        x = b.flip(x, axis)?;
    }
    if n.flag("exclusive")? {
        x = b.pad_axis(x, axis, Dim::ONE, Dim::from(-1), identity)?;
    }
    let scanned = scan(b, x, axis)?;
    if reverse { b.flip(scanned, axis) } else { Ok(scanned) }
}

/// The extremes, and then their positions.
fn running_extreme(b: &mut Emitter, n: &mut Node<'_>, beats: BinaryOp) -> Result<Value> {
    let (x, axis) = line(b, n)?;
    let positions = b.running_extreme_positions(x, axis, beats)?;
    n.give(&[b.cast(positions, n.element_of(1)?)?]);
    b.gather_elements(x, positions, axis)
}
