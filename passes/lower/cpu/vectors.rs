//! Loops over a dim, a vector or a part at a time.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use crate::lower::kernel::elements::Lanes;
use crate::lower::kernel::{KernelBuilder, Operand, Val};

pub fn is_multiple(extent: Dim, of: usize) -> bool {
    extent.modulo(of) == Dim::ZERO
}

/// Covers the vectors from number `first` on that start below the position `end`, in a dim of size `extent`. Only the
/// dim's last vector is masked, because masked stores are slow.
pub fn for_each_vector(
    k: &KernelBuilder,
    count: usize,
    first: Val,
    end: Val,
    extent: Dim,
    mut body: impl FnMut(Dim, Lanes) -> Result<()>,
) -> Result<()> {
    let whole = k.div_index(end, count);
    let mut visit = |number, is_whole| {
        let (position, lanes) = Lanes::at(k, number, count, extent, is_whole);
        body(position, lanes)
    };
    k.try_for_each(first, whole, 1, |number| visit(number, true))?;
    if is_multiple(extent, count) {
        return Ok(());
    }
    k.guard(k.less(k.mul(whole, count), end), || visit(whole, false))
}

/// Where one of so many nearly equal parts of `0..count` starts and ends.
pub fn even_part(k: &KernelBuilder, count: impl Operand, part: Val, parts: impl Operand) -> [Val; 2] {
    [part, k.add(part, 1)].map(|part| k.div_index(k.mul(count, part), parts))
}
