//! Scatters that add or multiply 16-bit floats. They work on a copy of their result in `f32`, which is rounded once.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, ElementType, Reducer};
use irc_dialects::shape::Dim;

use crate::fusion::{Group, Nest};
use crate::lower::Target;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::kernel::{KernelBuilder, Pointer};
use crate::lower::launch::{Buffer, Launch, Phase};

/// A multiple of every vector's length.
const ELEMENTS_IN_A_TASK: usize = 8192;

#[derive(Clone, Copy)]
pub struct WideResult {
    result: Array,
    copy: Array,
    length: Dim,
}

#[derive(Clone, Copy)]
struct Array {
    buffer: Buffer,
    element: ElementType,
}

impl WideResult {
    /// None for a nest that is no such scatter.
    pub fn of(group: &Group, nest: &Nest, launch: &mut Launch) -> Option<WideResult> {
        let description = &group.node(nest.anchor)?.description;
        let (element, length) = (description.ty.element, description.ty.count());
        let rounds = matches!(description.combine, Combine::Update(Some(Reducer::Sum | Reducer::Prod)));
        if !rounds || element.accumulator() == element || group.rehearsed == Some(nest.anchor) {
            return None;
        }
        let output = group.outputs.iter().position(|&output| output == nest.anchor)?;
        let result = Array { buffer: Buffer::Output(output), element };
        let copy =
            Array { buffer: launch.add_temporary(element.accumulator(), length), element: element.accumulator() };
        Some(WideResult { result, copy, length })
    }

    pub fn pointer(self, k: &KernelBuilder) -> Pointer {
        self.copy.pointer(k)
    }

    /// The phase before the scatter, once the result holds what it starts from.
    pub fn widen(self, target: Target) -> Result<Phase> {
        self.convert(self.result, self.copy, target)
    }

    /// The phase after it.
    pub fn round(self, target: Target) -> Result<Phase> {
        self.convert(self.copy, self.result, target)
    }

    fn convert(self, from: Array, to: Array, target: Target) -> Result<Phase> {
        let (k, lanes) = (KernelBuilder::new(target.capabilities()), target.lanes());
        let tasks = self.length.ceil_div(ELEMENTS_IN_A_TASK);
        k.for_each_task(tasks, |task| {
            let end = k.min((task + 1) * ELEMENTS_IN_A_TASK, self.length);
            for_each_vector(&k, lanes, k.dim(task * (ELEMENTS_IN_A_TASK / lanes)), end, self.length, |at, vector| {
                k.store(to.pointer(&k), at, k.load(from.pointer(&k), at, lanes, vector.mask), vector.mask);
                Ok(())
            })
        })?;
        Ok(k.finish(tasks, self.length))
    }
}

impl Array {
    fn pointer(self, k: &KernelBuilder) -> Pointer {
        k.buffer(self.buffer, self.element)
    }
}
