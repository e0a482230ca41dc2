//! One operation of the text as its operator sees it: operands, checked attributes and stated types.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Scalar, Type, Value, Values};
use irc_dialects::shape::{Constraint, Dim, Shape};
use irc_dialects::{Result, bail, ensure, error};

use super::reader::Reader;
use super::syntax::{Attr, Elements, Op, Region, TensorType};
use crate::import::emitter::Emitter;

pub struct Node<'r, 'm> {
    pub reader: &'r mut Reader<'m>,
    pub op: &'m Op<'m>,
    /// With tuples taken apart. There are as many as the operator takes.
    pub operands: Values,
}

impl<'m> Node<'_, 'm> {
    /// The stated types of the results.
    pub fn types(&self) -> impl Iterator<Item = &'m TensorType> + use<'m> {
        let module = self.reader.module;
        self.op.results.iter().flat_map(move |&result| module.value(result).ty.tensors())
    }

    pub fn ty(&self) -> Result<&'m TensorType> {
        self.types().next().ok_or_else(|| error!(Invalid, "it must have a result"))
    }

    pub fn element(&self) -> Result<ElementType> {
        Ok(self.ty()?.element)
    }

    /// The shape of the result, which must be stated in full.
    pub fn static_shape(&self) -> Result<Shape> {
        let ty = self.ty()?;
        let shape: Option<Shape> = ty.dims.iter().map(|size| size.map(Dim::from)).collect();
        shape.ok_or_else(|| error!(Invalid, "its result must have a static shape, not {ty}"))
    }

    /// The shape of the result, from the operand that lists it.
    pub fn dynamic_shape(&self, b: &mut Emitter, operand: usize) -> Result<Shape> {
        let ty = self.ty()?;
        let mut shape: Shape = self.sizes(b, operand, ty.dims.len(), false)?.into();
        for (size, stated) in shape.iter_mut().zip(&ty.dims) {
            if let Some(stated) = stated.map(Dim::from) {
                b.require(Constraint::equal(*size, stated))?;
                *size = stated;
            }
        }
        Ok(shape)
    }

    /// The `count` numbers of an operand, as sizes. Those that depend on data become symbols.
    pub fn sizes(&self, b: &mut Emitter, operand: usize, count: usize, signed: bool) -> Result<Vec<Dim>> {
        let x = self.operands[operand];
        let fits = b.element(x).is_integer() && b.ty(x).count() == count.into();
        ensure!(fits, Invalid, "operand {operand} must be {count} integers, not {}", b.ty(x));
        b.needed_dims(x).map_or_else(|| b.run_time_dims(x, signed), Ok)
    }

    /// The `count` numbers of an operand that must be a constant.
    pub fn constants(&self, b: &mut Emitter, operand: usize, count: usize) -> Result<Vec<i64>> {
        let numbers: Option<_> = self.sizes(b, operand, count, true)?.iter().map(|dim| dim.as_constant()).collect();
        numbers.ok_or_else(|| error!(Unsupported, "operand {operand} must be a constant"))
    }

    /// The one number that a value holds throughout, if that is known.
    pub fn number(&self, b: &mut Emitter, x: Value) -> Option<Scalar> {
        self.reader.broadcasts.number(b, x)
    }

    pub fn region(&self, position: usize) -> Result<&'m Region<'m>> {
        self.op.regions.get(position).ok_or_else(|| error!(Invalid, "it lacks a region"))
    }

    pub fn attr(&self, key: &str) -> Option<&'m Attr<'m>> {
        self.op.attrs.get(key)
    }

    pub fn text(&self, key: &str) -> Result<&'m str> {
        self.op.attrs.text(key).ok_or_else(|| error!(Invalid, "it needs the attribute `{key}`"))
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.int(key, Some(0))? != 0)
    }

    pub fn float(&self, key: &str) -> Result<f64> {
        match self.attr(key) {
            Some(&Attr::Float(number)) => Ok(number),
            _ => self.int(key, None).map(|number| number as f64),
        }
    }

    pub fn int(&self, key: &str, default: Option<i64>) -> Result<i64> {
        match self.attr(key) {
            Some(attr) => integer(attr).ok_or_else(|| error!(Invalid, "`{key}` must be an integer")),
            None => default.ok_or_else(|| error!(Invalid, "it needs the attribute `{key}`")),
        }
    }

    /// The integers of a list, a list of lists or a tensor. An attribute that is left out has none.
    pub fn ints(&self, key: &str) -> Result<Vec<i64>> {
        let malformed = || error!(Invalid, "`{key}` must be a short list of integers");
        match self.attr(key) {
            None => Ok(Vec::new()),
            Some(Attr::List(items)) => {
                let rows =
                    items.iter().map(|item| if let Attr::List(row) = item { row } else { std::slice::from_ref(item) });
                rows.flatten().map(integer).collect::<Option<_>>().ok_or_else(malformed)
            }
            Some(Attr::Dense(_)) => self.table(key, 2 * Type::MAX_RANK).map(|(numbers, _)| numbers),
            Some(_) => Err(malformed()),
        }
    }

    /// The elements and the sizes of an attribute that is a tensor of at most so many integers.
    pub fn table(&self, key: &str, most: usize) -> Result<(Vec<i64>, Vec<usize>)> {
        let malformed = || error!(Invalid, "`{key}` must be a tensor of at most {most} integers");
        let Some(Attr::Dense(dense)) = self.attr(key) else { return Err(malformed()) };
        let sizes =
            dense.ty.tensors().find(|ty| !ty.element.is_float()).and_then(TensorType::sizes).ok_or_else(malformed)?;
        let count = Some(sizes.iter().copied().fold(1, usize::saturating_mul)).filter(|&count| count <= most);
        let (Elements::Splat(numbers) | Elements::All(numbers)) = dense.elements(self.reader.module)?;
        Ok((numbers.to_i64().into_iter().cycle().take(count.ok_or_else(malformed)?).collect(), sizes))
    }

    /// As [`Self::ints`], where there must be `count`, or else the default for each.
    pub fn ints_of_length(&self, key: &str, count: usize, default: Option<i64>) -> Result<Vec<i64>> {
        match (self.ints(key)?, default) {
            (numbers, _) if numbers.len() == count => Ok(numbers),
            (numbers, Some(default)) if numbers.is_empty() => Ok(vec![default; count]),
            (numbers, _) => bail!(Invalid, "`{key}` must have {count} numbers, not {}", numbers.len()),
        }
    }

    pub fn dims_of_length(&self, key: &str, count: usize, default: Option<i64>) -> Result<Vec<Dim>> {
        Ok(self.ints_of_length(key, count, default)?.into_iter().map(Dim::from).collect())
    }

    /// A dim that is left out is the first.
    pub fn axis(&self, key: &str, rank: usize) -> Result<usize> {
        Ok(distinct_axes(key, &[self.int(key, Some(0))?], rank)?[0])
    }

    pub fn axes(&self, key: &str, rank: usize) -> Result<Vec<usize>> {
        distinct_axes(key, &self.ints(key)?, rank)
    }
}

