//! `reduce` and `map`, with any body.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, OpDef, Reducer, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::slices::cut;
use super::{Operator, many, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::body::{Body, is_identity};
use crate::stablehlo::node::{Node, other_axes, require_same_shape};

/// The longest fold that is written out, and the longest that takes its elements one by one.
const MAX_UNROLLED: i64 = 16;
const MAX_SEQUENTIAL: i64 = 256;

pub const OPERATORS: &[Operator] = &[
    many("stablehlo.reduce", 2, reduce).or_more().with("dimensions"),
    one("stablehlo.map", 1, map).or_more().with("dimensions"),
];

/// Tensors of one shape, a scalar to start from for each, and how they are combined.
pub struct Reduction {
    pub inputs: Values,
    pub inits: Values,
    pub body: Body,
}

impl Reduction {
    /// From the first `count` operands.
    pub fn read(b: &mut Emitter, n: &mut Node<'_, '_>, count: usize) -> Result<Self> {
        ensure!(count.is_multiple_of(2), Invalid, "it needs a first value for each input");
        let (body, half) = (Body::read(b, n, 0)?, count / 2);
        body.check_arity(count, half)?;
        let (inputs, inits) = (body.promoted(b, &n.operands[..half])?, body.promoted(b, &n.operands[half..count])?);
        inputs.windows(2).try_for_each(|pair| require_same_shape(b, pair[0], pair[1]))?;
        ensure!(inits.iter().all(|&init| b.rank(init) == 0), Invalid, "its first values must be scalars");
        Ok(Self { inputs, inits, body })
    }

    /// With `first_wins`, the first of equal maxima gets the whole gradient.
    pub fn over(&self, b: &mut Emitter, n: &Node<'_, '_>, axes: &[usize], first_wins: bool) -> Result<Values> {
        let Some(reducers) = self.body.reducers(b) else { return self.in_general(b, axes) };
        let each = self.inputs.iter().zip(&self.inits).zip(reducers).map(|((&x, &init), reducer)| {
            // JAX's gradients sum over dims of size 1, which would part the kernels around them.
            let long: Vec<usize> = axes.iter().copied().filter(|&axis| b.size(x, axis) != Dim::ONE).collect();
            let shape: Shape = other_axes(axes, b.rank(x)).into_iter().map(|axis| b.size(x, axis)).collect();
            let reduced = match reducer {
                Reducer::Max if first_wins && b.element(x).is_float() => b.first_max(x, &long, false)?,
                _ => b.reduce(reducer, x, &long, false)?,
            };
            let reduced = b.reshape(reduced, &shape)?;
            let is_neutral = is_identity(n.number(b, init), reducer, b.element(x));
            if is_neutral { Ok(reduced) } else { b.binary(reducer.step(), init, reduced) }
        });
        each.collect()
    }

    fn in_general(&self, b: &mut Emitter, axes: &[usize]) -> Result<Values> {
        let kept = other_axes(axes, b.rank(self.inputs[0]));
        let (order, last) = ([&kept[..], axes].concat(), kept.len());
        let lines = self.inputs.iter().map(|&x| b.transpose(x, &order).and_then(|x| b.merge(x, last..order.len())));
        let mut lines: Values = lines.collect::<Result<_>>()?;
        while let Some(length) = b.size(lines[0], last).as_constant().filter(|&length| length > MAX_SEQUENTIAL) {
            lines = self.halved(b, &lines, last, length)?;
        }
        fold(b, &lines, &self.inits, |b, all, next, _| self.body.apply(b, &[all, next].concat()))
    }

    /// Combines neighbours, which keeps their order.
    fn halved(&self, b: &mut Emitter, lines: &[Value], axis: usize, length: i64) -> Result<Values> {
        let paired = Dim::from(length - length % 2);
        let sides = [0, 1].into_iter().flat_map(|side| lines.iter().map(move |&x| (side, x)));
        let sides: Values = sides.map(|(side, x)| cut(b, x, axis, side.into(), paired, 2)).collect::<Result<_>>()?;
        let (pairs, shape) = (self.body.apply(b, &sides)?, b.shape(sides[0]));
        let each = pairs.into_iter().zip(lines).map(|(pairs, &line)| {
            let (pairs, odd) = (b.broadcast(pairs, &shape)?, cut(b, line, axis, paired, length.into(), 1)?);
            if length % 2 == 0 { Ok(pairs) } else { b.concat(&[pairs, odd], axis) }
        });
        each.collect()
    }

    /// The position of the extreme, if this is JAX's `argmax` or `argmin` along the axis.
    fn located(&self, b: &mut Emitter, n: &Node<'_, '_>, axis: usize) -> Result<Option<Values>> {
        let (&[x, positions], &[extreme, first]) = (&self.inputs[..], &self.inits[..]) else { return Ok(None) };
        let formulas = self.body.combinations(b);
        let kinds: [(_, _, &'static OpDef); 2] =
            [("greater", Reducer::Max, &tensor::ARGMAX), ("less", Reducer::Min, &tensor::ARGMIN)];
        let found = kinds.into_iter().find(|(beats, ..)| {
            let wins = format!("or({beats}(a0,b0),not_equal(a0,a0))");
            formulas
                == [format!("where({wins},a0,b0)"), format!("where(or({wins},and(equal(a0,b0),less(a1,b1))),a1,b1)")]
        });
        let Some((_, reducer, def)) = found else { return Ok(None) };
        let ramp = n.reader.broadcasts.source(positions);
        let size = b.size(x, axis);
        let counts = b.producer(ramp).is_some_and(|op| *op.def == tensor::IOTA)
            && b.rank(ramp) == b.rank(x) - axis
            && b.size(ramp, 0) == size
            && b.facts().at_most(Dim::ONE, size)
            && size
                .as_constant()
                .map_or(b.element(ramp).bytes() >= 4, |size| size - 1 <= b.element(ramp).integer_range().1);
        let starts_neutral = is_identity(n.number(b, extreme), reducer, b.element(x))
            && is_identity(n.number(b, first), Reducer::Sum, b.element(first));
        if !counts || !starts_neutral {
            return Ok(None);
        }
        let position = b.emit_one(def, &[x], attrs![axis = axis]).and_then(|position| b.cast_like(position, first))?;
        Ok(Some(smallvec![b.reduce(reducer, x, &[axis], false)?, position]))
    }
}

/// Runs `step` on the states, the next element along the last dim of each line, and that element's position.
pub fn fold(
    b: &mut Emitter,
    lines: &[Value],
    initial: &[Value],
    step: impl Fn(&mut Emitter, &[Value], &[Value], Value) -> Result<Values>,
) -> Result<Values> {
    let mut shape = b.shape(lines[0]);
    let (last, length) = (shape.len() - 1, shape.pop().unwrap_or(Dim::ONE));
    let spread = |b: &mut Emitter, states: &[Value]| -> Result<Values> {
        states.iter().map(|&state| b.broadcast(state, &shape)).collect()
    };
    let mut states = spread(b, initial)?;
    let Some(length) = length.as_constant().filter(|&length| length <= MAX_UNROLLED) else {
        let scanned = b.scan(length, &states, |b, position, states| {
            let next: Values = lines.iter().map(|&line| b.gather(line, position, last)).collect::<Result<_>>()?;
            Ok((step(b, states, &next, position).and_then(|states| spread(b, &states))?, Values::new()))
        });
        return Ok(scanned?.0);
    };
    for at in 0..length {
        let next = lines.iter().map(|&x| b.slice(x, last, at, at + 1).and_then(|next| b.reshape(next, &shape)));
        let (next, position) = (next.collect::<Result<Values>>()?, b.scalar(at, ElementType::I64)?);
        states = step(b, &states, &next, position)?;
    }
    spread(b, &states)
}

fn reduce(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let reduction = Reduction::read(b, n, n.operands.len())?;
    let mut axes = n.axes("dimensions", b.rank(n.operands[0]))?;
    axes.sort_unstable();
    if let [axis] = axes[..]
        && let Some(results) = reduction.located(b, n, axis)?
    {
        return Ok(results);
    }
    reduction.over(b, n, &axes, false)
}

fn map(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (body, shape) = (Body::read(b, n, 0)?, b.shape(n.operands[0]));
    body.check_arity(n.operands.len(), 1)?;
    n.operands.windows(2).try_for_each(|pair| require_same_shape(b, pair[0], pair[1]))?;
    body.apply(b, &n.operands).and_then(|results| b.broadcast(results[0], &shape))
}
