//! The table `[pipeline]` of a plan.

use irc_dialects::Result;
use irc_dialects::dist::{Pipeline, Schedule};
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use serde::Deserialize;
use toml::Spanned;

use super::named_values;
use super::read::listed_among;
use crate::toml_text::quoted_list;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineTable {
    axis: Option<String>,
    micro_batches: usize,
    schedule: Option<Spanned<String>>,
    chunks: Option<usize>,
    batch: Vec<Spanned<String>>,
    #[serde(default)]
    cuts: Vec<Spanned<String>>,
}

impl PipelineTable {
    pub fn read(&self, function: &Function) -> Result<Pipeline> {
        let named =
            |name: &Spanned<String>| Schedule::named(name.get_ref()).map_err(|error| error.at(name.span().start));
        let schedule = self.schedule.as_ref().map(named).transpose()?.unwrap_or_default();
        let arguments: Vec<&str> = function.arguments().map(|param| &*function.value(param.value).name).collect();
        let values: Vec<&str> = named_values(function).into_iter().map(|(name, _)| name).collect();
        let pipeline = Pipeline {
            axis: self.axis.as_deref().map(Into::into),
            micro_batches: self.micro_batches,
            schedule,
            chunks: self.chunks.unwrap_or(schedule.usual_chunks()),
            batch: Vec::from_iter(listed_among(&arguments, &self.batch)?),
            cuts: Vec::from_iter(listed_among(&values, &self.cuts)?),
        };
        pipeline.check(function)?;
        Ok(pipeline)
    }
}

/// The table with the blank line after it, or nothing if the function has no pipeline.
pub fn table(function: &Function) -> String {
    let Some(pipeline) = function.pipeline() else { return String::new() };
    let mut text = String::from("[pipeline]\n");
    text.extend(pipeline.axis.map(|axis| format!("axis = \"{axis}\"\n")));
    text += &format!("micro_batches = {}\nschedule = \"{}\"\n", pipeline.micro_batches, pipeline.schedule.name());
    text.extend((pipeline.schedule == Schedule::Interleaved).then(|| format!("chunks = {}\n", pipeline.chunks)));
    text += &format!("batch = {}\n", quoted_list(&pipeline.batch));
    text.extend((!pipeline.cuts.is_empty()).then(|| format!("cuts = {}\n", quoted_list(&pipeline.cuts))));
    text + "\n"
}
