//! The cheapest chain of collectives from one layout of a tensor to another.

use irc_dialects::dist::{
    Axes, Axis, Collective, DimLayout, Layout, Part, Refinement, Transfer, aligned, beyond_prefix, spelled_out,
};
use irc_dialects::internal::*;
use irc_dialects::ir::{Reducer, Type};
use irc_dialects::shape::Facts;

use crate::sharding::cost::{self, Cost};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Collective(Collective),
    /// Every rank already holds the right elements.
    Relabel,
    /// A whole value becomes one term of a partial one.
    Spread,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub steps: Vec<(Move, Type)>,
    pub cost: Cost,
    /// Where the steps so far lead.
    at: Type,
}

pub fn layout(ty: &Type) -> &Layout {
    ty.dist().as_deref().expect("planned types have layouts")
}

/// What a collective between two layouts moves: elements of the type in which they are held at its start.
pub fn transfer(from: &Type, to: &Type) -> Transfer {
    let mut transfer = Transfer::between(from, to);
    (transfer.sources[0].ty.element, transfer.to.element) = (from.held_element(), from.held_element());
    transfer
}

/// The route between two types that differ only in their layouts.
pub fn between(from: &Type, to: &Type, facts: &Facts) -> Route {
    let mut route = Route { steps: Vec::new(), cost: 0, at: from.clone() };
    if from == to {
        return route;
    }
    let (start, end) = (layout(from), layout(to));
    if let Some(route) = Refinement::between(start.mesh, end.mesh).and_then(|it| on_one_mesh(from, to, it, facts)) {
        return route;
    }
    if let Some(time) = start.mesh.time().filter(|&time| start.uses(time) && !end.uses(time)) {
        route.leave_time(time, facts);
        let rest = between(&route.at, to, facts);
        return Route { steps: [route.steps, rest.steps].concat(), cost: route.cost + rest.cost, at: rest.at };
    }
    // Reductions of different kinds do not commute, so one of them cannot be left pending on its own.
    let first = start.partial.first().map(|&(reducer, _)| reducer);
    let mixed = start.partial.iter().chain(&end.partial).any(|&(reducer, _)| Some(reducer) != first);
    let stays = |entry: &(Reducer, Axis)| {
        start.mesh == end.mesh && end.partial.contains(entry) && (!mixed || start.partial == end.partial)
    };
    let goal = end.with_partial(start.partial.iter().copied().filter(stays).collect());
    if start.mesh != end.mesh {
        route.all_reduce(&[]);
        if layout(&route.at).is_replicated() && start.mesh.lies_with(end.mesh) {
            route.push(Move::Relabel, Layout::replicated(end.mesh, to.rank()));
        } else {
            route.push(Move::Collective(Collective::Permute), goal.clone());
        }
    } else if start.partial != goal.partial {
        route = if mixed { route.reduced_plainly(&goal) } else { route.reduced(&goal, facts) };
    }
    route = route.moved(&goal, facts);
    route.push(Move::Spread, end.clone());
    route
}

/// The route between a mesh and one that refines it, if either has the blocks of both layouts.
fn on_one_mesh(from: &Type, to: &Type, refinement: Refinement, facts: &Facts) -> Option<Route> {
    let on = |mesh, ty: &Type| {
        let moved = match layout(ty) {
            own if own.mesh == mesh => own.clone(),
            own if mesh == refinement.fine => refinement.keeps_blocks(own, facts).then(|| refinement.refined(own))?,
            own => refinement.coarsened(own).filter(|coarse| refinement.keeps_blocks(coarse, facts))?,
        };
        Some(ty.with_dist(Some(moved.into())))
    };
    let (start, end) =
        [refinement.coarse, refinement.fine].into_iter().find_map(|mesh| on(mesh, from).zip(on(mesh, to)))?;
    let mut route = between(&start, &end, facts);
    if start != *from {
        route.steps.insert(0, (Move::Relabel, start));
    }
    route.push(Move::Relabel, layout(to).clone());
    Some(route)
}

/// The layout from which a rank can join its micro-batches alone. Where they are uneven, the blocks of other axes
/// inside them make up no block of the whole, so those axes go first.
pub fn joinable(layout: &Layout, time: Axis) -> Layout {
    let mut dims = layout.dims.clone();
    for dim in &mut dims {
        let DimLayout::Parts(parts) = dim else { continue };
        for Part { size, axes } in parts {
            if let Some(at) = axes.iter().position(|&axis| axis == time)
                && size.exact_div(layout.mesh.group_size(&axes[..=at]).into()).is_none()
            {
                axes.truncate(at + 1);
            }
        }
    }
    Layout::new(layout.mesh, dims, layout.partial.clone())
}

