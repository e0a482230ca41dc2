//! Dist attributes as layouts.

use std::sync::Arc;

use irc_dialects::dist::{Axes, Axis, DimLayout, Layout, Mesh, Part};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Reducer, Value};
use irc_dialects::{Result, ensure, error};
use serde_json::Value as Json;

use super::json::{integer, integers, list};
use crate::import::identifier;

/// The layout of a value, from the data of a `tensor_dist` attribute.
pub fn layout(b: &mut Builder, value: Value, attribute: &Json) -> Result<Arc<Layout>> {
    let (mesh, mapping, ty) = (mesh(b, &attribute[0]["D"])?, list(&attribute[1])?, b.ty(value));
    ensure!(mapping.len() == ty.rank(), Invalid, "a layout of {} dims does not fit {ty}", mapping.len());
    let axis = |number: i64| -> Result<Axis> {
        let axis = usize::try_from(number).ok().filter(|axis| *axis < mesh.axes().len());
        axis.ok_or_else(|| error!(Invalid, "the mesh has no axis {number}"))
    };
    let mut dims = Vec::new();
    for (entry, &size) in mapping.iter().zip(&ty.shape) {
        let numbers = if entry.is_array() { integers(entry)? } else { vec![integer(entry)?] };
        let axes: Axes = numbers.into_iter().filter(|number| *number != -1).map(axis).collect::<Result<_>>()?;
        dims.push(DimLayout::Parts((!axes.is_empty()).then_some(Part { size, axes }).into_iter().collect()));
    }
    let mut partial = Vec::new();
    for entry in list(&attribute[2])? {
        use Reducer::{All, Any, Avg, Max, Min, Prod, Sum};
        let kind =
            usize::try_from(integer(&entry[1])?).ok().and_then(|kind| [Sum, Max, Min, Prod, Avg, Any, All].get(kind));
        partial.push((
            *kind.ok_or_else(|| error!(Invalid, "{} is no kind of partial value", entry[1]))?,
            axis(integer(&entry[0])?)?,
        ));
    }
    let layout = Layout::new(mesh, dims, partial);
    layout.validate(ty, b.function().facts())?;
    Ok(Arc::new(layout))
}

/// Meshes with the same axes are one mesh: which process plays which rank changes no result.
fn mesh(b: &mut Builder, attribute: &Json) -> Result<Mesh> {
    let (sizes, names) = (integers(&attribute[0])?, list(&attribute[2])?);
    ensure!(sizes.len() == names.len(), Invalid, "a mesh has {} axes but {} names", sizes.len(), names.len());
    let names: Vec<String> = names.iter().map(|name| identifier(name.as_str().unwrap_or_default())).collect();
    let axes: Vec<(&str, i64)> = names.iter().map(String::as_str).zip(sizes).collect();
    let meshes = b.function().meshes();
    let is_same = |mesh: &&Mesh| mesh.axes().iter().map(|axis| (axis.0.as_str(), axis.1)).eq(axes.iter().copied());
    match (meshes.iter().find(is_same), meshes.len()) {
        (Some(mesh), _) => Ok(*mesh),
        (None, 0) => b.mesh("world", &axes),
        (None, count) => b.mesh(&format!("world{count}"), &axes),
    }
}
