//! Finds attention by its structure, among the primitives of a segment.

use std::collections::BTreeSet;

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, Expr, FactorKind, UnaryOp, Value};
use irc_dialects::shape::Dim;
use smallvec::SmallVec;

use crate::fusion::plan::MOST_OPERATIONS;
use crate::fusion::segment::Segment;

const MOST_SOURCES: usize = 4;
const WIDEST_HEAD: i64 = 1024;

/// Positions of operations in the segment.
type Ops = BTreeSet<usize>;
type Sources = SmallVec<[usize; MOST_SOURCES]>;

/// The operations whose results have an element for each score or for each row of scores, and the products around them.
pub struct Region {
    /// The products that make scores.
    pub sources: Ops,
    /// The sources, and all that lies on a way from one of them to a consumer or to a reduction of rows.
    pub inside: Ops,
    pub consumers: Ops,
}

pub struct Finder<'a> {
    segment: &'a Segment<'a>,
    /// For each operation, those that read its results and are needed themselves.
    readers: Vec<SmallVec<[usize; 2]>>,
    /// For each operation, the products that it is computed from element by element. None if they are too many, as they
    /// soon are along a residual stream.
    sources: Vec<Option<Sources>>,
}

/// How many scores there are, and how many of them are in a row.
#[derive(Clone, Copy)]
struct Scores {
    count: Dim,
    keys: Dim,
}

impl<'a> Finder<'a> {
    pub fn new(segment: &'a Segment<'a>) -> Self {
        let mut readers = vec![SmallVec::new(); segment.ops.len()];
        for (at, op) in segment.ops.iter().enumerate().rev() {
            if segment.entries[at].is_none() || !readers[at].is_empty() || (segment.escapes)(op.result()) {
                op.for_each_use(|value| segment.producer(value).into_iter().for_each(|from| readers[from].push(at)));
            }
        }
        let mut finder = Self { segment, readers, sources: Vec::with_capacity(segment.ops.len()) };
        for op in 0..segment.ops.len() {
            finder.sources.push(match finder.is_trivial(op) {
                true => finder.joined_sources(finder.producers(op), finder.count(op)),
                false => Some(finder.is_product(op).then_some(op).into_iter().collect()),
            });
        }
        finder
    }

    /// The region in which this operation normalises rows of scores, if it does.
    pub fn region_around(&self, op: usize) -> Option<Region> {
        self.segment.entries[op].as_ref().filter(|_| self.is_reduction(op) || self.is_exp(op))?;
        let start = self.segment.producer(self.segment.ops[op].operands[0])?;
        self.sources[start].as_ref().filter(|sources| !sources.is_empty())?;
        let keys = *self.segment.function.ty(self.result(start)).shape.last()?;
        let scores = Scores { count: self.count(start), keys };
        if !self.reduces_rows(op, scores) && !self.is_shifted_exp(op, scores) {
            return None;
        }
        let (reached, consumers) = self.consumers(start, scores)?;
        let operands = consumers.iter().flat_map(|&consumer| self.producers(consumer));
        let weights = operands.filter(|producer| reached.contains(producer));
        let readers = reached.iter().flat_map(|&op| self.readers[op].iter().copied());
        let ends: Vec<usize> = weights.chain(readers.filter(|&reader| self.reduces_rows(reader, scores))).collect();
        let sources = self.sources(ends.iter().copied(), scores)?;
        let region = Region { inside: self.between(&sources, &ends, scores)?, sources, consumers };
        self.is_worth_fusing(&region, scores).then_some(region)
    }

    /// Only attention is computed again for each kernel that needs it. The products of other layers, such as a
    /// classifier with its loss, are too deep for that.
    fn is_worth_fusing(&self, region: &Region, scores: Scores) -> bool {
        let is_read_outside = |&op: &usize| {
            let is_outside = |reader| !region.inside.contains(reader) && !region.consumers.contains(reader);
            (self.segment.escapes)(self.result(op)) || self.readers[op].iter().any(is_outside)
        };
        let escaping: Vec<usize> = region.inside.iter().copied().filter(is_read_outside).collect();
        if region.sources.len() == 1 && region.consumers.len() == 1 && escaping.is_empty() {
            return true;
        }
        let is_summed = |op: usize| self.readers[op].iter().any(|&reader| self.reduces_rows(reader, scores));
        let is_softmax = |&op: &usize| self.is_shifted_exp(op, scores) || self.is_exp(op) && is_summed(op);
        let logits = self.sources(region.inside.iter().copied().filter(is_softmax), scores).unwrap_or_default();
        // Whether it is computed from the gradient of the weights.
        let is_gradient = |op| self.sources([op], scores).is_some_and(|sources| !sources.is_subset(&logits));
        let mut consumed =
            region.consumers.iter().flat_map(|&op| self.producers(op)).filter(|op| region.inside.contains(op));
        !logits.is_empty()
            && region.sources.iter().all(|&source| self.is_shallow(source))
            && consumed.all(|op| is_gradient(op) || self.is_multiple_of_exp(region, op, scores))
            // That of a bias is as large as the scores, but is not kept from the forward pass to the backward one.
            && escaping.into_iter().all(|op| self.count(op) != scores.count || is_gradient(op))
    }

    fn is_shallow(&self, product: usize) -> bool {
        let summed = self.segment.entry(product).description.factors.iter().filter(|it| it.kind == FactorKind::Reduced);
        summed.map(|factor| factor.size).product::<Dim>().as_constant().is_none_or(|depth| depth <= WIDEST_HEAD)
    }

