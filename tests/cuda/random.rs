//! The kernels of random programs assemble. `tests/random` runs such programs on the simulator.

use irc::Options;

use super::assembled;
use crate::random::harness::{Scale, generate};
use crate::support::parse;

#[test]
fn the_kernels_of_random_programs_assemble() {
    for seed in 200..212 {
        assembled(&parse(&generate(seed, Scale::Small).to_string()), &Options::default());
    }
}
