//! The innermost loops of a contraction: a few rows times one panel of columns, summed in registers.

use irc_dialects::ir::ElementType::{self, F32, F64};
use irc_dialects::shape::Dim;

use super::dot::Dot;
use crate::lower::cpu::blocks::Blocks;
use crate::lower::cpu::vectors::{even_part, is_multiple};
use crate::lower::kernel::{KernelBuilder, Pointer, Turns, Val};
use crate::lower::{Cpu, Target};

/// Steps along the depth in one turn of the loop.
const UNROLL: usize = 4;
/// A run of the depth up to this length, such as a row of a filter, has no loop.
const SHORT_RUN: i64 = 7;
/// Of a deep sum. A multiple of [`UNROLL`].
pub const STEPS_IN_A_BLOCK: usize = 1024;

/// The largest block of results that is held in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub vectors: usize,
    pub lanes: usize,
    /// The type of the sums.
    pub sum: ElementType,
    pub target: Target,
}

/// How one row of the left operand lies in memory.
#[derive(Clone)]
pub struct Depth {
    /// Major first, and at least one. The last counts steps of the micro-kernel.
    runs: Vec<DepthRun>,
    pub dot: Dot,
    /// The elements of the last run, whose last step may reach beyond them.
    pub last_run: Dim,
}

/// Summed factors that step through memory evenly.
#[derive(Clone, Copy)]
struct DepthRun {
    size: Dim,
    stride: Dim,
}

/// Memory to fetch while a tile is computed: one line a turn, `step` elements apart.
#[derive(Clone, Copy)]
pub struct Ahead {
    start: Pointer,
    step: Val,
}

/// Where a tile's operands and results are.
pub struct Product<'a> {
    pub depth: &'a Depth,
    /// A packed panel: [`Tile::width`] columns for each step of the depth.
    pub panel: Pointer,
    pub ahead: Option<Ahead>,
    pub sums: Pointer,
    pub sums_stride: Dim,
    /// Whether the sums are added to what is there. The depth must then be one block.
    pub adds: bool,
}

/// Rows cut into strips of nearly one height, so that none is wasted and no strip is left with too few sums.
#[derive(Clone, Copy)]
pub struct Strips {
    pub count: Val,
    least_height: Val,
    /// So many strips, the first ones, have a row more.
    taller: Val,
}

/// The rows of one strip.
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: Val,
    pub count: Val,
}

impl Strips {
    pub fn new(k: &KernelBuilder, tile: Tile, rows: Val) -> Strips {
        let count = k.div_index(k.add(rows, tile.rows - 1), tile.rows);
        let least_height = k.div_index(rows, count);
        Strips { count, least_height, taller: k.sub(rows, k.mul(least_height, count)) }
    }

    pub fn rows(self, k: &KernelBuilder, strip: Val) -> Rows {
        if k.as_integer(self.taller) == Some(0) {
            return Rows { first: k.mul(strip, self.least_height), count: self.least_height };
        }
        let count = k.select(k.less(strip, self.taller), k.add(self.least_height, 1), self.least_height);
        Rows { first: k.mul_add(strip, self.least_height, k.min(strip, self.taller)), count }
    }

    fn heights(self, k: &KernelBuilder, tile: Tile) -> Vec<usize> {
        match k.as_integer(self.least_height).zip(k.as_integer(self.taller)) {
            Some((least, taller)) => (least.max(1) as usize..=(least + taller.min(1)).max(1) as usize).rev().collect(),
            None => (1..=tile.rows).rev().collect(),
        }
    }
}

impl Ahead {
    /// The part of a later panel that is fetched during the `turn`th of so many tiles.
    pub fn new(k: &KernelBuilder, panel: Pointer, tile: Tile, [turn, turns]: [Val; 2], depth: &Depth) -> Ahead {
        let step = k.div_index(k.add(turns, UNROLL * tile.width() - 1), turns);
        Ahead { start: k.offset(panel, k.mul(turn, k.mul(step, depth.extent().floor_div(UNROLL)))), step }
    }

    /// What is left to fetch after so many steps of the depth.
    fn after(self, k: &KernelBuilder, steps: Val) -> Ahead {
        Ahead { start: k.offset(self.start, k.mul(k.div_index(steps, UNROLL), self.step)), ..self }
    }
}

