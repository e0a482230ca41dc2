//! Mixed precision: products with a weight in `bf16`, and the weights that are updated in `f32`.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Function, Op, OpDef, Origin, Rewriter, Value, Values};
use irc_dialects::tensor::{CONV, CONV2D, EINSUM, MATMUL};
use irc_formats::arrays::converted;
use rustc_hash::FxHashSet;

const PRODUCTS: [&OpDef; 4] = [&MATMUL, &EINSUM, &CONV, &CONV2D];

/// The function with `f32` products in `bf16` where an operand is made of weights alone, and with the `trained`
/// parameters in `f32` where they are narrower.
///
/// Products of two activations are left as they are: they are attention's, which fusion keeps in one kernel.
pub(super) fn mixed(function: &Function, trained: &FxHashSet<String>) -> Result<Function> {
    let mut rewriter = Rewriter::new(function)?;
    let mut of_weights = FxHashSet::default();
    for (position, param) in function.params().iter().enumerate() {
        let is_trained = trained.contains(&*function.value(param.value).name);
        if is_trained {
            make_master(&mut rewriter, position)?;
        }
        if is_trained || param.weight.is_some() {
            of_weights.insert(param.value);
        }
    }
    function.walk(|op| {
        let mut operands = op.operands.iter().filter(|&&operand| function.value(operand).literal.is_none()).peekable();
        if op.regions().is_empty() && operands.peek().is_some() && operands.all(|operand| of_weights.contains(operand))
        {
            of_weights.extend(&op.results);
        }
    });
    function.ops.iter().try_for_each(|op| copy(&mut rewriter, op, &of_weights))?;
    rewriter.finish()
}

/// Widens a parameter of 16 bits, and lets the model read it rounded.
fn make_master(rewriter: &mut Rewriter<'_>, position: usize) -> Result<()> {
    let old = rewriter.source.params()[position].value;
    let (master, narrow) = (rewriter.get(old)?, rewriter.source.ty(old));
    let function = rewriter.builder.function_mut();
    let wide = function.ty(master).with_element(narrow.element.accumulator());
    if let Some(weight) = function.params_mut()[position].weight.as_mut().filter(|_| wide.element != narrow.element) {
        (weight.data, weight.file) =
            (weight.data.as_ref().map(|data| converted(data, wide.element)).transpose()?, None);
    }
    function.value_mut(master).ty = wide.into();
    let origin = Origin { operation: "cast", value: function.value(master).name.clone(), offset: None };
    rewriter.builder.set_origin(origin);
    let rounded = rewriter.builder.cast(master, narrow.element)?;
    rewriter.set(old, rounded);
    Ok(())
}

fn copy<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op, of_weights: &FxHashSet<Value>) -> Result<()> {
    let is_narrowed = PRODUCTS.contains(&op.def)
        && rewriter.source.ty(op.result()).element == ElementType::F32
        && op.operands.iter().any(|operand| of_weights.contains(operand));
    if !is_narrowed {
        return rewriter.copy_with(op, &mut |rewriter, inner| copy(rewriter, inner, of_weights)).map(drop);
    }
    rewriter.stand_for(op);
    let wide = rewriter.get_all(&op.operands)?;
    let b = &mut rewriter.builder;
    let operands = wide.into_iter().map(|operand| b.cast(operand, ElementType::Bf16)).collect::<Result<Values>>()?;
    let product = b.emit_one(op.def, &operands, op.attrs.clone())?;
    // The product keeps the name and the pin, so that a plan means what it did.
    rewriter.replace(op.result(), product);
    let widened = rewriter.builder.cast(product, ElementType::F32)?;
    rewriter.set(op.result(), widened);
    Ok(())
}
