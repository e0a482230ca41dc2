//! What passes are told, and what they tell the user.

use std::sync::Arc;

/// The question that a [`Reason`] answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Why the value has its layout.
    Layout,
    /// Why the value, which is the result of a collective, moves data.
    Collective,
    /// The change of annotation that would remove that collective.
    Remedy,
    /// Why the value is not in one kernel with another.
    Unfused,
}

/// One decision of a pass. Values go by name, since names outlive passes.
#[derive(Clone, Debug)]
pub struct Reason {
    pub topic: Topic,
    pub value: Arc<str>,
    /// The value that the decision follows from, if there is one.
    pub from: Option<Arc<str>>,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Glob patterns for the parameters that `grad` differentiates by.
    pub wrt: Vec<String>,
    /// The fusion stages that are switched off.
    pub disabled_stages: Vec<String>,
    /// Whether reasons are wanted. Wording them takes time, so a plain compile does without.
    pub explains: bool,
    pub reasons: Vec<Reason>,
    pub warnings: Vec<String>,
}

impl Context {
    pub fn explain(&mut self, topic: Topic, value: &Arc<str>, from: Option<&Arc<str>>, text: impl FnOnce() -> String) {
        if self.explains {
            self.reasons.push(Reason { topic, value: value.clone(), from: from.cloned(), text: text() });
        }
    }
}
