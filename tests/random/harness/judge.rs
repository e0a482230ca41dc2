//! Takes a case through the pipeline, and compares it with the unsharded interpreter after every pass.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use irc::{Arrays, Cluster, DeviceKind, EngineKind, Format, Options, Pass, Program, Result};
use irc_dialects::shape::Bindings;

use super::case::Case;
use super::mlir_runner;
use super::noise::{distance, tolerances};
use super::planning::Planning;
use super::unrolled::UNROLL;
use super::xla::Xla;

/// What irc says of a program that does not suit its pipeline.
const REFUSALS: [&str; 2] = ["it needs the whole batch", "too few for"];

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Right,
    /// Some result differs, but rounding alone changes it beyond comparison.
    Undecided,
    /// The program cannot be cut into micro-batches or into so many stages, and irc says so.
    Refused,
    /// The program does not parse or run as written. The generator makes no such case, but the shrinker tries them.
    Invalid(String),
    Wrong {
        stage: &'static str,
        fault: String,
    },
}

#[derive(Default)]
pub struct Judge {
    /// Whether the program also runs as compiled code.
    pub compiles: bool,
    /// Whether it also runs as the GPU's kernels, on the simulator.
    pub simulates_cuda: bool,
    /// Whether `mlir-runner` also runs it as linalg.
    pub runs_linalg: bool,
    /// What also runs it as StableHLO.
    pub xla: Option<Rc<Xla>>,
    /// A pass that plants a fault, and the pass that it follows.
    pub planted: Option<(Pass, Pass)>,
}

/// The results that every stage must reproduce.
struct Reference<'a> {
    program: Program,
    inputs: &'a Arrays,
    results: Arrays,
    /// Worked out only once some result is not exactly equal.
    tolerances: Option<Vec<f64>>,
    is_undecided: bool,
}

impl<'a> Reference<'a> {
    fn new(program: &Program, inputs: &'a Arrays) -> Result<Self> {
        Ok(Self {
            results: program.interpret(inputs)?,
            program: program.clone(),
            inputs,
            tolerances: None,
            is_undecided: false,
        })
    }

    fn compare(&mut self, actual: Arrays) -> Result<(), String> {
        for (position, (name, expected)) in self.results.iter().enumerate() {
            let actual = actual.get(name).map_err(said)?;
            let distance = distance(expected, actual);
            if distance > 0.0 && self.tolerances.is_none() {
                self.tolerances = Some(tolerances(&self.program, self.inputs, &self.results).map_err(said)?);
            }
            let tolerance = self.tolerances.as_ref().map_or(0.0, |all| all[position]);
            if distance > tolerance || expected.ty() != actual.ty() {
                return Err(format!(
                    "%{name} is off by {distance:.2e}, over {tolerance:.1e}: {actual:?}, not {expected:?}"
                ));
            }
            self.is_undecided |= distance > 0.0 && tolerance.is_infinite();
        }
        Ok(())
    }
}

fn said(error: irc::Error) -> String {
    error.message().to_owned()
}

/// The program that its text reads back as, which must print the same.
fn read_back(program: &Program) -> Result<Program, String> {
    let text = program.to_string();
    let again = Program::parse(&text).map_err(|error| format!("the text does not parse: {error}"))?;
    match text.lines().zip(again.to_string().lines()).find(|(first, second)| first != second) {
        Some((first, second)) => Err(format!("`{first}` reads back as `{second}`")),
        None => Ok(again),
    }
}

/// The program with its pipeline or its searched plan. `options` gain what that is priced with.
fn planned(case: &Case, program: Program, options: &mut Options) -> Result<Program> {
    let Planning { cluster, searches, memory_percent, .. } = &case.planning;
    options.cluster = cluster.as_deref().map(Cluster::parse).transpose()?;
    if *searches || memory_percent.is_some() {
        options.sizes = case.used_sizes().into_iter().map(|(symbol, size)| (symbol.into(), size)).collect();
    }
    let plan = if *searches { Some(program.search_plan(options, |_| ())?.plan) } else { case.pipeline_plan() };
    plan.map_or(Ok(program.clone()), |plan| program.with_plan(&plan))
}

