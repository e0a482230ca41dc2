//! A completed program as primitives, each with the strategy that the program states or implies.

use std::rc::Rc;

use irc_dialects::Result;
use irc_dialects::dist::Layout;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Choices, Function, Op, Type, Value, ValueData, Values};
use rustc_hash::FxHashMap;

use crate::sharding::catalogue::Catalogue;
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::implied::Surroundings;
use crate::sharding::route::layout;
use crate::sharding::rules::has_rule;
use crate::sharding::template::Template;
use crate::sharding::written::{self, Written};

pub struct Flat {
    /// It has no composite. Its values are the completed program's, and then those inside composites.
    pub function: Function,
    layouts: Vec<ValueLayouts>,
    /// For each output, the type in which it is returned.
    pub returned: Vec<TypeId>,
}

/// Where one value lies. A literal has none of these.
#[derive(Clone, Copy, Default)]
struct ValueLayouts {
    /// Of the primitive that computes it, or of the branch or loop that carries it.
    strategy: Option<StrategyId>,
    computed: Option<TypeId>,
    stated: Option<TypeId>,
    shared: Option<TypeId>,
    uses: u32,
}

impl Flat {
    pub fn new(catalogue: &mut Catalogue<'_>, warnings: &mut Vec<String>) -> Result<Self> {
        let source = catalogue.function;
        let mut function = source.without_operations();
        *function.choices_mut() = Choices::default();
        let flat =
            Self { function, layouts: vec![ValueLayouts::default(); source.values().len()], returned: Vec::new() };
        let (aliases, known, type_ids) = Default::default();
        let mut flattener = Flattener { catalogue, warnings, flat, aliases, known, type_ids };
        for param in source.params() {
            flattener.define_param(param.value);
        }
        flattener.flat.function.ops = flattener.block(&source.ops)?;
        flattener.outputs();
        Ok(flattener.flat)
    }

    pub fn strategy(&self, value: Value) -> StrategyId {
        self.layouts[value.index()].strategy.expect("primitives and carried values have strategies")
    }

    /// The type in which a value comes out of its operation.
    pub fn computed(&self, value: Value) -> TypeId {
        self.layouts[value.index()].computed.expect("every defined value is placed")
    }

    /// The type to which it is then brought, and in which its users find it.
    pub fn held(&self, value: Value) -> TypeId {
        self.layouts[value.index()].stated.unwrap_or_else(|| self.computed(value))
    }

    /// The type through which it goes to the users that need data moved, if the program names one.
    pub fn shared(&self, value: Value) -> Option<TypeId> {
        self.layouts[value.index()].shared
    }

    pub fn has_one_use(&self, value: Value) -> bool {
        self.layouts[value.index()].uses <= 1
    }
}

struct Flattener<'a, 'c> {
    catalogue: &'c mut Catalogue<'a>,
    warnings: &'c mut Vec<String>,
    flat: Flat,
    /// The results of composites that only hand on another value.
    aliases: FxHashMap<Value, Value>,
    known: FxHashMap<(Surroundings, Written), Rc<[StrategyId]>>,
    /// By address: values share their types.
    type_ids: FxHashMap<*const Type, TypeId>,
}

