//! The short forms of operations. Most are operands, then `key = value`, then attributes in braces, then types.

use irc_dialects::internal::*;
use irc_dialects::{Result, error};

use super::cursor::Parser;
use super::{Attr, Id, Op, Region, TensorType, Ty};

/// The name in the generic form of an attribute that the short form calls `key`.
fn generic_key<'t>(operation: &str, key: &'t str) -> &'t str {
    match (operation, key) {
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => "broadcast_dimensions",
        ("broadcast", "sizes") => "broadcast_sizes",
        ("transpose", "dims") => "permutation",
        ("reverse", "dims") => "dimensions",
        ("iota" | "dynamic_iota", "dim") => "iota_dimension",
        ("concatenate" | "get_dimension_size" | "set_dimension_size", "dim") => "dimension",
        ("dynamic_slice", "sizes") => "slice_sizes",
        ("pad", "low") => "edge_padding_low",
        ("pad", "high") => "edge_padding_high",
        ("pad", "interior") => "interior_padding",
        ("dot" | "dot_general" | "einsum", "precision") => "precision_config",
        ("einsum", "config") => "einsum_config",
        (_, "stride") => "window_strides",
        (_, "pad") => "padding",
        (_, "lhs_dilate") => "lhs_dilation",
        (_, "rhs_dilate") => "rhs_dilation",
        (_, "reverse") => "window_reversal",
        _ => key,
    }
}

