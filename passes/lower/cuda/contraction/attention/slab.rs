//! Some lines of an operand in shared memory, and the fragments that warps read of them.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::I32;
use irc_dialects::shape::Dim;

use super::super::tile::{DEPTH, Matrix};
use super::cores::{Cores, FRAGMENT, STEP_WORDS, WARP_LINES, Words};
use crate::lower::kernel::{BLOCK, KernelBuilder, MmaType, Pointer, Val, WARP, WIDEST_ACCESS};

/// After each line, so that eight lines lie in all the banks.
const PADDING_WORDS: usize = 4;

pub struct Slab<'a> {
    k: &'a KernelBuilder,
    cores: Cores,
    matrix: Matrix<'a>,
    /// The lines, and the elements of each.
    sizes: [usize; 2],
    memory: Pointer,
}

pub fn slab_bytes(cores: Cores, [lines, width]: [usize; 2]) -> usize {
    4 * lines * (width / cores.in_a_word() + PADDING_WORDS)
}

impl<'a> Slab<'a> {
    pub fn new(k: &'a KernelBuilder, cores: Cores, mut matrix: Matrix<'a>, sizes: [usize; 2]) -> Self {
        matrix.lanes = matrix.lanes.min(WIDEST_ACCESS / cores.element().bytes());
        Slab { k, cores, matrix, sizes, memory: k.shared(I32, slab_bytes(cores, sizes) / 4) }
    }

    fn pitch(&self) -> usize {
        self.sizes[1] / self.cores.in_a_word() + PADDING_WORDS
    }

    fn vectors(&self) -> usize {
        self.sizes[0] * self.sizes[1] / self.matrix.lanes
    }

    /// Whether a thread's share is a few vectors, which registers can hold while the slab before them is in use.
    fn is_fetched_ahead(&self) -> bool {
        self.matrix.along == DEPTH && self.matrix.lanes * self.cores.element().bytes() == WIDEST_ACCESS
    }

    /// Copies the part of the operand that starts at `corner`, with zeros beyond its ends.
    pub fn fill(&self, corner: [Val; 2]) -> Result<()> {
        self.finish(corner, &self.fetch(corner)?)
    }

    /// The same a vector at a time, for where registers are short.
    pub fn fill_in_turns(&self, corner: [Val; 2]) -> Result<()> {
        self.k.try_for_each(self.k.thread(), self.vectors(), BLOCK, |number| {
            self.read(corner, number).map(|bits| self.write(corner, number, bits))
        })
    }

    /// Starts to read that part, and gives what [`Self::finish`] needs.
    pub fn fetch(&self, corner: [Val; 2]) -> Result<Vec<Val>> {
        let turns = (0..self.vectors()).step_by(BLOCK).filter(|_| self.is_fetched_ahead());
        let last = self.vectors() - 1;
        let number =
            |first| if first + BLOCK > self.vectors() { self.k.min(self.own(first), last) } else { self.own(first) };
        turns.map(|first| self.read(corner, number(first))).collect()
    }

    pub fn finish(&self, corner: [Val; 2], fetched: &[Val]) -> Result<()> {
        let k = self.k;
        if !self.is_fetched_ahead() {
            return self.fill_in_turns(corner);
        }
        for (first, &bits) in (0..).step_by(BLOCK).zip(fetched) {
            let write = || self.write(corner, self.own(first), bits);
            if first + BLOCK > self.vectors() {
                k.when(k.less(self.own(first), self.vectors()), write)
            } else {
                write()
            }
        }
        Ok(())
    }

    fn own(&self, first: usize) -> Val {
        self.k.add(self.k.thread(), first)
    }

    /// Where in the slab the vector with this number starts.
    fn place(&self, number: Val) -> [Val; 2] {
        let (k, Matrix { along, lanes, .. }) = (self.k, &self.matrix);
        let mut within = [k.div_index(number, self.sizes[*along] / lanes); 2];
        within[*along] = k.mul(k.rem_index(number, self.sizes[*along] / lanes), *lanes);
        within
    }

