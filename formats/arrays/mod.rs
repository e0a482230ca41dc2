//! Files of arrays, and the conversion of arrays as people have them to the types that a program wants.

mod conversion;
pub mod numpy;
pub mod safetensors;

pub use self::conversion::converted;

/// Tensors by name, in the order of their file.
pub type NamedTensors = indexmap::IndexMap<String, irc_dialects::interp::Tensor>;
