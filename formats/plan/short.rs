//! Writes a few layouts of a completed program as a plan, with one pattern for equal layers.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use irc_dialects::dist::{DimLayout, Layout};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::shape::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

use super::globs::patterns;
use super::write::{assumptions, entry, meshes, pinnable, top_level_list};
use super::{named_values, state_names};
use crate::toml_text::quoted;

/// A plan for one program, of which `completed` was made by binding sizes, appending an update and completing it.
pub struct ShortPlan<'a> {
    pub program: &'a Function,
    pub completed: &'a Function,
    /// Gives the tables of the meshes and of the pipeline. Its axes are those of `completed`, perhaps of other sizes.
    pub shaped: &'a Function,
    /// Of `completed`. Those that `program` has no name for are left out, and those that it pins are added.
    pub pinned: &'a [Value],
    pub recompute: &'a [Arc<str>],
    pub regather: &'a [Arc<str>],
}

impl ShortPlan<'_> {
    pub fn text(&self) -> String {
        let named = named_values(self.program);
        let mut names: Vec<&str> = named.iter().map(|(name, _)| *name).collect();
        names.extend(self.program.outputs().iter().map(|output| &*output.name));
        let known: FxHashSet<&str> = names.iter().copied().collect();
        let mut text = assumptions(self.program);
        let unkept = self.program.unkept();
        for (key, found, asked) in
            [("recompute", self.recompute, &unkept.recompute), ("regather", self.regather, &unkept.regather)]
        {
            let wanted: IndexSet<&str> =
                asked.iter().chain(found).map(|name| &**name).filter(|name| known.contains(name)).collect();
            text += &top_level_list(key, patterns(&Vec::from_iter(wanted), &names));
        }
        text += &(meshes(self.shaped) + "[shard]\n");
        let (layouts, state) = (pinnable(self.completed), state_names(self.program));
        text += &self.lines(self.of_values(&named, &layouts), &names);
        let layouts: FxHashMap<&str, &Layout> = layouts.into_iter().map(|(name, _, layout)| (name, layout)).collect();
        let unlike_its_parameter = |(name, param): &'_ (String, Value)| {
            let (&name, &layout) = layouts.get_key_value(&**name)?;
            (layouts.get(&*self.program.value(*param).name) != Some(&layout)).then(|| (name, layout.clone()))
        };
        names.extend(state.iter().map(|(name, _)| &**name));
        text + &self.lines(state.iter().filter_map(unlike_its_parameter).collect(), &names)
    }

    fn of_values<'a>(
        &self,
        named: &[(&str, Value)],
        layouts: &[(&'a str, Value, &'a Layout)],
    ) -> Vec<(&'a str, Layout)> {
        // None for a name that several values have.
        let mut own: FxHashMap<&str, Option<Value>> = FxHashMap::default();
        for &(name, value) in named {
            own.entry(name).and_modify(|twice| *twice = None).or_insert(Some(value));
        }
        let (asked, params): (FxHashSet<&Value>, FxHashSet<Value>) =
            (self.pinned.iter().collect(), self.program.params().iter().map(|param| param.value).collect());
        let written = |&(name, value, layout): &(&'a str, Value, &Layout)| {
            let original = (*own.get(name)?)?;
            let ty = self.program.ty(original);
            // Factors that were found at some sizes need not divide others.
            let holds_at_any_size =
                |(dim, size): (&DimLayout, &Dim)| dim.parts().len() < 2 || size.as_constant().is_some();
            let is_general = params.contains(&original) || layout.dims.iter().zip(&ty.shape).all(holds_at_any_size);
            match ty.dist() {
                Some(pin) => Some((name, with_factors_of(pin, layout))),
                None => (asked.contains(&value) && is_general).then(|| (name, layout.clone())),
            }
        };
        layouts.iter().filter_map(written).collect()
    }

    fn lines(&self, pins: Vec<(&str, Layout)>, names: &[&str]) -> String {
        let mut by_entry: IndexMap<String, Vec<&str>> = IndexMap::new();
        for (name, layout) in pins.into_iter().filter(|(_, layout)| !layout.dims.is_empty()) {
            by_entry.entry(entry(&layout, self.completed.meshes()[0])).or_default().push(name);
        }
        let mut text = String::new();
        for (entry, wanted) in by_entry {
            patterns(&wanted, names).iter().for_each(|key| text += &format!("{} = {entry}\n", quoted(key)));
        }
        text
    }
}

/// A layout that was found at some sizes, with the factors that its pin states for all sizes.
fn with_factors_of(pin: &Layout, found: &Layout) -> Layout {
    let mut layout = found.clone();
    for (dim, pinned) in layout.dims.iter_mut().zip(&pin.dims) {
        if pinned.parts().len() > 1 && pin.mesh.axes() == found.mesh.axes() {
            *dim = pinned.clone();
        }
    }
    layout
}
