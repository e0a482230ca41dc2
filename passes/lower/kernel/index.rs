//! Code for [`Dim`]s, which are the index algebra as well as the sizes.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Atom;
use irc_dialects::shape::Dim;

use super::{KernelBuilder, Operand, Ty, Val};
use crate::lower::launch::Slot;

/// Keeps the builder's loop variables apart from any that a schedule numbers itself.
const FIRST_INDEX: u32 = 1 << 30;

fn has_index(dim: Dim) -> bool {
    dim.mentions(&mut |atom| matches!(atom, Atom::Index(..)))
}

/// An expression as a sum of products, each of a size and of atoms that have loop variables. The last has none.
pub fn summands(dim: Dim) -> Vec<(Dim, Vec<Atom>)> {
    let (mut summands, mut fixed) = (Vec::new(), Dim::from(dim.constant_term()));
    for term in dim.terms() {
        let (varying, sizes): (Vec<Atom>, _) = term.atoms.iter().partition(|&&atom| has_index(atom.into()));
        let size = sizes.into_iter().map(Dim::from).product::<Dim>() * term.coefficient;
        if varying.is_empty() { fixed = fixed + size } else { summands.push((size, varying)) }
    }
    summands.push((fixed, Vec::new()));
    summands
}

impl KernelBuilder {
    /// A new loop variable that stands for `value`, which must lie in `0..extent`. It may be a vector.
    pub fn new_index(&self, value: Val, extent: Dim) -> Dim {
        let index = Dim::index(FIRST_INDEX + self.state.borrow().indices.len() as u32, extent);
        if let Some(Atom::Index(id, _)) = index.as_atom() {
            self.state.borrow_mut().indices.insert(id, value);
        }
        index
    }

    /// The `i64` value of an expression. Parts without a loop variable are worked out by the runtime, before the call.
    pub fn dim(&self, dim: Dim) -> Val {
        if !has_index(dim) {
            return self.size(dim);
        }
        let mut summands = summands(dim);
        let fixed = summands.pop().map_or(Dim::ZERO, |(size, _)| size - dim.constant_term());
        let product = |(size, varying): (Dim, Vec<Atom>)| {
            varying.into_iter().fold(self.size(size), |product, atom| self.mul(product, self.atom(atom)))
        };
        let mut terms: Vec<Val> = summands.into_iter().map(product).collect();
        // Outermost first, so that partial sums are hoisted; the constant last, so that it folds into an address.
        terms.sort_by_key(|&term| (term.lanes(), self.state.borrow().depth(term)));
        self.add(terms.into_iter().fold(self.size(fixed), |sum, term| self.add(sum, term)), dim.constant_term())
    }

    /// A size that is passed at run time even if it is a constant, so that kernels which differ only in it are equal.
    pub fn argument(&self, size: Dim) -> Val {
        self.slot(Slot::Size(size), Ty::INDEX)
    }

    /// An invalid size ends up in the frame, where [`Launch::is_valid`](crate::lower::launch::Launch::is_valid) finds it.
    pub(super) fn size(&self, size: Dim) -> Val {
        size.as_constant().map_or_else(|| self.argument(size), |value| self.index(value))
    }

    /// Divides an index that is at most `bound`. A GPU takes a quarter of the instructions where 32 bits will do.
    pub fn divide_within(&self, bound: Dim, operands: [impl Operand; 2], divide: fn(&Self, Val, Val) -> Val) -> Val {
        let [a, b] = operands.map(|operand| operand.value(self, ElementType::I64));
        let is_small = |divisor: i64| u32::try_from(divisor).is_ok();
        if !self.capabilities.is_gpu
            || !self.as_integer(b).is_some_and(is_small)
            || !bound.is_at_most(i64::from(i32::MAX).into())
        {
            return divide(self, a, b);
        }
        self.cast(divide(self, self.cast(a, ElementType::U32), self.cast(b, ElementType::U32)), ElementType::I64)
    }

    fn atom(&self, atom: Atom) -> Val {
        let is_natural = |a: Dim, b: Dim| a.is_non_negative() && b.is_non_negative();
        match atom {
            Atom::Index(id, _) => *self.state.borrow().indices.get(&id).expect("a loop variable has no value"),
            Atom::FloorDiv(a, b) if is_natural(a, b) => self.divide_within(a, [a, b], Self::div_index),
            Atom::Mod(a, b) if is_natural(a, b) => self.divide_within(a, [a, b], Self::rem_index),
            Atom::FloorDiv(a, b) => self.floor_div(a, b),
            Atom::Mod(a, b) => self.floor_mod(a, b),
            Atom::Min(a, b) => self.min(a, b),
            Atom::Max(a, b) => self.max(a, b),
            Atom::Bcast(a, b) => self.select(self.equal(a, self.integer(1, ElementType::I64)), b, a),
            _ => self.size(atom.into()),
        }
    }
}
