//! Contractions and convolutions.

use irc_dialects::ir::{ElementType, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::slices::Padding;
use super::{Operator, one};
use crate::import::emitter::Emitter;
use crate::lowering::span;
use crate::stablehlo::node::{Node, distinct_axes, other_axes, require_equal};

const CONVOLUTION: &str = "window_strides padding lhs_dilation rhs_dilation window_reversal feature_group_count \
    batch_group_count precision_config input_batch_dimension input_feature_dimension input_spatial_dimensions \
    kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions \
    output_batch_dimension output_feature_dimension output_spatial_dimensions";

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.dot_general", 2, dot_general).with(
        "lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions rhs_contracting_dimensions \
         precision_config algorithm",
    ),
    one("stablehlo.dot", 2, |b, n| product(b, n, |b, left, right| b.matmul(left, right))).with("precision_config"),
    one("stablehlo.einsum", 2, |b, n| {
        let equation = n.text("einsum_config")?;
        product(b, n, |b, left, right| b.einsum(equation, &[left, right]))
    })
    .with("einsum_config"),
    one("stablehlo.convolution", 2, |b, n| product(b, n, |b, x, kernel| convolution(b, n, x, kernel)))
        .with(CONVOLUTION),
    one("stablehlo.dynamic_conv", 3, |b, n| product(b, n, |b, x, kernel| convolution(b, n, x, kernel)))
        .with(CONVOLUTION),
];

/// A product in a type that holds both operands and the result.
fn product(
    b: &mut Emitter,
    n: &Node<'_, '_>,
    multiply: impl FnOnce(&mut Emitter, Value, Value) -> Result<Value>,
) -> Result<Value> {
    let (result, [left, right]) = (n.element()?, [0, 1].map(|at| b.element(n.operands[at])));
    let wider = |a: ElementType, other: ElementType| match (a.is_float(), other.is_float()) {
        (true, true) if a != other && a.bytes() == other.bytes() => ElementType::F32,
        (true, true) if other.bytes() > a.bytes() => other,
        (false, true) => other,
        // Integers wrap alike in any width.
        _ => a,
    };
    let common = wider(wider(if result == ElementType::Bool { ElementType::I64 } else { result }, left), right);
    let (left, right) = (b.cast(n.operands[0], common)?, b.cast(n.operands[1], common)?);
    multiply(b, left, right).and_then(|product| b.cast(product, result))
}

fn dot_general(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let ranks = [0, 1].map(|at| b.rank(n.operands[at]));
    let (left_batch, right_batch) = (n.ints("lhs_batching_dimensions")?, n.ints("rhs_batching_dimensions")?);
    let (left_summed, right_summed) = (n.ints("lhs_contracting_dimensions")?, n.ints("rhs_contracting_dimensions")?);
    let batch = left_batch.len();
    let pair_up = batch == right_batch.len() && left_summed.len() == right_summed.len();
    ensure!(pair_up, Invalid, "the dims of the two operands do not pair up");
    let left = distinct_axes("the left dims", &[left_batch, left_summed].concat(), ranks[0])?;
    let right = distinct_axes("the right dims", &[right_batch, right_summed].concat(), ranks[1])?;
    for (&left, &right) in left.iter().zip(&right) {
        require_equal(b, b.size(n.operands[0], left), b.size(n.operands[1], right))?;
    }
    let contraction = Contraction { ranks, batch, left, right };
    product(b, n, |b, left, right| match contraction.as_matmul() {
        Some([false, false]) => b.matmul(left, right),
        Some([false, true]) => b.emit_one(&tensor::MATMUL, &[left, right], attrs![transpose_b = true]),
        Some([_, other]) => {
            b.emit_one(&tensor::MATMUL, &[left, right], attrs![transpose_a = true, transpose_b = other])
        }
        None => b.einsum(&contraction.equation()?, &[left, right]),
    })
}

struct Contraction {
    ranks: [usize; 2],
    /// How many of the paired dims are batch dims. They come before those that are summed.
    batch: usize,
    left: Vec<usize>,
    right: Vec<usize>,
}

impl Contraction {
    /// Whether each operand is transposed, if this is a `matmul`.
    fn as_matmul(&self) -> Option<[bool; 2]> {
        let (&Self { ranks, batch, .. }, leading) = (self, span(0..self.batch));
        let (&[left], &[right]) = (self.left.strip_prefix(&leading[..])?, self.right.strip_prefix(&leading[..])?)
        else {
            return None;
        };
        let has_rows = batch == 0 && ranks[0] > 2 && left == ranks[0] - 1;
        (ranks[1] == batch + 2 && (ranks[0] == batch + 2 || has_rows)).then_some([left != ranks[0] - 1, right != batch])
    }

