//! The steps that write buffers: where their results go, and the calls that fill them.

use irc_dialects::{Result, ensure};
use irc_passes::lower::program::{KernelCall, KernelCalls, Register, Step, Word};
use smallvec::SmallVec;

use super::Executor;
use super::registers::DeviceArray;
use super::replay::Calls;
use crate::device::{BoundCall, DeviceBuffer, Stream};

impl<'a, S: Stream> Executor<'a, S> {
    pub(super) fn launch(&mut self, step: &Step, launch: &'a KernelCalls) -> Result<()> {
        let blame = |error| step.origin.blame(error);
        for &register in &step.reads {
            let array = &mut self.registers[register];
            self.stream.guard(&mut array.buffer, array.bytes)?;
        }
        let mut overwritten: SmallVec<[Register; 4]> = SmallVec::new();
        for &register in &step.defines {
            let mut inputs = launch.overwrites.iter().filter(|pair| pair.output == register).map(|pair| pair.input);
            let input = inputs.find(|&input| self.registers[input].buffer.writable_bytes().is_some());
            // An index that was out of range must leave the caller's state as it was.
            if input.is_some_and(|input| self.program.is_parameter(input)) {
                self.stream.report_faults()?;
            }
            self.place(register, input).map_err(blame)?;
            overwritten.extend(input);
        }
        let mut together = launch.calls.chunk_by(|_, next| next.joins_previous);
        let outcome = together.try_for_each(|calls| self.call(calls, &overwritten));
        self.registers.free(&overwritten);
        outcome?;
        self.stream.check_guards().map_err(blame)
    }

    /// A buffer that has to grow doubles, so all the appends of a loop together copy each byte a few times at most.
    pub(super) fn append(&mut self, step: &Step) -> Result<()> {
        let (first, result) = (step.reads[0], step.defines[0]);
        let (shape, bytes) = self.size_of(result)?;
        let joined: usize = step.reads.iter().map(|&piece| self.registers[piece].bytes).sum();
        ensure!(joined == bytes, Internal, "pieces of {joined} bytes cannot make an array of {bytes}");
        let stays = step.frees.contains(&first)
            && self.registers[first].buffer.writable_bytes().is_some_and(|room| room >= bytes);
        let buffer = match stays {
            true => self.registers[first].buffer.clone(),
            false => self.stream.allocate(2 * bytes).or_else(|_| self.stream.allocate(bytes))?,
        };
        let mut offset = if stays { self.registers[first].bytes } else { 0 };
        for &piece in &step.reads[usize::from(stays)..] {
            let piece = &self.registers[piece];
            // SAFETY: the buffer is new, or only the first piece holds it, which ends before `offset`.
            unsafe { self.stream.copy(&piece.buffer, piece.bytes, &buffer, offset)? };
            offset += piece.bytes;
        }
        self.registers.fill(result, DeviceArray { element: self.program.ty(result).element, shape, bytes, buffer });
        self.stream.check_guards()
    }

    /// Gives the register a buffer for a kernel to write: that of `input`, or a new one.
    fn place(&mut self, register: Register, input: Option<Register>) -> Result<()> {
        let (shape, bytes) = self.size_of(register)?;
        let buffer = match input {
            Some(input) => self.registers[input].buffer.clone(),
            None => match self.recording.as_mut().and_then(|recording| recording.spare_buffer(bytes)) {
                Some(spare) => spare,
                None => self.stream.allocate(bytes)?,
            },
        };
        let array = DeviceArray { element: self.program.ty(register).element, shape, bytes, buffer };
        if let Some(recording) = &mut self.recording {
            recording.note_written(&array);
        }
        self.registers.fill(register, array);
        Ok(())
    }

    /// Runs independent calls.
    fn call(&mut self, calls: &'a [KernelCall], overwritten: &[Register]) -> Result<()> {
        let mut bound = Calls::new();
        for call in calls {
            if call.copies.is_some_and(|source| overwritten.contains(&source)) {
                continue;
            }
            if let Ok(tasks @ 1..) = usize::try_from(self.bindings.evaluate(call.tasks)?) {
                bound.push(BoundCall {
                    kernel: call.kernel,
                    frame: call.frame.iter().map(|&word| self.word(word)).collect(),
                    tasks,
                    work: self.bindings.try_evaluate(call.work).unwrap_or(i64::MAX),
                    scratch_bytes: self.bindings.size(call.scratch_bytes)?,
                    faults: &call.faults,
                });
            }
        }
        if bound.is_empty() {
            return Ok(());
        }
        // SAFETY: the kernels were generated for these frames. Their buffers have the sizes that their types give under
        // the same bindings as their sizes. Each result is new, or an input that nothing else shares and that the
        // lowering has found safe to write over.
        unsafe { self.stream.launch(&bound)? };
        if let Some(recording) = &mut self.recording {
            recording.note_launch(bound);
        }
        Ok(())
    }

    fn word(&self, word: Word) -> u64 {
        match word {
            Word::Address(register) => self.registers[register].buffer.address(),
            // A size may divide by the extent of a loop that then runs no turn.
            Word::Size(size) => self.bindings.try_evaluate(size).unwrap_or(0) as u64,
        }
    }
}
