//! Readers of other frameworks' files, and what they share.

mod contents;
mod emitter;
mod fraction;
mod lowering;
pub mod onnx;
pub mod paddle;
mod tidy;

use irc_dialects::text;

/// The text with all that a name cannot hold replaced.
fn identifier(text: &str) -> String {
    let name: String = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if text::is_symbol_name(&name) { name } else { format!("_{name}") }
}