impl Depth {
    /// From the size and the stride of each factor. Joins neighbours that step through memory as one.
    pub fn new(factors: impl IntoIterator<Item = (Dim, Dim)>) -> Depth {
        let mut joined = vec![DepthRun { size: Dim::ONE, stride: Dim::ONE }];
        for (size, stride) in factors {
            match joined.last_mut() {
                Some(last) if last.size == Dim::ONE || last.stride == size * stride => {
                    *last = DepthRun { size: last.size * size, stride };
                }
                _ => joined.push(DepthRun { size, stride }),
            }
        }
        Depth { last_run: joined[joined.len() - 1].size, runs: joined, dot: Dot::Plain(F32) }
    }

    /// For another micro-kernel, if the elements of its steps lie side by side.
    pub fn stepped_by(mut self, dot: Dot) -> Option<Depth> {
        let last = self.runs.last_mut().filter(|last| dot.depth() == 1 || last.stride == Dim::ONE)?;
        *last = DepthRun { size: last.size.ceil_div(dot.depth()), stride: last.stride * dot.depth() };
        Some(Depth { dot, ..self })
    }

    /// The same elements of a row, one at a time.
    pub fn unpacked(&self) -> Depth {
        Depth::contiguous(self.extent() * self.dot.depth())
    }

    pub fn has_whole_steps(&self) -> bool {
        is_multiple(self.last_run, self.dot.depth())
    }

    /// The elements of a panel from one step to the next.
    pub fn panel_step(&self, tile: Tile) -> usize {
        self.dot.lines() * tile.width()
    }

    pub fn contiguous(size: Dim) -> Depth {
        Depth::new([(size, Dim::ONE)])
    }

    pub fn extent(&self) -> Dim {
        self.runs.iter().map(|run| run.size).product()
    }

    pub fn major(&self) -> Dim {
        self.runs[0].size
    }

    /// One of so many nearly equal slabs of the major factor, with where it starts in a row and along the depth.
    pub fn slab(&self, k: &KernelBuilder, slab: Val, slabs: Val) -> (Depth, [Val; 2]) {
        let DepthRun { size, stride } = self.runs[0];
        let unit = if self.runs.len() == 1 && is_multiple(size, UNROLL) { UNROLL } else { 1 };
        let units = size.floor_div(unit);
        let [first, end] = even_part(k, units, slab, slabs);
        let mut depth = self.clone();
        depth.runs[0].size = k.new_index(k.sub(end, first), units + 1) * unit;
        let minor: Dim = self.runs[1..].iter().map(|run| run.size).product();
        (depth, [stride, minor].map(|step| k.mul(first, step * unit)))
    }
}

impl Tile {
    pub fn choose(target: Target, columns: Dim) -> Tile {
        Tile::summing(F32, target, columns)
    }

    /// The tile that wastes least on `columns`, given how near each comes to the processor's peak.
    pub fn summing(sum: ElementType, target: Target, columns: Dim) -> Tile {
        let candidates: &[(usize, usize, f64)] = match target.cpu {
            Cpu::Avx512 | Cpu::Avx512Vnni | Cpu::Avx512Bf16 => &[(6, 4, 1.0), (8, 3, 0.99), (8, 2, 0.95), (8, 1, 0.7)],
            Cpu::Avx2 => &[(6, 2, 1.0), (8, 1, 0.7)],
            Cpu::Portable => &[(4, 2, 1.0), (6, 1, 0.7)],
        };
        let lanes = target.lanes() * F32.bytes() / sum.bytes();
        let speed = |&&(_, vectors, peak): &&(usize, usize, f64)| match columns.as_constant() {
            Some(columns) => peak / (columns as usize).next_multiple_of(vectors * lanes) as f64,
            None => peak,
        };
        let &(rows, vectors, _) =
            candidates.iter().max_by(|a, b| speed(a).total_cmp(&speed(b))).expect("there are some");
        Tile { rows, vectors, lanes, sum, target }
    }

    pub fn width(self) -> usize {
        self.vectors * self.lanes
    }

    /// Room for one tile's sums.
    pub fn sums(self, k: &KernelBuilder) -> Pointer {
        k.stack(self.sum, self.rows * self.width())
    }

