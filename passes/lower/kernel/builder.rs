//! Scopes, value numbering, hoisting and the removal of dead code.

use std::cell::RefCell;

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Encoding};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashMap;

use super::{Block, Instruction, Kernel, Opcode, Parameter, Statement, Ty, Val};
use crate::lower::launch::{Fault, Phase, Slot};

/// All that the kernel IR asks about the machine.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Whether one instruction converts between `f16` and `f32`.
    pub converts_f16: bool,
    /// The intrinsic, if there is one, that multiplies the masked ones of 16 `f32` by powers of two.
    pub scales_by_powers: Option<&'static str>,
    /// A GPU has no C library and no masks, and it moves only aligned vectors at once.
    pub is_gpu: bool,
}

/// Builds one [`Phase`].
///
/// Its methods take `&self`, so that calls nest. A scalar mixes with a vector, and a Rust number takes the type of the
/// value beside it. Arithmetic is emitted once, outside every loop that it does not depend on; it never leaves a branch.
pub struct KernelBuilder {
    pub(super) capabilities: Capabilities,
    pub(super) state: RefCell<BuilderState>,
}

pub(super) struct BuilderState {
    pub instructions: Vec<Instruction>,
    /// The scope in which each value is defined.
    homes: Vec<Home>,
    scopes: Vec<Scope>,
    scopes_opened: u32,
    numbered: FxHashMap<Instruction, Val>,
    pub slots: IndexSet<Slot>,
    pub scratch_bytes: Dim,
    pub shared_bytes: usize,
    /// A number, and sizes that are known to be multiples of it.
    pub multiples: (usize, Vec<Dim>),
    /// The bits that a 16-bit float in a register came from, which need not be worked out again.
    pub encodings: FxHashMap<(Val, ElementType), Val>,
    pub faults: IndexSet<Fault>,
    /// The value that each loop variable was last given.
    pub indices: FxHashMap<u32, Val>,
}

/// Tells a scope from those that were open at its depth before it.
#[derive(Clone, Copy, PartialEq)]
struct ScopeId(u32);

#[derive(Clone, Copy)]
struct Home {
    depth: usize,
    scope: ScopeId,
}

pub(super) struct Scope {
    id: ScopeId,
    pub statements: Vec<Statement>,
    /// The least depth that code may be hoisted to: that of the innermost branch.
    floor: usize,
}

/// Where an instruction goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    /// At the start of the kernel, once.
    Entry,
    /// As far out as its operands allow, unless an equal one is in scope.
    Hoisted,
    /// Here, unless an equal one is in scope.
    Shared,
    Here,
}

impl BuilderState {
    pub fn open(&mut self, is_branch: bool) {
        let floor = self.scopes.last().filter(|_| !is_branch).map_or(self.scopes.len(), |outer| outer.floor);
        self.scopes_opened += 1;
        self.scopes.push(Scope { id: ScopeId(self.scopes_opened), statements: Vec::new(), floor });
    }

    pub fn close(&mut self) -> Vec<Statement> {
        self.scopes.pop().expect("a scope is open").statements
    }

    pub fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the kernel's own scope stays open")
    }

    /// A value that a loop or a branch defines in the innermost scope.
    pub fn bound(&mut self, ty: Ty) -> Val {
        self.define(Instruction { code: Opcode::Bound, operands: Default::default(), ty }, self.scopes.len() - 1)
    }

    fn define(&mut self, instruction: Instruction, depth: usize) -> Val {
        let value = Val { id: self.instructions.len() as u32, ty: instruction.ty };
        self.instructions.push(instruction);
        self.homes.push(Home { depth, scope: self.scopes[depth].id });
        value
    }

    pub fn depth(&self, value: Val) -> usize {
        self.homes[value.index()].depth
    }

    pub fn in_scope(&self, value: Val) -> bool {
        let home = self.homes[value.index()];
        self.scopes.get(home.depth).is_some_and(|scope| scope.id == home.scope)
    }
}

impl KernelBuilder {
    pub fn new(capabilities: Capabilities) -> KernelBuilder {
        let mut state = BuilderState {
            instructions: Vec::new(),
            homes: Vec::new(),
            scopes: Vec::new(),
            scopes_opened: 0,
            numbered: FxHashMap::default(),
            slots: IndexSet::new(),
            scratch_bytes: Dim::ZERO,
            shared_bytes: 0,
            multiples: (1, Vec::new()),
            encodings: FxHashMap::default(),
            faults: IndexSet::new(),
            indices: FxHashMap::default(),
        };
        state.open(true);
        KernelBuilder { capabilities, state: RefCell::new(state) }
    }

    /// The tasks that this call of the kernel is to run: the first, and one past the last. Never empty.
    pub fn task_range(&self) -> (Val, Val) {
        (self.parameter(Parameter::Begin, Ty::INDEX), self.parameter(Parameter::End, Ty::INDEX))
    }

    /// Whether `value` may be used here, which it may until the loop or branch that it ended up in is closed.
    pub fn in_scope(&self, value: Val) -> bool {
        self.state.borrow().in_scope(value)
    }

