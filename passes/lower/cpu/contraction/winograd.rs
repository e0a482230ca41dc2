//! 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), with 16 products for four results in place of 36.
//!
//! A task transforms some patches of 4 x 4 pixels, multiplies each of their 16 points by that point of the transformed
//! filter, and transforms the sums back. With patches this small, a result depends only on the pixels of its own window,
//! and is about as exact as a plain sum.
//!
//! Bytes are transformed into 16-bit integers. Their filter is taken four times over in place of halving it twice, so
//! their sums are exact.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::{self, F32, I8, I16, U8};
use irc_dialects::ir::FactorId;
use irc_dialects::shape::{Dim, Shape};

use super::dot::Dot;
use super::epilogue::Epilogue;
use super::left::is_window;
use super::staging::Staging;
use super::tile::{Ahead, Depth, Product, Strips, Tile};
use crate::fusion::Group;
use crate::fusion::index::{digits, placed_at, typical};
use crate::lower::Target;
use crate::lower::cpu::vectors::{even_part, for_each_vector, is_multiple};
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::trace::narrowest_type;

const POINTS: usize = 16;
/// With fewer channels the transforms outweigh the products.
const LEAST_CHANNELS: i64 = 32;
/// With fewer pixels, so does reading a filter that is nearly twice as large.
const LEAST_PIXELS: i64 = 100;
/// With more channels, four times a sum of the products of bytes might not fit into 32 bits.
const MOST_CHANNELS_OF_BYTES: i64 = i32::MAX as i64 / (4 * 9 * 255 * 255);
/// The strips of patches in a task. More of them use each part of the filter for longer, and take more of the cache.
const STRIPS_IF_CACHED: usize = 4;
const STRIPS_IF_STREAMED: usize = 9;
const CACHED_FILTER_ELEMENTS: i64 = 96 << 10;

pub struct Winograd<'a> {
    group: &'a Group<'a>,
    form: &'a Form<'a>,
    tile: Tile,
    dot: Dot,
    image: Staging,
    /// For down and across: the factor of the result, that of the filter, and their stride in the image.
    places: [FactorId; 2],
    taps: [FactorId; 2],
    strides: [Dim; 2],
    channel: FactorId,
    channels: Dim,
    /// The images, and the patches down and across each.
    patches: [Dim; 3],
}

/// A thread's memory for the patches of a task, as `[patch][point][channel]`.
#[derive(Clone, Copy)]
struct PerPatch {
    start: Pointer,
    /// From one patch to the next.
    stride: Dim,
}

impl PerPatch {
    fn new(k: &KernelBuilder, element: ElementType, stride: Dim, patches: usize) -> Self {
        Self { start: k.scratch(element, stride * patches), stride }
    }
}

/// The same transform down the columns of a square, and then along its rows.
fn both_ways<const FROM: usize, const TO: usize>(
    element: impl Fn(usize, usize) -> Val,
    transform: impl Fn([Val; FROM]) -> [Val; TO],
) -> [[Val; TO]; TO] {
    let columns: [[Val; TO]; FROM] = std::array::from_fn(|x| transform(std::array::from_fn(|y| element(y, x))));
    std::array::from_fn(|y| transform(columns.map(|column| column[y])))
}

/// The micro-kernel for the transformed operands. None where a plain sum has a faster one, or only that is exact.
fn transformed_dot(group: &Group, form: &Form, channels: Dim, target: Target) -> Option<Dot> {
    let is_bytes = |value| matches!(narrowest_type(group, value), U8 | I8);
    match Dot::best(group, form, target) {
        Dot::Plain(F32) if form.node.description.ty.element == F32 => Some(Dot::Plain(F32)),
        Dot::Words(_) if is_bytes(form.left_value()) && is_bytes(form.right_value()) => {
            let fits = is_multiple(channels, 2) && channels.as_constant()? <= MOST_CHANNELS_OF_BYTES;
            fits.then_some(Dot::Words(I16))
        }
        _ => None,
    }
}

