//! Reductions over sliding windows, running reductions, and the gradient of a pool.

use irc_dialects::ir::ElementType::{Bool, I32, I64};
use irc_dialects::ir::{Attrs, Reducer, Scalar, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::reduce::{Reduction, fold};
use super::slices::Padding;
use super::{Operator, many, one};
use crate::import::emitter::Emitter;
use crate::lowering::span;
use crate::stablehlo::body::{Body, is_identity};
use crate::stablehlo::node::{Node, require_equal};

pub const OPERATORS: &[Operator] = &[
    many("stablehlo.reduce_window", 2, reduce_window)
        .or_more()
        .with("window_dimensions window_strides base_dilations window_dilations padding"),
    many("@stablehlo.dynamic_reduce_window", 7, dynamic_reduce_window).or_more(),
    one("stablehlo.select_and_scatter", 3, select_and_scatter).with("window_dimensions window_strides padding"),
];

/// How a window moves along one axis.
#[derive(Clone, Copy)]
struct Slide {
    axis: usize,
    size: Dim,
    stride: i64,
    dilation: i64,
    low: Dim,
    high: Dim,
}

struct Windows {
    /// For the axes along which windows are not just the single elements.
    slides: Vec<Slide>,
    /// For every axis, how many elements are put between the operand's.
    gaps: Vec<Dim>,
}

impl Windows {
    fn new(sizes: &[Dim], strides: &[i64], base_dilations: &[i64], dilations: &[i64], padding: &[Dim]) -> Result<Self> {
        let is_empty = sizes.iter().any(|size| size.as_constant().is_some_and(|size| size < 1));
        ensure!(!is_empty, Invalid, "a window must have a size of 1 or more");
        let slide = |axis: usize| {
            let (low, high) = (padding[2 * axis], padding[2 * axis + 1]);
            Slide { axis, size: sizes[axis], stride: strides[axis], dilation: dilations[axis], low, high }
        };
        let is_plain = |it: &Slide| (it.size, it.stride, it.low, it.high) == (Dim::ONE, 1, Dim::ZERO, Dim::ZERO);
        let slides = (0..sizes.len()).map(slide).filter(|slide| !is_plain(slide)).collect();
        Ok(Self { slides, gaps: base_dilations.iter().map(|&dilation| Dim::from(dilation) - 1).collect() })
    }

    fn read(n: &Node<'_, '_>, rank: usize) -> Result<Self> {
        let [strides, base_dilations, dilations] =
            ["window_strides", "base_dilations", "window_dilations"].map(|key| n.ints_of_length(key, rank, Some(1)));
        let sizes = n.dims_of_length("window_dimensions", rank, Some(1))?;
        Self::new(&sizes, &strides?, &base_dilations?, &dilations?, &n.dims_of_length("padding", 2 * rank, Some(0))?)
    }

    fn each<T>(&self, of: impl Fn(&Slide) -> T) -> Vec<T> {
        self.slides.iter().map(of).collect()
    }

    /// What `unfold` and `overlap_add` share.
    fn movement(&self) -> Attrs {
        attrs![
            axes = self.each(|it| it.axis),
            strides = self.each(|it| it.stride),
            dilations = self.each(|it| it.dilation)
        ]
    }

    /// The windows of `x`, with their own dims last. Without a value for the padding, `x` has been padded.
    fn unfold(&self, b: &mut Emitter, x: Value, outside: Option<Scalar>) -> Result<Value> {
        let attrs = self.movement().with("sizes", self.each(|it| it.size));
        match outside {
            _ if self.slides.is_empty() => Ok(x),
            None => b.emit_one(&tensor::UNFOLD, &[x], attrs),
            Some(value) => {
                let attrs = attrs.with("low", self.each(|it| it.low)).with("high", self.each(|it| it.high));
                b.emit_one(&tensor::UNFOLD, &[x], attrs.with("value", value))
            }
        }
    }

    fn padded_windows(&self, b: &mut Emitter, n: &Node<'_, '_>, x: Value, init: Value) -> Result<Value> {
        let (mut low, mut high) = (vec![Dim::ZERO; self.gaps.len()], vec![Dim::ZERO; self.gaps.len()]);
        let number = n.number(b, init);
        for slide in self.slides.iter().filter(|_| number.is_none()) {
            (low[slide.axis], high[slide.axis]) = (slide.low, slide.high);
        }
        let padded = Padding { low: &low, high: &high, interior: &self.gaps }.with_value(b, n, x, init)?;
        self.unfold(b, padded, number)
    }

    /// The axis, and whether from its end, if each window reaches from an end of the dim to its own element.
    fn as_running(&self, b: &Emitter, x: Value) -> Option<(usize, bool)> {
        let [Slide { axis, size, stride: 1, dilation: 1, low, high }] = self.slides[..] else { return None };
        let spans = b.facts().equal(size, b.size(x, axis)) && self.gaps.iter().all(|&gap| gap == Dim::ZERO);
        let reaches = |one: Dim, other: Dim| b.facts().equal(one, size - 1) && other == Dim::ZERO;
        (spans && (reaches(low, high) || reaches(high, low))).then_some((axis, low == Dim::ZERO))
    }

    fn reduce(&self, b: &mut Emitter, n: &Node<'_, '_>, mut reduction: Reduction) -> Result<Values> {
        if let Some((axis, is_reversed)) = self.as_running(b, reduction.inputs[0]) {
            let turn = |b: &mut Emitter, x: Value| if is_reversed { b.flip(x, axis) } else { Ok(x) };
            let lines: Values = reduction.inputs.iter().map(|&x| turn(b, x)).collect::<Result<_>>()?;
            if let Some(results) = running(b, n, &reduction, &lines, axis, is_reversed)? {
                return results.into_iter().map(|x| turn(b, x)).collect();
            }
        }
        let rank = self.gaps.len();
        for (x, &init) in reduction.inputs.iter_mut().zip(&reduction.inits) {
            *x = self.padded_windows(b, n, *x, init)?;
        }
        reduction.over(b, n, &span(rank..rank + self.slides.len()), true)
    }
}

/// The combination of all elements so far, in far less work than the windows would take.
fn running(
    b: &mut Emitter,
    n: &Node<'_, '_>,
    reduction: &Reduction,
    lines: &[Value],
    axis: usize,
    is_reversed: bool,
) -> Result<Option<Values>> {
    let Reduction { inits, body, .. } = reduction;
    if let Some([reducer @ (Reducer::Sum | Reducer::Prod)]) = body.reducers(b).as_deref() {
        let def = if *reducer == Reducer::Sum { &tensor::CUMSUM } else { &tensor::CUMPROD };
        let is_neutral = is_identity(n.number(b, inits[0]), *reducer, b.element(inits[0]));
        return is_neutral.then(|| b.emit(def, lines, attrs![axis = axis])).transpose();
    }
    let shape = b.shape(lines[0]);
    let combine = |b: &mut Emitter, earlier: &[Value], later: &[Value], shape: &[Dim]| -> Result<Values> {
        let arguments = if is_reversed { [later, earlier] } else { [earlier, later] };
        body.apply(b, &arguments.concat())?.into_iter().map(|x| b.broadcast(x, shape)).collect()
    };
    let Some(length) = shape[axis].as_constant() else {
        let across = [&shape[..axis], &shape[axis + 1..]].concat();
        let initial: Values = inits.iter().map(|&init| b.broadcast(init, &across)).collect::<Result<_>>()?;
        let (_, stacked) = b.scan(shape[axis], &initial, |b, position, all| {
            let next: Values = lines.iter().map(|&x| b.gather(x, position, axis)).collect::<Result<_>>()?;
            combine(b, all, &next, &across).map(|all| (all.clone(), all))
        })?;
        return stacked.into_iter().map(|x| b.move_axis(x, 0, axis)).collect::<Result<_>>().map(Some);
    };
    // Each round doubles how far back an element has looked. The last one brings in the first values.
    let (mut all, none) = (Values::from(lines), vec![Dim::ZERO; shape.len()]);
    for distance in (0..63).map(|round| 1i64 << round).take_while(|&distance| distance / 2 < length) {
        let [mut low, mut high] = [none.clone(), none.clone()];
        (low[axis], high[axis]) = (distance.min(length).into(), (-distance.min(length)).into());
        let shift = Padding { low: &low, high: &high, interior: &none };
        let earlier: Values =
            all.iter().zip(inits).map(|(&x, &init)| shift.with_value(b, n, x, init)).collect::<Result<_>>()?;
        all = combine(b, &earlier, &all, &shape)?;
    }
    Ok(Some(all))
}

fn reduce_window(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let reduction = Reduction::read(b, n, n.operands.len())?;
    Windows::read(n, b.rank(n.operands[0]))?.reduce(b, n, reduction)
}

/// The sizes, strides, both dilations and the padding are its last operands.
fn dynamic_reduce_window(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let (count, rank) = (n.operands.len() - 5, b.rank(n.operands[0]));
    let reduction = Reduction::read(b, n, count)?;
    let [strides, base_dilations, dilations] = [1, 2, 3].map(|at| n.constants(b, count + at, rank));
    let (sizes, padding) = (n.sizes(b, count, rank, false)?, n.sizes(b, count + 4, 2 * rank, true)?);
    Windows::new(&sizes, &strides?, &base_dilations?, &dilations?, &padding)?.reduce(b, n, reduction)
}

fn select_and_scatter(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, rank) = (n.operands[0], b.rank(n.operands[0]));
    let (select, scatter, windows) = (Body::read(b, n, 0)?, Body::read(b, n, 1)?, Windows::read(n, rank)?);
    select.check_arity(2, 1).and_then(|()| scatter.check_arity(2, 1))?;
    let (source, init) = (scatter.promoted(b, &[n.operands[1]])?[0], scatter.promoted(b, &[n.operands[2]])?[0]);
    ensure!(b.rank(source) == rank && b.rank(init) == 0, Invalid, "its source and first value do not fit {}", b.ty(x));
    let is_logical = b.element(source) == Bool;
    let adds = scatter.reducers(b) == Some(vec![if is_logical { Reducer::Max } else { Reducer::Sum }]);
    ensure!(adds, Unsupported, "its second region must add");

    let (shape, taps) = (b.shape(x), windows.each(|it| it.size));
    let (marks, all_taps) = (b.full(&shape, 1, Bool)?, rank..rank + taps.len());
    let lines = [x, marks].map(|x| windows.unfold(b, x, Some(0.into())).and_then(|all| b.merge(all, all_taps.clone())));
    let lines: Values = lines.into_iter().collect::<Result<_>>()?;
    (0..rank).try_for_each(|axis| require_equal(b, b.size(source, axis), b.size(lines[0], axis)))?;
    let own = b.element(x);
    let none_yet = [b.scalar(0, own)?, b.scalar(-1, I64)?];
    let chosen = fold(b, &lines, &none_yet, |b, chosen, next, tap| {
        let (stays, is_first) = (select.apply(b, &[chosen[0], next[0]])?[0], b.less(chosen[1], 0)?);
        let wins = b.not(stays).and_then(|wins| b.or(wins, is_first)).and_then(|wins| b.and(wins, next[1]))?;
        Ok(smallvec![b.select(wins, next[0], chosen[0])?, b.select(wins, tap, chosen[1])?])
    })?[1];

    let element = if is_logical { I32 } else { b.element(source) };
    let (source, init, own_dims) = (b.cast(source, element)?, b.cast(init, element)?, span(all_taps));
    let (chosen, source, numbers) =
        (b.unsqueeze(chosen, &own_dims)?, b.unsqueeze(source, &own_dims)?, b.numbered(&taps)?);
    let terms = b.equal(chosen, numbers).and_then(|is_chosen| b.select(is_chosen, source, 0))?;
    let (start, attrs) = (b.broadcast(init, &shape)?, windows.movement().with("low", windows.each(|it| it.low)));
    let sums =
        if taps.is_empty() { b.add(start, terms)? } else { b.emit_one(&tensor::OVERLAP_ADD, &[start, terms], attrs)? };
    b.cast(sums, n.element()?)
}
