//! `matmul`: NumPy's matrix product, with broadcast batches and 1-D operands.

use super::einsum;
use super::equation::{Equation, Labels};
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Sizes, Tensor, array, repeated};
use crate::ir::{Attrs, Backward, Builder, ElementType, OpDef, Value};
use crate::{Result, ensure, interrupt, with_number};

pub static MATMUL: OpDef = OpDef::primitive(
    "matmul",
    2,
    &["transpose_a", "transpose_b"],
    |op| einsum::contraction(&equation(op.attrs, op.operands[0].rank(), op.operands[1].rank())?, op, false),
    evaluate,
)
.with_gradient(|b, back| gradient(b, back).map(Some));

fn transposes(attrs: &Attrs) -> Result<(bool, bool)> {
    Ok((attrs.flag("transpose_a")?, attrs.flag("transpose_b")?))
}

fn equation(attrs: &Attrs, rank_a: usize, rank_b: usize) -> Result<Equation> {
    ensure!(rank_a > 0 && rank_b > 0, Invalid, "the operands must have at least one dim");
    let (flip_a, flip_b) = transposes(attrs)?;
    let batch: Labels = (b'a'..=b'j').chain(b'A'..=b'Z').take(rank_a.max(rank_b).saturating_sub(2)).collect();
    let labels = |rank: usize, matrix: &[u8]| match rank {
        1 => b"k".to_vec(),
        _ => [&batch[batch.len() + 2 - rank..], matrix].concat(),
    };
    let operands =
        vec![labels(rank_a, if flip_a { b"km" } else { b"mk" }), labels(rank_b, if flip_b { b"nk" } else { b"kn" })];
    let result =
        batch.iter().copied().chain((rank_a > 1).then_some(b'm')).chain((rank_b > 1).then_some(b'n')).collect();
    Ok(Equation { operands, result, broadcast: batch })
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let matrices = |x: &Tensor, flip: bool, vector: [usize; 2]| {
        let mut perm: Sizes = (0..x.shape().len()).collect();
        match perm.len() {
            1 => return x.reshaped(&vector),
            rank if flip => perm.swap(rank - 2, rank - 1),
            _ => {}
        }
        array::transpose(x, &perm)
    };
    let ((flip_a, flip_b), left, right) = (transposes(run.attrs)?, &run.operands[0], &run.operands[1]);
    let (a, b) = (matrices(left, flip_a, [1, left.count()])?, matrices(right, flip_b, [right.count(), 1])?);
    let [(batch_a, &[rows, inner]), (batch_b, &[depth, columns])] =
        [&a, &b].map(|x| x.shape().split_last_chunk::<2>().expect("both are matrices by now"));
    ensure!(inner == depth, Run, "cannot multiply {inner} columns by {depth} rows");
    let mut shape = array::broadcast_shape([batch_a, batch_b])?;
    let count: usize = shape.iter().product();
    let stacked = |x, m, n| array::broadcast(x, &[&shape[..], &[m, n]].concat())?.reshaped(&[count, m, n]);
    let product = if batch_b.is_empty() {
        batched_product(&a.reshaped(&[1, count * rows, inner])?, &b.reshaped(&[1, inner, columns])?, a.element())?
    } else {
        batched_product(&stacked(&a, rows, inner)?, &stacked(&b, inner, columns)?, a.element())?
    };
    shape.extend((left.shape().len() > 1).then_some(rows));
    shape.extend((right.shape().len() > 1).then_some(columns));
    Ok(vec![product.reshaped(&shape)?])
}

/// `[batch, m, k]` times `[batch, k, n]`, rounded to `element` once at the end.
pub(super) fn batched_product(a: &Tensor, b: &Tensor, element: ElementType) -> Result<Tensor> {
    /// Rows of the result that share one pass over `b`, so that `b` is read from memory less often.
    const BAND: usize = 16;
    fn multiply<N: Number>(a: &Tensor, b: &Tensor, element: ElementType) -> Result<Tensor> {
        let (batch, rows, inner, columns) = (a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]);
        let (a, b, mut sums) = (N::load(a)?, N::load(b)?, repeated(N::ZERO, batch * rows * columns)?);
        // An empty result may still have very many rows.
        let matrices = if sums.is_empty() { 0 } else { batch };
        for (matrix, first) in
            (0..matrices).flat_map(|matrix| (0..rows).step_by(BAND).map(move |first| (matrix, first)))
        {
            interrupt::check()?;
            for k in 0..inner {
                let row_of_b = &b[(matrix * inner + k) * columns..][..columns];
                for row in (first..rows.min(first + BAND)).map(|row| matrix * rows + row) {
                    N::add_scaled(&mut sums[row * columns..][..columns], a[row * inner + k], row_of_b);
                }
            }
        }
        N::store(element, &[batch, rows, columns], sums)
    }
    with_number!(element, multiply(a, b, element))
}

fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (left, right, g) = (back.operands[0], back.operands[1], back.cotangent);
    // An einsum sums over the batch dims that the operand lacks without storing a product for each.
    if b.rank(left).min(b.rank(right)) < 2 || b.rank(back.operands[back.position]) < b.rank(g) {
        return einsum::gradient(&equation(back.attrs, b.rank(left), b.rank(right))?, b, back);
    }
    let (flip_a, flip_b) = transposes(back.attrs)?;
    let (operands, flips) = match back.position {
        0 if flip_a => ([right, g], [flip_b, true]),
        0 => ([g, right], [false, !flip_b]),
        _ if flip_b => ([g, left], [true, flip_a]),
        _ => ([left, g], [!flip_a, false]),
    };
    let set = MATMUL.attrs.iter().zip(flips).filter(|&(_, is_set)| is_set);
    b.emit_one(&MATMUL, &operands, set.fold(Attrs::default(), |attrs, (key, _)| attrs.with(key, true)))
}
