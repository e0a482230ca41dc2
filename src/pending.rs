//! Stand-ins for parts that are not built yet.

pub mod paddle {
    use irc_dialects::{Result, bail, ir::Function};
    pub fn read(_: &std::path::Path) -> Result<Function> {
        bail!(Unsupported, "Paddle programs cannot be read yet")
    }
}

pub mod plan {
    use irc_dialects::{Result, bail, ir::Function};
    pub fn apply(_: &Function, _text: &str, _file: &str) -> Result<Function> {
        bail!(Unsupported, "plans cannot be read yet")
    }

    pub fn write(_: &Function) -> Result<String> {
        bail!(Unsupported, "plans cannot be written yet")
    }
}

pub mod ranks {
    use crate::engine::{Engine, Instance};
    use irc_dialects::{Result, dist::Alone, interp::Tensor, ir::Function, shape::Bindings};

    /// Whether this process writes outputs: under `mpirun`, only rank 0 does.
    pub fn is_leader() -> bool {
        true
    }

    /// Whether the ranks are processes started by `mpirun`.
    pub fn are_processes() -> bool {
        false
    }

    pub struct Ranks(Box<dyn Instance>);

    impl Ranks {
        pub fn load(function: std::sync::Arc<Function>, engine: &dyn Engine) -> Result<Self> {
            let weights = function.params.iter().filter_map(|param| param.weight.as_ref()?.data.clone());
            engine.load(weights.collect(), &Bindings::default()).map(Self)
        }

        pub fn run(&self, bindings: &Bindings, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
            self.0.run(bindings, arguments, &Alone)
        }
    }
}
