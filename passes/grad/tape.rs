//! Tapes: what a loop records in each turn, for the way back.
//!
//! The way back is built first, from tapes that nothing fills yet. The loop then gains those that are read.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Builder, Op, Type, Value, ValueData, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, error, tensor};
use rustc_hash::FxHashSet;

pub struct Tapes {
    /// How many turns the loop took.
    pub turns: Value,
    /// The same as a size. Where only the run shows it, it is a new symbol, and the tapes grow.
    height: Dim,
    grows: bool,
    tapes: Vec<Tape>,
}

struct Tape {
    source: Value,
    /// The result of the loop that it will be.
    full: Value,
    /// Whether the source changes its shape, so that its elements lie end to end in one dim.
    is_flat: bool,
}

/// A value that no operation defines yet.
fn promised(b: &mut Builder, name: &str, ty: Type) -> Value {
    let ty = b.shared(ty);
    b.function_mut().add_value(ValueData { ty, name: name.into(), derived: true, literal: None })
}

impl Tapes {
    pub fn new(b: &mut Builder, known_turns: Option<Dim>) -> Result<Self> {
        let turns = match known_turns {
            Some(turns) => b.literal(turns, I64)?,
            None => promised(b, "turns", Type::scalar(I64)),
        };
        let height = known_turns.unwrap_or_else(|| b.fresh_symbol());
        Ok(Self { turns, height, grows: known_turns.is_none(), tapes: Vec::new() })
    }

    /// A size of the loop's body as it was in a turn.
    pub fn size(&mut self, b: &mut Builder, size: Dim, turn: Value) -> Result<Value> {
        let (source, full) = (b.literal(size, I64)?, promised(b, "sizes.tape", Type::new(I64, [self.height])));
        self.tapes.push(Tape { source, full, is_flat: false });
        b.gather(full, turn, 0)
    }

    /// A parameter of the loop's body as it was in a turn, in which it had this shape.
    pub fn value(&mut self, b: &mut Builder, source: Value, shape: &[Dim], turn: Value) -> Result<Value> {
        let (name, is_flat) = (format!("{}.tape", b.function().value(source).name), b.ty(source).shape[..] != *shape);
        let (whole, places): (Shape, Value) = if is_flat {
            let length = b.fresh_symbol();
            let (start, order) = (self.size(b, length, turn)?, b.iota(&[shape.iter().product()], 0, I64)?);
            ([length][..].into(), b.reshape(order, shape).and_then(|order| b.add(order, start))?)
        } else {
            ([&[self.height], shape].concat().into(), turn)
        };
        let ty = b.checked(&Type::new(b.element(source), whole))?;
        let full = promised(b, &name, ty);
        self.tapes.push(Tape { source, full, is_flat });
        b.gather(full, places, 0)
    }

    /// Has a loop of the open block, known by its first result, fill the tapes that are among the `read` values.
    pub fn record(mut self, b: &mut Builder, first_result: Value, read: &FxHashSet<Value>) -> Result<()> {
        self.tapes.retain(|tape| read.contains(&tape.full));
        let position = b.open_ops().iter().rposition(|op| op.results.first() == Some(&first_result));
        let mut later =
            b.open_ops().split_off(position.ok_or_else(|| error!(Internal, "the loop is not in its block"))?);
        self.extend(b, &mut later[0])?;
        b.open_ops().append(&mut later);
        Ok(())
    }

    fn extend(&self, b: &mut Builder, op: &mut Op) -> Result<()> {
        b.set_origin(op.origin().clone());
        let count = if self.grows { self.turns } else { promised(b, "turns", Type::scalar(I64)) };
        let results: Values = [count].into_iter().chain(self.tapes.iter().map(|tape| tape.full)).collect();
        let types: Vec<Type> = results.iter().map(|&result| b.ty(result).clone()).collect();
        let mut symbols: Shape = op.defined_symbols().iter().map(|symbol| Dim::symbol(symbol.as_str())).collect();
        op.operands.push(b.full(&[], 0, I64)?);
        for (tape, ty) in self.tapes.iter().zip(&types[1..]) {
            let mut shape = ty.shape.clone();
            if self.grows || tape.is_flat {
                let length = std::mem::replace(&mut shape[0], Dim::ZERO);
                symbols.extend(Some(length).filter(|length| !symbols.contains(length)));
            }
            op.operands.push(b.full(&shape, 0, ty.element)?);
        }
        if !symbols.is_empty() {
            op.attrs = attrs![defines = &symbols[..]];
        }
        op.results.extend(results);

        let params = b.begin_region(&types)?;
        let mut next = vec![b.add(params[0], 1)?];
        for (tape, &so_far) in self.tapes.iter().zip(&params[1..]) {
            next.push(self.written(b, tape, so_far, params[0])?);
        }
        let (writes, body) = (b.end_region(&next)?, &mut op.regions_mut()[0]);
        body.params.extend(writes.params);
        body.ops.splice(0..0, writes.ops);
        body.results.extend(writes.results);
        Ok(())
    }

    fn written(&self, b: &mut Builder, tape: &Tape, so_far: Value, turn: Value) -> Result<Value> {
        let entry = match (tape.is_flat, self.grows) {
            (true, _) => b.reshape(tape.source, &[b.ty(tape.source).count()])?,
            (false, true) => b.unsqueeze(tape.source, &[0])?,
            (false, false) => return b.emit_one(&tensor::SCATTER, &[so_far, turn, tape.source], attrs![axis = 0]),
        };
        b.concat(&[so_far, entry], 0)
    }
}
