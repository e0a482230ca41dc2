//! Reads any region of a stored array out of the blocks that overlap it.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};

use irc_dialects::internal::*;
use irc_dialects::interp::{Tensor, byte_size, reserved};
use irc_dialects::{Error, Result, error};
use rustc_hash::FxHashMap;

use super::grid::Segment;
use super::rank_file::{self, Block, RankFile};
use super::{Index, Region, index};

/// One checkpoint. A rank's file is opened when a block of it is first wanted.
pub struct Checkpoint {
    pub folder: PathBuf,
    pub index: Index,
    files: FxHashMap<usize, RankFile>,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let index = Index::read(&folder.join(index::FILE_NAME))?;
        Ok(Self { folder: folder.into(), index, files: FxHashMap::default() })
    }

    /// A region of an array that the index lists, in memory of its own.
    pub fn read(&mut self, name: &str, region: &Region) -> Result<Tensor> {
        let Self { folder, index, files } = self;
        let (array, shape) = (&index.arrays[name], region.shape());
        let (element, grid) = (array.element()?, &array.blocks);
        let mut bytes = reserved(byte_size(element, &shape)?)?;
        if region.is_empty() {
            return Tensor::from_bytes(element, &shape, bytes);
        }
        let damaged = |number: usize, cause: Error| {
            cause
                .context(format_args!("{} is damaged: `{name}`", rank_file::path(folder, grid.ranks[number]).display()))
        };
        let mut open = |number: usize| {
            let rank = grid.ranks[number];
            let file = match files.entry(rank) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(RankFile::open(folder, rank, index.files[&rank])?),
            };
            let fits =
                |block: &Block| block.data.element() == element && *block.data.shape() == *grid.block_shape(number);
            let block = file.block(name).filter(fits);
            block.ok_or_else(|| damaged(number, error!(Syntax, "its block is not the one that the index lists")))
        };
        let mut blocks: Vec<Option<Block>> = vec![None; grid.ranks.len()];
        let dims: Vec<_> = (0..shape.len()).map(|dim| (grid.blocks_along(dim), grid.segments(region, dim))).collect();
        for_each_run(&dims, 0, 0, &mut |number, elements| {
            let block = match &mut blocks[number] {
                Some(block) => block,
                unopened => unopened.insert(open(number)?),
            };
            bytes.extend_from_slice(block.read(elements).map_err(|cause| damaged(number, cause))?);
            Ok(())
        })?;
        blocks.iter().flatten().for_each(|block| block.data.release());
        Tensor::from_bytes(element, &shape, bytes)
    }
}

/// Calls `visit` on each run of a region in row-major order, with its block and its elements there. `dims` has the
/// number of blocks along each dim and the region's segments; `block` and `row` stand for the dims before those.
fn for_each_run(
    dims: &[(usize, Vec<Segment>)],
    block: usize,
    row: usize,
    visit: &mut dyn FnMut(usize, Range<usize>) -> Result<()>,
) -> Result<()> {
    let Some(((blocks, segments), inner)) = dims.split_first() else { return visit(block, row..row + 1) };
    for segment in segments {
        let (block, start) = (block * blocks + segment.block, row * segment.block_length);
        let mut rows = start + segment.within.start..start + segment.within.end;
        if inner.is_empty() {
            visit(block, rows)?;
        } else {
            rows.try_for_each(|row| for_each_run(inner, block, row, visit))?;
        }
    }
    Ok(())
}
