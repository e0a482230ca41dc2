//! Builds a function call by call, and holds each result to the type that PyTorch gave it.

use std::cell::Cell;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function, Type, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, ensure, error, text};
use rustc_hash::FxHashMap;

use super::graph::{Argument, Call, Declaration, Graph};
use super::node::{Item, Node};
use super::operators::{self, Translation};
use crate::import::emitter::Emitter;
use crate::import::{identifier, in_memory};

pub struct Reader<'a> {
    emitter: Emitter,
    values: FxHashMap<&'a str, Value>,
    default_float: ElementType,
    seed: Cell<Option<Value>>,
}

impl<'a> Reader<'a> {
    pub fn new(graph: &Graph) -> Result<Self> {
        let mut emitter = Emitter::with_sizes(&identifier(&graph.name), &[]);
        for fact in &graph.facts {
            emitter.assume(text::parse_constraint(fact)?.asked_by("PyTorch"))?;
        }
        let default_float = ElementType::from_name(&graph.default_float);
        let default_float = default_float.ok_or_else(|| error!(Syntax, "`{}` is no type", graph.default_float))?;
        Ok(Self { emitter, values: FxHashMap::default(), default_float, seed: Cell::new(None) })
    }

    pub fn declare(&mut self, input: &'a Declaration, data: Option<&Tensor>) -> Result<()> {
        let value = match data {
            Some(data) => self.emitter.opaque_parameter(&input.name, in_memory(data.clone()))?,
            None => self.emitter.input(&input.name, self.ty(input)?)?,
        };
        self.values.insert(&input.name, value);
        Ok(())
    }

    pub fn translate(&mut self, call: &'a Call, position: usize) -> Result<()> {
        let (name, translation) = operators::find(&call.op).ok_or_else(|| error!(Unsupported, "irc lacks it"))?;
        let types = call.results.iter().map(|result| result.as_ref().map(|result| self.ty(result)).transpose());
        let arguments = call.arguments.iter().map(|(name, argument)| Ok((name.as_str(), self.item(argument)?)));
        let node = Node {
            arguments: arguments.collect::<Result<_>>()?,
            types: types.collect::<Result<_>>()?,
            default_float: self.default_float,
            position,
            seed: &self.seed,
        };
        let b = &mut self.emitter;
        b.stand_for(name, call.name.as_str());
        let first_new = b.function().values().len();
        let results = match translation {
            _ if node.types.iter().flatten().all(is_empty) => Vec::new(),
            Translation::One(translate) => vec![translate(b, &node)?],
            Translation::Several(translate) => translate(b, &node)?,
        };
        for (at, (declaration, ty)) in call.results.iter().zip(&node.types).enumerate() {
            let (Some(declaration), Some(ty)) = (declaration, ty) else { continue };
            let value = match results.get(at) {
                _ if is_empty(ty) => b.full(&ty.shape, 0, ty.element)?,
                Some(&value) => conformed(b, value, ty)?,
                None => return Err(error!(Unsupported, "irc does not give its result {at}")),
            };
            if value.index() >= first_new {
                b.set_name(value, declaration.name.as_str());
            }
            self.values.insert(&declaration.name, value);
        }
        Ok(())
    }

    pub fn finish(mut self, outputs: &IndexMap<String, String>) -> Result<Function> {
        for (name, tensor) in outputs {
            let value = self.value(tensor)?;
            self.emitter.output(name, value)?;
        }
        self.emitter.finish()
    }

    fn ty(&self, declaration: &Declaration) -> Result<Type> {
        self.emitter.checked(&text::parse_type(&declaration.ty, &[])?)
    }

    fn value(&self, name: &str) -> Result<Value> {
        self.values.get(name).copied().ok_or_else(|| error!(Invalid, "the tensor `{name}` is not defined"))
    }

    fn item(&self, argument: &'a Argument) -> Result<Item<'a>> {
        Ok(match argument {
            Argument::None => Item::None,
            Argument::Tensor(name) => Item::Tensor(self.value(name)?),
            Argument::Number(name) => Item::Number(self.value(name)?),
            Argument::Flag(flag) => Item::Flag(*flag),
            Argument::Int(number) => Item::Int((*number).into()),
            Argument::Size(size) => Item::Int(self.emitter.simplify(text::parse_dim(size)?)),
            Argument::Float(text) => Item::Float(text.parse().map_err(|_| error!(Syntax, "`{text}` is no float"))?),
            Argument::Text(text) => Item::Text(text),
            Argument::List(items) => Item::List(items.iter().map(|item| self.item(item)).collect::<Result<_>>()?),
        })
    }
}

fn is_empty(ty: &Type) -> bool {
    ty.shape.contains(&Dim::ZERO)
}

/// The value with PyTorch's type. It may be of another element type, and differ in dims of 1 and in how a size is written.
fn conformed(b: &mut Emitter, value: Value, ty: &Type) -> Result<Value> {
    let long = |shape: &[Dim]| shape.iter().copied().filter(|&size| size != Dim::ONE).collect::<Vec<_>>();
    let shape = b.shape(value);
    let (ours, theirs) =
        if shape.len() == ty.rank() { (shape.to_vec(), ty.shape.to_vec()) } else { (long(&shape), long(&ty.shape)) };
    let may_be_equal =
        |(&ours, &theirs): (&Dim, &Dim)| b.facts().decide(&Constraint::equal(ours, theirs)) != Some(false);
    let fits = ours.len() == theirs.len() && ours.iter().zip(&theirs).all(may_be_equal);
    ensure!(fits, Unsupported, "irc would give {}, where PyTorch gives {ty}", b.ty(value));
    b.reshape(value, &ty.shape).and_then(|value| b.cast(value, ty.element))
}
