//! Collectives, and the kernels that run while they are under way.
//!
//! A GPU starts the collectives on a stream of their own. Elsewhere the kernels go to another thread and the collectives
//! stay on this one. So a communicator serves one thread, and MPI is called only on the thread that called irc, whatever
//! its thread level.

use std::panic::resume_unwind;
use std::thread;

use irc_dialects::Result;
use irc_dialects::dist::{Alone, Communicator};
use irc_dialects::internal::*;
use irc_dialects::interp::{Evaluation, Tensor};
use irc_dialects::interrupt::Interrupt;
use irc_passes::lower::program::{Action, HostOperation, Register, Step};
use irc_passes::lower::repays_a_thread;
use rustc_hash::FxHashMap;

use super::Executor;
use crate::device::Stream;

/// Some collectives in a row, and the steps between the last of them and their waits.
pub(super) struct Flight<'a> {
    collectives: Vec<(&'a Step, &'a HostOperation)>,
    kernels: &'a [Step],
}

type Arrays = FxHashMap<Register, Tensor>;

impl<'a, S: Stream> Executor<'a, S> {
    /// The flight that these steps make, if it repays a thread at the sizes of this run. A profile times each step alone.
    pub(super) fn flight(&self, steps: &'a [Step]) -> Option<Flight<'a>> {
        if steps.len() == 1 || self.is_timed {
            return None;
        }
        let with_host = |step: &'a Step| match step.action {
            Action::Host(host) => Some((step, self.program.host(host))),
            _ => None,
        };
        let collectives: Vec<_> = steps.iter().map_while(with_host).collect();
        let kernels = &steps[collectives.len()..];
        if self.stream.exchanges_in_background() {
            return Some(Flight { collectives, kernels });
        }
        let bytes = collectives.iter().map(|(step, _)| self.bytes_of(&step.reads).max(self.bytes_of(&step.defines)));
        let work = kernels.iter().flat_map(Step::calls).filter_map(|call| self.bindings.try_evaluate(call.work));
        repays_a_thread(bytes.fold(0, i64::saturating_add), work.fold(0, i64::saturating_add))
            .then_some(Flight { collectives, kernels })
    }

    fn bytes_of(&self, registers: &[Register]) -> i64 {
        let sizes = registers.iter().filter_map(|&register| self.size_of(register).ok());
        sizes.map(|(_, bytes)| bytes as i64).fold(0, i64::saturating_add)
    }

    pub(super) fn overlap(&mut self, flight: &Flight<'a>, link: &dyn Communicator) -> Result<()> {
        let operands = self.operands_of(flight)?;
        let mut arrays = if self.stream.exchanges_in_background() {
            let arriving = flight
                .exchange(operands, |host, operands| self.stream.evaluate(host, operands, &self.bindings, link))?;
            self.perform_all(flight.kernels, &Alone)?;
            arriving
        } else {
            self.on_two_threads(flight, operands, link)?
        };
        for (step, host) in &flight.collectives {
            let results = step.defines.iter().filter_map(|register| arrays.remove(register)).collect();
            self.receive(&step.defines, results, &host.symbols).map_err(|error| step.origin.blame(error))?;
        }
        Ok(())
    }

    /// Neither side cuts the other short when it fails, so the other ranks do find this one in the collectives.
    fn on_two_threads(&mut self, flight: &Flight<'a>, operands: Arrays, link: &dyn Communicator) -> Result<Arrays> {
        let (bindings, interrupt) = (self.bindings.clone(), Interrupt::current());
        let mut compute = || interrupt.during(|| self.perform_all(flight.kernels, &Alone));
        let (exchanged, computed) = thread::scope(|scope| {
            let kernels = thread::Builder::new().name("irc-overlap".into()).spawn_scoped(scope, &mut compute);
            let exchanged = flight.exchange(operands, |host, operands| {
                Evaluation::run(host.evaluate, operands, &host.attrs, &host.result_types, &bindings, link)
            });
            (exchanged, kernels.ok().map(|kernels| kernels.join().unwrap_or_else(|panic| resume_unwind(panic))))
        });
        // If the system has refused a thread, the kernels take their turn now.
        computed.unwrap_or_else(compute)?;
        exchanged
    }

    /// Those that no collective of the flight gives. They share their buffers, which no kernel can then write over.
    fn operands_of(&mut self, flight: &Flight<'a>) -> Result<Arrays> {
        let is_given = |register| flight.collectives.iter().any(|(step, _)| step.defines.contains(register));
        let mut operands = Arrays::default();
        for (step, _) in &flight.collectives {
            self.admit(step)?;
            for register in step.reads.iter().filter(|register| !is_given(register)) {
                operands.insert(*register, self.download(*register)?);
            }
        }
        Ok(operands)
    }
}

impl Flight<'_> {
    /// Performs the collectives in their order, and adds their results to the arrays.
    fn exchange(
        &self,
        mut arrays: Arrays,
        mut evaluate: impl FnMut(&HostOperation, &[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Arrays> {
        for (step, host) in &self.collectives {
            let operands: Vec<Tensor> = step.reads.iter().map(|register| arrays[register].clone()).collect();
            let results = evaluate(host, &operands);
            arrays.extend(step.defines.iter().copied().zip(results.map_err(|error| step.origin.blame(error))?));
        }
        Ok(arrays)
    }
}
