mod collectives;
mod programs;
