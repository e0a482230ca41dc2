//! Turns a fused function into the steps of a [`Program`].

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::ir::{Function, Op, Origin, Type, Value};
use irc_dialects::shape::{Constraint, Dim, Relation};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::code::{Code, GroupCode, is_group};
use super::kernel::Kernel;
use super::launch::{Buffer, InPlace, Launch, Phase, Slot};
use super::program::{Action, Call, Calls, HostOperation, Program, Register, Registers, Sequence, Step, Word};
use super::{Target, state};
use crate::constants::{Constants, is_fixed};

/// Stands for the destination while a preparing call is compared with earlier ones.
const DESTINATION: Register = Register::MAX;

pub fn plan(function: &Function, target: Target) -> Result<Program> {
    let constants = Constants::of(function);
    let code = Code::generate(function, &constants, target)?;
    let mut planner = Planner {
        function,
        constants: &constants,
        code: &code,
        types: Vec::new(),
        is_constant: Vec::new(),
        registers: vec![None; function.values.len()],
        setup: Sequence::default(),
        prepared: FxHashMap::default(),
        successors: state::successors(function),
        hosts: 0,
        kernels: IndexSet::default(),
        kernel_numbers: FxHashMap::default(),
    };
    let mut main = Body::default();
    for param in &function.params {
        let register = planner.define(param.value);
        if param.weight.is_some() { &mut planner.setup } else { &mut main.sequence }.params.push(register);
    }
    let outputs: Vec<Value> = function.outputs.iter().map(|output| output.value).collect();
    let (mut main, kept) = planner.finish(main, &function.ops, &outputs);
    let arguments: FxHashSet<Register> = main.params.iter().copied().collect();
    main.steps.iter_mut().for_each(|step| step.frees.retain(|register| !arguments.contains(register)));
    let Planner { types, mut setup, kernels, .. } = planner;
    setup.results = kept;
    setup.plan_frees();
    Ok(Program {
        hosts: HostOperation::all(function)?,
        kernels: kernels.into_iter().cloned().collect(),
        types,
        setup,
        main,
    })
}

struct Planner<'a> {
    function: &'a Function,
    constants: &'a Constants,
    code: &'a Code,
    types: Vec<Type>,
    /// For each register, whether `setup` fills it.
    is_constant: Vec<bool>,
    registers: Vec<Option<Register>>,
    setup: Sequence,
    /// The weights that have been packed, by the call that packs them.
    prepared: FxHashMap<Call, Register>,
    successors: FxHashMap<Value, Value>,
    /// How many host operations have been met.
    hosts: usize,
    kernels: IndexSet<&'a Kernel, FxBuildHasher>,
    /// By address, which saves hashing the kernel of each equal layer.
    kernel_numbers: FxHashMap<*const Kernel, usize>,
}

/// A sequence under construction.
#[derive(Default)]
struct Body {
    sequence: Sequence,
    checked: FxHashSet<(Dim, Relation, Dim)>,
}

fn step(action: Action, reads: Registers, defines: Registers, origin: &Origin) -> Step {
    Step { action, requires: Vec::new(), reads, defines, frees: Registers::new(), origin: origin.clone() }
}

fn launch_step(calls: Calls, defines: Registers, origin: &Origin) -> Step {
    let touched = calls.calls.iter().flat_map(Call::registers);
    let reads: IndexSet<Register> = touched.filter(|register| !defines.contains(register)).collect();
    step(Action::Launch(Box::new(calls)), reads.into_iter().collect(), defines, origin)
}

impl<'a> Planner<'a> {
    /// Gives the sequence, and the registers that it borrows.
    fn finish(&mut self, mut body: Body, ops: &[Op], results: &[Value]) -> (Sequence, Vec<Register>) {
        for op in ops {
            if is_group(op) { self.group(&mut body, op) } else { self.host(&mut body, op) }
        }
        let origin = Origin { operation: "return", value: "".into(), offset: None };
        body.sequence.results = results.iter().map(|&result| self.read(&mut body, result, &origin)).collect();
        let state: FxHashSet<Register> =
            self.successors.keys().filter_map(|value| self.registers[value.index()]).collect();
        state::update_last(&mut body.sequence.steps, |register| state.contains(&register));
        let borrowed = body.sequence.plan_frees();
        (body.sequence, borrowed)
    }

