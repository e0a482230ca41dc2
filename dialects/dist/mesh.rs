//! Meshes: ranks arranged in a grid with named axes.

use std::fmt;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use crate::intern::Interner;
use crate::shape::{Bindings, Dim, List};
use crate::{Name, Result, did_you_mean, ensure, error};

/// A position among a mesh's axes.
pub type Axis = usize;

/// A grid of ranks, numbered in row-major order.
///
/// The last axis may run in time: its positions are the micro-batches, which each rank takes one after another. In
/// micro-batch `m`, the rank `r` counts as `r + m * ranks`.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Mesh(&'static Grid);

/// Grids are interned, and every layout has one.
impl PartialEq for Mesh {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Mesh {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Grid {
    name: Name,
    axes: Vec<(Name, i64)>,
    coords: Vec<Name>,
    time: Option<Axis>,
    placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Placement {
    /// On the first ranks, with further copies of the mesh on any others.
    Everywhere,
    /// On these ranks, in row-major order.
    Chosen(Vec<usize>),
    /// On those ranks of a declared mesh that have one of some positions along an axis.
    Stages(Axis, Vec<usize>),
}

impl Grid {
    fn interned(self) -> Mesh {
        static GRIDS: Interner<Grid> = Interner::new();
        Mesh(GRIDS.intern(self))
    }
}

impl Mesh {
    /// The most meshes that a function may have.
    pub const MAX_COUNT: usize = 64;
    const MAX_AXES: usize = 8;
    pub const MAX_RANKS: i64 = 1 << 20;

    /// The mesh at `position` among its function's. Coordinates of all but the first are written `coord(mesh.axis)`.
    pub fn new(name: &str, axes: &[(&str, i64)], position: usize) -> Result<Self> {
        ensure!((1..=Self::MAX_AXES).contains(&axes.len()), Unsupported, "a mesh has 1 to {} axes", Self::MAX_AXES);
        for word in axes.iter().map(|&(axis, _)| axis).chain([name]) {
            ensure!(
                crate::text::is_symbol_name(word) && word != "_",
                Invalid,
                "`{word}` cannot name a mesh or an axis"
            );
        }
        for (at, &(axis, size)) in axes.iter().enumerate() {
            ensure!(size >= 1, Invalid, "the mesh axis `{axis}` must have a size of 1 or more, not {size}");
            ensure!(axes[..at].iter().all(|&(other, _)| other != axis), Invalid, "the mesh has two axes `{axis}`");
        }
        let ranks = axes.iter().fold(1i64, |ranks, &(_, size)| ranks.saturating_mul(size));
        ensure!(ranks <= Self::MAX_RANKS, Unsupported, "a mesh has at most {} ranks", Self::MAX_RANKS);
        let coord = |axis: &str| if position == 0 { axis.into() } else { Name::new(&format!("{name}.{axis}")) };
        let grid = Grid {
            name: name.into(),
            axes: axes.iter().map(|&(axis, size)| (axis.into(), size)).collect(),
            coords: axes.iter().map(|&(axis, _)| coord(axis)).collect(),
            time: None,
            placement: Placement::Everywhere,
        };
        Ok(grid.interned())
    }

    /// The mesh on some ranks of the world, which are given in row-major order.
    pub fn on_ranks(self, ranks: &[i64]) -> Result<Self> {
        let (name, count) = (self.name(), self.ranks());
        ensure!(self.time().is_none(), Unsupported, "a mesh with micro-batches cannot choose its ranks");
        ensure!(ranks.len() == count, Invalid, "the mesh `{name}` has {count} ranks, but {} are listed", ranks.len());
        let mut seen = FxHashSet::default();
        for &rank in ranks {
            ensure!((0..Self::MAX_RANKS).contains(&rank), Invalid, "there is no rank {rank}");
            ensure!(seen.insert(rank), Invalid, "the mesh `{name}` lists the rank {rank} twice");
        }
        let placement = Placement::Chosen(ranks.iter().map(|&rank| rank as usize).collect());
        Ok(Grid { placement, ..self.0.clone() }.interned())
    }

