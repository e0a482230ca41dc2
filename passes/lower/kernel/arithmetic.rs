//! Constants, arithmetic and comparisons. Nothing here can trap, which is what lets it be hoisted.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::{Binary, Comparison, GpuFunction, KernelBuilder, Opcode, Ty, Unary, Val, register_type};

/// A [`Val`], or a number or [`Dim`] that takes the element type it is needed in.
pub trait Operand: Copy {
    fn value(self, k: &KernelBuilder, element: ElementType) -> Val;

    fn own_element(self) -> Option<ElementType> {
        None
    }
}

impl Operand for Val {
    fn value(self, _: &KernelBuilder, element: ElementType) -> Val {
        assert_eq!(self.element(), element, "operands differ in element type");
        self
    }

    fn own_element(self) -> Option<ElementType> {
        Some(self.element())
    }
}

impl Operand for f64 {
    fn value(self, k: &KernelBuilder, element: ElementType) -> Val {
        k.float(self, element)
    }
}

impl Operand for Dim {
    fn value(self, k: &KernelBuilder, element: ElementType) -> Val {
        k.cast(k.dim(self), element)
    }
}

macro_rules! integer_operands {
    ($($integer:ty)*) => {$(
        impl Operand for $integer {
            fn value(self, k: &KernelBuilder, element: ElementType) -> Val {
                k.integer(self as i64, element)
            }
        }
    )*};
}
integer_operands!(i32 i64 usize);

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $name:ident => $operation:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, a: impl Operand, b: impl Operand) -> Val {
            let (a, b) = self.pair(a, b);
            self.binary(Binary::$operation, a, b)
        }
    )*};
}

impl KernelBuilder {
    /// A scalar `i64`.
    pub fn index(&self, value: i64) -> Val {
        self.constant(value, Ty::INDEX)
    }

    /// The scalar of type `element` that a cast of `value` gives.
    pub fn integer(&self, value: i64, element: ElementType) -> Val {
        match element {
            ElementType::Bool => self.constant((value != 0).into(), Ty::new(element, 1)),
            _ if element.is_float() => self.float(value as f64, element),
            _ => self.constant(value, Ty::new(element, 1)),
        }
    }

    /// The scalar of type `element` that a cast of `value` gives.
    pub fn float(&self, value: f64, element: ElementType) -> Val {
        let float = |value: f64| value.to_bits() as i64;
        let bits = match element {
            ElementType::F64 => float(value),
            ElementType::F32 => float((value as f32).into()),
            ElementType::F16 => float(half::f16::from_f32(value as f32).into()),
            ElementType::Bf16 => float(half::bf16::from_f32(value as f32).into()),
            ElementType::Bool => (value != 0.0).into(),
            _ => {
                let (low, high) = element.limits();
                (value as i128).clamp(low, high) as i64
            }
        };
        self.constant(bits, Ty::new(register_type(element), 1))
    }

    binary_methods! {
        add => Add,
        sub => Sub,
        mul => Mul,
        and => And,
        or => Or,
        xor => Xor,
        /// The count must be less than the width.
        shift_left => ShiftLeft,
        /// Keeps the sign of a signed type. The count must be less than the width.
        shift_right => ShiftRight,
        shift_right_unsigned => ShiftRightUnsigned,
    }

    /// Integers round towards zero, and give 0 when divided by 0.
    pub fn div(&self, a: impl Operand, b: impl Operand) -> Val {
        self.divide(Binary::Div, self.pair(a, b))
    }

    /// Has the sign of `a`. For integers, 0 when `b` is 0.
    pub fn rem(&self, a: impl Operand, b: impl Operand) -> Val {
        match self.pair(a, b) {
            // A GPU's own is not exact.
            (a, b) if self.capabilities.is_gpu && a.element().is_float() => self.call("fmod", &[a, b]),
            pair => self.divide(Binary::Rem, pair),
        }
    }

    /// The cheapest division, for indices: right if `a >= 0` and `b > 0`, and harmless otherwise.
    pub fn div_index(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        self.binary(Binary::DivUnsigned, a, self.max(b, 1))
    }

    /// The remainder of [`div_index`](Self::div_index).
    pub fn rem_index(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        self.binary(Binary::RemUnsigned, a, self.max(b, 1))
    }

    /// Python's `//` on integers.
    pub fn floor_div(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        let quotient = self.div(a, b);
        self.select(self.crosses_zero(self.rem(a, b), b), self.sub(quotient, 1), quotient)
    }

    /// Python's `%`.
    pub fn floor_mod(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        let remainder = self.rem(a, b);
        self.select(self.crosses_zero(remainder, b), self.add(remainder, b), remainder)
    }

