//! Special functions, computed in f64.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F64;
use irc_dialects::ir::Value;

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("lgamma", |b, n| in_f64(b, n, Emitter::log_gamma)),
    ("digamma", |b, n| in_f64(b, n, Emitter::digamma)),
    // Paddle's stays infinite beyond -1 and 1.
    ("erfinv", |b, n| in_f64(b, n, |b, x| b.clamp(x, -1, 1).and_then(|x| b.inverse_erf(x)))),
];

fn in_f64(b: &mut Emitter, n: &Node<'_>, function: fn(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    let x = b.cast(n.x()?, F64)?;
    function(b, x).and_then(|result| b.cast(result, n.element()?))
}
