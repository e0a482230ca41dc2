//! What a plan really costs: the figures of the program that the rest of the pipeline makes of it.

use std::cmp::Ordering;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Result, error};

use crate::manager::fuse;
use crate::memory::Profile;
use crate::sharding::cost::{Activity, Span, Timeline};
use crate::sharding::pipeline;
use crate::{Context, memory};

#[derive(Clone, Debug)]
pub struct Outcome {
    pub fits: bool,
    /// Where it does not fit, what was the nearest to be found.
    pub peak_bytes: i64,
    /// Of a step, with all that follows.
    pub seconds: f64,
    /// In collectives that no work hides, the first time that they run.
    pub collective_seconds: f64,
    /// In waiting for other stages of a pipeline.
    pub waiting_seconds: f64,
    /// In computing and gathering again.
    pub repeated_seconds: f64,
    /// The values that are computed again, and those whose gathers are repeated.
    pub recomputed: Vec<Arc<str>>,
    pub regathered: Vec<Arc<str>>,
}

/// The lesser is the better, so a plan that fits comes before all that do not.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Ranking {
    Fits { seconds: f64 },
    TooLarge { bytes: f64 },
}

impl Ranking {
    pub fn scaled(self, factor: f64) -> Self {
        match self {
            Self::Fits { seconds } => Self::Fits { seconds: factor * seconds },
            Self::TooLarge { bytes } => Self::TooLarge { bytes: factor * bytes },
        }
    }
}

impl Outcome {
    pub fn of(completed: &Function, context: &mut Context) -> Result<Self> {
        Ok(Self::unless_slower(completed, context, f64::INFINITY)?.expect("no plan takes for ever"))
    }

    /// None if a step takes longer than `bound` seconds, and would still have to be fitted into memory.
    pub fn unless_slower(completed: &Function, context: &mut Context, bound: f64) -> Result<Option<Self>> {
        let (Some(cluster), Some(limit)) = (context.cluster_of(completed), context.memory_limit(completed)) else {
            return Err(error!(Internal, "an outcome needs a cluster"));
        };
        let fused = memory::in_frugal_order(fuse(&pipeline::run(completed, context)?, context)?, context)?;
        context.warnings.clear();
        let typical = context.typical(&fused);
        let before = Timeline::of(&fused, &cluster, &typical)?;
        if before.step_seconds() > bound
            && (fused.is_staged() || Profile::of(&fused, context.gauge(&typical))?.peak() > limit)
        {
            return Ok(None);
        }
        let fitted = memory::fit(&fused, limit, Some(&cluster), context.gauge(&typical))?;
        let is_as_it_was = fitted.function.ops.len() == fused.ops.len();
        let after = if is_as_it_was { before.clone() } else { Timeline::of(&fitted.function, &cluster, &typical)? };
        let collectives = before.spans.iter().filter(|span| matches!(span.activity, Activity::Collective(..)));
        let (mut recomputed, mut regathered) = (Vec::new(), Vec::new());
        let results = fitted.function.ops.iter().flat_map(|op| &op.results);
        for name in results.filter_map(|&result| fitted.function.value(result).name.strip_suffix(memory::AGAIN)) {
            match name.split_once(".all_gather") {
                Some((source, _)) => regathered.push(source.into()),
                None => recomputed.push(name.into()),
            }
        }
        let waiting = before.spans.iter().filter(|span| span.activity == Activity::Waiting);
        Ok(Some(Self {
            fits: fitted.profile.peak() <= limit,
            peak_bytes: fitted.profile.peak(),
            seconds: after.step_seconds(),
            collective_seconds: collectives.map(Span::exposed).sum(),
            waiting_seconds: waiting.map(|span| span.seconds).sum(),
            repeated_seconds: after.step_seconds() - before.step_seconds(),
            recomputed,
            regathered,
        }))
    }

    pub fn ranking(&self) -> Ranking {
        if self.fits {
            Ranking::Fits { seconds: self.seconds }
        } else {
            Ranking::TooLarge { bytes: self.peak_bytes as f64 }
        }
    }

    /// By their rankings, so the better is the lesser.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.ranking().partial_cmp(&other.ranking()).expect("no time is NaN")
    }
}
