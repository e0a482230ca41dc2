//! Goes through the steps of a lowered program as the runtime does, with sizes in place of arrays.

use std::sync::Arc;

use irc_dialects::dist::staged::Staged;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Typical;
use irc_dialects::{Result, cf};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::{BufferId, Ledger, MemoryKind, Profile, Since};
use crate::lower::cuda::Gpu;
use crate::lower::program::{Action, LoweredProgram, Register, Sequence, Step, WhileLoop};
use crate::lower::{self, Backend, Cpu, Target};

/// Kernels' temporaries depend a little on the machine, and a figure should not.
const TARGET: Target = Target { cpu: Cpu::Avx512, threads: 2, streams: true };
/// A loop's second turn holds both the values that entered it and those of the first turn. Loops nested deeper than
/// this take one turn, since each level doubles the time.
const DEEPEST_SECOND_TURN: usize = 3;

/// The sizes at which memory is counted, and the device whose kernels take it.
#[derive(Clone, Copy)]
pub struct Gauge<'a> {
    pub typical: &'a Typical,
    pub is_for_gpu: bool,
}

impl Profile {
    /// After `fusion`, what a run takes. Before it, each operation counts as a kernel that writes new memory.
    pub fn of(function: &Function, gauge: Gauge<'_>) -> Result<Self> {
        if function.is_staged() {
            return super::staged::profile(&Staged::read(function)?, gauge);
        }
        let (mut ledger, kinds) = (Ledger::new(gauge.typical), MemoryKind::of_values(function));
        if crate::fusion::is_complete(function) {
            let backend: &dyn Backend = if gauge.is_for_gpu { &Gpu::default() } else { &TARGET };
            let program = &lower::program(function, backend)?;
            let registers = vec![None; program.types.len()];
            Replay { function, program, kinds, ledger: &mut ledger, registers, depth: 0 }.run();
        } else {
            let mut unfused = Unfused { function, kinds, ledger: &mut ledger };
            for param in function.params() {
                unfused.ledger.since = if param.weight.is_some() { Since::Loading } else { Since::Call };
                unfused.allocate(param.value);
            }
            unfused.ledger.since = Since::Step;
            unfused.block(&function.ops, function.outputs().iter().map(|output| output.value).collect());
        }
        Ok(ledger.finish())
    }
}

struct Replay<'a, 'l> {
    function: &'a Function,
    program: &'a LoweredProgram,
    kinds: FxHashMap<Value, MemoryKind>,
    ledger: &'a mut Ledger<'l>,
    registers: Vec<Option<BufferId>>,
    /// How many loops are open.
    depth: usize,
}

impl Replay<'_, '_> {
    fn run(&mut self) {
        let LoweredProgram { setup, main, .. } = self.program;
        self.load(setup);
        self.ledger.since = Since::Call;
        let replaced: FxHashSet<Value> =
            self.function.replaced_arguments().into_iter().map(|(argument, _)| argument).collect();
        for (&register, param) in main.params.iter().zip(self.function.arguments()) {
            let buffer = self.allocate(register, &Arc::from(""), MemoryKind::Inputs);
            // The caller keeps its arguments, but hands over the state.
            if !replaced.contains(&param.value) {
                self.ledger.share(buffer);
            }
        }
        self.ledger.since = Since::Step;
        self.steps(&main.steps);
    }

    /// Holds what stays of the weights, and of all that is made from them when they are loaded.
    fn load(&mut self, setup: &Sequence) {
        let mut sources: FxHashMap<Register, Register> = FxHashMap::default();
        let mut names: FxHashMap<Register, &Arc<str>> = FxHashMap::default();
        for step in &setup.steps {
            let first_read = step.reads.first().map(|read| sources.get(read).copied().unwrap_or(*read));
            if let (Action::Alias, Some(source)) = (&step.action, first_read) {
                sources.insert(step.defines[0], source);
            }
            let name = first_read.and_then(|read| self.program.values[read.index()]);
            let name = name.map_or(&step.origin.value, |value| &self.function.value(value).name);
            names.extend(step.defines.iter().map(|&register| (register, name)));
        }
        for register in &setup.results {
            let source = *sources.get(register).unwrap_or(register);
            let name = names.get(&source).map_or_else(|| Arc::from(""), |&name| name.clone());
            let buffer = self.registers[source.index()];
            let buffer = buffer.unwrap_or_else(|| self.allocate(source, &name, MemoryKind::Weights));
            self.registers[register.index()] = Some(self.ledger.share(buffer));
        }
    }

    /// The name and kind of a register's value, or those given for a temporary.
    fn described(&self, register: Register, name: &Arc<str>, kind: MemoryKind) -> (Arc<str>, MemoryKind) {
        let Some(value) = self.program.values[register.index()] else { return (name.clone(), kind) };
        (self.function.value(value).name.clone(), self.kinds.get(&value).copied().unwrap_or(kind))
    }

    fn allocate(&mut self, register: Register, name: &Arc<str>, kind: MemoryKind) -> BufferId {
        let (name, kind) = self.described(register, name, kind);
        let buffer = self.ledger.allocate(&name, kind, self.program.ty(register).bytes());
        *self.registers[register.index()].insert(buffer)
    }

