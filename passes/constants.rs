//! Finds the values that are the same in every run, and so are computed once, when the weights are loaded.

use irc_dialects::dist::Collective;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Scalar, Value};
use irc_dialects::shape::{Atom, Dim};
use rustc_hash::FxHashSet;

/// Whether a size is known once the rank is. One that depends on the micro-batch is not.
pub fn is_fixed(function: &Function, size: Dim) -> bool {
    let time = function.meshes().first().and_then(|mesh| Some(mesh.coord_name(mesh.time()?)));
    !size.mentions(&mut |atom| match atom {
        Atom::Coord(axis, _) => Some(axis) == time,
        _ => matches!(atom, Atom::Symbol(_)),
    })
}

pub struct Constants {
    is_constant: Vec<bool>,
    has_data: Vec<bool>,
}

impl Constants {
    pub fn of(function: &Function) -> Constants {
        Constants::among(function, &function.ops)
    }

    /// For a function whose operations are kept apart from it.
    pub fn among(function: &Function, ops: &[Op]) -> Constants {
        let is_fixed_number = |number| !matches!(number, Scalar::Int(size) if !is_fixed(function, size));
        let mut is_constant: Vec<bool> =
            function.values().iter().map(|value| value.literal.is_some_and(is_fixed_number)).collect();
        let mut has_data = vec![false; function.values().len()];
        for param in function.params() {
            is_constant[param.value.index()] = param.weight.is_some();
            has_data[param.value.index()] = param.weight.is_some();
        }
        let returned: FxHashSet<Value> = function.outputs().iter().map(|output| output.value).collect();
        for op in ops {
            if op.operands.iter().all(|operand| is_constant[operand.index()]) && runs_at_load(function, op) {
                let is_nest = op.def.is_primitive() || op.def == &GROUP;
                let reads_data = !is_nest || op.operands.iter().any(|operand| has_data[operand.index()]);
                // The zeros that a pipeline's gradients start from would be held for good, beside the gradients.
                if !reads_data && op.results.iter().any(|result| returned.contains(result)) {
                    continue;
                }
                for result in &op.results {
                    is_constant[result.index()] = true;
                    has_data[result.index()] = reads_data;
                }
            }
        }
        Constants { is_constant, has_data }
    }

    pub fn contains(&self, value: Value) -> bool {
        self.is_constant[value.index()]
    }

    /// Whether a value is a constant that comes of weights or listed numbers. What is made up from nothing, a kernel
    /// makes up as cheaply as it would read it.
    pub fn has_data(&self, value: Value) -> bool {
        self.has_data[value.index()]
    }
}

/// No symbol is bound at load, and the other ranks cannot be reached.
fn runs_at_load(function: &Function, op: &Op) -> bool {
    if let Some(body) = op.regions().first() {
        return op.def == &GROUP && body.ops.iter().all(|inner| runs_at_load(function, inner));
    }
    let mut fixed = Collective::of(op.def).is_none();
    function.for_each_dim_of(op, |size| fixed &= is_fixed(function, size));
    fixed
}
