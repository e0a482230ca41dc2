//! Sums of products, as `dot_general`.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Expr, FactorKind, Reducer};

use super::Writer;
use super::nest::{LoopId, Nest};
use super::read::{Looped, those};

/// The operands that an expression is the product of, if it is nothing else.
fn multiplied(expr: &Expr) -> Option<Vec<usize>> {
    match expr {
        Expr::Operand(at) => Some(vec![*at]),
        Expr::Binary(BinaryOp::Mul, sides) => Some([multiplied(&sides[0])?, multiplied(&sides[1])?].concat()),
        _ => None,
    }
}

/// By default, XLA lets GPUs and TPUs round the factors of an `f32` product to fewer bits.
pub fn precision(element: ElementType) -> &'static str {
    if element == ElementType::F32 { "HIGHEST" } else { "DEFAULT" }
}

/// The type of a sum of products. XLA carries one of `bf16` in `f32` by itself, and its CPUs cannot return that.
pub fn sum_type(element: ElementType) -> ElementType {
    if element == ElementType::Bf16 { element } else { element.accumulator() }
}

impl Writer<'_> {
    /// The sums of a nest that multiplies several operands.
    pub(super) fn contracted(&mut self, nest: &Nest) -> Result<Option<Looped>> {
        let operands = multiplied(&nest.body).filter(|operands| operands.len() > 1);
        let Some(operands) = operands.filter(|_| nest.loops_of_kind(FactorKind::Scanned).is_empty()) else {
            return Ok(None);
        };
        if let [a, b] = operands[..] {
            for (image, kernel) in [(a, b), (b, a)] {
                if let Some(sums) = self.convolved(nest, &nest.operands[image], &nest.operands[kernel])? {
                    return Ok(Some(sums));
                }
            }
        }
        let mut factors = operands.iter().map(|&at| self.read(nest, &nest.operands[at])).collect::<Result<Vec<_>>>()?;
        let summed = nest.loops_of_kind(FactorKind::Reduced);
        let unread = those(&summed, |id| factors.iter().all(|factor| !factor.loops.contains(id)));
        let first = factors.remove(0);
        let loops = [&first.loops[..], &unread].concat();
        let mut product = Looped { tensor: self.spread(nest, first, &loops), loops };
        let mut ends_in_a_sum = false;
        while !factors.is_empty() {
            let factor = factors.remove(0);
            ends_in_a_sum = summed.iter().any(|id| product.loops.contains(id) && factor.loops.contains(id));
            let finished = those(&summed, |id| factors.iter().all(|later| !later.loops.contains(id)));
            product = self.dot(product, factor, &finished, operands.len() > 2)?;
        }
        if !ends_in_a_sum && product.tensor.element.is_float() {
            // A sum starts from 0 and is never -0, but a bare product can be.
            let zero = self.full_like(&product.tensor, 0)?;
            product.tensor = self.binary(BinaryOp::Add, &product.tensor, &zero)?;
        }
        Ok(Some(product))
    }

    /// A product that is one step of several is not rounded to 16 bits.
    fn dot(&mut self, a: Looped, b: Looped, summed: &[LoopId], is_step: bool) -> Result<Looped> {
        let shared = those(&a.loops, |id| b.loops.contains(id));
        let own_sums = |x: &Looped| those(&x.loops, |id| summed.contains(id) && !shared.contains(id));
        let is_widened = is_step || !own_sums(&a).is_empty() || !own_sums(&b).is_empty();
        let [a, b] = [a, b].map(|x| {
            let (loops, tensor) = (own_sums(&x), if is_widened { self.widened(x.tensor) } else { x.tensor });
            self.reduce(Looped { tensor, loops: x.loops }, &loops, Reducer::Sum)
        });
        let (a, b) = (a?, b?);
        let (inner, batch): (Vec<LoopId>, Vec<LoopId>) = shared.iter().partition(|id| summed.contains(id));
        let [rows, columns] = [&a, &b].map(|x| those(&x.loops, |id| !shared.contains(id)));
        let sizes =
            |x: &Looped, loops: &[LoopId]| Vec::from_iter(x.dims(loops).into_iter().map(|dim| x.tensor.shape[dim]));
        let shape = [sizes(&a, &batch), sizes(&a, &rows), sizes(&b, &columns)].concat();

        let mut text = format!("stablehlo.dot_general {}, {}", a.tensor.name, b.tensor.name);
        if !batch.is_empty() {
            text += &format!(", batching_dims = {:?} x {:?}", a.dims(&batch), b.dims(&batch));
        }
        text += &format!(", contracting_dims = {:?} x {:?}", a.dims(&inner), b.dims(&inner));
        text += &format!(", precision = [{0}, {0}]", precision(a.tensor.element));
        let tensor = self.typed(text, &[&a.tensor, &b.tensor], sum_type(a.tensor.element), shape);
        Ok(Looped { tensor, loops: [batch, rows, columns].concat() })
    }
}
