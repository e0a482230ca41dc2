//! What is done to a program: the pass manager, and one folder a pass.
//!
//! This crate is an internal part of `irc-compiler`, whose library is the supported way in.

pub mod canonicalize;
pub mod completion;
mod constants;
mod context;
pub mod fusion;
pub mod grad;
pub mod lower;
mod manager;
pub mod partition;
pub mod patterns;
pub mod shapes;

pub use context::{Context, Reason, Topic};
pub use manager::{CustomPass, Pass, Progress};

/// The last arm of a match on a part of a description. Users must expect new variants, and so this crate must too.
#[track_caller]
fn unknown(variant: impl std::fmt::Debug) -> ! {
    unreachable!("this pass has not been taught {variant:?}")
}
