//! The text format. Printing, parsing and printing again gives the same text.

mod cursor;
mod dims;
mod function;
mod names;
mod print;
mod types;

pub use names::value_names;
pub use print::display_op;

use self::cursor::Cursor;
use crate::Result;
use crate::dist::Mesh;
use crate::ir::{ElementType, Function, Type};
use crate::shape::{Constraint, Dim};

/// Reads and verifies a program. Weights that name a file are left without data. `file` is only for messages.
pub fn parse(source: &str, file: &str) -> Result<Function> {
    function::read(Cursor::new(source, &[])).map_err(|error| error.locate(file, source))
}

pub fn parse_type(source: &str, meshes: &[Mesh]) -> Result<Type> {
    Cursor::new(source, meshes).whole(Cursor::ty)
}

pub fn parse_dim(source: &str) -> Result<Dim> {
    Cursor::new(source, &[]).whole(Cursor::dim)
}

pub fn parse_constraint(source: &str) -> Result<Constraint> {
    Cursor::new(source, &[]).whole(Cursor::constraint)
}

/// Whether the word can name a symbol, a mesh or an axis.
pub fn is_symbol_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !["inf", "nan", "true", "false"].contains(&word)
        && ElementType::from_name(word).is_none()
}
