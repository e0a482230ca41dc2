//! What one rank does in a step of a staged program, worked out when it is loaded.

use indexmap::IndexMap;
use irc_dialects::dist::staged::{Event, Source, Staged};
use irc_dialects::dist::{Mesh, Transfer};
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Op, Origin, Value};
use irc_dialects::{Name, Result};
use rustc_hash::FxHashMap;

use crate::engine::Instance;

pub struct Script {
    pub mesh: Mesh,
    pub world: usize,
    pub micro_batches: usize,
    pub events: Vec<Event>,
    pub tasks: FxHashMap<usize, LoadedTask>,
    /// The values that this rank reads.
    pub supplies: FxHashMap<Value, Supply>,
    /// The function's results, each with its elements. None where it lies on other ranks.
    pub outputs: Vec<(Option<Value>, ElementType)>,
}

pub struct LoadedTask {
    pub instance: Box<dyn Instance>,
    pub origin: Origin,
    pub repeats: bool,
    pub binds: Vec<(Name, Value)>,
    /// Its inputs but for the weights, which the instance has.
    pub arguments: Vec<Value>,
    pub outputs: Vec<Value>,
    /// The start of each accumulator, and its total.
    pub accumulators: Vec<(Value, Value)>,
    pub joins: Vec<Join>,
    pub sends: Vec<(Value, Way)>,
}

pub struct Join {
    pub block: Value,
    pub whole: Value,
    pub transfer: Transfer,
}

/// A send, as one of its ends sees it.
pub struct Way {
    /// Its position among the sends.
    pub number: usize,
    pub route: Route,
}

pub enum Route {
    /// To or from this rank, block for block.
    Opposite(usize),
    Reshard(Transfer),
}

pub struct Supply {
    pub from: Supplier,
    /// Whether each micro-batch has its own.
    pub repeats: bool,
    /// How often one is read.
    pub reads: usize,
}

pub enum Supplier {
    Argument(usize),
    Weight(Tensor),
    OwnTask,
    Send(Way, ElementType),
}

impl Script {
    pub fn new(
        staged: &Staged<'_>,
        rank: usize,
        weights: &IndexMap<Value, Tensor>,
        mut load: impl FnMut(usize) -> Result<Box<dyn Instance>>,
    ) -> Result<Self> {
        let function = staged.function;
        let arguments = function.arguments().map(|param| param.value).zip(0..).collect();
        let mut needs = Needs { staged, rank, weights, arguments, supplies: FxHashMap::default() };
        let mut tasks = FxHashMap::default();
        for (number, task) in staged.tasks.iter().enumerate().filter(|(_, task)| task.mesh.contains(rank)) {
            let arguments: Vec<Value> =
                task.inputs.iter().copied().filter(|input| !weights.contains_key(input)).collect();
            let each_time = task.binds.iter().map(|(_, size)| size).chain(&arguments);
            each_time.for_each(|&value| needs.note_reads(value, staged.runs(number)));
            task.accumulators.iter().for_each(|accumulator| needs.note_reads(accumulator.start(), 1));
            let join = |op: &&Op| {
                Ok(Join { block: op.operands[0], whole: op.result(), transfer: Transfer::read(&op.attrs)?.remove(0) })
            };
            let send =
                |&send: &usize| (staged.sends[send].op.operands[0], needs.way(send, staged.sends[send].receivers));
            let loaded = LoadedTask {
                instance: load(number)?,
                origin: task.marker.origin().clone(),
                repeats: task.phase.repeats(),
                binds: task.binds.clone(),
                arguments,
                outputs: task.outputs.clone(),
                accumulators: task.accumulators.iter().map(|it| (it.start(), it.total.result())).collect(),
                joins: task.joins.iter().map(join).collect::<Result<_>>()?,
                sends: task.sends.iter().map(send).collect(),
            };
            tasks.insert(number, loaded);
        }
        let mut outputs = Vec::new();
        for output in function.outputs() {
            let is_own = function.output_type(output).dist().as_ref().is_none_or(|layout| layout.mesh.contains(rank));
            if is_own {
                needs.note_reads(output.value, 1);
            }
            outputs.push((is_own.then_some(output.value), function.ty(output.value).element));
        }
        let (mesh, world) = (function.meshes()[0], Mesh::world_size(function.meshes())?);
        Ok(Self {
            mesh,
            world,
            micro_batches: staged.micro_batches,
            events: staged.events(rank),
            tasks,
            supplies: needs.supplies,
            outputs,
        })
    }
}

/// Gathers what one rank reads, and where each comes from.
struct Needs<'a, 'f> {
    staged: &'a Staged<'f>,
    rank: usize,
    weights: &'a IndexMap<Value, Tensor>,
    /// The position of each.
    arguments: FxHashMap<Value, usize>,
    supplies: FxHashMap<Value, Supply>,
}

impl Needs<'_, '_> {
    /// Counts the reads of a value by something that runs so many times.
    fn note_reads(&mut self, value: Value, runs: usize) {
        let mut supply = self.supplies.remove(&value).unwrap_or_else(|| self.unread_supply(value));
        supply.reads += if supply.repeats { 1 } else { runs };
        self.supplies.insert(value, supply);
    }

    fn unread_supply(&self, value: Value) -> Supply {
        let staged = self.staged;
        let source = staged.sources.get(&value).copied();
        let from = match (source, self.arguments.get(&value)) {
            (Some(Source::Send(send)), _) => {
                let senders = staged.tasks[staged.sends[send].task].mesh;
                Supplier::Send(self.way(send, senders), staged.function.ty(value).element)
            }
            (Some(_), _) => Supplier::OwnTask,
            (None, Some(&position)) => Supplier::Argument(position),
            (None, None) => Supplier::Weight(self.weights[&value].clone()),
        };
        Supply { from, repeats: source.is_some_and(|source| staged.repeats(source)), reads: 0 }
    }

    fn way(&self, send: usize, far_end: Mesh) -> Way {
        let route = match &self.staged.sends[send].transfer {
            Some(transfer) => Route::Reshard(transfer.clone()),
            None => Route::Opposite(opposite(self.staged, self.rank, far_end)),
        };
        Way { number: send, route }
    }
}

/// The rank of another stage that has the same coordinates along the other axes.
fn opposite(staged: &Staged<'_>, rank: usize, stage: Mesh) -> usize {
    let axis = staged.function.pipeline().as_ref().and_then(|pipeline| pipeline.axis_in(stage));
    axis.map_or(rank, |axis| rank - stage.position(rank, axis) * stage.stride(axis) + stage.first_rank())
}
