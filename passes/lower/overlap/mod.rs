//! Starts collectives early and waits for them late, so that the kernels which do not need them run meanwhile.
//!
//! Collectives keep their order, so ranks whose kernels differ, as on unlike processors, still agree. No step moves
//! where `usage` finds that this would raise the peak. That sees one sequence at a time, so it can err a little; the
//! reported peak replays the steps as they end up.

mod order;
mod usage;

use irc_dialects::dist::Collective;
use irc_dialects::ir::Function;
use irc_dialects::shape::{Dim, Typical};

use self::order::{Order, StepKind};
use self::usage::{Params, Usage};
use super::program::{Action, LoweredProgram, Register, Sequence, Step};
use crate::constants::is_fixed;

pub const LEAST_OVERLAPPED_BYTES: i64 = 256 << 10;
const LEAST_OVERLAPPED_WORK: i64 = 256 << 10;

/// Whether running collectives and kernels on two threads repays the tens of microseconds that this costs. A collective
/// has the `bytes` of its operands or of its results, whichever are more, and `work` is that of the kernels' calls.
pub fn repays_a_thread(bytes: i64, work: i64) -> bool {
    bytes >= LEAST_OVERLAPPED_BYTES && work >= LEAST_OVERLAPPED_WORK
}

/// The frees of `main` are still to be planned.
pub(super) fn plan(program: &mut LoweredProgram, function: &Function, is_state: &dyn Fn(Register) -> bool) {
    if program.hosts.iter().all(|host| host.collective.is_none()) {
        return;
    }
    let mut main = std::mem::take(&mut program.main);
    let planner = Planner { function, program, typical: Typical::of(function, &[]) };
    planner.sequence(&mut main, Params::Arguments(is_state), 0);
    program.main = main;
}

struct Planner<'a> {
    function: &'a Function,
    program: &'a LoweredProgram,
    typical: Typical,
}

impl Planner<'_> {
    /// The sequence may take `room` bytes, or what it takes anyway if that is more.
    fn sequence(&self, sequence: &mut Sequence, params: Params<'_>, room: i128) {
        self.add_waits(&mut sequence.steps);
        let usage = Usage::of(sequence, params, self.program, &self.typical);
        let kinds = sequence.steps.iter().map(|step| self.kind(step)).collect();
        let mut order = Order::new(kinds, usage, room);
        let mut next = 0;
        for (position, step) in sequence.steps.iter_mut().enumerate() {
            if position >= next && self.collective(step).is_some() {
                let flight = order.overlap_from(position);
                step.meanwhile = flight.meanwhile;
                next = flight.next;
            }
            for region in step.regions_mut() {
                self.sequence(region, Params::Owned, order.room_inside(position));
            }
        }
        sequence.steps = in_order(std::mem::take(&mut sequence.steps), &order.finish());
    }

    fn collective(&self, step: &Step) -> Option<Collective> {
        if let Action::Host(host) = step.action { self.program.host(host).collective } else { None }
    }

    /// Puts a wait directly behind each collective.
    fn add_waits(&self, steps: &mut Vec<Step>) {
        for step in std::mem::take(steps) {
            let wait = |_| Step::new(Action::Wait, [&step.reads[..], &step.defines].concat(), Vec::new(), &step.origin);
            let wait = self.collective(&step).map(wait);
            steps.push(step);
            steps.extend(wait);
        }
    }

    fn kind(&self, step: &Step) -> StepKind {
        let bytes = |registers: &[Register]| self.at_most(registers.iter().map(|&it| self.program.ty(it).bytes()));
        match (self.collective(step), &step.action) {
            (Some(Collective::LocalSlice), _) => StepKind::Collective { bytes: 0 },
            (Some(_), _) => StepKind::Collective { bytes: bytes(&step.reads).max(bytes(&step.defines)) },
            (None, Action::Launch(_) | Action::Alias | Action::Literal(_)) => {
                StepKind::Local { work: self.at_most(step.calls().iter().map(|call| call.work)) }
            }
            (None, _) => StepKind::Barrier,
        }
    }

    /// What a sum can come to. Where it is open, each run finds out for itself whether a thread is repaid.
    fn at_most(&self, sizes: impl Iterator<Item = Dim>) -> i64 {
        let most = |size| if is_fixed(self.function, size) { self.typical.size(size) } else { i64::MAX };
        sizes.map(most).fold(0, i64::saturating_add)
    }
}

/// Without the waits that still follow their collectives directly.
fn in_order(steps: Vec<Step>, order: &[usize]) -> Vec<Step> {
    let mut steps: Vec<Option<Step>> = steps.into_iter().map(Some).collect();
    let (mut ordered, mut checked) = (Vec::<Step>::with_capacity(order.len()), 0);
    for &position in order {
        let Some(mut step) = steps[position].take() else { continue };
        let follows_collective = ordered.last().is_some_and(|last| matches!(last.action, Action::Host(_)));
        if follows_collective && matches!(step.action, Action::Wait) {
            continue;
        }
        // A step relies on the checks of those that it has passed.
        let passed = steps[checked.min(position)..position].iter_mut().flatten();
        step.requires.splice(..0, passed.flat_map(|passed| std::mem::take(&mut passed.requires)));
        checked = checked.max(position);
        ordered.push(step);
    }
    ordered
}
