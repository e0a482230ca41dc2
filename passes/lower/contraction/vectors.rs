//! Loops over a dim, a vector at a time.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use crate::lower::kernel::{Builder, Val};
use crate::lower::loops::Lanes;

/// The position of each lane of the vector with this number, along a dim of size `extent`. Written as a multiple of
/// the vector length plus a lane, so that the index algebra sees which reshapes leave a vector in one piece.
pub fn vector_at(k: &Builder, count: usize, number: Val, extent: Dim, is_whole: bool) -> (Dim, Lanes) {
    let along = k.new_index(k.index(0), count.into());
    let mask = (!is_whole).then(|| k.first_lanes(k.sub(extent, k.mul(number, count)), count));
    (k.new_index(number, extent.ceil_div(count)) * count + along, Lanes { along, count, mask })
}

pub fn is_multiple(extent: Dim, of: usize) -> bool {
    extent.modulo(of) == Dim::ZERO
}

/// Covers the vectors from number `first` on that start below the position `end`, in a dim of size `extent`. Only the
/// dim's last vector is masked, because masked stores are slow.
pub fn for_each_vector(
    k: &Builder,
    count: usize,
    first: Val,
    end: Val,
    extent: Dim,
    mut body: impl FnMut(Dim, Lanes) -> Result<()>,
) -> Result<()> {
    let whole = k.div_index(end, count);
    let (position, lanes) = vector_at(k, count, k.begin_for(first, whole, 1, &[]).index, extent, true);
    body(position, lanes)?;
    k.end_for(&[]);
    if !is_multiple(extent, count) {
        k.begin_if(k.less(k.mul(whole, count), end));
        let (position, lanes) = vector_at(k, count, whole, extent, false);
        body(position, lanes)?;
        k.end_if(&[]);
    }
    Ok(())
}
