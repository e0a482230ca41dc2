//! Turns initializers into weights and constants.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Value, Weight};
use irc_dialects::{Result, attrs, tensor};
use rustc_hash::FxHashMap;

use super::signature::fitted;
use super::{names, proto};
use crate::import::contents::followed_sizes;
use crate::import::emitter::Emitter;
use crate::import::in_memory;

pub struct Initializers<'a> {
    /// The names that the main graph's initializers get back.
    recovered: FxHashMap<&'a str, String>,
    /// The caller's arrays, which take the place of the main graph's initializers with their names.
    given: &'a IndexMap<String, Tensor>,
    /// The weights whose values no operator may read at import.
    unread: &'a [Arc<str>],
    /// The weights so far. A weight that is used twice has been transposed twice, into two initializers. Those of a
    /// loop's body are met each time that it is read.
    declared: RefCell<FxHashMap<String, (Value, Tensor)>>,
    added: RefCell<FxHashMap<String, Value>>,
}

impl<'a> Initializers<'a> {
    pub fn new(graph: &'a proto::Graph, given: &'a IndexMap<String, Tensor>, unread: &'a [Arc<str>]) -> Self {
        Self {
            recovered: names::recover(graph),
            given,
            unread,
            declared: RefCell::default(),
            added: RefCell::default(),
        }
    }

    pub fn declare(
        &self,
        b: &mut Emitter,
        name: &str,
        weight: Weight,
        is_plain_number: bool,
        is_in_main_graph: bool,
    ) -> Result<Value> {
        let recovered = self.recovered.get(name).filter(|_| is_in_main_graph);
        let value =
            self.declare_as(b, recovered.map_or(name, |name| name), weight, is_plain_number, is_in_main_graph)?;
        if recovered.is_none() || !name.ends_with(names::QUANTISED) {
            return Ok(value);
        }
        // Plans may also pin it by the name that the file has for it.
        b.stand_for("", name);
        let element = b.element(value);
        b.emit_one(&tensor::CAST, &[value], attrs![to = element]).inspect(|&alias| b.set_name(alias, name))
    }

    fn declare_as(
        &self,
        b: &mut Emitter,
        name: &str,
        mut weight: Weight,
        is_plain_number: bool,
        is_in_main_graph: bool,
    ) -> Result<Value> {
        b.stand_for("", name);
        // The import may fold or freeze a small tensor or a zero point, after which it could not be replaced.
        if let Some(given) = self.given.get(name).filter(|_| is_in_main_graph)
            && let Some(ty) = weight
                .data
                .as_ref()
                .map(Tensor::ty)
                .filter(|ty| followed_sizes(ty).is_some() || ty.element.is_integer())
        {
            weight = in_memory(fitted(given, &ty)?);
        }
        let data = weight.data.clone();
        if let Some(((value, first), data)) = self.declared.borrow().get(name).zip(data.as_ref())
            && first.ty() == data.ty()
            && first.bytes() == data.bytes()
        {
            return Ok(*value);
        }
        let param_count = b.function().params().len();
        let value = if is_plain_number {
            b.fixed(name, weight)?
        } else if self.unread.iter().any(|unread| **unread == *name) {
            b.opaque_parameter(name, weight)?
        } else {
            b.parameter(name, weight)?
        };
        if let Some(data) = data.filter(|_| b.function().params().len() > param_count) {
            self.declared.borrow_mut().insert(name.to_owned(), (value, data));
        }
        Ok(value)
    }

    /// A weight that the model does not have, and whose value only a run reads.
    pub fn declare_unread(&self, b: &mut Emitter, name: &str, weight: Weight) -> Result<Value> {
        if let Some(&value) = self.added.borrow().get(name) {
            return Ok(value);
        }
        b.stand_for("", name);
        let value = b.opaque_parameter(name, weight)?;
        self.added.borrow_mut().insert(name.to_owned(), value);
        Ok(value)
    }

    /// Names the matrix that some packed codes stand for after its parameter, so that a plan can pin it.
    pub fn name_dequantised(&self, b: &mut Emitter, codes: Value, matrix: Value) {
        if let Some(name) = b.function().value(codes).name.strip_suffix(names::PACKED).map(str::to_owned) {
            b.set_name(matrix, name);
        }
    }
}
