//! One operation as its translation sees it. Many things that look like attributes are operands in Paddle.

use std::rc::Rc;

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Operand, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure, error};
use serde_json::Value as Json;

use super::json::{self, Operation};
use crate::import::emitter::Emitter;
use crate::import::tidy::shortest;
use crate::lowering::{position, positions};

/// What one of Paddle's values holds. A tensor array is a list, or a tensor once the run decides its length.
#[derive(Clone)]
pub enum Item {
    Tensor(Value),
    List(Rc<[Value]>),
}

pub struct Node<'a> {
    pub op: &'a Operation,
    pub operands: Vec<Option<Item>>,
    /// The results after the first, as far as the translation gives them.
    pub further: Vec<Item>,
}

impl Node<'_> {
    /// Gives the next results after the first.
    pub fn give(&mut self, results: &[Value]) {
        self.further.extend(results.iter().copied().map(Item::Tensor));
    }

    pub fn optional(&self, at: usize) -> Result<Option<Value>> {
        match self.operands.get(at).and_then(Option::as_ref) {
            Some(Item::Tensor(value)) => Ok(Some(*value)),
            Some(Item::List(_)) => bail!(Invalid, "operand {at} must be one tensor"),
            None => Ok(None),
        }
    }

    pub fn input(&self, at: usize) -> Result<Value> {
        self.optional(at)?.ok_or_else(|| error!(Invalid, "operand {at} is missing"))
    }

    pub fn x(&self) -> Result<Value> {
        self.input(0)
    }

    pub fn has(&self, at: usize) -> bool {
        self.operands.get(at).is_some_and(Option::is_some)
    }

    /// The tensors of an operand that holds one or several.
    pub fn inputs(&self, at: usize) -> Result<Vec<Value>> {
        match self.operands.get(at) {
            Some(Some(Item::List(values))) => Ok(values.to_vec()),
            _ => Ok(vec![self.input(at)?]),
        }
    }

    /// An operand's integers. One that only the run knows becomes a symbol, and must not be negative.
    pub fn dims(&self, b: &mut Emitter, at: usize) -> Result<Vec<Dim>> {
        self.integers(b, at, false)
    }

    /// As [`Self::dims`], for numbers that may turn out negative in the run.
    pub fn offsets(&self, b: &mut Emitter, at: usize) -> Result<Vec<Dim>> {
        self.integers(b, at, true)
    }

    fn integers(&self, b: &mut Emitter, at: usize, signed: bool) -> Result<Vec<Dim>> {
        let mut dims = Vec::new();
        for value in self.inputs(at)? {
            dims.extend(b.needed_dims(value).map_or_else(|| b.run_time_dims(value, signed), Ok)?);
        }
        Ok(dims)
    }

    pub fn dim(&self, b: &mut Emitter, at: usize) -> Result<Dim> {
        only(&self.dims(b, at)?, at)
    }

    pub fn constants(&self, b: &mut Emitter, at: usize) -> Result<Vec<i64>> {
        let constants = self.dims(b, at)?.into_iter().map(Dim::as_constant).collect::<Option<_>>();
        constants.ok_or_else(|| error!(Unsupported, "operand {at} must be known when the program is compiled"))
    }

    /// An operand that names an axis among `rank` dims.
    pub fn axis(&self, b: &mut Emitter, at: usize, rank: usize) -> Result<usize> {
        position(only(&self.constants(b, at)?, at)?, rank)
    }

    /// An operand of one element as an `element`: a number if it is known, and otherwise a tensor with no dims.
    pub fn number(&self, b: &mut Emitter, at: usize, element: ElementType) -> Result<Operand> {
        let value = b.reshape(self.input(at)?, &[])?;
        let value = b.cast(value, element)?;
        Ok(match (b.tensor(value), b.dims(value)) {
            (Some(tensor), _) if element == ElementType::F32 => shortest(tensor.to_f64()[0]).into(),
            (Some(tensor), _) if element.is_float() => tensor.to_f64()[0].into(),
            (Some(tensor), _) => tensor.to_i64()[0].into(),
            (None, Some(dims)) => dims[0].into(),
            (None, None) => value.into(),
        })
    }

    /// As [`Self::number`], where it must be known.
    pub fn scalar(&self, b: &mut Emitter, at: usize, element: ElementType) -> Result<Scalar> {
        match self.number(b, at, element)? {
            Operand::Number(number) => Ok(number),
            Operand::Value(_) => bail!(Unsupported, "operand {at} must be known when the program is compiled"),
        }
    }

    /// The element type that the program gives the first result.
    pub fn element(&self) -> Result<ElementType> {
        self.op.result()?.element()
    }

    /// The element type that the program gives a later result.
    pub fn element_of(&self, result: usize) -> Result<ElementType> {
        self.op.results().get(result).ok_or_else(|| error!(Syntax, "it has too few results"))?.element()
    }

    /// An attribute that names an axis of `x`.
    pub fn axis_of(&self, b: &Emitter, name: &str, x: Value) -> Result<usize> {
        position(self.int(name)?, b.rank(x))
    }

    /// An attribute that counts something, and is 1 or more.
    pub fn count(&self, name: &str) -> Result<i64> {
        let count = self.int(name)?;
        ensure!((1..=i32::MAX.into()).contains(&count), Invalid, "`{name}` cannot be {count}");
        Ok(count)
    }

    /// The meaning of a text attribute that is one of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text(name)?;
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| error!(Unsupported, "{name} = \"{word}\" is not supported"))
    }

    pub fn has_attr(&self, name: &str) -> bool {
        self.op.attr(name).is_some()
    }

    fn attr<T>(&self, name: &str, read: impl FnOnce(&Json) -> Result<T>) -> Result<T> {
        let attr = self.op.attr(name).ok_or_else(|| error!(Invalid, "the attribute `{name}` is missing"))?;
        read(attr).map_err(|error| error.context(format_args!("`{name}`")))
    }

    /// False when absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        let read = |attr: &Json| attr["D"].as_bool().ok_or_else(|| error!(Syntax, "expected true or false"));
        if self.has_attr(name) { self.attr(name, read) } else { Ok(false) }
    }

    pub fn int(&self, name: &str) -> Result<i64> {
        self.attr(name, json::integer)
    }

    pub fn ints(&self, name: &str) -> Result<Vec<i64>> {
        self.attr(name, |attr| json::integers(&attr["D"]))
    }

    pub fn sizes(&self, name: &str) -> Result<Vec<Dim>> {
        Ok(self.ints(name)?.into_iter().map(Dim::from).collect())
    }

    pub fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        positions(&self.ints(name)?, rank)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.attr(name, float)
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f64>> {
        self.attr(name, |attr| json::list(&attr["D"])?.iter().map(float).collect())
    }

    /// A numeric attribute, converted as C++ converts it.
    pub fn value(&self, name: &str, element: ElementType) -> Result<Scalar> {
        self.attr(name, |attr| converted(attr, element))
    }

    pub fn values(&self, name: &str, element: ElementType) -> Result<Vec<Scalar>> {
        self.attr(name, |attr| json::list(&attr["D"])?.iter().map(|item| converted(item, element)).collect())
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.attr(name, |attr| attr["D"].as_str().map(str::to_owned).ok_or_else(|| error!(Syntax, "expected a string")))
    }
}

fn only<T: Copy>(items: &[T], at: usize) -> Result<T> {
    ensure!(items.len() == 1, Invalid, "operand {at} must have one element, not {}", items.len());
    Ok(items[0])
}

fn float(attr: &Json) -> Result<f64> {
    Ok(match (attr["VD"].as_str(), attr["D"].as_f64(), attr["D"].as_bool()) {
        (Some("INF"), ..) => f64::INFINITY,
        (Some("-INF"), ..) => f64::NEG_INFINITY,
        (Some("NaN"), ..) => f64::NAN,
        (_, Some(number), _) if attr["#"] == "0.a_f32" => shortest(number),
        (_, Some(number), _) => number,
        (.., Some(flag)) => flag.into(),
        _ => bail!(Syntax, "expected a number, not {attr}"),
    })
}

fn converted(attr: &Json, element: ElementType) -> Result<Scalar> {
    let (number, (low, high)) = (float(attr)?, element.integer_range());
    Ok(match element {
        ElementType::Bool => i64::from(number != 0.0).into(),
        _ if element.is_float() => number.into(),
        _ => attr["D"].as_i64().unwrap_or(number as i64).clamp(low, high).into(),
    })
}
