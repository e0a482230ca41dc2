//! Convolutions in which each channel has a filter of its own.
//!
//! They have no columns to tile, so the channels lie along the vectors. Both operands are written out with the channels
//! last: the padded input in every run, and the filter once if it is a weight.

use indexmap::IndexMap;
use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;

use super::epilogue::Epilogue;
use super::left::is_window;
use super::staging::Staging;
use super::tile::STEPS_IN_A_BLOCK;
use crate::fusion::Group;
use crate::fusion::index::{digits, placed_at, stride, typical};
use crate::lower::Target;
use crate::lower::cpu::blocks::Blocks;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::elements::Lanes;
use crate::lower::kernel::{KernelBuilder, Pointer, Turns, Val};
use crate::lower::launch::Launch;

const PLACES_ACROSS_LINES: usize = 8;
const SHORTEST_LINE: i64 = 7;
const LONGEST_UNROLLED_ROW: i64 = 7;
const LEAST_CHANNELS: i64 = 4;

pub struct Depthwise<'a> {
    group: &'a Group<'a>,
    /// Its batch is the channels.
    pub form: Form<'a>,
    image: Staging,
    filter: Staging,
}

impl<'a> Depthwise<'a> {
    pub fn find(group: &'a Group<'a>) -> Option<Depthwise<'a>> {
        let [node] = group.contractions().collect::<Vec<_>>()[..] else { return None };
        [1, 0].into_iter().find_map(|right| {
            let form = Form::new(group, node, right);
            let ([channel], []) = (&form.batch[..], &form.columns[..]) else { return None };
            let windows = form.left_element().sources(group).find(|view| is_window(group, view.value))?;
            let image = Staging::under_windows(group, &form, &windows, &form.batch)?;
            let filter = Staging::whole(group, &form, &form.right_element(), &form.batch);
            let fits = |staging: &Staging| {
                stride(staging.offset(), *channel) == Some(Dim::ONE) && staging.strides(&form.depth).is_some()
            };
            let pays = typical(form.extent(&form.batch)) >= LEAST_CHANNELS && fits(&image) && fits(&filter);
            pays.then_some(Depthwise { group, form, image, filter })
        })
    }

    pub fn lower(&self, target: Target) -> Result<Launch> {
        let (Depthwise { group, form, .. }, mut launch) = (self, Launch::default());
        let (element, lines) = (form.sum_type(), Lines::of(self, target));
        // The places past the end of the last line are summed too, and then dropped.
        let overhang = lines.stride.map_or(Dim::ZERO, |stride| stride * lines.places);
        let image = self.image.add_phase_with_slack(group, element, overhang, target, &mut launch)?;
        let filter = self.filter.add_phase(group, element, target, &mut launch)?;
        let (channels, count) = (form.extent(&form.batch), target.lanes());
        let sizes = [lines.count, lines.length.ceil_div(lines.places)];

        let k = KernelBuilder::new(target.capabilities());
        let start = |staging: &Staging, buffer, row| {
            let positions = form.positions(Coordinates { row, ..Coordinates::ORIGIN });
            k.offset(k.buffer(buffer, element), placed_at(staging.offset(), &positions))
        };
        k.for_each_task(sizes.iter().product(), |task| {
            let at = digits(task, &sizes);
            let block = Block { lines, line: at[0], first: k.dim(at[1] * lines.places), target };
            // Without a stride, places past the last repeat it.
            let window =
                |number| start(&self.image, image, block.row(&k, k.min(k.add(block.first, number), lines.length - 1)));
            let windows: Vec<Pointer> =
                (0..if lines.stride.is_some() { 1 } else { lines.places }).map(window).collect();
            let taps = start(&self.filter, filter, Dim::ZERO);
            for_each_vector(&k, count, k.index(0), k.dim(channels), channels, |channel, lanes| {
                let sums = self.sum(&k, lines, &windows, taps, k.dim(channel), lanes);
                match self.is_stored_along_lines(lines) {
                    true => self.finish_by_channels(&k, block, &sums, channel),
                    false => self.finish_by_places(&k, block, &sums, channel, lanes),
                }
            })
        })?;
        let work = form.extent(&form.rows) * channels * form.extent(&form.depth);
        launch.phases.push(k.finish(sizes.iter().product(), work));
        Ok(launch)
    }

    /// One vector of channels for each place of a block.
    fn sum(
        &self,
        k: &KernelBuilder,
        lines: Lines,
        windows: &[Pointer],
        taps: Pointer,
        channel: Val,
        lanes: Lanes,
    ) -> Vec<Val> {
        let (depth, Lanes { count, mask, .. }) = (&self.form.depth, lanes);
        let zeros = vec![k.splat(k.float(0.0, self.form.sum_type()), count); lines.places];
        let [in_image, in_filter] =
            [&self.image, &self.filter].map(|it| it.strides(depth).expect("`find` has seen them"));
        // A row of the filter is unrolled, so that neighbouring places share what they load.
        let mut sizes = self.form.sizes(depth);
        let row = sizes.last().and_then(|size| size.as_constant()).filter(|&size| size <= LONGEST_UNROLLED_ROW);
        let (width, steps) = match row.filter(|_| lines.stride.is_some()) {
            Some(width) => (width, [&in_image, &in_filter].map(|strides| strides[sizes.len() - 1])),
            None => (1, [Dim::ZERO; 2]),
        };
        if width > 1 {
            sizes.pop();
        }
        let mut users: IndexMap<(usize, Dim), Vec<(usize, usize)>> = IndexMap::new();
        for (place, tap) in (0..lines.places).flat_map(|place| (0..width as usize).map(move |tap| (place, tap))) {
            let read = lines.stride.map_or((place, Dim::ZERO), |stride| (0, stride * place + steps[0] * tap));
            users.entry(read).or_default().push((place, tap));
        }
        let sum_block = |ranges: &[[Val; 2]]| {
            let loops: Vec<Turns> = ranges.iter().map(|&[first, end]| k.turns(first, end, 1)).collect();
            k.fold_nest(&loops, &zeros, |indices, sums| {
                let [in_image, in_filter] = [&in_image, &in_filter].map(|strides| {
                    indices
                        .iter()
                        .zip(strides)
                        .fold(channel, |offset, (&index, &stride)| k.mul_add(index, stride, offset))
                });
                let tap = |number| k.load(k.offset(taps, in_filter), steps[1] * number, count, mask);
                let (taps, mut sums): (Vec<Val>, _) = ((0..width).map(tap).collect(), sums.to_vec());
                for (&(window, offset), users) in &users {
                    let pixel = k.load(k.offset(windows[window], in_image), offset, count, mask);
                    users.iter().for_each(|&(place, tap)| sums[place] = k.mul_add(pixel, taps[tap], sums[place]));
                }
                sums
            })
        };
        let ranges: Vec<[Val; 2]> = sizes.iter().map(|&size| [k.index(0), k.dim(size)]).collect();
        // The gradient of a filter sums over whole images.
        let Some(blocks) = Blocks::new(&sizes, 1, STEPS_IN_A_BLOCK) else { return sum_block(&ranges) };
        blocks.fold(k, &ranges, &zeros, |block, before| {
            before.iter().zip(sum_block(block)).map(|(&before, fresh)| k.add(before, fresh)).collect()
        })
    }

    /// Whether the results keep the program's order of dims, in which the places of a line are neighbours.
    fn is_stored_along_lines(&self, lines: Lines) -> bool {
        let (group, shape) = (self.group, &self.form.node.description.ty.shape);
        let is_plain =
            |output: &Value| !group.minor_dims.contains_key(output) && group.function.ty(*output).shape == *shape;
        let last = self.form.node.description.result.last().and_then(|dim| dim.factors().last().copied());
        lines.stride.is_some() && last.as_ref() == self.form.rows.last() && group.outputs.iter().all(is_plain)
    }

    fn finish_by_places(
        &self,
        k: &KernelBuilder,
        block: Block,
        sums: &[Val],
        channel: Dim,
        lanes: Lanes,
    ) -> Result<()> {
        let kept = self.spilled(k, sums);
        let epilogue = Epilogue { group: self.group, product: self.form.node, target: block.target };
        k.try_for_each(0, block.places(k), 1, |place| {
            let point =
                Coordinates { batch: channel, row: block.row(k, k.add(block.first, place)), ..Coordinates::ORIGIN };
            let sum = k.load(kept, k.mul(place, lanes.count), lanes.count, None);
            epilogue.store(k, &self.form.positions(point), sum, lanes)
        })
    }

    /// Transposes the sums, so that each vector holds the places of one channel.
    fn finish_by_channels(&self, k: &KernelBuilder, block: Block, sums: &[Val], channel: Dim) -> Result<()> {
        let (form, count, first) = (&self.form, sums[0].lanes(), k.dim(channel));
        let square: Vec<Val> = sums.iter().copied().cycle().take(count).collect();
        let (kept, channels) = (self.spilled(k, &k.transpose(&square)), form.extent(&form.batch));
        let along = k.new_index(k.index(0), count.into());
        let lanes = Lanes { along, count, mask: Some(k.first_lanes(block.places(k), count)) };
        let epilogue = Epilogue { group: self.group, product: self.form.node, target: block.target };
        k.try_for_each(0, k.min(k.sub(channels, first), count), 1, |number| {
            let batch = k.new_index(k.add(first, number), channels);
            let mut positions =
                form.positions(Coordinates { batch, row: block.line * block.lines.length, ..Coordinates::ORIGIN });
            positions[form.rows[form.rows.len() - 1]] = k.new_index(block.first, block.lines.length) + along;
            epilogue.store(k, &positions, k.load(kept, k.mul(number, count), count, None), lanes)
        })
    }

    /// Vectors on the stack, where a loop can go through them.
    fn spilled(&self, k: &KernelBuilder, vectors: &[Val]) -> Pointer {
        let count = vectors[0].lanes();
        let kept = k.stack(self.form.sum_type(), vectors.len() * count);
        vectors.iter().enumerate().for_each(|(number, &vector)| k.store(kept, number * count, vector, None));
        kept
    }
}

