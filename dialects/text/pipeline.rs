//! The `pipeline` statement, which has the keys of a plan's table.

use std::fmt;
use std::sync::Arc;

use super::Cursor;
use crate::dist::{Pipeline, Schedule};
use crate::{Quoted, Result, bail, did_you_mean, ensure};

const KEYS: [&str; 6] = ["axis", "micro_batches", "schedule", "chunks", "batch", "cuts"];

impl Cursor<'_> {
    /// What follows the keyword `pipeline`.
    pub(super) fn pipeline(&mut self) -> Result<Pipeline> {
        let (mut pipeline, mut chunks, mut given) = (Pipeline::default(), None, Vec::new());
        self.list("(", ")", |cursor| {
            let key = cursor.word("a key, such as `micro_batches`")?;
            ensure!(!given.contains(&key), Invalid, "the key `{key}` is given twice");
            given.push(key);
            cursor.expect("=")?;
            match key {
                "axis" => pipeline.axis = Some(cursor.word("a mesh axis")?.into()),
                "micro_batches" => pipeline.micro_batches = cursor.unsigned()? as usize,
                "schedule" => pipeline.schedule = Schedule::named(&cursor.string()?)?,
                "chunks" => chunks = Some(cursor.unsigned()? as usize),
                "batch" => pipeline.batch = cursor.value_names()?,
                "cuts" => pipeline.cuts = cursor.value_names()?,
                _ => bail!(Invalid, "a pipeline has no key `{key}`{}", did_you_mean(key, KEYS)),
            }
            Ok(())
        })?;
        pipeline.chunks = chunks.unwrap_or(pipeline.schedule.usual_chunks());
        Ok(pipeline)
    }

    fn value_names(&mut self) -> Result<Vec<Arc<str>>> {
        self.list("[", "]", |cursor| cursor.value_name().map(Arc::from))
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pipeline(")?;
        self.axis.iter().try_for_each(|axis| write!(f, "axis = {axis}, "))?;
        write!(f, "micro_batches = {}, schedule = \"{}\"", self.micro_batches, self.schedule.name())?;
        if self.schedule == Schedule::Interleaved {
            write!(f, ", chunks = {}", self.chunks)?;
        }
        for (key, names) in [("batch", &self.batch), ("cuts", &self.cuts)] {
            if !names.is_empty() {
                let names: Vec<String> = names.iter().map(|name| format!("%{}", Quoted(name))).collect();
                write!(f, ", {key} = [{}]", names.join(", "))?;
            }
        }
        f.write_str(")")
    }
}
