//! The cost model. Its unit is one simple operation on a vector.

use irc_dialects::ir::{BinaryOp, Description, Expr, Index, UnaryOp};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashSet;

use super::group::Group;
use super::index::typical;
use super::plan::{Nest, Role};
use super::route::mentions;

const LANES: f64 = 16.0;
const BYTE_MOVED: f64 = 0.125;
const LAUNCH: f64 = 1000.0;

/// The cost of one element of a primitive.
pub fn body_cost(description: &Description) -> u32 {
    let checks = description.operands.iter().flatten().filter(|dim| matches!(dim, Index::Data(_))).count();
    expression_cost(&description.body) + 4 * checks as u32
}

fn expression_cost(expression: &Expr) -> u32 {
    match expression {
        Expr::Operand(_) | Expr::Constant(..) => 0,
        Expr::Position(_) | Expr::FirstPresent(_) => 1,
        Expr::Cast(_, inner) => 1 + expression_cost(inner),
        Expr::Select(parts) => 1 + parts.iter().map(expression_cost).sum::<u32>(),
        Expr::Unary(op, inner) => {
            use UnaryOp::{Abs, Ceil, Floor, Neg, Not, Round, Rsqrt, Sqrt};
            let own = match op {
                Neg | Abs | Floor | Ceil | Round | Not => 1,
                Sqrt => 6,
                Rsqrt => 10,
                _ => 20,
            };
            own + expression_cost(inner)
        }
        Expr::Binary(op, parts) => {
            let own = match op {
                BinaryOp::Div => 4,
                BinaryOp::Rem | BinaryOp::Pow => 20,
                _ => 1,
            };
            own + parts.iter().map(expression_cost).sum::<u32>()
        }
    }
}

/// The cost of a launch, less the products themselves, which fusion does not change.
pub fn kernel_cost(group: &Group, nests: &[Nest]) -> f64 {
    let touched: FxHashSet<_> = group.inputs.iter().chain(&group.outputs).collect();
    let bytes =
        touched.into_iter().fold(0i64, |sum, &value| sum.saturating_add(typical(group.function.ty(value).bytes())));
    LAUNCH + bytes as f64 * BYTE_MOVED + nests.iter().map(|nest| arithmetic(group, nest)).sum::<f64>()
}

fn arithmetic(group: &Group, nest: &Nest) -> f64 {
    let sizes = &nest.space.sizes;
    let elements: f64 = sizes.iter().map(|&size| typical(size) as f64).product();
    let Some(inner) = sizes.iter().rposition(|&size| size != Dim::ONE) else { return 0.0 };
    let has_columns = nest.roots.iter().any(|root| root.role == Role::Across);
    let per_element = |each: &super::reads::Use| {
        let cost =
            group.node(each.value).filter(|node| node.is_trivial()).map_or(0, |node| body_cost(&node.description));
        let is_per_column = has_columns && each.sweeps == 0;
        // What does not change along the innermost loop is hoisted out of it.
        let share = match mentions(&each.read.index, &[inner]) {
            true if is_per_column => 0.0,
            true => f64::from(if each.is_kept { 1 } else { each.sweeps.count_ones().max(1) }) / LANES,
            false => 1.0 / typical(sizes[inner]).max(1) as f64,
        };
        f64::from(cost) * share
    };
    elements * nest.uses.iter().map(per_element).sum::<f64>()
}
