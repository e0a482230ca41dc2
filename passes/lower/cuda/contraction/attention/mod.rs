//! Attention and its gradient. No score leaves the block that makes it.
//!
//! A first kernel finds the reductions along each row of scores, such as its greatest and its sum, and stores them.
//! Then each product that consumes weights makes its squares of scores again. What the program does to a row happens
//! exactly as it is written, memory is linear in the lengths, and no sum needs an atomic.

mod visible;

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use rustc_hash::FxHashSet;

use self::visible::Visible;
use super::operand::matrix;
use super::product::store_results;
use super::tile::{DEPTH, Matrix, PITCH, SIDE, Tile, is_narrow, squares};
use crate::fusion::attention::{AttentionPlan, Masks, Part, Side};
use crate::fusion::index::digits;
use crate::fusion::{Group, Level, Nest, Role, Root};
use crate::lower::cuda::Gpu;
use crate::lower::cuda::grid::{Segment, apart, unflattened};
use crate::lower::cuda::team::Team;
use crate::lower::kernel::elements::{Accumulator, Evaluator, Lanes, Point, placed, states};
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch};

/// Shared memory has room for the squares of so many products that make scores.
const MOST_SCORES: usize = 2;
/// Up to so many queries, as in decoding, scores take little memory, and a square would be mostly padding.
const FEW_QUERIES: i64 = 4;
/// The threads that share a row of a square.
const TEAM: usize = BLOCK / SIDE;

struct Attention<'a> {
    group: &'a Group<'a>,
    nest: &'a Nest,
    plan: &'a AttentionPlan,
    gpu: Gpu,
    batches: Dim,
    queries: Dim,
    keys: Dim,
    /// Each reduction along the rows, with the array of its results.
    reductions: Vec<(&'a Root, Buffer)>,
    /// None if no key is ever skipped.
    visible: Option<Visible>,
}

/// None where the operations had better run one by one.
pub fn lower(group: &Group, gpu: Gpu) -> Result<Option<Launch>> {
    let planned = group.plan().ok().and_then(|plan| Some((&plan.nests[0], plan.attention.as_ref()?)));
    let (nest, plan) = planned.ok_or_else(|| error!(Internal, "attention has no plan"))?;
    let [batches, queries, keys] =
        [&plan.batch, &plan.queries, &nest.space.columns].map(|axes| nest.space.extent(axes));
    if nest.products.len() > MOST_SCORES || queries.is_at_most(FEW_QUERIES.into()) {
        return Ok(None);
    }
    let mut launch = Launch::default();
    let masks = Some(Masks::find(group, nest)).filter(|it| !it.masks.is_empty() && !keys.is_at_most(SIDE.into()));
    let visible = masks.map(|masks| Visible {
        masks,
        ranges: launch.add_temporary(ElementType::I64, batches * queries.ceil_div(SIDE) * 2),
    });
    let along = nest.roots.iter().filter(|root| root.role == Role::Along);
    let reductions =
        along.map(|root| (root, launch.add_temporary(group.function.ty(root.value).element, batches * queries)));
    let attention =
        &Attention { group, nest, plan, gpu, batches, queries, keys, reductions: reductions.collect(), visible };

    let has_rows = nest.roots.iter().any(|root| root.role == Role::Along || group.outputs.contains(&root.value));
    let blocks = if has_rows || attention.visible.is_some() { batches * queries.ceil_div(SIDE) } else { Dim::ZERO };
    let mut segments = vec![Segment::in_stage(0, blocks, |k, block| attention.rows(k, block))];
    for side in &plan.sides {
        let (weights, over_keys) = match side.part {
            Part::Scores => continue,
            Part::OverKeys { weights } => (plan.weights[weights], true),
            Part::OverQueries { weights } => (plan.weights[weights], false),
        };
        segments.push(attention.consumer(side, weights, over_keys));
    }
    launch.phases = apart(segments)?;
    Ok(Some(launch))
}

/// A square of each of some products that make scores, in shared memory.
struct Scores {
    batch: Dim,
    /// The first query and key.
    corner: [Val; 2],
    squares: Vec<(Value, Pointer)>,
}

