//! Turns a fused function into the steps of a [`LoweredProgram`].

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Function, Op, Origin, Type, Value};
use irc_dialects::shape::{Constraint, Dim, Relation};
use irc_dialects::{Result, cf};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::code::{Code, GroupCode, is_group};
use super::kernel::Kernel;
use super::launch::{Buffer, InPlace, Launch, Phase, Slot, Temporary, Update};
use super::program::{
    Action, HostId, HostOperation, KernelCall, KernelCalls, KernelId, LoweredProgram, Overwrite, Register, Sequence,
    Step, WhileLoop, Word,
};
use super::{Backend, frees, overlap, state};
use crate::carried::Carried;
use crate::constants::{Constants, is_fixed};

/// Stands for the destination while a preparing call is compared with earlier ones.
const DESTINATION: Register = Register(usize::MAX);

pub fn program(function: &Function, backend: &dyn Backend) -> Result<LoweredProgram> {
    let constants = Constants::of(function);
    let code = Code::generate(function, &constants, backend)?;
    let mut sequencer = Sequencer {
        function,
        constants: &constants,
        carried: Carried::among(function, &function.ops),
        code: &code,
        types: Vec::new(),
        is_constant: Vec::new(),
        state: FxHashSet::default(),
        registers: vec![None; function.values().len()],
        setup: Sequence::default(),
        prepared: FxHashMap::default(),
        successors: state::successors(function),
        hosts: 0,
        kernels: IndexSet::default(),
        kernel_ids: FxHashMap::default(),
    };
    let mut arguments = Vec::new();
    for param in function.params() {
        let register = sequencer.define(param.value);
        if param.weight.is_some() { sequencer.setup.params.push(register) } else { arguments.push(register) }
    }
    let outputs: Vec<Value> = function.outputs().iter().map(|output| output.value).collect();
    let main = sequencer.sequence(arguments, &function.ops, &outputs);
    let Sequencer { types, mut setup, kernels, registers, state, .. } = sequencer;
    let mut values = vec![None; types.len()];
    for (value, register) in function.all_values().zip(registers) {
        if let Some(register) = register {
            values[register.index()] = Some(value);
        }
    }
    setup.results = main.borrowed().into_iter().collect();
    frees::plan_setup(&mut setup);
    let mut program = LoweredProgram {
        hosts: HostOperation::all(function)?,
        kernels: kernels.into_iter().cloned().collect(),
        types,
        values,
        setup,
        main,
    };
    overlap::plan(&mut program, function, &|register| state.contains(&register));
    frees::plan_main(&mut program.main);
    Ok(program)
}

struct Sequencer<'a> {
    function: &'a Function,
    constants: &'a Constants,
    carried: Carried,
    code: &'a Code,
    types: Vec<Type>,
    /// For each register, whether `setup` fills it.
    is_constant: Vec<bool>,
    /// The registers that are best updated in place.
    state: FxHashSet<Register>,
    /// By value.
    registers: Vec<Option<Register>>,
    setup: Sequence,
    /// The weights that have been packed, by the call that packs them.
    prepared: FxHashMap<KernelCall, Register>,
    successors: FxHashMap<Value, Value>,
    /// How many host operations have been met.
    hosts: usize,
    kernels: IndexSet<&'a Kernel, FxBuildHasher>,
    /// By address, which saves hashing the kernel of each equal layer.
    kernel_ids: FxHashMap<*const Kernel, KernelId>,
}

/// A sequence under construction.
#[derive(Default)]
struct Body {
    steps: Vec<Step>,
    checked: FxHashSet<(Dim, Relation, Dim)>,
}

fn launch_step(calls: KernelCalls, defines: Vec<Register>, origin: &Origin) -> Step {
    let touched = calls.calls.iter().flat_map(KernelCall::registers);
    let reads: IndexSet<Register, FxBuildHasher> = touched.filter(|register| !defines.contains(register)).collect();
    Step::new(Action::Launch(Box::new(calls)), reads.into_iter().collect(), defines, origin)
}

impl<'a> Sequencer<'a> {
    /// Its frees are still to be planned.
    fn sequence(&mut self, params: Vec<Register>, ops: &[Op], results: &[Value]) -> Sequence {
        let mut body = Body::default();
        for op in ops {
            if self.code.covers(op) {
                // An operation that is no group keeps its number among the host's.
                self.hosts += usize::from(!is_group(op));
                self.group(&mut body, op);
            } else {
                self.host(&mut body, op);
            }
        }
        let origin = Origin { operation: "return", value: "".into(), offset: None };
        let results = results.iter().map(|&result| self.read(&mut body, result, &origin)).collect();
        state::update_last(&mut body.steps, |register| self.state.contains(&register));
        Sequence { params, steps: body.steps, results, frees_at_end: Vec::new() }
    }

