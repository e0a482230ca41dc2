//! How dims are written.

use std::fmt::{self, Display};

use super::{Atom, Dim, Term};

/// Writes items as `[a, b, c]`.
pub struct List<'a, T>(pub &'a [T]);

impl<T: Display> Display for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (position, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if position == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}

impl Dim {
    /// The expression, in parentheses unless it is a name, a call or a number that is not negative.
    pub(crate) fn enclosed(self) -> impl Display {
        fmt::from_fn(move |f| {
            let simple = self.as_constant().is_some_and(|value| value >= 0)
                || self.as_atom().is_some_and(|atom| !matches!(atom, Atom::FloorDiv(..)));
            if simple { write!(f, "{self}") } else { write!(f, "({self})") }
        })
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Symbol(name) => write!(f, "{name}"),
            Self::Named(named) => write!(f, "{}", named.name()),
            Self::Coord(axis, _) => write!(f, "coord({axis})"),
            Self::Index(id, _) => write!(f, "i{id}"),
            Self::FloorDiv(a, b) => write!(f, "{} // {}", a.enclosed(), b.enclosed()),
            Self::Mod(a, b) => write!(f, "mod({a}, {b})"),
            Self::Min(a, b) => write!(f, "min({a}, {b})"),
            Self::Max(a, b) => write!(f, "max({a}, {b})"),
            Self::Bcast(a, b) => write!(f, "bcast({a}, {b})"),
        }
    }
}

/// Writes a term without its sign. A leading minus would bind to a quotient's dividend.
fn write_magnitude(f: &mut fmt::Formatter<'_>, term: &Term, after_unary_minus: bool) -> fmt::Result {
    let magnitude = term.coefficient.unsigned_abs();
    if let ([atom], 1, false) = (&term.atoms[..], magnitude, after_unary_minus) {
        return write!(f, "{atom}");
    }
    let mut separator = "";
    if magnitude != 1 || term.atoms.is_empty() {
        write!(f, "{magnitude}")?;
        separator = "*";
    }
    for &atom in &term.atoms {
        write!(f, "{separator}{}", Dim::from(atom).enclosed())?;
        separator = "*";
    }
    Ok(())
}

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_valid() {
            return f.write_str("<invalid>");
        }
        if let Some(value) = self.as_constant() {
            return write!(f, "{value}");
        }
        let mut terms = self.all_terms();
        if let Some(first_positive) = terms.iter().position(|term| term.coefficient > 0) {
            terms[..=first_positive].rotate_right(1);
        }
        for (position, term) in terms.iter().enumerate() {
            let sign = match (position, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            };
            f.write_str(sign)?;
            write_magnitude(f, term, sign == "-")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
