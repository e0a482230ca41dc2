//! Stand-ins for parts that are not built yet.

pub mod paddle {
    use irc_dialects::{Result, bail, ir::Function};
    pub fn read(_: &std::path::Path) -> Result<Function> {
        bail!(Unsupported, "Paddle programs cannot be read yet")
    }
}
