//! Matrix products, convolutions and attention, as register tiles over packed panels.

mod attention;
mod depthwise;
mod dot;
mod epilogue;
mod left;
mod matmul;
mod nibbles;
mod pack;
mod plane;
mod staging;
mod thin;
mod tile;
mod winograd;

use std::iter::repeat;

use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{FactorId, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Error, Result, error};

use self::depthwise::Depthwise;
use self::left::{Left, is_window};
use self::matmul::Prepared;
use self::pack::Packing;
use self::tile::Tile;
use self::winograd::Winograd;
use crate::fusion::index::{depends_on, typical};
use crate::fusion::{Group, Node};
use crate::lower::form::Form;
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::storage::MinorDims;
use crate::lower::trace::Element;
use crate::lower::{Target, in_place};

/// Of a single filter that is tiled.
const LEAST_CHANNELS: i64 = 8;

/// For each input of a group, whether it is the same in every run.
pub type IsConstant<'a> = &'a [bool];

/// None for a group that plain loops do better, or that has no contraction.
pub fn lower(group: &Group, is_constant: IsConstant, target: Target) -> Result<Option<Launch>> {
    if group.nodes.iter().any(Node::is_empty) {
        return Ok(None);
    }
    match group.kind {
        Kind::Contraction => match meetings(group, is_constant) {
            Some(meetings) => tiled(group, meetings, is_constant, target).map(Some),
            None => Depthwise::find(group).map(|depthwise| depthwise.lower(target)).transpose(),
        },
        Kind::Attention => attention::lower(group, target).map(Some),
        _ => Ok(None),
    }
}

/// By Winograd's transform where that suits. Otherwise as plain products, with loops for the runs in which they are thin.
fn tiled(group: &Group, meetings: Vec<Vec<Form>>, is_constant: IsConstant, target: Target) -> Result<Launch> {
    let first = &meetings[0][0];
    let is_alone = meetings.len() == 1 && meetings[0].len() == 1;
    if is_alone
        && is_packed_once(group, first, is_constant)
        && let Some(winograd) = Winograd::find(group, first, target)
    {
        return winograd.lower();
    }
    let thin_extents = thin::extents(group, first, is_constant);
    let mut launch = products(group, meetings, is_constant, target)?;
    for extent in thin_extents {
        thin::add_variant(&mut launch, group, extent, is_constant, target)?;
    }
    Ok(launch)
}

/// For each result of a tiled group, the dim that lies along vectors. None for other groups.
pub fn vector_dims(group: &Group, is_constant: IsConstant) -> Option<MinorDims> {
    if group.kind != Kind::Contraction {
        return (group.kind == Kind::Attention).then(|| vec![None; group.outputs.len()]);
    }
    let along_vectors: Vec<(&Node, FactorId)> = match meetings(group, is_constant) {
        Some(all) => all.iter().map(|forms| Some((forms[0].node, *forms[0].columns.last()?))).collect::<Option<_>>()?,
        None => Depthwise::find(group).map(|Depthwise { form, .. }| vec![(form.node, form.batch[0])])?,
    };
    let nests = &group.plan().ok()?.nests;
    let vector_dim = |&output: &Value| {
        let mut roots = nests.iter().zip(&along_vectors).flat_map(|(nest, along)| nest.roots.iter().zip(repeat(along)));
        let (root, (node, factor)) = roots.find(|(root, _)| root.value == output)?;
        let along = node.description.result.iter().position(|dim| dim.factors().last() == Some(factor))?;
        root.index.iter().rposition(|&position| depends_on(position, along))
    };
    Some(group.outputs.iter().map(vector_dim).collect())
}

/// The contractions that share each epilogue, if all of them can be tiled.
fn meetings<'a>(group: &'a Group, is_constant: IsConstant) -> Option<Vec<Vec<Form<'a>>>> {
    let meeting = |results: Vec<Value>| {
        let nodes: Vec<&Node> = results.iter().filter_map(|&result| group.node(result)).collect();
        let first = orient(group, nodes.first()?, is_constant)?;
        let tiling = first.tiling();
        let alike = |node| [first.right, 1 - first.right].map(|right| Form::new(group, node, right));
        nodes.iter().map(|node| alike(node).into_iter().find(|form| form.tiling() == tiling)).collect()
    };
    group.meeting().into_iter().map(meeting).collect()
}

