//! The backward pass of convolutions, pools and strided slices over a split image.

use irc::{Options, Pass, Program};

use super::{on_mesh, traffic};
use crate::support::{assert_close, assert_right, differentiated, inputs};

/// The gradients of a program that computes `%y`.
fn backward(axes: &str, arguments: &str, body: &str) -> Program {
    let forward = on_mesh(axes, arguments, &format!("{body} %s = sin(%y) %loss = sum(%s) return %loss"));
    differentiated(&forward, &["x"]).unwrap()
}

/// All that moves but the loss.
fn halos(program: &Program) -> Vec<String> {
    traffic(program).into_iter().filter(|each| each != "all_reduce(a) 6").collect()
}

/// A row of the image has 256 bytes.
#[test]
fn only_halos_travel() {
    let pool = |window: &str| format!("%u = unfold(%x, axes = [2, 3], {window}) %y = max(%u, axes = [4, 5])");
    let cases = [
        ("2, 2, 3, 3", "%y = conv2d(%x, %w, padding = [1, 1])".into(), vec![512, 512]),
        (
            "2, 1, 3, 3",
            "%y = conv2d(%x, %w, padding = [2, 2], dilations = [2, 2], groups = 2)".into(),
            vec![1024, 1024],
        ),
        // The narrower of the two gradients travels: half a row of the output's, or a row of the image's.
        ("2, 2, 3, 3", "%y = conv2d(%x, %w, padding = [1, 1], strides = [2, 2])".into(), vec![256, 128]),
        ("8, 2, 3, 3", "%y = conv2d(%x, %w, padding = [1, 1], strides = [2, 2])".into(), vec![256, 256]),
        ("8, 2, 4, 4", "%y = conv2d(%x, %w, strides = [4, 4])".into(), vec![]),
        ("1", pool("sizes = [3, 3], strides = [2, 2], low = [1, 1], high = [1, 1]"), vec![256, 256]),
        ("1", pool("sizes = [5, 5], low = [2, 2], high = [2, 2]"), vec![1024, 1024]),
        ("1", pool("sizes = [2, 2], strides = [2, 2]"), vec![]),
    ];
    for (kernel, body, bytes) in cases {
        let program = backward("a = 4", &format!("%x: f32[1, 2, 32@a, 32]!, %w: f32[{kernel}]!"), &body);
        let moved: Vec<String> = halos(&program).into_iter().filter(|each| each != "permute(a) 0").collect();
        assert_eq!(moved, bytes.iter().map(|bytes| format!("permute(a) {bytes}")).collect::<Vec<_>>(), "{body}");
    }
}

#[test]
fn sums_of_windows_count_each_rank_that_sends_them() {
    // Rank 3 has rows 6 and 7. Ranks 1 and 5 cover one of them, and ranks 2 and 4 both.
    let body = "%y = overlap_add(%x, %w, axes = [0], low = [3]) : f32[16@a]! return %y";
    let program = on_mesh("a = 8", "%x: f32[16@a]!, %w: f32[16@a, 7]!", body);
    assert_eq!(traffic(&program), ["permute(a) 24"]);
    assert_right(&program, &[]);
}

#[test]
fn short_and_empty_blocks_give_the_gradients_of_one_rank() {
    let bodies = [
        "%y = conv2d(%x, %w, padding = [1, 0], dilations = [2, 1])",
        "%y = conv2d(%x, %w, padding = [1, 1], strides = [2, 2])",
        "%u = unfold(%x, axes = [3, 2], sizes = [2, 3], strides = [3, 2], low = [1, 3], high = [0, 1]) %y = first_max(%u, axes = [4, 5])",
        "%y = slice(%x, axes = [2], starts = [-2], ends = [0], steps = [-2])",
    ];
    for body in bodies {
        let program = backward("a = 3, b = 2", "%x: f32[1, 2, H@a, W@b]!, %w: f32[2, 2, 3, 3]!", body);
        let compiled = program.compile(&Options::default()).unwrap();
        for (height, width) in [(13, 7), (4, 3), (3, 8)] {
            let inputs = inputs(&program, &[("H", height), ("W", width)]);
            assert_close(&compiled.run(&inputs).unwrap(), &program.interpret(&inputs).unwrap(), body);
        }
    }
}

/// Written out as `unfold` and `einsum`, a convolution has its gradient from those two.
#[test]
fn every_phase_of_a_transposed_convolution_meets_its_taps() {
    for (size, stride, dilation, low, high) in
        [(3, 2, 1, 1, 1), (4, 2, 1, 1, 2), (5, 3, 1, 4, 0), (3, 2, 2, 2, 2), (3, 3, 2, 0, 5), (2, 1, 3, -1, 4)]
    {
        let window = format!("strides = [{stride}], dilations = [{dilation}], low = [{low}], high = [{high}]");
        let arguments = format!("%x: f32[2, 6, 23@a]!, %w: f32[1, 6, {size}]!");
        let whole = backward("a = 3", &arguments, &format!("%y = conv(%x, %w, {window})"));
        assert!(!whole.to_string().contains("overlap_add"), "{window}");
        let product = r#"%y = einsum(%u, %w, equation = "ncpk,ock->nop")"#;
        let body = format!("%u = unfold(%x, axes = [2], sizes = [{size}], {window}) {product}");
        let inputs = inputs(&whole, &[]);
        let expected = backward("a = 3", &arguments, &body).interpret(&inputs).unwrap();
        let local = whole.run_passes(&[Pass::Partition], &Options::default()).unwrap();
        assert_close(&local.interpret(&inputs).unwrap(), &expected, &window);
    }
}

#[test]
fn rows_that_two_axes_cut_are_planned_one_axis_at_a_time() {
    let arguments = "%x: f32[1, 2, 16@(a, b), 5]!, %w: f32[3, 2, 3, 3]";
    let body = "%y = conv2d(%x, %w, padding = [1, 1])\n%square = mul(%y, %y)\n%loss = sum(%square)\nreturn %loss";
    let backward = differentiated(&on_mesh("a = 2, b = 4", arguments, body), &["x", "w"]).unwrap();
    assert_right(&backward, &[]);
}
