//! The gradient of `cf.if`: another branch on the same condition, which runs the chosen region again and then back.

use irc_dialects::Result;
use irc_dialects::ir::{Block, Builder, Op, Type, Value, Values};
use rustc_hash::FxHashMap;

use super::sweep::Sweep;

impl Sweep {
    pub fn branch(&mut self, op: &Op, arriving: &[Option<Value>]) -> Result<()> {
        let captured: Values = self.varied_uses(op).into_iter().collect();
        let outside = std::mem::take(&mut self.gradients);
        let [then, otherwise] = [0, 1].map(|arm| self.reversed(&op.regions[arm], arriving, &captured));
        self.gradients = outside;
        self.work_for(op, captured[0]);
        let gradients = self.builder.if_else(op.operands[0], then?, otherwise?)?;
        captured.into_iter().zip(gradients).try_for_each(|(value, gradient)| self.accumulate(value, gradient))
    }

    /// A region that yields the gradients of the `captured` values.
    fn reversed(&mut self, region: &Block, arriving: &[Option<Value>], captured: &[Value]) -> Result<Block> {
        let again = replayed(&mut self.builder, region, &mut FxHashMap::default())?;
        self.builder.begin_region(&[])?;
        again.ops.iter().for_each(|op| self.builder.push(op.clone()));
        let mut seeds = Vec::new();
        for (&result, gradient) in again.results.iter().zip(arriving) {
            if let Some(gradient) = *gradient {
                // Outside, a dim on which the branches differ is a symbol of its own.
                seeds.push((result, self.builder.reshape(gradient, &self.builder.shape(result))?));
            }
        }
        self.differentiate(&again.ops, &seeds)?;
        let gradients = captured.iter().map(|&value| self.take_gradient(value)).collect::<Result<Values>>()?;
        self.builder.end_region(&gradients)
    }
}

/// A copy of a region with values of its own.
fn replayed(builder: &mut Builder, region: &Block, copies: &mut FxHashMap<Value, Value>) -> Result<Block> {
    let types =
        |builder: &Builder, values: &[Value]| -> Vec<Type> { values.iter().map(|&v| builder.ty(v).clone()).collect() };
    let copied = |copies: &FxHashMap<Value, Value>, values: &[Value]| -> Values {
        values.iter().map(|value| *copies.get(value).unwrap_or(value)).collect()
    };
    copies.extend(region.params.iter().copied().zip(builder.begin_region(&types(builder, &region.params))?));
    for op in &region.ops {
        let regions = op.regions.iter().map(|inner| replayed(builder, inner, copies)).collect::<Result<_>>()?;
        builder.set_origin(op.origin.clone());
        let (operands, declared) = (copied(copies, &op.operands), types(builder, &op.results));
        copies.extend(op.results.iter().copied().zip(builder.emit_with(
            op.def,
            &operands,
            op.attrs.clone(),
            regions,
            &declared,
        )?));
    }
    builder.end_region(&copied(copies, &region.results))
}