impl<'a> Attention<'a> {
    /// The index of a score.
    fn score(&self, batch: Dim, query: Dim, key: Dim) -> Shape {
        let mut index = Shape::from_elem(key, self.nest.space.sizes.len());
        for (axes, flat) in [(&self.plan.batch, batch), (&self.plan.queries, query)] {
            axes.iter()
                .zip(digits(flat, &self.nest.space.sizes_of(axes)))
                .for_each(|(&axis, digit)| index[axis] = digit);
        }
        index
    }

    /// Where a product's factors stand, for a key or else a query, and a position along its width.
    fn factors(&self, side: &Side, batch: Dim, is_key: bool, line: Dim, along: Dim) -> Shape {
        let (query, key) = if is_key { (Dim::ZERO, line) } else { (line, Dim::ZERO) };
        side.factors(&self.score(batch, query, key), along)
    }

    /// Tensor cores are used where the keys and the values have 16 bits.
    fn tile(&self, side: &Side) -> Tile {
        let mut by_keys = self.plan.sides.iter().filter(|side| !matches!(side.part, Part::OverQueries { .. }));
        match by_keys.all(|side| is_narrow(self.group, side.node.operands[side.matrix])) {
            true => Tile::of_mixed(self.group, &side.node, 1 - side.matrix, self.gpu),
            false => Tile::of(self.group, &side.node, self.gpu),
        }
    }

    fn lines(&self, are_keys: bool) -> Dim {
        if are_keys { self.keys } else { self.queries }
    }

    /// Whether a root reads a product's score itself, as opposed to through a reduction.
    fn reads(&self, root: &Root, product: Value) -> bool {
        let mut reached = FxHashSet::from_iter([product]);
        for node in self.group.nodes.iter().filter(|node| node.is_trivial() || node.result == root.value) {
            if node.operands.iter().any(|operand| reached.contains(operand)) {
                reached.insert(node.result);
            }
        }
        reached.contains(&root.value)
    }

    /// Makes the scores that these roots read.
    fn scores(&self, k: &KernelBuilder, roots: &[&Root], batch: Dim, corner: [Val; 2]) -> Result<Scores> {
        let is_read =
            |side: &&Side| side.part == Part::Scores && roots.iter().any(|root| self.reads(root, side.node.result));
        let mut squares = Vec::new();
        for side in self.plan.sides.iter().filter(is_read) {
            let [queries, keys] = [(1 - side.matrix, false), (side.matrix, true)].map(|(operand, is_key)| {
                matrix(
                    k,
                    self.group,
                    side.node.operands[operand],
                    [self.lines(is_key), side.width()],
                    move |[line, along]| {
                        side.node.operand_index(
                            self.group.function,
                            operand,
                            &self.factors(side, batch, is_key, line, along),
                        )
                    },
                )
            });
            let tile = self.tile(side);
            let square = tile.new_square(k);
            let sums =
                tile.multiply(k, [&queries, &keys], corner, [k.index(0), k.dim(side.width())], &tile.zeros(k))?;
            tile.put(k, &sums, square);
            squares.push((side.node.result, square));
        }
        k.barrier();
        Ok(Scores { batch, corner, squares })
    }

    /// Folds over this thread's scores in a square. `visit` is given the index of each and its place in the square.
    fn fold_scores<'k>(
        &self,
        k: &'k KernelBuilder,
        evaluator: &mut Evaluator<'k>,
        scores: &Scores,
        start: &[Val],
        visit: impl FnOnce(&mut Evaluator<'k>, &[Dim], Val, &[Val]) -> Result<Vec<Val>>,
    ) -> Result<Vec<Val>> {
        let (row, member) = (k.div_index(k.thread(), TEAM), k.rem_index(k.thread(), TEAM));
        let (query, columns) = (k.add(scores.corner[0], row), k.min(k.sub(self.keys, scores.corner[1]), SIDE));
        let fold = || {
            k.try_fold(member, columns, TEAM, start, |column, so_far| {
                let place = k.add(k.mul(row, PITCH), column);
                for &(product, square) in &scores.squares {
                    evaluator.provide(
                        product,
                        k.cast(k.load(square, place, 1, None), self.group.function.ty(product).element),
                    );
                }
                let key = k.new_index(k.add(scores.corner[1], column), self.keys);
                visit(evaluator, &self.score(scores.batch, k.new_index(query, self.queries), key), place, so_far)
            })
        };
        k.try_if_else(k.less(query, self.queries), fold, || Ok(start.to_vec()))
    }

