//! The arrays that attention multiplies, and the precision in which it does.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bf16, F16, F32};
use irc_dialects::ir::{BinaryOp, ElementType, Expr};
use irc_dialects::shape::Dim;

use super::super::operand::matrix;
use super::Attention;
use super::cores::{Cores, Precision};
use super::slab::Slab;
use crate::fusion::Group;
use crate::fusion::attention::{Part, Side};
use crate::fusion::index::variables;
use crate::lower::kernel::{KernelBuilder, MmaType};
use crate::lower::trace::{Element, narrowest_type};

/// The most words of a line that a slab holds.
const WIDEST_SLAB: usize = 64;

/// An operand with a line for each key, or else for each query.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub side: &'a Side,
    pub number: usize,
    pub has_keys: bool,
}

impl<'a> Operand<'a> {
    /// Of a product that makes scores.
    pub fn of_scores(side: &'a Side, has_keys: bool) -> Self {
        Operand { side, number: if has_keys { side.matrix } else { 1 - side.matrix }, has_keys }
    }

    /// What a consumer multiplies the weights by.
    pub fn of_consumer(side: &'a Side) -> Self {
        Operand { side, number: side.matrix, has_keys: matches!(side.part, Part::OverKeys { .. }) }
    }
}

impl<'a> Attention<'a> {
    /// An element, without the constant by which 16-bit queries or keys are scaled. The sums are scaled instead.
    fn element(&self, operand: Operand, [batch, line, along]: [Dim; 3]) -> (Element, f64) {
        let Operand { side, number, has_keys } = operand;
        let factors = self.factors(side, batch, has_keys, line, along);
        let index = side.node.operand_index(self.group.function, number, &factors);
        let element = Element { value: side.node.operands[number], index };
        unscaled(self.group, &element).unwrap_or((element, 1.0))
    }

    fn any_element(&self, operand: Operand) -> (Element, f64) {
        let at = variables(&[self.batches, self.lines(operand.has_keys), operand.side.width()]);
        self.element(operand, [at[0], at[1], at[2]])
    }

    pub(super) fn scale(&self, operand: Operand) -> f64 {
        self.any_element(operand).1
    }

    fn stored_type(&self, operand: Operand) -> ElementType {
        narrowest_type(self.group, self.any_element(operand).0.value)
    }

    /// Whether one slab can serve for both.
    pub(super) fn are_same(&self, a: Operand, b: Operand) -> bool {
        let source = |operand| self.any_element(operand).0.sources(self.group).last();
        a.has_keys == b.has_keys && a.side.width() == b.side.width() && source(a) == source(b)
    }

    /// Weights keep no more bits than the results that are made of them.
    fn rounds_weights(&self) -> bool {
        let is_wide = |element: ElementType| element.is_float() && element.bytes() > 2;
        let consumers = self.plan.sides.iter().filter(|side| side.part != Part::Scores);
        let late = self.group.computed_from(consumers.map(|side| side.node.result));
        let mut results = self.group.outputs.iter().filter(|output| late.contains(output));
        self.operand_types().all(|element| !is_wide(element))
            && results.all(|&output| matches!(self.group.function.ty(output).element, F16 | Bf16))
    }

    fn operand_types(&self) -> impl Iterator<Item = ElementType> {
        let operands = self.plan.sides.iter().flat_map(|side| match side.part {
            Part::Scores => vec![Operand::of_scores(side, false), Operand::of_scores(side, true)],
            _ => vec![Operand::of_consumer(side)],
        });
        operands.map(|operand| self.stored_type(operand))
    }

    /// The gradients of scores are too small for `f16`. TF32 has its bits, and the range of `f32`.
    pub(super) fn choose_cores(&self) -> Cores {
        let all_are = |wanted| self.operand_types().all(|element| element == wanted) && self.rounds_weights();
        Cores(match () {
            () if all_are(Bf16) => MmaType::Bf16,
            () if all_are(F16) && self.nest.products.len() == 1 => MmaType::F16,
            () => MmaType::Tf32,
        })
    }

    pub(super) fn precision(&self, operand: Operand) -> Precision {
        self.precision_of(self.stored_type(operand), self.gpu.allows_tf32)
    }

    pub(super) fn precision_of_weights(&self, element: ElementType) -> Precision {
        self.precision_of(element, self.gpu.allows_tf32 || self.rounds_weights())
    }

    fn precision_of(&self, element: ElementType, may_round: bool) -> Precision {
        match element {
            _ if self.cores.0 != MmaType::Tf32 => Precision::Exact,
            F16 | Bf16 => Precision::Exact,
            _ if may_round => Precision::Rounded,
            _ => Precision::Split,
        }
    }

    /// The columns of a product's slabs. A greater width takes several, of one size.
    pub(super) fn span(&self, side: &Side) -> usize {
        let most = WIDEST_SLAB * self.cores.in_a_word();
        let Some(width) = side.width().as_constant().map(|width| width as usize) else { return most / 2 };
        width.div_ceil(width.div_ceil(most).max(1)).next_multiple_of(16)
    }

    pub(super) fn is_one_span(&self, side: &Side) -> bool {
        side.width().as_constant().is_some_and(|width| width as usize <= self.span(side))
    }

    pub(super) fn slab<'k>(&'k self, k: &'k KernelBuilder, operand: Operand<'k>, batch: Dim, lines: usize) -> Slab<'k> {
        let (value, extents) =
            (self.any_element(operand).0.value, [self.lines(operand.has_keys), operand.side.width()]);
        let index = move |[line, along]: [Dim; 2]| self.element(operand, [batch, line, along]).0.index;
        Slab::new(k, self.cores, matrix(k, self.group, value, extents, index), [lines, self.span(operand.side)])
    }
}

/// None unless the element is one of 16 bits that is widened and multiplied by a modest constant.
fn unscaled(group: &Group, element: &Element) -> Option<(Element, f64)> {
    let scaled = element.clone().sources(group).last()?;
    let is_product = Expr::binary(BinaryOp::Mul, Expr::Operand(0), Expr::Operand(1));
    let node =
        group.node(scaled.value).filter(|it| it.description.body == is_product && it.description.ty.element == F32)?;
    (0..2).find_map(|number| {
        let scale = group.function.value(node.operands[1 - number]).literal?.as_f64()?;
        let is_narrow = matches!(narrowest_type(group, node.operands[number]), F16 | Bf16);
        (is_narrow && (1e-6..=1e6).contains(&scale.abs()))
            .then(|| Some((scaled.operand(group, node, number)?, scale)))?
    })
}
