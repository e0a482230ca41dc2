//! How ranks reach each other.

use crate::{Result, ensure};

/// One rank's link to the others.
pub trait Communicator {
    fn rank(&self) -> usize;

    /// Sends each message to its rank, and gives one message from each of `sources`, in their order.
    /// None of these ranks is this one.
    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>>;
}

/// The link of a program that has one rank.
pub struct Alone;

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>> {
        let needs_nobody = messages.is_empty() && sources.is_empty();
        ensure!(needs_nobody, Invalid, "a collective can run only in a partitioned program");
        Ok(Vec::new())
    }
}
