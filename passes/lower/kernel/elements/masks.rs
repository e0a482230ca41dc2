//! Attention's masks, evaluated without the scores.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::Bool;
use irc_dialects::shape::Dim;

use super::{Evaluator, Lanes, placed};
use crate::fusion::attention::{Mask, Masks};
use crate::lower::kernel::Val;

impl Evaluator<'_> {
    /// For each lane, whether it is inside and no mask hides the score at this index.
    pub fn is_seen(&mut self, masks: &Masks, score: &[Dim], lanes: Lanes) -> Result<Val> {
        let k = self.k;
        let mut is_seen = lanes.mask.unwrap_or_else(|| k.splat(k.integer(1, Bool), lanes.count));
        for Mask { low, condition } in &masks.masks {
            let low = self.value(low.0, &placed(&low.1, score), lanes)?;
            let mut is_hidden = k.less_equal(low, masks.threshold);
            if let Some(((value, index), hides_if)) = condition {
                let holds = self.value(*value, &placed(index, score), lanes)?;
                is_hidden = k.and(is_hidden, if *hides_if { holds } else { k.not(holds) });
            }
            is_seen = k.and(is_seen, k.not(is_hidden));
        }
        Ok(is_seen)
    }
}
