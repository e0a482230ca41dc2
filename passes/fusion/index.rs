//! Index transforms: from a position in one tensor to positions in its neighbours, in both directions.

use irc_dialects::Name;
use irc_dialects::internal::*;
use irc_dialects::ir::{Description, Factor, Index, Outside};
use irc_dialects::shape::{Atom, Dim, Shape};
use smallvec::SmallVec;

use crate::unknown;

/// Where each factor stands, for those that an index determines.
pub type KnownFactors = SmallVec<[Option<Dim>; 6]>;

/// The positions along dims of these sizes, major first, that have the row-major number `flat`.
pub fn digits(mut flat: Dim, sizes: &[Dim]) -> Shape {
    let mut positions = Shape::from_elem(Dim::ZERO, sizes.len());
    if sizes.contains(&Dim::ZERO) {
        return positions;
    }
    for (dim, &size) in sizes.iter().enumerate().rev() {
        let is_major = sizes[..dim].iter().all(|&size| size == Dim::ONE);
        (positions[dim], flat) = if is_major { (flat, Dim::ZERO) } else { (flat.modulo(size), flat.floor_div(size)) };
    }
    positions
}

/// The row-major number of a position.
pub fn flatten(index: &[Dim], sizes: &[Dim]) -> Dim {
    index.iter().zip(sizes).fold(Dim::ZERO, |flat, (&position, &size)| flat * size + position)
}

/// One loop variable for each size, numbered from 0.
pub fn variables(sizes: &[Dim]) -> Shape {
    sizes.iter().enumerate().map(|(id, &size)| Dim::index(id as u32, size)).collect()
}

/// An expression over [`variables`], with these positions in their place.
pub fn placed_at(dim: Dim, positions: &[Dim]) -> Dim {
    dim.substitute(&mut |atom| match atom {
        Atom::Index(id, _) => positions.get(id as usize).copied(),
        _ => None,
    })
}

/// Whether the expression depends on the one of [`variables`] that has this number.
pub fn depends_on(dim: Dim, variable: usize) -> bool {
    dim.mentions(&mut |atom| matches!(atom, Atom::Index(id, _) if id as usize == variable))
}

/// How far `offset` moves for each step of a loop variable, if that is always the same.
pub fn stride(offset: Dim, variable: usize) -> Option<Dim> {
    let is_it = |atom: &Atom| matches!(atom, Atom::Index(id, _) if *id as usize == variable);
    let mut stride = Dim::ZERO;
    for term in offset.terms() {
        let others = || term.atoms.iter().filter(|atom| !is_it(atom)).map(|&atom| Dim::from(atom));
        if term.atoms.iter().any(|atom| atom.operands().is_some() && depends_on((*atom).into(), variable)) {
            return None;
        }
        match term.atoms.iter().filter(|atom| is_it(atom)).count() {
            0 => {}
            1 => stride = stride + others().product::<Dim>() * term.coefficient,
            _ => return None,
        }
    }
    Some(stride)
}

/// How far an offset moves for the first step along an axis, at typical sizes.
pub fn first_step(offset: Dim, axis: usize) -> i64 {
    estimate(offset, |symbol| {
        let at = |position: i64| {
            offset.evaluate(&mut |atom| match atom {
                Atom::Index(id, _) if id as usize == axis => Some(position),
                Atom::Symbol(name) => Some(symbol(name)),
                _ => Some(0),
            })
        };
        Some(at(1)?.saturating_sub(at(0)?).saturating_abs())
    })
}

/// A size for comparing with others, taking every symbol to be moderately large.
pub fn typical(size: Dim) -> i64 {
    estimate(size, |symbol| {
        size.evaluate(&mut |atom| Some(if let Atom::Symbol(name) = atom { symbol(name) } else { 0 }))
    })
}

