//! Reads and prints the choices of completion: `split` and `share`.

use std::fmt::{self, Formatter};

use super::Cursor;
use crate::ir::{Choice, LoopSplit, MemberName, PartialOperands, Type};
use crate::shape::{Facts, List, Shape};
use crate::{Name, Result, ensure, error};

impl Cursor<'_> {
    /// A choice about the operation before it, if one follows.
    pub(super) fn choice_about(&mut self, operation: &str, facts: &Facts) -> Result<Option<Choice>> {
        let start = self.offset;
        let choice = if self.eat_keyword("split") {
            let whole = MemberName { position: 0, operation: operation.into() };
            let member = if self.peek("[") { whole } else { self.member_name()? };
            self.loop_split(facts).map(|split| Choice::Split(member, split))
        } else if self.peek_word() == "share" && !self.after_word().starts_with('%') {
            self.eat_keyword("share");
            let member = self.member_name()?;
            self.shared_type(facts).map(|ty| Choice::ShareMember(member, ty))
        } else {
            return Ok(None);
        };
        choice.map(Some).map_err(|error| error.at(start))
    }

    fn position(&mut self) -> Result<usize> {
        let (start, number) = (self.offset, self.integer()?);
        usize::try_from(number).map_err(|_| error!(Invalid, "a position cannot be {number}").at(start))
    }

    fn member_name(&mut self) -> Result<MemberName> {
        let position = self.position()?;
        self.expect(":")?;
        Ok(MemberName { position, operation: Name::new(self.word("an operation")?) })
    }

    /// What follows the subject of `share`.
    pub(super) fn shared_type(&mut self, facts: &Facts) -> Result<Type> {
        if !self.eat_keyword("as") {
            return Err(self.expected("`as`"));
        }
        let ty = self.ty()?.map_dims(|dim| facts.simplify(dim));
        let layout = ty.dist.as_ref().filter(|layout| layout.is_closed());
        layout.ok_or_else(|| error!(Invalid, "`share` needs a layout, with no `@?`"))?.validate(&ty, facts)?;
        Ok(ty)
    }

    fn loop_split(&mut self, facts: &Facts) -> Result<LoopSplit> {
        let (sizes, layout) = self.dims_with_layout()?;
        let layout = layout.filter(|layout| layout.is_closed() && layout.partial.is_empty());
        let layout = layout.ok_or_else(|| error!(Invalid, "`split` needs a layout, with no `@?` and no `partial`"))?;
        let mut partial_operands = Vec::new();
        while self.eat_keyword("carrying") {
            let reducer = self.reducer()?;
            self.expect("(")?;
            let axis = layout.mesh.axis(self.word("a mesh axis")?)?;
            self.expect(")")?;
            ensure!(self.eat_keyword("in"), Syntax, "expected `in` and the positions of operands");
            partial_operands.push(PartialOperands { reducer, axis, operands: self.list("[", "]", Self::position)? });
        }
        let sizes: Shape = sizes.into_iter().map(|size| facts.simplify(size)).collect();
        let layout = layout.map_dims(|dim| facts.simplify(dim)).over(&sizes);
        let carried = partial_operands.iter().map(|each| (each.reducer, each.axis));
        layout.with_partial(carried.collect()).validate_over(&sizes, facts)?;
        Ok(LoopSplit { sizes, layout, partial_operands })
    }
}

impl fmt::Display for MemberName {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.position, self.operation)
    }
}

impl fmt::Display for LoopSplit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.layout.display(&self.sizes))?;
        for PartialOperands { reducer, axis, operands } in &self.partial_operands {
            let axis = self.layout.mesh.axis_name(*axis);
            write!(f, " carrying {}({axis}) in {}", reducer.name(), List(operands))?;
        }
        Ok(())
    }
}
