//! Loops as sequences of branches, whose gradients need no tape and so can judge those of the loops.

use irc::extend::{CustomPass, Function, Op, Rewriter};
use irc::{Result, Value};
use irc_dialects::cf::WHILE;
use irc_dialects::internal::*;

use super::control::MOST_TURNS;

/// For programs in which no loop changes the size of what it carries.
pub static UNROLL: CustomPass = CustomPass::new("unroll", &[], unroll);

fn unroll(function: &Function) -> Result<Function> {
    let mut rewriter = Rewriter::new(function)?;
    function.ops.iter().try_for_each(|op| visit(&mut rewriter, op))?;
    rewriter.finish()
}

fn visit<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
    if op.def != &WHILE {
        return rewriter.copy_with(op, &mut visit).map(drop);
    }
    let (body, mut state) = (&op.regions()[0], Vec::new());
    for value in rewriter.get_all(&op.operands)? {
        state.push(rewriter.builder.materialised(value)?);
    }
    for _ in 0..MOST_TURNS {
        rewriter.builder.begin_region(&[])?;
        body.params.iter().zip(&state[1..]).for_each(|(&param, &value)| rewriter.set(param, value));
        body.ops.iter().try_for_each(|inner| visit(rewriter, inner))?;
        let yielded = rewriter.get_all(&body.results)?;
        let turn = rewriter.builder.end_region(&yielded)?;
        rewriter.builder.begin_region(&[])?;
        let rest = rewriter.builder.end_region(&state)?;
        state = Vec::<Value>::from_iter(rewriter.builder.if_else(state[0], turn, rest)?);
    }
    op.results.iter().zip(&state[1..]).for_each(|(&result, &value)| rewriter.set(result, value));
    Ok(())
}
