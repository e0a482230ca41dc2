//! The checks and index patterns that the descriptions share.

use crate::ir::{Access, Description, ElementType, Index, OpView, Outside, Type};
use crate::shape::{Dim, Facts, Shape};
use crate::{Result, ensure};

/// The element types that an operation accepts.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Any,
    Numbers,
    Floats,
    Integers,
    /// Integers and `bool`.
    Bits,
}

impl Domain {
    /// The element type that all these operands have.
    pub(super) fn common(self, operands: &[&Type]) -> Result<ElementType> {
        let element = operands[0].element;
        for other in operands {
            let same = other.element == element;
            ensure!(same, Invalid, "the element types {element} and {} differ; cast one operand", other.element);
        }
        let (fits, wanted) = match self {
            Self::Any => (true, ""),
            Self::Numbers => (element != ElementType::Bool, "numbers"),
            Self::Floats => (element.is_float(), "floats"),
            Self::Integers => (element.is_integer(), "integers"),
            Self::Bits => (!element.is_float(), "integers or bool"),
        };
        ensure!(fits, Invalid, "expected {wanted}, not {element}");
        Ok(element)
    }
}

/// What two sizes broadcast to, in the shortest form that the facts allow.
pub(super) fn broadcast_dim(a: Dim, b: Dim, facts: &Facts) -> Dim {
    if a == b || b == Dim::ONE { a } else { facts.simplify(a.bcast(b)) }
}

/// What shapes broadcast to. [`broadcasting_access`] requires that they can.
pub(super) fn broadcast_shape<'a>(shapes: impl IntoIterator<Item = &'a [Dim]>, facts: &Facts) -> Shape {
    let mut all = Shape::new();
    for shape in shapes {
        all.insert_many(0, std::iter::repeat_n(Dim::ONE, shape.len().saturating_sub(all.len())));
        for (full, &size) in all.iter_mut().rev().zip(shape.iter().rev()) {
            *full = broadcast_dim(*full, size, facts);
        }
    }
    all
}

/// Reads `shape` at the last of the first `rank` factors.
fn broadcasting_access(nest: &mut Description, shape: &[Dim], rank: usize, facts: &Facts) -> Access {
    shape.iter().zip(rank - shape.len()..).map(|(&size, factor)| nest.broadcasting(size, factor, facts)).collect()
}

/// A nest over `shape`, to which every operand is broadcast.
pub(super) fn broadcast_operands(op: &OpView<'_>, element: ElementType, shape: &[Dim]) -> Description {
    let mut nest = Description::over(element, shape);
    nest.operands =
        op.operands.iter().map(|ty| broadcasting_access(&mut nest, &ty.shape, shape.len(), op.facts)).collect();
    nest
}

/// Reads a dim of `size` from `offset` on as one factor runs. Reading all of it is a plain index.
pub(super) fn shifted(nest: &Description, factor: usize, size: Dim, offset: Dim, outside: Outside) -> Index {
    if offset == Dim::ZERO && nest.factors[factor].size == size {
        Index::factor(factor)
    } else {
        Index::window(&[(factor, Dim::ONE)], offset, outside)
    }
}
