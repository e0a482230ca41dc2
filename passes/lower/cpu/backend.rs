//! The way into the CPU's schedules.

use irc_dialects::Result;

use super::target::Target;
use super::{contraction, loops};
use crate::fusion::Group;
use crate::lower::Backend;
use crate::lower::launch::Launch;
use crate::lower::storage::MinorDims;

impl Backend for Target {
    fn preferred_minor_dims(&self, group: &Group, is_constant: &[bool]) -> Option<MinorDims> {
        contraction::vector_dims(group, is_constant)
    }

    fn lower(&self, group: &Group, is_constant: &[bool]) -> Result<Launch> {
        match contraction::lower(group, is_constant, *self)? {
            Some(tiled) => Ok(tiled),
            None => loops::lower(group, *self),
        }
    }
}
