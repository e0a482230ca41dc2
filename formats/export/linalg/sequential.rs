//! Nests whose steps must run in order, as loops over tensors: scans, updates, and results that the data size.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, FactorKind, Op, Reducer};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, ensure};

use super::Writer;
use super::point::{Nest, Point};
use super::tensors::Tensor;

impl Writer<'_> {
    /// Takes a value through every position of a shape, in row-major order. `step` gets the position and the value.
    pub(super) fn over_shape(
        &mut self,
        shape: &[Dim],
        position: &[String],
        first: &str,
        ty: &str,
        step: &mut impl FnMut(&mut Self, &[String], String) -> Result<String>,
    ) -> Result<String> {
        let Some(&size) = shape.get(position.len()) else { return step(self, position, first.into()) };
        self.counting(size, first, ty, |this, turn, so_far| {
            if size != Dim::ONE {
                this.bind(Dim::index(position.len() as u32, size), turn.into());
            }
            this.over_shape(shape, &[position, &[turn.into()]].concat(), &so_far, ty, step)
        })
    }

    /// As [`Self::over_shape`], for a tensor.
    pub(super) fn rewriting(
        &mut self,
        shape: &[Dim],
        first: &Tensor,
        mut step: impl FnMut(&mut Self, &[String], Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let mut step = |this: &mut Self, position: &[String], name| Ok(step(this, position, first.renamed(name))?.name);
        Ok(first.renamed(self.over_shape(shape, &[], &first.name, &first.ty(), &mut step)?))
    }

    /// The first step along the scanned factor finds the identity at its own place.
    pub(super) fn scan(&mut self, nest: &Nest<'_>, reducer: Reducer) -> Result<Tensor> {
        let (description, carried, point) =
            (&nest.description, nest.carried(reducer), Point { nest, given: Vec::new() });
        let is_plain = description.factors.iter().all(|factor| factor.kind != FactorKind::Reduced);
        ensure!(is_plain, Unsupported, "a nest that both scans and reduces cannot be written");
        let earlier = description.factors.iter().zip(nest.variables());
        let earlier: Shape =
            earlier.map(|(factor, at)| if factor.kind == FactorKind::Scanned { (at - 1).max(0) } else { at }).collect();
        let start = self.filled(reducer.identity(carried), carried, &description.ty.shape)?;
        let totals = self.rewriting(&description.sizes(), &start, |this, _, totals| {
            let before = this.position_at(&point, &description.result, &totals.shape, &earlier)?;
            let (so_far, term) = (this.extract(&totals, &before), this.term(&point, &description.body, carried)?);
            let total = this.binary(reducer.step(), &so_far, &term)?;
            let here = this.position(&point, &description.result, &totals.shape)?;
            Ok(this.insert(&total, &totals, &here))
        })?;
        self.converted(totals, description.ty.element)
    }

    pub(super) fn update(&mut self, nest: &Nest<'_>, reducer: Option<Reducer>) -> Result<Tensor> {
        let (description, point) = (&nest.description, Point { nest, given: Vec::new() });
        let carried = reducer.map_or(description.ty.element, |reducer| nest.carried(reducer));
        let start = self.tensor(nest.operands[0]).and_then(|x| self.converted(x, carried))?;
        let updated = self.rewriting(&description.sizes(), &start, |this, _, target| {
            let presence = this.presence(&point, &description.result, &target.shape)?;
            let written = this.only_if(presence, &target.name, &target.ty(), |this| {
                let place = this.position(&point, &description.result, &target.shape)?;
                let mut value = this.term(&point, &description.body, carried)?;
                if let Some(reducer) = reducer {
                    let old = this.extract(&target, &place);
                    value = this.binary(reducer.step(), &old, &value)?;
                }
                Ok(this.insert(&value, &target, &place).name)
            })?;
            Ok(target.renamed(written))
        })?;
        self.converted(updated, description.ty.element)
    }

    /// Counts the elements that are not 0, and then lists them. A spare corner holds how many are listed so far.
    pub(super) fn nonzero(&mut self, op: &Op) -> Result<Tensor> {
        let (x, ty) = (self.tensor(op.operands[0])?, self.function.ty(op.result()));
        let is_found = |this: &mut Self, position: &[String]| {
            let element = this.extract(&x, position);
            this.convert(element, ElementType::Bool)
        };
        let [zero, one] = [self.index(Dim::ZERO)?, self.index(Dim::ONE)?];
        let count = self.over_shape(&x.shape, &[], &zero, "index", &mut |this, position, count| {
            let (found, more) = (is_found(this, position)?, this.on_indices("addi", &count, &one));
            Ok(this.select_index(&found.name, &more, &count))
        })?;
        self.bind(ty.shape[1], count.clone());
        let room = self.filled(0.into(), ElementType::I64, &[ty.shape[0] + 1, ty.shape[1] + 1])?;
        let counter = [self.index(ty.shape[0])?, count.clone()];
        let listed = self.rewriting(&x.shape, &room, |this, position, room| {
            let found = is_found(this, position)?;
            let written = this.only_if(Some(found.name), &room.name, &room.ty(), |this| {
                let column = this.extract(&room, &counter);
                let next = this.with_number(BinaryOp::Add, &column, 1)?;
                let (mut room, column) = (this.insert(&next, &room, &counter), this.index_of(&column));
                for (row, at) in position.iter().enumerate() {
                    let (at, row) = (this.integer_of(at), this.index(row.into())?);
                    room = this.insert(&at, &room, &[row, column.clone()]);
                }
                Ok(room.name)
            })?;
            Ok(room.renamed(written))
        })?;
        self.leading(&listed, &ty.shape)
    }

    pub(super) fn extent(&mut self, op: &Op) -> Result<Tensor> {
        let (size, ty) = (self.tensor(op.operands[0])?, self.function.ty(op.result()));
        let size = self.extract(&size, &[]);
        let size = self.index_of(&size);
        self.bind(ty.shape[0], size);
        self.empty(ty.element, &ty.shape)
    }
}
