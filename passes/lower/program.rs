//! A lowered program: the kernels, and the steps in which one rank calls them.

use indexmap::IndexSet;
use irc_dialects::dist::Collective;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Evaluate, Function, Op, Origin, Scalar, Semantics, Type, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Name, Result, bail};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::code::is_group;
use super::kernel::Kernel;
use super::launch::Fault;
use super::stored;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub(super) usize);

        impl $name {
            pub fn index(self) -> usize {
                self.0
            }
        }
    };
}

id! {
    /// A place for one array. It holds a value of the function, or a temporary.
    Register
}
id! {
    /// An entry of [`LoweredProgram::kernels`].
    KernelId
}
id! {
    /// An entry of [`LoweredProgram::hosts`].
    HostId
}

/// Only the compiler that serialised a program reads it again, so these types may change freely.
#[derive(Serialize, Deserialize)]
pub struct LoweredProgram {
    /// No two are equal.
    #[serde(skip)]
    pub kernels: Vec<Kernel>,
    #[serde(skip)]
    pub hosts: Vec<HostOperation>,
    /// The type of each register.
    #[serde(with = "stored")]
    pub types: Vec<Type>,
    /// The value that each register holds; None for a temporary.
    #[serde(skip)]
    pub values: Vec<Option<Value>>,
    /// Runs once. It takes the weights, and its results are the registers that stay filled for `main`.
    pub setup: Sequence,
    /// Takes the arguments and gives the outputs. It frees no argument, so that a run can hand them back.
    pub main: Sequence,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sequence {
    pub params: Vec<Register>,
    pub steps: Vec<Step>,
    pub results: Vec<Register>,
    /// The registers that it still owns once its results have been taken.
    pub frees_at_end: Vec<Register>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// What must hold of the sizes, and no earlier step has checked.
    #[serde(with = "stored")]
    pub requires: Vec<Constraint>,
    pub reads: Vec<Register>,
    pub defines: Vec<Register>,
    /// The registers that no later step needs.
    pub frees: Vec<Register>,
    /// For a collective that starts a flight, how many steps lie before the first `Wait`: any further collectives, and
    /// then the steps that may run while they are all under way.
    pub meanwhile: usize,
    #[serde(with = "stored")]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// Allocates what the step defines, and calls kernels.
    Launch(Box<KernelCalls>),
    /// The same bytes in another shape.
    Alias,
    Literal(#[serde(with = "stored")] Scalar),
    /// The bytes of all that the step reads, end to end. The first keeps its place if nothing else holds it and it
    /// has room.
    Append,
    /// An operation that the host evaluates.
    Host(HostId),
    /// Ends a collective of a flight. It reads that one's operands and results, which are therefore held until here.
    Wait,
    /// The branches for a true and a false condition.
    If(HostId, Box<[Sequence; 2]>),
    While(HostId, Box<WhileLoop>),
}

#[derive(Serialize, Deserialize)]
pub struct WhileLoop {
    pub body: Sequence,
    /// Those of the step's frees that the body does not borrow, so that it can be the sole owner of what it carries.
    pub frees_on_entry: Vec<Register>,
}

/// A [`Launch`](super::launch::Launch) whose buffers are registers.
#[derive(Serialize, Deserialize)]
pub struct KernelCalls {
    pub calls: Vec<KernelCall>,
    /// For each result, the first whose input nothing else holds is taken.
    pub overwrites: Vec<Overwrite>,
    /// The operations of the user's program that the kernels compute.
    pub sources: Vec<String>,
    /// The floating-point operations of its contractions.
    #[serde(with = "stored")]
    pub flops: Dim,
}

/// A register that a step defines, with one that it reads for the last time and may write over.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Overwrite {
    pub output: Register,
    pub input: Register,
}

/// A [`Phase`](super::launch::Phase) whose buffers are registers.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KernelCall {
    pub kernel: KernelId,
    pub frame: Vec<Word>,
    #[serde(with = "stored")]
    pub tasks: Dim,
    #[serde(with = "stored")]
    pub work: Dim,
    #[serde(with = "stored")]
    pub scratch_bytes: Dim,
    pub joins_previous: bool,
    /// The register that it only copies to a result. It is left out if that result is written over the register.
    pub copies: Option<Register>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Word {
    Address(Register),
    Size(#[serde(with = "stored")] Dim),
}

/// An operation that is no loop nest, such as a collective or a branch.
pub struct HostOperation {
    pub name: &'static str,
    pub evaluate: Evaluate,
    /// The first so many of the step's reads are operands; its regions read the rest.
    pub operands: usize,
    pub attrs: Attrs,
    pub result_types: Vec<Type>,
    /// The symbols that it binds from the shapes it produces.
    pub symbols: SmallVec<[Name; 4]>,
    pub(super) collective: Option<Collective>,
}

impl HostOperation {
    /// Those of a fused function, each before those in its regions.
    pub fn all(function: &Function) -> Result<Vec<HostOperation>> {
        let mut ops = Vec::new();
        function.walk(|op| ops.extend((!is_group(op)).then_some(op)));
        ops.into_iter().map(|op| HostOperation::new(function, op)).collect()
    }

    fn new(function: &Function, op: &Op) -> Result<HostOperation> {
        let Semantics::Opaque { evaluate, .. } = *op.def.semantics() else {
            bail!(Internal, "{} has not been through fusion", op.origin())
        };
        Ok(HostOperation {
            name: op.def.name,
            evaluate,
            operands: op.operands.len(),
            attrs: op.attrs.clone(),
            result_types: op.results.iter().map(|&result| function.ty(result).clone()).collect(),
            symbols: op.defined_symbols(),
            collective: Collective::of(op.def),
        })
    }
}

impl LoweredProgram {
    pub fn ty(&self, register: Register) -> &Type {
        &self.types[register.index()]
    }

    /// Whether a register holds a weight or an argument, which are the first to get theirs.
    pub fn is_parameter(&self, register: Register) -> bool {
        register.index() < self.setup.params.len() + self.main.params.len()
    }

    pub fn host(&self, host: HostId) -> &HostOperation {
        &self.hosts[host.index()]
    }
}

impl KernelCall {
    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.frame.iter().filter_map(|word| match word {
            Word::Address(register) => Some(*register),
            Word::Size(_) => None,
        })
    }
}

impl Step {
    pub(super) fn new(action: Action, reads: Vec<Register>, defines: Vec<Register>, origin: &Origin) -> Step {
        Step { action, requires: Vec::new(), reads, defines, frees: Vec::new(), meanwhile: 0, origin: origin.clone() }
    }

