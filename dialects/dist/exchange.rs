//! Runs collectives on one rank: packs its block, calls its communicator, and unpacks what comes back.
//!
//! Data that already lie in the order in which they travel are neither packed nor unpacked.

use std::ops::Range;

use super::blocks::{Passage, Piece, Segment, Side};
use super::communicator::{end_to_end, stretch_of};
use super::shards::check_block;
use super::{Axis, Communicator, RankGroup, Source, Transfer};
use crate::interp::{Evaluation, Tensor, byte_size, scalar_tensor};
use crate::ir::Reducer;
use crate::{Result, ensure};

/// The operands of a bucket travel end to end.
pub(super) fn all_reduce(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (transfer, link) = (Transfer::read(run.attrs)?.remove(0), run.communicator);
    let counts: Vec<usize> = run.operands.iter().map(Tensor::count).collect();
    let term = match run.operands {
        [only] => only.clone(),
        operands => link.new_array(transfer.to.element, counts.iter().sum(), &mut |bytes| {
            concatenate(operands, bytes);
            Ok(())
        })?,
    };
    let total = link.all_reduce(&group(&transfer, &transfer.reduced_axes(), link), reducer(&transfer), &term)?;
    let cut = |(operand, range): (&Tensor, _)| stretch_of(&total, range)?.reshaped(operand.shape());
    run.operands.iter().zip(end_to_end(&counts)).map(cut).collect()
}

pub(super) fn reduce_scatter(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (transfer, link) = (Transfer::read(run.attrs)?.remove(0), run.communicator);
    let operand = OwnBlock::new(run, &transfer, &transfer.sources[0], &run.operands[0])?;
    let group = group(&transfer, &transfer.reduced_axes(), link);
    let sent = operand.sent_to(group.ranks());
    let total = link.reduce_scatter(&group, reducer(&transfer), &operand.pack(&sent)?, &counts(&sent))?;
    Ok(vec![unpack(run, &operand.received_from(&[link.rank()]), &total)?])
}

/// An all-gather or an all-to-all. They differ in whether all members of the group want the same elements.
pub(super) fn redistribute(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (transfer, link) = (Transfer::read(run.attrs)?.remove(0), run.communicator);
    let operand = OwnBlock::new(run, &transfer, &transfer.sources[0], &run.operands[0])?;
    let (axes, to) = (transfer.axes(), transfer.to.layout());
    let group = group(&transfer, &axes, link);
    let received = operand.received_from(group.ranks());
    let all_want_the_same = to.mesh == transfer.mesh() && to.split_axes().iter().all(|axis| !axes.contains(axis));
    let packed = if all_want_the_same {
        link.all_gather(&group, &operand.pack(&operand.sent_to(&[link.rank()]))?, &counts(&received))?
    } else {
        let sent = operand.sent_to(group.ranks());
        link.all_to_all(&group, &operand.pack(&sent)?, &counts(&sent), &counts(&received))?
    };
    Ok(vec![unpack(run, &received, &packed)?])
}

/// A permute, or a local slice, which is one with nothing to send.
pub(super) fn permute(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (transfer, link) = (Transfer::read(run.attrs)?.remove(0), run.communicator);
    let (element, shape) = (transfer.to.element, run.result_shape()?);
    let count = byte_size(element, &shape)? / element.bytes();
    let (mut kept, mut arrived) = (Vec::new(), Vec::new());
    for (source, block) in transfer.sources.iter().zip(run.operands) {
        let operand = OwnBlock::new(run, &transfer, source, block)?;
        kept.extend(operand.passage.piece(link.rank(), link.rank()).map(|piece| (piece, block)));
        arrived.extend(operand.trade()?);
    }
    if let [(piece, packed)] = &arrived[..]
        && kept.is_empty()
        && piece.stretch(&shape, Segment::received) == Some(0..count)
        // A part of a sender's block would keep all of it alive.
        && packed.storage().0.bytes().len() == packed.bytes().len()
    {
        return Ok(vec![packed.reshaped(&shape)?]);
    }
    let given = kept.iter().map(|(piece, _)| piece.count()).chain(arrived.iter().map(|(piece, _)| piece.count()));
    let may_have_gaps = transfer.adds || transfer.sources.len() > 1 || given.sum::<usize>() < count;
    let filler = scalar_tensor(transfer.fill.unwrap_or(0.into()), element, run.bindings)?;
    let result = link.new_array(element, count, &mut |bytes| {
        if may_have_gaps {
            repeat(filler.bytes(), bytes);
        }
        for (piece, block) in &kept {
            piece.copy(block, bytes, &shape);
        }
        for (piece, packed) in &arrived {
            match transfer.adds {
                true => piece.add(packed, bytes, &shape),
                false => piece.unpack(packed.bytes(), bytes, &shape, element.bytes()),
            }
        }
        Ok(())
    })?;
    Ok(vec![result.reshaped(&shape)?])
}

fn group(transfer: &Transfer, axes: &[Axis], link: &dyn Communicator) -> RankGroup {
    RankGroup::new(transfer.mesh().group(link.rank(), axes), link.rank())
}

