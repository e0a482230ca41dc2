//! Maps whose arrays lie along two different loops. A block turns a square of some of them in shared memory, so that
//! all are read and written along their own order.

use irc_dialects::Result;
use irc_dialects::shape::{Dim, Shape};

use super::order::{Order, Vectors, place};
use crate::lower::axes::{MemoryAccess, extent};
use crate::lower::cuda::grid::{Segment, unflattened};
use crate::lower::kernel::elements::{Evaluator, Lanes, placed};
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val, WARP, register_type};

const SIDE: usize = WARP;
/// From one line of a square to the next. The odd element puts those of a column in different banks.
const PITCH: usize = SIDE + 1;

pub fn segments<'a>(order: &'a Order<'a>) -> Vec<Segment<'a>> {
    let (outer, sides) = order.rows.split_at(order.rows.len() - 2);
    let counts = [extent(outer), sides[0].size.ceil_div(SIDE), sides[1].size.ceil_div(SIDE)];
    let segment = |vectors: Vectors| {
        let flag = vectors.flag;
        let write = move |k: &KernelBuilder, block| {
            vectors.assume(k);
            let (at, mut positions) = (unflattened(k, block, &counts), order.origin());
            place(k, outer, 1, at[0], &mut positions);
            Square { k, order, lanes: vectors.lanes, positions, corner: [at[1], at[2]] }.write()
        };
        Segment::in_stage(0, counts.iter().product(), write).only_if(flag)
    };
    order.forms().into_iter().map(segment).collect()
}

struct Square<'a> {
    k: &'a KernelBuilder,
    order: &'a Order<'a>,
    lanes: usize,
    /// Of the outer loops.
    positions: Shape,
    /// In squares, along each of the last two loops.
    corner: [Val; 2],
}

/// A vector of a square.
struct Spot {
    positions: Shape,
    lanes: Lanes,
    /// Where each lane lies in shared memory.
    places: Val,
}

impl Square<'_> {
    fn write(&self) -> Result<()> {
        let Square { k, order, .. } = *self;
        let square = |access: &MemoryAccess| {
            k.shared(register_type(order.group.function.ty(access.value).element), SIDE * PITCH)
        };
        let staged = order.transposed.iter().map(|access| (access, square(access)));
        let (written, read): (Vec<(&MemoryAccess, Pointer)>, Vec<_>) = staged.partition(|(access, _)| access.is_write);
        if !read.is_empty() {
            self.each_spot(0, |evaluator, spot| {
                for (access, square) in &read {
                    let element = evaluator.value(access.value, &placed(&access.index, &spot.positions), spot.lanes)?;
                    k.store(*square, spot.places, element, None);
                }
                Ok(())
            })?;
            k.barrier();
        }
        self.each_spot(1, |evaluator, spot| {
            for (access, square) in &read {
                let element = k.load(*square, spot.places, self.lanes, None);
                evaluator.remember(access.value, placed(&access.index, &spot.positions), element);
            }
            for root in &order.nest.roots {
                let index = placed(&root.index, &spot.positions);
                match written.iter().find(|(access, _)| access.value == root.value) {
                    Some((_, square)) => {
                        k.store(*square, spot.places, evaluator.value(root.value, &index, spot.lanes)?, None)
                    }
                    None => evaluator.compute_output(root.value, &index, spot.lanes)?,
                }
            }
            evaluator.store_outputs(spot.lanes)
        })?;
        if written.is_empty() {
            return Ok(());
        }
        k.barrier();
        self.each_spot(0, |evaluator, spot| {
            written.iter().try_for_each(|(access, square)| {
                let offset = evaluator.offset(access.value, &placed(&access.index, &spot.positions))?;
                evaluator.store_output(access.value, offset, k.load(*square, spot.places, self.lanes, None), spot.lanes)
            })
        })
    }

    /// Covers the square, with threads and vectors along one of its two sides.
    fn each_spot(&self, along: usize, mut visit: impl FnMut(&mut Evaluator, Spot) -> Result<()>) -> Result<()> {
        let Square { k, order, lanes, .. } = *self;
        let (sides, across, in_a_line) = (&order.rows[order.rows.len() - 2..], 1 - along, SIDE / lanes);
        let vector = k.rem_index(k.thread(), in_a_line);
        let number = k.add(k.mul(self.corner[along], in_a_line), vector);
        k.try_for_each(k.div_index(k.thread(), in_a_line), SIDE, BLOCK / in_a_line, |line| {
            let other = k.add(k.mul(self.corner[across], SIDE), line);
            let is_inside = k.and(k.less(k.mul(number, lanes), sides[along].size), k.less(other, sides[across].size));
            k.guard(is_inside, || {
                let (mut positions, mut at) = (self.positions.clone(), [line; 2]);
                let (position, vector_lanes): (Dim, _) = Lanes::at(k, number, lanes, sides[along].size, true);
                sides[along].place(&mut positions, position);
                sides[across].place(&mut positions, k.new_index(other, sides[across].size));
                at[along] = k.add(k.mul(vector, lanes), k.iota(line.element(), lanes));
                let spot = Spot { positions, lanes: vector_lanes, places: k.add(k.mul(at[0], PITCH), at[1]) };
                visit(&mut Evaluator::new(k, order.group), spot)
            })
        })
    }
}
