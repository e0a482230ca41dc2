//! What the import knows of values that stand for narrow integers. With it, an operator on the floats that
//! `DequantizeLinear` gives works on the integers instead.

use std::cell::RefCell;

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::emitter::Emitter;
use crate::lowering::quantised::{Codes, Quantised};
use crate::lowering::window::Windows;

#[derive(Default)]
pub struct Quantisation {
    dequantised: RefCell<FxHashMap<Value, Quantised>>,
    /// Floats that were scaled from a sum of integers.
    integer_products: RefCell<FxHashSet<Value>>,
    /// Bytes whose type in the model has four bits.
    four_bits: RefCell<FxHashSet<Value>>,
}

impl Quantisation {
    pub fn note_dequantised(&self, real: Value, quantised: Quantised) {
        self.dequantised.borrow_mut().insert(real, quantised);
    }

    pub fn note_four_bits(&self, codes: Value) {
        self.four_bits.borrow_mut().insert(codes);
    }

    pub fn has_four_bits(&self, codes: Value) -> bool {
        self.four_bits.borrow().contains(&codes)
    }

    pub fn is_integer_product(&self, real: Value) -> bool {
        self.integer_products.borrow().contains(&real)
    }

    /// Notes that `result` is an integer product if `operand` is, as it is once a bias is added.
    pub fn pass_on_product(&self, operand: Value, result: Value) {
        if self.is_integer_product(operand) {
            self.integer_products.borrow_mut().insert(result);
        }
    }

    /// Notes that a sum of dequantised values, and what an activation keeps of one, stand for integers too.
    pub fn follow(&self, operator: &str, inputs: &[Option<Value>], result: Value) {
        let is_scaled = |x: &Value| self.is_integer_product(*x) || self.dequantised.borrow().contains_key(x);
        let counted = match operator {
            "Add" => inputs.len(),
            "Relu" | "Clip" => 1,
            _ => return,
        };
        if inputs.iter().take(counted).flatten().all(is_scaled) {
            self.integer_products.borrow_mut().insert(result);
        }
    }

    /// The bytes behind a float.
    fn bytes(&self, b: &Emitter, real: Value) -> Option<Quantised> {
        self.dequantised.borrow().get(&real).copied().filter(|quantised| b.has_bytes(quantised.codes))
    }

    /// The bytes behind a float, if their parameters are the same along these axes.
    fn bytes_even_along(&self, b: &Emitter, real: Value, axes: impl IntoIterator<Item = usize>) -> Option<Quantised> {
        self.bytes(b, real).filter(|&quantised| axes.into_iter().all(|axis| b.is_even_along(quantised, axis)))
    }

    fn dequantise(&self, b: &mut Emitter, quantised: Quantised) -> Result<Value> {
        b.dequantised(quantised).inspect(|&real| self.note_dequantised(real, quantised))
    }

    pub fn transpose(&self, b: &mut Emitter, x: Value, perm: &[usize]) -> Result<Value> {
        let Some(quantised) = self.bytes(b, x) else { return b.transpose(x, perm) };
        let transposed = b.rearranged(quantised, |b, x| b.transpose(x, perm))?;
        self.dequantise(b, transposed)
    }

    /// Rows of a table of bytes, which is then never widened as a whole.
    pub fn gather_rows(&self, b: &mut Emitter, table: Value, indices: Value) -> Result<Option<Value>> {
        let Some(quantised) = self.bytes(b, table) else { return Ok(None) };
        let rows = b.size(table, 0);
        let gathered = b.rearranged(quantised, |b, x| match b.size(x, 0) == rows {
            true => b.gather(x, indices, 0),
            false => b.regroup(x, 0..1, &[]),
        })?;
        self.dequantise(b, gathered).map(Some)
    }

    /// Whether a product with this right operand is better built by [`Self::matmul`].
    pub fn is_dequantised(&self, b: &Emitter, real: Value) -> bool {
        self.bytes(b, real).is_some()
    }

    pub fn matmul(&self, b: &mut Emitter, left: Value, right: Value) -> Result<Value> {
        if b.rank(left) < 2 || b.rank(right) < 2 || b.element(left) != F32 {
            return b.matmul(left, right);
        }
        let (along_row, along_column) = (b.rank(left) - 1, b.rank(right) - 2);
        let Some(columns) = self.bytes_even_along(b, right, [along_column]) else { return b.matmul(left, right) };
        let rows = self.bytes_even_along(b, left, [along_row]).filter(|_| b.sums_fit(b.size(right, along_column)));
        let Some(rows) = rows else { return b.matmul_by_bytes(left, columns) };
        let product = b.quantised_matmul(rows, columns)?;
        self.integer_products.borrow_mut().insert(product);
        Ok(product)
    }

    pub fn conv(&self, b: &mut Emitter, [x, weight]: [Value; 2], windows: &Windows, groups: i64) -> Result<Value> {
        let rank = b.rank(weight);
        let Some(filter) = self.bytes_even_along(b, weight, 1..rank).filter(|_| b.element(x) == F32) else {
            return b.conv(x, weight, windows, groups);
        };
        let for_outputs = [&[b.ty(filter.scale).count()][..], &vec![Dim::ONE; rank - 2]].concat();
        let (scale, depth) = (b.reshape(filter.scale, &for_outputs)?, b.shape(weight)[1..].iter().product());
        let (product, scale) =
            match (self.bytes_even_along(b, x, 0..b.rank(x)).filter(|_| b.sums_fit(depth)), filter.codes) {
                (Some(image), _) => {
                    let sums = b.integer_conv(image.codes, filter.codes, windows, groups)?;
                    (b.cast(sums, F32)?, b.mul(scale, image.scale)?)
                }
                (None, Codes { value, zero: None }) => {
                    (b.cast(value, F32).and_then(|it| b.conv(x, it, windows, groups))?, scale)
                }
                (None, _) => return b.conv(x, weight, windows, groups),
            };
        let product = b.mul(product, scale)?;
        if self.is_dequantised(b, x) {
            self.integer_products.borrow_mut().insert(product);
        }
        Ok(product)
    }
}
