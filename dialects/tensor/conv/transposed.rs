//! The gradient of a convolution's input as convolutions over that of its output.
//!
//! The input positions `stride * m + r` are a *phase*. All of one phase meet the same taps, at the same distances from
//! `m`, so each phase is a plain convolution that multiplies no zeros. All phases read one set of windows, and so ranks
//! that split an image exchange one halo.

use super::{Convolution, Term};
use crate::dist::nominal;
use crate::ir::{Builder, Value};
use crate::shape::{Dim, Shape};
use crate::tensor::unfold::{Slide, slides};
use crate::tensor::{SLICE, UNFOLD};
use crate::{Result, attrs};

const MOST_PHASES: i64 = 16;
/// The longest window, padding or dilation whose taps are listed.
const LONGEST: i64 = 1 << 12;

pub struct Transposed<'a> {
    convolution: &'a Convolution,
    axes: Vec<Phases>,
}

/// A tap of the weight, and the distance from `m` of the output position at which a phase meets it.
#[derive(Clone, Copy)]
struct Meeting {
    tap: i64,
    distance: i64,
}

/// The phases along one axis.
struct Phases {
    /// For each phase, by rising distance.
    meetings: Vec<Vec<Meeting>>,
    /// The least and the greatest distance. All are a multiple of `spacing` apart.
    nearest: i64,
    farthest: i64,
    spacing: i64,
    /// How many positions a phase has.
    length: Dim,
}

impl Phases {
    fn new(slide: Slide, size: Dim) -> Option<Self> {
        let (taps, low, stride) = (slide.size.as_constant()?, slide.low.as_constant()?, slide.stride);
        if stride > MOST_PHASES || [taps, low, slide.dilation].iter().any(|size| !(-LONGEST..LONGEST).contains(size)) {
            return None;
        }
        let meeting = |phase: i64, tap: i64| {
            let reach = phase + low - tap * slide.dilation;
            (reach % stride == 0).then_some(Meeting { tap, distance: reach / stride })
        };
        let of_phase = |phase| (0..taps).rev().filter_map(|tap| meeting(phase, tap)).collect();
        let meetings: Vec<Vec<Meeting>> = (0..stride).map(of_phase).collect();
        let distances = || meetings.iter().flatten().map(|meeting| meeting.distance);
        let (nearest, farthest) = (distances().min()?, distances().max()?);
        let spacing = if stride == 1 { slide.dilation } else { 1 };
        Some(Self { meetings, nearest, farthest, spacing, length: size.ceil_div(stride) })
    }
}

impl<'a> Transposed<'a> {
    /// None where it is better to compute the gradients of the windows and add those up.
    pub fn if_better(convolution: &'a Convolution, output: &[Dim]) -> Result<Option<Self>> {
        let input = &convolution.input;
        let slides = slides(&convolution.unfolding, input.len())?;
        let axes = slides.iter().map(|&slide| Phases::new(slide, input[slide.axis])).collect::<Option<Vec<_>>>();
        let Some(axes) = axes else { return Ok(None) };
        let phases: i64 = slides.iter().map(|slide| slide.stride).product();
        let count = |dims: &[Dim]| dims.iter().map(|&dim| nominal(dim) as f64).product::<f64>();
        // A position that few windows cover, as at an edge without padding, still meets every tap.
        let lengths: Shape = axes.iter().map(|axis| axis.length).collect();
        let wastes_little = count(&lengths) <= 1.25 * count(&output[2..]);
        let halo = |shape: &[Dim], rows: Dim| count(&[shape[1], rows]) * count(&shape[3..]);
        let output_halo = halo(output, (axes[0].farthest - axes[0].nearest).into());
        let has_smaller_halo = output_halo < halo(input, slides[0].covered(Dim::ZERO));
        let is_better = wastes_little && (phases == 1 || (phases <= MOST_PHASES && has_smaller_halo));
        Ok(is_better.then_some(Self { convolution, axes }))
    }

