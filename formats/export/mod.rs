//! Writes a program for other compilers: as StableHLO, or in MLIR's `linalg`.
