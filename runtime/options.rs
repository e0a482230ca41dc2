//! What a caller may ask of compiled code.

use std::path::PathBuf;

use crate::ranks::RankMode;

#[derive(Clone, Debug, Default)]
pub struct CodeOptions {
    pub device: Processor,
    /// The threads of all this process's ranks together; one for each of its cores if None.
    pub threads: Option<usize>,
    /// This machine's if None.
    pub target_cpu: Option<String>,
    /// `sm_80` if None.
    pub target_gpu: Option<String>,
    pub allows_tf32: bool,
    pub guard_pages: bool,
    pub ranks: RankMode,
    /// A folder that keeps machine code for later compiles.
    pub cache: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Processor {
    #[default]
    Cpu,
    Cuda,
    CudaSimulator,
}

/// A form in which code can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeFormat {
    Mlir,
    Llvm,
    Ptx,
}
