//! Looks at the masks for the keys that a square's worth of queries sees. The others are skipped.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::shape::Dim;

use super::super::tile::SIDE;
use super::Attention;
use crate::fusion::attention::Masks;
use crate::lower::cuda::team::Team;
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val};
use crate::lower::launch::Buffer;

pub struct Visible {
    pub masks: Masks,
    /// The first key and the end of the keys, for each square's worth of queries.
    pub ranges: Buffer,
}

impl Attention<'_> {
    fn range_of(&self, k: &KernelBuilder, visible: &Visible, batch: Dim, first_query: Val) -> Pointer {
        let square = k.add(k.mul(batch, self.queries.ceil_div(SIDE)), k.div_index(first_query, SIDE));
        k.offset(k.buffer(visible.ranges, I64), k.mul(square, 2))
    }

    /// The range, in whole squares, that the first kernel has found for the queries from this one on.
    pub(super) fn seen_keys(&self, k: &KernelBuilder, batch: Dim, first_query: Val) -> [Val; 2] {
        match &self.visible {
            Some(visible) => [0, 1].map(|at| k.load(self.range_of(k, visible, batch, first_query), at, 1, None)),
            None => [k.index(0), k.dim(self.keys)],
        }
    }

    /// Finds and stores that range. Each team has a query. One that sees no key gets them all, since what it gives
    /// depends on how the mask is written.
    pub(super) fn find_seen_keys(&self, k: &KernelBuilder, batch: Dim, team: Team) -> Result<[Val; 2]> {
        let Some(visible) = &self.visible else { return Ok(self.seen_keys(k, batch, team.number)) };
        let (none, is_inside) = ([k.dim(self.keys), k.index(0)], k.less(team.number, self.queries));
        let joined = |a: &[Val], b: &[Val]| vec![k.min(a[0], b[0]), k.max(a[1], b[1])];
        let look = || {
            k.try_fold(team.member, self.keys, team.size, &none, |key, range| {
                let score = self.score(batch, k.new_index(team.number, self.queries), k.new_index(key, self.keys));
                let is_seen = Evaluator::new(k, self.group).is_seen(&visible.masks, &score, Lanes::SCALAR)?;
                Result::Ok(joined(range, &[k.select(is_seen, key, none[0]), k.select(is_seen, k.add(key, 1), 0)]))
            })
        };
        let own = team.combine(k.try_if_else(is_inside, look, || Ok(none.to_vec()))?, &joined);
        let is_blind = k.and(is_inside, k.equal(own[1], 0));
        let own = vec![k.select(is_blind, 0, own[0]), k.select(is_blind, self.keys, own[1])];
        let block = Team::new(k, k.index(0), BLOCK.into(), false);
        let all = k.lending_shared(|| block.combine(own, &joined));
        let range = [k.mul(k.div_index(all[0], SIDE), SIDE), all[1]];
        k.when(block.is_leader(), || {
            (0..2).for_each(|at| k.store(self.range_of(k, visible, batch, team.number), at, range[at], None));
        });
        Ok(range)
    }
}
