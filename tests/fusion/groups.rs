//! `fusion.group` as text, and what the pass does with groups that it is given.

use super::{fused, kernels, program};
use crate::support::{assert_right, irc_with, parse, refusal};

const NORM: &str = "func f(%x: f32[N, H], %g: f32[H]) {\n%n = rms_norm(%x, %g)\n%y = add(%n, %x)\nreturn %y\n}";

fn group(attrs: &str, region: &str) -> String {
    format!(
        "func f(%x: f32[4, 5]) {{\n%y = fusion.group(%x, {attrs}) {{ {}\n}}\nreturn %y\n}}",
        region.replace(';', "\n")
    )
}

#[test]
fn groups_read_back_and_are_kept() {
    let text = fused(&parse(NORM), &["reduce-map"]).to_string();
    assert!(text.matches("fusion.group").count() > 1, "{text}");
    let again = parse(&text);
    assert_eq!(again.to_string(), text);
    assert_eq!(fused(&again, &[]).stats().unwrap().kernels, text.matches("fusion.group").count());
    assert_right(&again, &[("N", 3), ("H", 21)]);
}

#[test]
fn a_written_group_that_is_no_kernel_is_fused_anew() {
    let region = "|%p: f32[4, 5]|; %c = cumsum(%p, axis = 0); %s = softmax(%c); %t = add(%s, %x); yield %t";
    let program = parse(&group("kind = \"map\"", region));
    assert_eq!(fused(&program, &[]).stats().unwrap().kernels, 2);
    assert_right(&program, &[]);
}

#[test]
fn malformed_groups_are_refused() {
    let region = "|%p: f32[4, 5]|; %e = exp(%p); yield %e";
    for (text, words) in [
        (group("kind = \"redcue\"", region), "did you mean `reduce`"),
        (group("anchor = \"e\"", region), "`kind` is missing"),
        (group("kind = \"map\", tracker = [1]", region), "`tracker` must be a list of strings"),
        (group("kind = \"map\"", &region.replace("4, 5", "5, 4")), "its region takes f32[5, 4]"),
        (group("%x, kind = \"map\"", region), "2 operands, but its region takes 1"),
    ] {
        assert!(refusal(&text).contains(words), "{}", refusal(&text));
    }
}

#[test]
fn an_unknown_stage_is_an_error() {
    let with = |stages: &str| irc_with(NORM, &["-", "--pass=fusion", "--no-fuse", stages]);
    with("sink,anchr").assert_failed(1, &["unknown fusion stage `anchr`", "did you mean `anchor`"]);
    with("everything").assert_failed(1, &["the stages are sink, attention"]);
}

#[test]
fn regions_of_control_flow_are_fused() {
    let body = "%a = exp(%x); %r = cf.if(%c) {; %s = softmax(%a); yield %s; } {; %n = neg(%a); %t = tanh(%n); yield %t; }; return %r";
    let program = program("%x: f32[3, N], %c: bool[]", body);
    assert_eq!(fused(&program, &[]).stats().unwrap().kernels, 3);
    assert_right(&program, &[("N", 19)]);
}

#[test]
fn the_updates_after_a_global_norm_are_one_kernel() {
    let clipped = program(
        "%p: f32[64, 64], %dp: f32[64, 64], %q: f32[128, 32], %dq: f32[128, 32], %r: f32[64], %dr: f32[64]",
        "%a = mul(%dp, %dp); %sa = sum(%a); %b = mul(%dq, %dq); %sb = sum(%b); %c = mul(%dr, %dr); %sc = sum(%c)
         %t = add(%sa, %sb); %u = add(%t, %sc); %norm = sqrt(%u); %most = maximum(%norm, 1); %rate = div(0.01, %most)
         %x = mul(%dp, %rate); %y = mul(%dq, %rate); %z = mul(%dr, %rate)
         %np = sub(%p, %x); %nq = sub(%q, %y); %nr = sub(%r, %z); return %np, %nq, %nr",
    );
    assert_eq!(kernels(&clipped), 2);
}

#[test]
fn a_chain_of_products_is_taken_in_its_cheapest_order() {
    let chain = program(
        "%a: f32[90, 2], %b: f32[2, 80], %c: f32[80, 3]",
        "%y = einsum(%a, %b, %c, equation = \"ij,jk,kl->il\"); return %y",
    );
    let text = fused(&chain, &[]).to_string();
    assert!(text.contains("\"jk,kl->jl\"") && text.contains("\"ij,jl->il\""), "{text}");
    crate::support::assert_right(&chain, &[]);
}
