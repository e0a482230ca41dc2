//! Reductions, and the positions of extremes.

use super::composite::{shared_among, widely};
use super::operands::Domain;
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Sizes, Tensor, array};
use crate::ir::{
    Backward, Builder, Combine, Description, ElementType, FactorKind, Index, OpDef, OpView, Reducer, Type, Value,
};
use crate::shape::{Atom, Constraint, Relation};
use crate::{Result, with_number};

macro_rules! reductions {
    ($($def:ident = $reducer:ident on $domain:ident),+) => {$(
        pub static $def: OpDef = OpDef::primitive(
            Reducer::$reducer.name(),
            1,
            &["axes", "keepdims"],
            |op| describe_fold(Reducer::$reducer, Domain::$domain, op),
            |run| with_number!(run.operands[0].element(), fold(Reducer::$reducer, run)),
        )
        .with_gradient(|b, back| fold_gradient(Reducer::$reducer, b, back).map(Some));
    )+};
}
reductions!(SUM = Sum on Numbers, MAX = Max on Any, MIN = Min on Any, PROD = Prod on Numbers);

macro_rules! locations {
    ($($def:ident = $name:literal of $reducer:ident),+) => {$(
        pub static $def: OpDef = OpDef::primitive(
            $name,
            1,
            &["axis", "keepdims"],
            |op| describe_locate(Reducer::$reducer, op),
            |run| with_number!(run.operands[0].element(), locate(Reducer::$reducer, run)),
        );
    )+};
}
locations!(ARGMAX = "argmax" of Max, ARGMIN = "argmin" of Min);

/// `max`, where the first of equal elements gets the whole gradient, as in the max pools of PyTorch and Paddle.
pub static FIRST_MAX: OpDef =
    OpDef::composite("first_max", 1, &["axes", "keepdims"], |b, call| b.emit(&MAX, call.operands, call.attrs.clone()))
        .with_gradient(|b, back| first_max_gradient(b, back).map(Some));

/// The operation that folds with this reducer's [step](Reducer::step).
pub(super) fn reduction_def(reducer: Reducer) -> &'static OpDef {
    match reducer {
        Reducer::Sum | Reducer::Avg => &SUM,
        Reducer::Max | Reducer::Any => &MAX,
        Reducer::Min | Reducer::All => &MIN,
        Reducer::Prod => &PROD,
    }
}

/// A nest with one factor for each dim of `x`, of which `axes` are reduced.
fn reducing(x: &Type, axes: &[usize], keepdims: bool) -> Description {
    let mut nest = Description::new(x.element);
    for (axis, &size) in x.shape.iter().enumerate() {
        if !axes.contains(&axis) {
            nest.parallel_dim(size);
            continue;
        }
        nest.factor(size, FactorKind::Reduced);
        if keepdims {
            nest.result_dim(&[]);
        }
    }
    Description { operands: vec![Description::identity(x.rank())], ..nest }
}

fn describe_fold(reducer: Reducer, domain: Domain, op: &OpView<'_>) -> Result<Description> {
    domain.common(op.operands)?;
    let axes = op.attrs.axes("axes", op.operands[0].rank())?;
    let combine = if axes.is_empty() { Combine::Assign } else { Combine::Fold(reducer) };
    Ok(Description { combine, ..reducing(op.operands[0], &axes, op.attrs.flag("keepdims")?) })
}

fn describe_locate(reducer: Reducer, op: &OpView<'_>) -> Result<Description> {
    let (x, keepdims) = (op.operands[0], op.attrs.flag("keepdims")?);
    let (mut nest, size) = if op.attrs.get("axis").is_some() || x.rank() == 1 {
        let axis = op.attrs.axis(x.rank(), Some(0))?;
        (reducing(x, &[axis], keepdims), x.shape[axis])
    } else {
        let mut nest = Description::new(x.element);
        let flat = nest.factor(x.count(), FactorKind::Reduced);
        let digit =
            |axis: usize| Index::Digit { factors: [flat][..].into(), stride: x.shape[axis + 1..].iter().product() };
        nest.operands.push((0..x.rank()).map(digit).collect());
        (0..if keepdims { x.rank() } else { 0 }).for_each(|_| nest.result_dim(&[]));
        (nest, x.count())
    };
    // One rank's block may be empty, and gives 0; the whole dim may not.
    if !size.mentions(&mut |atom| matches!(atom, Atom::Coord(..))) {
        nest.conditions.requires.push(Constraint::new(size, Relation::AtLeast, 1));
    }
    (nest.combine, nest.ty.element) = (Combine::Locate(reducer), ElementType::I64);
    Ok(nest)
}

/// The elements of `x` with each group that `axes` span in one run, the length of a run, and the result's shape.
fn groups<N: Number>(x: &Tensor, axes: &[usize], keepdims: bool) -> Result<(Vec<N>, usize, Sizes)> {
    let mut perm: Sizes = (0..x.shape().len()).collect();
    perm.sort_by_key(|axis| axes.contains(axis));
    let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { keepdims.then_some(1) } else { Some(size) };
    let length = axes.iter().map(|&axis| x.shape()[axis]).product();
    Ok((N::load(&array::transpose(x, &perm)?)?, length, x.shape().iter().enumerate().filter_map(size).collect()))
}

