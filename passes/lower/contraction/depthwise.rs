//! Convolutions in which each channel has a filter of its own.
//!
//! They have no columns to tile, so the channels lie along the vectors. Both operands are written out with the channels
//! last: the padded input in every run, and the filter once if it is a weight.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::left::is_window;
use super::staging::Staging;
use super::trace::Element;
use super::vectors::for_each_vector;
use crate::fusion::Group;
use crate::fusion::index::{placed_at, stride, typical};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::launch::Launch;
use crate::lower::loops::Evaluator;

/// The places in the image that share each load of the filter.
const PLACES: usize = 8;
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
            let at = form.placeholders();
            let left = Element { value: form.left_value(), index: form.left_index(&at) };
            let windows = left.sources(group).find(|view| is_window(group, view.value))?;
            let image = Staging::under_windows(group, &form, &windows, &form.batch)?;
            let filter = Element { value: form.right_value(), index: form.right_index(&at) };
            let filter = Staging::whole(group, &form, &filter, &form.batch);
            let fits = |staging: &Staging| {
                stride(staging.offset(), *channel) == Some(Dim::ONE) && staging.strides(&form.depth).is_some()
            };
            let pays = typical(form.extent(&form.batch)) >= LEAST_CHANNELS && fits(&image) && fits(&filter);
            pays.then_some(Depthwise { group, form, image, filter })
        })
    }

    pub fn lower(&self, target: Target) -> Result<Launch> {
        let (Depthwise { group, form, .. }, mut launch) = (self, Launch::default());
        let [image, filter] = [&self.image, &self.filter].map(|staging| staging.add_phase(group, target, &mut launch));
        let (image, filter) = (image?, filter?);
        let (places, channels, count) = (form.extent(&form.rows), form.extent(&form.batch), target.lanes());
        let tasks = places.ceil_div(PLACES);

        let k = Builder::new(target);
        let start = |staging: &Staging, buffer, row| {
            let positions = form.positions(Point { row, ..Point::ORIGIN });
            k.offset(k.buffer(buffer, F32), placed_at(staging.offset(), &positions))
        };
        let (begin, end) = k.task_range();
        let first = k.mul(k.begin_for(begin, end, 1, &[]).index, PLACES);
        // Places past the last repeat it.
        let place = |number| start(&self.image, image, k.new_index(k.min(k.add(first, number), places - 1), places));
        let (windows, taps): (Vec<Pointer>, _) =
            ((0..PLACES).map(place).collect(), start(&self.filter, filter, Dim::ZERO));
        let sums = k.stack(F32, PLACES * count);
        for_each_vector(&k, count, k.index(0), k.dim(channels), channels, |channel, lanes| {
            for (number, sum) in self.sum(&k, &windows, taps, k.dim(channel), lanes.mask).into_iter().enumerate() {
                k.store(sums, number * count, sum, None);
            }
            let line = k.begin_for(0, k.min(k.sub(places, first), PLACES), 1, &[]).index;
            let point = Point { batch: channel, row: k.new_index(k.add(first, line), places), ..Point::ORIGIN };
            let mut evaluator = Evaluator::new(&k, group);
            let sum = k.load(sums, k.mul(line, count), count, None);
            evaluator.provide(form.node.result, k.cast(sum, form.node.description.ty.element));
            evaluator.store_results(form.node.result, &form.result_index(&form.positions(point)), lanes)?;
            k.end_for(&[]);
            Ok(())
        })?;
        k.end_for(&[]);
        launch.phases.push(k.finish(tasks, places * channels * form.extent(&form.depth)));
        Ok(launch)
    }

    /// One vector of channels for each window.
    fn sum(&self, k: &Builder, windows: &[Pointer], taps: Pointer, channel: Val, mask: Option<Val>) -> Vec<Val> {
        let (depth, count) = (&self.form.depth, k.target.lanes());
        let strides = [&self.image, &self.filter].map(|staging| staging.strides(depth).expect("`find` has seen them"));
        let mut sums = vec![k.splat(k.float(0.0, F32), count); windows.len()];
        let mut offsets = [channel; 2];
        for (level, size) in self.form.sizes(depth).into_iter().enumerate() {
            let turn = k.begin_for(0, size, 1, &sums);
            offsets = [0, 1].map(|side| k.mul_add(turn.index, strides[side][level], offsets[side]));
            sums = turn.carried;
        }
        let tap = k.load(taps, offsets[1], count, mask);
        let add = |(&window, sum)| k.mul_add(k.load(window, offsets[0], count, mask), tap, sum);
        depth.iter().fold(windows.iter().zip(sums).map(add).collect(), |sums: Vec<Val>, _| k.end_for(&sums))
    }
}
