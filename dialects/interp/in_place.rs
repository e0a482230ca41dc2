//! The two ways in which a loop adds a row to what it carries, at the cost of the row and not of the whole.

use super::tensor::out_of_memory;
use super::{Tensor, array};
use crate::Result;
use crate::ir::Op;
use crate::tensor::{CONCAT, SCATTER};

/// Whether the operation writes or appends rows, so that [`update`] can stand in for its evaluation.
pub fn is_update(op: &Op, whole: &Tensor) -> bool {
    let moves_slices = op.def == &CONCAT || (op.def == &SCATTER && op.attrs.get("reduce").is_none());
    moves_slices && whole.count() > 0 && op.attrs.axis(whole.shape().len(), Some(0)).is_ok_and(|axis| axis == 0)
}

/// Takes the memory of the first operand, if nothing else shares it.
pub fn update(op: &Op, mut operands: Vec<Tensor>) -> Result<Tensor> {
    let whole = operands.remove(0);
    let (element, mut shape) = (whole.element(), whole.shape().to_vec());
    let mut bytes = whole.into_bytes()?;
    if op.def == &CONCAT {
        for piece in &operands {
            let added = piece.bytes().len();
            bytes.try_reserve(added).map_err(|_| out_of_memory(bytes.len() + added))?;
            bytes.extend_from_slice(piece.bytes());
            shape[0] += piece.shape()[0];
        }
    } else {
        let (indices, rows, length) = (&operands[0], &operands[1], bytes.len() / shape[0]);
        for (position, row) in array::positions(indices, shape[0])?.into_iter().zip(rows.bytes().chunks_exact(length)) {
            bytes[position * length..][..length].copy_from_slice(row);
        }
    }
    Tensor::from_bytes(element, &shape, bytes)
}
