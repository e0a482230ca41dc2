//! Vectors of positions, and the cheapest loads and stores for the way in which they lie in memory.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, I32, I64};
use irc_dialects::shape::{Atom, Dim};

use super::evaluator::Evaluator;
use crate::fusion::index::{depends_on, stride};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

/// The widest load from which every so-manyth element is picked.
const WIDEST_LOAD: usize = 64;

/// The lanes of a vector. Indices mention `along`, a loop variable that counts the lanes and is bound to 0.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub along: Dim,
    pub count: usize,
    /// The lanes that are inside the loop, of which the first is always one.
    pub mask: Option<Val>,
}

impl Lanes {
    pub const SCALAR: Self = Self { along: Dim::ZERO, count: 1, mask: None };

    /// The positions of the vector with this number along a dim. A multiple of the count plus a lane, so that the index
    /// algebra sees which reshapes leave a vector in one piece.
    pub fn at(k: &KernelBuilder, number: Val, count: usize, size: Dim, is_whole: bool) -> (Dim, Self) {
        let along = k.new_index(k.index(0), count.into());
        let mask = (!is_whole && count > 1).then(|| k.first_lanes(k.sub(size, k.mul(number, count)), count));
        let vectors = if is_whole { size.floor_div(count) } else { size.ceil_div(count) };
        (k.new_index(number, vectors) * count + along, Self { along, count, mask })
    }

    fn variable(self) -> Option<usize> {
        if let Some(Atom::Index(id, _)) = self.along.as_atom() { Some(id as usize) } else { None }
    }

    /// An expression with something else in place of the lane's number.
    fn with(self, dim: Dim, lane: Dim) -> Dim {
        dim.substitute(&mut |atom| (Some(atom) == self.along.as_atom()).then_some(lane))
    }
}

/// The lanes for which an element is wanted.
#[derive(Clone, Copy)]
pub struct Active {
    pub lanes: Lanes,
    /// Whether the mask leaves out more than the loop's does, and so perhaps every lane.
    is_narrowed: bool,
}

impl From<Lanes> for Active {
    fn from(lanes: Lanes) -> Self {
        Self { lanes, is_narrowed: false }
    }
}

impl Active {
    pub fn narrowed(self, k: &KernelBuilder, condition: Val) -> Self {
        let mask = Some(self.lanes.mask.map_or(condition, |mask| k.and(mask, condition)));
        Self { lanes: Lanes { mask, ..self.lanes }, is_narrowed: true }
    }

    pub fn guard(self) -> Option<Val> {
        self.lanes.mask.filter(|_| self.is_narrowed)
    }
}

/// An offset that moves by the same step from lane to lane, if the condition holds.
struct Run {
    first: Dim,
    step: Dim,
    condition: Option<Val>,
}

