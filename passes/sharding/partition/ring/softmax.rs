//! Recognises a softmax over the keys with the product that it weighs, and the sum that its gradient begins with.

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Description, FactorId, Index, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::tensor::{CAST, DIV, EQUAL, EXP, MAX, MUL, NOT_EQUAL, RESHAPE, SUB, SUM, WHERE};

use super::flow::{Flow, ValueNumber};
use super::keyed::Keyed;

/// The first three ends of the keys in a forward pass. Each block gives its own, and they are merged.
pub struct Softmax {
    pub peak: usize,
    pub total: usize,
    pub mix: usize,
    /// The softmax itself.
    shares: Value,
    /// Which operand of `mix` is a multiple of it.
    pub weights: usize,
    /// For each dim of that operand, the dim of the result that it becomes, unless it is the keys or has size 1.
    pub rows: Vec<Option<usize>>,
}

/// A value as a multiple of another, element by element.
struct Multiple {
    of: Value,
    multipliers: Vec<Multiplier>,
}

/// What is multiplied in, with the shape at which that happens.
#[derive(PartialEq)]
enum Multiplier {
    Times(ValueNumber, Shape),
    Over(ValueNumber, Shape),
    /// The other branch of a `where` is 0.
    Chosen {
        condition: ValueNumber,
        branch: usize,
        shape: Shape,
    },
}

impl Softmax {
    pub fn find(flow: &Flow, keyed: &Keyed) -> Option<Self> {
        let mut ends = keyed.ends.iter().copied();
        let (peak, total, mix) = (ends.next()?, ends.next()?, ends.next()?);
        let [greatest, sum] = [peak, total].map(|at| flow.op(at).results[0]);
        let (&[scores], &[powers]) = (flow.made_by(greatest, &MAX)?, flow.made_by(sum, &SUM)?) else { return None };
        let shifted = flow.made_by(powers, &EXP)?[0];
        let &[division] = flow.readers(sum) else { return None };
        let shares = flow.op(division).result();
        let mut row_shape = flow.function.ty(scores).shape.clone();
        *row_shape.last_mut()? = Dim::ONE;
        let is_softmax = flow.made_by(shifted, &SUB)? == [scores, greatest]
            && flow.made_by(shares, &DIV)? == [powers, sum]
            && flow.readers(greatest).len() == 1
            && keyed.dims[&scores] == row_shape.len() - 1
            && [greatest, sum].iter().all(|&row| flow.function.ty(row).shape == row_shape && !flow.is_returned(row));

        let (product, nest) = (flow.op(mix), flow.describe(mix).filter(Description::is_contraction)?);
        let weights = product.operands.iter().position(|&operand| multiple(flow, keyed, operand).of == shares)?;
        let values = *product.operands.get(1 - weights.min(1)).filter(|_| product.operands.len() == 2)?;
        let values_producer = flow.producer(values).filter(|_| keyed.dims.contains_key(&values))?;
        let are_values_apart = !keyed.cone(flow, &[values_producer]).contains(&flow.producer(shifted)?)
            && ![shifted, powers].contains(&values);
        let rows = rows_of(&nest, weights)?;
        (is_softmax && are_values_apart).then_some(Self { peak, total, mix, shares, weights, rows })
    }

    /// If an end is the sum of the softmax times its gradient, the gradient of the mix. The sum is then that of the mix
    /// times its gradient, which needs no keys.
    pub fn cotangent_behind(&self, flow: &Flow, keyed: &Keyed, end: usize) -> Option<Value> {
        let (ty, sum) = (|value| flow.function.ty(value), *flow.op(end).results.first()?);
        let &[a, b] = flow.made_by(flow.made_by(sum, &SUM)?[0], &MUL)? else { return None };
        let [a, b] = [a, b].map(|operand| multiple(flow, keyed, operand));
        let (shares, gradient) = if flow.are_alike(a.of, self.shares) { (a, b) } else { (b, a) };

        let (mix, source) = (flow.op(self.mix), flow.producer(gradient.of)?);
        let mut forward = multiple(flow, keyed, mix.operands[self.weights]).multipliers;
        for multiplier in shares.multipliers.iter().chain(&gradient.multipliers) {
            forward.swap_remove(forward.iter().position(|other| other == multiplier)?);
        }
        let (operands, values) = (&flow.op(source).operands, mix.operands[1 - self.weights]);
        let matrix = operands.iter().position(|&operand| flow.are_alike(operand, values))?;
        let (there, back) = (flow.describe(self.mix)?, flow.describe(source).filter(Description::is_contraction)?);
        let cotangent = *operands.get(1 - matrix.min(1)).filter(|_| operands.len() == 2)?;
        let is_transposed = letters([&there.operands[self.weights], &there.operands[1 - self.weights], &there.result])?
            == letters([&back.result, &back.operands[matrix], &back.operands[1 - matrix]])?;
        let fits = is_transposed
            && forward.is_empty()
            && flow.are_alike(shares.of, self.shares)
            && ty(cotangent).shape == ty(mix.result()).shape
            && ty(sum).shape == ty(flow.op(self.total).result()).shape;
        fits.then_some(cotangent)
    }
}

