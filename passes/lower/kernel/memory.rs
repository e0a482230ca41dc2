//! Buffers, loads and stores. Indices count elements, and nothing needs to be aligned unless its name says so.

use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::builder::Placement;
use super::convert::{memory_type, register_type};
use super::{KernelBuilder, Opcode, Operand, Parameter, Ty, Val};
use crate::lower::launch::{Buffer, Slot};

/// Of each array in scratch memory, in bytes.
const SCRATCH_ALIGNMENT: i64 = 64;

/// The address of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub(super) address: Val,
    pub element: ElementType,
    /// Loads of an input are shared: if the kernel writes over an element, it has done with it.
    is_read_only: bool,
}

impl Pointer {
    pub(super) fn writable(address: Val, element: ElementType) -> Pointer {
        Pointer { address, element, is_read_only: false }
    }

    fn placement(self) -> Placement {
        if self.is_read_only { Placement::Shared } else { Placement::Here }
    }

    /// The value that a loop can carry.
    pub fn address(self) -> Val {
        self.address
    }

    /// The same address, for elements of another type.
    pub fn viewed_as(self, element: ElementType) -> Pointer {
        Pointer { element, ..self }
    }

    /// The pointer to another place in the same memory.
    pub fn moved_to(self, address: Val) -> Pointer {
        Pointer { address, ..self }
    }
}

impl KernelBuilder {
    pub fn buffer(&self, buffer: Buffer, element: ElementType) -> Pointer {
        let address = self.slot(Slot::Buffer(buffer), Ty::ADDRESS);
        Pointer { address, element, is_read_only: matches!(buffer, Buffer::Input(_)) }
    }

    /// A new array on the stack, aligned to 64 bytes. For a few kilobytes at most.
    pub fn stack(&self, element: ElementType, length: usize) -> Pointer {
        Pointer::writable(
            self.emit(Opcode::Stack(length * element.bytes()), &[], Ty::ADDRESS, Placement::Entry),
            element,
        )
    }

    /// A new array that is private to the thread, aligned to 64 bytes and padded to a multiple of them. Its contents
    /// do not last from one call of the kernel to the next.
    pub fn scratch(&self, element: ElementType, length: Dim) -> Pointer {
        let start = self.state.borrow().scratch_bytes;
        let units = (length * element.bytes()).ceil_div(SCRATCH_ALIGNMENT);
        self.state.borrow_mut().scratch_bytes = start + units * SCRATCH_ALIGNMENT;
        let operands = [self.parameter(Parameter::Scratch, Ty::ADDRESS), self.size(start)];
        Pointer::writable(self.emit(Opcode::Offset(ElementType::I8), &operands, Ty::ADDRESS, Placement::Entry), element)
    }

    /// The address of element `index`. Splitting an index this way lets its invariant part be hoisted.
    pub fn offset(&self, pointer: Pointer, index: impl Operand) -> Pointer {
        let index = index.value(self, index.own_element().unwrap_or(ElementType::I64));
        let step = |address: Val, index: Val| match self.as_integer(index) {
            Some(0) if index.lanes() == 1 => address,
            _ => {
                let ty = Ty { lanes: address.ty.lanes.max(index.ty.lanes), ..Ty::ADDRESS };
                self.pure(Opcode::Offset(memory_type(pointer.element)), &[address, index], ty)
            }
        };
        let address = match self.split_constant(index).filter(|_| index.ty == Ty::INDEX) {
            Some((base, constant)) => step(step(pointer.address, base), self.index(constant)),
            None => step(pointer.address, index),
        };
        Pointer { address, ..pointer }
    }

    /// Reads `lanes` elements on from a scalar index, or one at each lane of a vector of `i64` or `i32` indices.
    /// Lanes outside the mask are not read, and give zero.
    pub fn load(&self, pointer: Pointer, index: impl Operand, lanes: usize, mask: Option<Val>) -> Val {
        if let Some(lanes) = self.lanes_apart(index, lanes) {
            let load =
                |lane| self.load(pointer, self.index_of_lane(index, lane), 1, mask.map(|it| self.extract(it, lane)));
            return self.vector(&(0..lanes).map(load).collect::<Vec<_>>());
        }
        self.read(self.offset(pointer, index), lanes, mask, pointer.placement())
    }

    /// Reads a whole vector from an index that is a multiple of its length.
    pub fn load_aligned(&self, pointer: Pointer, index: impl Operand, lanes: usize) -> Val {
        self.read(self.offset(pointer, index), lanes, None, pointer.placement())
    }

