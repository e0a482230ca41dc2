//! Checks each pass by running the program after it.

mod quantisers;

use std::fmt;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function};
use irc_dialects::shape::List;
use irc_dialects::{ErrorKind, Result, ensure};
use irc_passes::Pass;

use crate::arrays::unravel;
use crate::{Arrays, EngineKind, Options, Program};

/// How the program fared after each pass. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// One for each pass, then `lower` for the compiled code. It ends at the first that fails.
    pub stages: Vec<CheckedStage>,
}

/// The results after one pass, compared with those of the input program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckedStage {
    /// The pass.
    pub pass: &'static str,
    /// The greatest difference in any result, relative to that result's largest finite element.
    pub error: f64,
    /// What is wrong, if anything is.
    pub fault: Option<String>,
}

impl Check {
    /// The first pass whose results differ.
    pub fn failure(&self) -> Option<&CheckedStage> {
        self.stages.iter().find(|stage| stage.fault.is_some())
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stages.iter().try_for_each(|stage| match &stage.fault {
            None => writeln!(f, "{:<13} ok, relative error {:.1e}", stage.pass, stage.error),
            Some(_) => writeln!(f, "{:<13} FAILED", stage.pass),
        })
    }
}

impl Program {
    /// Runs the program in the reference interpreter, again after each of `passes` and of the rest of the pipeline,
    /// and last as compiled code. Results that differ are a [`Check::failure`], not an error.
    pub fn check(&self, passes: &[Pass], inputs: &Arrays, options: &Options) -> Result<Check> {
        // The state of an optimiser is no argument yet.
        let (given, mut inputs) = (inputs, inputs.clone());
        inputs.0.retain(|name, _| options.optimizer.is_none() || self.arguments().any(|(own, _)| own == name));
        let tolerance = options.tolerance.unwrap_or_else(|| self.tolerance());
        ensure!(tolerance >= 0.0, Invalid, "a tolerance cannot be {tolerance}");
        let results = self.interpret_on(options.ranks, &inputs)?;
        let mut reference = Reference { rivals: self.with_ties_broken(&inputs, options)?, results, tolerance };
        let mut named = passes.to_vec();
        if !named.contains(&Pass::Fusion) && !self.progress.includes(Pass::Fusion) {
            named.push(Pass::Fusion);
        }
        let (mut program, mut check) = (self.clone(), Check { stages: Vec::new() });
        for pass in self.schedule(&named) {
            program = program.run_passes(&[pass], options)?;
            if pass == Pass::Grad && options.optimizer.is_some() {
                inputs = given.clone();
                self.add_first_state(&program, &mut inputs)?;
            }
            let results = program.interpret_on(options.ranks, &inputs);
            check.stages.push(reference.judge(pass.name(), results.as_ref())?);
            match results {
                _ if check.failure().is_some() => return Ok(check),
                // Gradients have no earlier value to be compared with.
                Ok(results) if pass == Pass::Grad => {
                    reference = Reference { rivals: program.with_ties_broken(&inputs, options)?, results, tolerance };
                }
                _ => {}
            }
        }
        if options.engine == EngineKind::Jit {
            check.stages.push(reference.judge("lower", program.load(options)?.run(&inputs).as_ref())?);
        }
        Ok(check)
    }

    fn with_ties_broken(&self, inputs: &Arrays, options: &Options) -> Result<Vec<Arrays>> {
        let results = |function: Function| {
            let mut program = self.clone();
            program.function = function.into();
            program.interpret_on(options.ranks, inputs)
        };
        quantisers::with_ties_broken(&self.function)?.into_iter().map(results).collect()
    }

    /// What reordering sums may cost in the narrowest floating-point type that the program computes in.
    fn tolerance(&self) -> f64 {
        let tolerances = self.function.values().iter().map(|data| match data.ty.element {
            ElementType::Bf16 => 4e-2,
            ElementType::F16 => 5e-3,
            ElementType::F32 => 1e-4,
            _ => 1e-10,
        });
        tolerances.fold(0.0, f64::max)
    }
}

struct Reference {
    results: Arrays,
    /// The results where quantisers break near ties otherwise.
    rivals: Vec<Arrays>,
    tolerance: f64,
}

impl Reference {
    /// How far the quantisers' steps may move an element of a result.
    fn allowance(&self, name: &str, expected: &Tensor) -> f64 {
        // Other ties that go the other way can add up to more.
        let margin = if expected.element().is_float() { 2.0 } else { 1.0 };
        let rivals =
            self.rivals.iter().filter_map(|rival| rival.get(name).ok()).filter(|it| it.shape() == expected.shape());
        let distances =
            rivals.flat_map(|rival| rival.to_f64().into_iter().zip(expected.to_f64())).map(|(a, b)| (a - b).abs());
        margin * distances.filter(|distance| distance.is_finite()).fold(0.0, f64::max)
    }

    fn judge(&self, pass: &'static str, results: Result<&Arrays, &crate::Error>) -> Result<CheckedStage> {
        let compare = |results: &Arrays| {
            self.results.iter().try_fold(0.0, |worst: f64, (name, expected)| {
                let actual = results.get(name).map_err(|_| format!("the result `{name}` is missing"))?;
                let error = difference(expected, actual, self.tolerance, self.allowance(name, expected))
                    .map_err(|how| format!("`{name}` {how}"))?;
                Ok(worst.max(error))
            })
        };
        let outcome = match results {
            Ok(results) => compare(results),
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Io) => return Err(error.clone()),
            Err(error) => Err(format!("the run failed: {error}")),
        };
        Ok(CheckedStage { pass, error: *outcome.as_ref().unwrap_or(&f64::INFINITY), fault: outcome.err() })
    }
}

/// The greatest relative difference, or a description of the worst element beyond the relative `tolerance` and
/// the absolute `allowance`.
fn difference(expected: &Tensor, actual: &Tensor, tolerance: f64, allowance: f64) -> Result<f64, String> {
    if expected.ty() != actual.ty() {
        return Err(format!("is {}, not {}", actual.ty(), expected.ty()));
    }
    let complaint = |at: usize, got: &dyn fmt::Display, want: &dyn fmt::Display| {
        format!("is {got} at {}, not {want}", List(&unravel(at, expected.shape())))
    };
    if !expected.element().is_float() {
        let (want, got) = (expected.to_i128(), actual.to_i128());
        return (0..want.len())
            .find(|&at| want[at].abs_diff(got[at]) as f64 > allowance)
            .map_or(Ok(0.0), |at| Err(complaint(at, &got[at], &want[at])));
    }
    let (want, got) = (expected.to_f64(), actual.to_f64());
    // The floor lets a result that is all rounding error, such as `x - mean(x)` of a constant, pass.
    let scale = want.iter().filter(|x| x.is_finite()).fold(1e-3, |scale: f64, x| scale.max(x.abs()));
    let error = |at: usize| match (want[at], got[at]) {
        (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        (a, b) if a.is_finite() && b.is_finite() => (a - b).abs() / scale,
        _ => f64::INFINITY,
    };
    match (0..want.len()).max_by(|&a, &b| error(a).total_cmp(&error(b))) {
        Some(at) if error(at) > tolerance + allowance / scale => Err(complaint(at, &got[at], &want[at])),
        worst => Ok(worst.map_or(0.0, error)),
    }
}
