//! The innermost loops of a contraction: a few rows times one panel of columns, summed in registers.

use irc_dialects::ir::ElementType::{Bool, F32};
use irc_dialects::shape::Dim;

use crate::fusion::digits;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::{Cpu, Target};

/// Steps along the depth in one turn of the loop.
const UNROLL: usize = 4;

/// The block of results that is held in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub vectors: usize,
    pub lanes: usize,
}

/// How one row of the left operand lies in memory: as size and stride of each summed factor, major first.
#[derive(Clone)]
pub struct Depth(pub Vec<(Dim, Dim)>);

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

/// The rows that one turn of [`Tile::begin_rows`] covers.
#[derive(Clone, Copy)]
pub struct Rows {
    pub turn: Val,
    pub first: Val,
    pub count: Val,
    pub is_tile: Val,
}

impl Ahead {
    /// This turn's part of the next panel.
    pub fn new(k: &Builder, next_panel: Pointer, step: Val, rows: Rows, depth: &Depth) -> Ahead {
        Ahead { start: k.offset(next_panel, k.mul(rows.turn, k.mul(step, depth.extent().floor_div(UNROLL)))), step }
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
}

impl Tile {
    /// The tile that wastes least on `columns`, given how near each comes to the processor's peak.
    pub fn choose(target: Target, columns: Dim) -> Tile {
        let candidates: &[(usize, usize, f64)] = match target.cpu {
            Cpu::Avx512 => &[(8, 3, 1.0), (6, 4, 0.99), (8, 2, 0.95), (8, 1, 0.7)],
            Cpu::Avx2 => &[(6, 2, 1.0), (4, 3, 0.97), (8, 1, 0.7)],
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

    /// The step with which [`Ahead`] covers a whole panel in the course of `tiles` tiles.
    pub fn step_ahead(self, k: &Builder, tiles: Val) -> Val {
        k.div_index(k.add(tiles, UNROLL * self.width() - 1), tiles)
    }

    /// How many of `count` rows' turns are whole tiles. A few rows left over are cheaper one by one.
    pub fn tiles(self, k: &Builder, count: Val) -> Val {
        k.div_index(k.add(count, self.rows - 1 - self.rows / 3), self.rows)
    }

    /// Opens a loop over the rows `0..count`: first tiles, of which the last may be short, and then single rows.
    pub fn begin_rows(self, k: &Builder, count: Val) -> Rows {
        let tiles = self.tiles(k, count);
        let singles = k.max(k.sub(count, k.mul(tiles, self.rows)), 0);
        let turn = k.begin_for(0, k.add(tiles, singles), 1, &[]).index;
        let is_tile = match (k.as_integer(tiles), k.as_integer(singles)) {
            (Some(0), _) => k.integer(0, Bool),
            (_, Some(0)) => k.integer(1, Bool),
            _ => k.less(turn, tiles),
        };
        let first = k.select(is_tile, k.mul(turn, self.rows), k.add(k.mul(tiles, self.rows - 1), turn));
        Rows { turn, first, count: k.select(is_tile, k.min(k.sub(count, first), self.rows), 1), is_tile }
    }

    /// Room for one tile's sums.
    pub fn sums(self, k: &Builder) -> Pointer {
        k.stack(F32, self.rows * self.width())
    }

    /// Writes the sums of `rows`, and room must be left for a whole tile's. `left` gives the start of a row.
    pub fn multiply(self, k: &Builder, rows: Rows, left: impl Fn(Val) -> Pointer, product: &Product) {
        let last = k.add(rows.first, k.sub(rows.count, 1));
        let tile = || {
            let starts: Vec<Pointer> = (0..self.rows).map(|row| left(k.min(k.add(rows.first, row), last))).collect();
            self.sum(k, &starts, product);
            Vec::new()
        };
        let single = || {
            self.sum(k, &[left(rows.first)], product);
            Vec::new()
        };
        k.if_else(rows.is_tile, tile, single);
    }

    /// A single row has too few sums to keep the processor busy, and is bound by memory, which delivers several
    /// streams faster than one. So it works on [`UNROLL`] distant parts of the panel at once, each with its own sums.
    fn sum(self, k: &Builder, rows: &[Pointer], product: &Product) {
        let (&(run, stride), outer) = product.depth.0.split_last().expect("a depth has a factor");
        let is_single = rows.len() == 1;
        let sets = if is_single { UNROLL } else { rows.len() };
        let zeros = vec![k.splat(k.float(0.0, F32), self.lanes); sets * self.vectors];
        let turns = run.floor_div(UNROLL);

        let sum_run = |number: Val, offset: Val, sums: &[Val]| {
            let rows: Vec<Pointer> = rows.iter().map(|&row| k.offset(row, offset)).collect();
            let panel = k.offset(product.panel, k.mul(number, run * self.width()));
            let step = |sums: &mut [Val], base: Val, shift: Dim| {
                let at = |unit: Dim| k.add(k.mul(base, unit), shift * unit);
                let columns = k.offset(panel, at(self.width().into()));
                let columns: Vec<Val> =
                    (0..self.vectors).map(|v| k.load(columns, v * self.lanes, self.lanes, None)).collect();
                for (&row, sums) in rows.iter().zip(sums.chunks_mut(self.vectors)) {
                    let factor = k.load(row, at(stride), 1, None);
                    sums.iter_mut().zip(&columns).for_each(|(sum, &column)| *sum = k.mul_add(factor, column, *sum));
                }
            };
            let sums = k.fold(0, turns, 1, sums, |turn, sums| {
                let mut sums = sums.to_vec();
                for part in 0..UNROLL {
                    match is_single {
                        true => step(&mut sums[part * self.vectors..], turn, turns * part),
                        false => step(&mut sums, k.mul(turn, UNROLL), part.into()),
                    }
                }
                if let Some(Ahead { start, step }) = product.ahead.filter(|_| !is_single) {
                    k.prefetch(k.offset(start, k.mul(k.mul(number, turns), step)), k.mul(turn, step), false);
                }
                sums
            });
            if turns * UNROLL == run {
                return sums;
            }
            k.fold(turns * UNROLL, run, 1, &sums, |at, sums| {
                let mut sums = sums.to_vec();
                step(&mut sums, at, Dim::ZERO);
                sums
            })
        };

        let sums = if outer.is_empty() {
            sum_run(k.index(0), k.index(0), &zeros)
        } else {
            let sizes: Vec<Dim> = outer.iter().map(|factor| factor.0).collect();
            let runs = sizes.iter().product();
            k.fold(0, runs, 1, &zeros, |number, sums| {
                let positions = digits(k.new_index(number, runs), &sizes);
                let offset = positions.iter().zip(outer).map(|(&position, factor)| position * factor.1).sum();
                sum_run(number, k.dim(offset), sums)
            })
        };

        for row in 0..rows.len() {
            for vector in 0..self.vectors {
                let parts = sums[row * self.vectors + vector..].iter().step_by(self.vectors).take(sets / rows.len());
                let sum = parts.copied().reduce(|a, b| k.add(a, b)).expect("there is a part");
                k.store(product.sums, k.add(product.sums_stride * row, vector * self.lanes), sum, None);
            }
        }
    }
}
