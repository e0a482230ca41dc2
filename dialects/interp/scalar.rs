//! What the scalar functions mean. Floats are computed in f64 and integers in i128, then rounded or wrapped.

use super::{Tensor, array};
use crate::Result;
use crate::ir::{BinaryOp, ElementType, Reducer, UnaryOp};

/// The wide type in which the elements of a family of types are computed.
pub trait Number: Copy + PartialOrd {
    const ZERO: Self;
    /// Adds `scale * row` to `sums`.
    fn add_scaled(sums: &mut [Self], scale: Self, row: &[Self]);
    fn load(x: &Tensor) -> Result<Vec<Self>>;
    fn store(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = Self>) -> Result<Tensor>;
    fn identity(reducer: Reducer, element: ElementType) -> Self;
    fn unary(op: UnaryOp, x: Self, element: ElementType) -> Self;
    /// A comparison gives 0 or 1.
    fn binary(op: BinaryOp, a: Self, b: Self, element: ElementType) -> Self;
}

/// Calls a function that is generic over [`Number`] with the one that suits an element type.
#[macro_export]
macro_rules! with_number {
    ($element:expr, $function:ident($($argument:expr),* $(,)?)) => {
        if $element.is_float() { $function::<f64>($($argument),*) } else { $function::<i128>($($argument),*) }
    };
}

fn compare<T: PartialOrd>(op: BinaryOp, a: T, b: T) -> bool {
    match op {
        BinaryOp::Equal => a == b,
        BinaryOp::Less => a < b,
        BinaryOp::LessEqual => a <= b,
        BinaryOp::Greater => a > b,
        BinaryOp::GreaterEqual => a >= b,
        _ => a != b,
    }
}

impl Number for f64 {
    const ZERO: Self = 0.0;

    fn add_scaled(sums: &mut [Self], scale: Self, row: &[Self]) {
        sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += scale * x);
    }

    fn load(x: &Tensor) -> Result<Vec<Self>> {
        x.try_to_f64()
    }

    fn store(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = Self>) -> Result<Tensor> {
        Tensor::from_f64(element, shape, values)
    }

    fn identity(reducer: Reducer, element: ElementType) -> Self {
        reducer.identity(element).as_f64().expect("an identity is a constant")
    }

    fn unary(op: UnaryOp, x: Self, _: ElementType) -> Self {
        match op {
            UnaryOp::Neg => -x,
            UnaryOp::Abs => x.abs(),
            UnaryOp::Exp => x.exp(),
            UnaryOp::Log => x.ln(),
            UnaryOp::Sqrt => x.sqrt(),
            UnaryOp::Rsqrt => 1.0 / x.sqrt(),
            UnaryOp::Tanh => x.tanh(),
            UnaryOp::Erf => libm::erf(x),
            UnaryOp::Sin => x.sin(),
            UnaryOp::Cos => x.cos(),
            UnaryOp::Atan => x.atan(),
            UnaryOp::Floor => x.floor(),
            UnaryOp::Ceil => x.ceil(),
            UnaryOp::Round => x.round_ties_even(),
            UnaryOp::Not => unreachable!("typing refuses `not` of a float"),
        }
    }

    fn binary(op: BinaryOp, a: Self, b: Self, _: ElementType) -> Self {
        match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::Div => a / b,
            BinaryOp::Rem => a % b,
            BinaryOp::Pow => a.powf(b),
            BinaryOp::Maximum | BinaryOp::Minimum if a.is_nan() || b.is_nan() => Self::NAN,
            // The total order puts -0 below 0, so the result does not depend on the order of a reduction.
            BinaryOp::Maximum => std::cmp::max_by(a, b, Self::total_cmp),
            BinaryOp::Minimum => std::cmp::min_by(a, b, Self::total_cmp),
            _ if op.is_comparison() => compare(op, a, b).into(),
            _ => unreachable!("typing refuses `{}` of floats", op.name()),
        }
    }
}

