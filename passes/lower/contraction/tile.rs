//! The innermost loops of a contraction: a few rows times one panel of columns, summed in registers.

use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::{Cpu, Target};

/// Steps along the depth in one turn of the loop.
const UNROLL: usize = 4;
/// A run of the depth up to this length, such as a row of a filter, has no loop.
const SHORT_RUN: i64 = 7;

/// The largest block of results that is held in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub vectors: usize,
    pub lanes: usize,
}

/// How one row of the left operand lies in memory: as size and stride of each summed factor, major first.
#[derive(Clone)]
pub struct Depth(Vec<(Dim, Dim)>);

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
    pub fn new(k: &Builder, tile: Tile, rows: Val) -> Strips {
        let count = k.div_index(k.add(rows, tile.rows - 1), tile.rows);
        let least_height = k.div_index(rows, count);
        Strips { count, least_height, taller: k.sub(rows, k.mul(least_height, count)) }
    }

    pub fn rows(self, k: &Builder, strip: Val) -> Rows {
        if k.as_integer(self.taller) == Some(0) {
            return Rows { first: k.mul(strip, self.least_height), count: self.least_height };
        }
        let count = k.select(k.less(strip, self.taller), k.add(self.least_height, 1), self.least_height);
        Rows { first: k.mul_add(strip, self.least_height, k.min(strip, self.taller)), count }
    }

    fn heights(self, k: &Builder, tile: Tile) -> Vec<usize> {
        match k.as_integer(self.least_height).zip(k.as_integer(self.taller)) {
            Some((least, taller)) => (least.max(1) as usize..=(least + taller.min(1)).max(1) as usize).rev().collect(),
            None => (1..=tile.rows).rev().collect(),
        }
    }
}

impl Ahead {
    /// The part of a later panel that is fetched during the `turn`th of so many tiles.
    pub fn new(k: &Builder, panel: Pointer, tile: Tile, [turn, turns]: [Val; 2], depth: &Depth) -> Ahead {
        let step = k.div_index(k.add(turns, UNROLL * tile.width() - 1), turns);
        Ahead { start: k.offset(panel, k.mul(turn, k.mul(step, depth.extent().floor_div(UNROLL)))), step }
    }
}

impl Depth {
    /// Joins neighbouring factors that step through memory as one.
    pub fn new(factors: impl IntoIterator<Item = (Dim, Dim)>) -> Depth {
        let mut joined = vec![(Dim::ONE, Dim::ONE)];
        for (size, stride) in factors {
            match joined.last_mut() {
                Some(last) if last.0 == Dim::ONE || last.1 == size * stride => *last = (last.0 * size, stride),
                _ => joined.push((size, stride)),
            }
        }
        Depth(joined)
    }

    pub fn extent(&self) -> Dim {
        self.0.iter().map(|factor| factor.0).product()
    }

    pub fn major(&self) -> Dim {
        self.0[0].0
    }

    /// One of so many nearly equal slabs of the major factor, with where it starts in a row and along the depth.
    pub fn slab(&self, k: &Builder, slab: Val, slabs: Val) -> (Depth, [Val; 2]) {
        let (size, stride) = self.0[0];
        let unit = if self.0.len() == 1 && size.modulo(UNROLL) == Dim::ZERO { UNROLL } else { 1 };
        let units = size.floor_div(unit);
        let [first, end] = [slab, k.add(slab, 1)].map(|slab| k.div_index(k.mul(slab, units), slabs));
        let mut depth = self.clone();
        depth.0[0].0 = k.new_index(k.sub(end, first), units + 1) * unit;
        let minor: Dim = self.0[1..].iter().map(|factor| factor.0).product();
        (depth, [stride, minor].map(|step| k.mul(first, step * unit)))
    }
}

impl Tile {
    /// The tile that wastes least on `columns`, given how near each comes to the processor's peak.
    pub fn choose(target: Target, columns: Dim) -> Tile {
        let candidates: &[(usize, usize, f64)] = match target.cpu {
            Cpu::Avx512 => &[(6, 4, 1.0), (8, 3, 0.99), (8, 2, 0.95), (8, 1, 0.7)],
            Cpu::Avx2 => &[(6, 2, 1.0), (8, 1, 0.7)],
            Cpu::Portable => &[(4, 2, 1.0), (6, 1, 0.7)],
        };
        let lanes = target.lanes();
        let speed = |&&(_, vectors, peak): &&(usize, usize, f64)| match columns.as_constant() {
            Some(columns) => peak / (columns as usize).next_multiple_of(vectors * lanes) as f64,
            None => peak,
        };
        let &(rows, vectors, _) =
            candidates.iter().max_by(|a, b| speed(a).total_cmp(&speed(b))).expect("there are some");
        Tile { rows, vectors, lanes }
    }

    pub fn width(self) -> usize {
        self.vectors * self.lanes
    }

    /// Room for one tile's sums.
    pub fn sums(self, k: &Builder) -> Pointer {
        k.stack(F32, self.rows * self.width())
    }