    /// See [`Phase`] for `tasks` and `work`.
    pub fn finish(self, tasks: Dim, work: Dim) -> Phase {
        self.finish_with(Vec::new(), tasks, work)
    }

    /// For a function that returns values.
    pub(super) fn finish_with(self, yields: Vec<Val>, tasks: Dim, work: Dim) -> Phase {
        let mut state = self.state.into_inner();
        let mut body = Block { statements: state.close(), yields, ..Block::default() };
        let mut live = vec![false; state.instructions.len()];
        drop_dead_code(&mut body, &state.instructions, &mut live);

        let mut frame = Vec::new();
        for (instruction, _) in state.instructions.iter_mut().zip(&live).filter(|(_, live)| **live) {
            if let Opcode::Slot(slot) = &mut instruction.code {
                frame.push(state.slots[*slot]);
                *slot = frame.len() - 1;
            }
        }
        Phase {
            kernel: Kernel {
                parameters: vec![Ty::ADDRESS, Ty::INDEX, Ty::INDEX, Ty::ADDRESS, Ty::ADDRESS],
                instructions: state.instructions,
                body,
                product: None,
            },
            frame,
            tasks,
            work,
            scratch_bytes: state.scratch_bytes,
            faults: state.faults.into_iter().collect(),
            prepares: None,
            joins_previous: false,
        }
    }

    pub(super) fn parameter(&self, parameter: Parameter, ty: Ty) -> Val {
        self.emit(Opcode::Parameter(parameter as usize), &[], ty, Placement::Entry)
    }

    pub(super) fn slot(&self, slot: Slot, ty: Ty) -> Val {
        let (number, _) = self.state.borrow_mut().slots.insert_full(slot);
        self.emit(Opcode::Slot(number), &[self.parameter(Parameter::Frame, Ty::ADDRESS)], ty, Placement::Entry)
    }

    pub(super) fn pure(&self, code: Opcode, operands: &[Val], ty: Ty) -> Val {
        self.emit(code, operands, ty, Placement::Hoisted)
    }

    pub(super) fn emit(&self, code: Opcode, operands: &[Val], ty: Ty, placement: Placement) -> Val {
        let state = &mut *self.state.borrow_mut();
        assert!(operands.iter().all(|&operand| state.in_scope(operand)), "{code:?} uses a value from a closed scope");
        let instruction = Instruction { code, operands: operands.into(), ty };
        let is_numbered = placement != Placement::Here && !matches!(instruction.code, Opcode::Stack(_));
        if is_numbered && let Some(&known) = state.numbered.get(&instruction).filter(|&&known| state.in_scope(known)) {
            return known;
        }
        let depth = match placement {
            Placement::Entry => 0,
            Placement::Hoisted => {
                let floor = state.innermost().floor;
                operands.iter().map(|&operand| state.depth(operand)).fold(floor, usize::max)
            }
            Placement::Shared | Placement::Here => state.scopes.len() - 1,
        };
        let value = state.define(instruction.clone(), depth);
        state.scopes[depth].statements.push(Statement::Instruction(value));
        if is_numbered {
            state.numbered.insert(instruction, value);
        }
        value
    }

    pub(super) fn definition(&self, value: Val) -> Instruction {
        self.state.borrow().instructions[value.index()].clone()
    }

    /// The integer or `bool` that every lane of `value` is known to hold.
    pub fn as_integer(&self, value: Val) -> Option<i64> {
        self.constant_bits(value).filter(|_| !value.element().is_float())
    }

    pub fn as_float(&self, value: Val) -> Option<f64> {
        self.constant_bits(value).filter(|_| value.element().is_float()).map(|bits| f64::from_bits(bits as u64))
    }

    pub(super) fn constant_bits(&self, value: Val) -> Option<i64> {
        match self.state.borrow().instructions[value.index()].code {
            Opcode::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub(super) fn constant(&self, bits: i64, ty: Ty) -> Val {
        let unused = 64 - 8 * ty.element.bytes();
        let bits = match ty.element.encoding() {
            Encoding::Float => bits,
            Encoding::Signed => bits << unused >> unused,
            Encoding::Unsigned => ((bits as u64) << unused >> unused) as i64,
            Encoding::Bool => bits & 1,
        };
        self.emit(Opcode::Constant(bits), &[], ty, Placement::Entry)
    }
}

fn drop_dead_code(block: &mut Block, instructions: &[Instruction], live: &mut [bool]) {
    fn mark(values: &[Val], live: &mut [bool]) {
        values.iter().for_each(|value| live[value.index()] = true);
    }
    mark(&block.yields, live);
    block.statements.reverse();
    block.statements.retain_mut(|statement| match statement {
        Statement::Instruction(value) => {
            let is_needed = live[value.index()] || value.ty == Ty::NOTHING;
            if is_needed {
                mark(&instructions[value.index()].operands, live);
            }
            is_needed
        }
        Statement::For { operands, body, .. } => {
            drop_dead_code(body, instructions, live);
            mark(operands, live);
            true
        }
        Statement::If { condition, branches, .. } => {
            branches.iter_mut().for_each(|branch| drop_dead_code(branch, instructions, live));
            mark(&[*condition], live);
            true
        }
    });
    block.statements.reverse();
}
