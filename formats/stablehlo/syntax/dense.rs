//! The elements of constants. They are decoded only when they are used, since their type follows them.

use std::borrow::Cow;

use half::{bf16, f16};
use irc_dialects::internal::*;
use irc_dialects::interp::{Tensor, byte_size};
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, bail, ensure, error};

use super::cursor::{Parser, hexadecimal_byte};
use super::{Module, TensorType, Ty};

pub struct Dense<'t> {
    pub ty: Ty<'t>,
    data: Data<'t>,
    offset: usize,
}

enum Data<'t> {
    Listed(&'t str),
    Hexadecimal(Cow<'t, str>),
    Resource(Cow<'t, str>),
}

pub enum Elements {
    /// One element that stands for all, as a tensor with no dims.
    Splat(Tensor),
    All(Tensor),
}

impl<'t> Parser<'t> {
    /// What follows `dense`.
    pub fn dense(&mut self) -> Result<Dense<'t>> {
        self.expect("<")?;
        let offset = self.offset;
        let data = if self.peek("\"") {
            Data::Hexadecimal(self.string()?)
        } else {
            let unclosed = || error!(Syntax, "these elements are not closed by `>`").at(offset);
            Data::Listed(self.advance(length_of_list(self.rest()).ok_or_else(unclosed)?))
        };
        self.typed(data, offset)
    }

    /// What follows `dense_resource`.
    pub fn dense_resource(&mut self) -> Result<Dense<'t>> {
        self.expect("<")?;
        let (offset, name) = (self.offset, self.name("a resource's name")?);
        self.typed(Data::Resource(name), offset)
    }

    fn typed(&mut self, data: Data<'t>, offset: usize) -> Result<Dense<'t>> {
        self.expect(">").and_then(|()| self.expect(":"))?;
        Ok(Dense { ty: self.ty()?, data, offset })
    }

    /// What follows `{-#`: nested names, of which those with a string are resources.
    pub fn resources(&mut self, close: &str) -> Result<()> {
        let entry = |parser: &mut Self| {
            let name = parser.name("a resource's name")?;
            parser.expect(":")?;
            if parser.eat("{") {
                return parser.resources("}");
            }
            let (offset, data) = (parser.offset, parser.name("a resource")?);
            parser.module.resources.insert(name, (data, offset));
            Ok(())
        };
        self.list("", close, entry).map(drop)
    }
}

impl Dense<'_> {
    pub fn elements(&self, module: &Module<'_>) -> Result<Elements> {
        self.decode(module).map_err(|error| error.at(self.offset))
    }

    fn decode(&self, module: &Module<'_>) -> Result<Elements> {
        /// The bytes at the start of a resource that state its alignment.
        const ALIGNMENT_BYTES: usize = 4;
        let Ty::Tensor(ty) = &self.ty else { bail!(Unsupported, "irc lacks the type of these elements") };
        let sizes = ty.sizes().ok_or_else(|| error!(Invalid, "a constant cannot have the type {ty}"))?;
        match &self.data {
            Data::Listed(text) => listed(text, self.offset, ty, &sizes),
            Data::Hexadecimal(text) => raw(bytes_of(text)?, ty, &sizes),
            Data::Resource(name) => {
                let missing =
                    || error!(Invalid, "the text lacks the data `{name}`; print it without eliding constants");
                let (text, offset) = module.resources.get(name).ok_or_else(missing)?;
                let mut bytes = bytes_of(text).map_err(|error| error.at(*offset))?;
                bytes.drain(..ALIGNMENT_BYTES.min(bytes.len()));
                raw(bytes, ty, &sizes)
            }
        }
    }
}

/// The bytes before the first `>` that is in no comment.
fn length_of_list(text: &str) -> Option<usize> {
    let mut rest = text;
    loop {
        rest = &rest[rest.find(['>', '/'])?..];
        if rest.starts_with('>') {
            return Some(text.len() - rest.len());
        }
        rest = &rest[if rest.starts_with("//") { rest.find(['\n', '\r'])? } else { 1 }..];
    }
}

