//! Convolutions and pools: windows that slide over the dims after the batch and the channels.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Reducer, Scalar, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::span;
use crate::import::emitter::Emitter;

/// One entry for each spatial dim in each list.
#[derive(Clone)]
pub struct Windows {
    pub sizes: Vec<Dim>,
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    pub low: Vec<Dim>,
    pub high: Vec<Dim>,
}

impl Windows {
    /// Windows that step by 1, with no padding.
    pub fn new(sizes: &[Dim]) -> Self {
        let (ones, zeros) = (vec![1; sizes.len()], vec![Dim::ZERO; sizes.len()]);
        Self { sizes: sizes.into(), strides: ones.clone(), dilations: ones, low: zeros.clone(), high: zeros }
    }

    /// How many elements a window spans.
    pub fn reach(&self, axis: usize) -> Dim {
        (self.sizes[axis] - 1) * self.dilations[axis] + 1
    }

    /// Splits an amount of padding between the ends. An odd one goes to the high end, or else to the low one.
    pub fn share_padding(&mut self, axis: usize, total: Dim, odd_goes_high: bool) {
        let (less, more) = (total.floor_div(2), total - total.floor_div(2));
        (self.low[axis], self.high[axis]) = if odd_goes_high { (less, more) } else { (more, less) };
    }

    /// Pads so that each dim of size `n` gives `ceil(n / stride)` windows.
    pub fn pad_same(&mut self, dims: &[Dim], odd_goes_high: bool) {
        for (axis, &size) in dims.iter().enumerate() {
            let stride = self.strides[axis];
            let total = ((size.ceil_div(stride) - 1) * stride + self.reach(axis) - size).max(0);
            self.share_padding(axis, total, odd_goes_high);
        }
    }

    /// With a last, partial window, as long as it starts before the high padding.
    pub fn rounded_up(&self) -> Self {
        let high = |axis: usize| (self.high[axis] + self.strides[axis] - 1).min(self.reach(axis) - 1);
        Self { high: (0..self.sizes.len()).map(high).collect(), ..self.clone() }
    }

    /// With one window over each dim that is shorter than a window by less than a stride. ONNX Runtime and Paddle
    /// count windows with a division that rounds towards zero.
    pub fn over_short(&self, dims: &[Dim]) -> Self {
        let mut windows = self.clone();
        for (axis, &size) in dims.iter().enumerate() {
            let (needed, stride) = (self.reach(axis) - self.low[axis] - self.high[axis], self.strides[axis]);
            // Neither pools an empty dim. Leaving that case out keeps the usual sizes short.
            let stretched = if stride == 1 || needed.is_at_most(Dim::ONE) {
                size
            } else if needed.is_at_most(stride.into()) {
                size.max(needed)
            } else {
                size.max(needed).min(size + stride - 1)
            };
            windows.high[axis] = self.high[axis] + stretched - size;
        }
        windows
    }

    /// How many windows there are along a dim.
    pub fn count(&self, axis: usize, size: Dim) -> Dim {
        (self.low[axis] + size + self.high[axis] - self.reach(axis)).floor_div(self.strides[axis]) + 1
    }

    /// Without the high padding that no window reaches, where that is known.
    pub fn trimmed(mut self, dims: &[Dim]) -> Self {
        for (axis, &size) in dims.iter().enumerate() {
            let end = (self.count(axis, size) - 1) * self.strides[axis] + self.reach(axis) - self.low[axis];
            if let Some(overhang) = (end - size).as_constant() {
                self.high[axis] = overhang.max(0).into();
            }
        }
        self
    }

    /// Whether a window may hold nothing but padding.
    fn may_be_empty(&self) -> bool {
        (0..self.sizes.len()).any(|axis| {
            let (low, high, reach) = (self.low[axis], self.high[axis], self.reach(axis));
            let may_straddle = self.dilations[axis] > 1 && low != Dim::ZERO;
            may_straddle || reach.is_at_most(low) || reach.is_at_most(high)
        })
    }

    /// Whether there are several axes, along each of which an element lies in many windows.
    fn overlap_widely(&self) -> bool {
        const MANY: i64 = 4;
        let is_wide = |(&size, &stride): (&Dim, &i64)| Dim::from(MANY * stride).is_at_most(size);
        self.sizes.len() > 1 && self.sizes.iter().zip(&self.strides).all(is_wide)
    }

