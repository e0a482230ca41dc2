//! The operators that the importer knows, one table for each family.

mod attention;
mod control;
mod creation;
mod detection;
mod elementwise;
mod indexing;
mod layout;
mod linear;
mod norm;
mod recurrent;
mod reduction;
mod resize;
mod sequence;
mod signal;
mod window;

use std::sync::LazyLock;

use irc_dialects::Result;
use irc_dialects::ir::{Value, Values};
use rustc_hash::FxHashMap;

use super::graph::is_standard;
use super::node::Node;
use crate::import::emitter::Emitter;

const FAMILIES: &[(&str, &[Operator])] = &[
    ("Elementwise", elementwise::OPERATORS),
    ("Constants and shapes", creation::OPERATORS),
    ("Layout", layout::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Reductions", reduction::OPERATORS),
    ("Matrix products", linear::OPERATORS),
    ("Convolution and pooling", window::OPERATORS),
    ("Norms and losses", norm::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Recurrent layers", recurrent::OPERATORS),
    ("Detection", detection::OPERATORS),
    ("Signals", signal::OPERATORS),
    ("Sequences", sequence::OPERATORS),
    ("Control flow", control::OPERATORS),
];

/// For an operator that takes any number of inputs.
const ANY: usize = usize::MAX;

pub struct Operator {
    pub name: &'static str,
    /// The most inputs that it takes.
    pub inputs: usize,
    /// The attributes that the lowering understands, with spaces between. A node with any other is refused.
    pub attributes: &'static str,
    pub lowering: Lowering,
    /// Whether its first input is a sequence. No other input may be one.
    pub reads_sequence: bool,
}

impl Operator {
    const fn on_sequence(self) -> Self {
        Self { reads_sequence: true, ..self }
    }
}

pub enum Lowering {
    One(fn(&mut Emitter, &Node<'_>) -> Result<Value>),
    /// It may leave out optional outputs at the end that the node does not ask for.
    Many(fn(&mut Emitter, &Node<'_>) -> Result<Values>),
}

const fn one(
    name: &'static str,
    inputs: usize,
    attributes: &'static str,
    lower: fn(&mut Emitter, &Node<'_>) -> Result<Value>,
) -> Operator {
    Operator { name, inputs, attributes, lowering: Lowering::One(lower), reads_sequence: false }
}

const fn many(
    name: &'static str,
    inputs: usize,
    attributes: &'static str,
    lower: fn(&mut Emitter, &Node<'_>) -> Result<Values>,
) -> Operator {
    Operator { name, inputs, attributes, lowering: Lowering::Many(lower), reads_sequence: false }
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> = LazyLock::new(|| {
        FAMILIES.iter().flat_map(|family| family.1).map(|operator| (operator.name, operator)).collect()
    });
    BY_NAME.get(name).copied().filter(|_| is_standard(domain))
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    /// Run with `UPDATE_DOCS=1` to write the table anew.
    #[test]
    fn the_manual_lists_every_operator() {
        let mut table = String::from("| family | operators |\n| --- | --- |\n");
        for (family, operators) in super::FAMILIES {
            let mut names: Vec<_> = operators.iter().map(|operator| operator.name).collect();
            names.sort_unstable();
            writeln!(table, "| {family} | {} |", names.join(", ")).unwrap();
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/onnx.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let start = manual.find("| family |").unwrap();
        let end = start + manual[start..].find("\n\n").unwrap() + 1;
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, [&manual[..start], &table, &manual[end..]].concat()).unwrap();
        } else {
            assert_eq!(manual[start..end], table);
        }
    }
}
