//! Makes a function of a task, so that passes and engines can take it, and puts such functions back together.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Staged, Task};
use crate::ir::{Block, Function, Op, Output, OutputRole, Param, Value, ValueData, Values};

/// The code of one task, or of several that run in a row.
pub struct Excerpt {
    /// It takes the `inputs` and then what is accumulated so far. It gives the `outputs` and then what is accumulated next.
    pub function: Function,
    /// For each parameter and each result, the value of the whole program that it is.
    pub params: Vec<Value>,
    pub results: Vec<Value>,
}

/// Copies operations from one function to another.
struct Copier<'a> {
    from: &'a Function,
    to: &'a mut Function,
    copies: FxHashMap<Value, Value>,
}

impl Copier<'_> {
    fn value(&mut self, value: Value) -> Value {
        *self.copies.entry(value).or_insert_with(|| self.to.add_value(self.from.value(value).clone()))
    }

    fn values(&mut self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn op(&mut self, op: &Op) -> Op {
        let (operands, regions) = (self.values(&op.operands), op.regions.iter().map(|it| self.region(it)).collect());
        Op::new(op.def, operands, self.values(&op.results), op.attrs.clone(), regions, op.origin.clone())
    }

    fn region(&mut self, region: &Block) -> Block {
        let (params, ops) = (self.values(&region.params), region.ops.iter().map(|op| self.op(op)).collect());
        Block { params, ops, results: self.values(&region.results) }
    }
}

impl Staged<'_> {
    pub fn excerpt(&self, task: usize) -> Excerpt {
        let task = &self.tasks[task];
        self.excerpt_of(&[task], &task.inputs, &task.outputs)
    }

    /// The code of several tasks as one function.
    pub fn excerpt_of(&self, tasks: &[&Task<'_>], inputs: &[Value], outputs: &[Value]) -> Excerpt {
        let whole = self.function;
        let accumulators = || tasks.iter().flat_map(|task| &task.accumulators);
        let params: Vec<Value> = inputs.iter().copied().chain(accumulators().map(|it| it.so_far.result())).collect();
        let results: Vec<Value> = outputs.iter().copied().chain(accumulators().map(|it| it.next())).collect();
        let mut function = Function {
            name: whole.value(tasks[0].marker.result()).name.to_string(),
            meshes: whole.meshes.clone(),
            facts: whole.facts.clone(),
            ..Function::default()
        };
        let mut copier = Copier { from: whole, to: &mut function, copies: FxHashMap::default() };
        let own_params = copier.values(&params);
        let ops = tasks.iter().flat_map(|task| &task.ops).map(|op| copier.op(op)).collect();
        let own_results = copier.values(&results);
        function.ops = ops;
        self.declare_params(&mut function, &params, &own_params);

        // The code may write over what it replaces: its accumulators, and the state of the whole program.
        let mut replaced: FxHashMap<Value, Value> = accumulators().map(|it| (it.next(), it.so_far.result())).collect();
        if tasks.iter().all(|task| !task.phase.repeats()) {
            replaced.extend(whole.replaced_arguments().into_iter().map(|(old, at)| (whole.outputs[at].value, old)));
        }
        let own_param: FxHashMap<Value, Value> = params.iter().copied().zip(own_params).collect();
        for (at, (result, value)) in results.iter().zip(own_results).enumerate() {
            let old = replaced.remove(result).and_then(|old| own_param.get(&old));
            let role = old.map(|&old| OutputRole::Replaces(function.value(old).name.clone()));
            let name = role.as_ref().map_or_else(|| format!("out{at}"), OutputRole::result_name);
            function.outputs.push(Output { name: name.into(), value, global: Some(function.ty(value).clone()), role });
        }
        Excerpt { function, params, results }
    }

    fn declare_params(&self, function: &mut Function, params: &[Value], own_params: &[Value]) {
        let weights = self.function.params.iter().filter(|param| param.weight.is_some());
        let weights: FxHashMap<Value, &Param> = weights.map(|param| (param.value, param)).collect();
        let mut names = FxHashSet::default();
        for (param, &value) in params.iter().zip(own_params) {
            let ValueData { name, derived, .. } = function.value_mut(value);
            while !names.insert(name.clone()) {
                *name = Arc::from(format!("{name}.{}", names.len()));
            }
            *derived = false;
            let argument = Param { value, global: None, weight: None };
            function.params.push(weights.get(param).map_or(argument, |&weight| Param { value, ..weight.clone() }));
        }
    }
}

/// A staged function that is being rebuilt from new code for its tasks.
pub struct Reassembly<'a> {
    staged: &'a Staged<'a>,
    function: Function,
    /// The values that stand for the outputs of the old code.
    successors: FxHashMap<Value, Value>,
    /// For each task.
    code: Vec<Vec<Op>>,
}

impl<'a> Reassembly<'a> {
    /// Each task starts with the code that it has.
    pub fn new(staged: &'a Staged<'a>) -> Self {
        let code = staged.tasks.iter().map(|task| task.ops.iter().copied().cloned().collect()).collect();
        Self { staged, function: staged.function.without_operations(), successors: FxHashMap::default(), code }
    }

    /// Gives some tasks the code of an excerpt whose function has been changed. `owner` says which of them has each
    /// operation, by its position.
    pub fn replace(&mut self, tasks: &[usize], excerpt: &Excerpt, mut owner: impl FnMut(usize) -> usize) {
        let from = &excerpt.function;
        let copies = from.params.iter().map(|param| param.value).zip(excerpt.params.iter().copied()).collect();
        let mut copier = Copier { from, to: &mut self.function, copies };
        tasks.iter().for_each(|&task| self.code[task].clear());
        for (position, op) in from.ops.iter().enumerate() {
            self.code[owner(position)].push(copier.op(op));
        }
        for (output, &old) in from.outputs.iter().zip(&excerpt.results) {
            let new = copier.value(output.value);
            self.successors.extend((new != old).then_some((old, new)));
        }
    }

    pub fn finish(self) -> Function {
        let Self { staged, mut function, successors, code } = self;
        for (task, code) in staged.tasks.iter().zip(code) {
            let sends = task.sends.iter().map(|&send| staged.sends[send].op);
            let leaving = task.accumulators.iter().map(|it| it.total).chain(task.joins.iter().copied()).chain(sends);
            function.ops.extend([task.marker].into_iter().chain(task.accumulators.iter().map(|it| it.so_far)).cloned());
            function.ops.extend(code.into_iter().chain(leaving.cloned()));
        }
        // An output that only hands on an input stands for a value that has a successor of its own.
        let latest = |value: &mut Value| {
            while let Some(&successor) = successors.get(value) {
                *value = successor;
            }
        };
        function.ops.iter_mut().for_each(|op| op.for_each_use_mut(&latest));
        function.outputs.iter_mut().for_each(|output| latest(&mut output.value));
        function
    }
}
