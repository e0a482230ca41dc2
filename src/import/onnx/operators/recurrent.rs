//! Recurrent layers. The inputs' products are taken for all steps at once, and the rest in a loop.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, bail, ensure, tensor};
use smallvec::smallvec;

use super::elementwise::thresholded;
use super::indexing::reverse_prefixes;
use super::{Emitter, Node, Operator, many};
use crate::import::onnx::proto::AttributeKind;

pub const OPERATORS: &[Operator] = &[
    many("RNN", 6, "activations activation_alpha activation_beta clip direction hidden_size layout", |b, n| {
        layer(b, n, &RNN)
    }),
    many(
        "GRU",
        6,
        "activations activation_alpha activation_beta clip direction hidden_size layout linear_before_reset",
        |b, n| layer(b, n, &GRU),
    ),
    many(
        "LSTM",
        8,
        "activations activation_alpha activation_beta clip direction hidden_size layout input_forget",
        |b, n| layer(b, n, &LSTM),
    ),
];

struct Kind {
    gates: usize,
    states: usize,
    activations: &'static [&'static str],
    /// The next states, from each gate's share of the input and the last states.
    step: fn(&mut Emitter, &Cell<'_>, &[Value], &[Value]) -> Result<Values>,
}

const RNN: Kind = Kind { gates: 1, states: 1, activations: &["Tanh"], step: rnn_step };
const GRU: Kind = Kind { gates: 3, states: 1, activations: &["Sigmoid", "Tanh"], step: gru_step };
const LSTM: Kind = Kind { gates: 4, states: 2, activations: &["Sigmoid", "Tanh", "Tanh"], step: lstm_step };

/// A function's name, alpha and beta.
type Activation<'a> = (&'a str, f64, f64);

/// The parameters of one direction.
struct Cell<'a> {
    node: &'a Node<'a>,
    activations: &'a [Activation<'a>],
    /// For each gate, what the hidden state is multiplied by, and the bias that is then added.
    recurrences: Vec<(Value, Option<Value>)>,
    peepholes: Option<Values>,
}

/// The activations of all directions. Those that take an alpha or a beta use up the lists in order.
fn activations<'a>(n: &Node<'a>, defaults: &[&'a str], directions: usize) -> Result<Vec<Activation<'a>>> {
    let names: Vec<&str> = match n.attribute("activations", AttributeKind::Strings) {
        Some(listed) => listed.texts.iter().map(|name| str::from_utf8(name).unwrap_or("\u{fffd}")).collect(),
        None => defaults.repeat(directions),
    };
    ensure!(names.len() >= defaults.len() * directions, Invalid, "there are too few activations");
    let [mut alphas, mut betas] =
        ["activation_alpha", "activation_beta"].map(|list| n.floats(list).unwrap_or(&[]).iter());
    let with_parameters = |name: &'a str| {
        let (alpha, beta) = match name {
            "Affine" | "ScaledTanh" => (Some(1.0), Some(if name == "Affine" { 0.0 } else { 1.0 })),
            "HardSigmoid" => (Some(0.2), Some(0.5)),
            "LeakyRelu" => (Some(0.01), None),
            "ThresholdedRelu" | "Elu" => (Some(1.0), None),
            _ => (None, None),
        };
        let alpha = alpha.map_or(0.0, |default| alphas.next().map_or(default, |&alpha| alpha.into()));
        (name, alpha, beta.map_or(0.0, |default| betas.next().map_or(default, |&beta| beta.into())))
    };
    Ok(names.into_iter().map(with_parameters).collect())
}

