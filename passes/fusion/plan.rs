//! How a group runs as one kernel. The pass merges two groups only if their union has a plan, and the lowering follows
//! that same plan, so what is legal is decided in one place.

use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Description, Expr, FactorKind, Value};
use irc_dialects::shape::{Dim, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attention::AttentionPlan;
use super::group::{Group, Node};
use super::index::variables;
use super::reads::{Read, Reads, Use};
use super::route::{Level, Place, Readers, Routes, Space};

/// The most operations in a row that one nest may hold, which bounds the lowering's recursion.
pub const DEEPEST: usize = 128;
/// The most operations that the pass puts in one nest, which keeps it linear.
pub const MOST_OPERATIONS: usize = 256;
/// The most pieces of concats, beyond two of each, that one nest chooses between. The time to compile that choice grows
/// with the square of their number.
pub const MOST_EXTRA_PIECES: usize = 30;
const MOST_SWEEPS: usize = 12;

pub fn extra_pieces(description: &Description) -> usize {
    if matches!(description.body, Expr::FirstPresent(_)) { description.operands.len().saturating_sub(2) } else { 0 }
}

/// Whether an operation has too many pieces for one nest, so that each is copied by itself.
pub fn is_wide(description: &Description) -> bool {
    extra_pieces(description) > MOST_EXTRA_PIECES
}

/// Whether an operation can be done as a piece of a wide concat is copied. No other shares the concat's group.
pub fn fits_a_piece(node: &Node) -> bool {
    node.is_layout() || node.is_trivial() && node.operands.is_empty()
}

fn goes_by_pieces(group: &Group) -> bool {
    let Some((last, others)) = group.nodes.split_last() else { return false };
    is_wide(&last.description) && group.outputs == [last.result] && others.iter().all(fits_a_piece)
}

/// Why operations cannot share a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("a path through another kernel or a collective leads from the one to the other")]
    Cycle,
    #[error("too much of the program lies between them")]
    TooFar,
    #[error("no route of index transforms leads from the one loop nest to the other")]
    NoRoute,
    #[error("a reduction is needed before the whole of it can have been computed")]
    Unfinished,
    #[error("a value would be computed again at too many indices")]
    TooManyIndices,
    #[error("only some of the indices of a gather would be checked")]
    UncheckedIndices,
    #[error("the kernel would be too large")]
    TooLarge,
    #[error("a scan or a scatter has a loop nest of its own")]
    Alone,
    #[error("a product's epilogue must be elementwise, and must keep the last dim in one piece")]
    NotAnEpilogue,
    #[error("a library makes the product, and adds only a bias and a ReLU or a 16-bit GELU")]
    LibraryCall,
    #[error("only changes of layout go into the operands of a product")]
    NotAnOperand,
    #[error("computing it again costs more than storing it")]
    Dearer,
    #[error("it is one of several totals that are joined for several readers, so it runs beside the others")]
    SharedTotals,
    #[error("they lie far apart, and more memory would be held in between")]
    HoldsMore,
    #[error("what depends only on weights is computed once, when they are loaded")]
    Constant,
    #[error("it has no elements")]
    Empty,
    #[error("no stage that is switched on joins such kernels")]
    NoStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Store(Level),
    /// A reduction along each row.
    Along,
    /// A reduction across the rows, which is complete only once they all are.
    Across,
    /// A reduction to one element, of every element of the nest or of one value for each row.
    Total(Level),
    Scan,
    Scatter,
}

/// When in the run of a nest something is known.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    DuringSweeps,
    AfterColumns,
    AfterTotals,
}

impl Moment {
    const ALL: [Self; 3] = [Self::DuringSweeps, Self::AfterColumns, Self::AfterTotals];

    fn of(role: Role) -> Self {
        match role {
            Role::Across | Role::Store(Level::Column) => Self::AfterColumns,
            Role::Total(_) | Role::Store(Level::Whole) => Self::AfterTotals,
            _ => Self::DuringSweeps,
        }
    }
}

/// Something that a nest does for its own sake. All else is computed where a root reads it.
#[derive(Clone, Debug)]
pub struct Root {
    pub value: Value,
    pub role: Role,
    pub index: Shape,
    /// Where the factors of a reduction, a scan or a scatter stand.
    pub at: Shape,
    /// The sweep over the row in which it happens.
    pub sweep: usize,
}

impl Root {
    /// Whether it has work at every element of the nest.
    pub fn is_swept(&self) -> bool {
        !matches!(self.role, Role::Store(Level::Row | Level::Column | Level::Whole) | Role::Total(Level::Row))
    }
}

#[derive(Clone, Debug)]
pub struct Nest {
    pub anchor: Value,
    pub space: Space,
    /// Results of contractions that are given, one element for each point of the nest.
    pub products: Vec<Value>,
    pub roots: Vec<Root>,
    pub uses: Vec<Use>,
}

#[derive(Clone, Debug)]
pub struct KernelPlan {
    pub kind: Kind,
    /// For attention: the rows of scores, then the epilogues.
    pub nests: Vec<Nest>,
    pub attention: Option<AttentionPlan>,
}

