//! Runs a program on its ranks: threads of this process, or under `mpirun` one process each.

#[cfg(feature = "mpi")]
mod processes;
#[cfg(test)]
mod tests;
mod threads;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use irc_dialects::dist::{self, Alone, Communicator, Mesh};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Function, Type};
use irc_dialects::shape::Bindings;
use irc_dialects::{Error, Quoted, Result, ensure, error};

use crate::engine::{Engine, Instance};

/// This process's rank and the number of processes, if a launcher of MPI programs started it.
fn launch() -> Option<(usize, usize)> {
    let number = |name: String| std::env::var(name).ok()?.parse().ok();
    let launched_by = |prefix| Some((number(format!("{prefix}_RANK"))?, number(format!("{prefix}_SIZE"))?));
    ["OMPI_COMM_WORLD", "PMI"].into_iter().find_map(launched_by)
}

/// Whether this process writes outputs: under `mpirun`, only rank 0 does.
pub fn is_leader() -> bool {
    launch().is_none_or(|(rank, _)| rank == 0)
}

/// Whether the ranks are processes started by `mpirun`.
pub fn are_processes() -> bool {
    launch().is_some()
}

/// The error of a rank that waits for another which has stopped.
fn deserted(rank: usize) -> Error {
    error!(Run, "rank {rank} stopped before it had sent its data")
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
}

impl Ranks {
    /// A program that is not partitioned has one rank, whatever its meshes.
    pub fn load(function: Arc<Function>, engine: &dyn Engine) -> Result<Self> {
        let world = if function.is_partitioned() { Mesh::world_size(&function.meshes)? } else { 1 };
        let mut own = 0..world;
        if let Some((rank, count)) = launch().filter(|_| function.is_partitioned() || function.meshes.is_empty()) {
            let needs = if function.meshes.is_empty() { "the program has no mesh and so" } else { "the mesh has" };
            let ranks = if world == 1 { "rank" } else { "ranks" };
            ensure!(
                count == world,
                Input,
                "{needs} {world} {ranks}, but {count} processes run; use `mpirun -n {world}`"
            );
            ensure!(cfg!(feature = "mpi") || world == 1, Unsupported, "this irc was built without the `mpi` feature");
            own = rank..rank + 1;
        }
        let most = threads::MAX_RANKS;
        ensure!(own.len() <= most, Unsupported, "one process runs at most {most} ranks, not {world}; use `mpirun`");
        let mut ranks = Self { function, world, own, instances: Vec::new() };
        for rank in ranks.own.clone() {
            let coords = ranks.on(rank, &Bindings::default());
            ranks.instances.push(engine.load(ranks.weights(rank, &coords)?, &coords)?);
        }
        Ok(ranks)
    }

    fn on(&self, rank: usize, bindings: &Bindings) -> Bindings {
        let mut bindings = bindings.clone();
        self.function.meshes.iter().for_each(|mesh| mesh.bind_coords(rank, &mut bindings));
        bindings
    }

    fn weights(&self, rank: usize, coords: &Bindings) -> Result<Vec<Tensor>> {
        let weights =
            self.function.params.iter().filter_map(|param| Some((param, param.weight.as_ref()?.data.as_ref()?)));
        let block = |(param, data): (&irc_dialects::ir::Param, &Tensor)| {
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
        ty.with_dist(ty.dist.clone().filter(|_| self.world > 1))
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
            return self.instances[0].run(&self.on(0, bindings), &mut arguments, &Alone);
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
            ensure!(argument.ty.dist == ty.dist, Input, "%{name} is {ty}, but its array is {}", argument.ty);
        }
        let mut lent: Vec<Vec<Option<Tensor>>> = self.own.clone().map(|_| Vec::new()).collect();
        for argument in arguments.iter_mut().flatten() {
            lent.iter_mut().zip(argument.blocks.drain(..)).for_each(|(of_rank, block)| of_rank.push(Some(block)));
        }
        let shared: Vec<_> = lent.iter_mut().map(Mutex::new).collect();
        let blocks = self.on_each(|link| {
            let at = link.rank() - self.own.start;
            let mut blocks = shared[at].lock().expect("only this rank locks it");
            self.instances[at].run(&self.on(link.rank(), bindings), &mut blocks, link)
        });
        for (position, argument) in arguments.iter_mut().enumerate() {
            let left: Option<Vec<Tensor>> = lent.iter_mut().map(|of_rank| of_rank[position].take()).collect();
            *argument = argument.take().zip(left).map(|(argument, blocks)| Sharded { blocks, ..argument });
        }
        let blocks = blocks?;
        let outputs = function.outputs.iter().enumerate().map(|(at, output)| Sharded {
            ty: self.spread_as(function.output_type(output)),
            blocks: blocks.iter().map(|of_rank| of_rank[at].clone()).collect(),
        });
        Ok(outputs.collect())
    }

    /// The global array. Under `mpirun` every process must ask for it, and every one gets it.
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
            return processes::run(work).map(|result| vec![result]);
        }
        if self.world == 1 { work(&Alone).map(|result| vec![result]) } else { threads::run(self.world, work) }
    }
}

/// The blocks that make up an array, fetched from the processes that hold them. Each travels behind its shape.
fn blocks_of_holders(array: &Sharded, world: usize, link: &dyn Communicator) -> Result<Vec<Tensor>> {
    let (own, rank, holders) = (&array.blocks[0], link.rank(), dist::holders(&array.ty));
    if holders.len() == 1 {
        return Ok(vec![own.clone()]);
    }
    let message: Vec<u8> =
        own.shape().iter().flat_map(|size| size.to_le_bytes()).chain(own.bytes().iter().copied()).collect();
    let receivers = (0..world).filter(|&other| other != rank && holders.contains(&rank));
    let senders: Vec<usize> = holders.iter().copied().filter(|&holder| holder != rank).collect();
    let received = link.exchange(receivers.map(|other| (other, message.clone())).collect(), &senders)?;
    let read = |message: Vec<u8>| {
        let shape: Vec<usize> =
            message.as_chunks().0.iter().take(array.ty.rank()).map(|&size| usize::from_le_bytes(size)).collect();
        Tensor::from_storage(own.element(), &shape, Arc::new(message), size_of_val(&shape[..]))
    };
    let mut blocks = received.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    if let Some(at) = holders.iter().position(|&holder| holder == rank) {
        blocks.insert(at, own.clone());
    }
    Ok(blocks)
}
