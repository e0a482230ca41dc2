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
