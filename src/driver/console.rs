//! The terminal: results on standard output; messages and progress on standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use irc_dialects::{Error, Result, error};

use irc_runtime::ranks;

/// Work that ends sooner than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Console {
    bar: ProgressBar,
    /// Under an MPI launcher, only one process shows results and warnings.
    is_leader: bool,
}

impl Console {
    pub fn new() -> Self {
        let mut console = Self::silent();
        console.is_leader = ranks::is_leader();
        if io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{spinner} {bar:24} {msg} ({elapsed})").expect("a valid template");
            let bar = console.bar.clone().with_style(style);
            std::thread::spawn(move || {
                std::thread::sleep(PATIENCE);
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(120));
            });
        }
        console
    }

    /// A console with no progress bar.
    pub fn silent() -> Self {
        Self { bar: ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()), is_leader: true }
    }

    /// Announces more steps of work.
    pub fn expect(&self, steps: usize) {
        self.bar.inc_length(steps as u64);
    }

    /// Does one of the steps that were announced.
    pub fn step<T>(&self, what: &str, work: impl FnOnce() -> T) -> T {
        self.bar.set_message(what.to_owned());
        let result = work();
        self.bar.inc(1);
        result
    }

    /// From now on the bar counts steps of like length, of which some are done, and says how long the rest will take.
    pub fn count(&self, done: u64, all: u64) {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {msg} ({eta} left)").expect("a valid template");
        self.bar.set_style(style);
        self.bar.set_message("");
        self.bar.set_length(all);
        self.bar.set_position(done);
        self.bar.reset_eta();
    }

    /// Shows the next stage of work whose length is not known.
    pub fn go_on(&self, what: &str) {
        self.expect(1);
        self.step(what, || ());
    }

    /// Writes results. A reader that has gone away, as `head` does, is no error.
    pub fn print(&self, text: impl Display) -> Result<()> {
        if !self.is_leader {
            return Ok(());
        }
        let written = self.bar.suspend(|| {
            let mut out = BufWriter::new(io::stdout().lock());
            write!(out, "{text}").and_then(|()| out.flush())
        });
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                Err(error!(Io, "cannot write the output: {cause}"))
            }
            _ => Ok(()),
        }
    }

    /// `text` in a colour, if standard output takes colours.
    pub fn painted(&self, colour: AnsiColor, text: &str) -> String {
        let plain = anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never;
        let style = if plain { Style::new() } else { colour.on_default() };
        format!("{style}{text}{style:#}")
    }

    pub fn note(&self, text: impl Display) {
        // There is nowhere left to report a failure to write here.
        let _ = self.bar.suspend(|| writeln!(anstream::stderr(), "{text}"));
    }

    pub fn warning(&self, text: &str) {
        if self.is_leader {
            self.labelled(AnsiColor::Yellow, "warning", text);
        }
    }

    pub fn error(&self, error: &Error) {
        self.labelled(AnsiColor::Red, "error", error);
    }

    fn labelled(&self, colour: AnsiColor, label: &str, text: impl Display) {
        let style = colour.on_default().bold();
        self.note(format_args!("{style}{label}:{style:#} {text}"));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
