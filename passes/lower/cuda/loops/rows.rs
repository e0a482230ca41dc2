//! Maps, and reductions along rows. The sizes decide whether a thread, a warp, a block or many blocks take a row.
//!
//! Where several blocks share a row, each sweep is a stage of its own. It leaves partial results, which every block of
//! the later stages combines again, always in the same order.

use irc_dialects::Result;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::order::{Order, Vectors, steps};
use super::sweep::{Row, accumulators, merged, sweeps};
use crate::fusion::Role;
use crate::lower::cuda::grid::{BUSY_BLOCKS, Place, Segment, exceeds, settled, stepped, unflattened};
use crate::lower::cuda::team::Team;
use crate::lower::kernel::{KernelBuilder, Val};
use crate::lower::launch::{Buffer, Launch};

/// The size of a team for a row of more than so many steps.
const TEAMS: [(i64, i64); 4] = [(2, 8), (32, 32), (256, 128), (2048, 256)];
/// The same for strided teams. The largest leaves 8 neighbouring rows to a block, which fill a sector at least.
const STRIDED_TEAMS: [(i64, i64); 2] = [(64, 8), (512, 32)];
/// A row is cut into parts only where a thread has more steps than this.
const LEAST_TURNS: i64 = 16;
/// And always beyond this, since the error of a sum grows with its length.
const MOST_TURNS: i64 = 1024;

struct Rows<'a> {
    order: &'a Order<'a>,
    vectors: Vectors,
    /// In steps, which may be vectors.
    rows: Dim,
    team: Dim,
    /// Those that cover all rows once.
    blocks: Dim,
    parts: Dim,
    /// For each sweep, an array for each value of its states.
    partials: Vec<Vec<(Buffer, ElementType)>>,
    /// The first in which all reductions are known.
    last_stage: usize,
}

pub fn segments<'a>(order: &'a Order<'a>, launch: &mut Launch) -> Result<Vec<Segment<'a>>> {
    order.forms().into_iter().map(|vectors| Ok(Rows::new(order, vectors, launch)?.segment())).collect()
}

impl<'a> Rows<'a> {
    fn new(order: &'a Order<'a>, vectors: Vectors, launch: &mut Launch) -> Result<Self> {
        let (row_lanes, column_lanes) = order.lanes(&vectors);
        let [rows, columns] = [steps(&order.rows, row_lanes), steps(&order.columns, column_lanes)].map(settled);
        let team = stepped(columns, if order.along_rows { &STRIDED_TEAMS } else { &TEAMS });
        let team = vectors.held.map_or(team, |held| held.team);
        let (blocks, turns) = (settled(Team::blocks(rows, team)), settled(columns.ceil_div(team)));
        let to_be_busy = Dim::from(BUSY_BLOCKS).floor_div(blocks.max(1)).min(turns.floor_div(LEAST_TURNS));
        let parts = settled(to_be_busy.max(turns.ceil_div(MOST_TURNS)).max(1));
        // Sizes that are too long to be worked with leave each row to one team.
        let may_split = (parts * rows * exceeds(parts, 1) * vectors.flag).is_valid() && vectors.held.is_none();
        let parts = if may_split { parts } else { Dim::ONE };
        let length = settled(parts * rows * exceeds(parts, 1) * vectors.flag) * row_lanes;
        let mut partials = Vec::new();
        for sweep in 0..sweeps(order) {
            let mut arrays = Vec::new();
            for accumulator in accumulators(order, sweep)?.into_iter().filter(|_| parts != Dim::ONE) {
                arrays.push((launch.add_temporary(accumulator.element, length), accumulator.element));
                if accumulator.locates {
                    arrays.push((launch.add_temporary(ElementType::I64, length), ElementType::I64));
                }
            }
            partials.push(arrays);
        }
        let last_stage = order.roots(Role::Along).map(|root| root.sweep + 1).max().unwrap_or(0);
        Ok(Rows { order, vectors, rows, team, blocks, parts, partials, last_stage })
    }

    fn segment(self) -> Segment<'a> {
        let blocks = |stage: usize| {
            let parts = if stage < sweeps(self.order).max(1) { self.parts } else { Dim::ONE };
            self.blocks * if stage == 0 { parts } else { parts * exceeds(self.parts, 1) }
        };
        let flag = self.vectors.flag;
        Segment::new((0..=self.last_stage).map(blocks).collect(), move |k, place| self.write(k, place)).only_if(flag)
    }

    fn write(&self, k: &KernelBuilder, Place { block, stage }: Place) -> Result<()> {
        let order = self.order;
        self.vectors.assume(k);
        let is_split = k.less(1, self.parts);
        let at = if self.parts == Dim::ONE {
            vec![k.index(0), block]
        } else {
            unflattened(k, block, &[self.parts, self.blocks])
        };
        let (part, team) = (at[0], Team::new(k, at[1], self.team, order.along_rows));
        let mut row = Row::new(k, order, team, &self.vectors, team.number)?;
        let (lanes, is_inside) = (row.lanes.count, row.is_inside);
        let leads = k.and(is_inside, team.is_leader());
        let place = |part: Val| k.mul(k.add(k.mul(part, self.rows), team.number), lanes);
        for (sweep, partials) in self.partials.iter().enumerate() {
            let accumulators = accumulators(order, sweep)?;
            let arrays = || partials.iter().map(|&(buffer, element)| k.buffer(buffer, element));
            let collect = || {
                let start: Vec<Val> = accumulators.iter().flat_map(|each| each.start(k, lanes)).collect();
                let end = k.select(k.and(is_inside, k.less(sweep, stage)), self.parts, 0);
                Ok(k.fold(team.member, end, team.size, &start, |part, so_far| {
                    let of_part: Vec<Val> = arrays().map(|array| k.load_aligned(array, place(part), lanes)).collect();
                    merged(k, &accumulators, so_far, &of_part)
                }))
            };
            let (first, stride) = (k.add(k.mul(part, team.size), team.member), k.mul(team.size, self.parts));
            let is_own = k.equal(stage, sweep);
            let own = k.try_if_else(k.or(k.not(is_split), is_own), || row.sweep(sweep, first, stride), collect)?;
            let of_team = row.complete(&accumulators, own);
            k.when(k.and(is_split, k.and(is_own, leads)), || {
                arrays().zip(of_team).for_each(|(array, value)| k.store_aligned(array, place(part), value));
            });
        }
        let is_last = k.or(k.not(is_split), k.and(k.equal(stage, self.last_stage), k.equal(part, 0)));
        k.guard(k.and(is_last, leads), || row.store())
    }
}