/// The reference with its gradients. Those of loops must equal those of the loops unrolled.
fn with_gradients<'a>(case: &Case, forward: &Reference<'a>, options: &Options) -> Result<Reference<'a>, String> {
    let after = |passes: &[Pass]| forward.program.run_passes(passes, options).map_err(said);
    let mut reference = Reference::new(&after(&[Pass::Grad])?, forward.inputs).map_err(said)?;
    reference.is_undecided = forward.is_undecided;
    if case.has_loop() && !forward.program.to_string().contains("defines") {
        let unrolled = after(&[Pass::Custom(&UNROLL), Pass::Grad])?.interpret(forward.inputs).map_err(said)?;
        reference.compare(unrolled).map_err(|fault| format!("with its loops unrolled, {fault}"))?;
    }
    Ok(reference)
}

fn peak(fused: &Program, options: &Options) -> Result<u64, String> {
    let bytes = fused.stats_with(options).map_err(said)?.peak_bytes;
    let mut bindings = Bindings::default();
    options.sizes.iter().for_each(|(symbol, size)| bindings.set_symbol(symbol.as_str().into(), *size as i64));
    // A size that the data decide has no value before the run.
    Ok(bindings.try_evaluate(bytes).unwrap_or(0) as u64)
}

/// A limit between the least that irc says a rank fits in and what the rank takes with no limit.
fn memory_limit(program: &Program, options: &Options, percent: u64) -> Result<u64, String> {
    let most = peak(&program.run_passes(&[Pass::Fusion], options).map_err(said)?, options)?;
    let mut starved = options.clone();
    starved.memory = Some(1);
    let Err(refusal) = program.run_passes(&[Pass::Fusion], &starved).map_err(said) else { return Ok(1) };
    let least =
        refusal.split_once("the least that it fits in is ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let least: u64 = least.ok_or(refusal)?;
    Ok(least + most.saturating_sub(least) * percent / 100)
}

impl Judge {
    /// The judge with none of the slow runs that a fault at some stage does not need.
    pub fn only_for(&self, stage: &str) -> Self {
        Self {
            compiles: stage == "lower",
            simulates_cuda: stage == "cuda-sim",
            runs_linalg: stage == "linalg",
            xla: self.xla.clone().filter(|_| stage == "xla"),
            planted: self.planted,
        }
    }

    pub fn verdict(&self, case: &Case) -> Verdict {
        let stage = Cell::new("input");
        match catch_unwind(AssertUnwindSafe(|| self.trial(case, &stage))) {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(fault))
                if case.planning.pipeline.is_some() && REFUSALS.iter().any(|words| fault.contains(words)) =>
            {
                Verdict::Refused
            }
            Ok(Err(fault)) => Verdict::Wrong { stage: stage.get(), fault },
            Err(panic) => {
                let message =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Verdict::Wrong { stage: stage.get(), fault: format!("panic: {}", message.unwrap_or_default()) }
            }
        }
    }

    fn trial(&self, case: &Case, stage: &Cell<&'static str>) -> Result<Verdict, String> {
        let inputs = case.inputs().unwrap_or_default();
        let mut reference =
            match Program::parse(&case.to_string()).and_then(|program| Reference::new(&program, &inputs)) {
                Ok(reference) => reference,
                Err(error) => return Ok(Verdict::Invalid(said(error))),
            };
        let (mut program, mut options) = (reference.program.clone(), Options::default());
        (options.wrt, options.threads) = (case.differentiated(), Some(1 + case.seed as usize % 2));
        if case.is_static {
            stage.set("dim");
            program = program.bind_dims(&case.used_sizes()).map_err(said)?;
        }
        reference.compare(read_back(&program)?.interpret(&inputs).map_err(said)?)?;
        stage.set("plan");
        program = planned(case, program, &mut options).map_err(said)?;
        let named = if options.wrt.is_empty() { &[Pass::Fusion][..] } else { &[Pass::Grad, Pass::Fusion] };
        let mut text = program.to_string();
        let mut unfused = program.clone();
        for pass in program.schedule(named) {
            unfused = program.clone();
            stage.set(pass.name());
            if let Some(percent) = case.planning.memory_percent.filter(|_| pass == Pass::Fusion) {
                options.memory = Some(memory_limit(&program, &options, percent)?);
            }
            let planted = self.planted.filter(|planted| planted.1 == pass).map(|planted| planted.0);
            program = program.run_passes(&Vec::from_iter([pass].into_iter().chain(planted)), &options).map_err(said)?;
            // Most programs come through some pass unchanged.
            if std::mem::replace(&mut text, program.to_string()) != text {
                reference.compare(read_back(&program)?.interpret(&inputs).map_err(said)?)?;
            }
            if pass == Pass::Grad {
                reference = with_gradients(case, &reference, &options)?;
                reference.compare(program.interpret(&inputs).map_err(said)?)?;
            }
        }
        if let Some(limit) = options.memory {
            let peak = peak(&program, &options)?;
            (peak <= limit).then_some(()).ok_or(format!("a rank takes {peak} bytes, over the limit of {limit}"))?;
        }
        if self.compiles {
            stage.set("lower");
            (options.engine, options.guard_pages) = (EngineKind::Jit, true);
            options.target_cpu = (case.seed.is_multiple_of(5)).then(|| "portable".into());
            let executable = program.compile(&options).map_err(said)?;
            // The second run finds the buffers that the first left behind.
            (0..2).try_for_each(|_| reference.compare(executable.run(&inputs).map_err(said)?))?;
        }
        if self.simulates_cuda {
            stage.set("cuda-sim");
            (options.engine, options.device, options.guard_pages) = (EngineKind::Jit, DeviceKind::CudaSimulator, true);
            // The GPU groups operations in its own way, for which the limit was not found.
            (options.target_cpu, options.memory) = (None, None);
            let executable = unfused.compile(&options).map_err(said)?;
            (0..2).try_for_each(|_| reference.compare(executable.run(&inputs).map_err(said)?))?;
        }
        self.exports(case, &mut reference, stage)?;
        Ok(if reference.is_undecided { Verdict::Undecided } else { Verdict::Right })
    }

    fn exports(&self, case: &Case, reference: &mut Reference<'_>, stage: &Cell<&'static str>) -> Result<(), String> {
        let (inputs, sizes, options) = (reference.inputs, case.used_sizes(), Options::default());
        if self.runs_linalg {
            stage.set("linalg");
            let mut program = reference.program.without_layouts();
            if case.is_static {
                program = program.bind_dims(&sizes).map_err(said)?;
            }
            if case.seed.is_multiple_of(3) {
                program = program.run_passes(&[Pass::Fusion], &options).map_err(said)?;
            }
            reference.compare(mlir_runner::run(&program, inputs, &sizes)?)?;
        }
        stage.set("stablehlo");
        let program = reference.program.bind_dims(&sizes).map_err(said)?;
        let module = match program.emit(Format::StableHlo, &options) {
            Err(error) if program.to_string().contains("defines") && error.message().contains("the data decide") => {
                return Ok(());
            }
            module => module.map_err(said)?,
        };
        let imported = Program::parse_stablehlo(&module).map_err(|error| error.to_string())?;
        reference.compare(imported.interpret(inputs).map_err(said)?)?;
        if let Some(xla) = &self.xla {
            stage.set("xla");
            reference.compare(xla.run(&program, &module, inputs)?)?;
        }
        Ok(())
    }
}
