//! What the driver writes.

use std::fs;

use crate::support::{Scratch, irc, irc_under, irc_with};

#[test]
fn a_saved_model_moves_with_its_weights_and_reads_back_the_same() {
    let scratch = Scratch::new();
    let saved = scratch.write("first/model.ir", "");
    irc(&["examples/gpt2/model.onnx", "-o", &saved]).output();
    fs::rename(scratch.path("first"), scratch.path("second")).unwrap();
    let moved = scratch.path("second/model.ir");
    assert_eq!(irc(&[&moved]).output(), fs::read_to_string(&moved).unwrap());

    let fused = irc::Program::open(&moved).unwrap().run_passes(&[irc::Pass::Fusion], &Default::default());
    fused.unwrap().save(&moved).unwrap();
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
fn an_output_that_is_an_input_is_refused() {
    let scratch = Scratch::new();
    let model = scratch.write("m.onnx", fs::read("examples/gpt2/model.onnx").unwrap());
    let plan = scratch.write("p.toml", fs::read("examples/gpt2/plan.toml").unwrap());
    let text = scratch.write("f.ir", "func f(%x: f32[1], %w: f32[1] = file(\"w.bin\", 0)) { return %w }");
    let (weights, arrays, link) = (scratch.write("w.bin", [0; 4]), scratch.path("in.npz"), scratch.path("link"));
    irc(&["run", &text, "-o", &arrays]).output();
    std::os::unix::fs::symlink(&model, &link).unwrap();
    let calls: [&[&str]; 8] = [
        &[&model, "-o", &model],
        &[&model, "-o", &link],
        &["run", &model, "-o", &model],
        &["build", &model, "-o", &model],
        &[&model, "--plan", &plan, "--emit=plan", "-o", &plan],
        &[&text, "-o", &weights],
        &["run", &text, "-o", &weights],
        &["run", &text, "--inputs", &arrays, "-o", &arrays],
    ];
    for call in calls {
        let before = fs::read(call[call.len() - 1]).unwrap();
        irc(call).assert_failed(1, &["would replace the input"]);
        assert_eq!(fs::read(call[call.len() - 1]).unwrap(), before);
    }
}

#[test]
fn an_ending_that_names_another_format_is_refused() {
    let scratch = Scratch::new();
    let calls: [(&[&str], _, _); 4] = [
        (&[], "other.ONNX", "an ONNX model"),
        (&["--emit=html"], "plan.toml", "a plan"),
        (&["run"], "model.ir", "irc's text"),
        (&["build"], "model.json", "JSON"),
    ];
    for (words, name, kind) in calls {
        let output = scratch.path(name);
        irc(&[words, &["examples/mlp.ir", "-o", &output]].concat()).assert_failed(1, &[kind, "another ending"]);
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
    irc(&["examples/mlp.ir", "--emit=stats", "-o", &scratch.path("stats.json")]).output();
    irc(&["examples/mlp.ir", "-o", &scratch.path("mlp.txt")]).output();
}

#[test]
fn a_write_that_is_killed_leaves_no_file() {
    let scratch = Scratch::new();
    // Going over the limit on a file's size ends the process with a signal.
    let mut command =
        irc_under("ulimit -c 0; ulimit -f 2", &["examples/gpt2/model.onnx", "-o", &scratch.path("model.ir")]);
    assert_eq!(command.output().unwrap().status.code(), None);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn files_of_other_programs_are_named_with_a_way_out() {
    let scratch = Scratch::new();
    let archive = [&b"PK\x03\x04\x80"[..], &[0; 25], b"model/data.pkl"].concat();
    let files: [(&str, &[u8], &[&str]); 5] = [
        ("m.pdmodel", b"\x0a\xff\x01", &["Paddle 2", "paddle.jit.save"]),
        ("m.pt", &archive, &["PyTorch", "torch.onnx.export"]),
        ("pytorch_model.bin", &archive, &["PyTorch", "torch.onnx.export"]),
        ("model", b"\x80\x04\x95\x05", &["pickle", "ONNX"]),
        ("m.safetensors", b"\x02\0\0\0\0\0\0\0{}", &["--inputs"]),
    ];
    for (name, bytes, words) in files {
        irc(&[&scratch.write(name, bytes)]).assert_failed(1, words);
    }
    irc(&["run", "examples/mlp.ir", "--inputs", &scratch.path("m.pt")]).assert_failed(1, &["PyTorch", "numpy.savez"]);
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
    let done = irc_under("trap '' XFSZ; ulimit -f 2", &[&longer, "-o", &saved]).output().unwrap();
    assert_eq!(done.status.code(), Some(1));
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
