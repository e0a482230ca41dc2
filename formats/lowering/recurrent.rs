//! Recurrent layers. The inputs' products are taken for all steps at once, and the rest in a loop.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};
use smallvec::smallvec;

use crate::import::emitter::Emitter;

#[derive(Clone, Copy)]
pub enum Kind {
    /// One gate, and one activation.
    Simple,
    /// The gates are update, reset and candidate. The activations are the first two's, and the candidate's.
    Gru {
        /// Whether the reset gate scales the recurrent product, instead of the state that goes into it.
        resets_product: bool,
    },
    /// The gates are input, output, forget and candidate. The activations are the first three's, the candidate's
    /// and the memory's.
    Lstm {
        /// Whether it forgets as much as it takes in, instead of asking the forget gate.
        is_coupled: bool,
    },
}

impl Kind {
    pub fn gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The hidden state comes first, and then an LSTM's memory.
    pub fn states(self) -> usize {
        if matches!(self, Self::Lstm { .. }) { 2 } else { 1 }
    }
}

/// `x @ weight.T + bias`.
#[derive(Clone, Copy)]
pub struct Linear {
    pub weight: Value,
    pub bias: Option<Value>,
}

/// Applies the activation of this number, as [`Kind`] counts them.
pub type Activate<'a> = &'a dyn Fn(&mut Emitter, usize, Value) -> Result<Value>;

/// One direction of one layer.
pub struct Cell<'a> {
    pub kind: Kind,
    pub activate: Activate<'a>,
    /// For each gate, what is applied to the input.
    pub projections: Vec<Linear>,
    /// For each gate, what is applied to the hidden state.
    pub recurrences: Vec<Linear>,
    /// What an LSTM's first three gates multiply the memory by.
    pub peepholes: Option<Values>,
    /// A bound on what goes into a gate's activation.
    pub clip: Option<f64>,
    pub is_backward: bool,
}

impl Linear {
    fn apply(self, b: &mut Emitter, x: Value) -> Result<Value> {
        let product = b.emit_one(&tensor::MATMUL, &[x, self.weight], attrs![transpose_b = true])?;
        self.bias.map_or(Ok(product), |bias| b.add(product, bias))
    }
}

impl Cell<'_> {
    /// A gate's value, from the shares of the input and of the state.
    fn open(&self, b: &mut Emitter, activation: usize, input: Value, recurred: Value) -> Result<Value> {
        let sum = b.add(input, recurred)?;
        let sum = self.clip.map_or(Ok(sum), |limit| b.clamp(sum, -limit, limit))?;
        (self.activate)(b, activation, sum)
    }

    fn plain_gate(&self, b: &mut Emitter, gate: usize, inputs: &[Value], hidden: Value) -> Result<Value> {
        let recurred = self.recurrences[gate].apply(b, hidden)?;
        self.open(b, 0, inputs[gate], recurred)
    }

    /// The next states, from each gate's share of the input and the last states.
    fn step(&self, b: &mut Emitter, inputs: &[Value], states: &[Value]) -> Result<Values> {
        match self.kind {
            Kind::Simple => Ok(smallvec![self.plain_gate(b, 0, inputs, states[0])?]),
            Kind::Gru { resets_product } => self.gru_step(b, inputs, states[0], resets_product),
            Kind::Lstm { is_coupled } => self.lstm_step(b, inputs, states, is_coupled),
        }
    }

    fn gru_step(&self, b: &mut Emitter, inputs: &[Value], hidden: Value, resets_product: bool) -> Result<Values> {
        let (update, reset) = (self.plain_gate(b, 0, inputs, hidden)?, self.plain_gate(b, 1, inputs, hidden)?);
        let recurred = match resets_product {
            true => self.recurrences[2].apply(b, hidden).and_then(|recurred| b.mul(reset, recurred))?,
            false => b.mul(reset, hidden).and_then(|kept| self.recurrences[2].apply(b, kept))?,
        };
        let candidate = self.open(b, 1, inputs[2], recurred)?;
        b.emit(&tensor::LERP, &[candidate, hidden, update], attrs![])
    }

    fn lstm_step(&self, b: &mut Emitter, inputs: &[Value], states: &[Value], is_coupled: bool) -> Result<Values> {
        let gate = |b: &mut Emitter, gate: usize, memory: Value| {
            let mut recurred = self.recurrences[gate].apply(b, states[0])?;
            if let Some(&peephole) = self.peepholes.as_ref().and_then(|peepholes| peepholes.get(gate)) {
                recurred = b.mul(peephole, memory).and_then(|seen| b.add(recurred, seen))?;
            }
            self.open(b, usize::from(gate == 3), inputs[gate], recurred)
        };
        let (input, candidate) = (gate(b, 0, states[1])?, gate(b, 3, states[1])?);
        let forget = if is_coupled { b.sub(1, input)? } else { gate(b, 2, states[1])? };
        let (kept, added) = (b.mul(forget, states[1])?, b.mul(input, candidate)?);
        let memory = b.add(kept, added)?;
        let (output, shown) = (gate(b, 1, memory)?, (self.activate)(b, 2, memory)?);
        Ok(smallvec![b.mul(output, shown)?, memory])
    }
}

