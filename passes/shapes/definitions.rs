//! Checks the symbols that operations bind from data: each has one definition, which comes before its uses.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op};
use irc_dialects::{Name, Quoted, Result, bail, error};
use rustc_hash::FxHashSet;

/// All such symbols of the function.
pub(super) fn checked_symbols(function: &Function) -> Result<FxHashSet<Name>> {
    let mut all = Vec::new();
    function.walk(|op| all.extend(op.defined_symbols().into_iter().map(|symbol| (symbol, op))));
    let mut from_data = FxHashSet::default();
    for (symbol, op) in all {
        if !from_data.insert(symbol) {
            return Err(op.origin().blame(error!(Invalid, "{symbol} is defined twice")));
        }
        if let Some(fact) = function.facts().about(&[symbol]).next() {
            let clash = error!(Invalid, "{symbol} depends on data, so it cannot be that {}", fact.demand());
            return Err(op.origin().blame(clash));
        }
    }
    if from_data.is_empty() {
        return Ok(from_data);
    }
    for param in function.params() {
        let data = function.value(param.value);
        if let Some(symbol) = data.ty.shape.iter().flat_map(|dim| dim.symbols()).find(|name| from_data.contains(name)) {
            bail!(Invalid, "{symbol} is a dim of %{}, so no operation can define it", Quoted(&data.name));
        }
    }
    check_uses(function, &function.ops, &mut from_data.clone())?;
    Ok(from_data)
}

fn check_uses(function: &Function, ops: &[Op], unbound: &mut FxHashSet<Name>) -> Result<()> {
    for op in ops {
        for symbol in op.defined_symbols() {
            unbound.remove(&symbol);
        }
        if let Some(symbol) = function.symbols_used_by(op).into_iter().find(|symbol| unbound.contains(symbol)) {
            return Err(op.origin().blame(error!(Invalid, "{symbol} is used where it is not defined")));
        }
        for region in op.regions() {
            check_uses(function, &region.ops, unbound)?;
            unbound.extend(region.ops.iter().flat_map(Op::defined_symbols));
        }
    }
    Ok(())
}
