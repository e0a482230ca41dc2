//! Moves blocks between meshes on different ranks, and out of the micro-batches of one rank.

use super::blocks::{Passage, Piece};
use super::shards::check_block;
use super::{Communicator, Mesh, Transfer};
use crate::interp::{Tensor, byte_size, repeated};
use crate::shape::Bindings;
use crate::{Result, ensure};

/// The ranks from which a receiver gets its block. Where the source has copies, receivers spread over them.
fn senders(transfer: &Transfer, receiver: usize) -> Vec<usize> {
    let (from, to) = (transfer.sources[0].ty.layout(), transfer.to.layout());
    let opposite = || from.mesh.rank_at(to.mesh.index_of(receiver) % from.mesh.ranks());
    from.mesh.group(if from.mesh.contains(receiver) { receiver } else { opposite() }, &from.split_axes())
}

fn members(mesh: Mesh, world: usize) -> impl Iterator<Item = usize> {
    (0..world).filter(move |&rank| mesh.contains(rank))
}

/// Sends the ranks of the result's mesh what they want of this rank's block. There are `world` ranks in all.
pub fn send_block(
    transfer: &Transfer,
    block: &Tensor,
    bindings: &Bindings,
    (link, world): (&dyn Communicator, usize),
    tag: u64,
) -> Result<()> {
    let (passage, rank) = (Passage::new(transfer, &transfer.sources[0], bindings)?, link.rank());
    check_block(block, &passage.from.shape(rank))?;
    for receiver in members(transfer.to.layout().mesh, world) {
        let Some(piece) = passage.piece(rank, receiver).filter(|_| senders(transfer, receiver).contains(&rank)) else {
            continue;
        };
        if piece.count() == block.count() {
            link.send(receiver, tag, block)?;
        } else {
            let packed = piece.pack(block.bytes(), block.shape(), block.element().bytes());
            link.send(receiver, tag, &Tensor::from_bytes(block.element(), &[piece.count()], packed)?)?;
        }
    }
    Ok(())
}

/// This rank's block of the result of [`send_block`].
pub fn receive_block(transfer: &Transfer, bindings: &Bindings, link: &dyn Communicator, tag: u64) -> Result<Tensor> {
    let (passage, rank) = (Passage::new(transfer, &transfer.sources[0], bindings)?, link.rank());
    let mut pieces = Vec::new();
    for sender in senders(transfer, rank) {
        if let Some(piece) = passage.piece(sender, rank) {
            pieces.push((piece, link.receive(sender, tag, transfer.to.element)?));
        }
    }
    pieced_together(transfer, &passage.to.shape(rank), &pieces)
}

/// The result of an all-gather along the axis that runs in time, from a rank's block in each micro-batch.
pub fn join_micro_batches(
    transfer: &Transfer,
    blocks: Vec<Tensor>,
    bindings: &Bindings,
    rank: usize,
) -> Result<Tensor> {
    let (passage, ranks) = (Passage::new(transfer, &transfer.sources[0], bindings)?, transfer.mesh().ranks());
    let with_piece = |(at, block)| Some((passage.piece(rank + at * ranks, rank)?, block));
    let pieces: Vec<_> = blocks.into_iter().enumerate().filter_map(with_piece).collect();
    pieced_together(transfer, &passage.to.shape(rank), &pieces)
}

fn pieced_together(transfer: &Transfer, shape: &[usize], pieces: &[(Piece, Tensor)]) -> Result<Tensor> {
    let (element, size) = (transfer.to.element, byte_size(transfer.to.element, shape)?);
    let are_whole = pieces.iter().all(|(piece, packed)| piece.count() == packed.count());
    let fill_it = pieces.iter().map(|(_, packed)| packed.bytes().len()).sum::<usize>() == size;
    ensure!(are_whole && fill_it, Run, "the pieces that arrived do not make up a block of {}", transfer.to);
    if let [(_, only)] = pieces {
        return only.reshaped(shape);
    }
    let mut data = repeated(0, size)?;
    pieces.iter().for_each(|(piece, packed)| piece.unpack(packed.bytes(), &mut data, shape, element.bytes()));
    Tensor::from_bytes(element, shape, data)
}
