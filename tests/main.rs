//! All integration tests, in one binary so that MLIR is linked once.

mod backend;
mod docs;
mod driver;
mod fusion;
mod library;
mod paddle;
mod shapes;
mod report;
mod snapshots;
mod support;
mod text;
