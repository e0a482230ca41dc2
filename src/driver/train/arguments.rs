//! The flags of `irc train`. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::builder::Resettable;
use clap::{Args, value_parser};
use irc_dialects::{Result, ensure};

use crate::driver::arguments::Execution;
use crate::{Checkpoints, Decay, Loss, Optimizer, Recipe, Schedule};

const INIT_HELP: &str = "The first values of arguments, and weights to replace: .npz or .safetensors";

#[derive(Args)]
#[command(mut_arg("wrt", |arg| arg.required(true).help("Train the arguments and weights that these patterns match")))]
#[command(mut_arg("optimizer", |arg| arg.default_value("adam").help("How a step changes them")))]
#[command(mut_arg("inputs", |arg| arg.long("init").value_name("WEIGHTS.npz").help(INIT_HELP)))]
#[command(mut_arg("seed", |arg| arg.conflicts_with(Resettable::Reset).requires("shuffle").help("The seed of --shuffle")))]
#[command(mut_arg("pass_names", |arg| arg.hide(true)))]
pub struct TrainArguments {
    /// The examples, along dim 0 of an array for each argument: .npz or .safetensors
    #[arg(long, value_name = "DATA.npz")]
    pub data: PathBuf,
    /// The examples of one step, over all ranks
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub batch: u32,
    /// The step to stop after, also with --resume
    #[arg(long, value_name = "N")]
    pub steps: u64,
    /// Take the examples in a new order in each epoch
    #[arg(long)]
    pub shuffle: bool,
    /// Write the trained weights to this .safetensors or .npz file
    #[arg(short, long, value_name = "OUT.safetensors")]
    pub output: Option<PathBuf>,
    /// Print each step as a JSON object
    #[arg(long)]
    pub json: bool,
    /// Print one step in so many [default: 10, or 1 with --json]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub log_every: Option<u64>,
    #[command(flatten)]
    pub execution: Execution,
    #[command(flatten)]
    pub loss: Box<LossArguments>,
    #[command(flatten)]
    update: Box<UpdateArguments>,
    #[command(flatten)]
    checkpoints: Box<CheckpointArguments>,
}

#[derive(Args)]
#[command(next_help_heading = "A loss, for a model that has none")]
pub struct LossArguments {
    /// Attach this loss; next-token is a cross-entropy with each position's next label
    #[arg(long, value_name = "NAME", value_parser = ["cross-entropy", "next-token", "mse"])]
    loss: Option<String>,
    /// The result that it judges [default: the first]
    #[arg(long, value_name = "RESULT", requires = "loss")]
    prediction: Option<String>,
    /// The array of labels, which may be an argument of the model [default: labels]
    #[arg(long, value_name = "NAME", requires = "loss")]
    labels: Option<String>,
    /// A class label that counts for nothing [default: -100]
    #[arg(long, value_name = "LABEL", requires = "loss", allow_negative_numbers = true)]
    ignored_label: Option<i64>,
}

