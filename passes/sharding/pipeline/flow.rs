//! A partitioned program as a graph of its outermost operations.

use indexmap::IndexSet;
use irc_dialects::Name;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Function, Op, Type, Value, ValueData};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

pub type ValueList = SmallVec<[Value; 4]>;

/// A symbol that an operation finds in its data. The value tells other tasks of it, and counts as that operation's.
#[derive(Clone, Copy)]
pub struct Size {
    pub symbol: Name,
    pub value: Value,
    pub op: usize,
}

pub fn add_size_values(function: &mut Function) -> Vec<Size> {
    let defined =
        function.ops.iter().enumerate().flat_map(|(at, op)| op.defined_symbols().into_iter().map(move |it| (it, at)));
    let defined: Vec<(Name, usize)> = defined.collect();
    let with_value = |(symbol, op): (Name, usize)| {
        let (ty, name) = (Type::scalar(ElementType::I64).into(), format!("size.{symbol}").into());
        Size { symbol, value: function.add_value(ValueData { ty, name, derived: false, literal: None }), op }
    };
    defined.into_iter().map(with_value).collect()
}

/// Operations go by their positions.
pub struct Flow<'a> {
    pub function: &'a Function,
    pub sizes: &'a [Size],
    /// By value.
    producers: Vec<Option<usize>>,
    /// What each reads, in its regions and its sizes too. Literals are left out.
    pub uses: Vec<ValueList>,
    /// Whether each is copied into every task that needs it, and so runs in no place of its own.
    pub is_copied: Vec<bool>,
    /// What each reads, where a copied operation stands for what that reads.
    pub sources: Vec<ValueList>,
    /// For each, the operations among whose sources a result of it is. None of them is copied.
    pub readers: Vec<Vec<usize>>,
}

impl<'a> Flow<'a> {
    pub fn new(function: &'a Function, sizes: &'a [Size]) -> Self {
        let (mut producers, mut is_outer) = (vec![None; function.values().len()], vec![false; function.values().len()]);
        function.params().iter().for_each(|param| is_outer[param.value.index()] = true);
        sizes.iter().for_each(|size| producers[size.value.index()] = Some(size.op));
        let mut uses = Vec::with_capacity(function.ops.len());
        for (at, op) in function.ops.iter().enumerate() {
            let mut used: IndexSet<Value, FxBuildHasher> = IndexSet::default();
            op.for_each_use(|value| used.extend(is_outer[value.index()].then_some(value)));
            if !sizes.is_empty() {
                let mut symbols = function.symbols_used_by(op);
                op.regions().iter().for_each(|region| region.walk(|op| symbols.extend(function.symbols_used_by(op))));
                used.extend(
                    sizes.iter().filter(|size| size.op < at && symbols.contains(&size.symbol)).map(|it| it.value),
                );
            }
            uses.push(used.into_iter().collect());
            for result in &op.results {
                (producers[result.index()], is_outer[result.index()]) = (Some(at), true);
            }
        }
        Self { function, sizes, producers, uses, is_copied: Vec::new(), sources: Vec::new(), readers: Vec::new() }
    }

    /// Says which operations are copied, and works out the `sources` and `readers` from that. One that defines a symbol
    /// or a result of the function never is.
    pub fn mark_copied(&mut self, mut is_copied: Vec<bool>) {
        let returned = self.function.outputs().iter().filter_map(|output| self.producer(output.value));
        returned.chain(self.sizes.iter().map(|size| size.op)).for_each(|op| is_copied[op] = false);
        self.readers = vec![Vec::new(); self.len()];
        for op in 0..self.len() {
            let mut sources: IndexSet<Value, FxBuildHasher> = IndexSet::default();
            for &value in &self.uses[op] {
                match self.producer(value).filter(|&producer| is_copied[producer]) {
                    Some(copied) => sources.extend(self.sources[copied].iter().copied()),
                    None => _ = sources.insert(value),
                }
            }
            for source in sources.iter().filter(|_| !is_copied[op]) {
                self.producers[source.index()].into_iter().for_each(|producer| self.readers[producer].push(op));
            }
            self.sources.push(sources.into_iter().collect());
        }
        self.is_copied = is_copied;
    }

    pub fn len(&self) -> usize {
        self.function.ops.len()
    }

    pub fn op(&self, op: usize) -> &'a Op {
        &self.function.ops[op]
    }

    pub fn producer(&self, value: Value) -> Option<usize> {
        self.producers[value.index()]
    }

    /// The operations that have a place of their own.
    pub fn placed(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.len()).filter(|&op| !self.is_copied[op])
    }

    /// The producers of an operation's sources.
    pub fn suppliers(&self, op: usize) -> impl Iterator<Item = usize> {
        self.sources[op].iter().filter_map(|&source| self.producer(source))
    }

    /// For each operation, whether it is one of some, or one of those depends on it.
    pub fn ancestry(&self, of: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut is_needed = vec![false; self.len()];
        of.into_iter().for_each(|op| is_needed[op] = true);
        for op in (0..self.len()).rev() {
            if is_needed[op] {
                self.uses[op].iter().filter_map(|&value| self.producer(value)).for_each(|it| is_needed[it] = true);
            }
        }
        is_needed
    }
}
