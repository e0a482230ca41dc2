//! From the command line to a program, and through its passes.

use std::io;
use std::path::Path;

use irc_dialects::{Result, ensure, error};

use super::arguments::{Execution, Input, Step};
use super::console::Console;
use crate::executable::is_artefact;
use crate::{Arrays, Executable, Options, Pass, Program};

impl Input {
    pub fn options(&self) -> Options {
        let (wrt, disabled_stages) = (self.wrt.clone(), self.disabled_stages.clone());
        Options { wrt, disabled_stages, target_cpu: self.target_cpu.clone(), ..Options::default() }
    }

    /// The program with its sizes bound and its plan applied.
    pub fn read(&self, file: &Path, inputs: &Arrays, console: &Console) -> Result<Program> {
        console.expect(1);
        let mut program = if file == Path::new("-") {
            let text =
                io::read_to_string(io::stdin()).map_err(|cause| error!(Io, "cannot read standard input: {cause}"))?;
            console.step("reading", || Program::from_text("<stdin>", text, Path::new(".")))?
        } else {
            console.step("reading", || Program::open_for(file, inputs))?
        };
        if let Some(plan) = &self.plan {
            program = program.with_plan_file(plan)?;
        }
        self.bound(&program)
    }

    /// The program with the sizes of `--dim`.
    pub fn bound(&self, program: &Program) -> Result<Program> {
        program.bind_dims(&self.dims.iter().map(|(name, size)| (name.as_str(), *size)).collect::<Vec<_>>())
    }

    pub fn lowers(&self) -> bool {
        self.steps.contains(&Step::Lower)
    }

    /// The passes that were asked for; with `whole`, and then the rest of the pipeline.
    pub fn passes(&self, whole: bool) -> Vec<Pass> {
        let named = self.steps.iter().filter_map(|step| if let Step::Pass(pass) = step { Some(*pass) } else { None });
        let mut passes: Vec<Pass> = named.collect();
        if !self.wrt.is_empty() && !passes.contains(&Pass::Grad) {
            passes.insert(0, Pass::Grad);
        }
        if (whole || self.lowers()) && !passes.contains(&Pass::Fusion) {
            passes.push(Pass::Fusion);
        }
        passes
    }

    /// The program with its gradients, if they were asked for. Reports run the other passes themselves.
    pub fn differentiated(&self, program: Program) -> Result<Program> {
        if self.wrt.is_empty() { Ok(program) } else { program.run_passes(&[Pass::Grad], &self.options()) }
    }

    /// Runs [`Self::passes`], reporting on each as the flags ask.
    pub fn transform(&self, mut program: Program, whole: bool, console: &Console) -> Result<Program> {
        let (schedule, options) = (program.schedule(&self.passes(whole)), self.options());
        console.expect(schedule.len());
        for pass in schedule {
            let warned = program.warnings().len();
            program = console.step(pass.name(), || program.run_passes(&[pass], &options))?;
            program.warnings()[warned..].iter().for_each(|warning| console.warning(warning));
            if self.print_after_all {
                console.note(format_args!("# after {pass}\n{program}"));
            }
            if let Some((_, time)) = program.timings.last().filter(|_| self.timings) {
                console.note(format_args!("{:<13} {:9.2} ms", pass.name(), time.as_secs_f64() * 1e3));
            }
        }
        Ok(program)
    }
}

impl Execution {
    pub fn options(&self) -> Options {
        Options {
            engine: self.engine.unwrap_or_default(),
            threads: self.threads.map(Into::into),
            guard_pages: self.guard_pages,
            ..self.input.options()
        }
    }

    /// Opens an artefact, or reads and compiles a program; with `whole`, after all passes. Also gives the program as it
    /// was read, to make inputs for.
    pub fn executable(&self, given: &Arrays, whole: bool, console: &Console) -> Result<(Executable, Program)> {
        let (input, options) = (&self.input, self.options());
        if !is_artefact(&self.file) {
            let program = input.read(&self.file, given, console)?;
            let transformed = input.transform(program.clone(), whole, console)?;
            console.expect(1);
            return Ok((console.step("compiling", || transformed.load(&options))?, program));
        }
        let is_unchanged = input.passes(false).is_empty() && input.plan.is_none() && input.disabled_stages.is_empty();
        ensure!(is_unchanged, Input, "an artefact is compiled already; give plans and passes to `irc build`");
        let sizes_inputs = self.inputs.is_none() || input.dims.is_empty();
        ensure!(sizes_inputs, Input, "for an artefact, --dim only sizes random inputs; give it to `irc build`");
        console.expect(1);
        let executable = console.step("loading", || Executable::open(&self.file, &options))?;
        let program = input.bound(&executable.program())?;
        Ok((executable, program))
    }

    /// The arrays of `--inputs`, or none.
    pub fn given_inputs(&self) -> Result<Arrays> {
        self.inputs.as_ref().map_or(Ok(Arrays::default()), Arrays::read_npz)
    }

    /// The given arrays, or else random ones for the program as it was read.
    pub fn inputs_for(&self, program: &Program, given: Arrays) -> Result<Arrays> {
        if self.inputs.is_some() { Ok(given) } else { program.random_inputs(self.seed) }
    }
}
