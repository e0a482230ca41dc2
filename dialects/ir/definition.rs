//! What defines an operation.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use super::{Attrs, Builder, Description, ElementType, Op, Type, Value, Values};
use crate::Result;
use crate::interp::{Evaluation, Tensor};
use crate::shape::{Constraint, Dim, Facts, Relation, Shape};

/// An operation as its definition sees it: types and attributes, with no values.
pub struct OpView<'a> {
    /// The operands' types.
    pub operands: &'a [&'a Type],
    /// The operation's attributes.
    pub attrs: &'a Attrs,
    pub(crate) facts: &'a Facts,
    pub(crate) regions: &'a [RegionTypes],
    /// The result types that were written, if any. Only an operation that cannot infer them reads them.
    pub(crate) declared: &'a [Type],
}

pub(crate) struct RegionTypes {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
}

impl<'a> OpView<'a> {
    /// The view of an operation with no regions.
    pub(crate) fn new(operands: &'a [&'a Type], attrs: &'a Attrs, facts: &'a Facts) -> Self {
        Self { operands, attrs, facts, regions: &[], declared: &[] }
    }
}

/// A use of a composite, to be replaced by its insides.
#[non_exhaustive]
pub struct Call<'a> {
    /// The operation's operands.
    pub operands: &'a [Value],
    /// The operation's attributes.
    pub attrs: &'a Attrs,
}

/// A request for the gradient of one floating-point operand of an operation with one result.
#[non_exhaustive]
pub struct Backward<'a> {
    /// The operation's operands.
    pub operands: &'a [Value],
    /// The operation's attributes.
    pub attrs: &'a Attrs,
    /// The result of the forward operation.
    pub result: Value,
    /// The gradient of the result.
    pub cotangent: Value,
    /// The operand whose gradient is wanted.
    pub position: usize,
}

/// A primitive as one rank runs it, on its blocks of the operands.
#[non_exhaustive]
pub struct BlockView<'a> {
    /// The attributes of the whole operation.
    pub attrs: &'a Attrs,
    /// The types of the blocks.
    pub operands: &'a [&'a Type],
    /// The shape that the result's block must have.
    pub shape: &'a [Dim],
    /// The dims of operand 0 along which the block has all that its windows cover, any padding included.
    pub halos: &'a [usize],
}