    fn new_register(&mut self, ty: Type, is_constant: bool) -> Register {
        self.types.push(ty);
        self.is_constant.push(is_constant);
        Register(self.types.len() - 1)
    }

    fn define(&mut self, value: Value) -> Register {
        let register = self.new_register(self.function.ty(value).with_dist(None), self.constants.contains(value));
        self.registers[value.index()] = Some(register);
        if self.successors.contains_key(&value) || self.carried.contains(value) {
            self.state.insert(register);
        }
        register
    }

    fn read(&mut self, body: &mut Body, value: Value, origin: &Origin) -> Register {
        let Some(number) = self.function.value(value).literal else {
            return self.registers[value.index()].expect("a value is defined before it is used");
        };
        let register = self.define(value);
        self.push(body, Step::new(Action::Literal(number), Vec::new(), vec![register], origin), &[]);
        register
    }

    fn push(&mut self, body: &mut Body, mut step: Step, requires: &[Constraint]) {
        if step.defines.first().is_some_and(|&register| self.is_constant[register.index()]) {
            step.requires = requires.to_vec();
            // These steps may run out of order, so none is sure to be the last to read a weight.
            if let Action::Launch(launch) = &mut step.action {
                launch.overwrites.clear();
            }
            self.setup.steps.push(step);
        } else {
            let is_new = |need: &&Constraint| body.checked.insert((need.left, need.relation, need.right));
            step.requires = requires.iter().filter(is_new).cloned().collect();
            body.steps.push(step);
        }
    }

    fn group(&mut self, body: &mut Body, op: &Op) {
        let code = self.code.of(op);
        let defines = op.results.iter().map(|&result| self.define(result)).collect();
        let step = match (self.carried.appended_pieces(self.function, op), &code.launch) {
            (Some(pieces), _) => {
                let reads = pieces.into_iter().map(|piece| self.read(body, piece, op.origin())).collect();
                Step::new(Action::Append, reads, defines, op.origin())
            }
            (None, Some(launch)) => {
                self.rehearse_updates(body, op, code, launch);
                self.launch(body, op, code, launch, defines)
            }
            (None, None) => {
                Step::new(Action::Alias, vec![self.read(body, op.operands[0], op.origin())], defines, op.origin())
            }
        };
        self.push(body, step, &code.requires);
    }

    /// A scatter can fail on an index, which must leave the state as it was.
    fn rehearse_updates(&mut self, body: &mut Body, op: &Op, code: &GroupCode, launch: &'a Launch) {
        for Update { pair, rehearsal, .. } in &launch.updates {
            if self.successors.get(&op.operands[pair.input]) == Some(&op.results[pair.output]) {
                let step = self.launch(body, op, code, rehearsal, Vec::new());
                self.push(body, step, &code.requires);
            }
        }
    }

    fn launch(
        &mut self,
        body: &mut Body,
        op: &Op,
        code: &GroupCode,
        launch: &'a Launch,
        mut defines: Vec<Register>,
    ) -> Step {
        let mut places: FxHashMap<Buffer, Register> =
            defines.iter().enumerate().map(|(number, &register)| (Buffer::Output(number), register)).collect();
        let temporary_type = |number: usize| {
            let Temporary { element, length } = launch.temporaries[number];
            Type::new(element, [length])
        };
        let mut calls = Vec::new();
        for (position, phase) in launch.phases.iter().enumerate() {
            let kernel = self.kernel_id(&phase.kernel);
            for slot in &phase.frame {
                if let Slot::Buffer(input @ Buffer::Input(number)) = *slot {
                    places.entry(input).or_insert_with(|| self.read(body, op.operands[number], op.origin()));
                }
            }
            if let Some(buffer @ Buffer::Temporary(number)) = phase.prepares
                && is_fixed(self.function, launch.temporaries[number].length)
                && self.is_same_every_run(phase, &places)
            {
                let call = call(phase, kernel, |used| if used == buffer { DESTINATION } else { places[&used] });
                places.insert(buffer, self.prepare(call, temporary_type(number), op.origin()));
                continue;
            }
            let call = call(phase, kernel, |buffer| {
                *places.entry(buffer).or_insert_with(|| {
                    let Buffer::Temporary(number) = buffer else { unreachable!("inputs and outputs have places") };
                    defines.push(self.new_register(temporary_type(number), false));
                    defines[defines.len() - 1]
                })
            });
            let update = launch.updates.iter().find(|update| update.copy.contains(&position));
            let copies = update.and_then(|update| places.get(&Buffer::Input(update.pair.input)).copied());
            calls.push(KernelCall { copies, ..call });
        }
        let in_registers = |pair: InPlace| {
            Some(Overwrite { output: defines[pair.output], input: *places.get(&Buffer::Input(pair.input))? })
        };
        let overwrites = self.in_place(op, launch).into_iter().filter_map(in_registers).collect();
        launch_step(KernelCalls { calls, overwrites, sources: sources(op), flops: code.flops }, defines, op.origin())
    }

