//! All integration tests, in one binary so that MLIR is linked once.

mod snapshots;
mod support;
