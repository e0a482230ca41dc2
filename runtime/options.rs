//! What a caller may ask of compiled code.

use std::path::PathBuf;

use crate::ranks::RankMode;

#[derive(Clone, Debug, Default)]
pub struct CodeOptions {
    /// The threads of all this process's ranks together; one for each of its cores if None.
    pub threads: Option<usize>,
    /// This machine's if None.
    pub target_cpu: Option<String>,
    pub guard_pages: bool,
    pub ranks: RankMode,
    /// A folder that keeps machine code for later compiles.
    pub cache: Option<PathBuf>,
}

/// A form in which code can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeFormat {
    Mlir,
    Llvm,
    Ptx,
}
