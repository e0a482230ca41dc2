//! Where a nest is cut into phases.

use irc_dialects::ir::Value;

use super::schedule::{Schedule, extent, goes_by_parts, last_sweep};
use super::tasks::FEW_ROWS;
use crate::fusion::index::typical;
use crate::fusion::{Group, KernelPlan, Role};
use crate::lower::Target;

/// From this many elements on, a nest has enough work for several threads.
const LARGE: i64 = 1 << 16;

/// The values that each phase computes, for a nest whose sweeps had better not follow each other row by row: because
/// there are too few rows to share between threads, or because they run down the columns of the data. Only the results
/// of reductions pass from one phase to the next.
pub fn between_sweeps(group: &Group, plan: &KernelPlan, target: Target) -> Option<Vec<Vec<Value>>> {
    let [nest] = &plan.nests[..] else { return None };
    let last = last_sweep(nest);
    if last == 0 {
        return None;
    }
    let schedule = Schedule::new(group, nest, target);
    let (rows, columns) = (extent(&schedule.rows), extent(&schedule.columns));
    let is_large = (rows * columns).as_constant().is_none_or(|count| count >= LARGE);
    let is_awkward = schedule.is_tall || rows.as_constant().is_some() && typical(rows) < FEW_ROWS / 2;
    let cut = |sweep: usize| {
        let roots = nest.roots.iter().filter(|root| root.sweep.min(last) == sweep);
        let is_stored_reduction = |value| group.node(value).is_some_and(|node| !node.is_trivial());
        let once = roots.filter(|root| !(matches!(root.role, Role::Store(_)) && is_stored_reduction(root.value)));
        once.map(|root| root.value).collect()
    };
    (is_large && is_awkward && !goes_by_parts(nest)).then(|| (0..=last).map(cut).collect())
}
