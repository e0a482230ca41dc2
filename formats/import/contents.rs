//! What is known at import of the elements of small tensors, such as those that compute shapes.
//!
//! Constants go through an operation's reference evaluation. Elements that depend on sizes go through its
//! description, so that no operation needs a rule of its own.

use std::sync::Arc;

use irc_dialects::dist::Alone;
use irc_dialects::internal::*;
use irc_dialects::interp::{Evaluation, Sizes, Tensor};
use irc_dialects::ir::{
    Access, BinaryOp, Combine, Description, ElementType, Evaluate, Expr, FactorKind, Function, Index, Op, OpDef,
    Scalar, Semantics, Type, UnaryOp, Value,
};
use irc_dialects::shape::{Bindings, Constraint, Dim, Facts};
use irc_dialects::tensor;
use rustc_hash::FxHashMap;

use super::fraction::{Fraction, towards_zero};

/// The most elements that are followed in a tensor of integers, and of floats.
const MAX_INTEGERS: usize = 256;
const MAX_FLOATS: usize = 16;
/// The most steps of a loop nest that is run at import.
const MAX_STEPS: usize = 1024;

#[derive(Clone)]
pub enum Contents {
    Constant(Tensor),
    /// In row-major order. Some may be unknown.
    Symbolic(Arc<[Fraction]>),
}

/// The sizes of some dims, if they are constants and at most `limit` steps would visit all positions.
fn small_sizes(shape: &[Dim], limit: usize) -> Option<Sizes> {
    let sizes: Sizes = shape.iter().map(|dim| usize::try_from(dim.as_constant()?).ok()).collect::<Option<_>>()?;
    sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)).filter(|count| *count <= limit))?;
    Some(sizes)
}

/// The sizes of a type whose contents are followed.
pub fn followed_sizes(ty: &Type) -> Option<Sizes> {
    // A `Dim` does not hold every `u64`.
    let sizes = small_sizes(&ty.shape, if ty.element.is_float() { MAX_FLOATS } else { MAX_INTEGERS });
    sizes.filter(|_| ty.element != ElementType::U64)
}

/// Whether each element of a result is one of an operand, or of the operation's own list.
pub fn only_moves_elements(def: &OpDef) -> bool {
    use tensor::{BROADCAST, CONCAT, CONSTANT, FULL, GATHER, RESHAPE, SLICE, SPLIT, SQUEEZE, STACK, UNSQUEEZE};
    [&BROADCAST, &CONCAT, &CONSTANT, &FULL, &GATHER, &RESHAPE, &SLICE, &SPLIT, &SQUEEZE, &STACK, &UNSQUEEZE]
        .contains(&def)
}

impl Contents {
    fn new(ty: &Type, elements: Vec<Fraction>) -> Option<Self> {
        let (low, high) = ty.element.integer_range();
        let integer = |element: &Fraction| element.whole()?.as_constant().filter(|value| (low..=high).contains(value));
        if let Some(integers) = elements.iter().map(integer).collect::<Option<Vec<_>>>() {
            return Tensor::from_i64(ty.element, &followed_sizes(ty)?, integers).ok().map(Self::Constant);
        }
        let elements: Arc<[Fraction]> = elements.into_iter().map(|element| element.within(ty.element)).collect();
        elements.iter().any(|element| element.is_known()).then_some(Self::Symbolic(elements))
    }

    pub fn fractions(&self) -> Vec<Fraction> {
        match self {
            Self::Symbolic(elements) => elements.to_vec(),
            Self::Constant(_) => self.scalars().into_iter().flatten().map(Fraction::from).collect(),
        }
    }

    /// The elements, if a program can write each as a number.
    pub fn scalars(&self) -> Option<Vec<Scalar>> {
        match self {
            Self::Constant(tensor) if tensor.element().is_float() => {
                Some(tensor.to_f64().into_iter().map(Scalar::from).collect())
            }
            Self::Constant(tensor) => Some(tensor.to_i64().into_iter().map(Scalar::from).collect()),
            Self::Symbolic(elements) => elements.iter().map(|element| element.whole().map(Scalar::from)).collect(),
        }
    }
}

/// The results of an operation whose contents follow from what `known` gives for its operands.
pub fn of_results(function: &Function, op: &Op, known: &FxHashMap<Value, Contents>) -> Vec<(Value, Contents)> {
    if !op.regions().is_empty() || op.results.iter().any(|&result| followed_sizes(function.ty(result)).is_none()) {
        return Vec::new();
    }
    let operands: Vec<_> = op.operands.iter().map(|&operand| of_value(function, operand, known)).collect();
    let contents = match *op.def.semantics() {
        _ if !operands.is_empty() && operands.iter().all(Option::is_none) => Vec::new(),
        Semantics::Composite(_) => {
            function.expand(op).map(|insides| of_insides(&insides, operands)).unwrap_or_default()
        }
        Semantics::Primitive { evaluate, .. } | Semantics::Opaque { evaluate, .. } => {
            vec![of_only_result(function, op, evaluate, &operands)]
        }
    };
    op.results.iter().zip(contents).filter_map(|(&result, contents)| Some((result, contents?))).collect()
}

