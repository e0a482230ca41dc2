//! Arguments whose next values a program returns, as a training step does. Those are updated in place.

use irc_dialects::ir::{Function, Value};
use rustc_hash::FxHashMap;

use super::program::{Action, Register, Step};
use crate::grad::NEXT_PREFIX;

/// For each argument `NAME` that has one, the result `next_NAME`.
pub fn successors(function: &Function) -> FxHashMap<Value, Value> {
    let next: FxHashMap<&str, Value> = function
        .outputs
        .iter()
        .filter_map(|output| Some((output.name.strip_prefix(NEXT_PREFIX)?, output.value)))
        .collect();
    let successor = |value: Value| Some((value, *next.get(&*function.value(value).name)?));
    function.arguments().filter_map(|param| successor(param.value)).collect()
}

/// Moves each step that could update some `state` in place behind the other steps that read it, unless one on the
/// way needs its results.
pub fn update_last(steps: &mut [Step], is_state: impl Fn(Register) -> bool) {
    let mut last_read: FxHashMap<Register, usize> = FxHashMap::default();
    for (at, step) in steps.iter().enumerate() {
        last_read.extend(step.reads.iter().filter(|&&register| is_state(register)).map(|&register| (register, at)));
    }
    for at in (0..steps.len()).rev() {
        let Action::Launch(launch) = &steps[at].action else { continue };
        let Some(&last) = launch.in_place.iter().filter_map(|pair| last_read.get(&pair.input)).max() else { continue };
        let needs_it = |later: &Step| later.reads.iter().any(|register| steps[at].defines.contains(register));
        if last > at && !steps[at + 1..=last].iter().any(needs_it) {
            // The steps that it passes rely on its checks.
            let checks = std::mem::take(&mut steps[at].requires);
            steps[at + 1].requires.splice(..0, checks);
            steps[at..=last].rotate_left(1);
            last_read.values_mut().filter(|read| (at + 1..=last).contains(read)).for_each(|read| *read -= 1);
            for register in &steps[last].reads {
                last_read.entry(*register).and_modify(|read| *read = last.max(*read));
            }
        }
    }
}
