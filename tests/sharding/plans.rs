//! Plan files.

use irc::{Format, Options, Pass, Program};

use super::{after, assert_completed, traffic};
use crate::support::parse;

fn program() -> Program {
    parse(
        "func f(%x: f32[B, 8], %\"l.0/w\": f32[8, 24], %\"l.1/w\": f32[24, 8]) {
           %h = matmul(%x, %\"l.0/w\")\n%y = matmul(%h, %\"l.1/w\")\n%z = tanh(%y)\nreturn %z
         }",
    )
}

fn planned(shard: &str) -> irc::Result<Program> {
    program().with_plan(&format!("[mesh]\ndp = 2\ntp = 4\n[shard]\n{shard}"))
}

#[test]
fn the_later_pattern_wins_and_a_star_is_what_is_left() {
    let program = planned("'l.*' = ['dp', '_']\n'l.0/w' = ['_', '{3, *@tp}']\nx = [['tp', 'dp'], '_']").unwrap();
    let expected = [("l.0/w", "f32[8, {3, 8@tp}]!"), ("l.1/w", "f32[24@dp, 8]!"), ("x", "f32[B@(tp, dp), 8]!")];
    assert_completed(&program, &expected);
}

#[test]
fn a_plan_adds_facts() {
    let program = program().with_plan("assume = ['B == 6']\n[mesh]\ndp = 2\n[shard]\nx = ['dp', '?']").unwrap();
    assert_completed(&program, &[("z", "f32[6@dp, 8]!")]);
}

#[test]
fn a_plan_written_at_one_size_applies_to_the_symbolic_program() {
    let program = parse(
        "mesh m = [a = 2]
         func f(%x: f32[B]) { %y = reshape(%x, shape = [4, -1]) : f32[4, ?@a] on m return %y }",
    );
    let plan = program.bind_dims(&[("B", 16)]).unwrap().emit(Format::Plan, &Options::default()).unwrap();
    assert!(plan.contains("{4, *@a}"), "{plan}");
    let planned = program.with_plan(&plan).unwrap();
    [16, 12].into_iter().for_each(|size| crate::support::assert_right(&planned, &[("B", size)]));
    assert!(planned.bind_dims(&[("B", 6)]).unwrap_err().message().contains("the plan's `{4, *@a}`"));
}

#[test]
fn factors_fit_a_dim_that_is_an_expression() {
    for (dim, fitting) in [("S + 34", 2), ("2*S", 12), ("5*S + 34", 10), ("S // 2", 25), ("3*S*S + 12", 2)] {
        let program = parse(&format!("func f(%x: f32[{dim}], %s: f32[S]) {{ %y = cumsum(%x, axis = 0) return %y }}"));
        let planned = program.with_plan("[mesh]\na = 2\n[shard]\nx = ['{12, *@a}']").unwrap();
        crate::support::assert_right(&planned, &[("S", fitting)]);
        assert!(planned.bind_dims(&[("S", fitting + 1)]).unwrap_err().message().contains("the plan's `{12, *@a}`"));
        let partitioned = planned.run_passes(&[irc::Pass::Partition], &Options::default()).unwrap().to_string();
        assert_eq!(parse(&partitioned).to_string(), partitioned);
    }
}

#[test]
fn a_fault_in_a_plan_is_named_with_its_line() {
    for (shard, words) in [
        ("'l.0/v' = ['_', 'tp']", "nearest names are `l.0/w`"),
        ("x = ['dp']", "has 2 dims, but the plan gives 1"),
        ("x = ['dpp', '_']", "did you mean `dp`"),
        ("x = ['dp', 'dp']", "used twice"),
        ("x = ['_', '{3, *@tp}']", "do not make a dim of 8"),
        ("x = ['_', '{*, *@tp}']", "only one factor"),
        ("x = 'dp'", "one entry a dim"),
        ("x = { dims = ['_', '_'], partial = { mean = ['dp'] } }", "`mean` is not one of"),
    ] {
        let error = planned(shard).unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert_eq!(error.place().map(|place| place.line), Some(5), "{error}");
    }
}

#[test]
fn a_written_plan_gives_the_same_program_again() {
    let first = planned("x = ['dp', '_']\n'l.0/w' = ['_', '{3, *@tp}']").unwrap();
    let written = first.emit(Format::Plan, &Options::default()).unwrap();
    let second = program().with_plan(&written).unwrap();
    assert!(written.contains("partial = { sum = [\"tp\"] }"), "{written}");
    assert_eq!(after(Pass::Completion, &second).to_string(), after(Pass::Completion, &first).to_string());
}

#[test]
fn three_patterns_give_a_transformer_no_more_traffic_than_megatron() {
    let model = Program::open("examples/gpt2/model.onnx").unwrap().bind_dims(&[("B", 8), ("S", 32)]).unwrap();
    let collectives = traffic(&model.with_plan_file("examples/gpt2/plan.toml").unwrap());
    let all_reduce = "all_reduce(tp) 32768";
    assert_eq!(collectives, [all_reduce, all_reduce, all_reduce, "reduce_scatter(tp) 16384"]);
}
