//! The order of a nest's loops, and the one that runs along vectors. Both follow from how its data lie in memory.

use irc_dialects::ir::{Combine, Value};
use irc_dialects::shape::Shape;

use super::pace::Pace;
use crate::fusion::index::{first_step, typical};
use crate::fusion::{Group, Level, Nest, Role, Root, body_cost};
use crate::lower::Target;
pub use crate::lower::axes::{Loop, extent, refined, sizes};
use crate::lower::axes::{MemoryAccess, accesses, coalesced, keeps_order};

/// What an access costs whose lanes are 0 to 4 elements apart, in loads of neighbouring elements.
const NEAR: [f64; 5] = [0.25, 1.0, 2.5, 4.0, 4.0];
/// What a gather or a scatter costs.
const SCATTERED: f64 = 10.0;
/// What it costs to transpose a vector's worth of a tile.
const TILED: f64 = 3.0;
/// And to fold the lanes of a vector into one number.
const FOLDED: f64 = 6.0;
/// From this many rows on, a reduction down columns runs along the rows and keeps its sums in memory.
const TALL: i64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// The last column loop runs along vectors.
    Columns,
    /// Each lane has a row of its own, along the last row loop.
    Rows,
    None,
}

pub struct Schedule {
    pub target: Target,
    pub rows: Vec<Loop>,
    pub columns: Vec<Loop>,
    pub vectors: Vectors,
    /// Whether the nest reduces down long columns of its data.
    pub is_tall: bool,
    /// Whether rows and columns have changed places, so that the nest's reductions along rows go across them.
    pub is_flipped: bool,
    /// Inputs and outputs that run along the last row loop, and are transposed tile by tile.
    pub transposed: Vec<(Value, Shape)>,
    /// Whether no access along vectors skips elements.
    pub is_contiguous: bool,
    /// The arithmetic for one element.
    pub cost: u32,
    /// For each sweep over a row.
    pub paces: Vec<Pace>,
}

fn can_tile(nest: &Nest) -> bool {
    !keeps_order(nest) && !goes_by_parts(nest)
}

/// Weighs the loops of a nest for running along vectors.
struct Prices<'a> {
    nest: &'a Nest,
    accesses: &'a [MemoryAccess],
    /// The arithmetic for one element.
    cost: u32,
    lanes: i64,
}

impl Prices<'_> {
    /// Of one element. `across` are the loops that a tile could turn an access from.
    fn price(&self, along: &Loop, across: &[Loop]) -> f64 {
        let Self { accesses, cost, lanes, .. } = *self;
        let memory = accesses.iter().map(|access| {
            let is_tiled = across.iter().any(|other| access.crosses(along, other, lanes));
            let near = NEAR.get(access.step(along) as usize).copied();
            near.unwrap_or(if is_tiled { TILED } else { SCATTERED }) * if access.is_write { 1.5 } else { 1.0 }
        });
        let size = typical(along.size).clamp(1, 1 << 20);
        let vectors = (size + lanes - 1) / lanes;
        // Each turn of the loop around it costs about as much as one more vector.
        (memory.sum::<f64>() + f64::from(cost) + 1.0) * (vectors as f64 + 0.5) / size as f64
    }

    /// The position and the price of the cheapest loop; of equal ones, the innermost.
    fn cheapest(&self, loops: &[Loop], across: &[Loop]) -> Option<(usize, f64)> {
        let priced = (0..loops.len()).rev().map(|at| (at, self.price(&loops[at], across)));
        priced.min_by(|(_, a), (_, b)| a.total_cmp(b))
    }

    /// Chooses the loop that runs along vectors, and makes it the last of the rows or of the columns.
    fn choose_vectors(&self, rows: &mut [Loop], columns: &mut [Loop]) -> Vectors {
        let nest = self.nest;
        let is_map = nest.space.columns.is_empty();
        let across = |tiles: bool| if tiles && can_tile(nest) { &rows[..] } else { &[] };
        let scalar = self.accesses.len() as f64 + f64::from(self.cost) + 1.0;
        let of_rows = self.cheapest(rows, across(is_map));
        let of_rows = of_rows.filter(|&(_, price)| !goes_by_parts(nest) && (is_map || price < scalar));
        // Vectors along a row end in folding their lanes together.
        let folds = nest.roots.iter().filter(|root| root.role == Role::Along).count() as f64;
        let folding = folds * FOLDED / typical(extent(columns)).max(1) as f64;
        let of_columns = self.cheapest(columns, across(columns.len() == 1)).filter(|_| !keeps_order(nest));
        match (of_rows, of_columns) {
            (Some((at, price)), other) if other.is_none_or(|(_, other)| price < other + folding) => {
                rows[at..].rotate_left(1);
                Vectors::Rows
            }
            (_, Some((at, _))) => {
                columns[at..].rotate_left(1);
                Vectors::Columns
            }
            _ => Vectors::None,
        }
    }
}

