//! Performs the steps of a lowered program on one rank.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use irc_dialects::dist::Communicator;
use irc_dialects::interp::{Evaluation, Storage, Tensor, bind_defined_symbols, byte_size, scalar_tensor};
use irc_dialects::shape::{Bindings, List};
use irc_dialects::{Name, Result, ensure, error};
use irc_passes::lower::launch::{Fault, KernelFn, Status};
use irc_passes::lower::program::{Action, Call, HostOperation, Program, Register, Sequence, Step, Word};
use smallvec::SmallVec;

use super::guard::Guarded;
use super::heap::{ALIGNMENT, Heap};
use super::pool::Pool;
use super::{Shared, lock};

/// The least work, in elements touched, that repays handing it to another thread.
const LEAST_SHARED_WORK: i64 = 8192;

pub struct Executor<'a> {
    code: &'a Shared,
    program: &'a Program,
    registers: &'a mut [Option<Tensor>],
    heap: &'a Heap,
    pool: &'a mut Pool,
    bindings: Bindings,
    communicator: &'a dyn Communicator,
    is_timed: bool,
    /// With guard pages, what the current step has allocated.
    guarded: Vec<Arc<Guarded>>,
}

/// A call with its sizes and addresses filled in.
struct Bound<'a> {
    kernel: KernelFn,
    frame: SmallVec<[u64; 24]>,
    tasks: Range<usize>,
    faults: &'a [Fault],
}

