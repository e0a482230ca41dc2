//! StableHLO spells out every broadcast, and irc's elementwise operations need none. So they read what was broadcast.

use irc_dialects::Result;
use irc_dialects::ir::{Scalar, Value};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashMap;

use crate::import::emitter::Emitter;

/// For each value that repeats a smaller one by NumPy's rules, that one.
#[derive(Default)]
pub struct Broadcasts(FxHashMap<Value, Value>);

impl Broadcasts {
    pub fn source(&self, x: Value) -> Value {
        self.0.get(&x).copied().unwrap_or(x)
    }

    pub fn spread(&mut self, b: &mut Emitter, source: Value, shape: &[Dim]) -> Result<Value> {
        let spread = b.broadcast(source, shape)?;
        let mut dims = b.ty(source).shape.iter().rev().zip(shape.iter().rev());
        // Where only the run shows whether a dim is 1, the broadcast has something to check.
        if spread != source && dims.all(|(&from, &to)| from == Dim::ONE || b.facts().equal(from, to)) {
            self.0.insert(spread, self.source(source));
        }
        Ok(spread)
    }

    /// The one number that a value holds throughout, if that is known.
    pub fn number(&self, b: &mut Emitter, x: Value) -> Option<Scalar> {
        let known = b.tensor(self.source(x)).filter(|known| known.count() == 1)?;
        Some(if known.element().is_float() { known.to_f64()[0].into() } else { known.to_i64()[0].into() })
    }
}
