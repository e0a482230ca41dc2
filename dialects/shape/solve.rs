//! Finds the symbols of a run from the shapes of its arguments.

use super::{Atom, Bindings, Constraint, Dim, Facts, List, Relation};
use crate::{Name, Quoted, Result, bail, ensure};

/// Candidates that are tried one by one, once bisection has narrowed them.
const MOST_CANDIDATES: i64 = 1 << 16;
const LARGEST_SIZE: i64 = 1 << 60;

/// An argument's name, its dims, and the sizes of the array given for it.
pub type Given<'a> = (&'a str, &'a [Dim], &'a [usize]);

impl Bindings {
    /// The symbols that the arguments and the facts determine. It is an error if a dim of an argument stays
    /// open, if sizes contradict each other, or if a fact fails.
    pub fn solve(arguments: &[Given<'_>], facts: &Facts) -> Result<Self> {
        let mut solver = Solver { arguments, clues: Vec::new(), sources: Vec::new(), bindings: Self::default() };
        for (argument, &(name, dims, sizes)) in arguments.iter().enumerate() {
            let (name, rank) = (Quoted(name), dims.len());
            ensure!(
                sizes.len() == rank,
                Input,
                "%{name} has the shape {}, not {rank} dims {}",
                List(sizes),
                List(dims)
            );
            solver.clues.extend(dims.iter().zip(sizes).enumerate().map(|(axis, (&dim, &size))| Clue {
                constraint: Constraint::equal(dim, size),
                place: Some(ArgumentDim { argument, axis }),
            }));
        }
        let known = facts.constraints().cloned().chain(facts.merges());
        solver.clues.extend(known.map(|constraint| Clue { constraint, place: None }));
        while solver.bind_whole_dims() || solver.bind_by_search()? || solver.bind_by_elimination() {}
        // A contradiction says more than a symbol that it left open.
        let (closed, open): (Vec<_>, Vec<_>) = solver.clues.iter().partition(|clue| solver.unknowns(clue).is_empty());
        closed.into_iter().chain(open).try_for_each(|clue| solver.check(clue, facts))?;
        Ok(solver.bindings)
    }
}

struct Clue {
    constraint: Constraint,
    /// None for a fact.
    place: Option<ArgumentDim>,
}

#[derive(Clone, Copy)]
struct ArgumentDim {
    argument: usize,
    axis: usize,
}

struct Solver<'a> {
    arguments: &'a [Given<'a>],
    clues: Vec<Clue>,
    /// The clue that bound each symbol.
    sources: Vec<(Name, usize)>,
    bindings: Bindings,
}

