//! Regions, the values that they define, and the generic form of operations.

use irc_dialects::internal::*;
use irc_dialects::{Result, error};

use super::cursor::Parser;
use super::{Definition, Dict, Id, Location, Op, Region, Ty};

/// The most results that one name may stand for.
const MAX_RESULTS: i64 = 1 << 16;
const TERMINATORS: [&str; 4] = ["return", "func.return", "stablehlo.return", "sdy.return"];

/// `%name` or `%name:count`, before the `=` of an operation.
struct ResultGroup<'t> {
    name: &'t str,
    count: usize,
    offset: usize,
}

impl<'t> Parser<'t> {
    pub fn add_value(&mut self, name: &'t str, ty: Ty<'t>, offset: usize) -> Id {
        self.module.values.push(Definition { name, ty, location: Location::Unnamed, offset });
        Id(self.module.values.len() - 1)
    }

    /// Makes `count` values from `first` visible under the first one's name.
    fn declare(&mut self, first: Id, count: usize) -> Result<()> {
        let Definition { name, offset, .. } = self.module.values[first.0];
        match self.scopes.last_mut().and_then(|scope| scope.insert(name, (first, count))) {
            Some(_) => Err(error!(Invalid, "%{name} is defined twice").at(offset)),
            None => Ok(()),
        }
    }

    pub fn value_name(&mut self) -> Result<&'t str> {
        self.suffixed('%', "a value, such as `%x`")
    }

    pub fn operand(&mut self) -> Result<Id> {
        let (offset, name) = (self.offset, self.value_name()?);
        let number = if self.eat("#") { self.integer()? } else { 0 };
        match self.scopes.iter().rev().find_map(|scope| scope.get(name)) {
            Some(&(first, count)) if (0..count as i64).contains(&number) => Ok(Id(first.0 + number as usize)),
            Some(_) => Err(error!(Invalid, "%{name} has no result {number}").at(offset)),
            None => Err(error!(Invalid, "%{name} is not defined").at(offset)),
        }
    }

    /// `%name: type {attributes} loc(...)`. It becomes visible in the region that it is given to.
    pub fn param(&mut self) -> Result<(Id, Dict<'t>)> {
        let (offset, name) = (self.offset, self.value_name()?);
        let ty = self.expect(":").and_then(|()| self.ty())?;
        let (param, attrs) = (self.add_value(name, ty, offset), self.optional_dict()?);
        self.module.values[param.0].location = self.optional_location()?;
        Ok((param, attrs))
    }

    pub fn params(&mut self) -> Result<Vec<Id>> {
        self.list("(", ")", |parser| Ok(parser.param()?.0))
    }

    /// A region with these parameters, or with those after the label of its block.
    pub fn region(&mut self, params: Vec<Id>) -> Result<Region<'t>> {
        self.expect("{")?;
        let mut region = Region { params, ..Region::default() };
        if self.peek("^") {
            self.suffixed('^', "a block")?;
            if self.peek("(") {
                region.params = self.params()?;
            }
            self.expect(":")?;
        }
        self.scopes.push(Default::default());
        region.params.iter().try_for_each(|&param| self.declare(param, 1))?;
        while !self.peek("}") {
            let op = self.nested(Self::operation)?;
            if TERMINATORS.contains(&&*op.name) {
                region.results = op.operands;
                break;
            }
            region.ops.push(op);
        }
        self.scopes.pop();
        self.expect("}").map(|()| region)
    }

    fn result_group(&mut self) -> Result<ResultGroup<'t>> {
        let (offset, name) = (self.offset, self.value_name()?);
        match if self.eat(":") { self.integer()? } else { 1 } {
            count @ 1..=MAX_RESULTS => Ok(ResultGroup { name, count: count as usize, offset }),
            _ => Err(error!(Unsupported, "a name stands for 1 to {MAX_RESULTS} results").at(offset)),
        }
    }

    fn operation(&mut self) -> Result<Op<'t>> {
        let mut groups = Vec::new();
        if self.peek("%") {
            groups = self.separated(Self::result_group)?;
            self.expect("=")?;
        }
        let (offset, is_generic, name) = (self.offset, self.peek("\""), self.name("an operation")?);
        let mut op = Op::named(if name == "call" { "func.call".into() } else { name }, offset);
        let count = groups.iter().map(|group| group.count).sum();
        let types = if is_generic {
            self.generic_form(&mut op)?
        } else if TERMINATORS.contains(&&*op.name) || (self.is_known)(&op.name) {
            self.short_form(&mut op, count)?
        } else {
            self.skip_operation()?;
            // These results need no types in the text, so a short text could claim any number of them.
            if self.module.values.len().saturating_add(count) > self.module.text.len() {
                return Err(error!(Unsupported, "`{:.80}` has too many results", op.name).at(offset));
            }
            vec![Ty::Unknown; count]
        };
        if count > 0 && types.len() != count {
            return Err(error!(Invalid, "{count} results are named, but {} have types", types.len()).at(offset));
        }
        op.location = self.optional_location()?;
        self.define_results(&mut op, groups, types).map(|()| op)
    }

    fn define_results(&mut self, op: &mut Op<'t>, groups: Vec<ResultGroup<'t>>, types: Vec<Ty<'t>>) -> Result<()> {
        let mut types = types.into_iter();
        for ResultGroup { name, count, offset } in groups {
            let first = Id(self.module.values.len());
            op.results.extend(types.by_ref().take(count).map(|ty| self.add_value(name, ty, offset)));
            self.declare(first, count)?;
        }
        // Results need not be named.
        op.results.extend(types.map(|ty| self.add_value("", ty, op.offset)));
        Ok(())
    }

    /// `<{...}>`, if it comes next.
    pub fn properties(&mut self) -> Result<Dict<'t>> {
        if !self.eat("<") {
            return Ok(Dict::default());
        }
        let properties = self.optional_dict()?;
        self.expect(">").map(|()| properties)
    }

    pub fn generic_form(&mut self, op: &mut Op<'t>) -> Result<Vec<Ty<'t>>> {
        op.operands = self.list("(", ")", Self::operand)?;
        op.attrs = self.properties()?;
        if self.eat("(") {
            op.regions = self.separated(|parser| parser.region(Vec::new()))?;
            self.expect(")")?;
        }
        self.extend_dict(&mut op.attrs)?;
        self.expect(":")?;
        self.checked_function_type(op)
    }

    /// The types of the results, from a function type whose inputs must be those of the operands.
    pub fn checked_function_type(&mut self, op: &Op<'t>) -> Result<Vec<Ty<'t>>> {
        let (offset, (inputs, results)) = (self.offset, self.function_type()?);
        if inputs.len() != op.operands.len() {
            return Err(error!(Invalid, "{} types for {} operands", inputs.len(), op.operands.len()).at(offset));
        }
        for (operand, stated) in op.operands.iter().map(|&id| self.module.value(id)).zip(&inputs) {
            if let (Ty::Tensor(actual), Ty::Tensor(stated)) = (&operand.ty, stated)
                && actual != stated
            {
                return Err(error!(Invalid, "%{} is {actual}, not {stated}", operand.name).at(offset));
            }
        }
        Ok(results)
    }
}

impl<'t> Op<'t> {
    pub(super) fn named(name: std::borrow::Cow<'t, str>, offset: usize) -> Self {
        let (operands, results, regions) = (Vec::new(), Vec::new(), Vec::new());
        Self { name, operands, results, attrs: Dict::default(), regions, location: Location::Unnamed, offset }
    }
}
