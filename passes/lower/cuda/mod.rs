//! The schedules for NVIDIA's GPUs, and their way through MLIR to PTX.
//!
//! Every kernel is a line of blocks of [`BLOCK`] threads. What depends on sizes, such as how many threads share a row,
//! is an expression that the runtime evaluates, so one kernel serves all sizes.

#[cfg(feature = "mlir")]
pub mod code;
mod contraction;
mod grid;
mod loops;
#[cfg(feature = "mlir")]
pub mod simulated;
mod sort;
mod team;

use std::fmt;
use std::str::FromStr;

use irc_dialects::Result;
use irc_dialects::ir::{Function, Op};
use irc_dialects::tensor::extra::ARGSORT;

use super::Backend;
use super::concat::WideConcat;
use super::kernel::Capabilities;
pub use super::kernel::{BLOCK, MmaType, WARP};
use super::launch::Launch;
use super::storage::MinorDims;
use crate::fusion::{Costs, Group};

const CAPABILITIES: Capabilities = Capabilities { converts_f16: true, scales_by_powers: None, is_gpu: true };

/// A vector is a warp. An H100 moves a byte while it does 0.3 operations on one, and a launch takes 2 µs.
pub const COSTS: Costs =
    Costs { lanes: 32.0, byte_moved: 0.3, launch: 2e6, near: 1, strided_read: 32, calls_library: true };

/// A family of GPUs. Each runs the PTX of those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Family {
    #[default]
    Sm80,
    Sm90,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Family::Sm80 => "sm_80",
            Family::Sm90 => "sm_90",
        })
    }
}

impl FromStr for Family {
    type Err = String;

    fn from_str(name: &str) -> Result<Family, String> {
        match name {
            "sm_80" => Ok(Family::Sm80),
            "sm_90" => Ok(Family::Sm90),
            _ => Err(format!("unknown GPU `{name}`; choose sm_80 or sm_90")),
        }
    }
}

/// The GPU that kernels are made for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Gpu {
    pub family: Family,
    /// Whether the operands of a product of `f32` may be rounded to 11 bits, for the tensor cores.
    pub allows_tf32: bool,
}

impl Gpu {
    fn launch(self, group: &Group) -> Result<Launch> {
        if let Some(concat) = WideConcat::find(group) {
            return concat.lower(&|piece| self.launch(piece));
        }
        match contraction::lower(group, self)? {
            Some(launch) => Ok(launch),
            None => loops::lower(group, self),
        }
    }
}

impl Backend for Gpu {
    /// The results of products stay row-major.
    fn preferred_minor_dims(&self, group: &Group, _: &[bool]) -> Option<MinorDims> {
        group.kind.is_tiled().then(|| vec![None; group.outputs.len()])
    }

    fn lower(&self, group: &Group, _: &[bool]) -> Result<Launch> {
        self.launch(group)
    }

    fn lower_opaque(&self, function: &Function, op: &Op) -> Result<Option<Launch>> {
        (op.def == &ARGSORT).then(|| sort::lower(function, op)).transpose()
    }
}
