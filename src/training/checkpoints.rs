//! Saves the state of a run from its ranks, and puts it back on any others.

use std::collections::BTreeMap;
use std::path::PathBuf;

use irc_dialects::internal::*;
use irc_dialects::shape::List;
use irc_dialects::{Quoted, Result, bail, ensure};
use irc_formats::arrays::NamedTensors;
use irc_formats::checkpoint::{Checkpoint, Folder, Index, Position, StoredArray, write_rank};
use irc_runtime::ranks::Ranks;

use super::{StepProgram, Trainer};

/// Where and how often a [`Training`](crate::Training) is saved. Start from [`Checkpoints::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoints {
    /// It gets a folder `step-N` for each checkpoint. All ranks must see the same one.
    pub folder: PathBuf,
    /// The steps from one checkpoint to the next; 100 by default.
    pub every: u64,
    /// How many of the latest are kept; 1 by default.
    pub keep: usize,
    /// Whether to go on from the last checkpoint, if there is one. Otherwise the folder must have none.
    pub resume: bool,
}

impl Checkpoints {
    /// Checkpoints in this folder, with the defaults.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), every: 100, keep: 1, resume: false }
    }

    /// The checkpoint to go on from.
    pub(super) fn open(&self) -> Result<Option<Checkpoint>> {
        ensure!(self.every > 0 && self.keep > 0, Invalid, "`every` and `keep` of the checkpoints must be 1 or more");
        let folder = Folder(self.folder.clone());
        let last = if self.resume { folder.last()? } else { None };
        if let Some(steps) = folder.steps()?.last().filter(|_| !self.resume) {
            let name = self.folder.display();
            bail!(
                Input,
                "{name} has a checkpoint of step {steps}; resume from it with `--resume`, or choose another folder"
            );
        }
        Ok(last)
    }

    /// Makes sure, before the first step, that the folder can be written and that all ranks resume from one checkpoint.
    pub(super) fn begin(&self, ranks: &Ranks, resumed: Option<&Checkpoint>) -> Result<()> {
        let own = resumed.map_or(-1, |checkpoint| checkpoint.index.checksum().into());
        let are_alike = ranks.number_of_each(|_| own)?.iter().all(|&other| other == own);
        ensure!(
            are_alike,
            Input,
            "the ranks see different checkpoints in {}; all must share it",
            self.folder.display()
        );
        let folder = Folder(self.folder.clone());
        ranks.agree(ranks.is_first_process().then(|| folder.prepare()).transpose()).map(drop)
    }

    /// `last` is the step of the run's last checkpoint.
    pub(super) fn save(&self, trainer: &Trainer, position: Position, last: Option<u64>) -> Result<()> {
        let (folder, ranks) = (Folder(self.folder.clone()), trainer.ranks());
        let draft = ranks.agree(ranks.is_first_process().then(|| folder.draft(last)).transpose())?;
        let own = ranks.agree(write_own_blocks(trainer, &folder))?;
        let checksums = ranks.number_of_each(|rank| own.get(&rank).map_or(-1, |&checksum| checksum.into()))?;
        let files = checksums.into_iter().enumerate().filter_map(|(rank, it)| Some((rank, u32::try_from(it).ok()?)));
        let committed = draft.map(|draft| draft.commit(&index_of(trainer, position, files.collect())?, self.keep));
        ranks.agree(committed.transpose()).map(drop)
    }
}

/// Gives the checksum of each file, by its rank.
fn write_own_blocks(trainer: &Trainer, folder: &Folder) -> Result<BTreeMap<usize, u32>> {
    let mut files: BTreeMap<usize, NamedTensors> = BTreeMap::new();
    for argument in trainer.state_arguments()? {
        for (rank, block) in trainer.ranks().distinct_blocks(trainer.blocks_of(&argument)?) {
            files.entry(rank).or_default().insert(argument.name.into(), block.clone());
        }
    }
    files.iter().map(|(&rank, blocks)| Ok((rank, write_rank(&folder.unfinished(), rank, blocks)?))).collect()
}

fn index_of(trainer: &Trainer, position: Position, files: BTreeMap<usize, u32>) -> Result<Index> {
    let mut index = Index { position, files, arrays: Default::default() };
    for argument in trainer.state_arguments()? {
        let grid = trainer.ranks().grid(trainer.blocks_of(&argument)?)?;
        index.arrays.insert(argument.name.into(), StoredArray::new(argument.element, &argument.shape, grid));
    }
    Ok(index)
}

/// An error unless the checkpoint has just the state of this step.
pub(super) fn check_fit(index: &Index, step: &StepProgram) -> Result<()> {
    const CAUSE: &str = "it is of another model, `--wrt` or optimiser";
    for (name, ty) in step.program.arguments().filter(|(name, _)| step.state.contains(*name)) {
        let Some(stored) = index.arrays.get(name) else { bail!(Input, "it has no %{}; {CAUSE}", Quoted(name)) };
        let (element, ty) = (stored.element()?, ty.with_dist(None));
        let fits = ty == crate::Type::new(element, stored.shape.iter().copied());
        ensure!(fits, Input, "it has %{} as {element}{}, not {ty}", Quoted(name), List(&stored.shape));
    }
    match index.arrays.keys().find(|name| !step.state.contains(*name)) {
        Some(name) => bail!(Input, "it has %{}, which this run has not; {CAUSE}", Quoted(name)),
        None => Ok(()),
    }
}
