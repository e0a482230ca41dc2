//! The order of a nest's loops. Neighbouring threads take neighbouring steps of the one along which its data lie.

use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Dim, Shape};
use irc_dialects::{Result, error};

use crate::fusion::index::{first_step, placed_at};
use crate::fusion::{Group, Level, Nest, Node, Role, Root};
use crate::lower::axes::{Loop, MemoryAccess, accesses, coalesced, extent, sizes};
use crate::lower::cuda::grid::{exceeds, settled, stepped, unflattened};
use crate::lower::kernel::elements::{Accumulator, Lanes};
use crate::lower::kernel::{BLOCK, KernelBuilder, Val, WARP, WIDEST_ACCESS, summands};

/// Elements this far apart lie in different sectors of memory, and no distance is worse.
const FAR: i64 = 8;
/// A thread reduces a window of up to this many elements by itself.
const SMALL_WINDOW: i64 = 64;
/// Shared memory holds the tiles of this many arrays.
const MOST_TRANSPOSED: usize = 4;
/// With more arrays than this, vectors of 8 elements would take too many registers.
const MANY_ARRAYS: usize = 12;
/// What a thread may keep of a row, sums across rows included.
const HELD_REGISTERS: usize = 32;
/// The most vectors that it keeps of one array, if the length of a row is known and if it is not.
const HELD_TURNS: [usize; 2] = [8, 4];

pub struct Order<'a> {
    pub group: &'a Group<'a>,
    pub nest: &'a Nest,
    pub rows: Vec<Loop>,
    pub columns: Vec<Loop>,
    /// Whether threads and vectors run along the last row loop, as opposed to the last column loop.
    pub along_rows: bool,
    /// The other accesses.
    direct: Vec<MemoryAccess>,
    /// Those of a map that run along its last loop but one.
    pub transposed: Vec<MemoryAccess>,
}

/// One of the forms of a nest's code.
#[derive(Clone)]
pub struct Vectors {
    pub lanes: usize,
    /// 1 at the sizes for which it is the one to run, and else 0.
    pub flag: Dim,
    /// The sizes that are then multiples of the lanes.
    multiples: Vec<Dim>,
    /// Some if the rows are short enough to stay in registers.
    pub held: Option<Held>,
}

/// Each member of a team reads its few vectors of a row at once, and keeps them for all sweeps.
#[derive(Clone, Copy)]
pub struct Held {
    pub team: Dim,
    pub turns: usize,
}

impl Vectors {
    pub fn assume(&self, k: &KernelBuilder) {
        k.assume_multiples(self.lanes, &self.multiples);
    }
}

impl<'a> Order<'a> {
    pub fn new(group: &'a Group<'a>, nest: &'a Nest) -> Self {
        let direct = accesses(group, nest);
        let in_order = nest.roots.iter().any(|root| matches!(root.role, Role::Scan | Role::Scatter));
        let reach = |axis: usize| direct.iter().map(|access| first_step(access.offset, axis) as f64).sum::<f64>();
        let loops = |mut axes: Vec<usize>, sorts: bool| {
            if sorts {
                axes.sort_by(|&a, &b| reach(b).total_cmp(&reach(a)));
            }
            coalesced(group, nest, &direct, axes)
        };
        let (rows, columns) = (loops(nest.space.rows(), true), loops(nest.space.columns.clone(), !in_order));
        let mut order = Order { group, nest, rows, columns, along_rows: false, direct, transposed: Vec::new() };
        order.along_rows = !order.spans_rows() && order.lies_along_rows();
        if order.columns.is_empty() && nest.roots.iter().all(|root| root.role == Role::Store(Level::Element)) {
            order.find_transposed();
        }
        order
    }

    /// Whether some reduction of the nest spans its rows.
    pub fn spans_rows(&self) -> bool {
        self.nest.roots.iter().any(|root| matches!(root.role, Role::Across | Role::Total(_)))
    }

    fn lies_along_rows(&self) -> bool {
        let (Some(row), Some(column)) = (self.rows.last(), self.columns.last()) else { return self.columns.is_empty() };
        let price = |along: &Loop| self.direct.iter().map(|access| access.step(along).min(FAR)).sum::<i64>();
        let is_small = extent(&self.columns).is_at_most(if self.columns.len() > 1 { SMALL_WINDOW } else { 3 }.into());
        is_small || price(row) < price(column)
    }

