//! Attributes. Those of other dialects are skipped.

use std::borrow::Cow;
use std::rc::Rc;

use irc_dialects::internal::*;
use irc_dialects::ir::Type;
use irc_dialects::{Result, error};

use super::cursor::Parser;
use super::{Dense, MeshAxes, Sharding, Ty};

#[derive(Clone)]
pub enum Attr<'t> {
    /// `true`, `false`, or a name with no value.
    Flag(bool),
    Int(i64),
    Float(f64),
    /// A string, a symbol or a case of an enumeration.
    Text(Cow<'t, str>),
    List(Rc<[Attr<'t>]>),
    Dict(Rc<Dict<'t>>),
    /// Named numbers of dims, which count as attributes of the operation itself.
    Fields(Rc<Dict<'t>>),
    Dense(Rc<Dense<'t>>),
    /// A function's type, by its results.
    Results(Rc<[Ty<'t>]>),
    Sharding(Rc<Sharding<'t>>),
    Mesh(MeshAxes<'t>),
    Other,
}

impl Attr<'_> {
    pub fn ints(numbers: impl IntoIterator<Item = i64>) -> Self {
        Self::List(numbers.into_iter().map(Self::Int).collect())
    }
}

#[derive(Clone, Default)]
pub struct Dict<'t>(Vec<(Cow<'t, str>, Attr<'t>)>);

impl<'t> Dict<'t> {
    pub fn get(&self, key: &str) -> Option<&Attr<'t>> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        if let Attr::Text(text) = self.get(key)? { Some(text) } else { None }
    }

    pub fn list(&self, key: &str) -> &[Attr<'t>] {
        if let Some(Attr::List(items)) = self.get(key) { items } else { &[] }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }

    pub fn set(&mut self, key: impl Into<Cow<'t, str>>, value: Attr<'t>) {
        match value {
            Attr::Fields(fields) => self.0.extend(fields.0.iter().cloned()),
            _ => self.0.push((key.into(), value)),
        }
    }
}

impl<'t> Parser<'t> {
    pub fn attribute(&mut self) -> Result<Attr<'t>> {
        Ok(match self.rest().chars().next() {
            Some('"') => Attr::Text(self.string()?),
            Some('@') => Attr::Text(self.symbol()?),
            Some('[') => Attr::List(self.list("[", "]", Self::attribute)?.into()),
            Some('{') => Attr::Dict(self.optional_dict()?.into()),
            Some('(') => Attr::Results(self.function_type()?.1.into()),
            Some('#') => self.dialect_attribute()?,
            Some('<') => self.expect("<").and_then(|()| self.skip_past(">")).map(|()| Attr::Other)?,
            Some('!') => self.ty().map(|_| Attr::Other)?,
            Some('-' | '0'..='9') => self.number()?,
            _ => self.named_attribute()?,
        })
    }

    fn number(&mut self) -> Result<Attr<'t>> {
        let is_part = |&byte: &u8| byte.is_ascii_alphanumeric() || b".+-".contains(&byte);
        let text = &self.rest()[..self.rest().bytes().take_while(is_part).count()];
        let number = match (text.parse(), text.parse()) {
            (Ok(integer), _) => Attr::Int(integer),
            (_, Ok(float)) => Attr::Float(float),
            _ if text.starts_with("0x") => Attr::Other,
            _ => return Err(error!(Syntax, "`{text:.40}` is not a number").at(self.offset)),
        };
        self.advance(text.len());
        Ok(number)
    }

    fn named_attribute(&mut self) -> Result<Attr<'t>> {
        Ok(match self.word("an attribute")? {
            "true" | "unit" => Attr::Flag(true),
            "false" => Attr::Flag(false),
            "dense" => Attr::Dense(self.dense()?.into()),
            "dense_resource" => Attr::Dense(self.dense_resource()?.into()),
            "array" => {
                self.expect("<").and_then(|()| self.word("an element type"))?;
                let items = self.list(if self.peek(":") { ":" } else { "" }, ">", Self::attribute)?;
                Attr::List(items.into())
            }
            "loc" if self.eat("(") => self.skip_past(")").map(|()| Attr::Other)?,
            _ if self.eat("<") => self.skip_past(">").map(|()| Attr::Other)?,
            word => Attr::Text(word.into()),
        })
    }

    fn dialect_attribute(&mut self) -> Result<Attr<'t>> {
        let (offset, name) = (self.offset, self.suffixed('#', "an attribute")?);
        if !self.peek("<") {
            let known = self.aliases.get(name).cloned().or_else(|| name.contains('.').then_some(Attr::Other));
            return known.ok_or_else(|| error!(Syntax, "`#{name}` is not defined").at(offset));
        }
        match name {
            "sdy.sharding" => return self.sharding(),
            "sdy.mesh" => return self.mesh_axes().map(Attr::Mesh),
            "stablehlo.gather" | "stablehlo.scatter" | "stablehlo.dot" => return self.fields("<"),
            _ => self.expect("<")?,
        }
        let attribute = match name {
            "stablehlo" | "chlo" => {
                self.word("an enumeration")?;
                Attr::Text(self.word("a case of the enumeration")?.into())
            }
            "sdy" if self.eat_keyword("manual_axes") => Attr::List(self.list("{", "}", Self::attribute)?.into()),
            "stablehlo.conv" if self.eat_keyword("raw") => return self.fields(""),
            "stablehlo.conv" => self.convolution_dims()?,
            "sdy.sharding_per_value" => Attr::List(self.list("[", "]", Self::sharding)?.into()),
            _ => return self.skip_past(">").map(|()| Attr::Other),
        };
        self.expect(">").map(|()| attribute)
    }

    fn fields(&mut self, open: &str) -> Result<Attr<'t>> {
        let mut fields = Dict::default();
        self.list(open, ">", |parser| parser.entry(&mut fields))?;
        Ok(Attr::Fields(fields.into()))
    }

    /// An attribute, and the type that may follow a number or a string.
    pub fn typed_attribute(&mut self) -> Result<Attr<'t>> {
        let value = self.attribute()?;
        if self.eat(":") {
            self.ty()?;
        }
        Ok(value)
    }

    fn entry(&mut self, dict: &mut Dict<'t>) -> Result<()> {
        let key = self.name("an attribute's name")?;
        let value = match self.eat("=") {
            false => Attr::Flag(true),
            true if self.peek("[") => Attr::List(self.list("[", "]", Self::typed_attribute)?.into()),
            true => self.typed_attribute()?,
        };
        dict.set(key, value);
        Ok(())
    }

    /// Adds the attributes between braces, if a brace comes next.
    pub fn extend_dict(&mut self, dict: &mut Dict<'t>) -> Result<()> {
        if self.peek("{") {
            self.list("{", "}", |parser| parser.entry(dict))?;
        }
        Ok(())
    }

    pub fn optional_dict(&mut self) -> Result<Dict<'t>> {
        let mut dict = Dict::default();
        self.extend_dict(&mut dict).map(|()| dict)
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, as the fields of its raw form.
    pub fn convolution_dims(&mut self) -> Result<Attr<'t>> {
        let mut fields = Dict::default();
        for (separator, tensor, roles) in [
            ("", "input", [("b", "batch"), ("f", "feature")]),
            ("x", "kernel", [("i", "input_feature"), ("o", "output_feature")]),
            ("->", "output", [("b", "batch"), ("f", "feature")]),
        ] {
            self.expect(separator)?;
            let (offset, labels) = (self.offset, self.list("[", "]", |parser| parser.word("a letter or a number"))?);
            let place = |label: &str| {
                // The bound keeps the search short in a list that is far too long for any tensor.
                let found = labels.iter().take(2 * Type::MAX_RANK).position(|&written| written == label);
                found.map(|at| at as i64).ok_or_else(|| error!(Syntax, "these dims lack `{label}`").at(offset))
            };
            for (letter, role) in roles {
                fields.set(format!("{tensor}_{role}_dimension"), Attr::Int(place(letter)?));
            }
            let spatial: Vec<i64> = (0..labels.len() - 2).map(|at| place(&at.to_string())).collect::<Result<_>>()?;
            fields.set(format!("{tensor}_spatial_dimensions"), Attr::ints(spatial));
        }
        Ok(Attr::Fields(fields.into()))
    }
}
