//! What `irc train` shows of its steps.

use std::time::{Duration, Instant};

use irc_dialects::Result;
use serde_json::{Map, Value, json};

use super::TrainArguments;
use crate::driver::console::Console;
use crate::{Decay, Recipe, Step, Tensor};

const USUAL_INTERVAL: u64 = 10;

pub struct Log<'a> {
    arguments: &'a TrainArguments,
    console: &'a Console,
    shows_learning_rate: bool,
    last_step_ended: Instant,
    /// A running mean.
    step_time: Option<Duration>,
}

impl<'a> Log<'a> {
    pub fn start(arguments: &'a TrainArguments, recipe: &Recipe, steps_taken: u64, console: &'a Console) -> Self {
        console.count(steps_taken, arguments.steps);
        let shows_learning_rate = recipe.schedule.warmup_steps > 0 || recipe.schedule.decay != Decay::Constant;
        Self { arguments, console, shows_learning_rate, last_step_ended: Instant::now(), step_time: None }
    }

    pub fn add(&mut self, step: &Step) -> Result<()> {
        let TrainArguments { batch, steps, json, log_every, .. } = *self.arguments;
        let time = std::mem::replace(&mut self.last_step_ended, Instant::now()).elapsed();
        let mean = *self.step_time.insert(self.step_time.map_or(time, |mean| (mean * 3 + time) / 4));
        let speed = format!("{:.1} examples/s", f64::from(batch) / mean.as_secs_f64());
        self.console.step(&format!("loss {:.4}, {speed}", step.loss), || ());

        let interval = log_every.unwrap_or(if json { 1 } else { USUAL_INTERVAL });
        if !step.number.is_multiple_of(interval) && step.number != steps {
            return Ok(());
        }
        let mut fields = Map::from_iter([("step".into(), json!(step.number)), ("loss".into(), json!(step.loss))]);
        fields.extend(self.shows_learning_rate.then(|| ("learning_rate".into(), json!(step.learning_rate))));
        for (name, metric) in step.metrics.iter() {
            fields.entry(name).or_insert_with(|| number(metric));
        }
        if json {
            let fields: Vec<String> = fields.iter().map(|(name, value)| format!("{}: {value}", json!(name))).collect();
            return self.console.print(format_args!("{{{}}}\n", fields.join(", ")));
        }
        let fields: String = fields.iter().map(|(name, value)| format!("{name} {}  ", brief(value))).collect();
        self.console.print(format_args!("{fields}{speed}\n"))
    }
}

fn number(scalar: &Tensor) -> Value {
    if scalar.element().is_float() { json!(scalar.to_f64()[0]) } else { json!(scalar.to_i64()[0]) }
}

fn brief(number: &Value) -> String {
    match number.as_f64().filter(|_| number.is_f64()) {
        Some(x) if x == 0.0 || (0.01..1e6).contains(&x.abs()) => format!("{x:.4}"),
        Some(x) => format!("{x:.3e}"),
        None => number.to_string(),
    }
}
