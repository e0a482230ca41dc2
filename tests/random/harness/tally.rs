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

impl Tally {
    pub fn count(&mut self, case: &Case, verdict: &Verdict) {
        *match verdict {
            Verdict::Right => &mut self.right,
            Verdict::Undecided => &mut self.undecided,
            Verdict::Refused => &mut self.refused,
            Verdict::Invalid(_) | Verdict::Wrong { .. } => &mut self.wrong,
        } += 1;
        let features = [
            ("meshes", !case.mesh.is_empty()),
            ("gradients", case.has_gradients),
            ("loops", case.has_loop()),
            ("loops with gradients", case.has_loop() && case.has_gradients),
            ("memory limits", case.planning.memory_percent.is_some()),
            ("clusters", case.planning.cluster.is_some()),
            ("searched plans", case.planning.searches),
            ("pipelines", case.pipeline_plan().is_some()),
        ];
        for (feature, has) in features {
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
