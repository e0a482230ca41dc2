//! Scans, searches and selections along a split dim, in which the ranks exchange a summary of their blocks.

use irc_dialects::Result;
use irc_dialects::dist::{Collective, Part, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Reducer, Scalar, Value};
use irc_dialects::shape::Dim;

use super::Partitioner;
use super::local::{LocalOp, positions};
use crate::sharding::rules::exchanges::{Joint, JointKind};
use crate::sharding::strategy::axes_of;

type Exchange = (Collective, Transfer);

impl Partitioner<'_> {
    pub(super) fn jointly(&mut self, local: &LocalOp<'_>, joint: Joint) -> Result<Value> {
        let exchanges = local.strategy.exchanges(local.rule, local.types);
        match joint.kind {
            JointKind::Scan => self.scan(local, joint, &exchanges[0]),
            JointKind::Locate(reducer) => self.locate(local, joint, reducer, &exchanges[0]),
            JointKind::Select => self.select(local, joint, [&exchanges[0], &exchanges[1]]),
        }
    }

    fn exchange(&mut self, local: &LocalOp<'_>, (kind, transfer): &Exchange, own: Value, why: &str) -> Result<Value> {
        let result = self.collective(*kind, transfer, &[own], &local.op.origin().value)?;
        self.explain_inner(result, local.op, why);
        Ok(result)
    }

    /// Each rank scans its block, and adds the totals of the blocks before it.
    fn scan(&mut self, local: &LocalOp<'_>, Joint { factor, dim, .. }: Joint, gather: &Exchange) -> Result<Value> {
        const WHY: &str = "runs along a split dim, so each rank needs the totals of those before it";
        let (mesh, axes) = (local.strategy.mesh, axes_of(&local.strategy.factors[factor]));
        let ranks = Part { size: mesh.group_size(&axes).into(), axes };
        let (scanned, total) = (local.apply(&mut self.builder)?, self.builder.sum(local.blocks[0], &[dim], true)?);
        let (totals, b) = (self.exchange(local, gather, total, WHY)?, &mut self.builder);
        let order = positions(b, &[Part::whole(ranks.size)], mesh, dim, b.rank(total))?;
        let (own_place, _) = ranks.block(mesh, b.function().facts());
        let is_earlier = b.less(order, own_place)?;
        let before = b.select(is_earlier, totals, 0).and_then(|earlier| b.sum(earlier, &[dim], true))?;
        b.add(scanned, before)
    }

    /// The ranks agree on the extreme value, and each offers the first position at which it has it.
    fn locate(&mut self, local: &LocalOp<'_>, joint: Joint, reducer: Reducer, reduce: &Exchange) -> Result<Value> {
        const WHY: &str = "searches a split dim, so the ranks must agree on the extreme value";
        let (x, Joint { factor, dim, .. }) = (local.blocks[0], joint);
        let own = self.builder.reduce(reducer, x, &[dim], true)?;
        let (extreme, b) = (self.exchange(local, reduce, own, WHY)?, &mut self.builder);
        let mut found = b.equal(x, extreme)?;
        if b.element(x).is_float() {
            found = b.not_equal(x, x).and_then(|is_nan| b.or(found, is_nan))?;
        }
        let places = positions(b, &local.strategy.factors[factor], local.strategy.mesh, dim, b.rank(x))?;
        let offered = b.select(found, places, i64::MAX)?;
        b.min(offered, &[dim], local.shape.len() == b.rank(x))
    }

    /// Each rank offers its best elements, and all sort the offers. Equal ones stay in the order of their positions.
    fn select(&mut self, local: &LocalOp<'_>, joint: Joint, [of_values, of_places]: [&Exchange; 2]) -> Result<Value> {
        const WHY: &str = "picks the best along a split dim, so each rank offers its own best";
        let (b, x, Joint { factor, dim, .. }) = (&mut self.builder, local.blocks[0], joint);
        let (size, count, descending) =
            (local.types[0].shape[dim], local.shape[dim], local.op.attrs.flag("descending")?);
        let (start, length) = local.range(factor, b);
        let ((_, values_transfer), (_, places_transfer)) = (of_values, of_places);
        let offered = b.simplify(values_transfer.sources[0].ty.local(b.function().facts()).shape[dim]);
        let best = b.argsort(x, dim, descending, b.simplify(offered.min(length)))?;
        // A short block makes up its offer with elements that come last.
        let missing = b.simplify(offered - b.ty(best).shape[dim]);
        let values = b.gather_elements(x, best, dim)?;
        let values = b.pad_axis(values, dim, Dim::ZERO, missing, last_in_order(b.element(x), descending))?;
        let places = b.add(best, start).and_then(|places| b.pad_axis(places, dim, Dim::ZERO, missing, size))?;
        let places = b.cast(places, places_transfer.to.element)?;

        let mut offers = [self.exchange(local, of_values, values, WHY)?, self.exchange(local, of_places, places, WHY)?];
        let b = &mut self.builder;
        if missing != Dim::ZERO && axes_of(&local.strategy.factors[factor]).len() > 1 {
            // Among blocks of blocks, a short one may come before others.
            let order = b.argsort(offers[1], dim, false, b.ty(offers[1]).shape[dim])?;
            offers = [b.gather_elements(offers[0], order, dim)?, b.gather_elements(offers[1], order, dim)?];
        }
        if !b.function().facts().at_most(count, size) {
            // Without what made up the offers, too few elements are the same error as on one rank.
            offers[0] = b.narrow(offers[0], dim, Dim::ZERO, b.ty(offers[0]).shape[dim].min(size))?;
        }
        let winners = b.argsort(offers[0], dim, descending, count)?;
        b.gather_elements(offers[1], winners, dim).and_then(|places| b.cast(places, ElementType::I64))
    }
}

fn last_in_order(element: ElementType, descending: bool) -> Scalar {
    match descending {
        true => Reducer::Max.identity(element),
        false if element.is_float() => f64::NAN.into(),
        false => Reducer::Min.identity(element),
    }
}