    fn new_register(&mut self, ty: Type, is_constant: bool) -> Register {
        self.types.push(ty);
        self.is_constant.push(is_constant);
        self.types.len() - 1
    }

    fn define(&mut self, value: Value) -> Register {
        let register = self.new_register(self.function.ty(value).with_dist(None), self.constants.contains(value));
        self.registers[value.index()] = Some(register);
        register
    }

    fn read(&mut self, body: &mut Body, value: Value, origin: &Origin) -> Register {
        let Some(number) = self.function.value(value).literal else {
            return self.registers[value.index()].expect("a value is defined before it is used");
        };
        let register = self.define(value);
        self.push(body, step(Action::Literal(number), Registers::new(), vec![register], origin), &[]);
        register
    }

    fn push(&mut self, body: &mut Body, mut step: Step, requires: &[Constraint]) {
        if step.defines.first().is_some_and(|&register| self.is_constant[register]) {
            step.requires = requires.to_vec();
            // These steps may run out of order, so none is sure to be the last to read a weight.
            if let Action::Launch(launch) = &mut step.action {
                launch.in_place.clear();
            }
            self.setup.steps.push(step);
        } else {
            let is_new = |need: &&Constraint| body.checked.insert((need.left, need.relation, need.right));
            step.requires = requires.iter().filter(is_new).cloned().collect();
            body.sequence.steps.push(step);
        }
    }

    fn group(&mut self, body: &mut Body, op: &Op) {
        let code = self.code.of(op);
        let defines = op.results.iter().map(|&result| self.define(result)).collect();
        let step = match &code.launch {
            Some(launch) => self.launch(body, op, code, launch, defines),
            None => step(Action::Alias, vec![self.read(body, op.operands[0], &op.origin)], defines, &op.origin),
        };
        self.push(body, step, &code.requires);
    }

    fn launch(
        &mut self,
        body: &mut Body,
        op: &Op,
        code: &GroupCode,
        launch: &'a Launch,
        mut defines: Registers,
    ) -> Step {
        let mut places: FxHashMap<Buffer, Register> =
            defines.iter().enumerate().map(|(number, &register)| (Buffer::Output(number), register)).collect();
        let temporary_type = |number: usize| Type::new(launch.temporaries[number].0, [launch.temporaries[number].1]);
        let mut calls = Vec::new();
        for phase in &launch.phases {
            let kernel = self.kernel_number(&phase.kernel);
            for slot in &phase.frame {
                if let Slot::Buffer(input @ Buffer::Input(number)) = *slot {
                    places.entry(input).or_insert_with(|| self.read(body, op.operands[number], &op.origin));
                }
            }
            if let Some(buffer @ Buffer::Temporary(number)) = phase.prepares
                && is_fixed(launch.temporaries[number].1)
                && self.is_same_every_run(phase, &places)
            {
                let call = call(phase, kernel, |used| if used == buffer { DESTINATION } else { places[&used] });
                places.insert(buffer, self.prepare(call, temporary_type(number), &op.origin));
                continue;
            }
            calls.push(call(phase, kernel, |buffer| {
                *places.entry(buffer).or_insert_with(|| {
                    let Buffer::Temporary(number) = buffer else { unreachable!("inputs and outputs have places") };
                    defines.push(self.new_register(temporary_type(number), false));
                    defines[defines.len() - 1]
                })
            }));
        }
        let in_registers = |pair: InPlace| {
            Some(InPlace { output: defines[pair.output], input: *places.get(&Buffer::Input(pair.input))? })
        };
        let in_place = self.in_place(op, launch).into_iter().filter_map(in_registers).collect();
        launch_step(Calls { calls, in_place, sources: sources(op), flops: code.flops }, defines, &op.origin)
    }

