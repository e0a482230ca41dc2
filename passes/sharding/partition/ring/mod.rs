//! Ring attention. Where the partitioned program gathers keys and values, they go round the ranks block by block instead.
//!
//! `keyed` follows the gathered dim through the program, `softmax` sees that it is attention's, and `rounds` decides
//! what each round of the ring computes. `emit` writes the rounds out, and `turns` their parts.

mod emit;
mod flow;
mod keyed;
mod rounds;
mod softmax;
mod turns;

use irc_dialects::Result;
use irc_dialects::dist::Collective;
use irc_dialects::ir::Function;

use self::flow::Flow;
use crate::Context;

pub fn replace_gathers(function: Function, context: &mut Context) -> Result<Function> {
    if function.ops.iter().all(|op| op.def != Collective::AllGather.def()) {
        return Ok(function);
    }
    let flow = Flow::new(&function);
    let rings = rounds::plan(&flow, keyed::find(&flow));
    if rings.is_empty() { Ok(function) } else { emit::rewrite(&flow, &rings, context) }
}
