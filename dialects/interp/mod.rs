//! The reference interpreter: slow, plain, and the meaning of every program.

mod evaluation;
mod machine;
mod tensor;

pub use evaluation::{Evaluation, Regions, bind_defined_symbols, scalar_tensor};
pub use machine::run;
pub use tensor::{Element, Sizes, Storage, Tensor, byte_size, reserved};
