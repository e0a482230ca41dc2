//! MLIR's text, as far as StableHLO uses it. Short forms are read into what their generic forms would give.

mod attributes;
mod cursor;
mod dense;
mod locations;
mod module;
mod operations;
mod shardings;
mod short;
mod types;

use std::borrow::Cow;

pub use attributes::{Attr, Dict};
pub use dense::{Dense, Elements};
use indexmap::IndexMap;
pub use locations::Location;
pub use module::parse;
use rustc_hash::FxHashMap;
pub use shardings::{AxisRef, MeshAxes, MeshRef, Sharding, SubAxis};
pub use types::{TensorType, Ty};

/// A value of the text. No two values of a module share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub usize);

pub struct Definition<'t> {
    /// Without the `%`.
    pub name: &'t str,
    pub ty: Ty<'t>,
    pub location: Location<'t>,
    pub offset: usize,
}

pub struct Op<'t> {
    pub name: Cow<'t, str>,
    pub operands: Vec<Id>,
    pub results: Vec<Id>,
    pub attrs: Dict<'t>,
    pub regions: Vec<Region<'t>>,
    pub location: Location<'t>,
    pub offset: usize,
}

/// One block, without the operation that ends it.
#[derive(Default)]
pub struct Region<'t> {
    pub params: Vec<Id>,
    pub ops: Vec<Op<'t>>,
    pub results: Vec<Id>,
}

pub struct Func<'t> {
    /// None for a function that is only declared.
    pub body: Option<Region<'t>>,
    pub is_public: bool,
    pub param_attrs: Vec<Dict<'t>>,
    pub result_attrs: Vec<Dict<'t>>,
    pub result_types: Vec<Ty<'t>>,
    pub offset: usize,
}

#[derive(Default)]
pub struct Module<'t> {
    pub text: &'t str,
    pub name: Option<Cow<'t, str>>,
    pub functions: IndexMap<Cow<'t, str>, Func<'t>>,
    pub meshes: FxHashMap<Cow<'t, str>, MeshAxes<'t>>,
    /// Every use of a part of an axis.
    pub sub_axes: Vec<(MeshRef<'t>, AxisRef<'t>)>,
    values: Vec<Definition<'t>>,
    locations: FxHashMap<&'t str, Location<'t>>,
    /// The hexadecimal data that `dense_resource` names, and their offsets.
    resources: FxHashMap<Cow<'t, str>, (Cow<'t, str>, usize)>,
}

impl<'t> Module<'t> {
    pub fn value(&self, id: Id) -> &Definition<'t> {
        &self.values[id.0]
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }
}
