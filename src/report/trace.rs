//! A run of the whole pipeline that keeps every stage, and the reasons that the passes gave.

use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Type};
use irc_dialects::shape::Typical;
use irc_dialects::text::value_names;
use irc_passes::memory::Profile;
use irc_passes::sharding::cost::Timeline;
use irc_passes::sharding::partition::{Cause, Division};
use irc_passes::{Context, Pass, Reason, Topic};
use rustc_hash::FxHashMap;

use super::Stats;
use crate::program::context;
use crate::{Options, Program};

pub struct Trace {
    /// As it was given.
    pub original: Program,
    pub input: Program,
    pub stages: Vec<(Pass, Program)>,
    reasons: FxHashMap<(Topic, Arc<str>), Vec<Reason>>,
    causes: FxHashMap<Arc<str>, Cause>,
    /// The layouts that the user wrote, by the names of their values.
    pub pins: FxHashMap<Arc<str>, Arc<Type>>,
    pub divisions: Vec<Division>,
    /// What the passes were told, for running them again.
    pub settings: Context,
    /// The sizes at which the figures below count.
    pub typical: Typical,
    /// Of the fused program.
    pub stats: Stats,
    pub profile: Profile,
    /// None without a cluster.
    pub timeline: Option<Timeline>,
}

impl Trace {
    pub fn of(original: &Program, options: &Options) -> Result<Self> {
        let (settings, input) = (context(options), with_own_names(original));
        let mut context = Context { explains: true, ..settings.clone() };
        let mut stages: Vec<(Pass, Program)> = Vec::new();
        for pass in input.remaining_passes() {
            let before = stages.last().map_or(&input, |(_, program)| program);
            let after = before.run_passes_in(&[pass], &mut context)?;
            stages.push((pass, with_own_names(&after)));
        }
        let mut reasons: FxHashMap<_, Vec<Reason>> = FxHashMap::default();
        for reason in context.reasons {
            reasons.entry((reason.topic, reason.value.clone())).or_default().push(reason);
        }
        let causes = context.account.causes.into_iter().map(|cause| (cause.result.clone(), cause)).collect();
        let pinned = input.function.values().iter().filter(|data| data.ty.dist().is_some());
        let pins = pinned.map(|data| (data.name.clone(), data.ty.clone())).collect();
        let fused = stages.last().map_or(&input, |(_, program)| program);
        let (stats, typical) = (fused.stats_with(options)?, settings.typical(&fused.function));
        let profile = Profile::of(&fused.function, settings.gauge(&typical))?;
        let timeline =
            settings.cluster.as_ref().map(|cluster| Timeline::of(&fused.function, cluster, &typical)).transpose()?;
        let (original, divisions) = (original.clone(), context.account.divisions);
        Ok(Self {
            original,
            input,
            stages,
            reasons,
            causes,
            pins,
            divisions,
            settings,
            typical,
            stats,
            profile,
            timeline,
        })
    }

    /// The program after a pass; the input, if that had been through it already.
    pub fn after(&self, pass: Pass) -> &Program {
        self.stages.iter().find(|(other, _)| *other == pass).map_or(&self.input, |(_, program)| program)
    }

    pub fn reasons(&self, topic: Topic, value: &str) -> &[Reason] {
        self.reasons.get(&(topic, value.into())).map_or(&[], Vec::as_slice)
    }

    /// Why a collective has a result of this name. One that is run again has the name of the first, and a suffix.
    pub fn cause(&self, result: &str) -> Option<&Cause> {
        let mut stems = std::iter::successors(Some(result), |name| Some(name.rsplit_once('.')?.0));
        stems.find_map(|name| self.causes.get(name))
    }

    /// Why a value is in another kernel than each of its neighbours, whichever of the two the reason was kept with.
    pub fn unfused(&self) -> impl Iterator<Item = &Reason> {
        self.reasons.iter().filter(|((topic, _), _)| *topic == Topic::Unfused).flat_map(|(_, reasons)| reasons)
    }
}

/// The program with each value named as it prints, so that a reason is about one value only.
fn with_own_names(program: &Program) -> Program {
    let mut function = Function::clone(&program.function);
    for (data, name) in function.values_mut().iter_mut().zip(value_names(&program.function)) {
        (data.name, data.derived) = (name, false);
    }
    let mut named = program.clone();
    named.function = Arc::new(function);
    named
}
