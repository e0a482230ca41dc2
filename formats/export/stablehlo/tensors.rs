//! StableHLO's values, and the operations that make them from nothing or move their elements about.

use std::fmt::Display;

use irc_dialects::Result;
use irc_dialects::ir::{ElementType, Scalar};
use irc_dialects::shape::{Bindings, Dim};

use super::Writer;
use crate::export::syntax::{commas, number, signless, tensor_type};

#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub element: ElementType,
    pub shape: Vec<i64>,
    /// The sharding that it is held to.
    pub sharding: Option<String>,
    /// The number that all its elements are, if that is known.
    pub uniform: Option<f64>,
}

impl Tensor {
    pub fn new(name: String, element: ElementType, shape: Vec<i64>) -> Self {
        Self { name, element, shape, sharding: None, uniform: None }
    }

    pub fn ty(&self) -> String {
        type_of(self.element, &self.shape)
    }

    pub fn count(&self) -> i64 {
        self.shape.iter().product()
    }

    fn shape_with(&self, dim: usize, size: i64) -> Vec<i64> {
        let mut shape = self.shape.clone();
        shape[dim] = size;
        shape
    }
}

pub fn type_of(element: ElementType, shape: &[i64]) -> String {
    let sign = if element.is_integer() && element.is_unsigned() { "u" } else { "" };
    tensor_type(shape, &format!("{sign}{}", signless(element)))
}

pub fn names<'t>(tensors: impl IntoIterator<Item = &'t Tensor>) -> String {
    commas(tensors.into_iter().map(|tensor| &tensor.name))
}

pub fn types<'t>(tensors: impl IntoIterator<Item = &'t Tensor>) -> String {
    commas(tensors.into_iter().map(Tensor::ty))
}

pub fn size(dim: Dim) -> Result<i64> {
    Bindings::default().evaluate(dim)
}

pub fn sizes(shape: &[Dim]) -> Result<Vec<i64>> {
    shape.iter().map(|&dim| size(dim)).collect()
}

/// A list with `value` for one dim, and 0 for the others.
fn only(dim: usize, value: i64, rank: usize) -> Vec<i64> {
    (0..rank).map(|at| if at == dim { value } else { 0 }).collect()
}

