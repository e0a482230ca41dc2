//! What is done to a program: the pass manager, and one folder a pass.
//!
//! This crate is an internal part of `irc-compiler`, whose library is the supported way in.

pub mod canonicalize;
mod carried;
mod constants;
mod context;
pub mod fusion;
pub mod grad;
pub mod lower;
mod manager;
pub mod memory;
pub mod shapes;
pub mod sharding;
mod turns;

pub use context::{Context, Reason, Topic};
pub use manager::{CustomPass, Pass, Progress, SUMMARIES};

/// Changes whenever this crate's source does.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");

/// The last arm of a match on a part of a description. Users must expect new variants, and so this crate must too.
#[track_caller]
fn unknown(variant: impl std::fmt::Debug) -> ! {
    unreachable!("this pass has not been taught {variant:?}")
}
