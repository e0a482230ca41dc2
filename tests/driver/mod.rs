//! The `irc` command, called as a user calls it.

mod arrays;
mod files;
mod snapshot_tool;

use std::process::{Command, Stdio};

use irc::{Arrays, Tensor};

use crate::support::{Scratch, irc, irc_with};

const DOUBLE: &str = "func double(%x: f32[B, 2]) {\n  %y = add(%x, %x)\n  return %y\n}\n";

#[test]
fn standard_input_is_read_and_printed() {
    assert!(irc_with(DOUBLE, &["-", "--dim", "B=3"]).output().contains("  %y = add(%x, %x) : f32[3, 2]\n"));
}

#[test]
fn wrong_usage_is_status_2_and_a_faulty_input_status_1() {
    irc_with(DOUBLE, &["-", "--pass=completoin"]).assert_failed(2, &["completion"]);
    irc_with(DOUBLE, &["-", "--emit=pdf"]).assert_failed(2, &["html"]);
    irc_with(DOUBLE, &["-", "--dim", "B=-1"]).assert_failed(2, &["whole number"]);
    irc_with(DOUBLE, &["-", "--pass=shapes,grad"]).assert_failed(2, &["--wrt"]);
    irc_with(DOUBLE, &["run", "-", "--threads=0"]).assert_failed(2, &["--threads"]);
    irc(&[]).assert_failed(2, &["Usage"]);
    irc(&["absent.ir"]).assert_failed(1, &["absent.ir"]);
    irc_with(DOUBLE, &["-", "--dim", "Q=1"]).assert_failed(1, &["no symbol `Q`"]);
    irc_with(DOUBLE, &["run", "-"]).assert_failed(1, &["--dim B="]);
    irc_with("func f(", &["-"]).assert_failed(1, &["<stdin>:1:8"]);
}

#[test]
fn messages_have_no_colour_off_a_terminal() {
    assert!(irc(&["absent.ir"]).stderr.starts_with("error: cannot read"));
}

#[test]
fn both_engines_run_from_file_to_file() {
    let scratch = Scratch::new();
    let (inputs, outputs) = (scratch.path("in.npz"), scratch.path("out.npz"));
    Arrays::from_iter([("x", Tensor::new(&[1, 2], vec![1.5f32, -4.0]).unwrap())]).write_npz(&inputs).unwrap();
    for engine in ["--engine=jit", "--engine=interp"] {
        irc_with(DOUBLE, &["run", "-", engine, "--inputs", &inputs, "-o", &outputs]).output();
        assert_eq!(Arrays::read_npz(&outputs).unwrap().get("y").unwrap().to_vec::<f32>().unwrap(), [3.0, -8.0]);
        std::fs::remove_file(&outputs).unwrap();
    }
}

#[test]
fn check_reports_every_stage() {
    let report = irc_with(DOUBLE, &["check", "-", "--dim", "B=3"]).output();
    let stages: Vec<_> = report.lines().map(|line| line.split(" ok").next().unwrap().trim()).collect();
    assert_eq!(stages, ["shapes", "canonicalize", "completion", "partition", "fusion", "lower"]);
}

#[test]
fn bench_and_stats_print_json_with_the_promised_keys() {
    let json = |arguments| serde_json::from_str::<serde_json::Value>(&irc_with(DOUBLE, arguments).output()).unwrap();
    let bench = json(&["bench", "-", "--dim", "B=3", "--json", "--runs=4"]);
    assert!(
        bench["compile_ms"].is_f64() && bench["median_ms"].is_f64() && bench["min_ms"].is_f64() && bench["runs"] == 4
    );
    let stats = json(&["-", "--pass=fusion", "--emit=stats"]);
    let figures =
        ["ops", "unknown_dims", "comm_bytes", "matmul_flops", "kernels"].map(|key| stats[key].as_i64().unwrap());
    assert_eq!(figures, [1, 0, 0, 0, 1]);
    assert!(stats["collectives"].is_array() && stats["pass_ms"]["completion"].is_f64());
}

#[test]
fn the_program_can_be_shown_after_each_pass() {
    let exit = irc_with(DOUBLE, &["-", "--pass=completion", "--print-after-all", "--timings"]);
    assert!(exit.stderr.starts_with("# after shapes\nfunc double(") && exit.stderr.contains("# after completion\n"));
    assert_eq!(exit.stderr.lines().filter(|line| line.ends_with(" ms")).count(), 2);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_irc"));
    let done = command.arg("examples/mlp.ir").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
}

#[test]
fn help_lists_passes_and_completions_know_the_flags() {
    assert!(irc(&["--help"]).output().contains("Examples:"));
    let listed = irc(&["passes"]).output();
    assert!(irc::Pass::BUILT_IN.iter().all(|pass| listed.contains(&format!("\n  {pass} "))));
    assert!(irc(&["completions", "bash"]).output().contains("--emit"));
}
