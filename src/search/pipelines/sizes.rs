//! A pipeline is searched at given sizes, but its plan is applied to the program with its symbols. Some must stay fixed
//! for the batch to be cut: a dim that may be broadcast, for one.

use irc_dialects::Result;
use irc_formats::plan;
use irc_passes::Pass;

use super::is_refusal;
use crate::{Options, Program};

/// A pipeline's plan, which also assumes those of the given sizes that it needs.
pub fn with_needed_sizes(program: &Program, plan: &str, options: &Options) -> Result<String> {
    let mut needed = options.sizes.clone();
    if needed.is_empty() || can_be_cut(program, plan, options)? {
        return Ok(plan.into());
    }
    // The largest sizes are the first to be left open, since they are the likeliest to vary.
    needed.sort_by_key(|&(_, size)| size);
    for position in (0..needed.len()).rev() {
        let left_open = needed.remove(position);
        if !can_be_cut(program, &assuming(program, plan, &needed)?, options)? {
            needed.insert(position, left_open);
        }
    }
    assuming(program, plan, &needed)
}

fn assuming(program: &Program, plan: &str, sizes: &[(String, usize)]) -> Result<String> {
    let mut narrowed = program.clone();
    for (symbol, size) in sizes {
        narrowed = narrowed.assume(&format!("{symbol} == {size}"))?;
    }
    Ok(plan::reassumed(plan, &program.function, &narrowed.function))
}

fn can_be_cut(program: &Program, plan: &str, options: &Options) -> Result<bool> {
    match program.with_plan(plan).and_then(|planned| planned.step_at_any_size(options, Pass::Partition)) {
        Ok(_) => Ok(true),
        Err(error) if is_refusal(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
