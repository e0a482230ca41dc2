//! Joins the terms of a partial value.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};

use crate::interp::scalar::Number;
use crate::ir::{ElementType, Reducer};

/// So many running totals stay in the first-level cache while the terms pass by.
const TILE: usize = 1024;

/// Reduces arrays as long as `total` element by element, in their order, so that the bits do not depend on who does it.
///
/// Integers wrap. Sums of 16-bit floats are carried in f32, and other reductions of floats in f64; both round once.
pub fn combine_into(reducer: Reducer, element: ElementType, terms: &[&[u8]], total: &mut [u8]) {
    assert!(terms.iter().all(|term| term.len() == total.len()), "the terms are as long as their total");
    if let [only] = terms {
        return total.copy_from_slice(only);
    }
    let fold = Fold { terms, total };
    macro_rules! integers {
        ($type:ty) => {
            match reducer {
                Reducer::Sum => fold.plainly(<$type>::wrapping_add),
                Reducer::Prod => fold.plainly(<$type>::wrapping_mul),
                Reducer::Max | Reducer::Any => fold.plainly(<$type>::max),
                Reducer::Min | Reducer::All => fold.plainly(<$type>::min),
                Reducer::Avg => {
                    fold.widely(|x: $type| i128::from(x), |a, b| a + b, |sum| (sum / terms.len() as i128) as $type)
                }
            }
        };
    }
    match (element, reducer) {
        (ElementType::F64, Reducer::Sum) => fold.plainly(|a: f64, b| a + b),
        (ElementType::F32, Reducer::Sum) => fold.plainly(|a: f32, b| a + b),
        (ElementType::F16, Reducer::Sum) => fold.widely(f16::to_f32, |a, b| a + b, f16::from_f32),
        (ElementType::Bf16, Reducer::Sum) => fold.widely(bf16::to_f32, |a, b| a + b, bf16::from_f32),
        (ElementType::F64, _) => fold.in_f64(reducer, |x: f64| x, |x| x),
        (ElementType::F32, _) => fold.in_f64(reducer, |x: f32| x.into(), |x| x as f32),
        (ElementType::F16, _) => fold.in_f64(reducer, f16::to_f64, |x| f16::from_f32(x as f32)),
        (ElementType::Bf16, _) => fold.in_f64(reducer, bf16::to_f64, |x| bf16::from_f32(x as f32)),
        (ElementType::I64, _) => integers!(i64),
        (ElementType::I32, _) => integers!(i32),
        (ElementType::I16, _) => integers!(i16),
        (ElementType::I8, _) => integers!(i8),
        (ElementType::U64, _) => integers!(u64),
        (ElementType::U32, _) => integers!(u32),
        (ElementType::U16, _) => integers!(u16),
        (ElementType::U8, _) => integers!(u8),
        (ElementType::Bool, Reducer::Sum | Reducer::Max | Reducer::Any) => fold.plainly(u8::max),
        (ElementType::Bool, Reducer::Prod | Reducer::Min | Reducer::All | Reducer::Avg) => fold.plainly(u8::min),
    }
}

/// Two terms or more, and room for their total. None need be aligned.
struct Fold<'a> {
    terms: &'a [&'a [u8]],
    total: &'a mut [u8],
}

impl Fold<'_> {
    fn plainly<T: Pod>(self, step: impl Fn(T, T) -> T) {
        self.widely(|x| x, step, |x| x);
    }

    fn in_f64<T: Pod>(self, reducer: Reducer, widen: impl Fn(T) -> f64, narrow: impl Fn(f64) -> T) {
        let divisor = if reducer == Reducer::Avg { self.terms.len() as f64 } else { 1.0 };
        let op = reducer.step();
        self.widely(widen, |a, b| f64::binary(op, a, b, ElementType::F64), |total| narrow(total / divisor));
    }

    /// Folds elements of type `T` in totals of type `W`.
    fn widely<T: Pod, W: Pod>(self, widen: impl Fn(T) -> W, step: impl Fn(W, W) -> W, narrow: impl Fn(W) -> T) {
        let width = size_of::<T>();
        let load = |bytes: &[u8]| widen(pod_read_unaligned(bytes));
        let store = |slot: &mut [u8], total: W| slot.copy_from_slice(bytes_of(&narrow(total)));
        if let [first, second] = self.terms {
            let pairs = first.chunks_exact(width).zip(second.chunks_exact(width));
            for (slot, (a, b)) in self.total.chunks_exact_mut(width).zip(pairs) {
                store(slot, step(load(a), load(b)));
            }
            return;
        }
        let mut totals = [W::zeroed(); TILE];
        for (number, tile) in self.total.chunks_mut(TILE * width).enumerate() {
            let mut terms = self.terms.iter().map(|term| term[number * TILE * width..].chunks_exact(width));
            for (total, x) in totals.iter_mut().zip(terms.next().expect("there are two terms or more")) {
                *total = load(x);
            }
            for term in terms {
                for (total, x) in totals.iter_mut().zip(term) {
                    *total = step(*total, load(x));
                }
            }
            for (slot, &total) in tile.chunks_exact_mut(width).zip(&totals) {
                store(slot, total);
            }
        }
    }
}
