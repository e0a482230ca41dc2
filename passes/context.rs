//! What passes are told, and what they tell the user.

use std::sync::Arc;

use irc_dialects::Name;
use irc_dialects::dist::Cluster;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::shape::Typical;

use crate::memory::Gauge;

/// The question that a [`Reason`] answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Why the value has its layout.
    Layout,
    /// Why the value is not in one kernel with another.
    Unfused,
}

/// One decision of a pass. Values go by name, since names outlive passes.
#[derive(Clone, Debug)]
pub struct Reason {
    pub topic: Topic,
    pub value: Arc<str>,
    /// The value that the decision follows from, if there is one.
    pub from: Option<Arc<str>>,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Glob patterns for the parameters that `grad` differentiates by.
    pub wrt: Vec<String>,
    /// The fusion stages that are switched off.
    pub disabled_stages: Vec<String>,
    /// Whether fusion counts a GPU's costs and memory. Any device can run what it makes, either way.
    pub is_for_gpu: bool,
    /// With one, plans are priced in seconds, and fitted to its devices.
    pub cluster: Option<Arc<Cluster>>,
    /// The bytes that a rank may take, if not those of the cluster's device.
    pub memory: Option<i64>,
    /// The values at which some unbound symbols count.
    pub sizes: Vec<(Name, i64)>,
    /// Whether reasons are wanted. Wording them takes time, so a plain compile does without.
    pub explains: bool,
    pub reasons: Vec<Reason>,
    pub account: crate::sharding::partition::Account,
    pub warnings: Vec<String>,
}

impl Context {
    pub fn typical(&self, function: &Function) -> Typical {
        Typical::of(function, &self.sizes)
    }

    pub fn gauge<'a>(&self, typical: &'a Typical) -> Gauge<'a> {
        Gauge { typical, is_for_gpu: self.is_for_gpu }
    }

    /// The same settings, with nothing told yet. Sizes count in a task as they do in its whole function.
    pub(crate) fn for_a_task(&self, whole: &Function) -> Self {
        let (typical, mut sizes) = (self.typical(whole), Vec::new());
        for dim in whole.params().iter().flat_map(|param| &whole.global_type(param).shape) {
            sizes.extend(dim.symbols().into_iter().map(|symbol| (symbol, typical.symbol(symbol))));
        }
        sizes.sort_by_key(|(symbol, _)| symbol.as_str());
        sizes.dedup();
        let Self { disabled_stages, cluster, explains, .. } = self;
        Self {
            disabled_stages: disabled_stages.clone(),
            is_for_gpu: self.is_for_gpu,
            cluster: cluster.clone(),
            sizes,
            explains: *explains,
            ..Self::default()
        }
    }

    /// The cluster as one of the function's ranks has it.
    pub fn cluster_of(&self, function: &Function) -> Option<Cluster> {
        self.cluster.as_ref().map(|cluster| cluster.among(function.meshes()))
    }

    pub fn memory_limit(&self, function: &Function) -> Option<i64> {
        self.memory.or_else(|| self.cluster_of(function).map(|cluster| cluster.device.memory as i64))
    }

    pub fn explain(&mut self, topic: Topic, value: &Arc<str>, from: Option<&Arc<str>>, text: impl FnOnce() -> String) {
        if self.explains {
            self.reasons.push(Reason { topic, value: value.clone(), from: from.cloned(), text: text() });
        }
    }
}