    /// Writes the sums of one of the strips. `left` gives the start of a row.
    pub fn multiply(self, k: &Builder, strips: Strips, rows: Rows, left: impl Fn(Val) -> Pointer, product: &Product) {
        let heights = strips.heights(k, self);
        let Ahead { start, step } = product.ahead.unwrap_or(Ahead { start: product.panel, step: k.index(0) });
        let mut pointers = vec![product.panel, product.sums, start];
        // A strip reads only its own rows, so the addresses of those beyond may be anything.
        pointers.extend((0..heights[0]).map(|row| left(k.add(rows.first, row))));
        let mut values = vec![rows.count, step, k.dim(product.sums_stride)];
        values.extend(product.depth.0.iter().flat_map(|&(size, stride)| [k.dim(size), k.dim(stride)]));

        let &(run, stride) = product.depth.0.last().expect("a depth has a factor");
        k.call_routine(&pointers, &values, |k, pointers, values| {
            let mut levels: Vec<[Val; 2]> = values[3..].as_chunks().0.to_vec();
            let [length, step] = levels.pop().expect("a depth has a factor");
            let mut summing = Summing {
                k,
                tile: self,
                rows: &[],
                panel: pointers[0],
                ahead: Ahead { start: pointers[2], step: values[1] },
                run: run.as_constant().filter(|&run| run <= SHORT_RUN).map_or(length, |run| k.index(run)),
                stride: if stride == Dim::ONE { k.index(1) } else { step },
                has_rest: run.modulo(UNROLL) != Dim::ZERO,
            };
            for &height in &heights {
                summing.rows = &pointers[3..3 + height];
                let is_chosen = if heights.len() == 1 { k.equal(0, 0) } else { k.equal(values[0], height) };
                k.when(is_chosen, || summing.store(&levels, pointers[1], values[2]));
            }
        });
    }
}

/// The code for a tile of one height.
struct Summing<'a> {
    k: &'a Builder,
    tile: Tile,
    rows: &'a [Pointer],
    panel: Pointer,
    ahead: Ahead,
    /// The length of the innermost summed factor, and its stride in the rows.
    run: Val,
    stride: Val,
    has_rest: bool,
}

impl Summing<'_> {
    /// A low tile has too few sums to keep the processor busy, so it has several sets of them.
    fn sets(&self) -> usize {
        1 << (self.tile.rows / self.rows.len()).min(UNROLL).ilog2()
    }

    /// `outer` has the size and the stride of the other summed factors.
    fn store(&self, outer: &[[Val; 2]], to: Pointer, to_stride: Val) {
        let (k, Tile { vectors, lanes, .. }) = (self.k, self.tile);
        let set = self.rows.len() * vectors;
        let mut sums = vec![k.splat(k.float(0.0, F32), lanes); self.sets() * set];
        let (mut number, mut offset) = (k.index(0), k.index(0));
        for &[size, stride] in outer {
            let turn = k.begin_for(0, size, 1, &sums);
            (number, offset, sums) =
                (k.mul_add(number, size, turn.index), k.mul_add(turn.index, stride, offset), turn.carried);
        }
        let sums = outer.iter().fold(self.sum_run(number, offset, sums), |sums, _| k.end_for(&sums));
        for at in 0..set {
            let sum = sums[at..].iter().step_by(set).copied().reduce(|a, b| k.add(a, b)).expect("there is a set");
            k.store(to, k.mul_add(to_stride, at / vectors, at % vectors * lanes), sum, None);
        }
    }

    /// Adds the run with this number, which starts `offset` into each row.
    fn sum_run(&self, number: Val, offset: Val, mut sums: Vec<Val>) -> Vec<Val> {
        let (k, Tile { vectors, lanes, .. }, width) = (self.k, self.tile, self.tile.width());
        let rows: Vec<Pointer> = self.rows.iter().map(|&row| k.offset(row, offset)).collect();
        let panel = k.offset(self.panel, k.mul(number, k.mul(self.run, width)));
        // `panel` has been moved on to `base` already.
        let step = |sums: &mut [Val], part: usize, panel: Pointer, base: Val, shift: Val| {
            let columns = k.offset(panel, k.mul(shift, width));
            let columns: Vec<Val> = (0..vectors).map(|vector| k.load(columns, vector * lanes, lanes, None)).collect();
            for (&row, sums) in rows.iter().zip(sums.chunks_mut(vectors).skip(part % self.sets() * rows.len())) {
                let factor =
                    k.load(k.offset(k.offset(row, k.mul(base, self.stride)), k.mul(shift, self.stride)), 0, 1, None);
                sums.iter_mut().zip(&columns).for_each(|(sum, &column)| *sum = k.mul_add(factor, column, *sum));
            }
        };
        if let Some(run) = k.as_integer(self.run) {
            (0..run).for_each(|at| step(&mut sums, at as usize, panel, k.index(0), k.index(at)));
            return sums;
        }
        let turns = k.div_index(self.run, UNROLL);
        // A single row is bound by memory, which delivers several distant streams faster than one.
        let (advance, apart) = if rows.len() == 1 { (1, turns) } else { (UNROLL, k.index(1)) };
        let ahead = k.offset(self.ahead.start, k.mul(k.mul(number, turns), self.ahead.step));
        // The loop carries its pointers, since LLVM is not asked to reduce the strength of their products.
        sums.extend([panel.address(), ahead.address()]);
        let mut sums = k.fold(0, k.mul(turns, advance), advance, &sums, |base, carried| {
            let (sums, &[here, later]) = carried.split_last_chunk().expect("two pointers are carried");
            let (mut sums, here, later) = (sums.to_vec(), panel.moved_to(here), ahead.moved_to(later));
            (0..UNROLL).for_each(|part| step(&mut sums, part, here, base, k.mul(apart, part)));
            if rows.len() > 1 {
                k.prefetch(later, 0, false);
            }
            sums.extend([k.offset(here, advance * width), k.offset(later, self.ahead.step)].map(Pointer::address));
            sums
        });
        sums.truncate(sums.len() - 2);
        if !self.has_rest {
            return sums;
        }
        k.fold(k.mul(turns, UNROLL), self.run, 1, &sums, |at, sums| {
            let mut sums = sums.to_vec();
            step(&mut sums, 0, k.offset(panel, k.mul(at, width)), at, k.index(0));
            sums
        })
    }
}
