//! Finds `gelu(approximate = true)` again among the primitives that it was decomposed into, for a library that has it.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Expr, Function, UnaryOp, Value};
use irc_dialects::tensor::{GELU_CUBIC, GELU_SCALE};

use self::Term::{Binary, Number, Tanh, X};
use super::Node;

enum Term {
    X,
    Number(f64),
    Tanh(&'static Term),
    Binary(BinaryOp, &'static Term, &'static Term),
}

const CUBIC: Term = Binary(BinaryOp::Mul, &Binary(BinaryOp::Mul, &X, &X), &Number(GELU_SCALE * GELU_CUBIC));
const STEP: Term = Tanh(&Binary(BinaryOp::Mul, &X, &Binary(BinaryOp::Add, &CUBIC, &Number(GELU_SCALE))));
const GELU: Term =
    Binary(BinaryOp::Mul, &Binary(BinaryOp::Mul, &X, &Number(0.5)), &Binary(BinaryOp::Add, &STEP, &Number(1.0)));

/// One of a 16-bit float. cuBLASLt does not say how exact its `tanh` is, so wider types keep to irc's own.
pub struct Gelu {
    pub operand: Value,
    /// All that is computed on the way, the result included.
    pub values: Vec<Value>,
}

impl Gelu {
    /// `node_of` gives the primitive that computes a value.
    pub fn ending_in(result: Value, function: &Function, node_of: &dyn Fn(Value) -> Option<Node>) -> Option<Gelu> {
        let narrow = function.ty(result).element;
        if !matches!(narrow, ElementType::F16 | ElementType::Bf16) {
            return None;
        }
        let mut matcher = Matcher { function, node_of, x: None, values: Vec::new() };
        let wide = matcher.operands(result, &Expr::Cast(narrow, Box::new(Expr::Operand(0))))?[0];
        matcher.term(&GELU, wide)?;
        let operand = matcher.operands(matcher.x?, &Expr::Cast(ElementType::F32, Box::new(Expr::Operand(0))))?[0];
        (function.ty(operand).element == narrow).then_some(Gelu { operand, values: matcher.values })
    }
}

struct Matcher<'a> {
    function: &'a Function,
    node_of: &'a dyn Fn(Value) -> Option<Node>,
    x: Option<Value>,
    values: Vec<Value>,
}

impl Matcher<'_> {
    /// Those of a value that is computed by this body.
    fn operands(&mut self, value: Value, body: &Expr) -> Option<Vec<Value>> {
        let node = (self.node_of)(value).filter(|node| node.is_trivial() && node.description.body == *body)?;
        self.values.push(value);
        Some(node.operands.to_vec())
    }

    fn term(&mut self, term: &Term, value: Value) -> Option<()> {
        match *term {
            X => (*self.x.get_or_insert(value) == value).then_some(()),
            Number(number) => (self.function.value(value).literal?.as_f64()? as f32 == number as f32).then_some(()),
            Tanh(inner) => {
                let operands = self.operands(value, &Expr::Unary(UnaryOp::Tanh, Box::new(Expr::Operand(0))))?;
                self.term(inner, operands[0])
            }
            Binary(op, left, right) => {
                let operands = self.operands(value, &Expr::binary(op, Expr::Operand(0), Expr::Operand(1)))?;
                self.term(left, operands[0]).and_then(|()| self.term(right, operands[1]))
            }
        }
    }
}
