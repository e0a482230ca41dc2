//! The collectives that partition chooses, and what it reports of them.

use irc::Pass;

use super::{after, on_mesh, traffic};
use crate::support::{assert_right, parse, refusal};

fn reshard(from: &str, to: &str) -> Vec<String> {
    traffic(&on_mesh("x = 2, y = 4", &format!("%a: f32{from}"), &format!("%r = dist.reshard(%a) : f32{to}\nreturn %r")))
}

#[test]
fn each_change_of_layout_takes_the_cheapest_chain() {
    let cases: [(&str, &str, &[&str]); 10] = [
        ("[8, 8]!", "[8@x, 8@y]!", &[]),
        ("[8@y, 8]!", "[8, 8]!", &["all_gather(y) 192"]),
        ("[8@y, 8]!", "[8, 8@x]!", &["all_gather(y) 96"]),
        ("[8@y, 8]!", "[8, 8@y]!", &["all_to_all(y) 48"]),
        ("[8@(x, y), 8]!", "[8, 8@(y, x)]!", &["all_to_all(x, y) 28"]),
        ("[8@(x, y), 8]!", "[8@(y, x), 8]!", &["permute(x, y) 32"]),
        ("[8@x, 8]!", "[8@y, 8]!", &["permute(x) 64"]),
        ("[8, 8]! partial sum(y)", "[8@x, 8]!", &["all_reduce(y) 192"]),
        ("[8, 8]! partial max(y)", "[8@y, 8@x]!", &["reduce_scatter(y) 96"]),
        ("[8, 8]! partial sum(x, y)", "[8, 8]! partial sum(y)", &["all_reduce(x) 256"]),
    ];
    for (from, to, expected) in cases {
        assert_eq!(reshard(from, to), expected, "from {from} to {to}");
    }
}

#[test]
fn unbound_sizes_give_a_formula() {
    assert_eq!(reshard("[4*N@y, 8]!", "[4*N, 8]!"), ["all_gather(y) 96*N"]);
}

#[test]
fn one_gather_serves_all_its_users() {
    let arguments = "%x: f32[8@tp, 8]!, %q: f32[8, 512@tp]!, %k: f32[8, 512@tp]!";
    let body = "%a = matmul(%x, %q)\n%b = matmul(%x, %k)\n%r = mul(%a, %b)\nreturn %r";
    assert_eq!(traffic(&on_mesh("tp = 4", arguments, body)), ["all_gather(tp) 192"]);
}

#[test]
fn a_convolution_exchanges_only_its_halo() {
    let arguments = "%x: f32[1, 2, H@sp, 8]!, %w: f32[4, 2, 3, 3]";
    let program = on_mesh("sp = 4", arguments, "%r = conv2d(%x, %w, padding = [1, 1])\nreturn %r");
    assert_eq!(traffic(&program.bind_dims(&[("H", 32)]).unwrap()), ["permute(sp) 128"]);
    assert_right(&program, &[("H", 5)]);
}

#[test]
fn a_pad_and_a_slice_travel_as_one_shift() {
    let body = "%p = pad(%x, low = [2], high = [0], value = 0)\n%r = slice(%p, axes = [0], starts = [0], ends = [64])\nreturn %r";
    assert_eq!(traffic(&on_mesh("sp = 4", "%x: f32[64@sp]!", body)), ["permute(sp) 8"]);
}

#[test]
fn small_all_reduces_share_a_bucket_unless_one_needs_the_other() {
    let sums = "%s = sum(%a)\n%e = exp(%s)\n%t = sum(%b)\n%r = div(%e, %t)\nreturn %r";
    let chained = "%s = sum(%a)\n%e = exp(%s)\n%c = pow(%e, %b)\n%r = sum(%c)\nreturn %r";
    let pinned = |body: &str| on_mesh("x = 2", "%a: f32[8@x]!, %b: f32[8@x]!", body);
    assert_eq!(traffic(&pinned(sums)), ["all_reduce(x) 8"]);
    assert_eq!(traffic(&pinned(chained)), ["all_reduce(x) 4", "all_reduce(x) 4"]);
    assert_right(&pinned(sums), &[]);
}

#[test]
fn a_gather_for_want_of_a_rule_is_reported() {
    let program =
        on_mesh("x = 2", "%a: f32[8@x, 8]!", "%diagonal = einsum(%a, equation = \"ii->i\")\nreturn %diagonal");
    let partitioned = after(Pass::Partition, &program);
    assert!(matches!(partitioned.warnings(), [only] if only.contains("einsum %diagonal") && only.contains("%a")));
}

#[test]
fn a_value_moves_between_meshes() {
    let program = parse(
        "mesh pair = [x = 2]\nmesh triple = [y = 3]
         func f(%a: f32[N@x, 4] on pair) {
           %t = tanh(%a)\n%m = dist.reshard(%t) : f32[N@y, 4] on triple\n%r = sum(%m, axes = [0])\nreturn %r
         }",
    );
    assert_right(&program, &[("N", 7)]);
}

#[test]
fn work_and_memory_are_those_of_the_busiest_rank() {
    let program = on_mesh("x = 4", "%a: f32[5@x, 8]!, %b: f32[8, 3]", "%r = matmul(%a, %b)\nreturn %r");
    let stats = after(Pass::Partition, &program).stats().unwrap();
    assert_eq!(stats.matmul_flops.as_constant(), Some(2 * 2 * 8 * 3));
    assert_eq!(stats.peak_bytes.as_constant(), Some(4 * (2 * 8 + 8 * 3 + 2 * 3)));
}

#[test]
fn a_collective_that_cannot_do_what_it_states_is_refused() {
    let text = "mesh m = [x = 2]\nfunc f(%a: f32[4]) {
        %r = dist.all_gather(%a, from = f32[4] on m partial sum(x), to = f32[4] on m)\nreturn %r }";
    assert!(refusal(text).contains("cannot make"));
}
