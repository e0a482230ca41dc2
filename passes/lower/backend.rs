//! What the shared part of the lowering asks of a target.

use irc_dialects::Result;
use irc_dialects::ir::{Function, Op};

use super::launch::Launch;
use super::storage::MinorDims;
use crate::fusion::Group;

/// `is_constant` says for each input of the group whether it is the same in every run.
pub trait Backend: Sync {
    /// How the group's kernels would best store its results. None where they may as well follow its operands.
    fn preferred_minor_dims(&self, group: &Group, is_constant: &[bool]) -> Option<MinorDims>;

    fn lower(&self, group: &Group, is_constant: &[bool]) -> Result<Launch>;

    /// Kernels for an operation that is no loop nest. None leaves it to the host.
    fn lower_opaque(&self, _function: &Function, _op: &Op) -> Result<Option<Launch>> {
        Ok(None)
    }
}
