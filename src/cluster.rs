//! The machines that plans are priced on.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use irc_dialects::{Result, dist};
use irc_formats::files::read_text;

/// Equal devices and the links between them. It displays as its file.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster(pub(crate) Arc<dist::Cluster>);

impl Cluster {
    /// Reads a cluster file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_text(&read_text(path.as_ref())?, &path.as_ref().to_string_lossy())
    }

    /// Reads the TOML text of a cluster file.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_text(text, "<cluster>")
    }

    fn from_text(text: &str, file: &str) -> Result<Self> {
        Ok(Self(irc_formats::cluster::read(text, file)?.into()))
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&irc_formats::cluster::write(&self.0))
    }
}
