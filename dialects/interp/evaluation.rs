//! What an operation's evaluation is given, by the interpreter or by a compiled program.

use super::{Sizes, Tensor};
use crate::dist::Communicator;
use crate::ir::{Attrs, ElementType, Evaluate, Scalar, Type};
use crate::shape::{Bindings, Dim};
use crate::{Name, Result, error};

/// Runs the operation's region of the given number on some arguments.
pub type Regions<'a> = &'a mut dyn FnMut(usize, Vec<Tensor>) -> Result<Vec<Tensor>>;

/// An operation with its arrays, as its reference evaluation sees it.
pub struct Evaluation<'a> {
    /// The operands' arrays.
    pub operands: &'a [Tensor],
    /// As written. [`Self::bound_attrs`] gives them with sizes filled in.
    pub attrs: &'a Attrs,
    pub(crate) result_types: &'a [Type],
    pub(crate) bindings: &'a Bindings,
    pub(crate) communicator: &'a dyn Communicator,
    pub(crate) regions: Regions<'a>,
}

impl Evaluation<'_> {
    /// Evaluates an operation that has no regions.
    pub(crate) fn run(
        evaluate: Evaluate,
        operands: &[Tensor],
        attrs: &Attrs,
        result_types: &[Type],
        bindings: &Bindings,
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        let regions = &mut |_, _| Err(error!(Internal, "the operation has no regions"));
        evaluate(&mut Evaluation { operands, attrs, result_types, bindings, communicator, regions })
    }

    /// The attributes with every dim expression replaced by its value.
    pub fn bound_attrs(&self) -> Result<Attrs> {
        let mut failure = None;
        let attrs = self.attrs.map_dims(|dim| {
            self.bindings.evaluate(dim).map_err(|error| failure = Some(error)).map_or(dim, Dim::constant)
        });
        failure.map_or(Ok(attrs), Err)
    }

    /// The shape that the first result is declared to have.
    pub fn result_shape(&self) -> Result<Sizes> {
        self.bindings.sizes(&self.result_types[0].shape)
    }

    /// The attribute `key` as a 0-d tensor, 0 when absent.
    pub fn scalar(&self, key: &str, element: ElementType) -> Result<Tensor> {
        scalar_tensor(self.attrs.scalar(key, Some(0.into()))?, element, self.bindings)
    }
}

/// A number as a 0-d tensor.
pub fn scalar_tensor(number: Scalar, element: ElementType, bindings: &Bindings) -> Result<Tensor> {
    match number {
        Scalar::Int(dim) => Tensor::from_i64(element, &[], [bindings.evaluate(dim)?]),
        Scalar::Float(value) => Tensor::from_f64(element, &[], [value]),
    }
}

/// Binds those of an operation's `symbols` that are whole dims of `ty`, from the shape of an array of that type.
pub fn bind_defined_symbols(symbols: &[Name], ty: &Type, shape: &[usize], bindings: &mut Bindings) -> Result<()> {
    for (dim, &size) in ty.shape.iter().zip(shape) {
        if let Some(symbol) = dim.as_symbol().filter(|symbol| symbols.contains(symbol)) {
            bindings.set_symbol(symbol, i64::try_from(size).map_err(|_| error!(Run, "{size} is too large a dim"))?);
        }
    }
    Ok(())
}
