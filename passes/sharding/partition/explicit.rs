//! A completed program in a form that leaves another partitioner nothing to choose.

use irc_dialects::Result;
use irc_dialects::dist::RESHARD;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Block, Function, Op, Origin, Value, ValueData};

use super::flat::Flat;
use crate::sharding::catalogue::Catalogue;
use crate::sharding::cost;
use crate::sharding::ids::TypeId;

/// The global program with no composite and no mark. Each value has the layout in which it is computed, and a
/// `dist.reshard` stands wherever it is wanted in another.
pub fn with_explicit_layouts(function: &Function) -> Result<Function> {
    if function.meshes().is_empty() {
        return function.without_composites();
    }
    let mut catalogue = Catalogue::new(function);
    let flat = &Flat::new(&mut catalogue, &mut Vec::new())?;
    let held = flat.function.all_values().collect();
    let mut explicit = Explicit { flat, catalogue, function: flat.function.without_operations(), held };
    for param in function.params() {
        explicit.place(param.value);
    }
    explicit.function.ops = explicit.block(&flat.function.ops, Vec::new());
    for (output, &returned) in explicit.function.outputs_mut().iter_mut().zip(&flat.returned) {
        output.value = explicit.held[output.value.index()];
        output.global = Some(explicit.catalogue.ty(returned).as_ref().clone());
    }
    Ok(explicit.function)
}

struct Explicit<'a> {
    flat: &'a Flat,
    catalogue: Catalogue<'a>,
    function: Function,
    /// For each value, its copy in the layout that the program states.
    held: Vec<Value>,
}

impl Explicit<'_> {
    fn place(&mut self, value: Value) {
        let layout = self.catalogue.ty(self.flat.computed(value)).dist().clone();
        self.function.value_mut(value).set_layout(layout);
    }

    fn define(&mut self, value: Value, origin: &Origin, ops: &mut Vec<Op>) {
        self.place(value);
        self.held[value.index()] = self.moved(value, self.flat.held(value), origin, ops);
    }

    fn moved(&mut self, value: Value, to: TypeId, origin: &Origin, ops: &mut Vec<Op>) -> Value {
        let data = self.function.value(value).clone();
        let ty = data.ty.with_dist(self.catalogue.ty(to).dist().clone());
        if ty == *data.ty || data.literal.is_some() {
            return value;
        }
        let copy = self.function.add_value(ValueData { ty: ty.into(), derived: true, ..data });
        ops.push(Op::new(
            &RESHARD,
            [value][..].into(),
            [copy][..].into(),
            Attrs::default(),
            Vec::new(),
            origin.clone(),
        ));
        copy
    }

    /// An operand in the layout in which its user reads it, by way of the one in which it is shared.
    fn fetched(&mut self, operand: Value, wanted: TypeId, origin: &Origin, ops: &mut Vec<Op>) -> Value {
        let mut value = self.held[operand.index()];
        if let Some(shared) = self.flat.shared(operand) {
            let price = self.catalogue.route(self.flat.held(operand), wanted).cost;
            if cost::communicates(price) {
                value = self.moved(value, shared, origin, ops);
            }
        }
        self.moved(value, wanted, origin, ops)
    }

    fn block(&mut self, source: &[Op], mut ops: Vec<Op>) -> Vec<Op> {
        for op in source {
            let (origin, mut operands) = (op.origin(), op.operands.clone());
            for (port, operand) in operands.iter_mut().enumerate() {
                *operand = match op.def.is_primitive() {
                    true => self.fetched(
                        *operand,
                        self.catalogue.port_types(self.flat.strategy(op.result()))[port],
                        origin,
                        &mut ops,
                    ),
                    false => self.held[operand.index()],
                };
            }
            let regions = op.regions().iter().map(|region| self.region(region, origin)).collect();
            ops.push(Op::new(op.def, operands, op.results.clone(), op.attrs.clone(), regions, origin.clone()));
            op.results.iter().for_each(|&result| self.define(result, origin, &mut ops));
        }
        ops
    }

    fn region(&mut self, region: &Block, origin: &Origin) -> Block {
        let mut ops = Vec::new();
        region.params.iter().for_each(|&param| self.define(param, origin, &mut ops));
        let ops = self.block(&region.ops, ops);
        Block {
            params: region.params.clone(),
            ops,
            results: region.results.iter().map(|result| self.held[result.index()]).collect(),
        }
    }
}
