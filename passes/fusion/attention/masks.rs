//! Finds the masks under which a key adds nothing to any result of an attention kernel.
//!
//! A mask makes a score very low. That is followed through the work on the row, to see that each reduction is given its
//! identity and that each weight is 0.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, Expr, Reducer, UnaryOp, Value};
use irc_dialects::shape::{Dim, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fusion::index::factors_at;
use crate::fusion::{Group, Level, Nest, Node, Role, Root, mentions};

/// Exporters mask with the least finite number. Beside any score, one as low as this weighs exactly 0.
const VERY_LOW: f64 = -1e30;
/// A very low score stays so when it is scaled by this much.
const LEAST_SCALE: f64 = 1e-6;

/// An element that does not depend on the scores, at an index in their axes.
pub type Given = (Value, Shape);

/// A key is hidden where `low` is at most [`Masks::threshold`], and the condition, if there is one, has this value.
pub struct Mask {
    pub low: Given,
    pub condition: Option<(Given, bool)>,
}

pub struct Masks {
    pub masks: Vec<Mask>,
    pub threshold: f64,
}

/// What a value is where a key is hidden.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Low,
    /// Or false.
    Zero,
}

impl Masks {
    /// Those of the nest over the scores.
    pub fn find(group: &Group, nest: &Nest) -> Masks {
        let (of_scores, before_exp) = (group.computed_from(nest.products.iter().copied()), before_exp(group));
        let mut found = Masks { masks: Vec::new(), threshold: VERY_LOW };
        for used in nest.uses.iter().filter(|each| of_scores.contains(&each.value) && before_exp.contains(&each.value))
        {
            let Some(node) = group.node(used.value).filter(|node| node.is_trivial()) else { continue };
            let at = factors_at(&node.description, &used.read.index);
            let given = |operand: usize| {
                let value = node.operands[operand];
                (!of_scores.contains(&value)).then(|| (value, node.operand_index(group.function, operand, &at)))
            };
            let differs_by_key = |(_, index): Given| mentions(&index, &nest.space.columns);
            if let Some(mask) = mask_at(group, node, given).filter(|_| hides(group, nest, node.result)) {
                found.masks.push(mask);
            } else if (0..node.operands.len()).filter_map(given).any(differs_by_key) {
                // This could lower the other keys as far, and then a finite mask would not make a weight 0.
                found.threshold = f64::NEG_INFINITY;
            }
        }
        found
    }
}

/// The values that an exponential is computed from.
fn before_exp(group: &Group) -> FxHashSet<Value> {
    let mut reached = FxHashSet::default();
    for node in group.nodes.iter().rev() {
        if reached.contains(&node.result) || matches!(node.description.body, Expr::Unary(UnaryOp::Exp, _)) {
            reached.extend(&node.operands);
        }
    }
    reached
}

fn number(group: &Group, value: Value) -> Option<f64> {
    group.function.value(value).literal?.as_f64()
}

/// The operands that a body takes as they are.
fn plain_operands<const N: usize>(parts: &[Expr; N]) -> Option<[usize; N]> {
    let operands = parts.iter().map(|part| if let Expr::Operand(operand) = part { Some(*operand) } else { None });
    operands.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The mask that a node applies, if it adds something to the scores or puts something in their place.
fn mask_at(group: &Group, node: &Node, given: impl Fn(usize) -> Option<Given>) -> Option<Mask> {
    let mask = match &node.description.body {
        Expr::Binary(BinaryOp::Add, parts) => {
            Mask { low: plain_operands(parts)?.into_iter().find_map(&given)?, condition: None }
        }
        Expr::Select(parts) => {
            let [condition, if_true, if_false] = plain_operands(parts)?;
            let low = given(if_true).or_else(|| given(if_false))?;
            Mask { low, condition: Some((given(condition)?, given(if_true).is_some())) }
        }
        _ => return None,
    };
    let (low, _) = mask.low;
    let may_be_low = number(group, low).is_none_or(|number| number <= VERY_LOW);
    (may_be_low && node.description.ty.element.is_float()).then_some(mask)
}

/// Whether a key at which `masked` is very low can be left out.
fn hides(group: &Group, nest: &Nest, masked: Value) -> bool {
    let mut known = FxHashMap::from_iter([(masked, Known::Low)]);
    for node in group.nodes.iter().filter(|node| node.is_trivial() && node.result != masked) {
        if let Some(state) = follow(group, node, &known) {
            known.insert(node.result, state);
        }
    }
    let is_unmoved = |root: &Root| match (root.role, group.node(root.value)) {
        (Role::Along, Some(node)) if node.description.body == Expr::Operand(0) => matches!(
            (node.description.combine, known.get(&node.operands[0])),
            (Combine::Fold(Reducer::Max), Some(Known::Low)) | (Combine::Fold(Reducer::Sum), Some(Known::Zero))
        ),
        (Role::Store(Level::Element), _) => {
            known.get(&root.value) == Some(&Known::Zero) && !group.outputs.contains(&root.value)
        }
        (role, _) => role == Role::Store(Level::Row),
    };
    nest.roots.iter().all(is_unmoved)
}

/// What is known of a node's result, given what is known of its operands. The others are taken to be finite.
fn follow(group: &Group, node: &Node, known: &FxHashMap<Value, Known>) -> Option<Known> {
    use BinaryOp::{Add, And, Div, Equal, Mul, Sub};
    use Known::{Low, Zero};
    let literal = |operand: usize| number(group, node.operands[operand]);
    let state = |operand: usize| match literal(operand) {
        Some(0.0) => Some(Zero),
        Some(number) => (number <= VERY_LOW).then_some(Low),
        None => known.get(&node.operands[operand]).copied(),
    };
    let is_scale = |operand| literal(operand).is_some_and(|scale| (LEAST_SCALE..1.0 / LEAST_SCALE).contains(&scale));
    let is_per_row = |operand: usize| group.function.ty(node.operands[operand]).shape.last() == Some(&Dim::ONE);
    if !node.operands.iter().any(|operand| known.contains_key(operand)) {
        return None;
    }
    match &node.description.body {
        Expr::Operand(0) if node.operands.len() == 1 => state(0),
        Expr::Cast(to, inner) if **inner == Expr::Operand(0) => state(0).filter(|&was| was == Zero || to.is_float()),
        Expr::Unary(op, inner) if **inner == Expr::Operand(0) => {
            matches!((op, state(0)?), (UnaryOp::Exp, Low) | (UnaryOp::Neg, Zero)).then_some(Zero)
        }
        Expr::Binary(op, parts) => {
            let [a, b] = plain_operands(parts)?;
            match (op, state(a), state(b)) {
                (Add | Sub, Some(Zero), Some(Zero)) => Some(Zero),
                (Add, Some(Low), _) | (Add, _, Some(Low)) | (Sub, Some(Low), None) => Some(Low),
                (Mul | Div, Some(Low), _) if is_scale(b) => Some(Low),
                (Mul, _, Some(Low)) if is_scale(a) => Some(Low),
                (Mul | And, Some(Zero), None | Some(Zero)) | (Mul | And, None, Some(Zero)) => Some(Zero),
                (Div, Some(Zero), None) => Some(Zero),
                // The gradient of `max` looks for the greatest score, which no hidden key has.
                (Equal, Some(Low), None) if is_per_row(b) && group.node(node.operands[b]).is_some() => Some(Zero),
                _ => None,
            }
        }
        Expr::Select(parts) => match plain_operands(parts)?.map(state) {
            [Some(Zero), _, otherwise] => otherwise,
            [_, if_true, if_false] => if_true.filter(|_| if_true == if_false),
        },
        _ => None,
    }
}
