//! Gradients, dropout, the optimiser, and training runs with their checkpoints.

mod checkpoints;
mod command;
mod differences;
mod job;
mod kills;
mod loops;
mod pass;
mod trainer;
