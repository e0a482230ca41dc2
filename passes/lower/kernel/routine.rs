//! Parts of kernels that are functions of their own.
//!
//! Equal routines are compiled once for all kernels. A routine also has the registers to itself: in one function, LLVM
//! keeps an epilogue's constants in them and spills the sums of the hot loop.

use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::shape::Dim;
use rustc_hash::FxBuildHasher;

use super::builder::Placement;
use super::{Kernel, KernelBuilder, Opcode, Pointer, Ty, Val};

impl KernelBuilder {
    /// Calls a routine that `body` builds from stand-ins for the pointers and the values. It can use nothing else of
    /// the caller's: no buffer, symbolic size, scratch memory or check.
    pub fn call_routine(
        &self,
        pointers: &[Pointer],
        values: &[Val],
        body: impl FnOnce(&KernelBuilder, &[Pointer], &[Val]),
    ) {
        let arguments: Vec<Val> =
            pointers.iter().map(|pointer| pointer.address).chain(values.iter().copied()).collect();
        let inner = KernelBuilder::new(self.capabilities);
        let parameter = |(number, argument): (usize, &Val)| {
            inner.emit(Opcode::Parameter(number), &[], argument.ty, Placement::Entry)
        };
        let parameters: Vec<Val> = arguments.iter().enumerate().map(parameter).collect();
        let stand_in = |(pointer, &address): (&Pointer, &Val)| Pointer::writable(address, pointer.element);
        body(
            &inner,
            &pointers.iter().zip(&parameters).map(stand_in).collect::<Vec<_>>(),
            &parameters[pointers.len()..],
        );
        let built = inner.finish(Dim::ZERO, Dim::ZERO);
        assert!(built.frame.is_empty() && built.faults.is_empty() && built.scratch_bytes == Dim::ZERO);
        let routine = Kernel { parameters: arguments.iter().map(|argument| argument.ty).collect(), ..built.kernel };
        self.emit(Opcode::Routine(Arc::new(routine)), &arguments, Ty::NOTHING, Placement::Here);
    }
}

/// Kernels and the routines that they call.
pub struct Functions<'a> {
    kernels: &'a [Kernel],
    routines: IndexSet<&'a Kernel, FxBuildHasher>,
}

impl<'a> Functions<'a> {
    pub fn of(kernels: &'a [Kernel]) -> Functions<'a> {
        let instructions = kernels.iter().flat_map(|kernel| &kernel.instructions);
        let routines =
            instructions.filter_map(|it| if let Opcode::Routine(routine) = &it.code { Some(&**routine) } else { None });
        Functions { kernels, routines: routines.collect() }
    }

    pub fn ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.kernels.len()).map(FunctionId::Kernel).chain((0..self.routines.len()).map(FunctionId::Routine))
    }

    pub fn get(&self, id: FunctionId) -> &'a Kernel {
        match id {
            FunctionId::Kernel(number) => &self.kernels[number],
            FunctionId::Routine(number) => self.routines[number],
        }
    }

    pub fn id_of(&self, routine: &Kernel) -> FunctionId {
        FunctionId::Routine(self.routines.get_index_of(routine).expect("routines call no routines"))
    }
}

#[derive(Clone, Copy)]
pub enum FunctionId {
    Kernel(usize),
    Routine(usize),
}

impl FunctionId {
    pub fn symbol(self) -> String {
        match self {
            Self::Kernel(number) => kernel_name(number),
            Self::Routine(number) => format!("routine{number}"),
        }
    }
}

pub fn kernel_name(number: usize) -> String {
    format!("kernel{number}")
}
