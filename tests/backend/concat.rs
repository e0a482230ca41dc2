//! Concats of too many pieces for one loop nest.

use irc::{Format, Program};

use super::{assert_kernels_agree, on, with_weights};
use crate::support::parse;

fn names(prefix: &str, numbers: impl Iterator<Item = usize>) -> String {
    numbers.map(|number| format!("%{prefix}{number}")).collect::<Vec<_>>().join(", ")
}

/// Reverses the order of so many parts of an axis.
fn reversal(pieces: usize, axis: usize) -> Program {
    let mut dims = vec!["M".to_owned(), "N".to_owned()];
    dims.insert(axis, (3 * pieces).to_string());
    let (dims, forwards, backwards) = (dims.join(", "), names("p", 0..pieces), names("p", (0..pieces).rev()));
    parse(&format!(
        "func f(%x: bf16[{dims}]) {{
           {forwards} = split(%x, axis = {axis}, parts = {pieces})
           %y = concat({backwards}, axis = {axis})
           return %y
         }}"
    ))
}

#[test]
fn pieces_are_copied_along_any_axis() {
    for axis in 0..3 {
        assert_kernels_agree(&reversal(40, axis), &["M", "N"], &[&[0, 2], &[1, 1], &[3, 17]]);
    }
}

#[test]
fn more_pieces_take_no_more_code() {
    let lines = |pieces| reversal(pieces, 2).emit(Format::Llvm, &on("avx2")).unwrap().lines().count();
    assert_eq!(lines(400), lines(40));
}

#[test]
fn pieces_may_be_padded_made_up_or_stored_with_their_channels_last() {
    let pieces = ["%image", "%padded", "%zeros"].repeat(12).join(", ");
    let program = with_weights(&format!(
        "func f(%x: f32[1, 2, M, 5], %w: f32[3, 2, 1, 1]) {{
           %image = conv2d(%x, %w)
           %cut = slice(%x, axes = [3], starts = [1], ends = [4])
           %padded = pad(%cut, low = [0, 0, 0, 2], high = [0, 0, 0, 0], value = 7)
           %zeros = full(shape = [1, 1, M, 5], value = 0, dtype = f32)
           %all = concat({pieces}, axis = 1)
           %y = tanh(%all)
           return %y
         }}"
    ));
    assert_kernels_agree(&program, &["M"], &[&[1], &[6]]);
}
