//! The dist dialect: meshes, layouts and collectives.

mod communicator;
mod layout;
mod mesh;
mod reshard;

pub use communicator::{Alone, Communicator};
pub use layout::{Axes, DimLayout, Layout, Part};
pub use mesh::{Axis, Mesh};
pub use reshard::RESHARD;

use crate::ir::OpDef;

pub(crate) const OPERATIONS: &[&OpDef] = &[&RESHARD];
