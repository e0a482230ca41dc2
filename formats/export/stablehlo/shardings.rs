//! Meshes and layouts in Shardy's terms, and what is lost on the way.

use indexmap::IndexSet;
use irc_dialects::dist::{Axis, DimLayout, Layout, Mesh, Part, Refinement, spelled_out};
use irc_dialects::internal::*;
use irc_dialects::ir::{Type, Value};
use irc_dialects::{Quoted, Result};

use super::Writer;
use super::tensors::{Tensor, size, sizes};
use crate::export::syntax::{commas, string, symbol};

/// How many values a warning names.
const NAMED_VALUES: usize = 3;

/// A way in which the module falls short of the plan.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shortfall {
    UnevenBoundary,
    FactoredBoundary,
    PartialBoundary,
    UnevenValue,
}

impl Shortfall {
    const ALL: [Self; 4] = [Self::UnevenBoundary, Self::FactoredBoundary, Self::PartialBoundary, Self::UnevenValue];

    fn explanation(self) -> &'static str {
        match self {
            Self::UnevenBoundary => "XLA takes and returns only even blocks, so the uneven axes do not split",
            Self::FactoredBoundary => "XLA takes and returns only unbroken blocks, so the minor factors are whole in",
            Self::PartialBoundary => "XLA takes and returns no partial value, so every rank has the total of",
            Self::UnevenValue => "XLA pads uneven blocks to one size, as those of",
        }
    }
}

pub struct Shardings {
    meshes: Vec<Mesh>,
    ranks: usize,
    /// Each with the value that it concerns.
    shortfalls: IndexSet<(Shortfall, String)>,
}

/// The shape in which each factor of a type's layout is a dim.
pub fn factored_shape(ty: &Type) -> Result<Vec<i64>> {
    let Some(layout) = ty.dist() else { return sizes(&ty.shape) };
    let parts = layout.dims.iter().zip(&ty.shape).flat_map(|(dim, &size)| spelled_out(dim.parts(), size));
    parts.map(|part| size(part.size)).collect()
}

/// The mesh of a type whose blocks differ in size.
pub fn unevenly_on(ty: &Type) -> Option<Mesh> {
    let layout = ty.dist().as_ref()?;
    let is_uneven = |part: &Part| part.size.exact_div(layout.mesh.group_size(&part.axes).into()).is_none();
    layout.dims.iter().flat_map(DimLayout::parts).any(is_uneven).then_some(layout.mesh)
}

