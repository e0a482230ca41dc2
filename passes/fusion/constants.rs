//! Which values are the same in every run. They are computed once, when the weights are loaded.

use irc_dialects::fusion::GROUP;
use irc_dialects::ir::{Attrs, Function, Op, Scalar, Type, Value};
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::tensor;

fn is_fixed(dim: Dim) -> bool {
    !dim.mentions(&mut |atom| matches!(atom, Atom::Symbol(_)))
}

fn has_fixed_shape(ty: &Type) -> bool {
    ty.shape.iter().all(|&dim| is_fixed(dim))
}

fn has_fixed_attrs(attrs: &Attrs) -> bool {
    fn is_fixed_attr(attr: &irc_dialects::ir::Attr) -> bool {
        match attr {
            irc_dialects::ir::Attr::Number(Scalar::Int(dim)) => is_fixed(*dim),
            irc_dialects::ir::Attr::List(items) => items.iter().all(is_fixed_attr),
            _ => true,
        }
    }
    attrs.iter().all(|(_, attr)| is_fixed_attr(attr))
}

/// By value: whether it is computed from weights and listed constants, at sizes that no run changes. What is made up
/// from nothing does not count, since a kernel makes it up as cheaply as it would read it.
pub fn constants(function: &Function) -> Vec<bool> {
    let mut is_steady: Vec<bool> = function
        .values
        .iter()
        .map(|data| data.literal.is_some_and(|number| !matches!(number, Scalar::Int(dim) if !is_fixed(dim))))
        .collect();
    let mut is_constant = vec![false; function.values.len()];
    for param in function.params.iter().filter(|param| param.weight.is_some()) {
        (is_steady[param.value.index()], is_constant[param.value.index()]) = (true, true);
    }
    for op in &function.ops {
        let is_listed = op.def == &tensor::CONSTANT;
        let inner = op.regions.iter().flat_map(|region| &region.ops);
        let has_fixed_sizes = |op: &Op| {
            let is_number = |value: &&Value| function.value(**value).literal.is_some();
            has_fixed_attrs(&op.attrs)
                && op.results.iter().all(|&result| has_fixed_shape(function.ty(result)))
                && op.operands.iter().filter(is_number).all(|value| is_steady[value.index()])
        };
        if (is_listed || op.def.is_primitive() || op.def == &GROUP)
            && op.operands.iter().all(|operand| is_steady[operand.index()])
            && inner.chain([op]).all(has_fixed_sizes)
        {
            let reads_data = is_listed || op.operands.iter().any(|operand| is_constant[operand.index()]);
            op.results
                .iter()
                .for_each(|result| (is_steady[result.index()], is_constant[result.index()]) = (true, reads_data));
        }
    }
    is_constant
}
