//! Converts an array to another element type of its kind.

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, bail};

/// The array with floats as other floats, or integers as other integers. No value may change by more than rounding.
pub fn converted(array: &Tensor, wanted: ElementType) -> Result<Tensor> {
    let given = array.element();
    if given == wanted {
        return Ok(array.clone());
    }
    if given.is_float() && wanted.is_float() {
        let values = array.to_f64();
        let rounded = Tensor::from_f64(wanted, array.shape(), values.iter().copied())?;
        if let Some((lost, _)) =
            values.iter().zip(rounded.to_f64()).find(|(old, new)| old.is_finite() && new.is_infinite())
        {
            bail!(Input, "its array is {given} and holds {lost:?}, which is beyond {wanted}");
        }
        return Ok(rounded);
    }
    if given.is_integer() && wanted.is_integer() {
        let (values, (low, high)) = (array.to_i128(), wanted.limits());
        if let Some(lost) = values.iter().find(|value| !(low..=high).contains(value)) {
            bail!(Input, "its array is {given} and holds {lost}, which is beyond {wanted}");
        }
        return Tensor::from_i128(wanted, array.shape(), &mut values.into_iter());
    }
    bail!(Input, "its array is {given}")
}
