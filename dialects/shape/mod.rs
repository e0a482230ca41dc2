//! The shape dialect: dims as integer expressions, constraints between them, and their values in a run.

mod bindings;
mod constraint;
mod dim;
mod display;
mod division;
mod extremum;
mod facts;
mod known;
mod memo;
mod named;
mod prove;
mod sample;
mod solve;
mod trial;
mod typical;

pub use bindings::Bindings;
pub use constraint::{Constraint, Relation};
pub use dim::{Atom, Dim, Term};
pub use display::List;
pub use facts::Facts;
pub use named::Named;
pub use solve::Given;
pub use typical::Typical;

/// The dims of a tensor, major first.
pub type Shape = smallvec::SmallVec<[Dim; 4]>;

#[cfg(test)]
mod tests;
