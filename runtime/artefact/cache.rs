//! Machine code that is kept on disk, for later compiles of the same program by any process.
//!
//! An entry is laid out as an artefact with no weights. It holds all that its code was made from, so the hash that
//! names it need not be unique. Entries appear whole and never change, so nobody takes a lock.

use std::fmt::Write;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Weight};
use irc_dialects::{Result, error};
use irc_formats::files::{folder_of, write_whole};

use super::layout::{self, Cache, Contents};
use super::{decode, encode, stamp};
use crate::code::{Generated, Settings};

/// Entries are dealt to so many folders, so that making room looks at a few of them only.
const SHARDS: u64 = 16;
const SHARD_BYTES: u64 = (1 << 30) / SHARDS;
const EXTENSION: &str = "code";

/// What [`Settings::generate`] gives, from the cache in `folder` if it is there.
pub fn generate_cached(folder: &Path, function: &Function, settings: &Settings) -> Result<Generated> {
    let Some(entry) = Entry::of(folder, function, settings) else { return settings.generate(function) };
    if let Some(generated) = entry.read(function) {
        return Ok(generated);
    }
    let generated = settings.generate(function)?;
    // A full or read-only disk only costs the next compile its time.
    let _ = entry.write(&generated);
    Ok(generated)
}

struct Entry {
    path: PathBuf,
    key: String,
}

impl Entry {
    /// None if the function has an operation of another crate, whose meaning the stamp does not cover.
    fn of(folder: &Path, function: &Function, settings: &Settings) -> Option<Entry> {
        // Code does not depend on the data of weights.
        let mut bare = function.clone();
        for weight in bare.params_mut().iter_mut().filter_map(|param| param.weight.as_mut()) {
            *weight = Weight { data: None, file: Some(("".into(), 0)) };
        }
        let (mut key, mut is_built_in) = (format!("{} {}\n{bare}", stamp(), settings.key()), true);
        function.walk(|op| {
            is_built_in &= op.def.is_built_in();
            // The code holds these for its errors.
            let _ = writeln!(key, "{} {:?}", op.origin(), op.origin().offset);
        });
        let mut hasher = DefaultHasher::new();
        hasher.write(key.as_bytes());
        let hash = hasher.finish();
        let path = folder.join(format!("{:x}/{hash:016x}.{EXTENSION}", hash % SHARDS));
        is_built_in.then_some(Entry { path, key })
    }

    /// None if it is missing, damaged, or for another program.
    fn read(&self, function: &Function) -> Option<Generated> {
        let bytes = fs::read(&self.path).ok()?;
        let (Contents { text, cache }, _) = layout::read(&bytes).ok()?;
        let generated = decode(cache.filter(|_| text == self.key)?.bytes, function).ok()?;
        let _ = File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(generated)
    }

    fn write(&self, generated: &Generated) -> Result<()> {
        let shard = folder_of(&self.path);
        // Whoever can write an entry can run code in this process.
        let prepared = DirBuilder::new().recursive(true).mode(0o700).create(shard);
        prepared.and_then(|()| trim(shard, SHARD_BYTES)).map_err(|cause| error!(Io, "{cause}"))?;
        let cache = Cache { stamp: &stamp(), bytes: &encode(generated)? };
        write_whole(&self.path, |file| layout::write(file, &Contents { text: &self.key, cache: Some(cache) }, &[]))
    }
}

/// Removes the entries that have gone unused longest, until the rest fit. Another process may be at it too.
fn trim(shard: &Path, most_bytes: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let (path, metadata) = (entry.path(), entry.metadata().ok()?);
        (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut entries: Vec<_> = fs::read_dir(shard)?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_entries_that_were_used_last_stay_and_so_do_other_files() {
        let shard = tempfile::tempdir().unwrap();
        for (name, used) in [("a.code", 3), ("b.code", 1), ("c.code", 2), ("notes.txt", 0)] {
            let file = File::create(shard.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(used)).unwrap();
        }
        trim(shard.path(), 250).unwrap();
        let mut left: Vec<_> = fs::read_dir(shard.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["a.code", "c.code", "notes.txt"]);
    }
}
