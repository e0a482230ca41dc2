//! Layouts: how a tensor is spread over a mesh.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::parts::{canonical, keeping};
use super::{Axes, Axis, Mesh, Part, Parts};
use crate::ir::{ElementType, Reducer, Type};
use crate::shape::{Dim, Facts, List, Shape};
use crate::{Result, ensure};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DimLayout {
    /// `@?`: completion chooses.
    Open,
    /// The dim's factors, major first. A dim that is not split has none.
    Parts(Parts),
}

impl DimLayout {
    /// The dim's factors; none if it is open or not split.
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Open => &[],
            Self::Parts(parts) => parts,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub mesh: Mesh,
    pub dims: Vec<DimLayout>,
    /// The axes along which each rank holds a term still to be reduced.
    pub partial: Vec<(Reducer, Axis)>,
}

impl Layout {
    /// A layout as a user wrote it, in canonical form.
    pub fn new(mesh: Mesh, mut dims: Vec<DimLayout>, mut partial: Vec<(Reducer, Axis)>) -> Self {
        for dim in &mut dims {
            if let DimLayout::Parts(parts) = dim {
                *parts = canonical(mesh, std::mem::take(parts));
            }
        }
        partial.sort_unstable();
        Self { mesh, dims, partial }
    }

    /// The whole tensor on every rank.
    pub fn replicated(mesh: Mesh, rank: usize) -> Self {
        Self { mesh, dims: vec![DimLayout::Parts(Parts::new()); rank], partial: Vec::new() }
    }

    /// The axes that cut some dim, in the order of the dims.
    pub fn split_axes(&self) -> Axes {
        self.dims.iter().flat_map(DimLayout::parts).flat_map(|part| part.axes.iter().copied()).collect()
    }

    pub fn partial_axes(&self) -> Axes {
        self.partial.iter().map(|&(_, axis)| axis).collect()
    }

    pub fn uses(&self, axis: Axis) -> bool {
        self.split_axes().contains(&axis) || self.partial_axes().contains(&axis)
    }

    /// The reduction that is pending along an axis.
    pub fn reducer_along(&self, axis: Axis) -> Option<Reducer> {
        self.partial.iter().find(|&&(_, along)| along == axis).map(|&(reducer, _)| reducer)
    }

    /// Whether no dim is left to completion.
    pub fn is_closed(&self) -> bool {
        !self.dims.contains(&DimLayout::Open)
    }

    pub fn is_replicated(&self) -> bool {
        self.partial.is_empty() && self.dims.iter().all(|dim| dim.parts().is_empty())
    }

    /// The layout with its dims cut by only some of their axes.
    #[must_use]
    pub fn split_only_by(&self, keeps: impl Fn(Axis) -> bool) -> Self {
        let dims = self.dims.iter().map(|dim| DimLayout::Parts(keeping(dim.parts(), self.mesh, &keeps)));
        Self { dims: dims.collect(), partial: self.partial.clone(), mesh: self.mesh }
    }

    /// The layout on a mesh that has at least its axes, in the same places.
    #[must_use]
    pub fn on(&self, mesh: Mesh) -> Self {
        Self { mesh, ..self.clone() }
    }

    /// The layout in which an axis neither cuts a dim nor holds terms.
    #[must_use]
    pub fn without(&self, axis: Axis) -> Self {
        let partial = self.partial.iter().copied().filter(|&(_, along)| along != axis);
        self.split_only_by(|other| other != axis).with_partial(partial.collect())
    }

    #[must_use]
    pub fn with_partial(&self, partial: Vec<(Reducer, Axis)>) -> Self {
        Self::new(self.mesh, self.dims.clone(), partial)
    }

    /// The shape of one rank's block of a tensor, in terms of its coordinates.
    fn local_shape(&self, shape: &[Dim], facts: &Facts) -> Shape {
        self.block_shape(shape, |part| facts.simplify(part.block(self.mesh, facts).1))
    }

    /// The shape of a block that is short in no dim.
    pub fn full_block_shape(&self, shape: &[Dim]) -> Shape {
        self.block_shape(shape, |part| part.full_block(self.mesh))
    }

    fn block_shape(&self, shape: &[Dim], length: impl Fn(&Part) -> Dim) -> Shape {
        let size = |(dim, &size): (&DimLayout, &Dim)| match dim.parts() {
            [] => size,
            parts => parts.iter().map(&length).product(),
        };
        self.dims.iter().zip(shape).map(size).collect()
    }

    #[must_use]
    pub fn map_dims(self: &Arc<Self>, mut change: impl FnMut(Dim) -> Dim) -> Arc<Self> {
        if self.dims.iter().flat_map(DimLayout::parts).all(|part| change(part.size) == part.size) {
            return self.clone();
        }
        let mut dims = self.dims.clone();
        for dim in &mut dims {
            if let DimLayout::Parts(parts) = dim {
                parts.iter_mut().for_each(|part| part.size = change(part.size));
            }
        }
        Arc::new(Self::new(self.mesh, dims, self.partial.clone()))
    }

