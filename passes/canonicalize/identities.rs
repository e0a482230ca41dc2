//! Rewrites of one operation, given the operations behind its operands. Each makes the program smaller.

use irc_dialects::internal::*;
use irc_dialects::ir::{
    Attrs, BinaryOp, Builder, Combine, ElementType, Expr, Index, OpDef, OpView, Scalar, Semantics, Type, Value,
};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};

use super::fold::filled;
use super::producers::Producers;
use super::{Draft, Rewrite};

fn as_binary(def: &OpDef) -> Option<BinaryOp> {
    BinaryOp::ALL.iter().copied().find(|&op| tensor::binary_def(op) == def)
}

pub(super) fn is_elementwise_primitive(def: &OpDef) -> bool {
    def.is_primitive() && tensor::is_elementwise(def)
}

fn is_reshape(def: &OpDef) -> bool {
    [&tensor::RESHAPE, &tensor::SQUEEZE, &tensor::UNSQUEEZE].contains(&def)
}

fn simpler(def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Option<Rewrite> {
    Some(Rewrite::Simpler(Draft { def, operands: operands.into(), attrs }))
}

pub(super) fn simplify(
    builder: &mut Builder,
    producers: &Producers,
    draft: &Draft,
    ty: &Type,
) -> Result<Option<Rewrite>> {
    let site = Site { builder, producers, draft, ty };
    let rewrite = match (as_binary(draft.def), &draft.operands[..]) {
        (Some(op), &[a, b]) => site.binary(op, a, b),
        (_, &[condition, a, b]) if draft.def == &tensor::WHERE => site.select(condition, a, b),
        (_, &[x]) => site.chain(x)?.or_else(|| site.movement(x)),
        _ if draft.def == &tensor::CONCAT => site.without_empty_pieces(),
        _ => None,
    };
    match (rewrite, site.bare_number()) {
        (None, Some((position, number))) => {
            let mut draft = draft.clone();
            draft.operands[position] = builder.literal(number, builder.element(draft.operands[position]))?;
            Ok(Some(Rewrite::Simpler(draft)))
        }
        (rewrite, _) => Ok(rewrite),
    }
}

struct Site<'a> {
    builder: &'a Builder,
    producers: &'a Producers,
    draft: &'a Draft,
    ty: &'a Type,
}