impl<'a> Winograd<'a> {
    pub fn find(group: &'a Group<'a>, form: &'a Form<'a>, target: Target) -> Option<Self> {
        let (&[.., down, across], [], 3) = (&form.rows[..], &form.batch[..], form.depth.len()) else { return None };
        let windows = form.left_element().sources(group).find(|view| is_window(group, view.value))?;
        let size = |factor: FactorId| form.sizes(&[factor])[0];
        let channel = *form.depth.iter().max_by_key(|&&factor| typical(size(factor)))?;
        let image = Staging::under_windows(group, form, &windows, &[channel])?;
        let [down_stride, across_stride, channel_stride] = image.strides(&[down, across, channel])?[..] else {
            return None;
        };
        let tap = |stride: Dim| {
            let slides = |&factor: &FactorId| {
                size(factor) == 3.into() && image.strides(&[factor]).is_some_and(|it| it[0] == stride)
            };
            form.depth.iter().copied().find(slides)
        };
        let (channels, columns) = (size(channel), form.extent(&form.columns));
        let pays = typical(channels).min(typical(columns)) >= LEAST_CHANNELS
            && typical(size(down) * size(across)) >= LEAST_PIXELS;
        let images = form.sizes(&form.rows[..form.rows.len() - 2]).iter().product();
        (pays && channel_stride == Dim::ONE && down_stride != across_stride).then_some(Self {
            group,
            form,
            tile: Tile::summing(form.sum_type(), target, columns),
            dot: transformed_dot(group, form, channels, target)?,
            places: [down, across],
            taps: [tap(down_stride)?, tap(across_stride)?],
            strides: [down_stride, across_stride],
            channel,
            channels,
            patches: [images, size(down).ceil_div(2), size(across).ceil_div(2)],
            image,
        })
    }

    fn panels(&self) -> Dim {
        self.form.extent(&self.form.columns).ceil_div(self.tile.width())
    }

    fn steps(&self) -> Dim {
        self.channels.floor_div(self.dot.depth())
    }

    /// The elements of one point of a panel.
    fn point_length(&self) -> Dim {
        self.steps() * self.tile.width()
    }

    pub fn lower(&self) -> Result<Launch> {
        let (mut launch, tile, panels) = (Launch::default(), self.tile, self.panels());
        // An image of odd size has patches that reach beyond it, for results that are dropped.
        let overhang = self.strides[0] + self.strides[1];
        let pixel = self.dot.left();
        let image = self.image.add_phase_with_slack(self.group, pixel, overhang, tile.target, &mut launch)?;
        let filter = self.add_filter_phase(&mut launch)?;
        let is_cached = typical(panels * self.point_length() * POINTS) <= CACHED_FILTER_ELEMENTS;
        let most = tile.rows * if is_cached { STRIPS_IF_CACHED } else { STRIPS_IF_STREAMED };
        let patches: Dim = self.patches.iter().product();
        let blocks = patches.ceil_div(most);

        let k = KernelBuilder::new(tile.target.capabilities());
        let strips = Strips::new(&k, tile, k.dim(patches));
        // A line more keeps the rows of a tile out of each other's cache sets.
        let points = PerPatch::new(&k, pixel, self.channels * POINTS + self.lanes_of_pixels(), most);
        let sums = PerPatch::new(&k, tile.sum, (tile.width() * POINTS + tile.lanes).into(), most);
        let depth = Depth::contiguous(self.channels).stepped_by(self.dot).expect("the channels lie side by side");
        k.for_each_task(blocks * panels, |task| {
            let (block, panel) = (task.floor_div(panels), task.modulo(panels));
            let [top, bottom] = even_part(&k, strips.count, k.dim(block), blocks);
            let [first, end] = [top, bottom].map(|strip| strips.rows(&k, strip).first);
            let of_patch = |all: PerPatch, patch: Val| k.offset(all.start, k.mul(k.sub(patch, first), all.stride));
            k.guard(k.or(k.equal(task, k.task_range().0), k.equal(panel, 0)), || {
                k.try_for_each(first, end, 1, |patch| {
                    self.transform_patch(
                        &k,
                        k.buffer(image, pixel),
                        k.new_index(patch, patches),
                        of_patch(points, patch),
                    )
                })
            })?;
            k.for_each(0, POINTS, 1, |point| {
                let weights =
                    k.offset(k.buffer(filter, tile.sum), k.mul(k.add(panel * POINTS, point), self.point_length()));
                k.for_each(top, bottom, 1, |strip| {
                    let (rows, turn) = (strips.rows(&k, strip), [k.sub(strip, top), k.sub(bottom, top)]);
                    let ahead = (!is_cached)
                        .then(|| Ahead::new(&k, k.offset(weights, self.point_length()), tile, turn, &depth));
                    let product = Product {
                        depth: &depth,
                        panel: weights,
                        ahead,
                        sums: k.offset(of_patch(sums, rows.first), k.mul(point, tile.width())),
                        sums_stride: sums.stride,
                        adds: false,
                    };
                    let row = |patch| k.offset(of_patch(points, patch), k.mul(point, self.channels));
                    tile.multiply(&k, strips, rows, row, &product);
                });
            });
            k.try_for_each(first, end, 1, |patch| {
                self.finish_patch(&k, of_patch(sums, patch), k.new_index(patch, patches), k.dim(panel))
            })
        })?;
        let work = patches.ceil_div(tile.rows) * panels * self.point_length() * POINTS;
        launch.phases.push(k.finish(blocks * panels, work));
        Ok(launch)
    }

