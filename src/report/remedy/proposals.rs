//! The changes of pins that might spare an exchange.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use irc_dialects::dist::{DimLayout, Layout, Part, Parts};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_formats::plan;
use irc_passes::sharding::partition::{Cause, Demand};
use irc_passes::{Pass, Topic};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Program;
use crate::report::exchange::Exchange;
use crate::report::names;
use crate::report::trace::Trace;

/// One line of a plan: the pin of some values of one family, or none.
#[derive(PartialEq)]
pub struct Change<'a> {
    names: Vec<&'a str>,
    pin: Option<Arc<Layout>>,
}

pub struct Proposer<'a> {
    trace: &'a Trace,
    function: &'a Function,
    /// The values of the user's program that a plan can name.
    named: IndexMap<&'a str, Value>,
    /// By the names of their results, after completion.
    producers: FxHashMap<&'a str, &'a Op>,
}

/// A value by its name, and the pin that it is to have.
type Repin<'a> = (&'a str, Option<Arc<Layout>>);

impl<'a> Proposer<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let (function, completed) = (&*trace.original.function, &*trace.after(Pass::Completion).function);
        let gradients: FxHashSet<Value> =
            function.returned_gradients().into_iter().map(|(_, at)| function.outputs()[at].value).collect();
        let mut values = function.defined_values();
        values.retain(|value| !function.value(*value).derived && !gradients.contains(value));
        let named = values.into_iter().map(|value| (&*function.value(value).name, value)).collect();
        let mut producers = FxHashMap::default();
        completed.walk(|op| producers.extend(op.results.iter().map(|&result| (&*completed.value(result).name, op))));
        Self { trace, function, named, producers }
    }

    /// The likeliest first.
    pub fn changes(&self, exchange: &Exchange<'a>) -> Vec<Change<'a>> {
        let causes = || exchange.causes.iter().flatten().copied();
        let suspects: IndexSet<&str> = causes().flat_map(|cause| self.suspects(cause)).collect();
        let axes = &exchange.collectives[0].axes;
        let repins = causes().filter_map(|cause| self.direct(cause));
        let repins = repins.chain(suspects.iter().map(|&name| (name, None)));
        let mut families: IndexMap<_, IndexSet<&str>> = IndexMap::new();
        for (name, pin) in repins.chain(suspects.iter().flat_map(|name| self.moves(name, axes))) {
            families.entry((names::family(name), self.function.ty(self.named[name]), pin)).or_default().insert(name);
        }
        let change = |((_, _, pin), names): (_, IndexSet<&'a str>)| {
            let mut names = Vec::from_iter(names);
            names.sort_by_key(|name| self.named.get_index_of(name));
            Change { names, pin }
        };
        families.into_iter().map(change).collect()
    }

    fn pin(&self, name: &str) -> Option<&'a Arc<Layout>> {
        self.function.ty(*self.named.get(name)?).dist().as_ref()
    }

    /// The change that has the value where it is needed. Terms that are handed back unreduced would be no remedy.
    fn direct(&self, cause: &'a Cause) -> Option<Repin<'a>> {
        let name = &*cause.value;
        let pin = match &cause.demand {
            _ if cause.is_inside || !self.named.contains_key(name) => return None,
            Demand::Stated { .. } => return self.pin(name).map(|_| (name, None)),
            Demand::Operand { to, .. } if self.pin(name).is_some() => to.dist().clone()?,
            Demand::Returned { from, .. } => from.dist().clone()?,
            Demand::Operand { .. } | Demand::Operation { .. } => return None,
        };
        (pin.partial.is_empty() && self.function.meshes().contains(&pin.mesh)).then_some((name, Some(pin)))
    }

    /// The pinned values that the layouts at both ends of an exchange follow.
    fn suspects(&self, cause: &'a Cause) -> Vec<&'a str> {
        let completed = &*self.trace.after(Pass::Completion).function;
        let mut ends = vec![&*cause.value];
        if let Demand::Operand { reader, .. } = &cause.demand {
            ends.push(&reader.value);
        }
        let operands = ends.iter().filter_map(|end| self.producers.get(end)).flat_map(|op| &op.operands);
        let around = ends.iter().copied().chain(operands.map(|&operand| &*completed.value(operand).name));
        around.filter_map(|name| self.followed_pin(name)).collect()
    }

    fn followed_pin(&self, name: &'a str) -> Option<&'a str> {
        let followed = |name: &&'a str| self.trace.reasons(Topic::Layout, name).last()?.from.as_deref();
        // The reasons of two axes may lead round in a circle.
        std::iter::successors(Some(name), followed).take(self.producers.len() + 1).find(|name| self.pin(name).is_some())
    }

    /// The pins that have a dim's axes on another dim, where one of those axes is among these.
    fn moves(&self, name: &'a str, axes: &[String]) -> Vec<Repin<'a>> {
        let (Some(pin), mut moves) = (self.pin(name), Vec::new()) else { return Vec::new() };
        let shape = &self.function.ty(self.named[name]).shape;
        for (from, dim) in pin.dims.iter().enumerate() {
            let [part] = dim.parts() else { continue };
            if part.axes.iter().all(|&axis| axes.iter().all(|wanted| wanted != pin.mesh.axes()[axis].0.as_str())) {
                continue;
            }
            let has_room = |to: usize| self.trace.typical.size(shape[to]) >= pin.mesh.group_size(&part.axes);
            for to in (0..shape.len()).filter(|&to| pin.dims[to].parts().is_empty() && has_room(to)) {
                let mut dims = pin.dims.clone();
                dims[from] = DimLayout::Parts(Parts::new());
                dims[to] = DimLayout::Parts([Part { size: shape[to], axes: part.axes.clone() }].into());
                moves.push((name, Some(Layout::new(pin.mesh, dims, pin.partial.clone()).into())));
            }
        }
        moves
    }

    /// The program with a change. None if that leaves an axis without a pin, which is to give up its ranks.
    pub fn changed(&self, change: &Change<'_>) -> Option<Program> {
        let mut function = self.function.clone();
        let before = self.function.ty(self.named[change.names[0]]).dist();
        for data in function.values_mut().iter_mut().filter(|data| data.ty.dist() == before) {
            // An optimiser's means, and what the backward pass computes again, have taken over the pin.
            let owner = [".m", ".v"].iter().find_map(|end| data.name.strip_suffix(end)).filter(|_| before.is_some());
            let is_named = change.names.contains(&&*data.name) && (before.is_some() || !data.derived);
            if is_named || owner.is_some_and(|owner| change.names.contains(&owner)) {
                data.set_layout(change.pin.clone());
            }
        }
        let pinned_axes = |function: &Function| -> FxHashSet<_> {
            let pins = function.values().iter().filter_map(|data| data.ty.dist().as_deref());
            pins.flat_map(|pin| pin.split_axes().into_iter().map(|axis| (pin.mesh, axis))).collect()
        };
        pinned_axes(&function)
            .is_superset(&pinned_axes(self.function))
            .then(|| self.trace.original.changed_to(function))
    }

    pub fn in_words(&self, change: &Change<'_>) -> String {
        let key = plan::quoted(&names::pattern(&change.names, &Vec::from_iter(self.named.keys().copied())));
        match &change.pin {
            Some(pin) => format!("pin {key} = {}", plan::entry(pin, self.function.meshes()[0])),
            None => format!("remove the pin of {key}"),
        }
    }
}
