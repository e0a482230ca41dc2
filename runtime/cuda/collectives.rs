//! Collectives between GPUs, through NCCL. The ranks' own communicator introduces them to each other, and takes
//! whatever NCCL cannot: other reductions than sums, permutes, and groups in which ranks share a GPU.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::dist::{Collective, Communicator, Fill, RankGroup, Transfer, end_to_end, stretch_of};
use irc_dialects::internal::*;
use irc_dialects::interp::{Evaluation, Tensor};
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::shape::Bindings;
use irc_passes::lower::program::HostOperation;
use rustc_hash::{FxHashMap, FxHashSet};

use super::driver::{Exchange, KEY_BYTES, Link, Pending, Span};
use super::memory::Resident;
use super::stream::GpuStream;
use crate::device::Stream;

#[derive(Default)]
pub struct Links {
    /// By the ranks of a group.
    agreements: FxHashMap<Vec<usize>, Agreement>,
    /// The last exchange that was started, and the ranks of its group.
    latest: Option<(Vec<usize>, Arc<dyn Pending>)>,
}

/// A number that the members of a group have in common, and its link if it can have one.
type Agreement = (u64, Option<Box<dyn Link>>);

pub fn evaluate(
    stream: &mut GpuStream,
    host: &HostOperation,
    operands: &[Tensor],
    bindings: &Bindings,
    communicator: &dyn Communicator,
) -> Result<Vec<Tensor>> {
    let communicator = &OnGpus { stream: RefCell::new(stream), host: communicator };
    let run =
        |operands, attrs: &_, types| Evaluation::run(host.evaluate, operands, attrs, types, bindings, communicator);
    if host.name != Collective::AllReduce.def().name || operands.len() == 1 {
        return run(operands, &host.attrs, &host.result_types);
    }
    // A bucket would be packed by the host, so its members go one by one.
    let mut results = Vec::new();
    for (at, transfer) in Transfer::read(&host.attrs)?.chunks(1).enumerate() {
        results.extend(run(&operands[at..=at], &Collective::bucket_attrs(transfer), &host.result_types[at..=at])?);
    }
    Ok(results)
}

struct OnGpus<'a, 'b> {
    stream: RefCell<&'a mut GpuStream<'b>>,
    host: &'a dyn Communicator,
}

fn can_sum(reducer: Reducer, element: ElementType) -> bool {
    reducer == Reducer::Sum && !matches!(element, ElementType::Bool | ElementType::I16 | ElementType::U16)
}

fn spans(start: u64, counts: &[usize], element: ElementType) -> Vec<Span> {
    end_to_end(counts)
        .map(|range| (start + (range.start * element.bytes()) as u64, range.len() * element.bytes()))
        .collect()
}

fn are_equal(counts: &[usize]) -> bool {
    counts.iter().all(|&count| count == counts[0])
}

impl OnGpus<'_, '_> {
    /// The bytes that each member gives.
    fn of_all(&self, group: &RankGroup, own: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let length = own.len();
        let all = self.host.all_gather(group, &Tensor::new(&[length], own)?, &vec![length; group.size()])?;
        Ok(all.bytes().chunks(length).map(<[u8]>::to_vec).collect())
    }

    /// Whether the group has a link, which is made if its members do not all hold the same. Asking each time also keeps
    /// a rank out of NCCL, where it would wait for ever, once another has failed.
    fn is_linked(&self, group: &RankGroup) -> Result<bool> {
        if group.size() == 1 {
            return Ok(false);
        }
        let mut stream = self.stream.borrow_mut();
        let lane = stream.lane();
        let known = lane.links.agreements.get(group.ranks());
        let own = known.map_or(0, |(number, _)| *number).to_le_bytes();
        let is_shared = self.of_all(group, own.to_vec())?.iter().all(|other| *other == own);
        if let Some((_, link)) = known.filter(|_| is_shared) {
            return Ok(link.is_some());
        }
        let invitation = lane.queue.invitation(group.position() == 0)?;
        // The key, the GPU's 16 bytes, and whether this rank has NCCL.
        let own = invitation.map_or(vec![0; KEY_BYTES + 16 + 1], |it| [&it.key[..], &it.gpu, &[1]].concat());
        let all = self.of_all(group, own)?;
        let gpus: FxHashSet<_> = all.iter().filter(|it| it.ends_with(&[1])).map(|it| &it[KEY_BYTES..]).collect();
        let key = all[0].first_chunk().expect("an invitation starts with a key");
        let link = (gpus.len() == group.size()).then(|| lane.queue.link(key, group)).transpose()?;
        let (is_linked, mut number) = (link.is_some(), DefaultHasher::new());
        all.hash(&mut number);
        // Never 0, which is what a rank with no agreement gives.
        lane.links.agreements.insert(group.ranks().to_vec(), (number.finish() | 1, link));
        Ok(is_linked)
    }

