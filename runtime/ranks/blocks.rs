//! Arrays block by block, for state that no process ever holds whole.

use irc_dialects::dist::{self, Part, RankGroup};
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Type;
use irc_dialects::shape::{Bindings, Dim};
use irc_dialects::{Result, ensure};
use irc_formats::checkpoint::{Grid, Region, Span};

use super::{Ranks, Sharded};

impl Ranks {
    /// Whether this process runs rank 0.
    pub fn is_first_process(&self) -> bool {
        self.own.start == 0
    }

    /// The elements of an array of fixed sizes that a rank holds.
    fn region(&self, ty: &Type, rank: usize) -> Result<Region> {
        let Some(layout) = ty.dist() else { return Ok(Region::whole(&Bindings::default().sizes(&ty.shape)?)) };
        ensure!(layout.partial.is_empty(), Unsupported, "state cannot be partial, as {ty} is");
        let coords = self.with_coords(rank, &Bindings::default());
        let span = |part: &Part| {
            let (start, length) = part.block(layout.mesh, self.function.facts());
            let (start, length) = (coords.size(start)?, coords.size(length)?);
            Ok(Span { size: coords.size(part.size)?, held: start..start + length })
        };
        let spans =
            |(dim, &size): (&dist::DimLayout, &Dim)| dist::spelled_out(dim.parts(), size).iter().map(span).collect();
        layout.dims.iter().zip(&ty.shape).map(spans).collect::<Result<_>>().map(Region)
    }

    /// The argument at `position`, of fixed sizes, from the block that `make` gives for each rank of this process
    /// that is in its mesh.
    pub fn make_blocks(&self, position: usize, mut make: impl FnMut(&Region) -> Result<Tensor>) -> Result<Sharded> {
        let ty = self.argument_type(position)?;
        let blocks = self.own.clone().map(|rank| match ty.dist() {
            Some(layout) if !layout.mesh.contains(rank) => Tensor::from_bytes(ty.element, &[0], Vec::new()),
            _ => make(&self.region(&ty, rank)?),
        });
        Ok(Sharded { blocks: blocks.collect::<Result<_>>()?, ty })
    }

    /// The blocks of this process that are not empty, and that no earlier rank has a copy of.
    pub fn distinct_blocks<'a>(&self, array: &'a Sharded) -> impl Iterator<Item = (usize, &'a Tensor)> {
        let (holders, blocks) = (dist::holders(&array.ty), self.own.clone().zip(&array.blocks));
        blocks.filter(move |(rank, block)| block.count() > 0 && holders.contains(rank))
    }

    /// Where the distinct blocks of all processes lie in an array of fixed sizes.
    pub fn grid(&self, array: &Sharded) -> Result<Grid> {
        let regions = dist::holders(&array.ty).into_iter().map(|rank| Ok((rank, self.region(&array.ty, rank)?)));
        regions.collect::<Result<_>>().map(Grid::of)
    }

    /// Waits for all processes. It is an error on each of them if the outcome is one on any.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        if self.own.len() < self.world {
            let failure = outcome.as_ref().err();
            self.on_each(|_| failure.cloned().map_or(Ok(()), Err))?;
        }
        outcome
    }

    /// A number from each rank of the world. Every process must ask.
    pub fn number_of_each(&self, number: impl Fn(usize) -> i64 + Sync) -> Result<Vec<i64>> {
        if self.own.len() == self.world {
            return Ok(self.own.clone().map(number).collect());
        }
        let mut gathered = self.on_each(|link| {
            let everyone = RankGroup::new((0..self.world).collect(), link.rank());
            link.all_gather(&everyone, &Tensor::new(&[1], vec![number(link.rank())])?, &vec![1; self.world])
        })?;
        Ok(gathered.remove(0).to_i64())
    }
}
