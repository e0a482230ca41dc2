//! What completion pays for a strategy and for a reshard.

use irc_dialects::dist::{Axes, Cluster, Collective, Transfer, spelled_out};
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Type};
use irc_dialects::shape::{Dim, Typical};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::meter::{Arithmetic, Traffic};
use super::{Cost, ONE_BYTE_MOVED, ONE_COLLECTIVE, Touched, bytes_moved, of_seconds, of_traffic, repeated, seconds};
use crate::fusion::body_cost;
use crate::sharding::catalogue::Catalogue;
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::route::{self, Move};

/// Overlap is bounded by the work that there is, which a single choice cannot know. So no collective is ever free.
const MOST_HIDDEN: f64 = 0.75;

/// Without a cluster, each whole MiB that is kept for the backward pass counts as so many bytes moved. So no plan holds
/// far more only to move a little less.
const BYTES_FOR_A_MIB_KEPT: f64 = 32768.0;

const RESHARDS_A_TASK: usize = 8;

/// How much a choice matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Weight {
    /// How often it is carried out in a step.
    pub runs: u32,
    /// How many of its buffers are held at the peak, in units of [`Self::KEPT`].
    pub kept: u32,
    /// Whether its collectives can overlap with work.
    pub can_hide: bool,
}

impl Weight {
    pub const KEPT: u32 = 1 << 10;
}

#[derive(Clone, Copy)]
struct Price {
    once: Cost,
    /// The part of it that is spent along axes which do not split the batch.
    beside_batch: Cost,
    /// Of the buffer that it fills.
    bytes: f64,
}

pub struct Prices {
    pub cluster: Option<Cluster>,
    pub typical: Typical,
    /// The seconds that a byte at the peak is worth.
    pub of_memory: f64,
    /// In a pipeline whose memory has no price: the micro-batches, and the axes that split the batch. What a stage
    /// gathers of its weights it holds throughout the step. So that it does not undo a tensor-parallel split of them,
    /// their moves along any other axis count for each micro-batch.
    pub micro_batches: Option<(u32, Axes)>,
    strategies: FxHashMap<StrategyId, Price>,
    reshards: FxHashMap<(TypeId, TypeId), Price>,
}

impl Prices {
    pub fn new(cluster: Option<Cluster>, typical: Typical) -> Self {
        let (strategies, reshards) = Default::default();
        Self { cluster, typical, of_memory: 0.0, micro_batches: None, strategies, reshards }
    }

    /// Whether the costs are those that the catalogue has already.
    fn are_plain(&self, weight: Weight) -> bool {
        self.cluster.is_none() && self.micro_batches.is_none() && self.typical.is_usual() && weight.kept < Weight::KEPT
    }

    pub fn of_strategy(&mut self, id: StrategyId, weight: Weight, catalogue: &Catalogue<'_>) -> Cost {
        if self.are_plain(weight) {
            return repeated(catalogue.inner_cost(id), weight.runs);
        }
        let price = self.strategies.get(&id).copied().unwrap_or_else(|| self.price_strategy(id, catalogue));
        self.strategies.insert(id, price);
        self.weighted(price, weight)
    }

    pub fn of_reshard(&mut self, from: TypeId, to: TypeId, weight: Weight, catalogue: &mut Catalogue<'_>) -> Cost {
        if from == to {
            return 0;
        }
        if self.are_plain(weight) {
            return repeated(catalogue.route(from, to).cost, weight.runs);
        }
        let price = self.reshards.get(&(from, to)).copied().unwrap_or_else(|| self.price_reshard(from, to, catalogue));
        self.reshards.insert((from, to), price);
        self.weighted(price, weight)
    }

