//! Global arrays into the blocks of ranks, and back.

use std::ops::Range;

use super::blocks::Passage;
use super::{Axis, Layout, Transfer, combine_into};
use crate::interp::{Tensor, byte_size, repeated, scalar, scalar_tensor};
use crate::ir::{Reducer, Type};
use crate::shape::{Bindings, List};
use crate::{Result, ensure};

fn whole(ty: &Type) -> Type {
    ty.with_dist(Some(Layout::replicated(ty.layout().mesh, ty.rank()).into()))
}

/// An error unless a rank's block has the shape that its layout gives it.
pub(super) fn check_block(block: &Tensor, shape: &[usize]) -> Result<()> {
    ensure!(block.shape() == shape, Run, "a block is {}, not {}", List(block.shape()), List(shape));
    Ok(())
}

/// One rank's block of a global array. A block that is one stretch of it shares its bytes, and a rank outside the
/// mesh gets no elements.
pub fn shard(global: &Tensor, ty: &Type, bindings: &Bindings, rank: usize) -> Result<Tensor> {
    if ty.dist.as_ref().is_some_and(|layout| !layout.mesh.contains(rank)) {
        return Tensor::from_bytes(ty.element, &[0], Vec::new());
    }
    let Some(layout) = ty.dist.as_ref().filter(|layout| !layout.is_replicated()) else { return Ok(global.clone()) };
    let transfer = Transfer::between(&whole(ty), ty);
    let passage = Passage::new(&transfer, &transfer.sources[0], bindings)?;
    let fits = global.element() == ty.element && global.shape() == &passage.from.shape(rank)[..];
    ensure!(fits, Input, "an array is {}, not {ty}", global.ty());
    let (element, shape) = (ty.element, passage.to.shape(rank));
    // One rank holds the value and the others hold what changes nothing; for the other reducers, copies do.
    let mut neutral = layout.partial.iter().filter(|(reducer, _)| matches!(reducer, Reducer::Sum | Reducer::Prod));
    if let Some((reducer, _)) = neutral.find(|&&(_, axis)| layout.mesh.position(rank, axis) > 0) {
        let identity = scalar_tensor(reducer.identity(element), element, bindings)?;
        return Tensor::from_bytes(element, &shape, identity.bytes().repeat(shape.iter().product()));
    }
    let Some(piece) = passage.piece(rank, rank) else { return Tensor::from_bytes(element, &shape, Vec::new()) };
    let (mut spans, mut last): (usize, Range<usize>) = (0, 0..0);
    piece.spans(global.shape(), element.bytes(), |segment| segment.sent, &mut |span| (spans, last) = (spans + 1, span));
    if spans == 1 {
        let (storage, start) = global.storage();
        return Tensor::from_storage(element, &shape, storage.clone(), start + last.start);
    }
    Tensor::from_bytes(element, &shape, piece.pack(global.bytes(), global.shape(), element.bytes()))
}

/// The ranks whose blocks make up a global array of this type, in rising order.
pub fn holders(ty: &Type) -> Vec<usize> {
    let Some(layout) = &ty.dist else { return vec![0] };
    layout.mesh.group(layout.mesh.first_rank(), &[&layout.split_axes()[..], &layout.partial_axes()].concat())
}

/// The global array, from the blocks of its [`holders`]. Terms that are held wider are rounded once they are reduced.
pub fn assemble(blocks: &[Tensor], ty: &Type, bindings: &Bindings) -> Result<Tensor> {
    let [first, _, ..] = blocks else { return Ok(blocks[0].clone()) };
    let (layout, element, holders) = (ty.layout(), first.element(), holders(ty));
    // A size that depends on data is not among the bindings, but the blocks show it.
    let mut ty = ty.clone();
    for dim in (0..ty.rank()).filter(|&dim| layout.dims[dim].parts().is_empty()) {
        ty.shape[dim] = first.shape()[dim].into();
    }
    let transfer = Transfer::between(&ty, &whole(&ty));
    let passage = Passage::new(&transfer, &transfer.sources[0], bindings)?;
    for (block, &rank) in blocks.iter().zip(&holders) {
        check_block(block, &passage.from.shape(rank))?;
    }
    let (first_rank, shape) = (layout.mesh.first_rank(), passage.to.shape(0));
    let mut data = repeated(0, byte_size(element, &shape)?)?;
    let block = |rank: usize| &blocks[holders.partition_point(|&holder| holder < rank)];
    for rank in layout.mesh.group(first_rank, &layout.split_axes()) {
        let Some(piece) = passage.piece(rank, 0) else { continue };
        match layout.partial.is_empty() {
            true => piece.unpack(block(rank).bytes(), &mut data, &shape, element.bytes()),
            false => piece.unpack(&reduced(layout, &layout.partial, rank, &block), &mut data, &shape, element.bytes()),
        }
    }
    let global = Tensor::from_bytes(element, &shape, data)?;
    if element == ty.element { Ok(global) } else { scalar::cast(&global, ty.element) }
}

/// A rank's block with some pending reductions done, the first of them first.
fn reduced<'a>(
    layout: &Layout,
    pending: &[(Reducer, Axis)],
    rank: usize,
    block: &impl Fn(usize) -> &'a Tensor,
) -> Vec<u8> {
    let Some((&(reducer, axis), earlier)) = pending.split_last() else { return block(rank).bytes().to_vec() };
    let peers = layout.mesh.group(rank, &[axis]);
    let terms: Vec<Vec<u8>> = peers.into_iter().map(|peer| reduced(layout, earlier, peer, block)).collect();
    let mut total = vec![0; terms[0].len()];
    combine_into(reducer, block(rank).element(), &terms.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut total);
    total
}