impl Writer<'_> {
    /// Adds an operation whose text ends in the types of its operands and of its result.
    pub(super) fn typed(
        &mut self,
        text: impl Display,
        operands: &[&Tensor],
        element: ElementType,
        shape: Vec<i64>,
    ) -> Tensor {
        let (operands, result) = (types(operands.iter().copied()), type_of(element, &shape));
        Tensor::new(self.lines.define(format_args!("{text} : ({operands}) -> {result}")), element, shape)
    }

    /// Adds an operation whose text ends in the one type that it has.
    pub(super) fn of_type(&mut self, text: impl Display, element: ElementType, shape: &[i64]) -> Tensor {
        Tensor::new(self.lines.define(format_args!("{text} : {}", type_of(element, shape))), element, shape.into())
    }

    pub(super) fn scalar(&mut self, value: Scalar, element: ElementType) -> Result<Tensor> {
        let tensor = self.of_type(format_args!("stablehlo.constant dense<{}>", number(value, element)?), element, &[]);
        Ok(Tensor { uniform: value.as_f64(), ..tensor })
    }

    pub(super) fn full(&mut self, value: Scalar, element: ElementType, shape: &[i64]) -> Result<Tensor> {
        let scalar = self.scalar(value, element)?;
        Ok(self.broadcast(scalar, &[], shape))
    }

    pub(super) fn full_like(&mut self, like: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
        self.full(value.into(), like.element, &like.shape)
    }

    pub(super) fn listed(&mut self, values: &[Scalar], element: ElementType, shape: &[i64]) -> Result<Tensor> {
        if values.is_empty() {
            return self.full(0.into(), element, shape);
        }
        let numbers = values.iter().map(|&value| number(value, element)).collect::<Result<Vec<_>>>()?;
        let text = format!("stablehlo.constant dense<[{}]>", commas(numbers));
        Ok(self.of_type(text, element, &[values.len() as i64]))
    }

    pub(super) fn iota(&mut self, element: ElementType, shape: &[i64], dim: usize) -> Tensor {
        self.of_type(format_args!("stablehlo.iota dim = {dim}"), element, shape)
    }

    pub(super) fn reshape(&mut self, x: Tensor, shape: &[i64]) -> Tensor {
        if x.shape == shape {
            return x;
        }
        self.typed(format_args!("stablehlo.reshape {}", x.name), &[&x], x.element, shape.into())
    }

    /// Dim `i` of the result is dim `order[i]` of `x`.
    pub(super) fn transpose(&mut self, x: Tensor, order: &[usize]) -> Tensor {
        if order.is_sorted() {
            return x;
        }
        let shape = order.iter().map(|&dim| x.shape[dim]).collect();
        self.typed(format_args!("stablehlo.transpose {}, dims = {order:?}", x.name), &[&x], x.element, shape)
    }

    /// Dim `i` of `x` is dim `dims[i]` of the result. They are in rising order.
    pub(super) fn broadcast(&mut self, x: Tensor, dims: &[usize], shape: &[i64]) -> Tensor {
        if x.shape == shape {
            return x;
        }
        let text = format_args!("stablehlo.broadcast_in_dim {}, dims = {dims:?}", x.name);
        Tensor { uniform: x.uniform, ..self.typed(text, &[&x], x.element, shape.into()) }
    }

    /// Takes `count` elements along a dim, `step` apart.
    pub(super) fn slice(&mut self, x: Tensor, dim: usize, start: i64, count: i64, step: i64) -> Tensor {
        if count == x.shape[dim] {
            return x;
        }
        let ranges = x.shape.iter().enumerate().map(|(at, size)| match at == dim {
            true if step == 1 || count <= 1 => format!("{start}:{}", start + count),
            true => format!("{start}:{}:{step}", start + (count - 1) * step + 1),
            false => format!("0:{size}"),
        });
        let text = format!("stablehlo.slice {} [{}]", x.name, commas(ranges));
        self.typed(text, &[&x], x.element, x.shape_with(dim, count))
    }

    pub(super) fn reverse(&mut self, x: Tensor, dim: usize) -> Tensor {
        if x.shape[dim] <= 1 {
            return x;
        }
        self.of_type(format_args!("stablehlo.reverse {}, dims = [{dim}]", x.name), x.element, &x.shape)
    }

    /// Adds elements at the two ends of a dim, and `gap` of them between neighbours.
    pub(super) fn pad(&mut self, x: Tensor, dim: usize, [low, high, gap]: [i64; 3], fill: Scalar) -> Result<Tensor> {
        if [low, high, gap] == [0; 3] {
            return Ok(x);
        }
        let (fill, size) = (self.scalar(fill, x.element)?, x.shape[dim]);
        let shape = x.shape_with(dim, low + size + (size - 1).max(0) * gap + high);
        let [low, high, gap] = [low, high, gap].map(|amount| only(dim, amount, x.shape.len()));
        let text =
            format!("stablehlo.pad {}, {}, low = {low:?}, high = {high:?}, interior = {gap:?}", x.name, fill.name);
        Ok(self.typed(text, &[&x, &fill], x.element, shape))
    }

    /// The positions `start..end` of a dim, with `fill` where it has none.
    pub(super) fn range(&mut self, x: Tensor, dim: usize, start: i64, end: i64, fill: Scalar) -> Result<Tensor> {
        let (first, last) = (start.max(0), end.min(x.shape[dim]));
        if first >= last {
            return self.full(fill, x.element, &x.shape_with(dim, end - start));
        }
        let inside = self.slice(x, dim, first, last - first, 1);
        self.pad(inside, dim, [first - start, end - last, 0], fill)
    }

    pub(super) fn concatenate(&mut self, mut pieces: Vec<Tensor>, dim: usize) -> Tensor {
        if pieces.len() == 1 {
            return pieces.remove(0);
        }
        let shape = pieces[0].shape_with(dim, pieces.iter().map(|piece| piece.shape[dim]).sum());
        let text = format!("stablehlo.concatenate {}, dim = {dim}", names(&pieces));
        self.typed(text, &Vec::from_iter(&pieces), pieces[0].element, shape)
    }

    /// Lays tensors of one shape side by side along a new dim.
    pub(super) fn stack(&mut self, pieces: Vec<Tensor>, dim: usize) -> Tensor {
        let mut shape = pieces[0].shape.clone();
        shape.insert(dim, 1);
        let pieces = pieces.into_iter().map(|piece| self.reshape(piece, &shape)).collect();
        self.concatenate(pieces, dim)
    }
}
