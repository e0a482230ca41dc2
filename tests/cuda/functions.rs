//! The functions that a GPU has no library for, against the C library's.

use irc::{Arrays, Tensor};

use super::{assembled, program, simulated};

const EDGES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 2.0, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Numbers of every exponent and both signs.
fn spread(count: u64) -> impl Iterator<Item = f64> {
    (1..=count).map(|at| f64::from_bits(at.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// The operation agrees with `exact` to so many units in the last place of `f64`, or of `f32` for that type.
#[track_caller]
fn assert_agrees(call: &str, element: &str, pairs: &[(f64, f64)], exact: fn(f64, f64) -> f64, units: f64) {
    let program = program(&format!("%x: {element}[N], %y: {element}[N]"), &format!("%z = {call}; return %z"));
    let ty = irc::ElementType::from_name(element).unwrap();
    let tensor = |values: Vec<f64>| Tensor::from_f64(ty, &[pairs.len()], values).unwrap();
    let (x, y) = (tensor(pairs.iter().map(|pair| pair.0).collect()), tensor(pairs.iter().map(|pair| pair.1).collect()));
    let pairs: Vec<_> = x.to_f64().into_iter().zip(y.to_f64()).collect();
    let expected = tensor(pairs.iter().map(|&(x, y)| exact(x, y)).collect()).to_f64();
    let results = program.compile(&simulated()).unwrap().run(&Arrays::from_iter([("x", x), ("y", y)])).unwrap();
    let unit = if element == "f64" { f64::EPSILON } else { f32::EPSILON.into() };
    for ((got, want), pair) in results.get("z").unwrap().to_f64().into_iter().zip(expected).zip(pairs) {
        let is_near =
            want != 0.0 && (got - want).abs() <= units * unit * want.abs().max(f64::MIN_POSITIVE) && want.is_finite();
        assert!(
            got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan() || is_near,
            "{call} at {pair:?} is {got:e}, not {want:e}"
        );
    }
    assembled(&program, &simulated());
}

fn edges() -> impl Iterator<Item = (f64, f64)> {
    EDGES.into_iter().flat_map(|x| EDGES.map(|y| (x, y)))
}

#[test]
fn sines_of_any_size() {
    let hard = [std::f64::consts::PI, std::f64::consts::FRAC_PI_2];
    let large = (20..128).map(|power| 1.2345 * 2f64.powi(power));
    let pairs: Vec<_> = spread(1001).chain(EDGES).chain(hard).chain(large).map(|x| (x, 0.0)).collect();
    for element in ["f64", "f32"] {
        assert_agrees("sin(%x)", element, &pairs, |x, _| x.sin(), 3.0);
        assert_agrees("cos(%x)", element, &pairs, |x, _| x.cos(), 3.0);
    }
}

/// The value is that of exact arithmetic. The C library's is eight units off here.
#[test]
fn the_f64_that_lies_nearest_to_a_right_angle() {
    assert_agrees("cos(%x)", "f64", &[(6381956970095103.0 * 2f64.powi(797), 0.0)], |_, _| -4.687165924254628e-19, 2.0);
}

#[test]
fn powers_of_f64() {
    let near_one = (1..500).map(|at| (0.7 + f64::from(at) / 700.0, f64::from(at * 37 % 3900 - 1950) + 0.25));
    let wide = spread(500).enumerate().map(|(at, x)| (x, (at % 41) as f64 / 20.0 - 1.0));
    assert_agrees("pow(%x, %y)", "f64", &edges().chain(near_one).chain(wide).collect::<Vec<_>>(), f64::powf, 8.0);
}

#[test]
fn remainders_are_exact() {
    let ordinary = (1..300).map(|at| (f64::from(at).powi(9) * 0.37, 0.1 * f64::from(at % 17 - 8)));
    let pairs: Vec<_> = edges().chain(spread(400).zip(spread(900).skip(500))).chain(ordinary).collect();
    for element in ["f64", "f32"] {
        assert_agrees("rem(%x, %y)", element, &pairs, |x, y| x % y, 0.0);
    }
}
