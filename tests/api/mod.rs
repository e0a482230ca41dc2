//! Programs that were written against a release, unchanged. They must keep building.
//!
//! `scripts/public_api.py` holds the lists in this folder against the library's reference.

#![allow(dead_code, reason = "only their building is tested; `examples/` has the ones that run")]

#[path = "released-1/build_and_run.rs"]
mod build_and_run;
#[path = "released-1/custom_operations.rs"]
mod custom_operations;
#[path = "released-1/custom_pass.rs"]
mod custom_pass;
#[path = "released-1/train.rs"]
mod train;