    fn find_transposed(&mut self) {
        let Some((along, others)) = self.rows.split_last() else { return };
        let crosses = |access: &MemoryAccess, other: &Loop| access.crosses(along, other, WARP as i64);
        let Some(other) = others.iter().rposition(|other| self.direct.iter().any(|access| crosses(access, other)))
        else {
            return;
        };
        let crossing = self.direct.extract_if(.., |access| crosses(access, &others[other]));
        self.transposed = crossing.take(MOST_TRANSPOSED).collect();
        let last = others.len();
        self.rows[other..last].rotate_left(1);
    }

    pub fn roots(&self, role: Role) -> impl Iterator<Item = &'a Root> + use<'a> {
        self.nest.roots.iter().filter(move |root| root.role == role)
    }

    pub fn accumulator(&self, root: &Root) -> Result<Accumulator<'a>> {
        let accumulator = self.group.node(root.value).and_then(|node| Accumulator::new(self.group, node));
        accumulator.ok_or_else(|| error!(Internal, "a root is no reduction"))
    }

    /// The positions of the nest's axes before any loop has placed its own.
    pub fn origin(&self) -> Shape {
        Shape::from_elem(Dim::ZERO, self.nest.space.sizes.len())
    }

    /// The lanes of a step along the rows, and of one along the columns.
    pub fn lanes(&self, form: &Vectors) -> (usize, usize) {
        if self.along_rows { (form.lanes, 1) } else { (1, form.lanes) }
    }

    /// The forms that the sizes may call for. At any sizes, the flag of just one is 1.
    pub fn forms(&self) -> Vec<Vectors> {
        let scalar = |flag| Vectors { lanes: 1, flag, multiples: Vec::new(), held: None };
        let Some(vectors) = self.vectors() else { return vec![scalar(Dim::ONE)] };
        let mut forms = vec![scalar(settled(Dim::ONE - vectors.flag))];
        let both = self.held(vectors.lanes).map(|(held, fits)| {
            [(Some(held), fits), (None, Dim::ONE - fits)].map(|(held, flag)| Vectors {
                held,
                flag: settled(vectors.flag * flag),
                ..vectors.clone()
            })
        });
        match both.filter(|both| both.iter().all(|form| form.flag.is_valid())) {
            Some(both) => forms.extend(both),
            None => forms.push(vectors),
        }
        forms.retain(|form| form.flag != Dim::ZERO);
        forms
    }

    /// The reads that differ from row to row and from column to column.
    pub fn of_each_element(&self) -> impl Iterator<Item = &MemoryAccess> {
        let moves = |access: &MemoryAccess, loops: &[Loop]| loops.iter().any(|each| access.step(each) != 0);
        let differs = move |access: &&MemoryAccess| {
            moves(access, &self.columns) && (self.rows.is_empty() || moves(access, &self.rows))
        };
        self.direct.iter().filter(|access| !access.is_write && access.is_plain).filter(differs)
    }

    /// How a row is held, and the flag of the sizes at which it fits. Threads without a column compute on zeros, which
    /// an index must not be made of.
    fn held(&self, lanes: usize) -> Option<(Held, Dim)> {
        let words = |value| self.group.function.ty(value).element.bytes().div_ceil(4) * lanes;
        let arrays = self.of_each_element().map(|access| access.value);
        let registers: usize = arrays.chain(self.roots(Role::Across).map(|root| root.value)).map(words).sum();
        if self.along_rows || self.group.nodes.iter().any(Node::is_indirect) || registers > 2 * HELD_REGISTERS {
            return None;
        }
        let steps = settled(steps(&self.columns, lanes));
        // A length that differs from rank to rank would be spelled out for each size of team.
        if steps.mentions(&mut |atom| matches!(atom, Atom::Coord(..))) {
            return None;
        }
        let known = steps.as_constant().map(|steps| steps as usize);
        let most = HELD_REGISTERS.checked_div(registers)?.clamp(1, HELD_TURNS[usize::from(known.is_none())]);
        // Eight neighbouring threads fill a line of the cache.
        let bound = |team: usize| if team <= 8 { team / 2 } else { team / 2 * most };
        let teams: Vec<_> = (1..=BLOCK.ilog2()).map(|shift| (bound(1 << shift) as i64, 1 << shift)).collect();
        let team = stepped(steps, &teams);
        let turns = known.zip(team.as_constant()).map_or(most, |(steps, team)| steps.div_ceil(team as usize));
        Some((Held { team, turns }, exceeds(steps, 0) - exceeds(steps, (BLOCK * most) as i64)))
    }

    fn vectors(&self) -> Option<Vectors> {
        let loops: Vec<&Loop> = self.rows.iter().chain(&self.columns).collect();
        let along = if self.along_rows { self.rows.len() } else { loops.len() }.checked_sub(1)?;
        // The start of a piece is not known to be aligned.
        let is_scattered = self.direct.iter().any(|access| access.step(loops[along]) > 1);
        if is_scattered || self.group.piece_offset.is_some() || !self.along_rows && self.columns.is_empty() {
            return None;
        }
        let contiguous = self.direct.iter().filter(|access| access.step(loops[along]) == 1).map(|it| (it, along));
        let moved: Vec<_> = contiguous.chain(self.transposed.iter().map(|access| (access, along - 1))).collect();
        let widths = moved.iter().map(|(access, _)| self.group.function.ty(access.value).element.bytes());
        let narrowest = widths.clone().filter(|&bytes| bytes > 1).min().or(widths.min())?;
        let most = if moved.len() > MANY_ARRAYS || !self.transposed.is_empty() { 4 } else { 8 };
        let lanes = (WIDEST_ACCESS / narrowest).min(most);

        let mut multiples = vec![loops[along].size];
        multiples.extend(self.transposed.first().map(|_| loops[along - 1].size));
        for (access, along) in moved.into_iter().filter(|(access, _)| access.is_plain) {
            let mut positions = self.origin();
            for (number, each) in loops.iter().enumerate() {
                each.place(
                    &mut positions,
                    if number == along { Dim::ZERO } else { Dim::index(number as u32, each.size) },
                );
            }
            let strides = summands(placed_at(access.offset, &positions)).into_iter().map(|(size, _)| size);
            multiples.extend(strides.filter(|&size| size.modulo(lanes).as_constant().is_none() && is_total(size)));
        }
        // A multiple of one of the others need not be tested.
        let mut tested: Vec<Dim> = Vec::new();
        for size in multiples {
            if !tested.iter().any(|&earlier| size.exact_div(earlier).is_some()) {
                tested.push(size);
            }
        }
        let rests: Dim = tested.iter().map(|size| size.modulo(lanes)).sum();
        let flag = settled(Dim::ONE - rests.min(1));
        flag.is_valid().then_some(Vectors { lanes, flag, multiples: tested, held: None })
    }
}

/// Whether a size has a value whatever its symbols are.
fn is_total(size: Dim) -> bool {
    let may_fail = &mut |atom| match atom {
        Atom::FloorDiv(_, divisor) | Atom::Mod(_, divisor) => divisor.as_constant().is_none(),
        other => matches!(other, Atom::Named(_)),
    };
    size.is_valid() && !size.mentions(may_fail)
}

/// How many steps some loops take together, where the last goes by vectors.
pub fn steps(loops: &[Loop], lanes: usize) -> Dim {
    extent(loops).floor_div(lanes)
}

/// Sets the positions of the step with this number.
pub fn place(k: &KernelBuilder, loops: &[Loop], lanes: usize, number: Val, positions: &mut [Dim]) -> Lanes {
    let Some((last, outer)) = loops.split_last() else { return Lanes::SCALAR };
    let mut counts = sizes(loops);
    counts[outer.len()] = last.size.floor_div(lanes);
    let numbers = unflattened(k, number, &counts);
    outer.iter().zip(&numbers).for_each(|(each, &at)| each.place(positions, k.new_index(at, each.size)));
    let (position, lanes) = Lanes::at(k, numbers[outer.len()], lanes, last.size, true);
    last.place(positions, position);
    lanes
}