impl<'a> Executor<'a> {
    pub(super) fn new(
        code: &'a Shared,
        registers: &'a mut [Option<Tensor>],
        heap: &'a Heap,
        pool: &'a mut Pool,
        bindings: &Bindings,
        communicator: &'a dyn Communicator,
    ) -> Executor<'a> {
        let (program, bindings, is_timed) = (&code.program, bindings.clone(), lock(&code.recorder).is_some());
        Executor { code, program, registers, heap, pool, bindings, communicator, is_timed, guarded: Vec::new() }
    }

    /// Runs the program's `setup`. A weight's pages are given back as soon as it has been packed.
    pub fn set_up(&mut self, weights: Vec<Tensor>) -> Result<()> {
        let setup = &self.program.setup;
        self.accept(&setup.params, weights, &[])?;
        // A weight is held twice while it is packed, so the largest goes first, when little else is.
        let reads_only_weights = |step: &&Step| step.reads.iter().all(|&register| self.registers[register].is_some());
        let bytes_read = |step: &&Step| step.reads.iter().map(|&each| self.read(each).bytes().len()).sum::<usize>();
        let launches = setup.steps.iter().filter(|step| matches!(step.action, Action::Launch(_)));
        let largest = launches.filter(reads_only_weights).max_by_key(bytes_read);
        largest.into_iter().try_for_each(|step| self.perform_and_release(step))?;
        for step in &setup.steps {
            if !largest.is_some_and(|largest| std::ptr::eq(largest, step)) {
                self.perform_and_release(step)?;
            }
            self.free(&step.frees);
        }
        Ok(())
    }

    fn perform_and_release(&mut self, step: &Step) -> Result<()> {
        let sources = self.read_all(&step.reads);
        self.perform(step)?;
        if !matches!(step.action, Action::Alias) {
            sources.iter().for_each(Tensor::release);
        }
        Ok(())
    }

    /// Runs the program's `main`. Whatever the outcome, each argument that was not written over is handed back.
    pub fn run_main(&mut self, arguments: &mut [Option<Tensor>]) -> Result<Vec<Tensor>> {
        let main = &self.program.main;
        self.accept(&main.params, arguments.iter().flatten().cloned().collect(), &[])?;
        arguments.fill(None);
        let outputs = self.run(main);
        arguments.iter_mut().zip(&main.params).for_each(|(argument, &param)| *argument = self.registers[param].take());
        outputs
    }

    fn run(&mut self, sequence: &Sequence) -> Result<Vec<Tensor>> {
        for step in &sequence.steps {
            self.perform(step)?;
            self.free(&step.frees);
        }
        Ok(self.read_all(&sequence.results))
    }

    fn perform(&mut self, step: &Step) -> Result<()> {
        step.requires.iter().try_for_each(|need| self.bindings.check(need))?;
        let start = self.is_timed.then(Instant::now);
        let blame = |error| step.origin.blame(error);
        let mut overwritten: SmallVec<[Register; 4]> = SmallVec::new();
        match &step.action {
            Action::Launch(launch) => {
                if self.code.settings.guard_pages {
                    for &register in &step.reads {
                        self.registers[register] = Some(Guarded::copy_of(self.read(register))?);
                    }
                }
                for &register in &step.defines {
                    let mut inputs =
                        launch.in_place.iter().filter(|pair| pair.output == register).map(|pair| pair.input);
                    let input =
                        inputs.find(|&input| self.registers[input].as_mut().is_some_and(Tensor::can_be_overwritten));
                    self.fill(register, input).map_err(blame)?;
                    overwritten.extend(input);
                }
                let mut together = launch.calls.chunk_by(|_, next| next.joins_previous);
                if let Err(error) = together.try_for_each(|calls| self.launch(calls)) {
                    self.free(&overwritten);
                    return Err(error);
                }
                self.guarded.drain(..).try_for_each(|buffer| buffer.check_margins()).map_err(blame)?;
            }
            Action::Alias => {
                let shape = self.bindings.sizes(&self.program.types[step.defines[0]].shape).map_err(blame)?;
                self.registers[step.defines[0]] = Some(self.read(step.reads[0]).reshaped(&shape).map_err(blame)?);
            }
            Action::Literal(number) => {
                let element = self.program.types[step.defines[0]].element;
                self.registers[step.defines[0]] = Some(scalar_tensor(*number, element, &self.bindings)?);
            }
            Action::Host(number, regions) => {
                let host = &self.program.hosts[*number];
                // An error from inside a region already names its own operation.
                let results = self
                    .host(host, regions, step)
                    .map_err(|error| if regions.is_empty() { blame(error) } else { error })?;
                self.accept(&step.defines, results, &host.symbols).map_err(blame)?;
            }
        }
        if let Some(time) = start.map(|start| start.elapsed())
            && let Some(recorder) = &mut *lock(&self.code.recorder)
        {
            recorder.record(self.program, step, time, self.registers, &self.bindings);
        }
        self.free(&overwritten);
        Ok(())
    }

    fn free(&mut self, registers: &[Register]) {
        registers.iter().for_each(|&register| self.registers[register] = None);
    }

    /// Takes in tensors that no kernel made. Kernels trust their shapes, so these are checked.
    fn accept(&mut self, registers: &[Register], tensors: Vec<Tensor>, symbols: &[Name]) -> Result<()> {
        ensure!(
            registers.len() == tensors.len(),
            Internal,
            "{} tensors in place of {}",
            tensors.len(),
            registers.len()
        );
        for (&register, tensor) in registers.iter().zip(tensors) {
            let ty = &self.program.types[register];
            bind_defined_symbols(symbols, ty, &tensor, &mut self.bindings)?;
            let shape = self.bindings.sizes(&ty.shape)?;
            let fits = tensor.element() == ty.element && tensor.shape() == &shape[..];
            ensure!(fits, Run, "a value is {}, but its type {ty} means {}", tensor.ty(), List(&shape));
            self.registers[register] = Some(tensor);
        }
        Ok(())
    }

    fn read(&self, register: Register) -> &Tensor {
        self.registers[register].as_ref().expect("a register is filled before it is read")
    }

    fn read_all(&self, registers: &[Register]) -> Vec<Tensor> {
        registers.iter().map(|&register| self.read(register).clone()).collect()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Arc<dyn Storage>> {
        if !self.code.settings.guard_pages {
            return Ok(Arc::new(self.heap.allocate(bytes)?));
        }
        let buffer = Arc::new(Guarded::new(bytes, ALIGNMENT)?);
        self.guarded.push(buffer.clone());
        Ok(buffer)
    }

    /// Gives the register a buffer for a kernel to write: that of `input`, or a new one.
    fn fill(&mut self, register: Register, input: Option<Register>) -> Result<()> {
        let ty = &self.program.types[register];
        let shape = self.bindings.sizes(&ty.shape)?;
        let storage = match input {
            Some(input) => self.read(input).storage().0.clone(),
            None => self.allocate(byte_size(ty.element, &shape)?)?,
        };
        self.registers[register] = Some(Tensor::from_storage(ty.element, &shape, storage, 0)?);
        Ok(())
    }

    /// Runs independent calls, whose tasks are numbered on from one to the next.
    fn launch(&mut self, calls: &[Call]) -> Result<()> {
        let word = |word: &Word| match *word {
            Word::Address(register) => self.read(register).bytes().as_ptr().expose_provenance() as u64,
            // A size may divide by the extent of a loop that then runs no turn.
            Word::Size(size) => self.bindings.try_evaluate(size).unwrap_or(0) as u64,
        };
        let mut bound: SmallVec<[Bound; 3]> = SmallVec::new();
        let (mut tasks, mut work, mut scratch_bytes) = (0, 0i64, 0);
        for call in calls {
            if let Ok(count @ 1..) = usize::try_from(self.bindings.evaluate(call.tasks)?) {
                let (kernel, frame) = (self.code.library.function(call.kernel), call.frame.iter().map(word).collect());
                bound.push(Bound { kernel, frame, tasks: tasks..tasks + count, faults: &call.faults });
                tasks += count;
                work = work.saturating_add(self.bindings.try_evaluate(call.work).unwrap_or(i64::MAX));
                scratch_bytes = scratch_bytes.max(self.bindings.size(call.scratch_bytes)?);
            }
        }
        if tasks == 0 {
            return Ok(());
        }
        let least_claim = (LEAST_SHARED_WORK / (work / tasks as i64).max(1)) as usize;
        let scratch = (scratch_bytes > 0).then(|| self.allocate(scratch_bytes.saturating_mul(self.pool.threads())));
        let scratch = scratch.transpose()?;
        let scratch_start = scratch.as_ref().map_or(0, |storage| storage.bytes().as_ptr().expose_provenance());

        let failure = Mutex::new(None::<(usize, &Fault, Status)>);
        self.pool.run(tasks, least_claim, &|thread, claimed| {
            let scratch = std::ptr::with_exposed_provenance_mut(scratch_start + thread * scratch_bytes);
            for Bound { kernel, frame, tasks, faults } in &bound {
                let (start, end) = (claimed.start.max(tasks.start), claimed.end.min(tasks.end));
                if start >= end {
                    continue;
                }
                let ([begin, end], mut status) =
                    ([start, end].map(|task| (task - tasks.start) as i64), Status::default());
                // SAFETY: the kernel was generated for this frame. Its buffers have the sizes that their types give
                // under the same bindings as its sizes. Different tasks write different elements, and an input that is
                // written over is read only where it is stored.
                unsafe { kernel(frame.as_ptr(), begin, end, scratch, &mut status) };
                if let Some(fault) = faults.get((status.fault as usize).wrapping_sub(1)) {
                    // A kernel reports its last fault, so taking the last range's gives the same message on every run.
                    let mut failure = lock(&failure);
                    if failure.is_none_or(|(earlier, ..)| earlier < start) {
                        *failure = Some((start, fault, status));
                    }
                }
            }
        });
        if let Some((_, Fault { message, offset }, Status { value, limit, .. })) = *lock(&failure) {
            let message = message.replace("{value}", &value.to_string()).replace("{limit}", &limit.to_string());
            return Err(error!(Run, "{message}").at(*offset));
        }
        Ok(())
    }

    fn host(&mut self, host: &HostOperation, regions: &[Sequence], step: &Step) -> Result<Vec<Tensor>> {
        let operands = self.read_all(&step.reads[..host.operands]);
        let (bindings, communicator) = (self.bindings.clone(), self.communicator);
        (host.evaluate)(&mut Evaluation {
            operands: &operands,
            attrs: &host.attrs,
            result_types: &host.result_types,
            bindings: &bindings,
            communicator,
            regions: &mut |number, arguments| {
                self.accept(&regions[number].params, arguments.to_vec(), &host.symbols)?;
                self.run(&regions[number])
            },
        })
    }
}