fn fold<N: Number>(reducer: Reducer, run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, element) = (&run.operands[0], run.operands[0].element());
    let (values, length, shape) =
        groups::<N>(x, &run.attrs.axes("axes", x.shape().len())?, run.attrs.flag("keepdims")?)?;
    let totals =
        (0..shape.iter().product()).map(|group: usize| total(reducer, &values[group * length..][..length], element));
    Ok(vec![N::store(element, &shape, totals)?])
}

/// A long sum goes by halves. Term by term, like terms all round the same way, and `f64` has no wider type to hide that.
fn total<N: Number>(reducer: Reducer, values: &[N], element: ElementType) -> N {
    const LONGEST_IN_TURN: usize = 8;
    let step = |a: N, b: N| N::binary(reducer.step(), a, b, element);
    if reducer == Reducer::Sum && values.len() > LONGEST_IN_TURN {
        let (first, second) = values.split_at(values.len() / 2);
        return step(total(reducer, first, element), total(reducer, second, element));
    }
    values.iter().copied().fold(N::identity(reducer, element), step)
}

fn locate<N: Number>(reducer: Reducer, run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, rank) = (&run.operands[0], run.operands[0].shape().len());
    let axes = if run.attrs.get("axis").is_some() { vec![run.attrs.axis(rank, None)?] } else { (0..rank).collect() };
    let (values, length, shape) = groups::<N>(x, &axes, run.attrs.flag("keepdims")?)?;
    let beats = |a: N, b: N| if reducer == Reducer::Max { a > b } else { a < b };
    let positions = (0..shape.iter().product()).map(|group: usize| {
        let values = &values[group * length..][..length];
        let extreme = || (0..length).fold(0, |best, at| if beats(values[at], values[best]) { at } else { best });
        values.iter().position(|value| value.partial_cmp(value).is_none()).unwrap_or_else(extreme) as i64
    });
    Ok(vec![Tensor::from_i64(ElementType::I64, &shape, positions)?])
}

/// A reduction's result or its gradient, with the reduced dims back as dims of size 1.
pub(super) fn with_kept_dims(b: &mut Builder, back: &Backward<'_>, reduced: Value) -> Result<Value> {
    let axes = back.attrs.axes("axes", b.rank(back.operands[0]))?;
    if back.attrs.flag("keepdims")? { Ok(reduced) } else { b.unsqueeze(reduced, &axes) }
}

fn fold_gradient(reducer: Reducer, b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (x, g) = (back.operands[0], with_kept_dims(b, back, back.cotangent)?);
    let axes = back.attrs.axes("axes", b.rank(x))?;
    match reducer {
        Reducer::Sum => b.broadcast(g, &b.shape(x)),
        Reducer::Prod => widely(b, &[x, g], |b, wide| product_gradient(b, wide[0], wide[1], &axes)),
        _ => {
            let is_chosen = is_extreme(b, back)?;
            let ties = count(b, is_chosen, &axes)?;
            let share = shared_among(b, g, ties)?;
            b.select(is_chosen, share, 0)
        }
    }
}

fn count(b: &mut Builder, flags: Value, axes: &[usize]) -> Result<Value> {
    let ones = b.cast(flags, ElementType::I64)?;
    b.sum(ones, axes, true)
}

/// Where the operand of a `max` or a `min` equals its result.
fn is_extreme(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let extreme = with_kept_dims(b, back, back.result)?;
    b.equal(back.operands[0], extreme)
}

/// `g` times the product of the other elements, without dividing by 0.
fn product_gradient(b: &mut Builder, x: Value, g: Value, axes: &[usize]) -> Result<Value> {
    let is_zero = b.equal(x, 0)?;
    let (zeros, own_zeros) = (count(b, is_zero, axes)?, b.cast(is_zero, ElementType::I64)?);
    let safe = b.select(is_zero, 1, x)?;
    let (others_are_nonzero, product) = (b.equal(zeros, own_zeros)?, b.reduce(Reducer::Prod, safe, axes, true)?);
    let others = b.div(product, safe)?;
    let gradient = b.mul(g, others)?;
    b.select(others_are_nonzero, gradient, 0)
}

fn first_max_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (shape, g) = (b.shape(back.operands[0]), with_kept_dims(b, back, back.cotangent)?);
    let mut axes = back.attrs.axes("axes", shape.len())?;
    axes.sort_unstable();
    // Numbers the elements that are reduced together, in row-major order.
    let mut number = b.full(&shape, 0, ElementType::I64)?;
    for &axis in &axes {
        let (outer, inner) = (b.mul(number, shape[axis])?, b.iota(&shape, axis, ElementType::I64)?);
        number = b.add(outer, inner)?;
    }
    let is_greatest = is_extreme(b, back)?;
    let candidates = b.select(is_greatest, number, i64::MAX)?;
    let first = b.min(candidates, &axes, true)?;
    let is_first = b.equal(number, first)?;
    b.select(is_first, g, 0)
}
