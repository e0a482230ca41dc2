//! Sliding windows that are never laid out: convolutions, pools, and sums of overlapping windows.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Expr, FactorKind, Reducer};

use super::Writer;
use super::nest::{LoopId, Nest, Operand, Position, Step, ViewDim, Window};
use super::products::{precision, sum_type};
use super::read::{Looped, places, those};
use super::tensors::Tensor;
use crate::export::is_rounded;
use crate::export::syntax::commas;

/// How windows move along one dim.
#[derive(Clone, Copy)]
pub struct Slide {
    pub count: i64,
    pub stride: i64,
    pub taps: i64,
    pub dilation: i64,
    /// How far before the dim the first window starts.
    pub low: i64,
}

impl Slide {
    /// Windows of one element. The count is not read where there is one tap.
    pub const STILL: Self = Self { count: 0, stride: 1, taps: 1, dilation: 1, low: 0 };

    /// The padding of a dim that gives `count` windows. Elements that are too few for one more window stay.
    fn padding(self, size: i64) -> [i64; 2] {
        let high = (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1 - self.low - size;
        [self.low, if high > -self.stride { high.max(0) } else { high }]
    }
}

/// A dim that is read at `place * stride + tap * dilation - low`, of which the taps are combined.
#[derive(Clone, Copy)]
struct Sliding {
    place: LoopId,
    tap: LoopId,
    slide: Slide,
    /// Whether a window reaches beyond the dim.
    is_padded: bool,
}

/// The dims of an operand that slide, and the operand with each of them read as it lies, by the loop of its places.
fn slidings(nest: &Nest, operand: &Operand) -> (Vec<Sliding>, Operand) {
    let (mut found, mut rest, all) = (Vec::new(), operand.clone(), operand.view.loops());
    let is_once = |id: LoopId| all.iter().filter(|&&other| other == id).count() == 1;
    let is_plain = !operand.view.depends_on_data() && all.iter().all(|&id| is_once(id));
    for ViewDim { size, position } in rest.view.dims.iter_mut().filter(|_| is_plain) {
        let Position::Window(Window { steps, offset, wraps: false }) = position else { continue };
        let of_kind = |kind| steps.iter().copied().find(|step| nest.loops[step.id].kind == kind && step.stride > 0);
        if let (2, Some(Step { id: place, stride }), Some(Step { id: tap, stride: dilation })) =
            (steps.len(), of_kind(FactorKind::Parallel), of_kind(FactorKind::Reduced))
        {
            let slide =
                Slide { count: nest.loops[place].size, stride, taps: nest.loops[tap].size, dilation, low: -*offset };
            // Windows that see only padding are left to the general way.
            let [low, high] = slide.padding(*size);
            if *size + low.min(0) + high.min(0) > 0 {
                found.push(Sliding { place, tap, slide, is_padded: low > 0 || high > 0 });
                *position = Position::Loop(place);
            }
        }
    }
    (found, rest)
}

impl Writer<'_> {
    /// Cuts off what negative padding would, and gives the padding that is left.
    fn trimmed(&mut self, x: Tensor, dim: usize, slide: Slide) -> (Tensor, [i64; 2]) {
        let (size, [low, high]) = (x.shape[dim], slide.padding(x.shape[dim]));
        (self.slice(x, dim, (-low).max(0), size + low.min(0) + high.min(0), 1), [low.max(0), high.max(0)])
    }

    pub(super) fn reduce_window(&mut self, mut x: Tensor, slides: &[Slide], reducer: Reducer) -> Result<Tensor> {
        let (mut shape, mut padding) = (x.shape.clone(), vec![[0; 2]; slides.len()]);
        for (dim, &slide) in slides.iter().enumerate().filter(|(_, slide)| slide.count > 0) {
            ((x, padding[dim]), shape[dim]) = (self.trimmed(x, dim, slide), slide.count);
        }
        let first = self.scalar(reducer.identity(x.element), x.element)?;
        let list = |of: fn(&Slide) -> i64| format!("array<i64: {}>", commas(slides.iter().map(of)));
        let operation = format!(
            "\"stablehlo.reduce_window\"({}, {}) <{{padding = dense<{padding:?}> : tensor<{}x2xi64>, \
             window_dilations = {}, window_dimensions = {}, window_strides = {}}}>",
            x.name,
            first.name,
            slides.len(),
            list(|slide| slide.dilation),
            list(|slide| slide.taps),
            list(|slide| slide.stride),
        );
        self.joining(&operation, &[&x, &first], Some(reducer.step()), shape)
    }

    /// The result of a nest that only combines the elements of each window.
    pub(super) fn pooled(&mut self, nest: &Nest, reducer: Reducer) -> Result<Option<Looped>> {
        let ([operand], Expr::Operand(0)) = (&nest.operands[..], &nest.body) else { return Ok(None) };
        let (slidings, rest) = slidings(nest, operand);
        let is_padded = slidings.iter().any(|sliding| sliding.is_padded);
        let pads_with_identity = operand.fill.as_f64() == reducer.identity(nest.element).as_f64();
        let reads_all = (0..nest.loops.len()).all(|id| nest.loops[id].size == 1 || operand.view.loops().contains(&id));
        let scans = !nest.loops_of_kind(FactorKind::Scanned).is_empty();
        if slidings.is_empty() || (is_padded && !pads_with_identity) || !reads_all || scans {
            return Ok(None);
        }
        let Looped { tensor, loops } = self.read(nest, &rest)?;
        let tensor = if is_rounded(reducer) { self.widened(tensor) } else { tensor };
        let slide_of =
            |&id: &LoopId| slidings.iter().find(|each| each.place == id).map_or(Slide::STILL, |each| each.slide);
        let tensor = self.reduce_window(tensor, &Vec::from_iter(loops.iter().map(slide_of)), reducer)?;
        let summed = those(&loops, |&id| nest.loops[id].kind == FactorKind::Reduced);
        self.reduce(Looped { tensor, loops }, &summed, reducer).map(Some)
    }

