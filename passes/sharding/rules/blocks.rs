//! Whether a primitive, run on one rank's blocks, does that rank's part of the whole.
//!
//! Its description may depend on sizes in any way: a mean may divide by the length of its operand. So a primitive from
//! another crate is described again on the blocks, and may be split so only if nothing but its loops' sizes changes.

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::{
    Access, Attrs, BlockView, Description, ElementType, Expr, Index, Op, OpDef, Outside, Type, Window,
};
use irc_dialects::shape::{Constraint, Dim, Facts, Relation};

use super::{Rule, counted_factor, is_piecewise};
use crate::sharding::strategy::Strategy;
use crate::unknown;

/// A use of a primitive from another crate.
#[derive(Clone, Debug)]
pub struct Foreign {
    def: &'static OpDef,
    attrs: Attrs,
    facts: Arc<Facts>,
}

impl Foreign {
    pub fn of(op: &Op, facts: &Arc<Facts>) -> Option<Self> {
        (!op.def.is_built_in()).then(|| Self { def: op.def, attrs: op.attrs.clone(), facts: facts.clone() })
    }

    pub fn keeps_its_meaning(&self, rule: &Rule, whole: &Description, strategy: &Strategy) -> bool {
        let is_split = (0..rule.factors.len()).any(|factor| strategy.splits(factor));
        let is_done_from_description =
            (is_piecewise(whole) && is_split && (whole.operands.len() == 1 || strategy.shifts(rule)))
                || counted_factor(whole).is_some_and(|factor| strategy.splits(factor));
        is_done_from_description
            || (!is_split && strategy.carried.is_empty())
            || self.describes_its_part(rule, whole, strategy).unwrap_or(false)
    }

    fn describes_its_part(&self, rule: &Rule, whole: &Description, strategy: &Strategy) -> Option<bool> {
        let (facts, types) = (&*self.facts, strategy.working_types(rule, &strategy.types(rule)));
        let length = |factor: usize| strategy.block_length(rule, factor, facts);
        let mut blocks: Vec<Type> = types.iter().map(|ty| ty.local(facts)).collect();
        let (result, mut halos) = (blocks.pop()?, Vec::new());
        if let Some(transfer) = strategy.transfer(rule, &types) {
            blocks[0] = transfer.local_result(facts).map_dims(|dim| facts.simplify(dim));
            halos.extend(transfer.halos.iter().map(|halo| halo.dim));
        }
        for (block, access) in blocks.iter_mut().zip(&whole.operands) {
            for (size, index) in block.shape.iter_mut().zip(access) {
                if let Index::Stretch(factor) = *index
                    && strategy.splits(factor)
                {
                    *size = length(factor);
                }
            }
        }
        let operands: Vec<&Type> = blocks.iter().collect();
        let attrs = self.def.attrs_on_blocks(&BlockView::new(&self.attrs, &operands, &result.shape, &halos)).ok()?;
        let part = self.def.describe(&operands, &attrs, facts).ok()??;

        let same_loops = part.factors.len() == whole.factors.len()
            && (0..part.factors.len()).all(|at| {
                part.factors[at].kind == whole.factors[at].kind && facts.equal(part.factors[at].size, length(at))
            });
        let agree = |mine: &Access, original: &Access, halos: &[usize]| {
            let same =
                |(dim, (mine, original))| essence(mine, &part, false) == essence(original, &part, halos.contains(&dim));
            mine.len() == original.len() && mine.iter().zip(original).enumerate().all(same)
        };
        let same_places = || {
            let mut pairs = part.operands.iter().zip(&whole.operands).enumerate();
            pairs.all(|(at, (mine, original))| agree(mine, original, if at == 0 { &halos } else { &[] }))
                && agree(&part.result, &whole.result, &[])
        };
        let padding_has_come = !halos.is_empty() && matches!(whole.body, Expr::FirstPresent(_));
        let same_body = part.body == in_element(&whole.body, whole.ty.element, result.element)
            || (padding_has_come && part.body == Expr::Operand(0));
        // A size that an attribute gives, and an operand must match, would no longer be matched.
        let is_met = |need: &Constraint| {
            facts
                .decide(need)
                .unwrap_or_else(|| need.relation != Relation::Equal || whole.conditions.requires().contains(need))
        };
        let same_result = part.combine == whole.combine && part.ty.element == result.element;
        Some(same_loops && same_places() && same_body && same_result && part.conditions.requires().iter().all(is_met))
    }
}

/// An index without what may differ between a tensor and its block to no effect. A halo brings a window's offset along.
fn essence(index: &Index, part: &Description, has_halo: bool) -> Index {
    let mut index = index.clone();
    if let Index::Stretch(factor) = index {
        index = Index::factor(factor);
    }
    match &mut index {
        Index::Product(factors) => factors.retain(|factor| part.factors[*factor].size != Dim::ONE),
        Index::Window(Window { offset, outside, .. }) if has_halo => (*offset, *outside) = (Dim::ZERO, Outside::Never),
        _ => {}
    }
    index
}

/// A body that computes in one element type where it did in another.
fn in_element(body: &Expr, from: ElementType, to: ElementType) -> Expr {
    let (inside, element) = (|inner: &Expr| in_element(inner, from, to), |own| if own == from { to } else { own });
    match body {
        Expr::Constant(number, own) => Expr::Constant(*number, element(*own)),
        Expr::Cast(own, inner) => Expr::Cast(element(*own), inside(inner).into()),
        Expr::Unary(op, inner) => Expr::Unary(*op, inside(inner).into()),
        Expr::Binary(op, sides) => Expr::Binary(*op, sides.each_ref().map(inside).into()),
        Expr::Select(sides) => Expr::Select(sides.each_ref().map(inside).into()),
        Expr::Operand(_) | Expr::Position(_) | Expr::FirstPresent(_) => body.clone(),
        other => unknown(other),
    }
}
