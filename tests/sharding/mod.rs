//! Completion, partition, plans and ranks.

mod choices;
mod collectives;
mod completion;
mod extensions;
mod half;
mod heads;
mod loops;
mod overlap;
mod plans;
mod random;
mod ranks;
mod ring;
mod sorting;
mod windows;

use irc::{Options, Pass, Program};

use crate::support::parse;

/// A function on the mesh `world`, where `!` stands for `on world`.
fn on_mesh(axes: &str, arguments: &str, body: &str) -> Program {
    parse(&format!("mesh world = [{axes}]\nfunc f({arguments}) {{\n{body}\n}}").replace('!', " on world"))
}

#[track_caller]
fn after(pass: Pass, program: &Program) -> Program {
    program.run_passes(&[pass], &Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

/// The collectives that move data, as in `all_reduce(tp) 96`.
#[track_caller]
fn traffic(program: &Program) -> Vec<String> {
    let collectives = after(Pass::Partition, program).stats().unwrap().collectives.into_iter();
    let moving = collectives.filter(|each| each.kind != "local_slice");
    moving.map(|each| format!("{}({}) {}", each.kind, each.axes.join(", "), each.bytes)).collect()
}

/// Asserts the completed types of some values, where `!` stands for `on world`.
#[track_caller]
fn assert_completed(program: &Program, expected: &[(&str, &str)]) {
    let completed = after(Pass::Completion, program);
    for (name, ty) in expected {
        assert_eq!(completed.type_of(name).unwrap().to_string(), ty.replace('!', " on world"), "%{name}");
    }
}
