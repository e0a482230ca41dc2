//! A program: one function of operations in SSA form, with nested regions.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Attrs, Builder, Call, Choices, Description, OpDef, Output, Scalar, Semantics, Type, Unkept};
use crate::dist::{Layout, Mesh, Pipeline};
use crate::interp::Tensor;
use crate::shape::{Constraint, Dim, Facts};
use crate::{Error, Name, Quoted, Result, bail};

/// A value of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(super) u32);

/// A short list of values.
pub type Values = SmallVec<[Value; 4]>;

impl Value {
    /// The value's position in [`Function::values`], for side tables.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct ValueData {
    /// Shared, since a model has millions of values but few types.
    pub ty: Arc<Type>,
    /// Not unique: the printer tells equal names apart.
    pub name: Arc<str>,
    /// Whether the name is borrowed from the value that this one helps to compute.
    pub derived: bool,
    /// A number written in place of an operand. No operation defines it, and every region sees it.
    pub literal: Option<Scalar>,
}

impl ValueData {
    pub fn set_layout(&mut self, layout: Option<Arc<Layout>>) {
        self.ty = self.ty.with_dist(layout).into();
    }

    /// The number that it is, if it is a literal that depends on no size.
    pub fn number(&self) -> Option<f64> {
        self.literal?.as_f64()
    }

    /// The sizes in its type, and in the number that it may be.
    pub fn dims(&self) -> impl Iterator<Item = Dim> {
        self.ty.dims().chain(self.literal.and_then(Scalar::dim))
    }
}

/// The operation of the user's program that an operation stands for.
#[derive(Clone, Debug)]
pub struct Origin {
    pub operation: &'static str,
    pub value: Arc<str>,
    /// Its byte offset in the source text.
    pub offset: Option<usize>,
}

impl Origin {
    /// Names this operation in an error and points at it.
    pub fn blame(&self, error: Error) -> Error {
        error.context(self).at(self.offset)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.value {
            "" => f.write_str(self.operation),
            value => write!(f, "{} %{}", self.operation, Quoted(value)),
        }
    }
}

/// One operation in a function.
#[derive(Clone, Debug)]
pub struct Op {
    /// What it computes.
    pub def: &'static OpDef,
    /// The values that it reads.
    pub operands: Values,
    /// The values that it defines.
    pub results: Values,
    /// Its attributes, as they were written.
    pub attrs: Attrs,
    pub(crate) regions: Vec<Block>,
    pub(crate) origin: Origin,
}

/// A region. Its operations see the values of the blocks around it.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Values,
    pub ops: Vec<Op>,
    pub results: Values,
}

/// A named constant. Its data are always the global tensor.
#[derive(Clone, Debug)]
pub struct Weight {
    /// None only between parsing a text and mapping its files.
    pub data: Option<Tensor>,
    /// The file and byte offset where the raw little-endian data lie. Without it, the text lists the elements.
    pub file: Option<(Arc<str>, u64)>,
}

/// An argument or a weight.
#[derive(Clone, Debug)]
pub struct Param {
    pub value: Value,
    /// After `partition`, the global type and layout of which the value is one rank's part.
    pub global: Option<Type>,
    pub weight: Option<Weight>,
}

/// A program as a pass sees it.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The function's name.
    pub name: String,
    pub(crate) meshes: Vec<Mesh>,
    pub(crate) params: Vec<Param>,
    pub(crate) facts: Arc<Facts>,
    /// The operations, in order of execution.
    pub ops: Vec<Op>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) values: Vec<ValueData>,
    pub(crate) choices: Choices,
    pub(crate) unkept: Unkept,
    pub(crate) pipeline: Option<Arc<Pipeline>>,
}

/// Calls `visit` on each operation and then on those in its regions.
fn walk<'a>(ops: &'a [Op], visit: &mut impl FnMut(&'a Op)) {
    for op in ops {
        visit(op);
        op.regions.iter().for_each(|region| walk(&region.ops, visit));
    }
}

