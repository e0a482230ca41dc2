//! Meshes: ranks arranged in a grid with named axes.

use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use crate::shape::{Bindings, Dim};
use crate::{Name, Result, did_you_mean, ensure, error};

/// A position among a mesh's axes.
pub type Axis = usize;

/// A grid of ranks, numbered in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mesh(&'static Grid);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Grid {
    name: Name,
    axes: Vec<(Name, i64)>,
    coords: Vec<Name>,
}

impl Mesh {
    /// The most meshes that a function may have.
    pub const MAX_COUNT: usize = 64;
    const MAX_AXES: usize = 8;
    pub const MAX_RANKS: i64 = 1 << 20;

    /// The mesh at `position` among its function's. Coordinates of all but the first are written `coord(mesh.axis)`.
    pub fn new(name: &str, axes: &[(&str, i64)], position: usize) -> Result<Self> {
        static GRIDS: LazyLock<Mutex<FxHashSet<&'static Grid>>> = LazyLock::new(Mutex::default);
        ensure!((1..=Self::MAX_AXES).contains(&axes.len()), Unsupported, "a mesh has 1 to {} axes", Self::MAX_AXES);
        for word in axes.iter().map(|axis| axis.0).chain([name]) {
            ensure!(
                crate::text::is_symbol_name(word) && word != "_",
                Invalid,
                "`{word}` cannot name a mesh or an axis"
            );
        }
        for (at, &(axis, size)) in axes.iter().enumerate() {
            ensure!(size >= 1, Invalid, "the mesh axis `{axis}` must have a size of 1 or more, not {size}");
            ensure!(axes[..at].iter().all(|other| other.0 != axis), Invalid, "the mesh has two axes `{axis}`");
        }
        let ranks = axes.iter().fold(1i64, |ranks, axis| ranks.saturating_mul(axis.1));
        ensure!(ranks <= Self::MAX_RANKS, Unsupported, "a mesh has at most {} ranks", Self::MAX_RANKS);
        let coord = |axis: &str| if position == 0 { axis.into() } else { Name::new(&format!("{name}.{axis}")) };
        let grid = Grid {
            name: name.into(),
            axes: axes.iter().map(|&(axis, size)| (axis.into(), size)).collect(),
            coords: axes.iter().map(|axis| coord(axis.0)).collect(),
        };
        let mut grids = GRIDS.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Self(grids.get(&grid).copied().unwrap_or_else(|| {
            let stored: &'static Grid = Box::leak(Box::new(grid));
            grids.insert(stored);
            stored
        })))
    }

    pub fn name(self) -> Name {
        self.0.name
    }

    /// The name and size of each axis, major first.
    pub fn axes(self) -> &'static [(Name, i64)] {
        &self.0.axes
    }

    pub fn axis(self, name: &str) -> Result<Axis> {
        let names = || self.axes().iter().map(|axis| axis.0.as_str());
        let unknown =
            || error!(Invalid, "the mesh `{}` has no axis `{name}`{}", self.name(), did_you_mean(name, names()));
        names().position(|axis| axis == name).ok_or_else(unknown)
    }

    pub fn size(self, axis: Axis) -> i64 {
        self.0.axes[axis].1
    }

    pub fn ranks(self) -> usize {
        self.axes().iter().map(|axis| axis.1 as usize).product()
    }

    /// How many ranks differ from one rank only along these axes, itself included.
    pub fn group_size(self, axes: &[Axis]) -> i64 {
        axes.iter().map(|&axis| self.size(axis)).product()
    }

    /// How far apart neighbours along an axis are numbered.
    pub fn stride(self, axis: Axis) -> usize {
        self.axes()[axis + 1..].iter().map(|axis| axis.1 as usize).product()
    }

    /// A rank's position along an axis. Ranks beyond the mesh form further copies of it.
    pub fn position(self, rank: usize, axis: Axis) -> usize {
        rank / self.stride(axis) % self.size(axis) as usize
    }

    /// The ranks that differ from `rank` only along these axes, in rising order.
    pub fn group(self, rank: usize, axes: &[Axis]) -> Vec<usize> {
        let mut members = vec![rank];
        for axis in (0..self.axes().len()).filter(|axis| axes.contains(axis)) {
            let (stride, own) = (self.stride(axis), self.position(rank, axis));
            let line = |member: usize| (0..self.size(axis) as usize).map(move |at| member + at * stride - own * stride);
            members = members.into_iter().flat_map(line).collect();
        }
        members
    }

    /// How many ranks run a program with these meshes: the least number that each mesh's size divides.
    pub fn world_size(meshes: &[Self]) -> Result<usize> {
        meshes.iter().try_fold(1, |world, mesh| {
            let multiples = (1..=Self::MAX_RANKS as usize / world).map(|copies| copies * world);
            let common = multiples.into_iter().find(|ranks| ranks % mesh.ranks() == 0);
            common.ok_or_else(|| error!(Unsupported, "the meshes together need more than {} ranks", Self::MAX_RANKS))
        })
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
        write!(f, "mesh {} = [{}]", self.name(), axes.join(", "))
    }
}