impl Site<'_> {
    fn is_literal(&self, value: Value) -> bool {
        self.builder.function().value(value).literal.is_some()
    }

    fn number(&self, value: Value) -> Option<f64> {
        self.producers.uniform_number(self.builder.function(), value)
    }

    fn has_result_shape(&self, value: Value) -> bool {
        self.builder.ty(value).shape == self.ty.shape
    }

    /// The value as the result, if it has the result's type.
    fn same(&self, value: Value) -> Option<Rewrite> {
        (self.has_result_shape(value) && self.builder.element(value) == self.ty.element).then_some(Rewrite::Same(value))
    }

    fn binary(&self, op: BinaryOp, a: Value, b: Value) -> Option<Rewrite> {
        let exact = !self.ty.element.is_float();
        // Adding 0.0 would turn -0.0 into 0.0.
        let is_neutral = |value, on_the_right: bool| match (op, self.number(value)) {
            (BinaryOp::Add, Some(zero @ 0.0)) => exact || zero.is_sign_negative(),
            (BinaryOp::Sub, Some(zero @ 0.0)) => on_the_right && (exact || zero.is_sign_positive()),
            (BinaryOp::Mul, Some(1.0)) | (BinaryOp::Or | BinaryOp::Xor, Some(0.0)) => true,
            (BinaryOp::Div | BinaryOp::Pow, Some(1.0)) => on_the_right,
            (BinaryOp::And, Some(1.0)) => self.ty.element == ElementType::Bool,
            (BinaryOp::Maximum, Some(f64::NEG_INFINITY)) | (BinaryOp::Minimum, Some(f64::INFINITY)) => true,
            _ => false,
        };
        match op {
            _ if is_neutral(b, true) => self.same(a),
            _ if is_neutral(a, false) => self.same(b),
            BinaryOp::Maximum | BinaryOp::Minimum | BinaryOp::And | BinaryOp::Or if a == b => self.same(a),
            BinaryOp::Pow if self.number(b) == Some(2.0) && self.has_result_shape(a) => {
                simpler(&tensor::MUL, &[a, a], attrs![])
            }
            _ => None,
        }
    }

    fn select(&self, condition: Value, a: Value, b: Value) -> Option<Rewrite> {
        match self.number(condition) {
            Some(0.0) => self.same(b),
            Some(_) => self.same(a),
            None => self.same(a).filter(|_| a == b),
        }
    }

    /// An operand that a number can stand for, because its neighbour gives the result its shape and element type.
    fn bare_number(&self) -> Option<(usize, Scalar)> {
        let operands = &self.draft.operands;
        let first = operands.len().checked_sub(2).filter(|_| is_elementwise_primitive(self.draft.def))?;
        [(first + 1, first), (first, first + 1)].into_iter().find_map(|(position, neighbour)| {
            let (value, neighbour) = (operands[position], operands[neighbour]);
            let number = self.producers.uniform(self.builder.function(), value)?;
            let fits = !self.is_literal(value) && !self.is_literal(neighbour) && self.has_result_shape(neighbour);
            fits.then_some((position, number))
        })
    }

    /// Joins the operation with the one behind its operand.
    fn chain(&self, x: Value) -> Result<Option<Rewrite>> {
        let (def, shape) = (self.draft.def, &self.ty.shape[..]);
        if (def == &tensor::CAST || is_reshape(def)) && self.same(x).is_some() {
            return Ok(self.same(x));
        }
        let Some(inner) = self.producers.of(x).filter(|inner| inner.operands.len() == 1) else { return Ok(None) };
        let source = inner.operands[0];
        Ok(if is_reshape(def) && is_reshape(inner.def) {
            simpler(&tensor::RESHAPE, &[source], attrs![shape = shape])
        } else if def != inner.def {
            None
        } else if def == &tensor::TRANSPOSE {
            let order = |draft: &Draft| tensor::permutation(&draft.attrs, shape.len());
            let (first, second) = (order(inner)?, order(self.draft)?);
            simpler(def, &[source], attrs![perm = second.iter().map(|&axis| first[axis]).collect::<Vec<_>>()])
        } else if def == &tensor::BROADCAST {
            simpler(def, &[source], attrs![shape = shape])
        } else if def == &tensor::NEG || def == &tensor::NOT {
            self.same(source)
        } else if def == &tensor::CAST && self.builder.element(source) == self.ty.element {
            self.same(source).filter(|_| holds_all(self.builder.element(x), self.ty.element))
        } else {
            None
        })
    }

    /// Finds, from its description, an operation that only moves equal elements about, or that moves nothing.
    fn movement(&self, x: Value) -> Option<Rewrite> {
        let (function, def) = (self.builder.function(), self.draft.def);
        let uniform = self.producers.uniform(function, x);
        if let Some(number) = uniform.filter(|_| is_reshape(def)) {
            return Some(Rewrite::Simpler(filled(number, self.ty)));
        }
        let Semantics::Primitive { describe, .. } = def.semantics() else { return None };
        // A gradient may still be taken, and must stop there.
        if is_elementwise_primitive(def)
            || def == &tensor::STOP_GRADIENT
            || (uniform.is_none() && self.same(x).is_none())
        {
            return None;
        }
        let (attrs, facts) = (&self.draft.attrs, function.facts());
        let nest = describe(&OpView::new(&[function.ty(x)], attrs, facts)).ok()?;
        if let (Some(number), Combine::Assign, Expr::Operand(_)) = (uniform, nest.combine, &nest.body) {
            return Some(Rewrite::Simpler(filled(number, self.ty)));
        }
        let same = self.same(x).filter(|_| nest.only_moves_data())?;
        let at: Vec<Dim> = (0..).zip(&nest.factors).map(|(id, factor)| Dim::index(id, factor.size)).collect();
        let stays = |((read, written), &size): ((&Index, &Index), &Dim)| {
            read == written || read.position(size, &nest.factors, &at) == written.position(size, &nest.factors, &at)
        };
        nest.operands[0].iter().zip(&nest.result).zip(&self.ty.shape).all(stays).then_some(same)
    }

    fn without_empty_pieces(&self) -> Option<Rewrite> {
        let axis = self.draft.attrs.axis(self.ty.rank(), Some(0)).ok()?;
        let mut pieces = self.draft.operands.clone();
        pieces.retain(|piece| self.builder.ty(*piece).shape[axis] != Dim::ZERO);
        let fewer = pieces.len() < self.draft.operands.len();
        let other_dims_agree = pieces.first().is_some_and(|&first| {
            let dims = self.builder.ty(first).shape.iter().zip(&self.ty.shape);
            dims.enumerate().all(|(at, (a, b))| at == axis || a == b)
        });
        simpler(&tensor::CONCAT, &pieces, self.draft.attrs.clone()).filter(|_| fewer && other_dims_agree)
    }
}

/// Whether every value of `narrow` is one of `wide`.
fn holds_all(wide: ElementType, narrow: ElementType) -> bool {
    narrow == ElementType::Bool || (wide.is_float() == narrow.is_float() && wide.bytes() > narrow.bytes())
}
