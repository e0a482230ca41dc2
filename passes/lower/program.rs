//! A lowered program: the kernels, and the steps in which one rank calls them.

use std::sync::Arc;

use irc_dialects::Name;
use irc_dialects::ir::{Attrs, Evaluate, Origin, Scalar, Type};
use irc_dialects::shape::{Constraint, Dim};
use smallvec::SmallVec;

use super::Target;
use super::kernel::Kernel;

/// A place for one tensor. It holds a value of the function, or a temporary.
pub type Register = usize;
pub type Registers = SmallVec<[Register; 4]>;

pub struct Program {
    pub target: Target,
    /// No two are equal.
    pub kernels: Vec<Kernel>,
    /// The type of each register.
    pub types: Vec<Type>,
    /// Runs once. It takes the weights, and its results are the registers that stay filled for `main`.
    pub setup: Sequence,
    /// Takes the arguments and gives the outputs.
    pub main: Sequence,
}

#[derive(Default)]
pub struct Sequence {
    pub params: Vec<Register>,
    pub steps: Vec<Step>,
    pub results: Vec<Register>,
}

pub struct Step {
    pub action: Action,
    /// What must hold of the sizes, and no earlier step has checked.
    pub requires: Vec<Constraint>,
    pub reads: Registers,
    pub defines: Registers,
    /// The registers that no later step needs.
    pub frees: Registers,
    pub origin: Origin,
}

pub enum Action {
    /// Allocates what the step defines, and calls kernels.
    Launch(Box<Calls>),
    /// The same bytes in another shape.
    Alias,
    Literal(Scalar),
    /// An operation that is no loop nest, such as a collective or a branch.
    Host(Box<HostCall>),
}

pub struct Calls {
    pub calls: Vec<Call>,
    /// The operations of the user's program that the kernels compute.
    pub sources: Vec<Arc<str>>,
    /// The floating-point operations of its contractions.
    pub flops: Dim,
}

/// A [`Phase`](super::launch::Phase) whose buffers are registers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// An index into [`Program::kernels`].
    pub kernel: usize,
    pub frame: Vec<Word>,
    pub tasks: Dim,
    pub work: Dim,
    pub scratch_bytes: Dim,
    pub faults: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Word {
    Address(Register),
    Size(Dim),
}

pub struct HostCall {
    pub name: &'static str,
    pub evaluate: Evaluate,
    /// The first so many of the step's reads are operands; its regions read the rest.
    pub operands: usize,
    pub attrs: Attrs,
    pub result_types: Vec<Type>,
    /// The symbols that it binds from the shapes it produces.
    pub symbols: SmallVec<[Name; 4]>,
    pub regions: Vec<Sequence>,
}

impl Call {
    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.frame.iter().filter_map(|word| match word {
            Word::Address(register) => Some(*register),
            Word::Size(_) => None,
        })
    }
}

impl Sequence {
    /// Frees each register that the sequence owns after the last step that touches it. Gives those that it only borrows.
    pub(super) fn plan_frees(&mut self) -> Vec<Register> {
        let defined = self.steps.iter().flat_map(|step| &step.defines);
        let owned: rustc_hash::FxHashSet<Register> = self.params.iter().chain(defined).copied().collect();
        let mut needed: indexmap::IndexSet<Register> = self.results.iter().copied().collect();
        for step in self.steps.iter_mut().rev() {
            let touched = step.reads.iter().chain(&step.defines).copied();
            step.frees = touched.filter(|register| needed.insert(*register) && owned.contains(register)).collect();
        }
        needed.into_iter().filter(|register| !owned.contains(register)).collect()
    }
}
