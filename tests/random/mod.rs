//! A quick batch of random programs, and proof that such a batch can fail.

mod found;
pub mod harness;
mod planted;

use harness::{Judge, Scale, Tally, Verdict, generate, shrink};

fn assert_right(seeds: std::ops::Range<u64>, judge: &Judge) -> Tally {
    let mut tally = Tally::default();
    for case in seeds.map(|seed| generate(seed, Scale::Small)) {
        match judge.verdict(&case) {
            Verdict::Invalid(why) => panic!("{case}{why}"),
            Verdict::Wrong { stage, fault } => panic!("{}{stage}: {fault}", shrink(case, judge, stage)),
            verdict => tally.count(&case, &verdict),
        }
    }
    tally
}

#[test]
fn every_pass_keeps_the_results() {
    let tally = assert_right(0..60, &Judge::default());
    assert!(tally.features.values().all(|&count| count > 0), "{tally}");
}

#[cfg(feature = "mlir")]
#[test]
fn compiled_code_gives_the_results() {
    assert_right(60..90, &Judge { compiles: true, ..Judge::default() });
}

#[cfg(feature = "mlir")]
#[test]
fn the_simulated_gpu_gives_the_results() {
    assert_right(105..120, &Judge { simulates_cuda: true, ..Judge::default() });
}

#[cfg(feature = "mlir")]
#[test]
fn mlir_gives_the_results() {
    assert_right(90..105, &Judge { runs_linalg: true, ..Judge::default() });
}

#[test]
fn the_generator_uses_every_operation() {
    let text: String = (0..1000).map(|seed| generate(seed, Scale::Small).to_string()).collect();
    // Passes and composites make these, or their results have sizes that only the data show.
    let is_exempt = |name: &str| name.contains('.') || ["nonzero", "extent", "suppress", "require"].contains(&name);
    let names = irc_dialects::ir::operations().into_iter().map(|def| def.name).filter(|name| !is_exempt(name));
    assert_eq!(names.filter(|name| !text.contains(&format!("= {name}("))).collect::<Vec<_>>(), [""; 0]);
}
