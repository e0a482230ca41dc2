//! Programs that JAX lowered, beside JAX's own results. `save_programs.py` makes them.

use irc::{Arrays, Options, Pass, Program};

use super::parse;
use crate::support::{Scratch, assert_right, irc, is_within};

fn path(name: &str, extension: &str) -> String {
    format!("tests/stablehlo/programs/{name}.{extension}")
}

fn open(name: &str) -> Program {
    Program::open(path(name, "mlir")).unwrap_or_else(|error| panic!("{error}"))
}

fn inputs(name: &str, program: &Program) -> Arrays {
    let (saved, mut inputs) = (Arrays::read_npz(path(name, "in.npz")).unwrap(), Arrays::default());
    for (position, (argument, _)) in program.arguments().enumerate() {
        inputs.insert(argument, saved.get(&format!("arg{position}")).unwrap().clone());
    }
    inputs
}

#[track_caller]
fn assert_as_jax(name: &str, results: irc::Result<Arrays>) {
    let results = results.unwrap_or_else(|error| panic!("{name}: {error}"));
    let expected = Arrays::read_npz(path(name, "out.npz")).unwrap();
    assert_eq!(results.iter().len(), expected.iter().len(), "{name}");
    for ((output, found), (_, wanted)) in results.iter().zip(expected.iter()) {
        assert_eq!(found.ty(), wanted.ty(), "{name}, {output}");
        let slack = |wanted: f64| if found.element().is_float() { 2e-5 + 1e-4 * wanted.abs() } else { 0.0 };
        for (at, (a, b)) in found.to_f64().into_iter().zip(wanted.to_f64()).enumerate() {
            assert!(is_within(slack(b), a, b), "{name}, {output}[{at}]: {a} instead of {b}");
        }
    }
}

fn fused(program: &Program) -> String {
    program.run_passes(&[Pass::Fusion], &Options::default()).unwrap().to_string()
}

#[test]
fn operations_give_jaxs_results_and_survive_printing() {
    let names = "functions whole_numbers windows_at_indices indexing ordering convolutions control chance triangles \
                 open_sizes collectives";
    for name in names.split_whitespace() {
        let program = open(name);
        let inputs = inputs(name, &program);
        assert_as_jax(name, program.interpret(&inputs));
        assert_as_jax(name, crate::support::parse(&program.to_string()).interpret(&inputs));
    }
}

#[test]
fn models_compile_and_run_on_their_meshes() {
    for name in ["transformer", "training_step", "manual_mlp", "control"] {
        let program = open(name);
        let compiled = program.compile(&Options::default());
        assert_as_jax(name, compiled.and_then(|compiled| compiled.run(&inputs(name, &program))));
    }
}

#[test]
fn an_export_keeps_its_names_sizes_and_constraints() {
    let program = open("transformer");
    let arguments: Vec<String> = program.arguments().map(|(name, ty)| format!("{name}: {ty}")).collect();
    assert_eq!((&*arguments[0], &*arguments[4]), ("w['gain']: f32[16]", "ids: i32[2*b, s + 1]"));
    assert_eq!(program.results().map(|(name, _)| name).collect::<Vec<_>>(), ["result['loss']"]);
    assert!(program.bind_dims(&[("b", 0)]).unwrap_err().to_string().contains("b >= 1"));

    let planned = program.with_plan("[mesh]\ntp = 2\n[shard]\n\"w['up']\" = [\"_\", \"tp\"]");
    assert_eq!(planned.unwrap().type_of("w['up']").unwrap().to_string(), "f32[16, 12@tp] on world");

    let program = open("open_sizes");
    assert!(!program.to_string().contains("extent"), "{program}");
    assert_right(&program, &[("a", 1), ("b", 4)]);
}

#[test]
fn softmax_norms_and_attention_are_recognised() {
    let program = open("transformer");
    let text = program.to_string();
    for (composite, count) in [("layer_norm", 2), ("rms_norm", 1), ("softmax", 1), ("log_softmax", 1)] {
        assert_eq!(text.matches(&format!("= {composite}(")).count(), count, "{composite} in {text}");
    }
    assert_eq!(fused(&program).matches("kind = \"attention\"").count(), 1);
    // JAX's backward pass reads the insides of the softmax, and is still one kernel.
    assert_eq!(fused(&open("training_step").without_layouts()).matches("kind = \"attention\"").count(), 2);
}

#[test]
fn a_manual_computation_moves_what_it_says() {
    let stats = open("manual_mlp").run_passes(&[Pass::Partition], &Options::default()).unwrap().stats().unwrap();
    let [only] = &stats.collectives[..] else { panic!("{:?}", stats.collectives) };
    assert_eq!((only.kind, &only.axes[..]), ("all_reduce", &["tp".to_owned()][..]));
    assert_eq!(stats.comm_bytes.as_constant(), Some(4 * 16 * 4));
}

#[test]
fn files_as_people_save_them_read_alike() {
    for name in ["control", "windows_at_indices", "open_sizes"] {
        let text = std::fs::read_to_string(path(name, "mlir")).unwrap();
        let saved =
            format!("\u{feff}// a note\r\n{}", text.trim_end().replace('\n', " // é -> \" \r\n").replace("  ", "\t"));
        assert_eq!(parse(&saved).to_string(), parse(&text).to_string());
    }
}

#[test]
fn the_driver_runs_a_file_and_saves_it_as_text() {
    let (scratch, file, given) = (Scratch::new(), path("indexing", "mlir"), path("indexing", "in.npz"));
    irc(&[&file, "-o", &scratch.path("saved.ir")]).output();
    for program in [file, scratch.path("saved.ir")] {
        irc(&["run", &program, "--inputs", &given, "-o", &scratch.path("out.npz")]).output();
        assert_as_jax("indexing", Arrays::read_npz(scratch.path("out.npz")));
    }
}