    fn share(&mut self, registers: &[Register]) -> Vec<Option<BufferId>> {
        let shared = |register: &Register| self.registers[register.index()].map(|buffer| self.ledger.share(buffer));
        registers.iter().map(shared).collect()
    }

    fn fill(&mut self, registers: &[Register], buffers: Vec<Option<BufferId>>) {
        self.free(registers);
        registers.iter().zip(buffers).for_each(|(register, buffer)| self.registers[register.index()] = buffer);
    }

    fn free(&mut self, registers: &[Register]) {
        for register in registers {
            self.registers[register.index()].take().into_iter().for_each(|buffer| self.ledger.release(buffer));
        }
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match &step.action {
                Action::Alias => {
                    let source = self.share(&step.reads);
                    self.fill(&step.defines, source);
                }
                Action::If(_, branches) => self.branch(step, branches),
                Action::While(host, repetition) => self.repeat(step, self.program.host(*host).operands, repetition),
                Action::Wait => {}
                _ => self.compute(step),
            }
            self.free(&step.frees);
        }
    }

    fn compute(&mut self, step: &Step) {
        let overwrites = if let Action::Launch(launch) = &step.action { &launch.overwrites[..] } else { &[] };
        for &register in &step.defines {
            let is_writable =
                |input: &Register| self.registers[input.index()].is_some_and(|it| self.ledger.has_one_holder(it));
            let input =
                overwrites.iter().filter(|pair| pair.output == register).map(|pair| pair.input).find(is_writable);
            match input.and_then(|input| self.registers[input.index()].take()) {
                Some(buffer) => {
                    let (name, kind) = self.described(register, &step.origin.value, MemoryKind::Activations);
                    self.registers[register.index()] = Some(self.ledger.write_over(buffer, &name, kind));
                }
                None => _ = self.allocate(register, &step.origin.value, MemoryKind::Activations),
            }
        }
        let first = step.defines.first().and_then(|first| self.program.values[first.index()]);
        self.ledger.step(first.map_or(&step.origin.value, |value| &self.function.value(value).name));
    }

    fn region(&mut self, region: &Sequence) -> Vec<Option<BufferId>> {
        self.steps(&region.steps);
        let results = self.share(&region.results);
        self.free(&region.frees_at_end);
        results
    }

    /// Takes both branches, one after the other, from the same start.
    fn branch(&mut self, step: &Step, [then, otherwise]: &[Sequence; 2]) {
        let inherited = self.share(&step.frees);
        self.region(then).into_iter().flatten().for_each(|buffer| self.ledger.release(buffer));
        self.fill(&step.frees, inherited);
        let results = self.region(otherwise);
        self.fill(&step.defines, results);
    }

    fn repeat(&mut self, step: &Step, operands: usize, repetition: &WhileLoop) {
        let mut carried = self.share(&step.reads[1..operands]);
        self.free(&repetition.frees_on_entry);
        self.depth += 1;
        for _ in 0..if self.depth <= DEEPEST_SECOND_TURN { 2 } else { 1 } {
            self.fill(&repetition.body.params, carried);
            carried = self.region(&repetition.body);
            carried.remove(0).into_iter().for_each(|condition| self.ledger.release(condition));
        }
        self.depth -= 1;
        self.fill(&step.defines, carried);
    }
}

struct Unfused<'a, 'l> {
    function: &'a Function,
    kinds: FxHashMap<Value, MemoryKind>,
    ledger: &'a mut Ledger<'l>,
}

impl Unfused<'_, '_> {
    fn allocate(&mut self, value: Value) -> BufferId {
        let (data, kind) = (self.function.value(value), self.kinds.get(&value).copied());
        self.ledger.allocate(&data.name, kind.unwrap_or(MemoryKind::Activations), data.ty.bytes())
    }

    /// Gives the buffers of the `results` that the operations define.
    fn block(&mut self, ops: &[Op], results: FxHashSet<Value>) -> Vec<BufferId> {
        let mut last_uses = FxHashMap::default();
        for (at, op) in ops.iter().enumerate() {
            op.for_each_use(|value| _ = last_uses.insert(value, at));
        }
        let (mut dying, mut returned) = (vec![Vec::new(); ops.len()], Vec::new());
        for (at, op) in ops.iter().enumerate() {
            for region in op.regions().iter().filter(|_| cf::is_control_flow(op.def)) {
                let mut held: Vec<BufferId> = region.params.iter().map(|&param| self.allocate(param)).collect();
                held.extend(self.block(&region.ops, region.results.iter().copied().collect()));
                held.into_iter().for_each(|buffer| self.ledger.release(buffer));
            }
            for &result in &op.results {
                let last = last_uses.get(&result).copied().unwrap_or(at);
                let list = if results.contains(&result) { &mut returned } else { &mut dying[last] };
                list.push(self.allocate(result));
            }
            op.results.first().into_iter().for_each(|&first| self.ledger.step(&self.function.value(first).name));
            std::mem::take(&mut dying[at]).into_iter().for_each(|buffer| self.ledger.release(buffer));
        }
        returned
    }
}
