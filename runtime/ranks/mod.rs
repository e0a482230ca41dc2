//! Runs a program on its ranks: threads of this process, or MPI processes with one rank each.

mod blocks;
mod common;
mod cores;
mod launch;
#[cfg(feature = "mpi")]
mod processes;
mod staged;
#[cfg(test)]
mod tests;
mod threads;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use irc_dialects::dist::{self, Alone, Communicator, Mesh, RankGroup};
use irc_dialects::internal::*;
use irc_dialects::interp::{Sizes, Tensor};
use irc_dialects::ir::{Function, Param, Type};
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, ensure, error};

use self::launch::Process;
pub use self::launch::{RankMode, is_launched, is_leader};
pub use self::staged::StagedEngine;
use crate::engine::{Engine, Instance};
use crate::heap::Heap;
use crate::lock;

/// The cores that are this process's: all that it may use, or its part of those that it shares with other ranks.
pub fn cores(mode: RankMode) -> Result<usize> {
    Ok(Process::of(mode)?.map_or_else(cores::available, |process| process.cores))
}

/// The threads of one rank. Those of this process share the `threads` that were asked for, or else its [`cores()`].
pub fn threads_per_rank(function: &Function, mode: RankMode, threads: Option<usize>) -> Result<usize> {
    Ok(match Process::of(mode)? {
        Some(process) => threads.unwrap_or(process.cores).max(1),
        None => (threads.unwrap_or_else(cores::available) / world_size(function)?).max(1),
    })
}

/// A program that is not partitioned has one rank, whatever its meshes.
fn world_size(function: &Function) -> Result<usize> {
    if function.is_partitioned() { Mesh::world_size(function.meshes()) } else { Ok(1) }
}

/// The ranks that this process runs.
fn own_ranks(function: &Function, mode: RankMode) -> Result<Range<usize>> {
    let world = world_size(function)?;
    // Unless processes were asked for, each of them may run a program that has no mesh on its own.
    let is_spread = function.is_partitioned() || (function.meshes().is_empty() && mode == RankMode::Processes);
    let process = if is_spread { Process::of(mode)? } else { None };
    let Some(Process { rank, count, .. }) = process else {
        let most = threads::MAX_RANKS;
        ensure!(world <= most, Unsupported, "one process runs at most {most} ranks, not {world}; use `mpirun`");
        return Ok(0..world);
    };
    let needs = if function.meshes().is_empty() { "the program has no mesh and so" } else { "the mesh has" };
    let ranks = if world == 1 { "rank" } else { "ranks" };
    let run = if count == 1 { "process runs" } else { "processes run" };
    ensure!(count == world, Input, "{needs} {world} {ranks}, but {count} {run}; use `mpirun -n {world}`");
    Ok(rank..rank + 1)
}

/// An array as the ranks of this process hold it. Cloning it shares the data.
#[derive(Clone, Debug)]
pub struct Sharded {
    ty: Type,
    blocks: Vec<Tensor>,
}

/// A program with its weights on the ranks.
pub struct Ranks {
    function: Arc<Function>,
    world: usize,
    /// The ranks of this process, and their instances.
    own: Range<usize>,
    instances: Vec<Box<dyn Instance>>,
    /// The memory of collectives, which is kept from one run to the next.
    heap: Heap,
}

impl Ranks {
    pub fn load(function: Arc<Function>, engine: &dyn Engine, mode: RankMode) -> Result<Self> {
        let (world, own) = (world_size(&function)?, own_ranks(&function, mode)?);
        let mut ranks = Self { function, world, own, instances: Vec::new(), heap: Heap::default() };
        for rank in ranks.own.clone() {
            let coords = ranks.with_coords(rank, &Bindings::default());
            ranks.instances.push(engine.load(rank, ranks.weights(rank, &coords)?, &coords)?);
        }
        Ok(ranks)
    }

    /// How many ranks this process runs.
    pub fn in_this_process(&self) -> usize {
        self.own.len()
    }

    /// The bindings with a rank's coordinates on every mesh.
    fn with_coords(&self, rank: usize, bindings: &Bindings) -> Bindings {
        let mut bindings = bindings.clone();
        self.function.meshes().iter().for_each(|mesh| mesh.bind_coords(rank, &mut bindings));
        bindings
    }

    fn weights(&self, rank: usize, coords: &Bindings) -> Result<Vec<Tensor>> {
        let weights =
            self.function.params().iter().filter_map(|param| Some((param, param.weight.as_ref()?.data.as_ref()?)));
        let block = |(param, data): (&Param, &Tensor)| {
            let block = dist::shard(data, &self.spread_as(self.function.global_type(param)), coords, rank)?;
            if block.count() < data.count() {
                data.release();
            }
            Ok(block)
        };
        weights.map(block).collect()
    }

    /// A global type, with its layout only if the program heeds it.
    fn spread_as(&self, ty: &Type) -> Type {
        ty.with_dist(ty.dist().clone().filter(|_| self.world > 1))
    }

    fn argument_type(&self, position: usize) -> Result<Type> {
        let param =
            self.function.arguments().nth(position).ok_or_else(|| error!(Internal, "no argument {position}"))?;
        Ok(self.spread_as(self.function.global_type(param)))
    }

    /// The outputs for some arguments, all of them global arrays.
    pub fn run(&self, bindings: &Bindings, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        if self.world == 1 {
            let mut arguments: Vec<Option<Tensor>> = arguments.iter().cloned().map(Some).collect();
            return self.instances[0].run(&self.with_coords(0, bindings), &mut arguments, &Alone);
        }
        let types = self.function.arguments().map(|param| self.function.global_type(param).clone());
        let arguments = types.zip(arguments).map(|(ty, array)| self.cut(ty, array, bindings).map(Some));
        self.gather_all(&self.run_sharded(bindings, &mut arguments.collect::<Result<Vec<_>>>()?)?, bindings)
    }