impl<'t> Parser<'t> {
    /// What follows the name of an operation with `count` named results. Gives the types of its results.
    pub fn short_form(&mut self, op: &mut Op<'t>, count: usize) -> Result<Vec<Ty<'t>>> {
        let name = op.name.clone();
        let operation = name.rsplit('.').next().unwrap_or_default();
        match operation {
            "return" => return self.short_return(op),
            "constant" => return self.short_constant(op),
            "while" => return self.short_while(op),
            "reduce" => return self.short_reduce(op),
            "named_computation" | "manual_computation" => self.computation(op)?,
            "call" | "custom_call" => {
                op.attrs
                    .set(if operation == "call" { "callee" } else { "call_target_name" }, Attr::Text(self.symbol()?));
            }
            "composite" => op.attrs.set("name", Attr::Text(self.string()?)),
            "compare" if !self.peek("%") => {
                op.attrs.set("comparison_direction", Attr::Text(self.word("a direction, such as `LT`")?.into()));
                self.expect(",")?;
            }
            _ => {}
        }
        if self.peek("(") {
            self.list("(", ")", |parser| parser.short_item(op, operation))?;
        }
        while self.peek("%") || self.peek_key() {
            self.short_item(op, operation)?;
            if self.eat(",") && operation == "compare" && !self.peek("%") {
                op.attrs.set("compare_type", Attr::Text(self.word("a kind of comparison")?.into()));
            }
        }
        match operation {
            "slice" => self.slice_ranges(op)?,
            "get_tuple_element" => {
                op.attrs.set("index", Attr::Int(self.expect("[").and_then(|()| self.integer())?));
                self.expect("]")?;
            }
            "sharding_constraint" | "reshard" => op.attrs.set("sharding", self.sharding()?),
            _ => {}
        }
        self.extend_dict(&mut op.attrs)?;
        self.short_types(op, count)
    }

    fn short_item(&mut self, op: &mut Op<'t>, operation: &str) -> Result<()> {
        if self.peek("%") {
            op.operands.push(self.operand()?);
            return Ok(());
        }
        let key = self.word("an operand or an attribute")?;
        self.expect("=")?;
        match key {
            "dim_numbers" => op.attrs.set(key, self.convolution_dims()?),
            "window" => drop(self.list("{", "}", |parser| parser.short_item(op, operation))?),
            "batching_dims" | "contracting_dims" => {
                let role = key.trim_end_matches("_dims");
                op.attrs.set(format!("lhs_{role}_dimensions"), self.attribute()?);
                self.expect("x")?;
                op.attrs.set(format!("rhs_{role}_dimensions"), self.attribute()?);
            }
            "format" => {
                op.attrs.set("exponent_bits", Attr::Int(self.expect("e").and_then(|()| self.integer())?));
                op.attrs.set("mantissa_bits", Attr::Int(self.expect("m").and_then(|()| self.integer())?));
            }
            _ => op.attrs.set(generic_key(operation, key), self.attribute()?),
        }
        Ok(())
    }

    /// A function type with or without parentheses, or types of which the last are the results'.
    fn short_types(&mut self, op: &Op<'t>, count: usize) -> Result<Vec<Ty<'t>>> {
        if count == 0 && op.operands.is_empty() && !self.peek(":") {
            return Ok(Vec::new());
        }
        self.expect(":")?;
        if self.peek("(") {
            return self.checked_function_type(op);
        }
        let mut types = self.separated(Self::ty)?;
        if self.eat("->") { self.result_types() } else { Ok(types.split_off(types.len().saturating_sub(count))) }
    }

    fn short_return(&mut self, op: &mut Op<'t>) -> Result<Vec<Ty<'t>>> {
        if self.peek("%") {
            op.operands = self.separated(Self::operand)?;
            self.optional_dict()?;
            self.expect(":").and_then(|()| self.separated(Self::ty))?;
        }
        Ok(Vec::new())
    }

    fn short_constant(&mut self, op: &mut Op<'t>) -> Result<Vec<Ty<'t>>> {
        if self.peek("(") {
            return self.generic_form(op);
        }
        self.extend_dict(&mut op.attrs)?;
        let offset = self.offset;
        let Attr::Dense(dense) = self.attribute()? else {
            return Err(error!(Syntax, "expected the elements of a constant, such as `dense<1.0>`").at(offset));
        };
        let ty = dense.ty.clone();
        op.attrs.set("value", Attr::Dense(dense));
        Ok(vec![ty])
    }

    /// `[start:limit:stride, ...]`.
    fn slice_ranges(&mut self, op: &mut Op<'t>) -> Result<()> {
        let ranges = self.list("[", "]", |parser| {
            let (start, limit) = (parser.integer()?, parser.expect(":").and_then(|()| parser.integer())?);
            Ok([start, limit, if parser.eat(":") { parser.integer()? } else { 1 }])
        })?;
        for (at, key) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            op.attrs.set(key, Attr::ints(ranges.iter().map(|range| range[at])));
        }
        Ok(())
    }

    /// `(%name = %first, ...) : types cond { ... } do { ... }`.
    fn short_while(&mut self, op: &mut Op<'t>) -> Result<Vec<Ty<'t>>> {
        let names = self.list("(", ")", |parser| {
            let named = (parser.offset, parser.value_name()?);
            op.operands.push(parser.expect("=").and_then(|()| parser.operand())?);
            Ok(named)
        })?;
        let types = if self.eat(":") { self.separated(Self::ty)? } else { Vec::new() };
        if self.eat_keyword("attributes") {
            self.extend_dict(&mut op.attrs)?;
        }
        for keyword in ["cond", "do"] {
            self.keyword(keyword)?;
            let params = names.iter().zip(&types).map(|(&(offset, name), ty)| self.add_value(name, ty.clone(), offset));
            let params = params.collect();
            op.regions.push(self.region(params)?);
        }
        Ok(types)
    }

    /// `(%x init: %c), ... across dimensions = [...] : type`, with `applies NAME` before it or a `reducer` after.
    fn short_reduce(&mut self, op: &mut Op<'t>) -> Result<Vec<Ty<'t>>> {
        let pairs = self.separated(|parser| {
            let input = parser.expect("(").and_then(|()| parser.operand())?;
            let init = parser.keyword("init").and_then(|()| parser.expect(":")).and_then(|()| parser.operand())?;
            parser.expect(")").map(|()| (input, init))
        })?;
        let (inputs, inits): (Vec<Id>, Vec<Id>) = pairs.into_iter().unzip();
        op.operands = [&inputs[..], &inits].concat();
        let applied = if self.eat_keyword("applies") { Some((self.offset, self.word("an operation")?)) } else { None };
        self.keyword("across").and_then(|()| self.key("dimensions"))?;
        op.attrs.set("dimensions", self.attribute()?);
        self.extend_dict(&mut op.attrs)?;
        let types = self.expect(":").and_then(|()| self.checked_function_type(op))?;
        let region = match applied {
            Some((offset, name)) => self.applying(Op::named(name.into(), offset), inits[0]),
            None => self.reducer()?,
        };
        op.regions.push(region);
        Ok(types)
    }

    /// A region that gives the result of one operation on two scalars of the element type of `model`.
    fn applying(&mut self, mut op: Op<'t>, model: Id) -> Region<'t> {
        let ty = match &self.module.value(model).ty {
            Ty::Tensor(ty) => Ty::Tensor(TensorType { element: ty.element, dims: Default::default() }),
            other => other.clone(),
        };
        let [left, right, result] = [(); 3].map(|()| self.add_value("", ty.clone(), op.offset));
        (op.operands, op.results) = (vec![left, right], vec![result]);
        Region { params: vec![left, right], ops: vec![op], results: vec![result] }
    }

    /// `reducer(%a0: type, %b0: type) (%a1: type, %b1: type) { ... }`, whose block takes all `a` and then all `b`.
    fn reducer(&mut self) -> Result<Region<'t>> {
        self.keyword("reducer")?;
        let (mut left, mut right) = (Vec::new(), Vec::new());
        while self.peek("(") {
            let offset = self.offset;
            let [a, b] = self.params()?[..] else { return Err(error!(Syntax, "expected two parameters").at(offset)) };
            left.push(a);
            right.push(b);
        }
        self.region([left, right].concat())
    }

    /// `<"name">(operands) in_shardings=[...] out_shardings=[...] manual_axes={...} (parameters) { ... }`.
    fn computation(&mut self, op: &mut Op<'t>) -> Result<()> {
        if self.eat("<") {
            op.attrs.set("name", Attr::Text(self.string()?));
            self.expect(">")?;
        }
        op.operands = self.list("(", ")", Self::operand)?;
        while self.peek_key() {
            let key = self.word("an attribute")?;
            self.expect("=")?;
            let items =
                if self.peek("{") { self.list("{", "}", Self::attribute) } else { self.list("[", "]", Self::sharding) };
            op.attrs.set(key, Attr::List(items?.into()));
        }
        let params = self.params()?;
        op.regions.push(self.region(params)?);
        Ok(())
    }
}
