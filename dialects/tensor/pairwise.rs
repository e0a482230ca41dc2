//! An `einsum` of many operands as products of two. One nest over all letters would repeat most of its work.

use super::EINSUM;
use super::einsum::{distinct, equation_of};
use super::equation::{Equation, LABEL_VALUES, Labels};
use crate::dist::NOMINAL_SIZE;
use crate::interp::Sizes;
use crate::ir::{Attrs, Builder, Value};
use crate::shape::{Atom, Dim};
use crate::{Result, attrs};

/// An operand, or the product of some.
struct Term {
    value: Value,
    labels: Labels,
}

/// The elements of the nest over the letters of two terms.
fn work(b: &Builder, pair: [&Term; 2]) -> f64 {
    let nominal = |size: Dim| size.evaluate(&mut |atom| matches!(atom, Atom::Symbol(_)).then_some(NOMINAL_SIZE));
    let mut sizes = [1.0f64; LABEL_VALUES];
    for term in pair {
        for (&label, size) in term.labels.iter().zip(b.shape(term.value)) {
            let slot = &mut sizes[usize::from(label)];
            *slot = slot.max(nominal(size).unwrap_or(NOMINAL_SIZE) as f64);
        }
    }
    sizes.iter().product()
}

/// The cheapest pair that shares a letter, or else the cheapest.
fn next_pair(b: &Builder, terms: &[Term]) -> (usize, usize) {
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    let price = |&(first, second): &(usize, usize)| {
        let (first, second) = (&terms[first], &terms[second]);
        let is_outer = !first.labels.iter().any(|label| second.labels.contains(label));
        (is_outer, work(b, [first, second]) as u128)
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
    let (is_float_sum, mut ends_in_a_sum) = (element.is_float() && whole.sums(), false);
    let wide: Vec<Value> = operands.iter().map(|&operand| b.widened(operand)).collect::<Result<_>>()?;
    let mut terms: Vec<Term> =
        wide.into_iter().zip(whole.operands).map(|(value, labels)| Term { value, labels }).collect();
    while terms.len() > 1 {
        let (first, second) = next_pair(b, &terms);
        let (right, left) = (terms.remove(second), terms.remove(first));
        let is_needed =
            |label: &&u8| whole.result.contains(label) || terms.iter().any(|later| later.labels.contains(label));
        let kept = distinct(left.labels.iter().chain(&right.labels).filter(is_needed));
        let result = if terms.is_empty() { whole.result.clone() } else { kept };
        let pair = Equation { operands: vec![left.labels, right.labels], result, broadcast: Labels::new() };
        ends_in_a_sum = pair.sums();
        let attrs = attrs![equation = &*pair.to_string()];
        let attrs = if whole.broadcast.is_empty() { attrs } else { attrs.with("stretch", true) };
        let value = b.emit_one(&EINSUM, &[left.value, right.value], attrs)?;
        terms.insert(first, Term { value, labels: pair.result });
    }
    // A sum starts from 0 and is never -0, but a bare product can be.
    let product = if is_float_sum && !ends_in_a_sum { b.add(terms[0].value, 0.0)? } else { terms[0].value };
    b.cast(product, element)
}