#[derive(Args)]
#[command(next_help_heading = "The update")]
struct UpdateArguments {
    /// The rate after any warm-up [default: 0.001]
    #[arg(long, value_name = "RATE", value_parser = amount, allow_negative_numbers = true)]
    learning_rate: Option<f64>,
    /// Raise the rate from 0 over so many steps
    #[arg(long, value_name = "N", default_value_t = 0)]
    warmup_steps: u64,
    /// How the rate falls after that
    #[arg(long, value_name = "SHAPE", value_parser = ["constant", "linear", "cosine"])]
    decay: Option<String>,
    /// The step after which it has fallen all the way [default: --steps]
    #[arg(long, value_name = "N", requires = "decay")]
    decay_steps: Option<u64>,
    /// What it falls to [default: 0]
    #[arg(long, value_name = "RATE", value_parser = amount, requires = "decay")]
    final_learning_rate: Option<f64>,
    /// Of adam and adamw [default: 0.9,0.999]
    #[arg(long, value_name = "B1,B2", value_parser = pair)]
    betas: Option<[f64; 2]>,
    /// Of adam and adamw [default: 1e-8]
    #[arg(long, value_name = "X", value_parser = amount)]
    epsilon: Option<f64>,
    /// Of sgd [default: 0]
    #[arg(long, value_name = "X", value_parser = amount)]
    momentum: Option<f64>,
    /// Of adamw [default: 0.01] and sgd [default: 0]
    #[arg(long, value_name = "X", value_parser = amount)]
    weight_decay: Option<f64>,
    /// Leave what these patterns match out of the weight decay
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    no_weight_decay: Vec<String>,
    /// Scale the gradients down where their global norm is above this
    #[arg(long, value_name = "NORM", value_parser = amount)]
    clip_norm: Option<f64>,
    /// Compute the products with weights in bf16, and keep master weights in f32
    #[arg(long)]
    bf16: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Checkpoints")]
struct CheckpointArguments {
    /// Save the state in this folder, now and then and after the last step
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,
    /// The steps from one checkpoint to the next [default: 100]
    #[arg(long, value_name = "N", requires = "checkpoint", value_parser = value_parser!(u64).range(1..))]
    checkpoint_every: Option<u64>,
    /// How many of the latest to keep [default: 1]
    #[arg(long, value_name = "N", requires = "checkpoint", value_parser = value_parser!(u32).range(1..))]
    keep_checkpoints: Option<u32>,
    /// Go on from the last checkpoint, under any plan
    #[arg(long, requires = "checkpoint")]
    resume: bool,
}

impl LossArguments {
    pub fn loss(&self) -> Result<Option<Loss>> {
        let Some(name) = &self.loss else { return Ok(None) };
        let mut loss = Loss::named(name)?;
        loss.prediction = self.prediction.clone();
        loss.labels = self.labels.clone().unwrap_or(loss.labels);
        loss.ignored_label = self.ignored_label.unwrap_or(loss.ignored_label);
        Ok(Some(loss))
    }
}

impl TrainArguments {
    pub fn optimizer(&self) -> Result<Optimizer> {
        let (name, flags) = (self.execution.input.optimizer.as_deref().unwrap_or("adam"), &self.update);
        // PyTorch's Adam adds its decay to the gradient, so taking it here as AdamW's would surprise.
        let foreign = [
            ("--betas", flags.betas.is_some() && name == "sgd", "adam and adamw"),
            ("--epsilon", flags.epsilon.is_some() && name == "sgd", "adam and adamw"),
            ("--momentum", flags.momentum.is_some() && name != "sgd", "sgd"),
            ("--weight-decay", flags.weight_decay.is_some_and(|it| it != 0.0) && name == "adam", "adamw and sgd"),
        ];
        for (flag, is_foreign, owners) in foreign {
            ensure!(!is_foreign, Input, "{flag} is for {owners}, but the optimiser is {name}");
        }
        let mut optimizer = Optimizer::named(name)?;
        match &mut optimizer {
            Optimizer::Adam(adam) => {
                adam.learning_rate = flags.learning_rate.unwrap_or(adam.learning_rate);
                adam.betas = flags.betas.unwrap_or(adam.betas);
                adam.epsilon = flags.epsilon.unwrap_or(adam.epsilon);
                adam.weight_decay = flags.weight_decay.unwrap_or(adam.weight_decay);
            }
            Optimizer::Sgd(sgd) => {
                sgd.learning_rate = flags.learning_rate.unwrap_or(sgd.learning_rate);
                sgd.momentum = flags.momentum.unwrap_or(sgd.momentum);
                sgd.weight_decay = flags.weight_decay.unwrap_or(sgd.weight_decay);
            }
        }
        Ok(optimizer)
    }

    pub fn recipe(&self) -> Result<Recipe> {
        let (update, flags) = (&self.update, &self.checkpoints);
        let checkpoints = flags.checkpoint.as_ref().map(Checkpoints::new).map(|usual| Checkpoints {
            every: flags.checkpoint_every.unwrap_or(usual.every),
            keep: flags.keep_checkpoints.map_or(usual.keep, |count| count as usize),
            resume: flags.resume,
            ..usual
        });
        let schedule = Schedule {
            warmup_steps: update.warmup_steps,
            decay: update.decay.as_deref().map(Decay::named).transpose()?.unwrap_or_default(),
            decay_steps: update.decay_steps.unwrap_or(self.steps),
            final_learning_rate: update.final_learning_rate.unwrap_or(0.0),
        };
        let no_weight_decay = update.no_weight_decay.clone();
        Ok(Recipe { schedule, clip_norm: update.clip_norm, no_weight_decay, bf16: update.bf16, checkpoints })
    }
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|x: &f64| x.is_finite() && *x >= 0.0).ok_or("expected a number, 0 or more")
}

fn pair(text: &str) -> Result<[f64; 2], &'static str> {
    let (first, second) = text.split_once(',').ok_or("expected two numbers with a comma between them")?;
    Ok([amount(first)?, amount(second)?])
}
