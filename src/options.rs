//! Settings for passes and for compiling.

use std::path::PathBuf;

use irc_runtime::ranks::RankMode;
use irc_runtime::{CodeOptions, Processor};

use crate::{Cluster, Optimizer};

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

/// Where compiled code computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// This machine's cores.
    #[default]
    Cpu,
    /// NVIDIA's GPUs, from `sm_80` on. Ranks take those of the machine in turn.
    Cuda,
    /// The kernels of [`Self::Cuda`], run thread by thread on the host. For testing irc itself: it is very slow.
    CudaSimulator,
}

impl DeviceKind {
    /// Every device, under the name that `--device` takes.
    pub const NAMED: &[(&str, DeviceKind)] =
        &[("cpu", Self::Cpu), ("cuda", Self::Cuda), ("cuda-sim", Self::CudaSimulator)];

    pub(crate) fn processor(self) -> Processor {
        match self {
            Self::Cpu => Processor::Cpu,
            Self::Cuda => Processor::Cuda,
            Self::CudaSimulator => Processor::CudaSimulator,
        }
    }
}

/// Settings for passes and for compiling. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The JIT, unless the crate is built without it.
    pub engine: EngineKind,
    /// Where compiled code computes.
    pub device: DeviceKind,
    /// The threads that compiled code uses; if None, all cores, or under MPI this process's part of them.
    pub threads: Option<usize>,
    /// Whether the ranks of a mesh are threads or MPI processes.
    pub ranks: RankMode,
    /// The CPU to generate code for: `native`, `avx512-bf16`, `avx512-vnni`, `avx512`, `avx2` or `portable`. This
    /// machine's if None.
    pub target_cpu: Option<String>,
    /// The GPU to generate code for: `sm_80`, which all later ones run too, or `sm_90`. The first if None.
    pub target_gpu: Option<String>,
    /// Whether a GPU may round the operands of `f32` products to TF32, for its tensor cores.
    pub tf32: bool,
    /// A folder that keeps machine code, up to 1 GiB, for later compiles of the same program by any process. Trust it
    /// as you would a shared library.
    pub cache: Option<PathBuf>,
    /// Puts each buffer of compiled code before memory that cannot be touched, so that a kernel which leaves its
    /// buffers is stopped. For testing irc itself: it is very slow.
    pub guard_pages: bool,
    /// Glob patterns for the arguments and weights that [`Pass::Grad`](crate::Pass::Grad) differentiates by.
    pub wrt: Vec<String>,
    /// What [`Pass::Grad`](crate::Pass::Grad) appends to the gradients, as [`Program::with_optimizer`](crate::Program::with_optimizer) does.
    pub optimizer: Option<Optimizer>,
    /// With a cluster, plans are priced in seconds, and fitted to its devices' memory.
    pub cluster: Option<Cluster>,
    /// The bytes that a rank may take, in place of the cluster's figure. Fusion recomputes and gathers again to fit.
    pub memory: Option<u64>,
    /// The sizes at which unbound symbols count in costs and in memory. The program still runs at any others.
    pub sizes: Vec<(String, usize)>,
    /// The names of fusion stages to switch off.
    pub disabled_stages: Vec<String>,
    /// How far [`Program::check`](crate::Program::check) lets floats differ, as a share of a result's largest element.
    /// If None, it follows from the narrowest type in the program.
    pub tolerance: Option<f64>,
}

impl Options {
    pub(crate) fn for_code(&self) -> CodeOptions {
        CodeOptions {
            device: self.device.processor(),
            target_gpu: self.target_gpu.clone(),
            allows_tf32: self.tf32,
            threads: self.threads,
            target_cpu: self.target_cpu.clone(),
            guard_pages: self.guard_pages,
            ranks: self.ranks,
            cache: self.cache.clone(),
        }
    }
}
