//! Changes to a program that add knowledge: sizes, facts and layouts.

use std::path::Path;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::{Choices, Function, Rewriter};
use irc_dialects::shape::{Constraint, Dim, Facts};
use irc_dialects::{Result, did_you_mean, ensure, text};
use irc_passes::Progress;

use super::Program;
use irc_formats::files::read_text;
use irc_formats::plan;

impl Program {
    /// Fixes symbols at compile time, as `--dim` does.
    pub fn bind_dims(&self, sizes: &[(&str, usize)]) -> Result<Self> {
        let symbols = symbols(&self.function);
        let equalities = sizes.iter().map(|&(name, size)| {
            let hint = || did_you_mean(name, symbols.iter().copied());
            ensure!(symbols.contains(&name), Invalid, "the program has no symbol `{name}`{}", hint());
            Ok(Constraint::equal(Dim::symbol(name), size).asked_by("--dim"))
        });
        self.assuming(equalities.collect::<Result<_>>()?)
    }

    /// Adds a fact such as `S <= 1024`, which the compiler may use and each run checks.
    pub fn assume(&self, constraint: &str) -> Result<Self> {
        self.assuming(vec![text::parse_constraint(constraint).map_err(|error| error.locate("<fact>", constraint))?])
    }

    fn assuming(&self, constraints: Vec<Constraint>) -> Result<Self> {
        if constraints.is_empty() {
            return Ok(self.clone());
        }
        let mut facts = Facts::clone(self.function.facts());
        constraints.into_iter().try_for_each(|constraint| facts.assume(constraint))?;
        let function = Rewriter::with_facts(&self.function, facts).and_then(Rewriter::copy_rest);
        Ok(self.changed_to(function.map_err(|error| self.source.locate(error))?))
    }

    /// Annotates the program with a plan, given as TOML text.
    pub fn with_plan(&self, plan: &str) -> Result<Self> {
        self.planned(plan, "<plan>")
    }

    /// As [`Self::with_plan`], from a file.
    pub fn with_plan_file(&self, path: impl AsRef<Path>) -> Result<Self> {
        self.planned(&read_text(path.as_ref())?, &path.as_ref().to_string_lossy())
    }

    fn planned(&self, plan: &str, file: &str) -> Result<Self> {
        ensure!(!self.function.is_partitioned(), Invalid, "a plan cannot be applied after `partition`");
        let (function, state_pins) =
            plan::apply(&self.function, plan, file).map_err(|error| self.source.locate(error))?;
        let mut program = self.changed_to(function);
        Arc::make_mut(&mut program.state_pins).extend(state_pins);
        Ok(program)
    }

    /// The same program for one rank: with no mesh and no pin. A partitioned program is left as it is.
    pub fn without_layouts(&self) -> Self {
        let mut function = Function::clone(&self.function);
        if !function.is_partitioned() {
            function.meshes_mut().clear();
            *function.pipeline_mut() = None;
            *function.choices_mut() = Choices::default();
            function.outputs_mut().iter_mut().for_each(|output| output.global = None);
            function
                .values_mut()
                .iter_mut()
                .filter(|data| data.ty.dist().is_some())
                .for_each(|data| data.set_layout(None));
        }
        Self { state_pins: Arc::default(), ..self.changed_to(function) }
    }

    pub(crate) fn changed_to(&self, function: Function) -> Self {
        Self { progress: Progress::evident_in(&function), function: Arc::new(function), ..self.clone() }
    }
}

/// The symbols in a function's types, attributes, numbers and facts.
fn symbols(function: &Function) -> Vec<&'static str> {
    let mut symbols = indexmap::IndexSet::new();
    function.for_each_dim(|dim| symbols.extend(dim.symbols().into_iter().map(|symbol| symbol.as_str())));
    symbols.into_iter().collect()
}
