//! A mesh with one axis factored into two *sub-axes*, and layouts taken between it and the mesh that it refines.
//!
//! Eight ranks cannot split `[2, 8]` heads in the blocks of their product. As `2 × 4` ranks they can.

use super::{Axes, Axis, DimLayout, Layout, Mesh, Part, Parts, canonical};
use crate::Name;
use crate::ir::Reducer;
use crate::shape::Facts;

const SUFFIXES: [&str; 2] = ["_major", "_minor"];

/// What tells a mesh with sub-axes from one whose axes only happen to have such names.
fn name_ending(major: i64, minor: i64) -> String {
    format!("_{major}x{minor}")
}

/// The ranks are the same in both meshes. In `fine`, the sub-axes stand at `axis` and after it.
#[derive(Clone, Copy, Debug)]
pub struct Refinement {
    pub coarse: Mesh,
    pub fine: Mesh,
    pub axis: Axis,
}

impl Mesh {
    /// The name of an axis, or of the axis that it is a sub-axis of.
    pub fn whole_name(self, axis: Axis) -> Name {
        let stem = |at: usize, suffix: &str| self.axes().get(at)?.0.as_str().strip_suffix(suffix);
        let of_pair = |major: usize| {
            let own = stem(major, SUFFIXES[0]).filter(|&own| stem(major + 1, SUFFIXES[1]) == Some(own))?;
            self.name().as_str().ends_with(&name_ending(self.size(major), self.size(major + 1))).then_some(own)
        };
        of_pair(axis).or_else(|| of_pair(axis.checked_sub(1)?)).map_or(self.axis_name(axis), Name::new)
    }

    /// The [whole names](Self::whole_name) of some axes, each once.
    pub fn whole_names(self, axes: &[Axis]) -> Vec<Name> {
        axes.iter().map(|&axis| self.whole_name(axis)).collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

impl Refinement {
    /// With a new mesh, which is to stand at `position` among its function's. None if there can be no such mesh.
    pub fn new(coarse: Mesh, axis: Axis, major: i64, position: usize) -> Option<Self> {
        let (name, size) = coarse.axes()[axis];
        let names = SUFFIXES.map(|suffix| format!("{name}{suffix}"));
        let mut axes: Vec<(&str, i64)> = coarse.axes().iter().map(|&(name, size)| (name.as_str(), size)).collect();
        axes.splice(axis..=axis, [(&*names[0], major), (&*names[1], size / major)]);
        let fine =
            Mesh::new(&format!("{}{}", coarse.name(), name_ending(major, size / major)), &axes, position).ok()?;
        let chosen = coarse.chosen_ranks().map(|ranks| ranks.iter().map(|&rank| rank as i64).collect::<Vec<_>>());
        let fine = chosen.map_or(Ok(fine), |ranks| fine.on_ranks(&ranks)).ok()?;
        Some(Self { coarse, fine, axis })
    }

    /// None unless one of two meshes refines the other.
    pub fn between(a: Mesh, b: Mesh) -> Option<Self> {
        let (coarse, fine) = if a.axes().len() < b.axes().len() { (a, b) } else { (b, a) };
        let axis = coarse.axes().iter().zip(fine.axes()).position(|(coarse, fine)| coarse != fine)?;
        let refines = fine.axes().get(axis + 2..) == Some(&coarse.axes()[axis + 1..])
            && fine.lies_with(coarse)
            && fine.whole_names(&[axis, axis + 1]) == [coarse.axis_name(axis)]
            && fine.group_size(&[axis, axis + 1]) == coarse.size(axis);
        refines.then_some(Self { coarse, fine, axis })
    }

    /// Whether a layout of the coarse mesh and its [refined](Self::refined) one give each rank the same elements.
    /// Blocks of blocks end elsewhere than plain ones, unless all are full.
    pub fn keeps_blocks(self, layout: &Layout, facts: &Facts) -> bool {
        layout.dims.iter().flat_map(DimLayout::parts).all(|part| {
            let position = part.axes.iter().position(|&axis| axis == self.axis);
            position.is_none_or(|at| facts.divides(self.coarse.group_size(&part.axes[..=at]).into(), part.size))
        })
    }

    pub fn refined(self, layout: &Layout) -> Layout {
        let finer = |axis: Axis| axis + usize::from(axis > self.axis)..=axis + usize::from(axis >= self.axis);
        let part = |part: &Part| Part { size: part.size, axes: part.axes.iter().copied().flat_map(finer).collect() };
        let dims = layout.dims.iter().map(|dim| match dim {
            DimLayout::Open => DimLayout::Open,
            DimLayout::Parts(parts) => DimLayout::Parts(parts.iter().map(part).collect()),
        });
        let partial = layout.partial.iter().flat_map(|&(reducer, axis)| finer(axis).map(move |axis| (reducer, axis)));
        Layout::new(self.fine, dims.collect(), partial.collect())
    }

    /// None unless the sub-axes go together in a closed layout of the fine mesh.
    pub fn coarsened(self, layout: &Layout) -> Option<Layout> {
        let dims = layout.dims.iter().map(|dim| self.coarsened_parts(dim.parts()).map(DimLayout::Parts));
        let partial: Vec<(Axis, Reducer)> = layout.partial.iter().map(|&(reducer, axis)| (axis, reducer)).collect();
        let partial = self.coarsened_list(&partial)?.into_iter().map(|(axis, reducer)| (reducer, axis));
        Some(Layout::new(self.coarse, dims.collect::<Option<_>>()?, partial.collect()))
    }

    pub fn coarsened_parts(self, parts: &[Part]) -> Option<Parts> {
        let part = |part: &Part| {
            let axes = self.coarsened_list(&part.axes.iter().map(|&axis| (axis, ())).collect::<Vec<_>>())?;
            Some(Part { size: part.size, axes: axes.into_iter().map(|(axis, ())| axis).collect::<Axes>() })
        };
        Some(canonical(self.coarse, parts.iter().map(part).collect::<Option<Parts>>()?))
    }

    /// Axes of the fine mesh, each with its use. None unless the minor sub-axis follows the major, in the same use.
    pub fn coarsened_list<T: Copy + PartialEq>(self, mut uses: &[(Axis, T)]) -> Option<Vec<(Axis, T)>> {
        let (major, minor, mut coarse) = (self.axis, self.axis + 1, Vec::new());
        while let Some((&(axis, used), rest)) = uses.split_first() {
            if axis == minor {
                return None;
            }
            uses = if axis == major { rest.strip_prefix(&[(minor, used)])? } else { rest };
            coarse.push((axis - usize::from(axis > minor), used));
        }
        Some(coarse)
    }
}