    fn results(&self, k: &KernelBuilder, root: &Root, buffer: Buffer, batch: Dim) -> Pointer {
        k.offset(k.buffer(buffer, self.group.function.ty(root.value).element), batch * self.queries)
    }

    /// The first kernel: a sweep over the keys for each round of reductions.
    fn rows(&self, k: &KernelBuilder, block: Val) -> Result<()> {
        let (group, at) = (self.group, unflattened(k, block, &[self.batches, self.queries.ceil_div(SIDE)]));
        let (batch, team) = (k.new_index(at[0], self.batches), Team::new(k, at[1], TEAM.into(), false));
        let (mut evaluator, [first, end]) = (Evaluator::new(k, group), self.find_seen_keys(k, batch, team)?);
        let is_wanted =
            |root: &&Root| root.is_swept() && (root.role == Role::Along || group.outputs.contains(&root.value));
        let wanted = || self.nest.roots.iter().filter(is_wanted);
        for sweep in 0..wanted().map(|root| root.sweep + 1).max().unwrap_or(0) {
            let roots: Vec<&Root> = wanted().filter(|root| root.sweep == sweep).collect();
            let (along, stored): (Vec<&Root>, Vec<&Root>) = roots.iter().partition(|root| root.role == Role::Along);
            let accumulators = along.iter().map(|root| Accumulator::new(group, group.node(root.value)?));
            let accumulators: Vec<_> =
                accumulators.collect::<Option<_>>().ok_or_else(|| error!(Internal, "a root is no reduction"))?;
            let start: Vec<Val> = accumulators.iter().flat_map(|each| each.start(k, 1)).collect();
            let visit = |evaluator: &mut Evaluator, score: &[Dim], _, so_far: &[Val]| {
                let mut next = Vec::new();
                for ((root, accumulator), state) in along.iter().zip(&accumulators).zip(states(&accumulators, so_far)) {
                    let point =
                        Point { node: accumulator.node, at: &placed(&root.at, score), active: Lanes::SCALAR.into() };
                    next.extend(accumulator.step(evaluator, point, &state)?);
                }
                stored.iter().try_for_each(|root| {
                    evaluator.compute_output(root.value, &placed(&root.index, score), Lanes::SCALAR)
                })?;
                evaluator.store_outputs(Lanes::SCALAR).map(|()| next)
            };
            let own = k.try_fold(first, end, SIDE, &start, |first_key, so_far| {
                k.lending_shared(|| {
                    let scores = self.scores(k, &roots, batch, [k.mul(at[1], SIDE), first_key])?;
                    let next = self.fold_scores(k, &mut evaluator, &scores, so_far, visit);
                    k.barrier();
                    next
                })
            })?;
            for (accumulator, own) in accumulators.iter().zip(states(&accumulators, &own)) {
                let state = team.combine(own, &|a, b| accumulator.merge(k, a, b));
                evaluator.provide(accumulator.node.result, accumulator.result(k, &state));
            }
        }
        k.guard(k.and(k.less(team.number, self.queries), team.is_leader()), || {
            let score = self.score(batch, k.new_index(team.number, self.queries), Dim::ZERO);
            for &(root, buffer) in &self.reductions {
                let result = evaluator.value(root.value, &placed(&root.index, &score), Lanes::SCALAR)?;
                k.store(self.results(k, root, buffer, batch), team.number, result, None);
            }
            for root in self.nest.roots.iter().filter(|root| root.role == Role::Store(Level::Row)) {
                evaluator.compute_output(root.value, &placed(&root.index, &score), Lanes::SCALAR)?;
            }
            evaluator.store_outputs(Lanes::SCALAR)
        })
    }