    /// The layout with the size of each lone factor written as its dim is, so that equal layouts are one value.
    #[must_use]
    pub fn over(mut self: Arc<Self>, shape: &[Dim]) -> Arc<Self> {
        for (at, &size) in shape.iter().enumerate().take(self.dims.len()) {
            if let [only] = self.dims[at].parts()
                && only.size != size
            {
                let only = Part { size, axes: only.axes.clone() };
                Arc::make_mut(&mut self).dims[at] = DimLayout::Parts([only].into());
            }
        }
        self
    }

    /// An error unless the layout fits the type.
    pub fn validate(&self, ty: &Type, facts: &Facts) -> Result<()> {
        self.validate_over(&ty.shape, facts)
    }

    /// An error unless the layout fits these sizes.
    pub fn validate_over(&self, shape: &[Dim], facts: &Facts) -> Result<()> {
        ensure!(
            self.dims.len() == shape.len(),
            Invalid,
            "the layout has {} dims, not {}",
            self.dims.len(),
            shape.len()
        );
        let mut used: Vec<Axis> = self.partial.iter().map(|&(_, axis)| axis).collect();
        for (dim, &size) in self.dims.iter().zip(shape) {
            let DimLayout::Parts(parts) = dim else { continue };
            for Part { size, .. } in parts {
                ensure!(size.as_constant().is_none_or(|size| size >= 0), Invalid, "a factor cannot be {size}");
            }
            let product = facts.simplify(parts.iter().map(|part| part.size).product());
            ensure!(parts.is_empty() || facts.equal(product, size), Invalid, "the factors make {product}, not {size}");
            used.extend(parts.iter().flat_map(|part| &part.axes));
        }
        for (at, axis) in used.iter().enumerate() {
            ensure!(
                !used[..at].contains(axis),
                Invalid,
                "the mesh axis `{}` is used twice",
                self.mesh.axis_name(*axis)
            );
        }
        Ok(())
    }

    /// All of a type but its element type.
    pub fn display<'a>(&'a self, shape: &'a [Dim]) -> impl Display + 'a {
        let names = |axes: &[Axis]| axes.iter().map(|&axis| self.mesh.axis_name(axis).as_str()).collect::<Vec<_>>();
        let part = move |part: &Part| match &names(&part.axes)[..] {
            [] => part.size.to_string(),
            [axis] => format!("{}@{axis}", part.size.enclosed()),
            axes => format!("{}@({})", part.size.enclosed(), axes.join(", ")),
        };
        fmt::from_fn(move |f| {
            let dims = self.dims.iter().zip(shape).map(|(dim, size)| match dim {
                DimLayout::Open => format!("{}@?", size.enclosed()),
                DimLayout::Parts(parts) => match &parts[..] {
                    [] => size.to_string(),
                    [only] => part(only),
                    _ => format!("{{{}}}", parts.iter().map(part).collect::<Vec<_>>().join(", ")),
                },
            });
            write!(f, "{} on {}", List(&dims.collect::<Vec<_>>()), self.mesh.reference())?;
            for run in self.partial.chunk_by(|a, b| a.0 == b.0) {
                let axes: Vec<Axis> = run.iter().map(|&(_, axis)| axis).collect();
                write!(f, " partial {}({})", run[0].0.name(), names(&axes).join(", "))?;
            }
            Ok(())
        })
    }
}

impl Type {
    /// The layout of a type that is known to have one.
    pub(super) fn layout(&self) -> &Layout {
        self.dist.as_deref().expect("the types of a transfer have layouts")
    }

    /// The element type in which ranks hold this value. One term of a sum or product can overflow `f16` where the whole
    /// does not, so such terms are `f32`. `bf16` has the range of `f32` already.
    pub(crate) fn held_element(&self) -> ElementType {
        let has_terms = |layout: &Layout| {
            let grows = |reducer| matches!(reducer, Reducer::Sum | Reducer::Avg | Reducer::Prod);
            layout.partial.iter().any(|&(reducer, axis)| grows(reducer) && layout.mesh.size(axis) > 1)
        };
        let is_wide = self.element == ElementType::F16 && self.dist.as_deref().is_some_and(has_terms);
        if is_wide { ElementType::F32 } else { self.element }
    }

    /// The type with other elements.
    #[must_use]
    pub(crate) fn with_element(&self, element: ElementType) -> Self {
        Self { element, ..self.clone() }
    }

    /// The type of one rank's block.
    #[must_use]
    pub(crate) fn local(&self, facts: &Facts) -> Self {
        let shape = self.dist.as_ref().map_or(self.shape.clone(), |layout| layout.local_shape(&self.shape, facts));
        Self::new(self.element, shape)
    }

    /// The bytes of a block that is short in no dim.
    pub(crate) fn block_bytes(&self) -> Dim {
        let block = |layout: &Arc<Layout>| Self::new(self.element, layout.full_block_shape(&self.shape)).bytes();
        self.dist.as_ref().map_or_else(|| self.bytes(), block)
    }
}
