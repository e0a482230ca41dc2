//! Types and layouts as the tuples that `records.py` reads.

use irc::Type;
use irc_dialects::dist::{Axis, DimLayout, Layout, Part};
use irc_dialects::internal::*;

/// The element type, the text of each dim, the layout, and the whole as text.
pub type TypeParts = (String, Vec<String>, Option<LayoutParts>, String);
/// The mesh's axes with their sizes, the factors of each dim, the partial axes, and each sub-axis with its axis.
type LayoutParts = (Vec<(&'static str, i64)>, Vec<Vec<FactorParts>>, Vec<&'static str>, Vec<[&'static str; 2]>);
/// The text of the size, and the axes that split it.
type FactorParts = (String, Vec<&'static str>);

pub fn parts(ty: &Type) -> TypeParts {
    let dims = ty.shape.iter().map(ToString::to_string).collect();
    (ty.element.to_string(), dims, ty.dist().as_deref().map(layout_parts), ty.to_string())
}

pub fn named_parts<'a>(types: impl Iterator<Item = (impl ToString, &'a Type)>) -> Vec<(String, TypeParts)> {
    types.map(|(name, ty)| (name.to_string(), parts(ty))).collect()
}

fn layout_parts(layout: &Layout) -> LayoutParts {
    let mesh: Vec<_> = layout.mesh.axes().iter().map(|&(name, size)| (name.as_str(), size)).collect();
    let names = |axes: &[Axis]| axes.iter().map(|&axis| mesh[axis].0).collect::<Vec<_>>();
    let factor = |part: &Part| (part.size.to_string(), names(&part.axes));
    let factors = |dim: &DimLayout| dim.parts().iter().map(factor).collect();
    let (dims, partial) = (layout.dims.iter().map(factors).collect(), names(&layout.partial_axes()));
    let with_whole = (0..mesh.len()).map(|axis| [mesh[axis].0, layout.mesh.whole_name(axis).as_str()]);
    let subaxes = with_whole.filter(|[own, whole]| own != whole).collect();
    (mesh, dims, partial, subaxes)
}
