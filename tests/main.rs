//! All integration tests, in one binary so that MLIR is linked once.

mod driver;
mod backend;
mod snapshots;
mod support;
mod text;