    /// NaN if either is.
    pub fn max(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        if self.has_gpu_functions(a) {
            return self.gpu_function(GpuFunction::Maximum, &[a, b]);
        }
        self.keeping_nan(a, b, |a, b| self.less(b, a))
    }

    /// NaN if either is.
    pub fn min(&self, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        if self.has_gpu_functions(a) {
            return self.gpu_function(GpuFunction::Minimum, &[a, b]);
        }
        self.keeping_nan(a, b, |a, b| self.less(a, b))
    }

    /// `a * b + c`, rounded once where the processor can.
    pub fn mul_add(&self, a: impl Operand, b: impl Operand, c: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        if !a.element().is_float() {
            return self.add(self.mul(a, b), c);
        }
        let (a, c) = self.pair(a, c);
        self.pure(Opcode::MulAdd, &[a, self.splat(b, a.lanes()), c], a.ty)
    }

    /// One of a target's own instructions, by LLVM's name for it. Its result has the type of `like`.
    pub fn intrinsic(&self, name: &'static str, operands: &[Val], like: Val) -> Val {
        self.pure(Opcode::Call(name), operands, like.ty)
    }

    pub fn neg(&self, x: Val) -> Val {
        if x.element().is_float() { self.unary(Unary::Neg, x) } else { self.sub(0, x) }
    }

    pub fn abs(&self, x: Val) -> Val {
        if x.element().is_float() { self.unary(Unary::Abs, x) } else { self.select(self.less(x, 0), self.neg(x), x) }
    }

    /// Flips every bit.
    pub fn not(&self, x: Val) -> Val {
        self.xor(x, -1)
    }

    pub fn sqrt(&self, x: Val) -> Val {
        self.unary(Unary::Sqrt, x)
    }

    pub fn floor(&self, x: Val) -> Val {
        if x.element().is_float() { self.unary(Unary::Floor, x) } else { x }
    }

    pub fn ceil(&self, x: Val) -> Val {
        if x.element().is_float() { self.unary(Unary::Ceil, x) } else { x }
    }

    /// Ties go to the even neighbour.
    pub fn round(&self, x: Val) -> Val {
        if x.element().is_float() { self.unary(Unary::RoundEven, x) } else { x }
    }

    pub fn equal(&self, a: impl Operand, b: impl Operand) -> Val {
        self.compare(Comparison::Equal, self.pair(a, b))
    }

    pub fn not_equal(&self, a: impl Operand, b: impl Operand) -> Val {
        self.compare(Comparison::NotEqual, self.pair(a, b))
    }

    pub fn less(&self, a: impl Operand, b: impl Operand) -> Val {
        self.compare(Comparison::Less, self.pair(a, b))
    }

    pub fn less_equal(&self, a: impl Operand, b: impl Operand) -> Val {
        self.compare(Comparison::LessEqual, self.pair(a, b))
    }

    /// `0 <= index < extent`, in one comparison.
    pub fn in_range(&self, index: impl Operand, extent: impl Operand) -> Val {
        self.compare(Comparison::LessUnsigned, self.pair(index, extent))
    }

    pub fn is_nan(&self, x: Val) -> Val {
        self.not_equal(x, x)
    }

    pub fn select(&self, condition: Val, a: impl Operand, b: impl Operand) -> Val {
        let (a, b) = self.pair(a, b);
        let lanes = a.lanes().max(condition.lanes());
        let [a, b] = [a, b].map(|value| self.splat(value, lanes));
        match self.as_integer(condition) {
            Some(0) => b,
            Some(_) => a,
            None if a == b => a,
            None => self.pure(Opcode::Select, &[self.splat(condition, lanes), a, b], a.ty),
        }
    }

    /// Gives two operands one type. Numbers alone are `i64`.
    pub(super) fn pair(&self, a: impl Operand, b: impl Operand) -> (Val, Val) {
        let element = a.own_element().or(b.own_element()).unwrap_or(ElementType::I64);
        let (a, b) = (a.value(self, element), b.value(self, element));
        let lanes = a.lanes().max(b.lanes());
        (self.splat(a, lanes), self.splat(b, lanes))
    }

    fn crosses_zero(&self, remainder: Val, divisor: Val) -> Val {
        self.and(self.not_equal(remainder, 0), self.xor(self.less(remainder, 0), self.less(divisor, 0)))
    }

    /// A failed comparison picks its second operand, so only a NaN in the first needs a test of its own.
    fn keeping_nan(&self, a: Val, b: Val, wins: impl Fn(Val, Val) -> Val) -> Val {
        let is_number = |value: Val| !value.element().is_float() || self.as_float(value).is_some_and(|x| !x.is_nan());
        let (a, b) = if is_number(b) { (b, a) } else { (a, b) };
        let picked = self.select(wins(a, b), a, b);
        if is_number(a) { picked } else { self.select(self.is_nan(a), a, picked) }
    }

