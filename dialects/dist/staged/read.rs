//! Finds the tasks of a function, and checks that every value reaches its readers.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Accumulator, Send, Source, Staged, Task};
use crate::dist::{Collective, Mesh, Phase, SEND, SO_FAR, TASK, TOTAL, Transfer};
use crate::ir::{Function, Op, Type, Value};
use crate::{Quoted, Result, bail, ensure, error};

impl<'a> Staged<'a> {
    pub fn read(function: &'a Function) -> Result<Self> {
        let is_whole = function.is_staged() && function.is_partitioned() && !function.meshes.is_empty();
        ensure!(is_whole, Invalid, "tasks belong in a partitioned program, which must start with one");
        let micro_batches = function.pipeline.as_ref().map_or(1, |pipeline| pipeline.micro_batches);
        let in_time = function.meshes[0].time().map(|axis| function.meshes[0].size(axis) as usize);
        let agrees = in_time == function.pipeline.as_ref().map(|_| micro_batches);
        ensure!(agrees, Invalid, "the mesh's axis in time must have the size of the pipeline's `micro_batches`");
        let mut staged = Self { function, tasks: vec![], sends: vec![], micro_batches, sources: FxHashMap::default() };
        for ops in function.ops.chunk_by(|_, next| next.def != &TASK) {
            staged.add_task(ops).map_err(|error| ops[0].origin.blame(error))?;
        }
        staged.find_outputs();
        staged.check_reads()?;
        Ok(staged)
    }

    fn add_task(&mut self, ops: &'a [Op]) -> Result<()> {
        let (mut task, number) = (self.started_by(&ops[0])?, self.tasks.len());
        let mut open_sums: FxHashMap<Value, &Op> = FxHashMap::default();
        for op in &ops[1..] {
            let source = if op.def == &SO_FAR {
                open_sums.insert(op.result(), op);
                continue;
            } else if op.def == &TOTAL {
                let so_far = open_sums.remove(&op.operands[0]);
                let so_far = so_far.ok_or_else(|| error!(Invalid, "{} needs a `dist.so_far` of its own", op.origin))?;
                task.accumulators.push(Accumulator { so_far, total: op });
                Source::Total(number)
            } else if op.def == &SEND {
                task.sends.push(self.sends.len());
                self.sends.push(self.send(op, number)?);
                Source::Send(self.sends.len() - 1)
            } else if joins_micro_batches(op)? {
                task.joins.push(op);
                Source::Total(number)
            } else {
                task.ops.push(op);
                Source::Output(number)
            };
            self.sources.extend(op.results.iter().map(|&result| (result, source)));
        }
        ensure!(open_sums.is_empty(), Invalid, "a `dist.so_far` has no `dist.total`");
        let only_once = task.accumulators.is_empty() && task.joins.is_empty();
        ensure!(task.phase.repeats() || only_once, Invalid, "it has no micro-batches to add up or to join");
        let is_second = |other: &Task| task.phase.repeats() && (other.phase, other.stage) == (task.phase, task.stage);
        ensure!(!self.tasks.iter().any(is_second), Invalid, "its stage has a task in this phase already");
        self.tasks.push(task);
        Ok(())
    }

