//! The dist dialect: meshes, layouts, collectives and pipelines.

mod blocks;
mod cluster;
mod collectives;
mod combine;
mod communicator;
mod cuts;
mod exchange;
mod layout;
mod mesh;
mod parts;
mod pipeline;
mod reshard;
mod schedule;
mod send;
mod shards;
pub mod staged;
mod subaxes;
mod tasks;
mod traffic;
mod transfer;

pub use cluster::{Cache, Cluster, ClusterAxis, Device, Link, Nodes, Tier};
pub use collectives::Collective;
use collectives::{ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, LOCAL_SLICE, PERMUTE, REDUCE_SCATTER};
pub use combine::combine_into;
pub use communicator::{Alone, Communicator, Fill, RankGroup, end_to_end, stretch_of};
pub use exchange::concatenate;
pub use layout::{DimLayout, Layout};
pub use mesh::{Axis, Mesh};
pub use parts::{Axes, Part, Parts, aligned, canonical, deal, keeping, spelled_out};
pub use pipeline::Pipeline;
pub use reshard::RESHARD;
pub use schedule::{Phase, Schedule, Slot};
pub use send::{join_micro_batches, receive_block, send_block};
pub use shards::{assemble, holders, shard};
pub use subaxes::Refinement;
pub use tasks::{SEND, SO_FAR, TASK, TOTAL};
pub use traffic::{NOMINAL_SIZE, nominal};
pub use transfer::{Halo, Shift, Source, Transfer, beyond_prefix};

use crate::ir::OpDef;

pub(crate) const OPERATIONS: &[&OpDef] = &[
    &RESHARD,
    &ALL_REDUCE,
    &ALL_GATHER,
    &REDUCE_SCATTER,
    &ALL_TO_ALL,
    &PERMUTE,
    &LOCAL_SLICE,
    &TASK,
    &SEND,
    &SO_FAR,
    &TOTAL,
];
