//! Keeps fusion from raising the peak of memory.
//!
//! Joining work that lies far apart changes what is held in between. In a training step that is all the way from the
//! forward pass to the backward one, for every layer at once.

use irc_dialects::ir::Value;

use super::graph::{Graph, PatternId};
use super::index::typical;
use super::order::Reordering;
use super::plan::Refusal;

/// Work lies far apart if so many products, or so many operations of any kind, come between.
const FAR_PRODUCTS: u32 = 2;
const FAR_OPERATIONS: usize = 256;
/// This much more may be held: a few bytes, or a small share of what is held anyway, such as a statistic of each row.
const FEW_BYTES: i64 = 64 << 10;
const SMALL_SHARE: i64 = 16;
/// A value with more readers than this is taken to be held anyway.
const READERS_SEEN: usize = 64;

impl Graph<'_> {
    /// Refuses a merge that would hold more bytes for long than the two patterns do apart.
    pub fn keeps_the_peak(&self, mut pair: [PatternId; 2], reordering: &Reordering) -> Result<(), Refusal> {
        pair.sort_by_key(|&id| self.patterns[id].order);
        let ([first, last], [early, late]) = (pair, pair.map(|id| self.patterns[id].order));
        if !self.are_far_apart(early, late) {
            return Ok(());
        }
        let is_held = |value: Value| self.is_read_after(value, early, &pair);
        let inputs = |id: PatternId| self.patterns[id].inputs.iter().copied().filter(|&input| !is_held(input));
        let (held, freed): (Vec<Value>, Vec<Value>) = if reordering.merged == late && reordering.moved.is_empty() {
            let is_new = |input: &Value| !self.patterns[last].inputs.contains(input);
            (inputs(first).filter(is_new).collect(), self.outputs(&[first]))
        } else {
            (self.outputs(&[last]), inputs(last).collect())
        };
        if self.grows(&held, &freed, last) { Err(Refusal::HoldsMore) } else { Ok(()) }
    }

    /// Whether a reader that computes a value again, from `sources`, would have more bytes held for long than that value.
    pub fn copy_raises_the_peak(&self, value: Value, sources: &[Value], [owner, reader]: [PatternId; 2]) -> bool {
        let [early, late] = [owner, reader].map(|id| self.patterns[id].order);
        self.are_far_apart(early, late) && {
            let is_new = |&source: &Value| !self.is_read_after(source, early.midpoint(late), &[]);
            self.grows(&sources.iter().copied().filter(is_new).collect::<Vec<_>>(), &[value], reader)
        }
    }

    /// The order of patterns stays close to that of the operations.
    fn are_far_apart(&self, early: usize, late: usize) -> bool {
        let products = &self.segment.products_before;
        late > early + FAR_OPERATIONS || late > early && products[late] - products[early + 1] >= FAR_PRODUCTS
    }

    /// Whether a value outlives a place in the order, with no help from some patterns.
    fn is_read_after(&self, value: Value, place: usize, but: &[PatternId]) -> bool {
        let Some(owner) = self.owner(value).filter(|_| !(self.segment.escapes)(value)) else { return true };
        let is_later = |(reader, read)| read == value && !but.contains(&reader) && self.patterns[reader].order > place;
        self.segment.constants.contains(value)
            || self.consumers(owner).enumerate().any(|(number, edge)| number >= READERS_SEEN || is_later(edge))
    }

    fn grows(&self, held: &[Value], freed: &[Value], reader: PatternId) -> bool {
        let sizes =
            |values: &[Value]| values.iter().map(|&value| self.segment.function.ty(value).bytes()).collect::<Vec<_>>();
        let bytes = |values: &[Value]| sizes(values).into_iter().map(typical).fold(0, i64::saturating_add);
        let is_few = sizes(held).iter().all(|size| size.as_constant().is_some()) && bytes(held) <= FEW_BYTES;
        !is_few && bytes(held) - bytes(freed) > bytes(&self.patterns[reader].inputs) / SMALL_SHARE
    }
}