    /// Those of the launch's pairs that suit this operation, the best first. State goes only to its own next value.
    fn in_place(&self, op: &Op, launch: &Launch) -> Vec<InPlace> {
        let successor = |pair: &InPlace| self.successors.get(&op.operands[pair.input]);
        let is_passed_once = |value: Value| op.operands.iter().filter(|&&operand| operand == value).count() == 1;
        let mut pairs = launch.in_place.clone();
        pairs.retain(|pair| {
            is_passed_once(op.operands[pair.input])
                && successor(pair).is_none_or(|&next| next == op.results[pair.output])
        });
        pairs.sort_by_key(|pair| successor(pair).is_none());
        pairs
    }

    fn kernel_number(&mut self, kernel: &'a Kernel) -> usize {
        *self.kernel_numbers.entry(kernel).or_insert_with(|| self.kernels.insert_full(kernel).0)
    }

    fn is_same_every_run(&self, phase: &Phase, places: &FxHashMap<Buffer, Register>) -> bool {
        let is_constant = |slot: &Slot| match *slot {
            Slot::Buffer(buffer) if phase.prepares == Some(buffer) => true,
            Slot::Buffer(buffer) => places.get(&buffer).is_some_and(|&register| self.is_constant[register]),
            Slot::Size(size) => is_fixed(size),
        };
        let sizes = [phase.tasks, phase.work, phase.scratch_bytes];
        phase.faults.is_empty() && sizes.into_iter().all(is_fixed) && phase.frame.iter().all(is_constant)
    }

    /// The register that `call` fills at load.
    fn prepare(&mut self, mut call: Call, ty: Type, origin: &Origin) -> Register {
        if let Some(&register) = self.prepared.get(&call) {
            return register;
        }
        let register = self.new_register(ty, true);
        self.prepared.insert(call.clone(), register);
        let destinations = call.frame.iter_mut().filter(|word| **word == Word::Address(DESTINATION));
        destinations.for_each(|word| *word = Word::Address(register));
        let sources = vec![origin.operation.into()];
        let calls = Calls { calls: vec![call], in_place: Vec::new(), sources, flops: Dim::ZERO };
        self.setup.steps.push(launch_step(calls, vec![register], origin));
        register
    }

    fn host(&mut self, body: &mut Body, op: &Op) {
        let number = self.hosts;
        self.hosts += 1;
        let mut reads: Registers = op.operands.iter().map(|&operand| self.read(body, operand, &op.origin)).collect();
        let mut borrowed = IndexSet::new();
        let mut regions = Vec::new();
        for region in &op.regions {
            let mut inner = Body::default();
            inner.sequence.params = region.params.iter().map(|&param| self.define(param)).collect();
            let (sequence, outer) = self.finish(inner, &region.ops, &region.results);
            borrowed.extend(outer);
            regions.push(sequence);
        }
        reads.extend(borrowed);
        let defines = op.results.iter().map(|&result| self.define(result)).collect();
        self.push(body, step(Action::Host(number, regions), reads, defines, &op.origin), &[]);
    }
}

fn call(phase: &Phase, kernel: usize, mut place: impl FnMut(Buffer) -> Register) -> Call {
    let word = |slot: &Slot| match *slot {
        Slot::Buffer(buffer) => Word::Address(place(buffer)),
        Slot::Size(size) => Word::Size(size),
    };
    let Phase { tasks, work, scratch_bytes, joins_previous, .. } = *phase;
    Call {
        kernel,
        frame: phase.frame.iter().map(word).collect(),
        tasks,
        work,
        scratch_bytes,
        joins_previous,
        faults: phase.faults.clone(),
    }
}

/// The operations of the user's program that a group computes, each kind once.
fn sources(group: &Op) -> Vec<String> {
    let ops = group.regions.first().map_or(std::slice::from_ref(group), |body| &body.ops);
    ops.iter().map(|op| op.origin.operation).collect::<IndexSet<_>>().into_iter().map(String::from).collect()
}
