//! The shape dialect: dims as integer expressions, constraints between them, and their values in a run.

mod bindings;
mod constraint;
mod dim;
mod display;
mod division;
mod extremum;
mod facts;
mod prove;
mod sample;
mod solve;

pub use bindings::Bindings;
pub use constraint::{Constraint, Relation};
pub use dim::{Atom, Dim, Term};
pub use display::List;
pub use facts::Facts;
pub use solve::Given;

/// The dims of a tensor, major first.
pub type Shape = smallvec::SmallVec<[Dim; 4]>;

#[cfg(test)]
mod tests;
