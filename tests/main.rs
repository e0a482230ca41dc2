//! All integration tests, in one binary so that MLIR is linked once.

mod api;
mod backend;
mod bad_input;
mod docs;
mod driver;
mod fusion;
mod library;
mod onnx;
mod operations;
mod paddle;
mod planning;
mod random;
mod report;
mod shapes;
mod sharding;
mod snapshots;
mod stored;
mod support;
mod text;
mod training;
