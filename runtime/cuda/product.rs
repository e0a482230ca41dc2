//! A call of cuBLASLt with its sizes and addresses filled in.

use irc_passes::lower::launch::LibraryProduct;

/// A batch of matrices that are stored column by column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    pub address: u64,
    /// As they are stored, before any transposition.
    pub rows: usize,
    pub columns: usize,
    /// The elements from one column to the next, and from one matrix to the next.
    pub leading: usize,
    pub stride: usize,
}

/// `d = op(a) op(b)`, for each matrix of the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub kind: LibraryProduct,
    pub a: Matrices,
    pub b: Matrices,
    pub d: Matrices,
    pub batch: usize,
    pub bias: Option<u64>,
}

impl Product {
    /// From a frame as [`LibraryProduct`] describes it.
    pub fn new(kind: LibraryProduct, frame: &[u64]) -> Product {
        let size = |at: usize| frame[at] as usize;
        let [m, n, k, batch] = [3, 4, 5, 6].map(size);
        let matrices = |number: usize, [rows, columns]: [usize; 2]| {
            let [start, leading, stride] = [7, 8, 9].map(|at| size(at + 3 * number));
            let (rows, columns) =
                if kind.transposes.get(number) == Some(&true) { (columns, rows) } else { (rows, columns) };
            let address = frame[number].wrapping_add(start.wrapping_mul(kind.element.bytes()) as u64);
            Matrices { address, rows, columns, leading, stride }
        };
        let bias = kind.has_bias.then(|| frame[16]);
        Product { kind, a: matrices(0, [m, k]), b: matrices(1, [k, n]), d: matrices(2, [m, n]), batch, bias }
    }

    /// The length of each sum.
    pub fn depth(&self) -> usize {
        if self.kind.transposes[0] { self.a.rows } else { self.a.columns }
    }

    /// For sums of nothing, which cuBLASLt does not promise to take: sums of one term, from a row's or a column's worth
    /// of zeros.
    pub fn of_zeros(self, zeros: u64) -> Product {
        let matrices = |rows, columns| Matrices { address: zeros, rows, columns, leading: rows, stride: 0 };
        let kind = LibraryProduct { transposes: [false; 2], ..self.kind };
        Product { kind, a: matrices(self.d.rows, 1), b: matrices(1, self.d.columns), ..self }
    }
}
