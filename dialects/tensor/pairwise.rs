//! An `einsum` of many operands as products of two. One nest over all letters would repeat most of its work.

use super::EINSUM;
use super::einsum::{distinct, equation_of};
use super::equation::{Equation, Labels};
use crate::interp::Sizes;
use crate::ir::{Attrs, Builder, Value};
use crate::shape::{Atom, Dim};
use crate::{Result, attrs};

/// What an unknown size is taken for.
const TYPICAL_SIZE: i64 = 128;

/// The elements of the nest over the letters of two terms.
fn work(b: &Builder, pair: [&(Value, Labels); 2]) -> f64 {
    let typical = |size: Dim| size.evaluate(&mut |atom| matches!(atom, Atom::Symbol(_)).then_some(TYPICAL_SIZE));
    let mut sizes = [1.0f64; 128];
    for (value, labels) in pair {
        for (&label, size) in labels.iter().zip(b.shape(*value)) {
            let slot = &mut sizes[usize::from(label)];
            *slot = slot.max(typical(size).unwrap_or(TYPICAL_SIZE) as f64);
        }
    }
    sizes.iter().product()
}

/// The cheapest pair that shares a letter, or else the cheapest.
fn next_pair(b: &Builder, terms: &[(Value, Labels)]) -> (usize, usize) {
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let price = |&(first, second): &(usize, usize)| {
        let is_outer = !terms[first].1.iter().any(|label| terms[second].1.contains(label));
        (is_outer, work(b, [&terms[first], &terms[second]]) as u128)
    };
    pairs.min_by_key(price).expect("there are several terms")
}

/// Adds an `einsum`, as several if it has more than two operands. 16-bit floats are rounded only once.
pub fn einsum_in_pairs(b: &mut Builder, operands: &[Value], attrs: Attrs) -> Result<Value> {
    if operands.len() <= 2 {
        return b.emit_one(&EINSUM, operands, attrs);
    }
    let (element, ranks) = (b.element(operands[0]), operands.iter().map(|&x| b.rank(x)).collect::<Sizes>());
    let whole = equation_of(&attrs, &ranks)?;
    let wide: Vec<Value> = operands.iter().map(|&operand| b.widened(operand)).collect::<Result<_>>()?;
    let mut terms: Vec<(Value, Labels)> = wide.into_iter().zip(whole.operands).collect();
    while terms.len() > 1 {
        let (first, second) = next_pair(b, &terms);
        let ((right, right_labels), (left, left_labels)) = (terms.remove(second), terms.remove(first));
        let is_needed =
            |label: &&u8| whole.result.contains(label) || terms.iter().any(|(_, later)| later.contains(label));
        let kept = distinct(left_labels.iter().chain(&right_labels).filter(is_needed));
        let result = if terms.is_empty() { whole.result.clone() } else { kept };
        let pair = Equation { operands: vec![left_labels, right_labels], result, broadcast: Labels::new() };
        let attrs = attrs![equation = &*pair.to_string()];
        let attrs = if whole.broadcast.is_empty() { attrs } else { attrs.with("stretch", true) };
        terms.insert(first, (b.emit_one(&EINSUM, &[left, right], attrs)?, pair.result));
    }
    b.cast(terms[0].0, element)
}
