//! Reductions, scans, the positions of extremes, and sorting.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, FactorKind, Op, Reducer};

use super::Writer;
use super::elementwise::binary_name;
use super::nest::{LoopId, Nest};
use super::read::{Looped, those};
use super::tensors::{Tensor, names, sizes, types};
use super::windows::Slide;
use crate::export::is_rounded;

impl Writer<'_> {
    pub(super) fn fold(&mut self, nest: &Nest, reducer: Reducer) -> Result<Tensor> {
        let kept = nest.result.loops();
        if nest.loops.iter().any(|each| each.size == 0) {
            return self.full(reducer.identity(nest.element), nest.element, &nest.sizes(&kept));
        }
        let mut folded = self.pooled(nest, reducer)?;
        if folded.is_none() && reducer == Reducer::Sum {
            folded = self.contracted(nest)?;
        }
        let mut folded = folded.map_or_else(|| self.reduced_body(nest, reducer), Ok)?;
        folded.tensor = self.convert(folded.tensor, nest.element);
        Ok(self.spread(nest, folded, &kept))
    }

    /// All loops, in an order that needs no transpose of the first operand if that has them all.
    fn loop_order(nest: &Nest) -> Vec<LoopId> {
        let first = nest.operands.first().map_or(Vec::new(), |operand| operand.view.loops());
        let all: indexmap::IndexSet<LoopId> = first.into_iter().chain(0..nest.loops.len()).collect();
        all.into_iter().collect()
    }

    fn reduced_body(&mut self, nest: &Nest, reducer: Reducer) -> Result<Looped> {
        let loops = Self::loop_order(nest);
        let tensor = if is_rounded(reducer) { self.terms(nest, &nest.body, &loops) } else { self.body(nest, &loops) }?;
        let mut folded = self.reduce(Looped { tensor, loops }, &nest.loops_of_kind(FactorKind::Reduced), reducer)?;
        for dim in folded.dims(&nest.loops_of_kind(FactorKind::Scanned)) {
            let size = folded.tensor.shape[dim];
            let mut slides = vec![Slide::STILL; folded.loops.len()];
            slides[dim] = Slide { count: size, taps: size, low: size - 1, ..Slide::STILL };
            folded.tensor = self.reduce_window(folded.tensor, &slides, reducer)?;
        }
        Ok(folded)
    }

    pub(super) fn reduce(&mut self, x: Looped, loops: &[LoopId], reducer: Reducer) -> Result<Looped> {
        if loops.is_empty() {
            return Ok(x);
        }
        let (element, kept) = (x.tensor.element, those(&x.loops, |id| !loops.contains(id)));
        let (dims, first) =
            (x.dims(&those(&x.loops, |id| loops.contains(id))), self.scalar(reducer.identity(element), element)?);
        let (step, shape) =
            (binary_name(reducer.step(), element)?, x.dims(&kept).iter().map(|&dim| x.tensor.shape[dim]).collect());
        let text = format!(
            "stablehlo.reduce({} init: {}) applies stablehlo.{step} across dimensions = {dims:?}",
            x.tensor.name, first.name
        );
        Ok(Looped { tensor: self.typed(text, &[&x.tensor, &first], element, shape), loops: kept })
    }

    /// The least position that holds the extreme. If that is NaN, it equals nothing, and the NaNs hold it.
    pub(super) fn locate(&mut self, nest: &Nest, reducer: Reducer) -> Result<Tensor> {
        let (loops, searched) = (Self::loop_order(nest), nest.loops_of_kind(FactorKind::Reduced));
        let values = self.body(nest, &loops)?;
        let extreme = self.reduce(Looped { tensor: values.clone(), loops: loops.clone() }, &searched, reducer)?;
        let extreme = self.spread(nest, extreme, &loops);
        let mut holds = self.binary(BinaryOp::Equal, &values, &extreme)?;
        if values.element.is_float() {
            let is_nan = self.binary(BinaryOp::NotEqual, &values, &values)?;
            holds = self.binary(BinaryOp::Or, &holds, &is_nan)?;
        }
        let positions = self.position(nest, searched[0], &loops, ElementType::I64);
        let last = self.full_like(&positions, nest.loops[searched[0]].size - 1)?;
        let tensor = self.select(&holds, &positions, &last);
        let first = self.reduce(Looped { tensor, loops }, &searched, Reducer::Min)?;
        Ok(self.spread(nest, first, &nest.result.loops()))
    }

    pub(super) fn argsort(&mut self, op: &Op) -> Result<Tensor> {
        let shape = sizes(&self.function.ty(op.result()).shape)?;
        if shape.contains(&0) {
            return self.full(0.into(), ElementType::I64, &shape);
        }
        let (keys, dim) = (self.value(op.operands[0])?, op.attrs.axis(shape.len(), Some(-1))?);
        let sorted = [keys.clone(), self.iota(ElementType::I64, &keys.shape, dim)];
        let (results, binding) = self.lines.fresh_results(2);
        let attributes = format!("dimension = {dim} : i64, is_stable = true");
        self.lines.open(format_args!("{binding} = \"stablehlo.sort\"({}) <{{{attributes}}}> ({{", names(&sorted)));
        let [a, b, ..] = self.block_arguments([keys.element, keys.element, ElementType::I64, ElementType::I64]);
        let (lower, higher) = if op.attrs.flag("descending")? { (b, a) } else { (a, b) };
        let precedes = if keys.element.is_float() {
            let (lower, higher) = (self.sort_key(&lower)?, self.sort_key(&higher)?);
            self.compare("LT", &lower, &higher, "TOTALORDER")
        } else {
            self.binary(BinaryOp::Less, &lower, &higher)?
        };
        self.give_back(&[precedes]);
        self.lines.close(format_args!("}}) : ({types}) -> ({types})", types = types(&sorted)));
        let order = Tensor::new(results[1].clone(), ElementType::I64, keys.shape);
        Ok(self.slice(order, dim, 0, shape[dim], 1))
    }

    /// A float whose total order has the two zeros equal, and all NaNs equal and last.
    fn sort_key(&mut self, x: &Tensor) -> Result<Tensor> {
        let (zero, nan) = (self.full_like(x, 0)?, self.full_like(x, f64::NAN)?);
        let (is_zero, is_nan) = (self.binary(BinaryOp::Equal, x, &zero)?, self.binary(BinaryOp::NotEqual, x, x)?);
        let unsigned_zero = self.select(&is_zero, &zero, x);
        Ok(self.select(&is_nan, &nan, &unsigned_zero))
    }
}
