//! The arrays that a run holds on its device.

use std::ops::{Index, IndexMut};

use irc_dialects::interp::Sizes;
use irc_dialects::ir::ElementType;
use irc_passes::lower::program::Register;

/// A dense array at the start of a buffer, which may have room for more. A clone shares the buffer.
#[derive(Clone)]
pub struct DeviceArray<B> {
    pub element: ElementType,
    pub shape: Sizes,
    pub bytes: usize,
    pub buffer: B,
}

#[derive(Clone)]
pub struct Registers<B>(Vec<Option<DeviceArray<B>>>);

impl<B: Clone> Registers<B> {
    pub fn new(count: usize) -> Self {
        Registers(vec![None; count])
    }

    pub fn get(&self, register: Register) -> Option<&DeviceArray<B>> {
        self.0[register.index()].as_ref()
    }

    pub fn fill(&mut self, register: Register, array: DeviceArray<B>) {
        self.0[register.index()] = Some(array);
    }

    pub fn take(&mut self, register: Register) -> Option<DeviceArray<B>> {
        self.0[register.index()].take()
    }

    pub fn free(&mut self, registers: &[Register]) {
        registers.iter().for_each(|register| self.0[register.index()] = None);
    }

    pub fn share(&self, registers: &[Register]) -> Vec<DeviceArray<B>> {
        registers.iter().map(|&register| self[register].clone()).collect()
    }
}

impl<B> Index<Register> for Registers<B> {
    type Output = DeviceArray<B>;

    fn index(&self, register: Register) -> &DeviceArray<B> {
        self.0[register.index()].as_ref().expect("a register is filled before it is read")
    }
}

impl<B> IndexMut<Register> for Registers<B> {
    fn index_mut(&mut self, register: Register) -> &mut DeviceArray<B> {
        self.0[register.index()].as_mut().expect("a register is filled before it is read")
    }
}
