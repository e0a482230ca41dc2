//! Puts back the composites that JAX has taken apart, and moves pins onto the values that they are about.
//!
//! Attention needs no name: fusion finds it around a softmax by its structure.

mod graph;
mod norms;
mod softmax;

use irc_dialects::dist::RESHARD;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Function, Op, OpDef, Operand, Rewriter};
use irc_dialects::{Result, error};

use self::graph::Graph;
use crate::import::tidy;

/// A composite that gives the result of an operation, over values of the old function.
struct Composite {
    def: &'static OpDef,
    operands: Vec<Operand>,
    attrs: Attrs,
}

pub fn run(function: Function) -> Result<Function> {
    let (graph, mut rewriter) = (Graph::new(&function), Rewriter::new(&function)?);
    function.ops.iter().try_for_each(|op| visit(&graph, &mut rewriter, op))?;
    tidy::run(rewriter.finish()?)
}

fn visit<'f>(graph: &Graph<'f>, rewriter: &mut Rewriter<'f>, op: &'f Op) -> Result<()> {
    if *op.def == RESHARD && graph.is_only_for(op.operands[0], op) {
        let (pinned, layout) = (rewriter.get(op.operands[0])?, graph.function.ty(op.result()).dist().clone());
        rewriter.builder.function_mut().value_mut(pinned).set_layout(layout);
        rewriter.set(op.result(), pinned);
        return Ok(());
    }
    let found = softmax::at(graph, op).or_else(|| norms::at(graph, op));
    let Some(Composite { def, mut operands, attrs }) = found.filter(|found| graph.is_closed(op, &found.operands))
    else {
        return rewriter.copy_with(op, &mut |rewriter, inner| visit(graph, rewriter, inner)).map(drop);
    };
    rewriter.stand_for(op);
    for operand in &mut operands {
        if let Operand::Value(value) = operand {
            *value = rewriter.get(*value)?;
        }
    }
    let result = rewriter.builder.apply(def, &operands, attrs);
    let result = result.map_err(|cause| error!(Internal, "{} is no {}: {cause}", op.origin(), def.name))?;
    rewriter.replace(op.result(), result);
    Ok(())
}
