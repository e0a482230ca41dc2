//! A record of what is allocated and freed, and the peak that follows from it.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, OutputRole, Value};
use irc_dialects::shape::{Dim, Typical};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::sharding::cost::total;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    /// Weights, and arguments that are trained.
    Weights,
    /// What a step replaces and does not train, such as an optimiser's means.
    State,
    /// The other arguments.
    Inputs,
    /// The gradients that are returned.
    Gradients,
    /// All else that the step computes, and its kernels' scratch space.
    Activations,
}

impl MemoryKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Weights => "weights",
            Self::State => "state",
            Self::Inputs => "inputs",
            Self::Gradients => "gradients",
            Self::Activations => "activations",
        }
    }

    /// The kinds of a function's parameters and results.
    pub(crate) fn of_values(function: &Function) -> FxHashMap<Value, Self> {
        let name = |value: Value| &*function.value(value).name;
        let loss = function.outputs().first().map(|first| function.ty(first.value));
        let trains = loss.is_some_and(|loss| loss.rank() == 0 && loss.element.is_float());
        let names: FxHashSet<&str> = function.params().iter().map(|param| name(param.value)).collect();
        let is_mean =
            |value| [".m", ".v"].iter().filter_map(|end| name(value).strip_suffix(end)).any(|it| names.contains(it));
        let mut kinds = FxHashMap::default();
        for param in function.params() {
            kinds.insert(param.value, if param.weight.is_some() { Self::Weights } else { Self::Inputs });
        }
        for (param, position) in function.params_of_results() {
            let output = &function.outputs()[position];
            let is_trained = trains && function.ty(param).element.is_float() && !is_mean(param);
            let own = if is_trained { Self::Weights } else { Self::State };
            let is_gradient = matches!(output.role, Some(OutputRole::GradientBy(_)));
            kinds.insert(output.value, if is_gradient { Self::Gradients } else { own });
            kinds.insert(param, own);
        }
        kinds
    }
}

/// One buffer.
#[derive(Clone, Debug)]
pub struct Holding {
    pub name: Arc<str>,
    pub kind: MemoryKind,
    pub bytes: Dim,
    /// At typical sizes.
    pub size: i64,
    pub(super) since: Since,
}

/// When a buffer was allocated.
#[derive(Clone, Copy, Debug)]
pub(super) enum Since {
    Loading,
    /// It is an argument's, even if it has been written over.
    Call,
    Step,
}

impl Holding {
    pub(super) fn new(name: &Arc<str>, kind: MemoryKind, bytes: Dim, typical: &Typical) -> Self {
        Self { name: name.clone(), kind, bytes, size: typical.size(bytes), since: Since::Step }
    }

    /// The buffers of so many micro-batches.
    pub(super) fn times(&self, count: i64) -> Self {
        Self { bytes: self.bytes * count, size: self.size.saturating_mul(count), ..self.clone() }
    }
}

pub(super) fn total_size(holdings: &[Holding]) -> i64 {
    holdings.iter().fold(0, |sum, holding| sum.saturating_add(holding.size))
}

/// The memory while one step runs.
#[derive(Clone, Debug)]
pub struct Usage {
    /// What the step makes.
    pub value: Arc<str>,
    pub held: i64,
}

/// The memory of the first rank, whose blocks are the longest, at typical sizes.
#[derive(Clone, Debug)]
pub struct Profile {
    /// In the order in which the steps run.
    pub over_step: Vec<Usage>,
    /// What is held at the peak, the largest first.
    pub live: Vec<Holding>,
}

impl Profile {
    /// A formula while sizes are unbound.
    pub fn peak_bytes(&self) -> Dim {
        total(self.live.iter().map(|holding| holding.bytes))
    }

    pub fn peak(&self) -> i64 {
        total_size(&self.live)
    }

    /// The bytes of each kind at the peak, the largest first.
    pub fn by_kind(&self) -> Vec<(MemoryKind, i64)> {
        let mut sums: IndexMap<MemoryKind, i64> = IndexMap::new();
        for holding in &self.live {
            let sum = sums.entry(holding.kind).or_default();
            *sum = sum.saturating_add(holding.size);
        }
        sums.sorted_by(|_, a, _, b| b.cmp(a)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct BufferId(usize);

struct Entry {
    holding: Holding,
    holders: u32,
    /// The steps during which it is held.
    life: std::ops::Range<usize>,
}

pub(super) struct Ledger<'a> {
    typical: &'a Typical,
    /// Of what is allocated now.
    pub since: Since,
    entries: Vec<Entry>,
    held: i128,
    steps: Vec<Usage>,
}

impl<'a> Ledger<'a> {
    pub fn new(typical: &'a Typical) -> Self {
        Self { typical, since: Since::Loading, entries: Vec::new(), held: 0, steps: Vec::new() }
    }

    /// A buffer with one holder.
    pub fn allocate(&mut self, name: &Arc<str>, kind: MemoryKind, bytes: Dim) -> BufferId {
        let holding = Holding { since: self.since, ..Holding::new(name, kind, bytes, self.typical) };
        self.held += i128::from(holding.size);
        self.entries.push(Entry { holding, holders: 1, life: self.steps.len()..usize::MAX });
        BufferId(self.entries.len() - 1)
    }

    pub fn share(&mut self, buffer: BufferId) -> BufferId {
        self.entries[buffer.0].holders += 1;
        buffer
    }

    pub fn has_one_holder(&self, buffer: BufferId) -> bool {
        self.entries[buffer.0].holders == 1
    }

    /// Ends a buffer's life under one name, and begins it under another.
    pub fn write_over(&mut self, buffer: BufferId, name: &Arc<str>, kind: MemoryKind) -> BufferId {
        self.release(buffer);
        let Holding { bytes, since, .. } = self.entries[buffer.0].holding;
        let new = self.allocate(name, kind, bytes);
        self.entries[new.0].holding.since = since;
        new
    }

    pub fn release(&mut self, buffer: BufferId) {
        let entry = &mut self.entries[buffer.0];
        entry.holders -= 1;
        if entry.holders == 0 {
            entry.life.end = self.steps.len();
            self.held -= i128::from(entry.holding.size);
        }
    }

    /// Notes a step, which runs with what is held now.
    pub fn step(&mut self, name: &Arc<str>) {
        self.steps.push(Usage { value: name.clone(), held: i64::try_from(self.held).unwrap_or(i64::MAX) });
    }

    pub fn finish(mut self) -> Profile {
        self.step(&"return".into());
        let peak = (0..self.steps.len()).rev().max_by_key(|&at| self.steps[at].held).unwrap_or(0);
        let live = self.entries.into_iter().filter(|entry| entry.life.contains(&peak));
        let mut live: Vec<Holding> = live.map(|entry| entry.holding).collect();
        live.sort_by_key(|holding| std::cmp::Reverse(holding.size));
        Profile { over_step: self.steps, live }
    }
}