fn integer(attr: &Attr<'_>) -> Option<i64> {
    match *attr {
        Attr::Int(number) => Some(number),
        Attr::Flag(flag) => Some(flag.into()),
        _ => None,
    }
}

/// `what` names them in an error.
pub fn distinct_axes(what: &str, numbers: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &number in numbers {
        ensure!((0..rank as i64).contains(&number), Invalid, "`{what}`: {number} is out of range for {rank} dims");
        ensure!(!axes.contains(&(number as usize)), Invalid, "`{what}`: dim {number} is named twice");
        axes.push(number as usize);
    }
    Ok(axes)
}

/// The axes below `rank` that are not among these.
pub fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// StableHLO never stretches a dim, so two that meet are equal.
pub fn require_equal(b: &mut Emitter, size: Dim, other: Dim) -> Result<()> {
    if size == other { Ok(()) } else { b.require(Constraint::equal(b.simplify(size), b.simplify(other))).map(drop) }
}

pub fn require_same_shape(b: &mut Emitter, x: Value, y: Value) -> Result<()> {
    let clash = |b: &Emitter| {
        error!(Invalid, "{} and {} must have one shape", b.ty(x).with_dist(None), b.ty(y).with_dist(None))
    };
    if b.rank(x) != b.rank(y) {
        return Err(clash(b));
    }
    b.shape(x).into_iter().zip(b.shape(y)).try_for_each(|(x, y)| require_equal(b, x, y).map_err(|_| clash(b)))
}
