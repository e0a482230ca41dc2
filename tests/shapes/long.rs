//! Sizes that would outgrow any limit if they were written out.

use irc::{Arrays, Options, Pass, Program, Tensor};

use crate::support::{parse, refusal};

/// Each layer adds the signal to itself, shifted and cut as Python would. The lengths stay symbolic.
fn layers(count: usize, start: &str) -> String {
    let layer = |n: usize| {
        let (shift, next) = (1 + n % 3, n + 1);
        format!(
            "%a{n} = slice(%u{n}, axes = [0], starts = [{shift}], ends = [1000000])
             %b{n} = slice(%u{n}, axes = [0], starts = [-1000000], ends = [-{shift}])
             %c{n} = maximum(%a{n}, %b{n})
             %even{n} = slice(%c{n}, axes = [0], starts = [0], ends = [1000000], steps = [2])
             %odd{n} = slice(%c{n}, axes = [0], starts = [1], ends = [1000000], steps = [2])
             %u{next} = concat(%even{n}, %odd{n})\n"
        )
    };
    format!("func f(%x: f32[S]) {{ {start} {} return %u{count} as y }}", (0..count).map(layer).collect::<String>())
}

fn expected(count: usize, mut signal: Vec<f64>) -> Vec<f64> {
    for shift in (0..count).map(|n| 1 + n % 3) {
        let joined: Vec<f64> = signal.iter().zip(signal.iter().skip(shift)).map(|(a, b)| a.max(*b)).collect();
        signal = joined.iter().step_by(2).chain(joined.iter().skip(1).step_by(2)).copied().collect();
    }
    signal
}

fn assert_runs(program: &Program, count: usize, through: impl Fn(&[f64]) -> Vec<f64>) {
    let executable = program.compile(&Options::default()).unwrap();
    for length in [0, 5, 4 * count, 4 * count + 1] {
        let signal: Vec<f64> = (0..length).map(|at| (at * 37 % 101) as f64).collect();
        let x = Tensor::from_f64(irc::ElementType::F32, &[length], signal.iter().copied()).unwrap();
        let results = executable.run(&Arrays::from_iter([("x", x)])).unwrap();
        assert_eq!(results.get("y").unwrap().to_f64(), expected(count, through(&signal)), "{length}");
    }
}

#[test]
fn deep_models_name_their_long_sizes() {
    let program = parse(&layers(12, "%u0 = abs(%x)"));
    let text = program.run_passes(&[Pass::Shapes], &Options::default()).unwrap().to_string();
    assert!(text.starts_with("let size_"), "{text}");
    assert_eq!(parse(&text).to_string(), text);
    assert_runs(&parse(&text), 12, <[f64]>::to_vec);
    assert_eq!(program.bind_dims(&[("S", 100)]).unwrap().type_of("y").unwrap().to_string(), "f32[76]");
}

#[test]
fn long_sizes_may_depend_on_data() {
    let start = "%at = nonzero(%x, defines = [N]) %flat = reshape(%at, shape = [N]) %u0 = gather(%x, %flat)";
    assert_runs(&parse(&layers(6, start)), 6, |signal| signal.iter().copied().filter(|x| *x != 0.0).collect());
}

#[test]
fn a_size_has_one_meaning() {
    assert_eq!(parse("let H = 2*S func f(%x: f32[H]) { return %x }").type_of("x").unwrap().to_string(), "f32[2*S]");
    for lines in ["let H = S let H = 2", "let H = H + 1", "let H = S let S = 2"] {
        assert!(refusal(&format!("{lines} func f(%x: f32[H]) {{ return %x }}")).contains("already stands"));
    }
}

#[test]
fn a_name_that_was_copied_without_its_definition_is_no_symbol() {
    assert!(refusal("func f(%x: f32[size_15195be932cb]) { return %x }").contains("its `let` line is missing"));
}