/// Chooses the operand to pack: a weight, which is packed only once; else a convolution's filter; else the one whose
/// columns end the result.
fn orient<'a>(group: &'a Group, node: &'a Node, is_constant: IsConstant) -> Option<Form<'a>> {
    let slides = |value| {
        let index = group.function.ty(value).shape.iter().map(|_| Dim::ZERO).collect();
        Element { value, index }.sources(group).any(|view| is_window(group, view.value))
    };
    let last = node
        .description
        .result
        .iter()
        .flat_map(|dim| dim.factors())
        .rfind(|&factor| node.description.factors[factor].size != Dim::ONE);
    let forms = [0, 1].map(|right| Form::new(group, node, right));
    // A single filter over an image with its channels last: a tile with one useful lane is still faster.
    let loops_would_gather = |form: &Form| {
        let is_one_filter =
            form.batch.is_empty() && slides(form.left_value()) && is_packed_once(group, form, is_constant);
        let is_long = |factor| typical(form.sizes(&[factor])[0]) >= LEAST_CHANNELS;
        is_one_filter
            && form.depth.iter().any(|&factor| is_long(factor) && form.left_element().runs_along(group, factor))
            && !form.rows.iter().any(|&factor| form.left_element().runs_along(group, factor))
    };
    let repays_packing = |form: &Form| {
        let has_rows = !form.rows.is_empty() || is_packed_once(group, form, is_constant);
        let has_columns = typical(form.extent(&form.columns)) > 1 || loops_would_gather(form);
        has_rows && has_columns && !slides(form.right_value())
    };
    let merit = |form: &Form| (is_packed_once(group, form, is_constant), form.columns.last() == last.as_ref());
    forms.into_iter().filter(repays_packing).max_by_key(merit)
}

fn is_packed_once(group: &Group, form: &Form, is_constant: IsConstant) -> bool {
    let is_fixed = |axis| form.extent(axis).symbols().is_empty();
    let is_weight = group.cone(form.right_value(), |_| true).into_iter().all(|input| is_constant[input]);
    is_weight && [&form.batch, &form.columns, &form.depth].into_iter().all(is_fixed)
}

fn products(group: &Group, meetings: Vec<Vec<Form>>, is_constant: IsConstant, target: Target) -> Result<Launch> {
    let in_place = group.plan().map_or(Vec::new(), |plan| in_place::pairs(group, &plan.nests));
    // A weight is prepared once, at load, and an input that is written over must have been read by then.
    let can_wait = |operand: Value| {
        let inputs = group.cone(operand, |_| true);
        !inputs.iter().all(|&input| is_constant[input]) && !in_place.iter().any(|pair| inputs.contains(&pair.input))
    };
    let mut launch = Launch::default();
    let mut prepared: Vec<Prepared> = Vec::new();
    let mut multiplying = Vec::new();
    for forms in meetings {
        let tile = Tile::summing(forms[0].sum_type(), target, forms[0].extent(&forms[0].columns));
        let first = prepared.len();
        for mut form in forms {
            let shared =
                prepared.iter().find_map(|earlier| earlier.left.share(group, &earlier.form, &mut form, target));
            let left = match shared {
                Some(left) => left,
                None => {
                    let by_blocks = can_wait(form.left_value()) && matmul::copies_by_blocks(&form, tile);
                    Left::prepare(group, &mut form, by_blocks, target, &mut launch)?
                }
            };
            let by_bands = can_wait(form.right_value()) && matmul::packs_by_bands(&form, tile);
            let pack = || Packing::new(group, &form, &left.depth, tile).add_phase(target, &mut launch);
            let right = (!by_bands).then(pack).transpose()?;
            prepared.push(Prepared { form, left, right });
        }
        multiplying.push(Phase { joins_previous: first > 0, ..matmul::phase(group, &prepared[first..], tile)? });
    }
    launch.phases.extend(multiplying);
    launch.in_place = in_place;
    // A left operand may be read where it lies.
    launch.in_place.retain(|pair| prepared.iter().all(|each| each.left.buffer != Some(Buffer::Input(pair.input))));
    Ok(launch)
}

fn untileable(form: &Form) -> Error {
    form.node.origin.blame(error!(Internal, "a summed factor has no fixed stride"))
}
