//! Builds functions. Every operation is checked and typed as it is added, so there is no untyped IR.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::function::expand;
use super::{
    Attrs, Block, Call, ElementType, Function, Op, OpDef, OpView, Origin, Output, Param, RegionTypes, Scalar,
    Semantics, Type, Value, ValueData, Values, Weight,
};
use crate::dist::Mesh;
use crate::shape::{Constraint, Dim, Facts, Shape};
use crate::{Name, Result, attrs, bail, did_you_mean, ensure, tensor};

/// A value, or a number that takes the element type of the operands beside it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operand {
    Value(Value),
    Number(Scalar),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<Scalar> for Operand {
    fn from(number: Scalar) -> Self {
        Self::Number(number)
    }
}

/// All that the result types of an operation without regions depend on.
type TypingKey = (&'static OpDef, SmallVec<[(ElementType, Shape); 2]>, Attrs);
type Types = SmallVec<[Arc<Type>; 2]>;

/// Builds a function. Each operation is checked and typed as it is added.
pub struct Builder {
    function: Function,
    /// The regions under construction, innermost last.
    open: Vec<Block>,
    origin: Origin,
    expands_composites: bool,
    /// Models repeat their layers, so most operations have been typed before.
    inferred: FxHashMap<TypingKey, Types>,
    types: FxHashSet<Arc<Type>>,
    fresh_symbols: usize,
    /// The symbols written in the function that this builder took up or copies, which a fresh one must not be.
    taken_symbols: FxHashSet<Name>,
}

impl Builder {
    /// How deep regions may nest.
    const MAX_DEPTH: usize = 64;

    /// Starts a function with this name.
    pub fn new(name: &str) -> Self {
        Self::resume(Function { name: name.to_owned(), ..Function::default() })
    }

    /// Appends to an existing function.
    pub(crate) fn resume(function: Function) -> Self {
        let origin = Origin { operation: "", value: "".into(), offset: None };
        Self {
            taken_symbols: written_symbols(&function),
            function,
            open: Vec::new(),
            origin,
            expands_composites: false,
            inferred: FxHashMap::default(),
            types: FxHashSet::default(),
            fresh_symbols: 0,
        }
    }

    pub(super) fn expanding(function: Function) -> Self {
        Self { expands_composites: true, ..Self::resume(function) }
    }

    /// Whether a composite is added as its insides from now on.
    pub(crate) fn expand_composites(&mut self, expands: bool) {
        self.expands_composites = expands;
    }

    /// What has been built so far, less any open region.
    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// For changes that need no checks, such as names, layouts and global types.
    pub(crate) fn function_mut(&mut self) -> &mut Function {
        &mut self.function
    }

    pub(crate) fn finish(self) -> Function {
        self.function
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        self.function.ty(value)
    }

    /// A value's dims.
    pub fn shape(&self, value: Value) -> Shape {
        self.ty(value).shape.clone()
    }

    /// How many dims a value has.
    pub fn rank(&self, value: Value) -> usize {
        self.ty(value).rank()
    }

    /// A value's element type.
    pub fn element(&self, value: Value) -> ElementType {
        self.ty(value).element
    }

    pub(crate) fn simplify(&self, dim: Dim) -> Dim {
        self.function.facts.simplify(dim)
    }

    /// Says what the next operations stand for. Their results borrow its value's name.
    pub(crate) fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Names a value, for the text, for plans and for messages.
    pub fn set_name(&mut self, value: Value, name: impl Into<Arc<str>>) {
        let data = self.function.value_mut(value);
        (data.name, data.derived) = (name.into(), false);
    }

    /// Declares a mesh by the name and size of each axis, major first.
    pub fn mesh(&mut self, name: &str, axes: &[(&str, i64)]) -> Result<Mesh> {
        self.add_mesh(Mesh::new(name, axes, self.function.meshes.len())?)
    }

    /// As [`Self::mesh`], on these ranks in row-major order. No other rank holds its values or computes them.
    pub fn mesh_on_ranks(&mut self, name: &str, axes: &[(&str, i64)], ranks: &[i64]) -> Result<Mesh> {
        self.add_mesh(Mesh::new(name, axes, self.function.meshes.len())?.on_ranks(ranks)?)
    }

    pub(crate) fn add_mesh(&mut self, mesh: Mesh) -> Result<Mesh> {
        let taken = self.function.meshes.iter().any(|other| other.name() == mesh.name());
        ensure!(!taken, Invalid, "there is already a mesh `{}`", mesh.name());
        ensure!(self.function.meshes.len() < Mesh::MAX_COUNT, Unsupported, "more than {} meshes", Mesh::MAX_COUNT);
        self.function.meshes.push(mesh);
        Ok(mesh)
    }

    /// Adds a fact. It simplifies what is built afterwards; [`Function::retyped`] applies it to the rest.
    pub(crate) fn assume(&mut self, constraint: Constraint) -> Result<()> {
        self.inferred.clear();
        Arc::make_mut(&mut self.function.facts).assume(constraint)
    }

    /// Keeps fresh symbols apart from those of a function whose operations are yet to be copied.
    pub(super) fn avoid_symbols_of(&mut self, source: &Function) {
        self.taken_symbols.extend(written_symbols(source));
    }

    /// A symbol for a size that depends on data, which the function does not use and this builder has not given before.
    pub(crate) fn fresh_symbol(&mut self) -> Dim {
        loop {
            let name = Name::new(&format!("N{}", self.fresh_symbols));
            self.fresh_symbols += 1;
            let mut dims = self.function.params.iter().flat_map(|param| &self.ty(param.value).shape);
            let is_taken = self.taken_symbols.contains(&name) || dims.any(|dim| dim.symbols().contains(&name));
            if !is_taken && self.function.facts.about(&[name]).next().is_none() {
                return Dim::symbol(name.as_str());
            }
        }
    }

    /// A type as this function keeps it: simplified by its facts, and within the limits.
    pub(crate) fn checked(&self, ty: &Type) -> Result<Type> {
        ensure!(ty.rank() <= Type::MAX_RANK, Unsupported, "{} dims; the limit is {}", ty.rank(), Type::MAX_RANK);
        let ty = ty.map_dims(|dim| self.simplify(dim));
        for dim in &ty.shape {
            ensure!(dim.is_valid(), Invalid, "a dim overflows, divides by zero or is too long an expression");
            ensure!(dim.as_constant().is_none_or(|size| size >= 0), Invalid, "a dim cannot be {dim}");
        }
        let mut known = ty.shape.iter().filter_map(|dim| dim.as_constant()).filter(|size| *size > 0);
        ensure!(known.try_fold(8i64, i64::checked_mul).is_some(), Unsupported, "{ty} has too many elements");
        Ok(ty)
    }

    /// The one copy of a type that values share.
    pub(crate) fn shared(&mut self, ty: Type) -> Arc<Type> {
        self.types.get(&ty).cloned().unwrap_or_else(|| {
            let ty = Arc::new(ty);
            self.types.insert(ty.clone());
            ty
        })
    }

    fn declared(&mut self, ty: &Type) -> Result<Value> {
        let ty = self.shared(self.checked(ty)?);
        Ok(self.fresh(ty, None))
    }

    fn fresh(&mut self, ty: Arc<Type>, literal: Option<Scalar>) -> Value {
        self.function.add_value(ValueData { ty, name: self.origin.value.clone(), derived: true, literal })
    }

    /// Adds an argument. [`Self::parse_type`] makes a type with a layout.
    pub fn argument(&mut self, name: &str, ty: Type) -> Result<Value> {
        let value = self.declared(&ty)?;
        self.set_name(value, name);
        self.function.params.push(Param { value, global: None, weight: None });
        Ok(value)
    }

    pub(crate) fn weight(&mut self, name: &str, ty: Type, weight: Weight) -> Result<Value> {
        let value = self.argument(name, ty)?;
        self.function.params.last_mut().expect("just added").weight = Some(weight);
        Ok(value)
    }

    /// Adds a weight: a named constant that plans and `grad` can refer to.
    pub fn weight_from(&mut self, name: &str, data: crate::interp::Tensor) -> Result<Value> {
        self.weight(name, data.ty(), Weight { data: Some(data), file: None })
    }

    /// Returns a value under a name.
    pub fn output(&mut self, name: &str, value: Value) -> Result<()> {
        let value = self.materialised(value)?;
        self.function.outputs.push(Output::new(name, value));
        Ok(())
    }

    /// A number of a given element type, for use as an operand.
    pub fn literal(&mut self, number: impl Into<Scalar>, element: ElementType) -> Result<Value> {
        let number = number.into().map_dims(|dim| self.simplify(dim)).fitted(element)?;
        ensure!(number.dim().is_none_or(Dim::is_valid), Invalid, "a number overflows or divides by zero");
        let ty = self.shared(Type::scalar(element));
        Ok(self.fresh(ty, Some(number)))
    }

    /// The value, or for a literal an operation that makes it: a literal cannot be returned or yielded.
    pub(crate) fn materialised(&mut self, value: Value) -> Result<Value> {
        match self.function.value(value).literal {
            Some(number) => {
                let attrs = attrs![shape = [0; 0], value = number, dtype = self.element(value)];
                self.apply(&tensor::FULL, &[], attrs)
            }
            None => Ok(value),
        }
    }

    /// Starts a region, and gives its parameters. Operations go into it until [`Self::end_region`].
    pub(crate) fn begin_region(&mut self, params: &[Type]) -> Result<Values> {
        ensure!(self.open.len() < Self::MAX_DEPTH, Unsupported, "regions nest more than {} deep", Self::MAX_DEPTH);
        let params: Values = params.iter().map(|ty| self.declared(ty)).collect::<Result<_>>()?;
        self.open.push(Block { params: params.clone(), ..Block::default() });
        Ok(params)
    }

    pub(crate) fn end_region(&mut self, results: &[Value]) -> Result<Block> {
        let results = results.iter().map(|&result| self.materialised(result)).collect::<Result<_>>()?;
        let Some(block) = self.open.pop() else { bail!(Internal, "no region is open") };
        Ok(Block { results, ..block })
    }

    /// Turns the bare numbers among an operation's operands into literals.
    pub(crate) fn resolve(&mut self, def: &OpDef, operands: &[Operand]) -> Result<Values> {
        let mut values = Values::new();
        for (position, operand) in operands.iter().enumerate() {
            values.push(match *operand {
                Operand::Value(value) => value,
                Operand::Number(number) => {
                    let others = operands.iter().map(|other| match other {
                        Operand::Value(value) => Some(self.element(*value)),
                        Operand::Number(_) => None,
                    });
                    self.literal(number, def.number_type(position, others))?
                }
            });
        }
        Ok(values)
    }

    /// Adds any registered operation with one result, by its name in the text format.
    pub fn op(&mut self, name: &str, operands: &[Operand], attrs: Attrs) -> Result<Value> {
        self.apply(super::lookup(name)?, operands, attrs)
    }

    /// As [`Self::op`], by the operation's definition.
    pub fn apply(&mut self, def: &'static OpDef, operands: &[Operand], attrs: Attrs) -> Result<Value> {
        let operands = self.resolve(def, operands)?;
        self.emit_one(def, &operands, attrs)
    }

    /// As [`Self::apply`], for operands that are all values.
    pub fn emit_one(&mut self, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Result<Value> {
        match self.emit(def, operands, attrs)?[..] {
            [result] => Ok(result),
            ref results => bail!(Invalid, "`{}` has {} results here, not one", def.name, results.len()),
        }
    }

    /// Adds an operation without regions.
    pub fn emit(&mut self, def: &'static OpDef, operands: &[Value], attrs: Attrs) -> Result<Values> {
        self.emit_with(def, operands, attrs, Vec::new(), &[])
    }

    /// Adds any operation. Results have no layout; `declared` serves operations that cannot infer their types.
    pub(crate) fn emit_with(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        mut attrs: Attrs,
        regions: Vec<Block>,
        declared: &[Type],
    ) -> Result<Values> {
        if !self.function.facts.is_empty() {
            attrs = attrs.map_dims(|dim| self.simplify(dim));
        }
        check_form(def, operands.len(), &attrs, regions.len())?;
        if let (Semantics::Composite(decompose), true) = (def.semantics, self.expands_composites) {
            return decompose(self, &Call { operands, attrs: &attrs });
        }
        let types = self.infer(def, operands, &attrs, &regions, declared)?;
        let results: Values = types.into_iter().map(|ty| self.fresh(ty, None)).collect();
        let mut origin = self.origin.clone();
        if origin.operation.is_empty() {
            origin.operation = def.name;
        }
        self.push(Op { def, operands: operands.into(), results: results.clone(), attrs, regions, origin });
        Ok(results)
    }

    /// Appends an operation as it is, with no checks. Its values must be this function's.
    pub(crate) fn push(&mut self, op: Op) {
        self.open_ops().push(op);
    }

    /// The operations of the innermost open region, or else of the function.
    pub(crate) fn open_ops(&mut self) -> &mut Vec<Op> {
        self.open.last_mut().map_or(&mut self.function.ops, |block| &mut block.ops)
    }

    fn infer(
        &mut self,
        def: &'static OpDef,
        operands: &[Value],
        attrs: &Attrs,
        regions: &[Block],
        declared: &[Type],
    ) -> Result<Types> {
        let types: SmallVec<[&Type; 4]> = operands.iter().map(|&operand| self.function.ty(operand)).collect();
        let facts = &self.function.facts;
        if let Semantics::Opaque { infer, .. } = def.semantics {
            let types_of = |values: &Values| values.iter().map(|&value| self.ty(value).clone()).collect();
            let of_region =
                |region: &Block| RegionTypes { params: types_of(&region.params), results: types_of(&region.results) };
            let regions: Vec<_> = regions.iter().map(of_region).collect();
            let results = infer(&OpView { operands: &types, attrs, facts, regions: &regions, declared })?;
            drop(types);
            return results.iter().map(|ty| Ok(self.shared(self.checked(&ty.with_dist(None))?))).collect();
        }
        let key = (def, types.iter().map(|ty| (ty.element, ty.shape.clone())).collect(), attrs.clone());
        if let Some(known) = self.inferred.get(&key) {
            return Ok(known.clone());
        }
        let mut valid = true;
        attrs.for_each_dim(|dim| valid &= dim.is_valid());
        ensure!(valid, Invalid, "an attribute overflows, divides by zero or is too long an expression");
        let results: Types = match def.describe(&types, attrs, facts)? {
            Some(description) => {
                let result = self.checked(&description.ty)?;
                refuse_impossible(description.conditions.requires, &types, facts)?;
                [Arc::new(result)][..].into()
            }
            None => {
                let operands = operands.iter().map(|&operand| self.function.value(operand));
                let insides = expand(def, operands, attrs, facts, &self.origin)?;
                insides.outputs.iter().map(|output| insides.value(output.value).ty.clone()).collect()
            }
        };
        drop(types);
        self.inferred.insert(key, results.clone());
        Ok(results)
    }
}

/// The symbols in a function's attributes and numbers, whether an operation binds them or the caller does.
fn written_symbols(function: &Function) -> FxHashSet<Name> {
    let mut symbols = FxHashSet::default();
    let mut note = |dim: Dim| symbols.extend(dim.symbols());
    function.walk(|op| op.attrs.for_each_dim(&mut note));
    function.values.iter().filter_map(|data| data.literal?.dim()).for_each(note);
    symbols
}

/// An error, which names the operands' types, if the facts rule out what an operation needs of them.
fn refuse_impossible(needs: Vec<Constraint>, operands: &[&Type], facts: &Facts) -> Result<()> {
    let Some(need) = needs.into_iter().find(|need| facts.decide(need) == Some(false)) else { return Ok(()) };
    let types: Vec<String> = operands.iter().map(|ty| ty.with_dist(None).to_string()).collect();
    let asker = if types.is_empty() { "it".to_owned() } else { types.join(" with ") };
    facts.refuse_contradiction(&need.asked_by(asker))
}

fn check_form(def: &OpDef, operands: usize, attrs: &Attrs, regions: usize) -> Result<()> {
    let (name, least) = (def.name, def.arity.start());
    if !def.arity.contains(&operands) {
        let or_more = match *def.arity.end() {
            usize::MAX => " or more".to_owned(),
            most if most > *least => format!(" to {most}"),
            _ => String::new(),
        };
        bail!(Invalid, "`{name}` takes {least}{or_more} operands, not {operands}");
    }
    ensure!(regions == def.regions, Invalid, "`{name}` takes {} regions, not {regions}", def.regions);
    if let Some((key, _)) = attrs.iter().find(|(key, _)| !def.attrs.contains(key)) {
        bail!(Invalid, "`{name}` has no attribute `{key}`{}", did_you_mean(key, def.attrs.iter().copied()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Rewriter;

    #[test]
    fn a_fresh_symbol_is_none_that_the_program_uses() {
        let text = "func f(%x: f32[N0]) {
            %a = full(shape = [N1]) %b = mul(%a, N2) %c = nonzero(%x, defines = [N3]) return %b, %c
        }";
        let function = crate::text::parse(text, "f.ir").unwrap();
        assert_eq!(Rewriter::new(&function).unwrap().builder.fresh_symbol(), Dim::symbol("N4"));
        assert_eq!(Builder::resume(function).fresh_symbol(), Dim::symbol("N4"));
    }
}
