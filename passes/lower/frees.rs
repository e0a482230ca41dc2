//! Liveness: frees each register after the last step that touches it.

use rustc_hash::FxHashSet;

use super::program::{Action, Register, Sequence};

/// The results of `setup` stay, for `main` to borrow.
pub fn plan_setup(setup: &mut Sequence) {
    plan(setup, &[], &FxHashSet::default());
    let kept: FxHashSet<Register> = setup.results.iter().copied().collect();
    setup.frees_at_end.retain(|register| !kept.contains(register));
}

/// `main` frees no argument, so that a run can hand them back. A kernel may still write over one.
pub fn plan_main(main: &mut Sequence) {
    let arguments = main.params.iter().copied().collect();
    plan(main, &[], &arguments);
}

/// A sequence owns its parameters, what its steps define, and what it has `inherited`. It borrows the rest.
fn plan(sequence: &mut Sequence, inherited: &[Register], never_freed: &FxHashSet<Register>) {
    let defined = sequence.steps.iter().flat_map(|step| &step.defines);
    let owned: FxHashSet<Register> = sequence.params.iter().chain(inherited).chain(defined).copied().collect();
    let mut needed: FxHashSet<Register> = sequence.results.iter().copied().collect();
    for step in sequence.steps.iter_mut().rev() {
        let touched = step.reads.iter().chain(&step.defines).copied();
        step.frees = touched.filter(|register| needed.insert(*register) && owned.contains(register)).collect();
        if let Action::Launch(launch) = &mut step.action {
            launch.overwrites.retain(|pair| step.frees.contains(&pair.input));
        }
        step.frees.retain(|register| !never_freed.contains(register));
        match &mut step.action {
            // A branch runs once, so it can take over what nothing needs after it.
            Action::If(_, branches) => branches.iter_mut().for_each(|branch| plan(branch, &step.frees, never_freed)),
            Action::While(_, repetition) => {
                let borrowed = repetition.body.borrowed();
                repetition.frees_on_entry =
                    step.frees.iter().copied().filter(|each| !borrowed.contains(each)).collect();
                plan(&mut repetition.body, &[], never_freed);
            }
            _ => {}
        }
    }
    let unread = sequence.params.iter().filter(|param| !needed.contains(param));
    let results = sequence.results.iter().filter(|result| owned.contains(result));
    sequence.frees_at_end = unread.chain(results).copied().filter(|register| !never_freed.contains(register)).collect();
}