/// Measures `dim` at typical values of its symbols. One that is taken from others is the smaller, so that a length such
/// as `end - start` is not 0.
fn estimate(dim: Dim, measure: impl Fn(&dyn Fn(Name) -> i64) -> Option<i64>) -> i64 {
    const USUAL: i64 = 128;
    const SUBTRACTED: i64 = 32;
    let Some(mut best) = measure(&|_| USUAL) else { return i64::MAX };
    if !subtracts(dim) {
        return best;
    }
    let mut smaller = Vec::new();
    for symbol in dim.symbols() {
        smaller.push(symbol);
        match measure(&|name| if smaller.contains(&name) { SUBTRACTED } else { USUAL }) {
            Some(greater) if greater > best => best = greater,
            _ => drop(smaller.pop()),
        }
    }
    best
}

/// Whether a term that is not constant is taken away, at any depth.
fn subtracts(dim: Dim) -> bool {
    let within = |atom: &Atom| {
        matches!(atom, Atom::Named(_)) || atom.operands().is_some_and(|(a, b)| subtracts(a) || subtracts(b))
    };
    dim.terms().iter().any(|term| term.coefficient < 0 || term.atoms.iter().any(within))
}

/// The factors' positions at which `access` names the element at `index`. None unless the access reaches every element,
/// each for just one position of the factors that it uses.
pub fn invert(access: &[Index], shape: &[Dim], factors: &[Factor], index: &[Dim]) -> Option<KnownFactors> {
    let mut at: KnownFactors = factors.iter().map(|factor| (factor.size == Dim::ONE).then_some(Dim::ZERO)).collect();
    let mut spread = |ids: &[usize], flat: Dim| {
        let sizes: Shape = ids.iter().map(|&id| factors[id].size).collect();
        let mut positions = ids.iter().zip(digits(flat, &sizes));
        positions.all(|(&id, digit)| at[id].replace(digit).is_none() || factors[id].size == Dim::ONE).then_some(())
    };
    for (dim, (&size, &position)) in shape.iter().zip(index).enumerate() {
        match &access[dim] {
            Index::Product(ids) => spread(ids, position)?,
            Index::Digit { factors: ids, .. } => {
                let part = |(other, &position): (&Index, &Dim)| match other {
                    Index::Digit { factors, stride, .. } if factors == ids => Some(position * *stride),
                    _ => None,
                };
                if access[..dim].iter().zip(index).find_map(part).is_none() {
                    spread(ids, access.iter().zip(index).filter_map(part).sum())?;
                }
            }
            Index::Window(window) => match window.steps[..] {
                [(id, Dim::ONE)] if factors[id].size == size && window.offset == Dim::ZERO => spread(&[id], position)?,
                [(id, Dim::ONE)] if factors[id].size == size && window.outside == Outside::Wraps => {
                    spread(&[id], (position - window.offset).modulo(size))?;
                }
                _ => return None,
            },
            Index::Stretch(_) | Index::Data(_) => return None,
            other => unknown(other),
        }
    }
    Some(at)
}

/// Where the factors stand for an element of the result. Those that the result does not have stand at 0.
pub fn factors_at(description: &Description, index: &[Dim]) -> Shape {
    let mut at = Shape::from_elem(Dim::ZERO, description.factors.len());
    for (dim, &flat) in description.result.iter().zip(index) {
        let ids = dim.factors();
        let sizes: Shape = ids.iter().map(|&id| description.factors[id].size).collect();
        ids.iter().zip(digits(flat, &sizes)).for_each(|(&id, digit)| at[id] = digit);
    }
    at
}

/// The element that an access names. A position that is read from data counts as 0.
pub fn follow(access: &[Index], shape: &[Dim], factors: &[Factor], at: &[Dim]) -> Shape {
    let position = |(dim, &size): (&Index, &Dim)| match dim {
        Index::Product(ids) if ids.len() == 1 => at[ids[0]],
        _ => dim.position(size, factors, at).unwrap_or(Dim::ZERO),
    };
    access.iter().zip(shape).map(position).collect()
}

/// Whether some positions of the factors read nothing, or read where the data say.
pub fn is_conditional(access: &[Index]) -> bool {
    access.iter().any(|dim| match dim {
        Index::Window(window) => window.outside == Outside::Absent,
        other => matches!(other, Index::Data(_)),
    })
}

/// Whether a dim is read through windows that overlap.
pub fn slides(dim: &Index) -> bool {
    matches!(dim, Index::Window(window) if window.steps.len() > 1)
}