/// The places of the result, as lines that are cut into blocks. A block shares each load of the filter.
#[derive(Clone, Copy)]
struct Lines {
    count: Dim,
    length: Dim,
    /// In a block.
    places: usize,
    /// In the image, from one place to the next. None if the image's lines are too short, and all are taken as one.
    stride: Option<Dim>,
}

impl Lines {
    fn of(Depthwise { form, image, .. }: &Depthwise, target: Target) -> Self {
        let (mut sizes, most) = (form.sizes(&form.rows), target.lanes());
        let length = sizes.pop().filter(|&length| typical(length) >= SHORTEST_LINE);
        let stride = form.rows.last().and_then(|&last| image.strides(&[last])).map(|strides| strides[0]);
        let Some((length, stride)) = length.zip(stride.filter(|stride| stride.is_non_negative())) else {
            return Self {
                count: Dim::ONE,
                length: form.extent(&form.rows),
                places: PLACES_ACROSS_LINES,
                stride: None,
            };
        };
        let even = |length: i64| (length as usize).div_ceil((length as usize).div_ceil(most));
        Self {
            count: sizes.iter().product(),
            length,
            places: length.as_constant().map_or(most, even),
            stride: Some(stride),
        }
    }
}

#[derive(Clone, Copy)]
struct Block {
    lines: Lines,
    line: Dim,
    /// Its first place in the line.
    first: Val,
    target: Target,
}

impl Block {
    /// How many of its places are inside the line.
    fn places(self, k: &KernelBuilder) -> Val {
        k.min(k.sub(self.lines.length, self.first), self.lines.places)
    }

    fn row(self, k: &KernelBuilder, place: Val) -> Dim {
        self.line * self.lines.length + k.new_index(place, self.lines.length)
    }
}