    /// Whether it only scales or masks an exponential, as weights do and the gradient of a loss does not.
    fn is_multiple_of_exp(&self, region: &Region, mut op: usize, scores: Scores) -> bool {
        while !self.is_exp(op) {
            let is_float = |op: usize| self.segment.function.ty(self.result(op)).element.is_float();
            let is_scores = |&op: &usize| region.inside.contains(&op) && self.count(op) == scores.count && is_float(op);
            let adds =
                matches!(self.segment.entry(op).description.body, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, _));
            match self.producers(op).filter(is_scores).collect::<Vec<_>>()[..] {
                [before] if !adds => op = before,
                _ => return false,
            }
        }
        true
    }

    /// The products that some results are computed from, score by score.
    fn sources(&self, from: impl IntoIterator<Item = usize>, scores: Scores) -> Option<Ops> {
        self.joined_sources(from, scores.count).map(Ops::from_iter)
    }

    /// Of those operations that have `count` elements.
    fn joined_sources(&self, ops: impl IntoIterator<Item = usize>, count: Dim) -> Option<Sources> {
        let mut all = Sources::new();
        for op in ops.into_iter().filter(|&op| self.is_primitive(op) && self.count(op) == count) {
            all.extend_from_slice(self.sources[op].as_ref()?);
        }
        all.sort_unstable();
        all.dedup();
        (all.len() <= MOST_SOURCES).then_some(all)
    }

    /// What is computed from a result score by score, and the products that read any of it.
    fn consumers(&self, start: usize, scores: Scores) -> Option<(Ops, Ops)> {
        let readers = |op: usize| self.readers[op].iter().copied();
        let reached = closure([start], |op| readers(op).filter(|&reader| self.is_elementwise(reader, scores.count)))?;
        let consumers: Ops = reached.iter().flat_map(|&op| readers(op)).filter(|&op| self.is_product(op)).collect();
        (!consumers.is_empty()).then_some((reached, consumers))
    }

    fn between(&self, sources: &Ops, ends: &[usize], scores: Scores) -> Option<Ops> {
        let first = *sources.first()?;
        let is_on_rows = |op: usize| {
            self.is_elementwise(op, scores.count)
                || self.reduces_rows(op, scores)
                || self.is_trivial(op) && self.count(op) * scores.keys == scores.count
        };
        let before = |op| self.producers(op).filter(|&producer| producer > first && is_on_rows(producer));
        let mut inside = sources.clone();
        for op in closure(ends.iter().copied().filter(|&op| is_on_rows(op)), before)? {
            if self.producers(op).any(|producer| inside.contains(&producer)) {
                inside.insert(op);
            }
        }
        Some(inside)
    }

    fn producers(&self, op: usize) -> impl Iterator<Item = usize> {
        self.segment.ops[op].operands.iter().filter_map(|&operand| self.segment.producer(operand))
    }

    fn result(&self, op: usize) -> Value {
        self.segment.ops[op].result()
    }

    fn count(&self, primitive: usize) -> Dim {
        self.segment.entry(primitive).count
    }

    fn is_primitive(&self, op: usize) -> bool {
        self.segment.entries[op].is_some()
    }

    fn is_product(&self, op: usize) -> bool {
        self.is_primitive(op) && self.segment.node(op).suits_attention()
    }

    fn is_trivial(&self, op: usize) -> bool {
        self.is_primitive(op) && self.segment.entry(op).description.combine == Combine::Assign
    }

    fn is_elementwise(&self, op: usize, count: Dim) -> bool {
        self.is_trivial(op) && self.count(op) == count
    }

    fn is_reduction(&self, op: usize) -> bool {
        let reduces = || self.segment.entry(op).description.factors.iter().any(|each| each.kind == FactorKind::Reduced);
        self.is_primitive(op) && self.segment.ops[op].operands.len() == 1 && reduces()
    }

    fn reduces_rows(&self, op: usize, scores: Scores) -> bool {
        let read = || self.segment.function.ty(self.segment.ops[op].operands[0]).count();
        self.is_reduction(op) && read() == scores.count && self.count(op) * scores.keys == scores.count
    }

    fn is_exp(&self, op: usize) -> bool {
        self.is_trivial(op) && matches!(self.segment.entry(op).description.body, Expr::Unary(UnaryOp::Exp, _))
    }

    /// Whether it is `exp(x - r)` with one `r` for each row, as in a softmax or where one is restored from its total.
    fn is_shifted_exp(&self, op: usize, scores: Scores) -> bool {
        let is_shift = |before: usize| {
            let subtracted = || self.segment.function.ty(self.segment.ops[before].operands[1]);
            self.is_elementwise(before, scores.count)
                && matches!(self.segment.entry(before).description.body, Expr::Binary(BinaryOp::Sub, _))
                && self.segment.ops[before].operands.len() == 2
                && subtracted().shape.last() == Some(&Dim::ONE)
                && subtracted().count() * scores.keys == scores.count
        };
        self.is_exp(op) && self.producers(op).any(is_shift)
    }
}

/// All that `next` leads to from the starts, and those too. None if that is more than one kernel could hold.
fn closure<I: Iterator<Item = usize>>(
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> I,
) -> Option<Ops> {
    let (mut reached, mut open) = (Ops::new(), Vec::from_iter(starts));
    while let Some(op) = open.pop() {
        if reached.insert(op) {
            open.extend(next(op));
        }
        if reached.len() + open.len() > MOST_OPERATIONS {
            return None;
        }
    }
    Some(reached)
}
