//! Finds the values that are the same in every run, and so are computed once, when the weights are loaded.

use irc_dialects::ir::{Function, Op, Scalar, Value};
use irc_dialects::shape::{Atom, Dim};

use super::code::is_group;

/// Whether a size is known once the rank is.
pub fn is_fixed(size: Dim) -> bool {
    !size.mentions(&mut |atom| matches!(atom, Atom::Symbol(_)))
}

pub struct Constants(Vec<bool>);

impl Constants {
    pub fn of(function: &Function) -> Constants {
        let is_fixed_number = |number| !matches!(number, Scalar::Int(size) if !is_fixed(size));
        let mut is_constant: Vec<bool> =
            function.values.iter().map(|value| value.literal.is_some_and(is_fixed_number)).collect();
        function.params.iter().for_each(|param| is_constant[param.value.index()] = param.weight.is_some());
        for op in &function.ops {
            if op.operands.iter().all(|operand| is_constant[operand.index()]) && runs_at_load(function, op) {
                op.results.iter().for_each(|result| is_constant[result.index()] = true);
            }
        }
        Constants(is_constant)
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0[value.index()]
    }
}

/// No symbol is bound at load, and the other ranks cannot be reached.
fn runs_at_load(function: &Function, op: &Op) -> bool {
    if let Some(body) = op.regions.first() {
        return is_group(op) && body.ops.iter().all(|inner| runs_at_load(function, inner));
    }
    let mut fixed = !op.def.name.starts_with("dist.");
    let mut note = |size: Dim| {
        fixed &= is_fixed(size);
        size
    };
    let _ = op.attrs.map_dims(&mut note);
    for &value in op.operands.iter().chain(&op.results) {
        let data = function.value(value);
        data.ty.shape.iter().for_each(|&size| _ = note(size));
        data.literal.map(|number| number.map_dims(&mut note));
    }
    fixed
}
