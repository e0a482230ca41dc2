//! What the driver writes.

use std::fs;

use crate::support::{Scratch, irc, irc_with};

#[test]
fn a_saved_model_moves_with_its_weights_and_reads_back_the_same() {
    let scratch = Scratch::new();
    let saved = scratch.write("first/model.ir", "");
    irc(&["examples/gpt2/model.onnx", "-o", &saved]).output();
    fs::rename(scratch.path("first"), scratch.path("second")).unwrap();
    let moved = scratch.path("second/model.ir");
    assert_eq!(irc(&[&moved]).output(), fs::read_to_string(&moved).unwrap());

    irc(&[&moved, "--pass=fusion", "-o", &moved]).output();
    let run = |file| irc(&["run", file, "--engine=interp", "--dim", "B=1,S=2"]).output();
    assert_eq!(run(&moved), run("examples/gpt2/model.onnx"));
}

#[test]
fn a_missing_or_short_weight_file_names_the_weight() {
    let scratch = Scratch::new();
    let program = scratch.write("f.ir", "func f(%w: f32[4] = file(\"w.bin\", 4)) { return %w }");
    irc(&[&program]).assert_failed(1, &["%w", "w.bin"]);
    scratch.write("w.bin", [0; 16]);
    irc(&[&program]).assert_failed(1, &["%w", "16 bytes at offset 4"]);
}

#[test]
fn a_failure_leaves_the_old_output_alone() {
    let scratch = Scratch::new();
    let output = scratch.write("out.npz", "old");
    let program = "func f(%x: f32[2], %i: i64[1] = [5]) {\n  %y = gather(%x, %i)\n  return %y\n}";
    irc_with(program, &["run", "-", "-o", &output]).assert_failed(1, &["gather %y", "index 5"]);
    assert_eq!(fs::read_to_string(&output).unwrap(), "old");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn output_goes_through_a_link() {
    let scratch = Scratch::new();
    let (target, link) = (scratch.write("target.ir", ""), scratch.path("link.ir"));
    std::os::unix::fs::symlink(&target, &link).unwrap();
    irc(&["examples/mlp.ir", "-o", &link]).output();
    assert!(fs::read_to_string(&target).unwrap().contains("func mlp("));
}
