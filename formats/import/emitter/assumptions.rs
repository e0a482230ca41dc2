//! The facts that an import adds to a program, which every run is checked against.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Atom, Constraint, Dim, Relation};

use super::Emitter;

impl Emitter {
    /// Adds a condition on the sizes, and says whether it is then sure to hold. One inside a region or on
    /// sizes that depend on data cannot be checked before a run, and is left out.
    pub fn require(&mut self, constraint: Constraint) -> Result<bool> {
        let constraint = constraint.asked_by(self.origin().to_string());
        let of_inputs = |name| {
            let mut dims = self.function().arguments().flat_map(|param| &self.ty(param.value).shape);
            dims.any(|dim| dim.symbols().contains(name))
        };
        let symbols: Vec<_> = constraint.left.symbols().into_iter().chain(constraint.right.symbols()).collect();
        match self.facts().decide(&constraint) {
            Some(true) => Ok(true),
            None if self.depth == 0 && symbols.iter().all(of_inputs) => self.assume(constraint).map(|()| true),
            _ => self.facts().refuse_contradiction(&constraint).map(|()| false),
        }
    }

    /// Notes what broadcasting two values implies: `S` fits `min(S, 512)` only if `S <= 512`.
    pub fn note_broadcast(&mut self, a: Value, b: Value) -> Result<()> {
        for (a, b) in self.shape(a).into_iter().rev().zip(self.shape(b).into_iter().rev()) {
            for (whole, cut) in [(a, b), (b, a)] {
                if let Some(Atom::Min(x, y)) = cut.as_atom()
                    && let Some((_, limit)) = [(x, y), (y, x)].into_iter().find(|&(size, _)| size == whole)
                    && self.facts().at_most(2.into(), limit)
                {
                    self.require(Constraint::at_most(whole, limit))?;
                }
            }
        }
        Ok(())
    }

    /// Notes the elements of a value that is divided, rounding towards zero, for [`Self::shortened`].
    pub fn note_dividend(&mut self, dividend: Value) {
        self.settle();
        self.known_dims(dividend).into_iter().flatten().for_each(|dim| self.dividends.note_dividend(dim));
    }

    /// The size, without the cases of negative dividends that the convolutions so far rule out.
    pub fn shortened(&mut self, mut size: Dim) -> Result<Dim> {
        loop {
            for dividend in self.dividends.never_negative_in(size, self.facts()) {
                self.require(Constraint::new(dividend, Relation::AtLeast, 0))?;
            }
            // A quotient may have been divided again.
            let shorter = self.simplify(size);
            if shorter.weight() >= size.weight() {
                return Ok(shorter);
            }
            size = shorter;
        }
    }
}
