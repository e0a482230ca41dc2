//! Clips gradients by their global norm, as PyTorch's `clip_grad_norm_` does.

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, ElementType, Origin};
use irc_dialects::{Result, ensure};

use super::optimizer::Trained;

/// The result that has the norm before clipping.
const NORM: &str = "gradient_norm";
const EPSILON: f64 = 1e-6;

/// Scales all gradients alike, so that their norm is at most `limit`.
pub(super) fn clip_gradients(b: &mut Builder, trained: &mut [Trained], limit: f64) -> Result<()> {
    ensure!(limit > 0.0, Invalid, "the norm to clip to must be above 0, not {limit}");
    b.set_origin(Origin { operation: "clip", value: NORM.into(), offset: None });
    let has_f64 = trained.iter().any(|each| b.element(each.gradient) == ElementType::F64);
    let element = if has_f64 { ElementType::F64 } else { ElementType::F32 };
    let mut total = b.literal(0, element)?;
    for Trained { gradient, .. } in trained.iter_mut() {
        *gradient = b.widened(*gradient)?;
        let (squares, all) = (b.mul(*gradient, *gradient)?, Vec::from_iter(0..b.rank(*gradient)));
        let sum = b.sum(squares, &all, false).and_then(|sum| b.cast(sum, element))?;
        total = b.add(total, sum)?;
    }
    let norm = b.sqrt(total)?;
    b.set_name(norm, NORM);
    b.output(NORM, norm)?;
    let ratio = b.add(norm, EPSILON).and_then(|norm| b.div(limit, norm))?;
    let scale = b.minimum(ratio, 1)?;
    for Trained { gradient, .. } in trained {
        let scale = b.cast(scale, b.element(*gradient))?;
        *gradient = b.mul(*gradient, scale)?;
    }
    Ok(())
}
