//! Looks at the masks for the range of keys that a block of queries sees.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::shape::Dim;

use super::axes::{Axes, Block};
use crate::fusion::Nest;
use crate::fusion::attention::Masks;
use crate::lower::cpu::vectors::is_multiple;
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Val};

/// With no more queries or keys than this, looking costs more than it saves.
const FEW_QUERIES: i64 = 4;
const FEW_KEYS: i64 = 64;

pub struct Visible<'a> {
    axes: Axes<'a>,
    masks: Masks,
    /// Keys are skipped in runs of this many.
    run: usize,
}

impl<'a> Visible<'a> {
    /// None if no key is ever skipped.
    pub fn new(axes: Axes<'a>, nest: &Nest, run: usize) -> Option<Self> {
        let masks = Masks::find(axes.group, nest);
        let is_small = axes.queries.is_at_most(FEW_QUERIES.into()) || axes.keys.is_at_most(FEW_KEYS.into());
        (!is_small && !masks.masks.is_empty()).then_some(Self { axes, masks, run })
    }

    /// A query that sees no key gets them all, since what it gives depends on how the mask is written.
    pub fn range(&self, k: &KernelBuilder, block: Block) -> Result<[Val; 2]> {
        let runs = k.dim(self.axes.keys.ceil_div(self.run));
        // The last query goes first: under a causal mask it sees furthest.
        let range = k.try_fold(0, block.count, 1, &[runs, k.index(0)], |turn, range| {
            let query = self.axes.query(k, block, k.sub(k.sub(block.count, 1), turn));
            let first = self.first_seen(k, &query, runs, |turn| turn)?;
            let unexplored = k.sub(runs, range[1]);
            let end = k.sub(runs, self.first_seen(k, &query, unexplored, |turn| k.sub(k.sub(runs, 1), turn))?);
            let is_blind = k.equal(first, runs);
            Result::Ok(vec![k.select(is_blind, 0, k.min(first, range[0])), k.select(is_blind, runs, end)])
        })?;
        Ok([k.mul(range[0], self.run), k.min(k.mul(range[1], self.run), self.axes.keys)])
    }

    /// The first of so many turns in whose run the query sees a key, or their number.
    fn first_seen(&self, k: &KernelBuilder, query: &[Dim], turns: Val, run: impl Fn(Val) -> Val) -> Result<Val> {
        let found = k.try_fold(0, turns, 1, &[turns], |turn, found| {
            let look = || Result::Ok(k.select(self.sees_any(k, query, run(turn))?, turn, turns));
            k.guarded(k.equal(found[0], turns), found[0], look).map(|found| vec![found])
        })?;
        Ok(found[0])
    }

    fn sees_any(&self, k: &KernelBuilder, query: &[Dim], run: Val) -> Result<Val> {
        let keys = self.axes.keys;
        let (key, lanes) = Lanes::at(k, run, self.run, keys, is_multiple(keys, self.run));
        let score = [&query[..query.len() - 1], &[key]].concat();
        Ok(k.any(Evaluator::new(k, self.axes.group).is_seen(&self.masks, &score, lanes)?))
    }
}
