//! Constraints between sizes, control flow, and what `canonicalize` must keep.

mod long;

use irc::{Arrays, EngineKind, Options, Pass, Program, Tensor};

use crate::support::{assert_right, assert_says, parse, refusal};

fn after(pass: Pass, text: &str) -> irc::Result<Program> {
    parse(text).run_passes(&[pass], &Options::default())
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::new(shape, vec![1f32; shape.iter().product()]).unwrap()
}

fn scalar<T: irc::Element>(value: T) -> Tensor {
    Tensor::new(&[], vec![value]).unwrap()
}

/// What the interpreter and the compiled code make of the inputs.
fn runs(text: &str, inputs: &[(&str, Tensor)]) -> [irc::Result<Arrays>; 2] {
    [EngineKind::Interpreter, EngineKind::Jit].map(|engine| {
        let mut options = Options::default();
        options.engine = engine;
        parse(text).compile(&options)?.run(&inputs.iter().cloned().collect())
    })
}

#[test]
fn a_contradiction_names_both_operations() {
    let text = "func f(%x: f32[2, K], %a: f32[3, 4], %b: f32[5, 4]) {
      %p = matmul(%x, %a)
      %q = matmul(%x, %b)
      return %p, %q
    }";
    assert_says(after(Pass::Shapes, text), &["matmul %q needs K == 5", "matmul %p needs K == 3"]);
}

#[test]
fn a_contradiction_names_the_assumption() {
    let text =
        |fact| format!("func f(%x: f32[2, K], %a: f32[9, 4]) {{\nassume {fact}\n%p = matmul(%x, %a)\nreturn %p\n}}");
    for fact in ["K <= 8", "K == 8", "mod(K, 2) == 0"] {
        let outcome =
            Program::parse(&text(fact)).and_then(|program| program.run_passes(&[Pass::Shapes], &Options::default()));
        assert_says(outcome, &["matmul", &format!("assumes {fact}")]);
    }
}

#[test]
fn a_failed_check_names_the_operation_and_the_sizes() {
    let text = "func f(%x: f32[B, K], %w: f32[N, 4], %y: f32[M, 4]) {
      %h = matmul(%x, %w)
      %z = add(%h, %y)
      return %z
    }";
    let cases = [([3, 2], &["matmul %h", "%w", "[3, 4]", "K = 5"]), ([5, 3], &["add %z", "%y", "B = 2", "M = 3"])];
    for ([n, m], words) in cases {
        for outcome in runs(text, &[("x", ones(&[2, 5])), ("w", ones(&[n, 4])), ("y", ones(&[m, 4]))]) {
            assert_says(outcome, words);
        }
    }
}

const REGIONS: &str = include_str!("../../snapshots/shapes/regions.ir");

#[test]
fn a_branch_checks_its_sizes_only_when_it_runs() {
    let inputs = |taken| [("c", scalar(taken)), ("x", ones(&[2, 3])), ("w", ones(&[5, 3])), ("n", scalar(0i64))];
    for outcome in runs(REGIONS, &inputs(false)) {
        assert_eq!(outcome.unwrap().get("rows").unwrap().shape(), [5, 3]);
    }
    for outcome in runs(REGIONS, &inputs(true)) {
        assert_says(outcome, &["matmul %p", "K = 3", "N = 5"]);
    }
}

#[test]
fn a_loop_carries_a_size_that_grows() {
    for outcome in
        runs(REGIONS, &[("c", scalar(true)), ("x", ones(&[2, 3])), ("w", ones(&[3, 3])), ("n", scalar(4i64))])
    {
        let rows = outcome.unwrap().get("rows").unwrap().to_f64();
        assert_eq!(rows, [vec![3.0; 6], vec![1.0; 24]].concat());
    }
}

