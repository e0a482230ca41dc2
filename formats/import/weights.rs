//! What follows from small weights at import.
//!
//! A weight may be trained or replaced, so nothing that is computed from it is folded. Its value is still followed.
//! An operator that cannot do without that value *freezes* the weight, which then becomes a constant.

use std::collections::BTreeSet;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Origin, Value, Values};
use irc_dialects::{Result, attrs, error, tensor};
use rustc_hash::FxHashMap;

use super::contents::Contents;

/// Contents that come from more weights than this are not followed: no shape does, but a penalty on all weights may.
const MAX_BEHIND: usize = 64;

#[derive(Default)]
pub struct FollowedWeights {
    /// For each value whose contents come from weights, those weights.
    behind: FxHashMap<Value, Values>,
    frozen: BTreeSet<Value>,
}

impl FollowedWeights {
    pub fn follow(&mut self, weight: Value) {
        self.behind.insert(weight, Values::from_elem(weight, 1));
    }

    /// Notes that the contents of an operation's results come from its operands. False if they are not to be followed.
    pub fn pass_through(&mut self, op: &Op) -> bool {
        let mut weights: Values = op.operands.iter().filter_map(|x| self.behind.get(x)).flatten().copied().collect();
        weights.sort_unstable();
        weights.dedup();
        if weights.len() > MAX_BEHIND {
            return false;
        }
        if !weights.is_empty() {
            self.behind.extend(op.results.iter().map(|&result| (result, weights.clone())));
        }
        true
    }

    /// Whether a value's contents would change if a weight did.
    pub fn may_change(&self, value: Value) -> bool {
        self.behind.contains_key(&value)
    }

    /// Freezes the weights that a value comes from.
    pub fn freeze_behind(&mut self, value: Value) {
        self.frozen.extend(self.behind.get(&value).into_iter().flatten());
    }

    pub fn frozen(&self) -> &BTreeSet<Value> {
        &self.frozen
    }

    /// Defines each frozen weight by a `constant` instead, so that nothing can change it.
    pub fn write_frozen(&self, function: &mut Function, known: &FxHashMap<Value, Contents>) -> Result<()> {
        function.params_mut().retain(|param| !self.frozen.contains(&param.value));
        let mut constants = Vec::new();
        for &weight in &self.frozen {
            let values = known.get(&weight).and_then(Contents::scalars);
            let values = values.ok_or_else(|| error!(Internal, "a frozen weight has no contents"))?;
            let data = function.value(weight);
            let attrs = attrs![shape = &data.ty.shape[..], values = values, dtype = data.ty.element];
            let origin = Origin { operation: tensor::CONSTANT.name, value: data.name.clone(), offset: None };
            constants.push(Op::new(
                &tensor::CONSTANT,
                Values::new(),
                Values::from_elem(weight, 1),
                attrs,
                Vec::new(),
                origin,
            ));
        }
        function.ops.splice(..0, constants);
        Ok(())
    }
}