impl Evaluator<'_> {
    fn is_scattered(&self, dim: Dim) -> bool {
        !self.scattered.is_empty()
            && dim.mentions(&mut |atom| self.scattered.iter().any(|each| each.as_atom() == Some(atom)))
    }

    /// The step from lane to lane, if it is always the same.
    pub(super) fn step(&self, dim: Dim, lanes: Lanes) -> Option<Dim> {
        lanes.variable().map_or(Some(Dim::ZERO), |lane| stride(dim, lane)).filter(|_| !self.is_scattered(dim))
    }

    /// The value of an expression in each lane, in an integer type; a scalar if that is the same in all.
    pub(super) fn positions(&self, dim: Dim, element: ElementType, active: Active) -> Val {
        let (k, lanes) = (self.k, active.lanes);
        match self.step(dim, lanes) {
            Some(Dim::ZERO) => k.cast(k.dim(dim), element),
            Some(step) => k.add(k.mul(k.iota(element, lanes.count), step), k.cast(k.dim(dim), element)),
            None => k.cast(k.dim(lanes.with(dim, k.new_index(k.iota(I64, lanes.count), lanes.count.into()))), element),
        }
    }

    /// Where `0 <= position < size`; None if everywhere.
    pub(super) fn within(&self, position: Dim, size: Dim, active: Active) -> Option<Val> {
        let (k, count) = (self.k, active.lanes.count);
        let (may_be_low, may_be_high) = (!position.is_non_negative(), !position.is_at_most(size - 1));
        if self.step(position, active.lanes) != Some(Dim::ONE) {
            return (may_be_low || may_be_high).then(|| k.in_range(self.positions(position, I64, active), size));
        }
        let low = may_be_low.then(|| k.not(k.first_lanes(-position, count)));
        let high = may_be_high.then(|| k.first_lanes(size - position, count));
        low.into_iter().chain(high).reduce(|low, high| k.and(low, high))
    }

    /// Sees an offset as a run. A quotient or a remainder is one as long as the vector does not wrap around.
    fn run(&self, offset: Dim, lanes: Lanes) -> Option<Run> {
        let mut condition = None;
        let unwrapped = self.unwrapped(offset, lanes, &mut condition).filter(|dim| dim.is_valid())?;
        Some(Run { first: lanes.with(unwrapped, Dim::ZERO), step: self.step(unwrapped, lanes)?, condition })
    }

    fn unwrapped(&self, dim: Dim, lanes: Lanes, condition: &mut Option<Val>) -> Option<Dim> {
        let (k, Some(lane)) = (self.k, lanes.variable().filter(|_| self.step(dim, lanes).is_none())) else {
            return Some(dim);
        };
        let mut unwrap = |atom: Atom| match atom {
            _ if atom.operands().is_none() || !depends_on(atom.into(), lane) => Some(atom.into()),
            Atom::FloorDiv(a, b) | Atom::Mod(a, b) if b.is_non_negative() && !depends_on(b, lane) => {
                let a = self.unwrapped(a, lanes, condition)?;
                let (first, step) = (lanes.with(a, Dim::ZERO), self.step(a, lanes)?);
                let span = step * (lanes.count - 1);
                if !first.modulo(b).is_valid()
                    || b.as_constant().zip(span.as_constant()).is_some_and(|(b, span)| b <= span.abs())
                {
                    return None;
                }
                if step != Dim::ZERO {
                    let fits = k.in_range(first.modulo(b) + span, b);
                    *condition = Some(condition.map_or(fits, |earlier| k.and(earlier, fits)));
                }
                Some(if matches!(atom, Atom::Mod(..)) {
                    first.modulo(b) + step * lanes.along
                } else {
                    first.floor_div(b)
                })
            }
            _ => None,
        };
        let mut is_possible = true;
        let dim = dim.map_atoms(&mut |atom| {
            unwrap(atom).unwrap_or_else(|| {
                is_possible = false;
                Dim::ZERO
            })
        });
        is_possible.then_some(dim)
    }

    /// Reads an input, whose elements stay as they are until their last read.
    pub(super) fn load(&self, pointer: Pointer, offset: Dim, active: Active) -> Val {
        match self.step(offset, active.lanes) {
            Some(Dim::ZERO) if active.guard().is_none() => self.k.load_invariant(pointer, offset, 1),
            _ => self.load_written(pointer, offset, active),
        }
    }

    pub(super) fn load_written(&self, pointer: Pointer, offset: Dim, active: Active) -> Val {
        let (k, lanes) = (self.k, active.lanes);
        let gather = || {
            let (pointer, offsets) = self.addresses(pointer, offset, active);
            k.load(pointer, offsets, lanes.count, lanes.mask)
        };
        let Some(run) = self.run(offset, lanes).filter(|run| is_near(k, run.step, lanes.count)) else {
            return gather();
        };
        let near = || self.load_run(pointer, &run, active);
        let is_flag = run.step.as_constant().is_none().then(|| k.in_range(run.step, 2));
        let fits = run.condition.into_iter().chain(is_flag).reduce(|a, b| k.and(a, b));
        fits.map_or_else(near, |fits| k.if_else(fits, || vec![k.splat(near(), lanes.count)], || vec![gather()])[0])
    }

    fn load_run(&self, pointer: Pointer, run: &Run, active: Active) -> Val {
        let (k, Lanes { count, mask, .. }) = (self.k, active.lanes);
        let one = || k.load(pointer, run.first, 1, active.guard());
        let all = || k.load_run(pointer, run.first, count, mask);
        match run.step.as_constant() {
            Some(0) => one(),
            Some(1) => all(),
            Some(-1) => {
                let reversed = |vector| k.shuffle(vector, vector, (0..count).rev());
                reversed(k.load(pointer, run.first - (count - 1), count, mask.map(reversed)))
            }
            Some(step) => {
                // The elements between are masked off, as the last of them may lie past the end.
                let (step, none) = (step as usize, k.splat(k.integer(0, ElementType::Bool), count));
                let width = (count * step).next_power_of_two();
                let picks =
                    (0..width).map(|lane| if lane % step == 0 && lane / step < count { lane / step } else { count });
                let wide = k.load(pointer, run.first, width, Some(k.shuffle(mask.unwrap_or(k.not(none)), none, picks)));
                k.shuffle(wide, wide, (0..count).map(|lane| lane * step))
            }
            None => k.if_else(k.equal(run.step, 1), || vec![all()], || vec![one()])[0],
        }
    }

    pub fn store(&self, pointer: Pointer, offset: Dim, element: Val, active: Active) {
        let (k, lanes) = (self.k, active.lanes);
        let element = k.splat(element, lanes.count);
        let scatter = || {
            let (pointer, offsets) = self.addresses(pointer, offset, active);
            k.store(pointer, offsets, element, lanes.mask);
            Vec::new()
        };
        match self.run(offset, lanes).filter(|run| run.step == Dim::ONE || lanes.count == 1) {
            Some(Run { first, condition, .. }) => {
                let whole = || {
                    k.store_run(pointer, first, element, lanes.mask);
                    Vec::new()
                };
                condition.map_or_else(whole, |fits| k.if_else(fits, whole, scatter))
            }
            None => scatter(),
        };
    }

    /// A base and an offset for each lane. Offsets of 32 bits take half the instructions.
    fn addresses(&self, pointer: Pointer, offset: Dim, active: Active) -> (Pointer, Val) {
        let (k, count) = (self.k, active.lanes.count);
        match self.step(offset, active.lanes).and_then(Dim::as_constant).filter(|step| step.abs() < 1 << 24) {
            Some(step) => (k.offset(pointer, offset), k.splat(k.mul(k.iota(I32, count), step), count)),
            None => (pointer, k.splat(self.positions(offset, I64, active), count)),
        }
    }
}

/// Whether elements this far apart are read by one load. A step that is 0 or 1 comes of a dim that may be broadcast.
fn is_near(k: &KernelBuilder, step: Dim, count: usize) -> bool {
    match step.as_constant() {
        Some(step) if k.capabilities.is_gpu => (0..=1).contains(&step),
        Some(step) => (-1..=1).contains(&step) || (2..=4).contains(&step) && count * step as usize <= WIDEST_LOAD,
        None => step.is_at_most(Dim::ONE),
    }
}