/// Makes the nests of one group.
pub(super) struct NestPlanner<'a> {
    pub group: &'a Group<'a>,
    pub readers: Readers,
}

impl KernelPlan {
    pub(super) fn new(group: &Group) -> Result<Self, Refusal> {
        let planner = NestPlanner::new(group)?;
        let is_tiled = group.contractions().any(|node| !node.is_empty());
        if is_tiled { planner.products() } else { planner.loops() }
    }

    /// A plan in which contractions are reductions like any other.
    pub fn untiled(group: &Group) -> Result<Self, Refusal> {
        NestPlanner::new(group)?.loops()
    }
}

impl<'a> NestPlanner<'a> {
    fn new(group: &'a Group<'a>) -> Result<Self, Refusal> {
        let (mut readers, mut depths) = (Readers::default(), Vec::new());
        for (position, node) in group.nodes.iter().enumerate() {
            for (operand, &value) in node.operands.iter().enumerate() {
                readers.entry(value).or_default().push((position, operand));
            }
            let producers = node.operands.iter().filter_map(|&value| group.position(value));
            depths.push(1 + producers.map(|at| depths[at]).max().unwrap_or(0));
        }
        if depths.iter().any(|&depth: &usize| depth > DEEPEST) {
            return Err(Refusal::TooLarge);
        }
        if group.nodes.len() > 1 && group.nodes.iter().any(|node| node.is_empty()) {
            return Err(Refusal::Empty);
        }
        Ok(Self { group, readers })
    }

    fn loops(&self) -> Result<KernelPlan, Refusal> {
        let group = self.group;
        let is_root = |&at: &usize| !group.nodes[at].is_trivial() || group.outputs.contains(&group.nodes[at].result);
        let mut open: Vec<usize> = (0..group.nodes.len()).filter(is_root).collect();
        // A reduction of the innermost factor makes the best rows; the last result makes the best map.
        open.sort_by_key(|&at| match group.nodes[at].description.factors.last() {
            _ if group.nodes[at].is_trivial() => (3, usize::MAX - at),
            _ if group.nodes[at].description.ty.count() == Dim::ONE => (2, at),
            last => (usize::from(last.is_none_or(|factor| factor.kind == FactorKind::Parallel)), at),
        });
        let mut nests = Vec::new();
        while let Some(&first) = open.first() {
            let values: Vec<Value> = open.iter().map(|&at| group.nodes[at].result).collect();
            let nest = self.nest(first, &values)?;
            open.retain(|&at| !nest.roots.iter().any(|root| root.value == group.nodes[at].result));
            nests.push(nest);
        }
        let kind = |root: &Root| match root.role {
            Role::Store(_) => None,
            Role::Along | Role::Across | Role::Total(_) => Some(Kind::Reduce),
            Role::Scan => Some(Kind::Scan),
            Role::Scatter => Some(Kind::Scatter),
        };
        let kind = match &nests[..] {
            [nest] => nest.roots.iter().find_map(kind).unwrap_or(Kind::Map),
            _ => Kind::Horizontal,
        };
        Ok(KernelPlan { kind, nests, attention: None })
    }

    /// The nest of one anchor, with those of the `open` roots that routes lead to.
    fn nest(&self, anchor: usize, open: &[Value]) -> Result<Nest, Refusal> {
        let (group, node) = (self.group, &self.group.nodes[anchor]);
        let factors = &node.description.factors;
        let columns = (0..factors.len()).filter(|&axis| factors[axis].kind != FactorKind::Parallel).collect();
        let space = Space { sizes: node.description.sizes(), columns };
        let alone = match node.description.combine {
            Combine::Update(_) => Some(Role::Scatter),
            _ => factors.iter().any(|factor| factor.kind == FactorKind::Scanned).then_some(Role::Scan),
        };
        let at = variables(&space.sizes);
        let own = |role| Root { value: node.result, role, index: node.result_index(&at), at: at.clone(), sweep: 0 };
        let roots = match alone {
            Some(_) if !group.outputs.contains(&node.result) => return Err(Refusal::Alone),
            Some(role) => vec![own(role)],
            None if node.is_empty() && node.is_trivial() => vec![own(Role::Store(Level::Element))],
            None if node.is_empty() => vec![own(Role::Along), own(Role::Store(Level::Row))],
            None => self.roots(
                &Routes::new(group, &self.readers, &space, false).starting_at_node(anchor),
                open,
                &group.outputs,
            ),
        };
        if !roots.iter().any(|root| root.value == node.result) {
            return Err(Refusal::NoRoute);
        }
        if alone == Some(Role::Scatter) {
            self.detached(node.operands[0])?;
        }
        self.scheduled(Nest { anchor: node.result, space, products: Vec::new(), roots, uses: Vec::new() })
    }