impl Cell<'_> {
    fn activate(&self, b: &mut Emitter, which: usize, x: Value) -> Result<Value> {
        match self.activations[which] {
            ("Relu", ..) => b.relu(x),
            ("Tanh", ..) => b.tanh(x),
            ("Sigmoid", ..) => b.sigmoid(x),
            ("Softsign", ..) => b.softsign(x),
            ("Softplus", ..) => b.softplus(x),
            ("Affine", alpha, beta) => b.affine(x, alpha, beta),
            ("ScaledTanh", alpha, beta) => b.mul(x, beta).and_then(|x| b.tanh(x)).and_then(|x| b.mul(x, alpha)),
            ("HardSigmoid", alpha, beta) => b.hard_sigmoid(x, alpha, beta),
            ("LeakyRelu", alpha, _) => b.leaky_relu(x, alpha),
            ("ThresholdedRelu", alpha, _) => thresholded(b, x, alpha),
            ("Elu", alpha, _) => b.elu(x, alpha, 1.0),
            (name, ..) => bail!(Unsupported, "the activation `{name}` is not supported"),
        }
    }

    /// The activation of a sum, which `clip` bounds.
    fn open(&self, b: &mut Emitter, which: usize, first: Value, second: Value) -> Result<Value> {
        let sum = b.add(first, second)?;
        let sum = self.node.maybe_float("clip").map_or(Ok(sum), |limit| b.clamp(sum, -limit, limit))?;
        self.activate(b, which, sum)
    }

    fn recur(&self, b: &mut Emitter, gate: usize, hidden: Value) -> Result<Value> {
        projected(b, hidden, self.recurrences[gate])
    }
}

fn projected(b: &mut Emitter, x: Value, (weight, bias): (Value, Option<Value>)) -> Result<Value> {
    let product = b.emit_one(&tensor::MATMUL, &[x, weight], attrs![transpose_b = true])?;
    bias.map_or(Ok(product), |bias| b.add(product, bias))
}

fn rnn_step(b: &mut Emitter, cell: &Cell<'_>, inputs: &[Value], states: &[Value]) -> Result<Values> {
    let recurred = cell.recur(b, 0, states[0])?;
    Ok(smallvec![cell.open(b, 0, inputs[0], recurred)?])
}

fn gru_step(b: &mut Emitter, cell: &Cell<'_>, inputs: &[Value], states: &[Value]) -> Result<Values> {
    let mut gate = |gate| cell.recur(b, gate, states[0]).and_then(|recurred| cell.open(b, 0, inputs[gate], recurred));
    let (update, reset) = (gate(0)?, gate(1)?);
    let recurred = match cell.node.flag("linear_before_reset", false) {
        true => cell.recur(b, 2, states[0]).and_then(|recurred| b.mul(reset, recurred))?,
        false => b.mul(reset, states[0]).and_then(|kept| cell.recur(b, 2, kept))?,
    };
    let candidate = cell.open(b, 1, inputs[2], recurred)?;
    b.emit(&tensor::LERP, &[candidate, states[0], update], attrs![])
}

fn lstm_step(b: &mut Emitter, cell: &Cell<'_>, inputs: &[Value], states: &[Value]) -> Result<Values> {
    // The gates are input, output, forget and candidate. The first three may peep at the memory.
    let gate = |b: &mut Emitter, gate: usize, memory: Value| {
        let mut recurred = cell.recur(b, gate, states[0])?;
        if let Some(&peephole) = cell.peepholes.as_ref().and_then(|peepholes| peepholes.get(gate)) {
            recurred = b.mul(peephole, memory).and_then(|seen| b.add(recurred, seen))?;
        }
        cell.open(b, usize::from(gate == 3), inputs[gate], recurred)
    };
    let (input, candidate) = (gate(b, 0, states[1])?, gate(b, 3, states[1])?);
    let forget = if cell.node.flag("input_forget", false) { b.sub(1, input)? } else { gate(b, 2, states[1])? };
    let (kept, added) = (b.mul(forget, states[1])?, b.mul(input, candidate)?);
    let memory = b.add(kept, added)?;
    let (output, shown) = (gate(b, 1, memory)?, cell.activate(b, 2, memory)?);
    Ok(smallvec![b.mul(output, shown)?, memory])
}

/// One direction's part of an optional operand, split into equal parts.
fn parts(b: &mut Emitter, operand: Option<Value>, direction: usize, count: usize) -> Result<Option<Values>> {
    let split = |x| b.pick(x, 0, direction).and_then(|x| b.emit(&tensor::SPLIT, &[x], attrs![axis = 0, parts = count]));
    operand.map(split).transpose()
}

