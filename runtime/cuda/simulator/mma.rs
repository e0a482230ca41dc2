//! `mma.sync` with 16 rows and 8 columns, and `ldmatrix`, after the tables of fragments in the PTX manual.

use half::{bf16, f16};
use irc_passes::lower::cuda::{MmaType, WARP};

/// Each lane gives four words of A, two of B and four sums, and gets its four sums back.
pub fn multiply(ty: u32, lanes: &[[u32; 10]; WARP]) -> [[u32; 4]; WARP] {
    let (mut a, mut b) = ([[0f32; 16]; 16], [[0f32; 16]; 8]);
    for (lane, words) in lanes.iter().enumerate() {
        let (group, member) = (lane >> 2, lane % 4);
        if ty == MmaType::Tf32 as u32 {
            let element = |word: usize| f32::from_bits(words[word] & !0x1fff);
            (0..4).for_each(|i| a[group + 8 * (i % 2)][member + 4 * (i / 2)] = element(i));
            (0..2).for_each(|i| b[group][member + 4 * i] = element(4 + i));
        } else {
            let element = |half: usize| {
                let bits = (words[half / 2] >> (16 * (half % 2))) as u16;
                if ty == MmaType::F16 as u32 { f16::from_bits(bits).to_f32() } else { bf16::from_bits(bits).to_f32() }
            };
            (0..8).for_each(|i| a[group + 8 * (i / 2 % 2)][2 * member + (i & 1) + 8 * (i / 4)] = element(i));
            (0..4).for_each(|i| b[group][2 * member + (i & 1) + 8 * (i / 2)] = element(8 + i));
        }
    }
    std::array::from_fn(|lane| {
        std::array::from_fn(|i| {
            let (row, column) = (&a[(lane >> 2) + 8 * (i / 2)], &b[2 * (lane % 4) + (i & 1)]);
            let mut sum = f32::from_bits(lanes[lane][6 + i]);
            for at in 0..16 {
                sum += row[at] * column[at];
            }
            sum.to_bits()
        })
    })
}

/// Each lane gives a line of four words, and eight lanes a matrix. Each gets two elements of every matrix.
pub fn deal(lines: &[[u32; 10]; WARP], transposes: bool) -> [[u32; 4]; WARP] {
    std::array::from_fn(|lane| {
        let (group, member) = (lane >> 2, lane % 4);
        std::array::from_fn(|matrix| {
            let element =
                |row: usize, column: usize| lines[8 * matrix + row][column / 2] >> (16 * (column % 2)) & 0xffff;
            let own = |at: usize| if transposes { element(at, group) } else { element(group, at) };
            own(2 * member) | own(2 * member + 1) << 16
        })
    })
}