    /// Writes the sums of one of the strips. `left` gives the start of a row.
    pub fn multiply(
        self,
        k: &KernelBuilder,
        strips: Strips,
        rows: Rows,
        left: impl Fn(Val) -> Pointer,
        product: &Product,
    ) {
        let heights = strips.heights(k, self);
        // A strip reads only its own rows, so the addresses of those beyond may be anything.
        let starts: Vec<Pointer> = (0..heights[0]).map(|row| left(k.add(rows.first, row))).collect();
        let sizes: Vec<Dim> = product.depth.runs.iter().map(|run| run.size).collect();
        let lengths: Vec<Val> = sizes.iter().map(|&size| k.dim(size)).collect();
        let steps_in_a_block = STEPS_IN_A_BLOCK / product.depth.dot.depth();
        let Some(blocks) = Blocks::new(&sizes, 1, steps_in_a_block).filter(|_| self.sum == F32) else {
            return self.call(k, &heights, rows, &starts, &lengths, product);
        };
        let ranges: Vec<[Val; 2]> = lengths.iter().map(|&length| [k.index(0), length]).collect();
        let has_several = k.less(steps_in_a_block, product.depth.extent());
        let totals = k.stack(F64, self.rows * self.width());
        blocks.fold(k, &ranges, &[], |block, _| {
            let (mut in_row, mut in_depth) = (k.index(0), k.index(0));
            for (&[first, _], run) in block.iter().zip(&product.depth.runs) {
                in_row = k.mul_add(first, run.stride, in_row);
                in_depth = k.mul_add(in_depth, run.size, first);
            }
            let starts: Vec<Pointer> = starts.iter().map(|&start| k.offset(start, in_row)).collect();
            let lengths: Vec<Val> = block.iter().map(|&[first, end]| k.sub(end, first)).collect();
            let panel = k.offset(product.panel, k.mul(in_depth, product.depth.panel_step(self)));
            let ahead = product.ahead.map(|ahead| ahead.after(k, in_depth));
            self.call(k, &heights, rows, &starts, &lengths, &Product { panel, ahead, ..*product });
            k.when(has_several, || self.add_to_totals(k, totals, rows, k.equal(in_depth, 0), product));
            Vec::new()
        });
    }

    /// Turns the sums over a part of the depth into those over all parts so far, which `totals` keeps in `f64`.
    pub fn add_to_totals(self, k: &KernelBuilder, totals: Pointer, rows: Rows, is_first: Val, product: &Product) {
        k.for_each(0, rows.count, 1, |row| {
            let sums = k.offset(product.sums, k.mul(row, product.sums_stride));
            let totals = k.offset(totals, k.mul(row, self.width()));
            k.for_each(0, self.width(), self.lanes, |at| {
                let before = k.select(is_first, 0.0, k.load(totals, at, self.lanes, None));
                let total = k.add(before, k.cast(k.load(sums, at, self.lanes, None), F64));
                k.store(totals, at, total, None);
                k.store(sums, at, k.cast(total, F32), None);
            });
        });
    }

    /// Calls the routine that sums so much of each run of the depth, for rows that begin at `starts`.
    fn call(
        self,
        k: &KernelBuilder,
        heights: &[usize],
        rows: Rows,
        starts: &[Pointer],
        lengths: &[Val],
        product: &Product,
    ) {
        let Ahead { start, step } = product.ahead.unwrap_or(Ahead { start: product.panel, step: k.index(0) });
        let pointers = [&[product.panel, product.sums, start], starts].concat();
        let mut values = vec![rows.count, step, k.dim(product.sums_stride)];
        values.extend(product.depth.runs.iter().zip(lengths).flat_map(|(run, &length)| [length, k.dim(run.stride)]));

        let &DepthRun { size: run, stride } = product.depth.runs.last().expect("a depth has a factor");
        let dot = product.depth.dot;
        let (unroll, short_run) = if dot.lines() == 1 { (UNROLL, SHORT_RUN) } else { (1, 0) };
        k.call_routine(&pointers, &values, |k, pointers, values| {
            let (&[panel, sums, ahead_start], starts) = pointers.split_first_chunk().expect("as they were passed");
            let (&[row_count, ahead_step, sums_stride], runs) =
                values.split_first_chunk().expect("as they were passed");
            let mut levels: Vec<[Val; 2]> = runs.as_chunks().0.to_vec();
            let [length, step] = levels.pop().expect("a depth has a factor");
            let mut summing = Summing {
                k,
                tile: self,
                dot,
                unroll,
                rows: &[],
                panel,
                ahead: Ahead { start: ahead_start, step: ahead_step },
                run: run.as_constant().filter(|&run| run <= short_run).map_or(length, |run| k.index(run)),
                stride: if stride == dot.depth().into() { k.index(dot.depth() as i64) } else { step },
                adds: product.adds,
                has_rest: !is_multiple(run, unroll),
            };
            for &height in heights {
                summing.rows = &starts[..height];
                let is_chosen = if heights.len() == 1 { k.equal(0, 0) } else { k.equal(row_count, height) };
                k.when(is_chosen, || summing.store(&levels, sums, sums_stride));
            }
        });
    }
}

