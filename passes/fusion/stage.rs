//! The stages of fusion, and the record of what each did.

use irc_dialects::ir::Value;
use irc_dialects::{Result, did_you_mean, error};

use super::segment::Segment;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Sink,
    Attention,
    ReduceTree,
    ReduceMap,
    Epilogue,
    Anchor,
    Recompute,
    Horizontal,
}

/// The names by which stages are switched off.
pub const STAGES: [&str; 8] =
    ["sink", "attention", "reduce-tree", "reduce-map", "epilogue", "anchor", "recompute", "horizontal"];

/// The stages that are switched on.
#[derive(Clone, Copy)]
pub struct Stages([bool; STAGES.len()]);

impl Stages {
    pub fn without(disabled: &[String]) -> Result<Self> {
        let mut enabled = [true; STAGES.len()];
        for name in disabled {
            let unknown = || {
                let hint = Some(did_you_mean(name, STAGES)).filter(|hint| !hint.is_empty());
                error!(
                    Invalid,
                    "unknown fusion stage `{name}`{}",
                    hint.unwrap_or(format!("; the stages are {}", STAGES.join(", ")))
                )
            };
            enabled[STAGES.iter().position(|stage| stage == name).ok_or_else(unknown)?] = false;
        }
        Ok(Self(enabled))
    }

    pub fn has(self, stage: Stage) -> bool {
        self.0[stage as usize]
    }
}

/// An entry of a group's tracker. Groups go by their anchors at the time.
#[derive(Clone, Copy, Debug)]
pub enum TrackerEntry {
    Sunk { count: usize, into: Value },
    Joined { stage: Stage, joiner: Value, anchor: Value, is_upstream: bool },
    Copied { value: Value, into: Value },
}

impl TrackerEntry {
    pub fn describe(self, segment: &Segment) -> String {
        let name = |value| segment.label(value);
        match self {
            Self::Sunk { count, into } => format!("sink {count} into {}", name(into)),
            Self::Copied { value, into } => format!("recompute {} in {}", name(value), name(into)),
            Self::Joined { stage, joiner, anchor, is_upstream } => {
                let side = match (stage, is_upstream) {
                    (Stage::Horizontal, _) => "beside",
                    (_, true) => "after",
                    (_, false) => "before",
                };
                format!("{} {} {side} {}", STAGES[stage as usize], name(joiner), name(anchor))
            }
        }
    }
}
