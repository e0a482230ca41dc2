//! Attention and its gradient.

use irc::{Pass, Program, Tensor};

use super::{assert_runs, program, simulated};
use crate::support::{assert_close, inputs};

const CAUSAL: &str = "%dots = matmul(%q, %k, transpose_b = true); %s = mul(%dots, 0.3);
    %all = full(shape = [S, T], value = 1, dtype = bool); %causal = tril(%all); %m = where(%causal, %s, -inf);
    %p = softmax(%m); %y = matmul(%p, %v);";

fn backward(arguments: &str, body: &str) -> Program {
    let mut options = simulated();
    options.wrt = ["q", "k", "v"].map(String::from).into();
    let loss = format!("{body} %square = mul(%y, %y); %loss = sum(%square); return %loss");
    program(arguments, &loss).run_passes(&[Pass::Grad], &options).unwrap()
}

#[test]
fn forward_on_tensor_cores_with_wide_heads() {
    let heads = "%q: f16[2, S, 16], %k: f16[2, T, 16], %v: f16[2, T, 72]";
    let ptx = assert_runs(&program(heads, &format!("{CAUSAL} return %y")), &["S", "T"], &[&[5, 67], &[0, 3], &[3, 0]]);
    assert!(ptx.contains("mma.sync") && !ptx.contains("cuBLASLt"));
}

#[test]
fn the_composite_keeps_its_f32_on_tensor_cores() {
    let heads = "%q: f32[S, 24], %k: bf16[T, 24], %v: bf16[T, 8]";
    let body = "%keys = cast(%k, to = f32); %values = cast(%v, to = f32); %y = attention(%q, %keys, %values);";
    let forward = program(heads, &format!("{body} return %y"));
    assert!(assert_runs(&forward, &["S", "T"], &[&[9, 20]]).contains("mma.sync"));
    assert!(assert_runs(&backward(heads, body), &["S", "T"], &[&[9, 20]]).contains("mma.sync"));
}

#[test]
fn backward_across_blocks() {
    let step = backward("%q: f32[1, S, 5], %k: f32[1, T, 5], %v: f32[1, T, 6]", CAUSAL);
    assert!(!assert_runs(&step, &["S", "T"], &[&[130, 131], &[1, 1]]).contains("cuBLASLt"));
}

#[test]
fn hidden_keys_are_skipped_unless_a_query_sees_nothing() {
    let body = "%dots = matmul(%q, %k, transpose_b = true); %m = where(%seen, %dots, -1e35); %p = softmax(%m);
        %y = matmul(%p, %v); return %y";
    let masked = program("%q: f32[S, 4], %k: f32[T, 4], %v: f32[T, 4], %seen: bool[S, T]", body);
    let (executable, mut inputs) = (masked.compile(&simulated()).unwrap(), inputs(&masked, &[("S", 5), ("T", 130)]));
    let [all, windows, blind] = [|_, _| true, |query, key| key == 70 + query, |query, key| query > 0 && key == 70].map(
        |sees: fn(usize, usize) -> bool| {
            let seen = (0..5 * 130).map(|at| sees(at / 130, at % 130)).collect();
            inputs.insert("seen", Tensor::new(&[5, 130], seen).unwrap());
            assert_close(&executable.run(&inputs).unwrap(), &masked.interpret(&inputs).unwrap(), "under a mask");
            executable.profile(&inputs, 1).unwrap()[0].moved_bytes
        },
    );
    assert!(windows < all && blind == all, "{windows}, {blind} and {all}");
}

#[test]
fn heads_may_be_of_any_width() {
    for (element, keys, values) in
        [("bf16", "136", "144"), ("f32", "72", "67"), ("bf16", "D", "D"), ("f16", "64", "64")]
    {
        let heads = format!("%q: {element}[S, {keys}], %k: {element}[T, {keys}], %v: {element}[T, {values}]");
        let step = backward(&heads, "%y = attention(%q, %k, %v);");
        let symbols = if keys == "D" { &["S", "T", "D"][..] } else { &["S", "T"] };
        assert_runs(&step, symbols, &[&[6, 35, 67]]);
    }
}

#[test]
fn keys_may_lie_transposed_and_masks_differ_by_sample() {
    let body = "%dots = matmul(%q, %k); %m = where(%seen, %dots, -1e35); %p = softmax(%m); %y = matmul(%p, %v);";
    let arguments = "%q: f32[2, 2, S, 4], %k: f32[2, 2, 4, T], %v: f32[2, 2, T, 4], %seen: bool[2, 1, 1, T]";
    assert_runs(&backward(arguments, body), &["S", "T"], &[&[5, 70], &[6, 3]]);
}

#[test]
fn only_16_bit_results_round_their_weights() {
    let heads = "%q: bf16[S, 16], %k: bf16[T, 16], %v: bf16[T, 16]";
    let wide = "%a = cast(%q, to = f32); %b = cast(%k, to = f32); %c = cast(%v, to = f32); %y = attention(%a, %b, %c);";
    for (body, is_tf32) in [("%y = attention(%q, %k, %v);", false), (wide, true)] {
        let ptx = assert_runs(&program(heads, &format!("{body} return %y")), &["S", "T"], &[&[9, 20]]);
        assert_eq!((ptx.contains(".tf32"), ptx.contains(".bf16.bf16")), (is_tf32, !is_tf32));
    }
}

#[test]
fn heads_may_share_their_keys() {
    let step = backward("%q: f32[2, 3, S, 4], %k: f32[2, 1, T, 4], %v: f32[2, 1, T, 4]", "%y = attention(%q, %k, %v);");
    assert_runs(&step, &["S", "T"], &[&[3, 7]]);
}

#[test]
fn one_query_needs_no_tiles() {
    let decode =
        program("%q: f32[2, 1, 8], %k: f32[2, T, 8], %v: f32[2, T, 8]", "%y = attention(%q, %k, %v); return %y");
    assert!(assert_runs(&decode, &["T"], &[&[1], &[70]]).contains("cuBLASLt"));
}

#[test]
fn no_score_reaches_memory() {
    let forward = program("%q: f32[S, 4], %k: f32[S, 4], %v: f32[S, 4]", "%y = attention(%q, %k, %v); return %y");
    let mut options = simulated();
    options.guard_pages = false;
    let executable = forward.compile(&options).unwrap();
    let [short, long] = [128, 256].map(|length| {
        let kernels = executable.profile(&inputs(&forward, &[("S", length)]), 1).unwrap();
        kernels.iter().map(|kernel| kernel.moved_bytes).sum::<u64>()
    });
    assert_eq!(long, 2 * short);
}
