//! The fusion dialect: groups of operations that run as one kernel.

use std::fmt;

use crate::interp::{Evaluation, Tensor};
use crate::ir::{Attr, Attrs, OpDef, OpView, RegionTypes, Type};
use crate::{Result, did_you_mean, ensure, error};

pub(crate) const OPERATIONS: &[&OpDef] = &[&GROUP];

/// Runs its region on its operands. `anchor` names the value whose loop nest the kernel runs in, and `tracker` lists
/// the steps that made the group.
pub static GROUP: OpDef =
    OpDef::opaque("fusion.group", 0, &["kind", "anchor", "tracker"], infer, evaluate).variadic().with_regions(1);

/// The sort of kernel that a group becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Each element is computed by itself.
    Map,
    /// Sweeps over rows, with reductions along or across them.
    Reduce,
    Scan,
    Scatter,
    /// Matrix products or convolutions, with their epilogues.
    Contraction,
    /// Products that make scores, work on whole rows of them, and the products that consume them.
    Attention,
    /// Loop nests that share nothing but the launch.
    Horizontal,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Map, Self::Reduce, Self::Scan, Self::Scatter, Self::Contraction, Self::Attention, Self::Horizontal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Reduce => "reduce",
            Self::Scan => "scan",
            Self::Scatter => "scatter",
            Self::Contraction => "contraction",
            Self::Attention => "attention",
            Self::Horizontal => "horizontal",
        }
    }

    /// The kind that a group's attributes state.
    pub fn of(attrs: &Attrs) -> Result<Self> {
        let name = attrs.text("kind", None)?;
        let unknown =
            || error!(Invalid, "unknown kind of group `{name}`{}", did_you_mean(&name, Self::ALL.map(Self::name)));
        Self::ALL.into_iter().find(|kind| kind.name() == &*name).ok_or_else(unknown)
    }

    /// Whether the kernel is built around register tiles of a product.
    pub fn is_tiled(self) -> bool {
        matches!(self, Self::Contraction | Self::Attention)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    Kind::of(op.attrs)?;
    op.attrs.text("anchor", Some(""))?;
    let is_steps =
        |attr: &Attr| matches!(attr, Attr::List(steps) if steps.iter().all(|step| matches!(step, Attr::Text(_))));
    ensure!(op.attrs.get("tracker").is_none_or(is_steps), Invalid, "`tracker` must be a list of strings");
    let RegionTypes { params, results } = &op.regions[0];
    let (given, taken) = (op.operands.len(), params.len());
    ensure!(given == taken, Invalid, "the group has {given} operands, but its region takes {taken}");
    for (operand, param) in op.operands.iter().zip(params) {
        let fits = operand.element == param.element && operand.shape == param.shape;
        ensure!(fits, Invalid, "an operand of the group is {operand}, but its region takes {param}");
    }
    ensure!(!results.is_empty(), Invalid, "the group yields nothing");
    Ok(results.clone())
}

fn evaluate(evaluation: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    (evaluation.regions)(0, evaluation.operands.to_vec())
}
