//! How many turns each loop takes, where a counter says so.

use irc_dialects::Name;
use irc_dialects::cf::WHILE;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, ElementType, Expr, Function, Op, Scalar, UnaryOp, Value};
use irc_dialects::shape::{Dim, Typical};
use rustc_hash::FxHashMap;

/// What a loop of unknown length counts as when plans are compared.
const GUESSED_TURNS: f64 = 16.0;

/// By the first result of the loop.
#[derive(Default)]
pub struct Turns(FxHashMap<Value, Dim>);

impl Turns {
    pub fn of(function: &Function) -> Self {
        let mut has_loop = false;
        function.walk(|op| has_loop |= op.def == &WHILE);
        let mut reader = Reader { function, known: FxHashMap::default(), turns: Self::default(), counters: 0 };
        if has_loop {
            reader.block(&function.ops);
        }
        reader.turns
    }

    /// None for another operation, and for a loop whose length depends on data.
    pub fn of_loop(&self, op: &Op) -> Option<Dim> {
        op.results.first().and_then(|result| self.0.get(result)).copied()
    }

    /// How often an operation's regions count in figures: once, unless it is a loop of known length.
    pub fn counted(&self, op: &Op) -> Dim {
        self.of_loop(op).unwrap_or(Dim::ONE)
    }

    /// How often they count in choices, where no loop is taken for a single turn just because its length is unknown.
    pub fn expected(&self, op: &Op, typical: &Typical) -> f64 {
        match self.of_loop(op) {
            Some(turns) => typical.size(turns) as f64,
            None if op.def == &WHILE => GUESSED_TURNS,
            None => 1.0,
        }
    }
}

/// What is known of a value that has one element.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Number(Dim),
    /// A condition that holds while this is above 0.
    Positive(Dim),
}

const TRUE: Known = Known::Positive(Dim::ONE);

/// Evaluates a function's counters and conditions symbolically.
struct Reader<'a> {
    function: &'a Function,
    known: FxHashMap<Value, Known>,
    turns: Turns,
    /// How many carried numbers have been given a symbol.
    counters: usize,
}

/// A number that a loop carries.
struct Counter {
    position: usize,
    /// It stands for the number in the body.
    symbol: Dim,
    start: Dim,
}

const COUNTER_PREFIX: &str = "counter#";

