//! What a schedule may know about the machine.

use std::fmt;
use std::str::FromStr;

use crate::fusion::Costs;
use crate::lower::kernel::Capabilities;

/// A family of processors. Each runs the code of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Cpu {
    /// Only what every processor of the host's architecture has.
    Portable,
    /// x86-64-v3.
    Avx2,
    /// x86-64-v4.
    Avx512,
    /// With sums of the products of bytes.
    Avx512Vnni,
    /// With those of `bf16` too.
    Avx512Bf16,
}

impl Cpu {
    /// The widest family that this processor runs.
    pub fn host() -> Cpu {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "movbe") {
                let wide = has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
                return match (wide, has!("avx512vnni"), has!("avx512bf16")) {
                    (false, ..) => Cpu::Avx2,
                    (true, false, _) => Cpu::Avx512,
                    (true, true, false) => Cpu::Avx512Vnni,
                    (true, true, true) => Cpu::Avx512Bf16,
                };
            }
        }
        Cpu::Portable
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cpu::Portable => "portable",
            Cpu::Avx2 => "avx2",
            Cpu::Avx512 => "avx512",
            Cpu::Avx512Vnni => "avx512-vnni",
            Cpu::Avx512Bf16 => "avx512-bf16",
        })
    }
}

impl FromStr for Cpu {
    type Err = String;

    fn from_str(name: &str) -> Result<Cpu, String> {
        match name {
            "native" => Ok(Cpu::host()),
            "portable" => Ok(Cpu::Portable),
            "avx2" => Ok(Cpu::Avx2),
            "avx512" => Ok(Cpu::Avx512),
            "avx512-vnni" => Ok(Cpu::Avx512Vnni),
            "avx512-bf16" => Ok(Cpu::Avx512Bf16),
            _ => {
                Err(format!("unknown CPU `{name}`; choose native, avx512-bf16, avx512-vnni, avx512, avx2 or portable"))
            }
        }
    }
}

/// The machine that kernels are scheduled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub cpu: Cpu,
    /// How many threads to cut work for. Kernels are right on any number.
    pub threads: usize,
    /// Whether large results are best written past the caches.
    pub streams: bool,
}

/// Skylake's server cores and their heirs, which have AVX-512 without VBMI, write faster through the caches.
fn host_streams() -> bool {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx512f") {
        return std::arch::is_x86_feature_detected!("avx512vbmi");
    }
    true
}

impl Target {
    pub fn host() -> Target {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Target { cpu: Cpu::host(), threads, streams: host_streams() }
    }

    /// How many `f32` a vector register holds.
    pub fn lanes(self) -> usize {
        match self.cpu {
            Cpu::Portable => 4,
            Cpu::Avx2 => 8,
            Cpu::Avx512 | Cpu::Avx512Vnni | Cpu::Avx512Bf16 => 16,
        }
    }

    pub fn capabilities(self) -> Capabilities {
        Capabilities {
            converts_f16: self.cpu != Cpu::Portable,
            scales_by_powers: (self.cpu >= Cpu::Avx512).then_some("llvm.x86.avx512.mask.scalef.ps.512"),
            is_gpu: false,
        }
    }
}

/// What fusion weighs. The same for every family, so that a fused program does not depend on where it was made.
pub const COSTS: Costs =
    Costs { lanes: 16.0, byte_moved: 0.125, launch: 1000.0, near: 4, strided_read: 12, calls_library: false };
