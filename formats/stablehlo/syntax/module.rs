//! The top of the text: the module, its functions and meshes, and aliases.

use std::borrow::Cow;

use irc_dialects::internal::*;
use irc_dialects::{Result, bail, ensure, error};

use super::cursor::Parser;
use super::{Attr, Dict, Func, Module};

/// Errors have offsets into the text. The short form of an operation that is not known is skipped.
pub fn parse(text: &str, is_known: fn(&str) -> bool) -> Result<Module<'_>> {
    let mut parser = Parser::new(text, is_known);
    while !parser.rest().is_empty() {
        if parser.eat("{-#") {
            parser.resources("#-}")?;
        } else if parser.peek("#") {
            parser.alias()?;
        } else {
            parser.item()?;
        }
    }
    Ok(parser.module)
}

fn dicts<'t>(items: &[Attr<'t>]) -> Vec<Dict<'t>> {
    items.iter().map(|item| if let Attr::Dict(dict) = item { Dict::clone(dict) } else { Dict::default() }).collect()
}

impl<'t> Parser<'t> {
    fn alias(&mut self) -> Result<()> {
        let name = self.suffixed('#', "an alias")?;
        self.expect("=")?;
        if self.peek_word() == "loc" {
            let location = self.optional_location()?;
            self.module.locations.insert(name, location);
        } else {
            // One that is built from others could nest without a bound.
            let earlier = std::mem::take(&mut self.aliases);
            let value = self.typed_attribute();
            self.aliases = earlier;
            self.aliases.insert(name, value?);
        }
        Ok(())
    }

    fn item(&mut self) -> Result<()> {
        const WANTED: &str = "a module, a function or a mesh";
        let (offset, is_generic, name) = (self.offset, self.peek("\""), self.name(WANTED)?);
        match &*name {
            "module" | "builtin.module" | "func.func" | "sdy.mesh" if is_generic => self.generic_item(&name, offset),
            "module" | "builtin.module" => self.short_module(),
            "func.func" => self.short_function(offset),
            "sdy.mesh" => self.short_mesh(),
            "HloModule" => Err(error!(Unsupported, "this is XLA's HLO; print the program before it is compiled")),
            _ => Err(error!(Syntax, "expected {WANTED}, found `{name:.40}`")),
        }
        .map_err(|error| error.at(offset))?;
        self.optional_location().map(drop)
    }

    fn items(&mut self) -> Result<()> {
        self.expect("{")?;
        if self.peek("^") {
            self.suffixed('^', "a block").and_then(|_| self.expect(":"))?;
        }
        while !self.eat("}") {
            self.nested(Self::item)?;
        }
        Ok(())
    }

    fn attributes_clause(&mut self) -> Result<()> {
        if self.eat_keyword("attributes") { self.optional_dict().map(drop) } else { Ok(()) }
    }

    fn short_module(&mut self) -> Result<()> {
        if self.peek("@") {
            self.module.name = Some(self.symbol()?);
        }
        self.attributes_clause().and_then(|()| self.items())
    }

    fn short_mesh(&mut self) -> Result<()> {
        let (name, axes) = (self.symbol()?, self.expect("=").and_then(|()| self.mesh_axes())?);
        self.module.meshes.insert(name, axes);
        self.optional_dict().map(drop)
    }

    fn short_function(&mut self, offset: usize) -> Result<()> {
        let is_public = self.peek("@") || self.word("a function's name")? == "public";
        let (name, mut params, mut param_attrs) = (self.symbol()?, Vec::new(), Vec::new());
        self.list("(", ")", |parser| {
            if parser.peek("%") {
                let (param, attrs) = parser.param()?;
                params.push(param);
                param_attrs.push(attrs);
                return Ok(());
            }
            parser.ty().and_then(|_| parser.optional_dict()).map(drop)
        })?;
        let results = match self.eat("->") {
            true if self.peek("(") => self.list("(", ")", |parser| Ok((parser.ty()?, parser.optional_dict()?)))?,
            true => vec![(self.ty()?, Dict::default())],
            false => Vec::new(),
        };
        self.attributes_clause()?;
        let body = if self.peek("{") && !self.peek("{-#") { Some(self.region(params)?) } else { None };
        let (result_types, result_attrs) = results.into_iter().unzip();
        self.add_function(name, Func { body, is_public, param_attrs, result_attrs, result_types, offset })
    }

    fn generic_item(&mut self, kind: &str, offset: usize) -> Result<()> {
        self.expect("(").and_then(|()| self.expect(")"))?;
        let (mut attrs, mut body) = (self.properties()?, None);
        if self.eat("(") {
            if kind == "func.func" {
                body = Some(self.region(Vec::new())?);
            } else {
                self.items()?;
            }
            self.expect(")")?;
        }
        self.extend_dict(&mut attrs)?;
        self.expect(":").and_then(|()| self.function_type())?;
        let name = attrs.text("sym_name").map(|name| Cow::Owned(name.to_owned()));
        match (kind, name, attrs.get("function_type"), attrs.get("mesh")) {
            ("func.func", Some(name), Some(Attr::Results(types)), _) => {
                let is_public = attrs.text("sym_visibility").is_none_or(|visibility| visibility == "public");
                let (param_attrs, result_attrs) = (dicts(attrs.list("arg_attrs")), dicts(attrs.list("res_attrs")));
                let body = body.filter(|body| types.is_empty() || !body.results.is_empty());
                let result_types = types.to_vec();
                self.add_function(name, Func { body, is_public, param_attrs, result_attrs, result_types, offset })?;
            }
            ("sdy.mesh", Some(name), _, Some(Attr::Mesh(axes))) => drop(self.module.meshes.insert(name, axes.clone())),
            ("func.func", ..) => bail!(Syntax, "a function needs `sym_name` and `function_type`"),
            ("sdy.mesh", ..) => bail!(Syntax, "a mesh needs `sym_name` and `mesh`"),
            (_, name, ..) => self.module.name = name,
        }
        Ok(())
    }

    fn add_function(&mut self, name: Cow<'t, str>, function: Func<'t>) -> Result<()> {
        ensure!(!self.module.functions.contains_key(&name), Invalid, "there is already a function `{name}`");
        if let Some(body) = &function.body {
            let (given, stated) = (body.results.len(), function.result_types.len());
            ensure!(given == stated, Invalid, "`{name}` returns {given} values, but its type has {stated}");
        }
        self.module.functions.insert(name, function);
        Ok(())
    }
}