impl Reader<'_> {
    fn get(&self, value: Value) -> Option<Known> {
        let data = self.function.value(value);
        data.literal.map_or_else(|| self.known.get(&value).copied(), |number| constant(number, data.ty.element))
    }

    fn set(&mut self, value: Value, known: Option<Known>) {
        match known {
            Some(known) => self.known.insert(value, known),
            None => self.known.remove(&value),
        };
    }

    fn hand_over(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.set(to, self.get(from)));
    }

    fn block(&mut self, ops: &[Op]) {
        for op in ops {
            match &op.regions()[..] {
                [] => {
                    if let Some(&result) = op.results.first() {
                        self.set(result, self.result_of(op));
                    }
                }
                [body] if op.def == &GROUP => {
                    self.hand_over(&op.operands, &body.params);
                    self.block(&body.ops);
                    self.hand_over(&body.results, &op.results);
                }
                [_] if op.def == &WHILE => self.repetition(op),
                regions => regions.iter().for_each(|region| self.block(&region.ops)),
            }
        }
    }

    fn result_of(&self, op: &Op) -> Option<Known> {
        let ty = self.function.ty(*op.results.first()?);
        let can_count = matches!(ty.element, ElementType::I32 | ElementType::I64 | ElementType::Bool);
        if !can_count || ty.shape.iter().any(|&size| size != Dim::ONE) {
            return None;
        }
        if op.def == &irc_dialects::tensor::CONSTANT {
            return constant(*op.attrs.scalars("values").ok()?.first()?, ty.element);
        }
        let nest = self.function.describe(op).ok()?.filter(|nest| nest.combine == Combine::Assign)?;
        self.expression(&nest.body, &op.operands)
    }

    fn expression(&self, body: &Expr, operands: &[Value]) -> Option<Known> {
        match body {
            Expr::Operand(at) => self.get(operands[*at]),
            Expr::Constant(number, element) => constant(*number, *element),
            Expr::Cast(ElementType::I32 | ElementType::I64, inner) => {
                self.expression(inner, operands).filter(|known| matches!(known, Known::Number(_)))
            }
            Expr::Unary(UnaryOp::Not, inner) => match self.expression(inner, operands)? {
                Known::Positive(margin) => Some(Known::Positive(Dim::ONE - margin)),
                Known::Number(_) => None,
            },
            Expr::Binary(op, sides) => {
                binary(*op, self.expression(&sides[0], operands)?, self.expression(&sides[1], operands)?)
            }
            _ => None,
        }
    }

    fn repetition(&mut self, op: &Op) {
        let (body, mut counters, mut flags) = (&op.regions()[0], Vec::new(), Vec::new());
        for (position, (&first, &param)) in op.operands[1..].iter().zip(&body.params).enumerate() {
            let inside = match self.get(first) {
                Some(Known::Number(start)) => {
                    let symbol = Dim::symbol(&format!("{COUNTER_PREFIX}{}", self.counters));
                    self.counters += 1;
                    counters.push(Counter { position, symbol, start });
                    Some(Known::Number(symbol))
                }
                Some(TRUE) => {
                    flags.push(position);
                    Some(TRUE)
                }
                _ => None,
            };
            self.set(param, inside);
        }
        self.block(&body.ops);
        // The body was read as if the conditions that start true stayed so.
        if flags.iter().any(|&position| self.get(body.results[position + 1]) != Some(TRUE)) {
            flags.iter().for_each(|&position| self.set(body.params[position], None));
            self.block(&body.ops);
        }
        let step_of = |counter: &Counter| match self.get(body.results[counter.position + 1])? {
            Known::Number(next) => (next - counter.symbol).as_constant(),
            Known::Positive(_) => None,
        };
        let steps: Vec<(&Counter, i64)> = counters.iter().filter_map(|it| Some((it, step_of(it)?))).collect();
        let turns = self.count(op, &steps);
        self.turns.0.remove(&op.result());
        op.results.iter().for_each(|&result| self.set(result, None));
        let Some(turns) = turns else { return };
        self.turns.0.insert(op.result(), turns);
        for (counter, step) in steps {
            self.set(op.results[counter.position], Some(Known::Number(counter.start + turns * step)));
        }
    }

    /// The turns until the condition's margin, which must fall evenly, is no longer above 0.
    fn count(&self, op: &Op, steps: &[(&Counter, i64)]) -> Option<Dim> {
        let (Known::Positive(first), Known::Positive(again)) =
            (self.get(op.operands[0])?, self.get(op.regions()[0].results[0])?)
        else {
            return None;
        };
        let after_turn = |turn: i64| {
            again.substitute(&mut |atom| {
                let &(counter, step) = steps.iter().find(|(counter, _)| counter.symbol.as_atom() == Some(atom))?;
                Some(counter.start + step * turn)
            })
        };
        let fall = (after_turn(0) - after_turn(1)).as_constant().filter(|&fall| fall > 0)?;
        let is_linear = after_turn(0) - after_turn(1 << 20) == Dim::from(fall.checked_mul(1 << 20)?);
        let turns = match first.as_constant() {
            Some(..=0) => Dim::ZERO,
            Some(_) => after_turn(0).ceil_div(fall).max(0) + 1,
            None if first == after_turn(-1) => first.ceil_div(fall).max(0),
            None => return None,
        };
        let turns = self.function.facts().simplify(turns);
        let mut inner_symbols = op.defined_symbols();
        op.regions()[0].walk(|inner| inner_symbols.extend(inner.defined_symbols()));
        let varies = |symbol: &Name| symbol.as_str().starts_with(COUNTER_PREFIX) || inner_symbols.contains(symbol);
        (is_linear && turns.is_valid() && !turns.symbols().iter().any(varies)).then_some(turns)
    }
}

fn constant(number: Scalar, element: ElementType) -> Option<Known> {
    match (number, element) {
        (Scalar::Int(value), ElementType::Bool) => Some(Known::Positive(value)),
        (Scalar::Int(value), _) if !element.is_float() => Some(Known::Number(value)),
        _ => None,
    }
}

fn binary(op: BinaryOp, a: Known, b: Known) -> Option<Known> {
    use Known::{Number, Positive};
    Some(match (op, a, b) {
        (BinaryOp::Add, Number(a), Number(b)) => Number(a + b),
        (BinaryOp::Sub, Number(a), Number(b)) => Number(a - b),
        (BinaryOp::Mul, Number(a), Number(b)) => Number(a * b),
        (BinaryOp::Less, Number(a), Number(b)) | (BinaryOp::Greater, Number(b), Number(a)) => above_zero(b - a),
        (BinaryOp::LessEqual, Number(a), Number(b)) | (BinaryOp::GreaterEqual, Number(b), Number(a)) => {
            above_zero(b - a + 1)
        }
        (BinaryOp::And, TRUE, other @ Positive(_)) | (BinaryOp::And, other @ Positive(_), TRUE) => other,
        _ => return None,
    })
}

fn above_zero(margin: Dim) -> Known {
    if margin.as_constant().is_some_and(|margin| margin > 0) { TRUE } else { Known::Positive(margin) }
}