    /// The calls of a launch. Other steps have none of their own.
    pub fn calls(&self) -> &[KernelCall] {
        if let Action::Launch(launch) = &self.action { &launch.calls } else { &[] }
    }

    pub(super) fn overwrites(&self) -> &[Overwrite] {
        if let Action::Launch(launch) = &self.action { &launch.overwrites } else { &[] }
    }

    pub(super) fn regions_mut(&mut self) -> &mut [Sequence] {
        match &mut self.action {
            Action::If(_, branches) => &mut branches[..],
            Action::While(_, repetition) => std::slice::from_mut(&mut repetition.body),
            _ => &mut [],
        }
    }

    /// The registers whose memory the step could take for its results.
    pub(super) fn overwritable(&self) -> impl Iterator<Item = Register> {
        let appended_to = matches!(self.action, Action::Append).then(|| self.reads[0]);
        self.overwrites().iter().map(|pair| pair.input).chain(appended_to)
    }
}

impl Sequence {
    /// The registers that it reads and that something outside it fills.
    pub(super) fn borrowed(&self) -> IndexSet<Register, FxBuildHasher> {
        let defined = self.steps.iter().flat_map(|step| &step.defines);
        let own: FxHashSet<Register> = self.params.iter().chain(defined).copied().collect();
        let read = self.results.iter().chain(self.steps.iter().rev().flat_map(|step| &step.reads));
        read.copied().filter(|register| !own.contains(register)).collect()
    }
}
