//! The backward pass of attention, however it is written, against the interpreter's run of the unfused program.

use irc::{Options, Pass, Program};

use super::{assert_close, assert_kernels_agree, cpus, floats, on};
use crate::support::{assert_right, differentiated, inputs, parse};

const HEADS: &str = "%q: f32[2, S, 12], %k: f32[2, T, 12], %v: f32[2, T, 20]";
const SCORES: &str = "%dots = matmul(%q, %k, transpose_b = true); %s = mul(%dots, 0.3);";
const CAUSAL: &str = "%all = full(shape = [S, T], value = 1, dtype = bool); %causal = tril(%all);";
const SIZES: &[&[usize]] = &[&[1, 1], &[7, 5], &[150, 139], &[0, 3], &[3, 0]];

/// The gradients of the squares of `%y`, which `body` computes.
fn backward(header: &str, arguments: &str, body: &str, wrt: &str) -> Program {
    let loss = "%square = mul(%y, %y); %loss = sum(%square); return %loss";
    let text = format!("{header}\nfunc f({arguments}) {{ {body}; {loss} }}").replace(';', "\n");
    differentiated(&parse(&text), &wrt.split(',').collect::<Vec<_>>()).unwrap()
}

/// For each kernel, its kind and the types of its results.
fn kernels(program: &Program) -> Vec<(String, String)> {
    let text = program.run_passes(&[Pass::Fusion], &Options::default()).unwrap().to_string();
    let kernel = |line: &str| {
        let kind = line.split_once("kind = \"")?.1.split_once('"')?.0;
        Some((kind.to_owned(), line.split_once(" { |")?.0.rsplit_once(") : ")?.1.to_owned()))
    };
    let kernels: Vec<_> = text.lines().filter_map(kernel).collect();
    assert!(!kernels.is_empty(), "{text}");
    kernels
}

/// One kernel goes forward and one back, and no kernel stores anything of the size of the scores.
#[track_caller]
fn assert_linear(program: &Program) {
    let kernels = kernels(program);
    assert_eq!(kernels.iter().filter(|(kind, _)| kind == "attention").count(), 2, "{kernels:?}");
    assert!(
        kernels.iter().all(|(_, types)| !["S, T]", "T, S]", "), T]"].iter().any(|end| types.contains(end))),
        "{kernels:?}"
    );
}

#[track_caller]
fn assert_linear_and_right(arguments: &str, body: &str) {
    let program = backward("", arguments, body, "q,k,v");
    assert_linear(&program);
    assert_kernels_agree(&program, &["S", "T"], SIZES);
}

#[test]
fn causal_with_dropout() {
    let weights = "%m = where(%causal, %s, -inf); %p = softmax(%m); %d = dropout(%p, rate = 0.3, seed = 5)";
    assert_linear_and_right(HEADS, &format!("{SCORES} {CAUSAL} {weights}; %y = matmul(%d, %v)"));
}

#[test]
fn the_composite() {
    let bias = "%zero = full(shape = [], value = 0, dtype = f32); %bias = where(%causal, %zero, -inf)";
    assert_linear_and_right(HEADS, &format!("{CAUSAL} {bias}; %y = attention(%q, %k, %v, %bias, softcap = 3.0)"));
}

#[test]
fn a_softmax_that_is_spelled_out_and_divides_last() {
    let weights = "%m = where(%causal, %s, -inf); %peak = max(%m, axes = [2], keepdims = true); %low = sub(%m, %peak);
        %e = exp(%low); %total = sum(%e, axes = [2], keepdims = true)";
    assert_linear_and_right(HEADS, &format!("{SCORES} {CAUSAL} {weights}; %o = matmul(%e, %v); %y = div(%o, %total)"));
}

