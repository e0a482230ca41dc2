//! The names of the inputs' dims. They are labels, which no runtime checks, so the caller's arrays overrule them.
//!
//! Dims with one label share a symbol. A label such as `P + S` may be stale, as `past + 1` is for a prompt, so it
//! stands for a symbol of its own unless the graph bears it out.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op};
use irc_dialects::shape::{Atom, Bindings, Constraint, Dim, Relation};
use irc_dialects::{Name, tensor, text};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::identifier;

/// A label that reads as an expression of other dims, and the symbol that stands for it.
#[derive(Clone, Copy)]
pub struct Formula {
    pub symbol: Name,
    pub value: Dim,
}

pub struct Labels<'a> {
    /// The labels that are plain identifiers.
    plain: FxHashSet<&'a str>,
    symbols: FxHashMap<&'a str, Name>,
    taken: FxHashSet<String>,
    pub formulas: Vec<Formula>,
    /// The sizes of the symbols in the caller's arrays.
    pub sizes: Bindings,
}

impl<'a> Labels<'a> {
    pub fn new(labels: impl Iterator<Item = &'a str>) -> Self {
        let plain: FxHashSet<_> = labels.filter(|label| identifier(label) == *label).collect();
        let taken = plain.iter().map(|&label| label.to_owned()).collect();
        Self { plain, symbols: FxHashMap::default(), taken, formulas: Vec::new(), sizes: Bindings::default() }
    }

    /// The symbol for a dim of an input, which has the size `given` in the caller's array.
    pub fn symbol(&mut self, label: &'a str, input: &str, axis: usize, given: Option<usize>) -> Dim {
        let (place, given) = (format!("{input}_{axis}"), given.map(|size| size as i64));
        let shared = (!is_blank(label)).then(|| self.shared_symbol(label, &place));
        let agrees = |symbol: &Name| self.sizes.symbol(*symbol).zip(given).is_none_or(|(first, size)| first == size);
        let symbol = shared.filter(agrees).unwrap_or_else(|| self.fresh(&place));
        if let Some(size) = given {
            self.sizes.set_symbol(symbol, size);
        }
        Atom::Symbol(symbol).into()
    }

    fn shared_symbol(&mut self, label: &'a str, place: &str) -> Name {
        if self.plain.contains(label) {
            return Name::new(label);
        }
        if let Some(&symbol) = self.symbols.get(label) {
            return symbol;
        }
        let value = self.expression(label);
        let symbol = self.fresh(if value.is_some() { place } else { label });
        self.formulas.extend(value.map(|value| Formula { symbol, value }));
        self.symbols.insert(label, symbol);
        symbol
    }

    /// `P + S` is a sum if `P` and `S` are dims too; `batch-size` is just a name.
    fn expression(&self, label: &str) -> Option<Dim> {
        let dim = text::parse_dim(label).ok().filter(|dim| dim.is_valid() && dim.as_constant().is_none())?;
        dim.symbols().iter().all(|symbol| self.plain.contains(symbol.as_str())).then_some(dim)
    }

    fn fresh(&mut self, hint: &str) -> Name {
        let mut name = identifier(hint);
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.taken.len());
        }
        Name::new(&name)
    }
}

/// Whether a label says only that the size varies.
fn is_blank(label: &str) -> bool {
    !label.chars().any(char::is_alphanumeric) || matches!(label, "-1" | "None")
}

impl Formula {
    pub fn applied_to(&self, dim: Dim) -> Dim {
        dim.substitute(&mut |atom| (atom == Atom::Symbol(self.symbol)).then_some(self.value))
    }

    /// Whether the caller's arrays allow it.
    pub fn fits(&self, sizes: &Bindings) -> bool {
        sizes.symbol(self.symbol).zip(sizes.try_evaluate(self.value)).is_none_or(|(size, value)| size == value)
    }
}

/// The formulas that a function bears out: it matches their symbols with the dims that they name, and each of those
/// matches holds by the formula.
pub fn borne_out(function: &Function, formulas: &[Formula]) -> Vec<Formula> {
    let matches = matches_of(function, formulas);
    let is_borne_out = |formula: &&Formula| {
        let named = function.facts().simplify(formula.value).symbols();
        let own = matches.iter().filter(|need| need.symbols().contains(&formula.symbol));
        let mut related =
            own.filter(|need| named.is_empty() || need.symbols().iter().any(|x| named.contains(x))).peekable();
        let holds = |need: &Constraint| function.facts().decide(&need.map_dims(|dim| formula.applied_to(dim)));
        related.peek().is_some() && related.all(|need| holds(need) == Some(true))
    };
    formulas.iter().filter(is_borne_out).copied().collect()
}

/// Where a function needs dims to be equal or to broadcast, among the operations that use the formulas' symbols.
fn matches_of(function: &Function, formulas: &[Formula]) -> Vec<Constraint> {
    let mut needs: Vec<Constraint> = function.facts().constraints().cloned().collect();
    let mut seen = FxHashSet::default();
    function.walk(|op| {
        let shapes: Vec<_> = op.operands.iter().map(|&operand| &function.ty(operand).shape).collect();
        let symbols = function.symbols_used_by(op);
        if formulas.iter().any(|formula| symbols.contains(&formula.symbol)) && seen.insert((op.def, shapes, &op.attrs))
        {
            needs.extend(function.requirements(op).unwrap_or_default());
            needs.extend(formulas.iter().filter_map(|formula| read_throughout(function, op, formula)));
        }
    });
    needs.retain(|need| matches!(need.relation, Relation::Equal | Relation::Stretches));
    needs
}

/// PyTorch matches a mask with the keys by gathering from it at as many positions as there are keys.
fn read_throughout(function: &Function, op: &Op, formula: &Formula) -> Option<Constraint> {
    let [table, indices] = op.operands[..] else { return None };
    let (symbol, count) = (Dim::from(Atom::Symbol(formula.symbol)), *function.ty(indices).shape.last()?);
    let is_whole = function.ty(table).shape.contains(&symbol) && count == function.facts().simplify(formula.value);
    (*op.def == tensor::GATHER && is_whole).then(|| Constraint::equal(symbol, count))
}