    pub fn is_padded(&self) -> bool {
        self.low.iter().chain(&self.high).any(|&amount| amount != Dim::ZERO)
    }
}

impl Emitter {
    pub fn conv(&mut self, x: Value, weight: Value, windows: &Windows, groups: i64) -> Result<Value> {
        // No framework convolves what is shorter than the filter, and knowing so keeps later sizes short.
        for (axis, size) in self.shape(x).into_iter().skip(2).take(windows.sizes.len()).enumerate() {
            let needed = windows.reach(axis) - windows.low[axis] - windows.high[axis];
            if size.as_constant().is_none() && needed.as_constant().is_some_and(|needed| needed > 1) {
                self.require(Constraint::at_most(needed, size))?;
            }
        }
        let Windows { strides, dilations, low, high, .. } = windows.clone();
        let attrs = attrs![strides = strides, low = low, high = high, dilations = dilations, groups = groups];
        self.emit_one(&tensor::CONV, &[x, weight], attrs)
    }

    /// The transpose of a convolution, for a weight of `[in, out / groups, ...]`. The padding is taken from the result.
    ///
    /// Outputs at the same offset from a stride see the same taps, so each offset is a plain convolution. That
    /// avoids multiplying the zeros of an upsampled input.
    pub fn conv_transpose(&mut self, x: Value, weight: Value, windows: &Windows, groups: i64) -> Result<Value> {
        let (count, input, kernel) = (windows.sizes.len(), self.shape(x), self.shape(weight));
        ensure!(input.len() == count + 2 && kernel.len() == count + 2, Invalid, "the weight's rank is not the input's");
        let strides: Vec<Dim> = windows.strides.iter().map(|&stride| stride.into()).collect();
        let taps: Vec<Dim> = (0..count).map(|axis| windows.reach(axis).ceil_div(strides[axis])).collect();
        // An offset beyond a window's reach sees no tap at all.
        let offsets: Vec<Dim> =
            (0..count).map(|axis| if taps[axis] == Dim::ONE { windows.reach(axis) } else { strides[axis] }).collect();
        let mut weight = weight;
        for axis in (0..count).rev() {
            let (at, dilation) = (axis + 2, Dim::from(windows.dilations[axis]));
            if dilation != Dim::ONE {
                weight = self.unsqueeze(weight, &[at + 1])?;
                weight = self.pad_axis(weight, at + 1, Dim::ZERO, dilation - 1, 0)?;
                weight = self.merge(weight, at..at + 2)?;
            }
            let missing = taps[axis] * offsets[axis] - self.size(weight, at);
            weight = self.pad_axis(weight, at, Dim::ZERO, missing, 0)?;
            weight = self.regroup(weight, at..at + 1, &[taps[axis], offsets[axis]])?;
            weight = self.flip(weight, at)?;
        }
        // From [groups, in, out, (tap, offset)...] to [groups, offset..., out, in, tap...].
        weight = self.regroup(weight, 0..1, &[groups.into(), kernel[0].floor_div(groups)])?;
        let every_other = |first: usize| (0..count).map(move |axis| first + 2 * axis);
        let perm: Vec<usize> = [0].into_iter().chain(every_other(4)).chain([2, 1]).chain(every_other(3)).collect();
        weight = self.transpose(weight, &perm)?;
        weight = self.merge(weight, 0..count + 2)?;

        // What is cut off the result at each end. Whole strides of that are not computed.
        let mut cut = Windows { low: windows.low.clone(), ..Windows::new(&taps) };
        let mut margins = Windows::new(&taps);
        for axis in 0..count {
            cut.high[axis] = windows.high[axis] + taps[axis] * strides[axis] - windows.reach(axis);
            for (cut, margin) in [(&mut cut.low, &mut margins.low), (&mut cut.high, &mut margins.high)] {
                let known = cut[axis].as_constant().map_or(Dim::ZERO, Dim::from);
                let skipped = known.floor_div(strides[axis]).clamp(0, taps[axis] - 1);
                (cut[axis], margin[axis]) = (cut[axis] - skipped * strides[axis], taps[axis] - 1 - skipped);
            }
        }
        let phases = self.conv(x, weight, &margins, groups)?;
        let is_strided = strides.iter().any(|&stride| stride != Dim::ONE);
        let full =
            if is_strided { self.woven(phases, [groups.into(), kernel[1]], &offsets, &strides)? } else { phases };
        let amounts = |cut: &[Dim]| [Dim::ZERO; 2].into_iter().chain(cut.iter().map(|&cut| -cut)).collect::<Vec<_>>();
        self.pad(full, &amounts(&cut.low), &amounts(&cut.high), 0)
    }