impl Shardings {
    pub fn new(meshes: &[Mesh]) -> Result<Self> {
        Ok(Self { meshes: meshes.to_vec(), ranks: Mesh::world_size(meshes)?, shortfalls: IndexSet::new() })
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The lines that declare the meshes. Each of Shardy's spans all ranks, so a smaller one gains an axis of copies.
    pub fn meshes(&self) -> String {
        let declare = |&mesh: &Mesh| {
            let copies = (self.ranks / mesh.ranks()) as i64;
            let copies = (copies > 1).then_some(("copies of the mesh", copies));
            let axes = copies.into_iter().chain(mesh.axes().iter().map(|&(name, size)| (name.as_str(), size)));
            let axes = commas(axes.map(|(name, size)| format!("{}={size}", string(name))));
            format!("  sdy.mesh {} = <[{axes}]>\n", mesh_symbol(mesh))
        };
        self.meshes.iter().filter(|&&mesh| self.refinement(mesh).is_none()).map(declare).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let warn = |kind: Shortfall| {
            let values: Vec<_> =
                self.shortfalls.iter().filter(|(own, _)| *own == kind).map(|(_, value)| value).collect();
            let more = values.len().saturating_sub(NAMED_VALUES);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let named = commas(values.iter().take(NAMED_VALUES));
            (!values.is_empty()).then(|| format!("{} {named}{more}", kind.explanation()))
        };
        Shortfall::ALL.into_iter().filter_map(warn).collect()
    }

    /// The sharding of an argument or a result, which keeps its shape, and whether it says all that the layout does.
    pub fn at_boundary(&mut self, role: &str, name: &str, ty: &Type) -> Result<(Option<String>, bool)> {
        let Some(layout) = ty.dist() else { return Ok((None, true)) };
        let (mut dims, mut lost) = (Vec::new(), Vec::new());
        for dim in &layout.dims {
            let Some((major, minor)) = dim.parts().split_first() else {
                dims.push(Some(&[][..]).filter(|_| *dim != DimLayout::Open));
                continue;
            };
            let (size, mut axes) = (size(major.size)?, &major.axes[..]);
            while size % layout.mesh.group_size(axes) != 0 {
                axes = &axes[..axes.len() - 1];
                lost.push(Shortfall::UnevenBoundary);
            }
            lost.extend(minor.iter().filter(|part| !part.axes.is_empty()).map(|_| Shortfall::FactoredBoundary));
            dims.push(Some(axes));
        }
        let is_exact = lost.is_empty() && layout.dims.iter().all(|dim| dim.parts().len() <= 1);
        lost.extend(layout.partial.first().map(|_| Shortfall::PartialBoundary));
        self.shortfalls.extend(lost.into_iter().map(|kind| (kind, format!("the {role} %{}", Quoted(name)))));
        Ok((Some(self.sharding(layout.mesh, &dims)), is_exact))
    }

    /// The sharding of a value in its [factored shape](factored_shape).
    fn of_factors(&self, layout: &Layout) -> String {
        let mut dims = Vec::new();
        for dim in &layout.dims {
            if dim.parts().is_empty() {
                dims.push(Some(&[][..]).filter(|_| *dim != DimLayout::Open));
            }
            dims.extend(dim.parts().iter().map(|part| Some(&part.axes[..])));
        }
        self.sharding(layout.mesh, &dims)
    }

    /// How a mesh refines an earlier one, whose sub-axes its axes then are.
    fn refinement(&self, mesh: Mesh) -> Option<Refinement> {
        let mut refinements = self.meshes.iter().filter_map(|&other| Refinement::between(other, mesh));
        refinements.find(|refinement| refinement.fine == mesh)
    }

    /// Each dim has the axes that split it, or None if it is open.
    fn sharding(&self, mesh: Mesh, dims: &[Option<&[Axis]>]) -> String {
        let refinement = self.refinement(mesh);
        let dims = dims.iter().map(|axes| match axes {
            Some(axes) => format!("{{{}}}", commas(axis_names(mesh, refinement, axes))),
            None => "{?}".into(),
        });
        let declared = refinement.map_or(mesh, |refinement| refinement.coarse);
        format!("<{}, [{}]>", mesh_symbol(declared), commas(dims))
    }
}

/// Meshes and functions share their names.
fn mesh_symbol(mesh: Mesh) -> String {
    symbol(if mesh.name().as_str() == "main" { "main mesh" } else { mesh.name().as_str() })
}

/// Shardy wants two sub-axes that make up an axis written as that axis.
fn axis_names(mesh: Mesh, refinement: Option<Refinement>, mut axes: &[Axis]) -> Vec<String> {
    let (major, mut names) = (refinement.map(|refinement| refinement.axis), Vec::new());
    while let Some((&axis, rest)) = axes.split_first() {
        axes = rest;
        let whole = string(mesh.whole_name(axis).as_str());
        names.push(match major {
            Some(major) if axis == major && rest.first() == Some(&(major + 1)) => {
                axes = &rest[1..];
                whole
            }
            Some(major) if axis == major => format!("{whole}:(1){}", mesh.size(axis)),
            Some(major) if axis == major + 1 => format!("{whole}:({}){}", mesh.size(major), mesh.size(axis)),
            _ => string(mesh.axes()[axis].0.as_str()),
        });
    }
    names
}

impl Writer<'_> {
    /// A value's elements, held to its layout. A partial value is left free: it is held where it has been reduced.
    pub(super) fn constrained(&mut self, tensor: Tensor, value: Value) -> Result<Tensor> {
        let data = self.function.value(value);
        let layout = data.ty.dist().as_ref().filter(|layout| layout.partial.is_empty() && tensor.count() > 0);
        let Some(layout) = layout else { return Ok(tensor) };
        if unevenly_on(&data.ty).is_some() {
            self.shardings.shortfalls.insert((Shortfall::UnevenValue, format!("%{}", Quoted(&data.name))));
        }
        let tensor = self.reshape(tensor, &factored_shape(&data.ty)?);
        Ok(self.held_to(tensor, self.shardings.of_factors(layout)))
    }

    pub(super) fn replicated(&mut self, tensor: Tensor, mesh: Mesh) -> Tensor {
        let sharding = self.shardings.of_factors(&Layout::replicated(mesh, tensor.shape.len()));
        self.held_to(tensor, sharding)
    }

    fn held_to(&mut self, tensor: Tensor, sharding: String) -> Tensor {
        if tensor.sharding.as_ref() == Some(&sharding) {
            return tensor;
        }
        let name =
            self.lines.define(format_args!("sdy.sharding_constraint {} {sharding} : {}", tensor.name, tensor.ty()));
        Tensor { name, sharding: Some(sharding), ..tensor }
    }
}
