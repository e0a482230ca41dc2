//! The operations of `stablehlo`, `chlo`, `sdy` and `func` that irc reads, a file for each family.

mod addressing;
mod bits;
mod collectives;
mod control;
mod elementwise;
mod gather;
mod layout;
mod matrices;
mod products;
mod reduce;
mod scatter;
mod slices;
mod sort;
mod special;
mod windows;

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use irc_dialects::internal::*;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub use self::collectives::is_collective;
use super::node::{Node, require_same_shape};
use super::syntax::{Attr, Op};
use crate::import::emitter::Emitter;

type Lower<T> = fn(&mut Emitter, &mut Node<'_, '_>) -> Result<T>;

#[derive(Clone, Copy)]
enum Lowering {
    /// It is given what its operands were broadcast from, and its result is broadcast instead.
    Pointwise(Lower<Value>),
    One(Lower<Value>),
    Many(Lower<Values>),
}

pub struct Operator {
    /// A custom call goes by its target, as `@name`.
    pub name: &'static str,
    operands: RangeInclusive<usize>,
    /// The attributes that it reads or may ignore, with spaces between them.
    attributes: &'static str,
    lowering: Lowering,
}

const fn pointwise(name: &'static str, operands: usize, lower: Lower<Value>) -> Operator {
    Operator {
        name,
        operands: operands..=operands,
        attributes: "result_accuracy",
        lowering: Lowering::Pointwise(lower),
    }
}

const fn one(name: &'static str, operands: usize, lower: Lower<Value>) -> Operator {
    Operator { name, operands: operands..=operands, attributes: "", lowering: Lowering::One(lower) }
}

const fn many(name: &'static str, operands: usize, lower: Lower<Values>) -> Operator {
    Operator { name, operands: operands..=operands, attributes: "", lowering: Lowering::Many(lower) }
}

impl Operator {
    const fn with(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    const fn or_more(self) -> Self {
        Self { operands: *self.operands.start()..=usize::MAX, ..self }
    }

    pub fn takes(&self, attribute: &str) -> bool {
        /// They are for XLA's scheduler and memory.
        const HINTS: [&str; 3] = ["result_layout", "xla_shape", "no_inline"];
        let is_known = |known: &str| known == attribute;
        self.name.starts_with('@') || self.attributes.split(' ').chain(HINTS).any(is_known)
    }

    pub fn lower(&self, b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
        let (count, least) = (n.operands.len(), self.operands.start());
        let or_more = if self.operands.end() > least { " or more" } else { "" };
        ensure!(self.operands.contains(&count), Invalid, "it takes {least}{or_more} operands, not {count}");
        if let Some(results) = empty_results(b, n)? {
            return Ok(results);
        }
        match self.lowering {
            Lowering::Pointwise(lower) => Ok(smallvec![on_sources(b, n, lower)?]),
            Lowering::One(lower) => Ok(smallvec![lower(b, n)?]),
            Lowering::Many(lower) => lower(b, n),
        }
    }
}

/// The results, if none has an element. This spares windows and indices the cases in which nothing fits.
fn empty_results(b: &mut Emitter, n: &Node<'_, '_>) -> Result<Option<Values>> {
    let is_empty = |dims: &[Option<i64>]| dims.contains(&Some(0)) && !dims.contains(&None);
    if n.op.results.is_empty() || !n.types().all(|ty| is_empty(&ty.dims)) {
        return Ok(None);
    }
    let shape = |dims: &[Option<i64>]| dims.iter().flatten().map(|&size| Dim::from(size)).collect::<Shape>();
    n.types().map(|ty| b.full(&shape(&ty.dims), 0, ty.element)).collect::<Result<_>>().map(Some)
}

fn on_sources(b: &mut Emitter, n: &mut Node<'_, '_>, lower: Lower<Value>) -> Result<Value> {
    if n.op.name.starts_with("chlo.broadcast_") {
        return lower(b, n);
    }
    // The condition of `select` and the bounds of `clamp` may be scalars.
    let shaped: Values = n.operands.iter().copied().filter(|&x| b.rank(x) > 0).collect();
    shaped.windows(2).try_for_each(|pair| require_same_shape(b, pair[0], pair[1]))?;
    let shape = shaped.first().map(|&x| b.shape(x)).unwrap_or_default();
    n.operands = n.operands.iter().map(|&x| n.reader.broadcasts.source(x)).collect();
    let (result, shape): (_, Shape) = (lower(b, n)?, shape.into_iter().map(|size| b.simplify(size)).collect());
    n.reader.broadcasts.spread(b, result, &shape)
}

const FAMILIES: &[&[Operator]] = &[
    bits::OPERATORS,
    collectives::OPERATORS,
    control::OPERATORS,
    elementwise::OPERATORS,
    gather::OPERATORS,
    layout::OPERATORS,
    matrices::OPERATORS,
    products::OPERATORS,
    reduce::OPERATORS,
    scatter::OPERATORS,
    slices::OPERATORS,
    sort::OPERATORS,
    special::OPERATORS,
    windows::OPERATORS,
];

pub fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> =
        LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|operator| (operator.name, operator)).collect());
    let broadcasting = || {
        let plain = name.strip_prefix("chlo.broadcast_")?;
        let found = ["stablehlo", "chlo"].iter().find_map(|dialect| BY_NAME.get(&*format!("{dialect}.{plain}")));
        found.filter(|operator| matches!(operator.lowering, Lowering::Pointwise(_)))
    };
    BY_NAME.get(name).or_else(broadcasting).copied()
}

/// The name under which to [`find`] an operation.
pub fn name_of<'a>(op: &'a Op<'_>) -> Cow<'a, str> {
    match op.attrs.text("call_target_name") {
        Some(target) if op.name == "stablehlo.custom_call" => format!("@{target}").into(),
        _ => Cow::Borrowed(&op.name),
    }
}

/// The function that an operation calls or applies.
pub fn callee_of<'a>(op: &'a Op<'_>) -> Option<&'a str> {
    match (&*op.name, op.attrs.list("called_computations")) {
        ("func.call", _) => op.attrs.text("callee"),
        ("stablehlo.composite", _) => op.attrs.text("decomposition"),
        ("stablehlo.custom_call", [Attr::Text(name)]) => Some(name),
        _ => None,
    }
}