    /// Interleaves the images of the first `offsets` of each stride, whose channels are `[groups, offsets..., width]`.
    /// That is done with the channels last, as a convolution stores them.
    fn woven(&mut self, phases: Value, [groups, width]: [Dim; 2], offsets: &[Dim], strides: &[Dim]) -> Result<Value> {
        let (count, shape) = (offsets.len(), self.shape(phases));
        let phases = self.regroup(phases, 1..2, &[&[groups], offsets, &[width]].concat())?;
        let pairs = (0..count).flat_map(|axis| [count + 3 + axis, 2 + axis]);
        let perm: Vec<usize> = [0].into_iter().chain(pairs).chain([1, count + 2]).collect();
        let mut woven = self.transpose(phases, &perm)?;
        for axis in 0..count {
            woven = self.pad_axis(woven, 2 + 2 * axis, Dim::ZERO, strides[axis] - offsets[axis], 0)?;
        }
        let sizes: Vec<Dim> = (0..count).map(|axis| shape[axis + 2] * strides[axis]).collect();
        let images = self.reshape(woven, &[&shape[..1], &sizes, &[groups * width]].concat())?;
        self.move_axis(images, count + 1, 1)
    }

    /// The gradient of a convolution's weight, from its input and the gradient of its result.
    pub fn filter_gradient(&mut self, x: Value, cotangent: Value, windows: &Windows, groups: i64) -> Result<Value> {
        let count = windows.sizes.len();
        ensure!(count <= 3, Unsupported, "a filter of {count} dims has no gradient");
        let (places, taps, (unfolded, _)) = (&"pqr"[..count], &"def"[..count], self.unfold(x, windows, 0)?);
        if groups == 1 {
            return self.einsum(&format!("no{places},nc{places}{taps}->oc{taps}"), &[cotangent, unfolded]);
        }
        let mut grouped = |x| self.regroup(x, 1..2, &[groups.into(), self.size(x, 1).floor_div(groups)]);
        let operands = [grouped(cotangent)?, grouped(unfolded)?];
        let gradient = self.einsum(&format!("ngo{places},ngc{places}{taps}->goc{taps}"), &operands)?;
        self.merge(gradient, 0..2)
    }

    /// The windows over the last dims of `x`, and the new axes that run through each window.
    pub fn unfold(&mut self, x: Value, windows: &Windows, outside: impl Into<Scalar>) -> Result<(Value, Vec<usize>)> {
        let Windows { sizes, strides, dilations, low, high } = windows.clone();
        let (count, rank) = (sizes.len(), self.rank_from(x, sizes.len())?);
        let attrs = attrs![axes = span(rank - count..rank), sizes = sizes, strides = strides, dilations = dilations];
        let attrs = attrs.with("low", low).with("high", high).with("value", outside.into());
        Ok((self.emit_one(&tensor::UNFOLD, &[x], attrs)?, span(rank..rank + count)))
    }

    pub fn pool(&mut self, reducer: Reducer, x: Value, windows: &Windows) -> Result<Value> {
        self.reduce_windows(x, windows, reducer, |b, unfolded, axes| b.reduce(reducer, unfolded, axes, false))
    }

    /// A wide window is reduced along one axis after another, the last first, which keeps the first of equals first.
    fn reduce_windows(
        &mut self,
        mut x: Value,
        windows: &Windows,
        reducer: Reducer,
        reduce: impl Fn(&mut Self, Value, &[usize]) -> Result<Value>,
    ) -> Result<Value> {
        let (count, outside) = (windows.sizes.len(), reducer.identity(self.element(x)));
        if !windows.overlap_widely() {
            return self.unfold(x, windows, outside).and_then(|(unfolded, axes)| reduce(self, unfolded, &axes));
        }
        let rank = self.rank_from(x, count)?;
        for axis in (0..count).rev() {
            let Windows { sizes, strides, dilations, low, high } = windows;
            let attrs = attrs![axes = [rank - count + axis], sizes = [sizes[axis]], strides = [strides[axis]]];
            let attrs = attrs.with("dilations", [dilations[axis]]).with("low", [low[axis]]).with("high", [high[axis]]);
            let unfolded = self.emit_one(&tensor::UNFOLD, &[x], attrs.with("value", outside))?;
            x = reduce(self, unfolded, &[rank])?;
        }
        Ok(x)
    }

