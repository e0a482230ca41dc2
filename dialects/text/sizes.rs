//! The `let` lines before a function, which name its long sizes.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashSet;

use super::{Cursor, is_symbol_name};
use crate::ir::Function;
use crate::shape::{Dim, Named};
use crate::{Result, error};

impl Cursor<'_> {
    pub(super) fn named_sizes(&mut self) -> Result<()> {
        let mut symbols = FxHashSet::default();
        while self.eat_keyword("let") {
            let (start, name) = (self.offset, self.word("a name for a size")?);
            self.expect("=")?;
            let size = self.dim()?;
            symbols.extend(size.symbols().into_iter().map(|symbol| symbol.as_str()));
            if !is_symbol_name(name) {
                return Err(error!(Syntax, "`{name}` cannot name a size").at(start));
            }
            if symbols.contains(name) || self.sizes.insert(name, size).is_some() {
                return Err(error!(Invalid, "`{name}` already stands for a size").at(start));
            }
        }
        Ok(())
    }
}

pub(super) fn write_named_sizes(f: &mut Formatter<'_>, function: &Function) -> fmt::Result {
    let mut dims: Vec<Dim> = Vec::new();
    let mut note = |dim: Dim| dims.extend(Some(dim).filter(|dim| dim.has_named_parts()));
    function.for_each_dim(&mut note);
    let names = Named::all_in(dims);
    names.iter().try_for_each(|named| writeln!(f, "let {} = {}", named.name(), named.definition()))?;
    if names.is_empty() { Ok(()) } else { writeln!(f) }
}

impl Function {
    /// Calls `visit` on the sizes in all types, attributes, numbers and facts, on many more than once.
    pub(crate) fn for_each_dim(&self, mut visit: impl FnMut(Dim)) {
        self.values.iter().flat_map(|data| data.dims()).for_each(&mut visit);
        let globals =
            self.params.iter().map(|param| &param.global).chain(self.outputs.iter().map(|output| &output.global));
        globals.flatten().flat_map(|ty| ty.dims()).for_each(&mut visit);
        self.facts.constraints().flat_map(|fact| [fact.left, fact.right]).for_each(&mut visit);
        self.walk(|op| op.attrs.for_each_dim(&mut visit));
    }
}