#[test]
fn ill_formed_control_flow_is_refused() {
    let cases = [
        ("cf.if(%x) { yield %x } { yield %x }", "a condition must be bool[]"),
        ("cf.if(%c) { yield %x } { yield %c }", "the branches yield f32[A] and bool[]"),
        ("cf.if(%c) { yield %x } { yield %y }", "a new symbol in `defines`"),
        ("cf.if(%c, defines = [N, M]) { yield %x } { yield %y }", "lists M"),
        ("cf.while(%c, %x) { |%v: f32[A]| yield %c, %y }", "a new symbol in `defines`"),
        ("cf.while(%c, %x) { |%v: f32[A]| yield %v }", "must yield a condition"),
    ];
    let text = |op: &str| format!("func f(%c: bool[], %x: f32[A], %y: f32[B]) {{\n%r = {op}\nreturn %r\n}}");
    for (op, cause) in cases {
        assert!(refusal(&text(op)).contains(cause), "{}", refusal(&text(op)));
    }
    let rebinding = text("cf.if(%c, defines = [A]) { yield %x } { yield %y }");
    assert_says(after(Pass::Shapes, &rebinding), &["A is a dim of %x"]);
}

#[test]
fn a_run_checks_the_sizes_that_only_seem_equal_in_a_branch_or_a_loop() {
    const LONGEST: usize = 3_000_000;
    let clipped = format!("%part = slice(%x, axes = [0], starts = [0], ends = [{LONGEST}])");
    let operations = [
        "cf.if(%c) { yield %part } { yield %x }",
        "cf.while(%yes, %x) { |%v: f32[A]| yield %c, %part }",
        "cf.while(%c, %part) { |%v: f32[A]| yield %c, %v }",
    ];
    for op in operations {
        let text = format!("func f(%c: bool[], %x: f32[A]) {{ {clipped} %yes = not(%c) %y = {op} return %y }}");
        for outcome in runs(&text, &[("c", scalar(false)), ("x", ones(&[5]))]) {
            assert_eq!(outcome.unwrap().get("y").unwrap().to_f64(), [1.0; 5]);
        }
        for outcome in runs(&text, &[("c", scalar(false)), ("x", ones(&[LONGEST + 1]))]) {
            assert_says(outcome, &["[3000000]", "[3000001]"]);
        }
    }
}

#[test]
fn a_symbol_of_a_region_is_unknown_outside_it() {
    let text = "func f(%c: bool[], %x: f32[A], %y: f32[B]) {
      %early = iota(shape = [N], axis = 0, dtype = i64)
      %r = cf.if(%c, defines = [N]) { yield %x } { yield %y }
      return %r, %early
    }";
    assert_says(after(Pass::Shapes, text), &["iota %early", "N is used where it is not defined"]);
}

#[test]
fn an_operation_stays_while_its_symbol_is_used() {
    let text = "func f(%x: f32[A]) {
      %found = nonzero(%x, defines = [N])
      %count = full(shape = [], value = N, dtype = i64)
      return %count
    }";
    for outcome in runs(text, &[("x", Tensor::new(&[3], vec![1f32, 0.0, 2.0]).unwrap())]) {
        assert_eq!(outcome.unwrap().get("count").unwrap().to_i64(), [2]);
    }
}

#[test]
fn canonicalize_keeps_special_values_bit_for_bit() {
    let text = include_str!("../../snapshots/canonicalize/exact.ir");
    let x = Tensor::new(&[6], vec![-0.0, 0.0, f32::INFINITY, f32::NAN, -1.0, 0.1]).unwrap();
    let inputs: Arrays = [("x", x)].into_iter().collect();
    let simplified = after(Pass::Canonicalize, text).unwrap().interpret(&inputs).unwrap();
    for (name, before) in parse(text).interpret(&inputs).unwrap().iter() {
        assert_eq!(simplified.get(name).unwrap().bytes(), before.bytes(), "{name}");
    }
}

#[test]
fn rewritten_programs_stay_right() {
    assert_right(&parse(include_str!("../../snapshots/canonicalize/chains.ir")), &[("B", 3), ("S", 5)]);
    for text in [
        include_str!("../../snapshots/canonicalize/constants.ir"),
        include_str!("../../snapshots/canonicalize/pins.ir"),
        include_str!("../../snapshots/canonicalize/scopes.ir"),
    ] {
        assert_right(&parse(text), &[("B", 3)]);
    }
}

#[test]
fn a_constant_index_out_of_range_names_its_operation() {
    let text = "func f() {
      %x = iota(shape = [3], axis = 0, dtype = f32)
      %i = full(shape = [1], value = 7, dtype = i64)
      %y = gather(%x, %i, axis = 0)
      return %y
    }";
    for outcome in runs(text, &[]) {
        assert_says(outcome, &["gather %y"]);
    }
}
