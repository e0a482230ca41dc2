//! CUDA graphs. Buffers lie at the same addresses whenever a run has the same sizes, so its commands repeat word for
//! word. A batch of them that comes a second time is recorded, and from then on it is replayed.

use irc_dialects::Result;
use rustc_hash::FxHashMap;

use super::driver::{Command, Queue};

/// Fewer commands are launched as cheaply one by one.
const LEAST_COMMANDS: usize = 2;
/// Sizes that keep changing must not fill the memory.
const MOST_BATCHES: usize = 1024;

/// For each batch that has run, its graph if it has one.
#[derive(Default)]
pub struct Graphs(FxHashMap<Vec<Command>, Option<usize>>);

impl Graphs {
    /// # Safety
    /// As for [`Queue::run`].
    pub unsafe fn run(&mut self, queue: &mut dyn Queue, commands: Vec<Command>) -> Result<()> {
        // SAFETY: as the caller promises. A graph is replayed only for the very commands that it was made of.
        unsafe {
            match self.0.get_mut(&commands) {
                Some(Some(graph)) => return queue.replay(*graph),
                Some(unrecorded) => {
                    let graph = *unrecorded.insert(queue.record(&commands)?);
                    return queue.replay(graph);
                }
                None => queue.run(&commands)?,
            }
        }
        if self.0.len() == MOST_BATCHES {
            self.forget(queue);
        }
        if commands.len() >= LEAST_COMMANDS {
            self.0.insert(commands, None);
        }
        Ok(())
    }

    pub fn forget(&mut self, queue: &mut dyn Queue) {
        self.0.clear();
        queue.forget_graphs();
    }
}