impl Block {
    /// Calls `visit` on every operation, those in regions too.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Op)) {
        walk(&self.ops, &mut visit);
    }
}

impl Op {
    /// An operation as given, with no checks.
    pub(crate) fn new(
        def: &'static OpDef,
        operands: Values,
        results: Values,
        attrs: Attrs,
        regions: Vec<Block>,
        origin: Origin,
    ) -> Self {
        Self { def, operands, results, attrs, regions, origin }
    }

    /// The first result.
    pub fn result(&self) -> Value {
        self.results[0]
    }

    /// Calls `visit` on every value that the operation or its regions read, whoever defines it.
    pub(crate) fn for_each_use(&self, mut visit: impl FnMut(Value)) {
        walk(std::slice::from_ref(self), &mut |op| {
            let yielded = op.regions.iter().flat_map(|region| &region.results);
            op.operands.iter().chain(yielded).copied().for_each(&mut visit);
        });
    }

    /// As [`Self::for_each_use`], where `change` may put another value in each place.
    pub(crate) fn for_each_use_mut(&mut self, change: &impl Fn(&mut Value)) {
        self.operands.iter_mut().for_each(change);
        for region in &mut self.regions {
            region.ops.iter_mut().for_each(|inner| inner.for_each_use_mut(change));
            region.results.iter_mut().for_each(change);
        }
    }

    /// The symbols that this operation binds from the data it produces.
    pub(crate) fn defined_symbols(&self) -> SmallVec<[Name; 4]> {
        let listed = self.attrs.get("defines").and_then(|_| self.attrs.dims("defines").ok());
        listed.into_iter().flatten().filter_map(|dim| dim.as_symbol()).collect()
    }
}

