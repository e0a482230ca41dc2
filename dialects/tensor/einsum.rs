//! `einsum`: a sum of products, with a letter for each loop.

use super::equation::{Equation, LABEL_VALUES, Labels};
use super::matmul::batched_product;
use super::operands::{Domain, broadcast_dim};
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Sizes, Tensor, array, scalar};
use crate::ir::{
    Attrs, Backward, BinaryOp, Builder, Combine, Description, ElementType, Expr, FactorKind, Index, OpDef, OpView,
    Reducer, Type, Value,
};
use crate::shape::{Dim, Facts, Shape};
use crate::{Result, ensure, with_number};

/// The most operands, which bounds the depth of the body.
const MAX_OPERANDS: usize = 32;

pub static EINSUM: OpDef =
    OpDef::primitive("einsum", 1, &["equation", "stretch"], describe, evaluate).variadic().with_gradient(|b, back| {
        let ranks: Sizes = back.operands.iter().map(|&operand| b.rank(operand)).collect();
        gradient(&equation_of(back.attrs, &ranks)?, b, back).map(Some)
    });

pub(super) fn equation_of(attrs: &Attrs, ranks: &[usize]) -> Result<Equation> {
    let mut equation = Equation::parse(&attrs.text("equation", None)?, ranks)?;
    if attrs.flag("stretch")? {
        equation.broadcast = distinct(equation.operands.iter().flatten());
    }
    Ok(equation)
}

/// The sizes of the dims that have a label.
fn sizes_of_label<'a>(label: u8, equation: &'a Equation, operands: &'a [&Type]) -> impl Iterator<Item = Dim> + 'a {
    let dims = equation.operands.iter().zip(operands).flat_map(|(labels, ty)| labels.iter().zip(&ty.shape));
    dims.filter(move |&(&own, _)| own == label).map(|(_, &size)| size)
}

/// Whether `stretch = true` would let more sizes through: some letter has dims that may differ, with one of them 1.
pub fn einsum_may_stretch(equation: &str, operands: &[&Type], facts: &Facts) -> Result<bool> {
    let ranks: Sizes = operands.iter().map(|ty| ty.rank()).collect();
    let equation = Equation::parse(equation, &ranks)?;
    let may_stretch = |&label: &u8| {
        let full = size_of_label(label, &equation, operands, facts);
        let sizes: Shape = sizes_of_label(label, &equation, operands).filter(|&size| size != Dim::ONE).collect();
        let may_differ = sizes.iter().any(|&size| !facts.equal(size, full));
        may_differ && sizes.iter().any(|&size| !facts.at_most(2.into(), size))
    };
    Ok(equation.operands.iter().flatten().filter(|label| !equation.broadcast.contains(label)).any(may_stretch))
}

/// The size of a label's loop. A dim of size 1 broadcasts; under an ellipsis, so may any other.
fn size_of_label(label: u8, equation: &Equation, operands: &[&Type], facts: &Facts) -> Dim {
    let mut sizes = sizes_of_label(label, equation, operands);
    if equation.broadcast.contains(&label) {
        sizes.fold(Dim::ONE, |all, size| broadcast_dim(all, size, facts))
    } else {
        sizes.find(|&size| size != Dim::ONE).unwrap_or(Dim::ONE)
    }
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    ensure!(op.operands.len() <= MAX_OPERANDS, Unsupported, "more than {MAX_OPERANDS} operands");
    let ranks: Sizes = op.operands.iter().map(|ty| ty.rank()).collect();
    contraction(&equation_of(op.attrs, &ranks)?, op, true)
}

/// The nest of an equation: the result's labels, then the summed ones. `lenient` lets any dim of size 1 broadcast.
pub(super) fn contraction(equation: &Equation, op: &OpView<'_>, lenient: bool) -> Result<Description> {
    let mut nest = Description::new(Domain::Numbers.common(op.operands)?);
    let labels = distinct(equation.result.iter().chain(equation.operands.iter().flatten()));
    for (factor, &label) in labels.iter().enumerate() {
        let size = size_of_label(label, equation, op.operands, op.facts);
        if factor < equation.result.len() {
            nest.parallel_dim(size);
        } else {
            nest.factor(size, FactorKind::Reduced);
            nest.combine = Combine::Fold(Reducer::Sum);
        }
    }
    for (written, ty) in equation.operands.iter().zip(op.operands) {
        let index = |(label, &size): (&u8, &Dim)| -> Index {
            let factor = position(&labels, *label);
            let is_unit = written.iter().zip(&ty.shape).all(|(other, &dim)| other != label || dim == Dim::ONE);
            let broadcasts = equation.broadcast.contains(label) || (lenient && is_unit);
            if broadcasts { nest.broadcasting(size, factor, op.facts) } else { nest.matching(size, factor) }
        };
        let access = written.iter().zip(&ty.shape).map(index).collect();
        nest.operands.push(access);
    }
    let times = |product, operand| Expr::binary(BinaryOp::Mul, product, Expr::Operand(operand));
    Ok(Description { body: (1..op.operands.len()).fold(Expr::Operand(0), times), ..nest })
}

pub(super) fn distinct<'a>(labels: impl IntoIterator<Item = &'a u8>) -> Labels {
    labels.into_iter().copied().collect::<indexmap::IndexSet<u8>>().into_iter().collect()
}

fn position(labels: &[u8], label: u8) -> usize {
    labels.iter().position(|&other| other == label).expect("the label is among them")
}

