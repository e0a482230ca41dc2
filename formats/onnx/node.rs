//! A node as its operator's lowering sees it: operands, attributes, and operands that must be known at import.

use std::cell::RefCell;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::{Atom, Constraint, Dim, Relation};
use irc_dialects::{Error, Result, bail, ensure, error};

use super::elements::element_type;
use super::graph::Scope;
use super::operators::{self, Lowering, Operator};
use super::proto::{self, AttributeKind as Kind};
use crate::import::emitter::Emitter;
use crate::import::tidy::shortest;
use crate::lowering::{position, positions};

pub type Attributes<'a> = [(&'a str, &'a proto::Attribute)];

pub struct Node<'a> {
    pub scope: &'a Scope<'a>,
    pub opset: i64,
    pub inputs: &'a [Option<Value>],
    pub outputs: &'a [String],
    attributes: &'a Attributes<'a>,
    /// An attribute of the wrong kind reads as absent, and fails the node afterwards.
    fault: RefCell<Option<Error>>,
}

impl<'a> Node<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        inputs: &'a [Option<Value>],
        attributes: &'a Attributes<'a>,
        outputs: &'a [String],
    ) -> Self {
        Self { scope, opset: scope.opset, inputs, outputs, attributes, fault: RefCell::new(None) }
    }

    pub fn lower(self, b: &mut Emitter, operator: &Operator) -> Result<Values> {
        let (most, given) = (operator.inputs, self.inputs.len());
        ensure!(given <= most, Invalid, "it takes at most {most} inputs, not {given}");
        let mut tensors = self.inputs.iter().skip(operator.sequences).flatten();
        ensure!(!tensors.any(|&input| self.scope.is_sequence(input)), Unsupported, "it cannot take a sequence");
        let results = match operator.lowering {
            Lowering::One(lower) => lower(b, &self).map(|result| Values::from_elem(result, 1)),
            Lowering::Many(lower) => lower(b, &self),
        };
        self.fault.into_inner().map_or(results, Err)
    }

    /// What a standard operator with this node's attributes makes of other inputs.
    pub fn lower_as(&self, b: &mut Emitter, operator: &str, inputs: &[Option<Value>]) -> Result<Values> {
        let operator = operators::find("", operator).ok_or_else(|| error!(Internal, "there is no {operator}"))?;
        Node::new(self.scope, inputs, self.attributes, self.outputs).lower(b, operator)
    }

    pub fn optional(&self, input: usize) -> Option<Value> {
        self.inputs.get(input).copied().flatten()
    }

    pub fn input(&self, input: usize) -> Result<Value> {
        self.optional(input).ok_or_else(|| error!(Invalid, "its input {input} is missing"))
    }

    /// The first `N` inputs.
    pub fn first<const N: usize>(&self) -> Result<[Value; N]> {
        let values: Vec<Value> = (0..N).map(|input| self.input(input)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|input| values[input]))
    }

    /// All inputs from this one on.
    pub fn rest(&self, from: usize) -> Result<Values> {
        (from..self.inputs.len()).map(|input| self.input(input)).collect()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str, kind: Kind) -> Option<&'a proto::Attribute> {
        let &(_, attribute) = self.attributes.iter().find(|(known, _)| *known == name)?;
        if attribute.kind != kind as i32 {
            self.fault.replace(Some(error!(Invalid, "the attribute `{name}` must be of type {kind:?}")));
            return None;
        }
        Some(attribute)
    }

    pub fn maybe_int(&self, name: &str) -> Option<i64> {
        self.attribute(name, Kind::Int).map(|attribute| attribute.int)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.maybe_int(name).unwrap_or(default)
    }

    pub fn required_int(&self, name: &str) -> Result<i64> {
        self.maybe_int(name).ok_or_else(|| missing(name))
    }

    /// A required count of 1 or more.
    pub fn count(&self, name: &str) -> Result<i64> {
        let count = self.required_int(name)?;
        ensure!((1..1 << 31).contains(&count), Invalid, "`{name}` cannot be {count}");
        Ok(count)
    }

    pub fn count_or(&self, name: &str, default: i64) -> Result<i64> {
        if self.maybe_int(name).is_some() { self.count(name) } else { Ok(default) }
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn maybe_float(&self, name: &str) -> Option<f64> {
        self.attribute(name, Kind::Float).map(|attribute| shortest(attribute.float.into()))
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.maybe_float(name).unwrap_or(default)
    }

    pub fn text(&self, name: &str, default: &'a str) -> &'a str {
        let text = |attribute: &'a proto::Attribute| str::from_utf8(&attribute.text).unwrap_or("\u{fffd}");
        self.attribute(name, Kind::String).map_or(default, text)
    }

    /// The meaning of a text attribute that is one of a few words; the first word is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&'static str, T)]) -> Result<T> {
        let word = self.text(name, choices[0].0);
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| error!(Unsupported, "{name} = \"{word}\" is not supported"))
    }

    pub fn ints(&self, name: &str) -> Option<&'a [i64]> {
        self.attribute(name, Kind::Ints).map(|attribute| &attribute.ints[..])
    }

    pub fn floats(&self, name: &str) -> Option<&'a [f32]> {
        self.attribute(name, Kind::Floats).map(|attribute| &attribute.floats[..])
    }

    pub fn graph(&self, name: &str) -> Result<&'a proto::Graph> {
        self.attribute(name, Kind::Graph).and_then(|attribute| attribute.graph.as_deref()).ok_or_else(|| missing(name))
    }

    pub fn tensor(&self, name: &str) -> Option<&'a proto::Tensor> {
        self.attribute(name, Kind::Tensor)?.tensor.as_deref()
    }

    pub fn element(&self, name: &str, default: ElementType) -> Result<ElementType> {
        self.maybe_int(name).filter(|code| *code != 0).map_or(Ok(default), element_type)
    }

    /// The attribute `axis` as a position among `rank` dims.
    pub fn axis(&self, rank: usize, default: i64) -> Result<usize> {
        position(self.int("axis", default), rank)
    }

    /// Fails this try at the import if a value's sources can be made constants for the next.
    pub fn specialise_on(&self, b: &mut Emitter, value: Value) -> Result<()> {
        let restarts = self.scope.model.inputs.specialise(b.sources(value));
        ensure!(!restarts, Internal, "an input that the program was specialised on is still unknown");
        Ok(())
    }

    /// The value of a size that decides a rank or a count of values. Unless it is a constant, the program is
    /// specialised on its value for the caller's inputs, and every run is checked against that.
    pub fn settle_size(&self, b: &mut Emitter, size: Dim) -> Result<Option<i64>> {
        let size = b.simplify(size);
        match self.scope.model.inputs.sizes.try_evaluate(size) {
            Some(value) if b.require(Constraint::equal(size, value))? => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    /// As [`Self::settle_size`], for whether a size is 1. Without inputs, sizes are taken to be large.
    pub fn is_one(&self, b: &mut Emitter, size: Dim) -> Result<Option<bool>> {
        const LARGE: i64 = 1 << 10;
        let mut given = |atom| match atom {
            Atom::Symbol(name) => self.scope.model.inputs.sizes.symbol(name).or(Some(LARGE)),
            _ => None,
        };
        let is_one = b.facts().decide(&Constraint::equal(size, 1)).unwrap_or(size.evaluate(&mut given) == Some(1));
        let relation = if is_one { Relation::Equal } else { Relation::NotEqual };
        Ok(b.require(Constraint::new(size, relation, 1))?.then_some(is_one))
    }

    /// Whether a condition holds, where that decides a rank. The program is specialised on it if that can be done.
    pub fn decided(&self, b: &mut Emitter, condition: Value) -> Result<Option<bool>> {
        self.specialise_on(b, condition)?;
        b.needed_dims(condition).map_or(Ok(None), |flags| self.is_one(b, flags[0]))
    }

    /// The elements of an operand that must be constants.
    pub fn known(&self, b: &mut Emitter, input: usize) -> Result<Tensor> {
        let value = self.input(input)?;
        if let Some(tensor) = b.needed_tensor(value) {
            return Ok(tensor);
        }
        self.specialise_on(b, value)?;
        let excuse = self.scope.model.inputs.excuse(b.sources(value));
        bail!(Unsupported, "its input {input} must be known at compile time, but {excuse}")
    }

    /// The one element of an operand that must be a constant.
    pub fn known_number(&self, b: &mut Emitter, input: usize) -> Result<f64> {
        only(&self.known(b, input)?.to_f64(), input)
    }

    fn integers(&self, b: &mut Emitter, value: Value, signed: bool) -> Result<Vec<Dim>> {
        ensure!(
            b.element(value).is_integer(),
            Invalid,
            "sizes and positions must be integers, not {}",
            b.element(value)
        );
        if let Some(dims) = b.needed_dims(value) {
            return dims.into_iter().map(|dim| b.shortened(dim)).collect();
        }
        self.specialise_on(b, value)?;
        b.run_time_dims(value, signed)
    }

    /// The elements of an operand that gives sizes.
    pub fn sizes(&self, b: &mut Emitter, input: usize) -> Result<Vec<Dim>> {
        self.sizes_of(b, self.input(input)?)
    }

    pub fn sizes_of(&self, b: &mut Emitter, value: Value) -> Result<Vec<Dim>> {
        self.integers(b, value, false)
    }

    pub fn size(&self, b: &mut Emitter, input: usize) -> Result<Dim> {
        only(&self.sizes(b, input)?, input)
    }

    /// As [`Self::sizes`], for numbers that may turn out negative in the run.
    fn offsets(&self, b: &mut Emitter, input: usize) -> Result<Vec<Dim>> {
        self.offsets_of(b, self.input(input)?)
    }

    pub fn offsets_of(&self, b: &mut Emitter, value: Value) -> Result<Vec<Dim>> {
        self.integers(b, value, true)
    }

    pub fn offset(&self, b: &mut Emitter, input: usize) -> Result<Dim> {
        only(&self.offsets(b, input)?, input)
    }

    /// Offsets that older opsets give as an attribute and newer ones as an operand.
    pub fn offsets_or(&self, b: &mut Emitter, input: usize, attribute: &str) -> Result<Option<Vec<Dim>>> {
        match self.ints(attribute) {
            Some(ints) => Ok(Some(ints.iter().map(|&int| int.into()).collect())),
            None => self.optional(input).map(|_| self.offsets(b, input)).transpose(),
        }
    }

    /// The distinct axes, among `rank`, of the attribute `axes` or else of an operand.
    pub fn axes(&self, b: &mut Emitter, input: usize, rank: impl Fn(usize) -> usize) -> Result<Option<Vec<usize>>> {
        let axes = match (self.ints("axes"), self.optional(input)) {
            (Some(axes), _) => axes.to_vec(),
            (None, Some(value)) if b.ty(value).count() == Dim::ZERO => Vec::new(),
            (None, Some(_)) => self.known(b, input)?.to_i64(),
            (None, None) => return Ok(None),
        };
        positions(&axes, rank(axes.len())).map(Some)
    }
}

pub fn missing(attribute: &str) -> Error {
    error!(Invalid, "the attribute `{attribute}` is missing")
}

fn only<T: Copy>(elements: &[T], input: usize) -> Result<T> {
    match elements {
        [element] => Ok(*element),
        _ => bail!(Invalid, "its input {input} must have one element, not {}", elements.len()),
    }
}