/// None unless the keys are the operand's last dim, and all its rows reach the result.
fn rows_of(nest: &Description, operand: usize) -> Option<Vec<Option<usize>>> {
    let (keys, rows) = nest.operands[operand].split_last()?;
    let in_result = |index: &Index| nest.result.iter().position(|dim| dim == index);
    let place = |index: &Index| if *index == Index::unit() { Some(None) } else { in_result(index).map(Some) };
    let rows = rows.iter().map(place).chain([Some(None)]).collect();
    if in_result(keys).is_none() && *keys != Index::unit() { rows } else { None }
}

/// The factors of each dim, numbered as they first appear.
fn letters(accesses: [&[Index]; 3]) -> Option<Vec<Vec<usize>>> {
    let mut seen: IndexSet<FactorId> = IndexSet::new();
    let of_dim = |dim: &Index| {
        let Index::Product(factors) = dim else { return None };
        Some(factors.iter().map(|&factor| seen.insert_full(factor).0).collect())
    };
    accesses.into_iter().flatten().map(of_dim).collect()
}

fn multiple(flow: &Flow, keyed: &Keyed, value: Value) -> Multiple {
    let mut multiple = Multiple { of: value, multipliers: Vec::new() };
    while let Some((before, multiplier)) = step_back(flow, keyed, multiple.of) {
        multiple.of = before;
        multiple.multipliers.extend(multiplier);
    }
    multiple
}

/// The operand that a value is a multiple of.
fn step_back(flow: &Flow, keyed: &Keyed, value: Value) -> Option<(Value, Option<Multiplier>)> {
    let (op, ty) = (flow.op(flow.producer(value)?), flow.function.ty(value));
    let is_keyed = |operand: Value| keyed.dims.contains_key(&operand);
    let is_given = |operand| !is_keyed(operand) && flow.producer(operand).is_none_or(|at| !keyed.ends.contains(&at));
    let is_zero = |operand: Value| flow.function.value(operand).literal.and_then(|it| it.as_f64()) == Some(0.0);
    let shape = ty.shape.clone();
    let (before, multiplier) = match op.operands[..] {
        [x] if op.def == &CAST || op.def == &RESHAPE => (x, None),
        [x, by] | [by, x] if op.def == &MUL && is_given(by) => (x, Some(Multiplier::Times(flow.number(by), shape))),
        [x, by] if op.def == &DIV && is_given(by) => (x, Some(Multiplier::Over(flow.number(by), shape))),
        [condition, x, zero] | [condition, zero, x] if op.def == &WHERE && is_zero(zero) => {
            let branch = if x == op.operands[1] { 1 } else { 2 };
            // NaN comes only of a row that sees no key.
            let drops_nan = flow.made_by(condition, if branch == 1 { &EQUAL } else { &NOT_EQUAL }) == Some(&[x, x]);
            let chosen = Multiplier::Chosen { condition: flow.number(condition), branch, shape };
            (x, if drops_nan { None } else { Some(Some(chosen).filter(|_| is_given(condition))?) })
        }
        _ => return None,
    };
    let source = flow.function.ty(before);
    let keeps_places = is_keyed(before) && source.count() == ty.count() && keyed.dims[&before] == source.rank() - 1;
    (keeps_places && source.element.is_float() && ty.element.is_float()).then_some((before, multiplier))
}