fn reducer(transfer: &Transfer) -> Reducer {
    transfer.reductions().first().map_or(Reducer::Sum, |&(reducer, _)| reducer)
}

/// This rank's block of one source of a transfer.
struct OwnBlock<'a> {
    source: &'a Source,
    block: &'a Tensor,
    passage: Passage,
    link: &'a dyn Communicator,
}

impl<'a> OwnBlock<'a> {
    fn new(run: &'a Evaluation<'_>, transfer: &Transfer, source: &'a Source, block: &'a Tensor) -> Result<Self> {
        let passage = Passage::new(transfer, source, run.bindings)?;
        check_block(block, &passage.sent_shape(run.communicator.rank()))?;
        Ok(Self { source, block, passage, link: run.communicator })
    }

    fn sent_to(&self, receivers: &[usize]) -> Vec<Option<Piece>> {
        receivers.iter().map(|&receiver| self.passage.piece(self.link.rank(), receiver)).collect()
    }

    fn received_from(&self, senders: &[usize]) -> Vec<Option<Piece>> {
        senders.iter().map(|&sender| self.passage.piece(sender, self.link.rank())).collect()
    }

    /// The elements of these pieces, end to end.
    fn pack(&self, pieces: &[Option<Piece>]) -> Result<Tensor> {
        let (element, shape) = (self.block.element(), self.block.shape());
        if let Some(range) = one_stretch(pieces, shape, Segment::sent) {
            return stretch_of(self.block, range);
        }
        self.link.new_array(element, counts(pieces).iter().sum(), &mut |packed| {
            let (data, mut end) = (self.block.bytes(), 0);
            for piece in pieces.iter().flatten() {
                piece.spans(shape, element.bytes(), Segment::sent, &mut |span| {
                    let start = end;
                    end += span.len();
                    packed[start..end].copy_from_slice(&data[span]);
                });
            }
            Ok(())
        })
    }

    /// Sends the other ranks what they want of this block, and gives what they send, packed.
    fn trade(&self) -> Result<Vec<(Piece, Tensor)>> {
        let rank = self.link.rank();
        let peers = self.passage.from.mesh.group(rank, &self.source.ty.layout().split_axes());
        let (mut sends, mut receives, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
        for peer in peers.into_iter().filter(|&peer| peer != rank) {
            if let Some(piece) = self.passage.piece(rank, peer) {
                sends.push((peer, self.pack(&[Some(piece)])?));
            }
            if let Some(piece) = self.passage.piece(peer, rank) {
                receives.push((peer, piece.count()));
                pieces.push(piece);
            }
        }
        let arrived = self.link.permute(self.block.element(), &sends, &receives)?;
        Ok(pieces.into_iter().zip(arrived).collect())
    }
}

/// The result that these pieces make up, from their elements end to end.
fn unpack(run: &Evaluation<'_>, pieces: &[Option<Piece>], packed: &Tensor) -> Result<Tensor> {
    let (element, shape) = (packed.element(), run.result_shape()?);
    // Asking for the bytes would fetch them from a GPU.
    let is_complete = packed.count() * element.bytes() == byte_size(element, &shape)?;
    ensure!(is_complete, Invalid, "this change of layout needs data from beyond the ranks that the collective joins");
    if one_stretch(pieces, &shape, Segment::received).is_some() {
        return packed.reshaped(&shape);
    }
    let result = run.communicator.new_array(element, packed.count(), &mut |bytes| {
        let mut rest = packed.bytes();
        for piece in pieces.iter().flatten() {
            piece.unpack(rest, bytes, &shape, element.bytes());
            rest = &rest[piece.count() * element.bytes()..];
        }
        Ok(())
    })?;
    result.reshaped(&shape)
}

fn counts(pieces: &[Option<Piece>]) -> Vec<usize> {
    pieces.iter().map(|piece| piece.as_ref().map_or(0, Piece::count)).collect()
}

/// The elements that the pieces take in an array, if they follow each other there with no gap.
fn one_stretch(pieces: &[Option<Piece>], shape: &[usize], side: Side) -> Option<Range<usize>> {
    let mut stretches = pieces.iter().flatten().map(|piece| piece.stretch(shape, side));
    let mut all = stretches.next().unwrap_or(Some(0..0))?;
    for next in stretches {
        all.end = next.filter(|next| next.start == all.end)?.end;
    }
    Some(all)
}

/// Writes the arrays end to end.
pub fn concatenate(arrays: &[Tensor], mut bytes: &mut [u8]) {
    for array in arrays {
        let (head, rest) = bytes.split_at_mut(array.bytes().len());
        head.copy_from_slice(array.bytes());
        bytes = rest;
    }
}

fn repeat(element: &[u8], bytes: &mut [u8]) {
    if element.iter().all(|&byte| byte == element[0]) {
        bytes.fill(element[0]);
    } else {
        bytes.chunks_exact_mut(element.len()).for_each(|slot| slot.copy_from_slice(element));
    }
}