    fn lanes_of_pixels(&self) -> usize {
        self.tile.lanes * self.dot.depth()
    }

    /// Where the factors stand at a patch's first pixel.
    fn corner(&self, patch: Dim, column: Dim) -> Shape {
        let [image, down, across] = digits(patch, &self.patches)[..] else { unreachable!("a patch has three digits") };
        let row = image * self.form.sizes(&self.places).iter().product::<Dim>();
        let mut positions = self.form.positions(Coordinates { row, column, ..Coordinates::ORIGIN });
        (positions[self.places[0]], positions[self.places[1]]) = (down * 2, across * 2);
        positions
    }

    /// Writes `[panel][point][step][column]`.
    fn add_filter_phase(&self, launch: &mut Launch) -> Result<Buffer> {
        let (Winograd { form, tile, dot, .. }, length) = (self, self.panels() * self.point_length() * POINTS);
        let (buffer, columns) = (launch.add_temporary(tile.sum, length), form.extent(&form.columns));
        let tasks = self.panels() * tile.vectors;
        let k = KernelBuilder::new(tile.target.capabilities());
        k.for_each_task(tasks, |task| {
            // Vectors past the last column repeat it, so that each has a lane to read.
            let number = k.min(task, columns.ceil_div(tile.lanes) - 1);
            let (column, lanes) = Lanes::at(&k, number, tile.lanes, columns, is_multiple(columns, tile.lanes));
            let start =
                task.floor_div(tile.vectors) * self.point_length() * POINTS + task.modulo(tile.vectors) * tile.lanes;
            k.try_for_each(0, self.steps(), 1, |step| {
                let first = k.new_index(step, self.steps()) * dot.depth();
                let channels = (0..dot.depth()).map(|part| self.transform_filter(&k, first + part, column, lanes));
                let channels = channels.collect::<Result<Vec<_>>>()?;
                let to = k.offset(k.offset(k.buffer(buffer, tile.sum), start), k.mul(step, tile.width()));
                for point in 0..POINTS {
                    let parts: Vec<Val> = channels.iter().map(|points| points.as_flattened()[point]).collect();
                    let vector = if let [only] = parts[..] { only } else { dot.packed(&k, &parts) };
                    k.store(to, self.point_length() * point, vector, None);
                }
                Ok(())
            })
        })?;
        launch.phases.push(Phase { prepares: Some(buffer), ..k.finish(tasks, length) });
        Ok(buffer)
    }

