//! `reshape`: the same elements in row-major order, described by the factors that both shapes share.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use crate::interp::{Evaluation, Sizes, Tensor};
use crate::ir::{Access, Attrs, Description, FactorId, FactorKind, Index, OpDef, OpView, Type};
use crate::shape::{Constraint, Dim, Facts, List, Shape};
use crate::{Result, ensure};

pub static RESHAPE: OpDef = OpDef::primitive("reshape", 1, &["shape"], describe, evaluate)
    .with_gradient(|b, back| b.reshape(back.cotangent, &b.shape(back.operands[0])).map(Some));

/// The attribute `shape`, with any -1 worked out.
fn target(x: &Type, attrs: &Attrs, facts: &Facts) -> Result<Shape> {
    let mut shape = attrs.dims("shape")?;
    if let Some(open) = shape.iter().position(|size| size.as_constant() == Some(-1)) {
        shape[open] = Dim::ONE;
        ensure!(!shape.contains(&Dim::from(-1)), Invalid, "only one entry of `shape` may be -1");
        let (all, known): (Dim, Dim) = (x.count(), shape.iter().product());
        ensure!(known != Dim::ZERO, Invalid, "a -1 in `shape` cannot be worked out beside a 0");
        let shared = all.common_factor(known);
        let (all, known) = all.exact_div(shared).zip(known.exact_div(shared)).unwrap_or((all, known));
        shape[open] = facts.simplify(all.floor_div(known));
    }
    for size in &shape {
        ensure!(size.is_valid(), Invalid, "a dim overflows");
        ensure!(size.as_constant().is_none_or(|size| size >= 0), Invalid, "a dim cannot be {size}");
    }
    Ok(shape)
}

/// A dim, with the part of its size that has no factor yet.
#[derive(Clone, Copy)]
struct Rest {
    axis: usize,
    size: Dim,
}

type Pending = VecDeque<Rest>;

/// A factor, and the dims that it is part of. It has no operand dim where the two sides share nothing.
struct PlacedFactor {
    size: Dim,
    from: Option<usize>,
    to: usize,
}

/// Neighbouring dims of the operand whose elements the result cuts up in another way, so that they are read by digits.
struct Tangle {
    axes: Sizes,
    /// The factors that run over those elements and are part of no operand dim.
    core: Range<FactorId>,
}

fn pending(shape: &[Dim]) -> Pending {
    shape.iter().enumerate().map(|(axis, &size)| Rest { axis, size }).filter(|rest| rest.size != Dim::ONE).collect()
}

fn count(dims: &Pending) -> Dim {
    dims.iter().map(|rest| rest.size).product()
}

/// Takes common factors off the major or the minor end of both sides, for as long as there are any.
fn peel(from: &mut Pending, to: &mut Pending, minor: bool, facts: &Facts) -> Vec<PlacedFactor> {
    let mut pieces = Vec::new();
    while !from.is_empty() && !to.is_empty() {
        let (i, j) = if minor { (from.len() - 1, to.len() - 1) } else { (0, 0) };
        let (a, b) = (from[i].size, to[j].size);
        let (size, quotients) = if facts.equal(a, b) {
            (b, Some((Dim::ONE, Dim::ONE)))
        } else {
            let size = a.common_factor(b);
            (size, a.exact_div(size).zip(b.exact_div(size)).filter(|_| size != Dim::ONE && size != Dim::from(-1)))
        };
        let Some(quotients) = quotients else { break };
        pieces.push(PlacedFactor { size, from: Some(from[i].axis), to: to[j].axis });
        (from[i].size, to[j].size) = quotients;
        from.retain(|rest| rest.size != Dim::ONE);
        to.retain(|rest| rest.size != Dim::ONE);
    }
    pieces
}

/// Takes the fewest leading dims off both sides that provably hold equally many elements, or else all of them.
fn take_group(from: &mut Pending, to: &mut Pending, facts: &Facts) -> (Pending, Pending) {
    let totals = |dims: &Pending| -> Vec<Dim> {
        (1..=dims.len()).map(|n| dims.iter().take(n).map(|rest| rest.size).product()).collect()
    };
    let (left, right) = (totals(from), totals(to));
    let ends =
        left.iter().enumerate().find_map(|(i, &a)| Some((i + 1, right.iter().position(|&b| facts.equal(a, b))? + 1)));
    let (i, j) = ends.unwrap_or((from.len(), to.len()));
    (from.drain(..i).collect(), to.drain(..j).collect())
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let (x, facts) = (op.operands[0], op.facts);
    let shape = target(x, op.attrs, facts)?;
    let is_certain = |nest: &Description| nest.conditions.requires.iter().all(|need| facts.decide(need) == Some(true));
    let by_facts = factored(op, shape.clone(), facts);
    if facts.is_empty() || by_facts.as_ref().is_ok_and(is_certain) {
        return by_facts;
    }
    // Facts can make two dims equal by making both 0, and then the rest of the two sides need not agree.
    let plain = factored(op, shape, &Facts::default()).ok();
    plain.filter(|nest| by_facts.is_err() || is_certain(nest)).map_or(by_facts, Ok)
}

