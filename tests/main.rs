//! All integration tests, in one binary so that MLIR is linked once.

mod backend;
mod docs;
mod driver;
mod fusion;
mod library;
mod onnx;
mod paddle;
mod report;
mod shapes;
mod sharding;
mod operations;
mod paddle;
mod random;
mod report;
mod shapes;
mod snapshots;
mod support;
mod text;
mod training;
