//! The passes, what each requires, and the order in which they run.

use std::fmt;

use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Result, ensure, interrupt};

use crate::sharding::{completion, pipeline};
use crate::{Context, canonicalize, fusion, grad, memory, shapes};

/// Defines [`Pass`] from one row for each built-in pass: its name, a line about it, what it requires, and its code.
macro_rules! passes {
    ($($pass:ident { name: $name:literal, summary: $summary:literal, requires: [$($needed:ident),*], run: $run:expr })+) => {
        /// A transformation of a program. Lowering is not one: its result is code, not a program.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Pass {
            $(#[doc = concat!("`", $name, "`: ", $summary, ".")] $pass,)+
            /// A pass from another crate.
            Custom(&'static CustomPass),
        }

        impl Pass {
            /// The built-in passes, in the order in which they run.
            pub const BUILT_IN: &'static [Self] = &[$(Self::$pass),+];

            /// The name that `--pass` takes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$pass => $name,)+
                    Self::Custom(custom) => custom.name,
                }
            }

            /// The passes that must have run before this one.
            pub fn requires(self) -> &'static [Self] {
                match self {
                    $(Self::$pass => &[$(Self::$needed),*],)+
                    Self::Custom(custom) => custom.requires,
                }
            }

            fn run(self, function: &Function, context: &mut Context) -> Result<Function> {
                match self {
                    $(Self::$pass => $run(function, context),)+
                    Self::Custom(custom) => (custom.run)(function),
                }
            }
        }

        /// Each built-in pass with a line about it.
        pub const SUMMARIES: &[(Pass, &str)] = &[$((Pass::$pass, $summary)),+];
    };
}

passes! {
    Shapes {
        name: "shapes",
        summary: "turn what operations need of the sizes into facts and run-time checks",
        requires: [],
        run: shapes::run
    }
    Grad {
        name: "grad",
        summary: "add the gradients of the first result (only when asked for, with --wrt)",
        requires: [Shapes],
        run: grad::run
    }
    Canonicalize {
        name: "canonicalize",
        summary: "fold constants, remove repeated and dead operations",
        requires: [Shapes],
        run: canonicalize::run
    }
    Completion {
        name: "completion",
        summary: "give every value a layout, from the few that are pinned",
        requires: [Shapes],
        run: completion::run
    }
    Partition {
        name: "partition",
        summary: "make the program of one rank, with local shapes and collectives",
        requires: [Canonicalize, Completion],
        run: pipeline::run
    }
    Fusion {
        name: "fusion",
        summary: "group operations into kernels, and order them to take little memory",
        requires: [Partition],
        run: fuse_and_fit
    }
}

fn fuse_and_fit(function: &Function, context: &mut Context) -> Result<Function> {
    memory::run(fuse(function, context)?, context)
}

pub(crate) fn fuse(function: &Function, context: &mut Context) -> Result<Function> {
    if function.is_staged() {
        return pipeline::in_each_task(function, context, fuse);
    }
    let costs = if context.is_for_gpu { &crate::lower::cuda::COSTS } else { &crate::lower::cpu::target::COSTS };
    fusion::run(function, context, costs)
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
        interrupt::check()?;
        if let Some(cluster) = &context.cluster {
            function.meshes().iter().try_for_each(|&mesh| cluster.check(mesh))?;
        }
        let result = match pass {
            Pass::Shapes | Pass::Canonicalize | Pass::Custom(_) if function.is_staged() => {
                pipeline::in_each_task(function, context, |task, context| pass.run(task, context))?
            }
            _ => pass.run(function, context)?,
        };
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
