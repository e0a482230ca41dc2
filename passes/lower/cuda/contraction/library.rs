//! Products whose operands are matrices as they lie in memory, as calls of cuBLASLt.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Expr, Value};
use irc_dialects::shape::{Atom, Dim};

use crate::fusion::index::typical;
use crate::fusion::{Gelu, Group, Node};
use crate::lower::cuda::Gpu;
use crate::lower::form::{Axis, Form};
use crate::lower::kernel::Kernel;
use crate::lower::kernel::elements::placed;
use crate::lower::launch::{Activation, Buffer, Launch, LibraryProduct, Phase, Slot};
use crate::lower::parts;
use crate::lower::trace::{Element, fixed_strides};

/// The values to store so that a product becomes a call, if it can: any operand that must be rearranged first, and the
/// last value on the way from the product that the call computes.
pub fn stored_for_call(group: &Group, product: &Node, gpu: Gpu) -> Option<Vec<Value>> {
    let only_reader = |value: &Value| {
        let mut readers = group.nodes.iter().filter(|node| node.operands.contains(value));
        let reader = readers.next().filter(|_| readers.next().is_none() && !group.outputs.contains(value))?;
        Some(reader.result)
    };
    let chain: Vec<Value> = std::iter::successors(Some(product.result), only_reader).take(6).collect();
    let choices: [&[usize]; 4] = [&[], &[0], &[1], &[0, 1]];
    choices.into_iter().find_map(|operands| {
        let copies =
            operands.iter().map(|&at| Some(product.operands[at]).filter(|&operand| is_worth_a_copy(group, operand)));
        let copies: Vec<Value> = copies.collect::<Option<_>>()?;
        let given = [&group.inputs[..], &copies].concat();
        let is_call = |&&end: &&Value| {
            lower(&parts::part(group, parts::cone(group, &[end], &given), &given, &[end]), gpu).is_some()
        };
        Some([&copies[..], &[*chain.iter().rfind(is_call)?]].concat())
    })
}

/// Whether an operand is made in the group, and is no larger than what it is made of, as the windows of an image are.
fn is_worth_a_copy(group: &Group, operand: Value) -> bool {
    let bytes = |value: Value| typical(group.function.ty(value).bytes());
    let sources = group.cone(operand, |_| true).into_iter().map(|input| bytes(group.inputs[input]));
    group.node(operand).is_some() && bytes(operand) <= sources.fold(0, i64::saturating_add)
}

/// None unless one call computes the whole group.
pub fn lower(group: &Group, gpu: Gpu) -> Option<Launch> {
    let [nest] = &group.plan().ok()?.nests[..] else { return None };
    let ([product], [root]) = (&nest.products[..], &nest.roots[..]) else { return None };
    let node = group.node(*product).filter(|node| node.description.ty.element.is_float())?;
    [1, 0].into_iter().find_map(|right| {
        let form = Form::new(group, node, right);
        let index = placed(&root.index, &form.result_index(&form.placeholders()));
        Some(Launch {
            phases: vec![call(group, &form, Element { value: root.value, index }, gpu)?],
            ..Launch::default()
        })
    })
}

/// BLAS stores matrices column by column, so the form's columns are its rows, and the right operand is its first.
fn call(group: &Group, form: &Form, result: Element, gpu: Gpu) -> Option<Phase> {
    let (element, at) = (form.node.description.ty.element, form.placeholders());
    if form.depth.is_empty() || form.columns.is_empty() || group.function.ty(result.value).element != element {
        return None;
    }
    let stored = |of: Element| Stored::of(group, form, of, element);
    let a = stored(Element { value: form.right_value(), index: form.right_index(&at) })?;
    let b = stored(form.left_element())?;
    let d = Stored { buffer: Buffer::Output(0), offset: group.offset(result.value, &result.index), form };
    let matrices = [
        a.matrix(&form.columns, &form.depth)?,
        b.matrix(&form.depth, &form.rows)?,
        d.matrix(&form.columns, &form.rows)?,
    ];
    let (bias, activation) = epilogue(group, form, result)?;
    let bias = match bias {
        Some(bias) => Some(stored(bias).filter(Stored::is_bias)?.buffer),
        None => None,
    };
    if matrices[2].is_transposed || element == ElementType::F64 && (bias.is_some() || activation.is_some()) {
        return None;
    }

    let extents = [&form.columns, &form.rows, &form.depth, &form.batch].map(|axis| form.extent(axis));
    let layouts = matrices.iter().flat_map(|matrix| [matrix.start, matrix.leading, matrix.batch_stride]);
    let sizes = extents.into_iter().chain(layouts).map(Slot::Size);
    let frame = [a.buffer, b.buffer, d.buffer].map(Slot::Buffer).into_iter().chain(sizes).chain(bias.map(Slot::Buffer));
    let product = LibraryProduct {
        element,
        transposes: [matrices[0].is_transposed, matrices[1].is_transposed],
        has_bias: bias.is_some(),
        activation,
        allows_tf32: gpu.allows_tf32 && element == ElementType::F32,
    };
    Some(Phase {
        kernel: Kernel::of_library(product),
        frame: frame.collect(),
        tasks: form.node.description.ty.count().min(1),
        work: form.node.description.ty.count(),
        scratch_bytes: Dim::ZERO,
        faults: Vec::new(),
        prepares: None,
        joins_previous: false,
    })
}

