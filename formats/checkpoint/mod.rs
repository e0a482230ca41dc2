//! Checkpoints: the state of a training run, as a safetensors file for each rank and an index.
//!
//! ```text
//! FOLDER/irc.lock
//! FOLDER/step-200/index.json            the format version, the step, and how each array is cut
//! FOLDER/step-200/rank-0.safetensors    the blocks of one rank, and checksums of them
//! ```
//!
//! The index has a checksum of itself and one of each file's checksums, so every byte that is read is checked.

mod folder;
mod grid;
mod index;
mod rank_file;
mod reader;
#[cfg(test)]
mod tests;

pub use self::folder::{Draft, Folder};
pub use self::grid::{Grid, Region, Span};
pub use self::index::{Index, Position, StoredArray};
pub use self::rank_file::write_rank;
pub use self::reader::Checkpoint;
