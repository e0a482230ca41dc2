//! Loop nests as `linalg.generic`.
//!
//! An operand whose positions are affine is an input with an indexing map. The body extracts the elements of the others.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Access, BinaryOp, Description, ElementType, Expr, FactorKind, Index, Outside, Reducer, Scalar};
use irc_dialects::shape::{Dim, Shape};

use super::Writer;
use super::point::{Nest, Point};
use super::scalars::Element;
use super::tensors::{Tensor, names, types};
use crate::export::syntax::commas;

/// An access as an indexing map, over a tensor in which each product of factors is expanded.
struct Affine {
    /// The sizes that each dim is expanded to.
    groups: Vec<Shape>,
    positions: Vec<String>,
}

impl Affine {
    fn of(description: &Description, access: &Access, shape: &[Dim]) -> Option<Self> {
        let (mut groups, mut positions) = (Vec::new(), Vec::new());
        let natural = |dim: Dim| dim.as_constant().filter(|&value| value >= 0);
        for (index, &size) in access.iter().zip(shape) {
            match index {
                Index::Product(factors) if !factors.is_empty() => {
                    groups.push(factors.iter().map(|&factor| description.factors[factor].size).collect());
                    positions.extend(factors.iter().map(|&factor| variable(factor)));
                    continue;
                }
                Index::Product(_) => positions.push("0".into()),
                Index::Window(window) if window.outside == Outside::Never => {
                    let terms = window
                        .steps
                        .iter()
                        .map(|&(factor, step)| Some(format!("{} * {}", variable(factor), natural(step)?)));
                    let terms = terms.chain([natural(window.offset).map(|offset| offset.to_string())]);
                    // MLIR would take a lone factor for one that runs over the whole dim.
                    if matches!(window.steps[..], [(_, step)] if step == Dim::ONE) && window.offset == Dim::ZERO {
                        return None;
                    }
                    positions.push(terms.collect::<Option<Vec<_>>>()?.join(" + "));
                }
                _ => return None,
            }
            groups.push([size][..].into());
        }
        Some(Self { groups, positions })
    }

    fn of_result(description: &Description) -> Self {
        Self::of(description, &description.result, &description.ty.shape).expect("a result's dims are products")
    }

    fn shape(&self) -> Shape {
        self.groups.iter().flatten().copied().collect()
    }
}

fn variable(factor: usize) -> String {
    format!("d{factor}")
}

/// A tensor, and the positions at which each step reads or writes it.
struct Mapped {
    tensor: Tensor,
    positions: Vec<String>,
}