    fn divide(&self, operation: Binary, (a, b): (Val, Val)) -> Val {
        if a.element().is_float() || self.as_integer(b).is_some_and(|b| b != 0 && b != -1) {
            return self.binary(operation, a, b);
        }
        // The processor traps on a divisor of 0, and on the least integer divided by -1.
        let is_zero = self.equal(b, 0);
        let is_signed = !a.element().is_unsigned();
        let traps = if is_signed { self.or(is_zero, self.equal(b, -1)) } else { is_zero };
        let result = self.binary(operation, a, self.select(traps, 1, b));
        if operation == Binary::Div { self.select(traps, self.mul(a, b), result) } else { result }
    }

    fn unary(&self, operation: Unary, x: Val) -> Val {
        match self.splatted(x) {
            Some(scalar) => self.splat(self.unary(operation, scalar), x.lanes()),
            None => self.pure(Opcode::Unary(operation), &[x], x.ty),
        }
    }

    fn binary(&self, operation: Binary, a: Val, b: Val) -> Val {
        if let Some(simpler) = self.simplify(operation, a, b) {
            return simpler;
        }
        match (self.splatted(a), self.splatted(b)) {
            (Some(x), Some(y)) => self.splat(self.binary(operation, x, y), a.lanes()),
            _ => self.pure(Opcode::Binary(operation), &[a, b], a.ty),
        }
    }

    fn simplify(&self, operation: Binary, a: Val, b: Val) -> Option<Val> {
        use Binary::*;
        let constant = |value| self.constant(value, a.ty);
        Some(match (operation, self.as_integer(a), self.as_integer(b)) {
            (Add, Some(x), Some(y)) => constant(x.wrapping_add(y)),
            (Mul, Some(x), Some(y)) => constant(x.wrapping_mul(y)),
            (And, Some(x), Some(y)) => constant(x & y),
            (Or, Some(x), Some(y)) => constant(x | y),
            (Xor, Some(x), Some(y)) => constant(x ^ y),
            (Div | DivUnsigned, Some(x @ 0..), Some(y @ 1..)) => constant(x / y),
            (Rem | RemUnsigned, Some(x @ 0..), Some(y @ 1..)) => constant(x % y),
            (Add | Mul | And | Or | Xor, Some(_), None) => self.binary(operation, b, a),
            (Sub, _, Some(y)) => self.binary(Add, a, constant(y.wrapping_neg())),
            (Add | Or | Xor | ShiftLeft | ShiftRight | ShiftRightUnsigned, _, Some(0)) => a,
            (Mul | Div | DivUnsigned, _, Some(1)) => a,
            (And, _, Some(1)) if a.element() == ElementType::Bool => a,
            (Or, _, Some(1)) if a.element() == ElementType::Bool => b,
            (Mul | And, _, Some(0)) | (Rem | RemUnsigned, _, Some(1)) => constant(0),
            // Neighbouring positions then share their difference, as those under a causal mask do.
            (Sub, None, None) if self.capabilities.is_gpu => match (self.split_constant(a), self.split_constant(b)) {
                (None, None) => return None,
                (of_a, of_b) => {
                    let ((a, x), (b, y)) = (of_a.unwrap_or((a, 0)), of_b.unwrap_or((b, 0)));
                    self.binary(Add, self.binary(Sub, a, b), constant(x.wrapping_sub(y)))
                }
            },
            (Add, None, Some(y)) => {
                let (base, x) = self.split_constant(a)?;
                self.binary(Add, base, constant(x.wrapping_add(y)))
            }
            _ => return None,
        })
    }

    /// `value` as another value plus a constant.
    pub(super) fn split_constant(&self, value: Val) -> Option<(Val, i64)> {
        let definition = self.definition(value);
        match (definition.code, &definition.operands[..]) {
            (Opcode::Binary(Binary::Add), &[base, constant]) => Some((base, self.as_integer(constant)?)),
            _ => None,
        }
    }

    fn compare(&self, comparison: Comparison, (a, b): (Val, Val)) -> Val {
        let ty = Ty::new(ElementType::Bool, a.lanes());
        if let (Some(x), Some(y)) = (self.as_integer(a), self.as_integer(b)) {
            let is_unsigned = a.element().is_unsigned();
            let holds = match comparison {
                Comparison::Less if is_unsigned => (x as u64) < y as u64,
                Comparison::LessEqual if is_unsigned => x as u64 <= y as u64,
                Comparison::Equal => x == y,
                Comparison::NotEqual => x != y,
                Comparison::Less => x < y,
                Comparison::LessEqual => x <= y,
                Comparison::LessUnsigned => (x as u64) < y as u64,
            };
            return self.constant(holds.into(), ty);
        }
        self.pure(Opcode::Compare(comparison), &[a, b], ty)
    }
}