/// The code for a tile of one height.
struct Summing<'a> {
    k: &'a KernelBuilder,
    tile: Tile,
    dot: Dot,
    /// Steps in one turn of the loop.
    unroll: usize,
    rows: &'a [Pointer],
    panel: Pointer,
    ahead: Ahead,
    /// The length of the innermost summed factor, and its stride in the rows.
    run: Val,
    stride: Val,
    has_rest: bool,
    adds: bool,
}

impl Summing<'_> {
    /// A low tile has too few sums to keep the processor busy, so it has several sets of them.
    fn sets(&self) -> usize {
        1 << (self.tile.rows / self.rows.len()).min(self.unroll).ilog2()
    }

    /// `outer` has the size and the stride of the other summed factors.
    fn store(&self, outer: &[[Val; 2]], to: Pointer, to_stride: Val) {
        let (k, Tile { vectors, lanes, .. }) = (self.k, self.tile);
        let set = self.rows.len() * vectors;
        let zeros = vec![k.splat(k.float(0.0, self.tile.sum), lanes); self.sets() * set];
        let loops: Vec<Turns> = outer.iter().map(|&[size, _]| k.turns(0, size, 1)).collect();
        let sums = k.fold_nest(&loops, &zeros, |indices, sums| {
            let (mut number, mut offset) = (k.index(0), k.index(0));
            for (&index, &[size, stride]) in indices.iter().zip(outer) {
                number = k.mul_add(number, size, index);
                offset = k.mul_add(index, stride, offset);
            }
            self.sum_run(number, offset, sums.to_vec())
        });
        for at in 0..set {
            let sum = sums[at..].iter().step_by(set).copied().reduce(|a, b| k.add(a, b)).expect("there is a set");
            let place = k.offset(to, k.mul_add(to_stride, at / vectors, at % vectors * lanes));
            k.store(place, 0, if self.adds { k.add(k.load(place, 0, lanes, None), sum) } else { sum }, None);
        }
    }

    /// Adds the run with this number, which starts `offset` into each row.
    fn sum_run(&self, number: Val, offset: Val, mut sums: Vec<Val>) -> Vec<Val> {
        let (k, unroll, width) = (self.k, self.unroll, self.dot.lines() * self.tile.width());
        let rows: Vec<Pointer> = self.rows.iter().map(|&row| k.offset(row, offset)).collect();
        let panel = k.offset(self.panel, k.mul(number, k.mul(self.run, width)));
        // `panel` has been moved on to `base` already.
        let step = |sums: &mut [Val], part: usize, panel: Pointer, base: Val, shift: Val| {
            let moved = |&row: &Pointer| k.offset(k.offset(row, k.mul(base, self.stride)), k.mul(shift, self.stride));
            let (rows, set) = (rows.iter().map(moved).collect::<Vec<_>>(), rows.len() * self.tile.vectors);
            let sums = &mut sums[part % self.sets() * set..][..set];
            self.dot.step(k, &rows, k.offset(panel, k.mul(shift, width)), self.tile.lanes, sums);
            // The sums leave no register for the next step's operands.
            k.keep_order();
        };
        if let Some(run) = k.as_integer(self.run) {
            (0..run).for_each(|at| step(&mut sums, at as usize, panel, k.index(0), k.index(at)));
            return sums;
        }
        let turns = k.div_index(self.run, unroll);
        // A single row is bound by memory, which delivers several distant streams faster than one.
        let (advance, apart) = if rows.len() == 1 { (1, turns) } else { (unroll, k.index(1)) };
        let ahead = k.offset(self.ahead.start, k.mul(k.mul(number, turns), self.ahead.step));
        // The loop carries its pointers, since LLVM is not asked to reduce the strength of their products.
        sums.extend([panel.address(), ahead.address()]);
        let mut sums = k.fold(0, k.mul(turns, advance), advance, &sums, |base, carried| {
            let (sums, &[here, later]) = carried.split_last_chunk().expect("two pointers are carried");
            let (mut sums, here, later) = (sums.to_vec(), panel.moved_to(here), ahead.moved_to(later));
            (0..unroll).for_each(|part| step(&mut sums, part, here, base, k.mul(apart, part)));
            if rows.len() > 1 && unroll > 1 {
                k.prefetch(later, 0, false);
            }
            sums.extend([k.offset(here, advance * width), k.offset(later, self.ahead.step)].map(Pointer::address));
            sums
        });
        sums.truncate(sums.len() - 2);
        if !self.has_rest {
            return sums;
        }
        k.fold(k.mul(turns, unroll), self.run, 1, &sums, |at, sums| {
            let mut sums = sums.to_vec();
            step(&mut sums, 0, k.offset(panel, k.mul(at, width)), at, k.index(0));
            sums
        })
    }
}
