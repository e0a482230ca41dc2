//! Runs programs: on a device, on their ranks, and from stored artefacts.
//!
//! This crate is an internal part of `irc-compiler`, whose library is the supported way in.

#[cfg(not(feature = "mlir"))]
mod absent;
#[cfg(feature = "mlir")]
pub mod artefact;
#[cfg(feature = "mlir")]
mod code;
#[cfg(feature = "mlir")]
mod cpu;
#[cfg(feature = "mlir")]
pub mod cuda;
#[cfg(feature = "mlir")]
mod device;
pub mod engine;
#[cfg(feature = "mlir")]
mod executor;
mod free_ranges;
pub mod heap;
mod options;
pub mod ranks;

#[cfg(not(feature = "mlir"))]
pub use self::absent::{artefact, compile, cuda, text};
#[cfg(feature = "mlir")]
pub use self::code::{compile, text};
pub use self::options::{CodeFormat, CodeOptions, Processor};

/// What the runtime's locks guard stays sound when a thread panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
