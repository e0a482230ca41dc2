//! The text format. Printing, parsing and printing again gives the same text.

mod choices;
mod cursor;
mod dims;
mod function;
mod names;
mod pipeline;
mod print;
mod sizes;
mod types;

pub use names::value_names;
pub use print::display_op;

use self::cursor::Cursor;
use crate::dist::Mesh;
use crate::ir::{Builder, ElementType, Function, Type, Value};
use crate::shape::{Constraint, Dim};
use crate::{Result, ensure};

/// Reads and verifies a program. Weights that name a file are left without data. `file` is only for messages.
pub fn parse(source: &str, file: &str) -> Result<Function> {
    function::read(Cursor::new(source, &[])).map_err(|error| error.locate(file, source))
}

pub fn parse_type(source: &str, meshes: &[Mesh]) -> Result<Type> {
    Cursor::new(source, meshes).whole(Cursor::ty)
}

impl Builder {
    /// A type as the text format writes it, such as `f32[B@dp, 768] on world`, over the meshes declared so far.
    pub fn parse_type(&self, text: &str) -> Result<Type> {
        parse_type(text, &self.function().meshes).map_err(|error| error.locate("<type>", text))
    }

    /// Pins a value to the layout of a type in text, whose element type and dims must be the value's.
    pub fn pin(&mut self, value: Value, text: &str) -> Result<()> {
        let (pinned, actual) = (self.checked(&self.parse_type(text)?)?, self.ty(value).with_dist(None));
        ensure!(pinned.with_dist(None) == actual, Invalid, "a value of type {actual} cannot be pinned as {pinned}");
        self.function_mut().value_mut(value).ty = pinned.into();
        Ok(())
    }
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
