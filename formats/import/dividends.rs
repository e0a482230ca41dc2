//! Exporters count windows as `(H - 3) / 2 + 1`, with a division that rounds towards zero. That is a long expression
//! unless `H - 3` is known not to be negative, which it is wherever a convolution needs one such window to fit.

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Constraint, Dim, Facts};

/// Real models have a few of each, and each size is searched for all.
const MAX_NOTED: usize = 64;

#[derive(Default)]
pub struct Dividends {
    /// Sizes that have been divided and may be negative.
    open: IndexSet<Dim>,
    /// For each convolution that always runs, what is not negative if a window fits.
    room: IndexSet<Dim>,
}

impl Dividends {
    pub fn note_dividend(&mut self, dividend: Dim) {
        if self.open.len() < MAX_NOTED && !dividend.is_non_negative() {
            self.open.insert(dividend);
        }
    }

    /// Notes how many windows a convolution has along an axis. No framework allows none.
    pub fn note_window_count(&mut self, count: Dim) {
        let offset = count.constant_term();
        let room = match (count - offset).as_atom() {
            Some(Atom::FloorDiv(length, stride)) => length + stride * (Dim::from(offset) - 1),
            _ => count - 1,
        };
        if self.room.len() < MAX_NOTED && !room.is_non_negative() {
            self.room.insert(room);
        }
    }

    /// The dividends whose signs lengthen a size, and which the convolutions keep from being negative.
    pub fn never_negative_in(&self, size: Dim, facts: &Facts) -> Vec<Dim> {
        let lengthens = |dividend: &Dim| {
            let shortfall = (-*dividend).max(0).as_atom();
            size.mentions(&mut |atom| Some(atom) == shortfall)
        };
        let mut dividends: Vec<Dim> = self.open.iter().map(|&dim| facts.simplify(dim)).filter(lengthens).collect();
        dividends.retain(|&dividend| self.room.iter().any(|&room| implies(facts.simplify(room), dividend)));
        dividends
    }
}

/// Whether `goal` cannot be negative unless `premise` is.
fn implies(premise: Dim, goal: Dim) -> bool {
    let mut facts = Facts::default();
    premise.is_at_most(goal)
        || (premise.symbols() == goal.symbols()
            && facts.assume(Constraint::at_most(0, premise)).is_ok()
            && facts.at_most(Dim::ZERO, facts.simplify(goal)))
}