    /// Along each axis, the vector's position in the operand and whether that is inside.
    fn position(&self, corner: [Val; 2], number: Val) -> [(Val, Val); 2] {
        let (k, within) = (self.k, self.place(number));
        [0, 1].map(|axis| {
            let at = k.add(corner[axis], within[axis]);
            (at, is_inside(k, at, self.matrix.extents[axis], self.sizes[axis]))
        })
    }

    /// A vector that is outside is read from the start instead, since a branch would wait for the read.
    fn read(&self, corner: [Val; 2], number: Val) -> Result<Val> {
        let k = self.k;
        let at = self.position(corner, number).map(|(at, is_inside)| k.select(is_inside, at, 0));
        let elements = k.splat((self.matrix.read)(at, self.matrix.lanes)?, self.matrix.lanes);
        let bits = k.encode(elements, self.cores.element());
        Ok(if self.is_fetched_ahead() { k.reinterpret(bits, I32) } else { bits })
    }

    fn write(&self, corner: [Val; 2], number: Val, bits: Val) {
        let (k, [(_, has_line), (_, has_column)]) = (self.k, self.position(corner, number));
        let (bits, [line, column]) = (k.select(k.and(has_line, has_column), bits, 0), self.place(number));
        let start = k.offset(k.offset(self.memory, k.mul(line, self.pitch())).viewed_as(self.cores.element()), column);
        let start = start.viewed_as(bits.element());
        match self.matrix.along {
            DEPTH => k.store_aligned(start, 0, bits),
            _ => k.store(start, k.mul(k.iota(I32, bits.lanes()), self.pitch() * self.cores.in_a_word()), bits, None),
        }
    }

    fn lane(&self) -> Val {
        self.k.rem_index(self.k.thread(), WARP)
    }

    /// The address of a word, as a part that differs from lane to lane and a constant.
    fn word(&self, own: [Val; 2], [line, word]: [usize; 2]) -> Pointer {
        let k = self.k;
        k.offset(k.offset(self.memory, k.add(k.mul(own[0], self.pitch()), own[1])), line * self.pitch() + word)
    }

    /// The warp's own lines as a left operand, whose depth runs along them.
    pub fn left(&self) -> Vec<Words> {
        let (k, lane) = (self.k, self.lane());
        let line = k.add(k.mul(k.div_index(k.thread(), WARP), WARP_LINES), k.rem_index(lane, WARP_LINES));
        let own = [line, k.mul(k.div_index(lane, WARP_LINES), 4)];
        let words = (0..self.sizes[1] / self.cores.in_a_word()).step_by(STEP_WORDS);
        words.map(|word| k.load_matrices(self.word(own, [0, word]), false)).collect()
    }

    /// Two fragments' worth of lines as a right operand, at a step of a depth that runs along them.
    pub fn right_along(&self, pair: usize, step: usize) -> Words {
        let (k, lane) = (self.k, self.lane());
        let line = k.add(k.rem_index(lane, FRAGMENT), k.mul(k.div_index(lane, 2 * FRAGMENT), FRAGMENT));
        let own = [line, k.mul(k.rem_index(k.div_index(lane, FRAGMENT), 2), 4)];
        k.load_matrices(self.word(own, [2 * FRAGMENT * pair, STEP_WORDS * step]), false)
    }

    /// Two fragments' worth of columns as a right operand, at a step of a depth that runs across the lines.
    pub fn right_across(&self, pair: usize, step: usize) -> Words {
        let (k, lane) = (self.k, self.lane());
        if self.cores.0 != MmaType::Tf32 {
            let own = [k.rem_index(lane, 16), k.mul(k.div_index(lane, 16), 4)];
            return k.load_matrices(self.word(own, [16 * step, FRAGMENT * pair]), true);
        }
        let own = [k.mul(k.rem_index(lane, 4), 2), k.div_index(lane, 4)];
        [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(line, fragment)| {
            k.load(self.word(own, [STEP_WORDS * step + line, FRAGMENT * (2 * pair + fragment)]), 0, 1, None)
        })
    }
}

/// Whether a position is inside an extent that is covered in pieces of this size, none of which starts outside.
pub fn is_inside(k: &KernelBuilder, position: Val, extent: Dim, piece: usize) -> Val {
    if extent.modulo(piece) == Dim::ZERO { k.equal(0, 0) } else { k.less(position, extent) }
}
