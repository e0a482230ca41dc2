//! `rnn`: stacked LSTM, GRU or simple layers, in one or two directions.

use irc_dialects::ir::Value;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Table};
use crate::lowering::recurrent::{Cell, Kind};
use crate::paddle::node::Item;

pub(super) const TABLE: Table = &[("rnn", rnn)];

#[derive(Clone, Copy)]
struct Mode {
    kind: Kind,
    /// Where Paddle has each of the kind's gates.
    gates: &'static [usize],
    activate: fn(&mut Emitter, usize, Value) -> Result<Value>,
}

fn gated(b: &mut Emitter, activation: usize, x: Value) -> Result<Value> {
    if activation == 0 { b.sigmoid(x) } else { b.tanh(x) }
}

const MODES: [(&str, Mode); 4] = [
    ("LSTM", Mode { kind: Kind::Lstm { is_coupled: false }, gates: &[0, 3, 1, 2], activate: gated }),
    ("GRU", Mode { kind: Kind::Gru { resets_product: true }, gates: &[1, 0, 2], activate: gated }),
    ("RNN_TANH", Mode { kind: Kind::Simple, gates: &[0], activate: |b, _, x| b.tanh(x) }),
    ("RNN_RELU", Mode { kind: Kind::Simple, gates: &[0], activate: |b, _, x| b.relu(x) }),
];

/// The last layer's hidden states, the state of the dropout, and the last states of all cells.
fn rnn(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (mode, layers) = (n.choice("mode", &MODES)?, n.count("num_layers")? as usize);
    let drops = !n.flag("is_test")? && n.float("dropout_prob")? > 0.0 && layers > 1;
    ensure!(!drops, Unsupported, "it draws random numbers; save the model in eval mode");
    let (initial, parameters, directions) = (n.inputs(1)?, n.inputs(2)?, 1 + usize::from(n.flag("is_bidirec")?));
    let (cells, states) = (layers * directions, mode.kind.states());
    ensure!(initial.len() == states, Invalid, "it takes {states} states, not {}", initial.len());
    ensure!(parameters.len() == 4 * cells, Invalid, "it takes {} weights, not {}", 4 * cells, parameters.len());
    // Each cell has a pair of each: for the input, and for the hidden state.
    let (weights, biases) = parameters.split_at(2 * cells);
    let linears = |b: &mut Emitter, at: usize| -> Result<Vec<_>> {
        let stored = b.gate_linears(weights[at], Some(biases[at]), mode.kind)?;
        Ok(mode.gates.iter().map(|&gate| stored[gate]).collect())
    };
    let (mut x, mut last_states) = (n.x()?, vec![Vec::new(); states]);
    for layer in 0..layers {
        let mut shown = Vec::new();
        for direction in 0..directions {
            let number = layer * directions + direction;
            let cell = Cell {
                kind: mode.kind,
                activate: &mode.activate,
                projections: linears(b, 2 * number)?,
                recurrences: linears(b, 2 * number + 1)?,
                peepholes: None,
                clip: None,
                is_backward: direction == 1,
            };
            let own: Vec<_> = initial.iter().map(|&all| b.pick(all, 0, number).map(Some)).collect::<Result<_>>()?;
            let (hidden, last) = b.recur(&cell, x, &own, n.optional(3)?)?;
            shown.push(hidden);
            for (all, state) in last_states.iter_mut().zip(last) {
                all.push(state);
            }
        }
        x = b.concat(&shown, 2)?;
    }
    let stacked = last_states.iter().map(|all| b.stack(all, 0));
    let stacked = Item::List(stacked.collect::<Result<_>>()?);
    n.give(&[n.input(4)?]);
    n.further.push(stacked);
    Ok(x)
}
