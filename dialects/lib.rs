//! What a program is: the SSA core, the dialects, the text format and the reference interpreter.
//!
//! This crate does no I/O and knows nothing of MLIR. It is an internal part of `irc-compiler`,
//! whose library is the supported way in.

pub mod cf;
pub mod dist;
mod error;
pub mod fusion;
mod intern;
#[doc(hidden)]
pub mod internal;
pub mod interp;
pub mod interrupt;
pub mod ir;
mod name;
pub mod patterns;
pub mod shape;
pub mod tensor;
pub mod text;

pub use error::{Error, ErrorKind, Place, Result, did_you_mean, named, nearest_names};
pub use name::{Name, Quoted};

/// Changes whenever this crate's source does.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
