//! What is done to a program.

pub mod lower;
