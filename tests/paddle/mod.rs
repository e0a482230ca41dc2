//! Programs saved by Paddle, beside Paddle's own results. `save_programs.py` makes them.

use irc::{Arrays, Options, Pass, Program};
use serde_json::{Value, json};

use crate::support::{Scratch, is_within};

fn path(name: &str, extension: &str) -> String {
    format!("tests/paddle/programs/{name}.{extension}")
}

fn open(name: &str) -> (Program, Arrays) {
    let program = Program::open(path(name, "json")).unwrap_or_else(|error| panic!("{error}"));
    (program, Arrays::read_npz(path(name, "in.npz")).unwrap())
}

#[track_caller]
fn assert_as_paddle(name: &str, results: irc::Result<Arrays>) {
    let results = results.unwrap_or_else(|error| panic!("{name}: {error}"));
    let expected = Arrays::read_npz(path(name, "out.npz")).unwrap();
    assert_eq!(results.iter().len(), expected.iter().len());
    for (output, wanted) in expected.iter() {
        let found = results.get(output).unwrap();
        let close = |(a, b): (f64, f64)| is_within(1e-5 + 1e-4 * b.abs(), a, b);
        let agrees = found.ty() == wanted.ty() && found.to_f64().into_iter().zip(wanted.to_f64()).all(close);
        assert!(agrees, "{name}, {output}: {found:?} instead of {wanted:?}");
    }
}

#[test]
fn operations_give_paddles_results() {
    let tensors =
        "unary binary comparisons reduce ordering products matrices arrange index assignments in_place graphs special";
    for name in tensors.split(' ').chain(["layers", "losses", "images", "resizing", "pools", "sampling", "detection"]) {
        let (program, inputs) = open(name);
        assert_as_paddle(name, program.interpret(&inputs));
        let simplified = program.run_passes(&[Pass::Canonicalize], &Options::default()).unwrap();
        assert_as_paddle(name, simplified.interpret(&inputs));
    }
}

#[test]
fn control_flow_weights_and_meshes_compile() {
    for name in ["control", "network", "recurrent", "cells", "dist_mlp"] {
        let (program, inputs) = open(name);
        assert_as_paddle(name, program.compile(&Options::default()).and_then(|compiled| compiled.run(&inputs)));
    }
}

#[test]
fn only_the_users_annotations_are_pins() {
    let text = open("dist_mlp").0.to_string();
    for line in ["mesh world = [dp = 2, tp = 2]", "%x: f32[x_0@dp, 8] on world", "%w_up: f32[8, 16@tp] on world"] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(text.matches("on world").count(), 4, "{text}");
}

#[test]
fn process_meshes_keep_their_ranks() {
    let (scratch, inputs) = (Scratch::new(), open("dist_mlp").1);
    let text = std::fs::read_to_string(path("dist_mlp", "json")).unwrap();
    let text = serde_json::from_str::<Value>(&text).unwrap().to_string();
    // The last annotation moves to four other processes.
    let (before, after) = text.rsplit_once("\"dist_op.shard_tensor\"").unwrap();
    let moved = format!("{before}\"dist_op.shard_tensor\"{}", after.replace("[0,1,2,3]", "[4,5,6,7]"));
    scratch.write("model.pdiparams", std::fs::read(path("dist_mlp", "pdiparams")).unwrap());
    let program = Program::open(scratch.write("model.json", moved)).unwrap();
    let text = program.run_passes(&[irc::Pass::Partition], &Options::default()).unwrap().to_string();
    for piece in ["on ranks [0, 1, 2, 3]", "mesh world1 = [dp = 2, tp = 2] on ranks [4, 5, 6, 7]", "dist.send"] {
        assert!(text.contains(piece), "{text}");
    }
    assert_as_paddle("dist_mlp", program.compile(&Options::default()).and_then(|compiled| compiled.run(&inputs)));
}

/// The message with which `dist_mlp` is refused after a change to its operations and the bytes of its weights.
fn refusal(change: impl FnOnce(&mut Vec<Value>, &mut Vec<u8>)) -> String {
    let mut program: Value = serde_json::from_slice(&std::fs::read(path("dist_mlp", "json")).unwrap()).unwrap();
    let (scratch, mut weights) = (Scratch::new(), std::fs::read(path("dist_mlp", "pdiparams")).unwrap());
    change(program["program"]["regions"][0]["blocks"][0]["ops"].as_array_mut().unwrap(), &mut weights);
    scratch.write("model.pdiparams", weights);
    Program::open(scratch.write("model.json", program.to_string())).unwrap_err().to_string()
}

#[test]
fn faults_are_named() {
    let cases = [
        (
            refusal(|ops, _| (ops[6]["#"], ops[7]["#"]) = (json!("1.svd"), json!("3.mine"))),
            "pd_op.svd %7\n  custom_op.mine %8",
        ),
        (refusal(|ops, _| ops[7]["I"][0]["%"] = json!(99)), "pd_op.relu %8: %99 is not defined"),
        (refusal(|ops, _| ops[3]["O"][0]["TT"]["D"][1]["D"][1][0] = json!(5)), "the mesh has no axis 5"),
        (refusal(|ops, _| ops[0]["A"][3] = json!("z")), "stored as f32[16, 8], but the program says f32[8, 16]"),
        (refusal(|_, weights| weights.truncate(600)), "`w_up` in"),
        (refusal(|_, weights| weights.push(0)), "1 bytes more than the program's weights"),
        (refusal(|ops, _| drop(ops.pop())), "fetches nothing"),
    ];
    for (message, cause) in cases {
        assert!(message.contains(cause), "{message}");
    }
}
