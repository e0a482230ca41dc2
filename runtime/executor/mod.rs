//! Performs the steps of a lowered program on one rank, whatever its device.

mod control;
mod engine;
mod launch;
mod overlap;
mod profile;
mod registers;
mod replay;
#[cfg(test)]
mod tests;

use std::time::Instant;

use irc_dialects::dist::{Alone, Communicator};
use irc_dialects::interp::{Sizes, Tensor, bind_defined_symbols, byte_size, scalar_tensor};
use irc_dialects::shape::{Bindings, List};
use irc_dialects::{Name, Result, ensure, interrupt};
use irc_passes::lower::program::{Action, HostOperation, LoweredProgram, Register, Step};

pub use self::engine::Compiled;
use self::engine::Shared;
use self::registers::{DeviceArray, Registers};
use self::replay::Recording;
use crate::device::{DeviceBuffer, Stream};
use crate::lock;

struct Executor<'a, S: Stream> {
    shared: &'a Shared,
    program: &'a LoweredProgram,
    registers: Registers<S::Buffer>,
    stream: S,
    bindings: Bindings,
    is_timed: bool,
    /// Of the loop that is being run, if it may be replayed.
    recording: Option<Recording<'a, S::Buffer>>,
}

impl<'a, S: Stream> Executor<'a, S> {
    fn new(shared: &'a Shared, registers: Registers<S::Buffer>, stream: S, bindings: &Bindings) -> Self {
        let is_timed = lock(&shared.recorder).is_some();
        Executor {
            shared,
            program: &shared.program,
            registers,
            stream,
            bindings: bindings.clone(),
            is_timed,
            recording: None,
        }
    }

    /// Runs the program's `setup`, and gives the registers that `main` starts with.
    fn set_up(mut self, weights: Vec<Tensor>) -> Result<Registers<S::Buffer>> {
        let setup = &self.program.setup;
        self.receive(&setup.params, weights, &[])?;
        // A weight is held twice while it is packed, so the largest goes first, when little else is.
        let largest = self.largest_ready_launch(&setup.steps);
        if let Some(largest) = largest {
            self.perform_and_release(&setup.steps[largest])?;
        }
        for (position, step) in setup.steps.iter().enumerate() {
            if largest != Some(position) {
                self.perform_and_release(step)?;
            }
            self.registers.free(&step.frees);
        }
        self.registers.free(&setup.frees_at_end);
        self.stream.finish()?;
        Ok(self.registers)
    }

    /// Of the launches that read only what is there already, the position of the one that reads most.
    fn largest_ready_launch(&self, steps: &[Step]) -> Option<usize> {
        let bytes_read = |step: &Step| -> Option<usize> {
            step.reads.iter().map(|&register| Some(self.registers.get(register)?.bytes)).sum()
        };
        let launches = steps.iter().enumerate().filter(|(_, step)| matches!(step.action, Action::Launch(_)));
        let (_, position) = launches.filter_map(|(position, step)| Some((bytes_read(step)?, position))).max()?;
        Some(position)
    }

    /// A weight's pages are given back as soon as it has been packed.
    fn perform_and_release(&mut self, step: &'a Step) -> Result<()> {
        let sources = self.registers.share(&step.reads);
        self.perform(step, &Alone)?;
        if !matches!(step.action, Action::Alias) {
            sources.iter().for_each(|source| source.buffer.release());
        }
        Ok(())
    }

    /// Runs the program's `main`. Whatever its outcome, each argument that was not written over is handed back.
    fn run_main(mut self, arguments: &mut [Option<Tensor>], link: &dyn Communicator) -> Result<Vec<Tensor>> {
        let main = &self.program.main;
        self.receive(&main.params, arguments.iter().flatten().cloned().collect(), &[])?;
        arguments.fill(None);
        let outcome = self.perform_all(&main.steps, link);
        // A kernel's fault comes before any error that the host met while that kernel was waiting.
        let outcome = self.stream.finish().and(outcome);
        for (argument, &param) in arguments.iter_mut().zip(&main.params) {
            if self.registers.get(param).is_some() {
                *argument = Some(self.download(param)?);
            }
        }
        outcome?;
        self.download_all(&main.results)
    }

    fn perform_all(&mut self, mut steps: &'a [Step], link: &dyn Communicator) -> Result<()> {
        while let Some(step) = steps.first() {
            if let Some(flight) = self.flight(&steps[..=step.meanwhile]) {
                self.overlap(&flight, link)?;
                steps = &steps[1 + step.meanwhile..];
            } else {
                self.perform(step, link)?;
                self.free(&step.frees);
                steps = &steps[1..];
            }
        }
        Ok(())
    }

    fn free(&mut self, registers: &[Register]) {
        match &mut self.recording {
            Some(recording) => {
                for array in registers.iter().filter_map(|&register| self.registers.take(register)) {
                    recording.keep(array);
                }
            }
            None => self.registers.free(registers),
        }
    }

    /// An error if the run must not go on to a step.
    fn admit(&self, step: &Step) -> Result<()> {
        interrupt::check()?;
        step.requires.iter().try_for_each(|need| self.bindings.check(need))
    }

