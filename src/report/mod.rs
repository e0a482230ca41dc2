//! What a program can be written as, and what can be said about it.

mod amount;
mod cause;
mod dim_origins;
mod dot;
mod exchange;
mod explain;
mod group;
mod html;
mod names;
mod remedy;
mod stats;
mod summary;
mod trace;
mod waste;

use irc_dialects::Result;
use irc_formats::plan;
use irc_passes::Pass;
use irc_runtime::CodeFormat;

pub use self::stats::{Collective, Stats};
use crate::{Options, Program};

/// A form in which a program can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The text format.
    Ir,
    /// One rank's kernels, and the order in which they are called, as MLIR.
    Mlir,
    /// The kernels as LLVM IR.
    Llvm,
    /// The graph, for Graphviz.
    Dot,
    /// One self-contained page with the graph, layouts, costs and the text after each pass. As with
    /// [`Program::explain`], ask for it before any pass but `grad`.
    Html,
    /// The layouts that completion chooses, as a plan file.
    Plan,
    /// The [`Stats`], as JSON.
    Stats,
    /// The global program as StableHLO, with its plan as `sdy` shardings. Its sizes must be bound. Comments at its top
    /// say what XLA cannot express of the plan.
    StableHlo,
    /// The program as it stands, in MLIR's `linalg` on tensors.
    Linalg,
    /// All kernels as one PTX module, for NVIDIA's GPUs.
    Ptx,
}

impl Format {
    /// Every form, under the name that `--emit` takes.
    pub const NAMED: &[(&str, Format)] = &[
        ("ir", Self::Ir),
        ("mlir", Self::Mlir),
        ("llvm", Self::Llvm),
        ("ptx", Self::Ptx),
        ("stablehlo", Self::StableHlo),
        ("linalg", Self::Linalg),
        ("dot", Self::Dot),
        ("html", Self::Html),
        ("plan", Self::Plan),
        ("stats", Self::Stats),
    ];
}

impl Program {
    /// The program in some form. Where the form needs passes that have not run, they run first.
    pub fn emit(&self, format: Format, options: &Options) -> Result<String> {
        match format {
            Format::Ir => Ok(self.to_string()),
            Format::Plan if self.progress.includes(Pass::Completion) => plan::write(&self.function),
            Format::Plan => plan::write(&self.run_passes(&[Pass::Completion], options)?.function),
            Format::Stats => Ok(format!("{:#}\n", self.stats_with(options)?.to_json(true))),
            Format::Mlir => self.code(CodeFormat::Mlir, options),
            Format::Llvm => self.code(CodeFormat::Llvm, options),
            Format::Ptx => self.code(CodeFormat::Ptx, options),
            Format::StableHlo => Ok(self.stablehlo(options)?.text),
            Format::Linalg => self.linalg(options),
            Format::Dot => Ok(dot::graph(&self.function)),
            Format::Html => html::page(self, options),
        }
    }

    fn code(&self, format: CodeFormat, options: &Options) -> Result<String> {
        let fused = self.run_passes(&self.remaining_passes(), options)?;
        irc_runtime::text(&fused.function, format, &options.for_code()).map_err(|error| self.source.locate(error))
    }
}