/// One factor of a dim, as it is cut now and as it should be.
#[derive(Clone)]
struct AlignedPart {
    dim: usize,
    held: Part,
    wanted: Axes,
}

/// The factors of all dims, over the same sizes in both layouts.
#[derive(Clone)]
struct Alignment(Vec<AlignedPart>);

impl Alignment {
    /// The factors, and whether all dims could be lined up. The others are to stay as they are.
    fn new(ty: &Type, goal: &Layout, facts: &Facts) -> (Self, bool) {
        let (mut factors, mut complete) = (Vec::new(), true);
        for (dim, (held, wanted)) in layout(ty).dims.iter().zip(&goal.dims).enumerate() {
            let pairs = aligned(held.parts(), wanted.parts(), ty.shape[dim], goal.mesh, facts).unwrap_or_else(|| {
                complete = false;
                spelled_out(held.parts(), ty.shape[dim]).into_iter().map(|part| (part.clone(), part)).collect()
            });
            factors.extend(pairs.into_iter().map(|(held, wanted)| AlignedPart { dim, held, wanted: wanted.axes }));
        }
        (Self(factors), complete)
    }

    fn layout(&self, like: &Layout) -> Layout {
        let of_dim = |dim: usize| self.0.iter().filter(move |factor| factor.dim == dim);
        let dims = (0..like.dims.len()).map(|dim| of_dim(dim).map(|factor| factor.held.clone()).collect());
        Layout::new(like.mesh, dims.map(DimLayout::Parts).collect(), like.partial.clone())
    }

    /// The axes that a factor still lacks, if it has none that must go first.
    fn lacking(&self, factor: usize) -> Axes {
        let AlignedPart { held, wanted, .. } = &self.0[factor];
        wanted.strip_prefix(&held.axes[..]).map(Axes::from).unwrap_or_default()
    }

    /// Cuts by each lacking axis that `in_use` does not name.
    fn slice(&mut self, in_use: &Layout) {
        for factor in 0..self.0.len() {
            let lacking = self.lacking(factor);
            self.0[factor].held.axes.extend(lacking.into_iter().take_while(|&axis| !in_use.uses(axis)));
        }
    }

    /// Moves axes that are the last to cut one factor to the end of another that lacks them.
    fn trade(&mut self) {
        for (factor, lacking) in (0..self.0.len()).map(|factor| (factor, self.lacking(factor))).collect::<Vec<_>>() {
            let ends_with_them = |axes: &[Axis]| {
                let last = self
                    .0
                    .iter()
                    .map(|other| other.held.axes.iter().rev().take_while(|axis| axes.contains(axis)).count());
                last.sum::<usize>() == axes.len()
            };
            if let Some(axes) =
                (1..=lacking.len()).rev().map(|count| &lacking[..count]).find(|axes| ends_with_them(axes))
            {
                self.0.iter_mut().for_each(|other| other.held.axes.retain(|axis| !axes.contains(axis)));
                self.0[factor].held.axes.extend_from_slice(axes);
            }
        }
    }

    fn gather(&mut self) {
        for AlignedPart { held, wanted, .. } in &mut self.0 {
            held.axes.truncate(held.axes.len() - beyond_prefix(&held.axes, wanted).len());
        }
    }
}

impl Route {
    fn push(&mut self, mut how: Move, to: Layout) {
        let to = self.at.with_dist(Some(to.into()));
        if self.at == to {
            return;
        }
        if let Move::Collective(kind) = how {
            let transfer = transfer(&self.at, &to);
            let cutting = |ty: &Type| layout(ty).split_only_by(|axis| layout(ty).mesh.size(axis) > 1).dims;
            let alone = transfer.mesh() == layout(&to).mesh && transfer.mesh().group_size(&transfer.axes()) == 1;
            // Even with one micro-batch, this is where the work on it begins or ends.
            let in_time = |ty: &Type| layout(ty).mesh.time().is_some_and(|time| layout(ty).uses(time));
            match alone && cutting(&self.at) == cutting(&to) && in_time(&self.at) == in_time(&to) {
                true => how = Move::Relabel,
                false => self.cost += cost::of_collective(kind, &transfer),
            }
        }
        if how != Move::Relabel {
            self.cost += cost::of_memory(&to);
        }
        self.steps.push((how, to.clone()));
        self.at = to;
    }

