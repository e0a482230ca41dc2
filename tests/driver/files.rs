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

#[test]
fn a_failed_save_keeps_the_old_text_with_its_weights() {
    let scratch = Scratch::new();
    let model = |weight: &str, steps: usize| {
        let body: String = (0..steps).map(|step| format!("%v{} = neg(%v{step})\n", step + 1)).collect();
        format!("func f(%v0: f32[100] = [{}]) {{ {body} return %v{steps} }}", [weight; 100].join(", "))
    };
    let (saved, longer) = (scratch.path("out/model.ir"), scratch.write("longer.ir", model("2.0", 200)));
    fs::create_dir(scratch.path("out")).unwrap();
    irc_with(&model("1.0", 1), &["-", "-o", &saved]).output();
    let before = irc(&["run", &saved]).output();
    // The new weights are within this limit on a file's size, and the new text is not.
    let capped =
        ["-c", r#"trap '' XFSZ; ulimit -f 2; exec "$@""#, "sh", env!("CARGO_BIN_EXE_irc"), &longer, "-o", &saved];
    assert_eq!(std::process::Command::new("sh").args(capped).output().unwrap().status.code(), Some(1));
    assert_eq!(irc(&["run", &saved]).output(), before);
}

#[test]
fn a_file_that_is_replaced_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let private = scratch.write("private.ir", "");
    fs::set_permissions(&private, fs::Permissions::from_mode(0o600)).unwrap();
    irc(&["examples/mlp.ir", "-o", &private]).output();
    assert_eq!(fs::metadata(&private).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn results_are_shown_in_their_own_precision() {
    let shown = irc_with("func f(%w: f64[2] = [1e300, 0.1]) { return %w }", &["run", "-"]).output();
    assert_eq!(shown, "w: f64[2] = [1e300, 0.1]\n");
}
