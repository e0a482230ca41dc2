//! The bytes of an artefact. Every released format must keep opening, so nothing here names a type of the compiler.
//!
//! A file is a header, the contents, and the weights, which start at the next multiple of 64 bytes.
//!
//! | bytes | the header, little-endian |
//! | --- | --- |
//! | 8 | the magic |
//! | 4 | the format |
//! | 4 + 8 | the CRC-32 and the length of the contents |
//! | 4 + 8 | from format 2 on, the same for all that follows the contents |

use std::io::{self, Write};
use std::ops::Range;

use crc32fast::Hasher;
use irc_dialects::interp::Storage;
use irc_dialects::{Error, Result, bail, ensure, error};
use irc_formats::kind::ARTEFACT_MAGIC;
use irc_formats::mapped::{WEIGHT_ALIGNMENT, write_padded};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 2;
const HEADER_BYTES: usize = 36;
/// Each thread holds so much of the file in memory while it is checked.
const CHECKED_AT_ONCE: usize = 2 << 20;

/// The contents of format 2, in postcard's encoding.
#[derive(Serialize, Deserialize)]
pub struct Contents<'a> {
    /// The fused program. Each weight's offset counts from the first weight.
    pub text: &'a str,
    #[serde(borrow)]
    pub cache: Option<Cache<'a>>,
}

/// Bytes that mean something only to a compiler with the same stamp.
#[derive(Serialize, Deserialize)]
pub struct Cache<'a> {
    pub stamp: &'a str,
    pub bytes: &'a [u8],
}

/// How the contents of format 1 start. Steps and machine code with no stamp follow.
#[derive(Deserialize)]
struct Contents1<'a> {
    _architecture: &'a str,
    text: &'a str,
}

/// What the header says of a run of bytes.
struct Section {
    checksum: u32,
    length: u64,
}

impl Section {
    fn to_bytes(&self) -> Vec<u8> {
        [&self.checksum.to_le_bytes()[..], &self.length.to_le_bytes()].concat()
    }

    fn read(header: &mut &[u8]) -> Result<Section> {
        Ok(Section { checksum: u32::from_le_bytes(take(header)?), length: u64::from_le_bytes(take(header)?) })
    }

    /// The section's place in the file, if it lies there unharmed from `start` on.
    fn check(&self, file: &dyn Storage, start: usize, name: &str) -> Result<Range<usize>> {
        let end = start.saturating_add(self.length as usize);
        if end > file.bytes().len() {
            return Err(cut_short());
        }
        let is_intact = checksum(file, start..end) == self.checksum;
        ensure!(is_intact, Syntax, "the artefact is damaged: the checksum of its {name} is wrong");
        Ok(start..end)
    }
}

/// Sums up what is written to it.
#[derive(Default)]
struct Measure {
    hasher: Hasher,
    length: u64,
}

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn write(file: &mut impl Write, contents: &Contents, weights: &[&[u8]]) -> io::Result<()> {
    let contents = postcard::to_stdvec(contents).map_err(io::Error::other)?;
    let end = HEADER_BYTES + contents.len();
    let padding = &[0; WEIGHT_ALIGNMENT][..end.next_multiple_of(WEIGHT_ALIGNMENT) - end];
    let write_weights = |mut sink: &mut dyn Write| {
        sink.write_all(padding)?;
        write_padded(&mut sink, weights.iter().copied())
    };
    // The file may be a pipe, so the header cannot be filled in afterwards.
    let mut measure = Measure::default();
    write_weights(&mut measure)?;

    file.write_all(&ARTEFACT_MAGIC)?;
    file.write_all(&FORMAT.to_le_bytes())?;
    file.write_all(&Section { checksum: crc32fast::hash(&contents), length: contents.len() as u64 }.to_bytes())?;
    file.write_all(&Section { checksum: measure.hasher.finalize(), length: measure.length }.to_bytes())?;
    file.write_all(&contents)?;
    write_weights(file)
}

/// The contents of a file whose checksums hold, and where its weights start.
pub fn read(file: &dyn Storage) -> Result<(Contents<'_>, usize)> {
    let bytes = file.bytes();
    let Some(mut rest) = bytes.strip_prefix(&ARTEFACT_MAGIC) else {
        bail!(Syntax, "this is not an artefact of `irc build`");
    };
    let format = u32::from_le_bytes(take(&mut rest)?);
    ensure!(
        (1..=FORMAT).contains(&format),
        Unsupported,
        "the artefact has format version {format}, but this irc reads 1 to {FORMAT}; \
         use the irc that built it, or build it again"
    );
    let contents = Section::read(&mut rest)?;
    let weights = (format > 1).then(|| Section::read(&mut rest)).transpose()?;
    let place = contents.check(file, bytes.len() - rest.len(), "program")?;
    if let Some(weights) = weights {
        weights.check(file, place.end, "weights")?;
    }
    let weights_start = place.end.next_multiple_of(WEIGHT_ALIGNMENT);
    let contents = match format {
        1 => postcard::from_bytes(&bytes[place]).map(|Contents1 { text, .. }| Contents { text, cache: None }),
        _ => postcard::from_bytes(&bytes[place]),
    };
    Ok((contents.map_err(damaged)?, weights_start))
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Syntax, "the artefact is damaged: {cause}")
}

fn cut_short() -> Error {
    error!(Syntax, "the artefact is cut short")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*first)
}

/// Gives the pages of a large range back as it goes, so that checking weights does not make them resident.
fn checksum(file: &dyn Storage, range: Range<usize>) -> u32 {
    if range.len() <= CHECKED_AT_ONCE {
        return crc32fast::hash(&file.bytes()[range]);
    }
    let hash_from = |start: usize| {
        let part = start..range.end.min(start + CHECKED_AT_ONCE);
        let mut hasher = Hasher::new();
        hasher.update(&file.bytes()[part.clone()]);
        file.release(part);
        hasher
    };
    let join = |mut first: Hasher, second: Hasher| {
        first.combine(&second);
        first
    };
    range.clone().into_par_iter().step_by(CHECKED_AT_ONCE).map(hash_from).reduce(Hasher::new, join).finalize()
}
