//! Gradients of imported operators where their forms branch, and operators that must not round between their steps.
//!
//! `conformance/gradients` compares every operator with PyTorch; the values here are worked out by hand.

use irc::{Options, Program, Result, Tensor};

use super::{arrays, assert_close, assert_gives, floats, import, ints};
use crate::support::differentiated;

/// The model with the sum of `y` as its loss, differentiated by `x`.
fn backward(text: &str) -> Result<Program> {
    differentiated(&import(&format!("{text}; loss = ReduceSum(y) keepdims=0; output loss")), &["x"])
}

#[track_caller]
fn assert_gradient(text: &str, inputs: &[(&str, Tensor)], expected: &[f64]) {
    let (program, inputs) = (backward(text).unwrap(), arrays(inputs));
    let compiled = program.compile(&Options::default()).unwrap().run(&inputs);
    for results in [program.interpret(&inputs), compiled] {
        assert_close(results.unwrap().get("grad_x").unwrap(), inputs.get("x").unwrap().shape(), expected);
    }
}

#[test]
fn functions_keep_their_names_and_have_slopes_at_zero_and_far_from_it() {
    let cases = [
        ("Softplus(x)", "softplus", [0.0, 0.5, 1.0]),
        ("Mish(x)", "mish", [0.0, 0.6, 1.0]),
        ("Elu(x) alpha=2.0", "elu", [0.0, 2.0, 1.0]),
        ("Celu(x) alpha=2.0", "elu", [0.0, 1.0, 1.0]),
        ("LeakyRelu(x) alpha=0.25", "leaky_relu", [0.25, 0.25, 1.0]),
        ("HardSwish(x)", "hard_swish", [0.0, 0.5, 1.0]),
        ("Asinh(x)", "asinh", [1e-30, 1.0, 1e-30]),
        ("Sign(x)", "sign", [0.0; 3]),
        ("LogSoftmax(x)", "log_softmax", [1.0, 1.0, -2.0]),
        ("ReduceLogSumExp(x)", "log_sum_exp", [0.0, 0.0, 1.0]),
    ];
    for (node, name, expected) in cases {
        let text = format!("input x f32[3]; y = {node}");
        assert!(backward(&text).unwrap().to_string().contains(&format!("%y = {name}(")), "{node}");
        assert_gradient(&text, &[("x", floats(&[3], &[-1e30, 0.0, 1e30]))], &expected);
    }
}

#[test]
fn a_confident_loss_has_a_gradient() {
    let text = r#"input x f32[2,2]; input labels i64[2]; y = SoftmaxCrossEntropyLoss(x,labels) reduction="none""#;
    let inputs = [("x", floats(&[2, 2], &[200.0, 0.0, 200.0, 0.0])), ("labels", ints(&[2], &[0, 1]))];
    assert_gradient(text, &inputs, &[0.0, 0.0, 1.0, -1.0]);
}

#[test]
fn the_norm_of_zeros_has_a_gradient_of_zeros() {
    let x = [("x", floats(&[2, 2], &[0.0, 0.0, 3.0, 4.0]))];
    assert_gradient("input x f32[2,2]; const a i64[1] 1; y = ReduceL2(x,a)", &x, &[0.0, 0.0, 0.6, 0.8]);
    assert_gradient("input x f32[2,2]; y = LpNormalization(x)", &x, &[0.0, 0.0, 0.032, -0.024]);
}

#[test]
fn a_query_that_sees_no_key_adds_nothing_to_the_gradient_of_the_keys() {
    let text = "opset 23; input x f32[1,1,2,1]; const q f32[1,1,2,1] 5 2; const v f32[1,1,2,1] 0 4
        const mask bool[2,2] 0 0 1 1; y = Attention(q,x,v,mask)";
    assert_gradient(text, &[("x", floats(&[1, 1, 2, 1], &[0.0, 0.0]))], &[-2.0, 2.0]);
}

#[test]
fn a_running_product_has_a_gradient_at_zeros() {
    let text = "opset 26; input x f32[5]; const a i64[] 0; y = CumProd(x,a)";
    assert_gradient(text, &[("x", floats(&[5], &[2.0, 0.0, 3.0, 0.0, 5.0]))], &[1.0, 8.0, 0.0, 0.0, 0.0]);
}

