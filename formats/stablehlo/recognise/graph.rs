//! A function as patterns see it: what makes each value, and how often it is read.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, OpDef, Operand, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::{CAST, DIV, MAXIMUM, MUL, RESHAPE, SUM};
use rustc_hash::{FxHashMap, FxHashSet};

/// No pattern has more operations, or more changes of type and shape in a row.
const MAX_INSIDE: usize = 64;
const MAX_CHANGES: usize = 6;

pub struct Graph<'f> {
    pub function: &'f Function,
    producers: FxHashMap<Value, Producer<'f>>,
    reads: FxHashMap<Value, usize>,
}

struct Producer<'f> {
    op: &'f Op,
    /// The number of the block that holds it.
    block: usize,
}

/// One number for each position of `x` outside the axes.
pub struct Statistic {
    pub x: Value,
    pub axes: Vec<usize>,
}

impl<'f> Graph<'f> {
    pub fn new(function: &'f Function) -> Self {
        let mut graph = Self { function, producers: FxHashMap::default(), reads: FxHashMap::default() };
        let (mut blocks, mut number) = (vec![&function.ops], 0);
        let mut read: Vec<Value> = function.outputs().iter().map(|output| output.value).collect();
        while let Some(ops) = blocks.pop() {
            for op in ops {
                graph.producers.extend(op.results.iter().map(|&result| (result, Producer { op, block: number })));
                read.extend(op.operands.iter().chain(op.regions().iter().flat_map(|region| &region.results)));
                blocks.extend(op.regions().iter().map(|region| &region.ops));
            }
            number += 1;
        }
        read.into_iter().for_each(|value| *graph.reads.entry(value).or_default() += 1);
        graph
    }

    fn is_pinned(&self, x: Value) -> bool {
        self.function.ty(x).dist().is_some()
    }

    /// Whether a value without a pin is made beside `reader`, and for it alone.
    pub fn is_only_for(&self, x: Value, reader: &Op) -> bool {
        let is_beside =
            |own: &Producer<'_>| own.op.regions().is_empty() && own.block == self.producers[&reader.result()].block;
        !self.is_pinned(x) && self.reads[&x] == 1 && self.producers.get(&x).is_some_and(is_beside)
    }

    /// Whether nothing else reads what lies between these operands and `root`. A backward pass that JAX wrote does,
    /// and the composite would then repeat the work.
    pub fn is_closed(&self, root: &'f Op, operands: &[Operand]) -> bool {
        let is_operand = |x: Value| operands.iter().any(|operand| matches!(*operand, Operand::Value(own) if own == x));
        let (mut pending, mut seen, mut reads) = (vec![root], FxHashSet::default(), FxHashMap::<_, usize>::default());
        while let Some(op) = pending.pop() {
            for &x in op.operands.iter().filter(|&&x| !is_operand(x) && self.literal(x).is_none()) {
                let Some(inner) = self.producers.get(&x).filter(|_| seen.len() < MAX_INSIDE) else {
                    return false;
                };
                *reads.entry(x).or_default() += 1;
                pending.extend(seen.insert(x).then_some(inner.op));
            }
        }
        reads.into_iter().all(|(x, count)| count == self.reads[&x] && !self.is_pinned(x))
    }

    pub fn shape(&self, x: Value) -> &'f [Dim] {
        &self.function.ty(x).shape
    }

    pub fn literal(&self, x: Value) -> Option<Scalar> {
        self.function.value(x).literal
    }

    pub fn number(&self, x: Value) -> Option<f64> {
        self.literal(x)?.as_f64()
    }

    pub fn made_by(&self, x: Value, def: &OpDef) -> Option<&'f Op> {
        self.producers.get(&x).map(|producer| producer.op).filter(|op| op.def == def)
    }

    pub fn operands<const N: usize>(&self, x: Value, def: &OpDef) -> Option<[Value; N]> {
        self.made_by(x, def)?.operands[..].try_into().ok()
    }

    /// What `test` first finds in the two operands, in either order.
    pub fn either_way<T>(&self, x: Value, def: &OpDef, test: impl Fn(Value, Value) -> Option<T>) -> Option<T> {
        let [left, right] = self.operands(x, def)?;
        test(left, right).or_else(|| test(right, left))
    }

    /// The value before it was widened from 16 bits.
    pub fn narrow(&self, x: Value) -> Value {
        let element = self.function.ty(x).element;
        let widens = |&[from]: &[Value; 1]| self.function.ty(from).element.accumulator() == element;
        self.operands(x, &CAST).filter(widens).map_or(x, |[from]| from)
    }

    pub fn are_alike(&self, one: &Statistic, other: &Statistic) -> bool {
        self.narrow(one.x) == self.narrow(other.x) && one.axes == other.axes
    }

    /// The value before steps that keep its elements in order, and change them at most by rounding to 16 bits.
    fn plain(&self, mut x: Value) -> Value {
        for _ in 0..MAX_CHANGES {
            let wide = self.function.ty(x).element.accumulator();
            let rounded = self.operands(x, &CAST).filter(|&[from]| self.function.ty(from).element == wide);
            let raised =
                || self.either_way(x, &MAXIMUM, |x, low| (self.number(low)? == f64::NEG_INFINITY).then_some([x]));
            match self.operands(x, &RESHAPE).or(rounded).or_else(raised) {
                Some([before]) => x = before,
                None => break,
            }
        }
        x
    }

    fn reduction(&self, x: Value, def: &OpDef) -> Option<Statistic> {
        let op = self.made_by(self.plain(x), def)?;
        let axes = op.attrs.axes("axes", self.shape(op.operands[0]).len()).ok()?;
        Some(Statistic { x: op.operands[0], axes: axes.to_vec() })
    }

    /// The statistic, if `x` broadcasts it back to where it came from.
    pub fn aligned(&self, x: Value, statistic: Statistic) -> Option<Statistic> {
        let (whole, mut own) = (self.shape(statistic.x), self.shape(x).iter().rev());
        let kept = |axis: usize| if statistic.axes.contains(&axis) { Dim::ONE } else { whole[axis] };
        let fits = (0..whole.len()).rev().all(|axis| *own.next().unwrap_or(&Dim::ONE) == kept(axis));
        (fits && own.next().is_none()).then_some(statistic)
    }

    pub fn reduced(&self, x: Value, def: &OpDef) -> Option<Statistic> {
        self.aligned(x, self.reduction(x, def)?)
    }

    pub fn mean(&self, x: Value) -> Option<Statistic> {
        self.aligned(x, self.flat_mean(x)?)
    }

    /// A mean in any shape.
    pub fn flat_mean(&self, x: Value) -> Option<Statistic> {
        let count = |of: &Statistic| of.axes.iter().map(|&axis| self.shape(of.x)[axis]).product::<Dim>();
        let quotient = self.operands(self.plain(x), &DIV).and_then(|[total, divisor]| {
            let (found, divisor) = (self.reduction(total, &SUM)?, self.literal(divisor)?);
            let is_count = divisor.dim() == Some(count(&found))
                || divisor.as_f64().is_some_and(|number| Some(number) == Scalar::from(count(&found)).as_f64());
            is_count.then_some(found)
        });
        let product = || {
            self.either_way(self.plain(x), &MUL, |total, factor| {
                let found = self.reduction(total, &SUM)?;
                ((self.number(factor)? * count(&found).as_constant()? as f64 - 1.0).abs() < 1e-7).then_some(found)
            })
        };
        quotient.or_else(product)
    }
}
