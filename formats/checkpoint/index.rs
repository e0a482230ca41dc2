//! The index of a checkpoint.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use indexmap::IndexMap;
use irc_dialects::interp::byte_size;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, ensure, error};
use serde::{Deserialize, Serialize};

use super::Grid;
use crate::arrays::check_rank;
use crate::files::write_whole;

pub(super) const FILE_NAME: &str = "index.json";
const FORMAT: &str = "irc checkpoint";
const VERSION: u64 = 1;
const MOST_BYTES: u64 = 256 << 20;

/// What every version of the format has.
#[derive(Deserialize)]
struct Heading {
    format: Option<String>,
    version: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexFile<Contents> {
    format: String,
    version: u64,
    /// Of the contents as compact JSON, so that white space does not count.
    crc32: u32,
    contents: Contents,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    pub steps: u64,
    pub examples: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub position: Position,
    /// For each rank that has a file, the checksum of the checksums in it.
    pub files: BTreeMap<usize, u32>,
    pub arrays: IndexMap<String, StoredArray>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredArray {
    element: String,
    pub shape: Vec<usize>,
    pub(super) blocks: Grid,
}

impl StoredArray {
    pub fn new(element: ElementType, shape: &[usize], blocks: Grid) -> Self {
        Self { element: element.name().into(), shape: shape.into(), blocks }
    }

    pub fn element(&self) -> Result<ElementType> {
        ElementType::from_name(&self.element).ok_or_else(|| error!(Syntax, "`{}` is no element type", self.element))
    }

    fn verify(&self, files: &BTreeMap<usize, u32>) -> Result<()> {
        check_rank(self.shape.len())?;
        byte_size(self.element()?, &self.shape).map_err(|error| error!(Syntax, "{}", error.message()))?;
        self.blocks.verify(&self.shape)?;
        let are_listed = self.blocks.ranks.iter().all(|rank| files.contains_key(rank));
        ensure!(are_listed, Syntax, "it has a block in a file that is not listed");
        Ok(())
    }
}

impl Index {
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&serde_json::to_vec(self).expect("an index is plain data"))
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let (name, mut text) = (path.display(), Vec::new());
        let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut text));
        let length = read.map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
        ensure!(length as u64 <= MOST_BYTES, Unsupported, "{name} has more than {MOST_BYTES} bytes, the limit");
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);

        let damaged = |cause| error!(Syntax, "{name} is damaged: {cause}");
        let Heading { format, version } = serde_json::from_slice(text).map_err(damaged)?;
        ensure!(format.as_deref() == Some(FORMAT), Input, "{name} is not the index of a checkpoint of irc");
        if let Some(version) = version {
            ensure!(
                version == VERSION,
                Unsupported,
                "{name} has format {version}, but this irc reads format {VERSION}"
            );
        }
        let IndexFile::<Self> { crc32, contents: index, .. } = serde_json::from_slice(text).map_err(damaged)?;
        for (array, stored) in &index.arrays {
            stored.verify(&index.files).map_err(|error| error.context(format_args!("{name} is damaged: `{array}`")))?;
        }
        let Position { steps, examples } = index.position;
        ensure!(i64::try_from(steps.max(examples)).is_ok(), Syntax, "{name} is damaged: its counts are too large");
        ensure!(index.checksum() == crc32, Syntax, "{name} is damaged: it does not match its checksum");
        Ok(index)
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        for (array, stored) in &self.arrays {
            let internal = |error: irc_dialects::Error| error!(Internal, "`{array}`: {}", error.message());
            stored.verify(&self.files).map_err(internal)?;
        }
        let file = IndexFile { format: FORMAT.into(), version: VERSION, crc32: self.checksum(), contents: self };
        let text = serde_json::to_string(&file).expect("an index is plain data");
        let fits = (text.len() as u64) < MOST_BYTES;
        ensure!(fits, Unsupported, "the index of a checkpoint has at most {MOST_BYTES} bytes");
        write_whole(path, |file| writeln!(file, "{text}"))
    }
}
