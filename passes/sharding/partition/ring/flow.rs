//! Who makes and who reads each value of a function, and which values are computed alike.

use std::cell::OnceCell;

use irc_dialects::internal::*;
use irc_dialects::ir::{Description, ElementType, Function, Op, OpDef, Scalar, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// Equal for values that the same operations compute from the same values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ValueNumber {
    Literal(Scalar, ElementType),
    /// The first such value.
    Value(Value),
}

/// Operations go by their positions in the function.
pub struct Flow<'a> {
    pub function: &'a Function,
    producers: Vec<Option<usize>>,
    readers: Vec<SmallVec<[usize; 2]>>,
    returned: FxHashSet<Value>,
    repeats: OnceCell<FxHashMap<Value, Value>>,
}

impl<'a> Flow<'a> {
    pub fn new(function: &'a Function) -> Self {
        let count = function.values().len();
        let (mut producers, mut readers) = (vec![None; count], vec![SmallVec::new(); count]);
        for (at, op) in function.ops.iter().enumerate() {
            op.results.iter().for_each(|result| producers[result.index()] = Some(at));
            op.for_each_use(|value| readers[value.index()].push(at));
        }
        let returned = function.outputs().iter().map(|output| output.value).collect();
        Self { function, producers, readers, returned, repeats: OnceCell::new() }
    }

    pub fn op(&self, at: usize) -> &'a Op {
        &self.function.ops[at]
    }

    pub fn producer(&self, value: Value) -> Option<usize> {
        self.producers[value.index()]
    }

    /// The operands of the operation that makes a value, if it is of this kind.
    pub fn made_by(&self, value: Value, def: &OpDef) -> Option<&'a [Value]> {
        Some(self.op(self.producer(value)?)).filter(|op| op.def == def).map(|op| &op.operands[..])
    }

    pub fn readers(&self, value: Value) -> &[usize] {
        &self.readers[value.index()]
    }

    pub fn is_returned(&self, value: Value) -> bool {
        self.returned.contains(&value)
    }

    /// None but for irc's own primitives, whose bodies do not depend on where along a dim they stand.
    pub fn describe(&self, at: usize) -> Option<Description> {
        self.function.describe(self.op(at)).ok()?.filter(|_| self.op(at).def.is_built_in())
    }

    pub fn number(&self, value: Value) -> ValueNumber {
        self.number_among(self.repeats.get_or_init(|| self.find_repeats()), value)
    }

    pub fn are_alike(&self, a: Value, b: Value) -> bool {
        self.number(a) == self.number(b)
    }

    fn number_among(&self, repeats: &FxHashMap<Value, Value>, value: Value) -> ValueNumber {
        let data = self.function.value(value);
        let first = repeats.get(&value).copied().unwrap_or(value);
        data.literal.map_or(ValueNumber::Value(first), |number| ValueNumber::Literal(number, data.ty.element))
    }

    /// For each result that an earlier operation has too, the earlier one.
    fn find_repeats(&self) -> FxHashMap<Value, Value> {
        let (mut repeats, mut firsts) = (FxHashMap::default(), FxHashMap::default());
        for op in self.function.ops.iter().filter(|op| op.def.is_primitive()) {
            let operands: Vec<ValueNumber> =
                op.operands.iter().map(|&each| self.number_among(&repeats, each)).collect();
            let first = *firsts.entry((op.def, operands, &op.attrs)).or_insert(op.result());
            repeats.extend((first != op.result()).then_some((op.result(), first)));
        }
        repeats
    }
}
