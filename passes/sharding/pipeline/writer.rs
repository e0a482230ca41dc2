//! Writes placed operations as tasks, with a send wherever a value is read on other ranks than hold it.

use std::collections::{BTreeMap, BTreeSet};

use irc_dialects::dist::{Collective, Layout, Mesh, Phase, Pipeline, SEND, TASK, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Builder, ElementType, Function, Op, Origin, Type, Value, ValueData};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs};
use rustc_hash::FxHashMap;

use super::Site;
use super::accumulate::Accumulation;
use super::flow::Flow;
use crate::sharding::route::layout;

/// The sets of ranks that work is dealt to. A *place* is a position among them.
#[derive(Clone, Copy)]
pub enum Places<'a> {
    Stages(&'a Pipeline),
    Meshes(&'a [Mesh]),
}

pub struct Placement<'a> {
    pub places: Places<'a>,
    /// For each operation; None if it is copied.
    pub sites: Vec<Option<Site>>,
    pub is_total: Vec<bool>,
    /// The places of each parameter, in rising order, and the place of each result.
    pub params: FxHashMap<Value, Vec<usize>>,
    pub outputs: Vec<usize>,
}

/// Names a task. They are ordered so that each comes after those that it reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// The work outside micro-batches goes in rounds, between which values are sent.
    Before {
        round: usize,
        place: usize,
    },
    Forward {
        stage: usize,
    },
    Backward {
        stage: std::cmp::Reverse<usize>,
        phase: Phase,
    },
    After {
        round: usize,
        place: usize,
    },
}

impl Key {
    fn new(Site { phase, stage }: Site, round: usize) -> Self {
        match phase {
            Phase::Before => Self::Before { round, place: stage },
            Phase::Forward => Self::Forward { stage },
            Phase::Backward | Phase::Weights => Self::Backward { stage: std::cmp::Reverse(stage), phase },
            Phase::After => Self::After { round, place: stage },
        }
    }

    fn site_and_round(self) -> (Site, usize) {
        match self {
            Self::Before { round, place } => (Site { phase: Phase::Before, stage: place }, round),
            Self::Forward { stage } => (Site { phase: Phase::Forward, stage }, 0),
            Self::Backward { stage, phase } => (Site { phase, stage: stage.0 }, 0),
            Self::After { round, place } => (Site { phase: Phase::After, stage: place }, round),
        }
    }
}

#[derive(Default)]
struct Task {
    ops: BTreeSet<usize>,
    /// The totals that it starts, and those that it finishes.
    starts: Vec<usize>,
    finishes: Vec<usize>,
    sends: BTreeSet<(Value, usize)>,
}

struct Writer<'a> {
    flow: &'a Flow<'a>,
    placement: &'a Placement<'a>,
    place_count: usize,
    /// For each operation.
    keys: Vec<Option<Key>>,
    builder: Builder,
    /// What stands for a value at a place: a copy that was sent there, or a finished total.
    stand_ins: FxHashMap<(Value, usize), Value>,
    /// For each total, its start, and later its value.
    totals: FxHashMap<usize, Value>,
}

pub fn write(flow: &Flow<'_>, placement: &Placement<'_>) -> Result<Function> {
    let place_count = match placement.places {
        Places::Stages(pipeline) => pipeline.depth(flow.function.meshes()[0]),
        Places::Meshes(meshes) => meshes.len(),
    };
    let (builder, keys) = (Builder::resume(flow.function.without_operations()), vec![None; flow.len()]);
    let (stand_ins, totals) = Default::default();
    let mut writer = Writer { flow, placement, place_count, keys, builder, stand_ins, totals };
    for (key, task) in writer.tasks()? {
        writer.task(key, task)?;
    }
    writer.finish()
}