    /// Puts a global array on the ranks, in the layout of the argument at `position`.
    pub fn scatter(&self, position: usize, array: &Tensor, bindings: &Bindings) -> Result<Sharded> {
        self.cut(self.argument_type(position)?, array, bindings)
    }

    fn cut(&self, ty: Type, array: &Tensor, bindings: &Bindings) -> Result<Sharded> {
        let blocks = self.own.clone().map(|rank| dist::shard(array, &ty, bindings, rank));
        Ok(Sharded { blocks: blocks.collect::<Result<_>>()?, ty })
    }

    /// As [`Self::run`], where arguments and outputs stay on their ranks. An argument is taken if some rank has
    /// written over its block, which happens only to blocks that nothing else shares.
    pub fn run_sharded(&self, bindings: &Bindings, arguments: &mut [Option<Sharded>]) -> Result<Vec<Sharded>> {
        let function = &*self.function;
        for (param, argument) in function.arguments().zip(arguments.iter().flatten()).filter(|_| self.world > 1) {
            let (name, ty) = (Quoted(&function.value(param.value).name), function.global_type(param));
            ensure!(argument.ty.dist() == ty.dist(), Input, "%{name} is {ty}, but its array is {}", argument.ty);
        }
        let mut lent: Vec<Vec<Option<Tensor>>> = self.own.clone().map(|_| Vec::new()).collect();
        for argument in arguments.iter_mut().flatten() {
            lent.iter_mut().zip(argument.blocks.drain(..)).for_each(|(of_rank, block)| of_rank.push(Some(block)));
        }
        let shared: Vec<_> = lent.iter_mut().map(Mutex::new).collect();
        let blocks = self.on_each(|link| {
            let at = link.rank() - self.own.start;
            let mut blocks = lock(&shared[at]);
            self.instances[at].run(&self.with_coords(link.rank(), bindings), &mut blocks, link)
        });
        self.heap.trim();
        for (position, argument) in arguments.iter_mut().enumerate() {
            let left: Option<Vec<Tensor>> = lent.iter_mut().map(|of_rank| of_rank[position].take()).collect();
            *argument = argument.take().zip(left).map(|(argument, blocks)| Sharded { blocks, ..argument });
        }
        let blocks = blocks?;
        let outputs = function.outputs().iter().enumerate().map(|(at, output)| Sharded {
            ty: self.spread_as(function.output_type(output)),
            blocks: blocks.iter().map(|of_rank| of_rank[at].clone()).collect(),
        });
        Ok(outputs.collect())
    }

    /// The global array. Where ranks are processes, every one must ask for it, and every one gets it.
    pub fn gather(&self, array: &Sharded, bindings: &Bindings) -> Result<Tensor> {
        Ok(self.gather_all(std::slice::from_ref(array), bindings)?.remove(0))
    }

    fn gather_all(&self, arrays: &[Sharded], bindings: &Bindings) -> Result<Vec<Tensor>> {
        let assemble = |array: &Sharded, blocks: Vec<Tensor>| dist::assemble(&blocks, &array.ty, bindings);
        if self.own.len() == self.world {
            let held =
                |array: &Sharded| dist::holders(&array.ty).into_iter().map(|rank| array.blocks[rank].clone()).collect();
            return arrays.iter().map(|array| assemble(array, held(array))).collect();
        }
        let everywhere = |link: &dyn Communicator| {
            arrays.iter().map(|array| assemble(array, blocks_of_holders(array, self.world, link)?)).collect()
        };
        Ok(self.on_each(everywhere)?.remove(0))
    }

    /// What `work` gives on each rank of this process.
    fn on_each<T: Send>(&self, work: impl Fn(&dyn Communicator) -> Result<T> + Sync) -> Result<Vec<T>> {
        #[cfg(feature = "mpi")]
        if self.own.len() < self.world {
            return processes::run(&self.heap, work).map(|result| vec![result]);
        }
        if self.world == 1 {
            work(&Alone).map(|result| vec![result])
        } else {
            threads::run(self.world, &self.heap, work)
        }
    }
}

/// The blocks that make up an array, fetched from the processes that hold them.
fn blocks_of_holders(array: &Sharded, world: usize, link: &dyn Communicator) -> Result<Vec<Tensor>> {
    let (own, holders) = (&array.blocks[0], dist::holders(&array.ty));
    let has_a_block = |rank: usize| array.ty.dist().as_ref().is_none_or(|layout| layout.mesh.contains(rank));
    if holders.len() == 1 && (0..world).all(has_a_block) {
        return Ok(vec![own.clone()]);
    }
    let (everyone, dims) = (RankGroup::new((0..world).collect(), link.rank()), array.ty.rank());
    // The shapes travel too, since a size may depend on data.
    let own_shape = (0..dims).map(|dim| if has_a_block(link.rank()) { own.shape()[dim] as i64 } else { 0 });
    let own_shape = Tensor::new(&[dims], own_shape.collect())?;
    let sizes = link.all_gather(&everyone, &own_shape, &vec![dims; world])?.to_i64();
    let shape = |rank: usize| sizes[rank * dims..][..dims].iter().map(|&size| size as usize).collect::<Sizes>();
    let mut counts = vec![0; world];
    for &holder in &holders {
        counts[holder] = shape(holder).iter().product();
    }
    let all = link.all_gather(&everyone, &dist::stretch_of(own, 0..counts[link.rank()])?, &counts)?;
    let ranges: Vec<Range<usize>> = dist::end_to_end(&counts).collect();
    holders.iter().map(|&holder| dist::stretch_of(&all, ranges[holder].clone())?.reshaped(&shape(holder))).collect()
}
