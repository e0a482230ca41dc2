//! Products with blocks of 4-bit weights, which stay that small in their panels.
//!
//! A block takes these lines of a panel: its scales, its zero points if it has any, and one for every eight codes.
//! A few rows make floats of them in registers. Many rows share a copy in `f32` of the panels that their task has.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F32, I32};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::tensor::MIDDLE_CODE;

use super::tile::Tile;
use crate::fusion::index::{depends_on, variables};
use crate::fusion::{Group, Node};
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::trace::Element;

const CODES_IN_A_WORD: usize = 8;
/// A block is packed by code without a loop.
const LONGEST_BLOCK: i64 = 256;
/// How many lines ahead the panel is fetched.
const LINES_AHEAD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nibbles {
    /// How many weights share a scale.
    pub block: usize,
    has_zeros: bool,
}

/// The operation that an element of an operand is dequantised by, and the element's index there.
fn dequantised<'a>(group: &'a Group, element: Element) -> Option<(&'a Node, Shape)> {
    let source = element.sources(group).last()?;
    Some((group.node(source.value).filter(|node| node.is_dequantising())?, source.index))
}

impl Nibbles {
    /// If the right operand is whole blocks of them, along the depth.
    pub fn find(group: &Group, form: &Form) -> Option<Self> {
        let at =
            |coordinates| Element { value: form.right_value(), index: form.right_index(&form.positions(coordinates)) };
        let (node, _) = dequantised(group, at(Coordinates::ORIGIN))?;
        let (ty, depth) = (&node.description.ty, form.extent(&form.depth));
        let block = ty.shape.last()?.as_constant().filter(|size| (1..=LONGEST_BLOCK).contains(size))?;
        let sizes =
            [form.extent(&form.batch), form.extent(&form.columns), depth.exact_div(block.into())?, block.into()];
        let [batch, column, number, within] = variables(&sizes)[..] else { return None };
        let (_, index) =
            dequantised(group, at(Coordinates { batch, column, depth: number * block + within, row: Dim::ZERO }))?;
        let (&last, outer) = index.split_last()?;
        let is_aligned = last == within && !outer.iter().any(|&position| depends_on(position, 3));
        let fits = ty.element == F32 && form.depth.len() == 1 && (block as usize).is_multiple_of(CODES_IN_A_WORD);
        (is_aligned && fits).then_some(Self { block: block as usize, has_zeros: node.operands.len() == 3 })
    }

    fn header(self) -> usize {
        1 + usize::from(self.has_zeros)
    }

    pub fn lines(self) -> usize {
        self.header() + self.block / CODES_IN_A_WORD
    }

    /// One vector of each line, for the blocks that begin with `first`.
    pub fn packed(self, k: &KernelBuilder, group: &Group, first: Element, lanes: Lanes) -> Result<Vec<Val>> {
        let (node, mut index) = dequantised(group, first).expect("`find` has seen it");
        let (mut evaluator, last, mut lines) = (Evaluator::new(k, group), index.len() - 1, Vec::new());
        for &parameter in &node.operands[1..] {
            lines.push(k.bitcast(evaluator.value(parameter, &index[..last], lanes)?, I32));
        }
        for word in 0..self.block / CODES_IN_A_WORD {
            // Flipping its top bit makes a code the signed distance from the middle one.
            let mut codes = k.integer(if self.has_zeros { 0 } else { 0x1111_1111 * MIDDLE_CODE }, I32);
            for byte in 0..4 {
                index[last] = (4 * word + byte).into();
                codes = k
                    .xor(codes, k.shift_left(k.cast(evaluator.value(node.operands[0], &index, lanes)?, I32), 8 * byte));
            }
            lines.push(codes);
        }
        Ok(lines.into_iter().map(|line| k.splat(line, lanes.count)).collect())
    }

    pub fn step(self, k: &KernelBuilder, rows: &[Pointer], panel: Pointer, lanes: usize, sums: &mut [Val]) {
        let vectors = sums.len() / rows.len();
        let added = k.fold(0, self.block / CODES_IN_A_WORD, 1, sums, |word, sums| {
            let mut sums = sums.to_vec();
            self.for_each_code(k, panel, word, [vectors, lanes], |code, weights| {
                for (&row, sums) in rows.iter().zip(sums.chunks_mut(vectors)) {
                    let factor = k.load(k.offset(row, k.mul(word, CODES_IN_A_WORD)), code, 1, None);
                    sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum = k.mul_add(factor, weight, *sum));
                }
            });
            sums
        });
        sums.copy_from_slice(&added);
    }

    /// Writes so many blocks of a panel as a panel of `f32`.
    pub fn unpack(self, k: &KernelBuilder, [from, to]: [Pointer; 2], blocks: Val, tile: Tile) {
        k.call_routine(&[from, to], &[blocks], |k, pointers, values| {
            k.for_each(0, values[0], 1, |block| {
                let from = k.offset(pointers[0], k.mul(block, self.lines() * tile.width()));
                k.for_each(0, self.block / CODES_IN_A_WORD, 1, |word| {
                    let step = k.mul_add(block, self.block, k.mul(word, CODES_IN_A_WORD));
                    let to = k.offset(pointers[1], k.mul(step, tile.width()));
                    self.for_each_code(k, from, word, [tile.vectors, tile.lanes], |code, weights| {
                        for (number, &vector) in weights.iter().enumerate() {
                            k.store(to, code * tile.width() + number * tile.lanes, vector, None);
                        }
                    });
                });
            });
        });
    }

    /// Visits the vectors of weights that each code of one of a block's words stands for.
    fn for_each_code(
        self,
        k: &KernelBuilder,
        block: Pointer,
        word: Val,
        [vectors, lanes]: [usize; 2],
        mut visit: impl FnMut(usize, &[Val]),
    ) {
        let (width, floats) = (vectors * lanes, block.viewed_as(F32));
        let line = k.offset(block, k.mul(k.add(word, self.header()), width));
        let vector = |from: Pointer, number: usize| k.load(from, number * lanes, lanes, None);
        let words: Vec<Val> = (0..vectors).map(|number| vector(line, number)).collect();
        let scales: Vec<Val> = (0..vectors).map(|number| vector(floats, number)).collect();
        (0..width).step_by(16).for_each(|at| k.prefetch(line, LINES_AHEAD * width + at, true));
        for code in 0..CODES_IN_A_WORD {
            let weight = |number: usize| {
                let on_top = k.shift_left(words[number], 28 - 4 * code);
                let centred = match self.has_zeros {
                    true => k.sub(k.cast(k.shift_right_unsigned(on_top, 28), F32), vector(floats, vectors + number)),
                    false => k.cast(k.shift_right(on_top, 28), F32),
                };
                k.mul(centred, scales[number])
            };
            visit(code, &(0..vectors).map(weight).collect::<Vec<_>>());
        }
    }
}
