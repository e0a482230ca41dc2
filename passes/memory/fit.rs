//! Fits a fused function into a limit, and says what stands in the way where that cannot be done.

use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Typical;
use irc_dialects::{Error, Quoted, Result, error};
use rustc_hash::FxHashSet;

use super::buffers::Buffers;
use super::evict::{Move, Play, Simulator};
use super::recipes::Recipes;
use super::writer::Writer;
use super::{Gauge, Profile, size_in_words};
use crate::Context;

/// The weights of evicted neighbours that are tried. The first suits a loose limit, and the last a tight one.
const SPREADS: [f64; 3] = [0.001, 0.1, 1.0];
/// How often a budget is corrected by what the lowered program really takes.
const CORRECTIONS: usize = 5;
/// How often the range of budgets is halved in the search for the least.
const HALVINGS: usize = 8;
/// A weight may be converted, turned or moved before it is gathered. So many values are looked at for its name.
const LONGEST_WAY_TO_A_GATHER: usize = 6;

/// A function with the profile of its memory.
pub struct Fitted {
    pub function: Function,
    pub profile: Profile,
}

/// The function within the limit, or else the nearest that a few tries came.
pub fn fit(function: &Function, limit: i64, cluster: Option<&Cluster>, gauge: Gauge<'_>) -> Result<Fitted> {
    if function.is_staged() {
        return super::staged::fit(function, limit, true, cluster, gauge);
    }
    with_simulator(function, cluster, gauge.typical, |simulator| within(simulator, limit, gauge))
}

/// The function with a share of the memory that it takes beside its parameters, as nearly as can be. Its operations
/// run in parts that have these `ends`, of which the first is the forward pass; each of the new ones is given with its part.
pub(super) fn in_parts(
    function: &Function,
    ends: &[usize],
    share: f64,
    cluster: Option<&Cluster>,
    typical: &Typical,
) -> Result<(Function, Vec<usize>)> {
    with_simulator(function, cluster, typical, |simulator| {
        simulator.backward = ends[0];
        let plain = simulator.play_unbounded()?;
        let floor = simulator.buffers.held_throughout;
        let budget = floor + ((plain.peak - floor) as f64 * share) as i64;
        let play = match share {
            1.0 => plain,
            0.0 => most_frugal(simulator, plain),
            _ => cheapest_within(simulator, budget)
                .filter(|play| play.peak <= budget)
                .unwrap_or_else(|| most_frugal(simulator, plain)),
        };
        let (mut writer, mut parts) = (Writer::new(simulator), Vec::new());
        for &step in &play.moves {
            writer.carry_out(step)?;
            // What is made again runs with the operation that it is made for.
            if let Move::First(position) = step {
                parts.resize(writer.function.ops.len(), ends.partition_point(|&end| end <= position));
            }
        }
        parts.resize(writer.function.ops.len(), ends.len() - 1);
        Ok((writer.function, parts))
    })
}

/// The function within the limit, and without the values that its plan asks not to keep. If it does not fit, the error
/// names the least limit that it would.
pub fn as_asked(function: &Function, limit: Option<i64>, context: &mut Context, typical: &Typical) -> Result<Function> {
    let limit = limit.unwrap_or(i64::MAX);
    let (cluster, gauge) = (context.cluster_of(function), context.gauge(typical));
    let mut fitted = match function.is_staged() {
        true => super::staged::fit(function, limit, false, cluster.as_ref(), gauge)?,
        false => with_simulator(function, cluster.as_ref(), typical, |simulator| {
            let fitted = within(simulator, limit, gauge)?;
            if fitted.profile.peak() <= limit { Ok(fitted) } else { least(simulator, gauge) }
        })?,
    };
    let mut sizes = fitted.profile.peak_bytes().symbols();
    sizes.retain(|symbol| limit < i64::MAX && context.sizes.iter().all(|(given, _)| given != symbol));
    let sizes: Vec<String> = sizes.iter().map(|&symbol| format!("{symbol} = {}", typical.symbol(symbol))).collect();
    if !sizes.is_empty() {
        context.warnings.push(format!("memory is fitted at {}; give the real sizes with --dim", sizes.join(", ")));
    }
    if fitted.profile.peak() > limit {
        return Err(too_large(&fitted.profile, limit));
    }
    *fitted.function.unkept_mut() = Default::default();
    Ok(fitted.function)
}

