//! `sort` with any comparator, and `top_k`.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{I32, I64};
use irc_dialects::ir::{OpDef, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, error, tensor};
use smallvec::smallvec;

use super::bits::total_order_key;
use super::{Operator, many};
use crate::import::emitter::Emitter;
use crate::lowering::position;
use crate::stablehlo::body::Body;
use crate::stablehlo::node::{Node, require_same_shape};
use crate::stablehlo::syntax::Attr;

pub const OPERATORS: &[Operator] = &[
    many("stablehlo.sort", 1, sort).or_more().with("dimension is_stable"),
    many("chlo.top_k", 1, |b, n| top_k(b, n.operands[0], n.int("k", None)?.into())).with("k is_stable"),
    many("@mhlo.topk", 1, |b, n| match n.attr("mhlo.attributes") {
        Some(Attr::Dict(attrs)) if let Some(&Attr::Int(count)) = attrs.get("k") => {
            top_k(b, n.operands[0], count.into())
        }
        _ => Err(error!(Invalid, "it needs `k` among its `mhlo.attributes`")),
    }),
    many("@stablehlo.dynamic_top_k", 2, |b, n| n.sizes(b, 1, 1, false).and_then(|it| top_k(b, n.operands[0], it[0]))),
];

/// Floats are in IEEE's total order, in which a NaN with a minus sign is the least.
fn top_k(b: &mut Emitter, x: Value, count: Dim) -> Result<Values> {
    let last = b.rank_from(x, 1)? - 1;
    let keys = if b.element(x).is_float() { total_order_key(b, x)? } else { x };
    let positions = b.argsort(keys, last, true, count)?;
    Ok(smallvec![b.gather_elements(x, positions, last)?, b.cast(positions, I32)?])
}

/// A value of a comparator that it orders by. It is computed from the left elements.
struct Key {
    value: Value,
    is_descending: bool,
}

struct Comparator {
    /// Its parameters are a left and a right element of each input.
    body: Body,
}

impl Comparator {
    /// The formula of a value, with the left and the right elements under these letters.
    fn formula(&self, b: &mut Emitter, x: Value, letters: [char; 2]) -> Option<String> {
        self.body.formulas(b, &[x], |at| format!("{}{}", letters[at % 2], at / 2)).pop()?
    }

    fn operands(&self, x: Value, def: &OpDef) -> Option<[Value; 2]> {
        self.body.producer(x).filter(|op| op.def == def)?.operands[..].try_into().ok()
    }

    /// The key, if `x` says that one function of the left elements is less or greater than that of the right ones.
    fn key(&self, b: &mut Emitter, x: Value) -> Option<Key> {
        let less = self.operands(x, &tensor::LESS);
        let [low, high] = less.or_else(|| self.operands(x, &tensor::GREATER).map(|[high, low]| [low, high]))?;
        [(low, high, false), (high, low, true)].into_iter().find_map(|(value, other, is_descending)| {
            let (left, right) = (self.formula(b, value, ['A', '!'])?, self.formula(b, other, ['!', 'A'])?);
            (left == right && !left.contains('!')).then_some(Key { value, is_descending })
        })
    }

    /// The keys of `k0 < k0' or (k0 == k0' and ...)`, major first.
    fn keys(&self, b: &mut Emitter) -> Option<Vec<Key>> {
        let (mut keys, mut rest) = (Vec::new(), self.body.results()[0]);
        while let Some([ordered, tied]) = self.operands(rest, &tensor::OR) {
            let ([are_equal, minor], compared) = (self.operands(tied, &tensor::AND)?, self.body.producer(ordered)?);
            for (&equal, &compared) in self.operands(are_equal, &tensor::EQUAL)?.iter().zip(&compared.operands) {
                (self.formula(b, equal, ['A', 'B'])? == self.formula(b, compared, ['A', 'B'])?).then_some(())?;
            }
            keys.push(self.key(b, ordered)?);
            rest = minor;
        }
        keys.push(self.key(b, rest)?);
        Some(keys)
    }

    /// The key of each element. JAX's own key of a float, which makes zeros equal and puts NaN last, is `argsort`'s.
    fn evaluated(&self, b: &mut Emitter, key: &Key, inputs: &[Value]) -> Result<Value> {
        let formula = self.formula(b, key.value, ['A', '!']);
        for (at, &input) in inputs.iter().enumerate() {
            if !b.element(input).is_float() {
                continue;
            }
            let usual = Body::trace(b, &[b.element(input)], |b, x| {
                let (is_zero, is_nan) = (b.equal(x[0], 0)?, b.is_nan(x[0])?);
                let canonical = b.select(is_zero, 0, x[0]).and_then(|x| b.select(is_nan, f64::NAN, x))?;
                Ok(smallvec![total_order_key(b, canonical)?])
            })?;
            if usual.formulas(b, usual.results(), |_| format!("A{at}")) == [formula.clone()] {
                return Ok(input);
            }
        }
        let (arguments, shape): (Values, _) = (inputs.iter().flat_map(|&x| [x, x]).collect(), b.shape(inputs[0]));
        self.body.evaluate(b, &arguments, &[key.value]).and_then(|keys| b.broadcast(keys[0], &shape))
    }

    /// For each element, how many come before it. This compares all pairs.
    fn ranks(&self, b: &mut Emitter, inputs: &[Value], axis: usize) -> Result<Value> {
        let (mut own_first, mut other_first, mut shape) = (Values::new(), Values::new(), b.shape(inputs[0]));
        for &x in inputs {
            let (own, other) = (b.unsqueeze(x, &[axis + 1])?, b.unsqueeze(x, &[axis])?);
            own_first.extend([own, other]);
            other_first.extend([other, own]);
        }
        shape.insert(axis, shape[axis]);
        let (leads, follows) = (self.body.apply(b, &own_first)?[0], self.body.apply(b, &other_first)?[0]);
        let (own, other) = (b.iota(&shape, axis, I64)?, b.iota(&shape, axis + 1, I64)?);
        let (is_tied, is_later) = (b.equal(leads, follows)?, b.greater(own, other)?);
        let is_after = b.select(is_tied, is_later, follows).and_then(|is_after| b.cast(is_after, I64))?;
        b.sum(is_after, &[axis + 1], false)
    }
}

fn sort(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let comparator = Comparator { body: Body::read(b, n, 0)? };
    let inputs = &n.operands;
    comparator.body.check_arity(2 * inputs.len(), 1)?;
    inputs.windows(2).try_for_each(|pair| require_same_shape(b, pair[0], pair[1]))?;
    let axis = position(n.int("dimension", Some(-1))?, b.rank(inputs[0]))?;
    let keys = match comparator.keys(b) {
        Some(keys) => {
            let each = keys.iter().map(|key| Ok((comparator.evaluated(b, key, inputs)?, key.is_descending)));
            each.collect::<Result<_>>()?
        }
        None => vec![(comparator.ranks(b, inputs, axis)?, false)],
    };
    // `argsort` is stable, so the minor keys go first.
    let (size, mut order) = (b.size(inputs[0], axis), None);
    for (keys, is_descending) in keys.into_iter().rev() {
        let keys = order.map_or(Ok(keys), |order| b.gather_elements(keys, order, axis))?;
        let step = b.argsort(keys, axis, is_descending, size)?;
        order = Some(order.map_or(Ok(step), |order| b.gather_elements(order, step, axis))?);
    }
    let order = order.ok_or_else(|| error!(Internal, "a sort has no key"))?;
    inputs.iter().map(|&x| b.gather_elements(x, order, axis)).collect()
}
