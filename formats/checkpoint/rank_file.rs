//! The file of one rank's blocks.

use std::ops::Range;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use irc_dialects::interp::Tensor;
use irc_dialects::{Result, ensure, error};

use crate::arrays::{NamedTensors, safetensors};

/// Each chunk of a block has a checksum, so a reader that wants a part of the block need not read it all.
const CHUNK_BYTES: usize = 1 << 20;
/// The note in the header that lists them, as JSON.
const CHECKSUMS: &str = "crc32";

type Checksums = IndexMap<String, Vec<u32>>;

pub(super) fn path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("rank-{rank}.safetensors"))
}

/// Writes a rank's blocks into the folder of one checkpoint. Gives the checksum that the index lists for the file.
pub fn write_rank(folder: &Path, rank: usize, blocks: &NamedTensors) -> Result<u32> {
    let of_chunks = |block: &Tensor| block.bytes().chunks(CHUNK_BYTES).map(crc32fast::hash).collect();
    let checksums: Checksums = blocks.iter().map(|(name, block)| (name.clone(), of_chunks(block))).collect();
    let note = serde_json::to_string(&checksums).expect("checksums are plain data");
    let checksum = crc32fast::hash(note.as_bytes());
    safetensors::write_with_notes(blocks, Some([(CHECKSUMS.into(), note)].into()), &path(folder, rank))?;
    Ok(checksum)
}

pub(super) struct RankFile(IndexMap<String, Block>);

#[derive(Clone)]
pub(super) struct Block {
    pub data: Tensor,
    /// The checksum of each chunk that has not been read yet.
    unchecked: Vec<Option<u32>>,
}

impl RankFile {
    /// Maps the file, and reads only its header.
    pub fn open(folder: &Path, rank: usize, checksum: u32) -> Result<Self> {
        let path = path(folder, rank);
        let (name, (arrays, notes)) = (path.display(), safetensors::read_with_notes(&path)?);
        let note = notes.get(CHECKSUMS).filter(|note| crc32fast::hash(note.as_bytes()) == checksum);
        let note = note.ok_or_else(|| error!(Syntax, "{name} is damaged, or belongs to another checkpoint"))?;
        let checksums: Checksums =
            serde_json::from_str(note).map_err(|cause| error!(Syntax, "{name} is damaged: {cause}"))?;
        let mut blocks = IndexMap::new();
        for (array, data) in arrays {
            let listed =
                checksums.get(&array).filter(|listed| listed.len() == data.bytes().len().div_ceil(CHUNK_BYTES));
            let listed = listed.ok_or_else(|| error!(Syntax, "{name} is damaged: `{array}` lacks its checksums"))?;
            blocks.insert(array, Block { data, unchecked: listed.iter().copied().map(Some).collect() });
        }
        Ok(Self(blocks))
    }

    pub fn block(&self, array: &str) -> Option<Block> {
        self.0.get(array).cloned()
    }
}

impl Block {
    /// The bytes of some elements, of which there is at least one.
    pub fn read(&mut self, elements: Range<usize>) -> Result<&[u8]> {
        let (bytes, width) = (self.data.bytes(), self.data.element().bytes());
        let wanted = elements.start * width..elements.end * width;
        for chunk in wanted.start / CHUNK_BYTES..wanted.end.div_ceil(CHUNK_BYTES) {
            if let Some(checksum) = self.unchecked[chunk] {
                let found = crc32fast::hash(&bytes[chunk * CHUNK_BYTES..bytes.len().min((chunk + 1) * CHUNK_BYTES)]);
                ensure!(found == checksum, Syntax, "its elements do not match their checksum");
                self.unchecked[chunk] = None;
            }
        }
        Ok(&bytes[wanted])
    }
}
