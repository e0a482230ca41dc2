//! Reads and writes at positions that are data, as `gather` and `scatter`.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Reducer, Type};
use irc_dialects::{Result, ensure};

use super::Writer;
use super::nest::{LoopId, Nest, Position};
use super::read::{Looped, places, those};
use super::shardings::unevenly_on;
use super::tensors::Tensor;
use crate::export::is_rounded;
use crate::export::syntax::commas;

/// A dim of a tensor, and the loop that runs along it.
#[derive(Clone, Copy)]
struct LoopedDim {
    dim: usize,
    id: LoopId,
}

/// Slices of a tensor, each of which starts where some indices say.
struct Slices {
    /// A dim for each of `loops`, and then one that runs over `indexed`.
    indices: Tensor,
    loops: Vec<LoopId>,
    /// The dims of the tensor that the indices are positions in.
    indexed: Vec<usize>,
    /// The dims along which the tensor and the indices move together.
    batched: Vec<LoopedDim>,
    /// The dims that each slice has whole.
    whole: Vec<LoopedDim>,
}

impl Slices {
    fn has_whole(&self, dim: usize) -> bool {
        self.whole.iter().any(|whole| whole.dim == dim)
    }

    /// The loops of what is gathered or scattered.
    fn moved_loops(&self) -> Vec<LoopId> {
        self.loops.iter().copied().chain(self.whole.iter().map(|whole| whole.id)).collect()
    }

    /// The dimension numbers, under the names that one of the two operations has for them.
    fn numbers(&self, keys: [&str; 5]) -> String {
        let (batched, batch_loops): (Vec<usize>, Vec<LoopId>) =
            self.batched.iter().map(|each| (each.dim, each.id)).unzip();
        let of_slice = Vec::from_iter(self.loops.len()..self.loops.len() + self.whole.len());
        let lists = [&of_slice, &self.indexed, &batched, &places(&batch_loops, &self.loops), &self.indexed];
        let stated = keys.into_iter().zip(lists).filter(|(_, dims)| !dims.is_empty());
        stated.map(|(key, dims)| format!("{key} = {dims:?}, ")).collect::<String>()
            + &format!("index_vector_dim = {}", self.loops.len())
    }
}

