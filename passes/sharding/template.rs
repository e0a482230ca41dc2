//! An operation as sharding sees it: the primitives that it is made of, each with its rule.

use std::hash::{Hash, Hasher};

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Type, Value};
use irc_dialects::{Result, cf, ensure};
use smallvec::{SmallVec, smallvec};

use super::catalogue::Catalogue;
use super::ids::RuleId;

/// An operation, compared by all that its description or its insides depend on.
pub struct OpKey<'a> {
    pub function: &'a Function,
    pub op: &'a Op,
}

impl OpKey<'_> {
    fn operands(&self) -> impl Iterator<Item = impl Hash + PartialEq> {
        let operands = self.op.operands.iter().map(|&operand| self.function.value(operand));
        operands.map(|data| (data.ty.element, &data.ty.shape, data.literal))
    }
}

impl Hash for OpKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.op.def, &self.op.attrs).hash(state);
        self.operands().for_each(|operand| operand.hash(state));
    }
}

impl PartialEq for OpKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.op.def == other.op.def && self.op.attrs == other.op.attrs && self.operands().eq(other.operands())
    }
}

impl Eq for OpKey<'_> {}

/// Where a value inside a template comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberInput {
    /// A number, which every rank has.
    Literal,
    Operand(usize),
    Member(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    Primitive,
    /// What an operation without a description reads or gives. Every rank has all of it.
    Whole,
    /// A result of a branch or a loop. It has one layout, in which it enters and leaves every region.
    Carried,
}

/// One part of an operation that is split in a way of its own.
pub struct Member {
    pub kind: MemberKind,
    pub rule: RuleId,
    /// The name of the operation that it is or belongs to.
    pub name: &'static str,
    pub inputs: SmallVec<[MemberInput; 4]>,
    /// Its value among a composite's insides.
    pub value: Option<Value>,
}

pub struct Template {
    /// In the order in which they run.
    pub members: Vec<Member>,
    pub results: SmallVec<[MemberInput; 2]>,
    /// Of a composite.
    pub insides: Option<Function>,
}

/// The values that become a result of a branch or a loop: the one that enters, if any, and those that are yielded.
pub fn carried_sources(op: &Op, result: usize) -> Vec<Value> {
    let yielded = op.regions().iter().map(|region| region.results[region.results.len() - op.results.len() + result]);
    op.operands.get(result + 1).copied().into_iter().chain(yielded).collect()
}

impl Template {
    /// The template of a primitive, a composite, a branch or a loop.
    pub fn new(function: &Function, op: &Op, catalogue: &mut Catalogue<'_>) -> Result<Self> {
        if !op.regions().is_empty() {
            return Self::of_control_flow(function, op, catalogue);
        }
        let Some(rule) = catalogue.rule_of_primitive(function, op)? else {
            return Self::of_composite(function.expand(op)?, op, catalogue);
        };
        let inputs = (0..op.operands.len()).map(MemberInput::Operand).collect();
        let member = Member { kind: MemberKind::Primitive, rule, name: op.def.name, inputs, value: None };
        Ok(Self { members: vec![member], results: smallvec![MemberInput::Member(0)], insides: None })
    }

    fn of_control_flow(function: &Function, op: &Op, catalogue: &mut Catalogue<'_>) -> Result<Self> {
        ensure!(cf::is_control_flow(op.def), Unsupported, "{}: its regions cannot be sharded", op.origin());
        let mut members = Vec::new();
        for (at, &result) in op.results.iter().enumerate() {
            let sources: Vec<&Type> = carried_sources(op, at).into_iter().map(|source| function.ty(source)).collect();
            let rule = catalogue.rule_handing_on(&sources, function.ty(result));
            members.push(Member {
                kind: MemberKind::Carried,
                rule,
                name: op.def.name,
                inputs: smallvec![],
                value: None,
            });
        }
        Ok(Self { results: (0..members.len()).map(MemberInput::Member).collect(), members, insides: None })
    }

    fn of_composite(insides: Function, op: &Op, catalogue: &mut Catalogue<'_>) -> Result<Self> {
        catalogue.note_data_symbols(&insides);
        let (mut sources, mut members) = (vec![MemberInput::Literal; insides.values().len()], Vec::new());
        for (at, param) in insides.params().iter().enumerate() {
            sources[param.value.index()] = MemberInput::Operand(at);
        }
        for inner in &insides.ops {
            ensure!(
                inner.regions().is_empty(),
                Unsupported,
                "{}: the regions inside it cannot be sharded",
                op.origin()
            );
            let name = inner.def.name;
            let inputs: SmallVec<_> = inner.operands.iter().map(|operand| sources[operand.index()]).collect();
            if let Some(rule) = catalogue.rule_of_primitive(&insides, inner)? {
                sources[inner.result().index()] = MemberInput::Member(members.len());
                members.push(Member { kind: MemberKind::Primitive, rule, name, inputs, value: Some(inner.result()) });
                continue;
            }
            for (input, &operand) in inputs.into_iter().zip(&inner.operands) {
                let rule = catalogue.identity_rule(insides.ty(operand));
                members.push(Member { kind: MemberKind::Whole, rule, name, inputs: smallvec![input], value: None });
            }
            for &result in &inner.results {
                sources[result.index()] = MemberInput::Member(members.len());
                let (rule, inputs) = (catalogue.identity_rule(insides.ty(result)), smallvec![MemberInput::Literal]);
                members.push(Member { kind: MemberKind::Whole, rule, name, inputs, value: Some(result) });
            }
        }
        let results = insides.outputs().iter().map(|output| sources[output.value.index()]).collect();
        Ok(Self { members, results, insides: Some(insides) })
    }
}
