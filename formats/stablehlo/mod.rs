//! Reads StableHLO text.
