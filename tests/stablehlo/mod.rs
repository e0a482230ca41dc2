//! Reading StableHLO.
