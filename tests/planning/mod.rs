//! Clusters, time, memory and the search for a plan.

mod clusters;
mod memory;
mod optimizers;
mod search;
mod time;

use irc::{Cluster, Options, Pass, Program, Stats};

use crate::support::{number, parse};

/// A slow axis `dp` and a fast one `tp`, with only the keys that every cluster has.
const PLAIN: &str = "[device]\nflops = 1e12\nmemory = 1e12
[axis.dp]\nbandwidth = 1e9\nlatency = 1e-5
[axis.tp]\nbandwidth = 1e11\nlatency = 1e-6\n";

fn on_cluster(text: &str) -> Options {
    let mut options = Options::default();
    options.cluster = Some(Cluster::parse(text).unwrap_or_else(|error| panic!("{error}")));
    options
}

fn training(mut options: Options) -> Options {
    options.wrt = vec!["w*".into()];
    options
}

fn fused(program: &Program, options: &Options) -> irc::Result<Program> {
    let grad = (!options.wrt.is_empty()).then_some(Pass::Grad);
    program.run_passes(&grad.into_iter().chain([Pass::Fusion]).collect::<Vec<_>>(), options)
}

#[track_caller]
fn stats(program: &Program, options: &Options) -> Stats {
    fused(program, options).and_then(|fused| fused.stats_with(options)).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn assert_near(got: f64, expected: f64) {
    assert!((got / expected - 1.0).abs() < 1e-6, "{got} is not {expected}");
}

/// The loss of so many residual blocks, each of which widens `H` fourfold.
fn stack(layers: usize) -> Program {
    let weights: String = (0..layers).map(|at| format!(", %w{at}.up: f32[H, 4*H], %w{at}.down: f32[4*H, H]")).collect();
    let block = |at: usize| {
        format!(
            "%h{at} = matmul(%x{at}, %w{at}.up)\n%a{at} = tanh(%h{at})\n%y{at} = matmul(%a{at}, %w{at}.down)
             %x{} = add(%x{at}, %y{at})\n",
            at + 1
        )
    };
    let body: String = (0..layers).map(block).collect();
    parse(&format!(
        "func stack(%x0: f32[B, H]{weights}) {{\n{body}%square = mul(%x{layers}, %x{layers})\n%loss = mean(%square)
         return %loss }}"
    ))
}
