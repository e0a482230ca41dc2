//! Exports of real architectures, with random weights, against the outputs of ONNX Runtime.

use irc::{Arrays, Options, Program};

use crate::support::Scratch;

#[track_caller]
fn assert_matches(name: &str, run: impl Fn(&Arrays) -> irc::Result<Arrays>) {
    let read = |kind: &str| Arrays::read_npz(format!("tests/models/{name}.1.{kind}.npz")).unwrap();
    let outputs = run(&read("in")).unwrap();
    for (output, wanted) in read("out").iter() {
        let (found, values) = (outputs.get(output).unwrap(), wanted.to_f64());
        let slack = 1e-4 * values.iter().fold(0.0, |most, value| value.abs().max(most));
        assert_eq!(found.ty(), wanted.ty());
        assert!(found.to_f64().iter().zip(&values).all(|(a, b)| (a - b).abs() <= slack), "{output} differs");
    }
}

#[test]
fn a_convolutional_net_gives_the_reference_outputs() {
    let program = Program::open("tests/models/resnet.onnx").unwrap();
    assert_matches("resnet", |inputs| program.compile(&Options::default())?.run(inputs));
}

#[test]
fn a_decoding_step_has_short_dims_and_reads_back_from_its_text() {
    let program = Program::open("tests/models/llama_decode.onnx").unwrap();
    assert_eq!(program.type_of("present.1.value").unwrap().to_string(), "f32[B, 2, P + S, 16]");
    let text = program.to_string();
    for leftover in [" min(", " max(", " bcast(", " constant(", " gather("] {
        assert!(!text.contains(leftover), "`{leftover}` is left in:\n{text}");
    }
    let reread = Program::open(Scratch::new().write("model.ir", &text)).unwrap();
    assert_eq!(reread.to_string(), text);
    assert_matches("llama_decode", |inputs| reread.interpret(inputs));
}
