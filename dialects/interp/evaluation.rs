//! What an operation's evaluation is given, by the interpreter or by a compiled program.

use super::{Sizes, Tensor};
use crate::dist::Communicator;
use crate::ir::{Attrs, ElementType, Scalar, Type};
use crate::shape::{Bindings, Dim};
use crate::{Name, Result, error};

/// Runs the operation's region of the given number on some arguments.
pub type Regions<'a> = &'a mut dyn FnMut(usize, &[Tensor]) -> Result<Vec<Tensor>>;

/// An operation with its arrays, as its reference evaluation sees it.
pub struct Evaluation<'a> {
    /// The operands' arrays.
    pub operands: &'a [Tensor],
    /// As written. [`Self::bound_attrs`] gives them with sizes filled in.
    pub attrs: &'a Attrs,
    #[doc(hidden)]
    pub result_types: &'a [Type],
    #[doc(hidden)]
    pub bindings: &'a Bindings,
    #[doc(hidden)]
    pub communicator: &'a dyn Communicator,
    #[doc(hidden)]
    pub regions: Regions<'a>,
}

impl Evaluation<'_> {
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

/// Binds those of an operation's `symbols` that are whole dims of `ty`, from a tensor of that type.
pub fn bind_defined_symbols(symbols: &[Name], ty: &Type, tensor: &Tensor, bindings: &mut Bindings) -> Result<()> {
    for (dim, &size) in ty.shape.iter().zip(tensor.shape()) {
        if let Some(symbol) = dim.as_symbol().filter(|symbol| symbols.contains(symbol)) {
            bindings.set_symbol(symbol, i64::try_from(size).map_err(|_| error!(Run, "{size} is too large a dim"))?);
        }
    }
    Ok(())
}
