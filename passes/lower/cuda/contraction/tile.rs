//! The square of a product's result that one block computes. Slices of both operands pass through shared memory, and
//! the sums stay in registers.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, Bf16, F16, F32, I32};
use irc_dialects::shape::Dim;

use crate::fusion::{Group, Node};
use crate::lower::cuda::Gpu;
use crate::lower::kernel::{BLOCK, KernelBuilder, MmaType, Pointer, Val, WARP};
use crate::lower::trace::narrowest_type;

pub const SIDE: usize = 64;
/// From one line of a square in shared memory to the next. The padding spreads a column over the banks.
const PITCH: usize = SIDE + 4;
/// The second of a [`Matrix`]'s two axes.
pub const DEPTH: usize = 1;
/// The depth of a slice, in elements of 32 bits or more.
const SLICE_WORDS: usize = 16;
/// From one line of a slice for tensor cores to the next, so that a warp's fragment lies in all the banks.
const LINE_WORDS: usize = SLICE_WORDS + 4;
/// Without tensor cores, each thread has a square of this side.
const OWN: usize = 4;

type Read<'a> = dyn Fn([Val; 2], usize) -> Result<Val> + 'a;

/// An operand. Its axes are a side of the result, and the depth.
pub struct Matrix<'a> {
    pub extents: [Dim; 2],
    /// The axis along which it lies in memory, and how many elements are best read at once.
    pub along: usize,
    pub lanes: usize,
    /// Gives so many elements from a position that is inside on. Those beyond the end are 0.
    pub read: Box<Read<'a>>,
}

#[derive(Clone, Copy)]
pub struct Tile {
    pub sum_type: ElementType,
    cores: Option<MmaType>,
}

impl Tile {
    pub fn of(group: &Group, product: &Node, gpu: Gpu) -> Tile {
        let sum_type = product.description.ty.element.accumulator();
        let cores = match [0, 1].map(|operand| narrowest_type(group, product.operands[operand])) {
            _ if sum_type != F32 => None,
            [F16, F16] => Some(MmaType::F16),
            [Bf16, Bf16] => Some(MmaType::Bf16),
            _ => gpu.allows_tf32.then_some(MmaType::Tf32),
        };
        Tile { sum_type, cores }
    }

    fn staged_type(self) -> ElementType {
        match self.cores {
            Some(MmaType::F16) => F16,
            Some(MmaType::Bf16) => Bf16,
            _ => self.sum_type,
        }
    }

    fn in_a_word(self) -> usize {
        (4 / self.staged_type().bytes()).max(1)
    }

    /// The depth that is staged at once.
    pub fn slice(self) -> usize {
        SLICE_WORDS * self.in_a_word()
    }

    /// The steps along the side and the depth of a staged slice.
    fn strides(self) -> [usize; 2] {
        if self.cores.is_some() { [LINE_WORDS * self.in_a_word(), 1] } else { [1, PITCH] }
    }

    /// A thread's sums before any product: four vectors of four.
    pub fn zeros(self, k: &KernelBuilder) -> Vec<Val> {
        vec![k.splat(k.integer(0, self.sum_type), 4); 4]
    }

    /// Adds the products over a range of the depth, for the square that starts at `corner`. The range must start at a
    /// multiple of a slice, and end at one or with the operands. All threads must come here.
    pub fn multiply(
        self,
        k: &KernelBuilder,
        operands: [&Matrix; 2],
        corner: [Val; 2],
        [first, end]: [Val; 2],
        sums: &[Val],
    ) -> Result<Vec<Val>> {
        k.lending_shared(|| {
            let length = if self.cores.is_some() { SIDE * self.strides()[0] } else { self.slice() * PITCH };
            let slices = [(); 2].map(|()| k.shared(self.staged_type(), length));
            k.try_fold(first, end, self.slice(), sums, |depth, sums| {
                (0..2).try_for_each(|side| self.stage(k, operands[side], [corner[side], depth], slices[side]))?;
                k.barrier();
                let sums = match self.cores {
                    Some(cores) => on_tensor_cores(k, cores, slices, sums),
                    None => on_plain_cores(k, slices, sums),
                };
                k.barrier();
                Ok(sums)
            })
        })
    }

    /// Copies a slice of an operand to shared memory, with zeros beyond its ends.
    fn stage(self, k: &KernelBuilder, matrix: &Matrix, start: [Val; 2], slice: Pointer) -> Result<()> {
        let (sizes, strides, along) = ([SIDE, self.slice()], self.strides(), matrix.along);
        let lanes = matrix.lanes.min(SIDE * self.slice() / BLOCK);
        let in_a_line = sizes[along] / lanes;
        let zeros = k.splat(k.integer(0, self.sum_type), lanes);
        let own = k.mul(k.rem_index(k.thread(), in_a_line), lanes);
        k.try_for_each(0, sizes[1 - along], BLOCK / in_a_line, |first_line| {
            let mut within = [own; 2];
            within[1 - along] = k.add(first_line, k.div_index(k.thread(), in_a_line));
            let at = [0, 1].map(|axis| k.add(start[axis], within[axis]));
            let is_inside = k.and(k.less(at[0], matrix.extents[0]), k.less(at[1], matrix.extents[1]));
            let read = || (matrix.read)(at, lanes).map(|elements| k.cast(elements, self.sum_type));
            let mut elements = k.guarded(is_inside, zeros, read)?;
            if self.cores == Some(MmaType::Tf32) {
                elements = rounded_to_tf32(k, elements);
            }
            let place = k.add(k.mul(within[0], strides[0]), k.mul(within[1], strides[1]));
            match strides[along] {
                1 => k.store_aligned(slice, place, elements),
                stride => k.store(k.offset(slice, place), k.mul(k.iota(I32, lanes), stride), elements, None),
            }
            Ok(())
        })
    }

