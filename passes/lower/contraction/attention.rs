//! Two contractions with work on whole rows between them, as one kernel that keeps a few rows of scores at a time.
//!
//! Rows are not cut into blocks of keys, so what the program does to a row happens exactly as it is written, to rows
//! that are fully masked too. Memory is linear in the number of keys.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::matmul::{epilogue, share};
use super::pack::Packing;
use super::tile::{Depth, Product, Rows, Strips, Tile};
use super::vectors::for_each_vector;
use crate::fusion::Group;
use crate::fusion::index::digits;
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer};
use crate::lower::launch::Phase;
use crate::lower::loops::{Evaluator, rewrite_row};

const QUERIES_IN_A_TASK: usize = 48;

/// Whether the rows and columns of the scores are the rows and the depth of the second product.
pub fn fits(scores: &Form, mix: &Form) -> bool {
    let variable = |id, axis| Dim::index(id, mix.extent(axis));
    let (batch, row, depth) = (variable(0, &mix.batch), variable(1, &mix.rows), variable(2, &mix.depth));
    let index = mix.left_index(&mix.positions(Point { batch, row, depth, column: Dim::ZERO }));
    index == scores.tiling() && index.last() == Some(&depth)
}

pub fn phase(group: &Group, scores: &Form, mix: &Form, target: Target) -> Result<Phase> {
    let (batches, queries) = (scores.extent(&scores.batch), scores.extent(&scores.rows));
    let (head, keys, width) = (scores.extent(&scores.depth), scores.extent(&scores.columns), mix.extent(&mix.columns));
    let (score_tile, mix_tile) = (Tile::choose(target, keys), Tile::choose(target, width));
    let (key_packing, value_packing) = (Packing::new(group, scores, score_tile), Packing::new(group, mix, mix_tile));
    let blocks = queries.ceil_div(QUERIES_IN_A_TASK);
    let block_rows = queries.min(QUERIES_IN_A_TASK);
    let tasks = batches * blocks;

    let k = Builder::new(target);
    let packed = |packing: &Packing| k.scratch(F32, packing.panels() * packing.panel_length());
    let (packed_keys, packed_values) = (packed(&key_packing), packed(&value_packing));
    let query_stride = head.ceil_div(target.lanes()) * target.lanes();
    let score_stride = key_packing.panels() * score_tile.width();
    let (query_rows, score_rows) =
        (k.scratch(F32, block_rows * query_stride), k.scratch(F32, block_rows * score_stride));

    let (begin, end) = k.task_range();
    let number = k.begin_for(begin, end, 1, &[]).index;
    let task = digits(k.new_index(number, tasks), &[batches, blocks]);
    let (batch, [first, last]) = (task[0], share(&k, k.dim(queries), task[1], blocks));
    let count = k.sub(last, first);

    k.begin_if(k.or(k.equal(number, begin), k.equal(task[1], 0)));
    for (packing, to, depth) in [(&key_packing, packed_keys, head), (&value_packing, packed_values, keys)] {
        let panel = k.begin_for(0, packing.panels(), 1, &[]).index;
        packing.pack(
            &k,
            batch,
            panel,
            [k.index(0), k.dim(depth)],
            k.offset(to, k.mul(panel, packing.panel_length())),
        )?;
        k.end_for(&[]);
    }
    k.end_if(&[]);

    let begin_lines = |rows: Pointer, stride: Dim| {
        let line = k.begin_for(0, count, 1, &[]).index;
        let row = k.new_index(k.add(first, line), queries);
        (Point { batch, row, ..Point::ORIGIN }, k.offset(rows, k.mul(line, stride)))
    };
    let (point, query) = begin_lines(query_rows, query_stride);
    for_each_vector(&k, target.lanes(), k.index(0), k.dim(head), head, |depth, lanes| {
        let index = scores.left_index(&scores.positions(Point { depth, ..point }));
        k.store(query, depth, Evaluator::new(&k, group).value(scores.left_value(), &index, lanes)?, None);
        Ok(())
    })?;
    k.end_for(&[]);

    let panel = k.begin_for(0, key_packing.panels(), 1, &[]).index;
    let strips = Strips::new(&k, score_tile, count);
    let rows = strips.rows(&k, k.begin_for(0, strips.count, 1, &[]).index);
    let product = Product {
        depth: &Depth::new([(head, Dim::ONE)]),
        panel: k.offset(packed_keys, k.mul(panel, key_packing.panel_length())),
        ahead: None,
        sums: k.offset(k.offset(score_rows, k.mul(panel, score_tile.width())), k.mul(rows.first, score_stride)),
        sums_stride: score_stride,
    };
    score_tile.multiply(&k, strips, rows, |row| k.offset(query_rows, k.mul(row, query_stride)), &product);
    k.end_for(&[]);
    k.end_for(&[]);

    let (point, row) = begin_lines(score_rows, score_stride);
    let index = scores.result_index(&scores.positions(point));
    rewrite_row(&k, group, &index[..index.len() - 1], row)?;
    k.end_for(&[]);

    let panel = k.begin_for(0, value_packing.panels(), 1, &[]).index;
    let strips = Strips::new(&k, mix_tile, count);
    let rows = strips.rows(&k, k.begin_for(0, strips.count, 1, &[]).index);
    let product = Product {
        depth: &Depth::new([(keys, Dim::ONE)]),
        panel: k.offset(packed_values, k.mul(panel, value_packing.panel_length())),
        ahead: None,
        sums: mix_tile.sums(&k),
        sums_stride: mix_tile.width().into(),
    };
    mix_tile.multiply(&k, strips, rows, |row| k.offset(score_rows, k.mul(row, score_stride)), &product);
    epilogue(
        &k,
        group,
        &[(mix, product.sums)],
        mix_tile,
        batch,
        Rows { first: k.add(first, rows.first), ..rows },
        panel,
    )?;
    k.end_for(&[]);
    k.end_for(&[]);

    k.end_for(&[]);
    Ok(k.finish(tasks, batches * queries * keys * (head + width)))
}
