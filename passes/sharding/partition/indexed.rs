//! Reads and updates of a table whose indexed dim is split: each rank serves the indices that fall in its block.

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Combine, ElementType, Expr, Index, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, bail};

use super::local::LocalOp;
use crate::sharding::rules::AddedFactor;

pub fn within_block(
    b: &mut Builder,
    mut local: LocalOp<'_>,
    AddedFactor { factor, dim }: AddedFactor,
) -> Result<Value> {
    let (nest, size, (start, length)) = (local.nest, local.rule.factors[factor].size, local.range(factor, b));
    let (Index::Data(indices), Expr::Operand(moved)) = (&nest.operands[0][dim], &nest.body) else {
        bail!(Internal, "a lookup has no indices");
    };
    let written = b.cast(local.blocks[*indices], ElementType::I64)?;
    let (is_negative, from_end) = (b.less(written, 0)?, b.add(written, size)?);
    let position = b.select(is_negative, from_end, written)?;
    let (is_valid, is_here) = (lies_in(b, position, Dim::ZERO, size)?, lies_in(b, position, start, start + length)?);
    // An index that is out of range stays so, for the operation to report.
    let (elsewhere, here) = (b.select(is_valid, 0, written)?, b.sub(position, start)?);
    local.blocks[*indices] = b.select(is_here, here, elsewhere)?;
    // The indices of other ranks go to row 0, so even an empty block needs one.
    let spare =
        if b.function().facts().at_most(Dim::ONE, length) { Dim::ZERO } else { length.max(size.min(1)) - length };
    local.blocks[0] = b.pad_axis(local.blocks[0], dim, Dim::ZERO, spare, 0)?;
    let shaped_like = |b: &mut Builder, access: &[Index], value: Value| {
        let kept = |(index, size): (&Index, Dim)| if nest.operands[*indices].contains(index) { size } else { Dim::ONE };
        let shape: Shape = access.iter().zip(b.shape(value)).map(kept).collect();
        b.reshape(is_here, &shape)
    };
    if let Combine::Update(Some(reducer)) = nest.combine {
        let mask = shaped_like(b, &nest.operands[*moved], local.blocks[*moved])?;
        local.blocks[*moved] = b.select(mask, local.blocks[*moved], reducer.identity(nest.ty.element))?;
        return local.apply(b).and_then(|updated| b.narrow(updated, dim, Dim::ZERO, length));
    }
    let found = local.apply(b)?;
    shaped_like(b, &nest.result, found).and_then(|mask| b.select(mask, found, 0))
}

fn lies_in(b: &mut Builder, position: Value, low: Dim, high: Dim) -> Result<Value> {
    let (above, below) = (b.greater_equal(position, low)?, b.less(position, high)?);
    b.and(above, below)
}
