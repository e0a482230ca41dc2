//! Any cluster file is refused, or else prints as one that reads back the same, and prices a plan.

#![no_main]

use std::sync::LazyLock;

use irc::{Cluster, Options, Pass, Program};
use irc_fuzz::accepted;

const MLP: &str = "mesh world = [dp = 2, tp = 4]
func mlp(%x: f32[8@dp, 12] on world, %w1: f32[12, 32@tp] on world, %w2: f32[32, 12]) {
  %h = matmul(%x, %w1)
  %y = matmul(%h, %w2)
  return %y
}";

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::parse(MLP).unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(cluster) = accepted(Cluster::parse(&String::from_utf8_lossy(data)))
        && let Some(printed) = irc_fuzz::new_text(&cluster)
    {
        assert_eq!(Cluster::parse(&printed).unwrap_or_else(|error| panic!("{error}")).to_string(), printed);
        let mut options = Options::default();
        options.cluster = Some(cluster);
        accepted(PROGRAM.run_passes(&[Pass::Partition], &options));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
