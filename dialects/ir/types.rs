//! Tensor types.

use std::fmt;
use std::sync::Arc;

use super::ElementType;
use crate::dist::{DimLayout, Layout};
use crate::shape::{Dim, List, Shape};

/// An element type, symbolic dims and, optionally, a layout over a mesh.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Type {
    /// The type of each element.
    pub element: ElementType,
    /// The dims, major first.
    pub shape: Shape,
    pub(crate) dist: Option<Arc<Layout>>,
}

impl Type {
    /// The most dims that a tensor may have.
    pub const MAX_RANK: usize = 32;

    /// A type with no layout.
    pub fn new(element: ElementType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Self {
        Self { element, shape: shape.into_iter().map(Into::into).collect(), dist: None }
    }

    /// The type of a tensor with no dims.
    pub fn scalar(element: ElementType) -> Self {
        Self { element, shape: Shape::new(), dist: None }
    }

    /// The number of dims.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        self.shape.iter().product()
    }

    /// The size of the whole tensor.
    pub fn bytes(&self) -> Dim {
        self.count() * self.element.bytes()
    }

    /// The type with another layout, or with none.
    #[must_use]
    pub(crate) fn with_dist(&self, dist: Option<Arc<Layout>>) -> Self {
        Self { element: self.element, shape: self.shape.clone(), dist: dist.map(|layout| layout.over(&self.shape)) }
    }

    /// Every size, those in its layout too.
    pub(crate) fn dims(&self) -> impl Iterator<Item = Dim> {
        let parts = self.dist.iter().flat_map(|layout| &layout.dims).flat_map(DimLayout::parts);
        self.shape.iter().copied().chain(parts.map(|part| part.size))
    }

    /// The type with every size changed, those in its layout too.
    #[must_use]
    pub(crate) fn map_dims(&self, mut change: impl FnMut(Dim) -> Dim) -> Self {
        let shape: Shape = self.shape.iter().map(|&dim| change(dim)).collect();
        let dist = self.dist.as_ref().map(|layout| layout.map_dims(change).over(&shape));
        Self { element: self.element, shape, dist }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.dist {
            None => write!(f, "{}{}", self.element, List(&self.shape)),
            Some(layout) => write!(f, "{}{}", self.element, layout.display(&self.shape)),
        }
    }
}