    /// The mesh with one more axis, which runs in time. With no mesh, that is the only axis of one rank.
    pub fn with_time(mesh: Option<Self>, axis: &str, size: i64) -> Result<Self> {
        let time = Self::new(mesh.map_or("world", |mesh| mesh.name().as_str()), &[(axis, size)], 0)?;
        let Some(mesh) = mesh else { return Ok(time.only_in_time()) };
        ensure!(mesh.time().is_none(), Invalid, "only the last axis of a mesh can run in time");
        ensure!(mesh.chosen_ranks().is_none(), Unsupported, "a mesh with micro-batches cannot choose its ranks");
        ensure!(mesh.axis(axis).is_err(), Invalid, "the mesh has two axes `{axis}`");
        let (axes, coords) = ([mesh.axes(), time.axes()].concat(), [&mesh.0.coords[..], &time.0.coords].concat());
        Ok(Grid { axes, coords, time: Some(mesh.axes().len()), ..mesh.0.clone() }.interned())
    }

    /// A mesh of one axis, with that axis running in time.
    pub(crate) fn only_in_time(self) -> Self {
        Grid { time: Some(0), ..self.0.clone() }.interned()
    }

    /// The part of a declared mesh that has one of some positions along an axis.
    pub fn stages(self, axis: Axis, positions: &[usize]) -> Result<Self> {
        let (name, size) = self.axes()[axis];
        let is_plain = self.0.placement == Placement::Everywhere && self.time() != Some(axis);
        ensure!(is_plain, Invalid, "the axis `{name}` of `{}` has no stages", self.name());
        let fits = positions.is_sorted_by(|a, b| a < b) && positions.last().is_some_and(|&last| last < size as usize);
        ensure!(fits, Invalid, "the positions along `{name}` must rise, and lie below {size}");
        if positions.len() == size as usize {
            return Ok(self);
        }
        Ok(Grid { placement: Placement::Stages(axis, positions.to_vec()), ..self.0.clone() }.interned())
    }

    /// The mesh as its function declares it: with all its [stages](Self::stages).
    pub fn declared(self) -> Self {
        match self.0.placement {
            Placement::Stages(..) => Grid { placement: Placement::Everywhere, ..self.0.clone() }.interned(),
            _ => self,
        }
    }

    /// The axis that runs in time.
    pub fn time(self) -> Option<Axis> {
        self.0.time
    }

    pub fn chosen_ranks(self) -> Option<&'static [usize]> {
        if let Placement::Chosen(ranks) = &self.0.placement { Some(ranks) } else { None }
    }

    /// Whether it has just these axes and sizes, in this order.
    pub fn has_axes(self, axes: &[(&str, i64)]) -> bool {
        self.axes().iter().map(|(name, size)| (name.as_str(), *size)).eq(axes.iter().copied())
    }

    /// Whether it has chosen just these ranks, in this order.
    pub fn has_chosen(self, ranks: &[i64]) -> bool {
        self.chosen_ranks().is_some_and(|own| own.iter().map(|&rank| rank as i64).eq(ranks.iter().copied()))
    }

    /// Whether the same ranks hold values of both meshes, so that nothing needs to be sent from one to the other.
    pub fn lies_with(self, other: Self) -> bool {
        self.0.placement == other.0.placement
    }

    /// Whether a rank holds blocks of the values on this mesh.
    pub fn contains(self, rank: usize) -> bool {
        match &self.0.placement {
            Placement::Everywhere => true,
            Placement::Chosen(ranks) => ranks.contains(&rank),
            Placement::Stages(axis, positions) => positions.contains(&self.position(rank, *axis)),
        }
    }

    /// The rank whose blocks come first.
    pub fn first_rank(self) -> usize {
        match &self.0.placement {
            Placement::Stages(axis, positions) => positions[0] * self.stride(*axis),
            _ => self.rank_at(0),
        }
    }

    /// The rank at a row-major index.
    pub fn rank_at(self, index: usize) -> usize {
        self.chosen_ranks().map_or(index, |ranks| ranks[index])
    }

    /// A rank that is not among the chosen ones counts as the first.
    pub fn index_of(self, rank: usize) -> usize {
        self.chosen_ranks().map_or(rank, |ranks| ranks.iter().position(|&own| own == rank).unwrap_or(0))
    }

    /// How a type names the mesh.
    pub fn reference(self) -> impl fmt::Display {
        fmt::from_fn(move |f| match &self.0.placement {
            Placement::Stages(axis, positions) => {
                write!(f, "{} at {} {}", self.name(), self.axis_name(*axis), List(positions))
            }
            _ => write!(f, "{}", self.name()),
        })
    }