    /// Those of the launch's pairs that suit this operation, the best first. State goes only to its own next value.
    fn in_place(&self, op: &Op, launch: &Launch) -> Vec<InPlace> {
        let successor = |pair: &InPlace| self.successors.get(&op.operands[pair.input]);
        let is_passed_once = |value: Value| op.operands.iter().filter(|&&operand| operand == value).count() == 1;
        let mut pairs = launch.in_place.clone();
        pairs.extend(launch.updates.iter().map(|update| update.pair));
        pairs.retain(|pair| {
            is_passed_once(op.operands[pair.input])
                && successor(pair).is_none_or(|&next| next == op.results[pair.output])
        });
        pairs.sort_by_key(|pair| successor(pair).is_none());
        pairs
    }

    fn kernel_id(&mut self, kernel: &'a Kernel) -> KernelId {
        *self.kernel_ids.entry(kernel).or_insert_with(|| KernelId(self.kernels.insert_full(kernel).0))
    }

    fn is_same_every_run(&self, phase: &Phase, places: &FxHashMap<Buffer, Register>) -> bool {
        let is_constant = |slot: &Slot| match *slot {
            Slot::Buffer(buffer) if phase.prepares == Some(buffer) => true,
            Slot::Buffer(buffer) => places.get(&buffer).is_some_and(|&register| self.is_constant[register.index()]),
            Slot::Size(size) => is_fixed(self.function, size),
        };
        let sizes = [phase.tasks, phase.work, phase.scratch_bytes];
        phase.faults.is_empty()
            && sizes.into_iter().all(|size| is_fixed(self.function, size))
            && phase.frame.iter().all(is_constant)
    }

    /// The register that `call` fills at load.
    fn prepare(&mut self, mut call: KernelCall, ty: Type, origin: &Origin) -> Register {
        if let Some(&register) = self.prepared.get(&call) {
            return register;
        }
        let register = self.new_register(ty, true);
        self.prepared.insert(call.clone(), register);
        let destinations = call.frame.iter_mut().filter(|word| **word == Word::Address(DESTINATION));
        destinations.for_each(|word| *word = Word::Address(register));
        let sources = vec![origin.operation.into()];
        let calls = KernelCalls { calls: vec![call], overwrites: Vec::new(), sources, flops: Dim::ZERO };
        self.setup.steps.push(launch_step(calls, vec![register], origin));
        register
    }

    fn host(&mut self, body: &mut Body, op: &Op) {
        let host = HostId(self.hosts);
        self.hosts += 1;
        let mut reads: Vec<Register> =
            op.operands.iter().map(|&operand| self.read(body, operand, op.origin())).collect();
        let action = if op.def == &cf::IF {
            let branches = [self.region(&op.regions()[0]), self.region(&op.regions()[1])];
            reads.extend(branches[0].borrowed().union(&branches[1].borrowed()));
            Action::If(host, Box::new(branches))
        } else if op.def == &cf::WHILE {
            let body = self.region(&op.regions()[0]);
            reads.extend(body.borrowed());
            Action::While(host, Box::new(WhileLoop { body, frees_on_entry: Vec::new() }))
        } else {
            Action::Host(host)
        };
        let defines = op.results.iter().map(|&result| self.define(result)).collect();
        self.push(body, Step::new(action, reads, defines, op.origin()), &[]);
    }

    fn region(&mut self, region: &Block) -> Sequence {
        let params = region.params.iter().map(|&param| self.define(param)).collect();
        self.sequence(params, &region.ops, &region.results)
    }
}

fn call(phase: &Phase, kernel: KernelId, mut place: impl FnMut(Buffer) -> Register) -> KernelCall {
    let word = |slot: &Slot| match *slot {
        Slot::Buffer(buffer) => Word::Address(place(buffer)),
        Slot::Size(size) => Word::Size(size),
    };
    let Phase { tasks, work, scratch_bytes, joins_previous, .. } = *phase;
    KernelCall {
        kernel,
        frame: phase.frame.iter().map(word).collect(),
        tasks,
        work,
        scratch_bytes,
        joins_previous,
        copies: None,
        faults: phase.faults.clone(),
    }
}

/// The operations of the user's program that a group computes, each kind once.
fn sources(group: &Op) -> Vec<String> {
    let ops = group.regions().first().map_or(std::slice::from_ref(group), |body| &body.ops);
    ops.iter().map(|op| op.origin().operation).collect::<IndexSet<_>>().into_iter().map(String::from).collect()
}
