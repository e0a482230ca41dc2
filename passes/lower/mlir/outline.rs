//! The steps of a program as MLIR functions on tensors, for people to read.
//!
//! The runtime performs these steps itself, so each is shown as a call of a declared function: a launch lists its
//! kernels, and a collective or another host operation keeps its name and attributes.

use indexmap::{IndexMap, IndexSet};
use irc_dialects::ir;
use melior::Context;
use melior::ir::attribute::{ArrayAttribute, FlatSymbolRefAttribute};
use melior::ir::r#type::RankedTensorType;
use melior::ir::{Attribute, Module, Type, Value};
use rustc_hash::FxHashMap;

use super::Cursor;
use super::kernel::element_type;
use crate::lower::kernel::kernel_name;
use crate::lower::program::{Action, HostId, LoweredProgram, Register, Sequence, Step};

const DYNAMIC_SIZE: u64 = i64::MIN as u64;

pub fn add_outline<'c>(context: &'c Context, module: &Module<'c>, program: &LoweredProgram) {
    let body = module.body();
    let mut outline = Outline { top: Cursor { context, block: &body }, program, declared: IndexMap::new(), regions: 0 };
    outline.function("setup", &program.setup, &[]);
    outline.function("main", &program.main, &program.setup.results);
}

struct Outline<'c, 'a> {
    top: Cursor<'c, 'a>,
    program: &'a LoweredProgram,
    /// For each kind of step, the signatures that it has been declared with.
    declared: IndexMap<&'static str, IndexSet<[Vec<&'a ir::Type>; 2]>>,
    regions: usize,
}

impl<'c, 'a> Outline<'c, 'a> {
    fn function(&mut self, name: &str, sequence: &Sequence, borrowed: &[Register]) {
        let params = [&sequence.params, borrowed].concat();
        let (top, types) = (self.top, self.types(&params));
        let body = top.region(&types, |at, arguments| {
            let mut values: FxHashMap<Register, Value> =
                params.iter().copied().zip(arguments.iter().copied()).collect();
            for step in &sequence.steps {
                let operands: Vec<Value> = step.reads.iter().map(|register| values[register]).collect();
                let results =
                    at.operation("func.call", &operands, &self.attributes(step), &self.types(&step.defines), vec![]);
                values.extend(step.defines.iter().copied().zip(results));
            }
            at.effect(
                "func.return",
                &sequence.results.iter().map(|register| values[register]).collect::<Vec<_>>(),
                &[],
            );
        });
        top.function(name, &types, &self.types(&sequence.results), Some(body));
    }

    fn attributes(&mut self, step: &Step) -> Vec<(&'static str, Attribute<'c>)> {
        let top = self.top;
        let mut attributes = vec![("irc.origin", top.text(&step.origin.to_string()))];
        let kind = match &step.action {
            Action::Launch(launch) => {
                let kernels = launch.calls.iter().map(|call| self.symbol(&kernel_name(call.kernel.index())));
                attributes.push(("irc.kernels", self.list(kernels.collect())));
                "launch"
            }
            Action::Alias => "view",
            Action::Append => "append",
            Action::Wait => "wait",
            Action::Literal(number) => {
                attributes.push(("irc.value", top.text(&number.to_string())));
                "literal"
            }
            Action::Host(host) => self.host(step, *host, &[], &mut attributes),
            Action::If(host, branches) => self.host(step, *host, &branches[..], &mut attributes),
            Action::While(host, repetition) => {
                self.host(step, *host, std::slice::from_ref(&repetition.body), &mut attributes)
            }
        };
        let callee = self.declare(kind, step);
        attributes.push(("callee", self.symbol(&callee)));
        attributes
    }

    /// Writes the regions as functions, adds the operation's attributes, and gives its name.
    fn host(
        &mut self,
        step: &Step,
        host: HostId,
        regions: &[Sequence],
        attributes: &mut Vec<(&'static str, Attribute<'c>)>,
    ) -> &'static str {
        let host = self.program.host(host);
        let mut functions = Vec::new();
        for region in regions {
            self.regions += 1;
            let name = format!("region{}", self.regions);
            self.function(&name, region, &step.reads[host.operands..]);
            functions.push(self.symbol(&name));
        }
        if !functions.is_empty() {
            attributes.push(("irc.regions", self.list(functions)));
        }
        let written: Vec<String> = host.attrs.iter().map(|(key, value)| format!("{key} = {value}")).collect();
        attributes.push(("irc.attributes", self.top.text(&written.join(", "))));
        host.name
    }

    fn symbol(&self, name: &str) -> Attribute<'c> {
        FlatSymbolRefAttribute::new(self.top.context, name).into()
    }

    fn list(&self, items: Vec<Attribute<'c>>) -> Attribute<'c> {
        ArrayAttribute::new(self.top.context, &items).into()
    }

    fn declare(&mut self, kind: &'static str, step: &Step) -> String {
        let program = self.program;
        let signature =
            [&step.reads, &step.defines].map(|list| list.iter().map(|&register| program.ty(register)).collect());
        let (number, is_new) = self.declared.entry(kind).or_default().insert_full(signature);
        let name = format!("{kind}.{number}");
        if is_new {
            self.top.function(&name, &self.types(&step.reads), &self.types(&step.defines), None);
        }
        name
    }

    fn types(&self, registers: &[Register]) -> Vec<Type<'c>> {
        let tensor = |&register: &Register| {
            let ty = self.program.ty(register);
            let size = |dim: &irc_dialects::shape::Dim| dim.as_constant().and_then(|size| size.try_into().ok());
            let sizes: Vec<u64> = ty.shape.iter().map(|dim| size(dim).unwrap_or(DYNAMIC_SIZE)).collect();
            RankedTensorType::new(&sizes, element_type(self.top.context, ty.element), None).into()
        };
        registers.iter().map(tensor).collect()
    }
}