fn bytes_of(text: &str) -> Result<Vec<u8>> {
    let bytes = text.strip_prefix("0x").and_then(|digits| match digits.as_bytes().as_chunks() {
        (pairs, []) => pairs.iter().map(|&pair| hexadecimal_byte(pair)).collect(),
        _ => None,
    });
    bytes.ok_or_else(|| error!(Syntax, "expected `0x` and pairs of hexadecimal digits"))
}

fn raw(mut bytes: Vec<u8>, ty: &TensorType, sizes: &[usize]) -> Result<Elements> {
    let (element, length) = (ty.element, byte_size(ty.element, sizes)?);
    if element == ElementType::Bool {
        // MLIR has written both a bit and a byte for each.
        if bytes.len() != length && bytes.len() == length.div_ceil(8) {
            bytes = (0..length).map(|at| bytes[at / 8] >> (at % 8) & 1).collect();
        }
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    if bytes.len() == element.bytes() {
        return Tensor::from_bytes(element, &[], bytes).map(Elements::Splat);
    }
    ensure!(bytes.len() == length, Invalid, "{} bytes do not make {ty}", bytes.len());
    Tensor::from_bytes(element, sizes, bytes).map(Elements::All)
}

fn listed(text: &str, offset: usize, ty: &TensorType, sizes: &[usize]) -> Result<Elements> {
    let mut parser = Parser::new(text, |_| false);
    let (is_splat, mut bytes) = (!text.is_empty() && !parser.peek("["), Vec::new());
    let outcome = match text {
        "" => Ok(()),
        _ => parser.rows(ty, if is_splat { &[] } else { sizes }, &mut bytes),
    };
    outcome.map_err(|message| error!(Invalid, "{message}").at(offset + parser.offset))?;
    if !parser.rest().is_empty() {
        return Err(error!(Syntax, "expected `>` after the elements of {ty}").at(offset + parser.offset));
    }
    if is_splat {
        return Tensor::from_bytes(ty.element, &[], bytes).map(Elements::Splat);
    }
    ensure!(bytes.len() == byte_size(ty.element, sizes)?, Invalid, "the elements of {ty} are missing");
    Tensor::from_bytes(ty.element, sizes, bytes).map(Elements::All)
}

impl Parser<'_> {
    /// Appends the bytes of nested lists of these sizes. After an error, the parser stands at its place.
    fn rows(&mut self, ty: &TensorType, sizes: &[usize], bytes: &mut Vec<u8>) -> Result<(), String> {
        let Some((&size, inner)) = sizes.split_first() else {
            let ends = |next: char| next.is_whitespace() || ",[]/".contains(next);
            let word = &self.rest()[..self.rest().find(ends).unwrap_or(self.rest().len())];
            let bits = bits_of(word, ty.element).ok_or_else(|| format!("expected an element of {ty}"))?;
            bytes.extend(&bits.to_le_bytes()[..ty.element.bytes()]);
            self.advance(word.len());
            return Ok(());
        };
        let take = |parser: &mut Self, mark: &str| match parser.eat(mark) {
            true => Ok(()),
            false => Err(format!("expected `{mark}`, since the elements make {ty}")),
        };
        take(self, "[")?;
        for at in 0..size {
            take(self, if at == 0 { "" } else { "," })?;
            self.rows(ty, inner, bytes)?;
        }
        take(self, "]")
    }
}

/// A hexadecimal float gives its bits. An integer type with no stated sign holds the values of both kinds.
fn bits_of(word: &str, element: ElementType) -> Option<u64> {
    let highest = u64::MAX >> if element == ElementType::Bool { 63 } else { 64 - 8 * element.bytes() };
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= highest);
    }
    let float = || word.parse::<f64>().ok();
    Some(match element {
        ElementType::F64 => float()?.to_bits(),
        ElementType::F32 => (float()? as f32).to_bits().into(),
        ElementType::F16 => f16::from_f64(float()?).to_bits().into(),
        ElementType::Bf16 => bf16::from_f64(float()?).to_bits().into(),
        ElementType::Bool if word == "true" || word == "false" => u64::from(word == "true"),
        _ => word.parse().ok().filter(|number| (element.limits().0..=highest.into()).contains(number))? as u64,
    })
}
