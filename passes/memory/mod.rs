//! Memory: what a rank holds during a step, and how a fused program is made to hold less.
//!
//! `order` moves kernels, which costs nothing. Under a limit, `evict` then chooses what to compute or gather again, from
//! the `recipes` that there are, and the `writer` carries that out. Both plan on `buffers`; the `profile` of the lowered
//! program has the last word, so `fit` corrects the budget by it. `staged` does all this for a pipeline.

mod buffers;
mod evict;
mod fit;
mod ledger;
mod order;
mod profile;
mod recipes;
mod staged;
mod writer;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;

pub use self::fit::fit;
pub use self::ledger::{Holding, MemoryKind, Profile, Usage};
pub use self::profile::Gauge;
pub use self::staged::of_lanes as profiles_of_lanes;
use crate::Context;

/// How the name of a value ends that is made for a second time.
pub const AGAIN: &str = ".again";

/// The last part of the `fusion` pass.
pub fn run(mut function: Function, context: &mut Context) -> Result<Function> {
    let typical = context.typical(&function);
    function = in_frugal_order(function, context)?;
    let limit = context.memory_limit(&function);
    if limit.is_none() && function.unkept().is_empty() {
        return Ok(function);
    }
    fit::as_asked(&function, limit, context, &typical)
}

/// The function with its kernels in the order that takes least.
pub fn in_frugal_order(mut function: Function, context: &mut Context) -> Result<Function> {
    if function.is_staged() {
        return crate::sharding::pipeline::in_each_task(&function, context, |task, context| {
            in_frugal_order(task.clone(), context)
        });
    }
    let typical = context.typical(&function);
    order::lower_peak(&mut function, &typical, context.cluster.as_deref());
    Ok(function)
}

/// Bytes as people read them.
pub fn size_in_words(bytes: i64) -> String {
    let units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
    let power = ((bytes.max(1).ilog2() / 10) as usize).min(units.len() - 1);
    format!("{:.*} {}", power.min(1), bytes as f64 / (1u64 << (10 * power)) as f64, units[power])
}
