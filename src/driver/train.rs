//! `irc train`.

use clap::Args;
use irc_dialects::{Result, bail};

use super::console::Console;

#[derive(Args)]
pub struct TrainArguments {}

pub fn command(_: &TrainArguments, _: &Console) -> Result<()> {
    bail!(Unsupported, "train from the library")
}
