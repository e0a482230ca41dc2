//! Pipelines, and meshes on chosen ranks.

mod costs;
mod meshes;
#[cfg(feature = "mpi")]
mod processes;
mod refusals;
mod results;
mod search;
mod stages;

use irc::{Arrays, Options, Pass, Program};

use crate::support::{assert_close, inputs, parse};

const SCHEDULES: [&str; 4] = ["gpipe", "1f1b", "interleaved", "zero_bubble"];

/// A residual network whose loss is a mean over the batch.
fn stack(layers: usize) -> String {
    let weights: String = (0..layers).map(|at| format!(", %w{at}: f32[H, H]")).collect();
    let layer = |at: usize| {
        format!("%h{at} = matmul(%x{at}, %w{at})\n%a{at} = tanh(%h{at})\n%x{} = add(%x{at}, %a{at})\n", at + 1)
    };
    let body: String = (0..layers).map(layer).collect();
    format!(
        "func stack(%x0: f32[B, H], %target: f32[B, H]{weights}) {{\n{body}%miss = sub(%x{layers}, %target)
         %square = mul(%miss, %miss)\n%loss = mean(%square)\nreturn %loss }}"
    )
}

/// A plan with stages along `pp`. `more` goes on with the table of the pipeline.
fn plan(mesh: &str, micro_batches: usize, schedule: &str, batch: &[&str], more: &str) -> String {
    let mesh = mesh.replace(", ", "\n");
    format!(
        "[mesh]\n{mesh}\n[pipeline]\naxis = \"pp\"\nmicro_batches = {micro_batches}\nschedule = \"{schedule}\"
         batch = {batch:?}\n{more}"
    )
}

#[track_caller]
fn planned(text: &str, plan: &str) -> Program {
    parse(text).with_plan(plan).unwrap_or_else(|error| panic!("{error}"))
}

fn training() -> Options {
    let mut options = Options::default();
    options.wrt = vec!["w*".into()];
    options
}

/// The program after a pass, with its gradients if the options ask for some.
fn through(pass: Pass, program: &Program, options: &Options) -> irc::Result<Program> {
    let grad = (!options.wrt.is_empty()).then_some(Pass::Grad).filter(|&grad| grad != pass);
    program.run_passes(&grad.into_iter().chain([pass]).collect::<Vec<_>>(), options)
}

/// The results with no mesh and no pipeline.
fn on_one_rank(program: &Program, inputs: &Arrays, options: &Options) -> Arrays {
    through(Pass::Shapes, &program.without_layouts(), options).unwrap().interpret(inputs).unwrap()
}

/// The fused tasks read back from their text, and give the results of one rank. Gives that text.
#[track_caller]
fn assert_as_one_rank(program: &Program, dims: &[(&str, usize)], options: &Options) -> String {
    let (inputs, fused) = (inputs(program, dims), through(Pass::Fusion, program, options));
    let text = fused.unwrap_or_else(|error| panic!("{error}")).to_string();
    let read_back = parse(&text);
    assert_eq!(read_back.to_string(), text);
    let results = read_back.interpret(&inputs).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_close(&results, &on_one_rank(program, &inputs, options), &format!("at {dims:?} in\n{text}"));
    text
}

/// The lines of each task, under its name.
fn tasks(text: &str) -> Vec<(&str, &str)> {
    let tasks = text.split("\n\n  %").filter(|piece| piece.contains("dist.task"));
    tasks.map(|task| task.split_once(" = ").unwrap()).collect()
}