    /// The points of one channel, for a vector of columns.
    fn transform_filter(&self, k: &KernelBuilder, channel: Dim, column: Dim, lanes: Lanes) -> Result<[[Val; 4]; 4]> {
        let Winograd { group, form, tile, .. } = self;
        let taps = k.stack(tile.sum, 9 * tile.lanes);
        k.try_for_each(0, 9, 1, |tap| -> Result<()> {
            let mut at = form.positions(Coordinates { column, ..Coordinates::ORIGIN });
            let number = k.new_index(tap, 9.into());
            (at[self.channel], at[self.taps[0]], at[self.taps[1]]) = (channel, number.floor_div(3), number.modulo(3));
            let weights = Evaluator::new(k, group).value(form.right_value(), &form.right_index(&at), lanes)?;
            k.store(taps, k.mul(tap, tile.lanes), k.splat(k.cast(weights, tile.sum), tile.lanes), None);
            Ok(())
        })?;
        let transform = |[a, b, c]: [Val; 3]| {
            let (sum, alternating) = (k.add(k.add(a, c), b), k.sub(k.add(a, c), b));
            match tile.sum.is_float() {
                true => [a, k.mul(sum, 0.5), k.mul(alternating, 0.5), c],
                false => [k.add(a, a), sum, alternating, k.add(c, c)],
            }
        };
        Ok(both_ways(|y, x| k.load(taps, (3 * y + x) * tile.lanes, tile.lanes, None), transform))
    }

    fn transform_patch(&self, k: &KernelBuilder, image: Pointer, patch: Dim, to: Pointer) -> Result<()> {
        let from = k.offset(image, placed_at(self.image.offset(), &self.corner(patch, Dim::ZERO)));
        for_each_vector(k, self.lanes_of_pixels(), k.index(0), k.dim(self.channels), self.channels, |channel, lanes| {
            let (from, to) = (k.offset(from, channel), k.offset(to, channel));
            let points = both_ways(
                |y, x| k.load(from, self.strides[0] * y + self.strides[1] * x, lanes.count, lanes.mask),
                |[a, b, c, d]| [k.sub(a, c), k.add(b, c), k.sub(c, b), k.sub(b, d)],
            );
            for (point, &vector) in points.as_flattened().iter().enumerate() {
                k.store(to, self.channels * point, vector, lanes.mask);
            }
            Ok(())
        })
    }

    /// Transforms a patch's sums back, and stores whatever hangs on its four pixels.
    fn finish_patch(&self, k: &KernelBuilder, sums: Pointer, patch: Dim, panel: Val) -> Result<()> {
        let (Winograd { group, form, tile, .. }, width) = (self, self.tile.width());
        let pixels = k.stack(tile.sum, 4 * width);
        k.for_each(0, width, tile.lanes, |column| {
            let results = both_ways(
                |y, x| k.load(k.offset(sums, column), (4 * y + x) * width, tile.lanes, None),
                |[a, b, c, d]| [k.add(k.add(a, b), c), k.sub(k.sub(b, c), d)],
            );
            for (pixel, &vector) in results.as_flattened().iter().enumerate() {
                let vector = if tile.sum.is_float() { vector } else { k.shift_right(vector, 2) };
                k.store(k.offset(pixels, column), pixel * width, vector, None);
            }
        });
        let (columns, start, corner) = (form.extent(&form.columns), k.mul(panel, width), self.corner(patch, Dim::ZERO));
        let [height, breadth] = form.sizes(&self.places)[..] else { unreachable!("there are two") };
        let [top, left] = self.places.map(|factor| k.dim(corner[factor]));
        let epilogue = Epilogue { group, product: form.node, target: tile.target };
        k.try_for_each(top, k.min(k.add(top, 2), height), 1, |y| {
            k.try_for_each(left, k.min(k.add(left, 2), breadth), 1, |x| {
                let pixel = k.offset(pixels, k.mul(k.mul_add(k.sub(y, top), 2, k.sub(x, left)), width));
                let end = k.min(k.add(start, width), columns);
                for_each_vector(k, tile.lanes, k.mul(panel, tile.vectors), end, columns, |column, lanes| {
                    let mut at = self.corner(patch, column);
                    (at[self.places[0]], at[self.places[1]]) = (k.new_index(y, height), k.new_index(x, breadth));
                    epilogue.store(k, &at, k.load(pixel, k.sub(column, start), lanes.count, None), lanes)
                })
            })
        })
    }
}
