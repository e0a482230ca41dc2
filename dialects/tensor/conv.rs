//! Convolution of `[N, C, spatial...]` with `[O, C / groups, window...]`: a contraction over unfolded windows.

use super::UNFOLD;
use super::composite::{conformed, only, require_if_empty};
use crate::ir::{Builder, Call, OpDef, Value};
use crate::shape::{Dim, Shape};
use crate::{Result, attrs, ensure};

pub static CONV: OpDef = OpDef::composite("conv", 2, &["strides", "low", "high", "dilations", "groups"], |b, call| {
    only(convolve(b, call, "low", "high"))
});

pub static CONV2D: OpDef = OpDef::composite("conv2d", 2, &["strides", "padding", "dilations", "groups"], |b, call| {
    let rank = b.rank(call.operands[0]);
    ensure!(rank == 4, Invalid, "the input must have 4 dims, not {rank}");
    only(convolve(b, call, "padding", "padding"))
});

/// The letters of the output's positions and of the window's.
const PLACES: &str = "pqrstuvw";
const TAPS: &str = "defhijkl";

fn convolve(b: &mut Builder, call: &Call<'_>, low: &str, high: &str) -> Result<Value> {
    let (x, w) = (call.operands[0], call.operands[1]);
    let (mut input, kernel, groups) = (b.shape(x), b.shape(w), call.attrs.dim("groups", Some(Dim::ONE))?);
    ensure!(
        (3..=PLACES.len() + 2).contains(&input.len()),
        Invalid,
        "the input must have 3 to {} dims",
        PLACES.len() + 2
    );
    ensure!(kernel.len() == input.len(), Invalid, "the weight must have {} dims, not {}", input.len(), kernel.len());
    ensure!(groups.as_constant().is_none_or(|groups| groups >= 1), Invalid, "`groups` must be 1 or more");
    let spatial = input.len() - 2;
    input[1] = groups * kernel[1];
    let x = conformed(b, x, &input, "for this weight, the input")?;
    let mut attrs = attrs![axes = Vec::from_iter(2..input.len()), sizes = &kernel[2..]];
    for (key, written, default) in
        [("strides", "strides", 1), ("dilations", "dilations", 1), ("low", low, 0), ("high", high, 0)]
    {
        attrs = attrs.with(key, &call.attrs.dims_of_length(written, spatial, Some(default))?[..]);
    }
    let (windows, places, taps) = (b.emit_one(&UNFOLD, &[x], attrs)?, &PLACES[..spatial], &TAPS[..spatial]);
    if groups == Dim::ONE {
        return b.einsum(&format!("nc{places}{taps},oc{taps}->no{places}"), &[windows, w]);
    }
    let even = kernel[0].modulo(groups).as_constant().is_none_or(|rest| rest == 0);
    ensure!(even, Invalid, "{} output channels do not make {groups} groups", kernel[0]);
    require_if_empty(b, w, 0, kernel[0].floor_div(groups) * groups)?;
    let unfolded = b.shape(windows);
    let windows = b.reshape(windows, &[&[input[0], groups, kernel[1]], &unfolded[2..]].concat())?;
    let w = b.reshape(w, &[&[groups, kernel[0].floor_div(groups)], &kernel[1..]].concat())?;
    let grouped = b.einsum(&format!("ngc{places}{taps},goc{taps}->ngo{places}"), &[windows, w])?;
    let output: Shape = [input[0], kernel[0]].into_iter().chain(unfolded[2..input.len()].iter().copied()).collect();
    b.reshape(grouped, &output)
}
