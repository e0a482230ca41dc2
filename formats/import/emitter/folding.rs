//! Follows contents through each new operation, folds what is certain, and gives lowerings what is known.

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Op, Type, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, error, tensor};

use super::{Emitter, Sources, UNMARKED, listed};
use crate::import::contents::{self, Contents};
use crate::import::fraction::Fraction;

impl Emitter {
    /// Folds the operations added since the last call, where their results are known.
    pub fn settle(&mut self) {
        let (settled, ops) = (self.settled, self.builder.open_ops());
        let new = ops.iter().rev().take_while(|op| op.results.iter().any(|result| result.index() >= settled)).count();
        for op in ops.split_off(ops.len() - new) {
            if self.element(op.result()).is_integer() && op.regions().is_empty() {
                self.producers.insert(op.result(), op.clone());
            }
            if *op.def == tensor::CONV && self.depth == 0 {
                self.shape(op.result())[2..].iter().for_each(|&count| self.dividends.note_window_count(count));
            }
            let op = self.folded(op);
            self.builder.push(op);
        }
        self.settled = self.function().values().len();
    }

    fn folded(&mut self, op: Op) -> Op {
        let result = op.result();
        if !self.contents.contains_key(&result) {
            let found = contents::of_results(self.builder.function(), &op, &self.contents);
            if !found.is_empty() && self.weights.pass_through(&op) {
                self.contents.extend(found);
                let idealised: Values = op.results.iter().copied().filter(|&x| self.is_idealised(&op, x)).collect();
                self.idealised.extend(idealised);
            }
        }
        let (ty, may_fold) = (self.ty(result), op.results.len() == 1 && self.is_certain(result));
        if may_fold && let Some(values) = self.contents.get(&result).and_then(|contents| listed(ty, contents)) {
            let attrs = attrs![shape = &ty.shape[..], values = values, dtype = ty.element];
            return Op::new(
                &tensor::CONSTANT,
                Values::new(),
                op.results.clone(),
                attrs,
                Vec::new(),
                op.origin().clone(),
            );
        }
        let mut sources = if op.regions().is_empty() { 0 } else { UNMARKED };
        op.operands.iter().for_each(|&operand| sources |= self.sources_of(operand));
        self.sources.extend(op.results.iter().map(|&result| (result, sources)));
        op
    }

    /// Whether a run may give a result other elements than exact arithmetic on sizes does.
    fn is_idealised(&self, op: &Op, result: Value) -> bool {
        let Some(contents) = self.contents.get(&result) else { return false };
        let is_symbolic = |x: Value| matches!(self.known(x), Some(Contents::Symbolic(_)));
        let mut idealised_operands = op.operands.iter().filter(|x| self.idealised.contains(x));
        let (element, only_moves) = (self.element(result), contents::only_moves_elements(op.def));
        if let Contents::Constant(_) = contents {
            // `N / N` is 1 only if `N` is not 0.
            let cancels = *op.def == tensor::DIV && element.is_float() && is_symbolic(op.operands[1]);
            // A constant stays one where it is picked from among sizes.
            return cancels || idealised_operands.any(|&x| !(only_moves && is_symbolic(x)));
        }
        if idealised_operands.next().is_some() {
            return true;
        }
        if only_moves {
            return false;
        }
        // A size as a float has been rounded once, as its listing will be. What is computed from it has not.
        let reads_float = op.operands.iter().any(|&x| self.element(x).is_float() && is_symbolic(x));
        reads_float
            || match element {
                ElementType::I64 | ElementType::Bool => false,
                _ if element.is_float() => *op.def != tensor::CAST,
                _ => !contents.fractions().into_iter().all(Fraction::is_plain),
            }
    }

    /// Whether a value's contents, if it has any, are what every run gives.
    fn is_certain(&self, value: Value) -> bool {
        !self.weights.may_change(value) && !self.idealised.contains(&value)
    }

    fn known(&self, value: Value) -> Option<Contents> {
        contents::of_value(self.function(), value, &self.contents)
    }

    fn sources_of(&self, value: Value) -> Sources {
        match self.known(value) {
            Some(Contents::Constant(_)) => 0,
            Some(contents) if contents.fractions().iter().all(|element| element.is_known()) => 0,
            _ => self.sources.get(&value).copied().unwrap_or(UNMARKED),
        }
    }

