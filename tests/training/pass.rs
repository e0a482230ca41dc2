//! What the `grad` pass builds, leaves out and refuses.

use irc::{Arrays, ElementType, Options, Pass, Program, Tensor};

use crate::support::{assert_right, differentiated, inputs, parse};

fn layer(body: &str) -> Program {
    parse(&format!("func f(%x: f32[B, 4], %w: f32[4, 4], %n: i64[]) {{ {body} %loss = sum(%y) return %loss }}"))
}

fn matmuls(program: &Program, patterns: &[&str]) -> usize {
    differentiated(program, patterns).unwrap().to_string().matches("= matmul(").count()
}

#[test]
fn frozen_operands_cost_nothing() {
    assert_eq!(matmuls(&layer("%y = matmul(%x, %w)"), &["x", "w"]), 3);
    assert_eq!(matmuls(&layer("%y = matmul(%x, %w)"), &["w"]), 2);
    assert_eq!(matmuls(&layer("%s = stop_gradient(%x) %y = matmul(%s, %w)"), &["x", "w"]), 2);
}

#[test]
fn what_the_loss_ignores_has_a_gradient_of_zero() {
    let program = differentiated(&layer("%s = stop_gradient(%x) %y = exp(%s)"), &["x", "w"]).unwrap();
    let results = program.interpret(&inputs(&program, &[("B", 2)])).unwrap();
    assert_eq!(results.get("grad_x").unwrap().to_f64(), [0.0; 8]);
    assert_eq!(results.get("grad_w").unwrap().to_f64(), [0.0; 16]);
}

#[test]
fn two_arguments_may_share_one_gradient() {
    let program = parse("func f(%a: f32[3], %b: f32[3]) { %y = add(%a, %b) %loss = sum(%y) return %loss }");
    let program = parse(&differentiated(&program, &["*"]).unwrap().to_string());
    assert_eq!(program.results().map(|result| result.0).collect::<Vec<_>>(), ["loss", "grad_a", "grad_b"]);
    assert_right(&program, &[]);
}

#[test]
fn refusals_name_the_cause() {
    let refusal = |program: &Program, patterns: &[&str]| differentiated(program, patterns).unwrap_err().to_string();
    let plain = layer("%y = matmul(%x, %w)");
    assert!(refusal(&plain, &[]).contains("needs `--wrt`"));
    assert!(refusal(&plain, &["ww"]).contains("`ww` matches no argument or weight; the nearest are w"));
    assert!(refusal(&plain, &["n"]).contains("%n is i64, which has no gradient"));
    assert!(refusal(&differentiated(&plain, &["w"]).unwrap(), &["w"]).contains("already has a result %grad_w"));
    assert!(refusal(&parse("func f(%x: f32[2]) { return %x }"), &["x"]).contains("float scalar, but %x is f32[2]"));
}

#[test]
fn gradients_of_composites_stay_finite_at_large_inputs() {
    let arrays = Arrays::from_iter([("x", Tensor::new(&[1, 3], vec![-2000.0f32, 0.0, 2000.0]).unwrap())]);
    let cases = [
        ("sigmoid(%x)", [0.0, 0.25, 0.0]),
        ("silu(%x)", [0.0, 0.5, 1.0]),
        ("gelu(%x)", [0.0, 0.5, 1.0]),
        ("gelu(%x, approximate = true)", [0.0, 0.5, 1.0]),
        ("softmax(%x)", [0.0; 3]),
        ("log_softmax(%x)", [1.0, 1.0, -2.0]),
        ("cross_entropy(%x, %first)", [-1.0, 0.0, 1.0]),
    ];
    for (operation, expected) in cases {
        let body = format!("%first = full(shape = [1], dtype = i64) %y = {operation} %loss = sum(%y)");
        let program = differentiated(&parse(&format!("func f(%x: f32[1, 3]) {{ {body} return %loss }}")), &["x"]);
        assert_eq!(
            program.unwrap().interpret(&arrays).unwrap().get("grad_x").unwrap().to_f64(),
            expected,
            "{operation}"
        );
    }
}

