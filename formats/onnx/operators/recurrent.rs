//! `RNN`, `GRU` and `LSTM`.

use irc_dialects::ir::{Value, Values};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::activation::Activation;
use super::{Emitter, Node, Operator, many};
use crate::lowering::recurrent::{Cell, Kind};
use crate::onnx::proto::AttributeKind;

pub const OPERATORS: &[Operator] = &[
    many("RNN", 6, "activations activation_alpha activation_beta clip direction hidden_size layout", |b, n| {
        layer(b, n, Kind::Simple, &["Tanh"])
    }),
    many(
        "GRU",
        6,
        "activations activation_alpha activation_beta clip direction hidden_size layout linear_before_reset",
        |b, n| layer(b, n, Kind::Gru { resets_product: n.flag("linear_before_reset", false) }, &["Sigmoid", "Tanh"]),
    ),
    many(
        "LSTM",
        8,
        "activations activation_alpha activation_beta clip direction hidden_size layout input_forget",
        |b, n| layer(b, n, Kind::Lstm { is_coupled: n.flag("input_forget", false) }, &["Sigmoid", "Tanh", "Tanh"]),
    ),
];

/// The activations of all directions. Those that take an alpha or a beta use up the lists in order.
fn activations(n: &Node<'_>, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let names: Vec<&str> = match n.attribute("activations", AttributeKind::Strings) {
        Some(listed) => listed.texts.iter().map(|name| str::from_utf8(name).unwrap_or("\u{fffd}")).collect(),
        None => defaults.repeat(directions),
    };
    ensure!(names.len() >= defaults.len() * directions, Invalid, "there are too few activations");
    let [mut alphas, mut betas] =
        ["activation_alpha", "activation_beta"].map(|list| n.floats(list).unwrap_or(&[]).iter());
    let next = |list: &mut std::slice::Iter<'_, f32>| list.next().map(|&parameter| parameter.into());
    let with_parameters = |name| Activation::named(name, || next(&mut alphas), || next(&mut betas));
    Ok(names.into_iter().map(with_parameters).collect())
}

/// One direction's part of an optional operand, split into equal parts.
fn parts(b: &mut Emitter, operand: Option<Value>, direction: usize, count: usize) -> Result<Option<Values>> {
    let split = |x| b.pick(x, 0, direction).and_then(|x| b.emit(&tensor::SPLIT, &[x], attrs![axis = 0, parts = count]));
    operand.map(split).transpose()
}

fn layer(b: &mut Emitter, n: &Node<'_>, kind: Kind, defaults: &[&str]) -> Result<Values> {
    let directions: &[bool] =
        n.choice("direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])])?;
    let (activations, is_batch_major) = (activations(n, defaults, directions.len())?, n.flag("layout", false));
    let [_, _, _] = b.exactly(n.input(0)?)?;
    let x = b.move_axis(n.input(0)?, is_batch_major.into(), 0)?;
    // For each output, what each direction gives.
    let mut outputs = vec![Values::new(); 1 + kind.states()];
    for (direction, &is_backward) in directions.iter().enumerate() {
        let biases = parts(b, n.optional(3), direction, 2)?;
        let mut linears = |half: usize| {
            let weight = b.pick(n.input(1 + half)?, 0, direction)?;
            b.gate_linears(weight, biases.as_ref().map(|biases| biases[half]), kind)
        };
        let cell = Cell {
            kind,
            activate: &|b, which, x| activations[direction * defaults.len() + which].apply(b, x),
            projections: linears(0)?,
            recurrences: linears(1)?,
            peepholes: parts(b, n.optional(7), direction, 3)?,
            clip: n.maybe_float("clip"),
            is_backward,
        };
        let own_state = |input| n.optional(input).map(|all| b.pick(all, is_batch_major.into(), direction)).transpose();
        let initial: Vec<_> = (5..5 + kind.states()).map(own_state).collect::<Result<_>>()?;
        let (hidden, last) = b.recur(&cell, x, &initial, n.optional(4))?;
        for (output, value) in outputs.iter_mut().zip([hidden].into_iter().chain(last)) {
            output.push(value);
        }
    }
    let stack = |(output, layers): (usize, &Values)| {
        let axis = usize::from(output == 0);
        let stacked = b.stack(layers, axis)?;
        if is_batch_major { b.move_axis(stacked, axis + 1, 0) } else { Ok(stacked) }
    };
    outputs.iter().enumerate().map(stack).collect()
}
