//! `suppress(boxes, scores, limit, overlap, least, defines = [N]) : i64[N, 3]`: non-maximum suppression.
//!
//! `boxes` are `[batch, count, 4]`, each its least corner and then its greatest, and `scores` `[batch, classes, count]`.
//! For each class of each sample, boxes that score above `least` are taken, best first, up to `limit`. A box is passed
//! over if its intersection with one already taken, over their union, exceeds `overlap`.

use std::collections::BinaryHeap;

use super::bits::Bits;
use super::data_sized::defined;
use crate::interp::{Evaluation, Tensor, reserved};
use crate::ir::ElementType::{F32, I64};
use crate::ir::{OpDef, OpView, Semantics, Type};
use crate::{Result, ensure, error};

pub static SUPPRESS: OpDef = OpDef::new("suppress", 5, &["defines"], Semantics::Opaque { infer, evaluate });

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    let wanted = [("boxes", F32, 3), ("scores", F32, 3), ("limit", I64, 0), ("overlap", F32, 0), ("least", F32, 0)];
    for ((name, element, rank), ty) in wanted.into_iter().zip(op.operands) {
        ensure!(
            ty.element == element && ty.rank() == rank,
            Invalid,
            "`{name}` must be {element} with {rank} dims, not {ty}"
        );
    }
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

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let [boxes, scores, limit, overlap, least] = run.operands else { unreachable!("it has five operands") };
    let &[batch, classes, count] = scores.shape() else { unreachable!("the scores have three dims") };
    ensure!(boxes.shape() == [batch, count, 4], Run, "{} are not the boxes of {}", boxes.ty(), scores.ty());
    let last = u32::try_from(count).map_err(|_| error!(Run, "{count} boxes are too many"))?;
    let (corners, values, ranks) = (boxes.to_vec::<f32>()?, scores.to_vec::<f32>()?, Bits::of(scores));
    let (limit, overlap, least) = (limit.to_i64()[0], overlap.to_f64()[0] as f32, least.to_f64()[0] as f32);
    let mut found = Vec::new();
    for line in 0..if count == 0 { 0 } else { batch * classes } {
        let (sample, first) = (line / classes, line * count);
        // The greatest key has the best score, and of equal ones the first box.
        let mut keys = reserved(count)?;
        let candidates = (0..last).filter(|&number| values[first + number as usize] > least);
        keys.extend(candidates.map(|number| ranks.rank(first + number as usize) << 32 | u64::from(!number)));
        let (mut open, mut taken) = (BinaryHeap::from(keys), Taken::default());
        while let Some(key) = open.pop().filter(|_| (taken.0[0].len() as i64) < limit) {
            let number = !(key as u32);
            let best: [f32; 4] = corners.as_chunks().0[sample * count + number as usize];
            if !taken.overlaps(best, overlap) {
                taken.0.iter_mut().zip(best).for_each(|(sides, side)| sides.push(side));
                found.extend([sample as i64, (line % classes) as i64, number.into()]);
            }
        }
    }
    Ok(vec![Tensor::new(&[found.len() / 3, 3], found)?])
}
