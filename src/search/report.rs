//! What a search found.

use std::fmt;

use irc_passes::memory::size_in_words;
use irc_passes::sharding::cost::time_in_words;
use irc_passes::sharding::search::Outcome;

/// The outcome of [`Program::search_plan`](crate::Program::search_plan). It displays as a report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The text of a plan file, for [`Program::with_plan`](crate::Program::with_plan).
    pub plan: String,
    /// What that plan gives.
    pub best: Contender,
    /// Other plans that were tried, the best first.
    pub runners_up: Vec<Contender>,
    unbound_sizes: Vec<String>,
}

/// A plan that was tried in full.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contender {
    /// What each axis of the mesh does, as in `dp = 8: data; tp = 8: tensor`.
    pub summary: String,
    /// The time of a step.
    pub step_seconds: f64,
    /// The memory of a rank.
    pub peak_bytes: u64,
    /// For the best plan, where its time goes. For the others, why they lost.
    pub remark: String,
}

impl Search {
    pub(super) fn new(
        plan: String,
        (summary, best): (&str, &Outcome),
        others: &[(&str, &Outcome)],
        limit: i64,
        unbound_sizes: Vec<String>,
    ) -> Self {
        let contender = |summary: &str, outcome: &Outcome, remark: String| Contender {
            summary: summary.into(),
            step_seconds: outcome.seconds,
            peak_bytes: outcome.peak_bytes as u64,
            remark,
        };
        let loser =
            |&(summary, outcome): &(&str, &Outcome)| contender(summary, outcome, why_it_lost(outcome, best, limit));
        let (best, runners_up) = (contender(summary, best, where_time_goes(best)), others.iter().map(loser).collect());
        Self { plan, best, runners_up, unbound_sizes }
    }
}

fn parts(outcome: &Outcome) -> [(&'static str, f64); 4] {
    let Outcome { seconds, collective_seconds, waiting_seconds, repeated_seconds, .. } = *outcome;
    [
        ("kernels", seconds - collective_seconds - waiting_seconds - repeated_seconds),
        ("collectives", collective_seconds),
        ("waiting for other stages", waiting_seconds),
        ("computing and gathering again", repeated_seconds),
    ]
}

fn where_time_goes(outcome: &Outcome) -> String {
    let parts = parts(outcome).into_iter().filter(|(_, seconds)| *seconds > 0.0);
    let mut words =
        parts.map(|(what, seconds)| format!("{} in {what}", time_in_words(seconds))).collect::<Vec<_>>().join(", ");
    let (recomputed, regathered) = (outcome.recomputed.len(), outcome.regathered.len());
    if recomputed + regathered > 0 {
        words += &format!("; to fit, it repeats {recomputed} values and {regathered} gathers");
    }
    words
}

fn why_it_lost(own: &Outcome, best: &Outcome, limit: i64) -> String {
    if !own.fits {
        return format!("it does not fit in {}", size_in_words(limit));
    }
    let losses = parts(own).into_iter().zip(parts(best)).map(|((what, own), (_, best))| (what, own - best));
    match losses.max_by(|(_, a), (_, b)| a.total_cmp(b)).filter(|_| own.seconds > best.seconds) {
        Some((what, more)) => {
            format!("{:.2}x the time: {} more in {what}", own.seconds / best.seconds, time_in_words(more))
        }
        None => "it is as fast, to within what a plan's pins can hold".into(),
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, memory) = (time_in_words(self.step_seconds), size_in_words(self.peak_bytes as i64));
        writeln!(f, "  {time:>9} {memory:>10}  {}\n{:24}{}", self.summary, "", self.remark)
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The best plan:\n{}", self.best)?;
        if !self.runners_up.is_empty() {
            writeln!(f, "Runners-up:")?;
        }
        self.runners_up.iter().try_for_each(|other| other.fmt(f))?;
        if !self.unbound_sizes.is_empty() {
            writeln!(f, "This is at {}; give the real sizes with --dim.", self.unbound_sizes.join(", "))?;
        }
        Ok(())
    }
}