    /// The reductions among the `open` values that routes have reached, and the stores of those that are `stored`.
    pub fn roots(&self, routes: &Routes, open: &[Value], stored: &[Value]) -> Vec<Root> {
        let mut roots = Vec::new();
        for (position, node) in self.group.nodes.iter().enumerate().filter(|(_, node)| open.contains(&node.result)) {
            let (value, at) = (node.result, routes.nodes.get(&position));
            let Some(Place { index, level }) = routes.values.get(&value) else { continue };
            let root = |role, at: Shape| Root { value, role, index: index.clone(), at, sweep: 0 };
            match at.filter(|_| !node.is_trivial()) {
                Some(at) if node.result_index(&at.index) == *index => {
                    let role = match (at.level, *level) {
                        (Level::Element, Level::Row) => Role::Along,
                        (Level::Element, Level::Column) => Role::Across,
                        (from, Level::Whole) => Role::Total(from),
                        _ => continue,
                    };
                    roots.push(root(role, at.index.clone()));
                }
                None if node.is_trivial() || routes.is_given(node) => {}
                _ => continue,
            }
            if stored.contains(&value) {
                roots.push(root(Role::Store(*level), Shape::new()));
            }
        }
        roots
    }

    /// Gives each root its sweep, and checks that each reduction is read only where and when it is known.
    pub fn scheduled(&self, nest: Nest) -> Result<Nest, Refusal> {
        let places = vec![variables(&nest.space.sizes); nest.products.len()];
        self.scheduled_at(nest, &places, false)
    }

    /// As [`Self::scheduled`], for products that are given at these indices. With `stores_last`, no element is stored
    /// before the last sweep.
    pub fn scheduled_at(&self, mut nest: Nest, places: &[Shape], stores_last: bool) -> Result<Nest, Refusal> {
        let group = self.group;
        self.assign_sweeps(&mut nest, stores_last);
        let mut reads = Moment::ALL.map(|_| Reads::new(group));
        for root in &nest.roots {
            if root.sweep >= MOST_SWEEPS {
                return Err(Refusal::TooLarge);
            }
            let (read, sweeps) = (Read::whole(root.index.clone()), u64::from(root.is_swept()) << root.sweep);
            match group.node(root.value).filter(|_| !matches!(root.role, Role::Store(_))) {
                Some(node) => reads[Moment::DuringSweeps as usize].add_operands(node, &read, &root.at, sweeps),
                None => reads[Moment::of(root.role) as usize].add(root.value, read, sweeps),
            }
        }
        for (moment, reads) in Moment::ALL.into_iter().zip(reads) {
            let is_in_sweeps = moment == Moment::DuringSweeps;
            let is_reduction = |root: &&Root| matches!(root.role, Role::Along | Role::Across | Role::Total(_));
            let known: Vec<&Root> =
                nest.roots.iter().filter(is_reduction).filter(|root| Moment::of(root.role) == moment).collect();
            let uses = reads.finish(&nest.space.columns)?;
            let is_known = |each: &Use| {
                group.node(each.value).is_none_or(|node| node.is_trivial())
                    || known.iter().any(|root| root.value == each.value && root.index == each.read.index)
                    || is_in_sweeps
                        && nest.products.iter().zip(places).any(|given| given == (&each.value, &each.read.index))
            };
            if !uses.iter().all(is_known) || !is_in_sweeps && known.is_empty() && !uses.is_empty() {
                return Err(Refusal::Unfinished);
            }
            nest.uses.extend(uses);
        }
        let nodes = nest.uses.iter().filter_map(|each| group.node(each.value));
        let pieces: usize = nodes.map(|node| extra_pieces(&node.description)).sum();
        if pieces > MOST_EXTRA_PIECES && !goes_by_pieces(group) {
            return Err(Refusal::TooLarge);
        }
        Ok(nest)
    }

    /// Puts each root into the first sweep in which all that it reads is known.
    fn assign_sweeps(&self, nest: &mut Nest, stores_last: bool) {
        let along: FxHashSet<Value> =
            nest.roots.iter().filter(|root| root.role == Role::Along).map(|root| root.value).collect();
        // The first sweep in which each value is known.
        let mut ready: FxHashMap<Value, usize> = FxHashMap::default();
        for node in self.group.nodes.iter().filter(|node| !nest.products.contains(&node.result)) {
            let operands = node.operands.iter().filter_map(|value| ready.get(value)).max().unwrap_or(&0);
            ready.insert(node.result, operands + usize::from(along.contains(&node.result)));
        }
        for root in &mut nest.roots {
            root.sweep = ready.get(&root.value).unwrap_or(&0) - usize::from(root.role == Role::Along);
        }
        if stores_last {
            let last = nest.roots.iter().filter(|root| root.is_swept()).map(|root| root.sweep).max().unwrap_or(0);
            let stores = nest.roots.iter_mut().filter(|root| root.role == Role::Store(Level::Element));
            stores.for_each(|root| root.sweep = last);
        }
    }

    /// Checks that any element of a value can be computed from the inputs alone.
    pub fn detached(&self, value: Value) -> Result<(), Refusal> {
        let mut reads = Reads::new(self.group);
        reads.add(value, Read::whole(variables(&self.group.function.ty(value).shape)), 0);
        let is_plain = |each: &Use| self.group.node(each.value).is_none_or(|node| node.is_trivial());
        if reads.finish(&[])?.iter().all(is_plain) { Ok(()) } else { Err(Refusal::NotAnOperand) }
    }
}
