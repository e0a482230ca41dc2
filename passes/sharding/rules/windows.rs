//! The kinds of operations whose windows may reach into other ranks' blocks.

use irc_dialects::internal::*;
use irc_dialects::ir::{Access, Combine, Description, Expr, FactorKind, Index, OpDef, Outside, Reducer, Window};
use irc_dialects::shape::Dim;

/// Whether the result is pieces of the operands, each shifted or strided along some dims.
pub fn is_piecewise(nest: &Description) -> bool {
    let keeps_dim = |(dim, index): (usize, &Index)| match index {
        Index::Window(window) => matches!(window.steps[..], [(factor, _)] if factor == dim),
        _ => *index == Index::factor(dim),
    };
    let keeps_dims = |access: &Access| access.len() == nest.ty.rank() && access.iter().enumerate().all(keeps_dim);
    nest.only_moves_data()
        && nest.result == Description::identity(nest.ty.rank())
        && !nest.operands.is_empty()
        && nest.operands.iter().all(keeps_dims)
}

/// What is done with windows that slide forwards over operand 0 alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Windows {
    /// A rank first fetches the halo of its block.
    Read,
    /// They are added to it. A rank sums its windows in a block with a halo, and sends that to its owners.
    Written,
}

impl Windows {
    /// None also where a rank could not do without the padding that a halo brings.
    pub fn of(def: &OpDef, nest: &Description) -> Option<Self> {
        let (first, others) = nest.operands.split_first()?;
        let (windows, counted_by, has_gaps) = match nest.combine {
            Combine::Assign | Combine::Fold(_) => {
                (Self::Read, FactorKind::Parallel, others.is_empty() && matches!(nest.body, Expr::FirstPresent(_)))
            }
            Combine::Update(Some(Reducer::Sum)) if nest.result == *first => (Self::Written, FactorKind::Reduced, true),
            _ => return None,
        };
        let can_slide = |window: &Window| {
            let [(moving, stride), (_, dilation)] = window.steps[..] else { return false };
            let is_forward = |step: Dim| step.as_constant().is_some_and(|step| step >= 1);
            let uses = first.iter().flat_map(Index::factors).filter(|&factor| factor == moving);
            let can_shed_padding = match window.outside {
                Outside::Never => window.offset == Dim::ZERO || def.block_attrs().is_some(),
                Outside::Absent => has_gaps && def.block_attrs().is_some(),
                _ => false,
            };
            nest.factors[moving].kind == counted_by
                && is_forward(stride)
                && is_forward(dilation)
                && uses.count() == 1
                && can_shed_padding
        };
        let is_plain = |index: &Index| matches!(index, Index::Product(_) | Index::Stretch(_));
        let fits = |index: &Index| if let Index::Window(window) = index { can_slide(window) } else { is_plain(index) };
        let slides = first.iter().all(fits) && !first.iter().all(is_plain) && others.iter().flatten().all(is_plain);
        slides.then_some(windows)
    }
}
