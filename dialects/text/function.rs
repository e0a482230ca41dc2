//! Reads a function, building and typing each operation as it comes.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Cursor;
use crate::interp::Tensor;
use crate::ir::{
    self, Attr, Attrs, Block, Builder, Choice, ElementType, Function, OpDef, Operand, Origin, Output, Scalar, Type,
    Value, Weight,
};
use crate::shape::{Bindings, Constraint, Dim};
use crate::{Quoted, Result, bail, did_you_mean, ensure, error};

pub(super) fn read(cursor: Cursor<'_>) -> Result<Function> {
    let mut reader = Reader { cursor, builder: Builder::new(""), visible: FxHashMap::default(), stale: false };
    reader.meshes()?;
    reader.cursor.named_sizes()?;
    reader.function()?;
    if !reader.cursor.rest().is_empty() {
        return Err(reader.cursor.expected("the end of the file, which holds one function"));
    }
    let function = reader.builder.finish();
    let function = if reader.stale { function.retyped()? } else { function };
    function.verify_structure()?;
    Ok(function)
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    builder: Builder,
    visible: FxHashMap<Arc<str>, Value>,
    /// Whether a fact came after types that it may simplify.
    stale: bool,
}

struct WrittenParam<'a> {
    offset: usize,
    name: Cow<'a, str>,
    ty: Type,
    global: Option<Type>,
    weight: Option<Weight>,
}

impl<'a> Reader<'a> {
    fn meshes(&mut self) -> Result<()> {
        while self.cursor.eat_keyword("mesh") {
            let start = self.cursor.offset;
            let mesh = self.cursor.mesh_declaration().and_then(|mesh| self.builder.add_mesh(mesh));
            self.cursor.meshes.push(mesh.map_err(|error| error.at(start))?);
        }
        Ok(())
    }

    fn function(&mut self) -> Result<()> {
        if !self.cursor.eat_keyword("func") {
            return Err(self.cursor.expected("`mesh` or `func`"));
        }
        self.builder.function_mut().name = self.cursor.name("the function's name")?.into_owned();
        let params = self.cursor.list("(", ")", read_param)?;
        self.cursor.expect("{")?;
        while self.cursor.eat_keyword("assume") {
            self.assumption()?;
        }
        for param in params {
            let offset = param.offset;
            self.add_param(param).map_err(|error| error.at(offset))?;
        }
        self.statements("return")?;
        loop {
            self.output()?;
            if !self.cursor.continues("}")? {
                return Ok(());
            }
        }
    }

    fn add_param(&mut self, param: WrittenParam<'_>) -> Result<()> {
        let value = self.builder.argument(&param.name, param.ty)?;
        let global = param.global.map(|ty| self.builder.checked(&ty)).transpose()?;
        let function = self.builder.function_mut();
        *function.params.last_mut().expect("just added") = ir::Param { value, global, weight: param.weight };
        let ty = function.global_type(&function.params[function.params.len() - 1]);
        ty.dist.iter().try_for_each(|layout| layout.validate(ty, &function.facts))?;
        self.define(&param.name, value).map(drop)
    }

    fn output(&mut self) -> Result<()> {
        let (start, value) = (self.cursor.offset, self.used_value()?);
        let name: Arc<str> = match self.cursor.eat_keyword("as") {
            true => self.cursor.name("the result's name")?.into(),
            false => self.builder.function().value(value).name.clone(),
        };
        let global = self.cursor.eat_keyword("of").then(|| self.cursor.ty()).transpose()?;
        let global = global.map(|ty| self.builder.checked(&ty)).transpose().map_err(|error| error.at(start))?;
        self.builder.function_mut().outputs.push(Output { global, ..Output::new(&name, value) });
        Ok(())
    }

    fn assumption(&mut self) -> Result<()> {
        let (start, mut constraint) = (self.cursor.offset, self.cursor.constraint()?);
        if self.cursor.eat_keyword("from") {
            constraint = constraint.asked_by(self.cursor.string()?);
        }
        self.builder.assume(constraint).map_err(|error| error.at(start))
    }

