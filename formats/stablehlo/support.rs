//! Finds all that a program uses and irc lacks, to report it in one error, and refuses one that is too large.

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::{Result, ensure, error};
use rustc_hash::FxHashMap;

use super::operators;
use super::signature::Entry;
use super::syntax::{Dict, Func, Id, Module, Op, Region, Ty};

/// The most lines that are named for one thing.
const MAX_NAMED: usize = 5;
/// The most regions and calls around an operation.
const MAX_DEPTH: usize = 64;
/// The most operations, operands and results, with all calls inlined.
pub const MAX_SIZE: usize = 4_000_000;

pub fn check(module: &Module<'_>, entry: &Entry<'_>) -> Result<()> {
    let mut survey = Survey { module, missing: IndexMap::new(), extents: FxHashMap::default(), is_manual: false };
    let Extent { size, .. } = survey.function(entry.function, 0)?;
    survey.report()?;
    ensure!(
        size <= MAX_SIZE,
        Unsupported,
        "with its calls inlined, the program has over {MAX_SIZE} operations and values"
    );
    Ok(())
}

/// What an operation counts towards [`MAX_SIZE`].
pub fn size_of(op: &Op<'_>) -> usize {
    1 + op.operands.len() + op.results.len()
}

#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    depth: usize,
}

struct Survey<'m> {
    module: &'m Module<'m>,
    /// The offsets at which each thing is used.
    missing: IndexMap<String, Vec<usize>>,
    /// By the offset of a function. None while it is being looked at.
    extents: FxHashMap<usize, Option<Extent>>,
    /// Whether a manual computation is being looked at.
    is_manual: bool,
}

impl Survey<'_> {
    fn lacks(&mut self, what: String, offset: usize) {
        self.missing.entry(what).or_default().push(offset);
    }

    fn function(&mut self, function: &Func<'_>, depth: usize) -> Result<Extent> {
        if let Some(&known) = self.extents.get(&function.offset) {
            return known.ok_or_else(|| error!(Unsupported, "a function calls itself"));
        }
        let body = function.body.as_ref().ok_or_else(|| error!(Unsupported, "a function has no body"))?;
        self.extents.insert(function.offset, None);
        function.param_attrs.iter().chain(&function.result_attrs).for_each(|it| self.shardings(it, function.offset));
        let extent = self.region(body, depth)?;
        self.extents.insert(function.offset, Some(extent));
        Ok(extent)
    }

    fn region(&mut self, region: &Region<'_>, depth: usize) -> Result<Extent> {
        let too_deep = || error!(Unsupported, "regions and calls nest more than {MAX_DEPTH} deep");
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        region.params.iter().for_each(|&param| self.value(param));
        let mut whole = Extent { size: region.params.len(), depth: 0 };
        for op in &region.ops {
            self.operation(op);
            let was_manual = self.is_manual;
            self.is_manual |= op.name == "sdy.manual_computation";
            let regions = op.regions.iter().map(|inner| self.region(inner, depth + 1));
            let mut inner: Vec<Extent> = regions.collect::<Result<_>>().map_err(|error| error.at(op.offset))?;
            self.is_manual = was_manual;
            if let Some(name) = operators::callee_of(op) {
                let callee = self.module.functions.get(name).ok_or_else(|| error!(Invalid, "there is no `@{name}`"));
                inner.push(callee.and_then(|it| self.function(it, depth + 1)).map_err(|error| error.at(op.offset))?);
            }
            whole.size =
                inner.iter().map(|it| it.size).fold(whole.size, usize::saturating_add).saturating_add(size_of(op));
            whole.depth = inner.iter().map(|it| it.depth + 1).fold(whole.depth, usize::max);
            if depth + whole.depth > MAX_DEPTH {
                return Err(too_deep().at(op.offset));
            }
        }
        Ok(whole)
    }

    fn operation(&mut self, op: &Op<'_>) {
        op.results.iter().for_each(|&result| self.value(result));
        self.shardings(&op.attrs, op.offset);
        let name = operators::name_of(op);
        let Some(operator) = operators::find(&name) else { return self.lacks(format!("{name:.100}"), op.offset) };
        if operators::is_collective(&name) && !self.is_manual {
            self.lacks(format!("{name} outside sdy.manual_computation"), op.offset);
        }
        // An attribute with a dialect in its name may be ignored, by MLIR's rules.
        for key in op.attrs.keys().filter(|key| !key.contains('.') && !operator.takes(key)) {
            self.lacks(format!("{name} with the attribute `{key:.100}`"), op.offset);
        }
    }

    fn value(&mut self, id: Id) {
        let value = self.module.value(id);
        for leaf in value.ty.leaves() {
            if let Ty::Lacking(name) = leaf {
                self.lacks(format!("the type {name:.100}"), value.offset);
            }
        }
    }

    fn shardings(&mut self, attrs: &Dict<'_>, offset: usize) {
        if attrs.text("mhlo.sharding").is_some_and(|text| text.contains("devices=") || text.contains("manual")) {
            self.lacks("`mhlo.sharding` (JAX writes `sdy` shardings with jax_use_shardy_partitioner)".into(), offset);
        }
    }

    fn report(mut self) -> Result<()> {
        let Some(first) = self.missing.values().flatten().copied().min() else { return Ok(()) };
        let line_ends: Vec<usize> = self.module.text.match_indices('\n').map(|(at, _)| at).collect();
        self.missing.sort_by_cached_key(|_, offsets| offsets.iter().copied().min());
        let mut message = String::from("irc lacks:");
        for (what, offsets) in &self.missing {
            let mut lines: Vec<usize> =
                offsets.iter().map(|&at| line_ends.partition_point(|&end| end < at) + 1).collect();
            lines.sort_unstable();
            lines.dedup();
            let named: Vec<String> = lines.iter().take(MAX_NAMED).map(usize::to_string).collect();
            let (plural, rest) = (if lines.len() > 1 { "s" } else { "" }, lines.len() - named.len());
            let rest = if rest == 0 { String::new() } else { format!(" and {rest} more") };
            message += &format!("\n  {what}, in line{plural} {}{rest}", named.join(", "));
        }
        Err(error!(Unsupported, "{message}").at(first))
    }
}
