//! What one operation asks of a device or of the network.

use irc_dialects::Result;
use irc_dialects::dist::{Axes, Collective, Mesh, Transfer};
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, ElementType, Function, Op, Value};
use irc_dialects::shape::{Dim, Typical};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::fusion::body_cost;
use crate::sharding::template::OpKey;

/// What the busiest rank receives in one collective.
#[derive(Clone, Debug)]
pub struct Traffic {
    pub kind: Collective,
    pub mesh: Mesh,
    pub axes: Axes,
    pub bytes: Dim,
}

impl Traffic {
    /// There are several transfers only in a bucket.
    pub fn new(kind: Collective, transfers: &[Transfer]) -> Self {
        let first = &transfers[0];
        let (mut mesh, mut axes) = (first.mesh(), first.axes());
        if let (Collective::LocalSlice, Some(from), Some(to)) = (kind, first.sources[0].ty.dist(), first.to.dist()) {
            (mesh, axes) = (to.mesh, to.split_axes().into_iter().filter(|&axis| !from.uses(axis)).collect());
        }
        Self { kind, mesh, axes, bytes: kind.bytes(transfers) }
    }
}

/// The arithmetic of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Arithmetic {
    /// Of its contractions.
    pub flops: Dim,
    /// What they multiply.
    pub element: ElementType,
    /// Its other work at typical sizes, in simple operations on one element.
    pub vector_flops: f64,
}

impl Arithmetic {
    const NONE: Self = Self { flops: Dim::ZERO, element: ElementType::F32, vector_flops: 0.0 };

    fn and(self, other: Self) -> Self {
        let (flops, element) = match (self.flops, other.flops) {
            (_, Dim::ZERO) => (self.flops, self.element),
            _ => (self.flops + other.flops, other.element),
        };
        Self { flops, element, vector_flops: self.vector_flops + other.vector_flops }
    }
}

/// A value that a kernel reads or writes.
#[derive(Clone, Copy)]
pub struct Touch {
    pub value: Value,
    /// Those of it that the kernel touches, at typical sizes.
    pub bytes: f64,
}

/// What is known of one primitive or composite.
#[derive(Clone, Copy)]
struct Measures {
    arithmetic: Arithmetic,
    /// No operand is read more often.
    steps: f64,
    rearranges: bool,
}

/// Measures the operations of one function. Layers repeat, so each kind is worked out once.
pub struct Meter<'a> {
    function: &'a Function,
    typical: &'a Typical,
    traffic: FxHashMap<OpKey<'a>, Traffic>,
    measures: FxHashMap<OpKey<'a>, Measures>,
}

impl<'a> Meter<'a> {
    pub fn new(function: &'a Function, typical: &'a Typical) -> Self {
        Self { function, typical, traffic: FxHashMap::default(), measures: FxHashMap::default() }
    }

    /// None for an operation that is no collective.
    pub fn traffic(&mut self, op: &'a Op) -> Result<Option<Traffic>> {
        let Some(kind) = Collective::of(op.def) else { return Ok(None) };
        let key = OpKey { function: self.function, op };
        if let Some(known) = self.traffic.get(&key) {
            return Ok(Some(known.clone()));
        }
        let mut traffic = Traffic::new(kind, &Transfer::read(&op.attrs)?);
        traffic.bytes = self.function.facts().simplify(traffic.bytes);
        Ok(Some(self.traffic.entry(key).or_insert(traffic).clone()))
    }

    /// Of operations that run as one kernel.
    pub fn arithmetic(&mut self, ops: impl IntoIterator<Item = &'a Op>) -> Result<Arithmetic> {
        ops.into_iter().try_fold(Arithmetic::NONE, |sum, op| Ok(sum.and(self.measures(op)?.arithmetic)))
    }

    /// What an operation reads and then what it writes. A few rows that are looked up count as just those, and a
    /// rearrangement by itself as nothing, since it is a view or will be part of a kernel.
    pub fn accesses(&mut self, op: &'a Op) -> Result<SmallVec<[Touch; 8]>> {
        if op.def.is_primitive() && self.measures(op)?.rearranges {
            return Ok(SmallVec::new());
        }
        let inside = op.regions().first().map_or(&op.operands, |body| &body.params);
        let mut accesses = SmallVec::new();
        for (&operand, inner) in op.operands.iter().zip(inside) {
            let mut steps = 0.0;
            for reader in members(op).iter().filter(|member| member.operands.contains(inner)) {
                steps += self.measures(reader)?.steps;
            }
            let most_read = steps * self.function.ty(operand).element.bytes() as f64;
            accesses.push(Touch { value: operand, bytes: self.bytes(operand).min(most_read) });
        }
        accesses.extend(op.results.iter().map(|&value| Touch { value, bytes: self.bytes(value) }));
        Ok(accesses)
    }

    fn bytes(&self, value: Value) -> f64 {
        let ty = self.function.ty(value);
        ty.shape.iter().map(|&size| self.typical.size(size) as f64).product::<f64>() * ty.element.bytes() as f64
    }

    fn measures(&mut self, op: &'a Op) -> Result<Measures> {
        let key = OpKey { function: self.function, op };
        if let Some(&known) = self.measures.get(&key) {
            return Ok(known);
        }
        let measures = measure(self.function, op, self.typical)?;
        Ok(*self.measures.entry(key).or_insert(measures))
    }
}

/// The operations of a group, or else the operation itself.
pub fn members(op: &Op) -> &[Op] {
    if op.def == &GROUP { &op.regions()[0].ops } else { std::slice::from_ref(op) }
}

fn measure(function: &Function, op: &Op, typical: &Typical) -> Result<Measures> {
    let mut whole = Measures { arithmetic: Arithmetic::NONE, steps: f64::INFINITY, rearranges: false };
    if op.def.is_composite() {
        let insides = function.expand(op)?;
        for inner in &insides.ops {
            whole.arithmetic = whole.arithmetic.and(measure(&insides, inner, typical)?.arithmetic);
        }
        return Ok(whole);
    }
    let Some(nest) = function.describe(op)? else { return Ok(whole) };
    let steps = nest.factors.iter().map(|factor| typical.size(factor.size) as f64).product();
    let arithmetic = if nest.is_contraction() {
        let element = op.operands.first().map_or(nest.ty.element, |&first| function.ty(first).element);
        Arithmetic { flops: nest.sizes().iter().product::<Dim>() * 2, element, vector_flops: 0.0 }
    } else {
        let combines = u32::from(nest.combine != Combine::Assign);
        Arithmetic { vector_flops: steps * f64::from(body_cost(&nest) + combines), ..Arithmetic::NONE }
    };
    let rearranges = nest.only_moves_data() && op.operands.len() == 1;
    Ok(Measures { arithmetic, steps, rearranges })
}
