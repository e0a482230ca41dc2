//! A run of the whole pipeline that keeps every stage, and the reasons that the passes gave.

use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::ir::Function;
use irc_dialects::text::value_names;
use irc_passes::{Context, Pass, Reason, Topic};
use rustc_hash::FxHashMap;

use crate::program::context;
use crate::{Options, Program};

pub struct Trace {
    pub input: Program,
    pub stages: Vec<(Pass, Program)>,
    reasons: FxHashMap<(Topic, Arc<str>), Vec<Reason>>,
}

impl Trace {
    pub fn of(input: &Program, options: &Options) -> Result<Self> {
        let mut context = Context { explains: true, ..context(options) };
        let input = with_own_names(input);
        let mut stages: Vec<(Pass, Program)> = Vec::new();
        for pass in input.remaining_passes() {
            let after = stages.last().map_or(&input, |stage| &stage.1).run_passes_in(&[pass], &mut context)?;
            stages.push((pass, with_own_names(&after)));
        }
        let mut reasons: FxHashMap<_, Vec<Reason>> = FxHashMap::default();
        for reason in context.reasons {
            reasons.entry((reason.topic, reason.value.clone())).or_default().push(reason);
        }
        Ok(Self { input, stages, reasons })
    }

    /// The program after a pass; the input, if that had been through it already.
    pub fn after(&self, pass: Pass) -> &Program {
        self.stages.iter().find(|stage| stage.0 == pass).map_or(&self.input, |stage| &stage.1)
    }

    pub fn reasons(&self, topic: Topic, value: &str) -> &[Reason] {
        self.reasons.get(&(topic, value.into())).map_or(&[], Vec::as_slice)
    }

    /// Why a value is in another kernel than each of its neighbours, whichever of the two the reason was kept with.
    pub fn unfused(&self) -> impl Iterator<Item = &Reason> {
        self.reasons.iter().filter(|entry| entry.0.0 == Topic::Unfused).flat_map(|entry| entry.1)
    }
}

/// The program with each value named as it prints, so that a reason is about one value only.
fn with_own_names(program: &Program) -> Program {
    let mut function = Function::clone(&program.function);
    for (data, name) in function.values.iter_mut().zip(value_names(&program.function)) {
        (data.name, data.derived) = (name, false);
    }
    let mut named = program.clone();
    named.function = Arc::new(function);
    named
}
