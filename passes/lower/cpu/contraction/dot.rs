//! The micro-kernels: what one step of a tile's depth does, for each pair of element types and each processor.

use irc_dialects::ir::ElementType::{self, Bf16, F32, I8, I16, I32, U8};

use super::nibbles::Nibbles;
use crate::fusion::Group;
use crate::lower::form::Form;
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::trace::narrowest_type;
use crate::lower::{Cpu, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dot {
    /// One element of each operand, in this type. The panel may be narrower.
    Plain(ElementType),
    /// Two 16-bit integers of each. The panel holds them in this type.
    Words(ElementType),
    /// Four bytes of each, of which one operand's are signed. This is the type of the left one.
    Bytes(ElementType),
    Bf16Pairs,
    /// A whole block of 4-bit weights, which are made floats in registers.
    Nibbles(Nibbles),
}

impl Dot {
    /// The fastest that is exact for the operands' types. No step saturates.
    pub fn best(group: &Group, form: &Form, target: Target) -> Dot {
        let (sum, cpu) = (form.sum_type(), target.cpu);
        match (sum, narrowest_type(group, form.left_value()), narrowest_type(group, form.right_value())) {
            (I32, left @ U8, I8) | (I32, left @ I8, U8) if cpu >= Cpu::Avx512Vnni => Dot::Bytes(left),
            (I32, U8 | I8 | I16, right @ (U8 | I8 | I16)) if cpu >= Cpu::Avx2 => Dot::Words(right),
            (F32, Bf16, Bf16) if cpu >= Cpu::Avx512Bf16 => Dot::Bf16Pairs,
            (F32, ..) => Nibbles::find(group, form).map_or(Dot::Plain(F32), Dot::Nibbles),
            _ => Dot::Plain(sum),
        }
    }

    /// The type in which the left operand must lie in memory.
    pub fn left(self) -> ElementType {
        match self {
            Dot::Plain(element) | Dot::Bytes(element) => element,
            Dot::Words(_) => I16,
            Dot::Bf16Pairs => Bf16,
            Dot::Nibbles(_) => F32,
        }
    }

    /// The type of the elements that are packed side by side.
    pub fn right(self) -> Option<ElementType> {
        match self {
            Dot::Plain(_) | Dot::Nibbles(_) => None,
            Dot::Words(element) => Some(element),
            Dot::Bytes(_) | Dot::Bf16Pairs => Some(self.left()),
        }
    }

    /// How many elements of the depth a step takes.
    pub fn depth(self) -> usize {
        match self {
            Dot::Plain(_) => 1,
            Dot::Words(_) | Dot::Bf16Pairs => 2,
            Dot::Bytes(_) => 4,
            Dot::Nibbles(nibbles) => nibbles.block,
        }
    }

    /// How many elements of the panel a step takes for each column.
    pub fn lines(self) -> usize {
        if let Dot::Nibbles(nibbles) = self { nibbles.lines() } else { 1 }
    }

    /// The integers in which a panel holds a column's part of a step, if that is several elements.
    pub fn packed_type(self) -> Option<ElementType> {
        match self {
            Dot::Plain(_) => None,
            Dot::Words(U8 | I8) => Some(I16),
            _ => Some(I32),
        }
    }

    /// Joins a step's elements of the right operand, the first in the lowest bits.
    pub fn packed(self, k: &KernelBuilder, elements: &[Val]) -> Val {
        let packed_type = self.packed_type().expect("a plain step has one element");
        let bits = 8 * packed_type.bytes() / elements.len();
        let field = |(number, &element): (usize, &Val)| {
            let own = match self {
                Dot::Bf16Pairs => k.shift_right_unsigned(k.bitcast(element, I32), 16),
                _ => k.and(element, (1i64 << bits) - 1),
            };
            k.shift_left(own, number * bits)
        };
        let word = elements.iter().enumerate().map(field).reduce(|a, b| k.or(a, b));
        k.cast(word.expect("a step has elements"), packed_type)
    }

    /// Adds one step. `sums` has, for each of the `rows`, the vectors of a line of the panel.
    pub fn step(self, k: &KernelBuilder, rows: &[Pointer], panel: Pointer, lanes: usize, sums: &mut [Val]) {
        if let Dot::Nibbles(nibbles) = self {
            return nibbles.step(k, rows, panel, lanes, sums);
        }
        let vectors = sums.len() / rows.len();
        let columns: Vec<Val> =
            (0..vectors).map(|vector| self.unpacked(k, k.load(panel, vector * lanes, lanes, None))).collect();
        for (&row, sums) in rows.iter().zip(sums.chunks_mut(vectors)) {
            let factor = match self {
                Dot::Plain(_) => k.load(row, 0, 1, None),
                _ => k.reinterpret(k.splat(k.load(row.viewed_as(I32), 0, 1, None), lanes), self.left()),
            };
            sums.iter_mut().zip(&columns).for_each(|(sum, &column)| *sum = self.add_product(k, *sum, factor, column));
        }
    }

    fn unpacked(self, k: &KernelBuilder, packed: Val) -> Val {
        match self {
            Dot::Plain(element) => k.cast(packed, element),
            Dot::Words(element) => k.cast(k.reinterpret(packed, element), I16),
            _ => k.reinterpret(packed, self.left()),
        }
    }

    fn add_product(self, k: &KernelBuilder, sum: Val, left: Val, right: Val) -> Val {
        const BYTES: &str = "llvm.x86.avx512.vpdpbusd.512";
        match self {
            Dot::Plain(_) | Dot::Nibbles(_) => k.mul_add(left, right, sum),
            Dot::Words(_) => {
                let name = if sum.lanes() == 16 { "llvm.x86.avx512.pmaddw.d.512" } else { "llvm.x86.avx2.pmadd.wd" };
                k.add(sum, k.intrinsic(name, &[left, right], sum))
            }
            Dot::Bytes(U8) => k.intrinsic(BYTES, &[sum, left, right], sum),
            Dot::Bytes(_) => k.intrinsic(BYTES, &[sum, right, left], sum),
            Dot::Bf16Pairs => k.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", &[sum, left, right], sum),
        }
    }
}
