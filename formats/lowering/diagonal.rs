//! The diagonals of the matrices in the last two dims. An offset is the distance above the main one.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::{Result, tensor};

use super::positions;
use crate::import::emitter::Emitter;

/// The order of `rank` dims that puts these two last.
pub fn matrices_last(axes: [i64; 2], rank: usize) -> Result<Vec<usize>> {
    let last = positions(&axes, rank)?;
    Ok((0..rank).filter(|axis| !last.contains(axis)).chain(last.iter().copied()).collect())
}

impl Emitter {
    /// The matrices in the last two dims, each as one line, and the positions of a diagonal in such a line.
    fn diagonal_positions(&mut self, x: Value, offset: i64) -> Result<(Value, Value)> {
        let first = self.rank_from(x, 2)? - 2;
        let (rows, columns, above, below) =
            (self.size(x, first), self.size(x, first + 1), offset.max(0), (-offset).max(0));
        let steps = self.iota(&[(rows - below).min(columns - above).max(0)], 0, I64)?;
        Ok((self.merge(x, first..first + 2)?, self.affine(steps, columns + 1, columns * below + above)?))
    }

    pub fn diagonals(&mut self, x: Value, offset: i64) -> Result<Value> {
        let (lines, positions) = self.diagonal_positions(x, offset)?;
        let last = self.rank(lines) - 1;
        self.gather(lines, positions, last)
    }

    pub fn with_diagonals(&mut self, x: Value, offset: i64, diagonals: Value) -> Result<Value> {
        let ((lines, positions), shape) = (self.diagonal_positions(x, offset)?, self.shape(x));
        let written = self.scatter(&tensor::SCATTER, [lines, positions, diagonals], shape.len() - 2, None)?;
        self.reshape(written, &shape)
    }
}