impl Number for i128 {
    const ZERO: Self = 0;

    fn add_scaled(sums: &mut [Self], scale: Self, row: &[Self]) {
        sums.iter_mut().zip(row).for_each(|(sum, x)| *sum = sum.wrapping_add(scale.wrapping_mul(*x)));
    }

    fn load(x: &Tensor) -> Result<Vec<Self>> {
        x.try_to_i128()
    }

    fn store(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = Self>) -> Result<Tensor> {
        Tensor::from_i128(element, shape, &mut values.into_iter())
    }

    fn identity(reducer: Reducer, element: ElementType) -> Self {
        match reducer {
            Reducer::Max => element.limits().0,
            Reducer::Min => element.limits().1,
            _ => f64::identity(reducer, element) as Self,
        }
    }

    fn unary(op: UnaryOp, x: Self, element: ElementType) -> Self {
        match op {
            UnaryOp::Neg => x.wrapping_neg(),
            UnaryOp::Abs => x.wrapping_abs(),
            UnaryOp::Not if element == ElementType::Bool => x ^ 1,
            UnaryOp::Not => !x,
            _ => unreachable!("typing refuses `{}` of an integer", op.name()),
        }
    }

    fn binary(op: BinaryOp, a: Self, b: Self, element: ElementType) -> Self {
        let bits = 8 * element.bytes() as Self;
        match op {
            BinaryOp::Add => a.wrapping_add(b),
            BinaryOp::Sub => a.wrapping_sub(b),
            BinaryOp::Mul => a.wrapping_mul(b),
            BinaryOp::Div | BinaryOp::Rem if b == 0 => 0,
            BinaryOp::Div => a.wrapping_div(b),
            BinaryOp::Rem => a.wrapping_rem(b),
            BinaryOp::Pow if b < 0 && a != 1 && a != -1 => 0,
            BinaryOp::Pow => (0..u64::BITS).rev().fold(1, |power: Self, bit| {
                power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
            }),
            BinaryOp::Maximum => a.max(b),
            BinaryOp::Minimum => a.min(b),
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::ShiftLeft | BinaryOp::ShiftRight if !(0..bits).contains(&b) => 0,
            BinaryOp::ShiftLeft => a << b,
            BinaryOp::ShiftRight => ((a as u64 & u64::MAX >> (64 - bits)) >> b) as Self,
            _ => compare(op, a, b).into(),
        }
    }
}

/// The function of each element. The element type must be one that the operation of the same name accepts.
pub fn unary(op: UnaryOp, x: &Tensor) -> Result<Tensor> {
    fn map<N: Number>(op: UnaryOp, x: &Tensor) -> Result<Tensor> {
        let element = x.element();
        N::store(element, x.shape(), N::load(x)?.into_iter().map(|x| N::unary(op, x, element)))
    }
    with_number!(x.element(), map(op, x))
}

/// As [`unary`], for two arrays that broadcast against each other.
pub fn binary(op: BinaryOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    fn zip<N: Number>(op: BinaryOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (element, shape) = (a.element(), array::broadcast_shape([a.shape(), b.shape()])?);
        let (a, b) = (N::load(&array::broadcast(a, &shape)?)?, N::load(&array::broadcast(b, &shape)?)?);
        let values = a.into_iter().zip(b).map(|(a, b)| N::binary(op, a, b, element));
        N::store(if op.is_comparison() { ElementType::Bool } else { element }, &shape, values)
    }
    with_number!(a.element(), zip(op, a, b))
}

pub fn cast(x: &Tensor, to: ElementType) -> Result<Tensor> {
    fn convert<N: Number>(x: &Tensor, to: ElementType) -> Result<Tensor> {
        N::store(to, x.shape(), N::load(x)?)
    }
    if x.element() == to { Ok(x.clone()) } else { with_number!(x.element(), convert(x, to)) }
}
