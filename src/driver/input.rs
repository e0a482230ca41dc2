//! From the command line to a program, and through its passes.

use std::io;
use std::path::Path;

use irc_dialects::{Error, Result, ensure, error};
use irc_runtime::ranks::{RankMode, is_launched};

use super::arguments::{Execution, Input, PassName};
use super::arrays::Given;
use super::console::Console;
use super::output;
use crate::{Arrays, Cluster, Executable, Optimizer, Options, Pass, Program};
use irc_formats::kind::{FileKind, is_artefact};

impl Input {
    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            wrt: self.wrt.clone(),
            optimizer: self.optimizer.as_deref().map(Optimizer::named).transpose()?,
            cluster: self.cluster.as_ref().map(Cluster::open).transpose()?,
            memory: self.memory,
            sizes: self.dims.clone(),
            disabled_stages: self.disabled_stages.clone(),
            target_cpu: self.target_cpu.clone(),
            device: self.device.unwrap_or_default(),
            target_gpu: self.target_gpu.clone(),
            tf32: self.tf32,
            ..Options::default()
        })
    }

    /// The program with its sizes bound and its plan applied.
    pub fn read(&self, file: &Path, inputs: &Arrays, console: &Console) -> Result<Program> {
        self.bound(&self.read_unbound(file, inputs, console)?)
    }

    /// The program with its plan applied.
    pub fn read_unbound(&self, file: &Path, inputs: &Arrays, console: &Console) -> Result<Program> {
        console.expect(1);
        let mut program = if file == Path::new("-") {
            let text =
                io::read_to_string(io::stdin()).map_err(|cause| error!(Io, "cannot read standard input: {cause}"))?;
            console.step("reading", || Program::from_text("<stdin>", text, Path::new(".")))?
        } else {
            console
                .step("reading", || Program::read(file, inputs, &self.sizes()))
                .map_err(|error| advice(file).unwrap_or(error))?
        };
        if let Some(plan) = &self.plan {
            program = program.with_plan_file(plan)?;
        }
        Ok(program)
    }

    /// An error if writing `output` would replace a file that the program was made from.
    pub fn check_spared(&self, output: &Path, file: &Path, program: &Program) -> Result<()> {
        output::check_spares(output, [file].into_iter().chain(self.plan.as_deref()).chain(self.cluster.as_deref()))?;
        output::check_spares(output, program.weight_files())
    }

    /// The program with the sizes of `--dim`.
    pub fn bound(&self, program: &Program) -> Result<Program> {
        program.bind_dims(&self.sizes())
    }

    fn sizes(&self) -> Vec<(&str, usize)> {
        self.dims.iter().map(|(name, size)| (name.as_str(), *size)).collect()
    }

    pub fn lowers(&self) -> bool {
        self.pass_names.contains(&PassName::Lower)
    }

    /// The passes that were asked for; with `fuses`, also the rest of the pipeline, which ends in fusion.
    pub fn passes(&self, fuses: bool) -> Vec<Pass> {
        let named =
            self.pass_names.iter().filter_map(|name| if let PassName::Pass(pass) = name { Some(*pass) } else { None });
        let mut passes: Vec<Pass> = named.collect();
        if !self.wrt.is_empty() && !passes.contains(&Pass::Grad) {
            passes.insert(0, Pass::Grad);
        }
        if (fuses || self.lowers()) && !passes.contains(&Pass::Fusion) {
            passes.push(Pass::Fusion);
        }
        passes
    }

    /// The program with its gradients, if they were asked for. Reports run the other passes themselves.
    pub fn differentiated(&self, program: Program, options: &Options) -> Result<Program> {
        if self.wrt.is_empty() { Ok(program) } else { program.run_passes(&[Pass::Grad], options) }
    }

    /// Runs [`Self::passes`], reporting on each as the flags ask.
    pub fn transform(
        &self,
        mut program: Program,
        fuses: bool,
        options: &Options,
        console: &Console,
    ) -> Result<Program> {
        let schedule = program.schedule(&self.passes(fuses));
        console.expect(schedule.len());
        for pass in schedule {
            let warned = program.warnings().len();
            program = console.step(pass.name(), || program.run_passes(&[pass], options))?;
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
    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            engine: self.engine.unwrap_or_default(),
            threads: self.threads.map(Into::into),
            guard_pages: self.guard_pages,
            ranks: if is_launched() { RankMode::Processes } else { RankMode::Threads },
            ..self.input.options()?
        })
    }

    /// The program as it was read, with the weights that are among the given arrays.
    pub fn program(&self, given: &Given, console: &Console) -> Result<Program> {
        let program = self.input.read(&self.file, &given.named, console)?;
        program.with_weights(&given.weights(&program))
    }

    /// Opens an artefact, or reads and compiles a program; with `fuses`, after all passes. Also gives the program as it
    /// was read, to make inputs for.
    pub fn executable(&self, given: &Given, fuses: bool, console: &Console) -> Result<(Executable, Program)> {
        let (input, mut options) = (&self.input, self.options()?);
        if !is_artefact(&self.file) {
            let program = self.program(given, console)?;
            options.sizes = given.sizes(&program);
            let transformed = input.transform(program.clone(), fuses, &options, console)?;
            console.expect(1);
            return Ok((console.step("compiling", || transformed.load(&options))?, program));
        }
        let is_planned = input.plan.is_some() || input.cluster.is_some() || input.memory.is_some();
        let is_unchanged = input.passes(false).is_empty() && !is_planned && input.disabled_stages.is_empty();
        ensure!(is_unchanged, Input, "an artefact is compiled already; give plans and passes to `irc build`");
        let sizes_inputs = self.inputs.is_none() || input.dims.is_empty();
        ensure!(sizes_inputs, Input, "for an artefact, --dim only sizes random inputs; give it to `irc build`");
        console.expect(1);
        let with_weights = |program: Program| program.with_weights(&given.weights(&program));
        let executable = console.step("loading", || Executable::open_with(&self.file, &options, with_weights))?;
        let program = input.bound(&executable.program())?;
        Ok((executable, program))
    }

    /// The arrays of `--inputs`, or none.
    pub fn given_inputs(&self) -> Result<Given> {
        self.inputs.as_deref().map_or(Ok(Given::default()), Given::read)
    }

    /// The given arrays, or else random ones for the program as it was read.
    pub fn inputs_for(&self, program: &Program, mut given: Given, console: &Console) -> Result<Arrays> {
        let state = if self.input.optimizer.is_some() { given.take_state(program) } else { Arrays::default() };
        let mut inputs =
            if self.inputs.is_some() { given.arguments(program, console) } else { program.random_inputs(self.seed) }?;
        inputs.0.extend(state.0);
        Ok(inputs)
    }

    /// As [`Self::inputs_for`], with what they lack of the state of the optimiser that the executable has.
    pub fn inputs_to_run(
        &self,
        executable: &Executable,
        program: &Program,
        given: Given,
        console: &Console,
    ) -> Result<Arrays> {
        let mut inputs = self.inputs_for(program, given, console)?;
        if self.input.optimizer.is_some() {
            program.add_first_state(&executable.program(), &mut inputs)?;
        }
        Ok(inputs)
    }
}

/// What to do with a file that is no program, if it is of a kind that people take for one.
fn advice(file: &Path) -> Option<Error> {
    let kind = FileKind::of_file(file)?;
    let (name, way) = (file.display(), kind.way_to_a_program()?);
    Some(error!(Input, "{name} is {}, which irc does not read as a program; {way}", kind.description()))
}
