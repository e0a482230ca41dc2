//! `suppress(boxes, scores, limit, overlap, least, any_corners = false, defines = [N]) : i64[N, 3]`: non-maximum suppression.
//!
//! `boxes` are `[batch, count, 4]`, each its least corner and then its greatest, and `scores` `[batch, classes, count]`.
//! With `any_corners`, they may be any two opposite ones.
//! For each class of each sample, boxes that score above `least` are taken, best first, up to `limit`. A box is passed
//! over if its intersection with one already taken, over their union, exceeds `overlap`.

use super::bits::Bits;
use super::data_sized::defined;
use crate::interp::{Evaluation, Tensor, reserved};
use crate::ir::ElementType::{F32, I64};
use crate::ir::{OpDef, OpView, Type};
use crate::{Result, ensure, error};

pub static SUPPRESS: OpDef = OpDef::opaque("suppress", 5, &["any_corners", "defines"], infer, evaluate);

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    let wanted = [("boxes", F32, 3), ("scores", F32, 3), ("limit", I64, 0), ("overlap", F32, 0), ("least", F32, 0)];
    for ((name, element, rank), ty) in wanted.into_iter().zip(op.operands) {
        ensure!(
            ty.element == element && ty.rank() == rank,
            Invalid,
            "`{name}` must be {element} with {rank} dims, not {ty}"
        );
    }
    op.attrs.flag("any_corners")?;
    Ok(vec![Type::new(I64, [defined(op)?, 3.into()])])
}

/// The boxes that have been taken, a list for each side, so that several are compared at once.
#[derive(Default)]
struct Taken([Vec<f32>; 4]);

impl Taken {
    fn overlaps(&self, new: [f32; 4], overlap: f32) -> bool {
        // Unlike `f32::max`, these are one instruction.
        let (min, max) = (|a: f32, b: f32| if a < b { a } else { b }, |a: f32, b: f32| if a > b { a } else { b });
        let area = |[top, left, bottom, right]: [f32; 4]| max(bottom - top, 0.0) * max(right - left, 0.0);
        let [tops, lefts, bottoms, rights] = &self.0;
        let boxes = tops.iter().zip(lefts).zip(bottoms.iter().zip(rights));
        boxes.fold(false, |found, ((&top, &left), (&bottom, &right))| {
            let shared = area([max(top, new[0]), max(left, new[1]), min(bottom, new[2]), min(right, new[3])]);
            found | (shared / (area([top, left, bottom, right]) + area(new) - shared) > overlap)
        })
    }
}

/// The keys from the greatest down. Only the first `expected` are sorted at once, and then ever more.
fn descending(mut keys: &mut [u64], expected: usize) -> impl Iterator<Item = u64> {
    let mut length = expected.max(1);
    let next_batch = move || {
        let start = keys.len().checked_sub(1)?.saturating_sub(length);
        keys.select_nth_unstable(start);
        let batch = keys.split_off_mut(start..)?;
        batch.sort_unstable();
        length = length.saturating_mul(4);
        Some(batch.iter().rev().copied())
    };
    std::iter::from_fn(next_batch).flatten()
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let [boxes, scores, limit, overlap, least] = run.operands else { unreachable!("it has five operands") };
    let &[batch, classes, count] = scores.shape() else { unreachable!("the scores have three dims") };
    ensure!(boxes.shape() == [batch, count, 4], Run, "{} are not the boxes of {}", boxes.ty(), scores.ty());
    let last = u32::try_from(count).map_err(|_| error!(Run, "{count} boxes are too many"))?;
    let (sides, values, bits) = (boxes.bytes().as_chunks().0, scores.to_vec::<f32>()?, Bits::of(scores));
    let any_corners = run.attrs.flag("any_corners")?;
    let (limit, overlap, least) = (limit.to_i64()[0], overlap.to_f64()[0] as f32, least.to_f64()[0] as f32);
    let mut found = Vec::new();
    for line in 0..if count == 0 { 0 } else { batch * classes } {
        let (sample, first) = (line / classes, line * count);
        // The greatest key has the best score, and of equal ones the first box.
        let mut keys = reserved(count)?;
        let candidates = (0..last).filter(|&number| values[first + number as usize] > least);
        keys.extend(candidates.map(|number| bits.ordinal(first + number as usize) << 32 | u64::from(!number)));
        let (most, mut taken) = (usize::try_from(limit).unwrap_or(0), Taken::default());
        for key in descending(&mut keys, most.saturating_add(most / 2)) {
            if taken.0[0].len() == most {
                break;
            }
            let number = !(key as u32);
            let mut best = sides.as_chunks::<4>().0[sample * count + number as usize].map(f32::from_le_bytes);
            for axis in 0..2 {
                if any_corners && best[axis] > best[axis + 2] {
                    best.swap(axis, axis + 2);
                }
            }
            if !taken.overlaps(best, overlap) {
                taken.0.iter_mut().zip(best).for_each(|(sides, side)| sides.push(side));
                found.extend([sample as i64, (line % classes) as i64, number.into()]);
            }
        }
    }
    Ok(vec![Tensor::new(&[found.len() / 3, 3], found)?])
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_descend_however_few_are_expected() {
        for (count, expected) in [(0, 3), (1, 0), (100, 0), (100, 7), (100, 99), (100, usize::MAX)] {
            let mut keys: Vec<u64> = (0..count).map(|at| at * 37 % 100).collect();
            assert!(super::descending(&mut keys, expected).eq((0..count).rev()));
        }
    }
}
