//! Gradients of `cf.while`. `conformance/gradients` compares those of recurrent layers with PyTorch.

use super::differences::{SIZES, assert_matches_differences, program};
use crate::support::{assert_right, differentiated, parse};

/// A loop over `%k` from 0 to below `end`, which gives `%r` as its last result. `next` is what it yields.
fn counted(end: &str, first: &str, params: &str, body: &str, next: &str) -> String {
    let others: String = (1..first.split(',').count()).map(|at| format!("%other{at}, ")).collect();
    let defines = if params.contains('L') { ", defines = [L]" } else { "" };
    format!(
        "%zero = full(shape = [], dtype = i64) %go = less(%zero, {end})
         %turns, {others}%r = cf.while(%go, %zero, {first}{defines}) {{ |%k: i64[], {params}|
           {body} %later = add(%k, 1) %again = less(%later, {end}) yield %again, %later, {next}
         }}"
    )
}

/// Reads a row of `%x` in each turn, and writes one of a stack.
fn scan() -> String {
    let body = "%a = gather(%x, %k) %b = matmul(%h, %square) %c = add(%a, %b) %d = tanh(%c) %e = scatter(%all, %k, %d)";
    let scan = counted("M", "%row, %empty", "%h: f64[N], %all: f64[M, N]", body, "%d, %e");
    format!("%empty = full(shape = [M, N], dtype = f64) {scan}")
}

/// Carries its weight and its sequence unchanged, and reads the sequence from outside too.
fn handing_on() -> String {
    let body = "%a = gather(%rows, %k) %b = matmul(%h, %m) %c = add(%a, %b) %d = gather(%x, %k) %e = mul(%c, %d)";
    counted("M", "%square, %x, %row", "%m: f64[N, N], %rows: f64[M, N], %h: f64[N]", body, "%m, %rows, %e")
}

#[test]
fn what_a_loop_only_hands_on_has_no_tape() {
    let text = differentiated(&program(&handing_on()), &["*"]).unwrap().to_string();
    assert!(text.contains("%h.tape") && !text.contains("%m.tape") && !text.contains("%rows.tape"), "{text}");
}

fn cases() -> Vec<String> {
    let (one, two) = ("%h: f64[M, N]", "%g: f64[M, N], %h: f64[M, N]");
    let inner = "%fits = less(0, %k)
        %left, %a = cf.while(%fits, %k, %h) { |%n: i64[], %g: f64[M, N]|
          %b = gather(%y, %n) %c = mul(%g, %b) %d = sin(%c) %m = sub(%n, 1) %more = less(0, %m) yield %more, %m, %d }";
    let branch =
        "%is_first = equal(%k, 0) %a = cf.if(%is_first) { %b = mul(%h, %y) yield %b } { %c = sin(%h) yield %c }";
    let chosen = "%keep = greater(%row, 0) %at = nonzero(%keep, defines = [K]) %a = gather(%h, %at, axis = 1)
        %b = sum(%a, axes = [1, 2]) %c = unsqueeze(%b, axes = [1]) %d = mul(%h, %c) %e = sin(%d)";
    vec![
        scan(),
        handing_on(),
        counted("0", "%x", one, "%a = mul(%h, %y)", "%a"),
        // The values trade places, and one starts with no gradient of its own.
        "%c = full(shape = [M, N], value = 0.5, dtype = f64) ".to_owned()
            + &counted("3", "%x, %c", two, "%a = mul(%g, %h)", "%h, %a"),
        // A value from outside is the first, is read in the body, and is yielded.
        counted("3", "%x, %x", two, "%a = mul(%g, %h) %b = add(%a, %x)", "%x, %b"),
        counted("M", "%x", one, inner, "%a"),
        counted("2", "%x", one, branch, "%a"),
        counted("2", "%x", one, chosen, "%e"),
        // A stack that is only appended to, and one that each turn reads.
        counted("3", "%y, %x", "%h: f64[M, N], %all: f64[L, N]", "%a = sin(%h) %b = concat(%all, %a, %p)", "%a, %b"),
        counted("3", "%x", "%all: f64[L, N]", "%a = sin(%all) %b = mul(%a, %row) %c = concat(%b, %y)", "%c"),
        // The data end it.
        "%go = less(%one, 9) %r = cf.while(%go, %p) { |%h: f64[M, N]|
           %a = mul(%h, %p) %b = add(%a, 1) %c = sum(%b) %again = less(%c, 70) yield %again, %b }"
            .into(),
    ]
}

#[test]
fn gradients_match_finite_differences() {
    cases().iter().for_each(|case| assert_matches_differences(case));
}

#[test]
fn the_way_back_reads_back_and_compiles() {
    // Only the data end the loop with this condition, and random inputs may never do so.
    for case in cases().iter().filter(|case| !case.contains("less(%c, 70)")) {
        assert_right(&parse(&differentiated(&program(case), &["*"]).unwrap().to_string()), SIZES);
    }
}

/// A copy of the whole stack or sequence in each turn would make the loop quadratic.
#[test]
fn a_turn_touches_only_its_own_rows() {
    let text = differentiated(&program(&scan()), &["*"]).unwrap().to_string();
    let whole = text.lines().filter(|line| line.starts_with("    ") && line.ends_with("M, N]"));
    assert!(whole.clone().count() >= 3 && whole.into_iter().all(|line| line.contains("= scatter(")), "{text}");
}

#[test]
fn the_way_back_has_as_many_turns_as_the_loop() {
    let forward = program(&scan()).bind_dims(SIZES).unwrap();
    let backward = differentiated(&forward, &["*"]).unwrap();
    // The product is made again, and so is the gradient of its vector. That of its matrix sums nothing.
    assert_eq!(backward.stats().unwrap().matmul_flops, forward.stats().unwrap().matmul_flops * 3);
    assert!(!backward.to_string().contains("defines"));
}
