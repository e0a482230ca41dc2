//! What a collective moves: which global tensors, in which layouts, to which places of its result.

use super::{Axes, Axis, Mesh};
use crate::ir::{Attr, Attrs, Reducer, Scalar, Type};
use crate::shape::{Dim, Facts};
use crate::{Result, attrs, bail, ensure};

/// Position `i` along `dim` of the result is position `offset + step * i` of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    pub dim: usize,
    pub offset: Dim,
    pub step: Dim,
    /// The source gives only its positions in `low..high`.
    pub low: Dim,
    pub high: Dim,
    /// Whether the position is taken modulo the source's size.
    pub wraps: bool,
}

/// A global tensor that a transfer reads. Dims without a shift are the result's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub ty: Type,
    pub shifts: Vec<Shift>,
}

/// The result's type counts windows along `dim`, and a rank gets every position that its windows cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Halo {
    pub dim: usize,
    pub stride: Dim,
    pub extent: Dim,
}

/// A movement of elements between ranks. All its types are global and have layouts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    /// No two of them give the same element of the result.
    pub sources: Vec<Source>,
    pub to: Type,
    pub halos: Vec<Halo>,
    /// The elements that no source gives.
    pub fill: Option<Scalar>,
    /// Whether this is the [reverse](Self::reversed) of fetching halos: the one source has them, and each of their
    /// elements is added to the result where it would have come from.
    pub adds: bool,
}

impl Source {
    pub fn shift(&self, dim: usize) -> Option<&Shift> {
        self.shifts.iter().find(|shift| shift.dim == dim)
    }
}

impl Transfer {
    /// The same tensor in another layout.
    pub fn between(from: &Type, to: &Type) -> Self {
        let sources = vec![Source { ty: from.clone(), shifts: Vec::new() }];
        Self { sources, to: to.clone(), halos: Vec::new(), fill: None, adds: false }
    }

    /// The transfer in which every element of one source goes the opposite way.
    #[must_use]
    pub fn reversed(&self) -> Self {
        let Source { ty, shifts } = self.sources[0].clone();
        let sources = vec![Source { ty: self.to.clone(), shifts }];
        Self { sources, to: ty, halos: self.halos.clone(), fill: None, adds: !self.adds }
    }

    /// The mesh along whose axes the data travel.
    pub fn mesh(&self) -> Mesh {
        self.sources[0].ty.layout().mesh
    }

    /// Whether the result lies on other ranks than the sources.
    pub fn changes_ranks(&self) -> bool {
        !self.mesh().lies_with(self.to.layout().mesh)
    }

    pub fn halo(&self, dim: usize) -> Option<&Halo> {
        self.halos.iter().find(|halo| halo.dim == dim)
    }

    /// The reductions that are pending in a source and not in the result.
    pub(super) fn reductions(&self) -> Vec<(Reducer, Axis)> {
        let (from, to) = (self.sources[0].ty.layout(), self.to.layout());
        from.partial.iter().filter(|entry| !to.partial.contains(entry)).copied().collect()
    }

    /// The axes of those reductions.
    pub fn reduced_axes(&self) -> Axes {
        self.reductions().iter().map(|entry| entry.1).collect()
    }

    /// The axes along which ranks exchange data.
    pub fn axes(&self) -> Axes {
        let to = self.to.layout();
        let mut axes = self.reduced_axes();
        for source in self.sources.iter().filter(|source| source.ty.layout().mesh == self.mesh()) {
            let from = source.ty.layout();
            for (dim, (held, wanted)) in from.dims.iter().zip(&to.dims).enumerate() {
                let moved = source.shift(dim).is_some() || self.halo(dim).is_some() || from.mesh != to.mesh;
                if !moved && (held == wanted || held.parts().is_empty()) {
                    continue;
                }
                let pairs = (!moved).then(|| {
                    super::aligned(held.parts(), wanted.parts(), self.to.shape[dim], to.mesh, &Facts::default())
                });
                match pairs.flatten() {
                    Some(pairs) => pairs.iter().for_each(|(a, b)| axes.extend(beyond_prefix(&a.axes, &b.axes))),
                    None => axes.extend(held.parts().iter().flat_map(|part| part.axes.iter().copied())),
                }
            }
        }
        axes.sort_unstable();
        axes.dedup();
        axes
    }

    /// The type of what one rank ends up with.
    pub fn local_result(&self, facts: &Facts) -> Type {
        let mut ty = self.to.local(facts);
        for halo in self.halos.iter().filter(|_| !self.adds) {
            ty.shape[halo.dim] = ((ty.shape[halo.dim] - 1) * halo.stride + halo.extent).max(0);
        }
        ty
    }

    pub fn attrs(&self) -> Attrs {
        let from: Vec<Type> = self.sources.iter().map(|source| source.ty.clone()).collect();
        let mut attrs = attrs![from = one_or_list(from), to = self.to.clone()];
        let rows = self.sources.iter().enumerate().flat_map(|(at, source)| {
            let row =
                move |s: &Shift| [at.into(), s.dim.into(), s.offset, s.step, s.low, s.high, i64::from(s.wraps).into()];
            source.shifts.iter().map(row)
        });
        let shifts: Vec<[Dim; 7]> = rows.collect();
        if !shifts.is_empty() {
            attrs = attrs.with("shifts", shifts);
        }
        if !self.halos.is_empty() {
            attrs =
                attrs.with("halos", self.halos.iter().map(|h| [h.dim.into(), h.stride, h.extent]).collect::<Vec<_>>());
        }
        if self.adds {
            attrs = attrs.with("adds", true);
        }
        self.fill.into_iter().fold(attrs, |attrs, fill| attrs.with("value", fill))
    }

