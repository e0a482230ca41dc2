//! The state of a reduction while it is under way.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, ElementType, FactorKind, Reducer};
use irc_dialects::shape::Dim;

use super::evaluator::{Evaluator, Point};
use super::scalar::{binary, number};
use crate::fusion::{Group, Node};
use crate::lower::kernel::{KernelBuilder, Val};
use crate::unknown;

/// A running sum in `f32` is exact enough up to this length.
const SHORT_SUM: i64 = 256;

/// The value so far and, where it is a position that is wanted, that position.
pub type State = Vec<Val>;

#[derive(Clone, Copy)]
pub struct Accumulator<'a> {
    pub node: &'a Node,
    reducer: Reducer,
    pub locates: bool,
    /// The type in which values are combined.
    pub element: ElementType,
}

impl<'a> Accumulator<'a> {
    /// None for a node that combines nothing.
    pub fn new(group: &Group, node: &'a Node) -> Option<Self> {
        let (reducer, locates, element) = match node.description.combine {
            Combine::Fold(reducer) => (reducer, false, node.description.ty.element),
            Combine::Locate(reducer) => (reducer, true, group.function.ty(node.operands[0]).element),
            Combine::Assign | Combine::Update(_) => return None,
            other => unknown(other),
        };
        Some(Self { node, reducer, locates, element: element.accumulator() })
    }

    /// Whether this is a sum whose error grows with its length.
    pub fn is_float_sum(self) -> bool {
        self.element.is_float() && self.reducer.step() == BinaryOp::Add
    }

    /// The same, but a sum of floats is carried in `f64`.
    pub fn widened(self) -> Self {
        if self.is_float_sum() { Self { element: ElementType::F64, ..self } } else { self }
    }

    /// For so many steps one after the other: widened unless they are known to be few.
    pub fn for_steps(self, steps: Dim) -> Self {
        if steps.is_at_most(SHORT_SUM.into()) { self } else { self.widened() }
    }

    pub fn start(self, k: &KernelBuilder, lanes: usize) -> State {
        let identity = number(k, self.reducer.identity(self.element), self.element);
        let position = self.locates.then(|| k.index(i64::MAX));
        [identity].into_iter().chain(position).map(|value| k.splat(value, lanes)).collect()
    }

    /// Takes in the body's value at a point. Lanes outside the mask stay as they are.
    pub fn step(self, evaluator: &mut Evaluator, point: Point, state: &[Val]) -> Result<State> {
        let k = evaluator.k;
        let next = match evaluator.factors(point)? {
            Some([a, b]) if self.element.is_float() => {
                vec![k.mul_add(k.cast(a, self.element), k.cast(b, self.element), state[0])]
            }
            _ => {
                let mut new = vec![k.cast(evaluator.body(point)?, self.element)];
                new.extend(
                    self.locates.then(|| evaluator.positions(self.position(point.at), ElementType::I64, point.active)),
                );
                self.merge(k, state, &new)
            }
        };
        let masked =
            |(&next, &before): (&Val, &Val)| point.active.lanes.mask.map_or(next, |mask| k.select(mask, next, before));
        Ok(next.iter().zip(state).map(masked).collect())
    }

    fn position(self, at: &[Dim]) -> Dim {
        let mut factors = self.node.description.factors.iter().zip(at);
        factors.find(|(factor, _)| factor.kind == FactorKind::Reduced).map_or(Dim::ZERO, |(_, &position)| position)
    }

    /// Gives the same whichever side comes first, so lanes and parts may be combined in any order.
    pub fn merge(self, k: &KernelBuilder, a: &[Val], b: &[Val]) -> State {
        if !self.locates {
            return vec![binary(k, self.reducer.step(), a[0], b[0])];
        }
        let is_better = |x: Val, than: Val| {
            let is_beyond = if self.reducer == Reducer::Max { k.less(than, x) } else { k.less(x, than) };
            if self.element.is_float() { k.or(is_beyond, k.and(k.is_nan(x), k.not(k.is_nan(than)))) } else { is_beyond }
        };
        let wins = k.or(is_better(b[0], a[0]), k.and(k.not(is_better(a[0], b[0])), k.less(b[1], a[1])));
        a.iter().zip(b).map(|(&a, &b)| k.select(wins, b, a)).collect()
    }

    /// Combines lanes, half against half, until so many are left.
    pub fn narrow(self, k: &KernelBuilder, mut state: State, lanes: usize) -> State {
        while state[0].lanes() > lanes {
            let half = state[0].lanes() / 2;
            let part =
                |from: usize| state.iter().map(|&value| k.shuffle(value, value, from..from + half)).collect::<State>();
            state = self.merge(k, &part(0), &part(half)).into_iter().map(|value| k.splat(value, half)).collect();
        }
        state
    }

    pub fn result(self, k: &KernelBuilder, state: &[Val]) -> Val {
        k.cast(state[usize::from(self.locates)], self.node.description.ty.element)
    }
}

/// Cuts states that lie end to end apart.
pub fn states(accumulators: &[Accumulator], mut all: &[Val]) -> Vec<State> {
    let state = |each: &Accumulator| all.split_off(..=usize::from(each.locates)).unwrap_or_default().to_vec();
    accumulators.iter().map(state).collect()
}
