//! How many kernels a program launches.

use irc_dialects::cf::is_control_flow;
use irc_dialects::dist::staged::Staged;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op};

use super::catalog::Catalog;
use crate::sharding::cost::runs;

/// The launches in one run. A loop counts once unless its length is a number. Views take none, and neither does what is
/// computed when the weights are loaded. A program that is not fused yet counts a launch for each operation.
/// Of a staged function, it is those of the rank that has the most.
pub fn kernel_count(function: &Function) -> usize {
    if let Some(Ok(staged)) = function.is_staged().then(|| Staged::read(function)) {
        let of_task =
            |task: usize| (staged.tasks[task].mesh, kernel_count(&staged.excerpt(task).function) * staged.runs(task));
        let counts: Vec<_> = (0..staged.tasks.len()).map(of_task).collect();
        let of_rank = |rank| counts.iter().filter(|(mesh, _)| mesh.contains(rank)).map(|(_, count)| count).sum();
        return staged.lanes().into_iter().map(of_rank).max().unwrap_or(0);
    }
    let mut catalog = Catalog::default();
    let launches = runs(function).into_iter().filter(|(op, _)| match catalog.entry(function, op) {
        Ok(Some(entry)) => !entry.is_view,
        _ => op.def == &GROUP || op.def.is_composite(),
    });
    launches.fold(0, |sum, (_, count)| sum.saturating_add(count.as_constant().unwrap_or(1) as usize))
}

/// Whether the program has been through fusion: it has groups, and no kernel outside them.
pub fn is_complete(function: &Function) -> bool {
    let (mut catalog, mut blocks, mut has_groups) = (Catalog::default(), vec![&function.ops], false);
    let mut is_loose =
        |op: &Op| op.def.is_composite() || matches!(catalog.entry(function, op), Ok(Some(it)) if !it.is_view);
    while let Some(ops) = blocks.pop() {
        if ops.iter().any(&mut is_loose) {
            return false;
        }
        has_groups |= ops.iter().any(|op| op.def == &GROUP);
        let control_flow = ops.iter().filter(|op| is_control_flow(op.def));
        blocks.extend(control_flow.flat_map(|op| op.regions()).map(|region| &region.ops));
    }
    has_groups
}
