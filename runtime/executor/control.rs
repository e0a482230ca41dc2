//! Branches and loops. Only their conditions come to the host. The other values move in and out with no reference left
//! behind, so that kernels may write over them.

use irc_dialects::dist::Communicator;
use irc_dialects::{Result, interrupt};
use irc_passes::lower::program::{HostOperation, Sequence, Step, WhileLoop};

use super::Executor;
use super::registers::DeviceArray;
use super::replay::Recording;
use crate::device::Stream;

impl<'a, S: Stream> Executor<'a, S> {
    pub(super) fn branch(
        &mut self,
        step: &Step,
        host: &HostOperation,
        [then, otherwise]: &'a [Sequence; 2],
        link: &dyn Communicator,
    ) -> Result<()> {
        let condition = self.registers[step.reads[0]].clone();
        let region = if self.is_true(&condition)? { then } else { otherwise };
        let results = self.run_region(region, link)?;
        self.accept(&step.defines, results, &host.symbols).map_err(|error| step.origin.blame(error))
    }

    pub(super) fn repeat(
        &mut self,
        step: &Step,
        host: &HostOperation,
        repetition: &'a WhileLoop,
        link: &dyn Communicator,
    ) -> Result<()> {
        // The condition, and then the carried values.
        let mut state = self.registers.share(&step.reads[..host.operands]);
        self.registers.free(&repetition.frees_on_entry);
        let is_steady = host.symbols.is_empty() && !self.is_timed && self.stream.keeps_addresses();
        self.recording = Recording::of(&repetition.body).filter(|_| is_steady);
        while self.is_true(&state[0])? {
            if let Some(recording) = &self.recording
                && let Some(last) = recording.replay(&mut self.stream, &state)?
            {
                state = last;
                break;
            }
            interrupt::check()?;
            self.recording.take_if(|recording| !recording.begin_turn(&state));
            let condition = state.remove(0);
            if let Some(recording) = &mut self.recording {
                recording.keep(condition);
            }
            self.accept(&repetition.body.params, state, &host.symbols)?;
            state = self.run_region(&repetition.body, link)?;
        }
        self.recording = None;
        state.remove(0);
        self.accept(&step.defines, state, &host.symbols).map_err(|error| step.origin.blame(error))
    }

    fn run_region(&mut self, region: &'a Sequence, link: &dyn Communicator) -> Result<Vec<DeviceArray<S::Buffer>>> {
        self.perform_all(&region.steps, link)?;
        let results = self.registers.share(&region.results);
        self.free(&region.frees_at_end);
        Ok(results)
    }

    fn is_true(&mut self, condition: &DeviceArray<S::Buffer>) -> Result<bool> {
        Ok(self.stream.download(&condition.buffer, condition.element, &condition.shape)?.bytes() != [0])
    }
}
