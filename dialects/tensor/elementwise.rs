//! Operations on each element by itself, with NumPy's broadcasting.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::composite::widely;
use super::operands::{Domain, broadcast_operands, broadcast_shape};
use crate::interp::{Evaluation, Tensor, array, scalar};
use crate::ir::{Backward, BinaryOp, Builder, Description, ElementType, Expr, OpDef, OpView, UnaryOp, Value};
use crate::{Result, ensure};

macro_rules! unary {
    ($($def:ident = $op:ident on $domain:ident),+ $(,)?) => {
        $(pub static $def: OpDef = OpDef::primitive(
            UnaryOp::$op.name(),
            1,
            &[],
            |op| {
                let body = Expr::Unary(UnaryOp::$op, Expr::Operand(0).into());
                Ok(pointwise(op, Domain::$domain.common(op.operands)?, body))
            },
            |run| Ok(vec![scalar::unary(UnaryOp::$op, &run.operands[0])?]),
        )
        .with_gradient(|b, back| unary_gradient(UnaryOp::$op, b, back));)+

        pub(super) const UNARY: &[&OpDef] = &[$(&$def),+];

        /// The operation that applies this function.
        pub fn unary_def(op: UnaryOp) -> &'static OpDef {
            match op { $(UnaryOp::$op => &$def),+ }
        }
    };
}

macro_rules! binary {
    ($($def:ident = $op:ident on $domain:ident),+ $(,)?) => {
        $(pub static $def: OpDef = OpDef::primitive(
            BinaryOp::$op.name(),
            2,
            &[],
            |op| describe_binary(BinaryOp::$op, Domain::$domain, op),
            |run| Ok(vec![scalar::binary(BinaryOp::$op, &run.operands[0], &run.operands[1])?]),
        )
        .with_gradient(|b, back| binary_gradient(BinaryOp::$op, b, back));)+

        pub(super) const BINARY: &[&OpDef] = &[$(&$def),+];

        /// The operation that applies this function.
        pub fn binary_def(op: BinaryOp) -> &'static OpDef {
            match op { $(BinaryOp::$op => &$def),+ }
        }
    };
}

unary! {
    NEG = Neg on Numbers, ABS = Abs on Numbers, EXP = Exp on Floats, LOG = Log on Floats, SQRT = Sqrt on Floats,
    RSQRT = Rsqrt on Floats, TANH = Tanh on Floats, ERF = Erf on Floats, SIN = Sin on Floats, COS = Cos on Floats,
    ATAN = Atan on Floats, FLOOR = Floor on Floats, CEIL = Ceil on Floats, ROUND = Round on Floats, NOT = Not on Bits,
}

binary! {
    ADD = Add on Numbers, SUB = Sub on Numbers, MUL = Mul on Numbers, DIV = Div on Numbers, REM = Rem on Numbers,
    POW = Pow on Numbers, MAXIMUM = Maximum on Any, MINIMUM = Minimum on Any, EQUAL = Equal on Any,
    NOT_EQUAL = NotEqual on Any, LESS = Less on Any, LESS_EQUAL = LessEqual on Any, GREATER = Greater on Any,
    GREATER_EQUAL = GreaterEqual on Any, AND = And on Bits, OR = Or on Bits, XOR = Xor on Bits,
    SHIFT_LEFT = ShiftLeft on Integers, SHIFT_RIGHT = ShiftRight on Integers,
}

pub static WHERE: OpDef = OpDef::primitive("where", 3, &[], describe_where, evaluate_where)
    .with_odd_operand(0, ElementType::Bool)
    .with_gradient(|b, back| {
        let (condition, g) = (back.operands[0], back.cotangent);
        if back.position == 1 { b.select(condition, g, 0) } else { b.select(condition, 0, g) }.map(Some)
    });

pub static CAST: OpDef = OpDef::primitive(
    "cast",
    1,
    &["to"],
    |op| {
        let (to, x) = (op.attrs.element("to", None)?, Expr::Operand(0));
        Ok(pointwise(op, to, if to == op.operands[0].element { x } else { Expr::Cast(to, x.into()) }))
    },
    |run| Ok(vec![scalar::cast(&run.operands[0], run.attrs.element("to", None)?)?]),
)
.with_gradient(|b, back| b.cast(back.cotangent, b.element(back.operands[0])).map(Some));

pub static STOP_GRADIENT: OpDef = OpDef::primitive(
    "stop_gradient",
    1,
    &[],
    |op| Ok(pointwise(op, op.operands[0].element, Expr::Operand(0))),
    |run| Ok(run.operands.to_vec()),
)
.with_gradient(|_, _| Ok(None));

fn pointwise(op: &OpView<'_>, element: ElementType, body: Expr) -> Description {
    let shape = broadcast_shape(op.operands.iter().map(|ty| &ty.shape[..]), op.facts);
    Description { body, ..broadcast_operands(op, element, &shape) }
}

fn describe_binary(function: BinaryOp, domain: Domain, op: &OpView<'_>) -> Result<Description> {
    let element = domain.common(op.operands)?;
    let body = Expr::binary(function, Expr::Operand(0), Expr::Operand(1));
    Ok(pointwise(op, if function.is_comparison() { ElementType::Bool } else { element }, body))
}

fn describe_where(op: &OpView<'_>) -> Result<Description> {
    let condition = op.operands[0].element;
    ensure!(condition == ElementType::Bool, Invalid, "the condition must be bool, not {condition}");
    Ok(pointwise(op, Domain::Any.common(&op.operands[1..])?, Expr::Select([0, 1, 2].map(Expr::Operand).into())))
}

