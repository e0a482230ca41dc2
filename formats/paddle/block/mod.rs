//! Walks a program's blocks: arguments, weights, results and dist annotations.

mod control;

use std::collections::BTreeMap;

use irc_dialects::dist::RESHARD;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Type, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, bail, ensure, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::json::{ABSENT, Block, Defined, Id, Operation};
use super::layout::layout;
use super::node::{Item, Node};
use super::operators::{self, Operator, Translation};
use super::weights::Weights;
use crate::import::emitter::Emitter;
use crate::import::identifier;

/// Operations translated in all. A loop is read again when its sizes turn out to change, and loops nest.
const MAX_STEPS: usize = 10_000_000;
const MAX_VALUES: usize = 2_000_000;

/// What an id stands for, or why it cannot be read.
type Binding = Result<Item, &'static str>;

#[derive(Default)]
pub struct Reader {
    weights: Weights,
    /// The open blocks, innermost last.
    scopes: Vec<FxHashMap<Id, Binding>>,
    /// For the result of each operation that works in place, the id under which its tensor was first defined.
    aliases: FxHashMap<Id, Id>,
    declared: FxHashMap<String, Value>,
    symbols: FxHashSet<String>,
    /// The outputs, by their positions.
    fetched: BTreeMap<i64, Value>,
    steps: usize,
}

impl Reader {
    pub fn new(weights: Weights) -> Self {
        Self { weights, scopes: vec![FxHashMap::default()], ..Self::default() }
    }

    pub fn main(mut self, b: &mut Emitter, program: &Block) -> Result<()> {
        program.walk(&mut |op| {
            if let Some((result, id)) = op.results().first().zip(self.overwritten(op).pop()) {
                self.aliases.insert(result.id, id);
            }
        });
        program.ops.iter().try_for_each(|op| self.operation(b, op))?;
        ensure!(!self.fetched.is_empty(), Invalid, "the program fetches nothing");
        let mut named: FxHashSet<Value> = b.function().params().iter().map(|param| param.value).collect();
        for (column, value) in self.fetched {
            let name = format!("out{column}");
            if named.insert(value) {
                b.set_name(value, name.as_str());
            }
            b.output(&name, value)?;
        }
        Ok(())
    }

    /// The ids of what an operation changes in place: an operand, and the value that this was first.
    fn overwritten(&self, op: &Operation) -> Vec<Id> {
        let used = operators::find(&op.kind).and_then(|operator| op.operands.get(operator.overwrites?));
        let id = used.map(|used| used.id).filter(|&id| id != ABSENT);
        id.into_iter().chain(id.and_then(|id| self.aliases.get(&id).copied())).collect()
    }