/// Multiplies the operands in one by one, each time with a batched matrix product.
fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (element, mut sizes) = (run.operands[0].element(), [1; LABEL_VALUES]);
    let ranks: Sizes = run.operands.iter().map(|x| x.shape().len()).collect();
    let equation = Equation::parse(&run.attrs.text("equation", None)?, &ranks)?;
    for (labels, x) in equation.operands.iter().zip(run.operands) {
        for (&label, &size) in labels.iter().zip(x.shape()) {
            if size != 1 {
                sizes[usize::from(label)] = size;
            }
        }
    }
    let shape_of = |labels: &[u8]| labels.iter().map(|&label| sizes[usize::from(label)]).collect::<Sizes>();
    // Lays an array out by groups of labels: a repeated label takes a diagonal, and a missing one repeats.
    let arranged = |x: &Tensor, labels: &[u8], groups: &[&[u8]]| {
        let (wanted, strides) = (groups.concat(), array::strides(x.shape()));
        let dims = |label| (0..labels.len()).filter(move |&at| labels[at] == label && x.shape()[at] != 1);
        let steps: Vec<isize> = wanted.iter().map(|&label| dims(label).map(|at| strides[at] as isize).sum()).collect();
        let grouped: Sizes = groups.iter().map(|group| shape_of(group).iter().product()).collect();
        array::strided(x, &shape_of(&wanted), 0, &steps)?.reshaped(&grouped)
    };
    let wide = if element.is_float() { ElementType::F64 } else { ElementType::I64 };
    if !equation.sums() {
        // A sum starts from 0, and would lose the sign of a product that is -0.
        let spread = |(x, labels): (&Tensor, &Labels)| arranged(x, labels, &[&equation.result]);
        let factors = run.operands.iter().zip(&equation.operands).map(spread).collect::<Result<Vec<_>>>()?;
        return Ok(vec![with_number!(element, elementwise_product(&factors, &shape_of(&equation.result)))?]);
    }
    let mut factors: Vec<(Tensor, Labels)> = run.operands.iter().cloned().zip(equation.operands).collect();
    if factors.len() == 1 {
        factors.push((Tensor::from_i64(element, &[], [1])?, Labels::new()));
    }
    let (mut product, mut held) = factors[0].clone();
    for (number, (x, labels)) in factors.iter().enumerate().skip(1) {
        let comes_later = |label| factors[number + 1..].iter().any(|(_, later)| later.contains(label));
        let needed = |label| equation.result.contains(label) || comes_later(label);
        let all = distinct(held.iter().chain(labels));
        let (kept, inner): (Labels, Labels) = all.iter().partition(|label| needed(label));
        let (left, columns): (Labels, Labels) = kept.iter().partition(|label| held.contains(label));
        let (batch, rows): (Labels, Labels) = left.iter().partition(|label| labels.contains(label));
        let (a, b) =
            (arranged(&product, &held, &[&batch, &rows, &inner])?, arranged(x, labels, &[&batch, &inner, &columns])?);
        held = [batch, rows, columns].concat();
        product = batched_product(&a, &b, wide)?.reshaped(&shape_of(&held))?;
    }
    let result = arranged(&product, &held, &[&equation.result])?.reshaped(&shape_of(&equation.result))?;
    Ok(vec![scalar::cast(&result, element)?])
}

/// The product of arrays that each have as many elements as `shape`, rounded once at the end.
fn elementwise_product<N: Number>(factors: &[Tensor], shape: &[usize]) -> Result<Tensor> {
    let (element, mut product) = (factors[0].element(), N::load(&factors[0])?);
    for factor in &factors[1..] {
        for (so_far, next) in product.iter_mut().zip(N::load(factor)?) {
            *so_far = N::binary(BinaryOp::Mul, *so_far, next, element);
        }
    }
    N::store(element, shape, product)
}

/// The product of the cotangent and the other operands, summed to the operand's labels.
pub(super) fn gradient(equation: &Equation, b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let types: Vec<Type> = back.operands.iter().map(|&operand| b.ty(operand).clone()).collect();
    let (types, facts) = (types.iter().collect::<Vec<_>>(), b.function().facts.clone());
    let shape_of = |labels: &[u8]| -> Shape {
        labels.iter().map(|&label| size_of_label(label, equation, &types, &facts)).collect()
    };
    let (mut terms, mut operands) = (vec![equation.result.clone()], vec![back.cotangent]);
    for (other, labels) in equation.operands.iter().enumerate().filter(|&(other, _)| other != back.position) {
        // A dim that may or may not be 1 is stretched first, since a plain letter would require it to be full.
        let own = |(full, &size): (Dim, &Dim)| if size == Dim::ONE { size } else { full };
        let shape: Shape = shape_of(labels).into_iter().zip(&types[other].shape).map(own).collect();
        operands.push(b.broadcast(back.operands[other], &shape)?);
        terms.push(labels.clone());
    }
    let own = &equation.operands[back.position];
    let reached = distinct(own.iter().filter(|label| terms.iter().any(|term| term.contains(label))));
    let missing: Sizes =
        (0..own.len()).filter(|&at| !reached.contains(&own[at]) || position(own, own[at]) < at).collect();
    let text = Equation { operands: terms, result: reached, broadcast: Labels::new() }.to_string();
    let (summed, shape) = (b.einsum(&text, &operands)?, shape_of(own));
    let mut gradient = b.unsqueeze(summed, &missing).and_then(|gradient| b.broadcast(gradient, &shape))?;
    for at in (0..own.len()).filter(|&at| position(own, own[at]) < at) {
        let [row, column] = [position(own, own[at]), at].map(|axis| b.iota(&shape, axis, ElementType::I64));
        gradient = b.equal(row?, column?).and_then(|diagonal| b.select(diagonal, gradient, 0))?;
    }
    Ok(gradient)
}
