//! Changes of pins that make a step cheaper. Each is compiled before it is offered, and comes with what it saved.

mod proposals;

use irc_dialects::Result;
use irc_passes::memory::{Profile, size_in_words};
use irc_passes::sharding::cost::{Timeline, Totals, time_in_words};
use irc_passes::{Context, Pass};

use self::proposals::{Change, Proposer};
use super::exchange::Exchange;
use super::trace::Trace;
use crate::Program;

/// A trial compiles the whole program again. Together they take about this many operations through the passes.
const OPERATIONS_TRIED: usize = 50_000;
const FEWEST_TRIALS: usize = 6;
const MOST_TRIALS: usize = 48;
const MOST_FOR_AN_EXCHANGE: usize = 2;
/// The least share of the time, or of the bytes, that is worth a change.
const LEAST_SAVING: f64 = 0.01;

struct Proposal<'a> {
    change: Change<'a>,
    /// The position of the exchange that it is for.
    exchange: usize,
    /// The likeliest changes for the dearest exchanges have the least, and are tried first.
    doubt: usize,
}

/// For each exchange, the remedies in words, the best first.
pub fn tried(trace: &Trace, exchanges: &[Exchange<'_>]) -> Result<Vec<Vec<String>>> {
    let (mut found, proposer) = (vec![Vec::new(); exchanges.len()], Proposer::new(trace));
    let mut proposals: Vec<Proposal<'_>> = Vec::new();
    let trials = (OPERATIONS_TRIED / trace.stats.ops.max(1)).clamp(FEWEST_TRIALS, MOST_TRIALS);
    for (at, exchange) in exchanges.iter().enumerate().take(trials).filter(|(_, exchange)| matters(exchange, trace)) {
        let mut changes = proposer.changes(exchange);
        changes.retain(|change| proposals.iter().all(|known| known.change != *change));
        let proposal = |(place, change)| Proposal { change, exchange: at, doubt: at + place };
        proposals.extend(changes.into_iter().enumerate().map(proposal));
    }
    proposals.sort_by_key(|proposal| proposal.doubt);
    let judge = Judge::new(trace)?;
    for Proposal { change, exchange, .. } in proposals.into_iter().take(trials) {
        // A program that is refused, as one that no longer fits, saves nothing.
        if let Some(Ok(Some((saving, words)))) = proposer.changed(&change).map(|program| judge.saving(&program)) {
            found[exchange].push((saving, format!("{}, which {words}", proposer.in_words(&change))));
        }
    }
    let best = |mut remedies: Vec<(f64, String)>| {
        remedies.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        remedies.into_iter().take(MOST_FOR_AN_EXCHANGE).map(|(_, words)| words).collect()
    };
    Ok(found.into_iter().map(best).collect())
}

/// One cause often makes several exchanges, so a part of the least saving is enough.
fn matters(exchange: &Exchange<'_>, Trace { stats, typical, .. }: &Trace) -> bool {
    let bytes = [exchange.bytes, stats.comm_bytes].map(|bytes| typical.size(bytes) as f64);
    let (own, whole) = exchange.seconds.zip(stats.step_seconds).unwrap_or(bytes.into());
    own >= whole * LEAST_SAVING / 4.0
}

#[derive(Clone, Copy)]
struct Figures {
    bytes: i64,
    flops: i64,
    seconds: Option<f64>,
}

impl Figures {
    fn of(program: &Program, trace: &Trace) -> Result<Self> {
        let (function, typical) = (&*program.function, &trace.typical);
        let totals = Totals::of(function)?;
        let timeline = trace.settings.cluster.as_ref().map(|cluster| Timeline::of(function, cluster, typical));
        let seconds = timeline.transpose()?.map(|timeline| timeline.step_seconds());
        Ok(Self { bytes: typical.size(totals.comm_bytes), flops: typical.size(totals.matmul_flops), seconds })
    }

    /// The share that is saved. Without a cluster, nothing says what more work would be worth.
    fn saving_over(self, before: Self) -> f64 {
        match self.seconds.zip(before.seconds) {
            Some((now, before)) => 1.0 - now / before,
            None if self.flops > before.flops => 0.0,
            None => 1.0 - self.bytes as f64 / before.bytes as f64,
        }
    }
}

struct Judge<'a> {
    trace: &'a Trace,
    partitioned: Figures,
    fused: Figures,
}

impl<'a> Judge<'a> {
    fn new(trace: &'a Trace) -> Result<Self> {
        let [partitioned, fused] = [Pass::Partition, Pass::Fusion].map(|pass| Figures::of(trace.after(pass), trace));
        Ok(Self { trace, partitioned: partitioned?, fused: fused? })
    }

    /// What a program saves, as a share and in words. Most changes are found wanting before the dearer passes.
    fn saving(&self, program: &Program) -> Result<Option<(f64, String)>> {
        let (trace, mut context) = (self.trace, Context::clone(&self.trace.settings));
        let is_worth = |saving: f64| saving >= LEAST_SAVING;
        let partitioned = program.run_passes_in(&[Pass::Partition], &mut context)?;
        if !is_worth(Figures::of(&partitioned, trace)?.saving_over(self.partitioned)) {
            return Ok(None);
        }
        let fused = partitioned.run_passes_in(&[Pass::Fusion], &mut context)?;
        let (now, before) = (Figures::of(&fused, trace)?, self.fused);
        let (saving, peak) =
            (now.saving_over(before), Profile::of(&fused.function, context.gauge(&trace.typical))?.peak());
        if !is_worth(saving)
            || context.memory_limit(&trace.input.function).is_some_and(|limit| peak > limit.max(trace.profile.peak()))
        {
            return Ok(None);
        }
        let saved = match now.seconds.zip(before.seconds) {
            Some((now, before)) => format!("{} of the step", time_in_words(before - now)),
            None => format!("{} received", size_in_words(before.bytes - now.bytes)),
        };
        let memory = match peak - trace.profile.peak() {
            0 => String::new(),
            more @ 1.. => format!(" and takes {} more memory", size_in_words(more)),
            less => format!(" and {} of memory", size_in_words(-less)),
        };
        Ok(Some((saving, format!("saves {saved} ({:.0}%){memory}", 100.0 * saving))))
    }
}