    fn bind(&mut self, id: Id, binding: Binding) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(id, binding);
        }
    }

    fn item(&self, id: Id) -> Result<Item> {
        match self.scopes.iter().rev().find_map(|scope| scope.get(&id)) {
            Some(Ok(item)) => Ok(item.clone()),
            Some(Err(why)) => Err(error!(Unsupported, "%{id} is {why}")),
            None => Err(error!(Invalid, "%{id} is not defined")),
        }
    }

    fn node<'a>(&self, op: &'a Operation) -> Result<Node<'a>> {
        let operand = |id: Id| if id == ABSENT { Ok(None) } else { self.item(id).map(Some) };
        Ok(Node {
            op,
            operands: op.operands.iter().map(|used| operand(used.id)).collect::<Result<_>>()?,
            further: Vec::new(),
        })
    }

    fn operation(&mut self, b: &mut Emitter, op: &Operation) -> Result<()> {
        self.steps += 1;
        ensure!(self.steps <= MAX_STEPS, Unsupported, "reading the program takes more than {MAX_STEPS} steps");
        ensure!(
            b.function().values().len() <= MAX_VALUES,
            Unsupported,
            "the program has more than {MAX_VALUES} values"
        );
        let place = || op.results().first().map_or_else(|| op.name(), |result| format!("{} %{}", op.name(), result.id));
        let name = |result: &Defined| {
            format!("{}_{}", op.kind.rsplit('.').next().unwrap_or_default().trim_end_matches('_'), result.id)
        };
        let operator = operators::find(&op.kind);
        b.stand_for(operator.map_or("", |operator| operator.name), op.results().first().map(name).unwrap_or_default());
        let mut items = self.translate(b, op, operator).map_err(|error| error.context(place()))?.into_iter();
        for result in op.results() {
            let item = items.next().ok_or("a side result that irc does not compute");
            if let Ok(Item::Tensor(value)) = item
                && b.function().value(value).derived
            {
                b.set_name(value, name(result));
            }
            self.bind(result.id, item);
        }
        Ok(())
    }

    /// The results of an operation, as far as irc computes them.
    fn translate(&mut self, b: &mut Emitter, op: &Operation, operator: Option<Operator>) -> Result<Vec<Item>> {
        let mut node = self.node(op)?;
        let Some(operator) = operator else { return self.structural(b, &node) };
        let first = match operator.translation {
            Translation::Tensor(translate) => Item::Tensor(translate(b, &mut node)?),
            Translation::List(translate) => Item::List(translate(b, &mut node)?.into()),
            Translation::Array(translate) => translate(b, &mut node)?,
        };
        for id in self.overwritten(op) {
            self.bind(id, Ok(first.clone()));
        }
        Ok([first].into_iter().chain(node.further).collect())
    }

    fn structural(&mut self, b: &mut Emitter, node: &Node<'_>) -> Result<Vec<Item>> {
        let (op, at_top) = (node.op, self.scopes.len() == 1);
        let values = match (op.kind.as_str(), &op.regions[..]) {
            ("0.combine", _) => {
                return Ok(vec![Item::List((0..node.operands.len()).map(|at| node.input(at)).collect::<Result<_>>()?)]);
            }
            ("0.split", _) => node.inputs(0)?,
            ("0.slice", _) => node.inputs(0)?.into_iter().skip(node.int("index")? as usize).take(1).collect(),
            ("p", _) if op.is_dropout_state() => vec![b.scalar(0, ElementType::U8)?],
            ("p", _) => vec![self.weight(b, op)?],
            ("1.data", _) if at_top => vec![self.argument(b, &node.text("name")?, op.result()?)?],
            ("1.fetch", _) if at_top => {
                let column = node.int("col")?;
                ensure!(self.fetched.insert(column, node.x()?).is_none(), Invalid, "output {column} is fetched twice");
                vec![node.x()?]
            }
            ("1.if", [then, otherwise]) => self.choose(b, node, [then.block(), otherwise.block()])?,
            ("1.while", [body]) => self.repeat(b, node, body.block())?,
            ("dist_op.shard_tensor" | "dist_op.reshard", _) => vec![annotated(b, node)?],
            _ => bail!(Invalid, "it does not belong here, or has the wrong number of regions"),
        };
        Ok(values.into_iter().map(Item::Tensor).collect())
    }

    /// Nothing says which dynamic dims are equal, so each is a symbol named after its argument and axis.
    fn argument(&mut self, b: &mut Emitter, name: &str, declared: &Defined) -> Result<Value> {
        let (element, mut dims) = (declared.element()?, Vec::new());
        for (axis, size) in declared.sizes()?.into_iter().enumerate() {
            let mut symbol = identifier(&format!("{name}_{axis}"));
            while size.is_none() && !self.symbols.insert(symbol.clone()) {
                symbol.push('_');
            }
            dims.push(size.map_or_else(|| Dim::symbol(&symbol), Dim::from));
        }
        ensure!(!self.declared.contains_key(name), Invalid, "the name `{name}` is taken");
        let value = b.input(name, Type::new(element, dims))?;
        self.declare(b, name, value, declared)
    }

    fn weight(&mut self, b: &mut Emitter, op: &Operation) -> Result<Value> {
        let name = op.weight_name().ok_or_else(|| error!(Syntax, "a weight has no name"))?;
        let Some(weight) = self.weights.remove(name) else {
            return self.declared.get(name).copied().ok_or_else(|| error!(Syntax, "it has no result"));
        };
        ensure!(!self.declared.contains_key(name), Invalid, "the name `{name}` is taken");
        let ty = weight.data.as_ref().map(|data| data.ty()).ok_or_else(|| error!(Internal, "a weight has no data"))?;
        let value = b.weight(name, ty, weight)?;
        self.declare(b, name, value, op.result()?)
    }

    fn declare(&mut self, b: &mut Emitter, name: &str, value: Value, declared: &Defined) -> Result<Value> {
        self.declared.insert(name.to_owned(), value);
        let pin = declared.layout().map(|attribute| layout(b, value, attribute)).transpose()?;
        b.function_mut().value_mut(value).set_layout(pin);
        Ok(value)
    }
}

/// The first `shard_tensor` of an argument or a weight says how it arrives. Anything else is a reshard.
fn annotated(b: &mut Emitter, node: &Node<'_>) -> Result<Value> {
    let attribute = node.op.result()?.layout().ok_or_else(|| error!(Invalid, "its result has no dist attribute"))?;
    let x = node.x()?;
    let pin = layout(b, x, attribute)?;
    let is_free = b.ty(x).dist().is_none() && b.function().params().iter().any(|param| param.value == x);
    let arrives_so = is_free && node.op.kind == "dist_op.shard_tensor" && pin.partial.is_empty();
    let value = if arrives_so { x } else { b.emit_one(&RESHARD, &[x], attrs![])? };
    b.function_mut().value_mut(value).set_layout(Some(pin));
    Ok(value)
}
