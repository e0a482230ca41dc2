//! The one cost model. `meter` says what an operation asks for, and `seconds` how long that takes on a cluster. `totals`
//! and `timeline` add them up over a program's `runs`, `schedule` over the tasks of a pipeline, and `prices` over the
//! choices of a plan.
//!
//! Plans are compared by their time, or without a cluster by the bytes that they move; then by the number of
//! collectives, and then by the memory of a rank.

mod meter;
mod prices;
mod runs;
pub mod schedule;
pub(crate) mod seconds;
mod timeline;
mod totals;

pub(crate) use meter::Meter;
pub(super) use prices::{Prices, Weight};
pub use runs::runs;
pub(crate) use seconds::Touched;
pub use seconds::time_in_words;
pub use timeline::{Activity, Span, Timeline};
pub use totals::{CollectiveCost, Totals, total};

use irc_dialects::dist::{Collective, Transfer, nominal};
use irc_dialects::internal::*;
use irc_dialects::ir::Type;

/// The three measures in one number, each in bits above those of the next.
pub type Cost = i128;

const ONE_COLLECTIVE: Cost = 1 << 48;
const ONE_BYTE_MOVED: Cost = 1 << 64;

pub fn of_traffic(bytes: i64) -> Cost {
    Cost::from(bytes.min(1 << 44)) * ONE_BYTE_MOVED + ONE_COLLECTIVE
}

/// Nanoseconds take the place of bytes.
fn of_seconds(seconds: f64) -> Cost {
    (seconds * 1e9).round().min((1u64 << 44) as f64) as Cost * ONE_BYTE_MOVED
}

pub fn seconds(cost: Cost) -> f64 {
    bytes_moved(cost) as f64 * 1e-9
}

/// The cost of doing something so many times. It takes no more memory than once.
fn repeated(cost: Cost, times: u32) -> Cost {
    let (once, memory) = (cost / ONE_COLLECTIVE, cost % ONE_COLLECTIVE);
    (once * Cost::from(times)).min(1 << 62) * ONE_COLLECTIVE + memory
}

pub fn of_collective(kind: Collective, transfer: &Transfer) -> Cost {
    if kind == Collective::LocalSlice { 0 } else { of_traffic(kind.nominal_bytes(transfer)) }
}

/// The cost of holding a block. Its last three bits are left for preferences between equal plans.
pub fn of_memory(ty: &Type) -> Cost {
    Cost::from(nominal(ty.block_bytes()).min(1 << 40)) << 3
}

pub fn bytes_moved(cost: Cost) -> Cost {
    cost / ONE_BYTE_MOVED
}

pub fn communicates(cost: Cost) -> bool {
    cost >= ONE_COLLECTIVE
}
