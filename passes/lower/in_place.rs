//! Finds the results that a kernel can write over one of its operands.
//!
//! That is safe where each element of the operand is read only at the point of the loop nest that stores the same
//! element of the result: one task has that point, and at a point all loads come before all stores.

use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::launch::InPlace;
use crate::fusion::{Group, Level, Nest, Node, Role, Root};

/// A root, with the number of its nest.
type Reader<'a> = (usize, &'a Root);

/// The pairs can be used together, if they share no buffer. Nothing but `nests` may read an input once the first of
/// them has begun.
pub fn pairs(group: &Group, nests: &[Nest]) -> Vec<InPlace> {
    let roots =
        || nests.iter().enumerate().flat_map(|(number, nest)| nest.roots.iter().map(move |root| (number, root)));
    let mut readers: FxHashMap<Value, Vec<Reader>> = FxHashMap::default();
    for (number, root) in roots() {
        loaded_by(group, root).for_each(|input| readers.entry(input).or_default().push((number, root)));
    }
    let mut pairs = Vec::new();
    for (number, root) in roots() {
        let Some(output) = group.outputs.iter().position(|&output| output == root.value) else { continue };
        let is_in_time = |&(nest, reader): &Reader| nest == number && loads_before_store(reader, root);
        let fits = |&input: &usize| {
            readers.get(&group.inputs[input]).is_some_and(|readers| readers.iter().all(is_in_time))
                && goes_in_step(group, &nests[number], root, group.inputs[input])
        };
        pairs.extend((0..group.inputs.len()).filter(fits).map(|input| InPlace { output, input }));
    }
    pairs
}

/// The input that a scatter starts from, with its result, if nothing else in the group reads that input.
pub fn updated_by(group: &Group, scatter: &Node) -> Option<InPlace> {
    let start = scatter.operands[0];
    let input = group.inputs.iter().position(|&input| input == start)?;
    let output = group.outputs.iter().position(|&output| output == scatter.result)?;
    let reads = group.nodes.iter().flat_map(|node| &node.operands).filter(|&&operand| operand == start).count();
    let lie_alike = group.minor_dims.get(&start) == group.minor_dims.get(&scatter.result);
    (reads == 1 && lie_alike).then_some(InPlace { output, input })
}

/// The inputs that a root loads itself, as opposed to through a reduction or a product.
fn loaded_by(group: &Group, root: &Root) -> impl Iterator<Item = Value> {
    let computes = |value: Value| value == root.value && !matches!(root.role, Role::Store(_));
    group
        .cone(root.value, |node| node.is_trivial() || computes(node.result))
        .into_iter()
        .map(|input| group.inputs[input])
}

fn loads_before_store(reader: &Root, store: &Root) -> bool {
    match store.role {
        Role::Store(Level::Element) => reader.is_swept() && reader.sweep <= store.sweep,
        Role::Store(Level::Row | Level::Column) => reader.role == store.role,
        // Several tasks may each store a result that is a single element.
        _ => false,
    }
}

/// Whether the nest reads the input just where it stores the root.
fn goes_in_step(group: &Group, nest: &Nest, root: &Root, input: Value) -> bool {
    let [read, stored] = [input, root.value].map(|value| group.function.ty(value));
    read.element.bytes() == stored.element.bytes() && read.count() == stored.count() && {
        let offset = group.offset(root.value, &root.index);
        let mut uses = nest.uses.iter().filter(|each| each.value == input).peekable();
        offset.is_valid() && uses.peek().is_some() && uses.all(|each| group.offset(input, &each.read.index) == offset)
    }
}