    /// The greatest element of each window. One that holds only padding gives the least finite number.
    pub fn max_pool(&mut self, x: Value, windows: &Windows) -> Result<Value> {
        let peaks =
            self.reduce_windows(x, windows, Reducer::Max, |b, unfolded, axes| b.first_max(unfolded, axes, false))?;
        match self.element(x) {
            ElementType::F32 if windows.may_be_empty() => self.maximum(peaks, f64::from(f32::MIN)),
            ElementType::F64 if windows.may_be_empty() => self.maximum(peaks, f64::MIN),
            _ => Ok(peaks),
        }
    }

    /// The row-major position in `x` of the first greatest element of each window.
    pub fn max_pool_positions(&mut self, x: Value, windows: &Windows) -> Result<Value> {
        let (unfolded, axes) = self.unfold(x, windows, Reducer::Max.identity(self.element(x)))?;
        let peak = self.max(unfolded, &axes, true)?;
        let (positions, count) = (self.numbered(&self.shape(x))?, self.ty(x).count());
        let ((positions, _), is_lower) = (self.unfold(positions, windows, count)?, self.less(unfolded, peak)?);
        let candidates = self.select(is_lower, count, positions)?;
        self.min(candidates, &axes, false)
    }

    /// The mean of each window. Of the padding, the amounts `low` and `high` next to the elements count as zeros.
    pub fn average_pool(&mut self, x: Value, windows: &Windows, low: &[Dim], high: &[Dim]) -> Result<Value> {
        let count = windows.sizes.len();
        let (mut dims, mut uncounted) = (self.shape(x)[self.rank_from(x, count)? - count..].to_vec(), windows.clone());
        for (axis, dim) in dims.iter_mut().enumerate() {
            let high = high[axis].min(windows.high[axis]);
            *dim = *dim + low[axis] + high;
            (uncounted.low[axis], uncounted.high[axis]) = (windows.low[axis] - low[axis], windows.high[axis] - high);
        }
        self.wide(x, |b, x| {
            let sum = b.pool(Reducer::Sum, x, windows)?;
            if !uncounted.is_padded() {
                return b.div(sum, windows.sizes.iter().product::<Dim>());
            }
            let element = b.element(x);
            let ones = b.full(&dims, 1, element)?;
            let counts = b.pool(Reducer::Sum, ones, &uncounted)?;
            let counts = if uncounted.may_be_empty() { b.maximum(counts, 1)? } else { counts };
            b.div(sum, counts)
        })
    }

    /// Adds the columns `[batch, channels * taps, windows]` back into images of these dims.
    pub fn fold(&mut self, x: Value, image: &[Dim], windows: &Windows) -> Result<Value> {
        ensure!(image.len() == windows.sizes.len(), Invalid, "the image and the block differ in rank");
        let ([batch, depth, count], element) = (self.exactly(x)?, self.element(x));
        let (pixels, taps): (Dim, Dim) = (image.iter().product(), windows.sizes.iter().product());
        // What falls in the padding is added to one spare pixel.
        let numbers = self.numbered(image)?;
        let (positions, _) = self.unfold(numbers, windows, pixels)?;
        let positions = self.reshape(positions, &[count, taps])?;
        let (positions, channels) = (self.transpose(positions, &[1, 0])?, depth.floor_div(taps));
        let zeros = self.full(&[batch, channels, pixels + 1], 0, element)?;
        let columns = self.regroup(x, 1..2, &[channels, taps])?;
        let sums = self.scatter(&tensor::SCATTER, [zeros, positions, columns], 2, Some(Reducer::Sum))?;
        self.narrow(sums, 2, Dim::ZERO, pixels).and_then(|sums| self.regroup(sums, 2..3, image))
    }
}
