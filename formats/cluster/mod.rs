//! Cluster files, which describe the machines that plans are priced on.

mod read;
mod units;
mod write;

pub use read::read;
pub use units::parse_bytes;
pub use write::write;
