//! The control-flow dialect: branches and loops over regions.
//!
//! A dim that differs between branches or iterations is a symbol listed in the attribute `defines`,
//! which the operation binds from the tensors that it carries. Any other dim need only seem equal on all sides, since a
//! run holds each of those tensors to its type.

mod branch;
mod repeat;

pub use branch::IF;
pub use repeat::WHILE;

use crate::interp::Tensor;
use crate::ir::{Attrs, ElementType, OpDef, Type};
use crate::shape::{Dim, Shape};
use crate::{Result, attrs, ensure};

pub(crate) const OPERATIONS: &[&OpDef] = &[&IF, &WHILE];

fn check_condition(ty: &Type) -> Result<()> {
    let fits = ty.element == ElementType::Bool && ty.rank() == 0;
    ensure!(fits, Invalid, "a condition must be bool[], not {}", ty.with_dist(None));
    Ok(())
}

fn is_true(condition: &Tensor) -> bool {
    condition.bytes().iter().any(|&byte| byte != 0)
}

fn same_kind(a: &Type, b: &Type) -> bool {
    a.element == b.element && a.rank() == b.rank()
}

fn defined(attrs: &Attrs) -> Result<Shape> {
    let symbols = if attrs.get("defines").is_some() { attrs.dims("defines")? } else { Shape::new() };
    for dim in &symbols {
        ensure!(dim.as_symbol().is_some(), Invalid, "`defines` lists {dim}; it takes symbols that nothing else fixes");
    }
    Ok(symbols)
}

fn defining(symbols: Vec<Dim>) -> Attrs {
    if symbols.is_empty() { attrs![] } else { attrs![defines = symbols] }
}

/// The symbols that stand for a dim with two sources. Dims share one only if they share both sources.
#[derive(Default)]
struct Joins(Vec<Join>);

#[derive(PartialEq)]
struct Join {
    sources: (Dim, Dim),
    symbol: Dim,
}

impl Joins {
    fn symbol_of(&self, sources: (Dim, Dim)) -> Option<Dim> {
        self.0.iter().find(|join| join.sources == sources).map(|join| join.symbol)
    }

    fn uses(&self, symbol: Dim) -> bool {
        self.0.iter().any(|join| join.symbol == symbol)
    }

    fn record(&mut self, sources: (Dim, Dim), symbol: Dim) -> Result<Dim> {
        if !self.0.contains(&Join { sources, symbol }) {
            ensure!(!self.uses(symbol), Invalid, "{symbol} stands for two dims that may differ");
            self.0.push(Join { sources, symbol });
        }
        Ok(symbol)
    }

    fn check_all_used(&self, symbols: &[Dim]) -> Result<()> {
        for &symbol in symbols {
            ensure!(self.uses(symbol), Invalid, "`defines` lists {symbol}, which is no dim of a result");
        }
        Ok(())
    }
}

/// Whether the operation is a branch or a loop.
pub fn is_control_flow(def: &OpDef) -> bool {
    def == &IF || def == &WHILE
}