    /// The transfers that a collective's attributes state: one for each of its results.
    pub fn read(attrs: &Attrs) -> Result<Vec<Self>> {
        let (from, to) = (types(attrs, "from")?, types(attrs, "to")?);
        let mut transfers: Vec<Self> = from.iter().zip(&to).map(|(from, to)| Self::between(from, to)).collect();
        if let [only] = &mut transfers[..]
            && to.len() == 1
        {
            only.sources = from.into_iter().map(|ty| Source { ty, shifts: Vec::new() }).collect();
            only.read_windows(attrs)?;
        } else {
            ensure!(from.len() == to.len(), Invalid, "`from` and `to` must list as many types");
        }
        transfers.iter().try_for_each(Self::validate)?;
        Ok(transfers)
    }

    fn read_windows(&mut self, attrs: &Attrs) -> Result<()> {
        let below = |dim: Dim, limit: usize| match dim.as_constant().map(usize::try_from) {
            Some(Ok(position)) if position < limit => Ok(position),
            _ => Err(crate::error!(Invalid, "{dim} is not a position below {limit}")),
        };
        for [source, dim, offset, step, low, high, wraps] in rows(attrs, "shifts")? {
            let (source, dim) = (below(source, self.sources.len())?, below(dim, self.to.rank())?);
            ensure!(self.sources[source].shift(dim).is_none(), Invalid, "dim {dim} of operand {source} has two shifts");
            self.sources[source].shifts.push(Shift { dim, offset, step, low, high, wraps: wraps != Dim::ZERO });
        }
        for [dim, stride, extent] in rows(attrs, "halos")? {
            let dim = below(dim, self.to.rank())?;
            ensure!(self.halo(dim).is_none(), Invalid, "dim {dim} has two halos");
            ensure!(stride.as_constant().is_none_or(|stride| stride >= 1), Invalid, "a halo's stride is 1 or more");
            self.halos.push(Halo { dim, stride, extent });
        }
        self.adds = attrs.flag("adds")?;
        self.fill = attrs.get("value").map(|_| attrs.scalar("value", None)).transpose()?;
        if let Some(fill) = self.fill {
            fill.fitted(self.to.element)?;
        }
        Ok(())
    }

    fn validate(&self) -> Result<()> {
        for source in &self.sources {
            let (from, to) = (&source.ty, &self.to);
            let fits = from.element == to.element
                && from.rank() == to.rank()
                && to.layout().partial.iter().all(|entry| from.layout().partial.contains(entry));
            ensure!(fits, Invalid, "{from} cannot become {to}");
        }
        let windows = if self.adds { &self.sources[0].ty } else { &self.to };
        for halo in &self.halos {
            ensure!(windows.layout().dims[halo.dim].parts().len() <= 1, Invalid, "a dim with a halo has one factor");
        }
        let is_plain = |shift: &Shift| shift.step == Dim::ONE && !shift.wraps && self.halo(shift.dim).is_some();
        let can_add = || {
            let (to, shifts) = (self.to.layout(), &self.sources[0].shifts);
            let stays = |dim: usize| self.halo(dim).is_some() || windows.layout().dims[dim] == to.dims[dim];
            let lie_alike = self.mesh() == to.mesh && windows.layout().split_axes() == to.split_axes();
            self.sources.len() == 1 && lie_alike && shifts.iter().all(is_plain) && (0..self.to.rank()).all(stays)
        };
        ensure!(!self.adds || can_add(), Invalid, "`adds` takes one operand, of which only the halos move");
        Ok(())
    }
}

/// The axes of `a` after those that it begins with as `b` does.
pub fn beyond_prefix(a: &[Axis], b: &[Axis]) -> Axes {
    a[a.iter().zip(b).take_while(|(x, y)| x == y).count()..].into()
}

pub(super) fn one_or_list(mut types: Vec<Type>) -> Attr {
    if types.len() == 1 { types.remove(0).into() } else { types.into() }
}

fn types(attrs: &Attrs, key: &str) -> Result<Vec<Type>> {
    let items = match attrs.get(key) {
        Some(Attr::List(items)) if !items.is_empty() => &items[..],
        Some(item) => std::slice::from_ref(item),
        None => bail!(Invalid, "the attribute `{key}` is missing"),
    };
    let read = |item: &Attr| match item {
        Attr::Type(ty) if ty.dist.is_some() => Ok((**ty).clone()),
        _ => bail!(Invalid, "`{key}` must give types with layouts, not {item}"),
    };
    items.iter().map(read).collect()
}

fn rows<const N: usize>(attrs: &Attrs, key: &'static str) -> Result<Vec<[Dim; N]>> {
    let read = |row: &Attr| {
        let dims = Attrs::default().with(key, row.clone()).dims_of_length(key, N, None)?;
        Ok(std::array::from_fn(|at| dims[at]))
    };
    match attrs.get(key) {
        None => Ok(Vec::new()),
        Some(Attr::List(rows)) => rows.iter().map(read).collect(),
        Some(other) => bail!(Invalid, "`{key}` must be a list of lists, not {other}"),
    }
}