/// The description of a reshape to `shape`, where two dims are one factor if `known` shows them to be equal.
fn factored(op: &OpView<'_>, shape: Shape, known: &Facts) -> Result<Description> {
    let (x, facts) = (op.operands[0], op.facts);
    // Any empty tensor reshapes to any other, whatever their other dims.
    let empty = x.shape != shape && (x.shape.contains(&Dim::ZERO) || shape.contains(&Dim::ZERO));
    let mut nest = Description::new(x.element);
    let (mut from, mut to) = (pending(&x.shape), pending(&shape));
    let (mut pieces, mut tangles) = (Vec::new(), Vec::new());
    while !from.is_empty() || !to.is_empty() {
        if !empty {
            pieces.extend(peel(&mut from, &mut to, false, known));
        }
        let (mut left, mut right) =
            if empty { (from.split_off(0), to.split_off(0)) } else { take_group(&mut from, &mut to, known) };
        let minor = if empty { Vec::new() } else { peel(&mut left, &mut right, true, known) };
        if count(&left) != count(&right) {
            let need = Constraint::equal(count(&left), count(&right));
            let possible = facts.decide(&need) != Some(false);
            ensure!(possible, Invalid, "cannot reshape {} to {}", List(&x.shape), List(&op.attrs.dims("shape")?));
            nest.conditions.requires.push(need);
        }
        let start = pieces.len();
        if right.len() == 1 && left.len() > 1 {
            let to = right[0].axis;
            pieces.extend(left.iter().map(|rest| PlacedFactor { size: rest.size, from: Some(rest.axis), to }));
        } else {
            let from = (left.len() == 1).then(|| left[0].axis);
            pieces.extend(right.iter().map(|rest| PlacedFactor { size: rest.size, from, to: rest.axis }));
            if left.len() > 1 {
                tangles.push(Tangle { axes: left.iter().map(|rest| rest.axis).collect(), core: start..pieces.len() });
            }
        }
        pieces.extend(minor.into_iter().rev());
    }
    let access = operand_access(x, &pieces, &tangles);
    for piece in &pieces {
        nest.factor(piece.size, FactorKind::Parallel);
    }
    // A dim that is made out of nothing has size 1 on every rank, however it is written.
    let read: Vec<usize> = access.iter().flat_map(Index::factors).collect();
    // Nor are the factors of an empty tensor split: they would take sizes into dims that do not depend on them.
    (0..pieces.len()).filter(|factor| empty || !read.contains(factor)).for_each(|factor| nest.keep_whole(factor));
    nest.result = (0..shape.len()).map(|axis| product_of(&pieces, |piece| piece.to == axis)).collect();
    (nest.operands, nest.ty.shape) = (vec![access], shape);
    Ok(nest)
}

/// The index of the dim that is made of the factors which pass a test.
fn product_of(pieces: &[PlacedFactor], is_part: impl Fn(&PlacedFactor) -> bool) -> Index {
    Index::Product((0..pieces.len()).filter(|&factor| is_part(&pieces[factor])).collect())
}

fn operand_access(x: &Type, pieces: &[PlacedFactor], tangles: &[Tangle]) -> Access {
    let mut access: Access = (0..x.rank()).map(|axis| product_of(pieces, |piece| piece.from == Some(axis))).collect();
    for Tangle { axes, core } in tangles {
        let is_tangled = |factor: &FactorId| match pieces[*factor].from {
            Some(axis) => axes.contains(&axis),
            None => core.contains(factor),
        };
        let factors: SmallVec<[FactorId; 4]> = (0..pieces.len()).filter(is_tangled).collect();
        for (at, &axis) in axes.iter().enumerate() {
            let stride = axes[at + 1..].iter().map(|&later| x.shape[later]).product();
            access[axis] = Index::Digit { factors: factors.clone(), stride };
        }
    }
    access
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, written) = (&run.operands[0], run.bound_attrs()?.ints("shape")?);
    let known: usize = written.iter().filter_map(|&size| usize::try_from(size).ok()).product();
    let shape: Sizes = match x.count().checked_div(known) {
        Some(rest) => written.iter().map(|&size| size.try_into().unwrap_or(rest)).collect(),
        // Beside a 0, only the types can say what a -1 stands for.
        None => run.result_shape()?,
    };
    Ok(vec![x.reshaped(&shape)?])
}
