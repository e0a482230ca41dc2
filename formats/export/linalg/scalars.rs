//! irc's scalar functions in `arith` and `math`, whose integers have no sign and whose corner cases are undefined.

use std::fmt::Display;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Scalar, UnaryOp};

use super::Writer;
use crate::export::syntax::{number, signless};
use crate::export::unknown;

#[derive(Clone)]
pub struct Element {
    pub name: String,
    pub element: ElementType,
}

impl Element {
    pub fn ty(&self) -> String {
        signless(self.element)
    }

    /// Of three names, that for a float, a signed or an unsigned integer.
    fn choose<'n>(&self, [float, signed, unsigned]: [&'n str; 3]) -> &'n str {
        match self.element {
            element if element.is_float() => float,
            element if element.is_unsigned() => unsigned,
            _ => signed,
        }
    }
}

impl Writer<'_> {
    fn element(&mut self, operation: impl Display, element: ElementType) -> Element {
        Element { name: self.lines.define(operation), element }
    }

    pub(super) fn number(&mut self, value: impl Into<Scalar>, element: ElementType) -> Result<Element> {
        let value = value.into();
        if let Some(dim) = value.dim().filter(|dim| dim.as_constant().is_none()) {
            let size = self.index(dim).map(|index| self.integer_of(&index))?;
            return self.convert(size, element);
        }
        let ty = if element == ElementType::Bool { String::new() } else { format!(" : {}", signless(element)) };
        Ok(self.element(format_args!("arith.constant {}{ty}", number(value, element)?), element))
    }

    pub(super) fn integer_of(&mut self, index: &str) -> Element {
        self.element(format_args!("arith.index_cast {index} : index to i64"), ElementType::I64)
    }

    pub(super) fn index_of(&mut self, x: &Element) -> String {
        let cast = if x.element.is_unsigned() { "index_castui" } else { "index_cast" };
        self.lines.define(format_args!("arith.{cast} {} : {} to index", x.name, x.ty()))
    }

    fn arith(&mut self, operation: &str, a: &Element, b: &Element) -> Element {
        self.element(format_args!("arith.{operation} {}, {} : {}", a.name, b.name, a.ty()), a.element)
    }

    pub(super) fn select(&mut self, condition: &Element, a: &Element, b: &Element) -> Element {
        self.element(format_args!("arith.select {}, {}, {} : {}", condition.name, a.name, b.name, a.ty()), a.element)
    }

    fn compare(&mut self, predicates: [&str; 3], a: &Element, b: &Element) -> Element {
        let (operation, predicate) = (a.choose(["cmpf", "cmpi", "cmpi"]), a.choose(predicates));
        self.element(
            format_args!("arith.{operation} {predicate}, {}, {} : {}", a.name, b.name, a.ty()),
            ElementType::Bool,
        )
    }

    pub(super) fn with_number(&mut self, op: BinaryOp, x: &Element, number: impl Into<Scalar>) -> Result<Element> {
        let number = self.number(number, x.element)?;
        self.binary(op, x, &number)
    }

    pub(super) fn unary(&mut self, op: UnaryOp, x: Element) -> Result<Element> {
        let operation = match op {
            UnaryOp::Neg if x.element.is_float() => "arith.negf".into(),
            UnaryOp::Neg => return self.number(0, x.element).map(|zero| self.arith("subi", &zero, &x)),
            UnaryOp::Abs if x.element.is_unsigned() => return Ok(x),
            UnaryOp::Abs if x.element.is_float() => "math.absf".into(),
            UnaryOp::Abs => {
                return self.unary(UnaryOp::Neg, x.clone()).map(|negated| self.arith("maxsi", &x, &negated));
            }
            UnaryOp::Not => {
                return self.with_number(BinaryOp::Xor, &x, if x.element == ElementType::Bool { 1 } else { -1 });
            }
            // The usual lowering of `math.rsqrt` calls a function that C libraries lack.
            UnaryOp::Rsqrt => {
                let (one, root) = (self.number(1, x.element)?, self.unary(UnaryOp::Sqrt, x)?);
                return self.binary(BinaryOp::Div, &one, &root);
            }
            UnaryOp::Round => "math.roundeven".into(),
            UnaryOp::Exp
            | UnaryOp::Log
            | UnaryOp::Sqrt
            | UnaryOp::Tanh
            | UnaryOp::Erf
            | UnaryOp::Sin
            | UnaryOp::Cos
            | UnaryOp::Atan
            | UnaryOp::Floor
            | UnaryOp::Ceil => format!("math.{}", op.name()),
            other => return Err(unknown(other)),
        };
        Ok(self.element(format_args!("{operation} {} : {}", x.name, x.ty()), x.element))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: &Element, b: &Element) -> Result<Element> {
        let is_float = a.element.is_float();
        let operation = match op {
            BinaryOp::Add => a.choose(["addf", "addi", "addi"]),
            BinaryOp::Sub => a.choose(["subf", "subi", "subi"]),
            BinaryOp::Mul => a.choose(["mulf", "muli", "muli"]),
            BinaryOp::Maximum => a.choose(["maximumf", "maxsi", "maxui"]),
            BinaryOp::Minimum => a.choose(["minimumf", "minsi", "minui"]),
            BinaryOp::And => "andi",
            BinaryOp::Or => "ori",
            BinaryOp::Xor => "xori",
            BinaryOp::Div if is_float => "divf",
            BinaryOp::Rem if is_float => "remf",
            BinaryOp::Div | BinaryOp::Rem => return self.integer_division(op, a, b),
            BinaryOp::Pow if is_float => {
                return Ok(self.element(format_args!("math.powf {}, {} : {}", a.name, b.name, a.ty()), a.element));
            }
            BinaryOp::Pow => return self.integer_power(a, b),
            BinaryOp::ShiftLeft => return self.shift("shli", a, b),
            BinaryOp::ShiftRight => return self.shift("shrui", a, b),
            BinaryOp::Equal => return Ok(self.compare(["oeq", "eq", "eq"], a, b)),
            BinaryOp::NotEqual => return Ok(self.compare(["une", "ne", "ne"], a, b)),
            BinaryOp::Less => return Ok(self.compare(["olt", "slt", "ult"], a, b)),
            BinaryOp::LessEqual => return Ok(self.compare(["ole", "sle", "ule"], a, b)),
            BinaryOp::Greater => return Ok(self.compare(["ogt", "sgt", "ugt"], a, b)),
            BinaryOp::GreaterEqual => return Ok(self.compare(["oge", "sge", "uge"], a, b)),
            other => return Err(unknown(other)),
        };
        Ok(self.arith(operation, a, b))
    }

    fn shift(&mut self, operation: &str, a: &Element, count: &Element) -> Result<Element> {
        let (width, zero) = (self.number(8 * a.element.bytes(), a.element)?, self.number(0, a.element)?);
        let (fits, shifted) = (self.compare(["ult"; 3], count, &width), self.arith(operation, a, count));
        Ok(self.select(&fits, &shifted, &zero))
    }

    /// A division by 0 traps, and so may one by -1. Both divide by 1 instead, and multiply the quotient by the divisor.
    fn integer_division(&mut self, op: BinaryOp, a: &Element, b: &Element) -> Result<Element> {
        let (one, mut traps) = (self.number(1, a.element)?, self.with_number(BinaryOp::Equal, b, 0)?);
        if !a.element.is_unsigned() {
            traps = self.with_number(BinaryOp::Equal, b, -1).map(|negates| self.arith("ori", &traps, &negates))?;
        }
        let divisor = self.select(&traps, &one, b);
        if op == BinaryOp::Rem {
            return Ok(self.arith(a.choose(["", "remsi", "remui"]), a, &divisor));
        }
        let (quotient, factor) =
            (self.arith(a.choose(["", "divsi", "divui"]), a, &divisor), self.select(&traps, b, &one));
        Ok(self.arith("muli", &quotient, &factor))
    }

    /// By squaring and multiplying, from the highest bit of the exponent down.
    fn integer_power(&mut self, base: &Element, exponent: &Element) -> Result<Element> {
        let (element, width) = (base.element, 8 * base.element.bytes());
        let (one, zero, highest) =
            (self.number(1, element)?, self.number(0, element)?, self.number(width - 1, element)?);
        let power = self.counting(width.into(), &one.name, &one.ty(), |this, turn, power| {
            let turn = this.integer_of(turn);
            let passed = this.convert(turn, element).map(|turn| this.arith("shli", exponent, &turn))?;
            let bit = this.arith("shrui", &passed, &highest);
            let (is_set, power) = (this.convert(bit, ElementType::Bool)?, Element { name: power, element });
            let (square, factor) = (this.arith("muli", &power, &power), this.select(&is_set, base, &one));
            Ok(this.arith("muli", &square, &factor).name)
        })?;
        let magnitude = self.unary(UnaryOp::Abs, base.clone())?;
        let (is_negative, is_no_unit) =
            (self.binary(BinaryOp::Less, exponent, &zero)?, self.binary(BinaryOp::NotEqual, &magnitude, &one)?);
        let is_fraction = self.arith("andi", &is_negative, &is_no_unit);
        Ok(self.select(&is_fraction, &zero, &Element { name: power, element }))
    }

    /// In the type in which sums of it are carried.
    pub(super) fn widened(&mut self, x: Element) -> Result<Element> {
        let wide = x.element.accumulator();
        self.convert(x, wide)
    }

    pub(super) fn convert(&mut self, x: Element, to: ElementType) -> Result<Element> {
        let (from, is_wider) = (x.element, to.bytes() > x.element.bytes() || x.element == ElementType::Bool);
        let operation = match (from.is_float(), to.is_float()) {
            _ if signless(from) == signless(to) => return Ok(Element { element: to, ..x }),
            _ if to == ElementType::Bool => return self.with_number(BinaryOp::NotEqual, &x, 0),
            (true, true) if from.bytes() == to.bytes() => {
                return self.widened(x).and_then(|wide| self.convert(wide, to));
            }
            (true, false) => return self.widened(x).and_then(|wide| self.saturated(wide, to)),
            (false, true) => x.choose(["", "sitofp", "uitofp"]),
            _ if is_wider => x.choose(["extf", "extsi", "extui"]),
            _ => x.choose(["truncf", "trunci", "trunci"]),
        };
        Ok(self.element(format_args!("arith.{operation} {} : {} to {}", x.name, x.ty(), signless(to)), to))
    }

    /// A `bool` has the bits of a byte.
    pub(super) fn bitcast(&mut self, x: Element, to: ElementType) -> Element {
        let operation = if x.element == ElementType::Bool { "extui" } else { "bitcast" };
        self.element(format_args!("arith.{operation} {} : {} to {}", x.name, x.ty(), signless(to)), to)
    }

    fn saturated(&mut self, x: Element, to: ElementType) -> Result<Element> {
        let ((least, most), operation) = (to.limits(), if to.is_unsigned() { "fptoui" } else { "fptosi" });
        let mut result =
            self.element(format_args!("arith.{operation} {} : {} to {}", x.name, x.ty(), signless(to)), to);
        let cases = [
            (self.with_number(BinaryOp::LessEqual, &x, least as f64)?, least),
            (self.with_number(BinaryOp::GreaterEqual, &x, (most + 1) as f64)?, most),
            (self.binary(BinaryOp::NotEqual, &x, &x)?, 0),
        ];
        for (applies, value) in cases {
            let value = self.element(format_args!("arith.constant {value} : {}", signless(to)), to);
            result = self.select(&applies, &value, &result);
        }
        Ok(result)
    }
}
