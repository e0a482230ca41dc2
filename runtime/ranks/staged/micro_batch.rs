//! A rank's link as the collectives of one micro-batch see it.

use irc_dialects::dist::{Communicator, Fill, Mesh, RankGroup};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::{Result, error};

/// Layouts find a block by its rank, so each micro-batch gives the ranks other numbers.
pub struct InMicroBatch<'a> {
    link: &'a dyn Communicator,
    /// The numbers of the ranks in this micro-batch.
    numbers: std::ops::Range<usize>,
}

impl<'a> InMicroBatch<'a> {
    pub fn new(link: &'a dyn Communicator, mesh: Mesh, micro_batch: usize) -> Self {
        let count = if mesh.time().is_some() { mesh.ranks() } else { Mesh::MAX_RANKS as usize };
        Self { link, numbers: micro_batch * count..(micro_batch + 1) * count }
    }

    fn real(&self, rank: usize) -> Result<usize> {
        let real = self.numbers.contains(&rank).then(|| rank - self.numbers.start);
        real.ok_or_else(|| error!(Invalid, "it needs data of another micro-batch"))
    }

    fn group(&self, group: &RankGroup) -> Result<RankGroup> {
        let ranks = group.ranks().iter().map(|&rank| self.real(rank)).collect::<Result<_>>()?;
        Ok(RankGroup::new(ranks, self.link.rank()))
    }
}

impl Communicator for InMicroBatch<'_> {
    fn rank(&self) -> usize {
        self.numbers.start + self.link.rank()
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        self.link.new_array(element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        self.link.all_reduce(&self.group(group)?, reducer, term)
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.link.reduce_scatter(&self.group(group)?, reducer, term, counts)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.link.all_gather(&self.group(group)?, block, counts)
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        self.link.all_to_all(&self.group(group)?, data, sent, received)
    }

    fn permute(
        &self,
        element: ElementType,
        sends: &[(usize, Tensor)],
        receives: &[(usize, usize)],
    ) -> Result<Vec<Tensor>> {
        let sends = sends.iter().map(|(receiver, array)| Ok((self.real(*receiver)?, array.clone())));
        let receives = receives.iter().map(|&(sender, count)| Ok((self.real(sender)?, count)));
        self.link.permute(element, &sends.collect::<Result<Vec<_>>>()?, &receives.collect::<Result<Vec<_>>>()?)
    }
}