impl Emitter {
    /// One `Linear` a gate, from a weight and perhaps a bias that hold those of all gates, one after another.
    pub fn gate_linears(&mut self, weight: Value, bias: Option<Value>, kind: Kind) -> Result<Vec<Linear>> {
        let mut split = |all| self.emit(&tensor::SPLIT, &[all], attrs![axis = 0, parts = kind.gates()]);
        let (weights, biases) = (split(weight)?, bias.map(split).transpose()?);
        let linear = |gate: usize| Linear { weight: weights[gate], bias: biases.as_ref().map(|biases| biases[gate]) };
        Ok((0..kind.gates()).map(linear).collect())
    }

    /// Runs a cell over `[length, batch, input]`, and gives the hidden state of each step and the last states.
    /// Beyond a sequence's own length its states stand still, and its hidden state is shown as 0.
    pub fn recur(
        &mut self,
        cell: &Cell<'_>,
        x: Value,
        initial: &[Option<Value>],
        lengths: Option<Value>,
    ) -> Result<(Value, Values)> {
        let ([length, batch, _], [_, size]) = (self.exactly(x)?, self.exactly(cell.recurrences[0].weight)?);
        let inputs: Values = cell.projections.iter().map(|linear| linear.apply(self, x)).collect::<Result<_>>()?;
        let element = self.element(x);
        let start = |given: &Option<Value>| match *given {
            Some(given) => self.broadcast(given, &[batch, size]),
            None => self.full(&[batch, size], 0, element),
        };
        let initial: Values = initial.iter().map(start).collect::<Result<_>>()?;
        let column = |lengths| self.cast(lengths, I64).and_then(|lengths| self.reshape(lengths, &[batch, Dim::ONE]));
        let lengths = lengths.map(column).transpose()?;
        let (last, stacked) = self.scan(length, &initial, |b, step, states| {
            let time = if cell.is_backward { b.sub(length - 1, step)? } else { step };
            let inputs: Values = inputs.iter().map(|&all| b.gather(all, time, 0)).collect::<Result<_>>()?;
            let next = cell.step(b, &inputs, states)?;
            let Some(lengths) = lengths else { return Ok((next.clone(), smallvec![next[0]])) };
            let is_running = b.less(time, lengths)?;
            let hidden = b.select(is_running, next[0], 0)?;
            let next = next.iter().zip(states).map(|(&next, &last)| b.select(is_running, next, last));
            Ok((next.collect::<Result<_>>()?, smallvec![hidden]))
        })?;
        Ok((if cell.is_backward { self.flip(stacked[0], 0)? } else { stacked[0] }, last))
    }
}
