//! Files of arrays, and the conversion of arrays as people have them to the types that a program wants.

mod conversion;
pub mod numpy;
pub mod safetensors;

use irc_dialects::ir::Type;
use irc_dialects::{Result, ensure};

pub use self::conversion::converted;

/// Tensors by name, in the order of their file.
pub type NamedTensors = indexmap::IndexMap<String, irc_dialects::interp::Tensor>;

/// An error if a shape that a file states has more dims than a tensor may.
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= Type::MAX_RANK, Unsupported, "{rank} dims; the limit is {}", Type::MAX_RANK);
    Ok(())
}
