//! The cost model. Its unit is one simple operation on a vector.

use irc_dialects::ir::{BinaryOp, Description, Expr, Index, UnaryOp};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashSet;

use super::group::Group;
use super::index::{first_step, typical};
use super::plan::Nest;
use super::reads::Use;
use super::route::mentions;
use crate::unknown;

/// What a target charges for the things that fusion trades against each other.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// The elements of a vector.
    pub lanes: f64,
    pub byte_moved: f64,
    pub launch: f64,
    /// Elements up to this far apart are read as cheaply as neighbours.
    pub near: i64,
    /// Reading a vector whose elements are further apart.
    pub strided_read: u32,
    /// Whether plain products are a library's, which reads only matrices and adds only a bias and an activation.
    pub calls_library: bool,
}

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
        other => unknown(other),
    }
}

/// The cost of a launch, less the products themselves, which fusion does not change.
pub fn kernel_cost(group: &Group, nests: &[Nest], costs: &Costs) -> f64 {
    let touched: FxHashSet<_> = group.inputs.iter().chain(&group.outputs).collect();
    let bytes =
        touched.into_iter().fold(0i64, |sum, &value| sum.saturating_add(typical(group.function.ty(value).bytes())));
    costs.launch
        + bytes as f64 * costs.byte_moved
        + nests.iter().map(|nest| arithmetic(group, nest, costs)).sum::<f64>()
}

fn arithmetic(group: &Group, nest: &Nest, costs: &Costs) -> f64 {
    let (space, rows) = (&nest.space, nest.space.rows());
    let count = |axes: &[usize]| axes.iter().map(|&axis| typical(space.sizes[axis]) as f64).product::<f64>();
    let all: Vec<usize> = (0..space.sizes.len()).filter(|&axis| space.sizes[axis] != Dim::ONE).collect();
    let Some((&last, outer)) = all.split_last() else { return 0.0 };
    let times = |each: &Use| match mentions(&each.read.index, &space.columns) {
        // What does not change along the innermost loop is hoisted out of it.
        _ if space.columns.is_empty() && !mentions(&each.read.index, &[last]) => count(outer),
        _ if space.columns.is_empty() => count(&all) / costs.lanes,
        false => count(&rows) / if rows.contains(&last) { costs.lanes } else { 1.0 },
        true if each.sweeps == 0 => count(&space.columns) / costs.lanes,
        true => count(&all) / costs.lanes * f64::from(if each.is_kept { 1 } else { each.sweeps.count_ones() }),
    };
    let cost = |each: &Use| match group.node(each.value) {
        Some(node) if node.is_trivial() => body_cost(&node.description),
        None if first_step(group.offset(each.value, &each.read.index), last) > costs.near => costs.strided_read,
        _ => 0,
    };
    nest.uses.iter().map(|each| f64::from(cost(each)) * times(each)).sum()
}
