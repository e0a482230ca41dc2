//! A program. The class of the same name in the package documents each call.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::array::{Inputs, Outputs, outputs};
use crate::call::{in_parallel, released};
use crate::executable::Executable;
use crate::optimizer::Optimizer;
use crate::options::{self, Options};
use crate::types::{TypeParts, named_parts, parts};

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Program(pub irc::Program);

#[pymethods]
impl Program {
    #[staticmethod]
    fn parse(py: Python<'_>, text: &str) -> PyResult<Self> {
        released(py, || irc::Program::parse(text)).map(Self)
    }

    #[staticmethod]
    fn parse_stablehlo(py: Python<'_>, text: &str) -> PyResult<Self> {
        released(py, || irc::Program::parse_stablehlo(text)).map(Self)
    }

    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, inputs: Inputs, sizes: Vec<(String, i64)>) -> PyResult<Self> {
        released(py, || irc::Program::open_at(path, &inputs.0, &options::sizes(&sizes)?)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || self.0.save(path))
    }

    fn with_plan(&self, py: Python<'_>, plan: &str) -> PyResult<Self> {
        released(py, || self.0.with_plan(plan)).map(Self)
    }

    fn with_plan_file(&self, py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || self.0.with_plan_file(path)).map(Self)
    }

    fn without_layouts(&self, py: Python<'_>) -> PyResult<Self> {
        released(py, || Ok(self.0.without_layouts())).map(Self)
    }

    fn bind_dims(&self, py: Python<'_>, sizes: Vec<(String, i64)>) -> PyResult<Self> {
        released(py, || self.0.bind_dims(&options::sizes(&sizes)?)).map(Self)
    }

    fn assume(&self, py: Python<'_>, constraint: &str) -> PyResult<Self> {
        released(py, || self.0.assume(constraint)).map(Self)
    }

    fn with_weights(&self, py: Python<'_>, weights: Inputs) -> PyResult<Self> {
        released(py, || self.0.with_weights(&weights.0)).map(Self)
    }

    fn weight_arrays(&self, py: Python<'_>) -> PyResult<Outputs> {
        released(py, || outputs(self.0.weight_arrays()))
    }

    fn with_state(&self, py: Python<'_>, pairs: Vec<(String, String)>) -> PyResult<Self> {
        let pairs: Vec<_> = pairs.iter().map(|(argument, result)| (argument.as_str(), result.as_str())).collect();
        released(py, || self.0.with_state(&pairs)).map(Self)
    }

    fn with_loss(
        &self,
        py: Python<'_>,
        name: &str,
        prediction: Option<String>,
        labels: String,
        ignored_label: i64,
    ) -> PyResult<Self> {
        let attach = || {
            let mut loss = irc::Loss::named(name)?;
            (loss.prediction, loss.labels, loss.ignored_label) = (prediction, labels, ignored_label);
            self.0.with_loss(&loss)
        };
        released(py, attach).map(Self)
    }

    fn with_optimizer(&self, py: Python<'_>, optimizer: Optimizer, initial: Inputs) -> PyResult<(Self, Outputs)> {
        let optimizer = optimizer.try_into()?;
        released(py, || {
            let (step, state) = self.0.with_optimizer(&optimizer, &initial.0)?;
            Ok((Self(step), outputs(state)?))
        })
    }

    /// The plan, the best contender and then the runners-up, and the report.
    fn search_plan(
        &self,
        py: Python<'_>,
        options: &Options,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(String, Vec<ContenderParts>, String)> {
        let tell = |stage: &str| {
            let Some(progress) = &progress else { return };
            Python::attach(|py| {
                if let Err(error) = progress.call1(py, (stage,)) {
                    error.write_unraisable(py, Some(progress.bind(py)));
                }
            });
        };
        let search = in_parallel(py, || self.0.search_plan(&options.0, tell))?;
        let (report, contenders) = (search.to_string(), [search.best].into_iter().chain(search.runners_up));
        let contenders = contenders.map(|each| (each.summary, each.step_seconds, each.peak_bytes, each.remark));
        Ok((search.plan, contenders.collect(), report))
    }

    fn schedule(&self, passes: Vec<String>) -> PyResult<Vec<&'static str>> {
        Ok(self.0.schedule(&options::passes(&passes)?).into_iter().map(irc::Pass::name).collect())
    }

    fn run_passes(&self, py: Python<'_>, passes: Vec<String>, options: &Options) -> PyResult<Self> {
        let passes = options::passes(&passes)?;
        in_parallel(py, || self.0.run_passes(&passes, &options.0)).map(Self)
    }

    fn arguments(&self) -> Vec<(String, TypeParts)> {
        named_parts(self.0.arguments())
    }

    fn weights(&self) -> Vec<(String, TypeParts)> {
        named_parts(self.0.weights())
    }

    fn results(&self) -> Vec<(String, TypeParts)> {
        named_parts(self.0.results())
    }

    fn values(&self, py: Python<'_>) -> PyResult<Vec<(String, TypeParts)>> {
        released(py, || Ok(named_parts(self.0.values())))
    }

    fn type_of(&self, py: Python<'_>, name: &str) -> PyResult<TypeParts> {
        released(py, || self.0.type_of(name).map(parts))
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn emit(&self, py: Python<'_>, format: &str, options: &Options) -> PyResult<String> {
        let format = options::format(format)?;
        in_parallel(py, || self.0.emit(format, &options.0))
    }

    fn explain(&self, py: Python<'_>, value: Option<&str>, options: &Options) -> PyResult<String> {
        in_parallel(py, || match value {
            Some(value) => self.0.explain_value(value, &options.0),
            None => self.0.explain(&options.0),
        })
    }

    fn random_inputs(&self, py: Python<'_>, seed: u64) -> PyResult<Outputs> {
        released(py, || outputs(self.0.random_inputs(seed)?))
    }

    fn interpret(&self, py: Python<'_>, inputs: Inputs) -> PyResult<Outputs> {
        released(py, || outputs(self.0.interpret(&inputs.0)?))
    }

    /// The pass, the error and the fault of each stage, and the table of them all.
    fn check(
        &self,
        py: Python<'_>,
        passes: Vec<String>,
        inputs: Inputs,
        options: &Options,
    ) -> PyResult<(Vec<CheckedStage>, String)> {
        let passes = options::passes(&passes)?;
        let check = in_parallel(py, || self.0.check(&passes, &inputs.0, &options.0))?;
        let table = check.to_string();
        Ok((check.stages.into_iter().map(|stage| (stage.pass, stage.error, stage.fault)).collect(), table))
    }

    fn compile(&self, py: Python<'_>, options: &Options) -> PyResult<Executable> {
        in_parallel(py, || self.0.compile(&options.0)).map(Executable)
    }

    fn build(&self, py: Python<'_>, path: PathBuf, options: &Options) -> PyResult<()> {
        in_parallel(py, || self.0.build(path, &options.0))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

type ContenderParts = (String, f64, u64, String);
type CheckedStage = (&'static str, f64, Option<String>);
