//! The translation of each of Paddle's operations, one table a family.

mod activations;
mod arrange;
mod arrays;
mod assign;
mod convolve;
mod create;
mod detection;
mod diagonal;
mod elementwise;
mod graphs;
mod images;
mod index;
mod layers;
mod losses;
mod matrices;
mod order;
mod pools;
mod recurrent;
mod reduce;
mod resample;
mod scans;
mod special;

use std::sync::LazyLock;

use irc_dialects::Result;
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

pub use self::arrays::stacked;
use super::node::{Item, Node};
use crate::import::emitter::Emitter;

type Translate<T> = fn(&mut Emitter, &mut Node<'_>) -> Result<T>;
type Table<T = Value> = &'static [(&'static str, Translate<T>)];

/// What builds an operation's first result.
#[derive(Clone, Copy)]
pub enum Translation {
    Tensor(Translate<Value>),
    List(Translate<Vec<Value>>),
    Array(Translate<Item>),
}

#[derive(Clone, Copy)]
pub struct Operator {
    pub name: &'static str,
    pub translation: Translation,
    /// The operand that the first result is a new state of.
    pub overwrites: Option<usize>,
}

static OPERATORS: LazyLock<FxHashMap<&'static str, Translation>> = LazyLock::new(|| {
    let tables = [
        activations::TABLE,
        arrange::TABLE,
        arrays::TABLE,
        assign::TABLE,
        convolve::TABLE,
        create::TABLE,
        detection::TABLE,
        diagonal::TABLE,
        elementwise::TABLE,
        graphs::TABLE,
        images::TABLE,
        index::TABLE,
        layers::TABLE,
        losses::TABLE,
        matrices::TABLE,
        order::TABLE,
        pools::TABLE,
        recurrent::TABLE,
        reduce::TABLE,
        resample::TABLE,
        scans::TABLE,
        special::TABLE,
    ];
    let tensors = tables.into_iter().flatten().map(|&(name, translate)| (name, Translation::Tensor(translate)));
    let lists = arrange::LISTS.iter().map(|&(name, translate)| (name, Translation::List(translate)));
    let arrays = arrays::CHANGES.iter().map(|&(name, translate)| (name, Translation::Array(translate)));
    tensors.chain(lists).chain(arrays).collect()
});

/// The operator of a kind such as `1.add`. A trailing `_` names the same operation done in place.
pub fn find(kind: &str) -> Option<Operator> {
    let entry = |name: &str, overwrites| {
        OPERATORS.get_key_value(name).map(|(&name, &translation)| Operator { name, translation, overwrites })
    };
    let name = kind.strip_prefix("1.")?;
    let overwritten = usize::from(matches!(name, "where_" | "assign_out_"));
    entry(name, (name == "array_pop").then_some(0)).or_else(|| entry(name.strip_suffix('_')?, Some(overwritten)))
}

#[test]
fn the_manual_lists_every_operation() {
    let manual = include_str!("../../../docs/paddle.md");
    let words: Vec<&str> = manual.split(['`', ' ', '\n']).collect();
    let missing: Vec<_> = OPERATORS.keys().filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
