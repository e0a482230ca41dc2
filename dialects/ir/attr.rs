//! Attributes. They stay as they were written; the accessors check and normalise them.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{ElementType, Operand, Scalar, Type};
use crate::shape::{Dim, List, Shape};
use crate::{Result, ensure, error};

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Attr {
    Bool(bool),
    Number(Scalar),
    Text(Arc<str>),
    Element(ElementType),
    List(Arc<[Attr]>),
    /// A type with its layout, as a collective needs.
    Type(Arc<Type>),
}

macro_rules! numbers {
    ($($type:ty => $make:expr),+) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                $make(value.into())
            }
        }

        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                Self::Number(value.into())
            }
        }

        impl From<$type> for Operand {
            fn from(value: $type) -> Self {
                Self::Number(value.into())
            }
        }
    )+};
}
numbers!(Dim => Scalar::Int, i64 => Scalar::Int, i32 => Scalar::Int, usize => Scalar::Int, f64 => Scalar::Float);

macro_rules! attr_from {
    ($($type:ty => $make:expr),+) => {$(
        impl From<$type> for Attr {
            fn from(value: $type) -> Self {
                $make(value.into())
            }
        }
    )+};
}
attr_from!(bool => Attr::Bool, Scalar => Attr::Number, &str => Attr::Text, String => Attr::Text);
attr_from!(ElementType => Attr::Element, Type => Attr::Type);

impl<T: Into<Self> + Clone> From<&[T]> for Attr {
    fn from(items: &[T]) -> Self {
        Self::List(items.iter().cloned().map(Into::into).collect())
    }
}

impl<T: Into<Self>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for Attr {
    fn from(items: [T; N]) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Attr {
    fn as_scalar(&self) -> Option<Scalar> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Bool(flag) => Some(i64::from(*flag).into()),
            _ => None,
        }
    }

    fn as_dim(&self) -> Option<Dim> {
        match self {
            Self::Number(Scalar::Int(dim)) => Some(*dim),
            _ => None,
        }
    }

    fn as_list<T, C: FromIterator<T>>(&self, item: impl Fn(&Self) -> Option<T>) -> Option<C> {
        match self {
            Self::List(items) => items.iter().map(item).collect(),
            _ => None,
        }
    }

    fn for_each_dim(&self, visit: &mut impl FnMut(Dim)) {
        match self {
            Self::Number(number) => number.dim().into_iter().for_each(visit),
            Self::List(items) => items.iter().for_each(|item| item.for_each_dim(visit)),
            Self::Type(ty) => ty.dims().for_each(visit),
            _ => {}
        }
    }

    fn map_dims(&self, change: &mut impl FnMut(Dim) -> Dim) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.map_dims(change)),
            Self::List(items) => Self::List(items.iter().map(|item| item.map_dims(change)).collect()),
            Self::Type(ty) => ty.map_dims(change).into(),
            _ => self.clone(),
        }
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "{}", serde_json::Value::from(&**text)),
            Self::Element(element) => write!(f, "{element}"),
            Self::List(items) => write!(f, "{}", List(items)),
            Self::Type(ty) => write!(f, "{ty}"),
        }
    }
}

/// An operation's attributes. Each accessor gives `default` for an absent one, or an error if that is None.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attrs(Option<Arc<Vec<(&'static str, Attr)>>>);

/// Makes [`Attrs`]: `attrs![axis = 1, keepdims = true]`.
#[macro_export]
macro_rules! attrs {
    ($($key:ident = $value:expr),* $(,)?) => {
        $crate::ir::Attrs::default()$(.with(stringify!($key), $value))*
    };
}

impl Attrs {
    /// Sets an attribute, in place of any with the same key.
    #[must_use]
    pub fn with(mut self, key: &'static str, value: impl Into<Attr>) -> Self {
        let entries = Arc::make_mut(self.0.get_or_insert_default());
        match entries.iter_mut().find(|(own, _)| *own == key) {
            Some((_, old)) => *old = value.into(),
            None => entries.push((key, value.into())),
        }
        self
    }

    /// The attribute as it was written.
    pub fn get(&self, key: &str) -> Option<&Attr> {
        self.iter().find(|&(own, _)| own == key).map(|(_, value)| value)
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Attr)> {
        self.0.as_deref().into_iter().flatten().map(|(key, value)| (*key, value))
    }

    pub(crate) fn for_each_dim(&self, mut visit: impl FnMut(Dim)) {
        self.iter().for_each(|(_, value)| value.for_each_dim(&mut visit));
    }

    /// Attributes that stay the same stay shared.
    #[must_use]
    pub(crate) fn map_dims(&self, mut change: impl FnMut(Dim) -> Dim) -> Self {
        let mut is_same = true;
        self.for_each_dim(|dim| is_same &= change(dim) == dim);
        if is_same {
            return self.clone();
        }
        Self(Some(Arc::new(self.iter().map(|(key, value)| (key, value.map_dims(&mut change))).collect())))
    }

