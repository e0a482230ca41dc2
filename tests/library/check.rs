//! What `check` lets pass.

use irc::{Arrays, Options, Tensor};

use crate::support::parse;

/// Split over two ranks, the sum is `1 + 2^-23` in place of 1, and so leaves the tie at 0.5.
fn check_of(ending: &str, tolerance: Option<f64>) -> bool {
    let program = parse(&format!(
        "mesh m = [dp = 2]
         func f(%x: f32[4@dp] on m) {{ %s = sum(%x) %h = mul(%s, 0.5) %r = round(%h) {ending} return %y }}"
    ));
    let tiny = 2f32.powi(-25);
    let inputs = Arrays::from_iter([("x", Tensor::new(&[4], vec![1.0, 3.0 * tiny, -1.5 * tiny, 0.0]).unwrap())]);
    let mut options = Options::default();
    options.tolerance = tolerance;
    program.check(&[], &inputs, &options).unwrap().failure().is_none()
}

#[test]
fn only_a_quantiser_may_be_a_step_off() {
    assert!(check_of("%y = cast(%r, to = u8)", None));
    assert!(check_of("%q = cast(%r, to = i8) %y = cast(%q, to = f32)", None));
    assert!(!check_of("%y = cast(%r, to = i32)", None));
    assert!(!check_of("%y = add(%r, 100)", None));
}

#[test]
fn a_tolerance_replaces_the_usual_one() {
    assert!(check_of("%y = add(%r, 100)", Some(0.02)));
}