const GROUPED: &str = "%s = einsum(%q, %k, equation = \"bskgd,btkd->bkgst\"); %m = where(%causal, %s, -inf);
    %p = softmax(%m); %y = einsum(%p, %v, equation = \"bkgst,btkd->bskgd\")";

#[test]
fn grouped_heads() {
    let arguments = "%q: f32[1, S, 2, 3, 8], %k: f32[1, T, 2, 8], %v: f32[1, T, 2, 8]";
    assert_linear_and_right(arguments, &format!("{CAUSAL} {GROUPED}"));
}

#[test]
fn heads_that_are_merged_with_the_batch_for_the_products() {
    let body = "%kt = transpose(%k, perm = [0, 2, 1]); %s = matmul(%q, %kt); %r = reshape(%s, shape = [4, 4, S, T]);
        %p = softmax(%r); %flat = reshape(%p, shape = [16, S, T]); %y = matmul(%flat, %v)";
    assert_linear_and_right("%q: f32[16, S, 4], %k: f32[16, T, 4], %v: f32[16, T, 4]", body);
}

#[test]
fn split_batches_heads_and_queries() {
    let arguments = "%q: f32[3@a, S@c, 2@b, 2, 8] on m, %k: f32[3@a, T, 2@b, 8] on m, %v: f32[3@a, T, 2@b, 8] on m";
    let program = backward("mesh m = [a = 2, b = 2, c = 2]", arguments, &format!("{CAUSAL} {GROUPED}"), "q,k,v");
    assert_linear(&program);
    assert_right(&program, &[("S", 101), ("T", 90)]);
}

#[test]
fn a_learned_bias_gets_its_gradient() {
    let body = format!("{SCORES} %m = add(%s, %bias); %p = softmax(%m); %y = matmul(%p, %v)");
    let program = backward("", &format!("{HEADS}, %bias: f32[S, T]"), &body, "q,k,v,bias");
    assert_eq!(kernels(&program).iter().filter(|(kind, _)| kind == "attention").count(), 2);
    assert_kernels_agree(&program, &["S", "T"], SIZES);
}

#[test]
fn a_perceptron_is_not_computed_twice() {
    let body =
        "%h = matmul(%x, %up); %a = gelu(%h); %total = sum(%a, axes = [1], keepdims = true); %n = div(%a, %total);
        %y = matmul(%n, %down)";
    let program = backward("", "%x: f32[S, 8], %up: f32[8, T], %down: f32[T, 8]", body, "x,up,down");
    assert!(kernels(&program).iter().all(|(kind, _)| kind != "attention"));
}

#[test]
fn a_classifier_is_no_attention() {
    let body = "%logits = matmul(%x, %w); %y = cross_entropy(%logits, %labels)";
    for wrt in ["x,w", "x", "w"] {
        let program = backward("", "%x: f32[S, 8], %w: f32[8, T], %labels: i64[S]", body, wrt);
        assert!(kernels(&program).iter().all(|(kind, _)| kind != "attention"), "{wrt}");
    }
}

/// A window that slides, where some queries see no key: under `-inf` they add nothing to any gradient, and under the
/// least number they weigh all keys alike.
#[test]
fn skipping_hidden_keys_changes_nothing() {
    let body = format!(
        "{SCORES} %m = add(%s, %mask); %p = softmax(%m); %is_number = equal(%p, %p); %safe = where(%is_number, %p, 0);
         %y = matmul(%safe, %v)"
    );
    let program = backward("", &format!("{HEADS}, %mask: f32[S, T]"), &body, "q,k,v");
    let (queries, keys) = (200, 230);
    for cpu in cpus() {
        let executable = program.compile(&on(cpu)).unwrap();
        for low in [f32::NEG_INFINITY, f32::MIN] {
            let is_seen = |query: usize, key: usize| query != 170 && key <= query && query < key + 30;
            let bias = |at: usize| if is_seen(at / keys, at % keys) { 0.0 } else { low };
            let mask = floats(&[queries, keys], &Vec::from_iter((0..queries * keys).map(bias)));
            let mut given = inputs(&program, &[("S", queries), ("T", keys)]);
            given.insert("mask", mask);
            let expected = program.interpret(&given).unwrap();
            assert!(expected.get("grad_k").unwrap().to_f64().iter().all(|each| each.is_finite()));
            assert_close(&executable.run(&given).unwrap(), &expected, &format!("{low} on {cpu}"));
        }
    }
}

/// That hidden keys are skipped shows in a value which would spoil every product that read it.
#[test]
fn early_queries_never_read_the_last_value() {
    let body = format!("{SCORES} {CAUSAL} %m = where(%causal, %s, -inf); %p = softmax(%m); %y = matmul(%p, %v)");
    let program = backward("", HEADS, &body, "q,k,v");
    let (length, width) = (200, 20);
    let values: Vec<f32> =
        (0..2 * length * width).map(|at| if at / width == length - 1 { f32::NAN } else { 1.0 }).collect();
    let mut given = inputs(&program, &[("S", length), ("T", length)]);
    given.insert("v", floats(&[2, length, width], &values));
    let results = program.compile(&Options::default()).unwrap().run(&given).unwrap();
    let gradient = results.get("grad_q").unwrap().to_f64();
    assert!(gradient[..100 * 12].iter().all(|each| each.is_finite()));
    assert!(gradient[(length - 1) * 12].is_nan());
}
