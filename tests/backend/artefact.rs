use irc::{ErrorKind, Executable, Options, Program};

use super::{assert_close, cpus, on, with_weights};
use crate::support::{Scratch, inputs, irc, irc_with, parse};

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
fn sizes_that_build_on_each_other_come_back_from_the_cache() {
    let layer = |n: usize| {
        format!(
            "%even{n} = slice(%u{n}, axes = [0], starts = [2], ends = [1000000], steps = [2])
             %odd{n} = slice(%u{n}, axes = [0], starts = [-1000000], ends = [-1], steps = [2])
             %u{} = concat(%even{n}, %odd{n})\n",
            n + 1
        )
    };
    let program = parse(&format!("func f(%u0: f32[B]) {{ {} return %u5 }}", String::from_iter((0..5).map(layer))));
    assert!(program.to_string().contains("let size_"));
    let (scratch, inputs) = (Scratch::new(), inputs(&program, &[("B", 99)]));
    program.build(scratch.path("f.irc"), &Options::default()).unwrap();
    let outputs = Executable::open(scratch.path("f.irc"), &Options::default()).unwrap().run(&inputs).unwrap();
    assert_close(&outputs, &program.interpret(&inputs).unwrap(), "with named sizes");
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

/// An artefact of [`SHARDED`].
fn built(options: &Options) -> Vec<u8> {
    let scratch = Scratch::new();
    let path = scratch.path("f.irc");
    with_weights(SHARDED).build(&path, options).unwrap();
    std::fs::read(&path).unwrap()
}

fn open(bytes: &[u8], options: &Options) -> irc::Result<Executable> {
    Executable::open(Scratch::new().write("f.irc", bytes), options)
}

#[track_caller]
fn assert_runs(executable: &Executable, program: &Program) {
    let inputs = inputs(program, &[("B", 5)]);
    assert_close(&executable.run(&inputs).unwrap(), &program.interpret(&inputs).unwrap(), "from an artefact");
}

/// Writes `new` over the first `old` in the contents, and mends their checksum.
fn edited(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    const HEADER_BYTES: usize = 36;
    let mut bytes = bytes.to_vec();
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    let length = usize::from_le_bytes(bytes[16..24].try_into().unwrap());
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    let crc = !bytes[HEADER_BYTES..][..length].iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
    bytes[12..16].copy_from_slice(&crc.to_le_bytes());
    bytes
}

#[test]
fn the_cached_code_runs_unless_it_is_of_another_compiler_or_processor() {
    // The text now differs from the code, so the results tell which of them ran.
    let bytes = edited(&built(&on("portable")), "maximum(", "minimum(");
    let (cached, compiled) = (with_weights(SHARDED), with_weights(&SHARDED.replace("relu(%h)", "minimum(%h, 0)")));
    assert_runs(&open(&bytes, &Options::default()).unwrap(), &cached);
    assert_runs(&open(&bytes, &on("portable")).unwrap(), &cached);
    assert_runs(&open(&edited(&bytes, "-linux ", "-other "), &Options::default()).unwrap(), &compiled);
    for cpu in &cpus()[1..] {
        assert_runs(&open(&bytes, &on(cpu)).unwrap(), &compiled);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_for_the_widest_processor_opens_on_any() {
    assert_runs(&open(&built(&on("avx512")), &Options::default()).unwrap(), &with_weights(SHARDED));
}

#[test]
fn another_format_and_a_damaged_file_are_refused() {
    let bytes = built(&Options::default());
    let refusal = |bytes: &[u8]| open(bytes, &Options::default()).err().unwrap();
    let changed = |at: usize| [&bytes[..at], &[bytes[at] ^ 0x40], &bytes[at + 1..]].concat();
    assert!(refusal(&changed(8)).message().contains("format version"));
    assert!(refusal(&changed(900)).message().contains("checksum of its program"));
    for at in (12..36).chain(bytes.len() - 512..bytes.len()) {
        assert_eq!(refusal(&changed(at)).kind(), ErrorKind::Syntax, "at {at}");
    }
    for length in [0, 20, 900, bytes.len() - 64, bytes.len() - 1] {
        assert_eq!(refusal(&bytes[..length]).kind(), ErrorKind::Syntax);
    }
}

#[test]
fn all_of_a_large_weight_is_checked() {
    let (scratch, count) = (Scratch::new(), 5_000_003);
    scratch.write("w.bin", (0..count).map(|at| (at % 251) as u8).collect::<Vec<_>>());
    let text = format!("func f(%i: i64[], %w: u8[{count}] = file(\"w.bin\", 0)) {{ %y = gather(%w, %i) return %y }}");
    let path = scratch.path("f.irc");
    Program::open(scratch.write("f.ir", text)).unwrap().build(&path, &Options::default()).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    assert!(open(&bytes, &Options::default()).is_ok());
    for at in [1 << 20, 3 << 20, count] {
        bytes[at] ^= 1;
        assert!(open(&bytes, &Options::default()).err().unwrap().message().contains("checksum of its weights"));
        bytes[at] ^= 1;
    }
}
