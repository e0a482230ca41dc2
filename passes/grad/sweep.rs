//! The walk from results back to parameters.

use irc_dialects::internal::*;
use irc_dialects::ir::{
    Backward, Builder, Call, Decompose, ElementType, Function, Gradient, Op, Origin, Semantics, Value,
};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, cf, ensure, error, tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gate::Gates;
use super::replay::Replay;

pub struct Sweep {
    pub builder: Builder,
    /// The values that change with a wanted parameter. No gradient is built for any other.
    pub varied: FxHashSet<Value>,
    /// What each value's uses have added to its gradient so far.
    pub gradients: FxHashMap<Value, Value>,
    /// The lengths of the loops that a counter ends, by their first results.
    pub turns: FxHashMap<Value, Dim>,
    /// How many loops lie around the operations that are being added.
    pub open_loops: usize,
    gates: Gates,
}

impl Sweep {
    pub fn new(builder: Builder, wanted: &[Value]) -> Self {
        Self {
            builder,
            varied: wanted.iter().copied().collect(),
            gradients: FxHashMap::default(),
            turns: FxHashMap::default(),
            open_loops: 0,
            gates: Gates::default(),
        }
    }

    /// Carries the gradients of some values back through `ops`, to the values that those read.
    pub fn differentiate(&mut self, ops: &[Op], seeds: &[(Value, Value)]) -> Result<()> {
        spread(self.builder.function(), ops, &mut self.varied);
        seeds.iter().try_for_each(|&(value, gradient)| self.accumulate(value, gradient))?;
        self.walk_back(ops)
    }

    /// As [`Self::differentiate`], where the varied values are marked and the gradients have arrived.
    pub fn walk_back(&mut self, ops: &[Op]) -> Result<()> {
        ops.iter().rev().try_for_each(|op| self.step(op))
    }

    /// Runs the operations of a region again, in the open block. Gives the copies, with their varied values marked.
    pub fn replayed(&mut self, replay: &mut Replay, ops: &[Op]) -> Result<Vec<Op>> {
        let first = self.builder.open_ops().len();
        replay.ops(&mut self.builder, ops)?;
        for (original, &copy) in &replay.values {
            if let Some(&turns) = self.turns.get(original) {
                self.turns.insert(copy, replay.dim(turns));
            }
        }
        let copies = self.builder.open_ops()[first..].to_vec();
        spread(self.builder.function(), &copies, &mut self.varied);
        Ok(copies)
    }

    /// The varied values that an operation or its regions read, each once.
    pub fn varied_uses(&self, op: &Op) -> indexmap::IndexSet<Value> {
        let mut uses = indexmap::IndexSet::new();
        op.for_each_use(|value| uses.extend(self.varied.get(&value)));
        uses
    }

    /// The finished gradient of a value; zeros if nothing depends on it.
    pub fn take_gradient(&mut self, value: Value) -> Result<Value> {
        self.gradients.remove(&value).map_or_else(|| self.builder.full_like(value, 0), Ok)
    }

    pub fn accumulate(&mut self, value: Value, gradient: Value) -> Result<()> {
        if self.varied.contains(&value) {
            let share = self.summed_to(gradient, value)?;
            self.gates.note_reduction(&self.builder, gradient, share);
            let mut total = share;
            if let Some(&earlier) = self.gradients.get(&value) {
                total = self.builder.add(earlier, share)?;
                self.gates.note_addition([earlier, share], total);
            }
            self.gradients.insert(value, total);
        }
        Ok(())
    }

    /// For a value that crosses the edge of a region, where a dim may be a symbol of its own on one side.
    pub fn accumulate_reshaped(&mut self, value: Value, gradient: Value) -> Result<()> {
        let gradient = self.builder.reshape(gradient, &self.builder.shape(value))?;
        self.accumulate(value, gradient)
    }

    fn step(&mut self, op: &Op) -> Result<()> {
        let arriving: Vec<_> = op.results.iter().map(|result| self.gradients.remove(result)).collect();
        let blame = |error| op.origin().blame(error);
        match (&arriving[..], *op.def.gradient(), *op.def.semantics()) {
            _ if arriving.iter().all(Option::is_none) => Ok(()),
            ([Some(cotangent)], ..) if op.def == &tensor::GATHER && self.is_summed_over_turns(op.operands[0]) => {
                self.add_rows(op, *cotangent).map_err(blame)
            }
            ([Some(cotangent), others @ ..], Some(gradient), _) if others.iter().all(Option::is_none) => {
                self.apply(op, gradient, *cotangent).map_err(blame)
            }
            _ if op.def == &tensor::SPLIT => self.join(op, &arriving).map_err(blame),
            (_, _, Semantics::Composite(decompose)) => self.look_inside(op, decompose, &arriving),
            _ if op.def == &cf::IF => self.branch(op, &arriving),
            _ if op.def == &cf::WHILE => self.repeat(op, &arriving),
            _ => Err(blame(error!(Unsupported, "`{}` has no gradient; `stop_gradient` leaves it out", op.def.name))),
        }
    }

