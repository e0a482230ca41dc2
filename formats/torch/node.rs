//! One call as its translation sees it.

use std::cell::Cell;
use std::fmt::Display;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, F64, I64};
use irc_dialects::ir::{ElementType, Scalar, Type, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, ensure, error};

use crate::import::emitter::Emitter;
use crate::lowering::{position, positions, span};

/// The argument that a program with dropout gains.
const SEED: &str = "dropout_seed";

pub enum Item<'a> {
    None,
    Tensor(Value),
    /// A Python float that only the run knows.
    Number(Value),
    Flag(bool),
    Int(Dim),
    Float(f64),
    Text(&'a str),
    List(Vec<Item<'a>>),
}

impl Item<'_> {
    fn tensor(&self) -> Option<Value> {
        if let Self::Tensor(value) | Self::Number(value) = self { Some(*value) } else { None }
    }

    fn number(&self) -> Option<Scalar> {
        match *self {
            Self::Flag(flag) => Some(i64::from(flag).into()),
            Self::Int(dim) => Some(dim.into()),
            Self::Float(number) => Some(number.into()),
            _ => None,
        }
    }

    /// A single item stands for a list of one.
    fn list(&self) -> &[Self] {
        match self {
            Self::None => &[],
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

type Arguments<'a> = IndexMap<&'a str, Item<'a>>;

/// An argument's position or name in the operator's schema.
pub trait Key: Copy + Display {
    fn find<'a, 'b>(self, arguments: &'b Arguments<'a>) -> Option<&'b Item<'a>>;
}

impl Key for usize {
    fn find<'a, 'b>(self, arguments: &'b Arguments<'a>) -> Option<&'b Item<'a>> {
        arguments.get_index(self).map(|(_, item)| item)
    }
}

impl Key for &str {
    fn find<'a, 'b>(self, arguments: &'b Arguments<'a>) -> Option<&'b Item<'a>> {
        arguments.get(self)
    }
}

pub struct Node<'a> {
    pub arguments: Arguments<'a>,
    /// What PyTorch says of each result.
    pub types: Vec<Option<Type>>,
    pub default_float: ElementType,
    /// Its place among the calls of its graph.
    pub position: usize,
    pub seed: &'a Cell<Option<Value>>,
}

impl<'a> Node<'a> {
    /// An argument that this overload lacks is `None`.
    pub fn item(&self, key: impl Key) -> &Item<'a> {
        key.find(&self.arguments).unwrap_or(&Item::None)
    }

    pub fn has(&self, key: impl Key) -> bool {
        !matches!(self.item(key), Item::None)
    }

    pub fn x(&self) -> Result<Value> {
        self.tensor(0)
    }

    pub fn tensor(&self, key: impl Key) -> Result<Value> {
        self.optional(key).ok_or_else(|| error!(Invalid, "its argument {key} must be a tensor"))
    }

    pub fn optional(&self, key: impl Key) -> Option<Value> {
        self.item(key).tensor()
    }

    pub fn tensors(&self, key: impl Key) -> Vec<Value> {
        self.optionals(key).into_iter().flatten().collect()
    }

    pub fn optionals(&self, key: impl Key) -> Vec<Option<Value>> {
        self.item(key).list().iter().map(Item::tensor).collect()
    }

    /// A tensor or a number, converted as PyTorch converts it.
    pub fn operand(&self, b: &mut Emitter, key: impl Key, element: ElementType) -> Result<Value> {
        let value = match self.item(key).number() {
            Some(number) if element.is_float() => b.scalar(number, element)?,
            Some(number @ Scalar::Int(_)) => b.scalar(number, I64)?,
            Some(number) => b.scalar(number, F64)?,
            None => self.tensor(key)?,
        };
        // A float that is negative or too large for a narrow integer wraps.
        let wraps = b.element(value).is_float() && element.is_integer() && element.bytes() < 4;
        let value = if wraps { b.cast(value, I64)? } else { value };
        b.cast(value, element)
    }

    /// A number as an attribute, or 0 when absent.
    pub fn fill(&self, key: impl Key, element: ElementType) -> Result<Scalar> {
        Ok(match if self.has(key) { self.number(key)? } else { 0.into() } {
            number if element == Bool => i64::from(number.as_f64() != Some(0.0)).into(),
            Scalar::Float(number) if element.is_integer() => (number as i64).into(),
            number => number,
        })
    }

    pub fn number(&self, key: impl Key) -> Result<Scalar> {
        self.item(key).number().ok_or_else(|| unknown(key))
    }

    /// The number, if the argument is one that does not depend on sizes.
    pub fn known(&self, key: impl Key) -> Option<f64> {
        self.item(key).number()?.as_f64()
    }

    pub fn float(&self, key: impl Key) -> Result<f64> {
        self.known(key).ok_or_else(|| unknown(key))
    }

    pub fn float_or(&self, key: impl Key, default: f64) -> Result<f64> {
        if self.has(key) { self.float(key) } else { Ok(default) }
    }

    pub fn dim(&self, key: impl Key) -> Result<Dim> {
        self.number(key)?.dim().ok_or_else(|| unknown(key))
    }

    pub fn dims(&self, key: impl Key) -> Result<Vec<Dim>> {
        let dims = self.item(key).list().iter().map(|item| item.number()?.dim());
        dims.collect::<Option<_>>().ok_or_else(|| unknown(key))
    }

    pub fn int(&self, key: impl Key) -> Result<i64> {
        self.dim(key)?.as_constant().ok_or_else(|| unknown(key))
    }

    pub fn ints(&self, key: impl Key) -> Result<Vec<i64>> {
        self.dims(key)?.into_iter().map(Dim::as_constant).collect::<Option<_>>().ok_or_else(|| unknown(key))
    }

    /// False when absent.
    pub fn flag(&self, key: impl Key) -> Result<bool> {
        Ok(self.float_or(key, 0.0)? != 0.0)
    }

    /// Empty when absent.
    pub fn text(&self, key: impl Key) -> &str {
        if let Item::Text(text) = self.item(key) { text } else { "" }
    }

    /// The meaning of a text that is one of a few words.
    pub fn choice<T: Copy>(&self, key: impl Key, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text(key);
        let chosen = choices.iter().find(|(known, _)| *known == word);
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| error!(Unsupported, "irc lacks {key} = \"{word}\""))
    }

    pub fn axis(&self, key: impl Key, rank: usize) -> Result<usize> {
        position(self.int(key)?, rank)
    }

    /// The first argument and its axis `dim`. PyTorch lets a tensor with no dims have the axis 0.
    pub fn line(&self, b: &mut Emitter) -> Result<(Value, usize)> {
        let x = at_least_1d(b, self.x()?)?;
        Ok((x, self.axis("dim", b.rank(x))?))
    }

    /// The axes that `dim` lists; all, if it lists none.
    pub fn reduced_axes(&self, rank: usize) -> Result<Vec<usize>> {
        let listed = self.ints("dim")?;
        let mut axes = if listed.is_empty() || rank == 0 { span(0..rank) } else { positions(&listed, rank)? };
        axes.sort_unstable();
        Ok(axes)
    }

    /// The type of the first result that PyTorch defines.
    pub fn ty(&self) -> Result<&Type> {
        self.types.iter().flatten().next().ok_or_else(|| error!(Invalid, "it has no result"))
    }

    pub fn element(&self) -> Result<ElementType> {
        Ok(self.ty()?.element)
    }

    pub fn shape(&self) -> Result<Shape> {
        Ok(self.ty()?.shape.clone())
    }

    /// Refuses a number that is not the one value which irc supports.
    pub fn expect(&self, key: &str, supported: f64) -> Result<()> {
        ensure!(self.float_or(key, supported)? == supported, Unsupported, "irc lacks it unless {key} is {supported}");
        Ok(())
    }

    /// The argument from which the masks of dropout are made.
    pub fn seed(&self, b: &mut Emitter) -> Result<Value> {
        let seed = self.seed.get().map_or_else(|| b.input(SEED, Type::scalar(I64)), Ok)?;
        self.seed.set(Some(seed));
        Ok(seed)
    }
}

pub fn at_least_1d(b: &mut Emitter, x: Value) -> Result<Value> {
    if b.rank(x) == 0 { b.reshape(x, &[Dim::ONE]) } else { Ok(x) }
}

fn unknown(key: impl Key) -> irc_dialects::Error {
    error!(Unsupported, "its argument {key} must be known when the graph is compiled")
}
