//! The layouts that completion chooses.

use irc::Pass;

use super::{after, assert_completed, on_mesh, traffic};
use crate::support::{assert_right, differentiated, parse};

const MLP: &str = "%h = matmul(%x, %w1)\n%a = gelu(%h)\n%y = matmul(%a, %w2)\nreturn %y";

#[test]
fn a_pinned_result_reaches_back_to_the_arguments() {
    let body = "%t = transpose(%a, perm = [1, 0])\n%r = add(%t, %b) : f32[N@x, 6@y]!\nreturn %r";
    let program = on_mesh("x = 2, y = 3", "%a: f32[6, N], %b: f32[6]", body);
    assert_completed(&program, &[("a", "f32[6@y, N@x]!"), ("b", "f32[6@y]!")]);
    assert_eq!(traffic(&program), [""; 0]);
}

#[test]
fn only_open_dims_are_filled() {
    let arguments = "%a: f32[8@x, 8@y]!, %open: f32[8@?, 8]!";
    let program = on_mesh("x = 2, y = 2", arguments, "%r = add(%a, %open)\nreturn %r");
    assert_completed(&program, &[("open", "f32[8@x, 8]!"), ("r", "f32[8@x, 8@y]!")]);
}

#[test]
fn a_pinned_weight_is_not_gathered_although_that_would_be_cheaper() {
    let program = on_mesh("tp = 8", "%x: f32[4096, 8]!, %w1: f32[8, 32@tp]!, %w2: f32[32, 8]", MLP);
    assert_completed(&program, &[("w2", "f32[32@tp, 8]!"), ("y", "f32[4096, 8]! partial sum(tp)")]);
    assert_eq!(traffic(&program), ["reduce_scatter(tp) 114688"]);
}

#[test]
fn where_the_batch_and_a_weight_share_an_axis_the_smaller_travels() {
    let program = on_mesh("dp = 4", "%x: f32[B@dp, 64]!, %w: f32[64, 64@dp]!", "%y = matmul(%x, %w)\nreturn %y");
    assert_completed(&program.bind_dims(&[("B", 4096)]).unwrap(), &[("y", "f32[4096@dp, 64]!")]);
    assert_completed(&program.bind_dims(&[("B", 4)]).unwrap(), &[("y", "f32[4, 64@dp]!")]);
}

#[test]
fn partial_sums_are_added_before_they_are_reduced() {
    let arguments = "%a: f32[4, 8@tp]!, %b: f32[4, 8@tp]!, %w: f32[8, 4], %bias: f32[4]";
    let body = "%p = matmul(%a, %w)\n%q = matmul(%b, %w)\n%h = mul(%q, 0.5)\n%s = sub(%p, %h)
                %t = add(%s, %bias)\n%r = tanh(%t) : f32[4, 4]!\nreturn %r";
    let program = on_mesh("tp = 2", arguments, body);
    assert_completed(&program, &[("s", "f32[4, 4]! partial sum(tp)")]);
    assert_eq!(traffic(&program), ["all_reduce(tp) 64"]);
    assert_right(&program, &[]);
}

#[test]
fn symbolic_dims_keep_their_splits_through_reshapes() {
    let body =
        "%rows = reshape(%x, shape = [B*S, 8])\n%t = tanh(%rows)\n%r = reshape(%t, shape = [B, S, 2, 4])\nreturn %r";
    let program = on_mesh("dp = 2, sp = 3", "%x: f32[B@dp, S@sp, 8]!", body);
    assert_completed(&program, &[("t", "f32[{B@dp, S@sp}, 8]!"), ("r", "f32[B@dp, S@sp, 2, 4]!")]);
    assert_eq!(traffic(&program), [""; 0]);
    assert_right(&program, &[("B", 3), ("S", 4)]);
}

#[test]
fn a_fact_lets_a_merged_dim_come_apart_for_free() {
    let body = "assume mod(B, 2) == 0\n%r = reshape(%x, shape = [B, S]) : f32[B@dp, S]!\nreturn %r, %shape";
    let program = on_mesh("dp = 2", "%x: f32[(B*S)@dp]!, %shape: f32[B, S]", body);
    assert_eq!(traffic(&program), [""; 0]);
    assert_right(&program, &[("B", 4), ("S", 3)]);
}

#[test]
fn a_fused_weight_is_split_within_each_of_its_parts() {
    let cuts = [
        "%q, %k, %v = split(%qkv, axis = 1, parts = 3)",
        "%q = slice(%qkv, axes = [1], starts = [0], ends = [8])\n%v = slice(%qkv, axes = [1], starts = [16], ends = [24])",
    ];
    for cut in cuts {
        let body = format!("%qkv = matmul(%x, %w)\n{cut}\n%r = mul(%q, %v) : f32[B, 8@tp]!\nreturn %r");
        let program = on_mesh("tp = 4", "%x: f32[B, 4], %w: f32[4, 24]", &body);
        assert_completed(&program, &[("w", "f32[4, {3, 8@tp}]!")]);
        assert_eq!(traffic(&program), [""; 0]);
        assert_right(&program, &[("B", 3)]);
    }
}

