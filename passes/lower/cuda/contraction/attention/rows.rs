//! The kernel that finds the reductions along each row of scores: a walk for each round of them.

use irc_dialects::shape::Dim;
use irc_dialects::{Result, error};

use super::slab::is_inside;
use super::walk::{Kept, Scores, Walk};
use super::{Attention, KEPT};
use crate::fusion::{Level, Role, Root};
use crate::lower::cuda::grid::Segment;
use crate::lower::cuda::team::{Team, choose};
use crate::lower::kernel::elements::{Accumulator, Evaluator, Lanes, Point, placed, states};
use crate::lower::kernel::{KernelBuilder, Val};

/// The threads that share a row.
const QUAD: usize = 4;

/// A reduction's result in each of a thread's two rows.
type Found<'a> = (&'a Root, [Val; 2]);

impl<'a> Attention<'a> {
    pub(super) fn rows(&'a self) -> Segment<'a> {
        let is_wanted = |root: &&Root| root.role == Role::Along || self.group.outputs.contains(&root.value);
        let wanted: Vec<&Root> = self.nest.roots.iter().filter(is_wanted).collect();
        let blocks = if wanted.is_empty() { Dim::ZERO } else { self.blocks(false) };
        Segment::in_stage(1, blocks, move |k, block| {
            let (kept, mut found) = (self.kept(k, false, block), Vec::new());
            let (range, swept) = (self.seen(k, kept), || wanted.iter().copied().filter(|root| root.is_swept()));
            for sweep in 0..swept().map(|root| root.sweep + 1).max().unwrap_or(0) {
                let roots: Vec<&Root> = swept().filter(|root| root.sweep == sweep).collect();
                let results = k.lending_shared(|| self.sweep(k, kept, range, &roots, &found))?;
                found.extend(results);
            }
            self.store_rows(k, kept, &found)
        })
    }

    fn sweep(
        &'a self,
        k: &KernelBuilder,
        kept: Kept,
        range: [Val; 2],
        roots: &[&'a Root],
        earlier: &[Found],
    ) -> Result<Vec<Found<'a>>> {
        let (along, stored): (Vec<&Root>, Vec<&Root>) = roots.iter().partition(|root| root.role == Role::Along);
        let accumulators = along.iter().map(|root| Accumulator::new(self.group, self.group.node(root.value)?));
        let accumulators: Vec<_> =
            accumulators.collect::<Option<_>>().ok_or_else(|| error!(Internal, "a root is no reduction"))?;
        let of_row: Vec<Val> = accumulators.iter().flat_map(|each| each.start(k, 1)).collect();
        let by_rows = |all: &[Val]| [&all[..of_row.len()], &all[of_row.len()..]].map(|row| states(&accumulators, row));

        let visit = |scores: Scores, so_far: &[Val]| {
            let mut rows = by_rows(so_far);
            for mut score in scores.into_iter().flatten() {
                let (evaluator, index) = (&mut score.evaluator, &score.index);
                earlier.iter().for_each(|(root, results)| evaluator.provide(root.value, results[score.half]));
                for ((root, accumulator), state) in along.iter().zip(&accumulators).zip(&mut rows[score.half]) {
                    let at = &placed(&root.at, index);
                    let point = Point { node: accumulator.node, at, active: Lanes::SCALAR.into() };
                    *state = choose(k, score.has_passed_line, &accumulator.step(evaluator, point, state)?, state);
                }
                for root in &stored {
                    evaluator.compute_output(root.value, &placed(&root.index, index), Lanes::SCALAR)?;
                }
                if !stored.is_empty() {
                    let is_inside = k.and(score.has_kept_line, score.has_passed_line);
                    k.guard(is_inside, || evaluator.store_outputs(Lanes::SCALAR))?;
                }
            }
            Ok(rows.concat().concat())
        };
        let start = of_row.repeat(2);
        let walk = || Walk::new(self, k, kept, &self.sources(roots))?.fold(range, &start, visit);
        let own = by_rows(&k.try_if_else(k.less(range[0], range[1]), walk, || Ok(start.clone()))?);

        let quad = Team::new(k, k.index(0), QUAD.into(), false);
        let result = |number: usize, half: usize| {
            let accumulator = accumulators[number];
            accumulator.result(k, &quad.combine(own[half][number].clone(), &|a, b| accumulator.merge(k, a, b)))
        };
        Ok(along.iter().enumerate().map(|(number, &root)| (root, [0, 1].map(|half| result(number, half)))).collect())
    }

    fn store_rows(&self, k: &KernelBuilder, kept: Kept, found: &[Found]) -> Result<()> {
        let leads = k.equal(k.rem_index(k.thread(), QUAD), 0);
        kept.lines(k).into_iter().enumerate().try_for_each(|(half, query)| {
            k.guard(k.and(leads, is_inside(k, query, self.queries, KEPT)), || {
                let mut evaluator = Evaluator::new(k, self.group);
                found.iter().for_each(|(root, results)| evaluator.provide(root.value, results[half]));
                let score = self.score(kept.batch, k.new_index(query, self.queries), Dim::ZERO);
                for &(root, buffer) in &self.reductions {
                    let result = evaluator.value(root.value, &placed(&root.index, &score), Lanes::SCALAR)?;
                    k.store(self.results(k, root, buffer, kept.batch), query, result, None);
                }
                for root in self.nest.roots.iter().filter(|root| root.role == Role::Store(Level::Row)) {
                    evaluator.compute_output(root.value, &placed(&root.index, &score), Lanes::SCALAR)?;
                }
                evaluator.store_outputs(Lanes::SCALAR)
            })
        })
    }
}