fn of_only_result(function: &Function, op: &Op, evaluate: Evaluate, operands: &[Option<Contents>]) -> Option<Contents> {
    let [result] = op.results[..] else { return None };
    let ty = function.ty(result);
    let description = function.describe(op).ok()?;
    let steps = match &description {
        Some(description) => small_sizes(&description.sizes(), MAX_STEPS)?,
        None => Sizes::new(),
    };
    let constant = |operand: &Option<Contents>| match operand {
        Some(Contents::Constant(tensor)) => Some(tensor.clone()),
        _ => None,
    };
    if let Some(tensors) = operands.iter().map(constant).collect::<Option<Vec<_>>>() {
        let results =
            Evaluation::run(evaluate, &tensors, &op.attrs, std::slice::from_ref(ty), &Bindings::default(), &Alone);
        if let Some(tensor) = results.ok().and_then(|mut results| results.pop()) {
            return Some(Contents::Constant(tensor));
        }
    }
    if *op.def == tensor::CONSTANT {
        return Contents::new(ty, op.attrs.scalars("values").ok()?.into_iter().map(Fraction::from).collect());
    }
    let operands = op.operands.iter().zip(operands).map(|(&value, contents)| {
        let sizes = followed_sizes(function.ty(value))?;
        let unknown = || vec![Fraction::unknown(); sizes.iter().product()];
        Some(Array { elements: contents.as_ref().map_or_else(unknown, Contents::fractions), sizes })
    });
    let nest = Nest { description: &description?, operands: operands.collect::<Option<_>>()?, facts: function.facts() };
    Contents::new(ty, nest.run(&steps)?)
}

fn of_insides(insides: &Function, operands: Vec<Option<Contents>>) -> Vec<Option<Contents>> {
    let params = insides.params().iter().zip(operands);
    let mut known: FxHashMap<_, _> = params.filter_map(|(param, contents)| Some((param.value, contents?))).collect();
    for op in &insides.ops {
        known.extend(of_results(insides, op, &known));
    }
    insides.outputs().iter().map(|output| known.get(&output.value).cloned()).collect()
}

/// The contents of a literal, or of a value that is among the known ones.
pub fn of_value(function: &Function, value: Value, known: &FxHashMap<Value, Contents>) -> Option<Contents> {
    let ty = function.ty(value);
    match function.value(value).literal {
        Some(Scalar::Float(number)) => Tensor::from_f64(ty.element, &[], [number]).ok().map(Contents::Constant),
        Some(number) => Contents::new(ty, vec![number.into()]),
        None => known.get(&value).cloned(),
    }
}

struct Array {
    /// In row-major order.
    elements: Vec<Fraction>,
    sizes: Sizes,
}

/// A primitive's loop nest over symbolic elements.
struct Nest<'a> {
    description: &'a Description,
    operands: Vec<Array>,
    facts: &'a Facts,
}

