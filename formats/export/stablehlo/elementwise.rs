//! A nest's body, computed on whole tensors.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Expr, UnaryOp};

use super::Writer;
use super::nest::{LoopId, Nest, Position, Step, Window};
use super::read::Looped;
use super::tensors::{Tensor, names, type_of, types};
use crate::export::syntax::commas;
use crate::export::unknown;

/// XLA raises an integer by no more than six bits of the exponent.
const LEAST_IGNORED_EXPONENT: f64 = 64.0;

/// StableHLO's operation for a function that is no comparison.
pub fn binary_name(op: BinaryOp, element: ElementType) -> Result<&'static str> {
    Ok(match op {
        BinaryOp::Maximum if element == ElementType::Bool => "or",
        BinaryOp::Minimum if element == ElementType::Bool => "and",
        BinaryOp::Sub => "subtract",
        BinaryOp::Mul => "multiply",
        BinaryOp::Div => "divide",
        BinaryOp::Rem => "remainder",
        BinaryOp::Pow => "power",
        BinaryOp::ShiftRight => "shift_right_logical",
        BinaryOp::Add | BinaryOp::Maximum | BinaryOp::Minimum | BinaryOp::ShiftLeft => op.name(),
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => op.name(),
        other => return Err(unknown(other)),
    })
}

