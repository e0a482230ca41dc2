//! An operand of a tiled product, as a matrix whose elements the evaluator gives.

use irc_dialects::Result;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::tile::{DEPTH, Matrix};
use crate::fusion::Group;
use crate::fusion::index::{first_step, stride, variables};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Val, WIDEST_ACCESS};
use crate::lower::trace::Element;

/// `index` takes a position along the side of the tile and one along its depth, which have these `extents`.
pub fn matrix<'a>(
    k: &'a KernelBuilder,
    group: &'a Group<'a>,
    value: Value,
    extents: [Dim; 2],
    index: impl Fn([Dim; 2]) -> Shape + 'a,
) -> Matrix<'a> {
    let at = variables(&extents);
    let element = Element { value, index: index([at[0], at[1]]) };
    let offset = element.source_offset(group).filter(|offset| offset.is_valid());
    let step = |axis: usize| offset.map(|offset| first_step(offset, axis)).filter(|&step| step > 0).unwrap_or(i64::MAX);
    let along = if step(DEPTH) < step(1 - DEPTH) { DEPTH } else { 1 - DEPTH };
    let source = element.sources(group).last().map_or(value, |source| source.value);
    let is_plain = group.inputs.contains(&source) && offset.and_then(|offset| stride(offset, along)) == Some(Dim::ONE);
    let lanes = if is_plain { (WIDEST_ACCESS / group.function.ty(source).element.bytes()).min(8) } else { 1 };
    let read = move |numbers: [Val; 2], lanes: usize| -> Result<Val> {
        let is_whole = extents[along].modulo(lanes) == Dim::ZERO;
        let (position, lanes) = Lanes::at(k, k.div_index(numbers[along], lanes), lanes, extents[along], is_whole);
        let mut at = [position; 2];
        at[1 - along] = k.new_index(numbers[1 - along], extents[1 - along]);
        let elements = Evaluator::new(k, group).value(value, &index(at), lanes)?;
        Ok(lanes.mask.map_or(elements, |mask| k.select(mask, elements, 0)))
    };
    Matrix { extents, along, lanes, read: Box::new(read) }
}
