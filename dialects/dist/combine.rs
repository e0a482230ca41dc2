//! Joins the terms of a partial value.

use crate::Result;
use crate::interp::Tensor;
use crate::interp::scalar::Number;
use crate::ir::{ElementType, Reducer};

/// Reduces equally long arrays element by element, in their order, so that every rank gets the same bits.
pub(super) fn combine(reducer: Reducer, element: ElementType, mut terms: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let ranks = terms.len();
    if ranks == 1 {
        return Ok(terms.remove(0));
    }
    if (reducer, element) == (Reducer::Sum, ElementType::F32) {
        let mut total = terms.remove(0);
        for term in &terms {
            for (sum, next) in total.as_chunks_mut().0.iter_mut().zip(term.as_chunks().0) {
                *sum = (f32::from_le_bytes(*sum) + f32::from_le_bytes(*next)).to_le_bytes();
            }
        }
        return Ok(total);
    }
    let shape = [terms[0].len() / element.bytes()];
    let terms = terms.into_iter().map(|term| Tensor::from_bytes(element, &shape, term)).collect::<Result<Vec<_>>>()?;
    let divisor = if reducer == Reducer::Avg { ranks as i64 } else { 1 };
    let total = if element.is_float() {
        let step = |a, b| f64::binary(reducer.step(), a, b, ElementType::F64);
        let total = fold(terms.iter().map(Tensor::to_f64), step);
        Tensor::from_f64(element, &shape, total.map(|value| value / divisor as f64))?
    } else {
        let widened = terms.iter().map(|term| term.to_i64().into_iter().map(i128::from).collect());
        let total = fold(widened, |a: i128, b| match reducer {
            Reducer::Sum | Reducer::Avg => a + b,
            Reducer::Prod => a.wrapping_mul(b),
            Reducer::Max | Reducer::Any => a.max(b),
            Reducer::Min | Reducer::All => a.min(b),
        });
        Tensor::from_i64(element, &shape, total.map(|value| (value / i128::from(divisor)) as i64))?
    };
    Ok(total.bytes().to_vec())
}

fn fold<T: Copy>(terms: impl Iterator<Item = Vec<T>>, step: impl Fn(T, T) -> T) -> impl Iterator<Item = T> {
    let join = |total: Vec<T>, term: Vec<T>| total.into_iter().zip(term).map(|(a, b)| step(a, b)).collect();
    terms.reduce(join).into_iter().flatten()
}