impl Schedule {
    pub fn new(group: &Group, nest: &Nest, target: Target) -> Self {
        let accesses = accesses(group, nest);
        let (in_order, is_map) = (keeps_order(nest), nest.space.columns.is_empty());
        let reach = |axis: usize| accesses.iter().map(|access| first_step(access.offset, axis) as f64).sum::<f64>();
        let loops = |mut axes: Vec<usize>, sorts: bool| {
            if sorts {
                axes.sort_by(|&a, &b| reach(b).total_cmp(&reach(a)));
            }
            coalesced(group, nest, &accesses, axes)
        };
        let (mut rows, mut columns) = (loops(nest.space.rows(), true), loops(nest.space.columns.clone(), !in_order));
        let computed = nest.uses.iter().map(|each| each.value).chain(nest.roots.iter().map(|root| root.value));
        let cost = computed.filter_map(|value| group.node(value)).map(|node| body_cost(&node.description)).sum();

        let lanes = target.lanes() as i64;
        let vectors = Prices { nest, accesses: &accesses, cost, lanes }.choose_vectors(&mut rows, &mut columns);
        let along = if vectors == Vectors::Rows { rows.last() } else { columns.last() };
        let is_contiguous =
            along.is_none_or(|along| accesses.iter().all(|access| first_step(access.offset, along.minor()) <= 1));
        let mut schedule = Self { rows, columns, vectors, is_contiguous, cost, ..Self::empty(target) };
        if vectors == Vectors::Rows && is_map {
            schedule.columns.extend(schedule.rows.pop());
            schedule.vectors = Vectors::Columns;
        } else if vectors == Vectors::Rows && !in_order && typical(extent(&schedule.columns)) >= TALL {
            let nearest = schedule.columns.iter().map(|each| reach(each.minor())).fold(f64::INFINITY, f64::min);
            schedule.is_tall = schedule.rows.iter().all(|each| reach(each.minor()) < nearest);
            if schedule.is_tall && can_defer(group, nest) {
                std::mem::swap(&mut schedule.rows, &mut schedule.columns);
                (schedule.vectors, schedule.is_flipped) = (Vectors::Columns, true);
            }
        }
        if can_tile(nest) && schedule.vectors == Vectors::Columns && !schedule.is_flipped {
            schedule.tile(&accesses, lanes);
        }
        schedule.paces = schedule.paces(group, nest);
        schedule
    }

    /// For one row of scores, which lies in a buffer.
    pub fn of_row(group: &Group, nest: &Nest, target: Target) -> Self {
        let along = |&axis: &usize| Loop::over(axis, nest.space.sizes[axis]);
        let columns = nest.space.columns.iter().map(along).collect();
        let schedule = Self { columns, vectors: Vectors::Columns, ..Self::empty(target) };
        Self { paces: schedule.paces(group, nest), ..schedule }
    }

    fn empty(target: Target) -> Self {
        Self {
            target,
            rows: Vec::new(),
            columns: Vec::new(),
            vectors: Vectors::None,
            is_tall: false,
            is_flipped: false,
            transposed: Vec::new(),
            is_contiguous: true,
            cost: 0,
            paces: Vec::new(),
        }
    }

    /// Finds the accesses that would be scattered but lie in one piece along a row loop, which then goes last.
    fn tile(&mut self, accesses: &[MemoryAccess], lanes: i64) {
        let [along] = &self.columns[..] else { return };
        let crossing = |row: usize| {
            accesses.iter().filter(|access| access.crosses(along, &self.rows[row], lanes)).collect::<Vec<_>>()
        };
        if let Some(row) = (0..self.rows.len()).rfind(|&row| !crossing(row).is_empty()) {
            self.transposed = crossing(row).iter().map(|access| (access.value, access.index.clone())).collect();
            self.rows[row..].rotate_left(1);
        }
    }

    /// Whether a root has a state that passes from column to column.
    pub fn is_carried(&self, root: &Root) -> bool {
        root.is_swept() && matches!(self.role(root.role), Role::Along | Role::Total(_) | Role::Scan)
    }

    /// What a root does under this schedule.
    pub fn role(&self, role: Role) -> Role {
        match role {
            Role::Along if self.is_flipped => Role::Across,
            Role::Store(Level::Row) if self.is_flipped => Role::Store(Level::Column),
            other => other,
        }
    }
}

/// The number of the last sweep over a row.
pub fn last_sweep(nest: &Nest) -> usize {
    nest.roots.iter().filter(|root| root.is_swept()).map(|root| root.sweep).max().unwrap_or(0)
}

/// Whether some reduction of the nest spans its rows.
pub fn goes_by_parts(nest: &Nest) -> bool {
    nest.roots.iter().any(|root| matches!(root.role, Role::Across | Role::Total(_)))
}

/// Whether the reductions can be done in parts and finished later: no element waits for one, and none is a position.
pub fn can_defer(group: &Group, nest: &Nest) -> bool {
    let locates = |value| group.node(value).is_some_and(|node| matches!(node.description.combine, Combine::Locate(_)));
    nest.roots.iter().all(|root| match root.role {
        Role::Store(Level::Row) => true,
        Role::Along | Role::Store(Level::Element) => root.sweep == 0 && !locates(root.value),
        _ => false,
    })
}
