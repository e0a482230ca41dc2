//! The cause of a collective, in words.

use irc_dialects::Quoted;
use irc_dialects::internal::*;
use irc_dialects::ir::Origin;
use irc_passes::sharding::partition::{Cause, Demand};

use super::trace::Trace;

/// What causes share that differ in nothing but names.
pub fn likeness(cause: &Cause, trace: &Trace) -> String {
    sentence(cause, |_| String::new(), trace)
}

/// The first of some causes of one [`likeness`], which speaks for all.
pub fn in_words(alike: &[&Cause], trace: &Trace) -> String {
    let first = sentence(alike[0], |name| format!("%{}", Quoted(name)), trace);
    if alike.len() == 1 { first } else { format!("{first}; {} more alike", alike.len() - 1) }
}

/// `partition` cannot tell a pin from a choice of completion, so a pin is named only if the user's program has it.
fn sentence(cause: &Cause, named: fn(&str) -> String, trace: &Trace) -> String {
    let (value, operation) =
        (named(&cause.value), |origin: &Origin| format!("{} {}", origin.operation, named(&origin.value)));
    match &cause.demand {
        Demand::Operand { from, to, reader } if cause.is_inside => {
            format!("inside {}, a value is {from}, but is needed as {to}", operation(reader))
        }
        Demand::Operand { from, to, reader } => {
            format!("{value} is {from}, but {} needs it as {to}", operation(reader))
        }
        Demand::Stated { from, to } => match trace.pins.get(&cause.value) {
            Some(pin) if pin.dist().as_ref().is_some_and(|layout| layout.is_closed()) => {
                format!("{value} comes out as {from}, but is pinned as {pin}")
            }
            Some(pin) => format!("{value} comes out as {from}, but is pinned as {pin}, which is completed to {to}"),
            None => format!("{value} comes out as {from}, but what follows takes it as {to}"),
        },
        Demand::Returned { from, to } => format!("{value} is {from}, but is returned as {to}"),
        Demand::Operation { origin, words } => format!("{} {words}", operation(origin)),
    }
}
