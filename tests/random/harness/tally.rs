//! What a run of many cases came to, and what the right ones covered.

use std::fmt;

use indexmap::IndexMap;

use super::case::Case;
use super::judge::Verdict;

#[derive(Default)]
pub struct Tally {
    right: u64,
    undecided: u64,
    refused: u64,
    pub wrong: u64,
    /// How many right cases have each feature.
    pub features: IndexMap<&'static str, u64>,
}

impl Case {
    /// Each thing that a case may exercise, and whether this one does.
    pub fn features(&self) -> [(&'static str, bool); 8] {
        [
            ("meshes", !self.mesh.is_empty()),
            ("gradients", self.has_gradients),
            ("loops", self.has_loop()),
            ("loop-gradients", self.has_loop() && self.has_gradients),
            ("memory-limits", self.planning.memory_percent.is_some()),
            ("clusters", self.planning.cluster.is_some()),
            ("searches", self.planning.searches),
            ("pipelines", self.pipeline_plan().is_some()),
        ]
    }
}

impl Tally {
    pub fn count(&mut self, case: &Case, verdict: &Verdict) {
        *match verdict {
            Verdict::Right => &mut self.right,
            Verdict::Undecided => &mut self.undecided,
            Verdict::Refused => &mut self.refused,
            Verdict::Invalid(_) | Verdict::Wrong { .. } => &mut self.wrong,
        } += 1;
        for (feature, has) in case.features() {
            *self.features.entry(feature).or_default() += u64::from(has && *verdict == Verdict::Right);
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { right, undecided, refused, wrong, features } = self;
        let features: Vec<String> = features.iter().map(|(feature, count)| format!("{count} {feature}")).collect();
        write!(f, "{right} right ({}), {undecided} undecided, {refused} refused, {wrong} wrong", features.join(", "))
    }
}
