use irc::{ErrorKind, Executable, Options};

use super::{assert_close, cpus, on, with_weights};
use crate::support::{Scratch, inputs, irc, irc_with};

const SHARDED: &str = "
    mesh world = [dp = 2, tp = 2]
    func f(%x: f32[B@dp, 6] on world, %w1: f32[6, 9@tp] on world, %w2: f32[9, 5]) {
      assume B <= 40
      %h = matmul(%x, %w1)
      %a = relu(%h)
      %y = matmul(%a, %w2)
      return %y
    }";

#[test]
fn an_artefact_runs_at_any_size_on_all_its_ranks() {
    let (program, scratch) = (with_weights(SHARDED), Scratch::new());
    let path = scratch.path("f.irc");
    program.build(&path, &Options::default()).unwrap();
    let executable = Executable::open(&path, &Options::default()).unwrap();
    for rows in [1, 7] {
        let inputs = inputs(&program, &[("B", rows)]);
        assert_close(&executable.run(&inputs).unwrap(), &program.interpret(&inputs).unwrap(), "from an artefact");
    }
    let too_many = inputs(&with_weights(&SHARDED.replace("40", "50")), &[("B", 41)]);
    assert!(executable.run(&too_many).unwrap_err().message().contains("B <= 40"));
}

#[test]
fn the_driver_builds_and_runs_one() {
    let (scratch, text) = (Scratch::new(), with_weights(SHARDED).to_string());
    let path = scratch.path("f.irc");
    irc_with(&text, &["build", "-", "-o", &path]).output();
    assert_eq!(irc(&["run", &path, "--dim", "B=3"]).output().get(..12), Some("y: f32[3, 5]"));
    irc(&["run", &path, "--pass=shapes"]).assert_failed(1, &["compiled already"]);
    irc(&[&path]).assert_failed(1, &["compiled artefact"]);
}

#[test]
fn another_format_a_damaged_file_and_another_processor_are_refused() {
    let (program, scratch) = (with_weights(SHARDED), Scratch::new());
    let path = scratch.path("f.irc");
    program.build(&path, &on("portable")).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let refusal = |bytes: &[u8]| Executable::open(scratch.write("bad.irc", bytes), &Options::default()).err().unwrap();
    let changed = |at: usize| [&bytes[..at], &[bytes[at] ^ 0x40], &bytes[at + 1..]].concat();
    assert!(refusal(&changed(8)).message().contains("format version"));
    assert!(refusal(&changed(900)).message().contains("damaged"));
    for length in [0, 20, 900, bytes.len() - 64] {
        assert_eq!(refusal(&bytes[..length]).kind(), ErrorKind::Syntax);
    }
    assert!(Executable::open(&path, &on("avx2")).err().unwrap().message().contains("built for portable"));

    if cfg!(target_arch = "x86_64") {
        program.build(&path, &on("avx512")).unwrap();
        match Executable::open(&path, &Options::default()) {
            Ok(_) => assert!(cpus().contains(&"avx512")),
            Err(error) => assert!(error.message().contains("compiled for avx512"), "{error}"),
        }
    }
}