    fn equation(&self) -> Result<String> {
        let mut letters = ('a'..='z').chain('A'..='Z');
        let mut fresh = || letters.next().ok_or_else(|| error!(Unsupported, "a product has more than 52 dims"));
        let left: Vec<char> = (0..self.ranks[0]).map(|_| fresh()).collect::<Result<_>>()?;
        let letter =
            |axis| self.right.iter().position(|&own| own == axis).map_or_else(&mut fresh, |at| Ok(left[self.left[at]]));
        let right: Vec<char> = (0..self.ranks[1]).map(letter).collect::<Result<_>>()?;
        let of_left = self.left[..self.batch].iter().copied().chain(other_axes(&self.left, self.ranks[0]));
        let of_right = other_axes(&self.right, self.ranks[1]).into_iter().map(|axis| right[axis]);
        let result: String = of_left.map(|axis| left[axis]).chain(of_right).collect();
        Ok(format!("{},{}->{result}", String::from_iter(left), String::from_iter(right)))
    }
}

/// The dims of one of a convolution's tensors, in the order that `conv` has them.
fn channels_first(n: &Node<'_, '_>, tensor: &str, roles: [&str; 2], rank: usize) -> Result<Vec<usize>> {
    let [first, second] = roles.map(|role| n.int(&format!("{tensor}_{role}_dimension"), Some(0)));
    let all = [vec![first?, second?], n.ints(&format!("{tensor}_spatial_dimensions"))?].concat();
    ensure!(all.len() == rank, Invalid, "the {tensor} is given {} dims, not {rank}", all.len());
    distinct_axes(tensor, &all, rank)
}

fn convolution(b: &mut Emitter, n: &Node<'_, '_>, x: Value, kernel: Value) -> Result<Value> {
    let rank = b.rank(x);
    ensure!(b.rank(kernel) == rank, Invalid, "{} and {} differ in rank", b.ty(x), b.ty(kernel));
    let mut x = b.transpose(x, &channels_first(n, "input", ["batch", "feature"], rank)?)?;
    let mut kernel = b.transpose(kernel, &channels_first(n, "kernel", ["output_feature", "input_feature"], rank)?)?;
    let (places, spatial) = (channels_first(n, "output", ["batch", "feature"], rank)?, rank - 2);
    for (axis, _) in (2..).zip(n.ints_of_length("window_reversal", spatial, Some(0))?).filter(|&(_, flag)| flag != 0) {
        kernel = b.flip(kernel, axis)?;
    }

    let (mut groups, batch_groups) = (n.int("feature_group_count", Some(1))?, n.int("batch_group_count", Some(1))?);
    ensure!(groups.min(batch_groups) == 1, Invalid, "one count of groups must be 1, and the other 1 or more");
    if batch_groups > 1 {
        // Each group of the batch meets its own outputs, as a group of features does.
        let samples = b.size(x, 0).floor_div(batch_groups);
        let grouped = b.regroup(x, 0..1, &[batch_groups.into(), samples]).and_then(|x| b.move_axis(x, 0, 1))?;
        (x, groups) = (b.merge(grouped, 1..3)?, batch_groups);
    }
    require_equal(b, b.size(x, 1), b.size(kernel, 1) * groups)?;

    let gaps = n.dims_of_length("lhs_dilation", spatial, Some(1))?.into_iter().map(|dilation| dilation - 1);
    let (none, interior) = (vec![Dim::ZERO; rank], [Dim::ZERO; 2].into_iter().chain(gaps).collect::<Vec<_>>());
    let x = Padding { low: &none, high: &none, interior: &interior }.with_number(b, x, 0.into())?;
    let padding = match n.operands.len() {
        2 => n.dims_of_length("padding", 2 * spatial, Some(0))?,
        _ => n.sizes(b, 2, 2 * spatial, true)?,
    };
    let [low, high] = [0, 1].map(|side| padding.iter().copied().skip(side).step_by(2).collect::<Vec<_>>());
    let (strides, dilations) =
        (n.ints_of_length("window_strides", spatial, Some(1))?, n.ints_of_length("rhs_dilation", spatial, Some(1))?);
    let y = if spatial == 0 {
        let (x, kernel) = (b.unsqueeze(x, &[2])?, b.unsqueeze(kernel, &[2])?);
        b.emit_one(&tensor::CONV, &[x, kernel], attrs![groups = groups]).and_then(|y| b.merge(y, 1..3))?
    } else {
        let attrs = attrs![strides = strides, low = low, high = high, dilations = dilations, groups = groups];
        b.emit_one(&tensor::CONV, &[x, kernel], attrs)?
    };
    let mut order = span(0..rank);
    order.sort_by_key(|&axis| places[axis]);
    b.transpose(y, &order)
}
