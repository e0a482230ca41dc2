//! The ONNX importer.

mod control;
mod files;
mod gradients;
mod labels;
mod models;
mod operators;
mod quantised;
mod random;
mod shapes;
mod weights;
mod windows;
mod writer;

use irc::{Arrays, ElementType, Options, Program, Result, Tensor};

use crate::support::{Scratch, assert_says, floats, is_within};

fn ints(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

/// The numbers 0, 1, 2, ... in a shape.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_i64(ElementType::F32, shape, 0..shape.iter().product::<usize>() as i64).unwrap()
}

fn arrays(inputs: &[(&str, Tensor)]) -> Arrays {
    inputs.iter().cloned().collect()
}

/// Imports the model that [`writer::model`] makes of a text, for some inputs.
fn import_for(text: &str, inputs: &[(&str, Tensor)]) -> Result<Program> {
    Program::open_for(Scratch::new().write("model.onnx", writer::model(text)), &arrays(inputs))
}

#[track_caller]
fn import(text: &str) -> Program {
    import_for(text, &[]).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_close(found: &Tensor, shape: &[usize], values: &[f64]) {
    let is_close = |(a, b): (&f64, &f64)| is_within(1e-5 * b.abs(), *a, *b);
    let same = found.count() == values.len() && found.to_f64().iter().zip(values).all(is_close);
    assert!(found.shape() == shape && same, "{found:?} is not {shape:?} {values:?}");
}

/// The output `y` has these values, interpreted and compiled.
#[track_caller]
fn assert_gives(program: &Program, inputs: &[(&str, Tensor)], shape: &[usize], values: &[f64]) {
    let compiled = program.compile(&Options::default()).and_then(|compiled| compiled.run(&arrays(inputs)));
    for outputs in [program.interpret(&arrays(inputs)), compiled] {
        assert_close(outputs.unwrap_or_else(|error| panic!("{error}")).get("y").unwrap(), shape, values);
    }
}
