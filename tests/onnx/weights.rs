//! Small weights keep their gradients and can be replaced. The right values are PyTorch's.

use irc::{Program, Tensor};

use super::{arrays, assert_close, assert_gives, assert_says, counting, floats, import, import_for};
use crate::support::differentiated;

fn weight_names(program: &Program) -> Vec<&str> {
    program.weights().map(|(name, _)| name).collect()
}

#[track_caller]
fn assert_gradient(text: &str, x: Tensor, shape: &[usize], values: &[f64]) {
    let program = differentiated(&import(text), &["w"]).unwrap();
    assert_close(program.interpret(&arrays(&[("x", x)])).unwrap().get("grad_w").unwrap(), shape, values);
}

#[test]
fn a_penalty_on_a_small_weight_has_a_gradient() {
    let text = "input x f32[2]; const w f32[2] 1 -2; h = Mul(x,w); fit = ReduceSum(h) keepdims=0
                squares = Mul(w,w); penalty = ReduceSum(squares) keepdims=0; y = Add(fit,penalty); output y";
    assert_gradient(text, floats(&[2], &[10.0, 20.0]), &[2], &[12.0, 16.0]);
}

#[test]
fn a_learned_scalar_is_a_weight() {
    let text = "input x f32[]; const w f32[] 0; e = Exp(w); y = Mul(x,e); output y";
    assert_gradient(text, floats(&[], &[3.0]), &[], &[3.0]);
}

#[test]
fn a_learned_exponent_has_a_gradient_at_whole_numbers() {
    let text = "input x f32[1]; const w f32[1] 3; p = Pow(x,w); y = ReduceSum(p) keepdims=0; output y";
    assert_gradient(text, floats(&[1], &[2.0]), &[1], &[5.545_177_5]);
}

#[test]
fn a_learned_padding_has_a_gradient() {
    let text = "input x f32[1]; const w f32[] 5; const pads i64[2] 1 2; p = Pad(x,pads,w)
                y = ReduceSum(p) keepdims=0; output y";
    assert_gradient(text, counting(&[1]), &[], &[3.0]);
}

#[test]
fn a_mask_of_a_weight_is_computed_in_each_run() {
    let program = import("input x f32[2]; const w f32[2] 1 -1; m = Cast(w) to=9; y = Where(m,x,w); output y");
    assert!(!program.to_string().contains("constant("), "{program}");
}

#[test]
fn the_numbers_of_an_export_are_no_weights() {
    let program = import(
        "input x f32[1]; const val_3 f32[] 2; const /norm/Constant_1_output_0 f32[] 1; const temperature f32[] 4
         const clone f32[] 3; folded clone ['lifted_tensor_0']
         a = Pow(x,val_3); b = Add(a,/norm/Constant_1_output_0); c = Mul(b,clone); y = Div(c,temperature); output y",
    );
    assert_eq!(weight_names(&program), ["temperature"]);
    assert_gives(&program, &[("x", floats(&[1], &[3.0]))], &[1], &[7.5]);
}

#[test]
fn a_weight_that_an_operator_needs_at_compile_time_cannot_change_afterwards() {
    let text = "input x f32[2]; const w f32[1] 1; axes = Cast(w) to=7; r = Unsqueeze(x,axes); y = Mul(r,w); output y";
    let x = ("x", floats(&[2], &[1.0, 2.0]));
    assert!(weight_names(&import(text)).is_empty());
    let other = [x.clone(), ("w", floats(&[1], &[-2.0]))];
    let program = import_for(text, &other).unwrap();
    assert_gives(&program, &other, &[1, 2], &[-2.0, -4.0]);
    assert_says(program.interpret(&arrays(&[x, ("w", floats(&[1], &[1.0]))])), &["`w`"]);
}

#[test]
fn a_weight_that_also_decides_a_size_keeps_its_gradient() {
    let text = "input x f32[4]; const w f32[1] 2.5; const zero i64[1] 0; c = Ceil(w); end = Cast(c) to=7
                head = Slice(x,zero,end); h = Mul(head,w); y = ReduceSum(h) keepdims=0; output y";
    assert_gradient(text, floats(&[4], &[1.0, 2.0, 4.0, 8.0]), &[1], &[7.0]);
}

#[test]
fn a_weight_of_a_loop_s_body_keeps_its_name() {
    let program = import(
        "input x f32[N]; input n i64[]; last,y = Loop(n,,x) body=@step; output y
         graph step; input i; input c; input v; const gain f32[] 2; w = Mul(v,gain); output c w w",
    );
    assert_eq!(weight_names(&program), ["gain"]);
}
