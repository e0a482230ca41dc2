//! State: the values that a program replaces by their next ones, as a training step does. They are updated in place.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use rustc_hash::FxHashMap;

use super::program::{Register, Step};

/// For each argument that has one, the result that replaces it.
pub fn successors(function: &Function) -> FxHashMap<Value, Value> {
    let pairs = function.replaced_arguments().into_iter();
    pairs.map(|(argument, position)| (argument, function.outputs()[position].value)).collect()
}

/// A step's place in the new order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The position of the step itself if it stays, and otherwise of the last one before it that does.
    anchor: usize,
    /// None for a step that stays. Those that move behind the same anchor are ordered by this.
    turn: Option<isize>,
}

impl Place {
    /// A place soon after this one. `number` must be greater with each call.
    fn behind(self, number: isize) -> Place {
        Place { turn: Some(if self.turn.is_none() { -number } else { number }), ..self }
    }
}

/// Moves each step that could update some state in place behind the other steps that read it, unless one on the
/// way needs its results.
pub fn update_last(steps: &mut Vec<Step>, is_state: impl Fn(Register) -> bool) {
    if !steps.iter().flat_map(Step::overwritable).any(&is_state) {
        return;
    }
    let places = places(steps, is_state);
    // The steps that one passes rely on its checks.
    let mut checks = Vec::new();
    for (step, place) in steps.iter_mut().zip(&places) {
        checks.append(&mut step.requires);
        if place.turn.is_none() {
            step.requires = std::mem::take(&mut checks);
        }
    }
    let mut placed: Vec<(Place, Step)> = places.into_iter().zip(steps.drain(..)).collect();
    placed.sort_by_key(|(place, _)| *place);
    steps.extend(placed.into_iter().map(|(_, step)| step));
}

/// Goes from the last step to the first, so the places of all that follow a step are known when it is reached.
fn places(steps: &[Step], is_state: impl Fn(Register) -> bool) -> Vec<Place> {
    let mut first_read: FxHashMap<Register, Place> = FxHashMap::default();
    let mut last_read: FxHashMap<Register, Place> = FxHashMap::default();
    let mut places = Vec::with_capacity(steps.len());
    for (number, (position, step)) in (1..).zip(steps.iter().enumerate().rev()) {
        let last_reader = step.overwritable().filter_map(|register| last_read.get(&register)).max();
        let first_user = step.defines.iter().filter_map(|register| first_read.get(register)).min();
        let wanted = last_reader.map(|reader| reader.behind(number));
        let allowed = wanted.filter(|wanted| first_user.is_none_or(|user| wanted < user));
        let place = allowed.unwrap_or(Place { anchor: position, turn: None });
        for &register in &step.reads {
            first_read.entry(register).and_modify(|first| *first = place.min(*first)).or_insert(place);
            if is_state(register) {
                last_read.entry(register).and_modify(|last| *last = place.max(*last)).or_insert(place);
            }
        }
        places.push(place);
    }
    places.reverse();
    places
}