    /// The settled operation that computes a tensor of integers, as it was before folding.
    pub fn producer(&self, value: Value) -> Option<&Op> {
        self.producers.get(&value)
    }

    pub fn mark_source(&mut self, argument: Value, bit: Sources) {
        self.sources.insert(argument, bit);
    }

    /// What would have to be known for a value's contents to be.
    pub fn sources(&mut self, value: Value) -> Sources {
        self.settle();
        self.sources_of(value)
    }

    /// A value's elements, if they are constants whatever the weights are.
    pub fn tensor(&mut self, value: Value) -> Option<Tensor> {
        self.settle();
        self.known_tensor(value).filter(|_| self.is_certain(value))
    }

    /// As [`Self::tensor`], for an operand that is needed at compile time. It freezes the weights that it comes from.
    pub fn needed_tensor(&mut self, value: Value) -> Option<Tensor> {
        self.settle();
        self.known_tensor(value).inspect(|_| self.weights.freeze_behind(value))
    }

    /// The one integer that a value holds throughout, if that is known. A weight that does is frozen.
    pub fn uniform(&mut self, value: Value) -> Option<i64> {
        if !self.element(value).is_integer() {
            return None;
        }
        let params = self.function().params();
        let weight =
            params.binary_search_by_key(&value, |param| param.value).ok().and_then(|at| params[at].weight.as_ref());
        let stored = weight.and_then(|weight| weight.data.clone());
        let data = stored.clone().or_else(|| self.tensor(value))?;
        let numbers = data.to_i64();
        let &first = numbers.first().filter(|&first| numbers.iter().all(|number| number == first))?;
        if stored.is_some() {
            self.contents.insert(value, Contents::Constant(data));
            self.weights.follow(value);
            self.weights.freeze_behind(value);
        }
        Some(first)
    }

    fn known_tensor(&self, value: Value) -> Option<Tensor> {
        match self.known(value)? {
            Contents::Constant(tensor) => Some(tensor),
            Contents::Symbolic(_) => None,
        }
    }

    /// A value's elements, if each is a whole number or an expression of sizes whatever the weights are.
    pub fn dims(&mut self, value: Value) -> Option<Vec<Dim>> {
        self.settle();
        self.known_dims(value).filter(|_| self.is_certain(value))
    }

    /// As [`Self::dims`], for an operand that decides a shape. It freezes the weights that it comes from.
    pub fn needed_dims(&mut self, value: Value) -> Option<Vec<Dim>> {
        self.settle();
        self.known_dims(value).inspect(|_| self.weights.freeze_behind(value))
    }

    pub(super) fn known_dims(&self, value: Value) -> Option<Vec<Dim>> {
        self.known(value)?.fractions().into_iter().map(|element| Some(self.simplify(element.whole()?))).collect()
    }

    /// As [`Self::needed_dims`], where an element that only the run knows becomes a fresh symbol. Unless `signed`,
    /// the run fails if such an element is negative.
    pub fn run_time_dims(&mut self, value: Value, signed: bool) -> Result<Vec<Dim>> {
        /// Beyond any size, and far from overflow. Models say "to the end" with the greatest integer.
        const FAR: i64 = 1 << 40;
        let count = self.ty(value).count().as_constant().filter(|count| *count <= 2 * Type::MAX_RANK as i64);
        let count = count.ok_or_else(|| error!(Unsupported, "{} is not a short list of sizes", self.ty(value)))?;
        let (flat, mut dims) = (self.reshape(value, &[count.into()])?, Vec::new());
        for position in 0..count {
            let position = self.scalar(position, ElementType::I64)?;
            let element = self.gather(flat, position, 0)?;
            let element = self.cast(element, ElementType::I64)?;
            dims.push(match self.needed_dims(element) {
                Some(known) => known[0],
                None if signed => {
                    let (above, below) = (self.clamp(element, 0, FAR)?, self.clamp(element, -FAR, 0)?);
                    let below = self.neg(below)?;
                    self.extent(above)? - self.extent(below)?
                }
                None => self.extent(element)?,
            });
        }
        Ok(dims)
    }

    /// As [`Self::run_time_dims`], for a value that holds one size.
    pub fn run_time_size(&mut self, value: Value) -> Result<Dim> {
        let sizes = self.run_time_dims(value, false)?;
        sizes.first().copied().ok_or_else(|| error!(Invalid, "{} holds no size", self.ty(value)))
    }
}