#[test]
fn a_gradient_is_returned_as_its_parameter_is_held() {
    let body = "%y = matmul(%x, %w)\n%s = sin(%y)\n%loss = sum(%s)\nreturn %loss";
    for (weight, expected) in [
        ("f32[64, 64]", &["all_reduce(dp) 24582"][..]),
        ("f32[64@dp, 64]!", &["all_gather(dp) 12288", "reduce_scatter(dp) 12288", "all_reduce(dp) 6"]),
    ] {
        let program = on_mesh("dp = 4", &format!("%x: f32[B@dp, 64]!, %w: {weight}"), body);
        let step = differentiated(&program, &["w"]).unwrap();
        assert_eq!(traffic(&step), expected);
        assert_right(&step, &[("B", 5)]);
    }
}

#[test]
fn the_backward_pass_of_a_split_block_mirrors_its_forward_pass() {
    let arguments = "%x: f32[8@dp, 16]!, %w1: f32[16, 64@tp]!, %w2: f32[64, 16], %bias: f32[16]";
    let body = "%h = matmul(%x, %w1)\n%a = tanh(%h)\n%o = matmul(%a, %w2)\n%y = add(%o, %bias)
                %z = matmul(%y, %w1)\n%s = sin(%z)\n%loss = sum(%s)\nreturn %loss";
    let step = differentiated(&on_mesh("dp = 2, tp = 4", arguments, body), &["w*", "bias"]).unwrap();
    assert_completed(&step, &[("w2", "f32[64@tp, 16]!"), ("bias", "f32[16]!")]);
    let over_tp: Vec<String> = traffic(&step).into_iter().filter(|each| each.contains("(tp)")).collect();
    assert_eq!(over_tp, ["all_reduce(tp) 384"; 2]);
}

#[test]
fn a_loop_keeps_its_values_split() {
    let body = "%zero = full(shape = [], value = 0, dtype = i64)\n%go = less(%zero, 1)
        %n, %r = cf.while(%go, %zero, %a) { |%i: i64[], %x: f32[B, 4]|
          %y = sin(%x)\n%j = add(%i, 1)\n%more = less(%j, 3)\nyield %more, %j, %y
        }\nreturn %r";
    let program = on_mesh("dp = 2", "%a: f32[B@dp, 4]!", body);
    assert_completed(&program, &[("r", "f32[B@dp, 4]!")]);
    assert_eq!(traffic(&program), [""; 0]);
}

#[test]
fn a_split_that_no_pin_leads_to_is_followed_too() {
    let body = "%merged = reshape(%x, shape = [24, 4]) : f32[24@tp, 4]!\n%rows = reshape(%x, shape = [4, 24])
                %cut = reshape(%x, shape = [3, 2, 4, 4])\n%b = sum(%rows, axes = [1])\n%c = sum(%cut, axes = [1])
                return %merged, %b, %c";
    let program = on_mesh("tp = 4", "%x: f32[3, 8@tp, 4]!", body);
    assert_completed(&program, &[("rows", "f32[4, {6, 4@tp}]!"), ("b", "f32[4]! partial sum(tp)")]);
    assert_eq!(traffic(&program).last().unwrap(), "reduce_scatter(tp) 12");
}

#[test]
fn a_gather_inside_a_loop_is_not_counted_on_after_it() {
    let body = "%zero = full(shape = [], value = 0, dtype = i64)\n%go = less(%zero, 2)
        %n, %t = cf.while(%go, %zero, %a) { |%i: i64[], %x: f32[8, 8]|
          %p = matmul(%x, %w)\n%q = add(%p, %a)\n%j = add(%i, 1)\n%more = less(%j, 3)\nyield %more, %j, %q
        }\n%r = mul(%t, %a) : f32[8, 8]!\nreturn %r";
    let program = on_mesh("tp = 2", "%a: f32[8, 8]!, %w: f32[8@tp, 8]!", body);
    assert_eq!(traffic(&program), ["all_to_all(tp) 64", "all_gather(tp) 128"]);
}

#[test]
fn completing_again_changes_nothing() {
    let arguments = "%x: f32[B@dp, 8]!, %w1: f32[8, 32@tp]!, %w2: f32[32, 8]";
    let program = on_mesh("dp = 2, tp = 4", arguments, MLP);
    let text = after(Pass::Completion, &program).to_string();
    assert_eq!(after(Pass::Completion, &parse(&text)).to_string(), text);
    assert_eq!(traffic(&parse(&text)), traffic(&program));
}

#[test]
fn a_large_mesh_gets_the_plan_of_a_small_one() {
    let arguments = "%x: f32[B@dp, 4096]!, %w1: f32[4096, 16384@tp]!, %w2: f32[16384, 4096]";
    let program = on_mesh("dp = 64, tp = 64", arguments, MLP).bind_dims(&[("B", 64)]).unwrap();
    assert_eq!(traffic(&program), ["reduce_scatter(tp) 16128"]);
}