#[test]
fn an_operator_that_becomes_a_loop_has_a_gradient() {
    let expected = [1.0 + 1.0 / 2.0 + 1.0 / 3.0, 1.0 / 2.0 + 1.0 / 3.0, 1.0 / 3.0];
    assert_gradient("input x f32[N]; y = LogCumSumExp(x)", &[("x", floats(&[3], &[0.0; 3]))], &expected);
}

/// `h` is `[[300, 300]]` in f16, whose greatest number is 65,504.
#[test]
fn sixteen_bit_operators_do_not_overflow_or_round_between_their_steps() {
    let cases = [
        ("r = Gemm(h,h) alpha=0.25 transB=1", 44_992.0),
        ("w = Transpose(h); c = ReduceMax(h); r = Gemm(h,w,c) beta=-500.0", 30_000.0),
        (
            "const a i64[1] 0; u = Unsqueeze(h,a); const k f32[1,1,2] 150 150; w = CastLike(k,h)
             const low f32[1] -60000; b = CastLike(low,h); r = Conv(u,w,b)",
            30_000.0,
        ),
        (r#"k = Reciprocal(h); r = Einsum(h,h,k) equation="ij,ij,ij->i""#, 600.0),
        ("const k f32[] 200; f = CastLike(k,h); g = Mul(h,f); m = Mean(g,g); r = ReduceMax(m)", 60_000.0),
        ("const k f32[] 200; f = CastLike(k,h); g = Mul(h,f); n = Neg(g); s = Sum(g,g,n); r = ReduceMax(s)", 60_000.0),
        ("r = ReduceL2(h)", 424.25),
        ("const k f32[] 0.013671875; s = CastLike(k,h); r = QuantizeLinear(h,s) output_dtype=5", 21_943.0),
    ];
    for (nodes, expected) in cases {
        let text = format!(
            "input x f32[1,2]; h = Cast(x) to=10; {nodes}; t = Cast(r) to=1; y = ReduceMax(t) keepdims=0; output y"
        );
        assert_gives(&import(&text), &[("x", floats(&[1, 2], &[300.0, 300.0]))], &[], &[expected]);
    }
}

#[test]
fn a_batch_norm_takes_a_vector_and_statistics_for_each_position() {
    let node = "y = BatchNormalization(x,s,s,s,v) epsilon=0.0";
    let vector = import(&format!("opset 9; input x f32[2]; const s f32[1] 2; const v f32[1] 4; {node}; output y"));
    assert_gives(&vector, &[("x", floats(&[2], &[1.0, 5.0]))], &[2], &[1.0, 5.0]);
    let parameters = "const s f32[1,2] 2 3; const v f32[1,2] 4 1";
    let positions = import(&format!("opset 7; input x f32[1,1,2]; {parameters}; {node} spatial=0; output y"));
    assert_gives(&positions, &[("x", floats(&[1, 1, 2], &[1.0, 5.0]))], &[1, 1, 2], &[1.0, 9.0]);
}

#[test]
fn einsum_broadcasts_a_symbolic_dim_of_one() {
    let program = import(r#"input a f32[M,2]; input b f32[N,2]; y = Einsum(a,b) equation="ij,ij->i"; output y"#);
    let (one, two) = (floats(&[1, 2], &[1.0, 10.0]), floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]));
    assert_gives(&program, &[("a", one.clone()), ("b", two.clone())], &[2], &[21.0, 43.0]);
    assert_gives(&program, &[("a", two), ("b", one)], &[2], &[21.0, 43.0]);
}

#[test]
fn attention_scales_by_a_symbolic_head_size() {
    let text = "opset 23; input q f32[1,1,1,D]; input k f32[1,1,2,D]; const v f32[1,1,2,1] 1 0
        y = Attention(q,k,v); output y";
    let keys = floats(&[1, 1, 2, 4], &[1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let inputs = [("q", floats(&[1, 1, 1, 4], &[1.0; 4])), ("k", keys)];
    assert_gives(&import(text), &inputs, &[1, 1, 1, 1], &[1.0 / (1.0 + (-1.0f64).exp())]);
}
