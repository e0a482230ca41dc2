//! The translation of each of Paddle's operations, one table a family.

mod arrange;
mod create;
mod elementwise;
mod images;
mod index;
mod layers;
mod reduce;

use std::sync::LazyLock;

use irc_dialects::Result;
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::node::Node;
use crate::import::emitter::Emitter;

type Translate<T> = fn(&mut Emitter, &mut Node<'_>) -> Result<T>;
type Table<T = Value> = &'static [(&'static str, Translate<T>)];

/// What builds an operation's first result.
#[derive(Clone, Copy)]
pub enum Translation {
    Tensor(Translate<Value>),
    List(Translate<Vec<Value>>),
}

#[derive(Clone, Copy)]
pub struct Operator {
    pub name: &'static str,
    pub translation: Translation,
    /// Whether the result also replaces the first operand.
    pub overwrites: bool,
}

static OPERATORS: LazyLock<FxHashMap<&'static str, Translation>> = LazyLock::new(|| {
    let tables =
        [arrange::TABLE, create::TABLE, elementwise::TABLE, images::TABLE, index::TABLE, layers::TABLE, reduce::TABLE];
    let tensors = tables.into_iter().flatten().map(|&(name, translate)| (name, Translation::Tensor(translate)));
    tensors.chain(arrange::LISTS.iter().map(|&(name, translate)| (name, Translation::List(translate)))).collect()
});

/// The operator of a kind such as `1.add`. A trailing `_` names the same operation done in place.
pub fn find(kind: &str) -> Option<Operator> {
    let entry = |name: &str, overwrites| {
        OPERATORS.get_key_value(name).map(|(&name, &translation)| Operator { name, translation, overwrites })
    };
    let name = kind.strip_prefix("1.")?;
    entry(name, false).or_else(|| entry(name.strip_suffix('_')?, true))
}

#[test]
fn the_manual_lists_every_operation() {
    let manual = include_str!("../../../../docs/paddle.md");
    let words: Vec<&str> = manual.split(['`', ' ', '\n']).collect();
    let missing: Vec<_> = OPERATORS.keys().filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
