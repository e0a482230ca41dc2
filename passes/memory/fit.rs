//! Fits a fused function into a limit, and says what stands in the way where that cannot be done.

use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value, Values};
use irc_dialects::shape::Typical;
use irc_dialects::{Error, Quoted, Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffers::{Buffers, is_view};
use super::evict::{Move, Play, Stage};
use super::recipes::{Recipes, again};
use super::{Profile, size_in_words};
use crate::Context;

/// The weights of evicted neighbours that are tried. The first suits a loose limit, and the last a tight one.
const SPREADS: [f64; 3] = [0.001, 0.1, 1.0];
/// How often a budget is corrected by what the lowered program really takes.
const CORRECTIONS: usize = 5;
/// How often the range of budgets is halved in the search for the least.
const HALVINGS: usize = 8;

/// A function with the profile of its memory.
pub struct Fitted {
    pub function: Function,
    pub profile: Profile,
}

/// The function within the limit, or else the nearest that a few tries came.
pub fn fit(function: &Function, limit: i64, cluster: Option<&Cluster>, typical: &Typical) -> Result<Fitted> {
    if function.is_staged() {
        return super::staged::fit(function, limit, true, cluster, typical);
    }
    with_stage(function, cluster, typical, |stage| within(stage, limit, typical))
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
    with_stage(function, cluster, typical, |stage| {
        stage.backward = ends[0];
        let plain = stage.play(i64::MAX, 0.0).ok_or_else(|| error!(Unsupported, "the plan recomputes too much"))?;
        let floor = stage.buffers.held_throughout;
        let budget = floor + ((plain.peak - floor) as f64 * share) as i64;
        let play = match share {
            1.0 => plain,
            0.0 => most_frugal(stage, plain),
            _ => cheapest_within(stage, budget)
                .filter(|play| play.peak <= budget)
                .unwrap_or_else(|| most_frugal(stage, plain)),
        };
        let (mut writer, mut parts) = (Writer::new(stage), Vec::new());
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

pub fn or_least(function: &Function, limit: Option<i64>, context: &mut Context, typical: &Typical) -> Result<Function> {
    let limit = limit.unwrap_or(i64::MAX);
    let cluster = context.cluster_of(function);
    let mut fitted = match function.is_staged() {
        true => super::staged::fit(function, limit, false, cluster.as_ref(), typical)?,
        false => with_stage(function, cluster.as_ref(), typical, |stage| {
            let fitted = within(stage, limit, typical)?;
            if fitted.profile.peak() <= limit { Ok(fitted) } else { least(stage, typical) }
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

fn with_stage<T>(
    function: &Function,
    cluster: Option<&Cluster>,
    typical: &Typical,
    work: impl FnOnce(&mut Stage<'_>) -> Result<T>,
) -> Result<T> {
    let buffers = Buffers::new(function, typical);
    let recipes = Recipes::new(function, &buffers, &Cluster::for_weighing(cluster), typical)?;
    work(&mut Stage::new(function, &buffers, &recipes, unkept(function, &recipes, &buffers)))
}

fn within(stage: &mut Stage<'_>, limit: i64, typical: &Typical) -> Result<Fitted> {
    let mut play = stage.play(i64::MAX, 0.0).ok_or_else(|| error!(Unsupported, "the plan recomputes too much"))?;
    let (mut fitted, mut budget) = (carried_out(stage, &play, typical)?, i64::MAX);
    for round in 0..CORRECTIONS {
        let excess = fitted.profile.peak() - limit;
        if excess <= 0 || (round > 1 && play.peak > budget) {
            break;
        }
        // The play knows nothing of temporaries, or of kernels that write over their operands.
        budget = play.peak.min(budget).saturating_sub(excess.saturating_mul(1 << round.saturating_sub(1)));
        let Some(best) = cheapest_within(stage, budget) else { break };
        play = best;
        fitted = carried_out(stage, &play, typical)?;
    }
    Ok(fitted)
}

/// Or else the play that comes nearest to the budget.
fn cheapest_within(stage: &mut Stage<'_>, budget: i64) -> Option<Play> {
    let key = |play: &Play| (play.peak.max(budget), play.extra_seconds);
    let plays = SPREADS.iter().filter_map(|&spread| stage.play(budget, spread));
    plays.min_by(|a, b| key(a).partial_cmp(&key(b)).expect("no time is NaN"))
}

/// The function with the lowest peak that any budget leads to. It does not depend on the limit, so that peak always fits.
fn least(stage: &mut Stage<'_>, typical: &Typical) -> Result<Fitted> {
    let plain = within(stage, i64::MAX, typical)?;
    let unbounded = stage.play(i64::MAX, 0.0).expect("it has just been played");
    let best = most_frugal(stage, unbounded);
    let frugal = carried_out(stage, &best, typical)?;
    Ok(if frugal.profile.peak() < plain.profile.peak() { frugal } else { plain })
}

fn most_frugal(stage: &mut Stage<'_>, mut best: Play) -> Play {
    let (mut low, mut high) = (stage.buffers.held_throughout, best.peak);
    for _ in 0..HALVINGS {
        let budget = low + (high - low) / 2;
        let play = stage.play(budget, 1.0);
        *if play.as_ref().is_some_and(|play| play.peak <= budget) { &mut high } else { &mut low } = budget;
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
    // A weight may be converted, turned or moved on its way to the gather.
    let source = |value: &Value| match function.ops[buffers.producer(*value)?].operands[..] {
        [only] => Some(only),
        _ => None,
    };
    let comes_of = |value: Value, names: &FxHashSet<&str>| {
        std::iter::successors(Some(value), source).take(6).any(|it| names.contains(&*function.value(it).name))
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

fn carried_out(stage: &Stage<'_>, play: &Play, typical: &Typical) -> Result<Fitted> {
    let mut writer = Writer::new(stage);
    play.moves.iter().try_for_each(|&step| writer.carry_out(step))?;
    Ok(Fitted { profile: Profile::of(&writer.function, typical)?, function: writer.function })
}

struct Writer<'s, 'a> {
    stage: &'s Stage<'a>,
    function: Function,
    /// For an owner that has been made again, the newest copies of it and of those of its views that were needed since.
    latest: FxHashMap<Value, FxHashMap<Value, Value>>,
}

impl<'s, 'a> Writer<'s, 'a> {
    fn new(stage: &'s Stage<'a>) -> Self {
        Self { stage, function: stage.function.without_operations(), latest: FxHashMap::default() }
    }

    fn carry_out(&mut self, step: Move) -> Result<()> {
        match step {
            Move::First(position) => self.first(&self.stage.function.ops[position]),
            Move::Again(recipe) => self.again(recipe)?,
        }
        Ok(())
    }

    fn first(&mut self, op: &Op) {
        let mut op = op.clone();
        // A view stays one of the first copy, and is made anew for the later ones.
        if !is_view(&op) {
            self.read_latest(&mut op);
        }
        if !is_view(&op) || !self.latest.contains_key(&self.stage.buffers.owner(op.result())) {
            self.function.ops.push(op);
        }
    }

    fn read_latest(&mut self, op: &mut Op) {
        op.operands.iter_mut().for_each(|operand| *operand = self.newest(*operand));
        for region in op.regions_mut() {
            region.ops.iter_mut().for_each(|inner| self.read_latest(inner));
            region.results.iter_mut().for_each(|result| *result = self.newest(*result));
        }
    }

    fn newest(&mut self, value: Value) -> Value {
        let (buffers, source) = (self.stage.buffers, self.stage.function);
        let Some(copies) = self.latest.get_mut(&buffers.owner(value)) else { return value };
        let mut views = Vec::new();
        let mut at = value;
        while !copies.contains_key(&at) {
            views.push(&source.ops[buffers.producer(at).expect("a view has an operation")]);
            at = views[views.len() - 1].operands[0];
        }
        for view in views.into_iter().rev() {
            let mut copy = view.clone();
            (copy.operands[0], copy.results[0]) = (copies[&view.operands[0]], again(&mut self.function, view.result()));
            copies.insert(view.result(), copy.result());
            self.function.ops.push(copy);
        }
        copies[&value]
    }

    fn again(&mut self, recipe: usize) -> Result<()> {
        let recipe = &self.stage.recipes.list[recipe];
        let operands: Values = recipe.operands().iter().map(|&operand| self.newest(operand)).collect();
        let (ops, results) = recipe.follow(&mut self.function, &self.stage.function.ops[recipe.op], operands)?;
        self.function.ops.extend(ops);
        for (&old, new) in recipe.results.iter().zip(results) {
            if !self.stage.buffers.is_returned(old) {
                self.latest.insert(old, [(old, new)].into_iter().collect());
            }
        }
        Ok(())
    }
}
