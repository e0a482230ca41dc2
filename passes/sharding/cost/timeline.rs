//! Where the time of a step goes, on the busiest rank.

use std::sync::Arc;

use irc_dialects::cf::WHILE;
use irc_dialects::dist::staged::Staged;
use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::{Dim, Typical};
use irc_dialects::{Name, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::meter::{Meter, Touch, members};
use super::runs::runs;
use super::seconds::{self, Touched};

#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    /// A kernel with a matmul, an einsum or a convolution.
    Contraction,
    OtherKernel,
    Collective(Collective, Vec<Name>),
    /// For other stages of a pipeline.
    Waiting,
}

/// One kernel or collective, with all its turns.
#[derive(Clone, Debug)]
pub struct Span {
    /// The name of its first result.
    pub value: Arc<str>,
    pub activity: Activity,
    pub seconds: f64,
    /// The part of them during which other work goes on.
    pub hidden: f64,
}

impl Span {
    /// The seconds that it adds to the step.
    pub fn exposed(&self) -> f64 {
        self.seconds - self.hidden
    }
}

#[derive(Clone, Debug)]
pub struct Timeline {
    /// In the order of the program.
    pub spans: Vec<Span>,
}

impl Timeline {
    pub fn of(function: &Function, cluster: &Cluster, typical: &Typical) -> Result<Self> {
        if function.is_staged() {
            let (timeline, _) = super::schedule::timeline(&Staged::read(function)?, cluster, typical)?;
            return Ok(timeline);
        }
        function.meshes().iter().try_for_each(|&mesh| cluster.check(mesh))?;
        let cluster = &cluster.among(function.meshes());
        let (mut meter, mut cache) = (Meter::new(function, typical), Recency::new(cluster));
        let mut measured = Vec::new();
        for (op, count) in runs(function) {
            let accesses = meter.accesses(op)?;
            if let ([], &[source]) = (&accesses[..], &op.operands[..]) {
                cache.views.insert(op.result(), cache.owner(source));
            }
            // A step finds the cache as the step before left it.
            cache.touch(op, &accesses);
            measured.push((op, count, accesses));
        }
        let (mut ops, mut spans) = (Vec::new(), Vec::new());
        for (op, count, accesses) in measured.into_iter().filter(|(_, _, accesses)| !accesses.is_empty()) {
            let touched = cache.touch(op, &accesses);
            let (activity, once) = match meter.traffic(op)? {
                Some(traffic) => {
                    let axes = traffic.mesh.whole_names(&traffic.axes);
                    (Activity::Collective(traffic.kind, axes), seconds::of_collective(cluster, &traffic, typical))
                }
                None => {
                    let arithmetic = meter.arithmetic(members(op))?;
                    let activity =
                        if arithmetic.flops == Dim::ZERO { Activity::OtherKernel } else { Activity::Contraction };
                    (activity, seconds::of_kernel(&cluster.device, arithmetic, touched, typical))
                }
            };
            let value = function.value(op.result()).name.clone();
            spans.push(Span { value, activity, seconds: once * typical.size(count) as f64, hidden: 0.0 });
            ops.push(op);
        }
        if cluster.overlap > 0.0 {
            hide_collectives(function, &ops, &mut spans, cluster.overlap);
        }
        Ok(Self { spans })
    }

    pub fn step_seconds(&self) -> f64 {
        // `sum` would give -0 for no spans.
        self.spans.iter().fold(0.0, |sum, span| sum + span.exposed())
    }
}

/// Tells which values are still in a cache that drops what was used longest ago.
struct Recency {
    capacity: f64,
    /// The bytes touched so far.
    clock: f64,
    last_touched: FxHashMap<Value, f64>,
    /// Each view, with the value whose memory it is.
    views: FxHashMap<Value, Value>,
}

impl Recency {
    fn new(cluster: &Cluster) -> Self {
        let capacity = cluster.device.cache.map_or(0.0, |cache| cache.size);
        Self { capacity, clock: 0.0, last_touched: FxHashMap::default(), views: FxHashMap::default() }
    }

    fn owner(&self, value: Value) -> Value {
        self.views.get(&value).copied().unwrap_or(value)
    }

    fn touch(&mut self, op: &Op, accesses: &[Touch]) -> Touched {
        let mut touched = Touched::default();
        for &Touch { value, bytes } in accesses {
            let since = self.last_touched.insert(self.owner(value), self.clock).map(|then| self.clock - then);
            // A result goes to a buffer that was freed a moment ago.
            let distance = if op.results.contains(&value) { Some(2.0 * bytes) } else { since };
            let is_cached = distance.is_some_and(|distance| distance < self.capacity);
            *if is_cached { &mut touched.in_cache } else { &mut touched.in_memory } += bytes;
        }
        self.clock += touched.in_cache + touched.in_memory;
        touched
    }
}

/// A collective that waits for no contraction, as a weight's gather, hides behind the kernels before it. One that no
/// contraction waits for, as a gradient's reduction, hides behind those after it. No kernel hides two.
fn hide_collectives(function: &Function, ops: &[&Op], spans: &mut [Span], overlap: f64) {
    let contracted = ops.iter().zip(&*spans).filter(|(_, span)| span.activity == Activity::Contraction);
    let (mut after, mut before) = (FxHashSet::<Value>::default(), FxHashSet::<Value>::default());
    for (op, _) in contracted {
        after.extend(&op.results);
        before.extend(&op.operands);
    }
    let mut all = Vec::new();
    function.walk(|op| all.push(op));
    for op in &all {
        let mut follows = false;
        op.for_each_use(|value| follows |= after.contains(&value));
        let params = op.regions().iter().flat_map(|region| &region.params);
        let is_loop = op.def == &WHILE;
        after.extend(op.results.iter().chain(params).filter(|_| follows || is_loop));
    }
    for op in all.iter().rev() {
        if op.def == &WHILE || op.results.iter().any(|result| before.contains(result)) {
            op.for_each_use(|value| _ = before.insert(value));
        }
    }
    let is_kernel = |span: &Span| !matches!(span.activity, Activity::Collective(..));
    let mut spare: Vec<f64> = spans.iter().map(|span| if is_kernel(span) { span.seconds } else { 0.0 }).collect();
    let (forwards, backwards): (Vec<usize>, Vec<usize>) = ((0..ops.len()).collect(), (0..ops.len()).rev().collect());
    for (order, bound) in [(forwards, after), (backwards, before)] {
        let mut passed: Vec<usize> = Vec::new();
        for at in order {
            if is_kernel(&spans[at]) {
                passed.push(at);
            } else if !ops[at].results.iter().any(|result| bound.contains(result)) {
                let wanted = overlap * spans[at].seconds - spans[at].hidden;
                spans[at].hidden += take_from_nearest(&mut passed, &mut spare, wanted);
            }
        }
    }
}

/// Takes up to `wanted` seconds from the last of some kernels, and drops those that have none to spare.
fn take_from_nearest(kernels: &mut Vec<usize>, spare: &mut [f64], wanted: f64) -> f64 {
    let mut taken = 0.0;
    while let Some(&kernel) = kernels.last() {
        if spare[kernel] >= wanted - taken {
            spare[kernel] -= wanted - taken;
            return wanted;
        }
        taken += std::mem::take(&mut spare[kernel]);
        kernels.pop();
    }
    taken
}
