//! Convolutions and pools: windows that slide over the dims after the batch and the channels.

use irc_dialects::ir::{Reducer, Scalar, Value};
use irc_dialects::shape::Dim;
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

    fn is_padded(&self) -> bool {
        self.low.iter().chain(&self.high).any(|&amount| amount != Dim::ZERO)
    }
}

impl Emitter {
    pub fn conv(&mut self, x: Value, weight: Value, windows: &Windows, groups: i64) -> Result<Value> {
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
        let mut weight = weight;
        for axis in (0..count).rev() {
            let (at, dilation) = (axis + 2, Dim::from(windows.dilations[axis]));
            if dilation != Dim::ONE {
                weight = self.unsqueeze(weight, &[at + 1])?;
                weight = self.pad_axis(weight, at + 1, Dim::ZERO, dilation - 1, 0)?;
                weight = self.merge(weight, at..at + 2)?;
            }
            let missing = taps[axis] * strides[axis] - self.size(weight, at);
            weight = self.pad_axis(weight, at, Dim::ZERO, missing, 0)?;
            weight = self.regroup(weight, at..at + 1, &[taps[axis], strides[axis]])?;
            weight = self.flip(weight, at)?;
        }
        // From [groups, in, out, (tap, offset)...] to [groups, out, offset..., in, tap...].
        weight = self.regroup(weight, 0..1, &[groups.into(), kernel[0].floor_div(groups)])?;
        let every_other = |first: usize| (0..count).map(move |axis| first + 2 * axis);
        let perm: Vec<usize> = [0, 2].into_iter().chain(every_other(4)).chain([1]).chain(every_other(3)).collect();
        weight = self.transpose(weight, &perm)?;
        weight = self.merge(weight, 0..count + 2)?;

        let margin: Vec<Dim> = taps.iter().map(|&taps| taps - 1).collect();
        let phases =
            self.conv(x, weight, &Windows { low: margin.clone(), high: margin, ..Windows::new(&taps) }, groups)?;
        let phases = self.regroup(phases, 1..2, &[&[kernel[1] * groups], &strides[..]].concat())?;
        let perm: Vec<usize> = [0, 1].into_iter().chain((2..count + 2).flat_map(|at| [at + count, at])).collect();
        let woven = self.transpose(phases, &perm)?;
        let sizes: Vec<Dim> = (0..count).map(|axis| (input[axis + 2] + taps[axis] - 1) * strides[axis]).collect();
        let full = self.regroup(woven, 2..2 * count + 2, &sizes)?;
        let (mut low, mut high) = (vec![Dim::ZERO; 2], vec![Dim::ZERO; 2]);
        for axis in 0..count {
            low.push(-windows.low[axis]);
            high.push(windows.reach(axis) - taps[axis] * strides[axis] - windows.high[axis]);
        }
        self.pad(full, &low, &high, 0)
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
        let (unfolded, axes) = self.unfold(x, windows, reducer.identity(self.element(x)))?;
        self.reduce(reducer, unfolded, &axes, false)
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

    /// The mean of each window. What `rounds_up` adds beyond the padding is never counted.
    pub fn average_pool(
        &mut self,
        x: Value,
        windows: &Windows,
        rounds_up: bool,
        counts_padding: bool,
    ) -> Result<Value> {
        let actual = if rounds_up { windows.rounded_up() } else { windows.clone() };
        let (count, mut counted) = (windows.sizes.len(), actual.clone());
        let mut dims = self.shape(x)[self.rank_from(x, count)? - count..].to_vec();
        for (axis, dim) in dims.iter_mut().enumerate().filter(|_| counts_padding) {
            *dim = *dim + windows.low[axis] + windows.high[axis];
            (counted.low[axis], counted.high[axis]) = (Dim::ZERO, actual.high[axis] - windows.high[axis]);
        }
        self.wide(x, |b, x| {
            let sum = b.pool(Reducer::Sum, x, &actual)?;
            if !counted.is_padded() {
                return b.div(sum, windows.sizes.iter().product::<Dim>());
            }
            let element = b.element(x);
            let ones = b.full(&dims, 1, element)?;
            let counts = b.pool(Reducer::Sum, ones, &counted)?;
            b.div(sum, counts)
        })
    }
}
