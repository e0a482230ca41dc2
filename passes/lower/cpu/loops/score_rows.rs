//! The sweeps over a row of attention's scores.

use irc_dialects::Result;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::schedule::Schedule;
use super::sweep::{Buffered, Row};
use crate::fusion::{Group, Level, Nest, Role};
use crate::lower::Target;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::kernel::elements::{Evaluator, Lanes, placed};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

pub struct ScoreRows<'a> {
    group: &'a Group<'a>,
    nest: &'a Nest,
    weights: &'a [Value],
    schedule: Schedule,
}

impl<'a> ScoreRows<'a> {
    pub fn new(group: &'a Group<'a>, nest: &'a Nest, weights: &'a [Value], target: Target) -> Self {
        Self { group, nest, weights, schedule: Schedule::of_row(group, nest, target) }
    }

    /// A range of keys must start at a multiple of this, and end at one or with the last key.
    pub fn widest_step(&self) -> usize {
        self.schedule.paces.iter().map(|pace| pace.unrolling).max().unwrap_or(1) * self.schedule.target.lanes()
    }

    /// The `buffers` hold a row of each of the nest's products as `f32`. Leaves a row of each of the weights in them.
    pub fn rewrite(&self, k: &KernelBuilder, at: Shape, buffers: &[Pointer], range: Option<[Val; 2]>) -> Result<()> {
        let Self { group, nest, schedule, .. } = self;
        let source = |(&value, &pointer): (&Value, &Pointer)| Buffered { value, index: Shape::new(), pointer };
        let target = |(&value, &pointer): (&Value, &Pointer)| {
            let root =
                nest.roots.iter().find(|root| root.value == value && root.role == Role::Store(Level::Element))?;
            Some(Buffered { value, index: root.index.clone(), pointer })
        };
        let sources = nest.products.iter().zip(buffers).map(source).collect();
        let targets = self.weights.iter().zip(buffers).filter_map(target).collect();
        let row = Row { k, group, nest, schedule, positions: at, lanes: Lanes::SCALAR, range, sources, targets };
        let (mut evaluator, _) = row.sweeps()?;
        row.store(&mut evaluator, Level::Row, &row.positions, Lanes::SCALAR)?;
        let mut outputs = row.targets.iter().filter(|target| group.outputs.contains(&target.value));
        outputs.try_for_each(|target| self.copy_out(k, &row.positions, target))
    }

    fn copy_out(&self, k: &KernelBuilder, at: &[Dim], from: &Buffered) -> Result<()> {
        let (row, keys) = (&at[..at.len() - 1], self.nest.space.extent(&self.nest.space.columns));
        for_each_vector(k, self.schedule.target.lanes(), k.index(0), k.dim(keys), keys, |key, lanes| {
            let (mut evaluator, index) = (Evaluator::new(k, self.group), placed(&from.index, &[row, &[key]].concat()));
            evaluator.provide(from.value, k.load(from.pointer, key, lanes.count, lanes.mask));
            evaluator.compute_output(from.value, &index, lanes)?;
            evaluator.store_outputs(lanes)
        })
    }
}