    fn perform(&mut self, step: &'a Step, link: &dyn Communicator) -> Result<()> {
        self.admit(step)?;
        let start = self.is_timed.then(|| self.start_timing()).transpose()?;
        let blame = |error| step.origin.blame(error);
        match &step.action {
            Action::Launch(launch) => self.launch(step, launch)?,
            Action::Append => self.append(step).map_err(blame)?,
            Action::Alias => self.alias(step.reads[0], step.defines[0]).map_err(blame)?,
            Action::Literal(number) => {
                let tensor = scalar_tensor(*number, self.program.ty(step.defines[0]).element, &self.bindings)?;
                let array = self.upload(tensor)?;
                self.registers.fill(step.defines[0], array);
            }
            Action::Host(host) => self.evaluate(step, self.program.host(*host), link).map_err(blame)?,
            Action::Wait => {}
            Action::If(host, branches) => self.branch(step, self.program.host(*host), branches, link)?,
            Action::While(host, repetition) => self.repeat(step, self.program.host(*host), repetition, link)?,
        }
        start.map_or(Ok(()), |start| self.record(step, start))
    }

    fn start_timing(&mut self) -> Result<Instant> {
        self.stream.finish()?;
        self.stream.count_traffic(true);
        Ok(Instant::now())
    }

    fn record(&mut self, step: &Step, start: Instant) -> Result<()> {
        self.stream.finish()?;
        let (time, traffic) = (start.elapsed(), self.stream.count_traffic(false));
        if let Some(recorder) = &mut *lock(&self.shared.recorder) {
            // An operand that was written over is gone by now, but its type still tells its size.
            let touched = step.reads.iter().chain(&step.defines);
            let bytes = touched.filter_map(|&register| self.size_of(register).ok()).map(|(_, bytes)| bytes).sum();
            recorder.record(self.program, step, time, bytes, traffic, &self.bindings);
        }
        Ok(())
    }

    /// The shape and the bytes that the register's type has in this run.
    fn size_of(&self, register: Register) -> Result<(Sizes, usize)> {
        let ty = self.program.ty(register);
        let shape = self.bindings.sizes(&ty.shape)?;
        let bytes = byte_size(ty.element, &shape)?;
        Ok((shape, bytes))
    }

    fn alias(&mut self, source: Register, view: Register) -> Result<()> {
        let ((shape, bytes), source) = (self.size_of(view)?, &self.registers[source]);
        ensure!(bytes == source.bytes, Input, "cannot reshape {} to {}", List(&source.shape), List(&shape));
        let array = DeviceArray { element: source.element, shape, bytes, buffer: source.buffer.clone() };
        self.registers.fill(view, array);
        Ok(())
    }

    /// Has the host perform an operation by its plain evaluation.
    fn evaluate(&mut self, step: &Step, host: &HostOperation, link: &dyn Communicator) -> Result<()> {
        let operands = self.download_all(&step.reads)?;
        let results = self.stream.evaluate(host, &operands, &self.bindings, link)?;
        self.receive(&step.defines, results, &host.symbols)
    }

    fn upload(&mut self, tensor: Tensor) -> Result<DeviceArray<S::Buffer>> {
        let (element, shape, bytes) =
            (tensor.element(), tensor.shape().into(), tensor.count() * tensor.element().bytes());
        Ok(DeviceArray { element, shape, bytes, buffer: self.stream.upload(tensor)? })
    }

    fn download(&mut self, register: Register) -> Result<Tensor> {
        let array = &self.registers[register];
        self.stream.download(&array.buffer, array.element, &array.shape)
    }

    fn download_all(&mut self, registers: &[Register]) -> Result<Vec<Tensor>> {
        registers.iter().map(|&register| self.download(register)).collect()
    }

    /// As [`Self::accept`], for tensors of the host.
    fn receive(&mut self, registers: &[Register], tensors: Vec<Tensor>, symbols: &[Name]) -> Result<()> {
        let arrays = tensors.into_iter().map(|tensor| self.upload(tensor)).collect::<Result<_>>()?;
        self.accept(registers, arrays, symbols)
    }

    /// Takes in arrays that were not made for these registers, and binds `symbols` from their shapes. Kernels trust
    /// the shapes, so these are checked.
    fn accept(&mut self, registers: &[Register], arrays: Vec<DeviceArray<S::Buffer>>, symbols: &[Name]) -> Result<()> {
        ensure!(registers.len() == arrays.len(), Internal, "{} arrays in place of {}", arrays.len(), registers.len());
        for (&register, array) in registers.iter().zip(arrays) {
            let ty = self.program.ty(register);
            bind_defined_symbols(symbols, ty, &array.shape, &mut self.bindings)?;
            let expected = self.bindings.sizes(&ty.shape)?;
            let DeviceArray { element, shape, .. } = &array;
            let fits = *element == ty.element && *shape == expected;
            ensure!(fits, Run, "a value is {element}{}, but its type {ty} means {}", List(shape), List(&expected));
            self.registers.fill(register, array);
        }
        Ok(())
    }
}