    pub fn store_aligned(&self, pointer: Pointer, index: impl Operand, value: Val) {
        let operands = [self.encode(value, pointer.element), self.offset(pointer, index).address];
        self.emit(Opcode::Store, &operands, Ty::NOTHING, Placement::Here);
    }

    /// The number of lanes, if the target must move them one by one.
    fn lanes_apart(&self, index: impl Operand, lanes: usize) -> Option<usize> {
        let all = || index.value(self, index.own_element().unwrap_or(ElementType::I64)).lanes().max(lanes);
        self.capabilities.is_gpu.then(all).filter(|&lanes| lanes > 1)
    }

    /// A load that is hoisted like arithmetic, and so may happen even if the loops around it run no turn.
    pub fn load_invariant(&self, pointer: Pointer, index: impl Operand, lanes: usize) -> Val {
        self.read(self.offset(pointer, index), lanes, None, Placement::Hoisted)
    }

    /// The counterpart of [`load`](Self::load). Where indices repeat, the highest lane wins.
    pub fn store(&self, pointer: Pointer, index: impl Operand, value: Val, mask: Option<Val>) {
        if let Some(lanes) = self.lanes_apart(index, value.lanes().max(mask.map_or(1, Val::lanes))) {
            return (0..lanes).for_each(|lane| {
                let mask = mask.map(|mask| self.extract(mask, lane));
                self.store(pointer, self.index_of_lane(index, lane), self.extract(value, lane), mask);
            });
        }
        let address = self.offset(pointer, index).address;
        let lanes = value.lanes().max(address.lanes()).max(mask.map_or(1, Val::lanes));
        let bits = self.splat(self.encode(value, pointer.element), lanes);
        let store = |operands: &[Val]| _ = self.emit(Opcode::Store, operands, Ty::NOTHING, Placement::Here);
        match self.needed_mask(mask, address, lanes) {
            None => store(&[bits, address]),
            Some(mask) if lanes == 1 => self.when(mask, || store(&[bits, address])),
            Some(mask) => store(&[bits, address, mask]),
        }
    }

    /// Stores a value that may have been widened from the pointer's type.
    pub fn store_narrowed(&self, pointer: Pointer, index: impl Operand, value: Val, mask: Option<Val>) {
        self.store(pointer, index, self.cast(value, register_type(pointer.element)), mask);
    }

    /// Stores a vector past the caches. It must be whole cache lines. Other threads see it once this one has done an
    /// atomic read-modify-write, as each does after a kernel.
    pub fn store_streaming(&self, pointer: Pointer, index: impl Operand, value: Val) {
        let operands = [self.encode(value, pointer.element), self.offset(pointer, index).address];
        self.emit(Opcode::StreamingStore, &operands, Ty::NOTHING, Placement::Here);
    }

    /// Asks for an element that is needed soon (`near`) or later. The index may be out of bounds.
    pub fn prefetch(&self, pointer: Pointer, index: impl Operand, near: bool) {
        self.emit(Opcode::Prefetch { near }, &[self.offset(pointer, index).address], Ty::NOTHING, Placement::Here);
    }

    /// Keeps later loads behind those so far. LLVM gathers loads of neighbouring addresses, whatever registers that takes.
    pub fn keep_order(&self) {
        self.emit(Opcode::KeepOrder, &[], Ty::NOTHING, Placement::Here);
    }

    fn read(&self, pointer: Pointer, lanes: usize, mask: Option<Val>, placement: Placement) -> Val {
        let (address, stored) = (pointer.address, memory_type(pointer.element));
        let lanes = lanes.max(address.lanes());
        let load = |operands: &[Val]| self.emit(Opcode::Load, operands, Ty::new(stored, lanes), placement);
        let zero = || self.splat(self.integer(0, stored), lanes);
        let bits = match self.needed_mask(mask, address, lanes) {
            None => load(&[address]),
            Some(mask) if lanes == 1 => self.if_else(self.any(mask), || vec![load(&[address])], || vec![zero()])[0],
            Some(mask) => load(&[address, mask, zero()]),
        };
        self.decode(bits, pointer.element)
    }

    /// A gather or a scatter always takes a mask; other accesses are cheaper without one.
    fn needed_mask(&self, mask: Option<Val>, address: Val, lanes: usize) -> Option<Val> {
        let mask = mask.filter(|&mask| self.as_integer(mask) != Some(1));
        let mask = mask.or_else(|| (address.lanes() > 1).then(|| self.integer(1, ElementType::Bool)))?;
        Some(if lanes == 1 { mask } else { self.splat(mask, lanes) })
    }
}
