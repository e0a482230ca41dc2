//! MLIR's strings, numbers and lists.

use std::fmt::{Display, Write};

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::interp::scalar_tensor;
use irc_dialects::ir::{ElementType, Scalar};
use irc_dialects::shape::Bindings;

pub fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The arguments or the results of a module's function, each on a line of its own.
pub fn signature_list(items: &[String]) -> String {
    if items.is_empty() { "()".into() } else { format!("(\n    {}\n  )", items.join(",\n    ")) }
}

/// Any text as a string literal.
pub fn string(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => literal.push(byte.into()),
            _ => write!(literal, "\\{byte:02X}").expect("a string takes any text"),
        }
    }
    literal + "\""
}

/// Any text as the name of a function, a module or a mesh.
pub fn symbol(name: &str) -> String {
    let is_bare = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { format!("@{name}") } else { format!("@{}", string(name)) }
}

/// A number that depends on no size, rounded to an element type.
pub fn number(number: Scalar, element: ElementType) -> Result<String> {
    let rounded = scalar_tensor(number, element, &Bindings::default())?;
    if element == ElementType::Bool {
        return Ok((rounded.to_i128()[0] != 0).to_string());
    }
    if element.is_integer() {
        return Ok(rounded.to_i128()[0].to_string());
    }
    let value = rounded.to_f64()[0];
    if !value.is_finite() {
        return Ok(rounded.bytes().iter().rev().fold("0x".into(), |bits, byte| format!("{bits}{byte:02X}")));
    }
    // MLIR reads a number as `f64` and then rounds it.
    let short = format!("{:?}", value as f32);
    let reads_back = element != ElementType::F64 && short.parse().is_ok_and(|read: f64| read as f32 == value as f32);
    let text = if reads_back { short } else { format!("{value:?}") };
    Ok(if text.contains('.') { text } else { text.replace('e', ".0e") })
}

/// A tensor's type, from its dims and element type as they are written.
pub fn tensor_type(dims: impl IntoIterator<Item = impl Display>, element: &str) -> String {
    let dims: String = dims.into_iter().map(|dim| format!("{dim}x")).collect();
    format!("tensor<{dims}{element}>")
}

/// The name of an element type where integers have no sign, as in MLIR's own dialects.
pub fn signless(element: ElementType) -> String {
    match element {
        ElementType::Bool => "i1".into(),
        _ if element.is_integer() => format!("i{}", 8 * element.bytes()),
        _ => element.name().into(),
    }
}
