//! The reference interpreter: slow, plain, and the meaning of every program.

pub mod array;
mod evaluation;
mod in_place;
mod machine;
pub mod scalar;
mod tensor;

pub use evaluation::{Evaluation, Regions, bind_defined_symbols, scalar_tensor};
pub use machine::run;
pub use tensor::{Element, Sizes, Storage, Tensor, byte_size, reserved};
pub(crate) use tensor::{element_count, repeated};
