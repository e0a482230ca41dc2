//! The boundary of the public interface.
//!
//! `irc` re-exports some types of this crate, so whatever is `pub` on those is promised to users. What only irc's own
//! crates may use is `pub(crate)`, and reaches them through the traits here, which `irc` does not export. A member that
//! is left out of this file is a compile error, never a promise. Each is documented where it is defined.

use std::fmt::Display;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::dist::*;
use crate::interp::*;
use crate::ir::*;
use crate::shape::*;
use crate::{Error, Name, Result};

/// An operation that is no loop nest, for a `static`: a trait cannot forward a `const fn`.
pub const fn opaque_operation(
    name: &'static str,
    operands: usize,
    attrs: &'static [&'static str],
    infer: Infer,
    evaluate: Evaluate,
) -> OpDef {
    OpDef::opaque(name, operands, attrs, infer, evaluate)
}

/// Defines a trait for each type, which forwards to the members of the same names. A field gets a method that reads
/// it, and perhaps one that changes it.
macro_rules! internals {
    ($($trait:ident $(<$lifetime:lifetime>)? $(: $bound:lifetime)? for $type:ty {
        $(const $constant:ident: $constant_type:ty;)*
        $(field $field:ident $(, $field_mut:ident)?: $field_type:ty;)*
        $(fn $method:ident $(<$generic:lifetime>)? ($($argument:ident: $argument_type:ty),*) $(-> $result:ty)?;)*
    })+) => {$(
        pub trait $trait $(<$lifetime>)?: Sized $(+ $bound)? {
            $(const $constant: $constant_type;)*
            $(
                fn $field(&self) -> &$field_type;
                $(fn $field_mut(&mut self) -> &mut $field_type;)?
            )*
            $(fn $method $(<$generic>)? ($($argument: $argument_type),*) $(-> $result)?;)*
        }

        impl $(<$lifetime>)? $trait $(<$lifetime>)? for $type {
            $(const $constant: $constant_type = <$type>::$constant;)*
            $(
                #[inline]
                fn $field(&self) -> &$field_type {
                    &self.$field
                }
                $(
                    #[inline]
                    fn $field_mut(&mut self) -> &mut $field_type {
                        &mut self.$field
                    }
                )?
            )*
            $(
                #[inline]
                fn $method $(<$generic>)? ($($argument: $argument_type),*) $(-> $result)? {
                    <$type>::$method($($argument),*)
                }
            )*
        }
    )+};
}