    /// Writes all threads' sums to a square in shared memory. A barrier must come before it is read.
    fn put(self, k: &KernelBuilder, sums: &[Val], square: Pointer) {
        if self.cores.is_none() {
            let [row, column] = own_corner(k);
            let first = k.add(k.mul(row, PITCH), column);
            for (line, &sums) in sums.iter().enumerate() {
                k.store_aligned(square, k.add(first, line * PITCH), sums);
            }
            return;
        }
        let Fragment { row, column, word } = Fragment::own(k);
        let first = k.add(k.mul(row, PITCH), k.add(k.sub(column, k.rem_index(column, 8)), k.mul(word, 2)));
        for (number, &sums) in sums.iter().enumerate() {
            for half in 0..2 {
                let pair = k.shuffle(sums, sums, [2 * half, 2 * half + 1]);
                k.store_aligned(square, k.add(first, 8 * half * PITCH + 8 * number), pair);
            }
        }
    }

    /// Hands each sum that is inside these extents to `visit`, with its position. Neighbouring threads get
    /// neighbouring columns.
    pub fn each_sum(
        self,
        k: &KernelBuilder,
        sums: &[Val],
        corner: [Val; 2],
        extents: [Dim; 2],
        visit: impl FnOnce([Val; 2], Val) -> Result<()>,
    ) -> Result<()> {
        k.lending_shared(|| {
            let square = k.shared(self.sum_type, SIDE * PITCH);
            self.put(k, sums, square);
            k.barrier();
            let column = k.rem_index(k.thread(), SIDE);
            k.try_for_each(k.div_index(k.thread(), SIDE), SIDE, BLOCK / SIDE, |row| {
                let at = [k.add(corner[0], row), k.add(corner[1], column)];
                let is_inside = k.and(k.less(at[0], extents[0]), k.less(at[1], extents[1]));
                k.guard(is_inside, || visit(at, k.load(square, k.add(k.mul(row, PITCH), column), 1, None)))
            })?;
            k.barrier();
            Ok(())
        })
    }
}

/// The first row and column of a thread's sums, without tensor cores.
fn own_corner(k: &KernelBuilder) -> [Val; 2] {
    [k.div_index(k.thread(), SIDE / OWN), k.rem_index(k.thread(), SIDE / OWN)].map(|number| k.mul(number, OWN))
}

fn on_plain_cores(k: &KernelBuilder, slices: [Pointer; 2], sums: &[Val]) -> Vec<Val> {
    let corner = own_corner(k);
    k.fold(0, SLICE_WORDS * PITCH, PITCH, sums, |line, sums| {
        let [left, right] = [0, 1].map(|side| k.load_aligned(k.offset(slices[side], corner[side]), line, OWN));
        sums.iter().enumerate().map(|(row, &sums)| k.mul_add(k.extract(left, row), right, sums)).collect()
    })
}

/// A lane's place in the fragments of `mma.sync`. A warp has 16 rows and 32 columns, as four fragments side by side.
struct Fragment {
    /// It also has the row 8 further on.
    row: Val,
    /// Of the right operand's first fragment.
    column: Val,
    /// Along the depth. It also has the word 4 further on.
    word: Val,
}

impl Fragment {
    fn own(k: &KernelBuilder) -> Fragment {
        let (warp, quad) = (k.div_index(k.thread(), WARP), k.div_index(k.rem_index(k.thread(), WARP), 4));
        Fragment {
            row: k.add(k.mul(k.div_index(warp, 2), 16), quad),
            column: k.add(k.mul(k.rem_index(warp, 2), 32), quad),
            word: k.rem_index(k.thread(), 4),
        }
    }
}

fn on_tensor_cores(k: &KernelBuilder, cores: MmaType, slices: [Pointer; 2], sums: &[Val]) -> Vec<Val> {
    let (Fragment { row, column, word }, mut sums) = (Fragment::own(k), sums.to_vec());
    let [left, right] = [(slices[0], row), (slices[1], column)]
        .map(|(slice, line)| k.offset(slice.viewed_as(I32), k.add(k.mul(line, LINE_WORDS), word)));
    for depth in (0..SLICE_WORDS).step_by(8) {
        let read = |slice, (line, word): (usize, usize)| k.load(slice, line * LINE_WORDS + depth + word, 1, None);
        let of_left = [(0, 0), (8, 0), (0, 4), (8, 4)].map(|at| read(left, at));
        for (number, sums) in sums.iter_mut().enumerate() {
            let of_right = [0, 4].map(|word| read(right, (8 * number, word)));
            *sums = k.mma(cores, of_left, of_right, *sums);
        }
    }
    sums
}

/// Tensor cores ignore the low 13 bits, so adding half of them rounds to the nearest.
pub fn rounded_to_tf32(k: &KernelBuilder, x: Val) -> Val {
    k.select(k.is_nan(x), f64::NAN, k.bitcast(k.add(k.bitcast(x, I32), 1 << 12), F32))
}

/// The squares along each of two extents.
pub fn squares(extents: [Dim; 2]) -> [Dim; 2] {
    extents.map(|extent| extent.ceil_div(SIDE))
}
