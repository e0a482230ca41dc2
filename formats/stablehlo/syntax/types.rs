//! Types. One that irc lacks is kept as its text.

use std::fmt;
use std::rc::Rc;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType;
use smallvec::SmallVec;

use super::cursor::Parser;
use crate::arrays::check_rank;

#[derive(Clone, PartialEq)]
pub struct TensorType {
    pub element: ElementType,
    /// None for `?`.
    pub dims: SmallVec<[Option<i64>; 4]>,
}

#[derive(Clone, PartialEq)]
pub enum Ty<'t> {
    Tensor(TensorType),
    Tuple(Rc<[Ty<'t>]>),
    /// The type, or the element type, as it was written.
    Lacking(&'t str),
    /// Of a result of an operation that was skipped.
    Unknown,
}

impl<'t> Ty<'t> {
    /// The type, or the members of a tuple at any depth.
    pub fn leaves(&self) -> SmallVec<[&Self; 1]> {
        match self {
            Self::Tuple(members) => members.iter().flat_map(Self::leaves).collect(),
            _ => [self].into(),
        }
    }

    pub fn tensors(&self) -> impl Iterator<Item = &TensorType> {
        self.leaves().into_iter().filter_map(|leaf| if let Self::Tensor(tensor) = leaf { Some(tensor) } else { None })
    }
}

impl TensorType {
    pub fn sizes(&self) -> Option<Vec<usize>> {
        self.dims.iter().map(|&dim| usize::try_from(dim?).ok()).collect()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<_> = self.dims.iter().map(|dim| dim.map_or("?".into(), |size| size.to_string())).collect();
        write!(f, "{}[{}]", self.element, dims.join(", "))
    }
}

fn element_type(name: &str) -> Option<ElementType> {
    match name {
        "i1" => Some(ElementType::Bool),
        "index" => Some(ElementType::I64),
        _ if name.starts_with("ui") => ElementType::from_name(&name.replacen("ui", "u", 1)),
        _ => ElementType::from_name(name.strip_prefix('s').unwrap_or(name)).filter(|element| !element.is_unsigned()),
    }
}

impl<'t> Parser<'t> {
    pub fn ty(&mut self) -> Result<Ty<'t>> {
        if self.eat_keyword("tuple") {
            return Ok(Ty::Tuple(self.list("<", ">", Self::ty)?.into()));
        }
        if !self.eat_keyword("tensor") {
            return self.named_type().map(Ty::Lacking);
        }
        let offset = self.offset;
        self.expect("<")?;
        if self.eat("*") {
            return self.skip_past(">").map(|()| Ty::Lacking("tensor<*>"));
        }
        let mut dims = SmallVec::new();
        while self.rest().starts_with(|next: char| next == '?' || next.is_ascii_digit()) {
            dims.push(if self.eat("?") { None } else { Some(self.integer()?) });
            self.expect("x")?;
        }
        check_rank(dims.len()).map_err(|error| error.at(offset))?;
        let name = self.named_type()?;
        // An encoding only bounds the sizes, or says how a sparse tensor is stored.
        if self.eat(",") { self.skip_past(">") } else { self.expect(">") }?;
        Ok(element_type(name).map_or(Ty::Lacking(name), |element| Ty::Tensor(TensorType { element, dims })))
    }

    fn named_type(&mut self) -> Result<&'t str> {
        let offset = self.offset;
        let is_of_dialect = self.eat("!");
        self.word("a type")?;
        let name = self.taken_since(offset);
        if self.eat("<") {
            self.skip_past(">")?;
        }
        Ok(if is_of_dialect { name } else { self.taken_since(offset) })
    }

    /// One type, or any number in parentheses.
    pub fn result_types(&mut self) -> Result<Vec<Ty<'t>>> {
        if self.peek("(") { self.list("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    /// The types of the operands and of the results.
    pub fn function_type(&mut self) -> Result<(Vec<Ty<'t>>, Vec<Ty<'t>>)> {
        let operands = self.list("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok((operands, self.result_types()?))
    }
}
