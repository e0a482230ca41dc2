//! Dist attributes as layouts.

use std::sync::Arc;

use irc_dialects::dist::{Axes, Axis, DimLayout, Layout, Mesh, Part};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Reducer, Value};
use irc_dialects::{Result, ensure, error};
use serde_json::Value as Json;

use super::json::{Block, integer, integers, list};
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

/// Where the program's meshes list different processes, declares each on its own. Otherwise they all span the same ranks,
/// and which process plays which of those changes nothing.
pub fn declare_meshes_on_ranks(b: &mut Builder, program: &Block) -> Result<()> {
    let mut attributes: Vec<&Json> = Vec::new();
    program.walk(&mut |op| attributes.extend(op.results().iter().filter_map(|result| Some(&result.layout()?[0]["D"]))));
    let listed = attributes.iter().map(|attribute| integers(&attribute[1])).collect::<Result<Vec<_>>>()?;
    let count = listed.first().map_or(0, Vec::len);
    if listed.iter().all(|ranks| ranks.iter().copied().eq(0..count as i64)) {
        return Ok(());
    }
    for (attribute, ranks) in attributes.into_iter().zip(listed) {
        let axes = axes(attribute)?;
        if declared(b, &axes, Some(&ranks)).is_none() {
            b.mesh_on_ranks(&next_name(b), &borrowed(&axes), &ranks)?;
        }
    }
    Ok(())
}

fn mesh(b: &mut Builder, attribute: &Json) -> Result<Mesh> {
    let axes = axes(attribute)?;
    let known = declared(b, &axes, Some(&integers(&attribute[1])?)).or_else(|| declared(b, &axes, None));
    known.map_or_else(|| b.mesh(&next_name(b), &borrowed(&axes)), Ok)
}

fn axes(attribute: &Json) -> Result<Vec<(String, i64)>> {
    let (sizes, names) = (integers(&attribute[0])?, list(&attribute[2])?);
    ensure!(sizes.len() == names.len(), Invalid, "a mesh has {} axes but {} names", sizes.len(), names.len());
    Ok(names.iter().map(|name| identifier(name.as_str().unwrap_or_default())).zip(sizes).collect())
}

fn borrowed(axes: &[(String, i64)]) -> Vec<(&str, i64)> {
    axes.iter().map(|(name, size)| (name.as_str(), *size)).collect()
}

fn declared(b: &Builder, axes: &[(String, i64)], ranks: Option<&[i64]>) -> Option<Mesh> {
    b.function().meshes().iter().copied().find(|mesh| {
        mesh.has_axes(&borrowed(axes)) && ranks.map_or(mesh.chosen_ranks().is_none(), |ranks| mesh.has_chosen(ranks))
    })
}

fn next_name(b: &Builder) -> String {
    match b.function().meshes().len() {
        0 => "world".to_owned(),
        count => format!("world{count}"),
    }
}
