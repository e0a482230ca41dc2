//! The regions of reductions, scatters and sorts: functions of scalars, which irc applies to whole tensors.
//!
//! A body is read once, into a block that is then set aside. Its formulas show whether irc has an operation for it.

use irc_dialects::internal::*;
use irc_dialects::ir::{Block, ElementType, Op, Reducer, Scalar, Type, Value, Values};
use irc_dialects::{Result, ensure, tensor};
use rustc_hash::FxHashMap;

use super::node::Node;
use super::operators::callee_of;
use crate::import::emitter::Emitter;

/// No formula that is looked for is longer.
const LONGEST_FORMULA: usize = 1024;

pub struct Body {
    block: Block,
}

impl Body {
    /// A region of the operation, or the function that it names instead.
    pub fn read(b: &mut Emitter, n: &mut Node<'_, '_>, position: usize) -> Result<Self> {
        let (op, module) = (n.op, n.reader.module);
        let called = callee_of(op).and_then(|name| module.functions.get(name)?.body.as_ref());
        let region = called.map_or_else(|| n.region(position), Ok)?;
        let params = region.params.iter().flat_map(|&param| module.value(param).ty.tensors());
        let elements: Vec<ElementType> = params.map(|ty| ty.element).collect();
        Self::trace(b, &elements, |b, params| n.reader.region(b, region, params))
    }

    pub fn trace(
        b: &mut Emitter,
        elements: &[ElementType],
        build: impl FnOnce(&mut Emitter, &[Value]) -> Result<Values>,
    ) -> Result<Self> {
        let block = b.region(&elements.iter().copied().map(Type::scalar).collect::<Vec<_>>(), build)?;
        ensure!(block.results.iter().all(|&result| b.rank(result) == 0), Invalid, "its region must give scalars");
        Ok(Self { block })
    }

    pub fn results(&self) -> &[Value] {
        &self.block.results
    }

    pub fn check_arity(&self, params: usize, results: usize) -> Result<()> {
        let fits = (self.block.params.len(), self.block.results.len()) == (params, results);
        ensure!(fits, Invalid, "its region must take {params} values and give {results}");
        Ok(())
    }

    /// The values in the element types of the first parameters, which may be wider.
    pub fn promoted(&self, b: &mut Emitter, values: &[Value]) -> Result<Values> {
        values.iter().zip(&self.block.params).map(|(&x, &param)| b.cast_like(x, param)).collect()
    }

    pub fn producer(&self, x: Value) -> Option<&Op> {
        self.block.ops.iter().find(|op| op.results.contains(&x))
    }

    /// The results for each element of tensors that broadcast together. A result may lack dims that it does not vary in.
    pub fn apply(&self, b: &mut Emitter, arguments: &[Value]) -> Result<Values> {
        self.evaluate(b, arguments, &self.block.results)
    }

    /// As [`Self::apply`], for any values of the block.
    pub fn evaluate(&self, b: &mut Emitter, arguments: &[Value], wanted: &[Value]) -> Result<Values> {
        let mut copies: FxHashMap<_, _> = self.block.params.iter().copied().zip(arguments.iter().copied()).collect();
        for op in &self.block.ops {
            let operands: Values = op.operands.iter().map(|x| *copies.get(x).unwrap_or(x)).collect();
            let keeps_shapes = operands.iter().zip(&op.operands).all(|(&new, &old)| b.shape(new) == b.shape(old));
            let is_elementwise = tensor::is_elementwise(op.def) || *op.def == tensor::extra::BITCAST;
            let is_scalar = op.results.iter().all(|&result| b.rank(result) == 0);
            let applies = op.regions().is_empty() && (keeps_shapes || (is_elementwise && is_scalar));
            ensure!(applies, Unsupported, "its region has {}, which is not elementwise", op.origin().operation);
            copies.extend(op.results.iter().copied().zip(b.emit(op.def, &operands, op.attrs.clone())?));
        }
        Ok(wanted.iter().map(|x| *copies.get(x).unwrap_or(x)).collect())
    }

    /// How each of these values is computed, as in `add(a0,mul(b0,2))`, where `name` spells the parameters.
    pub fn formulas(&self, b: &mut Emitter, wanted: &[Value], name: impl Fn(usize) -> String) -> Vec<Option<String>> {
        let mut known: FxHashMap<Value, String> =
            self.block.params.iter().enumerate().map(|(at, &param)| (param, name(at))).collect();
        let formula = |b: &mut Emitter, known: &FxHashMap<Value, String>, x: Value| {
            let constant = b.tensor(x).filter(|number| number.count() == 1);
            constant.map(|number| format!("{number:?}")).or_else(|| known.get(&x).cloned())
        };
        for op in self.block.ops.iter().filter(|op| op.regions().is_empty()) {
            let operands: Option<Vec<String>> = op.operands.iter().map(|&x| formula(b, &known, x)).collect();
            let attrs = op.attrs.iter().map(|(key, value)| format!("{key}={value}"));
            let parts = operands.map(|operands| operands.into_iter().chain(attrs).collect::<Vec<_>>().join(","));
            let whole = parts.map(|parts| format!("{}({parts})", op.def.name));
            known.extend(whole.filter(|text| text.len() <= LONGEST_FORMULA).map(|text| (op.result(), text)));
        }
        wanted.iter().map(|&x| formula(b, &known, x)).collect()
    }

    /// The formulas of the results of a body that takes `a0, a1, ...` and then `b0, b1, ...`.
    pub fn combinations(&self, b: &mut Emitter) -> Vec<String> {
        let count = self.block.results.len().max(1);
        let name = |at: usize| format!("{}{}", if at < count { 'a' } else { 'b' }, at % count);
        self.formulas(b, &self.block.results, name).into_iter().map(Option::unwrap_or_default).collect()
    }

    /// The reducer of each result, if each only combines its own two parameters by one.
    pub fn reducers(&self, b: &mut Emitter) -> Option<Vec<Reducer>> {
        let formulas = self.combinations(b);
        let reducer = |(at, formula): (usize, &String)| {
            let own = [format!("(a{at},b{at})"), format!("(b{at},a{at})")];
            let is_bool = b.element(self.block.results[at]) == ElementType::Bool;
            match own.iter().find_map(|operands| formula.strip_suffix(operands))? {
                "add" => Some(Reducer::Sum),
                "mul" => Some(Reducer::Prod),
                "maximum" => Some(Reducer::Max),
                "minimum" => Some(Reducer::Min),
                "or" if is_bool => Some(Reducer::Max),
                "and" if is_bool => Some(Reducer::Min),
                _ => None,
            }
        };
        formulas.iter().enumerate().map(reducer).collect()
    }
}

/// Whether a number is known, and changes nothing under a reducer.
pub fn is_identity(number: Option<Scalar>, reducer: Reducer, element: ElementType) -> bool {
    match (number, reducer.identity(element)) {
        (Some(Scalar::Int(number)), Scalar::Int(identity)) => number == identity,
        (number, identity) => element.is_float() && number.and_then(Scalar::as_f64) == identity.as_f64(),
    }
}
