//! Operations whose result has a size that only the data show. Each binds the one symbol in `defines`.

use super::bits::Bits;
use crate::interp::{Evaluation, Tensor, array, element_count, repeated};
use crate::ir::{Builder, ElementType, OpDef, OpView, Type, Value};
use crate::shape::Dim;
use crate::{Result, attrs, bail, ensure, error};

/// `nonzero(x, defines = [N]) : i64[rank, N]`: the positions of the elements that are not 0, in row-major order.
pub static NONZERO: OpDef = OpDef::opaque("nonzero", 1, &["defines"], infer_nonzero, evaluate_nonzero);

/// `extent(n, defines = [N]) : bool[N, 0]`: makes a size of an integer. The result holds nothing but that size.
pub static EXTENT: OpDef =
    OpDef::opaque("extent", 1, &["defines"], infer_extent, evaluate_extent).with_odd_operand(0, ElementType::I64);

pub(super) fn defined(op: &OpView<'_>) -> Result<Dim> {
    match op.attrs.dims("defines")?[..] {
        [symbol] if symbol.as_symbol().is_some() => Ok(symbol),
        _ => bail!(Invalid, "`defines` must list one symbol that nothing else fixes"),
    }
}

fn infer_nonzero(op: &OpView<'_>) -> Result<Vec<Type>> {
    Ok(vec![Type::new(ElementType::I64, [op.operands[0].rank().into(), defined(op)?])])
}

fn evaluate_nonzero(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, elements) = (&run.operands[0], Bits::of(&run.operands[0]));
    let is_found = |flat: &usize| !elements.is_zero(*flat);
    let (count, strides) = ((0..x.count()).filter(is_found).count(), array::strides(x.shape()));
    let mut positions = repeated(0i64, element_count(&[strides.len(), count])?)?;
    for (column, flat) in (0..x.count()).filter(is_found).enumerate() {
        for (axis, (stride, size)) in strides.iter().zip(x.shape()).enumerate() {
            positions[axis * count + column] = (flat / stride % size) as i64;
        }
    }
    Ok(vec![Tensor::new(&[strides.len(), count], positions)?])
}

fn infer_extent(op: &OpView<'_>) -> Result<Vec<Type>> {
    let ty = op.operands[0].with_dist(None);
    ensure!(ty.element.is_integer() && ty.rank() == 0, Invalid, "a size must be one integer, not {ty}");
    Ok(vec![Type::new(ElementType::Bool, [defined(op)?, Dim::ZERO])])
}

fn evaluate_extent(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let value = i64::try_from(run.operands[0].to_i128()[0]).unwrap_or(i64::MAX);
    let size =
        usize::try_from(value).map_err(|_| error!(Run, "a size that is computed from data cannot be {value}"))?;
    Ok(vec![Tensor::new::<bool>(&[size, 0], Vec::new())?])
}

impl Builder {
    pub(crate) fn nonzero(&mut self, x: Value) -> Result<Value> {
        let count = self.fresh_symbol();
        self.emit_one(&NONZERO, &[x], attrs![defines = [count]])
    }

    /// A fresh symbol that each run binds to this integer.
    pub(crate) fn extent(&mut self, size: Value) -> Result<Dim> {
        let symbol = self.fresh_symbol();
        self.emit_one(&EXTENT, &[size], attrs![defines = [symbol]])?;
        Ok(symbol)
    }
}
