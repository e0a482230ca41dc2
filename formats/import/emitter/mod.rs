//! A builder that follows the contents of small tensors, so that shape computations fold away at import.

mod assumptions;
mod folding;
mod regions;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Builder, ElementType, Function, Op, Origin, Scalar, Type, Value, Weight};
use irc_dialects::shape::{Atom, Constraint, Dim, Facts};
use irc_dialects::{Name, Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::contents::{self, Contents};
use super::dividends::Dividends;
use super::tidy;
use super::weights::FollowedWeights;

/// The most elements that are listed in a `constant`.
const MAX_LISTED: usize = 16;

/// The arguments that a value is computed from, as the bits that [`Emitter::mark_source`] gave them.
pub type Sources = u64;
/// The bit of everything unmarked.
pub const UNMARKED: Sources = 1 << 63;

/// The size to which the caller has fixed a symbol.
#[derive(Clone, Copy)]
struct FixedSize {
    size: usize,
    /// What asks for it.
    origin: &'static str,
}

pub struct Emitter {
    builder: Builder,
    contents: FxHashMap<Value, Contents>,
    sources: FxHashMap<Value, Sources>,
    weights: FollowedWeights,
    /// The values whose contents were worked out exactly, where a run may round or wrap. They serve only as sizes.
    idealised: FxHashSet<Value>,
    bound: FxHashMap<Name, FixedSize>,
    /// What computes each tensor of integers.
    producers: FxHashMap<Value, Op>,
    dividends: Dividends,
    /// The operations that define earlier values than this have been looked at.
    settled: usize,
    /// How often each parameter name has been asked for.
    names: FxHashMap<String, usize>,
    /// How many regions are open.
    depth: usize,
}

impl Deref for Emitter {
    type Target = Builder;
    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

impl Emitter {
    /// Starts a function in which an input's dim that is one of these symbols has that size.
    pub fn with_sizes(name: &str, sizes: &[(&str, usize)]) -> Self {
        let mut emitter = Self {
            builder: Builder::new(name),
            contents: FxHashMap::default(),
            sources: FxHashMap::default(),
            weights: FollowedWeights::default(),
            idealised: FxHashSet::default(),
            bound: FxHashMap::default(),
            producers: FxHashMap::default(),
            dividends: Dividends::default(),
            settled: 0,
            names: FxHashMap::default(),
            depth: 0,
        };
        emitter.bind(sizes, "--dim");
        emitter
    }

    /// Fixes more symbols for the inputs to come. A run at other sizes is told that `origin` needs these.
    pub fn bind(&mut self, sizes: &[(&str, usize)], origin: &'static str) {
        self.bound.extend(sizes.iter().map(|&(symbol, size)| (Name::new(symbol), FixedSize { size, origin })));
    }

    /// The function, without what nothing reads and with single numbers written in place.
    pub fn finish(mut self) -> Result<Function> {
        self.settle();
        let mut function = self.builder.finish();
        self.weights.write_frozen(&mut function, &self.contents)?;
        tidy::run(function)
    }

    /// The names of the frozen weights that the outputs are computed from, and which so lose a gradient.
    pub fn frozen_in_use(&self) -> Vec<Arc<str>> {
        if self.weights.frozen().is_empty() {
            return Vec::new();
        }
        let live = tidy::live_values(self.function());
        let used = self.weights.frozen().iter().filter(|&&x| live.contains(&x) && self.element(x).is_float());
        used.map(|&weight| self.function().value(weight).name.clone()).collect()
    }

    pub fn facts(&self) -> &Facts {
        self.function().facts()
    }

    /// The size of one dim of a value. The axis must be in range.
    pub fn size(&self, value: Value, axis: usize) -> Dim {
        self.simplify(self.ty(value).shape[axis])
    }

    fn unique(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        while let Some(count) = self.names.get_mut(&candidate) {
            *count += 1;
            candidate = format!("{candidate}.{count}");
        }
        self.names.insert(candidate.clone(), 0);
        candidate
    }

    pub fn input(&mut self, name: &str, ty: Type) -> Result<Value> {
        for symbol in ty.shape.iter().flat_map(|dim| dim.symbols()) {
            if let Some(&FixedSize { size, origin }) = self.bound.get(&symbol) {
                self.assume(Constraint::equal(Atom::Symbol(symbol), size).asked_by(origin))?;
            }
        }
        let name = self.unique(name);
        self.argument(&name, ty)
    }

    /// A tensor that may be trained or replaced: a weight, unless it is a few integers.
    pub fn parameter(&mut self, name: &str, weight: Weight) -> Result<Value> {
        let data = data_of(&weight)?;
        if !data.element().is_float() && data.count() <= MAX_LISTED {
            return self.fixed(name, weight);
        }
        let value = self.opaque_parameter(name, weight)?;
        if contents::followed_sizes(&data.ty()).is_some() {
            self.contents.insert(value, Contents::Constant(data));
            self.weights.follow(value);
        }
        Ok(value)
    }

    /// A weight whose value only the run reads.
    pub fn opaque_parameter(&mut self, name: &str, weight: Weight) -> Result<Value> {
        let name = self.unique(name);
        self.weight(&name, data_of(&weight)?.ty(), weight)
    }

    /// A tensor that is part of the program: a `constant`, unless it is too long to list.
    pub fn fixed(&mut self, name: &str, weight: Weight) -> Result<Value> {
        let data = data_of(&weight)?;
        let ty = data.ty();
        if contents::followed_sizes(&ty).is_none() {
            return self.opaque_parameter(name, weight);
        }
        let contents = Contents::Constant(data);
        let value = match listed(&ty, &contents) {
            Some(values) => self.constant(&ty.shape, &values, ty.element)?,
            None => self.opaque_parameter(name, weight)?,
        };
        self.contents.insert(value, contents);
        Ok(value)
    }

    pub fn scalar(&mut self, number: impl Into<Scalar>, element: ElementType) -> Result<Value> {
        self.constant(&[], &[number.into()], element)
    }

    /// An `i64` tensor of one dim that holds these sizes.
    pub fn sizes(&mut self, dims: &[Dim]) -> Result<Value> {
        let values: Vec<Scalar> = dims.iter().map(|&dim| dim.into()).collect();
        self.constant(&[dims.len().into()], &values, ElementType::I64)
    }

    /// Says what the next operations stand for.
    pub fn stand_for(&mut self, operation: &'static str, value: impl Into<Arc<str>>) {
        self.set_origin(Origin { operation, value: value.into(), offset: None });
    }
}

fn data_of(weight: &Weight) -> Result<Tensor> {
    weight.data.clone().ok_or_else(|| error!(Internal, "a weight has no data"))
}

/// The elements to list, if a tensor is short enough to be written as a `constant`.
fn listed(ty: &Type, contents: &Contents) -> Option<Vec<Scalar>> {
    (ty.count().as_constant()? <= MAX_LISTED as i64).then(|| contents.scalars())?
}