    /// Adds up or joins the micro-batches. That comes first, so that what follows is done once and not for each.
    fn leave_time(&mut self, time: Axis, facts: &Facts) {
        let start = layout(&self.at).clone();
        if start.reducer_along(time).is_some() {
            return self.push(Move::Collective(Collective::AllReduce), start.without(time));
        }
        *self = self.clone().moved(&joinable(&start, time), facts);
        self.push(Move::Collective(Collective::AllGather), layout(&self.at).without(time));
    }

    fn step(&mut self, kind: Collective, factors: &Alignment) {
        self.push(Move::Collective(kind), factors.layout(layout(&self.at)));
    }

    fn slice(&mut self, factors: &mut Alignment) {
        factors.slice(layout(&self.at));
        self.step(Collective::LocalSlice, factors);
    }

    /// Reduces along every partial axis but those of `kept`, one kind of reduction at a time.
    fn all_reduce(&mut self, kept: &[(Reducer, Axis)]) {
        while let Some(&(reducer, _)) = layout(&self.at).partial.iter().find(|entry| !kept.contains(entry)) {
            let left = layout(&self.at)
                .partial
                .iter()
                .copied()
                .filter(|&(other, axis)| other != reducer || kept.contains(&(other, axis)));
            self.push(Move::Collective(Collective::AllReduce), layout(&self.at).with_partial(left.collect()));
        }
    }

    fn reduced_plainly(mut self, goal: &Layout) -> Self {
        self.all_reduce(&goal.partial);
        self
    }

    /// Reduces before or after moving the terms, whichever is cheaper.
    fn reduced(self, goal: &Layout, facts: &Facts) -> Self {
        let pending = layout(&self.at).partial_axes();
        let beside = goal.split_only_by(|axis| !pending.contains(&axis)).with_partial(layout(&self.at).partial.clone());
        let first = self.clone().scattered(goal, facts).moved(goal, facts);
        let last = self.moved(&beside, facts).scattered(goal, facts).moved(goal, facts);
        if last.cost < first.cost { last } else { first }
    }

    /// Scatters the sums along the axes that the goal splits by, and all-reduces the others.
    fn scattered(mut self, goal: &Layout, facts: &Facts) -> Self {
        let (mut factors, _) = Alignment::new(&self.at, goal, facts);
        self.push(Move::Relabel, factors.layout(layout(&self.at)));
        self.slice(&mut factors);
        let mut partial = layout(&self.at).partial.clone();
        for AlignedPart { held, wanted, .. } in &mut factors.0 {
            held.axes.extend(wanted.iter().copied().filter(|&axis| partial.iter().any(|&(_, along)| along == axis)));
            partial.retain(|(_, along)| !wanted.contains(along));
        }
        let scattered = factors.layout(&layout(&self.at).with_partial(partial));
        self.push(Move::Collective(Collective::ReduceScatter), scattered);
        self.slice(&mut factors);
        self.reduced_plainly(goal)
    }

    /// Moves the blocks. A permute brings each rank just what it lacks, so no other chain is cheaper.
    fn moved(self, goal: &Layout, facts: &Facts) -> Self {
        if layout(&self.at) == goal {
            return self;
        }
        let (mut chain, mut direct) = (self.clone(), self);
        let is_plain = chain.chain(goal, facts);
        // One plain collective is as cheap as can be, even where short blocks, counted in full, say otherwise.
        if is_plain == Some(true) {
            return chain;
        }
        direct.push(Move::Collective(Collective::Permute), goal.clone());
        let is_as_cheap = is_plain.is_some() && cost::bytes_moved(chain.cost) <= cost::bytes_moved(direct.cost);
        if is_as_cheap { chain } else { direct }
    }

    /// Reaches the goal without a permute, if it can. Says whether at most one collective, after any slices, did it.
    fn chain(&mut self, goal: &Layout, facts: &Facts) -> Option<bool> {
        let (mut factors, true) = Alignment::new(&self.at, goal, facts) else { return None };
        self.push(Move::Relabel, factors.layout(goal));
        self.slice(&mut factors);
        let sliced = self.steps.len();
        factors.trade();
        self.step(Collective::AllToAll, &factors);
        self.slice(&mut factors);
        factors.gather();
        self.step(Collective::AllGather, &factors);
        self.slice(&mut factors);
        let is_plain = self.steps.len() <= sliced + 1;
        self.push(Move::Relabel, goal.clone());
        Some(is_plain)
    }
}