impl Solver<'_> {
    fn bind(&mut self, symbol: Name, value: i64, clue: usize) {
        self.bindings.set_symbol(symbol, value);
        self.sources.push((symbol, clue));
    }

    fn unknowns(&self, clue: &Clue) -> Vec<Name> {
        let mut symbols = clue.constraint.symbols();
        symbols.retain(|symbol| self.bindings.symbol(*symbol).is_none());
        symbols
    }

    /// The left side less the right, with the bound symbols filled in.
    fn difference(&self, clue: &Clue) -> Dim {
        (clue.constraint.left - clue.constraint.right).substitute(&mut |atom| match atom {
            Atom::Symbol(name) => self.bindings.symbol(name).map(Dim::constant),
            _ => None,
        })
    }

    fn bind_whole_dims(&mut self) -> bool {
        let known = self.sources.len();
        for position in 0..self.clues.len() {
            let Constraint { left, relation, right, .. } = self.clues[position].constraint;
            if let (Some(symbol), Relation::Equal, Some(value @ 0..)) =
                (left.as_symbol(), relation, right.as_constant())
                && self.bindings.symbol(symbol).is_none()
            {
                self.bind(symbol, value, position);
            }
        }
        self.sources.len() > known
    }

    /// Binds the symbols for which the clues with no other unknown leave one value.
    fn bind_by_search(&mut self) -> Result<bool> {
        let known = self.sources.len();
        for position in 0..self.clues.len() {
            if let [symbol] = self.unknowns(&self.clues[position])[..]
                && self.clues[position].constraint.relation == Relation::Equal
                && let Some(value) = self.search(symbol, position)?
            {
                self.bind(symbol, value, position);
            }
        }
        Ok(self.sources.len() > known)
    }

    fn search(&self, symbol: Name, position: usize) -> Result<Option<i64>> {
        let clue = &self.clues[position];
        let Some((low, high)) = zeros(self.difference(clue)) else { return Ok(None) };
        if low > high {
            bail!(Input, "{}, which no size {symbol} gives{}", self.describe(clue), self.provenance(clue));
        }
        if low == high || high - low > MOST_CANDIDATES {
            return Ok((low == high).then_some(low));
        }
        let others: Vec<&Clue> = self.clues.iter().filter(|other| self.unknowns(other) == [symbol]).collect();
        let mut trial = self.bindings.clone();
        let mut fitting = (low..=high).filter(|&value| {
            trial.set_symbol(symbol, value);
            others.iter().all(|other| trial.holds(&other.constraint) == Some(true))
        });
        // With none that fits, any candidate lets the final check name the clue that fails.
        Ok(match (fitting.next(), fitting.next()) {
            (only, None) => only.or(Some(low)),
            _ => None,
        })
    }

    /// Solves equations such as `P + S == 9` and `P + 2*S == 13` together.
    fn bind_by_elimination(&mut self) -> bool {
        let mut pivots: Vec<Dim> = Vec::new();
        for position in 0..self.clues.len() {
            let clue = &self.clues[position];
            if clue.constraint.relation != Relation::Equal || self.unknowns(clue).is_empty() {
                continue;
            }
            let row = pivots.iter().fold(self.difference(clue), |row, &pivot| eliminate(row, pivot));
            if row.terms().is_empty() {
                continue;
            }
            pivots.iter_mut().for_each(|pivot| *pivot = eliminate(*pivot, row));
            pivots.push(row);
            for &pivot in &pivots {
                if let ([symbol], Some((low, high))) = (&pivot.symbols()[..], zeros(pivot))
                    && low == high
                {
                    self.bind(*symbol, low, position);
                    return true;
                }
            }
        }
        false
    }

    fn check(&self, clue: &Clue, facts: &Facts) -> Result<()> {
        if self.bindings.holds(&clue.constraint) == Some(true) {
            return Ok(());
        }
        let place = |error: crate::Error| error.context(self.describe(clue));
        let left = self.bindings.evaluate(clue.constraint.left).map_err(place)?;
        self.bindings.evaluate(clue.constraint.right).map_err(place)?;
        match clue.place {
            Some(ArgumentDim { argument, axis }) => {
                let (name, dims, sizes) = self.arguments[argument];
                let (shape, ty, why) =
                    (List(sizes), List(dims), self.provenance(clue) + &facts.merges_into(&[dims[axis]]));
                bail!(Input, "%{} has the shape {shape}, but dim {axis} of {ty} must be {left}{why}", Quoted(name))
            }
            None => bail!(Input, "{}, which fails{}", self.describe(clue), self.provenance(clue)),
        }
    }

    /// As in "dim 0 of %x".
    fn in_words(&self, ArgumentDim { argument, axis }: ArgumentDim) -> String {
        let (name, ..) = self.arguments[argument];
        format!("dim {axis} of %{}", Quoted(name))
    }

    fn describe(&self, clue: &Clue) -> String {
        let Constraint { left, right, .. } = clue.constraint;
        match clue.place {
            Some(place) => format!("{} has the size {right} for {left}", self.in_words(place)),
            None => clue.constraint.demand(),
        }
    }

    /// As in " where B = 2 (dim 0 of %x), S = 7 (the program assumes S == 7)".
    fn provenance(&self, clue: &Clue) -> String {
        let symbols = clue.constraint.symbols();
        let used = self.sources.iter().filter(|(symbol, _)| symbols.contains(symbol));
        let parts = used.map(|&(symbol, source)| {
            let (value, source) = (self.bindings.symbol(symbol).unwrap_or_default(), &self.clues[source]);
            match source.place {
                Some(place) => format!("{symbol} = {value} ({})", self.in_words(place)),
                None => format!("{symbol} = {value} ({})", source.constraint.demand()),
            }
        });
        let parts: Vec<String> = parts.collect();
        if parts.is_empty() { String::new() } else { format!(" where {}", parts.join(", ")) }
    }
}

/// `row`, less the multiple of `pivot` that removes the pivot's first term.
fn eliminate(row: Dim, pivot: Dim) -> Dim {
    let Some(first) = pivot.terms().first() else { return row };
    match row.terms().iter().find(|term| term.atoms == first.atoms) {
        Some(term) => row * first.coefficient - pivot * term.coefficient,
        None => row,
    }
}

/// The first and last size at which a monotonic expression of one symbol is 0; the first is greater if there is none.
fn zeros(dim: Dim) -> Option<(i64, i64)> {
    let rising = [dim, -dim].into_iter().find(|&dim| !dim.terms().is_empty() && rises(dim))?;
    let first_above = |limit: i64| {
        let (mut low, mut high) = (0, LARGEST_SIZE);
        while low < high {
            let middle = low + (high - low) / 2;
            let above = rising.evaluate(&mut |_| Some(middle)).is_none_or(|value| value > limit);
            (low, high) = if above { (low, middle) } else { (middle + 1, high) };
        }
        low
    };
    Some((first_above(-1), first_above(0) - 1))
}

/// Whether the expression never falls as its one symbol grows.
fn rises(dim: Dim) -> bool {
    let atom_rises = |atom: Atom| match atom {
        Atom::Symbol(_) => true,
        Atom::FloorDiv(a, b) => rises(a) && b.as_constant().is_some_and(|b| b > 0),
        Atom::Min(a, b) | Atom::Max(a, b) => rises(a) && rises(b),
        _ => false,
    };
    dim.terms().iter().all(|term| {
        let signs_known = term.atoms.len() == 1 || term.atoms.iter().all(|&atom| Dim::from(atom).is_non_negative());
        term.coefficient > 0 && signs_known && term.atoms.iter().all(|&atom| atom_rises(atom))
    })
}
