//! The kernels that sum weights over the keys, or over the queries. Products that sum the same way share their scores,
//! as far as registers and shared memory allow.

use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, error};

use super::cores::{FRAGMENT, Words, zeros};
use super::operand::Operand;
use super::slab::{is_inside, slab_bytes};
use super::walk::{Kept, Scores, Walk, scaled};
use super::{Attention, KEPT};
use crate::fusion::attention::{Part, Side};
use crate::fusion::{Level, Role, Root};
use crate::lower::cuda::grid::{Segment, unflattened};
use crate::lower::kernel::elements::{Evaluator, Lanes, placed};
use crate::lower::kernel::{KernelBuilder, MOST_SHARED_BYTES, Val};

/// Of all products of one kernel. Their sums take half as many registers.
const MOST_COLUMNS: usize = 128;

#[derive(Clone, Copy)]
struct Consumer<'a> {
    side: &'a Side,
    weights: &'a Root,
    keeps_keys: bool,
}

impl<'a> Attention<'a> {
    pub(super) fn consumers(&'a self) -> Result<Vec<Segment<'a>>> {
        let mut kernels: Vec<Vec<Consumer>> = Vec::new();
        for side in &self.plan.sides {
            let (Part::OverKeys { weights } | Part::OverQueries { weights }) = side.part else { continue };
            let is_weights =
                |root: &&Root| root.value == self.plan.weights[weights] && root.role == Role::Store(Level::Element);
            let weights = self.nest.roots.iter().find(is_weights);
            let weights = weights.ok_or_else(|| error!(Internal, "attention does not compute its weights"))?;
            let consumer = Consumer { side, weights, keeps_keys: matches!(side.part, Part::OverQueries { .. }) };
            match kernels.iter_mut().find(|kernel| self.can_share(&[kernel, &[consumer][..]].concat())) {
                Some(kernel) => kernel.push(consumer),
                None => kernels.push(vec![consumer]),
            }
        }
        Ok(kernels.into_iter().map(|consumers| self.segment(consumers)).collect())
    }

    fn sources_of(&self, consumers: &[Consumer]) -> Vec<&'a Side> {
        self.sources(&consumers.iter().map(|consumer| consumer.weights).collect::<Vec<_>>())
    }

    fn can_share(&self, consumers: &[Consumer]) -> bool {
        let (sources, keeps_keys) = (self.sources_of(consumers), consumers[0].keeps_keys);
        let passed = self.passed_lines(sources.len());
        let bytes = |side: &Side, lines: usize| slab_bytes(self.cores, [lines, self.span(side)]);
        let has_own_slab = |side: &&Side| {
            let is_same =
                |source: &&Side| self.are_same(Operand::of_scores(source, !keeps_keys), Operand::of_consumer(side));
            !sources.iter().any(is_same)
        };
        let sides = || consumers.iter().map(|consumer| consumer.side);
        let of_sources: usize = sources.iter().map(|side| bytes(side, KEPT + passed)).sum();
        let of_consumers: usize = sides().filter(has_own_slab).map(|side| bytes(side, passed)).sum();
        consumers.iter().all(|consumer| consumer.keeps_keys == keeps_keys && self.is_one_span(consumer.side))
            && sides().map(|side| self.span(side)).sum::<usize>() <= MOST_COLUMNS
            && of_sources + of_consumers <= MOST_SHARED_BYTES
    }