impl<'a> BlockView<'a> {
    pub(crate) fn new(attrs: &'a Attrs, operands: &'a [&'a Type], shape: &'a [Dim], halos: &'a [usize]) -> Self {
        Self { attrs, operands, shape, halos }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn of(op: &'a Op) -> Self {
        Self { operands: &op.operands, attrs: &op.attrs }
    }
}

impl<'a> Backward<'a> {
    pub(crate) fn of(op: &'a Op, cotangent: Value, position: usize) -> Self {
        Self { operands: &op.operands, attrs: &op.attrs, result: op.result(), cotangent, position }
    }
}

/// Plain array code for the reference interpreter.
pub type Evaluate = fn(&mut Evaluation<'_>) -> Result<Vec<Tensor>>;
/// Gives the result types of an operation that is no loop nest.
pub type Infer = fn(&OpView<'_>) -> Result<Vec<Type>>;
/// Adds the insides of a composite, and gives its results.
pub type Decompose = fn(&mut Builder, &Call<'_>) -> Result<Values>;
/// Builds an operand's gradient; None where it is zero everywhere. It may keep dims that the operand
/// was broadcast along, which the caller sums away.
pub type Gradient = fn(&mut Builder, &Backward<'_>) -> Result<Option<Value>>;
/// Gives the attributes under which a primitive computes one rank's block.
pub type BlockAttrs = fn(&BlockView<'_>) -> Result<Attrs>;

/// The attribute that, wherever it occurs, is the result's shape.
const SHAPE: &str = "shape";

/// Where an operation's meaning comes from.
#[derive(Clone, Copy)]
pub enum Semantics {
    /// A loop nest with one result. The evaluation shares nothing with the description, so each checks the other.
    Primitive { describe: fn(&OpView<'_>) -> Result<Description>, evaluate: Evaluate },
    /// Other operations.
    Composite(Decompose),
    /// Something that is not a loop nest: constants, collectives, control flow, sorting. Compiled programs call
    /// `evaluate` too. Symbols listed in an attribute `defines` are bound from the shapes that it produces.
    Opaque { infer: Infer, evaluate: Evaluate },
}

/// The definition of an operation. Definitions are statics, and compare by address.
pub struct OpDef {
    /// The name that the text format uses.
    pub name: &'static str,
    pub(crate) arity: RangeInclusive<usize>,
    /// The attributes that it accepts. One named `shape` is always the result's shape.
    pub attrs: &'static [&'static str],
    /// An operand whose element type is not the others', and the type of a number written there.
    pub(crate) odd_operand: Option<(usize, ElementType)>,
    pub(crate) regions: usize,
    pub(crate) semantics: Semantics,
    /// A composite without one is differentiated through its insides.
    pub(crate) gradient: Option<Gradient>,
    pub(crate) block_attrs: Option<BlockAttrs>,
}

impl OpDef {
    const fn new(name: &'static str, operands: usize, attrs: &'static [&'static str], semantics: Semantics) -> Self {
        Self {
            name,
            arity: operands..=operands,
            attrs,
            odd_operand: None,
            regions: 0,
            semantics,
            gradient: None,
            block_attrs: None,
        }
    }

    /// A loop nest with one result: its name, number of operands, attributes, description and plain evaluation.
    pub const fn primitive(
        name: &'static str,
        operands: usize,
        attrs: &'static [&'static str],
        describe: fn(&OpView<'_>) -> Result<Description>,
        evaluate: Evaluate,
    ) -> Self {
        Self::new(name, operands, attrs, Semantics::Primitive { describe, evaluate })
    }

    /// An operation that stands for those which `body` adds.
    pub const fn composite(
        name: &'static str,
        operands: usize,
        attrs: &'static [&'static str],
        body: Decompose,
    ) -> Self {
        Self::new(name, operands, attrs, Semantics::Composite(body))
    }

    /// An operation that is no loop nest.
    pub(crate) const fn opaque(
        name: &'static str,
        operands: usize,
        attrs: &'static [&'static str],
        infer: Infer,
        evaluate: Evaluate,
    ) -> Self {
        Self::new(name, operands, attrs, Semantics::Opaque { infer, evaluate })
    }

    /// Accepts any number of operands beyond the least.
    #[must_use]
    pub const fn variadic(self) -> Self {
        Self { arity: *self.arity.start()..=usize::MAX, ..self }
    }

    /// Says that one operand has an element type of its own, which a number written there takes.
    #[must_use]
    pub const fn with_odd_operand(self, position: usize, element: ElementType) -> Self {
        Self { odd_operand: Some((position, element)), ..self }
    }

    #[must_use]
    pub(crate) const fn with_regions(self, regions: usize) -> Self {
        Self { regions, ..self }
    }

    /// Gives the gradient, which a composite otherwise gets from its insides.
    #[must_use]
    pub const fn with_gradient(self, gradient: Gradient) -> Self {
        Self { gradient: Some(gradient), ..self }
    }

    /// Says how attributes that state sizes or padding change for one rank's block, so that those dims can be split.
    /// An attribute named `shape` needs no such help.
    #[must_use]
    pub const fn with_block_attrs(self, block_attrs: BlockAttrs) -> Self {
        Self { block_attrs: Some(block_attrs), ..self }
    }

    /// Whether a rank can tell the operation sizes that its blocks of the operands do not show.
    pub(crate) fn takes_block_sizes(&self) -> bool {
        self.block_attrs.is_some() || self.attrs.contains(&SHAPE)
    }

    pub(crate) fn attrs_on_blocks(&self, view: &BlockView<'_>) -> Result<Attrs> {
        let attrs = self.block_attrs.map_or_else(|| Ok(view.attrs.clone()), |block_attrs| block_attrs(view))?;
        Ok(if attrs.get(SHAPE).is_some() { attrs.with(SHAPE, view.shape) } else { attrs })
    }

    /// Attributes with any -1 among the result's sizes worked out.
    pub(super) fn spelled_out(attrs: &Attrs, shape: impl FnOnce() -> Shape) -> Attrs {
        let is_open = attrs.get(SHAPE).is_some() && attrs.dims(SHAPE).is_ok_and(|shape| shape.contains(&(-1).into()));
        if is_open { attrs.clone().with(SHAPE, &shape()[..]) } else { attrs.clone() }
    }

    /// The description of a primitive; None for other operations.
    pub(crate) fn describe(&self, operands: &[&Type], attrs: &Attrs, facts: &Facts) -> Result<Option<Description>> {
        let Semantics::Primitive { describe, .. } = self.semantics else { return Ok(None) };
        let mut description = describe(&OpView::new(operands, attrs, facts))?;
        if !facts.is_empty() {
            description.factors.iter_mut().for_each(|factor| factor.size = facts.simplify(factor.size));
            description.ty = description.ty.map_dims(|dim| facts.simplify(dim));
        }
        let sizes = description.factors.iter().map(|factor| factor.size).filter(|size| !size.is_non_negative());
        description.conditions.requires.extend(sizes.map(|size| Constraint::new(size, Relation::AtLeast, 0)));
        if !self.is_built_in() {
            super::soundness::verify(&mut description, operands, facts)?;
        }
        Ok(Some(description))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        super::registry::is_built_in(self)
    }

    pub(crate) fn is_primitive(&self) -> bool {
        matches!(self.semantics, Semantics::Primitive { .. })
    }

    pub(crate) fn is_composite(&self) -> bool {
        matches!(self.semantics, Semantics::Composite(_))
    }

    /// The element type of a bare number at `position`, given those of the operands that are not bare numbers.
    pub(crate) fn number_type(
        &self,
        position: usize,
        others: impl IntoIterator<Item = Option<ElementType>>,
    ) -> ElementType {
        match self.odd_operand {
            Some((odd, element)) if odd == position => element,
            odd => {
                let mut peers = others.into_iter().enumerate().filter(|(at, _)| odd.is_none_or(|(odd, _)| odd != *at));
                peers.find_map(|(_, element)| element).unwrap_or(ElementType::F32)
            }
        }
    }
}

impl PartialEq for OpDef {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for OpDef {}

impl Hash for OpDef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for OpDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
