//! A builder that follows the contents of small tensors, so that shape computations fold away at import.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Block, Builder, ElementType, Function, Op, Origin, Scalar, Type, Value, Values, Weight};
use irc_dialects::shape::{Atom, Constraint, Dim, Facts, Relation};
use irc_dialects::{Result, attrs, ensure, error, tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::contents::{self, Contents};
use super::tidy;

/// The most elements that are listed in a `constant`.
const MAX_LISTED: usize = 16;

/// The arguments that a value is computed from, as the bits that [`Emitter::mark_source`] gave them.
pub type Sources = u64;
/// The bit of everything unmarked.
pub const UNMARKED: Sources = 1 << 63;

pub struct Emitter {
    builder: Builder,
    contents: FxHashMap<Value, Contents>,
    sources: FxHashMap<Value, Sources>,
    /// The weights, and the floats that are computed from them.
    trained: FxHashSet<Value>,
    /// What computes each tensor of integers.
    producers: FxHashMap<Value, Op>,
    /// Sizes that have been divided and may be negative.
    dividends: IndexSet<Dim>,
    /// The operations that define earlier values than this have been looked at.
    settled: usize,
    /// How often each parameter name has been asked for.
    names: FxHashMap<String, usize>,
    /// How many regions are open.
    depth: usize,
}

impl Deref for Emitter {
    type Target = Builder;
    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

impl Emitter {
    pub fn new(name: &str) -> Self {
        let (contents, sources, trained, producers, dividends, names) = Default::default();
        Self {
            builder: Builder::new(name),
            contents,
            sources,
            trained,
            producers,
            dividends,
            settled: 0,
            names,
            depth: 0,
        }
    }

    /// The function, without what nothing reads and with single numbers written in place.
    pub fn finish(mut self) -> Result<Function> {
        self.settle();
        tidy::run(self.builder.finish())
    }

    pub fn facts(&self) -> &Facts {
        &self.function().facts
    }

    /// The size of one dim of a value. The axis must be in range.
    pub fn size(&self, value: Value, axis: usize) -> Dim {
        self.simplify(self.ty(value).shape[axis])
    }

    fn unique(&mut self, name: &str) -> String {
        let mut candidate = name.to_owned();
        while let Some(count) = self.names.get_mut(&candidate) {
            *count += 1;
            candidate = format!("{candidate}.{count}");
        }
        self.names.insert(candidate.clone(), 0);
        candidate
    }

    pub fn input(&mut self, name: &str, ty: Type) -> Result<Value> {
        let name = self.unique(name);
        self.argument(&name, ty)
    }

    /// A stored tensor that may have been trained: a weight, unless it is a scalar or a few integers.
    pub fn stored(&mut self, name: &str, weight: Weight) -> Result<Value> {
        self.data(name, weight, true)
    }

    /// As [`Self::stored`], for a tensor that is part of the program: a few floats are a `constant` too.
    pub fn fixed(&mut self, name: &str, weight: Weight) -> Result<Value> {
        self.data(name, weight, false)
    }

    fn data(&mut self, name: &str, weight: Weight, is_trained: bool) -> Result<Value> {
        let data = weight.data.clone().ok_or_else(|| error!(Internal, "a weight has no data"))?;
        let (ty, contents) = (data.ty(), Contents::Constant(data));
        let is_followed = contents::followed_sizes(&ty).is_some();
        let value = match is_followed.then(|| listed(&ty, &contents, is_trained)).flatten() {
            Some(values) => self.constant(&ty.shape, &values, ty.element)?,
            None => {
                let name = self.unique(name);
                let value = self.weight(&name, ty, weight)?;
                self.trained.insert(value);
                value
            }
        };
        if is_followed {
            self.contents.insert(value, contents);
        }
        Ok(value)
    }

    pub fn scalar(&mut self, number: impl Into<Scalar>, element: ElementType) -> Result<Value> {
        self.constant(&[], &[number.into()], element)
    }

    /// An `i64` tensor of one dim that holds these sizes.
    pub fn sizes(&mut self, dims: &[Dim]) -> Result<Value> {
        let values: Vec<Scalar> = dims.iter().map(|&dim| dim.into()).collect();
        self.constant(&[dims.len().into()], &values, ElementType::I64)
    }

    /// Folds the operations added since the last call, where their results are known.
    pub fn settle(&mut self) {
        let (settled, ops) = (self.settled, self.builder.open_ops());
        let new = ops.iter().rev().take_while(|op| op.results.iter().any(|result| result.index() >= settled)).count();
        for op in ops.split_off(ops.len() - new) {
            if self.element(op.result()).is_integer() && op.regions.is_empty() {
                self.producers.insert(op.result(), op.clone());
            }
            let op = self.folded(op);
            self.builder.push(op);
        }
        self.settled = self.function().values.len();
    }

    fn folded(&mut self, op: Op) -> Op {
        let result = op.result();
        if !self.contents.contains_key(&result) {
            self.contents.extend(contents::of_results(self.builder.function(), &op, &self.contents));
        }
        let (ty, contents) = (self.ty(result), self.contents.get(&result).filter(|_| op.results.len() == 1));
        let is_trained = op.operands.iter().any(|operand| self.trained.contains(operand));
        if let Some(values) = contents.and_then(|contents| listed(ty, contents, is_trained)) {
            let attrs = attrs![shape = &ty.shape[..], values = values, dtype = ty.element];
            return Op { def: &tensor::CONSTANT, operands: Values::new(), attrs, ..op };
        }
        if is_trained && ty.element.is_float() {
            self.trained.extend(&op.results);
        }
        let mut sources = if op.regions.is_empty() { 0 } else { UNMARKED };
        op.operands.iter().for_each(|&operand| sources |= self.sources_of(operand));
        self.sources.extend(op.results.iter().map(|&result| (result, sources)));
        op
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

    /// A value's elements, if they are constants.
    pub fn tensor(&mut self, value: Value) -> Option<Tensor> {
        self.settle();
        match self.known(value)? {
            Contents::Constant(tensor) => Some(tensor),
            Contents::Symbolic(_) => None,
        }
    }

    /// A value's elements, if each is a whole number or an expression of sizes.
    pub fn dims(&mut self, value: Value) -> Option<Vec<Dim>> {
        self.settle();
        self.known(value)?.fractions().into_iter().map(|element| Some(self.simplify(element.whole()?))).collect()
    }

    /// As [`Self::dims`], where an element that only the run knows becomes a fresh symbol. Unless `signed`,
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
            dims.push(match self.dims(element) {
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

    /// Adds a condition on the sizes, and says whether it is then sure to hold. One inside a region or on
    /// sizes that depend on data cannot be checked before a run, and is left out.
    pub fn require(&mut self, constraint: Constraint) -> Result<bool> {
        let constraint = constraint.asked_by(self.origin().to_string());
        let of_inputs = |name| {
            let mut dims = self.function().arguments().flat_map(|param| &self.ty(param.value).shape);
            dims.any(|dim| dim.symbols().contains(name))
        };
        let symbols: Vec<_> = constraint.left.symbols().into_iter().chain(constraint.right.symbols()).collect();
        match self.facts().decide(&constraint) {
            Some(true) => Ok(true),
            None if self.depth == 0 && symbols.iter().all(of_inputs) => self.assume(constraint).map(|()| true),
            _ => self.facts().refuse_contradiction(&constraint).map(|()| false),
        }
    }

    /// Notes what broadcasting two values implies: `S` fits `min(S, 512)` only if `S <= 512`.
    pub fn note_broadcast(&mut self, a: Value, b: Value) -> Result<()> {
        for (a, b) in self.shape(a).into_iter().rev().zip(self.shape(b).into_iter().rev()) {
            for (whole, cut) in [(a, b), (b, a)] {
                if let Some(Atom::Min(x, y)) = cut.as_atom()
                    && let Some((_, limit)) = [(x, y), (y, x)].into_iter().find(|pair| pair.0 == whole)
                    && self.facts().at_most(2.into(), limit)
                {
                    self.require(Constraint::at_most(whole, limit))?;
                }
            }
        }
        Ok(())
    }

    /// Notes the elements of a value that is divided, rounding towards zero, for [`Self::shortened`].
    pub fn note_dividend(&mut self, dividend: Value) {
        /// Real models have a few, and each size is searched for all.
        const MAX_NOTED: usize = 64;
        let open = self.dims(dividend).into_iter().flatten().filter(|dim| !dim.is_non_negative());
        self.dividends.extend(open.take(MAX_NOTED.saturating_sub(self.dividends.len())));
    }

    /// A size such as `(H - 3) / 2 + 1` counts windows, and is short only if `H - 3` is not negative, as it is
    /// whenever one fits. This assumes so for the dividends in a size.
    pub fn shortened(&mut self, mut size: Dim) -> Result<Dim> {
        for position in 0..self.dividends.len() {
            let dividend = self.simplify(self.dividends[position]);
            let shortfall = (-dividend).max(0).as_atom();
            if (dividend - dividend.constant_term()).is_non_negative()
                && size.mentions(&mut |atom| Some(atom) == shortfall)
            {
                self.require(Constraint::new(dividend, Relation::AtLeast, 0))?;
                size = self.simplify(size);
            }
        }
        Ok(size)
    }

    /// Says what the next operations stand for.
    pub fn stand_for(&mut self, operation: &'static str, value: impl Into<Arc<str>>) {
        self.set_origin(Origin { operation, value: value.into(), offset: None });
    }

    fn nested(&mut self, body: impl FnOnce(&mut Self) -> Result<Values>) -> Result<Values> {
        let origin = self.origin().clone();
        self.depth += 1;
        let results = body(self);
        self.settle();
        self.depth -= 1;
        self.set_origin(origin);
        if results.is_err() {
            // The caller may try something else.
            self.end_region(&[])?;
        }
        results
    }

    /// Builds a region with parameters of these types.
    pub fn region(
        &mut self,
        params: &[Type],
        body: impl FnOnce(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Block> {
        self.settle();
        let params = self.begin_region(params)?;
        let results = self.nested(|emitter| body(emitter, &params))?;
        self.end_region(&results)
    }

    /// Builds one region of a `cf.if`.
    pub fn branch(&mut self, body: impl FnOnce(&mut Self) -> Result<Values>) -> Result<Block> {
        self.region(&[], |emitter, _| body(emitter))
    }

    /// As [`Builder::while_loop`], with contents followed in the body.
    pub fn repeat(
        &mut self,
        condition: Value,
        initial: &[Value],
        mut body: impl FnMut(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        /// A loop's body is read more than once, so the work doubles with each level.
        const MAX_DEPTH: usize = 8;
        ensure!(self.depth < MAX_DEPTH, Unsupported, "a loop lies within {MAX_DEPTH} or more regions");
        self.settle();
        // The builder is lent to the loop, which lends it back for each try at the body.
        let mut builder = std::mem::replace(&mut self.builder, Builder::new(""));
        let results = builder.while_loop(condition, initial, |builder, carried| {
            std::mem::swap(builder, &mut self.builder);
            let results = self.nested(|emitter| body(emitter, carried));
            std::mem::swap(builder, &mut self.builder);
            results
        });
        self.builder = builder;
        results
    }
}

/// The elements to list, if a tensor is better written as a `constant`. Trained floats stay as they are, so
/// that plans and gradients find them.
fn listed(ty: &Type, contents: &Contents, is_trained: bool) -> Option<Vec<Scalar>> {
    let is_kept = is_trained && ty.element.is_float() && ty.rank() > 0;
    (!is_kept && ty.count().as_constant()? <= MAX_LISTED as i64).then(|| contents.scalars())?
}
