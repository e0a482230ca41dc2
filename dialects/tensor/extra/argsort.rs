//! `argsort(x, axis = -1, descending = false, count = N)`: the positions of the first `count` elements in order.
//! Equal elements keep their order, and NaN is the greatest.

use super::bits::Bits;
use crate::interp::{Evaluation, Tensor, array, element_count, repeated, reserved};
use crate::ir::{Builder, ElementType, OpDef, OpView, Type, Value};
use crate::shape::{Constraint, Dim};
use crate::{Result, attrs, ensure};

pub static ARGSORT: OpDef = OpDef::opaque("argsort", 1, &["axis", "descending", "count"], infer, evaluate);

const SKIPPED_AT_ONCE: usize = u32::BITS as usize;
/// As in choosing experts: so few of so short a lane are found fastest by insertion.
const FEW: usize = 8;
const SHORT: usize = 256;

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    let mut shape = op.operands[0].shape.clone();
    let axis = op.attrs.axis(shape.len(), Some(-1))?;
    let count = op.attrs.dim("count", Some(shape[axis]))?;
    op.attrs.flag("descending")?;
    op.facts.refuse_contradiction(&Constraint::at_most(count, shape[axis]).asked_by("`count`"))?;
    shape[axis] = count;
    Ok(vec![Type::new(ElementType::I64, shape)])
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, shape, descending) = (&run.operands[0], run.result_shape()?, run.attrs.flag("descending")?);
    let axis = run.attrs.axis(shape.len(), Some(-1))?;
    let ((_, size, stride), count) = (array::around(x.shape(), axis), shape[axis]);
    ensure!(count <= size, Run, "cannot take {count} of {size} elements");
    let mut positions = repeated(0, element_count(&shape)?)?;
    if !positions.is_empty() {
        let lanes = Lanes { elements: Bits::of(x), size, stride, descending };
        if x.element().bytes() <= size_of::<u32>() && u32::try_from(size).is_ok() {
            lanes.sort(count, &mut positions, |ordinal, at| ordinal << 32 | at, |key| key as u32 as i64)?;
        } else {
            lanes.sort(count, &mut positions, |ordinal, at| (ordinal, at), |(_, at)| at as i64)?;
        }
    }
    Ok(vec![Tensor::new(&shape, positions)?])
}

/// Lanes of `size` elements that lie `stride` apart.
struct Lanes<'a> {
    elements: Bits<'a>,
    size: usize,
    stride: usize,
    descending: bool,
}

impl Lanes<'_> {
    /// Writes the first `count` positions of each lane. What is sorted are keys that hold an ordinal and then a position.
    fn sort<Key: Copy + Ord>(
        &self,
        count: usize,
        positions: &mut [i64],
        key: impl Fn(u64, u64) -> Key,
        position: impl Fn(Key) -> i64,
    ) -> Result<()> {
        let Lanes { ref elements, size, stride, descending } = *self;
        let reversal = if descending { elements.highest_ordinal() } else { 0 };
        let mut keys = reserved(size)?;
        for (block, kept) in positions.chunks_mut(count * stride).enumerate() {
            for offset in 0..stride {
                let first = block * size * stride + offset;
                keys.clear();
                let key_at = |at: usize| key(elements.ordinal(first + at * stride) ^ reversal, at as u64);
                if count <= FEW && size <= SHORT {
                    keep_least(&mut keys, count, (0..size).map(key_at));
                } else {
                    self.select_least(&mut keys, count, first, key_at, &position);
                }
                kept[offset..].iter_mut().step_by(stride).zip(&keys).for_each(|(slot, &key)| *slot = position(key));
            }
        }
        Ok(())
    }

    /// Puts the `count` least keys of the lane that begins at `first` at the front of `keys`, in order.
    fn select_least<Key: Copy + Ord>(
        &self,
        keys: &mut Vec<Key>,
        count: usize,
        first: usize,
        key_at: impl Fn(usize) -> Key,
        position: impl Fn(Key) -> i64,
    ) {
        let Lanes { ref elements, size, stride, descending } = *self;
        let start = (2 * count).max(SKIPPED_AT_ONCE).min(size);
        keys.extend((0..start).map(&key_at));
        // Few later elements beat the last of the best so far, so most need no key.
        let (mut unsorted, mut last) = (0, None);
        for run in (start..size).step_by(SKIPPED_AT_ONCE).map(|at| at..size.min(at + SKIPPED_AT_ONCE)) {
            if keys.len() >= unsorted {
                last = Some(*keys.select_nth_unstable(count - 1).1);
                keys.truncate(count);
                unsorted = 2 * count;
            }
            let last = last.expect("the first run has set it");
            let (places, bound) = (first + run.start..first + run.end, first + position(last) as usize);
            let mut flags = if stride > 1 { u32::MAX } else { elements.passing(places, bound, descending) };
            flags &= u32::MAX >> (SKIPPED_AT_ONCE - run.len());
            while flags != 0 {
                keys.extend(Some(key_at(run.start + flags.trailing_zeros() as usize)).filter(|&key| key < last));
                flags &= flags - 1;
            }
        }
        keys.select_nth_unstable(count - 1);
        keys[..count].sort_unstable();
    }
}

/// Puts the `count` least keys in `best`, in order.
fn keep_least<Key: Copy + Ord>(best: &mut Vec<Key>, count: usize, mut keys: impl Iterator<Item = Key>) {
    best.extend(keys.by_ref().take(count));
    best.sort_unstable();
    for mut key in keys {
        if key < best[count - 1] {
            best.iter_mut().for_each(|slot| (*slot, key) = (key.min(*slot), key.max(*slot)));
        }
    }
}

impl Builder {
    pub(crate) fn argsort(&mut self, x: Value, axis: usize, descending: bool, count: Dim) -> Result<Value> {
        self.emit_one(&ARGSORT, &[x], attrs![axis = axis, descending = descending, count = count])
    }
}
