//! Sharding: [`completion`] chooses how all work is split, and [`partition`] carries the choices out.
//!
//! Both stand on the same ground, and neither imports the other. `rules` derives from a description which loops can be
//! split, a `strategy` is one way to split them, and a `route` leads from one layout to another at some [`cost`]. A
//! `template` opens an operation into its primitives, and the `catalogue` keeps each of all these once.
//!
//! The IR is all that passes between the two. A strategy is either `implied` by the layouts there, or `written`. The
//! [`search`] drives both, to find a plan where there are few pins or none, and [`pipeline`] cuts the work into
//! micro-batches and stages.

mod catalogue;
pub mod completion;
pub mod cost;
mod ids;
mod implied;
pub mod partition;
pub mod pipeline;
mod route;
mod rules;
pub mod search;
mod strategy;
mod template;
mod written;

/// Why an operation that mixes the rows of a batch cannot be in a pipeline. Completion finds most, and partition the rest.
const NEEDS_WHOLE_BATCH: &str = "it needs the whole batch, but a pipeline has one micro-batch at a time";