    /// A square of weights in shared memory, in the place of the first scores.
    fn weights(&self, k: &KernelBuilder, weights: Value, batch: Dim, corner: [Val; 2]) -> Result<Pointer> {
        let root =
            self.nest.roots.iter().find(|root| root.value == weights && root.role == Role::Store(Level::Element));
        let root = root.ok_or_else(|| error!(Internal, "attention does not compute its weights"))?;
        let scores = self.scores(k, &[root], batch, corner)?;
        let square =
            scores.squares.first().map_or_else(|| k.shared(ElementType::F32, SIDE * PITCH), |&(_, square)| square);
        let (query, mut evaluator) = (k.add(corner[0], k.div_index(k.thread(), TEAM)), Evaluator::new(k, self.group));
        for &(root, buffer) in &self.reductions {
            let is_inside = Some(k.less(query, self.queries));
            evaluator.provide(root.value, k.load(self.results(k, root, buffer, batch), query, 1, is_inside));
        }
        self.fold_scores(k, &mut evaluator, &scores, &[], |evaluator, score, place, _| {
            let weight = evaluator.value(weights, &placed(&root.index, score), Lanes::SCALAR)?;
            k.store(square, place, k.cast(weight, ElementType::F32), None);
            Ok(Vec::new())
        })?;
        k.barrier();
        Ok(square)
    }

    /// A product that sums weights over the keys, or else over the queries. A block takes a square's worth of the
    /// other of the two, and up to two squares of the width.
    fn consumer(&'a self, side: &'a Side, weights: Value, over_keys: bool) -> Segment<'a> {
        let (kept, summed, width) = (self.lines(!over_keys), self.lines(over_keys), side.width());
        let spans = if width.as_constant().is_some_and(|width| width > SIDE as i64) { 2 } else { 1 };
        let [down, across] = squares([kept, width]);
        let counts = [self.batches, down, across.ceil_div(spans)];
        let tile = self.tile(side);
        Segment::in_stage(1, counts.iter().product(), move |k, block| {
            let at = unflattened(k, block, &counts);
            let (batch, first_kept) = (k.new_index(at[0], self.batches), k.mul(at[1], SIDE));
            let corner = |span: usize| [first_kept, k.mul(k.add(k.mul(at[2], spans), span), SIDE)];
            let right = matrix(k, self.group, side.node.operands[side.matrix], [width, summed], |[along, line]| {
                side.node.operand_index(
                    self.group.function,
                    side.matrix,
                    &self.factors(side, batch, over_keys, line, along),
                )
            });
            let zeros = tile.zeros(k);
            let add_square = |first: Val, sums: &[Val]| {
                k.lending_shared(|| {
                    let square = self.weights(
                        k,
                        weights,
                        batch,
                        if over_keys { [first_kept, first] } else { [first, first_kept] },
                    )?;
                    let (strides, along) = if over_keys { ([PITCH, 1], DEPTH) } else { ([1, PITCH], 1 - DEPTH) };
                    let read = |at: [Val; 2], lanes| {
                        let [a, b] = [(0, first_kept), (1, first)]
                            .map(|(axis, first)| k.mul(k.sub(at[axis], first), strides[axis]));
                        Ok(k.load(square, k.add(a, b), lanes, None))
                    };
                    let left = Matrix { extents: [kept, summed], along, lanes: 1, read: Box::new(read) };
                    let (range, mut next) = ([first, k.min(k.add(first, SIDE), summed)], Vec::new());
                    for (span, sums) in sums.chunks(zeros.len()).enumerate() {
                        next.extend(tile.multiply(k, [&left, &right], corner(span), range, sums)?);
                    }
                    Result::Ok(next)
                })
            };
            let sums = k.try_fold(0, summed, SIDE, &zeros.repeat(spans), |first, sums| {
                let (query, key) = if over_keys { (first_kept, first) } else { (first, first_kept) };
                let [first_seen, end] = self.seen_keys(k, batch, query);
                let is_seen = k.and(k.less_equal(first_seen, key), k.less(key, end));
                k.try_if_else(is_seen, || add_square(first, sums), || Ok(sums.to_vec()))
            })?;
            sums.chunks(zeros.len()).enumerate().try_for_each(|(span, sums)| {
                tile.each_sum(k, sums, corner(span), [kept, width], |[line, along], sum| {
                    let (line, along) = (k.new_index(line, kept), k.new_index(along, width));
                    store_results(k, self.group, &side.node, &self.factors(side, batch, !over_keys, line, along), sum)
                })
            })
        })
    }
}
