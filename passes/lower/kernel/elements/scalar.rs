//! The scalar functions of descriptions, in the kernel IR.

use irc_dialects::ir::{BinaryOp, ElementType, Scalar, UnaryOp};

use crate::lower::kernel::{KernelBuilder, Val};
use crate::unknown;

pub fn number(k: &KernelBuilder, number: Scalar, element: ElementType) -> Val {
    match number {
        Scalar::Float(value) => k.float(value, element),
        Scalar::Int(dim) => {
            dim.as_constant().map_or_else(|| k.cast(k.dim(dim), element), |value| k.integer(value, element))
        }
    }
}

pub fn unary(k: &KernelBuilder, op: UnaryOp, x: Val) -> Val {
    match op {
        UnaryOp::Neg => k.neg(x),
        UnaryOp::Abs => k.abs(x),
        UnaryOp::Exp => k.exp(x),
        UnaryOp::Log => k.log(x),
        UnaryOp::Sqrt => k.sqrt(x),
        UnaryOp::Rsqrt => k.div(1.0, k.sqrt(x)),
        UnaryOp::Tanh => k.tanh(x),
        UnaryOp::Erf => k.erf(x),
        UnaryOp::Sin => k.sin(x),
        UnaryOp::Cos => k.cos(x),
        UnaryOp::Atan => k.atan(x),
        UnaryOp::Floor => k.floor(x),
        UnaryOp::Ceil => k.ceil(x),
        UnaryOp::Round => k.round(x),
        UnaryOp::Not => k.not(x),
        other => unknown(other),
    }
}

pub fn binary(k: &KernelBuilder, op: BinaryOp, a: Val, b: Val) -> Val {
    let shifted = |shift: fn(&KernelBuilder, Val, Val) -> Val| {
        let fits = k.in_range(b, 8 * a.element().bytes());
        k.select(fits, shift(k, a, k.select(fits, b, 0)), 0)
    };
    match op {
        BinaryOp::Add if a.element() == ElementType::Bool => k.or(a, b),
        BinaryOp::Add => k.add(a, b),
        BinaryOp::Sub => k.sub(a, b),
        BinaryOp::Mul => k.mul(a, b),
        BinaryOp::Div => k.div(a, b),
        BinaryOp::Rem => k.rem(a, b),
        BinaryOp::Pow => k.pow(a, b),
        BinaryOp::Maximum => k.max(a, b),
        BinaryOp::Minimum => k.min(a, b),
        BinaryOp::Equal => k.equal(a, b),
        BinaryOp::NotEqual => k.not_equal(a, b),
        BinaryOp::Less => k.less(a, b),
        BinaryOp::LessEqual => k.less_equal(a, b),
        BinaryOp::Greater => k.less(b, a),
        BinaryOp::GreaterEqual => k.less_equal(b, a),
        BinaryOp::And => k.and(a, b),
        BinaryOp::Or => k.or(a, b),
        BinaryOp::Xor => k.xor(a, b),
        BinaryOp::ShiftLeft => shifted(|k, a, b| k.shift_left(a, b)),
        BinaryOp::ShiftRight => shifted(|k, a, b| k.shift_right_unsigned(a, b)),
        other => unknown(other),
    }
}
