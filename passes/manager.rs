//! The passes, what each requires, and the order in which they run.

use std::fmt;

use irc_dialects::ir::Function;
use irc_dialects::{Result, ensure};

use crate::{Context, canonicalize, completion, fusion, grad, partition, shapes};

/// A transformation of a program. Lowering is not one: its result is code, not a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// Turns what operations need of the sizes into facts, which merge symbols or are checked at each run.
    Shapes,
    /// Adds the gradients of the first result.
    Grad,
    /// Folds constants, and removes repeated and dead operations.
    Canonicalize,
    /// Gives every value a layout, from the few that are pinned.
    Completion,
    /// Makes the program of one rank, with local shapes and collectives.
    Partition,
    /// Groups operations into kernels.
    Fusion,
    /// A pass from another crate.
    Custom(&'static CustomPass),
}

/// A pass of your own, to be kept in a `static`.
#[derive(Debug)]
pub struct CustomPass {
    name: &'static str,
    requires: &'static [Pass],
    run: fn(&Function) -> Result<Function>,
}

impl CustomPass {
    /// A pass that runs after those it `requires`. Its result is verified.
    pub const fn new(name: &'static str, requires: &'static [Pass], run: fn(&Function) -> Result<Function>) -> Self {
        Self { name, requires, run }
    }
}

impl PartialEq for CustomPass {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for CustomPass {}

impl Pass {
    /// The built-in passes, in the order in which they run.
    pub const BUILT_IN: &'static [Self] =
        &[Self::Shapes, Self::Grad, Self::Canonicalize, Self::Completion, Self::Partition, Self::Fusion];

    /// The name that `--pass` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shapes => "shapes",
            Self::Grad => "grad",
            Self::Canonicalize => "canonicalize",
            Self::Completion => "completion",
            Self::Partition => "partition",
            Self::Fusion => "fusion",
            Self::Custom(custom) => custom.name,
        }
    }

    /// The passes that must have run before this one.
    pub fn requires(self) -> &'static [Self] {
        match self {
            Self::Shapes => &[],
            Self::Grad | Self::Canonicalize | Self::Completion => &[Self::Shapes],
            Self::Partition => &[Self::Canonicalize, Self::Completion],
            Self::Fusion => &[Self::Partition],
            Self::Custom(custom) => custom.requires,
        }
    }

    fn position(self) -> usize {
        Self::BUILT_IN.iter().position(|pass| *pass == self).unwrap_or(usize::MAX)
    }

    fn add_requirements(self, done: &[Self], missing: &mut Vec<Self>) {
        for &pass in self.requires() {
            if !done.contains(&pass) && !missing.contains(&pass) {
                missing.push(pass);
                pass.add_requirements(done, missing);
            }
        }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The passes whose work a function holds.
#[derive(Clone, Debug, Default)]
pub struct Progress(Vec<Pass>);

impl Progress {
    /// What shows in the function itself, as when it was read from text.
    pub fn evident_in(function: &Function) -> Self {
        let mut done = Vec::new();
        if function.is_partitioned() {
            done.extend([Pass::Shapes, Pass::Canonicalize, Pass::Completion, Pass::Partition]);
        }
        Self(done)
    }

    pub fn includes(&self, pass: Pass) -> bool {
        self.0.contains(&pass)
    }

    fn record(&mut self, pass: Pass) {
        match pass {
            // New operations have not been through the later passes.
            Pass::Grad => self.0.retain(|earlier| *earlier == Pass::Shapes),
            Pass::Custom(_) if !self.includes(Pass::Partition) => self.0.retain(|earlier| *earlier != Pass::Completion),
            _ => {}
        }
        self.0.push(pass);
    }

    /// The named passes in their order, each after what it requires that has not run yet.
    pub fn schedule(&self, named: &[Pass]) -> Vec<Pass> {
        let (mut progress, mut order) = (self.clone(), Vec::new());
        for (at, &pass) in named.iter().enumerate() {
            // What a later pass needs goes at its usual place: `canonicalize` before `completion`.
            let (mut missing, mut for_later) = (Vec::new(), Vec::new());
            pass.add_requirements(&progress.0, &mut missing);
            named[at + 1..].iter().for_each(|later| later.add_requirements(&progress.0, &mut for_later));
            let built_in = !matches!(pass, Pass::Custom(_));
            for_later.retain(|need| built_in && need.position() < pass.position() && !missing.contains(need));
            missing.extend(for_later);
            missing.reverse();
            missing.sort_by_key(|need| need.position());
            for step in missing.into_iter().chain([pass]) {
                progress.record(step);
                order.push(step);
            }
        }
        order
    }

    /// Runs one pass, whose requirements the caller has met.
    pub fn run(&mut self, pass: Pass, function: &Function, context: &mut Context) -> Result<Function> {
        ensure!(pass != Pass::Grad || !function.is_partitioned(), Invalid, "`grad` must come before `partition`");
        let result = match pass {
            Pass::Shapes => shapes::run(function, context),
            Pass::Grad => grad::run(function, context),
            Pass::Canonicalize => canonicalize::run(function, context),
            Pass::Completion => completion::run(function, context),
            Pass::Partition => partition::run(function, context),
            Pass::Fusion => fusion::run(function, context),
            Pass::Custom(custom) => (custom.run)(function),
        }?;
        if cfg!(debug_assertions) || matches!(pass, Pass::Custom(_)) {
            result.verify().map_err(|error| error.context(format_args!("the pass `{pass}` broke the program")))?;
        }
        self.record(pass);
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::Pass::*;
    use super::*;

    #[test]
    fn requirements_run_first_and_once() {
        let fresh = Progress::default();
        assert_eq!(fresh.schedule(&[Completion]), [Shapes, Completion]);
        assert_eq!(fresh.schedule(&[Completion, Partition]), [Shapes, Canonicalize, Completion, Partition]);
        assert_eq!(fresh.schedule(&[Grad, Fusion]), [Shapes, Grad, Canonicalize, Completion, Partition, Fusion]);
        assert_eq!(Progress(vec![Shapes, Completion]).schedule(&[Partition]), [Canonicalize, Partition]);
    }

    #[test]
    fn gradients_need_completing_again() {
        let order = Progress(vec![Shapes, Canonicalize, Completion]).schedule(&[Grad, Partition]);
        assert_eq!(order, [Grad, Canonicalize, Completion, Partition]);
    }
}