#[test]
fn the_tail_of_gelu_gives_no_subnormal_gradient() {
    let tail: Vec<f32> = (0..64).map(|step| -8.0 - step as f32 / 8.0).collect();
    let arrays = Arrays::from_iter([("x", Tensor::new(&[64], tail).unwrap())]);
    let program =
        parse("func f(%x: f32[64]) { %y = gelu(%x) %small = mul(%y, 1e-9) %loss = sum(%small) return %loss }");
    let results = differentiated(&program, &["x"]).unwrap().interpret(&arrays).unwrap();
    let gradient = results.get("grad_x").unwrap().to_f64();
    assert!(gradient[0] < 0.0 && gradient.iter().all(|&each| !(each as f32).is_subnormal()), "{gradient:?}");
}

#[test]
fn a_gradient_takes_the_layout_of_its_argument() {
    let program =
        differentiated(&parse(include_str!("../../examples/train/transformer.ir")), &["w_*", "gain*"]).unwrap();
    let local = program.run_passes(&[Pass::Partition], &Options::default()).unwrap();
    for (name, ty) in local.results().skip(1) {
        let argument = local.arguments().find(|argument| Some(argument.0) == name.strip_prefix("grad_"));
        assert_eq!(argument.unwrap().1, ty, "{name}");
    }
}

#[test]
fn dropout_keeps_its_mask_in_any_layout() {
    let program = parse(
        "mesh world = [a = 3, b = 2]
         func f(%x: f32[B@a, 101@b] on world, %step: i64[]) {
           %y = dropout(%x, %step, rate = 0.25, seed = 1)
           %z = dropout(%x, %step, rate = 0.25, seed = 2)
           return %y, %z
         }",
    );
    assert_right(&program, &[("B", 7)]);
    let masks = |step: i64| {
        let ones = Tensor::new(&[100, 101], vec![3.0f32; 10_100]).unwrap();
        let arrays = Arrays::from_iter([("x", ones), ("step", Tensor::new(&[], vec![step]).unwrap())]);
        ["y", "z"].map(|name| program.interpret(&arrays).unwrap().get(name).unwrap().to_f64())
    };
    let ([first, other_seed], [other_step, _]) = (masks(0), masks(1));
    assert!(first.iter().all(|value| [0.0, 4.0].contains(value)));
    // Independent masks both drop a sixteenth of the elements.
    let both_drop =
        |a: &[f64], b: &[f64]| a.iter().zip(b).filter(|pair| pair.0 + pair.1 == 0.0).count() as f64 / 10_100.0;
    assert!((both_drop(&first, &first) - 0.25).abs() < 0.015);
    for other in [&other_seed[..], &other_step, &first[1..], &first[101..]] {
        assert!((both_drop(&first, other) - 0.0625).abs() < 0.01);
    }
}

#[test]
fn the_gradient_of_a_split_is_one_concat() {
    for how in ["parts = 4", "sizes = [1, 2, 0, 1]"] {
        let program = layer(&format!("%a, %b, %c, %d = split(%x, axis = 1, {how}) %e = mul(%a, %d) %y = mul(%e, %b)"));
        let text = differentiated(&program, &["x"]).unwrap().to_string();
        assert_eq!((text.matches("= concat(").count(), text.matches("= pad(").count()), (1, 0), "{text}");
    }
}

#[test]
fn a_16_bit_gradient_is_finite_where_only_its_slope_overflows() {
    // The slope of `rsqrt` at 2^-14 is -2^20.
    let program = parse("func f(%x: f16[]) { %y = rsqrt(%x) %loss = div(%y, 1024) return %loss }");
    let x = Tensor::from_f64(ElementType::F16, &[], [2f64.powi(-14)]).unwrap();
    let results = differentiated(&program, &["x"]).unwrap().interpret(&Arrays::from_iter([("x", x)])).unwrap();
    assert_eq!(results.get("grad_x").unwrap().to_f64(), [-1024.0]);
}
