//! The open registry of operations, by name.

use std::sync::{LazyLock, PoisonError, RwLock};

use indexmap::IndexMap;

use super::OpDef;
use crate::{Result, cf, did_you_mean, dist, ensure, error, fusion, tensor};

static REGISTRY: LazyLock<RwLock<IndexMap<&'static str, &'static OpDef>>> = LazyLock::new(|| {
    let dialects = [cf::OPERATIONS, dist::OPERATIONS, fusion::OPERATIONS];
    let all = tensor::OPERATIONS.iter().chain(&dialects).copied().flatten();
    RwLock::new(all.map(|def| (def.name, *def)).collect())
});

/// Makes an operation known to the parser. Registering the same definition again does nothing.
pub fn register(def: &'static OpDef) -> Result<()> {
    let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    ensure!(*registry.entry(def.name).or_insert(def) == def, Invalid, "there is already an operation `{}`", def.name);
    Ok(())
}

/// The operation with this name.
pub fn lookup(name: &str) -> Result<&'static OpDef> {
    let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    let unknown = || error!(Invalid, "unknown operation `{name}`{}", did_you_mean(name, registry.keys().copied()));
    registry.get(name).copied().ok_or_else(unknown)
}

/// Every registered operation.
pub fn operations() -> Vec<&'static OpDef> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner).values().copied().collect()
}
