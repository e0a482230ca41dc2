//! Examples, and the batches that are taken from them.

use irc_dialects::interp::{Sizes, Tensor, byte_size, reserved};
use irc_dialects::{Result, ensure, error};

use crate::Arrays;

/// Arrays that hold examples along dim 0, to be taken a batch at a time.
///
/// The epochs follow each other without a gap, so every batch is full and one may span two epochs. An array with no dims
/// goes into every batch.
#[derive(Clone, Debug)]
pub struct Examples {
    arrays: Arrays,
    count: usize,
    batch_size: usize,
    seed: Option<u64>,
    /// The epoch that was last shuffled, and its order.
    order: Option<(u64, Vec<usize>)>,
}

impl Examples {
    /// The examples in their order.
    pub fn new(arrays: Arrays, batch_size: usize) -> Result<Self> {
        let mut counts = arrays.iter().filter_map(|(name, array)| Some((name, *array.shape().first()?)));
        let (first, count) = counts.next().ok_or_else(|| error!(Input, "no array holds examples"))?;
        for (name, other) in counts {
            ensure!(other == count, Input, "`{first}` has {count} examples along dim 0, but `{name}` has {other}");
        }
        ensure!(batch_size > 0, Input, "a batch must have an example");
        ensure!(batch_size <= count, Input, "there are {count} examples, too few for a batch of {batch_size}");
        Ok(Self { arrays, count, batch_size, seed: None, order: None })
    }

    /// The examples in a new order for each epoch, which depends only on the seed and the epoch.
    #[must_use]
    pub fn shuffled(self, seed: u64) -> Self {
        Self { seed: Some(seed), order: None, ..self }
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// The batch that follows so many examples.
    pub(crate) fn batch_after(&mut self, seen: u64) -> Result<Arrays> {
        let rows: Vec<usize> = (seen..).take(self.batch_size).map(|number| self.row(number)).collect();
        self.arrays.iter().map(|(name, array)| Ok((name, take_rows(array, &rows)?))).collect()
    }

    fn row(&mut self, number: u64) -> usize {
        let (epoch, place) = (number / self.count as u64, (number % self.count as u64) as usize);
        let Some(seed) = self.seed else { return place };
        self.order.take_if(|(ordered, _)| *ordered != epoch);
        let (_, order) = self.order.get_or_insert_with(|| (epoch, permutation(self.count, split_mix(seed) ^ epoch)));
        order[place]
    }
}

/// A resumed run must meet the order that it left, in any version of irc. No library promises that of its shuffle.
fn permutation(count: usize, seed: u64) -> Vec<usize> {
    let (mut order, start) = (Vec::from_iter(0..count), split_mix(seed));
    order.sort_by_cached_key(|&row| split_mix(start.wrapping_add(row as u64)));
    order
}

/// The hash of SplitMix64.
fn split_mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

fn take_rows(array: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let mut shape = Sizes::from(array.shape());
    let Some(count) = shape.first_mut() else { return Ok(array.clone()) };
    let row_bytes = array.bytes().len() / std::mem::replace(count, rows.len());
    let mut bytes = reserved(byte_size(array.element(), &shape)?)?;
    rows.iter().for_each(|row| bytes.extend_from_slice(&array.bytes()[row * row_bytes..][..row_bytes]));
    Tensor::from_bytes(array.element(), &shape, bytes)
}
