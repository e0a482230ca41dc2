//! Programs written as StableHLO and as `linalg`.
