//! The graph's inputs: their types, their symbols, and which of them the program is specialised on.

use std::cell::Cell;

use indexmap::IndexMap;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Type, Value, Weight};
use irc_dialects::shape::{Bindings, Dim};
use irc_dialects::{Result, bail, did_you_mean, ensure, text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::files::element_type;
use super::proto;
use crate::import::contents::followed_sizes;
use crate::import::emitter::{Emitter, Sources, UNMARKED};
use crate::import::identifier;

struct Input<'a> {
    name: &'a str,
    ty: Type,
    /// The caller's value, if it is small enough to compute with at import.
    known: Option<&'a Tensor>,
    source: Sources,
}

pub struct Inputs<'a> {
    inputs: Vec<Input<'a>>,
    specialised: Cell<Sources>,
    /// The symbols that the caller's inputs bind.
    pub sizes: Bindings,
}

impl<'a> Inputs<'a> {
    pub fn new(graph: &'a proto::Graph, known_inputs: &'a IndexMap<String, Tensor>) -> Result<Self> {
        let names: FxHashSet<&str> = graph.inputs.iter().map(|info| &*info.name).collect();
        if let Some(stray) = known_inputs.keys().find(|name| !names.contains(name.as_str())) {
            bail!(Input, "the model has no input `{stray}`{}", did_you_mean(stray, names));
        }
        // An initializer of the same name is an input's default.
        let defaults: FxHashSet<&str> = graph.initializers.iter().map(|tensor| &*tensor.name).collect();
        let is_supplied =
            |info: &&proto::ValueInfo| !defaults.contains(&*info.name) || known_inputs.contains_key(&info.name);
        let supplied: Vec<_> = graph.inputs.iter().filter(is_supplied).collect();
        let mut symbols = Symbols::new(&supplied);
        let (mut inputs, mut sizes, mut bits) =
            (Vec::new(), Bindings::default(), (0..UNMARKED.ilog2()).map(|bit| 1 << bit));
        for info in supplied {
            let given = known_inputs.get(&info.name);
            let ty =
                symbols.type_of(info, given).map_err(|error| error.context(format_args!("input `{}`", info.name)))?;
            for (dim, &size) in ty.shape.iter().zip(given.map_or(&[][..], Tensor::shape)) {
                dim.as_symbol().into_iter().for_each(|symbol| sizes.set_symbol(symbol, size as i64));
            }
            let known = given.filter(|tensor| followed_sizes(&tensor.ty()).is_some());
            let is_small = known.is_some() || followed_sizes(&ty).is_some();
            let source = is_small.then(|| bits.next()).flatten().unwrap_or(UNMARKED);
            inputs.push(Input { name: &info.name, ty, known, source });
        }
        Ok(Self { inputs, specialised: Cell::new(0), sizes })
    }

    /// Adds each input to the function: as an argument, or as a constant if the program is specialised on it.
    pub fn declare(&self, b: &mut Emitter) -> Result<Vec<(&'a str, Value)>> {
        let mut values = Vec::new();
        for Input { name, ty, known, source } in &self.inputs {
            b.stand_for("", *name);
            let value = match known.filter(|_| self.specialised() & source != 0) {
                Some(tensor) => {
                    let fits = |(dim, &size): (&Dim, &usize)| dim.as_constant().is_none_or(|dim| dim == size as i64);
                    let is_alike = (ty.element, ty.rank()) == (tensor.element(), tensor.shape().len());
                    let fits = is_alike && ty.shape.iter().zip(tensor.shape()).all(fits);
                    ensure!(fits, Input, "the input `{name}` must be {ty}, not {}", tensor.ty());
                    b.fixed(name, Weight { data: Some(tensor.clone()), file: None })?
                }
                None => {
                    let value =
                        b.input(name, ty.clone()).map_err(|error| error.context(format_args!("input `{name}`")))?;
                    b.mark_source(value, *source);
                    value
                }
            };
            values.push((*name, value));
        }
        Ok(values)
    }

