//! What the fuzz targets share: the checks on a program that was read, and a mutator for text.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use irc::{ErrorKind, Options, Pass, Program, Result};

/// A refusal is fine, unless it blames the compiler itself.
pub fn accepted<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(error.kind() != ErrorKind::Internal, "{error}")).ok()
}

/// The text of what was read, unless an earlier input gave the same. Most changes that a reader accepts change nothing.
pub fn new_text(read: &impl Display) -> Option<String> {
    static SEEN: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);
    let (text, mut seen) = (read.to_string(), SEEN.lock().unwrap());
    let hash = seen.hasher().hash_one(&text);
    seen.insert(hash).then_some(text)
}

/// Runs the passes up to `last` on a program that was read.
pub fn compile(program: &Program, last: Pass) {
    accepted(program.run_passes(&[last], &Options::default()));
}

/// Writes a file in a folder of this process's own.
pub fn saved(name: &str, contents: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());
    let path = FOLDER.join(name);
    // A new file, since the old one may still be mapped.
    let _ = std::fs::remove_file(&path);
    std::fs::write(&path, contents).unwrap();
    path
}

const NUMBERS: [&str; 16] = [
    "0",
    "1",
    "2",
    "3",
    "4",
    "7",
    "-1",
    "-2",
    "33",
    "65536",
    "2147483647",
    "4294967296",
    "4611686018427387904",
    "9223372036854775807",
    "-9223372036854775808",
    "0.5",
];

fn words(text: &[u8]) -> Vec<Range<usize>> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || b"_%".contains(byte);
    let mut start = 0;
    let runs = text.chunk_by(|a, b| is_letter(a) == is_letter(b)).map(|run| {
        start += run.len();
        start - run.len()..start
    });
    runs.filter(|run| is_letter(&text[run.start])).collect()
}

/// Mostly swaps one word or number for another, which keeps the syntax whole and so reaches what lies behind it.
pub fn mutate_words(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let (mut random, words) = (fastrand::Rng::with_seed(seed.into()), words(&data[..size]));
    let Some(word) = random.choice(&words).filter(|_| random.u8(..4) > 0).cloned() else {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    };
    let class =
        |word: &Range<usize>| (data[word.start].is_ascii_digit(), data[word.start] == b'%', data[..word.start].last());
    let peers: Vec<_> = words.iter().filter(|other| class(other) == class(&word)).collect();
    let replacement = match class(&word).0 && random.bool() {
        true => NUMBERS[random.usize(..NUMBERS.len())].as_bytes(),
        false => &data[peers[random.usize(..peers.len())].clone()],
    };
    let changed = [&data[..word.start], replacement, &data[word.end..size]].concat();
    let length = changed.len().min(max_size).min(data.len());
    data[..length].copy_from_slice(&changed[..length]);
    length
}
