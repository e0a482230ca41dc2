//! The operators that the importer knows, one table for each family.

mod activation;
mod attention;
mod control;
mod creation;
mod detection;
mod elementwise;
mod indexing;
mod layout;
mod linear;
mod microsoft;
mod norm;
mod quantise;
mod random;
mod recurrent;
mod reduction;
mod repeat;
mod resize;
mod sequence;
mod signal;
mod window;

use std::sync::LazyLock;

use irc_dialects::Result;
use irc_dialects::ir::{Value, Values};
use rustc_hash::FxHashMap;

pub use self::sequence::Sequence;
use super::graph::is_standard;
use super::node::Node;
use crate::import::emitter::Emitter;

/// A name for the manual, and the operators.
type Family = (&'static str, &'static [Operator]);

const FAMILIES: &[Family] = &[
    ("Elementwise", elementwise::OPERATORS),
    ("Constants and shapes", creation::OPERATORS),
    ("Layout", layout::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Reductions", reduction::OPERATORS),
    ("Matrix products", linear::OPERATORS),
    ("Quantisation", quantise::OPERATORS),
    ("Convolution and pooling", window::OPERATORS),
    ("Norms and losses", norm::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Recurrent layers", recurrent::OPERATORS),
    ("Detection", detection::OPERATORS),
    ("Signals", signal::OPERATORS),
    ("Random numbers", random::OPERATORS),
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
    /// How many of its first inputs may be sequences.
    pub sequences: usize,
}

impl Operator {
    const fn on_sequence(self) -> Self {
        Self { sequences: 1, ..self }
    }

    const fn on_any_sequences(self) -> Self {
        Self { sequences: ANY, ..self }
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
    Operator { name, inputs, attributes, lowering: Lowering::One(lower), sequences: 0 }
}

const fn many(
    name: &'static str,
    inputs: usize,
    attributes: &'static str,
    lower: fn(&mut Emitter, &Node<'_>) -> Result<Values>,
) -> Operator {
    Operator { name, inputs, attributes, lowering: Lowering::Many(lower), sequences: 0 }
}

pub fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    type ByName = FxHashMap<&'static str, &'static Operator>;
    fn by_name(families: &[Family]) -> ByName {
        families.iter().flat_map(|(_, operators)| *operators).map(|operator| (operator.name, operator)).collect()
    }
    static STANDARD: LazyLock<ByName> = LazyLock::new(|| by_name(FAMILIES));
    static MICROSOFT: LazyLock<ByName> = LazyLock::new(|| by_name(microsoft::FAMILIES));
    match domain {
        microsoft::DOMAIN => MICROSOFT.get(name).copied(),
        _ => STANDARD.get(name).copied().filter(|_| is_standard(domain)),
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    /// Run with `UPDATE_DOCS=1` to write the tables anew.
    #[test]
    fn the_manual_lists_every_operator() {
        for (heading, families) in [("operators", super::FAMILIES), ("in `com.microsoft`", super::microsoft::FAMILIES)]
        {
            let header = format!("| family | {heading} |\n| --- | --- |\n");
            let mut table = header.clone();
            for (family, operators) in families {
                let mut names: Vec<_> = operators.iter().map(|operator| operator.name).collect();
                names.sort_unstable();
                writeln!(table, "| {family} | {} |", names.join(", ")).unwrap();
            }
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/onnx.md");
            let manual = std::fs::read_to_string(path).unwrap();
            let start = manual.find(&header).unwrap();
            let end = start + manual[start..].find("\n\n").unwrap() + 1;
            if std::env::var_os("UPDATE_DOCS").is_some() {
                std::fs::write(path, [&manual[..start], &table, &manual[end..]].concat()).unwrap();
            } else {
                assert_eq!(manual[start..end], table);
            }
        }
    }
}