    pub fn specialised(&self) -> Sources {
        self.specialised.get()
    }

    /// Marks these inputs to be constants in the next try, if all their values are known.
    pub fn specialise(&self, sources: Sources) -> bool {
        let known = self.inputs.iter().filter(|input| input.known.is_some()).fold(0, |all, input| all | input.source);
        let is_possible = sources != 0 && sources & !(known & !UNMARKED) == 0;
        if is_possible {
            self.specialised.set(self.specialised() | sources);
        }
        is_possible
    }

    /// Why a value with these sources is not known.
    pub fn excuse(&self, sources: Sources) -> String {
        let named = self.inputs.iter().filter(|input| input.source & sources != 0);
        match named.map(|input| format!("`{}`", input.name)).collect::<Vec<_>>().join(", ") {
            _ if sources & UNMARKED != 0 => "it depends on data".into(),
            _ if sources == 0 => "it depends on sizes or is too long".into(),
            names => format!("it comes from the graph input {names}; give the value with --inputs"),
        }
    }
}

/// The dims that the inputs' dim names stand for.
struct Symbols<'a> {
    /// The names that are plain identifiers.
    plain: FxHashSet<&'a str>,
    made: FxHashMap<&'a str, Dim>,
    taken: FxHashSet<String>,
}

impl<'a> Symbols<'a> {
    fn new(inputs: &[&'a proto::ValueInfo]) -> Self {
        let shapes = inputs.iter().filter_map(|info| info.ty.as_ref()?.tensor.as_ref()?.shape.as_ref());
        let names = shapes.flat_map(|shape| &shape.dims).map(|dim| &*dim.name);
        let plain: FxHashSet<_> = names.filter(|name| identifier(name) == *name).collect();
        Self { taken: plain.iter().map(|&name| name.to_owned()).collect(), plain, made: FxHashMap::default() }
    }

    fn type_of(&mut self, info: &'a proto::ValueInfo, given: Option<&Tensor>) -> Result<Type> {
        let Some(ty) = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref()) else {
            bail!(Unsupported, "only tensors are supported, not sequences, maps or optionals");
        };
        let element = element_type(ty.element.into())?;
        let unnamed = |axis: usize| format!("{}_{axis}", info.name);
        let shape: Vec<Dim> = match (&ty.shape, given) {
            (Some(shape), _) => {
                ensure!(shape.dims.len() <= Type::MAX_RANK, Unsupported, "it has more than {} dims", Type::MAX_RANK);
                let dim = |(axis, dim): (usize, &'a proto::Dimension)| match (dim.size, &*dim.name) {
                    (Some(size @ 0..), _) => size.into(),
                    (_, "" | "?" | "-1" | "None") => self.fresh(&unnamed(axis)),
                    (_, name) => self.named(name),
                };
                shape.dims.iter().enumerate().map(dim).collect()
            }
            (None, Some(tensor)) => (0..tensor.shape().len()).map(|axis| self.fresh(&unnamed(axis))).collect(),
            (None, None) => bail!(Unsupported, "the model does not give its rank; give its value with --inputs"),
        };
        Ok(Type::new(element, shape))
    }

    /// `P + S` is a sum if `P` and `S` are dims too; `batch-size` is just a name.
    fn named(&mut self, name: &'a str) -> Dim {
        if self.plain.contains(name) {
            return Dim::symbol(name);
        }
        if let Some(&dim) = self.made.get(name) {
            return dim;
        }
        let is_of_dims = |dim: &Dim| {
            dim.is_valid()
                && dim.as_constant().is_none()
                && dim.symbols().iter().all(|each| self.plain.contains(each.as_str()))
        };
        let dim = text::parse_dim(name).ok().filter(is_of_dims).unwrap_or_else(|| self.fresh(name));
        self.made.insert(name, dim);
        dim
    }

    fn fresh(&mut self, hint: &str) -> Dim {
        let mut name = identifier(hint);
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{}", self.taken.len());
        }
        Dim::symbol(&name)
    }
}
