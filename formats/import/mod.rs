//! What the readers of other frameworks' models share.

pub mod contents;
mod dividends;
pub mod emitter;
pub mod fraction;
pub mod tidy;
mod weights;

use irc_dialects::interp::Tensor;
use irc_dialects::ir::Weight;
use irc_dialects::text;

/// A weight that lies in no file.
pub fn in_memory(data: Tensor) -> Weight {
    Weight { data: Some(data), file: None }
}

/// The text with all that a name cannot hold replaced.
pub fn identifier(text: &str) -> String {
    let name: String = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if text::is_symbol_name(&name) { name } else { format!("_{name}") }
}