impl<'a> Flattener<'a, '_> {
    fn layouts_of(&mut self, value: Value) -> &mut ValueLayouts {
        &mut self.flat.layouts[value.index()]
    }

    /// A type that has a layout, with any open dims whole.
    fn closed(&mut self, ty: &'a Type) -> Option<TypeId> {
        let layout = ty.dist().as_ref()?;
        let id = self.type_ids.entry(ty).or_insert_with(|| match layout.is_closed() {
            true => self.catalogue.type_id(ty),
            false => self.catalogue.type_id(&ty.with_dist(Some(layout.split_only_by(|_| true).into()))),
        });
        Some(*id)
    }

    /// Notes what the program states of one of its own values.
    fn state(&mut self, value: Value) -> Option<TypeId> {
        let stated = self.closed(self.catalogue.function.ty(value));
        let shared = written::share_of(value, self.catalogue, self.warnings);
        let shared = shared.map(|strategy| self.catalogue.result_type(strategy));
        *self.layouts_of(value) = ValueLayouts { stated, shared, ..ValueLayouts::default() };
        stated
    }

    fn replicated(&mut self, value: Value, like: Option<TypeId>) -> TypeId {
        let (source, ty) = (self.catalogue.function, self.flat.function.ty(value));
        let mesh = like.map_or(source.meshes()[0], |like| layout(self.catalogue.ty(like)).mesh);
        self.catalogue.type_id(&ty.with_dist(Some(Layout::replicated(mesh, ty.rank()).into())))
    }

    /// Defines a parameter, which arrives as it is stated.
    fn define_param(&mut self, param: Value) {
        let computed = self.state(param).unwrap_or_else(|| self.replicated(param, None));
        self.layouts_of(param).computed = Some(computed);
    }

    fn compute_by(&mut self, value: Value, strategy: StrategyId) {
        let computed = self.catalogue.result_type(strategy);
        let layouts = self.layouts_of(value);
        (layouts.strategy, layouts.computed) = (Some(strategy), Some(computed));
    }

    fn resolved(&self, value: Value) -> Value {
        self.aliases.get(&value).copied().unwrap_or(value)
    }

    fn used(&mut self, value: Value) -> Value {
        let value = self.resolved(value);
        self.layouts_of(value).uses += 1;
        value
    }

    fn all_used(&mut self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.used(value)).collect()
    }

    fn block(&mut self, ops: &'a [Op]) -> Result<Vec<Op>> {
        let mut flat = Vec::with_capacity(ops.len());
        for op in ops {
            if op.regions().is_empty() && !has_rule(op.def) && !op.def.is_composite() {
                for &result in &op.results {
                    let stated = self.state(result);
                    self.layouts_of(result).computed = Some(self.replicated(result, stated));
                }
                flat.push(self.copy(op, Vec::new()));
            } else {
                self.operation(op, &mut flat)?;
            }
        }
        Ok(flat)
    }

    fn copy(&mut self, op: &Op, regions: Vec<Block>) -> Op {
        let (operands, results) = (self.all_used(&op.operands), op.results.clone());
        Op::new(op.def, operands, results, op.attrs.clone(), regions, op.origin().clone())
    }

    fn operation(&mut self, op: &'a Op, flat: &mut Vec<Op>) -> Result<()> {
        let id = self.catalogue.template_id(op)?;
        let held = |&operand: &Value| {
            let layouts = self.flat.layouts[operand.index()];
            layouts.stated.or(layouts.computed)
        };
        let operands = op.operands.iter().map(held).collect();
        let results = op.results.iter().map(|&result| self.state(result)).collect();
        let written = Written::read(op, id, self.catalogue, self.warnings);
        let shares = written.shares.clone();
        let key = (Surroundings { template: id, operands, results }, written);
        let strategies = self.known.entry(key).or_insert_with_key(|(around, written)| {
            around.strategies(self.catalogue, |_, member, implied| written.split_of(member).unwrap_or(implied)).into()
        });
        let (strategies, template) = (strategies.clone(), self.catalogue.template(id).clone());
        if let Some(insides) = &template.insides {
            let values = self.open(op, insides, flat);
            self.place_insides(&template, &values, &strategies, &shares);
            return Ok(());
        }
        op.results.iter().zip(&*strategies).for_each(|(&result, &strategy)| self.compute_by(result, strategy));
        let mut regions = Vec::new();
        for region in op.regions() {
            for (&param, &strategy) in region.params.iter().zip(&*strategies) {
                self.state(param);
                self.compute_by(param, strategy);
            }
            let ops = self.block(&region.ops)?;
            regions.push(Block { params: region.params.clone(), ops, results: self.all_used(&region.results) });
        }
        flat.push(self.copy(op, regions));
        Ok(())
    }

    /// Adds a composite's insides, and gives the value that stands for each of theirs.
    fn open(&mut self, op: &Op, insides: &Function, flat: &mut Vec<Op>) -> Vec<Option<Value>> {
        let mut values = vec![None; insides.values().len()];
        for (param, &operand) in insides.params().iter().zip(&op.operands) {
            values[param.value.index()] = Some(self.resolved(operand));
        }
        for (output, &result) in insides.outputs().iter().zip(&op.results) {
            let first = *values[output.value.index()].get_or_insert(result);
            if first != result {
                self.alias(result, first);
            }
        }
        for inner in &insides.ops {
            let mut outer = |inner: &Value| {
                *values[inner.index()].get_or_insert_with(|| {
                    self.flat.layouts.push(ValueLayouts::default());
                    let name = op.origin().value.clone();
                    self.flat.function.add_value(ValueData { name, derived: true, ..insides.value(*inner).clone() })
                })
            };
            let operands: Values = inner.operands.iter().map(&mut outer).collect();
            let results = inner.results.iter().map(outer).collect();
            let (operands, attrs, origin) = (self.all_used(&operands), inner.attrs.clone(), op.origin().clone());
            flat.push(Op::new(inner.def, operands, results, attrs, Vec::new(), origin));
        }
        values
    }

    fn alias(&mut self, result: Value, original: Value) {
        self.aliases.insert(result, original);
        let [own, other] = [result, original].map(|value| self.flat.layouts[value.index()]);
        self.layouts_of(result).computed = other.stated.or(other.computed);
        self.layouts_of(original).shared = other.shared.or(own.shared);
        let ValueData { name, derived, .. } = self.flat.function.value(result).clone();
        let target = self.flat.function.value_mut(original);
        if target.derived {
            (target.name, target.derived) = (name, derived);
        }
    }

    fn place_insides(
        &mut self,
        template: &Template,
        values: &[Option<Value>],
        strategies: &[StrategyId],
        shares: &[(usize, StrategyId)],
    ) {
        let value_of = |position: usize| template.members[position].value.and_then(|inner| values[inner.index()]);
        for (position, &strategy) in strategies.iter().enumerate() {
            value_of(position).into_iter().for_each(|value| self.compute_by(value, strategy));
        }
        for &(position, strategy) in shares {
            let shared = Some(self.catalogue.result_type(strategy));
            value_of(position).into_iter().for_each(|value| self.layouts_of(value).shared = shared);
        }
    }

    fn outputs(&mut self) {
        for (at, output) in self.catalogue.function.outputs().iter().enumerate() {
            let value = self.used(output.value);
            let stated = output.global.as_ref().and_then(|global| self.closed(global));
            let returned = stated.unwrap_or_else(|| self.flat.held(value));
            self.flat.function.outputs_mut()[at].value = value;
            self.flat.returned.push(returned);
        }
    }
}