/// Runs one direction over `[length, batch, input]`, and gives all hidden states followed by the last states.
fn pass(
    b: &mut Emitter,
    n: &Node<'_>,
    kind: &Kind,
    x: Value,
    direction: usize,
    activations: &[Activation<'_>],
) -> Result<Values> {
    let ([length, batch, _], [_, _, size], element) = (b.exactly(x)?, b.exactly(n.input(2)?)?, b.element(x));
    let biases = parts(b, n.optional(3), direction, 2 * kind.gates)?;
    let mut gates = |input: usize, first_bias: usize| -> Result<Vec<_>> {
        let weights = parts(b, Some(n.input(input)?), direction, kind.gates)?.into_iter().flatten();
        Ok(weights.zip(first_bias..).map(|(weight, at)| (weight, biases.as_ref().map(|biases| biases[at]))).collect())
    };
    let (projections, recurrences) = (gates(1, 0)?, gates(2, kind.gates)?);
    let cell = Cell { node: n, activations, recurrences, peepholes: parts(b, n.optional(7), direction, 3)? };
    let inputs: Values = projections.into_iter().map(|gate| projected(b, x, gate)).collect::<Result<_>>()?;
    let initial = (5..5 + kind.states).map(|input| match n.optional(input) {
        Some(given) => b
            .pick(given, n.flag("layout", false).into(), direction)
            .and_then(|given| b.broadcast(given, &[batch, size])),
        None => b.full(&[batch, size], 0, element),
    });
    let initial: Values = initial.collect::<Result<_>>()?;
    let lengths =
        n.optional(4).map(|lengths| b.cast(lengths, I64).and_then(|lengths| b.reshape(lengths, &[batch, Dim::ONE])));
    let lengths = lengths.transpose()?;
    let (last, mut results) = b.scan(length, &initial, |b, step, states| {
        let inputs: Values = inputs.iter().map(|&all| b.gather(all, step, 0)).collect::<Result<_>>()?;
        let next = (kind.step)(b, &cell, &inputs, states)?;
        let Some(lengths) = lengths else { return Ok((next.clone(), smallvec![next[0]])) };
        let is_running = b.less(step, lengths)?;
        let hidden = b.select(is_running, next[0], 0)?;
        let next = next.iter().zip(states).map(|(&next, &last)| b.select(is_running, next, last));
        Ok((next.collect::<Result<_>>()?, smallvec![hidden]))
    })?;
    results.extend(last);
    Ok(results)
}

fn layer(b: &mut Emitter, n: &Node<'_>, kind: &Kind) -> Result<Values> {
    let directions: &[bool] =
        n.choice("direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])])?;
    let (activations, is_batch_major) = (activations(n, kind.activations, directions.len())?, n.flag("layout", false));
    let [_, _, _] = b.exactly(n.input(0)?)?;
    let x = b.move_axis(n.input(0)?, is_batch_major.into(), 0)?;
    let mut passes = Vec::new();
    for (direction, &is_backward) in directions.iter().enumerate() {
        let in_order = |b: &mut Emitter, x: Value| match n.optional(4) {
            _ if !is_backward => Ok(x),
            Some(lengths) => reverse_prefixes(b, x, lengths, 1, 0),
            None => b.flip(x, 0),
        };
        let x = in_order(b, x)?;
        let mut results = pass(b, n, kind, x, direction, &activations[direction * kind.activations.len()..])?;
        results[0] = in_order(b, results[0])?;
        passes.push(results);
    }
    let output = |output: usize| {
        let (layers, axis): (Values, _) =
            (passes.iter().map(|results| results[output]).collect(), usize::from(output == 0));
        let stacked = b.emit_one(&tensor::STACK, &layers, attrs![axis = axis])?;
        if is_batch_major { b.move_axis(stacked, axis + 1, 0) } else { Ok(stacked) }
    };
    (0..=kind.states).map(output).collect()
}