    /// A result of `count` elements, which is still arriving. `exchange` is given the addresses of the operand and of
    /// that result.
    fn exchange(
        &self,
        group: &RankGroup,
        operand: &Tensor,
        count: usize,
        exchange: impl FnOnce(u64, u64) -> Exchange,
    ) -> Result<Tensor> {
        let mut stream = self.stream.borrow_mut();
        let ((held, from), bytes) = (stream.find(operand)?, count * operand.element().bytes());
        let result = stream.allocate(bytes)?;
        stream.finish()?;
        let Links { agreements, latest } = &mut stream.lane().links;
        // Two of NCCL's communicators that work on one GPU at once can wait for each other for ever.
        if let Some((_, other)) = latest.take().filter(|(ranks, _)| ranks != group.ranks()) {
            other.wait()?;
        }
        let link = agreements.get_mut(group.ranks()).and_then(|(_, link)| link.as_mut()).expect("the group is linked");
        // SAFETY: the stream's queue is idle, and the result's storage holds both buffers until it has arrived.
        let pending = unsafe { link.start(&exchange(from, result.start()), self.host, group)? };
        *latest = Some((group.ranks().to_vec(), pending.clone()));
        Tensor::from_storage(operand.element(), &[count], Arc::new(Resident::arriving(result, bytes, pending, held)), 0)
    }
}

impl Communicator for OnGpus<'_, '_> {
    fn rank(&self) -> usize {
        self.host.rank()
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        self.host.new_array(element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        let (element, count) = (term.element(), term.count());
        if !can_sum(reducer, element) || !self.is_linked(group)? {
            return self.host.all_reduce(group, reducer, term);
        }
        self.exchange(group, term, count, |from, to| Exchange::Sum { from, to, element, count })
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let (element, count) = (term.element(), counts[group.position()]);
        if !can_sum(reducer, element) || !self.is_linked(group)? {
            return self.host.reduce_scatter(group, reducer, term, counts);
        }
        if are_equal(counts) {
            return self.exchange(group, term, count, |from, to| Exchange::ScatteredSum { from, to, element, count });
        }
        let start: usize = counts[..group.position()].iter().sum();
        stretch_of(&self.all_reduce(group, reducer, term)?, start..start + count)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        if !self.is_linked(group)? {
            return self.host.all_gather(group, block, counts);
        }
        let (element, bytes) = (block.element(), block.count() * block.element().bytes());
        self.exchange(group, block, counts.iter().sum(), |from, to| match are_equal(counts) {
            true => Exchange::Gather { from: (from, bytes), to },
            false => Exchange::Pairs { sends: vec![(from, bytes); group.size()], receives: spans(to, counts, element) },
        })
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        if !self.is_linked(group)? {
            return self.host.all_to_all(group, data, sent, received);
        }
        self.exchange(group, data, received.iter().sum(), |from, to| Exchange::Pairs {
            sends: spans(from, sent, data.element()),
            receives: spans(to, received, data.element()),
        })
    }

    fn permute(
        &self,
        element: ElementType,
        sends: &[(usize, Tensor)],
        receives: &[(usize, usize)],
    ) -> Result<Vec<Tensor>> {
        self.host.permute(element, sends, receives)
    }

    fn send(&self, receiver: usize, tag: u64, array: &Tensor) -> Result<()> {
        self.host.send(receiver, tag, array)
    }

    fn receive(&self, sender: usize, tag: u64, element: ElementType) -> Result<Tensor> {
        self.host.receive(sender, tag, element)
    }
}