impl Writer<'_> {
    /// The slices that these positions name. The indices also run over the `further` loops.
    fn slices(&mut self, nest: &Nest, shape: &[i64], positions: &[Position], further: &[LoopId]) -> Result<Slices> {
        let (mut indexed, mut components, mut plain) = (Vec::new(), Vec::new(), Vec::<LoopedDim>::new());
        for (dim, position) in positions.iter().enumerate() {
            let component = match *position {
                Position::Data(operand) => {
                    self.read(nest, &nest.operands[operand]).and_then(|x| self.counted_from_front(x, shape[dim]))?
                }
                // A loop that runs along a second dim takes a diagonal.
                Position::Loop(id) if plain.iter().any(|earlier| earlier.id == id) => {
                    Looped { tensor: self.position(nest, id, &[id], ElementType::I64), loops: vec![id] }
                }
                _ => {
                    plain.push(LoopedDim { dim, id: position.loops()[0] });
                    continue;
                }
            };
            indexed.push(dim);
            components.push(component);
        }
        let loops = components.iter().flat_map(|component| &component.loops).chain(further).copied();
        let loops = Vec::from_iter(loops.collect::<indexmap::IndexSet<_>>());
        let is_narrow = components.iter().all(|component| component.tensor.element == ElementType::I32);
        let components = components.into_iter().map(|component| {
            let tensor = self.spread(nest, component, &loops);
            if is_narrow { tensor } else { self.convert(tensor, ElementType::I64) }
        });
        let components = components.collect();
        let (batched, whole) = plain.into_iter().partition(|each| loops.contains(&each.id));
        Ok(Slices { indices: self.stack(components, loops.len()), loops, indexed, batched, whole })
    }

    /// Indices into a dim, of which the negative ones counted from its end.
    fn counted_from_front(&mut self, indices: Looped, size: i64) -> Result<Looped> {
        let given = indices.tensor.element;
        let is_narrow = (given.bytes() < 4 || given == ElementType::I32) && i32::try_from(size).is_ok();
        let mut tensor = self.convert(indices.tensor, if is_narrow { ElementType::I32 } else { ElementType::I64 });
        if !given.is_unsigned() {
            let (is_negative, from_end) =
                (self.with_number(BinaryOp::Less, &tensor, 0)?, self.with_number(BinaryOp::Add, &tensor, size)?);
            tensor = self.select(&is_negative, &from_end, &tensor);
        }
        Ok(Looped { tensor, loops: indices.loops })
    }

    pub(super) fn gather(&mut self, nest: &Nest, x: Tensor, positions: &[Position]) -> Result<Looped> {
        let slices = self.slices(nest, &x.shape, positions, &[])?;
        let loops = slices.moved_loops();
        // Every index into an empty tensor is out of range, so a sound run never comes here: this is the body of a
        // loop that does not turn, or a branch that is not taken. StableHLO still wants a value of the right type.
        let tensor = match x.count() {
            0 => self.full(0.into(), x.element, &nest.sizes(&loops))?,
            _ => self.gather_slices(nest, &x, &slices),
        };
        Ok(Looped { tensor, loops })
    }

    fn gather_slices(&mut self, nest: &Nest, x: &Tensor, slices: &Slices) -> Tensor {
        let keys = [
            "offset_dims",
            "collapsed_slice_dims",
            "operand_batching_dims",
            "start_indices_batching_dims",
            "start_index_map",
        ];
        let sizes =
            x.shape.iter().enumerate().map(|(dim, &size)| if slices.has_whole(dim) { size } else { size.min(1) });
        let text = format!(
            "\"stablehlo.gather\"({}, {}) <{{dimension_numbers = #stablehlo.gather<{}>, slice_sizes = array<i64: {}>}}>",
            x.name,
            slices.indices.name,
            slices.numbers(keys),
            commas(sizes)
        );
        self.typed(text, &[x, &slices.indices], x.element, nest.sizes(&slices.moved_loops()))
    }

    fn scatter_slices(
        &mut self,
        x: &Tensor,
        slices: &Slices,
        updates: &Tensor,
        reducer: Option<Reducer>,
    ) -> Result<Tensor> {
        let keys = [
            "update_window_dims",
            "inserted_window_dims",
            "input_batching_dims",
            "scatter_indices_batching_dims",
            "scatter_dims_to_operand_dims",
        ];
        let operation = format!(
            "\"stablehlo.scatter\"({}, {}, {}) <{{scatter_dimension_numbers = #stablehlo.scatter<{}>}}>",
            x.name,
            slices.indices.name,
            updates.name,
            slices.numbers(keys)
        );
        self.joining(&operation, &[x, &slices.indices, updates], reducer.map(Reducer::step), x.shape.clone())
    }

    pub(super) fn update(&mut self, nest: &Nest, reducer: Option<Reducer>) -> Result<Tensor> {
        let target = self.elements(nest.operands[0].value)?;
        if nest.loops.iter().any(|each| each.size == 0) {
            return Ok(target);
        }
        let target = self.reshape(target, &nest.result.shape());
        let positions: Vec<Position> = nest.result.positions().cloned().collect();
        let (all, placed) = (Vec::from_iter(0..nest.loops.len()), nest.result.loops());
        let colliding = those(&all, |id| !placed.contains(id));
        let collides = nest.sizes(&colliding).iter().product::<i64>() > 1;
        if !nest.result.depends_on_data() {
            let adds = reducer == Some(Reducer::Sum) && !collides;
            ensure!(
                adds,
                Unsupported,
                "an update with no indices can be written only if it adds each value to one element"
            );
            return self.overlap_add(nest, target, &colliding);
        }
        let mut slices = self.slices(nest, &target.shape, &positions, &colliding)?;
        let mut updates = self.body(nest, &slices.moved_loops())?;
        // XLA's partitioner ends the process on uneven indices whose type is not that of the updates. It can give wrong
        // sums where indices are split both along batching dims and along those that collide.
        let is_batched = collides && !slices.batched.is_empty();
        let troubled =
            |ty: &Type| unevenly_on(ty).or(ty.dist().as_ref().filter(|_| is_batched).map(|layout| layout.mesh));
        if let Some(mesh) = nest.operands[1..].iter().find_map(|operand| troubled(self.function.ty(operand.value))) {
            (slices.indices, updates) = (self.replicated(slices.indices, mesh), self.replicated(updates, mesh));
        }
        if reducer.is_none() && collides {
            slices.indices = self.only_last_writes(nest, &target.shape, &slices, &colliding)?;
        }
        let is_wide = reducer.is_some_and(is_rounded);
        let [target, updates] = [target, updates].map(|x| if is_wide { self.widened(x) } else { x });
        let updated = self.scatter_slices(&target, &slices, &updates, reducer)?;
        Ok(self.convert(updated, nest.element))
    }

    /// StableHLO does not say which of several writes to one place wins, and skips those beyond the tensor. So the
    /// indices of all but the last are moved there.
    fn only_last_writes(
        &mut self,
        nest: &Nest,
        shape: &[i64],
        slices: &Slices,
        colliding: &[LoopId],
    ) -> Result<Tensor> {
        let kept = Vec::from_iter((0..shape.len()).filter(|&dim| !slices.has_whole(dim)));
        let batched = slices
            .batched
            .iter()
            .map(|&LoopedDim { dim, id }| LoopedDim { dim: places(&[dim], &kept)[0], id })
            .collect();
        let (indices, loops) = (slices.indices.clone(), slices.loops.clone());
        let starts = Slices { indices, loops, indexed: places(&slices.indexed, &kept), batched, whole: Vec::new() };

        let turns = self.iota(ElementType::I64, &[nest.sizes(colliding).iter().product()], 0);
        let turns = Looped { tensor: self.reshape(turns, &nest.sizes(colliding)), loops: colliding.into() };
        let turns = self.spread(nest, turns, &slices.loops);
        let unwritten =
            self.full((-1).into(), ElementType::I64, &Vec::from_iter(kept.iter().map(|&dim| shape[dim])))?;
        let latest = self.scatter_slices(&unwritten, &starts, &turns, Some(Reducer::Max))?;
        let latest = self.gather_slices(nest, &latest, &starts);
        let is_last = self.binary(BinaryOp::Equal, &turns, &latest)?;
        let is_last = self.broadcast(is_last, &Vec::from_iter(0..slices.loops.len()), &slices.indices.shape);
        let beyond = self.full_like(&slices.indices, shape[slices.indexed[0]])?;
        Ok(self.select(&is_last, &slices.indices, &beyond))
    }
}
