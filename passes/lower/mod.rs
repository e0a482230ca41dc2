//! Lowering to MLIR.
