//! `irc_compiler._native`: the library's calls with Python's types. The package beside it is what users see.

mod array;
mod call;
mod dlpack;
mod driver;
mod executable;
mod optimizer;
mod options;
mod program;
mod session;
mod signals;
mod strided;
mod torch;
mod training;
mod types;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::driver::{command, render_snapshot};
    #[pymodule_export]
    use crate::executable::Executable;
    #[pymodule_export]
    use crate::options::Options;
    #[pymodule_export]
    use crate::program::Program;
    #[pymodule_export]
    use crate::session::Session;
    #[pymodule_export]
    use crate::torch::{read_torch, torch_refusals, translates_torch};
    #[pymodule_export]
    use crate::training::{Examples, Training};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
