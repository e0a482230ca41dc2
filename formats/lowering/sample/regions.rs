//! Averages over the bins of regions of an image.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;

use crate::import::emitter::Emitter;
use crate::lowering::resize::Filter;

/// How a region is divided and sampled.
pub struct Bins {
    /// Down and across.
    pub counts: [i64; 2],
    /// From the coordinates of regions to pixels.
    pub scale: f64,
    /// Along each side of a bin. With 0 or less, one for each pixel.
    pub samples: i64,
    /// Whether coordinates run from the corner of the first pixel, instead of its centre.
    pub is_centred: bool,
}

/// The pixels along one axis that each bin of each region reads, and their weights, both as `[regions, bins, taps]`.
fn taps(b: &mut Emitter, bins: &Bins, [start, end]: [Value; 2], count: i64, size: Dim) -> Result<[Value; 2]> {
    let (element, length) = (b.element(start), b.sub(end, start)?);
    let length = if bins.is_centred { length } else { b.maximum(length, 1)? };
    let (start, width) = (b.affine(start, 1, if bins.is_centred { -0.5 } else { 0.0 })?, b.div(length, count)?);
    let (samples, most) = match bins.samples {
        ..=0 => {
            let samples = b.ceil(width)?;
            let most = b.cast(samples, I64).and_then(|samples| b.max(samples, &[0, 1, 2, 3], false))?;
            (samples, b.maximum(most, 0).and_then(|most| b.extent(most))?)
        }
        ratio => (b.scalar(ratio, element)?, ratio.into()),
    };
    // The dims are [regions, bins, samples, the two pixels around a sample].
    let (bin, sample, side) =
        (b.ramp(count.into(), 1, 4, element)?, b.ramp(most, 2, 4, element)?, b.ramp(2.into(), 3, 4, element)?);
    let within = b.add(sample, 0.5).and_then(|middle| b.div(middle, samples))?;
    let offset = b.add(bin, within).and_then(|bins| b.mul(bins, width))?;
    let at = b.add(start, offset)?;
    let is_near = b.clamp(at, -1, size).and_then(|near| b.equal(near, at))?;
    let counts = b.less(sample, samples).and_then(|exists| b.and(exists, is_near))?;
    let inside = b.clamp(at, 0, size - 1)?;
    let pixels = b.floor(inside).and_then(|before| b.add(before, side))?;
    let distances = b.sub(inside, pixels)?;
    let weights = b.weigh(distances, Filter::Linear).and_then(|weights| b.div(weights, samples))?;
    let (weights, pixels) =
        (b.select(counts, weights, 0)?, b.cast(pixels, I64).and_then(|it| b.minimum(it, size - 1))?);
    Ok([b.merge(pixels, 2..4)?, b.merge(weights, 2..4)?])
}

impl Emitter {
    /// `owners` names the image of each region.
    pub fn roi_align(&mut self, [x, regions, owners]: [Value; 3], bins: &Bins) -> Result<Value> {
        let ([batch, _, height, width], [count, _]) = (self.exactly(x)?, self.exactly(regions)?);
        let regions = self.widened(regions).and_then(|regions| self.mul(regions, bins.scale))?;
        let regions = self.reshape(regions, &[count, Dim::ONE, Dim::ONE, Dim::ONE, 4.into()])?;
        let edges: Values = (0..4).map(|edge| self.pick(regions, 4, edge)).collect::<Result<_>>()?;
        let rows = taps(self, bins, [edges[1], edges[3]], bins.counts[0], height)?;
        let columns = taps(self, bins, [edges[0], edges[2]], bins.counts[1], width)?;
        // The dims are [regions, bins down, bins across, taps down, taps across, channels].
        let [rows, down] = rows.map(|each| self.unsqueeze(each, &[2, 4]));
        let [columns, across] = columns.map(|each| self.unsqueeze(each, &[1, 3]));
        let images = self.cast(owners, I64).and_then(|owners| self.checked_positions(owners, batch))?;
        let first_rows = self.along(images, 0, 5).and_then(|images| self.mul(images, height))?;
        let starts = self.add(first_rows, rows?).and_then(|rows| self.mul(rows, width))?;
        let (places, weights) = (self.add(starts, columns?)?, self.mul(down?, across?)?);
        self.wide(x, |b, x| {
            let pixels = b.move_axis(x, 1, 3).and_then(|x| b.merge(x, 0..3)).and_then(|x| b.gather(x, places, 0))?;
            let terms = b.unsqueeze(weights, &[5]).and_then(|weights| b.mul(pixels, weights))?;
            b.sum(terms, &[3, 4], false).and_then(|means| b.move_axis(means, 3, 1))
        })
    }
}
