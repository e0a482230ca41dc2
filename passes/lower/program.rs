//! A lowered program: the kernels, and the steps in which one rank calls them.

use irc_dialects::ir::{Attrs, Evaluate, Function, Op, Origin, Scalar, Semantics, Type};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Name, Result, bail};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::code::is_group;
use super::kernel::Kernel;
use super::launch::{Fault, InPlace};
use super::stored;

/// A place for one tensor. It holds a value of the function, or a temporary.
pub type Register = usize;
pub type Registers = Vec<Register>;

#[derive(Serialize, Deserialize)]
pub struct Program {
    /// No two are equal.
    #[serde(skip)]
    pub kernels: Vec<Kernel>,
    #[serde(skip)]
    pub hosts: Vec<HostOperation>,
    /// The type of each register.
    #[serde(with = "stored")]
    pub types: Vec<Type>,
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
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// What must hold of the sizes, and no earlier step has checked.
    #[serde(with = "stored")]
    pub requires: Vec<Constraint>,
    pub reads: Registers,
    pub defines: Registers,
    /// The registers that no later step needs.
    pub frees: Registers,
    #[serde(with = "stored")]
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// Allocates what the step defines, and calls kernels.
    Launch(Box<Calls>),
    /// The same bytes in another shape.
    Alias,
    Literal(#[serde(with = "stored")] Scalar),
    /// The entry of [`Program::hosts`] with this number, and its regions.
    Host(usize, Vec<Sequence>),
}

#[derive(Serialize, Deserialize)]
pub struct Calls {
    pub calls: Vec<Call>,
    /// Registers that the step defines, each with one that it reads for the last time and may write over.
    /// The first that nothing else holds is taken.
    pub in_place: Vec<InPlace>,
    /// The operations of the user's program that the kernels compute.
    pub sources: Vec<String>,
    /// The floating-point operations of its contractions.
    #[serde(with = "stored")]
    pub flops: Dim,
}

/// A [`Phase`](super::launch::Phase) whose buffers are registers.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// An index into [`Program::kernels`].
    pub kernel: usize,
    pub frame: Vec<Word>,
    #[serde(with = "stored")]
    pub tasks: Dim,
    #[serde(with = "stored")]
    pub work: Dim,
    #[serde(with = "stored")]
    pub scratch_bytes: Dim,
    pub joins_previous: bool,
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
}

impl HostOperation {
    /// Those of a fused function, each before those in its regions.
    pub fn all(function: &Function) -> Result<Vec<HostOperation>> {
        let mut ops = Vec::new();
        function.walk(|op| ops.extend((!is_group(op)).then_some(op)));
        ops.into_iter().map(|op| HostOperation::new(function, op)).collect()
    }

    fn new(function: &Function, op: &Op) -> Result<HostOperation> {
        let Semantics::Opaque { evaluate, .. } = op.def.semantics else {
            bail!(Internal, "{} has not been through fusion", op.origin)
        };
        Ok(HostOperation {
            name: op.def.name,
            evaluate,
            operands: op.operands.len(),
            attrs: op.attrs.clone(),
            result_types: op.results.iter().map(|&result| function.ty(result).clone()).collect(),
            symbols: op.defined_symbols(),
        })
    }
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
            if let Action::Launch(launch) = &mut step.action {
                launch.in_place.retain(|pair| step.frees.contains(&pair.input));
            }
        }
        needed.into_iter().filter(|register| !owned.contains(register)).collect()
    }
}
