//! What a program says of its pipeline.

use std::sync::Arc;

use super::{Axis, Mesh, Schedule};
use crate::ir::Function;
use crate::{Name, Quoted, Result, bail, did_you_mean, ensure, error};

/// Values go by name, since names outlive passes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pipeline {
    /// The mesh axis along which the stages lie. With none there is one stage, which accumulates gradients.
    pub axis: Option<Name>,
    pub micro_batches: usize,
    pub schedule: Schedule,
    /// The stages of each rank.
    pub chunks: usize,
    /// The arguments that are cut along dim 0.
    pub batch: Vec<Arc<str>>,
    /// The values that end each stage but the last. With none, the stages are balanced.
    pub cuts: Vec<Arc<str>>,
}

impl Pipeline {
    const MAX_MICRO_BATCHES: usize = 1 << 14;
    const MAX_STAGES: usize = 1 << 10;

    pub fn axis_in(&self, mesh: Mesh) -> Option<Axis> {
        mesh.axis(self.axis?.as_str()).ok()
    }

    /// How many ranks the stages are dealt to, in turn.
    pub fn depth(&self, mesh: Mesh) -> usize {
        self.axis_in(mesh).map_or(1, |axis| mesh.size(axis) as usize)
    }

    /// The ranks of some positions along the axis.
    pub fn ranks_at(&self, mesh: Mesh, positions: &[usize]) -> Result<Mesh> {
        self.axis_in(mesh).map_or(Ok(mesh), |axis| mesh.stages(axis, positions))
    }

    /// An error unless the pipeline suits the function's mesh and arguments.
    pub fn check(&self, function: &Function) -> Result<()> {
        let Self { micro_batches, chunks, .. } = *self;
        let most = Self::MAX_MICRO_BATCHES;
        ensure!(
            (1..=most).contains(&micro_batches),
            Invalid,
            "`micro_batches` must be 1 to {most}, not {micro_batches}"
        );
        let is_plain = function.meshes.len() <= 1 && function.meshes.iter().all(|mesh| mesh.chosen_ranks().is_none());
        ensure!(is_plain, Unsupported, "a pipeline needs a program with one mesh, which lists no ranks");
        let depth = match (self.axis, function.meshes.first()) {
            (None, _) => 1,
            (Some(axis), Some(mesh)) => mesh.size(mesh.axis(axis.as_str())?) as usize,
            (Some(axis), None) => bail!(Invalid, "the pipeline lies along `{axis}`, but there is no mesh"),
        };
        ensure!(chunks >= 1, Invalid, "a rank needs at least one chunk");
        let takes_chunks = chunks == 1 || self.schedule == Schedule::Interleaved;
        ensure!(takes_chunks, Invalid, "only the schedule `interleaved` gives a rank several chunks");
        let (stages, cuts) = (depth.saturating_mul(chunks), self.cuts.len());
        ensure!(stages <= Self::MAX_STAGES, Unsupported, "a pipeline has at most {} stages", Self::MAX_STAGES);
        ensure!(cuts == 0 || cuts + 1 == stages, Invalid, "{stages} stages need {} cuts, not {cuts}", stages - 1);
        ensure!(!self.batch.is_empty(), Invalid, "a pipeline needs `batch`: the arguments that are cut along dim 0");
        self.batch.iter().try_for_each(|name| check_batch_argument(function, name))
    }
}

fn check_batch_argument(function: &Function, name: &str) -> Result<()> {
    let names = || function.arguments().map(|param| &*function.value(param.value).name);
    let unknown =
        || error!(Invalid, "the batch has %{}, which is no argument{}", Quoted(name), did_you_mean(name, names()));
    let param = function.arguments().find(|param| *function.value(param.value).name == *name).ok_or_else(unknown)?;
    ensure!(function.ty(param.value).rank() > 0, Invalid, "%{} has no dim to cut into micro-batches", Quoted(name));
    Ok(())
}