    /// A block takes some lines and one span of the width.
    fn segment(&'a self, consumers: Vec<Consumer<'a>>) -> Segment<'a> {
        let Consumer { side, keeps_keys, .. } = consumers[0];
        let counts = [self.blocks(keeps_keys), side.width().ceil_div(self.span(side))];
        Segment::in_stage(2, counts[0] * counts[1], move |k, block| {
            let at = unflattened(k, block, &counts);
            let first_column = if self.is_one_span(side) { k.index(0) } else { k.mul(at[1], self.span(side)) };
            let kept = self.kept(k, keeps_keys, at[0]);
            let range = self.seen(k, kept);
            let fragments = |consumer: &Consumer| self.span(consumer.side) / FRAGMENT;
            let start = vec![zeros(k); consumers.iter().map(fragments).sum()];
            let walk = || self.sum(k, &consumers, kept, first_column, range, &start);
            let mut sums = &k.try_if_else(k.less(range[0], range[1]), walk, || Ok(start.clone()))?[..];
            consumers.iter().try_for_each(|consumer| {
                let own = sums.split_off(..fragments(consumer)).unwrap_or_default();
                self.store_sums(k, consumer.side, kept, first_column, own)
            })
        })
    }

    fn sum(
        &'a self,
        k: &KernelBuilder,
        consumers: &[Consumer<'a>],
        kept: Kept,
        first_column: Val,
        range: [Val; 2],
        start: &[Val],
    ) -> Result<Vec<Val>> {
        let mut walk = Walk::new(self, k, kept, &self.sources_of(consumers))?;
        let slabs: Vec<usize> =
            consumers.iter().map(|consumer| walk.pass(Operand::of_consumer(consumer.side), first_column)).collect();
        walk.fold(range, start, |mut scores, mut so_far| {
            let mut sums = Vec::new();
            for (&Consumer { side, weights, .. }, &slab) in consumers.iter().zip(&slabs) {
                let left = self.weights(k, weights, kept, &mut scores)?;
                let of_weights = self.precision_of_weights(self.group.function.ty(weights.value).element);
                let precisions = [of_weights, self.precision(Operand::of_consumer(side))];
                let own = so_far.split_off(..self.span(side) / FRAGMENT).unwrap_or_default();
                for (pair, before) in own.chunks(2).enumerate() {
                    let right = |step| walk.slab(slab).right_across(pair, step);
                    sums.extend(self.cores.multiply(k, precisions, &left, right, [before[0], before[1]]));
                }
            }
            Ok(sums)
        })
    }

    fn weights(&self, k: &KernelBuilder, weights: &Root, kept: Kept, scores: &mut Scores) -> Result<Vec<Words>> {
        let mut all = Vec::new();
        for score in scores.iter_mut().flatten() {
            for &(root, buffer) in &self.reductions {
                let result = k.load_invariant(self.results(k, root, buffer, kept.batch), score.query, 1);
                score.evaluator.provide(root.value, result);
            }
            let weight = score.evaluator.value(weights.value, &placed(&weights.index, &score.index), Lanes::SCALAR)?;
            all.push(k.select(score.has_passed_line, k.cast(weight, F32), 0.0));
        }
        Ok(self.cores.left_of(k, all.as_chunks().0))
    }

    /// Stores whatever hangs on a product's sums, two neighbours at a time.
    fn store_sums(&self, k: &KernelBuilder, side: &Side, kept: Kept, first_column: Val, sums: &[Val]) -> Result<()> {
        let (lines, width, node) = (self.lines(kept.are_keys), side.width(), &side.node);
        let (scale, is_even) = (self.scale(Operand::of_consumer(side)), width.modulo(2) == Dim::ZERO);
        let first_pair = k.add(k.div_index(first_column, 2), k.rem_index(k.thread(), 4));
        for (half, line) in kept.lines(k).into_iter().enumerate() {
            for (number, &sums) in sums.iter().enumerate() {
                let pair = k.add(first_pair, number * FRAGMENT / 2);
                let has_column = is_inside(k, k.mul(pair, 2), width, self.span(side));
                let store = || {
                    let (along, lanes) = Lanes::at(k, pair, 2, width, is_even);
                    let at = self.factors(side, kept.batch, kept.are_keys, k.new_index(line, lines), along);
                    let sums = scaled(k, k.shuffle(sums, sums, [2 * half, 2 * half + 1]), scale);
                    let mut evaluator = Evaluator::new(k, self.group);
                    evaluator.provide(node.result, k.cast(sums, node.description.ty.element));
                    evaluator.store_results(node.result, &node.result_index(&at), lanes).map(|()| Vec::new())
                };
                k.try_if_else(k.and(is_inside(k, line, lines, KEPT), has_column), store, || Ok(Vec::new()))?;
            }
        }
        Ok(())
    }
}
