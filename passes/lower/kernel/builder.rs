//! Scopes, value numbering, hoisting and the removal of dead code.

use std::cell::RefCell;

use indexmap::IndexSet;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;
use rustc_hash::FxHashMap;

use super::{Block, Code, Instruction, Kernel, Parameter, Statement, Ty, Val};
use crate::lower::launch::{Fault, Phase, Slot};
use crate::lower::target::Target;

/// Builds one [`Phase`].
///
/// Its methods take `&self`, so that calls nest. A scalar mixes with a vector, and a Rust number takes the type of the
/// value beside it. Arithmetic is emitted once, outside every loop that it does not depend on; it never leaves a branch.
pub struct Builder {
    pub target: Target,
    pub(super) state: RefCell<State>,
}

pub(super) struct State {
    pub instructions: Vec<Instruction>,
    /// The scope in which each value is defined.
    homes: Vec<Home>,
    pub scopes: Vec<Scope>,
    scopes_opened: u32,
    numbered: FxHashMap<Instruction, Val>,
    pub slots: IndexSet<Slot>,
    pub scratch_bytes: Dim,
    pub faults: IndexSet<Fault>,
    /// The value that each loop variable was last given.
    pub indices: FxHashMap<u32, Val>,
}

#[derive(Clone, Copy)]
struct Home {
    depth: usize,
    scope: u32,
}

pub(super) struct Scope {
    id: u32,
    pub block: Block,
    /// The least depth that code may be hoisted to: that of the innermost branch.
    floor: usize,
    /// What the statement under construction takes: a loop's operands, or a branch's condition.
    pub operands: Vec<Val>,
    /// In an `else`, the branch before it.
    pub first_branch: Option<Block>,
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

impl State {
    pub fn open(&mut self, is_branch: bool, operands: Vec<Val>) {
        let floor = self.scopes.last().filter(|_| !is_branch).map_or(self.scopes.len(), |outer| outer.floor);
        self.scopes_opened += 1;
        self.scopes.push(Scope {
            id: self.scopes_opened,
            block: Block::default(),
            floor,
            operands,
            first_branch: None,
        });
    }

    pub fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the kernel's own scope stays open")
    }

    /// A value that a loop or a branch defines in the innermost scope.
    pub fn bound(&mut self, ty: Ty) -> Val {
        self.define(Instruction { code: Code::Bound, operands: Default::default(), ty }, self.scopes.len() - 1)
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

impl Builder {
    pub fn new(target: Target) -> Builder {
        let mut state = State {
            instructions: Vec::new(),
            homes: Vec::new(),
            scopes: Vec::new(),
            scopes_opened: 0,
            numbered: FxHashMap::default(),
            slots: IndexSet::new(),
            scratch_bytes: Dim::ZERO,
            faults: IndexSet::new(),
            indices: FxHashMap::default(),
        };
        state.open(true, Vec::new());
        Builder { target, state: RefCell::new(state) }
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
        let mut state = self.state.into_inner();
        let mut body = state.scopes.pop().expect("the kernel's own scope stays open").block;
        assert!(state.scopes.is_empty(), "a loop or a branch was left open");
        let mut live = vec![false; state.instructions.len()];
        drop_dead_code(&mut body, &state.instructions, &mut live);

        let mut frame = Vec::new();
        for (instruction, _) in state.instructions.iter_mut().zip(&live).filter(|(_, live)| **live) {
            if let Code::Slot(slot) = &mut instruction.code {
                frame.push(state.slots[*slot]);
                *slot = frame.len() - 1;
            }
        }
        Phase {
            kernel: Kernel {
                parameters: vec![Ty::ADDRESS, Ty::INDEX, Ty::INDEX, Ty::ADDRESS, Ty::ADDRESS],
                instructions: state.instructions,
                body,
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
        self.emit(Code::Parameter(parameter as usize), &[], ty, Placement::Entry)
    }

    pub(super) fn slot(&self, slot: Slot, ty: Ty) -> Val {
        let (number, _) = self.state.borrow_mut().slots.insert_full(slot);
        self.emit(Code::Slot(number), &[self.parameter(Parameter::Frame, Ty::ADDRESS)], ty, Placement::Entry)
    }

    pub(super) fn pure(&self, code: Code, operands: &[Val], ty: Ty) -> Val {
        self.emit(code, operands, ty, Placement::Hoisted)
    }

    pub(super) fn emit(&self, code: Code, operands: &[Val], ty: Ty, placement: Placement) -> Val {
        let state = &mut *self.state.borrow_mut();
        assert!(operands.iter().all(|&operand| state.in_scope(operand)), "{code:?} uses a value from a closed scope");
        let instruction = Instruction { code, operands: operands.into(), ty };
        let is_numbered = placement != Placement::Here && !matches!(instruction.code, Code::Stack(_));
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
        state.scopes[depth].block.statements.push(Statement::Instruction(value));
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
            Code::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub(super) fn constant(&self, bits: i64, ty: Ty) -> Val {
        let bits = match ty.element {
            ElementType::I32 => (bits as i32).into(),
            ElementType::I16 => (bits as i16).into(),
            ElementType::I8 => (bits as i8).into(),
            ElementType::U8 => bits & 0xff,
            ElementType::Bool => bits & 1,
            _ => bits,
        };
        self.emit(Code::Constant(bits), &[], ty, Placement::Entry)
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
