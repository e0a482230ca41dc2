//! Settings for passes and for compiling.

/// What executes a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineKind {
    /// Machine code, made through MLIR. It needs the `mlir` feature.
    Jit,
    /// The reference interpreter.
    Interpreter,
}

impl Default for EngineKind {
    fn default() -> Self {
        if cfg!(feature = "mlir") { Self::Jit } else { Self::Interpreter }
    }
}

/// Settings for passes and for compiling. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The JIT, unless the crate is built without it.
    pub engine: EngineKind,
    /// The threads that compiled code uses; all cores if None.
    pub threads: Option<usize>,
    /// The CPU to generate code for: `native`, `avx512`, `avx2` or `portable`. This machine's if None.
    pub target_cpu: Option<String>,
    /// Puts each buffer of compiled code before memory that cannot be touched, so that a kernel which leaves its
    /// buffers is stopped. For testing irc itself: it is very slow.
    pub guard_pages: bool,
    /// Glob patterns for the arguments and weights that [`Pass::Grad`](crate::Pass::Grad) differentiates by.
    pub wrt: Vec<String>,
    /// The names of fusion stages to switch off.
    pub disabled_stages: Vec<String>,
}