    fn started_by(&self, marker: &'a Op) -> Result<Task<'a>> {
        let (phase, stage, mesh) = if self.function.pipeline.is_some() {
            let (stage, mesh) = self.stage_of(marker)?;
            (Phase::named(&marker.attrs.text("phase", None)?)?, stage, mesh)
        } else {
            let name = marker.attrs.text("mesh", None)?;
            let mesh = self.function.meshes.iter().find(|mesh| mesh.name().as_str() == &*name);
            (Phase::Before, 0, *mesh.ok_or_else(|| error!(Invalid, "unknown mesh `{name}`"))?)
        };
        let symbols =
            if marker.attrs.get("binds").is_some() { marker.attrs.dims("binds")? } else { Default::default() };
        let symbols: Vec<_> = symbols.iter().filter_map(|dim| dim.as_symbol()).collect();
        ensure!(symbols.len() == marker.operands.len(), Invalid, "`binds` must list a symbol for each operand");
        let binds = symbols.into_iter().zip(marker.operands.iter().copied()).collect();
        let (ops, inputs, outputs, accumulators, joins, sends) = Default::default();
        Ok(Task { marker, phase, stage, mesh, ops, inputs, outputs, binds, accumulators, joins, sends })
    }

    /// The stage that an operation names, and its ranks.
    fn stage_of(&self, op: &Op) -> Result<(usize, Mesh)> {
        let Some(pipeline) = &self.function.pipeline else { bail!(Invalid, "only a pipeline has stages") };
        let (stage, mesh) = (op.attrs.int("stage", None)?, self.function.meshes[0]);
        let depth = pipeline.depth(mesh);
        ensure!((0..(depth * pipeline.chunks) as i64).contains(&stage), Invalid, "there is no stage {stage}");
        Ok((stage as usize, pipeline.ranks_at(mesh, &[stage as usize % depth])?))
    }

    fn send(&self, op: &'a Op, task: usize) -> Result<Send<'a>> {
        if self.function.pipeline.is_some() || op.attrs.get("stage").is_some() {
            return Ok(Send { op, task, receivers: self.stage_of(op)?.1, transfer: None });
        }
        let transfer = Transfer::read(&op.attrs)?.remove(0);
        Ok(Send { op, task, receivers: transfer.to.layout().mesh, transfer: Some(transfer) })
    }

    /// A value that is sent or joined goes through its task's code, even if that only hands it on.
    fn find_outputs(&mut self) {
        let function = self.function;
        let mut read_outside: FxHashSet<Value> = function.outputs.iter().map(|output| output.value).collect();
        for (number, task) in self.tasks.iter_mut().enumerate() {
            let leaving = task.sends.iter().map(|&send| self.sends[send].op).chain(task.joins.iter().copied());
            task.outputs = leaving.map(|op| op.operands[0]).collect();
            task.inputs = inputs_of(task, function, |value| self.sources.get(value) == Some(&Source::Output(number)));
            read_outside.extend(task.reads());
        }
        for task in &mut self.tasks {
            let results = task.ops.iter().flat_map(|op| &op.results).filter(|result| read_outside.contains(result));
            task.outputs =
                results.chain(&task.outputs).copied().collect::<IndexSet<_, FxBuildHasher>>().into_iter().collect();
        }
    }

    fn check_reads(&self) -> Result<()> {
        let function = self.function;
        let mesh_of = |ty: &Type| ty.dist.as_ref().map_or(function.meshes[0], |layout| layout.mesh);
        let params: FxHashMap<Value, Mesh> =
            function.params.iter().map(|param| (param.value, mesh_of(function.global_type(param)))).collect();
        let lanes = self.lanes();
        let check = |value: Value, readers: Mesh, repeats: bool| {
            let (name, source) = (Quoted(&function.value(value).name), self.sources.get(&value).copied());
            let holders = match source {
                Some(Source::Send(send)) => Some(self.sends[send].receivers),
                Some(source) => Some(self.tasks[self.producer(source)].mesh),
                None => params.get(&value).copied(),
            };
            let has_it = |holders: Mesh| {
                holders == readers || lanes.iter().all(|&rank| holders.contains(rank) || !readers.contains(rank))
            };
            ensure!(holders.is_some_and(has_it), Invalid, "%{name} is read on ranks that do not hold it");
            let is_one = repeats || !source.is_some_and(|source| self.repeats(source));
            ensure!(is_one, Invalid, "%{name} is read once, but each micro-batch has its own");
            Ok(())
        };
        for task in &self.tasks {
            let checked = task.reads().try_for_each(|value| check(value, task.mesh, task.phase.repeats()));
            checked.map_err(|error| task.marker.origin.blame(error))?;
        }
        function.outputs.iter().try_for_each(|output| check(output.value, mesh_of(function.output_type(output)), false))
    }
}

/// What a task's code reads or hands on, and does not define. `is_own` tells the results of its operations.
fn inputs_of(task: &Task<'_>, function: &Function, is_own: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut inner: FxHashSet<Value> = task.accumulators.iter().map(|it| it.so_far.result()).collect();
    let mut read: IndexSet<Value, FxBuildHasher> = IndexSet::default();
    for op in &task.ops {
        for region in &op.regions {
            inner.extend(&region.params);
            region.walk(|op| inner.extend(op.results.iter().chain(op.regions.iter().flat_map(|it| &it.params))));
        }
        op.for_each_use(|value| _ = read.insert(value));
    }
    read.extend(task.outputs.iter().copied().chain(task.accumulators.iter().map(|it| it.next())));
    let is_input = |value: &Value| !is_own(value) && !inner.contains(value) && function.value(*value).literal.is_none();
    read.into_iter().filter(is_input).collect()
}

fn joins_micro_batches(op: &Op) -> Result<bool> {
    if Collective::of(op.def) != Some(Collective::AllGather) {
        return Ok(false);
    }
    let transfer = Transfer::read(&op.attrs)?.remove(0);
    Ok(transfer.mesh().time().is_some_and(|time| transfer.axes()[..] == [time]))
}
