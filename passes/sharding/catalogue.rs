//! The templates, rules, strategies, types and routes of one function. Layers repeat, so each is worked out once.

use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, ElementType, Function, Op, OpDef, Type};
use irc_dialects::shape::{Facts, Shape};
use irc_dialects::{Name, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cost::Cost;
use super::ids::{RuleId, StrategyId, TemplateId, TypeId};
use super::route::{self, Route};
use super::rules::{self, Rule, Setting};
use super::strategy::Strategy;
use super::template::{OpKey, Template};

/// All that the rule of a primitive depends on; last, how many symbols are known to come from data. The values of
/// numbers are no part of it, so layers that differ only in the seeds of their dropouts are equal.
type RuleKey = (&'static OpDef, Attrs, Vec<(ElementType, Shape)>, usize);

pub struct Catalogue<'a> {
    pub function: &'a Function,
    data_symbols: Vec<Name>,
    templates: Vec<Arc<Template>>,
    template_ids: FxHashMap<OpKey<'a>, TemplateId>,
    rules: Vec<Arc<Rule>>,
    primitive_rules: FxHashMap<RuleKey, RuleId>,
    identity_rules: FxHashMap<(ElementType, Shape), RuleId>,
    strategies: IndexSet<(RuleId, Strategy), FxBuildHasher>,
    /// For each strategy.
    outcomes: Vec<Outcome>,
    types: IndexSet<Arc<Type>, FxBuildHasher>,
    routes: FxHashMap<(TypeId, TypeId), Route>,
}

/// The types that a strategy leads to, and what it costs by itself.
struct Outcome {
    types: Vec<TypeId>,
    inner_cost: Cost,
}

impl<'a> Catalogue<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut catalogue = Self {
            function,
            data_symbols: Vec::new(),
            templates: Vec::new(),
            template_ids: FxHashMap::default(),
            rules: Vec::new(),
            primitive_rules: FxHashMap::default(),
            identity_rules: FxHashMap::default(),
            strategies: IndexSet::default(),
            outcomes: Vec::new(),
            types: IndexSet::default(),
            routes: FxHashMap::default(),
        };
        catalogue.note_data_symbols(function);
        catalogue
    }

    pub fn facts(&self) -> &'a Facts {
        self.function.facts()
    }

    /// Tells the rules made from now on of the symbols that a function binds from data.
    pub fn note_data_symbols(&mut self, function: &Function) {
        function.walk(|op| self.data_symbols.extend(op.defined_symbols()));
    }

    fn setting(&self) -> Setting<'_> {
        Setting { facts: self.function.facts(), data_symbols: &self.data_symbols }
    }

    pub fn template(&self, id: TemplateId) -> &Arc<Template> {
        &self.templates[id.index()]
    }

    /// The template of a primitive, a composite, a branch or a loop.
    pub fn template_id(&mut self, op: &'a Op) -> Result<TemplateId> {
        let key = OpKey { function: self.function, op };
        if let Some(&known) = self.template_ids.get(&key) {
            return Ok(known);
        }
        let template = Template::new(self.function, op, self)?;
        let id = TemplateId::new(self.templates.len());
        self.templates.push(template.into());
        // The key says nothing of regions.
        if op.regions().is_empty() {
            self.template_ids.insert(key, id);
        }
        Ok(id)
    }

    pub fn rules(&self) -> &[Arc<Rule>] {
        &self.rules
    }

    pub fn rule(&self, id: RuleId) -> &Arc<Rule> {
        &self.rules[id.index()]
    }

    fn add_rule(&mut self, rule: Rule) -> RuleId {
        self.rules.push(rule.into());
        RuleId::new(self.rules.len() - 1)
    }

    /// None for an operation that is no primitive.
    pub fn rule_of_primitive(&mut self, function: &Function, op: &Op) -> Result<Option<RuleId>> {
        let operands = function.operand_types(op);
        let kinds = operands.iter().map(|ty| (ty.element, ty.shape.clone())).collect();
        let key = (op.def, op.attrs.clone(), kinds, self.data_symbols.len());
        if let Some(&known) = self.primitive_rules.get(&key) {
            return Ok(Some(known));
        }
        let Some(nest) = rules::described(function, op)? else { return Ok(None) };
        let rule = self.add_rule(Rule::derive(op, nest, &operands, self.setting()));
        Ok(Some(*self.primitive_rules.entry(key).or_insert(rule)))
    }

    pub fn rule_handing_on(&mut self, operands: &[&Type], result: &Type) -> RuleId {
        self.add_rule(Rule::handing_on(operands, result, self.setting()))
    }

    /// The rule of a value of this type that is handed on unchanged.
    pub fn identity_rule(&mut self, ty: &Type) -> RuleId {
        let key = (ty.element, ty.shape.clone());
        self.identity_rules.get(&key).copied().unwrap_or_else(|| {
            let rule = self.rule_handing_on(&[ty], ty);
            *self.identity_rules.entry(key).or_insert(rule)
        })
    }

    pub fn strategy(&self, id: StrategyId) -> &Strategy {
        &self.strategies[id.index()].1
    }

    pub fn rule_of(&self, id: StrategyId) -> RuleId {
        self.strategies[id.index()].0
    }

    pub fn strategy_id(&mut self, rule: RuleId, strategy: Strategy) -> StrategyId {
        let (index, is_new) = self.strategies.insert_full((rule, strategy));
        let id = StrategyId::new(index);
        if is_new {
            let (rule, strategy) = (self.rule(rule), self.strategy(id));
            let types = strategy.types(rule);
            let inner_cost = strategy.inner_cost(rule, &types);
            let types = types.iter().map(|ty| self.type_id(ty)).collect();
            self.outcomes.push(Outcome { types, inner_cost });
        }
        id
    }

    /// The types of the operands, and last of the result.
    pub fn port_types(&self, id: StrategyId) -> &[TypeId] {
        &self.outcomes[id.index()].types
    }

    pub fn result_type(&self, id: StrategyId) -> TypeId {
        *self.port_types(id).last().expect("a rule has a result")
    }

    /// What the ranks must exchange inside the operation.
    pub fn inner_cost(&self, id: StrategyId) -> Cost {
        self.outcomes[id.index()].inner_cost
    }

    pub fn ty(&self, id: TypeId) -> &Arc<Type> {
        &self.types[id.index()]
    }

    pub fn type_id(&mut self, ty: &Type) -> TypeId {
        let simplified = ty.map_dims(|dim| self.facts().simplify(dim));
        TypeId::new(self.types.insert_full(simplified.into()).0)
    }

    pub fn route(&mut self, from: TypeId, to: TypeId) -> &Route {
        let (types, facts) = (&self.types, self.facts());
        self.routes.entry((from, to)).or_insert_with(|| route::between(&types[from.index()], &types[to.index()], facts))
    }
}
