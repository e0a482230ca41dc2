//! `argsort(x, axis = -1, descending = false, count = N)`: the positions of the first `count` elements in order.
//! Equal elements keep their order, and NaN is the greatest.

use std::cmp::Ordering;

use crate::interp::{Evaluation, Tensor, array, reserved};
use crate::ir::{Builder, ElementType, OpDef, OpView, Semantics, Type, Value};
use crate::shape::{Constraint, Dim};
use crate::{Result, attrs, ensure};

pub static ARGSORT: OpDef =
    OpDef::new("argsort", 1, &["axis", "descending", "count"], Semantics::Opaque { infer, evaluate });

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
    let ((_, size, after), count) = (array::around(x.shape(), axis), shape[axis]);
    ensure!(count <= size, Run, "cannot take {count} of {size} elements");
    let positions = match shape.contains(&0) {
        true => Vec::new(),
        false if x.element().is_float() => {
            let order = |a: &f64, b: &f64| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
            sort_lanes(&x.to_f64(), [size, after, count], descending, order)?
        }
        false => sort_lanes(&x.to_i64(), [size, after, count], descending, i64::cmp)?,
    };
    Ok(vec![Tensor::new(&shape, positions)?])
}

/// Keeps `count` of each lane of `size` elements that lie `stride` apart.
fn sort_lanes<T>(
    elements: &[T],
    [size, stride, count]: [usize; 3],
    descending: bool,
    order: impl Fn(&T, &T) -> Ordering,
) -> Result<Vec<i64>> {
    let total = elements.len() / size * count;
    let (mut positions, mut lane) = (reserved(total)?, Vec::new());
    positions.resize(total, 0);
    for (block, kept) in elements.chunks(size * stride).zip(positions.chunks_mut(count * stride)) {
        for offset in 0..stride {
            let compare = |&a: &usize, &b: &usize| {
                let rising = order(&block[a * stride + offset], &block[b * stride + offset]);
                (if descending { rising.reverse() } else { rising }).then(a.cmp(&b))
            };
            lane.clear();
            lane.extend(0..size);
            lane.select_nth_unstable_by(count - 1, compare);
            lane[..count].sort_unstable_by(compare);
            kept[offset..].iter_mut().step_by(stride).zip(&lane).for_each(|(slot, &position)| *slot = position as i64);
        }
    }
    Ok(positions)
}

#[doc(hidden)]
impl Builder {
    pub fn argsort(&mut self, x: Value, axis: usize, descending: bool, count: Dim) -> Result<Value> {
        self.emit_one(&ARGSORT, &[x], attrs![axis = axis, descending = descending, count = count])
    }
}
