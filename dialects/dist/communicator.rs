//! How ranks reach each other.

use crate::Result;

/// One rank's link to the others.
pub trait Communicator {
    fn rank(&self) -> usize;

    /// Sends each message to its rank, and gives one message from each of `sources`, in their order.
    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>>;
}

/// The link of a program that has one rank.
pub struct Alone;

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, _sources: &[usize]) -> Result<Vec<Vec<u8>>> {
        Ok(messages.into_iter().map(|(_, bytes)| bytes).collect())
    }
}
