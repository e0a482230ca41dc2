//! `transpose`: reorders dims, and without `perm` reverses them.

use crate::interp::{Sizes, array};
use crate::ir::{Attrs, Description, Index, OpDef};
use crate::shape::Shape;
use crate::{Result, ensure};

pub static TRANSPOSE: OpDef = OpDef::primitive(
    "transpose",
    1,
    &["perm"],
    |op| {
        let x = op.operands[0];
        let perm = permutation(op.attrs, x.rank())?;
        let shape: Shape = perm.iter().map(|&axis| x.shape[axis]).collect();
        let operands = vec![inverse(&perm).into_iter().map(Index::factor).collect()];
        Ok(Description { operands, ..Description::over(x.element, &shape) })
    },
    |run| {
        let x = &run.operands[0];
        Ok(vec![array::transpose(x, &permutation(run.attrs, x.shape().len())?)?])
    },
)
.with_gradient(|b, back| {
    b.transpose(back.cotangent, &inverse(&permutation(back.attrs, b.rank(back.result))?)).map(Some)
});

/// The dim of the operand that each dim of the result is.
pub fn permutation(attrs: &Attrs, rank: usize) -> Result<Sizes> {
    if attrs.get("perm").is_none() {
        return Ok((0..rank).rev().collect());
    }
    let perm = attrs.axes("perm", rank)?;
    ensure!(perm.len() == rank, Invalid, "`perm` must have {rank} entries, not {}", perm.len());
    Ok(perm)
}

fn inverse(perm: &[usize]) -> Sizes {
    let mut inverse: Sizes = (0..perm.len()).collect();
    inverse.sort_by_key(|&axis| perm[axis]);
    inverse
}