fn evaluate_where(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let shape = array::broadcast_shape(run.operands.iter().map(Tensor::shape))?;
    let whole = |position: usize| array::broadcast(&run.operands[position], &shape);
    let (condition, a, b) = (whole(0)?, whole(1)?, whole(2)?);
    let (width, mut bytes) = (a.element().bytes(), b.into_bytes()?);
    for ((slot, chosen), &flag) in
        bytes.chunks_exact_mut(width).zip(a.bytes().chunks_exact(width)).zip(condition.bytes())
    {
        if flag != 0 {
            slot.copy_from_slice(chosen);
        }
    }
    Ok(vec![Tensor::from_bytes(a.element(), &shape, bytes)?])
}

fn unary_gradient(op: UnaryOp, b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    let (x, y, g) = (back.operands[0], back.result, back.cotangent);
    let slope: fn(&mut Builder, Value, Value) -> Result<Value> = match op {
        UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round | UnaryOp::Not => return Ok(None),
        UnaryOp::Neg => return b.neg(g).map(Some),
        UnaryOp::Log => return b.div(g, x).map(Some),
        UnaryOp::Exp => return b.mul(g, y).map(Some),
        UnaryOp::Abs => {
            let (negative, positive, flipped) = (b.less(x, 0)?, b.greater(x, 0)?, b.neg(g)?);
            let otherwise = b.select(negative, flipped, 0)?;
            return b.select(positive, g, otherwise).map(Some);
        }
        UnaryOp::Sin => |b, x, _| b.cos(x),
        UnaryOp::Cos => |b, x, _| b.sin(x).and_then(|sine| b.neg(sine)),
        UnaryOp::Sqrt => |b, _, y| b.div(0.5, y),
        UnaryOp::Rsqrt => |b, x, y| b.div(y, x).and_then(|cube| b.mul(cube, -0.5)),
        UnaryOp::Tanh => |b, _, y| b.mul(y, y).and_then(|square| b.sub(1, square)),
        UnaryOp::Atan => |b, x, _| {
            let square = b.mul(x, x)?;
            let sum = b.add(square, 1)?;
            b.div(1, sum)
        },
        UnaryOp::Erf => |b, x, _| {
            let square = b.mul(x, x)?;
            let exponent = b.neg(square)?;
            let bell = b.exp(exponent)?;
            b.mul(bell, FRAC_2_SQRT_PI)
        },
    };
    // A slope may overflow 16 bits where the gradient does not.
    let gradient = widely(b, &[x, y, g], |b, wide| {
        let slope = slope(b, wide[0], wide[1])?;
        b.mul(wide[2], slope)
    });
    gradient.map(Some)
}

fn binary_gradient(op: BinaryOp, b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    let (left, right, y, g) = (back.operands[0], back.operands[1], back.result, back.cotangent);
    let (own, other) = (back.operands[back.position], back.operands[1 - back.position]);
    let exponent = b.function().value(right).number();
    let in_wide = |b: &mut Builder, gradient: &dyn Fn(&mut Builder, [Value; 4]) -> Result<Value>| {
        widely(b, &[left, right, y, g], |b, wide| gradient(b, [wide[0], wide[1], wide[2], wide[3]]))
    };
    Ok(Some(match (op, back.position) {
        (BinaryOp::Add, _) | (BinaryOp::Sub | BinaryOp::Rem, 0) => g,
        (BinaryOp::Sub, _) => b.neg(g)?,
        (BinaryOp::Mul, _) => b.mul(g, other)?,
        (BinaryOp::Div, 0) => b.div(g, right)?,
        (BinaryOp::Div, _) => in_wide(b, &|b, [_, divisor, quotient, g]| {
            let scaled = b.div(g, divisor)?;
            let product = b.mul(scaled, quotient)?;
            b.neg(product)
        })?,
        (BinaryOp::Rem, _) => in_wide(b, &|b, [dividend, divisor, rest, g]| {
            let removed = b.sub(rest, dividend)?;
            let times = b.div(removed, divisor)?;
            let times = b.round(times)?;
            b.mul(g, times)
        })?,
        (BinaryOp::Pow, 0) if exponent == Some(0.0) => return Ok(None),
        (BinaryOp::Pow, 0) => in_wide(b, &|b, [base, wide_exponent, _, g]| {
            let slope = slope_of_power(b, base, wide_exponent, exponent)?;
            b.mul(g, slope)
        })?,
        (BinaryOp::Pow, _) => in_wide(b, &|b, [base, _, power, g]| {
            let is_zero = b.equal(base, 0)?;
            let base = b.select(is_zero, 1, base)?;
            let logarithm = b.log(base)?;
            let slope = b.mul(logarithm, power)?;
            b.mul(g, slope)
        })?,
        (BinaryOp::Maximum | BinaryOp::Minimum, _) => {
            let (chosen, tie, half) = (b.equal(own, y)?, b.equal(own, other)?, b.mul(g, 0.5)?);
            let share = b.select(tie, half, g)?;
            b.select(chosen, share, 0)?
        }
        _ => return Ok(None),
    }))
}

/// The slope of `pow` in its base. `known` is the exponent, if it is written as a number.
fn slope_of_power(b: &mut Builder, base: Value, exponent: Value, known: Option<f64>) -> Result<Value> {
    match known {
        Some(2.0) => b.mul(base, 2),
        Some(exponent) => {
            let power = b.pow(base, exponent - 1.0)?;
            b.mul(power, exponent)
        }
        None => {
            // With an exponent of 0 the slope is 0 even at a base of 0.
            let (is_flat, lower) = (b.equal(exponent, 0)?, b.sub(exponent, 1)?);
            let lower = b.select(is_flat, 0, lower)?;
            let power = b.pow(base, lower)?;
            b.mul(power, exponent)
        }
    }
}
