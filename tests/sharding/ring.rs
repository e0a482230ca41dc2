//! Attention over a split sequence, against the same program on one rank.

use irc::{Options, Pass, Program};

use crate::support::{assert_right, differentiated, parse};

const GROUPED: &str = "%all = full(shape = [S, S], value = 1, dtype = bool); %causal = tril(%all);
    %s = einsum(%q, %k, equation = \"bskgd,btkd->bkgst\"); %m = where(%causal, %s, -inf); %p = softmax(%m);
    %d = dropout(%p, rate = 0.2, seed = 3); %y = einsum(%d, %v, equation = \"bkgst,btkd->bskgd\")";
const GROUPED_ARGUMENTS: &str =
    "%q: f32[1, S@cp, 1, 4, 8] on m, %k: f32[1, S@cp, 1, 8] on m, %v: f32[1, S@cp, 1, 8] on m";

/// Query 0 sees no key, and no query sees its own.
const COMPOSITE: &str = "%zeros = full(shape = [S, S], value = 0, dtype = f32);
    %i = iota(shape = [S, S], axis = 0, dtype = i32); %j = iota(shape = [S, S], axis = 1, dtype = i32);
    %seen = less(%j, %i); %bias = where(%seen, %zeros, -inf);
    %y = attention(%q, %k, %v, %bias, zero_if_blind = true)";
const COMPOSITE_ARGUMENTS: &str = "%q: f32[4, S@cp, 8] on m, %k: f32[S@cp, 8] on m, %v: f32[S@cp, 8] on m";

fn program(arguments: &str, body: &str) -> Program {
    parse(&format!("mesh m = [cp = 3]\nfunc f({arguments}) {{ {body} }}").replace(';', "\n"))
}

fn backward(arguments: &str, body: &str) -> Program {
    let loss = "%square = mul(%y, %y); %loss = sum(%square); return %loss";
    differentiated(&program(arguments, &format!("{body}; {loss}")), &["q", "k", "v"]).unwrap()
}

/// How many gathers, reduce-scatters and permutes there are.
fn collectives(program: &Program) -> [usize; 3] {
    let text = program.run_passes(&[Pass::Partition], &Options::default()).unwrap().to_string();
    ["all_gather", "reduce_scatter", "permute"].map(|kind| text.matches(&format!("= dist.{kind}(")).count())
}

#[test]
fn keys_and_values_go_round_once() {
    for (arguments, body) in [(GROUPED_ARGUMENTS, GROUPED), (COMPOSITE_ARGUMENTS, COMPOSITE)] {
        let program = program(arguments, &format!("{body}; return %y"));
        assert_eq!(collectives(&program), [0, 0, 2 * 2]);
        // With four keys, the last rank has none.
        [4, 10].into_iter().for_each(|length| assert_right(&program, &[("S", length)]));
    }
}

#[test]
fn their_gradients_travel_with_them_in_a_second_round() {
    for (arguments, body) in [(GROUPED_ARGUMENTS, GROUPED), (COMPOSITE_ARGUMENTS, COMPOSITE)] {
        let program = backward(arguments, body);
        assert_eq!(collectives(&program), [0, 0, (2 + 4) * 2]);
        assert_right(&program, &[("S", 10)]);
    }
}

#[test]
fn small_keys_are_gathered_and_kept_for_the_backward_pass() {
    let program = backward(GROUPED_ARGUMENTS, GROUPED).bind_dims(&[("S", 96)]).unwrap();
    assert_eq!(collectives(&program), [2, 2, 0]);
}

#[test]
fn weights_that_are_a_result_need_all_keys() {
    assert_eq!(collectives(&program(GROUPED_ARGUMENTS, &format!("{GROUPED}; return %y, %p")))[2], 0);
}