/// Sees the result as `activation(product + bias)`, of which either step may be missing.
fn epilogue(group: &Group, form: &Form, result: Element) -> Option<(Option<Element>, Option<Activation>)> {
    let element = form.node.description.ty.element;
    let source = |of: Element| of.sources(group).take_while(|it| group.function.ty(it.value).element == element).last();
    let sides = |of: &Element, op: BinaryOp| {
        let node = group.node(of.value).filter(|node| node.is_trivial())?;
        let is_plain = node.description.body == Expr::binary(op, Expr::Operand(0), Expr::Operand(1));
        is_plain.then(|| Some([source(of.operand(group, node, 0)?)?, source(of.operand(group, node, 1)?)?]))?
    };
    let is_zero = |of: &Element| group.function.value(of.value).literal.is_some_and(|it| it.as_f64() == Some(0.0));
    let is_product = |of: &Element| of.value == form.node.result;
    let result = source(result)?;
    let gelu = Gelu::ending_in(result.value, group.function, &|value| group.node(value).cloned());
    let (sum, activation) = match (sides(&result, BinaryOp::Maximum), gelu) {
        (Some([x, zero]), _) if is_zero(&zero) => (x, Some(Activation::Relu)),
        (_, Some(gelu)) => (source(Element { value: gelu.operand, ..result })?, Some(Activation::Gelu)),
        _ => (result, None),
    };
    match sides(&sum, BinaryOp::Add) {
        Some([product, bias] | [bias, product]) if is_product(&product) => Some((Some(bias), activation)),
        _ => is_product(&sum).then_some((None, activation)),
    }
}

/// Where the elements of an array lie, in terms of the form's placeholders.
struct Stored<'a> {
    buffer: Buffer,
    offset: Dim,
    form: &'a Form<'a>,
}

struct Matrix {
    start: Dim,
    leading: Dim,
    batch_stride: Dim,
    is_transposed: bool,
}

impl<'a> Stored<'a> {
    /// None unless the element is that of an input of this type, as it is.
    fn of(group: &Group, form: &'a Form<'a>, of: Element, element: ElementType) -> Option<Self> {
        let source = of.sources(group).last().filter(|source| group.function.ty(source.value).element == element)?;
        let input = group.inputs.iter().position(|&input| input == source.value)?;
        let offset = Some(group.offset(source.value, &source.index)).filter(|offset| offset.is_valid())?;
        Some(Stored { buffer: Buffer::Input(input), offset, form })
    }

    fn start(&self) -> Dim {
        self.offset.substitute(&mut |atom| matches!(atom, Atom::Index(..)).then_some(Dim::ZERO))
    }

    /// The step along an axis, if its factors run on from each other. 0 for an axis that has none.
    fn stride(&self, axis: &Axis) -> Option<Dim> {
        let (strides, sizes) = (fixed_strides(self.offset, axis)?, self.form.sizes(axis));
        let runs_on = (1..axis.len()).all(|at| strides[at - 1] == strides[at] * sizes[at]);
        runs_on.then(|| strides.last().copied().unwrap_or(Dim::ZERO)).filter(|stride| stride.is_non_negative())
    }

    fn matrix(&self, rows: &Axis, columns: &Axis) -> Option<Matrix> {
        let leading = |minor: &Axis, major: &Axis| {
            let length = self.form.extent(minor);
            let leading = if major.is_empty() { length } else { self.stride(major)? };
            let is_apart = length.is_at_most(leading) || leading != Dim::ZERO && is_plain_multiple(leading, length);
            (self.stride(minor)? == Dim::ONE && is_apart).then_some(leading)
        };
        let (leading, is_transposed) = match leading(rows, columns) {
            Some(leading) => (leading, false),
            None => (leading(columns, rows)?, true),
        };
        Some(Matrix { start: self.start(), leading, batch_stride: self.stride(&self.form.batch)?, is_transposed })
    }

    fn is_bias(&self) -> bool {
        let strides = [&self.form.columns, &self.form.rows, &self.form.batch].map(|axis| self.stride(axis));
        strides == [Dim::ONE, Dim::ZERO, Dim::ZERO].map(Some) && self.start() == Dim::ZERO
    }
}

/// Whether a stride is a length times the sizes of some dims, as opposed to a flag that a broadcast may make 0.
fn is_plain_multiple(stride: Dim, length: Dim) -> bool {
    stride.exact_div(length).is_some_and(|times| {
        times.constant_term() >= 0 && !times.mentions(&mut |atom| !matches!(atom, Atom::Symbol(_)))
    })
}