fn with_simulator<T>(
    function: &Function,
    cluster: Option<&Cluster>,
    typical: &Typical,
    work: impl FnOnce(&mut Simulator<'_>) -> Result<T>,
) -> Result<T> {
    let buffers = Buffers::new(function, typical);
    let recipes = Recipes::new(function, &buffers, &Cluster::for_weighing(cluster), typical)?;
    work(&mut Simulator::new(function, &buffers, &recipes, unkept(function, &recipes, &buffers)))
}

fn within(simulator: &mut Simulator<'_>, limit: i64, gauge: Gauge<'_>) -> Result<Fitted> {
    let mut play = simulator.play_unbounded()?;
    let (mut fitted, mut budget) = (carried_out(simulator, &play, gauge)?, i64::MAX);
    for round in 0..CORRECTIONS {
        let excess = fitted.profile.peak() - limit;
        if excess <= 0 || (round > 1 && play.peak > budget) {
            break;
        }
        // The play knows nothing of temporaries, or of kernels that write over their operands.
        budget = play.peak.min(budget).saturating_sub(excess.saturating_mul(1 << round.saturating_sub(1)));
        let Some(best) = cheapest_within(simulator, budget) else { break };
        play = best;
        fitted = carried_out(simulator, &play, gauge)?;
    }
    Ok(fitted)
}

/// The fastest play within a budget, or else the one that comes nearest to it.
fn cheapest_within(simulator: &mut Simulator<'_>, budget: i64) -> Option<Play> {
    let key = |play: &Play| (play.peak.max(budget), play.extra_seconds);
    let plays = SPREADS.iter().filter_map(|&spread| simulator.play(budget, spread));
    plays.min_by(|a, b| key(a).partial_cmp(&key(b)).expect("no time is NaN"))
}

/// The function with the lowest peak that any budget leads to. It does not depend on the limit, so that peak always fits.
fn least(simulator: &mut Simulator<'_>, gauge: Gauge<'_>) -> Result<Fitted> {
    let plain = within(simulator, i64::MAX, gauge)?;
    let unbounded = simulator.play_unbounded()?;
    let best = most_frugal(simulator, unbounded);
    let frugal = carried_out(simulator, &best, gauge)?;
    Ok(if frugal.profile.peak() < plain.profile.peak() { frugal } else { plain })
}

fn most_frugal(simulator: &mut Simulator<'_>, mut best: Play) -> Play {
    let (mut low, mut high) = (simulator.buffers.held_throughout, best.peak);
    for _ in 0..HALVINGS {
        let budget = low + (high - low) / 2;
        let play = simulator.play(budget, 1.0);
        if play.as_ref().is_some_and(|play| play.peak <= budget) {
            high = budget;
        } else {
            low = budget;
        }
        best = play.filter(|play| play.peak < best.peak).unwrap_or(best);
    }
    best
}

fn too_large(least: &Profile, limit: i64) -> Error {
    let kinds = least.by_kind().into_iter().map(|(kind, bytes)| format!("{} of {}", size_in_words(bytes), kind.name()));
    let largest = least.live.iter().take(4).map(|it| format!("%{} ({})", Quoted(&it.name), size_in_words(it.size)));
    error!(
        Input,
        "a rank does not fit in {}; the least that it fits in is {} bytes ({}): {}. The largest values are {}",
        size_in_words(limit),
        least.peak(),
        size_in_words(least.peak()),
        kinds.collect::<Vec<_>>().join(", "),
        largest.collect::<Vec<_>>().join(", ")
    )
}

/// The buffers that the function asks not to keep.
fn unkept(function: &Function, recipes: &Recipes, buffers: &Buffers) -> FxHashSet<Value> {
    let [recompute, regather] = [&function.unkept().recompute, &function.unkept().regather]
        .map(|names| names.iter().map(|name| &**name).collect::<FxHashSet<&str>>());
    let source = |value: &Value| match function.ops[buffers.producer(*value)?].operands[..] {
        [only] => Some(only),
        _ => None,
    };
    let comes_of = |value: Value, names: &FxHashSet<&str>| {
        std::iter::successors(Some(value), source)
            .take(LONGEST_WAY_TO_A_GATHER)
            .any(|it| names.contains(&*function.value(it).name))
    };
    let results = function.ops.iter().flat_map(|op| &op.results).copied();
    let named = results.filter(|&result| recompute.contains(&*function.value(result).name));
    let gathered = recipes.list.iter().filter(|recipe| recipe.is_gather(function)).map(|recipe| recipe.results[0]);
    let gathered = gathered.filter(|&result| comes_of(result, &regather) || comes_of(result, &recompute));
    // Nor is a value kept in the layout that it was moved to.
    let is_move = |op: &&Op| Collective::of(op.def).is_some() && op.operands.len() == 1;
    let moved =
        function.ops.iter().filter(is_move).filter(|op| recompute.contains(&*function.value(op.operands[0]).name));
    named.map(|result| buffers.owner(result)).chain(gathered).chain(moved.map(Op::result)).collect()
}

fn carried_out(simulator: &Simulator<'_>, play: &Play, gauge: Gauge<'_>) -> Result<Fitted> {
    let mut writer = Writer::new(simulator);
    play.moves.iter().try_for_each(|&step| writer.carry_out(step))?;
    Ok(Fitted { profile: Profile::of(&writer.function, gauge)?, function: writer.function })
}
