//! Copies the operations of a region, so that the way back can run them again.

use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Builder, Op, Type, Value, Values};
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Name, Result};
use rustc_hash::FxHashMap;

/// What stands for the region's values, and for the symbols that it binds. Pins are copied too.
#[derive(Default)]
pub struct Replay {
    pub values: FxHashMap<Value, Value>,
    pub symbols: FxHashMap<Name, Dim>,
}

impl Replay {
    pub fn dim(&self, dim: Dim) -> Dim {
        dim.substitute(&mut |atom| if let Atom::Symbol(name) = atom { self.symbols.get(&name).copied() } else { None })
    }

    pub fn ty(&self, b: &Builder, value: Value) -> Type {
        b.ty(value).map_dims(|dim| self.dim(dim))
    }

    pub fn value(&self, b: &mut Builder, value: Value) -> Result<Value> {
        match b.function().value(value).literal {
            Some(number) => b.literal(number.map_dims(|dim| self.dim(dim)), b.element(value)),
            None => Ok(self.values.get(&value).copied().unwrap_or(value)),
        }
    }

    pub fn stand_in(&mut self, b: &mut Builder, original: Value, copy: Value) {
        let pin = self.ty(b, original).dist().clone();
        if pin.is_some() {
            b.function_mut().value_mut(copy).set_layout(pin);
        }
        self.values.insert(original, copy);
    }

    /// Adds the copies to the open block.
    pub fn ops(&mut self, b: &mut Builder, ops: &[Op]) -> Result<()> {
        for op in ops {
            self.symbols.extend(op.defined_symbols().into_iter().map(|symbol| (symbol, b.fresh_symbol())));
            let regions = op.regions().iter().map(|region| self.region(b, region)).collect::<Result<_>>()?;
            b.set_origin(op.origin().clone());
            let (operands, declared) = (self.all(b, &op.operands)?, self.types(b, &op.results));
            let copies = b.emit_with(op.def, &operands, op.attrs.map_dims(|dim| self.dim(dim)), regions, &declared)?;
            op.results.iter().zip(copies).for_each(|(&result, copy)| self.stand_in(b, result, copy));
        }
        Ok(())
    }

    fn region(&mut self, b: &mut Builder, region: &Block) -> Result<Block> {
        let params = b.begin_region(&self.types(b, &region.params))?;
        self.values.extend(region.params.iter().copied().zip(params));
        self.ops(b, &region.ops)?;
        let results = self.all(b, &region.results)?;
        b.end_region(&results)
    }

    fn all(&self, b: &mut Builder, values: &[Value]) -> Result<Values> {
        values.iter().map(|&value| self.value(b, value)).collect()
    }

    fn types(&self, b: &Builder, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(b, value)).collect()
    }
}
