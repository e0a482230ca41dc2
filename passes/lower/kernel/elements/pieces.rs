//! Values that are put together from pieces, as those of a concat are.

use std::ops::Range;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Index, Outside};
use irc_dialects::shape::Dim;

use super::evaluator::{Evaluator, Point};
use crate::lower::kernel::Val;

/// Up to this many pieces, trying each is cheaper than searching.
const FEW_PIECES: usize = 2;

/// Operands that lie end to end along one dim.
struct Line {
    /// Of the first and the last lane, from the start of the first operand.
    positions: [Dim; 2],
    /// Where each operand starts, and where the last ends.
    bounds: Vec<Dim>,
}

impl Evaluator<'_> {
    /// The element of the first operand that has one here, or `otherwise`.
    pub(super) fn first_present(&mut self, point: Point, otherwise: Val) -> Result<Val> {
        let operands = 0..point.node.operands.len();
        match self.line(point).filter(|_| operands.len() > FEW_PIECES) {
            Some(line) => self.search(point, &line, operands, self.k.splat(otherwise, point.active.lanes.count)),
            None => operands.rev().try_fold(otherwise, |later, operand| self.operand(point, operand, later)),
        }
    }

    /// Visits, half by half, only the pieces that the vector touches.
    fn search(&mut self, point: Point, line: &Line, pieces: Range<usize>, mut element: Val) -> Result<Val> {
        if pieces.len() == 1 {
            return self.operand(point, pieces.start, element);
        }
        let (k, middle) = (self.k, pieces.start.midpoint(pieces.end));
        let ([first, last], bound) = (line.positions.map(|position| k.dim(position)), line.bounds[middle]);
        for (half, is_touched) in
            [(pieces.start..middle, k.less(first, bound)), (middle..pieces.end, k.less_equal(bound, last))]
        {
            element = k.guarded(is_touched, element, || self.search(point, line, half, element))?;
        }
        Ok(element)
    }

    fn line(&self, point: Point) -> Option<Line> {
        let (node, lanes) = (point.node, point.active.lanes);
        let is_partial = |dim: &Index| matches!(dim, Index::Window(window) if window.outside == Outside::Absent);
        let axis = node.description.operands.first()?.iter().position(is_partial)?;
        let mut bounds = vec![Dim::ZERO];
        let place = |operand: usize| {
            let size = *self.group.function.ty(node.operands[operand]).shape.get(axis)?;
            let dim = Some(&node.description.operands[operand][axis]).filter(|dim| is_partial(dim))?;
            Some((dim.position(size, &node.description.factors, point.at)?, size))
        };
        let (start, _) = place(0)?;
        for operand in 0..node.operands.len() {
            let (_, size) = place(operand).filter(|&(position, _)| position == start - bounds[operand])?;
            bounds.push(bounds[operand] + size);
        }
        let step = self.step(start, lanes)?.as_constant().filter(|&step| step >= 0)?;
        Some(Line { positions: [start, start + Dim::from(step) * (lanes.count - 1)], bounds })
    }
}
