//! Layouts: how a tensor is spread over a mesh.

use std::fmt::{self, Display};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Axis, Mesh};
use crate::ir::{Reducer, Type};
use crate::shape::{Dim, Facts, List};
use crate::{Result, ensure};

pub type Axes = SmallVec<[Axis; 2]>;

/// One factor of a dim. It is cut into blocks by its first axis, each block by the next, and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub size: Dim,
    pub axes: Axes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DimLayout {
    /// `@?`: completion chooses.
    Open,
    /// The dim's factors, major first. A dim that is not split has none.
    Parts(SmallVec<[Part; 1]>),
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
    pub fn new(mesh: Mesh, dims: Vec<DimLayout>, partial: Vec<(Reducer, Axis)>) -> Self {
        Self { mesh, dims, partial }
    }

    #[must_use]
    pub fn map_dims(self: &Arc<Self>, mut change: impl FnMut(Dim) -> Dim) -> Arc<Self> {
        let mut dims = self.dims.clone();
        for dim in &mut dims {
            if let DimLayout::Parts(parts) = dim {
                parts.iter_mut().for_each(|part| part.size = change(part.size));
            }
        }
        if dims == self.dims { self.clone() } else { Arc::new(Self::new(self.mesh, dims, self.partial.clone())) }
    }

    /// An error unless the layout fits the type.
    pub fn validate(&self, ty: &Type, facts: &Facts) -> Result<()> {
        ensure!(self.dims.len() == ty.rank(), Invalid, "the layout has {} dims, not {}", self.dims.len(), ty.rank());
        let mut used: Vec<Axis> = self.partial.iter().map(|entry| entry.1).collect();
        for (dim, &size) in self.dims.iter().zip(&ty.shape) {
            let DimLayout::Parts(parts) = dim else { continue };
            let product = facts.simplify(parts.iter().map(|part| part.size).product());
            ensure!(parts.is_empty() || facts.equal(product, size), Invalid, "the factors make {product}, not {size}");
            used.extend(parts.iter().flat_map(|part| &part.axes));
        }
        for (at, axis) in used.iter().enumerate() {
            ensure!(!used[..at].contains(axis), Invalid, "the mesh axis `{}` is used twice", self.mesh.axes()[*axis].0);
        }
        Ok(())
    }

    /// All of a type but its element type.
    pub fn display<'a>(&'a self, shape: &'a [Dim]) -> impl Display + 'a {
        let names = |axes: &[Axis]| axes.iter().map(|&axis| self.mesh.axes()[axis].0.as_str()).collect::<Vec<_>>();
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
            write!(f, "{} on {}", List(&dims.collect::<Vec<_>>()), self.mesh.name())?;
            for run in self.partial.chunk_by(|a, b| a.0 == b.0) {
                let axes: Vec<Axis> = run.iter().map(|entry| entry.1).collect();
                write!(f, " partial {}({})", run[0].0.name(), names(&axes).join(", "))?;
            }
            Ok(())
        })
    }
}
