//! A number that lies almost half-way between two codes goes to either, by the order of the sum that made it. What that
//! does to a program's results is measured by sending all such numbers one way.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Function, Op, Rewriter, Value};
use irc_dialects::tensor::{ADD, CAST, ROUND};
use rustc_hash::FxHashSet;

/// In steps. A few times what reordering a sum of `f32` can move the greatest 8-bit code by.
const NEAR: f64 = 1e-3;

/// The results of `round` that become narrow integers, perhaps after a zero point is added.
fn codes(function: &Function) -> FxHashSet<Value> {
    let mut narrowed = FxHashSet::default();
    function.walk(|op| {
        let is_narrow = |element: ElementType| element.is_integer() && element.bytes() <= 2;
        if op.def == &CAST && is_narrow(function.ty(op.result()).element) {
            narrowed.insert(op.operands[0]);
        }
    });
    let mut unshifted = narrowed.clone();
    function
        .walk(|op| unshifted.extend(op.operands.iter().filter(|_| op.def == &ADD && narrowed.contains(&op.result()))));
    let mut codes = FxHashSet::default();
    function.walk(|op| codes.extend(op.results.iter().filter(|result| op.def == &ROUND && unshifted.contains(result))));
    codes
}

/// The function with near ties rounded down, and with them rounded up. Nothing if it has no quantiser.
pub fn with_ties_broken(function: &Function) -> Result<Vec<Function>> {
    fn copy<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op, codes: &FxHashSet<Value>, nudge: f64) -> Result<()> {
        if !op.results.iter().any(|result| codes.contains(result)) {
            return rewriter.copy_with(op, &mut |rewriter, inner| copy(rewriter, inner, codes, nudge)).map(drop);
        }
        rewriter.stand_for(op);
        let (operand, b) = (rewriter.get(op.operands[0])?, &mut rewriter.builder);
        let code = b.add(operand, nudge).and_then(|nudged| b.round(nudged))?;
        rewriter.replace(op.result(), code);
        Ok(())
    }
    let codes = codes(function);
    let nudged = |nudge: f64| {
        let mut rewriter = Rewriter::new(function)?;
        function.ops.iter().try_for_each(|op| copy(&mut rewriter, op, &codes, nudge))?;
        rewriter.finish()
    };
    [-NEAR, NEAR].into_iter().filter(|_| !codes.is_empty()).map(nudged).collect()
}
