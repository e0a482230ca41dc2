//! A plan in a few words.

use irc_dialects::dist::Axis;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Name, Result};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::memory::MemoryKind;
use crate::sharding::completion::{self, Assignment, Style};
use crate::sharding::route::layout;

/// A style with less of the work than this is not worth a word.
const LEAST_SHARE: f64 = 0.05;

pub fn mesh(function: &Function) -> String {
    let axes = function.meshes()[0].axes().iter().map(|(name, size)| format!("{name} = {size}"));
    axes.collect::<Vec<_>>().join(", ")
}

/// What each axis does, but that of a pipeline's stages.
#[derive(Clone)]
pub struct Roles(FxHashMap<Name, String>);

impl Roles {
    /// In the plan that completion makes of a function's pins.
    pub fn of_pins(function: &Function, context: &mut Context) -> Result<Self> {
        Ok(Self::of(&completion::planned(function, context)?))
    }

    pub(super) fn of(found: &Assignment<'_>) -> Self {
        let function = found.catalogue.function;
        let stages = function.pipeline().as_ref().and_then(|pipeline| pipeline.axis);
        let axes = function.meshes()[0].axes().iter().enumerate().filter(|(_, (name, _))| Some(*name) != stages);
        Self(axes.map(|(axis, &(name, _))| (name, of_axis(found, axis))).collect())
    }

    /// With the pipeline of a function and the sizes of its mesh, as in `dp = 8: data, sharded weights; tp = 8: tensor`.
    pub fn summary(&self, function: &Function) -> String {
        let axes = function.meshes()[0].axes().iter();
        let words = axes.filter_map(|(name, size)| Some(format!("{name} = {size}: {}", self.0.get(name)?)));
        of_pipeline(function).into_iter().chain(words).collect::<Vec<_>>().join("; ")
    }
}

/// As in `pp = 4: 1f1b, 16 micro-batches`.
fn of_pipeline(function: &Function) -> Option<String> {
    let pipeline = function.pipeline().as_ref()?;
    let chunks = if pipeline.chunks > 1 { format!(" in {} chunks", pipeline.chunks) } else { String::new() };
    let (depth, schedule) = (pipeline.depth(function.meshes()[0]), pipeline.schedule.name());
    let stages = pipeline.axis.map(|axis| format!("{axis} = {depth}: {schedule}{chunks}, "));
    let (count, plural) = (pipeline.micro_batches, if pipeline.micro_batches == 1 { "" } else { "es" });
    Some(format!("{}{count} micro-batch{plural}", stages.unwrap_or_default()))
}

fn of_axis(found: &Assignment<'_>, axis: Axis) -> String {
    let shares = found.shares_of_styles(axis);
    let styles = ["data", "tensor", "repeated work"].into_iter().zip(shares);
    let styles: Vec<_> = styles.filter(|&(_, share)| share >= LEAST_SHARE).collect();
    let mut words: Vec<String> = match styles[..] {
        [] if found.chosen.iter().any(|&id| found.catalogue.strategy(id).uses_axis(axis)) => vec!["data".into()],
        [] => vec!["repeated work".into()],
        [(only, _)] => vec![only.into()],
        _ => styles.iter().map(|(style, share)| format!("{style} {:.0}%", 100.0 * share)).collect(),
    };
    let splits_data = shares[Style::Data as usize] > 0.5;
    if splits_data && split_share(found, axis, MemoryKind::Weights) > 0.5 {
        words.push("sharded weights".into());
    } else if splits_data && split_share(found, axis, MemoryKind::State) > 0.5 {
        words.push("sharded state".into());
    }
    words.join(", ")
}

/// The share of the bytes of some parameters that lie split along an axis.
fn split_share(found: &Assignment<'_>, axis: Axis, kind: MemoryKind) -> f64 {
    let function = found.catalogue.function;
    let (kinds, mut split, mut all) = (MemoryKind::of_values(function), 0.0, 0.0);
    for param in function.params().iter().filter(|param| kinds[&param.value] == kind) {
        let Some(holder) = found.graph.holder(param.value) else { continue };
        let ty = found.catalogue.ty(found.result(holder));
        let bytes = found.prices.typical.size(ty.bytes()) as f64;
        all += bytes;
        split += if layout(ty).uses(axis) { bytes } else { 0.0 };
    }
    split / f64::max(all, 1.0)
}
