//! Writes an all-reduce along the axis in time as a value that a task hands from one micro-batch to the next.

use irc_dialects::dist::{Collective, Layout, SO_FAR, TOTAL, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, ElementType, Function, Op, Origin, Reducer, Value};
use irc_dialects::{Result, attrs};

use crate::sharding::route::layout;

pub struct Accumulation {
    reducer: Reducer,
    /// Sums of 16-bit floats are kept in `f32`, or later micro-batches would be lost in rounding.
    element: ElementType,
    micro_batches: i64,
}

impl Accumulation {
    pub fn of(all_reduce: &Op) -> Result<Self> {
        let from = &Transfer::read(&all_reduce.attrs)?[0].sources[0].ty;
        let mesh = layout(from).mesh;
        let time = mesh.time().expect("a pipeline's mesh has an axis in time");
        let reducer = layout(from).reducer_along(time).expect("it reduces along that axis");
        let is_narrow = matches!(from.element, ElementType::F16 | ElementType::Bf16);
        let element = if is_narrow { ElementType::F32 } else { from.element };
        Ok(Self { reducer, element, micro_batches: mesh.size(time) })
    }

    /// What it starts from.
    pub fn start(&self, b: &mut Builder, all_reduce: &Op) -> Result<Value> {
        name_after(b, all_reduce, "start");
        b.full(&b.shape(all_reduce.result()), self.reducer.identity(self.element), self.element)
    }

    /// Takes in the term of one micro-batch, and gives the total.
    pub fn add(&self, b: &mut Builder, all_reduce: &Op, start: Value, term: Value) -> Result<Value> {
        name_after(b, all_reduce, "so_far");
        let so_far = b.emit_one(&SO_FAR, &[start], attrs![])?;
        name_after(b, all_reduce, "next");
        let term = b.cast(term, self.element)?;
        let next = b.binary(self.reducer.step(), so_far, term)?;
        name_after(b, all_reduce, "total");
        b.emit_one(&TOTAL, &[so_far, next], attrs![])
    }

    /// The all-reduce's result, from the total.
    pub fn finish(&self, b: &mut Builder, all_reduce: &Op, mut total: Value) -> Result<Value> {
        name_after(b, all_reduce, "total");
        if self.reducer == Reducer::Avg {
            total = b.div(total, self.micro_batches)?;
        }
        b.cast(total, b.element(all_reduce.result()))
    }
}

/// The function where some results, of which each micro-batch has an equal copy, are the largest of those.
pub fn one_of_the_copies(function: Function, results: &[usize]) -> Result<Function> {
    let (mesh, mut b) = (function.meshes()[0], Builder::resume(function));
    let time = mesh.time().expect("a pipeline's mesh has an axis in time");
    for &position in results {
        let value = b.function().outputs()[position].value;
        let (ty, whole) = (b.ty(value).clone(), Layout::replicated(mesh, b.rank(value)));
        let reducer = if ty.element == ElementType::Bool { Reducer::Any } else { Reducer::Max };
        let [from, to] =
            [whole.with_partial(vec![(reducer, time)]), whole].map(|layout| ty.with_dist(Some(layout.into())));
        let one = b.emit_one(Collective::AllReduce.def(), &[value], Transfer::between(&from, &to).attrs())?;
        b.function_mut().outputs_mut()[position].value = one;
    }
    Ok(b.finish())
}

fn name_after(b: &mut Builder, all_reduce: &Op, ending: &str) {
    let name = &b.function().value(all_reduce.operands[0]).name;
    b.set_origin(Origin { value: format!("{name}.{ending}").into(), ..all_reduce.origin().clone() });
}
