//! A block's walk through the scores of its lines. It keeps queries and passes keys, or the other way round, and the
//! scores of each step stay in registers.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::{Dim, Shape};

use super::cores::{FRAGMENT, WARP_LINES, zeros};
use super::operand::Operand;
use super::slab::{Slab, is_inside};
use super::{Attention, KEPT};
use crate::fusion::attention::Side;
use crate::lower::kernel::elements::Evaluator;
use crate::lower::kernel::{KernelBuilder, MmaType, Val, WARP};

/// The lines that a block keeps.
#[derive(Clone, Copy)]
pub struct Kept {
    pub are_keys: bool,
    pub batch: Dim,
    pub first: Val,
}

impl Kept {
    /// This thread's two.
    pub fn lines(self, k: &KernelBuilder) -> [Val; 2] {
        let (warp, lane) = (k.div_index(k.thread(), WARP), k.rem_index(k.thread(), WARP));
        let line = k.add(self.first, k.add(k.mul(warp, WARP_LINES), k.div_index(lane, 4)));
        [line, k.add(line, WARP_LINES / 2)]
    }
}

/// A product that makes scores.
struct Source<'a> {
    side: &'a Side,
    kept: Slab<'a>,
    passed: Passed<'a>,
}

enum Passed<'a> {
    /// The number of one of the walk's slabs.
    Whole(usize),
    /// Both operands are copied span by span, in each step.
    InSpans(Slab<'a>),
}

pub struct Walk<'a> {
    attention: &'a Attention<'a>,
    k: &'a KernelBuilder,
    kept: Kept,
    /// The lines that a step passes.
    lines: usize,
    sources: Vec<Source<'a>>,
    /// Those that each step fills, with their first columns.
    slabs: Vec<(Operand<'a>, Val, Slab<'a>)>,
}

/// One of a thread's scores. If it lies beyond the queries or the keys, it has the index of one that does not.
pub struct Score<'a> {
    pub evaluator: Evaluator<'a>,
    pub index: Shape,
    pub query: Val,
    /// Which of the thread's two kept lines it is in.
    pub half: usize,
    pub has_kept_line: Val,
    pub has_passed_line: Val,
}

/// A query or a key. One that lies beyond them has the number and the position of the first.
#[derive(Clone, Copy)]
struct Line {
    number: Val,
    position: Dim,
    is_inside: Val,
}

/// Those of one step, fragment by fragment.
pub type Scores<'a> = Vec<[Score<'a>; 4]>;