impl Writer<'_> {
    /// The body's values, with a dim for each of these loops.
    pub(super) fn body(&mut self, nest: &Nest, loops: &[LoopId]) -> Result<Tensor> {
        self.expression(nest, &nest.body, loops)
    }

    /// As [`Self::body`], in the type in which its values are summed.
    pub(super) fn terms(&mut self, nest: &Nest, expr: &Expr, loops: &[LoopId]) -> Result<Tensor> {
        if let Expr::Binary(BinaryOp::Mul, sides) = expr {
            let (a, b) = (self.terms(nest, &sides[0], loops)?, self.terms(nest, &sides[1], loops)?);
            return self.binary(BinaryOp::Mul, &a, &b);
        }
        let value = self.expression(nest, expr, loops)?;
        Ok(self.widened(value))
    }

    fn expression(&mut self, nest: &Nest, expr: &Expr, loops: &[LoopId]) -> Result<Tensor> {
        let mut inner = |expr: &Expr| self.expression(nest, expr, loops);
        match expr {
            Expr::Operand(at) => self.read(nest, &nest.operands[*at]).map(|x| self.spread(nest, x, loops)),
            Expr::Constant(number, element) => self.full(*number, *element, &nest.sizes(loops)),
            Expr::Position(id) => Ok(self.position(nest, *id, loops, ElementType::I64)),
            Expr::Unary(op, x) => inner(x).and_then(|x| self.unary(*op, x)),
            Expr::Binary(op, sides) => {
                let (a, b) = (inner(&sides[0])?, inner(&sides[1])?);
                self.binary(*op, &a, &b)
            }
            Expr::Select(parts) => {
                let (condition, a, b) = (inner(&parts[0])?, inner(&parts[1])?, inner(&parts[2])?);
                Ok(self.select(&condition, &a, &b))
            }
            Expr::Cast(to, x) => inner(x).map(|x| self.convert(x, *to)),
            Expr::FirstPresent(_) => self.first_present(nest, loops),
            other => Err(unknown(other)),
        }
    }

    fn first_present(&mut self, nest: &Nest, loops: &[LoopId]) -> Result<Tensor> {
        if let Some(joined) = self.end_to_end(nest)? {
            return Ok(self.spread(nest, joined, loops));
        }
        let mut found: Option<Tensor> = None;
        for operand in nest.operands.iter().rev() {
            let own = self.read(nest, operand).map(|x| self.spread(nest, x, loops))?;
            found = Some(match found {
                None => own,
                Some(later) => {
                    let everywhere = self.full(1.into(), ElementType::Bool, &operand.view.shape())?;
                    let present = self.read_from(nest, everywhere, &operand.view, 0.into())?;
                    let present = self.spread(nest, present, loops);
                    self.select(&present, &own, &later)
                }
            });
        }
        Ok(found.expect("`FirstPresent` has an operand"))
    }

    /// The operands joined along one loop, if they fill it one after another.
    fn end_to_end(&mut self, nest: &Nest) -> Result<Option<Looped>> {
        let (loops, first) = (nest.result.loops(), &nest.operands[0].view);
        let Some(dim) = first.positions().position(|at| matches!(at, Position::Window(_))) else { return Ok(None) };
        let mut start = 0;
        for operand in &nest.operands {
            let expected = loops.iter().enumerate().map(|(at, &id)| match at == dim {
                true => Position::Window(Window { steps: vec![Step { id, stride: 1 }], offset: -start, wraps: false }),
                false => Position::Loop(id),
            });
            if !operand.view.positions().cloned().eq(expected) {
                return Ok(None);
            }
            start += operand.view.dims[dim].size;
        }
        if start != nest.loops[loops[dim]].size {
            return Ok(None);
        }
        let mut pieces = Vec::new();
        for operand in nest.operands.iter().filter(|operand| operand.view.count() > 0) {
            pieces.push(self.elements(operand.value).map(|piece| self.reshape(piece, &operand.view.shape()))?);
        }
        Ok(Some(Looped { tensor: self.concatenate(pieces, dim), loops }))
    }

    /// Adds an operation whose operands and result all have one type.
    fn call(&mut self, name: &str, operands: &[&Tensor]) -> Tensor {
        let text = format!("stablehlo.{name} {}", names(operands.iter().copied()));
        self.of_type(text, operands[0].element, &operands[0].shape)
    }

    fn unary(&mut self, op: UnaryOp, x: Tensor) -> Result<Tensor> {
        let name = match op {
            UnaryOp::Abs if x.element.is_unsigned() => return Ok(x),
            UnaryOp::Atan => return self.full_like(&x, 1).map(|one| self.call("atan2", &[&x, &one])),
            UnaryOp::Erf => {
                let name = self.lines.define(format_args!("chlo.erf {} : {ty} -> {ty}", x.name, ty = x.ty()));
                return Ok(Tensor::new(name, x.element, x.shape));
            }
            UnaryOp::Neg => "negate",
            UnaryOp::Exp => "exponential",
            UnaryOp::Sin => "sine",
            UnaryOp::Cos => "cosine",
            UnaryOp::Round => "round_nearest_even",
            UnaryOp::Abs | UnaryOp::Log | UnaryOp::Sqrt | UnaryOp::Rsqrt | UnaryOp::Tanh => op.name(),
            UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Not => op.name(),
            other => return Err(unknown(other)),
        };
        Ok(self.call(name, &[&x]))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let is_integer = a.element.is_integer();
        let direction = match op {
            BinaryOp::Equal => "EQ",
            BinaryOp::NotEqual => "NE",
            BinaryOp::Less => "LT",
            BinaryOp::LessEqual => "LE",
            BinaryOp::Greater => "GT",
            BinaryOp::GreaterEqual => "GE",
            BinaryOp::Div | BinaryOp::Rem if is_integer && b.uniform.is_none_or(|divisor| divisor == 0.0) => {
                // StableHLO leaves a division by zero to the implementation.
                let (zero, result) = (self.full_like(b, 0)?, self.call(binary_name(op, a.element)?, &[a, b]));
                let by_zero = self.binary(BinaryOp::Equal, b, &zero)?;
                return Ok(self.select(&by_zero, &zero, &result));
            }
            BinaryOp::Pow if is_integer && !b.uniform.is_some_and(|n| (0.0..LEAST_IGNORED_EXPONENT).contains(&n)) => {
                return self.integer_power(a, b);
            }
            _ => return Ok(self.call(binary_name(op, a.element)?, &[a, b])),
        };
        let order = match a.element {
            element if element.is_float() => "FLOAT",
            element if element.is_unsigned() => "UNSIGNED",
            _ => "SIGNED",
        };
        Ok(self.compare(direction, a, b, order))
    }

    pub(super) fn compare(&mut self, direction: &str, a: &Tensor, b: &Tensor, order: &str) -> Tensor {
        let text = format_args!("stablehlo.compare {direction}, {}, {}, {order}", a.name, b.name);
        self.typed(text, &[a, b], ElementType::Bool, a.shape.clone())
    }

    /// A function of a tensor and a number.
    pub(super) fn with_number(&mut self, op: BinaryOp, x: &Tensor, number: i64) -> Result<Tensor> {
        let number = self.full_like(x, number)?;
        self.binary(op, x, &number)
    }

    /// By squaring and multiplying, for each bit of the exponent.
    fn integer_power(&mut self, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
        let (one, zero) = (self.full_like(base, 1)?, self.full_like(base, 0)?);
        let (mut power, mut square, mut bits) = (one.clone(), base.clone(), exponent.clone());
        for _ in 0..8 * base.element.bytes() {
            let lowest = self.call("and", &[&bits, &one]);
            let (is_set, product) =
                (self.binary(BinaryOp::Equal, &lowest, &one)?, self.call("multiply", &[&power, &square]));
            power = self.select(&is_set, &product, &power);
            (square, bits) =
                (self.call("multiply", &[&square, &square]), self.call("shift_right_logical", &[&bits, &one]));
        }
        let magnitude = self.unary(UnaryOp::Abs, base.clone())?;
        let (is_negative, is_no_unit) =
            (self.binary(BinaryOp::Less, exponent, &zero)?, self.binary(BinaryOp::NotEqual, &magnitude, &one)?);
        let is_fraction = self.call("and", &[&is_negative, &is_no_unit]);
        Ok(self.select(&is_fraction, &zero, &power))
    }

    pub(super) fn select(&mut self, condition: &Tensor, a: &Tensor, b: &Tensor) -> Tensor {
        let operands = format!("{}, {}, {}", condition.name, a.name, b.name);
        let name = self.lines.define(format_args!("stablehlo.select {operands} : {}, {}", condition.ty(), a.ty()));
        Tensor::new(name, a.element, a.shape.clone())
    }

    pub(super) fn convert(&mut self, x: Tensor, to: ElementType) -> Tensor {
        if x.element == to {
            return x;
        }
        self.typed(format_args!("stablehlo.convert {}", x.name), &[&x], to, x.shape.clone())
    }

    /// In the type in which sums of it are carried.
    pub(super) fn widened(&mut self, x: Tensor) -> Tensor {
        let wide = x.element.accumulator();
        self.convert(x, wide)
    }

    /// Adds an operation in the generic syntax, whose region joins two elements by a function or takes the second.
    pub(super) fn joining(
        &mut self,
        operation: &str,
        operands: &[&Tensor],
        step: Option<BinaryOp>,
        shape: Vec<i64>,
    ) -> Result<Tensor> {
        let (element, name) = (operands[0].element, self.lines.fresh_name());
        self.lines.open(format_args!("{name} = {operation} ({{"));
        let [a, b] = self.block_arguments([element; 2]);
        let joined = step.map_or(Ok(b.clone()), |step| self.binary(step, &a, &b))?;
        self.give_back(&[joined]);
        let operands = types(operands.iter().copied());
        self.lines.close(format_args!("}}) : ({operands}) -> {}", type_of(element, &shape)));
        Ok(Tensor::new(name, element, shape))
    }

    /// Begins a block that takes single elements.
    pub(super) fn block_arguments<const N: usize>(&mut self, elements: [ElementType; N]) -> [Tensor; N] {
        let arguments = elements.map(|element| Tensor::new(self.lines.fresh_name(), element, Vec::new()));
        let declared = arguments.iter().map(|argument| format!("{}: {}", argument.name, argument.ty()));
        self.lines.divide(format_args!("^bb0({}):", commas(declared)));
        arguments
    }
}
