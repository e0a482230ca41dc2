//! Calls of cuBLASLt, and the products that are kernels of our own.

use irc::{Pass, Program};

use super::{assembled, assert_runs, program, simulated};
use crate::support::inputs;

/// The calls that some PTX lists.
fn calls(ptx: &str) -> Vec<&str> {
    ptx.lines().filter_map(|line| Some(line.split_once("is a call of cuBLASLt: ")?.1)).collect()
}

#[test]
fn plain_products_are_calls_in_every_transposition() {
    for (a, b, attributes, call) in [
        ("B, M, K", "K, N", "", "f32 NN"),
        ("B, M, K", "B, N, K", ", transpose_b = true", "f32 TN"),
        ("B, K, M", "B, K, N", ", transpose_a = true", "f32 NT"),
        ("B, K, M", "B, N, K", ", transpose_a = true, transpose_b = true", "f32 TT"),
    ] {
        let product =
            program(&format!("%a: f32[{a}], %b: f32[{b}]"), &format!("%y = matmul(%a, %b{attributes}); return %y"));
        let ptx =
            assert_runs(&product, &["B", "M", "N", "K"], &[&[2, 3, 5, 7], &[1, 1, 1, 1], &[2, 3, 4, 0], &[2, 0, 4, 3]]);
        assert_eq!((calls(&ptx), ptx.contains(".entry")), (vec![call], false));
    }
}

#[test]
fn a_call_takes_a_bias_and_an_activation_and_a_kernel_the_rest() {
    for (element, epilogue, call, has_kernel) in [
        ("f32", "relu(%s)", "f32 NN bias relu", false),
        ("f16", "relu(%s)", "f16 NN bias relu", false),
        ("bf16", "gelu(%s, approximate = true)", "bf16 NN bias gelu", false),
        ("f16", "gelu(%p, approximate = true)", "f16 NN gelu", false),
        ("f16", "gelu(%s)", "f16 NN", true),
        ("f32", "gelu(%s, approximate = true)", "f32 NN", true),
        ("bf16", "tanh(%s)", "bf16 NN", true),
        ("f64", "relu(%s)", "f64 NN", true),
    ] {
        let body = format!("%p = matmul(%x, %w); %s = add(%p, %b); %y = {epilogue}; return %y");
        let layer = program(&format!("%x: {element}[M, K], %w: {element}[K, 6], %b: {element}[6]"), &body);
        let ptx = assert_runs(&layer, &["M", "K"], &[&[5, 9], &[2, 0]]);
        assert_eq!((calls(&ptx), ptx.contains(".entry")), (vec![call], has_kernel));
    }
}

#[test]
fn work_that_a_call_cannot_take_joins_its_reader() {
    let body = "%p = matmul(%x, %w); %s = add(%p, %b); %r = add(%s, %x); %y = rms_norm(%r, %b); return %y";
    let ptx = assert_runs(&program("%x: f32[5, 8], %w: f32[8, 8], %b: f32[8]", body), &[], &[&[]]);
    assert_eq!(ptx.matches(".entry").count(), 1, "{ptx}");
}

#[test]
fn a_call_reads_a_slice_where_it_lies() {
    let body = "%part = slice(%x, starts = [3], ends = [10], axes = [1]); %y = matmul(%part, %w); return %y";
    assert_eq!(calls(&assert_runs(&program("%x: f32[M, 12], %w: f32[7, 5]", body), &["M"], &[&[4]])), ["f32 NN"]);
}

#[test]
fn an_operand_that_is_no_matrix_is_copied_for_a_call() {
    let body = "%t = transpose(%heads, perm = [1, 0, 2]); %joined = reshape(%t, shape = [M, 12]);
        %y = matmul(%joined, %w); return %y";
    let ptx = assert_runs(&program("%heads: f32[3, M, 4], %w: f32[12, 5]", body), &["M"], &[&[7]]);
    assert!(calls(&ptx) == ["f32 NN"] && !ptx.contains("bar.sync"), "{ptx}");
}

#[test]
fn other_products_are_tiles_on_tensor_cores_for_16_bits() {
    for (element, cores) in
        [("f32", None), ("f64", None), ("i32", None), ("f16", Some(".f16.f16")), ("bf16", Some(".bf16.bf16"))]
    {
        let body = r#"%p = einsum(%a, %b, equation = "bmhk,bnhk->bhmn"); %y = neg(%p); return %y"#;
        let product = program(&format!("%a: {element}[2, M, 2, K], %b: {element}[2, N, 2, K]"), body);
        let ptx = assert_runs(&product, &["M", "N", "K"], &[&[66, 9, 13], &[3, 2, 0]]);
        assert!(
            calls(&ptx).is_empty() && cores.map_or(!ptx.contains("mma.sync"), |types| ptx.contains(types)),
            "{ptx}"
        );
    }
}

fn convolution(element: &str, filter: &str, attributes: &str) -> Program {
    let body = format!("%c = conv2d(%x, %w, {attributes}); %y = relu(%c); return %y");
    program(&format!("%x: {element}[B, 8, H, 7], %w: {element}[{filter}]"), &body)
}

#[test]
fn convolutions() {
    for (element, filter, attributes) in [
        ("f32", "9, 8, 2, 3", "strides = [2, 1], padding = [0, 2], dilations = [2, 2]"),
        ("f16", "12, 4, 3, 3", "padding = [1, 1], groups = 2"),
        ("f32", "8, 1, 3, 3", "padding = [1, 1], groups = 8"),
    ] {
        let ptx = assert_runs(&convolution(element, filter, attributes), &["B", "H"], &[&[2, 6], &[0, 4]]);
        assert_eq!(ptx.contains("mma.sync"), element == "f16");
    }
}

#[test]
fn the_gradient_of_a_filter_is_summed_in_parts() {
    let body = "%c = conv2d(%x, %w, padding = [1, 1]); %s = mul(%c, %c); %loss = sum(%s); return %loss";
    let mut options = simulated();
    (options.wrt, options.guard_pages) = (vec!["w".into()], false);
    let step = program("%x: f32[1, 2, H, 32], %w: f32[4, 2, 3, 3]", body).run_passes(&[Pass::Grad], &options).unwrap();
    assert_runs(&step, &["H"], &[&[33]]);
}

#[test]
fn tf32_is_used_only_on_request() {
    let plain = program("%x: f32[B, H], %w: f32[H, 4]", "%y = matmul(%x, %w); return %y");
    for (program, mark) in [(convolution("f32", "9, 8, 3, 3", "padding = [1, 1]"), ".tf32.tf32"), (plain, "NN tf32")] {
        let inputs = inputs(&program, &[("B", 1), ("H", 5)]);
        let expected = program.interpret(&inputs).unwrap().get("y").unwrap().to_f64();
        let largest = expected.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
        for (tf32, errors) in [(false, 0.0..1e-6), (true, 1e-5..2e-3)] {
            let mut options = simulated();
            options.tf32 = tf32;
            let results = program.compile(&options).unwrap().run(&inputs).unwrap().get("y").unwrap().to_f64();
            let error = results.iter().zip(&expected).fold(0.0, |most: f64, (a, b)| most.max((a - b).abs())) / largest;
            assert!(errors.contains(&error), "{error} with tf32 = {tf32}");
            assert_eq!(assembled(&program, &options).contains(mark), tf32);
        }
    }
}