impl<'a> Walk<'a> {
    pub fn new(attention: &'a Attention<'a>, k: &'a KernelBuilder, kept: Kept, sides: &[&'a Side]) -> Result<Self> {
        let lines = attention.passed_lines(sides.len());
        let mut walk = Walk { attention, k, kept, lines, sources: Vec::new(), slabs: Vec::new() };
        for &side in sides {
            let (own, other) = (Operand::of_scores(side, kept.are_keys), Operand::of_scores(side, !kept.are_keys));
            let own = attention.slab(k, own, kept.batch, KEPT);
            let passed = if attention.is_one_span(side) {
                own.fill([kept.first, k.index(0)])?;
                Passed::Whole(walk.pass(other, k.index(0)))
            } else {
                Passed::InSpans(attention.slab(k, other, kept.batch, lines))
            };
            walk.sources.push(Source { side, kept: own, passed });
        }
        Ok(walk)
    }

    /// Has each step put its lines of an operand in a slab, and gives the number of that.
    pub fn pass(&mut self, operand: Operand<'a>, first_column: Val) -> usize {
        let is_same = |(other, column, _): &(Operand, Val, Slab)| {
            *column == first_column && self.attention.are_same(operand, *other)
        };
        self.slabs.iter().position(is_same).unwrap_or_else(|| {
            self.slabs.push((operand, first_column, self.attention.slab(self.k, operand, self.kept.batch, self.lines)));
            self.slabs.len() - 1
        })
    }

    pub fn slab(&self, number: usize) -> &Slab<'a> {
        &self.slabs[number].2
    }

    /// Passes a range of lines that is not empty. All threads must come here.
    pub fn fold(
        &self,
        [first, end]: [Val; 2],
        start: &[Val],
        visit: impl FnOnce(Scores<'a>, &[Val]) -> Result<Vec<Val>>,
    ) -> Result<Vec<Val>> {
        let k = self.k;
        let fetch = |line| self.slabs.iter().map(|(_, column, slab)| slab.fetch([line, *column])).collect();
        let first = k.mul(k.div_index(first, self.lines), self.lines);
        let fetched: Result<Vec<Vec<Val>>> = fetch(first);
        let fetched = fetched?;
        let mut last = k.try_fold(first, end, self.lines, &[start, &fetched.concat()].concat(), |line, carried| {
            let (so_far, mut rest) = carried.split_at(start.len());
            for ((_, column, slab), like) in self.slabs.iter().zip(&fetched) {
                slab.finish([line, *column], rest.split_off(..like.len()).unwrap_or_default())?;
            }
            k.barrier();
            let next = k.add(line, self.lines);
            let ahead = fetch(k.select(k.less(next, end), next, line))?;
            let after = visit(self.scores(line)?, so_far)?;
            k.barrier();
            Result::Ok([after, ahead.concat()].concat())
        })?;
        last.truncate(start.len());
        Ok(last)
    }

    fn scores(&self, first: Val) -> Result<Scores<'a>> {
        let (k, attention, Kept { are_keys, batch, .. }) = (self.k, self.attention, self.kept);
        let sums = self.sources.iter().map(|source| self.multiply(source, first)).collect::<Result<Vec<_>>>()?;
        let located = |line: Val, are_keys: bool, piece: usize| {
            let is_inside = is_inside(k, line, attention.lines(are_keys), piece);
            let number = k.select(is_inside, line, 0);
            Line { number, position: k.new_index(number, attention.lines(are_keys)), is_inside }
        };
        let kept = self.kept.lines(k).map(|line| located(line, are_keys, KEPT));
        let own = k.add(first, k.mul(k.rem_index(k.thread(), 4), 2));
        let fragment = |number: usize| {
            let passed = [0, 1].map(|column| located(k.add(own, FRAGMENT * number + column), !are_keys, self.lines));
            [0, 1, 2, 3].map(|lane| {
                let (half, mut evaluator) = (lane / 2, Evaluator::new(k, attention.group));
                evaluator.is_rough = attention.cores.0 != MmaType::Tf32;
                for (Source { side, .. }, sums) in self.sources.iter().zip(&sums) {
                    let score = k.cast(k.extract(sums[number], lane), side.node.description.ty.element);
                    evaluator.provide(side.node.result, score);
                }
                let (kept, passed) = (kept[half], passed[lane % 2]);
                let (query, key) = if are_keys { (passed, kept) } else { (kept, passed) };
                let index = attention.score(batch, query.position, key.position);
                Score {
                    evaluator,
                    index,
                    query: query.number,
                    half,
                    has_kept_line: kept.is_inside,
                    has_passed_line: passed.is_inside,
                }
            })
        };
        Ok((0..self.lines / FRAGMENT).map(fragment).collect())
    }

    fn multiply(&self, source: &Source, first: Val) -> Result<Vec<Val>> {
        let (k, attention, side) = (self.k, self.attention, source.side);
        let operands = [self.kept.are_keys, !self.kept.are_keys].map(|has_keys| Operand::of_scores(side, has_keys));
        let add = |passed: &Slab, sums: &[Val]| {
            let (left, precisions) = (source.kept.left(), operands.map(|operand| attention.precision(operand)));
            let pair = |(pair, sums): (usize, &[Val])| {
                attention.cores.multiply(
                    k,
                    precisions,
                    &left,
                    |step| passed.right_along(pair, step),
                    [sums[0], sums[1]],
                )
            };
            sums.chunks(2).enumerate().flat_map(pair).collect::<Vec<_>>()
        };
        let zeros = vec![zeros(k); self.lines / FRAGMENT];
        let sums = match &source.passed {
            Passed::Whole(number) => add(self.slab(*number), &zeros),
            Passed::InSpans(passed) => k.try_fold(0, side.width(), attention.span(side), &zeros, |column, sums| {
                source.kept.fill_in_turns([self.kept.first, column])?;
                passed.fill_in_turns([first, column])?;
                k.barrier();
                let sums = add(passed, sums);
                k.barrier();
                Result::Ok(sums)
            })?,
        };
        let scale = attention.scale(operands[0]) * attention.scale(operands[1]);
        Ok(sums.into_iter().map(|sums| scaled(k, sums, scale)).collect())
    }
}

pub fn scaled(k: &KernelBuilder, sums: Val, scale: f64) -> Val {
    if scale == 1.0 { sums } else { k.mul(sums, k.float(scale, F32)) }
}
