//! A first kernel looks at the masks for the range of keys that each query sees. Blocks skip what none of theirs does.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::shape::{Dim, Shape};

use super::walk::Kept;
use super::{Attention, KEPT};
use crate::fusion::attention::Masks;
use crate::fusion::index::{digits, flatten};
use crate::fusion::mentions;
use crate::lower::cuda::grid::{Segment, unflattened};
use crate::lower::cuda::team::Team;
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val, WARP};
use crate::lower::launch::{Buffer, Launch};

/// With no more keys than this, there is nothing to skip.
const FEW_KEYS: i64 = 64;

pub struct Visible {
    masks: Masks,
    /// Those of the batch along which a mask differs.
    axes: Vec<usize>,
    /// The first key and the end of the keys, for each query.
    ranges: Buffer,
}

impl<'a> Attention<'a> {
    /// None if no key is ever skipped.
    pub(super) fn find_masks(&self, launch: &mut Launch) -> Option<Visible> {
        let masks = Masks::find(self.group, self.nest);
        let given =
            || masks.masks.iter().flat_map(|mask| [&mask.low].into_iter().chain(mask.condition.iter().map(|it| &it.0)));
        let differs = |&axis: &usize| given().any(|(_, index)| mentions(index, &[axis]));
        let axes: Vec<usize> = self.plan.batch.iter().copied().filter(differs).collect();
        let length = self.nest.space.extent(&axes) * self.queries * 2;
        let skips = !masks.masks.is_empty() && !self.keys.is_at_most(FEW_KEYS.into());
        skips.then(|| Visible { masks, axes, ranges: launch.add_temporary(I64, length) })
    }

    /// A warp takes a query. One that sees no key gets them all, since what it gives depends on how the mask is written.
    pub(super) fn look_at_masks(&'a self, visible: &'a Visible) -> Segment<'a> {
        let sizes = self.nest.space.sizes_of(&visible.axes);
        let counts = [sizes.iter().product(), self.queries];
        let warps = counts[0] * counts[1] * self.batches.min(1);
        Segment::in_stage(0, Team::blocks(warps, WARP.into()), move |k, block| {
            let team = Team::new(k, block, WARP.into(), false);
            let (is_inside, none) = (k.less(team.number, warps), [k.dim(self.keys), k.index(0)]);
            let look = || {
                let at = unflattened(k, team.number, &counts);
                k.try_fold(team.member, self.keys, WARP, &none, |key, range| {
                    let mut score =
                        self.score(Dim::ZERO, k.new_index(at[1], self.queries), k.new_index(key, self.keys));
                    let batch = digits(k.new_index(at[0], counts[0]), &sizes);
                    visible.axes.iter().zip(batch).for_each(|(&axis, position)| score[axis] = position);
                    let is_seen = Evaluator::new(k, self.group).is_seen(&visible.masks, &score, Lanes::SCALAR)?;
                    Result::Ok(widened(k, range, is_seen, [key, k.add(key, 1)]))
                })
            };
            let own = k.try_if_else(k.and(is_inside, k.less(team.member, self.keys)), look, || Ok(none.to_vec()))?;
            let range = team.combine(own, &|a, b| joined(k, a, b));
            let is_blind = k.equal(range[1], 0);
            k.when(k.and(is_inside, team.is_leader()), || {
                let range = k.vector(&[k.select(is_blind, 0, range[0]), k.select(is_blind, self.keys, range[1])]);
                k.store_aligned(k.buffer(visible.ranges, I64), k.mul(team.number, 2), range);
            });
            Ok(())
        })
    }

    fn ranges(&self, k: &KernelBuilder, visible: &Visible, batch: Dim) -> Pointer {
        let score = self.score(batch, Dim::ZERO, Dim::ZERO);
        let index: Shape = visible.axes.iter().map(|&axis| score[axis]).collect();
        let number = flatten(&index, &self.nest.space.sizes_of(&visible.axes));
        k.offset(k.buffer(visible.ranges, I64), number * self.queries * 2)
    }

    /// The range of the lines that a block must pass. All its threads must come here.
    pub(super) fn seen(&self, k: &KernelBuilder, kept: Kept) -> [Val; 2] {
        let passed = k.dim(self.lines(!kept.are_keys));
        let Some(visible) = &self.visible else { return [k.index(0), passed] };
        let (ranges, end) = (self.ranges(k, visible, kept.batch), k.add(kept.first, KEPT));
        let queries = if kept.are_keys { [k.index(0), passed] } else { [kept.first, k.min(end, self.queries)] };
        let own = k.fold(k.add(queries[0], k.thread()), queries[1], BLOCK, &[passed, k.index(0)], |query, so_far| {
            let keys = k.load_aligned(ranges, k.mul(query, 2), 2);
            let keys = [0, 1].map(|lane| k.extract(keys, lane));
            match kept.are_keys {
                true => widened(
                    k,
                    so_far,
                    k.and(k.less(keys[0], end), k.less(kept.first, keys[1])),
                    [query, k.add(query, 1)],
                ),
                false => joined(k, so_far, &keys),
            }
        });
        let all = Team::new(k, k.index(0), BLOCK.into(), false).combine(own, &|a, b| joined(k, a, b));
        [all[0], all[1]]
    }
}

fn joined(k: &KernelBuilder, a: &[Val], b: &[Val]) -> Vec<Val> {
    vec![k.min(a[0], b[0]), k.max(a[1], b[1])]
}

/// A range that also covers another, if the condition holds.
fn widened(k: &KernelBuilder, range: &[Val], condition: Val, other: [Val; 2]) -> Vec<Val> {
    joined(k, range, &[0, 1].map(|at| k.select(condition, other[at], range[at])))
}
