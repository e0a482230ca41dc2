//! The folder of a run's checkpoints.
//!
//! A checkpoint is written under another name and renamed when all of it is on the disk, and an old one is renamed
//! before it is removed. So whenever a run is killed, each `step-N` is whole.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use irc_dialects::{Error, Result, bail, ensure, error};

use super::{Checkpoint, Index, index, rank_file};

/// It also marks the folder as irc's before there is a checkpoint.
const LOCK: &str = "irc.lock";
const UNFINISHED: &str = "irc.unfinished";
const STEP_PREFIX: &str = "step-";

#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

/// A checkpoint that is being written. It keeps other runs out of the folder.
pub struct Draft {
    folder: Folder,
    lock: File,
}

impl Folder {
    fn step(&self, steps: u64) -> PathBuf {
        self.0.join(format!("{STEP_PREFIX}{steps}"))
    }

    /// Where the ranks write their files while there is a [`Draft`].
    pub fn unfinished(&self) -> PathBuf {
        self.0.join(UNFINISHED)
    }

    fn names(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        match fs::read_dir(&self.0).and_then(|entries| entries.map(name).collect()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(|cause| error!(Io, "cannot read the folder {}: {cause}", self.0.display())),
        }
    }

    /// The steps that have a checkpoint, in rising order.
    pub fn steps(&self) -> Result<Vec<u64>> {
        let number = |name: &String| {
            let digits = name.strip_prefix(STEP_PREFIX)?;
            digits.parse().ok().filter(|steps: &u64| steps.to_string() == digits)
        };
        let mut steps: Vec<u64> = self.names()?.iter().filter_map(number).collect();
        steps.sort_unstable();
        Ok(steps)
    }

    /// The last checkpoint. None if the folder is missing or empty, or if its run was stopped before it had written one.
    pub fn last(&self) -> Result<Option<Checkpoint>> {
        if let Some(&steps) = self.steps()?.last() {
            let checkpoint = Checkpoint::open(&self.step(steps))?;
            let (name, stored) = (checkpoint.folder.display(), checkpoint.index.position.steps);
            ensure!(stored == steps, Input, "{name} holds the checkpoint of step {stored}");
            return Ok(Some(checkpoint));
        }
        let (name, names) = (self.0.display(), self.names()?);
        let is_a_step = Checkpoint::open(&self.0).is_ok();
        ensure!(!is_a_step, Input, "{name} is one checkpoint; give the folder that holds it");
        let is_ours = names.is_empty() || names.iter().any(|name| name == LOCK);
        ensure!(is_ours, Input, "{name} has files, but no checkpoint of irc to resume from");
        Ok(None)
    }

    /// Makes the folder, so that a run which cannot write there fails before its first step.
    pub fn prepare(&self) -> Result<File> {
        let open = || File::options().create(true).append(true).open(self.0.join(LOCK));
        fs::create_dir_all(&self.0).and_then(|()| open()).map_err(|cause| self.unwritable(cause))
    }

    /// Starts a checkpoint. `last` is the step of the one that this run has resumed from or has last written.
    pub fn draft(&self, last: Option<u64>) -> Result<Draft> {
        let (name, draft) = (self.0.display(), Draft { folder: self.clone(), lock: self.prepare()? });
        // Some network file systems have no locks, which is no reason to lose a run.
        if let Err(TryLockError::WouldBlock) = draft.lock.try_lock() {
            bail!(Io, "another run is writing a checkpoint to {name}");
        }
        let is_as_left = self.steps()?.last().is_none_or(|&found| Some(found) <= last);
        ensure!(is_as_left, Io, "another run has written a checkpoint to {name}");
        let cleared = self.remove_unfinished().and_then(|()| fs::create_dir(self.unfinished()));
        cleared.map_err(|cause| self.unwritable(cause))?;
        Ok(draft)
    }

    fn remove_unfinished(&self) -> io::Result<()> {
        if fs::exists(self.unfinished())? { fs::remove_dir_all(self.unfinished()) } else { Ok(()) }
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        error!(Io, "cannot write a checkpoint to {}: {cause}", self.0.display())
    }
}

impl Draft {
    /// Once all ranks have written their files, makes them a checkpoint. Then removes all but the last `kept`.
    pub fn commit(self, index: &Index, kept: usize) -> Result<()> {
        let (folder, unfinished) = (&self.folder, self.folder.unfinished());
        for &rank in index.files.keys() {
            let is_here = rank_file::path(&unfinished, rank).is_file();
            ensure!(is_here, Io, "the file of rank {rank} is not in {}; all ranks must share it", unfinished.display());
        }
        index.write(&unfinished.join(index::FILE_NAME))?;
        let earlier = folder.steps()?;
        let replace = || {
            sync(&unfinished)?;
            fs::rename(&unfinished, folder.step(index.position.steps))?;
            sync(&folder.0)?;
            for &steps in &earlier[..(earlier.len() + 1).saturating_sub(kept.max(1))] {
                fs::rename(folder.step(steps), &unfinished)?;
                folder.remove_unfinished()?;
            }
            Ok(())
        };
        replace().map_err(|cause| folder.unwritable(cause))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Closing the file would leave it locked while a forked child has a copy.
        let _ = self.lock.unlock();
    }
}

/// Puts the names in a folder on the disk.
fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