    pub fn name(self) -> Name {
        self.0.name
    }

    /// The name and size of each axis, major first.
    pub fn axes(self) -> &'static [(Name, i64)] {
        &self.0.axes
    }

    pub fn axis(self, name: &str) -> Result<Axis> {
        let names = || self.axes().iter().map(|(axis, _)| axis.as_str());
        let unknown =
            || error!(Invalid, "the mesh `{}` has no axis `{name}`{}", self.name(), did_you_mean(name, names()));
        names().position(|axis| axis == name).ok_or_else(unknown)
    }

    pub fn axis_name(self, axis: Axis) -> Name {
        self.0.axes[axis].0
    }

    pub fn size(self, axis: Axis) -> i64 {
        self.0.axes[axis].1
    }

    fn axes_in_space(self) -> &'static [(Name, i64)] {
        &self.axes()[..self.time().unwrap_or(self.axes().len())]
    }

    pub fn ranks(self) -> usize {
        self.axes_in_space().iter().map(|&(_, size)| size as usize).product()
    }

    /// How many ranks differ from one rank only along these axes, itself included.
    pub fn group_size(self, axes: &[Axis]) -> i64 {
        axes.iter().map(|&axis| self.size(axis)).product()
    }

    /// How far apart neighbours along an axis are numbered.
    pub fn stride(self, axis: Axis) -> usize {
        let minor = self.axes_in_space().get(axis + 1..);
        minor.map_or(self.ranks(), |minor| minor.iter().map(|&(_, size)| size as usize).product())
    }

    /// A rank's position along an axis. Ranks beyond the mesh form further copies of it.
    pub fn position(self, rank: usize, axis: Axis) -> usize {
        self.index_of(rank) / self.stride(axis) % self.size(axis) as usize
    }

    /// The ranks that differ from `rank` only along these axes, in rising order.
    pub fn group(self, rank: usize, axes: &[Axis]) -> Vec<usize> {
        let mut members = vec![self.index_of(rank)];
        for axis in (0..self.axes().len()).filter(|axis| axes.contains(axis)) {
            let (stride, own) = (self.stride(axis), self.position(rank, axis));
            let line = |member: usize| (0..self.size(axis) as usize).map(move |at| member + at * stride - own * stride);
            members = members.into_iter().flat_map(line).collect();
        }
        members.iter_mut().for_each(|member| *member = self.rank_at(*member));
        members.sort_unstable();
        members
    }

    /// How many ranks run a program with these meshes: enough for all chosen ranks, and for whole copies of the others.
    pub fn world_size(meshes: &[Self]) -> Result<usize> {
        let chosen = meshes.iter().filter_map(|mesh| mesh.chosen_ranks()).flatten().max().map_or(1, |last| last + 1);
        let mut copied = meshes.iter().filter(|mesh| mesh.chosen_ranks().is_none());
        let common = copied.try_fold(1, |world, mesh| {
            let multiples = (1..=Self::MAX_RANKS as usize / world).map(|copies| copies * world);
            let common = multiples.into_iter().find(|ranks| ranks % mesh.ranks() == 0);
            common.ok_or_else(|| error!(Unsupported, "the meshes together need more than {} ranks", Self::MAX_RANKS))
        })?;
        Ok(chosen.next_multiple_of(common))
    }

    /// Binds the coordinates of a rank.
    pub fn bind_coords(self, rank: usize, bindings: &mut Bindings) {
        for axis in 0..self.axes().len() {
            bindings.set_coord(self.coord_name(axis), self.position(rank, axis) as i64);
        }
    }

    /// The name under which a run binds a rank's position along an axis.
    pub fn coord_name(self, axis: Axis) -> Name {
        self.0.coords[axis]
    }

    /// A rank's position along an axis.
    pub fn coord(self, axis: Axis) -> Dim {
        Dim::coord(self.coord_name(axis), self.size(axis))
    }
}

impl fmt::Display for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> = self.axes().iter().map(|(name, size)| format!("{name} = {size}")).collect();
        let in_time = if self.time().is_some() { " in time" } else { "" };
        write!(f, "mesh {} = [{}{in_time}]", self.name(), axes.join(", "))?;
        self.chosen_ranks().iter().try_for_each(|ranks| write!(f, " on ranks {}", List(ranks)))
    }
}
