//! Texts that are well formed but mean nothing, and odd ones that do.

use std::process::Command;

use irc::{Arrays, EngineKind, Options, Pass};

use crate::support::{Scratch, irc, parse, refusal};

#[test]
fn what_has_no_meaning_is_refused() {
    let cases = [
        ("(%x: f32[2] of f32[4@a] on m) { %y = neg(%x) return %y of f64[4@a] on m }", "no part of f64"),
        ("(%x: f32[2] of f32[4@a] on m) { %y = neg(%x) return %y of f32[4@a, 3] on m }", "no part of f32"),
        ("(%x: f32[{-2, -3@a}] on m) { return %x }", "a factor cannot be -2"),
        ("(%x: i64[1] = [9223372036854775808]) { return %x }", "at most 64 bits"),
        ("(%x: i64[1] = [9.25e18]) { return %x }", "is not a value of i64"),
        ("(%x: i64[1]) { %y = add(%x, -9.25e18) return %y }", "is not a value of i64"),
        ("(%x: f32[2]) { %y = dropout(%x, 1, 2) return %y }", "takes 1 to 2 operands"),
        ("(%x: f32[4]) { pipeline(micro_batches = 2, batch = [%x], micro_batches = 4) return %x }", "given twice"),
        (
            "(%x: f32[4]) {
               pipeline(micro_batches = 2, batch = [%x])
               pipeline(micro_batches = 4, batch = [%x])
               return %x
             }",
            "has a pipeline already",
        ),
        (r#"(%x: f32[1, 3]) { %y = einsum(%x, equation = "ii->i") return %y }"#, "einsum %y"),
        (
            "(%x: f32[1]) {
               %y = dist.all_reduce(%x, from = f32[1] on m partial sum(a) partial max(b), to = f32[1] on m)
               return %y
             }",
            "cannot make",
        ),
    ];
    for (function, cause) in cases {
        let message = refusal(&format!("mesh m = [a = 2, b = 2] func f{function}"));
        assert!(message.contains(cause), "{message}");
    }
    assert!(refusal("mesh m = [_ = 2] func f(%x: f32[1]) { return %x }").contains("`_` cannot name a mesh"));
}

#[test]
fn a_permute_must_say_one_thing_of_each_element() {
    let cases = [
        ("shifts = [[0, 0, 1, 1, 0, 4, 0], [0, 0, 2, 1, 0, 4, 0]]", "dim 0 of operand 0 has two shifts"),
        ("halos = [[0, 1, 1], [0, 1, 3]]", "dim 0 has two halos"),
        ("halos = [[0, 0, 1]]", "a halo's stride is 1 or more"),
        ("shifts = [[0, 0, 1, 1, 0, 4, 0]], value = 300", "300 is not a value of u8"),
    ];
    for (attrs, cause) in cases {
        let permute = format!("dist.permute(%x, from = u8[4@a] on m, to = u8[4@a] on m, {attrs})");
        let message = refusal(&format!("mesh m = [a = 2] func f(%x: u8[2]) {{ %y = {permute} return %y }}"));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_mesh_that_only_runs_in_time_keeps_its_name() {
    let program = parse("mesh m = [turn = 2 in time] func f(%x: f32[2] on m) { return %x }");
    assert!(program.to_string().contains("mesh m = [turn = 2 in time]"), "{program}");
}

#[test]
fn a_comment_may_follow_an_attributes_name() {
    let program = parse("func f(%x: f32[2, 3]) { %y = sum(%x, axes # which\n = [0]) return %y }");
    assert_eq!(program.type_of("y").unwrap().to_string(), "f32[3]");
}

#[test]
fn the_long_dims_of_an_empty_tensor_cost_nothing() {
    let texts = [
        "func f() { %a = full(shape = [1000000000000, 0]) %b = full(shape = [0, 0]) %y = matmul(%a, %b) return %y }",
        "mesh m = [a = 2] func f(%x: f32[{1000000000000, 4@a}, 0] on m) { %y = neg(%x) return %y }",
    ];
    let mut options = Options::default();
    options.engine = EngineKind::Interpreter;
    for program in texts.map(parse) {
        let outputs = program.compile(&options).unwrap().run(&program.random_inputs(0).unwrap()).unwrap();
        assert_eq!(outputs.get("y").unwrap().count(), 0);
    }
}

#[test]
fn a_halo_that_wraps_for_ever_is_costed() {
    let program = parse(
        "mesh m = [a = 2] func f(%x: f32[2] of f32[4@a] on m) {
           %y = dist.permute(%x, from = f32[4@a] on m, to = f32[4@a] on m,
                             shifts = [[0, 0, 0, 1, 0, 4, 1]], halos = [[0, 1, 1000000000000]])
           return %x of f32[4@a] on m
         }",
    );
    assert!(program.stats().unwrap().comm_bytes.as_constant().is_some_and(|bytes| bytes > 0));
}

#[test]
fn a_long_pattern_is_refused() {
    let (program, pattern) = (parse("func f(%x: f32[]) { return %x }"), "?".repeat(300_000));
    let plan = format!("[mesh]\na = 2\n[shard]\n\"{pattern}\" = []");
    assert!(program.with_plan(&plan).unwrap_err().message().contains("at most 4096 bytes"));
    let mut options = Options::default();
    options.wrt = vec![pattern];
    assert!(program.run_passes(&[Pass::Grad], &options).unwrap_err().message().contains("at most 4096 bytes"));
}

#[test]
fn a_weight_file_must_be_a_file_of_proper_elements() {
    let scratch = Scratch::new();
    let program = scratch.write("f.ir", r#"func f(%w: bool[1] = file("w.bin", 0)) { return %w }"#);
    assert!(Command::new("mkfifo").arg(scratch.path("w.bin")).status().unwrap().success());
    irc(&[&program]).assert_failed(1, &["%w", "not a regular file"]);
    std::fs::remove_file(scratch.path("w.bin")).unwrap();
    scratch.write("w.bin", [2]);
    irc(&[&program]).assert_failed(1, &["%w", "neither 0 nor 1"]);
}

#[test]
fn the_sign_of_zero_survives_a_split_maximum() {
    let program = parse("mesh m = [a = 2] func f(%w: f32[2@a] on m = [-0.0, 0.0]) { %y = max(%w) return %y }");
    let outputs = program.compile(&Options::default()).unwrap().run(&Arrays::default()).unwrap();
    assert!(outputs.get("y").unwrap().to_f64()[0].is_sign_positive());
}