    /// Prices the reshards from each of some types to each of others on all cores, since a search spends most time here.
    pub fn prepare_reshards(&mut self, from: &[TypeId], to: &[TypeId], catalogue: &Catalogue<'_>) {
        if self.cluster.is_none() {
            return;
        }
        let pairs = from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to)));
        let new: FxHashSet<_> = pairs.filter(|pair| pair.0 != pair.1 && !self.reshards.contains_key(pair)).collect();
        let new = Vec::from_iter(new).into_par_iter().with_min_len(RESHARDS_A_TASK);
        let priced: Vec<_> = new.map(|(from, to)| ((from, to), self.price_reshard(from, to, catalogue))).collect();
        self.reshards.extend(priced);
    }

    pub fn block_bytes(&self, ty: &Type) -> f64 {
        self.typical.size(ty.block_bytes()) as f64
    }

    fn weighted(&self, Price { mut once, beside_batch, bytes }: Price, weight: Weight) -> Cost {
        if let Some((count, _)) = self.micro_batches.as_ref().filter(|_| weight.can_hide) {
            once += repeated(beside_batch, count - 1);
        }
        if let Some(cluster) = self.cluster.as_ref().filter(|_| weight.can_hide) {
            once -= (bytes_moved(once) as f64 * cluster.overlap.min(MOST_HIDDEN)) as Cost * ONE_BYTE_MOVED;
        }
        let held = bytes * f64::from(weight.kept) / f64::from(Weight::KEPT);
        let holding = match self.cluster {
            Some(_) => of_seconds(self.of_memory * held),
            None if weight.kept < Weight::KEPT => 0,
            None => ((held / f64::from(1 << 20)).floor() * BYTES_FOR_A_MIB_KEPT).min(1e12) as Cost * ONE_BYTE_MOVED,
        };
        repeated(once, weight.runs) + holding
    }

    fn of_collective(&self, kind: Collective, transfer: &Transfer) -> Cost {
        if kind == Collective::LocalSlice {
            return 0;
        }
        let traffic = Traffic::new(kind, std::slice::from_ref(transfer));
        match &self.cluster {
            Some(cluster) => of_seconds(seconds::of_collective(cluster, &traffic, &self.typical)) + ONE_COLLECTIVE,
            None => of_traffic(self.typical.size(traffic.bytes)),
        }
    }

    fn price_reshard(&self, from: TypeId, to: TypeId, catalogue: &Catalogue<'_>) -> Price {
        let (start, goal) = (catalogue.ty(from), catalogue.ty(to));
        let route = route::between(start, goal, catalogue.facts());
        let (mut at, mut once, mut beside_batch) = (&**start, route.cost % ONE_COLLECTIVE, 0);
        for (how, next) in &route.steps {
            if let Move::Collective(kind) = how {
                let transfer = route::transfer(at, next);
                let cost = self.of_collective(*kind, &transfer);
                let is_beside =
                    |(_, of_batch): &(u32, Axes)| transfer.axes().iter().any(|axis| !of_batch.contains(axis));
                once += cost;
                beside_batch += if self.micro_batches.as_ref().is_some_and(is_beside) { cost } else { 0 };
            }
            at = next;
        }
        Price { once, beside_batch, bytes: self.block_bytes(goal) }
    }

    fn price_strategy(&self, id: StrategyId, catalogue: &Catalogue<'_>) -> Price {
        let (rule, strategy) = (catalogue.rule(catalogue.rule_of(id)), catalogue.strategy(id));
        let types: Vec<Type> = catalogue.port_types(id).iter().map(|&ty| Type::clone(catalogue.ty(ty))).collect();
        let exchanges = strategy.exchanges(rule, &strategy.working_types(rule, &types));
        let mut once = exchanges.iter().map(|(kind, transfer)| self.of_collective(*kind, transfer)).sum();
        let bytes = self.block_bytes(&types[types.len() - 1]);
        let works = rule.description.as_ref().filter(|nest| !nest.only_moves_data());
        if let Some((nest, cluster)) = works.zip(self.cluster.as_ref()) {
            let loops = strategy.factors.iter().zip(&nest.factors);
            let parts = loops.flat_map(|(parts, factor)| spelled_out(parts, factor.size));
            let steps: Dim = parts.map(|part| part.full_block(strategy.mesh)).product();
            let vector_flops = self.typical.size(steps) as f64
                * f64::from(body_cost(nest) + u32::from(nest.combine != Combine::Assign));
            // What is no contraction will be fused with others, so its operands seldom come from memory.
            let (arithmetic, in_memory) = match nest.is_contraction() {
                true => {
                    let all = types.iter().map(|ty| self.block_bytes(ty)).sum();
                    (Arithmetic { flops: steps * 2, element: types[0].element, vector_flops: 0.0 }, all)
                }
                false => (Arithmetic { flops: Dim::ZERO, element: types[0].element, vector_flops }, bytes / 2.0),
            };
            let touched = Touched { in_memory, in_cache: 0.0 };
            once += of_seconds(
                seconds::of_kernel(&cluster.device, arithmetic, touched, &self.typical) - cluster.device.launch,
            );
        }
        Price { once, beside_batch: 0, bytes }
    }
}
