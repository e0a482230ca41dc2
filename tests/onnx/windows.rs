//! Resizing, pooling and recurrent layers, beside ONNX Runtime's results. `windows/save_models.py` makes the models.

use irc::{Arrays, ElementType, Options, Program};

use crate::support::is_within;

/// The model gives the stored results at fixed sizes in the interpreter, and at symbolic sizes compiled.
fn check(name: &str) {
    let path = |ending: &str| format!("tests/onnx/windows/{name}.{ending}");
    let (inputs, expected) = (Arrays::read_npz(path("in.npz")).unwrap(), Arrays::read_npz(path("out.npz")).unwrap());
    let fixed = Program::open(path("fixed.onnx")).and_then(|program| program.interpret(&inputs));
    let symbolic = Program::open(path("symbolic.onnx")).and_then(|program| program.compile(&Options::default()));
    for results in [fixed, symbolic.and_then(|compiled| compiled.run(&inputs))] {
        let results = results.unwrap_or_else(|error| panic!("{error}"));
        for (output, wanted) in expected.iter() {
            let found = results.get(output).unwrap();
            let tolerance = if wanted.element() == ElementType::F16 { 1e-3 } else { 1e-5 };
            let close = |(a, b): (f64, f64)| is_within(tolerance * (1.0 + b.abs()), a, b);
            let agrees = found.ty() == wanted.ty() && found.to_f64().into_iter().zip(wanted.to_f64()).all(close);
            assert!(agrees, "{output}: {found:?} instead of {wanted:?}");
        }
    }
}

#[test]
fn nearest_resizing_picks_the_same_pixels() {
    check("nearest");
}

#[test]
fn filters_weigh_the_same_pixels() {
    check("filters");
}

#[test]
fn windows_agree_at_the_edges() {
    check("pools");
}

#[test]
fn opset_10_has_its_own_roundings() {
    check("old");
}

#[test]
fn recurrent_layers_stop_at_each_length() {
    check("recurrent");
}
