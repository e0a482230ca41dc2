//! The `shapes` pass: turns what operations need of the sizes into facts of the function.
//!
//! The builder has inferred every type already. Here equalities merge symbols, contradictions become errors,
//! and the rest is checked once, before a run starts. What a region needs is left with its operation, since
//! the region may never run; so is what depends on data or on a rank's coordinates.

mod definitions;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Rewriter};
use irc_dialects::shape::{Atom, Constraint, Facts};
use irc_dialects::{Name, Result};
use rustc_hash::FxHashSet;

use crate::Context;

/// Merged symbols change types, which can change what operations need. This many rounds follow that.
const ROUNDS: usize = 4;

pub fn run(function: &Function, _context: &mut Context) -> Result<Function> {
    let from_data = definitions::checked_symbols(function)?;
    let mut latest = None;
    for _ in 0..ROUNDS {
        let current = latest.as_ref().unwrap_or(function);
        let facts = with_requirements(current, &from_data)?;
        if facts.constraints().len() == current.facts().constraints().len() {
            break;
        }
        latest = Some(Rewriter::with_facts(current, facts)?.copy_rest()?);
    }
    Ok(latest.unwrap_or_else(|| function.clone()))
}

fn with_requirements(function: &Function, from_data: &FxHashSet<Name>) -> Result<Facts> {
    let mut facts = Facts::clone(function.facts());
    let mut seen = FxHashSet::default();
    for op in &function.ops {
        let shapes: Vec<_> = op.operands.iter().map(|&operand| &function.ty(operand).shape).collect();
        if !seen.insert((op.def, shapes, &op.attrs)) {
            continue;
        }
        for need in function.requirements(op)? {
            let has_room = facts.constraints().len() < Facts::MAX_COUNT;
            if has_room && is_known_before_the_run(&need, from_data) && facts.decide(&need) != Some(true) {
                facts.assume(need).map_err(|error| error.at(op.origin().offset))?;
            }
        }
    }
    Ok(facts)
}

fn is_known_before_the_run(need: &Constraint, from_data: &FxHashSet<Name>) -> bool {
    let mut comes_later = |atom| match atom {
        Atom::Symbol(name) => from_data.contains(&name),
        _ => atom.operands().is_none(),
    };
    !need.left.mentions(&mut comes_later) && !need.right.mentions(&mut comes_later)
}