    /// Reads up to and with the keyword that ends a block. Gives the names that the block defines.
    fn statements(&mut self, end: &str) -> Result<Vec<Arc<str>>> {
        let mut defined = Vec::new();
        while !self.cursor.eat_keyword(end) {
            crate::interrupt::check()?;
            if self.cursor.peek("%") {
                let start = self.cursor.offset;
                self.operation(&mut defined).map_err(|error| error.at(start))?;
            } else if self.cursor.eat_keyword("share") {
                let (start, value) = (self.cursor.offset, self.used_value()?);
                let ty = self.cursor.shared_type(&self.builder.function().facts).map_err(|error| error.at(start))?;
                self.builder.function_mut().choices.add(value, Choice::Share(ty));
            } else if !(end == "return" && self.declaration()?) {
                return Err(self.cursor.expected(&format!("an operation or `{end}`")));
            }
        }
        Ok(defined)
    }

    /// Reads a statement about the whole function, which no region may hold. False if none follows.
    fn declaration(&mut self) -> Result<bool> {
        if self.cursor.eat_keyword("assume") {
            self.assumption()?;
            self.stale = true;
        } else if self.cursor.eat_keyword("recompute") {
            let names = self.cursor.separated(Cursor::value_name)?;
            self.builder.function_mut().unkept.recompute.extend(names.into_iter().map(Arc::from));
        } else if self.cursor.eat_keyword("regather") {
            let names = self.cursor.separated(Cursor::value_name)?;
            self.builder.function_mut().unkept.regather.extend(names.into_iter().map(Arc::from));
        } else if self.cursor.eat_keyword("pipeline") {
            let start = self.cursor.offset;
            self.pipeline().map_err(|error| error.at(start))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn pipeline(&mut self) -> Result<()> {
        ensure!(self.builder.function().pipeline.is_none(), Invalid, "the function has a pipeline already");
        let pipeline = self.cursor.pipeline()?;
        pipeline.check(self.builder.function())?;
        self.builder.function_mut().pipeline = Some(pipeline.into());
        Ok(())
    }

    fn define(&mut self, name: &str, value: Value) -> Result<Arc<str>> {
        let name: Arc<str> = name.into();
        ensure!(self.visible.insert(name.clone(), value).is_none(), Invalid, "%{} is defined twice", Quoted(&name));
        self.builder.set_name(value, name.clone());
        Ok(name)
    }

    fn used_value(&mut self) -> Result<Value> {
        let (start, name) = (self.cursor.offset, self.cursor.value_name()?);
        self.visible.get(&*name).copied().ok_or_else(|| {
            let hint = did_you_mean(&name, self.visible.keys().map(|name| &**name));
            error!(Invalid, "unknown value %{}{hint}", Quoted(&name)).at(start)
        })
    }

    fn operation(&mut self, defined: &mut Vec<Arc<str>>) -> Result<()> {
        let names = self.cursor.separated(Cursor::value_name)?;
        self.cursor.expect("=")?;
        let start = self.cursor.offset;
        let def = ir::lookup(self.cursor.word("an operation")?).map_err(|error| error.at(start))?;
        let origin = Origin { operation: def.name, value: (*names[0]).into(), offset: Some(start) };
        let (operands, attrs) = self.arguments(def)?;
        let (types_start, unknowns) = (self.cursor.offset, self.cursor.unknowns.len());
        let declared = if self.cursor.eat(":") { self.cursor.separated(Cursor::ty)? } else { Vec::new() };
        let unknowns = self.cursor.unknowns[unknowns..].to_vec();
        let mut regions = Vec::new();
        while self.cursor.eat("{") {
            regions.push(self.region()?);
        }
        self.builder.set_origin(origin.clone());
        let operands = self.builder.resolve(def, &operands).map_err(|error| origin.blame(error))?;
        let results = self.builder.emit_with(def, &operands, attrs, regions, &declared);
        let results = results.map_err(|error| origin.blame(error))?;
        let (name, count) = (def.name, results.len());
        ensure!(names.len() == count, Invalid, "`{name}` has {count} results here, but {} are named", names.len());
        if !declared.is_empty() && declared.len() != count {
            return Err(error!(Invalid, "{count} results need {count} types, not {}", declared.len()).at(types_start));
        }
        for (&result, stated) in results.iter().zip(&declared) {
            self.constrain(result, stated, &unknowns, &origin).map_err(|error| error.at(types_start))?;
        }
        while let Some(choice) = self.cursor.choice_about(def.name, &self.builder.function().facts)? {
            self.builder.function_mut().choices.add(results[0], choice);
        }
        for (name, result) in names.iter().zip(results) {
            defined.push(self.define(name, result)?);
        }
        Ok(())
    }

    fn arguments(&mut self, def: &'static OpDef) -> Result<(Vec<Operand>, Attrs)> {
        self.cursor.expect("(")?;
        let (mut operands, mut attrs, mut more) = (Vec::new(), Attrs::default(), !self.cursor.eat(")"));
        while more {
            let start = self.cursor.offset;
            if !self.cursor.peek_word().is_empty() && self.cursor.after_word().starts_with('=') {
                attrs = self.attribute(def, attrs).map_err(|error| error.at(start))?;
            } else {
                operands.push(self.operand().map_err(|error| error.at(start))?);
            }
            more = self.cursor.continues(")")?;
        }
        Ok((operands, attrs))
    }

    fn attribute(&mut self, def: &'static OpDef, attrs: Attrs) -> Result<Attrs> {
        let written = self.cursor.word("an attribute")?;
        let Some(key) = def.attrs.iter().find(|key| **key == written) else {
            let hint = did_you_mean(written, def.attrs.iter().copied());
            bail!(Invalid, "`{}` has no attribute `{written}`{hint}", def.name);
        };
        ensure!(attrs.get(key).is_none(), Invalid, "the attribute `{key}` is given twice");
        self.cursor.expect("=")?;
        Ok(attrs.with(key, self.cursor.attr()?))
    }

    fn operand(&mut self) -> Result<Operand> {
        if self.cursor.peek("%") {
            return self.used_value().map(Operand::Value);
        }
        match self.cursor.attr()? {
            Attr::Number(number) => {
                let named = |symbol: &crate::Name| self.visible.contains_key(symbol.as_str());
                if let Scalar::Int(dim) = number
                    && let Some(symbol) = dim.as_symbol().filter(named)
                    && !self.builder.function().params.iter().any(|param| self.has_symbol(param.value, symbol))
                {
                    bail!(Invalid, "no argument has a dim `{symbol}`; did you mean `%{symbol}`?");
                }
                Ok(number.into())
            }
            Attr::Bool(flag) => self.builder.literal(i64::from(flag), ElementType::Bool).map(Operand::Value),
            Attr::Element(element) => match self.cursor.list("(", ")", Cursor::scalar)?[..] {
                [number] => self.builder.literal(number, element).map(Operand::Value),
                _ => bail!(Syntax, "`{element}(...)` takes one number"),
            },
            other => bail!(Syntax, "{other} is not an operand; an attribute is written `name = value`"),
        }
    }

    fn has_symbol(&self, value: Value, symbol: crate::Name) -> bool {
        self.builder.ty(value).shape.iter().any(|dim| dim.symbols().contains(&symbol))
    }

    /// What follows a region's `{`.
    fn region(&mut self) -> Result<Block> {
        let typed_name = |cursor: &mut Cursor<'a>| {
            let name = cursor.value_name()?;
            cursor.expect(":")?;
            Ok((name, cursor.ty()?))
        };
        let params = if self.cursor.peek("|") { self.cursor.list("|", "|", typed_name)? } else { Vec::new() };
        let (names, types): (Vec<_>, Vec<_>) = params.into_iter().unzip();
        let values = self.builder.begin_region(&types)?;
        let mut defined =
            names.iter().zip(values).map(|(name, value)| self.define(name, value)).collect::<Result<Vec<_>>>()?;
        defined.extend(self.statements("yield")?);
        let (mut results, mut more) = (Vec::new(), !self.cursor.eat("}"));
        while more {
            results.push(self.used_value()?);
            more = self.cursor.continues("}")?;
        }
        for name in defined {
            self.visible.remove(&name);
        }
        self.builder.end_region(&results)
    }

    /// Holds a result to the type written for it. What only a run can show becomes a fact.
    fn constrain(&mut self, result: Value, stated: &Type, unknowns: &[Dim], origin: &Origin) -> Result<()> {
        let inferred = self.builder.ty(result).clone();
        if stated.dist.is_none() && *stated == inferred {
            return Ok(());
        }
        let mismatch = || error!(Invalid, "{origin} gives {inferred}, not {}", stated.with_dist(None));
        if stated.element != inferred.element || stated.rank() != inferred.rank() {
            return Err(mismatch());
        }
        let pairs = || stated.shape.iter().copied().zip(inferred.shape.iter().copied());
        for (written, actual) in pairs().filter(|(written, actual)| written != actual && !unknowns.contains(written)) {
            let agreement =
                Constraint::equal(actual, written).asked_by(format!("the type of %{}", Quoted(&origin.value)));
            match self.builder.function().facts.decide(&agreement) {
                Some(true) => {}
                Some(false) => return Err(mismatch()),
                None => {
                    self.builder.assume(agreement)?;
                    self.stale = true;
                }
            }
        }
        let actual = |dim: Dim| pairs().find(|&(written, _)| written == dim).map_or(dim, |(_, inferred)| inferred);
        let dist = stated.dist.as_ref().map(|layout| layout.map_dims(|dim| self.builder.simplify(actual(dim))));
        dist.iter().try_for_each(|layout| layout.validate(&inferred, &self.builder.function().facts))?;
        self.builder.function_mut().value_mut(result).ty = self.builder.shared(inferred.with_dist(dist));
        Ok(())
    }
}

fn read_param<'a>(cursor: &mut Cursor<'a>) -> Result<WrittenParam<'a>> {
    let (offset, name) = (cursor.offset, cursor.value_name()?);
    cursor.expect(":")?;
    let ty = cursor.ty()?;
    let global = cursor.eat_keyword("of").then(|| cursor.ty()).transpose()?;
    let weight = cursor.eat("=").then(|| read_weight(cursor, global.as_ref().unwrap_or(&ty)));
    let weight = weight.transpose().map_err(|error| error.at(offset))?;
    Ok(WrittenParam { offset, name, ty, global, weight })
}

