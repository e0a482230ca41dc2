//! Statements about dims, and where they come from.

use std::fmt;
use std::sync::Arc;

use super::Dim;
use crate::Name;

/// How a constraint's left side stands to its right side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    /// The left size is 1 or the right size, so it broadcasts to it.
    Stretches,
}

impl Relation {
    pub fn holds(self, left: i64, right: i64) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::AtMost => left <= right,
            Self::AtLeast => left >= right,
            Self::Stretches => left == 1 || left == right,
        }
    }
}

/// Something that the sizes of every run must satisfy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    pub left: Dim,
    pub relation: Relation,
    pub right: Dim,
    /// What asks for it, such as "matmul %y". None for a user's own `assume`.
    pub origin: Option<Arc<str>>,
}

impl Constraint {
    pub fn new(left: impl Into<Dim>, relation: Relation, right: impl Into<Dim>) -> Self {
        Self { left: left.into(), relation, right: right.into(), origin: None }
    }

    pub fn equal(left: impl Into<Dim>, right: impl Into<Dim>) -> Self {
        Self::new(left, Relation::Equal, right)
    }

    pub fn at_most(left: impl Into<Dim>, right: impl Into<Dim>) -> Self {
        Self::new(left, Relation::AtMost, right)
    }

    #[must_use]
    pub fn asked_by(self, origin: impl Into<Arc<str>>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }

    #[must_use]
    pub fn map_dims(&self, mut change: impl FnMut(Dim) -> Dim) -> Self {
        Self { left: change(self.left), right: change(self.right), ..self.clone() }
    }

    /// The symbols of both sides, each once.
    pub fn symbols(&self) -> Vec<Name> {
        let mut symbols = self.left.symbols().into_vec();
        symbols.extend(self.right.symbols().into_iter().filter(|symbol| !self.left.symbols().contains(symbol)));
        symbols
    }

    /// Who asks for what, as in "matmul %y needs K == 3".
    pub fn demand(&self) -> String {
        match &self.origin {
            Some(origin) => format!("{origin} needs {self}"),
            None => format!("the program assumes {self}"),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { left, right, .. } = self;
        match self.relation {
            Relation::Equal => write!(f, "{left} == {right}"),
            Relation::NotEqual => write!(f, "{left} != {right}"),
            Relation::AtMost => write!(f, "{left} <= {right}"),
            Relation::AtLeast => write!(f, "{left} >= {right}"),
            Relation::Stretches => write!(f, "{left} in [1, {right}]"),
        }
    }
}
