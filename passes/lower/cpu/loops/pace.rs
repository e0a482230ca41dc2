//! How far each sweep over a row is unrolled, where its sums start afresh, and what it fetches ahead.

use irc_dialects::ir::{Description, Expr, UnaryOp};

use super::schedule::{Schedule, Vectors, extent, last_sweep, sizes};
use crate::fusion::index::typical;
use crate::fusion::{Group, Level, Nest, Role, body_cost, mentions};
use crate::lower::cpu::blocks::Blocks;
use crate::lower::cpu::cache_hints::CacheHints;
use crate::lower::kernel::elements::Accumulator;

/// A dearer sweep has enough independent work in fewer registers, and takes long to compile.
const MOST_UNROLLED_COST: u32 = 48;
const LEAST_UNROLLED_ELEMENTS: i64 = 4096;
/// The cost of a function that is many instructions, or a call for each lane.
const LONG_FUNCTION: u32 = 20;
/// The additions in a row that one lane of a long sum does.
pub const STEPS_IN_A_BLOCK: usize = 256;
const FETCHED_AHEAD: i64 = 512;
const WRITTEN_AHEAD: i64 = 2048;

pub struct Pace {
    /// How many registers wide the main loop is.
    pub unrolling: usize,
    /// How a long sum is cut along the loops that do not run along vectors.
    pub blocks: Option<Blocks>,
    /// Whether it is cut along the one that does.
    pub cuts_vector_loop: bool,
    pub hints: CacheHints,
}

impl Pace {
    /// For a sweep that carries nothing and reads no input.
    pub fn plain() -> Pace {
        Pace { unrolling: 1, blocks: None, cuts_vector_loop: false, hints: CacheHints::default() }
    }
}

impl Schedule {
    /// One for each sweep, once the loops are settled.
    pub(super) fn paces(&self, group: &Group, nest: &Nest) -> Vec<Pace> {
        (0..=last_sweep(nest)).map(|sweep| self.pace(group, nest, sweep)).collect()
    }

    fn pace(&self, group: &Group, nest: &Nest, sweep: usize) -> Pace {
        let carrying = nest.roots.iter().filter(|root| root.sweep == sweep && self.is_carried(root));
        let carried: Vec<Accumulator> =
            carrying.filter_map(|root| Accumulator::new(group, group.node(root.value)?)).collect();
        let unrolling = self.unrolling(group, nest, sweep, &carried);
        let is_scan = nest.roots.iter().any(|root| root.role == Role::Scan);
        let sums = !is_scan && carried.iter().any(|each| each.is_float_sum());
        let width = if self.vectors == Vectors::Columns { unrolling * self.target.lanes() } else { 1 };
        let blocks = sums.then(|| Blocks::new(&sizes(&self.columns), width, STEPS_IN_A_BLOCK)).flatten();
        let (blocks, cuts_vector_loop) = match blocks {
            Some(blocks) if self.vectors == Vectors::Columns => blocks.split_last(),
            blocks => (blocks, false),
        };
        Pace { unrolling, blocks, cuts_vector_loop, hints: self.hints(sweep) }
    }

    /// The first sweep fetches a little ahead of itself. The second finds its row in the cache, and fetches the next.
    fn hints(&self, sweep: usize) -> CacheHints {
        let row = extent(&self.columns);
        let is_tiled = !self.transposed.is_empty();
        let ahead = match sweep {
            0 if is_tiled => Some(row * 2),
            0 => Some(FETCHED_AHEAD.into()),
            1 => Some(row),
            _ => None,
        };
        let written_ahead = Some(if is_tiled { row * 2 } else { WRITTEN_AHEAD.into() });
        CacheHints { ahead, is_distant: is_tiled && sweep == 0, written_ahead, ..CacheHints::plain(self.target) }
    }

    /// Sums and long functions wait for their own results unless several are under way,
    /// and a store can skip the cache only if it fills a line.
    fn unrolling(&self, group: &Group, nest: &Nest, sweep: usize, carried: &[Accumulator]) -> usize {
        let uses = || nest.uses.iter().filter(|each| each.sweeps >> sweep & 1 == 1);
        let is_map = nest.space.columns.is_empty();
        let varying = uses().filter(|each| is_map || mentions(&each.read.index, &nest.space.columns));
        let stored = nest.roots.iter().filter(|root| root.sweep == sweep && root.role == Role::Store(Level::Element));
        let values = varying.map(|each| each.value).chain(stored.map(|root| root.value));
        let descriptions: Vec<_> = values.filter_map(|value| Some(&*group.node(value)?.description)).collect();
        let cost: u32 = descriptions.iter().map(|description| body_cost(description)).sum();
        let is_polynomial = |description: &Description| {
            use UnaryOp::{Erf, Exp, Log, Tanh};
            matches!(description.body, Expr::Unary(Erf | Exp | Log | Tanh, _)) && description.ty.element.bytes() < 8
        };
        let is_bulky =
            |description: &&Description| body_cost(description) >= LONG_FUNCTION && !is_polynomial(description);
        let is_small = typical(nest.space.sizes.iter().product()) < LEAST_UNROLLED_ELEMENTS;
        let has_wide_state = carried.iter().any(|each| each.locates || each.element.bytes() == 8);
        if is_small || has_wide_state || !self.is_contiguous || descriptions.iter().any(is_bulky) {
            return 1;
        }
        let waits = !carried.is_empty() || descriptions.iter().any(|description| is_polynomial(description));
        match carried.len() {
            _ if cost > 2 * MOST_UNROLLED_COST => 1,
            0 | 1 if waits && cost <= MOST_UNROLLED_COST => 4,
            0..=3 => 2,
            _ => 1,
        }
    }
}
