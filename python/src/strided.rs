//! Copies an array with any strides into row-major order.

use irc_dialects::Result;
use irc_dialects::interp::reserved;

/// One dim of an array in memory.
#[derive(Clone, Copy)]
pub struct Stride {
    pub size: usize,
    /// From one element to the next. It may be zero or negative.
    pub bytes: isize,
}

/// An array as runs of adjacent bytes.
pub struct Runs {
    /// The dims that step from run to run, major first.
    outer: Vec<Stride>,
    length: usize,
}

impl Runs {
    pub fn new(mut dims: Vec<Stride>, element_bytes: usize) -> Self {
        dims.retain(|dim| dim.size != 1);
        let mut length = element_bytes;
        while let Some(dim) = dims.pop_if(|dim| dim.bytes == length as isize) {
            length *= dim.size;
        }
        Self { outer: dims, length }
    }

    pub fn is_row_major(&self) -> bool {
        self.outer.is_empty()
    }

    /// # Safety
    /// Every run, counted from `first`, must be readable.
    pub unsafe fn gather(&self, first: *const u8) -> Result<Vec<u8>> {
        let mut all = reserved(self.outer.iter().map(|dim| dim.size).product::<usize>() * self.length)?;
        // SAFETY: as the caller promises.
        unsafe { self.append(first, &self.outer, &mut all) };
        Ok(all)
    }

    /// # Safety
    /// Every run that `dims` reach from `first` must be readable.
    unsafe fn append(&self, first: *const u8, dims: &[Stride], all: &mut Vec<u8>) {
        // SAFETY: as the caller promises.
        unsafe {
            match (dims, self.length) {
                ([], length) => all.extend_from_slice(std::slice::from_raw_parts(first, length)),
                ([last], 2) => append_short::<2>(first, *last, all),
                ([last], 4) => append_short::<4>(first, *last, all),
                ([last], 8) => append_short::<8>(first, *last, all),
                ([dim, rest @ ..], _) => {
                    (0..dim.size as isize).for_each(|index| self.append(first.offset(index * dim.bytes), rest, all));
                }
            }
        }
    }
}

/// With a length that is known, a run is one move and not a call.
///
/// # Safety
/// As for [`Runs::append`].
unsafe fn append_short<const LENGTH: usize>(first: *const u8, dim: Stride, all: &mut Vec<u8>) {
    // SAFETY: as the caller promises.
    let run = |index: isize| unsafe { first.offset(index * dim.bytes).cast::<[u8; LENGTH]>().read() };
    all.extend((0..dim.size as isize).flat_map(run));
}