    /// The sums of a nest that multiplies each window of one operand by another operand.
    pub(super) fn convolved(&mut self, nest: &Nest, image: &Operand, kernel: &Operand) -> Result<Option<Looped>> {
        let (slidings, image) = slidings(nest, image);
        let (places, taps): (Vec<LoopId>, Vec<LoopId>) = slidings.iter().map(|each| (each.place, each.tap)).unzip();
        let (of_image, of_kernel) = (image.view.loops(), kernel.view.loops());
        let is_summed = |&id: &LoopId| nest.loops[id].kind == FactorKind::Reduced;
        let is_paired = |id: &LoopId| of_kernel.contains(id) && (of_image.contains(id) || taps.contains(id));
        let sums_pairs = (0..nest.loops.len()).filter(is_summed).all(|id| is_paired(&id) || nest.loops[id].size == 1);
        let fits = !slidings.is_empty() && sums_pairs && places.iter().all(|id| !of_kernel.contains(id));
        if !fits
            || !nest.element.is_float()
            || image.fill.as_f64() != Some(0.0)
            || !kernel.view.is_plain()
            || !taps.iter().all(is_paired)
        {
            return Ok(None);
        }
        let (x, w) = (self.read(nest, &image)?, self.read(nest, kernel)?);
        let batch = those(&x.loops, |id| !w.loops.contains(id) && !places.contains(id));
        let groups = those(&x.loops, |id| w.loops.contains(id) && !is_summed(id));
        let inputs = those(&x.loops, |id| w.loops.contains(id) && is_summed(id));
        let outputs = those(&w.loops, |id| !x.loops.contains(id) && !taps.contains(id));
        let mut x = self.merged(x, [batch.clone(), [&groups[..], &inputs].concat()], &places);
        let w = self.merged(w, [[&groups[..], &outputs].concat(), inputs], &taps);

        let mut padding = vec![[0; 2]; slidings.len()];
        for (at, sliding) in slidings.iter().enumerate() {
            (x, padding[at]) = self.trimmed(x, 2 + at, sliding.slide);
        }
        let text = format!(
            "stablehlo.convolution({}, {}) dim_numbers = [b, f, {spatial}]x[o, i, {spatial}]->[b, f, {spatial}], \
             window = {{stride = [{}], pad = {padding:?}, rhs_dilate = [{}]}} {{batch_group_count = 1 : i64, \
             feature_group_count = {} : i64, precision_config = [{precision}, {precision}]}}",
            x.name,
            w.name,
            commas(slidings.iter().map(|each| each.slide.stride)),
            commas(slidings.iter().map(|each| each.slide.dilation)),
            nest.sizes(&groups).iter().product::<i64>(),
            spatial = commas(0..slidings.len()),
            precision = format!("#stablehlo<precision {}>", precision(x.element)),
        );
        let shape = [vec![x.shape[0], w.shape[0]], nest.sizes(&places)].concat();
        let sums = self.typed(text, &[&x, &w], sum_type(x.element), shape);
        let loops = those(&[batch, groups, outputs, places].concat(), |id| !is_summed(id));
        Ok(Some(Looped { tensor: self.reshape(sums, &nest.sizes(&loops)), loops }))
    }

    /// A tensor with two dims that each merge some loops, and then one for each spatial loop.
    fn merged(&mut self, x: Looped, leading: [Vec<LoopId>; 2], spatial: &[LoopId]) -> Tensor {
        let size = |loops: &[LoopId]| x.dims(loops).iter().map(|&dim| x.tensor.shape[dim]).product::<i64>();
        let shape: Vec<i64> =
            leading.iter().map(|loops| size(loops)).chain(spatial.iter().map(|&id| size(&[id]))).collect();
        let arranged = self.arranged(x, &[&leading.concat()[..], spatial].concat());
        self.reshape(arranged, &shape)
    }

    /// Adds values where the result's windows put them: for each step of a window's shorter loop, one padded tensor.
    /// The `single` loops take one step, and are in no position.
    pub(super) fn overlap_add(&mut self, nest: &Nest, target: Tensor, single: &[LoopId]) -> Result<Tensor> {
        let loops = nest.result.loops();
        let terms = self.terms(nest, &nest.body, &[&loops[..], single].concat())?;
        let mut sums = self.reshape(terms, &nest.sizes(&loops));
        for (dim, ViewDim { size, position }) in nest.result.dims.iter().enumerate() {
            let Position::Window(window) = position else { continue };
            let [first, second] = [window.steps[0], window.steps[1]];
            let (short, long) =
                if nest.loops[first.id].size < nest.loops[second.id].size { (first, second) } else { (second, first) };
            let along = dim + places(&[short.id], &position.loops())[0];
            let shape = [&sums.shape[..along], &sums.shape[along + 1..]].concat();
            let mut total: Option<Tensor> = None;
            for at in 0..nest.loops[short.id].size {
                let (piece, start) = (self.slice(sums.clone(), along, at, 1, 1), window.offset + at * short.stride);
                let piece = self.reshape(piece, &shape);
                let spaced = self.pad(piece, dim, [0, 0, long.stride - 1], 0.into())?;
                let placed = self.range(spaced, dim, -start, size - start, 0.into())?;
                total = Some(total.map_or(Ok(placed.clone()), |total| self.binary(BinaryOp::Add, &total, &placed))?);
            }
            sums = total.expect("no loop is empty");
        }
        let target = self.widened(target);
        let total = self.binary(BinaryOp::Add, &target, &sums)?;
        Ok(self.convert(total, nest.element))
    }
}