    /// Names the next operations after the value whose gradient they compute.
    pub fn work_for(&mut self, op: &Op, value: Value) {
        let value = format!("d_{}", self.builder.function().value(value).name).into();
        self.builder.set_origin(Origin { value, ..op.origin().clone() });
    }

    fn apply(&mut self, op: &Op, gradient: Gradient, cotangent: Value) -> Result<()> {
        for (position, &operand) in op.operands.iter().enumerate() {
            if self.varied.contains(&operand) {
                self.work_for(op, operand);
                let request = Backward::of(op, cotangent, position);
                if let Some(gradient) = gradient(&mut self.builder, &request)? {
                    let gradient = self.gates.pass(&mut self.builder, op, position, cotangent, gradient)?;
                    self.accumulate(operand, gradient)?;
                }
            }
        }
        Ok(())
    }

    fn is_summed_over_turns(&self, value: Value) -> bool {
        self.open_loops > 0 && self.gradients.contains_key(&value)
    }

    /// The gradient of a `gather`, added to the table's in place. So a turn of a loop costs only the rows that it read.
    fn add_rows(&mut self, op: &Op, cotangent: Value) -> Result<()> {
        let (table, indices) = (op.operands[0], op.operands[1]);
        self.work_for(op, table);
        let (operands, attrs) = ([self.gradients[&table], indices, cotangent], op.attrs.clone().with("reduce", "sum"));
        self.gradients.insert(table, self.builder.emit_one(&tensor::SCATTER, &operands, attrs)?);
        Ok(())
    }

    /// The gradient of `split`, which needs those of all its results at once.
    fn join(&mut self, op: &Op, arriving: &[Option<Value>]) -> Result<()> {
        self.work_for(op, op.operands[0]);
        let mut cotangents = Vec::new();
        for (&part, cotangent) in op.results.iter().zip(arriving) {
            cotangents.push(cotangent.map_or_else(|| self.builder.full_like(part, 0), Ok)?);
        }
        let gradient = tensor::split_gradient(&mut self.builder, &op.attrs, &cotangents)?;
        self.accumulate(op.operands[0], gradient)
    }

    /// Computes a composite's insides again, so that the forward program can keep it whole.
    fn look_inside(&mut self, op: &Op, decompose: Decompose, arriving: &[Option<Value>]) -> Result<()> {
        self.builder.set_origin(op.origin().clone());
        self.builder.begin_region(&[])?;
        let results = decompose(&mut self.builder, &Call::of(op))?;
        let insides = self.builder.end_region(&[])?.ops;
        insides.iter().for_each(|inner| self.builder.push(inner.clone()));
        let seeds: Vec<_> = results.into_iter().zip(arriving).filter_map(|(result, g)| Some((result, (*g)?))).collect();
        self.differentiate(&insides, &seeds)
    }

    /// Sums a gradient over the dims that `value` was broadcast along.
    fn summed_to(&mut self, gradient: Value, value: Value) -> Result<Value> {
        let (shape, b) = (self.builder.shape(value), &mut self.builder);
        let (full, element) = (b.shape(gradient), b.element(value));
        ensure!(b.element(gradient) == element, Invalid, "a gradient is {}, not {element}", b.element(gradient));
        let Some(added) = full.len().checked_sub(shape.len()) else {
            bail!(Invalid, "a gradient has {} dims, not {}", full.len(), shape.len());
        };
        let repeated = |axis: &usize| *axis < added || (shape[axis - added] == Dim::ONE && full[*axis] != Dim::ONE);
        let axes: Vec<usize> = (0..full.len()).filter(repeated).collect();
        let mut sum = b.sum(gradient, &axes, added == 0)?;
        if added > 0 {
            sum = b.unsqueeze(sum, &axes[added..].iter().map(|axis| axis - added).collect::<Vec<_>>())?;
        }
        for (axis, (&size, full)) in shape.iter().zip(b.shape(sum)).enumerate() {
            let facts = b.function().facts();
            if !facts.equal(size, full) && !facts.at_most(2.into(), size) {
                // Only the run shows whether this dim was 1 and stretched.
                let (total, same) = (b.sum(sum, &[axis], true)?, b.narrow(sum, axis, Dim::ZERO, size)?);
                let stretched = b.literal(size, ElementType::I64).and_then(|size| b.equal(size, 1))?;
                sum = b.select(stretched, total, same)?;
            }
        }
        b.reshape(sum, &shape)
    }
}

/// Adds the results that change with a varied value.
pub fn spread(function: &Function, ops: &[Op], varied: &mut FxHashSet<Value>) {
    for op in ops.iter().filter(|op| op.def != &tensor::STOP_GRADIENT) {
        let mut is_varied = false;
        op.for_each_use(|value| is_varied |= varied.contains(&value));
        varied.extend(op.results.iter().filter(|&&result| is_varied && function.ty(result).element.is_float()));
    }
}
