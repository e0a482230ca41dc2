//! The graph's inputs: their types, their symbols, and which of them the program is specialised on.

use std::cell::Cell;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Type, Value};
use irc_dialects::shape::{Bindings, Dim};
use irc_dialects::{Error, Result, bail, ensure};
use rustc_hash::FxHashSet;

use super::elements::element_type;
use super::labels::{Formula, Labels};
use super::proto;
use crate::import::contents::followed_sizes;
use crate::import::emitter::{Emitter, Sources, UNMARKED};
use crate::import::in_memory;

#[derive(Clone)]
struct Input<'a> {
    name: &'a str,
    ty: Type,
    /// The caller's value, if it is small enough to compute with at import.
    known: Option<&'a Tensor>,
    source: Sources,
}

#[derive(Clone)]
pub struct Inputs<'a> {
    inputs: Vec<Input<'a>>,
    specialised: Cell<Sources>,
    /// The symbols that the caller's inputs bind.
    pub sizes: Bindings,
    /// What labels say of some symbols, where the caller's inputs do not contradict it.
    pub formulas: Vec<Formula>,
}

impl<'a> Inputs<'a> {
    pub fn new(graph: &'a proto::Graph, known_inputs: &'a IndexMap<String, Tensor>) -> Result<Self> {
        // An initializer of the same name is an input's default.
        let defaults: FxHashSet<&str> = graph.initializers.iter().map(|tensor| &*tensor.name).collect();
        let is_supplied =
            |info: &&proto::ValueInfo| !defaults.contains(&*info.name) || known_inputs.contains_key(&info.name);
        let supplied: Vec<_> = graph.inputs.iter().filter(is_supplied).collect();
        let shapes = supplied.iter().filter_map(|info| info.ty.as_ref()?.tensor.as_ref()?.shape.as_ref());
        let mut labels = Labels::new(shapes.flat_map(|shape| &shape.dims).map(|dim| &*dim.name));
        let (mut inputs, mut bits) = (Vec::new(), (0..UNMARKED.ilog2()).map(|bit| 1 << bit));
        for info in supplied {
            let given = known_inputs.get(&info.name);
            let blame = |error: Error| error.context(format_args!("input `{}`", info.name));
            let ty = type_of(info, given, &mut labels).map_err(blame)?;
            let known = given.filter(|tensor| followed_sizes(&tensor.ty()).is_some());
            let is_small = known.is_some() || followed_sizes(&ty).is_some();
            let source = is_small.then(|| bits.next()).flatten().unwrap_or(UNMARKED);
            inputs.push(Input { name: &info.name, ty, known, source });
        }
        let Labels { mut formulas, sizes, .. } = labels;
        formulas.retain(|formula| formula.fits(&sizes));
        Ok(Self { inputs, specialised: Cell::new(0), sizes, formulas })
    }

    /// The same inputs, with expressions in place of these formulas' symbols.
    pub fn with_formulas(&self, formulas: &[Formula]) -> Self {
        let mut changed = self.clone();
        for input in &mut changed.inputs {
            input.ty = input.ty.map_dims(|dim| formulas.iter().fold(dim, |dim, formula| formula.applied_to(dim)));
        }
        changed
    }

    /// Adds each input to the function: as an argument, or as a constant if the program is specialised on it.
    pub fn declare(&self, b: &mut Emitter) -> Result<Vec<(&'a str, Value)>> {
        let mut values = Vec::new();
        for Input { name, ty, known, source } in &self.inputs {
            b.stand_for("", *name);
            let blame = |error: Error| error.context(format_args!("input `{name}`"));
            let value = match known.filter(|_| self.specialised() & source != 0) {
                Some(tensor) => {
                    let data = fitted(tensor, ty).map_err(blame)?;
                    b.fixed(name, in_memory(data))?
                }
                None => {
                    let value = b.input(name, ty.clone()).map_err(blame)?;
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
            _ if sources == 0 => "it is too long, or depends on sizes, which --dim can fix".into(),
            names => format!("it comes from the graph input {names}; give the value with --inputs"),
        }
    }
}

/// A caller's array as a value of this type. Floats may be rounded, but integers must fit.
pub fn fitted(given: &Tensor, ty: &Type) -> Result<Tensor> {
    let size_fits = |(dim, &size): (&Dim, &usize)| dim.as_constant().is_none_or(|dim| dim == size as i64);
    let (low, high) = ty.element.limits();
    let converted = match (given.element(), ty.element) {
        _ if ty.rank() != given.shape().len() || !ty.shape.iter().zip(given.shape()).all(size_fits) => None,
        (from, to) if from == to => Some(Ok(given.clone())),
        (from, to) if from.is_float() && to.is_float() => Some(Tensor::from_f64(to, given.shape(), given.to_f64())),
        (from, to) if from.is_integer() && to.is_integer() => {
            let fits = given.to_i128().iter().all(|value| (low..=high).contains(value));
            fits.then(|| Tensor::from_i128(to, given.shape(), &mut given.to_i128().into_iter()))
        }
        _ => None,
    };
    converted.unwrap_or_else(|| bail!(Input, "it must be {ty}, not {}", given.ty()))
}

fn type_of<'a>(info: &'a proto::ValueInfo, given: Option<&Tensor>, labels: &mut Labels<'a>) -> Result<Type> {
    let Some(ty) = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref()) else {
        bail!(Unsupported, "only tensors are supported, not sequences, maps or optionals");
    };
    let element = element_type(ty.element.into())?;
    let mut symbol = |label: &'a str, axis: usize| {
        labels.symbol(label, &info.name, axis, given.and_then(|tensor| tensor.shape().get(axis).copied()))
    };
    let shape: Vec<Dim> = match (&ty.shape, given) {
        (Some(shape), _) => {
            ensure!(shape.dims.len() <= Type::MAX_RANK, Unsupported, "it has more than {} dims", Type::MAX_RANK);
            let dim = |(axis, dim): (usize, &'a proto::Dimension)| match dim.size {
                Some(size @ 0..) => size.into(),
                _ => symbol(&dim.name, axis),
            };
            shape.dims.iter().enumerate().map(dim).collect()
        }
        (None, Some(tensor)) => (0..tensor.shape().len()).map(|axis| symbol("", axis)).collect(),
        (None, None) => bail!(Unsupported, "the model does not give its rank; give its value with --inputs"),
    };
    Ok(Type::new(element, shape))
}