impl Function {
    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].ty
    }

    pub(crate) fn value(&self, value: Value) -> &ValueData {
        &self.values[value.index()]
    }

    pub(crate) fn value_mut(&mut self, value: Value) -> &mut ValueData {
        &mut self.values[value.index()]
    }

    pub(crate) fn add_value(&mut self, data: ValueData) -> Value {
        self.values.push(data);
        Value(self.values.len() as u32 - 1)
    }

    /// Every value, defined or not, in the order of [`Value::index`].
    pub(crate) fn all_values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// A copy of all but the operations.
    #[must_use]
    pub(crate) fn without_operations(&self) -> Self {
        Self {
            name: self.name.clone(),
            meshes: self.meshes.clone(),
            params: self.params.clone(),
            facts: self.facts.clone(),
            ops: Vec::new(),
            outputs: self.outputs.clone(),
            values: self.values.clone(),
            choices: self.choices.clone(),
            unkept: self.unkept.clone(),
            pipeline: self.pipeline.clone(),
        }
    }

    /// The parameters that a caller supplies, which weights are not.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| param.weight.is_none())
    }

    /// A parameter's type as callers see it.
    pub(crate) fn global_type<'a>(&'a self, param: &'a Param) -> &'a Type {
        param.global.as_ref().unwrap_or_else(|| self.ty(param.value))
    }

    /// A result's type as callers see it.
    pub(crate) fn output_type<'a>(&'a self, output: &'a Output) -> &'a Type {
        output.global.as_ref().unwrap_or_else(|| self.ty(output.value))
    }

    /// Whether this is the program of one rank, with local shapes.
    pub(crate) fn is_partitioned(&self) -> bool {
        self.outputs.iter().any(|output| output.global.is_some() && self.ty(output.value).dist.is_none())
    }

    /// Whether this is a partitioned program in tasks, of which each rank runs only some.
    pub(crate) fn is_staged(&self) -> bool {
        self.ops.first().is_some_and(|first| first.def == &crate::dist::TASK)
    }

    /// Calls `visit` on every operation, those in regions too.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Op)) {
        walk(&self.ops, &mut visit);
    }

    /// The parameters, and then the results and the regions' parameters of each operation.
    pub(crate) fn defined_values(&self) -> Vec<Value> {
        let mut values: Vec<Value> = self.params.iter().map(|param| param.value).collect();
        self.walk(|op| values.extend(op.results.iter().chain(op.regions.iter().flat_map(|region| &region.params))));
        values
    }

    pub(crate) fn operand_types(&self, op: &Op) -> SmallVec<[&Type; 4]> {
        op.operands.iter().map(|&operand| self.ty(operand)).collect()
    }

    /// Calls `visit` on the sizes in all types, attributes, numbers and facts, on many more than once.
    pub(crate) fn for_each_dim(&self, mut visit: impl FnMut(Dim)) {
        self.values.iter().flat_map(|data| data.dims()).for_each(&mut visit);
        let globals =
            self.params.iter().map(|param| &param.global).chain(self.outputs.iter().map(|output| &output.global));
        globals.flatten().flat_map(|ty| ty.dims()).for_each(&mut visit);
        self.facts.constraints().flat_map(|fact| [fact.left, fact.right]).for_each(&mut visit);
        self.walk(|op| op.attrs.for_each_dim(&mut visit));
    }

    /// Calls `visit` on the sizes in an operation's attributes, numbers and types.
    pub(crate) fn for_each_dim_of(&self, op: &Op, mut visit: impl FnMut(Dim)) {
        op.attrs.for_each_dim(&mut visit);
        op.operands.iter().chain(&op.results).flat_map(|&value| self.value(value).dims()).for_each(visit);
    }

    /// The symbols in an operation's attributes, numbers and types, some more than once.
    pub(crate) fn symbols_used_by(&self, op: &Op) -> Vec<Name> {
        let mut symbols = Vec::new();
        self.for_each_dim_of(op, |dim| symbols.extend(dim.symbols()));
        symbols
    }

    /// The description of a primitive; None for other operations. This is not cheap: keep what you need again.
    pub fn describe(&self, op: &Op) -> Result<Option<Description>> {
        op.def.describe(&self.operand_types(op), &op.attrs, &self.facts).map_err(|error| op.origin.blame(error))
    }

    /// A composite's insides, all primitive or opaque, as a function of its operands. Literals stay literals.
    pub(crate) fn expand(&self, op: &Op) -> Result<Self> {
        let operands = op.operands.iter().map(|&operand| self.value(operand));
        expand(op.def, operands, &op.attrs, &self.facts, &op.origin)
    }

    /// What an operation needs of the sizes and the facts do not prove. Regions are not looked into.
    pub(crate) fn requirements(&self, op: &Op) -> Result<Vec<Constraint>> {
        let mut open = Vec::new();
        if op.def.is_composite() {
            let insides = self.expand(op)?;
            for inner in &insides.ops {
                open.extend(insides.requirements(inner)?);
            }
        } else if let Some(description) = self.describe(op)? {
            let undecided =
                description.conditions.requires.into_iter().filter(|need| self.facts.decide(need) != Some(true));
            open.extend(undecided.map(|need| need.asked_by(op.origin.to_string())));
        }
        Ok(open)
    }
}

pub(super) fn expand<'a>(
    def: &OpDef,
    operands: impl Iterator<Item = &'a ValueData>,
    attrs: &Attrs,
    facts: &Arc<Facts>,
    origin: &Origin,
) -> Result<Function> {
    let Semantics::Composite(decompose) = def.semantics else { bail!(Internal, "`{}` is not a composite", def.name) };
    let mut builder = Builder::expanding(Function { facts: facts.clone(), ..Function::default() });
    builder.set_origin(origin.clone());
    let mut inputs = Values::new();
    for operand in operands {
        let param = builder.argument(&operand.name, operand.ty.with_dist(None))?;
        inputs.push(operand.literal.map_or(Ok(param), |number| builder.literal(number, operand.ty.element))?);
    }
    for result in decompose(&mut builder, &Call { operands: &inputs, attrs })? {
        builder.output(&origin.value, result)?;
    }
    Ok(builder.finish())
}
