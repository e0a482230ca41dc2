//! The values of symbols and mesh coordinates in one run on one rank.

use smallvec::SmallVec;

use super::{Atom, Constraint, Dim, division};
use crate::{Name, Result, bail, error};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bindings {
    symbols: Vec<(Name, i64)>,
    coords: Vec<(Name, i64)>,
}

fn get(table: &[(Name, i64)], name: Name) -> Option<i64> {
    table.iter().find(|&&(own, _)| own == name).map(|&(_, value)| value)
}

fn set(table: &mut Vec<(Name, i64)>, name: Name, value: i64) {
    match table.iter_mut().find(|(own, _)| *own == name) {
        Some((_, old)) => *old = value,
        None => table.push((name, value)),
    }
}

impl Bindings {
    pub fn symbol(&self, name: Name) -> Option<i64> {
        get(&self.symbols, name)
    }

    pub fn coord(&self, axis: Name) -> Option<i64> {
        get(&self.coords, axis)
    }

    pub fn symbols(&self) -> &[(Name, i64)] {
        &self.symbols
    }

    pub fn set_symbol(&mut self, name: Name, value: i64) {
        set(&mut self.symbols, name, value);
    }

    pub fn set_coord(&mut self, axis: Name, value: i64) {
        set(&mut self.coords, axis, value);
    }

    /// The value of `dim`; None if something in it is unbound, overflows or divides by zero.
    pub fn try_evaluate(&self, dim: Dim) -> Option<i64> {
        dim.evaluate(&mut |atom| match atom {
            Atom::Symbol(name) => self.symbol(name),
            Atom::Coord(axis, _) => self.coord(axis),
            _ => None,
        })
    }

    pub fn evaluate(&self, dim: Dim) -> Result<i64> {
        self.try_evaluate(dim).ok_or_else(|| match dim.symbols().iter().find(|name| self.symbol(**name).is_none()) {
            Some(name) => error!(Input, "the inputs do not determine {name}; bind it with --dim {name}=SIZE"),
            None => error!(Input, "{dim} overflows or divides by zero{}", self.where_clause(&[dim])),
        })
    }

    /// The value of a dim that is a size, and so must not be negative.
    pub fn size(&self, dim: Dim) -> Result<usize> {
        let value = self.evaluate(dim)?;
        usize::try_from(value).map_err(|_| error!(Input, "the size {dim} is {value}{}", self.where_clause(&[dim])))
    }

    pub fn sizes(&self, shape: &[Dim]) -> Result<SmallVec<[usize; 4]>> {
        shape.iter().map(|&dim| self.size(dim)).collect()
    }

    /// Whether the constraint holds; None if a side has no value.
    pub fn holds(&self, constraint: &Constraint) -> Option<bool> {
        Some(constraint.relation.holds(self.try_evaluate(constraint.left)?, self.try_evaluate(constraint.right)?))
    }

    /// An error that names the constraint's origin and the sizes, unless it holds.
    pub fn check(&self, constraint: &Constraint) -> Result<()> {
        let Constraint { left, right, relation, .. } = *constraint;
        if !relation.holds(self.evaluate(left)?, self.evaluate(right)?) {
            bail!(Input, "{}, which fails{}", constraint.demand(), self.where_clause(&[left, right]));
        }
        Ok(())
    }

    /// The bound symbols of some dims, as in " where B = 2, S = 7".
    pub fn where_clause(&self, dims: &[Dim]) -> String {
        let used = |name: &Name| dims.iter().any(|dim| dim.symbols().contains(name));
        let bound = self.symbols.iter().filter(|(name, _)| used(name));
        let parts: Vec<String> = bound.map(|(name, value)| format!("{name} = {value}")).collect();
        if parts.is_empty() { String::new() } else { format!(" where {}", parts.join(", ")) }
    }
}

impl Dim {
    /// The value, where `leaf` gives those of symbols, coordinates and loop variables.
    pub(crate) fn evaluate(self, leaf: &mut impl FnMut(Atom) -> Option<i64>) -> Option<i64> {
        self.evaluate_as_written(&mut |atom| match atom {
            Atom::Named(named) => {
                named.evaluate(named.symbols().iter().map(|&symbol| leaf(Atom::Symbol(symbol))).collect::<Option<_>>()?)
            }
            _ => leaf(atom),
        })
    }

    /// As [`Self::evaluate`], where `leaf` gives the values of names too.
    pub(super) fn evaluate_as_written(self, leaf: &mut impl FnMut(Atom) -> Option<i64>) -> Option<i64> {
        let mut sum = self.is_valid().then_some(self.constant_term())?;
        for term in self.terms() {
            let mut product = term.coefficient;
            for &atom in &term.atoms {
                product = product.checked_mul(evaluate_atom(atom, leaf)?)?;
            }
            sum = sum.checked_add(product)?;
        }
        Some(sum)
    }
}

fn evaluate_atom(atom: Atom, leaf: &mut impl FnMut(Atom) -> Option<i64>) -> Option<i64> {
    let Some((a, b)) = atom.operands() else { return leaf(atom) };
    let (a, b) = (a.evaluate_as_written(leaf)?, b.evaluate_as_written(leaf)?);
    match atom {
        Atom::FloorDiv(..) => division::floor_div(a, b),
        Atom::Mod(..) => division::modulo(a, b),
        Atom::Min(..) => Some(a.min(b)),
        Atom::Max(..) => Some(a.max(b)),
        _ => Some(if a == 1 { b } else { a }),
    }
}