impl Nest<'_> {
    fn run(&self, steps: &[usize]) -> Option<Vec<Fraction>> {
        let Description { ty, result, body, combine, factors, .. } = self.description;
        let sizes = followed_sizes(ty)?;
        let is_scan = factors.iter().any(|factor| factor.kind == FactorKind::Scanned);
        let (mut elements, reducer) = match *combine {
            Combine::Assign => (vec![Fraction::unknown(); sizes.iter().product()], None),
            Combine::Fold(reducer) if !is_scan => {
                (vec![reducer.identity(ty.element).into(); sizes.iter().product()], Some(reducer))
            }
            Combine::Update(reducer) => (self.operands[0].elements.clone(), reducer),
            _ => return None,
        };
        // The identity of a float extreme is infinite, and so unknown here; the first term takes its place.
        let mut is_blank = vec![matches!(combine, Combine::Fold(_)); elements.len()];
        let mut at = vec![Dim::ZERO; steps.len()];
        for mut step in 0..steps.iter().product() {
            for (position, &size) in at.iter_mut().zip(steps).rev() {
                (*position, step) = ((step % size).into(), step / size);
            }
            let (slot, value) = (self.locate(result, &sizes, &at)??, self.compute(body, &at)?);
            elements[slot] = match reducer {
                Some(reducer) if !std::mem::take(&mut is_blank[slot]) => {
                    self.binary(reducer.step(), elements[slot], value)
                }
                _ => value,
            };
        }
        Some(elements)
    }

    /// The row-major position that an access names: None if it is not known, Some(None) if it is outside.
    fn locate(&self, access: &Access, sizes: &[usize], at: &[Dim]) -> Option<Option<usize>> {
        let mut flat = 0;
        for (index, &size) in access.iter().zip(sizes) {
            let position = match *index {
                Index::Data(operand) => {
                    let position = self.read(operand, at)??.whole()?.as_constant()?;
                    if position < 0 { position + size as i64 } else { position }
                }
                _ => index.position(size.into(), &self.description.factors, at)?.as_constant()?,
            };
            match usize::try_from(position) {
                Ok(position) if position < size => flat = flat * size + position,
                _ => return Some(None),
            }
        }
        Some(Some(flat))
    }

    fn read(&self, operand: usize, at: &[Dim]) -> Option<Option<Fraction>> {
        let Array { elements, sizes } = &self.operands[operand];
        Some(self.locate(&self.description.operands[operand], sizes, at)?.map(|position| elements[position]))
    }

    fn compute(&self, body: &Expr, at: &[Dim]) -> Option<Fraction> {
        let element = self.description.ty.element;
        Some(match body {
            Expr::Operand(operand) => self.read(*operand, at)??,
            Expr::Constant(number, _) => (*number).into(),
            Expr::Position(factor) => at[*factor].into(),
            Expr::FirstPresent(otherwise) => {
                let reads: Option<Vec<_>> = (0..self.operands.len()).map(|operand| self.read(operand, at)).collect();
                reads?.into_iter().flatten().next().unwrap_or_else(|| (*otherwise).into())
            }
            Expr::Unary(op, x) => {
                let x = self.compute(x, at)?;
                match op {
                    UnaryOp::Neg => x.map_numerator(|x| -x),
                    UnaryOp::Abs => x.map_numerator(|x| x.max(-x)),
                    UnaryOp::Floor => x.floor().into(),
                    UnaryOp::Ceil => x.ceil().into(),
                    UnaryOp::Not if element == ElementType::Bool => x.map_numerator(|x| Dim::ONE - x),
                    _ => return None,
                }
            }
            Expr::Binary(op, pair) => self.binary(*op, self.compute(&pair[0], at)?, self.compute(&pair[1], at)?),
            Expr::Select(parts) => {
                let (condition, otherwise) = (self.compute(&parts[0], at)?, self.compute(&parts[2], at)?);
                match (condition.whole()?.as_constant(), self.compute(&parts[1], at)?) {
                    (Some(0), _) => otherwise,
                    (Some(_), chosen) => chosen,
                    (None, chosen) => otherwise.plus(condition.times(chosen.minus(otherwise))),
                }
            }
            Expr::Cast(ElementType::Bool, x) => self.binary(BinaryOp::NotEqual, self.compute(x, at)?, Dim::ZERO.into()),
            Expr::Cast(to, x) if to.is_float() => self.compute(x, at)?,
            Expr::Cast(_, x) => self.compute(x, at)?.truncated().into(),
            _ => return None,
        })
    }

    fn binary(&self, op: BinaryOp, a: Fraction, b: Fraction) -> Fraction {
        let element = self.description.ty.element;
        let whole = |compute: &dyn Fn(Dim, Dim) -> Dim| match a.whole().zip(b.whole()) {
            Some((a, b)) => compute(a, b).into(),
            None => Fraction::unknown(),
        };
        let decided = |claim: Constraint| self.facts.decide(&claim).map(|holds| Dim::from(i64::from(holds)));
        let less = |a: Dim, b: Dim| decided(Constraint::at_most(a + 1, b)).unwrap_or_else(|| (b - a).clamp(0, 1));
        let equal = |a, b| decided(Constraint::equal(a, b)).unwrap_or_else(|| Dim::ONE - less(a, b) - less(b, a));
        let quotient = |a: Dim, b: Dim| {
            let sign = Dim::ONE - b.negative_flag() * 2;
            if self.facts.at_most(Dim::ZERO, a) && b.is_non_negative() {
                a.floor_div(b)
            } else {
                towards_zero(a * sign, b * sign)
            }
        };
        match op {
            BinaryOp::Add => a.plus(b),
            BinaryOp::Sub => a.minus(b),
            BinaryOp::Mul => a.times(b),
            BinaryOp::Div if element.is_float() => a.over(b),
            BinaryOp::Div => whole(&quotient),
            BinaryOp::Rem => whole(&|a, b| a - b * quotient(a, b)),
            BinaryOp::Maximum => whole(&|a, b| a.max(b)),
            BinaryOp::Minimum => whole(&|a, b| a.min(b)),
            BinaryOp::Pow if b == Dim::constant(2).into() => a.times(a),
            BinaryOp::Less => whole(&less),
            BinaryOp::Greater => whole(&|a, b| less(b, a)),
            BinaryOp::LessEqual => whole(&|a, b| Dim::ONE - less(b, a)),
            BinaryOp::GreaterEqual => whole(&|a, b| Dim::ONE - less(a, b)),
            BinaryOp::Equal => whole(&equal),
            BinaryOp::NotEqual => whole(&|a, b| Dim::ONE - equal(a, b)),
            BinaryOp::And if element == ElementType::Bool => whole(&|a, b| a.min(b)),
            BinaryOp::Or if element == ElementType::Bool => whole(&|a, b| a.max(b)),
            BinaryOp::Xor if element == ElementType::Bool => whole(&|a, b| Dim::ONE - equal(a, b)),
            _ => Fraction::unknown(),
        }
    }
}