    pub fn apply(&self, b: &mut Builder, cotangent: Value) -> Result<Value> {
        let (input, output) = (&self.convolution.input, b.shape(cotangent));
        let each = |of: fn(&Phases) -> i64| self.axes.iter().map(of).collect::<Vec<_>>();
        let beyond = |(axis, &size): (&Phases, &Dim)| axis.length + axis.farthest - size;
        let attrs = attrs![
            axes = Vec::from_iter(2..input.len()),
            sizes = each(|axis| (axis.farthest - axis.nearest) / axis.spacing + 1),
            dilations = each(|axis| axis.spacing),
            low = each(|axis| -axis.nearest),
            high = self.axes.iter().zip(&output[2..]).map(beyond).collect::<Vec<_>>()
        ];
        let windows = b.emit_one(&UNFOLD, &[cotangent], attrs)?;
        let woven = self.woven(b, windows, &mut Vec::new())?;
        let excess: Shape = input.iter().zip(b.shape(woven)).map(|(&size, woven)| size - woven).collect();
        b.pad(woven, &vec![Dim::ZERO; input.len()], &excess, 0)
    }

    /// The gradient at one phase of each of the first axes, and at all positions of the others.
    fn woven<'s>(&'s self, b: &mut Builder, windows: Value, chosen: &mut Vec<&'s [Meeting]>) -> Result<Value> {
        let Some(axis) = self.axes.get(chosen.len()) else { return self.phase(b, windows, chosen) };
        let (dim, mut phases) = (chosen.len() + 2, Vec::new());
        for meetings in &axis.meetings {
            chosen.push(meetings);
            phases.push(self.woven(b, windows, chosen)?);
            chosen.pop();
        }
        if let [only] = phases[..] {
            return Ok(only);
        }
        let mut shape = b.shape(phases[0]);
        shape[dim] = shape[dim] * phases.len();
        let columns = phases.into_iter().map(|phase| b.unsqueeze(phase, &[dim + 1])).collect::<Result<Vec<_>>>()?;
        b.concat(&columns, dim + 1).and_then(|side_by_side| b.reshape(side_by_side, &shape))
    }

    /// The gradient at one phase of every axis.
    fn phase(&self, b: &mut Builder, mut windows: Value, chosen: &[&[Meeting]]) -> Result<Value> {
        let Convolution { input, weight, .. } = self.convolution;
        if chosen.iter().any(|meetings| meetings.is_empty()) {
            let shape: Shape = input[..2].iter().copied().chain(self.axes.iter().map(|axis| axis.length)).collect();
            return b.full(&shape, 0, b.element(windows));
        }
        let mut weight = *weight;
        for (at, (axis, meetings)) in self.axes.iter().zip(chosen).enumerate() {
            let places = meetings.iter().map(|meeting| (meeting.distance - axis.nearest) / axis.spacing);
            windows = picked(b, windows, input.len() + at, &places.collect::<Vec<_>>())?;
            weight = picked(b, weight, at + 2, &meetings.iter().map(|meeting| meeting.tap).collect::<Vec<_>>())?;
        }
        self.convolution.contract(b, [(Term::OutputWindows, windows), (Term::Weight, weight)], Term::Input)
    }
}

/// The elements at evenly spaced positions along a dim.
fn picked(b: &mut Builder, x: Value, dim: usize, positions: &[i64]) -> Result<Value> {
    let (first, step) = (positions[0], positions.get(1).map_or(1, |second| second - positions[0]));
    if step == 1 && b.ty(x).shape[dim] == positions.len().into() {
        return Ok(x);
    }
    let end = first + step * positions.len() as i64;
    // A negative end would count from the back.
    let end = if end < 0 { -i64::MAX } else { end };
    b.emit_one(&SLICE, &[x], attrs![axes = [dim], starts = [first], ends = [end], steps = [step]])
}
