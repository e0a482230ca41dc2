//! Short ways to add the commonest operations. [`Builder::op`] adds any other.

use super::reduce::reduction_def;
use super::*;
use crate::ir::{Attrs, BinaryOp, Builder, ElementType, Operand, Reducer, Scalar, UnaryOp, Value};
use crate::shape::Dim;
use crate::{Result, attrs};

macro_rules! unary {
    ($($name:ident => $def:ident),+ $(,)?) => {$(
        #[doc = concat!("Adds the operation `", stringify!($name), "`.")]
        pub fn $name(&mut self, x: impl Into<Operand>) -> Result<Value> {
            self.apply(&$def, &[x.into()], Attrs::default())
        }
    )+};
}

macro_rules! binary {
    ($($name:ident => $def:ident),+ $(,)?) => {$(
        #[doc = concat!("Adds the operation `", stringify!($name), "`.")]
        pub fn $name(&mut self, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Value> {
            self.apply(&$def, &[a.into(), b.into()], Attrs::default())
        }
    )+};
}

impl Builder {
    unary! {
        neg => NEG, abs => ABS, exp => EXP, log => LOG, sqrt => SQRT, rsqrt => RSQRT, tanh => TANH, erf => ERF,
        sin => SIN, cos => COS, atan => ATAN, floor => FLOOR, ceil => CEIL, round => ROUND, not => NOT,
        sigmoid => SIGMOID, relu => RELU, silu => SILU, stop_gradient => STOP_GRADIENT,
    }

    binary! {
        add => ADD, sub => SUB, mul => MUL, div => DIV, rem => REM, pow => POW, maximum => MAXIMUM,
        minimum => MINIMUM, equal => EQUAL, not_equal => NOT_EQUAL, less => LESS, less_equal => LESS_EQUAL,
        greater => GREATER, greater_equal => GREATER_EQUAL, and => AND, or => OR, xor => XOR,
        shift_left => SHIFT_LEFT, shift_right => SHIFT_RIGHT, matmul => MATMUL,
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, x: impl Into<Operand>) -> Result<Value> {
        self.apply(unary_def(op), &[x.into()], Attrs::default())
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Value> {
        self.apply(binary_def(op), &[a.into(), b.into()], Attrs::default())
    }

    /// The operation `where`.
    pub fn select(&mut self, condition: Value, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Value> {
        self.apply(&WHERE, &[condition.into(), a.into(), b.into()], Attrs::default())
    }

    /// Adds nothing if `x` has that element type already.
    pub fn cast(&mut self, x: Value, to: ElementType) -> Result<Value> {
        if self.element(x) == to { Ok(x) } else { self.emit_one(&CAST, &[x], attrs![to = to]) }
    }

    /// A 16-bit float as f32, and anything else as it is.
    pub(crate) fn widened(&mut self, x: Value) -> Result<Value> {
        self.cast(x, self.element(x).accumulator())
    }

    /// Adds the operation `full`.
    pub fn full(&mut self, shape: &[Dim], value: impl Into<Scalar>, dtype: ElementType) -> Result<Value> {
        self.emit_one(&FULL, &[], attrs![shape = shape, value = value.into(), dtype = dtype])
    }

    pub(crate) fn full_like(&mut self, x: Value, value: impl Into<Scalar>) -> Result<Value> {
        self.full(&self.shape(x), value, self.element(x))
    }

    /// Adds the operation `iota`.
    pub fn iota(&mut self, shape: &[Dim], axis: usize, dtype: ElementType) -> Result<Value> {
        self.emit_one(&IOTA, &[], attrs![shape = shape, axis = axis, dtype = dtype])
    }

    /// Elements listed in row-major order. They may depend on sizes.
    pub(crate) fn constant(&mut self, shape: &[Dim], values: &[Scalar], dtype: ElementType) -> Result<Value> {
        self.emit_one(&CONSTANT, &[], attrs![shape = shape, values = values, dtype = dtype])
    }

    /// Adds nothing if `x` has that shape already.
    pub fn reshape(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        if self.ty(x).shape[..] == *shape { Ok(x) } else { self.emit_one(&RESHAPE, &[x], attrs![shape = shape]) }
    }

    /// Adds nothing if `x` has that shape already.
    pub fn broadcast(&mut self, x: Value, shape: &[Dim]) -> Result<Value> {
        if self.ty(x).shape[..] == *shape { Ok(x) } else { self.emit_one(&BROADCAST, &[x], attrs![shape = shape]) }
    }

    /// Adds nothing for the identity.
    pub fn transpose(&mut self, x: Value, perm: &[usize]) -> Result<Value> {
        if perm.iter().copied().eq(0..self.rank(x)) {
            Ok(x)
        } else {
            self.emit_one(&TRANSPOSE, &[x], attrs![perm = perm])
        }
    }

    /// Inserts dims of size 1 at these positions of the result, with a `reshape`.
    pub fn unsqueeze(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let mut dims = self.shape(x).into_iter();
        let size = |axis| if axes.contains(&axis) { Dim::ONE } else { dims.next().unwrap_or(Dim::ONE) };
        let shape: Vec<Dim> = (0..self.rank(x) + axes.len()).map(size).collect();
        self.reshape(x, &shape)
    }

    /// Python's `x[start:end]` along one axis.
    pub fn slice(&mut self, x: Value, axis: usize, start: impl Into<Dim>, end: impl Into<Dim>) -> Result<Value> {
        self.emit_one(&SLICE, &[x], attrs![axes = [axis], starts = [start.into()], ends = [end.into()]])
    }

    /// `size` elements from `start` along one axis, which must lie inside the dim: a `pad` that only removes.
    pub(crate) fn narrow(&mut self, x: Value, axis: usize, start: Dim, size: Dim) -> Result<Value> {
        self.pad_axis(x, axis, -start, start + size - self.ty(x).shape[axis], 0)
    }

    /// Adds nothing if all amounts are 0.
    pub fn pad(&mut self, x: Value, low: &[Dim], high: &[Dim], value: impl Into<Scalar>) -> Result<Value> {
        if low.iter().chain(high).all(|&amount| amount == Dim::ZERO) {
            return Ok(x);
        }
        self.emit_one(&PAD, &[x], attrs![low = low, high = high, value = value.into()])
    }

    pub(crate) fn pad_axis(
        &mut self,
        x: Value,
        axis: usize,
        low: Dim,
        high: Dim,
        value: impl Into<Scalar>,
    ) -> Result<Value> {
        let only = |amount| (0..self.rank(x)).map(|at| if at == axis { amount } else { Dim::ZERO }).collect::<Vec<_>>();
        self.pad(x, &only(low), &only(high), value)
    }

    /// Adds the operation `concat`.
    pub fn concat(&mut self, pieces: &[Value], axis: usize) -> Result<Value> {
        if let [only] = pieces { Ok(*only) } else { self.emit_one(&CONCAT, pieces, attrs![axis = axis]) }
    }

    /// Adds nothing if there are no axes.
    pub(crate) fn reduce(&mut self, reducer: Reducer, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        if axes.is_empty() { Ok(x) } else { self.emit_one(reduction_def(reducer), &[x], reduced(axes, keepdims)) }
    }

    /// Adds the operation `sum`.
    pub fn sum(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.reduce(Reducer::Sum, x, axes, keepdims)
    }

    /// Adds the operation `max`.
    pub fn max(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.reduce(Reducer::Max, x, axes, keepdims)
    }

    /// Adds the operation `min`.
    pub fn min(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.reduce(Reducer::Min, x, axes, keepdims)
    }

    /// Adds the operation `mean`.
    pub fn mean(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        if axes.is_empty() { Ok(x) } else { self.emit_one(&MEAN, &[x], reduced(axes, keepdims)) }
    }

    /// Adds the operation `gather`.
    pub fn gather(&mut self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        self.emit_one(&GATHER, &[x, indices], attrs![axis = axis])
    }

    pub(crate) fn gather_elements(&mut self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        self.emit_one(&GATHER_ELEMENTS, &[x, indices], attrs![axis = axis])
    }

    /// Adds the operation `einsum`.
    pub fn einsum(&mut self, equation: &str, operands: &[Value]) -> Result<Value> {
        self.emit_one(&EINSUM, operands, attrs![equation = equation])
    }

    /// Adds the operation `softmax`.
    pub fn softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.emit_one(&SOFTMAX, &[x], attrs![axis = axis])
    }
}

fn reduced(axes: &[usize], keepdims: bool) -> Attrs {
    if keepdims { attrs![axes = axes, keepdims = true] } else { attrs![axes = axes] }
}
