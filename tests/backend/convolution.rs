use irc::{Arrays, Program, Tensor};

use super::{assert_kernels_agree, cpus, on, with_weights};
use crate::support::parse;

#[test]
fn strides_padding_dilation_and_groups() {
    for (filter, attributes) in [
        ("18, 4, 3, 3", "padding = [1, 1]"),
        ("5, 4, 1, 1", "strides = [2, 2]"),
        ("9, 4, 2, 3", "strides = [2, 1], padding = [0, 2], dilations = [2, 2]"),
        ("6, 2, 3, 3", "padding = [1, 0], groups = 2"),
        ("4, 1, 3, 3", "padding = [1, 1], groups = 4"),
    ] {
        let text =
            format!("func f(%x: f32[B, 4, H, 7], %w: f32[{filter}]) {{ %y = conv2d(%x, %w, {attributes}) return %y }}");
        assert_kernels_agree(&with_weights(&text), &["B", "H"], &[&[1, 3], &[2, 8], &[0, 4]]);
    }
}

#[test]
fn each_channel_may_have_its_own_filter() {
    let program = with_weights(
        "func f(%x: f32[B, 3, H, 5], %w1: f32[19, 3, 1, 1], %w2: f32[19, 1, 3, 3], %w3: f32[19, 1, 2, 3]) {
           %a = conv2d(%x, %w1)
           %b = conv2d(%a, %w2, padding = [1, 1], groups = 19)
           %c = add(%a, %b)
           %y = conv2d(%c, %w3, strides = [2, 1], dilations = [1, 2], groups = 19)
           return %y
         }",
    );
    assert_kernels_agree(&program, &["B", "H"], &[&[1, 2], &[3, 7], &[1, 1]]);
}

#[test]
fn a_filter_may_be_an_argument() {
    let program =
        parse("func f(%x: f32[2, C, 6, 5], %k: f32[O, C, 3, 2]) { %y = conv2d(%x, %k, padding = [1, 1]) return %y }");
    assert_kernels_agree(&program, &["C", "O"], &[&[1, 1], &[3, 17]]);
}

#[test]
fn values_between_convolutions_are_stored_channels_last_unseen() {
    let program = with_weights(
        "func f(%x: f32[B, 3, 6, 5], %w1: f32[10, 3, 3, 3], %w2: f32[10, 10, 1, 1], %w3: f32[10, 10, 3, 3]) {
           %a = conv2d(%x, %w1, padding = [1, 1])
           %r = relu(%a)
           %b = conv2d(%r, %w2)
           %soft = softmax(%b, axis = 2)
           %c = conv2d(%soft, %w3, padding = [1, 1])
           %sum = add(%c, %r)
           %pooled = mean(%sum, axes = [2, 3])
           %running = cumsum(%b, axis = 1)
           %flat = reshape(%sum, shape = [B, 300])
           return %pooled, %running, %flat
         }",
    );
    assert_kernels_agree(&program, &["B"], &[&[1], &[3]]);
}

#[test]
fn winograd_takes_images_of_any_size() {
    let program = with_weights(
        "func f(%x: f32[B, 33, H, W], %w: f32[35, 33, 3, 3], %r: f32[B, 35, H, W]) {
           %c = conv2d(%x, %w, padding = [1, 1]) %s = add(%c, %r) %y = relu(%s) return %y
         }",
    );
    assert_kernels_agree(&program, &["B", "H", "W"], &[&[1, 1, 1], &[2, 5, 4], &[1, 12, 11], &[0, 3, 3]]);
}

/// A filter of bytes whose elements follow from their position, after an image of bytes.
fn convolution_of_bytes(
    image: &str,
    filter: &str,
    [outputs, channels]: [usize; 2],
    weight: fn(usize) -> i64,
) -> Program {
    let weights: Vec<String> = (0..outputs * channels * 9).map(|at| weight(at).to_string()).collect();
    parse(&format!(
        r#"func f(%x: {image}[B, {channels}, H, W], %w: {filter}[{outputs}, {channels}, 3, 3] = [{}]) {{
             %a = cast(%x, to = i32) %b = cast(%w, to = i32)
             %u = unfold(%a, axes = [2, 3], sizes = [3, 3], strides = [1, 1], dilations = [1, 1], low = [1, 1], high = [1, 1])
             %y = einsum(%u, %b, equation = "ncpqde,ocde->nopq")
             return %y
           }}"#,
        weights.join(", ")
    ))
}

#[test]
fn winograd_sums_bytes_exactly() {
    let program = convolution_of_bytes("u8", "i8", [35, 34], |at| (at * at % 251) as i64 - 128);
    for [batch, height, width] in [[1, 1, 1], [2, 5, 4], [1, 12, 11]] {
        let pixels = (0..batch * 34 * height * width).map(|at| (at * at % 257) as u8);
        let image = Tensor::new(&[batch, 34, height, width], pixels.collect::<Vec<_>>()).unwrap();
        let inputs = Arrays::from_iter([("x", image)]);
        let expected = program.interpret(&inputs).unwrap();
        for cpu in cpus() {
            let results = program.compile(&on(cpu)).unwrap().run(&inputs).unwrap();
            assert_eq!(results.get("y").unwrap().to_f64(), expected.get("y").unwrap().to_f64(), "on {cpu}");
        }
    }
}

#[test]
fn the_largest_bytes_overflow_no_convolution_that_a_plain_sum_holds() {
    for channels in [916, 918] {
        let program = convolution_of_bytes("u8", "u8", [32, channels], |_| 255);
        let image = Tensor::new(&[1, channels, 3, 3], vec![255u8; channels * 9]).unwrap();
        let inputs = Arrays::from_iter([("x", image)]);
        let sums = [4, 6, 4, 6, 9, 6, 4, 6, 4].map(|taps| (taps * channels * 255 * 255) as f64);
        for cpu in cpus() {
            let results = program.compile(&on(cpu)).unwrap().run(&inputs).unwrap();
            assert_eq!(results.get("y").unwrap().to_f64(), sums.repeat(32), "{channels} on {cpu}");
        }
    }
}

#[test]
fn one_filter_may_follow_a_convolution() {
    for (filter, attributes) in [("1, 19, 3, 5", "padding = [1, 2]"), ("1, 19, 1, 1", "strides = [2, 1]")] {
        let program = with_weights(&format!(
            "func f(%x: f32[B, 3, H, W], %w1: f32[19, 3, 1, 1], %w2: f32[{filter}]) {{
               %a = conv2d(%x, %w1) %b = conv2d(%a, %w2, {attributes}) %y = tanh(%b) return %y, %b
             }}"
        ));
        assert_kernels_agree(&program, &["B", "H", "W"], &[&[1, 1, 1], &[2, 5, 11], &[0, 3, 3]]);
    }
}
