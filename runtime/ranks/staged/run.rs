//! One rank's run of its script.

use irc_dialects::dist::staged::Event;
use irc_dialects::dist::{self, Communicator, Transfer};
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Value;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, error};
use rustc_hash::FxHashMap;

use super::micro_batch::InMicroBatch;
use super::script::{LoadedTask, Route, Script, Supplier, Way};
use crate::engine::Instance;

/// What a rank holds while it goes through its script.
struct Run<'a> {
    script: &'a Script,
    link: &'a dyn Communicator,
    arguments: &'a mut [Option<Tensor>],
    /// By value and micro-batch, with how often each is still to be read. The last reader gets it to itself.
    held: FxHashMap<(Value, usize), (Tensor, usize)>,
    /// By total, what has been accumulated so far.
    so_far: FxHashMap<Value, Tensor>,
    /// By joined value, its blocks so far.
    blocks: FxHashMap<Value, Vec<Tensor>>,
}

impl Instance for Script {
    fn run(
        &self,
        bindings: &Bindings,
        arguments: &mut [Option<Tensor>],
        link: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        let (held, so_far, blocks) = Default::default();
        let mut run = Run { script: self, link, arguments, held, so_far, blocks };
        self.events.iter().try_for_each(|&event| run.perform(event, bindings.clone()))?;
        let result = |&(value, element)| match value {
            Some(value) => run.read(value, 0, bindings),
            None => Tensor::from_bytes(element, &[0], Vec::new()),
        };
        self.outputs.iter().map(result).collect()
    }
}

impl Run<'_> {
    fn perform(&mut self, Event { task, micro_batch }: Event, mut bindings: Bindings) -> Result<()> {
        let (task, mesh) = (&self.script.tasks[&task], self.script.mesh);
        if let Some(time) = mesh.time() {
            bindings.set_coord(mesh.coord_name(time), micro_batch as i64);
        }
        for &(symbol, size) in &task.binds {
            bindings.set_symbol(symbol, self.read(size, micro_batch, &bindings)?.to_i64()[0]);
        }
        let mut operands = Vec::new();
        for &argument in &task.arguments {
            operands.push(Some(self.read(argument, micro_batch, &bindings)?));
        }
        for (start, total) in &task.accumulators {
            let so_far = self.so_far.remove(total).map_or_else(|| self.read(*start, micro_batch, &bindings), Ok);
            operands.push(Some(so_far?));
        }
        let mut outputs = self.run_code(task, micro_batch, &bindings, operands)?;

        let is_last = !task.repeats || micro_batch + 1 == self.script.micro_batches;
        for (&(_, total), next) in task.accumulators.iter().zip(outputs.split_off(task.outputs.len())) {
            if is_last { self.hold(total, 0, next) } else { _ = self.so_far.insert(total, next) }
        }
        let output =
            |value: Value| &outputs[task.outputs.iter().position(|&own| own == value).expect("it is an output")];
        for (value, way) in &task.sends {
            self.send(output(*value), way, micro_batch, &bindings).map_err(|error| task.origin.blame(error))?;
        }
        for join in &task.joins {
            self.blocks.entry(join.whole).or_default().push(output(join.block).clone());
            if is_last && let Some(blocks) = self.blocks.remove(&join.whole) {
                let bindings = with_sizes_of(&join.transfer, &blocks[0], &bindings);
                let whole = dist::join_micro_batches(&join.transfer, blocks, &bindings, self.link.rank())?;
                self.hold(join.whole, 0, whole);
            }
        }
        task.outputs.iter().zip(outputs).for_each(|(&value, tensor)| self.hold(value, micro_batch, tensor));
        Ok(())
    }

    /// The caller's arguments that are read for the last time are lent, so that the code may write over them.
    fn run_code(
        &mut self,
        task: &LoadedTask,
        micro_batch: usize,
        bindings: &Bindings,
        mut operands: Vec<Option<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let mut lent = Vec::new();
        for (operand, value) in task.arguments.iter().enumerate() {
            if let Supplier::Argument(position) = self.script.supplies[value].from
                && !self.held.contains_key(&(*value, 0))
            {
                self.arguments[position] = None;
                lent.push((position, operand));
            }
        }
        let link = InMicroBatch::new(self.link, self.script.mesh, micro_batch);
        let outputs = task.instance.run(bindings, &mut operands, &link);
        lent.into_iter().for_each(|(position, operand)| self.arguments[position] = operands[operand].take());
        outputs
    }

    fn hold(&mut self, value: Value, micro_batch: usize, tensor: Tensor) {
        // What a task only hands on, it has not made.
        if let Some(supply) = self.script.supplies.get(&value).filter(|it| matches!(it.from, Supplier::OwnTask)) {
            self.held.insert((value, if supply.repeats { micro_batch } else { 0 }), (tensor, supply.reads));
        }
    }

    fn read(&mut self, value: Value, micro_batch: usize, bindings: &Bindings) -> Result<Tensor> {
        let supply = &self.script.supplies[&value];
        let micro_batch = if supply.repeats { micro_batch } else { 0 };
        let missing = || error!(Internal, "a task reads a value that its rank does not hold");
        let (tensor, reads) = match (self.held.remove(&(value, micro_batch)), &supply.from) {
            (Some(held), _) => held,
            (None, Supplier::Argument(position)) => {
                (self.arguments[*position].clone().ok_or_else(missing)?, supply.reads)
            }
            (None, Supplier::Weight(weight)) => (weight.clone(), supply.reads),
            (None, Supplier::OwnTask) => return Err(missing()),
            (None, Supplier::Send(way, element)) => {
                let tag = tag(way, micro_batch);
                let arrived = match &way.route {
                    Route::Opposite(sender) => self.link.receive(*sender, tag, *element),
                    Route::Reshard(transfer) => dist::receive_block(transfer, bindings, self.link, tag),
                };
                (arrived?, supply.reads)
            }
        };
        if reads > 1 {
            self.held.insert((value, micro_batch), (tensor.clone(), reads - 1));
        }
        Ok(tensor)
    }

    fn send(&self, block: &Tensor, way: &Way, micro_batch: usize, bindings: &Bindings) -> Result<()> {
        match &way.route {
            Route::Opposite(receiver) => self.link.send(*receiver, tag(way, micro_batch), block),
            Route::Reshard(transfer) => {
                let bindings = with_sizes_of(transfer, block, bindings);
                dist::send_block(transfer, block, &bindings, (self.link, self.script.world), tag(way, micro_batch))
            }
        }
    }
}

fn tag(way: &Way, micro_batch: usize) -> u64 {
    (way.number as u64) << 32 | micro_batch as u64
}

/// The bindings with the sizes that a task has found in its data, as a block shows them. No axis cuts such a dim.
fn with_sizes_of(transfer: &Transfer, block: &Tensor, bindings: &Bindings) -> Bindings {
    let mut bindings = bindings.clone();
    for (dim, &size) in transfer.to.shape.iter().zip(block.shape()) {
        if let Some(symbol) = dim.as_symbol().filter(|&symbol| bindings.symbol(symbol).is_none()) {
            bindings.set_symbol(symbol, size as i64);
        }
    }
    bindings
}
