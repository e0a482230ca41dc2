//! Dims as values of MLIR's type `index`.

use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Name, Result, bail, ensure};

use super::Writer;
use super::tensors::Tensor;

impl Writer<'_> {
    /// Writes a region, whose values are forgotten after it.
    pub(super) fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.indices.push(Default::default());
        let result = write(self);
        self.indices.pop();
        result
    }

    pub(super) fn bind(&mut self, dim: Dim, name: String) {
        self.indices.last_mut().expect("a function is open").insert(dim, name);
    }

    /// Binds symbols to the dims of tensors that they are.
    pub(super) fn bind_symbols(&mut self, symbols: &[Name], tensors: &[Tensor]) -> Result<()> {
        for symbol in symbols.iter().map(|&symbol| Dim::from(Atom::Symbol(symbol))) {
            let place =
                tensors.iter().find_map(|tensor| Some((tensor, tensor.shape.iter().position(|&dim| dim == symbol)?)));
            if let Some((tensor, dim)) = place {
                let size = self.dim_of(tensor, dim)?;
                self.bind(symbol, size);
            }
        }
        Ok(())
    }

    pub(super) fn dim_of(&mut self, tensor: &Tensor, dim: usize) -> Result<String> {
        let dim = self.index(dim.into())?;
        Ok(self.lines.define(format_args!("tensor.dim {}, {dim} : {}", tensor.name, tensor.ty())))
    }

    pub(super) fn on_indices(&mut self, operation: &str, a: &str, b: &str) -> String {
        self.lines.define(format_args!("arith.{operation} {a}, {b} : index"))
    }

    pub(super) fn compare_indices(&mut self, predicate: &str, a: &str, b: &str) -> String {
        self.lines.define(format_args!("arith.cmpi {predicate}, {a}, {b} : index"))
    }

    pub(super) fn select_index(&mut self, condition: &str, a: &str, b: &str) -> String {
        self.lines.define(format_args!("arith.select {condition}, {a}, {b} : index"))
    }

    pub(super) fn index(&mut self, dim: Dim) -> Result<String> {
        if let Some(known) = self.indices.iter().rev().find_map(|scope| scope.get(&dim)) {
            return Ok(known.clone());
        }
        ensure!(dim.is_valid(), Unsupported, "a position is too long an expression of the sizes");
        let name = match (dim.as_constant(), dim.as_atom()) {
            (Some(value), _) => self.lines.define(format_args!("arith.constant {value} : index")),
            (_, Some(atom)) => self.atom(atom)?,
            _ => self.polynomial(dim)?,
        };
        self.bind(dim, name.clone());
        Ok(name)
    }

    pub(super) fn all_indices(&mut self, dims: impl IntoIterator<Item = Dim>) -> Result<Vec<String>> {
        dims.into_iter().map(|dim| self.index(dim)).collect()
    }

    fn polynomial(&mut self, dim: Dim) -> Result<String> {
        let mut terms = Vec::new();
        for term in dim.terms() {
            let coefficient = Some(Dim::from(term.coefficient)).filter(|&coefficient| coefficient != Dim::ONE);
            let factors = self.all_indices(term.atoms.iter().map(|&atom| atom.into()).chain(coefficient))?;
            terms.extend(factors.into_iter().reduce(|a, b| self.on_indices("muli", &a, &b)));
        }
        if dim.constant_term() != 0 {
            terms.push(self.index(dim.constant_term().into())?);
        }
        Ok(terms.into_iter().reduce(|a, b| self.on_indices("addi", &a, &b)).expect("a sum has terms"))
    }

    fn atom(&mut self, atom: Atom) -> Result<String> {
        let (left, right) = match (atom, atom.operands()) {
            (Atom::Named(named), _) => return self.atom(named.definition()),
            // The loops of `scf` bind their variables, so this is one of a `linalg.generic`.
            (Atom::Index(factor, _), _) => return Ok(self.lines.define(format_args!("linalg.index {factor} : index"))),
            (_, Some(operands)) => operands,
            _ => bail!(Invalid, "nothing gives {} a value here", Dim::from(atom)),
        };
        let (a, b) = (self.index(left)?, self.index(right)?);
        let is_natural = left.is_non_negative() && right.is_non_negative();
        Ok(match atom {
            Atom::FloorDiv(..) => self.on_indices(if is_natural { "divui" } else { "floordivsi" }, &a, &b),
            Atom::Mod(..) if is_natural => self.on_indices("remui", &a, &b),
            Atom::Mod(..) => {
                let quotient = self.on_indices("floordivsi", &a, &b);
                let multiple = self.on_indices("muli", &quotient, &b);
                self.on_indices("subi", &a, &multiple)
            }
            Atom::Min(..) => self.on_indices("minsi", &a, &b),
            Atom::Max(..) => self.on_indices("maxsi", &a, &b),
            _ => {
                let stretches = self.index(Dim::ONE).map(|one| self.compare_indices("eq", &a, &one))?;
                self.select_index(&stretches, &b, &a)
            }
        })
    }
}