    fn read<T>(&self, key: &str, default: Option<T>, kind: &str, convert: impl Fn(&Attr) -> Option<T>) -> Result<T> {
        match self.get(key) {
            Some(value) => convert(value).ok_or_else(|| error!(Invalid, "`{key}` must be {kind}, not {value}")),
            None => default.ok_or_else(|| error!(Invalid, "the attribute `{key}` is missing")),
        }
    }

    /// A flag, false when absent.
    pub fn flag(&self, key: &str) -> Result<bool> {
        let convert = |attr: &Attr| if let Attr::Bool(flag) = attr { Some(*flag) } else { None };
        self.read(key, Some(false), "true or false", convert)
    }

    /// A number.
    pub fn scalar(&self, key: &str, default: Option<Scalar>) -> Result<Scalar> {
        self.read(key, default, "a number", Attr::as_scalar)
    }

    /// A list of numbers.
    pub fn scalars(&self, key: &str) -> Result<Vec<Scalar>> {
        self.read(key, None, "a list of numbers", |attr| attr.as_list(Attr::as_scalar))
    }

    /// An integer, which may depend on sizes.
    pub fn dim(&self, key: &str, default: Option<Dim>) -> Result<Dim> {
        self.read(key, default, "an integer", Attr::as_dim)
    }

    /// A constant integer.
    pub fn int(&self, key: &str, default: Option<i64>) -> Result<i64> {
        self.read(key, default, "a constant integer", |attr| attr.as_dim()?.as_constant())
    }

    /// A list of integers, which may depend on sizes.
    pub fn dims(&self, key: &str) -> Result<Shape> {
        self.read(key, None, "a list of integers", |attr| attr.as_list(Attr::as_dim))
    }

    /// A list of constant integers.
    pub fn ints(&self, key: &str) -> Result<SmallVec<[i64; 4]>> {
        self.read(key, None, "a list of constant integers", |attr| attr.as_list(|item| item.as_dim()?.as_constant()))
    }

    /// A list that must have `length` entries; when absent, `default` that many times.
    pub fn dims_of_length(&self, key: &str, length: usize, default: Option<i64>) -> Result<Shape> {
        let dims = match (self.get(key), default) {
            (None, Some(default)) => Shape::from_elem(default.into(), length),
            _ => self.dims(key)?,
        };
        ensure!(dims.len() == length, Invalid, "`{key}` must have {length} entries, not {}", dims.len());
        Ok(dims)
    }

    /// As [`Self::dims_of_length`], for constants.
    pub fn ints_of_length(&self, key: &str, length: usize, default: Option<i64>) -> Result<SmallVec<[i64; 4]>> {
        let ints = self.dims_of_length(key, length, default)?.into_iter().map(Dim::as_constant);
        ints.collect::<Option<_>>().ok_or_else(|| error!(Invalid, "`{key}` must be a list of constant integers"))
    }

    /// A string.
    pub fn text(&self, key: &str, default: Option<&str>) -> Result<Arc<str>> {
        let convert = |attr: &Attr| if let Attr::Text(text) = attr { Some(text.clone()) } else { None };
        self.read(key, default.map(Into::into), "a string", convert)
    }

    /// An element type.
    pub fn element(&self, key: &str, default: Option<ElementType>) -> Result<ElementType> {
        let convert = |attr: &Attr| if let Attr::Element(element) = attr { Some(*element) } else { None };
        self.read(key, default, "an element type", convert)
    }

    pub(crate) fn ty(&self, key: &str) -> Result<Arc<Type>> {
        self.read(key, None, "a type", |attr| if let Attr::Type(ty) = attr { Some(ty.clone()) } else { None })
    }

    /// The attribute `axis` as a position among `rank` dims.
    pub fn axis(&self, rank: usize, default: Option<i64>) -> Result<usize> {
        position(self.int("axis", default)?, rank)
    }

    /// A list of distinct positions among `rank` dims; all of them when absent.
    pub fn axes(&self, key: &str, rank: usize) -> Result<SmallVec<[usize; 4]>> {
        if self.get(key).is_none() {
            return Ok((0..rank).collect());
        }
        ensure!(rank <= Type::MAX_RANK, Unsupported, "{rank} dims; the limit is {}", Type::MAX_RANK);
        let mut axes = SmallVec::new();
        for axis in self.ints(key)? {
            let axis = position(axis, rank)?;
            ensure!(!axes.contains(&axis), Invalid, "`{key}` names axis {axis} twice");
            axes.push(axis);
        }
        Ok(axes)
    }
}

fn position(axis: i64, rank: usize) -> Result<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis })
        .ok()
        .filter(|position| *position < rank)
        .ok_or_else(|| error!(Invalid, "axis {axis} is out of range for {rank} dims"))
}
