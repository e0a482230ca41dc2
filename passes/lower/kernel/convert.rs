//! Casts, and the difference between how an element is stored and how it is held in a register.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Encoding};

use super::{GpuFunction, KernelBuilder, Opcode, Ty, Val};

/// The type in which elements of `element` are computed.
pub fn register_type(element: ElementType) -> ElementType {
    element.accumulator()
}

/// The type in which elements of `element` are loaded and stored.
pub(super) fn memory_type(element: ElementType) -> ElementType {
    match (element.encoding(), element.bytes()) {
        (Encoding::Float, 2) => ElementType::I16,
        (Encoding::Bool, _) => ElementType::I8,
        _ => element,
    }
}

impl KernelBuilder {
    /// Converts as Rust's `as` does: a float saturates, and NaN becomes the integer 0. Anything but zero is true.
    /// A cast to `f16` or `bf16` gives an `f32` rounded to that precision.
    pub fn cast(&self, x: Val, to: ElementType) -> Val {
        let from = x.element();
        if from == to {
            return x;
        }
        // The bits of a large `u64` would be read as a negative number.
        let integer = self.as_integer(x).filter(|&bits| bits >= 0 || !from.is_unsigned());
        let constant = integer.map(|x| self.integer(x, to)).or(self.as_float(x).map(|x| self.float(x, to)));
        if let Some(scalar) = constant.or_else(|| self.splatted(x).map(|scalar| self.cast(scalar, to))) {
            return self.splat(scalar, x.lanes());
        }
        match to {
            ElementType::Bool => self.not_equal(x, 0),
            _ if register_type(to) != to => self.decode(self.encode(self.cast(x, register_type(to)), to), to),
            _ if from.is_float() && !to.is_float() => self.saturate(x, to),
            _ => self.convert(x, to),
        }
    }

    /// The same bits, as another type of the same width.
    pub fn bitcast(&self, x: Val, to: ElementType) -> Val {
        self.pure(Opcode::Bitcast, &[x], Ty::new(to, x.lanes()))
    }

    /// The bits of a vector, cut into lanes of another type.
    pub fn reinterpret(&self, x: Val, to: ElementType) -> Val {
        let lanes = x.lanes() * x.element().bytes() / to.bytes();
        if x.element() == to { x } else { self.pure(Opcode::Bitcast, &[x], Ty::new(to, lanes)) }
    }

    /// From a register to the bits that memory holds.
    pub fn encode(&self, x: Val, element: ElementType) -> Val {
        assert_eq!(x.element(), register_type(element), "a value is stored in a buffer of another type");
        let known = self.state.borrow().encodings.get(&(x, element)).copied();
        if let Some(bits) = known.filter(|&bits| self.in_scope(bits)) {
            return bits;
        }
        match element {
            ElementType::Bool => self.convert(x, ElementType::I8),
            ElementType::F16 if self.capabilities.converts_f16 => {
                self.bitcast(self.convert(x, ElementType::F16), ElementType::I16)
            }
            ElementType::F16 => self.convert(self.f16_bits(x), ElementType::I16),
            ElementType::Bf16 if self.capabilities.is_gpu => self.packed_bf16(x),
            ElementType::Bf16 => {
                let bits = self.bitcast(x, ElementType::I32);
                let rounded = self.select(self.is_nan(x), 0x7fc0, self.shift_to_nearest_even(bits, 16));
                self.convert(rounded, ElementType::I16)
            }
            _ => x,
        }
    }

    /// A GPU rounds two at a time.
    fn packed_bf16(&self, x: Val) -> Val {
        if x.lanes() == 1 {
            return self.convert(self.gpu_function(GpuFunction::PackBf16, &[x, x]), ElementType::I16);
        }
        let [low, high] = [0, 1].map(|first| self.shuffle(x, x, (first..x.lanes()).step_by(2)));
        self.reinterpret(self.gpu_function(GpuFunction::PackBf16, &[high, low]), ElementType::I16)
    }

    pub fn decode(&self, bits: Val, element: ElementType) -> Val {
        let x = self.value_of(bits, element);
        if self.capabilities.is_gpu && register_type(element) != element {
            self.state.borrow_mut().encodings.insert((x, element), bits);
        }
        x
    }

    fn value_of(&self, bits: Val, element: ElementType) -> Val {
        match element {
            ElementType::Bool => self.not_equal(bits, 0),
            ElementType::F16 if self.capabilities.converts_f16 => {
                self.convert(self.bitcast(bits, ElementType::F16), ElementType::F32)
            }
            ElementType::F16 => self.f16_value(self.convert(bits, ElementType::I32)),
            ElementType::Bf16 => {
                self.bitcast(self.shift_left(self.convert(bits, ElementType::I32), 16), ElementType::F32)
            }
            _ => bits,
        }
    }

    /// The processor's own conversion, which is undefined for a float out of an integer's range.
    pub(super) fn convert(&self, x: Val, to: ElementType) -> Val {
        self.pure(Opcode::Convert, &[x], Ty::new(to, x.lanes()))
    }

    fn saturate(&self, x: Val, to: ElementType) -> Val {
        let [least, most] = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| self.float(bound, to));
        let [low, high] = [least, most].map(|bound| self.cast(bound, x.element()));
        if to.bytes() <= 2 {
            // Floats hold these bounds exactly, and are clamped faster than narrow integers are chosen.
            let number = if to.is_unsigned() { x } else { self.select(self.is_nan(x), 0.0, x) };
            let raised = self.select(self.less(low, number), number, low);
            let inside = self.select(self.less(raised, high), raised, high);
            return self.convert(self.convert(inside, ElementType::I32), to);
        }
        let inside = self.select(self.less(low, x), self.convert(x, to), least);
        self.select(self.is_nan(x), 0, self.select(self.less(x, high), inside, most))
    }

    fn shift_to_nearest_even(&self, bits: Val, count: i32) -> Val {
        let odd = self.and(self.shift_right_unsigned(bits, count), 1);
        self.shift_right_unsigned(self.add(self.add(bits, odd), (1 << (count - 1)) - 1), count)
    }

    fn f16_bits(&self, x: Val) -> Val {
        let size = self.abs(x);
        let normal = self.shift_to_nearest_even(self.sub(self.bitcast(size, ElementType::I32), F16_REBIAS << 23), 13);
        // The last place of 0.5 is worth as much as that of a subnormal f16.
        let subnormal = self.sub(self.bitcast(self.add(size, 0.5), ElementType::I32), 0.5f32.to_bits() as i32);
        let finite = self.select(self.less(size, 2f64.powi(-14)), subnormal, normal);
        let special = self.select(self.is_nan(x), self.integer(0x7e00, ElementType::I32), 0x7c00);
        let sign = self.and(self.shift_right_unsigned(self.bitcast(x, ElementType::I32), 16), 0x8000);
        self.or(self.select(self.less(size, 65536.0), finite, special), sign)
    }

    fn f16_value(&self, bits: Val) -> Val {
        let size = self.and(bits, 0x7fff);
        let shifted = self.shift_left(size, 13);
        let finite =
            self.bitcast(self.mul(self.bitcast(shifted, ElementType::F32), 2f64.powi(F16_REBIAS)), ElementType::I32);
        let unsigned = self.select(self.less(size, 0x7c00), finite, self.or(shifted, 0x7f80_0000));
        self.bitcast(self.or(unsigned, self.shift_left(self.and(bits, 0x8000), 16)), ElementType::F32)
    }
}

/// The exponent bias of `f32` less that of `f16`.
const F16_REBIAS: i32 = 127 - 15;
