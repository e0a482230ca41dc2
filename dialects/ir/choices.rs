//! What completion chose beyond the layouts of values. A function keeps only the choices that those do not imply.
//!
//! A choice never changes what is computed. Whether one fits its operation is for sharding to check, each time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Reducer, Type, Value};
use crate::Name;
use crate::dist::{Axis, Layout};
use crate::shape::{Dim, Shape};

/// A part of an operation: one of a composite's insides, one value that control flow carries, or all of a primitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemberName {
    pub position: usize,
    pub operation: Name,
}

/// How the loops of a primitive are split.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopSplit {
    pub sizes: Shape,
    /// Has a dim for each loop, and is never partial.
    pub layout: Arc<Layout>,
    pub partial_operands: Vec<PartialOperands>,
}

/// Operands that are read as terms along an axis, so that the result is a term too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartialOperands {
    pub reducer: Reducer,
    pub axis: Axis,
    pub operands: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    /// How a member of the operation is split.
    Split(MemberName, LoopSplit),
    /// The layout through which a member's result reaches the users that need data moved.
    ShareMember(MemberName, Type),
    /// The same for the value itself.
    Share(Type),
}

impl Choice {
    #[must_use]
    pub fn map_dims(&self, change: impl Fn(Dim) -> Dim) -> Self {
        match self {
            Self::Split(member, split) => {
                let sizes: Shape = split.sizes.iter().map(|&size| change(size)).collect();
                let layout = split.layout.map_dims(change).over(&sizes);
                Self::Split(*member, LoopSplit { sizes, layout, partial_operands: split.partial_operands.clone() })
            }
            Self::ShareMember(member, ty) => Self::ShareMember(*member, ty.map_dims(change)),
            Self::Share(ty) => Self::Share(ty.map_dims(change)),
        }
    }
}

/// The choices of a function, by value. Those about an operation are kept under its first result.
#[derive(Clone, Debug, Default)]
pub struct Choices(FxHashMap<Value, Vec<Choice>>);

impl Choices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, value: Value) -> &[Choice] {
        self.0.get(&value).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, value: Value, choice: Choice) {
        self.0.entry(value).or_default().push(choice);
    }
}
