//! How attention's products reach the tensor cores.
//!
//! A warp has 16 lines. Its sums come in fragments of 8 columns, of which a lane holds two neighbours in two lines.
//! That is nearly how a left operand is held, so weights go from one product to the next without leaving registers.

use irc_dialects::ir::ElementType::{self, Bf16, F16, F32, I32};

use super::super::tile::rounded_to_tf32;
use crate::lower::kernel::{KernelBuilder, MmaType, Val};

/// The lines of a warp, and the columns of a fragment of sums.
pub const WARP_LINES: usize = 16;
pub const FRAGMENT: usize = 8;
/// The depth of one `mma.sync`, in words.
pub const STEP_WORDS: usize = 8;

/// What is done to the words of an operand before a tensor core reads them.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// They have no more bits than the core reads.
    Exact,
    /// To TF32.
    Rounded,
    /// Into two parts of TF32, which together have 22 bits.
    Split,
}

/// A left operand's four words, or the two of each of two neighbouring fragments of a right one.
pub type Words = [Val; 4];

#[derive(Clone, Copy, PartialEq)]
pub struct Cores(pub MmaType);

impl Cores {
    /// How operands lie in shared memory.
    pub fn element(self) -> ElementType {
        match self.0 {
            MmaType::F16 => F16,
            MmaType::Bf16 => Bf16,
            MmaType::Tf32 => F32,
        }
    }

    pub fn in_a_word(self) -> usize {
        4 / self.element().bytes()
    }

    /// Fragments of sums as a left operand, step by step. For TF32, a lane's two neighbours take the places of the
    /// depths 0 and 4, and the right operand must be read to match.
    pub fn left_of(self, k: &KernelBuilder, fragments: &[[Val; 4]]) -> Vec<Words> {
        if self.0 == MmaType::Tf32 {
            return fragments.iter().map(|&[a, b, c, d]| [a, c, b, d].map(|sum| k.bitcast(sum, I32))).collect();
        }
        let word = |pair: &[Val]| k.reinterpret(k.encode(k.vector(pair), self.element()), I32);
        let step = |two: &[[Val; 4]]| [&two[0][..2], &two[0][2..], &two[1][..2], &two[1][2..]].map(word);
        fragments.chunks(2).map(step).collect()
    }

    /// Adds a product to two neighbouring fragments. `right` is given the number of a step along the depth.
    pub fn multiply(
        self,
        k: &KernelBuilder,
        precisions: [Precision; 2],
        left: &[Words],
        right: impl Fn(usize) -> Words,
        sums: [Val; 2],
    ) -> [Val; 2] {
        let add = |sums: [Val; 2], left: Words, [a, b, c, d]: Words| {
            [k.mma(self.0, left, [a, b], sums[0]), k.mma(self.0, left, [c, d], sums[1])]
        };
        let is_split = precisions.contains(&Precision::Split);
        let zeros = [zeros(k); 2];
        // Tensor cores round their sums towards zero, which over thousands of steps would cost `f32` its last digits.
        let (mut large, mut small) = (if is_split { zeros } else { sums }, zeros);
        for (step, &left) in left.iter().enumerate() {
            let (left, right) = (leading(k, left, precisions[0]), leading(k, right(step), precisions[1]));
            large = add(large, left, right);
            if precisions[0] == Precision::Split {
                small = add(small, left.map(|word| beyond_tf32(k, word)), right);
            }
            if precisions[1] == Precision::Split {
                small = add(small, left, right.map(|word| beyond_tf32(k, word)));
            }
        }
        if !is_split {
            return large;
        }
        // An infinite operand makes the small terms NaN, and the large ones alone are then right.
        [0, 1].map(|at| k.add(sums[at], k.add(large[at], k.select(k.is_nan(small[at]), 0.0, small[at]))))
    }
}

pub fn zeros(k: &KernelBuilder) -> Val {
    k.splat(k.float(0.0, F32), 4)
}

fn leading(k: &KernelBuilder, words: Words, precision: Precision) -> Words {
    match precision {
        Precision::Rounded => words.map(|word| k.bitcast(rounded_to_tf32(k, k.bitcast(word, F32)), I32)),
        Precision::Exact | Precision::Split => words,
    }
}

/// The part of an `f32` that tensor cores ignore, both as words.
fn beyond_tf32(k: &KernelBuilder, word: Val) -> Val {
    k.bitcast(k.sub(k.bitcast(word, F32), k.bitcast(k.and(word, -1 << 13), F32)), I32)
}
