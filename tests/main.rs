//! All integration tests, in one binary so that MLIR is linked once.

mod api;
mod backend;
mod bad_input;
mod cuda;
mod docs;
mod driver;
mod export;
mod fusion;
mod library;
mod onnx;
mod operations;
mod paddle;
mod pipeline;
mod planning;
mod random;
mod report;
mod shapes;
mod sharding;
mod snapshots;
mod stablehlo;
mod stored;
mod support;
mod text;
mod training;
