//! Runs collectives on one rank, through its communicator.

use super::blocks::{Passage, Piece};
use super::combine::combine;
use super::{Communicator, Transfer};
use crate::interp::{Evaluation, Tensor, byte_size, reserved, scalar_tensor};
use crate::ir::Reducer;
use crate::shape::List;
use crate::{Result, ensure};

/// Any collective but an all-reduce: each rank sends each other one the elements that it wants.
pub(super) fn move_pieces(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let transfer = Transfer::read(run.attrs)?.remove(0);
    let (element, shape, rank) = (transfer.to.element, run.result_shape()?, run.communicator.rank());
    let (bytes, reduced) = (element.bytes(), transfer.reduced_axes());
    let size = byte_size(element, &shape)?;
    let mut result = reserved(size)?;
    result.resize(size, 0);
    if let Some(fill) = transfer.fill.map(|fill| scalar_tensor(fill, element, run.bindings)).transpose()?
        && fill.bytes().iter().any(|&byte| byte != 0)
    {
        result.chunks_exact_mut(bytes).for_each(|slot| slot.copy_from_slice(fill.bytes()));
    }
    for (source, operand) in transfer.sources.iter().zip(run.operands) {
        let passage = Passage::new(&transfer, source, run.bindings)?;
        let held = passage.from.shape(rank);
        ensure!(operand.shape() == &held[..], Run, "a block is {}, not {}", List(operand.shape()), List(&held));
        let mut axes = source.ty.layout().split_axes();
        axes.extend_from_slice(&reduced);
        let group = passage.from.mesh.group(rank, &axes);
        let pack = |&peer: &usize| Some((peer, passage.piece(rank, peer)?.pack(operand.bytes(), &held, bytes)));
        let (senders, pieces): (Vec<usize>, Vec<Piece>) =
            group.iter().filter_map(|&peer| Some((peer, passage.piece(peer, rank)?))).unzip();
        let lengths: Vec<usize> = pieces.iter().map(|piece| piece.count() * bytes).collect();
        let received = swap(run.communicator, group.iter().filter_map(pack).collect(), &senders, &lengths)?;
        if reduced.is_empty() {
            pieces.iter().zip(received).for_each(|(piece, packed)| piece.unpack(&packed, &mut result, &shape, bytes));
        } else if size > 0 {
            ensure!(lengths.iter().all(|&length| length == size), Run, "the terms of a partial value differ in shape");
            result = combine(reducer(&transfer), element, received)?;
        }
    }
    Ok(vec![Tensor::from_bytes(element, &shape, result)?])
}

/// Each rank reduces its share of all the operands, and then hands it to the others.
pub(super) fn all_reduce(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let transfer = Transfer::read(run.attrs)?.remove(0);
    let (element, link) = (transfer.to.element, run.communicator);
    let group = transfer.mesh().group(link.rank(), &transfer.reduced_axes());
    let data = run.operands.iter().map(Tensor::bytes).collect::<Vec<_>>().concat();
    let full = (data.len() / element.bytes()).div_ceil(group.len()) * element.bytes();
    let share = |at: usize| &data[(at * full).min(data.len())..((at + 1) * full).min(data.len())];
    let own = share(group.partition_point(|&peer| peer < link.rank())).len();
    let terms = group.iter().enumerate().map(|(at, &peer)| (peer, share(at).to_vec())).collect();
    let reduced = combine(reducer(&transfer), element, swap(link, terms, &group, &vec![own; group.len()])?)?;
    let lengths: Vec<usize> = (0..group.len()).map(|at| share(at).len()).collect();
    let total = swap(link, group.iter().map(|&peer| (peer, reduced.clone())).collect(), &group, &lengths)?.concat();
    let (total, mut offset) = (std::sync::Arc::new(total), 0);
    let results = run.operands.iter().map(|operand| {
        offset += operand.bytes().len();
        Tensor::from_storage(element, operand.shape(), total.clone(), offset - operand.bytes().len())
    });
    results.collect()
}

fn reducer(transfer: &Transfer) -> Reducer {
    transfer.reductions().first().map_or(Reducer::Sum, |entry| entry.0)
}

/// An exchange in which a rank's message to itself does not travel, and all lengths are known beforehand.
fn swap(
    link: &dyn Communicator,
    mut messages: Vec<(usize, Vec<u8>)>,
    senders: &[usize],
    lengths: &[usize],
) -> Result<Vec<Vec<u8>>> {
    let rank = link.rank();
    let own = messages.iter().position(|message| message.0 == rank).map(|at| messages.remove(at).1);
    let others: Vec<usize> = senders.iter().copied().filter(|&sender| sender != rank).collect();
    let mut received = link.exchange(messages, &others)?;
    if let (Some(at), Some(own)) = (senders.iter().position(|&sender| sender == rank), own) {
        received.insert(at, own);
    }
    let expected = received.iter().map(Vec::len).eq(lengths.iter().copied());
    ensure!(expected, Run, "the ranks disagree on the size of a message; were they given the same inputs?");
    Ok(received)
}
