//! One step of a loop nest: where it reads and writes, and what its body computes.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Access, BinaryOp, Description, ElementType, Expr, Index, Outside, Reducer, Scalar, Value};
use irc_dialects::shape::{Dim, Shape};

use super::Writer;
use super::scalars::Element;
use crate::export::syntax::signless;
use crate::export::{is_rounded, unknown};

pub struct Nest<'n> {
    pub description: Description,
    pub operands: &'n [Value],
}

impl Nest<'_> {
    /// Where each factor stands, as a dim.
    pub fn variables(&self) -> Shape {
        self.description.factors.iter().zip(0..).map(|(factor, id)| Dim::index(id, factor.size)).collect()
    }

    /// The type in which a reducer carries the result.
    pub fn carried(&self, reducer: Reducer) -> ElementType {
        let element = self.description.ty.element;
        if is_rounded(reducer) { element.accumulator() } else { element }
    }
}

pub struct Point<'p> {
    pub nest: &'p Nest<'p>,
    /// The elements that a `linalg.generic` hands to its body, by operand.
    pub given: Vec<Option<Element>>,
}

impl Writer<'_> {
    pub(super) fn body(&mut self, point: &Point<'_>) -> Result<Element> {
        self.expression(point, &point.nest.description.body)
    }

    /// The body's value in the type in which it is combined. A product that feeds a sum is taken in that too.
    pub(super) fn term(&mut self, point: &Point<'_>, expr: &Expr, carried: ElementType) -> Result<Element> {
        if let Expr::Binary(BinaryOp::Mul, sides) = expr {
            let (a, b) = (self.term(point, &sides[0], carried)?, self.term(point, &sides[1], carried)?);
            return self.binary(BinaryOp::Mul, &a, &b);
        }
        self.expression(point, expr).and_then(|value| self.convert(value, carried))
    }

    fn expression(&mut self, point: &Point<'_>, expr: &Expr) -> Result<Element> {
        let mut inner = |expr: &Expr| self.expression(point, expr);
        match expr {
            Expr::Operand(at) => self.operand(point, *at),
            Expr::Constant(number, element) => self.number(*number, *element),
            Expr::Position(factor) => self.number(point.nest.variables()[*factor], ElementType::I64),
            Expr::Unary(op, x) => inner(x).and_then(|x| self.unary(*op, x)),
            Expr::Binary(op, sides) => {
                let (a, b) = (inner(&sides[0])?, inner(&sides[1])?);
                self.binary(*op, &a, &b)
            }
            Expr::Select(parts) => {
                let (condition, a, b) = (inner(&parts[0])?, inner(&parts[1])?, inner(&parts[2])?);
                Ok(self.select(&condition, &a, &b))
            }
            Expr::Cast(to, x) => inner(x).and_then(|x| self.convert(x, *to)),
            Expr::FirstPresent(fill) => self.first_present(point, *fill),
            other => Err(unknown(other)),
        }
    }

    fn operand(&mut self, point: &Point<'_>, at: usize) -> Result<Element> {
        let value = point.nest.operands[at];
        let data = self.function.value(value);
        if let Some(given) = point.given.get(at).cloned().flatten() {
            return Ok(given);
        }
        if let Some(number) = data.literal {
            return self.number(number, data.ty.element);
        }
        let (tensor, position) =
            (self.tensor(value)?, self.position(point, &point.nest.description.operands[at], &data.ty.shape)?);
        Ok(self.extract(&tensor, &position))
    }

    /// The place that an access names in a tensor of some shape.
    pub(super) fn position(&mut self, point: &Point<'_>, access: &Access, shape: &[Dim]) -> Result<Vec<String>> {
        self.position_at(point, access, shape, &point.nest.variables())
    }

    pub(super) fn position_at(
        &mut self,
        point: &Point<'_>,
        access: &Access,
        shape: &[Dim],
        at: &[Dim],
    ) -> Result<Vec<String>> {
        let mut position = Vec::new();
        for (index, &size) in access.iter().zip(shape) {
            position.push(match (index, index.position(size, &point.nest.description.factors, at)) {
                (Index::Data(operand), _) => {
                    self.operand(point, *operand).and_then(|index| self.counted_from_front(&index, size))?
                }
                (_, place) => self.index(place.ok_or_else(|| unknown(index))?)?,
            });
        }
        Ok(position)
    }

    fn counted_from_front(&mut self, index: &Element, size: Dim) -> Result<String> {
        let written = self.index_of(index);
        if index.element.is_unsigned() {
            return Ok(written);
        }
        let is_negative = self.with_number(BinaryOp::Less, index, 0)?;
        let from_end = self.index(size).map(|size| self.on_indices("addi", &written, &size))?;
        Ok(self.select_index(&is_negative.name, &from_end, &written))
    }

    /// Whether an access names an element. None if it always does.
    pub(super) fn presence(&mut self, point: &Point<'_>, access: &Access, shape: &[Dim]) -> Result<Option<String>> {
        let (factors, at, mut tests) = (&point.nest.description.factors, point.nest.variables(), Vec::new());
        for (index, &size) in access.iter().zip(shape) {
            if matches!(index, Index::Window(window) if window.outside == Outside::Absent) {
                let place = self.index(index.position(size, factors, &at).expect("a window has a position"))?;
                // Without its sign, a negative position lies beyond every dim.
                tests.push(self.index(size).map(|size| self.compare_indices("ult", &place, &size))?);
            }
        }
        Ok(tests.into_iter().reduce(|a, b| self.lines.define(format_args!("arith.andi {a}, {b} : i1"))))
    }

    fn first_present(&mut self, point: &Point<'_>, fill: Scalar) -> Result<Element> {
        let element = self.function.ty(point.nest.operands[0]).element;
        // `linalg.index` cannot stand inside the branches.
        self.all_indices(point.nest.variables())?;
        let mut found = self.number(fill, element)?;
        for (at, &value) in point.nest.operands.iter().enumerate().rev() {
            let presence =
                self.presence(point, &point.nest.description.operands[at], &self.function.ty(value).shape)?;
            found.name =
                self.only_if(presence, &found.name, &signless(element), |this| Ok(this.operand(point, at)?.name))?;
        }
        Ok(found)
    }
}