impl Writer<'_> {
    pub(super) fn assign(&mut self, nest: &Nest<'_>) -> Result<Tensor> {
        let (description, result) = (&nest.description, Affine::of_result(&nest.description));
        let expanded = match (&description.body, self.affine_operand(nest, 0)) {
            (Expr::Operand(0), Some(source)) if source.positions == result.positions => {
                self.tensor(nest.operands[0]).and_then(|x| self.expanded(x, &source.groups))?
            }
            (&Expr::Constant(number, element), _) => self.filled(number, element, &result.shape())?,
            _ => {
                let target = self.empty(description.ty.element, &result.shape())?;
                self.over_nest(nest, Vec::new(), target, |this, point, _| this.body(point))?
            }
        };
        Ok(self.collapsed(expanded, &result.groups))
    }

    pub(super) fn fold(&mut self, nest: &Nest<'_>, reducer: Reducer) -> Result<Tensor> {
        let folded = self.folded(nest, reducer, nest.carried(reducer))?;
        let folded = self.collapsed(folded, &Affine::of_result(&nest.description).groups);
        self.converted(folded, nest.description.ty.element)
    }

    fn folded(&mut self, nest: &Nest<'_>, reducer: Reducer, carried: ElementType) -> Result<Tensor> {
        let start = self.filled(reducer.identity(carried), carried, &Affine::of_result(&nest.description).shape())?;
        self.over_nest(nest, Vec::new(), start, |this, point, so_far| {
            let term = this.term(point, &nest.description.body, carried)?;
            this.binary(reducer.step(), &so_far[0], &term)
        })
    }

    /// The least position that holds the extreme. If that is NaN, it equals nothing, and the NaNs hold it.
    pub(super) fn locate(&mut self, nest: &Nest<'_>, reducer: Reducer) -> Result<Tensor> {
        let (description, result) = (&nest.description, Affine::of_result(&nest.description));
        let searched = description
            .factors
            .iter()
            .position(|factor| factor.kind == FactorKind::Reduced)
            .expect("one factor is searched");
        let extremes = self.folded(nest, reducer, self.element_of(nest, &description.body))?;
        let last = Scalar::Int((description.factors[searched].size - 1).max(0));
        let start = self.filled(last, ElementType::I64, &result.shape())?;
        let extremes = Mapped { tensor: extremes, positions: result.positions };
        let first = self.over_nest(nest, vec![extremes], start, |this, point, others| {
            let (value, extreme, so_far) = (this.body(point)?, &others[0], &others[1]);
            let equals = this.binary(BinaryOp::Equal, &value, extreme)?;
            let is_nan = this.binary(BinaryOp::NotEqual, &value, &value)?;
            let holds = this.binary(BinaryOp::Or, &equals, &is_nan)?;
            let here = this.number(nest.variables()[searched], ElementType::I64)?;
            let earlier = this.binary(BinaryOp::Minimum, so_far, &here)?;
            Ok(this.select(&holds, &earlier, so_far))
        })?;
        Ok(self.collapsed(first, &result.groups))
    }

    fn element_of(&self, nest: &Nest<'_>, expr: &Expr) -> ElementType {
        match expr {
            Expr::Operand(at) => self.function.ty(nest.operands[*at]).element,
            Expr::Constant(_, element) | Expr::Cast(element, _) => *element,
            Expr::Position(_) => ElementType::I64,
            Expr::Binary(op, _) if op.is_comparison() => ElementType::Bool,
            Expr::Unary(_, x) => self.element_of(nest, x),
            Expr::Binary(_, sides) => self.element_of(nest, &sides[0]),
            Expr::Select(parts) => self.element_of(nest, &parts[1]),
            _ => self.function.ty(nest.operands[0]).element,
        }
    }

    pub(super) fn converted(&mut self, x: Tensor, to: ElementType) -> Result<Tensor> {
        if x.element == to { Ok(x) } else { self.mapped(x, to, |this, element| this.convert(element, to)) }
    }

    /// A function of each element.
    pub(super) fn mapped(
        &mut self,
        x: Tensor,
        to: ElementType,
        function: impl FnOnce(&mut Self, Element) -> Result<Element>,
    ) -> Result<Tensor> {
        let (target, positions) = (self.empty(to, &x.shape)?, Vec::from_iter((0..x.shape.len()).map(variable)));
        let loops = vec![FactorKind::Parallel; positions.len()];
        let mapped = [x, target].map(|tensor| Mapped { tensor, positions: positions.clone() });
        self.generic(&loops, &mapped, |this, elements| function(this, elements[0].clone()))
    }

    fn affine_operand(&self, nest: &Nest<'_>, at: usize) -> Option<Affine> {
        let data = self.function.value(*nest.operands.get(at)?);
        let affine = Affine::of(&nest.description, &nest.description.operands[at], &data.ty.shape)?;
        // MLIR cannot lower an expansion of one dim into several of unknown size.
        let expands = |group: &Shape| group.iter().filter(|size| size.as_constant().is_none()).count() <= 1;
        (data.literal.is_none() && affine.groups.iter().all(expands)).then_some(affine)
    }

    /// Runs a nest into a tensor of its expanded result. `step` gets the elements of the `further` inputs and of that.
    fn over_nest(
        &mut self,
        nest: &Nest<'_>,
        further: Vec<Mapped>,
        target: Tensor,
        step: impl FnOnce(&mut Self, &Point<'_>, &[Element]) -> Result<Element>,
    ) -> Result<Tensor> {
        let (factors, written) = (&nest.description.factors, Affine::of_result(&nest.description).positions);
        let (mut mapped, mut inputs) = (Vec::new(), Vec::new());
        for at in 0..nest.operands.len() {
            let affine = self.affine_operand(nest, at);
            inputs.push(affine.is_some().then_some(mapped.len()));
            if let Some(Affine { groups, positions }) = affine {
                let tensor = self.tensor(nest.operands[at]).and_then(|x| self.expanded(x, &groups))?;
                mapped.push(Mapped { tensor, positions });
            }
        }
        // A loop takes its length from a dim that it runs over. Where there is none, an unread tensor supplies one.
        let is_shown = |factor: &usize| {
            mapped.iter().flat_map(|each| &each.positions).chain(&written).any(|each| *each == variable(*factor))
        };
        let hidden: Vec<usize> = (0..factors.len()).filter(|factor| !is_shown(factor)).collect();
        if !hidden.is_empty() {
            let lengths =
                self.empty(ElementType::Bool, &Shape::from_iter(hidden.iter().map(|&factor| factors[factor].size)))?;
            mapped.push(Mapped { tensor: lengths, positions: hidden.into_iter().map(variable).collect() });
        }
        let first_other = mapped.len();
        mapped.extend(further.into_iter().chain([Mapped { tensor: target, positions: written }]));
        self.generic(&Vec::from_iter(factors.iter().map(|factor| factor.kind)), &mapped, |this, elements| {
            let given = inputs.iter().map(|input| input.map(|at| elements[at].clone())).collect();
            step(this, &Point { nest, given }, &elements[first_other..])
        })
    }

    /// The last of the tensors is the output.
    fn generic(
        &mut self,
        loops: &[FactorKind],
        mapped: &[Mapped],
        body: impl FnOnce(&mut Self, &[Element]) -> Result<Element>,
    ) -> Result<Tensor> {
        let variables = commas((0..loops.len()).map(variable));
        let maps =
            commas(mapped.iter().map(|each| format!("affine_map<({variables}) -> ({})>", commas(&each.positions))));
        let kinds = commas(
            loops.iter().map(|&kind| if kind == FactorKind::Parallel { "\"parallel\"" } else { "\"reduction\"" }),
        );
        let tensors: Vec<Tensor> = mapped.iter().map(|each| each.tensor.clone()).collect();
        let (target, inputs) = tensors.split_last().expect("there is an output");
        let ins =
            if inputs.is_empty() { String::new() } else { format!("ins({} : {}) ", names(inputs), types(inputs)) };

        let name =
            self.lines.define(format_args!("linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"));
        self.lines.open(format_args!("    {ins}outs({} : {}) {{", target.name, target.ty()));
        let elements: Vec<Element> =
            tensors.iter().map(|tensor| Element { name: self.lines.fresh_name(), element: tensor.element }).collect();
        self.lines.divide(format_args!(
            "^bb0({}):",
            commas(elements.iter().map(|each| format!("{}: {}", each.name, each.ty())))
        ));
        let value = self.scoped(|this| body(this, &elements))?;
        self.lines.add(format_args!("linalg.yield {} : {}", value.name, value.ty()));
        self.lines.close(format_args!("}} -> {}", target.ty()));
        Ok(target.renamed(name))
    }
}
