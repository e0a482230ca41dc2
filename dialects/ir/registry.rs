//! The open registry of operations, by name.

use std::sync::{LazyLock, PoisonError, RwLock};

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::OpDef;
use crate::{Result, cf, did_you_mean, dist, ensure, error, fusion, tensor};

static REGISTRY: LazyLock<RwLock<IndexMap<&'static str, &'static OpDef>>> =
    LazyLock::new(|| RwLock::new(built_in().map(|def| (def.name, def)).collect()));

/// The names that irc has always had. A caller may take any other plain name, even if irc has come to use it too.
const RESERVED: &str = "\
    abs add and argmax argmin argsort atan broadcast cast ceil concat constant conv conv2d cos cross_entropy cumsum \
    div dropout einsum embedding equal erf exp extent floor full gather gather_elements gelu greater greater_equal \
    iota layer_norm lerp less less_equal log log_softmax matmul max maximum mean min minimum mul neg nonzero not \
    not_equal or pad pow prod relu rem reshape rms_norm roll rotate round rsqrt scatter scatter_elements shift_left \
    shift_right sigmoid silu sin slice softmax split sqrt squeeze stack stop_gradient sub sum tanh tile transpose \
    tril triu unfold unsqueeze where xor";
/// Before a name, it means irc's own operation whatever has been registered.
const OWN: &str = "tensor.";

fn built_in() -> impl Iterator<Item = &'static OpDef> {
    let dialects = [cf::OPERATIONS, dist::OPERATIONS, fusion::OPERATIONS];
    tensor::OPERATIONS.iter().copied().chain(dialects).flatten().copied()
}

/// Whether irc itself defines the operation.
pub(super) fn is_built_in(def: &OpDef) -> bool {
    static ALL: LazyLock<FxHashSet<&'static OpDef>> = LazyLock::new(|| built_in().collect());
    ALL.contains(def)
}

/// Makes an operation known to the parser. Registering the same definition again does nothing.
pub fn register(def: &'static OpDef) -> Result<()> {
    let mut registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    let holder = registry.entry(def.name).or_insert(def);
    let gives_way = is_built_in(holder) && !def.name.contains('.') && !RESERVED.split(' ').any(|name| name == def.name);
    ensure!(*holder == def || gives_way, Invalid, "there is already an operation `{}`", def.name);
    *holder = def;
    Ok(())
}

/// The operation with this name.
pub fn lookup(name: &str) -> Result<&'static OpDef> {
    let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    let unknown = || error!(Invalid, "unknown operation `{name}`{}", did_you_mean(name, registry.keys().copied()));
    let own = || name.strip_prefix(OWN).and_then(|name| built_in().find(|def| def.name == name));
    registry.get(name).copied().or_else(own).ok_or_else(unknown)
}

/// What text writes before the operation's name, so that [`lookup`] finds it again.
pub fn qualifier(def: &OpDef) -> &'static str {
    let registry = REGISTRY.read().unwrap_or_else(PoisonError::into_inner);
    if registry.get(def.name).is_some_and(|&holder| holder != def) && is_built_in(def) { OWN } else { "" }
}

/// The operations that irc itself defines.
pub fn operations() -> Vec<&'static OpDef> {
    built_in().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn identity(name: &'static str) -> OpDef {
        OpDef::composite(name, 1, &[], |_, call| Ok(call.operands.into()))
    }

    #[test]
    fn a_caller_keeps_a_name_that_irc_took_later() {
        static OURS: [OpDef; 3] = [identity("mish"), identity("mish"), identity("relu")];
        let own = lookup("mish").unwrap();
        register(&OURS[0]).unwrap();
        assert_eq!((lookup("mish").unwrap(), qualifier(&OURS[0])), (&OURS[0], ""));
        assert_eq!((lookup("tensor.mish").unwrap(), qualifier(own)), (own, "tensor."));
        assert!(register(&OURS[1]).is_err() && register(&OURS[2]).is_err());
    }
}