internals! {
    AttrsInternals for Attrs {
        fn for_each_dim(self: &Self, visit: impl FnMut(Dim));
        fn map_dims(self: &Self, change: impl FnMut(Dim) -> Dim) -> Self;
        fn ty(self: &Self, key: &str) -> Result<Arc<Type>>;
    }

    BackwardInternals<'a> for Backward<'a> {
        fn of(op: &'a Op, cotangent: Value, position: usize) -> Self;
    }

    BinaryOpInternals: 'static for BinaryOp {
        const ALL: &'static [Self];
        fn is_comparison(self: Self) -> bool;
    }

    BlockViewInternals<'a> for BlockView<'a> {
        fn new(attrs: &'a Attrs, operands: &'a [&'a Type], shape: &'a [Dim], halos: &'a [usize]) -> Self;
    }

    BuilderInternals for Builder {
        fn if_else(self: &mut Self, condition: Value, then: Block, otherwise: Block) -> Result<Values>;
        fn resume(function: Function) -> Self;
        fn expand_composites(self: &mut Self, expands: bool);
        fn function(self: &Self) -> &Function;
        fn function_mut(self: &mut Self) -> &mut Function;
        fn finish(self: Self) -> Function;
        fn simplify(self: &Self, dim: Dim) -> Dim;
        fn set_origin(self: &mut Self, origin: Origin);
        fn origin(self: &Self) -> &Origin;
        fn assume(self: &mut Self, constraint: Constraint) -> Result<()>;
        fn fresh_symbol(self: &mut Self) -> Dim;
        fn checked(self: &Self, ty: &Type) -> Result<Type>;
        fn shared(self: &mut Self, ty: Type) -> Arc<Type>;
        fn weight(self: &mut Self, name: &str, ty: Type, weight: Weight) -> Result<Value>;
        fn materialised(self: &mut Self, value: Value) -> Result<Value>;
        fn begin_region(self: &mut Self, params: &[Type]) -> Result<Values>;
        fn end_region(self: &mut Self, results: &[Value]) -> Result<Block>;
        fn emit_with(
            self: &mut Self, def: &'static OpDef, operands: &[Value], attrs: Attrs, regions: Vec<Block>, declared: &[Type]
        ) -> Result<Values>;
        fn push(self: &mut Self, op: Op);
        fn open_ops(self: &mut Self) -> &mut Vec<Op>;
        fn output_as(self: &mut Self, role: &OutputRole, value: Value) -> Result<()>;
        fn argsort(self: &mut Self, x: Value, axis: usize, descending: bool, count: Dim) -> Result<Value>;
        fn nonzero(self: &mut Self, x: Value) -> Result<Value>;
        fn extent(self: &mut Self, size: Value) -> Result<Dim>;
        fn unary(self: &mut Self, op: UnaryOp, x: impl Into<Operand>) -> Result<Value>;
        fn binary(self: &mut Self, op: BinaryOp, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Value>;
        fn widened(self: &mut Self, x: Value) -> Result<Value>;
        fn full_like(self: &mut Self, x: Value, value: impl Into<Scalar>) -> Result<Value>;
        fn constant(self: &mut Self, shape: &[Dim], values: &[Scalar], dtype: ElementType) -> Result<Value>;
        fn narrow(self: &mut Self, x: Value, axis: usize, start: Dim, size: Dim) -> Result<Value>;
        fn pad_axis(
            self: &mut Self, x: Value, axis: usize, low: Dim, high: Dim, value: impl Into<Scalar>
        ) -> Result<Value>;
        fn reduce(self: &mut Self, reducer: Reducer, x: Value, axes: &[usize], keepdims: bool) -> Result<Value>;
        fn gather_elements(self: &mut Self, x: Value, indices: Value, axis: usize) -> Result<Value>;
    }

    CallInternals<'a> for Call<'a> {
        fn of(op: &'a Op) -> Self;
    }

    ConditionsInternals for Conditions {
        field requires: Vec<Constraint>;
        field unsplit: SmallVec<[FactorId; 2]>;
    }

    DescriptionInternals for Description {
        fn sizes(self: &Self) -> Shape;
        fn only_moves_data(self: &Self) -> bool;
        fn is_contraction(self: &Self) -> bool;
    }

    DimInternals for Dim {
        fn evaluate(self: Self, leaf: &mut impl FnMut(Atom) -> Option<i64>) -> Option<i64>;
        fn coord(axis: Name, size: i64) -> Self;
        fn index(id: u32, extent: Self) -> Self;
        fn as_atom(self: Self) -> Option<Atom>;
        fn as_symbol(self: Self) -> Option<Name>;
        fn terms(self: Self) -> &'static [Term];
        fn constant_term(self: Self) -> i64;
        fn weight(self: Self) -> u32;
        fn mentions(self: Self, test: &mut impl FnMut(Atom) -> bool) -> bool;
        fn symbols(self: Self) -> SmallVec<[Name; 4]>;
        fn map_atoms(self: Self, replace: &mut impl FnMut(Atom) -> Self) -> Self;
        fn substitute(self: Self, replace: &mut impl FnMut(Atom) -> Option<Self>) -> Self;
        fn enclosed(self: Self) -> impl Display;
        fn exact_div(self: Self, divisor: Self) -> Option<Self>;
        fn negative_flag(self: Self) -> Self;
        fn is_non_negative(self: Self) -> bool;
        fn is_at_most(self: Self, other: Self) -> bool;
    }

    ElementTypeInternals: 'static for ElementType {
        const ALL: &'static [Self];
        fn encoding(self: Self) -> Encoding;
        fn limits(self: Self) -> (i128, i128);
        fn integer_range(self: Self) -> (i64, i64);
        fn accumulator(self: Self) -> Self;
    }

    ErrorInternals for Error {
        fn at(self: Self, offset: impl Into<Option<usize>>) -> Self;
        fn locate(self: Self, file: &str, text: &str) -> Self;
    }

    EvaluationInternals<'a> for Evaluation<'a> {
        fn run(
            evaluate: Evaluate, operands: &[Tensor], attrs: &Attrs, result_types: &[Type], bindings: &Bindings,
            communicator: &dyn Communicator
        ) -> Result<Vec<Tensor>>;
    }

    FunctionInternals for Function {
        field meshes, meshes_mut: Vec<Mesh>;
        field params, params_mut: Vec<Param>;
        field facts: Arc<Facts>;
        field outputs, outputs_mut: Vec<Output>;
        field values, values_mut: Vec<ValueData>;
        field choices, choices_mut: Choices;
        field unkept, unkept_mut: Unkept;
        field pipeline, pipeline_mut: Option<Arc<Pipeline>>;
        fn all_values(self: &Self) -> impl Iterator<Item = Value>;
        fn value(self: &Self, value: Value) -> &ValueData;
        fn value_mut(self: &mut Self, value: Value) -> &mut ValueData;
        fn add_value(self: &mut Self, data: ValueData) -> Value;
        fn without_operations(self: &Self) -> Self;
        fn arguments(self: &Self) -> impl Iterator<Item = &Param>;
        fn global_type<'a>(self: &'a Self, param: &'a Param) -> &'a Type;
        fn output_type<'a>(self: &'a Self, output: &'a Output) -> &'a Type;
        fn is_partitioned(self: &Self) -> bool;
        fn is_staged(self: &Self) -> bool;
        fn defined_values(self: &Self) -> Vec<Value>;
        fn operand_types(self: &Self, op: &Op) -> SmallVec<[&Type; 4]>;
        fn for_each_dim_of(self: &Self, op: &Op, visit: impl FnMut(Dim));
        fn symbols_used_by(self: &Self, op: &Op) -> Vec<Name>;
        fn expand(self: &Self, op: &Op) -> Result<Self>;
        fn requirements(self: &Self, op: &Op) -> Result<Vec<Constraint>>;
        fn replaced_arguments(self: &Self) -> Vec<(Value, usize)>;
        fn returned_gradients(self: &Self) -> Vec<(Value, usize)>;
        fn params_of_results(self: &Self) -> Vec<(Value, usize)>;
        fn retyped(self: &Self) -> Result<Self>;
        fn verify(self: &Self) -> Result<()>;
        fn verify_structure(self: &Self) -> Result<()>;
        fn for_each_dim(self: &Self, visit: impl FnMut(Dim));
    }

    IndexInternals for Index {
        fn factors(self: &Self) -> SmallVec<[FactorId; 4]>;
        fn position(self: &Self, size: Dim, factors: &[Factor], at: &[Dim]) -> Option<Dim>;
    }

    OpInternals for Op {
        field regions, regions_mut: Vec<Block>;
        field origin: Origin;
        fn for_each_use(self: &Self, visit: impl FnMut(Value));
        fn for_each_use_mut(self: &mut Self, change: &impl Fn(&mut Value));
        fn defined_symbols(self: &Self) -> SmallVec<[Name; 4]>;
        fn new(
            def: &'static OpDef, operands: Values, results: Values, attrs: Attrs, regions: Vec<Block>, origin: Origin
        ) -> Self;
    }

    OpDefInternals for OpDef {
        field semantics: Semantics;
        field gradient: Option<Gradient>;
        field block_attrs: Option<BlockAttrs>;
        fn takes_block_sizes(self: &Self) -> bool;
        fn attrs_on_blocks(self: &Self, view: &BlockView<'_>) -> Result<Attrs>;
        fn describe(self: &Self, operands: &[&Type], attrs: &Attrs, facts: &Facts) -> Result<Option<Description>>;
        fn is_built_in(self: &Self) -> bool;
        fn is_primitive(self: &Self) -> bool;
        fn is_composite(self: &Self) -> bool;
    }

    OpViewInternals<'a> for OpView<'a> {
        fn new(operands: &'a [&'a Type], attrs: &'a Attrs, facts: &'a Facts) -> Self;
    }

    ReducerInternals: 'static for Reducer {
        const ALL: &'static [Self];
        fn step(self: Self) -> BinaryOp;
        fn identity(self: Self, element: ElementType) -> Scalar;
        fn from_name(name: &str) -> Option<Self>;
    }

    RewriterInternals<'a> for Rewriter<'a> {
        fn with_facts(source: &'a Function, facts: Facts) -> Result<Self>;
        fn without_params(source: &'a Function) -> Self;
        fn copy_with(
            self: &mut Self, op: &'a Op, visit: &mut dyn FnMut(&mut Self, &'a Op) -> Result<()>
        ) -> Result<Values>;
        fn copy_rest(self: Self) -> Result<Function>;
    }

    ScalarInternals for Scalar {
        fn fitted(self: Self, element: ElementType) -> Result<Self>;
        fn dim(self: Self) -> Option<Dim>;
        fn map_dims(self: Self, change: impl FnOnce(Dim) -> Dim) -> Self;
    }

    TensorInternals for Tensor {
        fn from_storage(
            element: ElementType, shape: &[usize], storage: Arc<dyn Storage>, offset: usize
        ) -> Result<Self>;
        fn release(self: &Self);
        fn storage(self: &Self) -> (&Arc<dyn Storage>, usize);
        fn into_bytes(self: Self) -> Result<Vec<u8>>;
        fn to_i128(self: &Self) -> Vec<i128>;
        fn from_i128(element: ElementType, shape: &[usize], values: &mut dyn Iterator<Item = i128>) -> Result<Self>;
    }

    TypeInternals for Type {
        field dist, dist_mut: Option<Arc<Layout>>;
        fn held_element(self: &Self) -> ElementType;
        fn with_element(self: &Self, element: ElementType) -> Self;
        fn local(self: &Self, facts: &Facts) -> Self;
        fn block_bytes(self: &Self) -> Dim;
        fn with_dist(self: &Self, dist: Option<Arc<Layout>>) -> Self;
        fn dims(self: &Self) -> impl Iterator<Item = Dim>;
        fn map_dims(self: &Self, change: impl FnMut(Dim) -> Dim) -> Self;
    }

    UnaryOpInternals: 'static for UnaryOp {
        const ALL: &'static [Self];
    }

    ValueInternals for Value {
        fn index(self: Self) -> usize;
    }
}
