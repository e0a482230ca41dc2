//! Plain code that moves the elements of arrays about, whatever their type.

use super::{Sizes, Tensor, byte_size, reserved};
use crate::shape::List;
use crate::{Result, ensure, error};

/// The distance in elements between neighbours along each dim.
pub fn strides(shape: &[usize]) -> Sizes {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The row-major number of an element.
pub fn flat(shape: &[usize], index: impl IntoIterator<Item = usize>) -> usize {
    shape.iter().zip(index).fold(0, |flat, (size, at)| flat * size + at)
}

/// The element counts before, along and after an axis.
pub fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}

/// Calls `visit` with the index of each element, in row-major order.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let index = &mut vec![0; shape.len()][..];
    for _ in 0..shape.iter().product() {
        visit(index);
        for (at, &size) in index.iter_mut().zip(shape).rev() {
            *at += 1;
            if *at < size {
                break;
            }
            *at = 0;
        }
    }
}

/// An array whose every element is the only one of `value`.
pub fn filled(value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let size = byte_size(value.element(), shape)?;
    let mut bytes = reserved(size)?;
    bytes.extend_from_slice(&value.bytes()[..size.min(value.bytes().len())]);
    while bytes.len() < size {
        bytes.extend_from_within(..bytes.len().min(size - bytes.len()));
    }
    Tensor::from_bytes(value.element(), shape, bytes)
}

/// The array of the elements of `x` that have these row-major numbers.
pub fn from_positions(x: &Tensor, shape: &[usize], positions: &[usize]) -> Result<Tensor> {
    let (width, data) = (x.element().bytes(), x.bytes());
    let mut bytes = reserved(byte_size(x.element(), shape)?)?;
    positions.iter().for_each(|at| bytes.extend_from_slice(&data[at * width..][..width]));
    Tensor::from_bytes(x.element(), shape, bytes)
}

/// The array whose element at an index is element `start + sum of index * step` of `x`.
pub fn strided(x: &Tensor, shape: &[usize], start: usize, steps: &[isize]) -> Result<Tensor> {
    let (width, data) = (x.element().bytes(), x.bytes());
    let mut bytes = reserved(byte_size(x.element(), shape)?)?;
    let outer = shape.len().saturating_sub(1);
    let (length, step) = (shape.last().copied().unwrap_or(1), steps.last().copied().unwrap_or(1));
    if !shape.contains(&0) {
        for_each_index(&shape[..outer], |index| {
            let first = index.iter().zip(steps).fold(start as isize, |first, (&at, step)| first + at as isize * step);
            if step == 1 {
                bytes.extend_from_slice(&data[first as usize * width..][..length * width]);
            } else {
                for at in (0..length as isize).map(|along| (first + along * step) as usize * width) {
                    bytes.extend_from_slice(&data[at..at + width]);
                }
            }
        });
    }
    Tensor::from_bytes(x.element(), shape, bytes)
}

/// Dim `i` of the result is dim `perm[i]` of `x`.
pub fn transpose(x: &Tensor, perm: &[usize]) -> Result<Tensor> {
    if perm.is_sorted() {
        return Ok(x.clone());
    }
    let strides = strides(x.shape());
    let (shape, steps): (Sizes, Vec<_>) = perm.iter().map(|&axis| (x.shape()[axis], strides[axis] as isize)).unzip();
    strided(x, &shape, 0, &steps)
}

/// The shape that NumPy broadcasts these to.
pub fn broadcast_shape<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Sizes> {
    let mut all = Sizes::new();
    for shape in shapes {
        all.insert_many(0, std::iter::repeat_n(1, shape.len().saturating_sub(all.len())));
        for (full, &size) in all.iter_mut().rev().zip(shape.iter().rev()) {
            ensure!(size == 1 || *full == 1 || size == *full, Run, "sizes {full} and {size} do not broadcast");
            *full = if size == 1 { *full } else { size };
        }
    }
    Ok(all)
}

pub fn broadcast(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if x.shape() == shape {
        return Ok(x.clone());
    }
    let fits = broadcast_shape([x.shape(), shape])?[..] == *shape;
    ensure!(fits, Run, "cannot broadcast {} to {}", List(x.shape()), List(shape));
    if x.count() == 1 {
        return filled(x, shape);
    }
    let mut steps = vec![0; shape.len() - x.shape().len()];
    steps.extend(
        x.shape().iter().zip(strides(x.shape())).map(|(&size, step)| if size == 1 { 0 } else { step as isize }),
    );
    strided(x, shape, 0, &steps)
}

fn check_block(shape: &[usize], starts: &[usize], sizes: &[usize]) -> Result<()> {
    let inside =
        sizes.contains(&0) || shape.iter().zip(starts).zip(sizes).all(|((all, start), size)| start + size <= *all);
    ensure!(inside, Run, "a block of {} at {} does not lie in {}", List(sizes), List(starts), List(shape));
    Ok(())
}

/// The part of `x` that begins at `starts` and has these sizes.
pub fn block(x: &Tensor, starts: &[usize], sizes: &[usize]) -> Result<Tensor> {
    check_block(x.shape(), starts, sizes)?;
    let steps: Vec<_> = strides(x.shape()).iter().map(|&step| step as isize).collect();
    strided(x, sizes, flat(x.shape(), starts.iter().copied()), &steps)
}

/// Writes `piece` at `starts` into the bytes of an array of `shape`.
pub fn paste(bytes: &mut [u8], shape: &[usize], starts: &[usize], piece: &Tensor) -> Result<()> {
    check_block(shape, starts, piece.shape())?;
    let (width, outer) = (piece.element().bytes(), shape.len().saturating_sub(1));
    if piece.count() > 0 {
        let mut rows = piece.bytes().chunks_exact(piece.shape().last().unwrap_or(&1) * width);
        for_each_index(&piece.shape()[..outer], |index| {
            let at = flat(shape, index.iter().chain([&0]).zip(starts).map(|(at, start)| at + start));
            let row = rows.next().expect("one row for each index");
            bytes[at * width..][..row.len()].copy_from_slice(row);
        });
    }
    Ok(())
}

pub fn concat(pieces: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = pieces.first().ok_or_else(|| error!(Run, "there is nothing to concatenate"))?;
    let mut shape = Sizes::from(first.shape());
    shape[axis] = pieces.iter().map(|piece| piece.shape()[axis]).sum();
    let size = byte_size(first.element(), &shape)?;
    let mut bytes = reserved(size)?;
    let rows = if size == 0 { 0 } else { around(&shape, axis).0 };
    for row in 0..rows {
        for piece in pieces {
            let length = piece.bytes().len() / rows;
            bytes.extend_from_slice(&piece.bytes()[row * length..][..length]);
        }
    }
    Tensor::from_bytes(first.element(), &shape, bytes)
}

/// The elements of `indices` as positions in a dim of `size`. Negative ones count from the end.
pub fn positions(indices: &Tensor, size: usize) -> Result<Vec<usize>> {
    let mut positions = reserved(indices.count())?;
    for index in indices.try_to_i128()? {
        let at = usize::try_from(if index < 0 { index + size as i128 } else { index }).ok().filter(|at| *at < size);
        positions.push(at.ok_or_else(|| error!(Run, "index {index} is out of range for a dim of size {size}"))?);
    }
    Ok(positions)
}
