//! Scatters. Each element of the result belongs to one thread, which makes its updates in their order. So there are no
//! atomics, every reducer works, and the result is the same in every run.

use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, ElementType, Index, Reducer};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, error};

use super::order::{Order, place};
use crate::lower::axes::extent;
use crate::lower::cuda::grid::{BUSY_BLOCKS, Segment, exceeds, settled, stepped, unflattened};
use crate::lower::kernel::elements::{Evaluator, Lanes, Point, placed};
use crate::lower::kernel::{BLOCK, KernelBuilder};
use crate::lower::launch::{Buffer, Launch};

/// How many threads share the places of a row that has more than so many updates. Each looks at all the indices.
const OWNERS: [(i64, i64); 2] = [(32, 16), (512, 128)];

type Array = (Buffer, ElementType);

pub fn segments<'a>(order: &'a Order<'a>, launch: &mut Launch) -> Result<Vec<Segment<'a>>> {
    let (group, root) = (order.group, &order.nest.roots[0]);
    let node = group.node(root.value).ok_or_else(|| error!(Internal, "a scatter has no operation"))?;
    let output = group.outputs.iter().position(|&output| output == root.value);
    let output = Buffer::Output(output.ok_or_else(|| error!(Internal, "a scatter has no result"))?);
    let (element, length) = (node.description.ty.element, node.description.ty.count());
    let (result, is_rehearsal) = ((output, element), group.rehearsed == Some(root.value));
    // Sums and products of 16-bit floats are made in a copy of `f32`, which is rounded once.
    let rounds = matches!(node.description.combine, Combine::Update(Some(Reducer::Sum | Reducer::Prod)));
    let is_wide = rounds && element.accumulator() != element && !is_rehearsal;
    let target =
        if is_wide { (launch.add_temporary(element.accumulator(), length), element.accumulator()) } else { result };

    let (rows, columns) = (extent(&order.rows), extent(&order.columns));
    let has_few_rows = Dim::ONE - exceeds(rows, BUSY_BLOCKS * BLOCK as i64 / 2);
    let owners = settled((stepped(columns, &OWNERS) - 1) * has_few_rows + 1);
    let threads = if columns == Dim::ZERO { Dim::ZERO } else { owners * rows };
    let update = Segment::of_threads(1, threads, move |k, thread| {
        let (at, mut positions) = (unflattened(k, thread, &[owners, rows]), order.origin());
        let (owner, mut evaluator) = (at[0], Evaluator::new(k, group));
        place(k, &order.rows, 1, at[1], &mut positions);
        let (first, stride) = if is_rehearsal { (owner, owners) } else { (k.index(0), Dim::ONE) };
        k.guard(k.less(first, columns), || {
            k.try_for_each(first, columns, stride, |column| {
                place(k, &order.columns, 1, column, &mut positions);
                let at = placed(&root.at, &positions);
                let point = Point { node, at: &at, active: Lanes::SCALAR.into() };
                if is_rehearsal {
                    return evaluator.rehearse(point);
                }
                let destination = evaluator.destination(point)?;
                let moving = node
                    .description
                    .result
                    .iter()
                    .zip(destination)
                    .filter(|(dim, _)| !matches!(dim, Index::Product(_)));
                let key = k.dim(moving.map(|(_, position)| position).sum());
                let is_own = k.equal(k.and(key, k.sub(owners, 1)), owner);
                k.guard(is_own, || evaluator.update(point, k.buffer(target.0, target.1)))
            })
        })
    });
    Ok(if is_wide {
        vec![copy(0, result, target, length), update, copy(2, target, result, length)]
    } else {
        vec![update]
    })
}

fn copy<'a>(stage: usize, from: Array, to: Array, length: Dim) -> Segment<'a> {
    Segment::of_threads(stage, length, move |k: &KernelBuilder, at| {
        k.store(k.buffer(to.0, to.1), at, k.load(k.buffer(from.0, from.1), at, 1, None), None);
        Ok(())
    })
}