impl Writer<'_> {
    fn place(&self, key: Key) -> usize {
        let (site, _) = key.site_and_round();
        site.place(self.place_count)
    }

    /// The task from which a value can be sent.
    fn sender(&self, value: Value) -> Key {
        let Some(producer) = self.flow.producer(value) else {
            return Key::Before { round: 0, place: self.placement.params[&value][0] };
        };
        let key = self.keys[producer].expect("a source is not copied");
        if self.placement.is_total[producer] { Key::After { round: 0, place: self.place(key) } } else { key }
    }

    fn lies_at(&self, value: Value, place: usize) -> bool {
        match self.flow.producer(value) {
            None => self.placement.params[&value].contains(&place),
            // It is read only where it is sent.
            Some(producer) if self.flow.op(producer).def == &SEND => true,
            Some(_) => self.place(self.sender(value)) == place,
        }
    }

    fn tasks(&mut self) -> Result<BTreeMap<Key, Task>> {
        let (flow, mut tasks) = (self.flow, BTreeMap::<Key, Task>::new());
        // A staged function starts with a task, even if it only returns its arguments.
        tasks.extend((flow.len() == 0).then(|| (Key::Before { round: 0, place: 0 }, Task::default())));
        for (op, site) in self.placement.sites.iter().enumerate().filter_map(|(op, site)| Some((op, (*site)?))) {
            let (place, mut round) = (site.place(self.place_count), 0);
            for &source in &flow.sources[op] {
                let (from, is_sent) = (self.sender(source), !self.lies_at(source, place));
                if is_sent {
                    tasks.entry(from).or_default().sends.insert((source, place));
                }
                let arrives = is_sent || flow.producer(source).is_some_and(|it| flow.op(it).def == &SEND);
                if let (earlier, earlier_round) = from.site_and_round()
                    && earlier.phase == site.phase
                {
                    round = round.max(earlier_round + usize::from(arrives));
                }
            }
            self.keys[op] = Some(Key::new(site, round));
            tasks.entry(Key::new(site, round)).or_default().ops.insert(op);
            if self.accumulates(op) {
                tasks.entry(Key::Before { round: 0, place }).or_default().starts.push(op);
                tasks.entry(Key::After { round: 0, place }).or_default().finishes.push(op);
            }
        }
        for (output, &place) in flow.function.outputs().iter().zip(&self.placement.outputs) {
            if !self.lies_at(output.value, place) {
                tasks.entry(self.sender(output.value)).or_default().sends.insert((output.value, place));
            }
        }
        Ok(tasks)
    }

    fn accumulates(&self, op: usize) -> bool {
        self.placement.is_total[op] && Collective::of(self.flow.op(op).def) == Some(Collective::AllReduce)
    }

    fn at(&self, value: Value, place: usize) -> Value {
        self.stand_ins.get(&(value, place)).copied().unwrap_or(value)
    }

    fn task(&mut self, key: Key, mut task: Task) -> Result<()> {
        let (flow, place) = (self.flow, self.place(key));
        let mut pending: Vec<usize> = task.ops.iter().copied().collect();
        while let Some(op) = pending.pop() {
            let producers = flow.uses[op].iter().filter_map(|&value| flow.producer(value));
            pending.extend(producers.filter(|&producer| flow.is_copied[producer] && task.ops.insert(producer)));
        }
        self.marker(key, &task)?;
        for op in task.starts {
            let start = Accumulation::of(flow.op(op))?.start(&mut self.builder, flow.op(op))?;
            self.totals.insert(op, start);
        }
        for op in task.finishes {
            let result = Accumulation::of(flow.op(op))?.finish(&mut self.builder, flow.op(op), self.totals[&op])?;
            self.stand_ins.insert((flow.op(op).result(), place), result);
        }
        let mut copies = FxHashMap::default();
        task.ops.into_iter().try_for_each(|op| self.op(op, place, &mut copies))?;
        for (value, receiver) in task.sends {
            let name = format!("{}.sent", flow.function.value(value).name).into();
            self.builder.set_origin(Origin { operation: SEND.name, value: name, offset: None });
            let (held, attrs) = (self.at(value, place), self.send_attrs(value, place, receiver));
            let sent = self.builder.emit_one(&SEND, &[held], attrs)?;
            self.stand_ins.insert((value, receiver), sent);
        }
        Ok(())
    }

    fn marker(&mut self, key: Key, task: &Task) -> Result<()> {
        let ((Site { phase, stage }, round), flow) = (key.site_and_round(), self.flow);
        let (mut name, mut attrs) = match self.placement.places {
            Places::Stages(_) => (format!("{}{stage}", phase.name()), attrs![phase = phase.name(), stage = stage]),
            Places::Meshes(meshes) => {
                (format!("on_{}", meshes[stage].name()), attrs![mesh = meshes[stage].name().as_str()])
            }
        };
        name.extend((round > 0).then(|| format!(".{round}")));
        let is_read = |size: Value| task.ops.iter().any(|&op| flow.uses[op].contains(&size));
        let sizes: Vec<_> =
            flow.sizes.iter().filter(|size| !task.ops.contains(&size.op) && is_read(size.value)).collect();
        if !sizes.is_empty() {
            attrs = attrs.with("binds", sizes.iter().map(|size| Dim::symbol(size.symbol.as_str())).collect::<Vec<_>>());
        }
        let operands: Vec<Value> = sizes.iter().map(|size| self.at(size.value, self.place(key))).collect();
        self.builder.set_origin(Origin { operation: TASK.name, value: name.as_str().into(), offset: None });
        let marker = self.builder.emit_one(&TASK, &operands, attrs)?;
        self.builder.set_name(marker, name);
        Ok(())
    }

    /// `copies` has the task's own values for the results of copied operations.
    fn op(&mut self, position: usize, place: usize, copies: &mut FxHashMap<Value, Value>) -> Result<()> {
        let (original, mut op) = (self.flow.op(position), self.flow.op(position).clone());
        if self.flow.is_copied[position] {
            self.define_anew(&mut op, copies);
        }
        op.for_each_use_mut(&|value| *value = copies.get(value).copied().unwrap_or_else(|| self.at(*value, place)));
        if self.accumulates(position) {
            let total =
                Accumulation::of(original)?.add(&mut self.builder, original, self.totals[&position], op.operands[0])?;
            self.totals.insert(position, total);
            return Ok(());
        }
        self.builder.push(op);
        for size in self.flow.sizes.iter().filter(|size| size.op == position) {
            self.builder
                .set_origin(Origin { value: format!("size.{}", size.symbol).into(), ..original.origin().clone() });
            let value = self.builder.full(&[], Dim::symbol(size.symbol.as_str()), ElementType::I64)?;
            self.stand_ins.insert((size.value, place), value);
        }
        Ok(())
    }

    fn define_anew(&mut self, op: &mut Op, copies: &mut FxHashMap<Value, Value>) {
        for region in op.regions_mut() {
            region.params.iter_mut().for_each(|param| self.renew(param, copies));
            region.ops.iter_mut().for_each(|inner| self.define_anew(inner, copies));
        }
        op.results.iter_mut().for_each(|result| self.renew(result, copies));
    }

    fn renew(&mut self, value: &mut Value, copies: &mut FxHashMap<Value, Value>) {
        let data: ValueData = self.flow.function.value(*value).clone();
        let copy = self.builder.function_mut().add_value(data);
        copies.insert(std::mem::replace(value, copy), copy);
    }

    /// Partition has made the sends between meshes already, but for those of sizes, which all ranks have whole.
    fn send_attrs(&self, value: Value, sender: usize, receiver: usize) -> Attrs {
        let Places::Meshes(meshes) = self.placement.places else { return attrs![stage = receiver] };
        let ty = self.flow.function.ty(value);
        let [from, to] =
            [sender, receiver].map(|it| ty.with_dist(Some(Layout::replicated(meshes[it], ty.rank()).into())));
        Transfer::between(&from, &to).attrs()
    }

    /// Says in the signature which stages hold each parameter and each result.
    fn finish(self) -> Result<Function> {
        let Placement { places, params, outputs, .. } = self.placement;
        let returned =
            self.flow.function.outputs().iter().zip(outputs).map(|(output, &place)| self.at(output.value, place));
        let (returned, mut function) = (returned.collect::<Vec<_>>(), self.builder.finish());
        let on = |global: &mut Option<Type>, positions: &[usize]| -> Result<()> {
            if let (Places::Stages(pipeline), Some(ty)) = (places, global) {
                *ty = ty.with_dist(Some(layout(ty).on(pipeline.ranks_at(layout(ty).mesh, positions)?).into()));
            }
            Ok(())
        };
        function.params_mut().iter_mut().try_for_each(|param| on(&mut param.global, &params[&param.value]))?;
        for ((output, value), &place) in function.outputs_mut().iter_mut().zip(returned).zip(outputs) {
            output.value = value;
            on(&mut output.global, &[place])?;
        }
        Ok(function)
    }
}