fn read_weight(cursor: &mut Cursor<'_>, ty: &Type) -> Result<Weight> {
    let shape = Bindings::default().sizes(&ty.shape).map_err(|_| error!(Invalid, "a weight's dims must be numbers"))?;
    if cursor.eat_keyword("file") {
        cursor.expect("(")?;
        let path = cursor.string()?;
        cursor.expect(",")?;
        let offset = u64::try_from(cursor.integer()?).map_err(|_| error!(Invalid, "an offset cannot be negative"))?;
        cursor.expect(")")?;
        return Ok(Weight { data: None, file: Some((path.into(), offset)) });
    }
    if ty.element == ElementType::U64 {
        let numbers = cursor.list("[", "]", |cursor| cursor.unsigned())?;
        return Ok(Weight { data: Some(Tensor::new(&shape, numbers)?), file: None });
    }
    let numbers = cursor.list("[", "]", |cursor| {
        let (start, number) = (cursor.offset, cursor.scalar()?);
        let constant = number.as_f64().ok_or_else(|| error!(Invalid, "a weight's elements must be numbers"));
        constant.and_then(|_| number.fitted(ty.element)).map_err(|error| error.at(start))
    })?;
    ensure!(ty.count() == numbers.len().into(), Invalid, "{ty} has {} elements, not {}", ty.count(), numbers.len());
    let whole = |number: &Scalar| number.dim()?.as_constant();
    let data = match ty.element.is_float() {
        true => Tensor::from_f64(ty.element, &shape, numbers.iter().filter_map(|number| number.as_f64()))?,
        false => Tensor::from_i64(ty.element, &shape, numbers.iter().filter_map(whole))?,
    };
    Ok(Weight { data: Some(data), file: None })
}
