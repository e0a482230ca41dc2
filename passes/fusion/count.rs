//! How many kernels a program launches.

use irc_dialects::fusion::GROUP;
use irc_dialects::ir::{Function, Op};

use super::catalog::Catalog;
use crate::constants::Constants;

/// The launches in one run, with the regions of control flow counted once. Views take none, and neither does what is
/// computed when the weights are loaded. A program that is not fused yet counts a launch for each operation.
pub fn kernel_count(function: &Function) -> usize {
    fn count(function: &Function, constants: &Constants, catalog: &mut Catalog, ops: &[Op]) -> usize {
        let mut launches = |op: &Op| match catalog.entry(function, op) {
            _ if op.results.first().is_some_and(|&result| constants.contains(result)) => 0,
            Ok(Some(entry)) => usize::from(!entry.is_view),
            _ if op.def == &GROUP || op.def.is_composite() => 1,
            _ => op.regions.iter().map(|region| count(function, constants, catalog, &region.ops)).sum(),
        };
        ops.iter().map(&mut launches).sum()
    }
    count(function, &Constants::of(function), &mut Catalog::default(), &function.ops)
}
