//! Terms of `f16` values, which overflow on one rank although their total is small.

use irc::{Arrays, ElementType, EngineKind, Options, Program, Tensor};

use super::{on_mesh, traffic};

/// Each rank's half adds up to about 80,000, in one direction or the other.
const X: [f64; 4] = [40_000.0, 40_000.0, -40_000.0, -39_968.0];

#[track_caller]
fn assert_gives(program: &Program, x: &[f64], expected: &[f64]) {
    let inputs = Arrays::from_iter([("x", Tensor::from_f64(ElementType::F16, &[x.len()], x.iter().copied()).unwrap())]);
    for engine in [EngineKind::Interpreter, Options::default().engine] {
        let mut options = Options::default();
        options.engine = engine;
        let outputs = program.compile(&options).unwrap().run(&inputs).unwrap();
        let result = outputs.get("r").unwrap();
        assert_eq!((result.element(), &result.to_f64()[..]), (ElementType::F16, expected), "{program}");
    }
}

#[test]
fn a_split_sum_is_the_whole_sum() {
    for (body, expected) in [
        ("%r = sum(%x)", 32.0),
        ("%r = mean(%x)", 8.0),
        ("%r = sum(%x) : f16[]! partial sum(tp)", 32.0),
        ("%ones = full(shape = [4], value = 1, dtype = f16)\n%r = matmul(%x, %ones)", 32.0),
        ("%s = sum(%x)\n%t = mul(%s, 4) : f16[]! partial sum(tp)\n%r = add(%t, 1) : f16[]!", 129.0),
        (
            "%zero = full(shape = [1], value = 0, dtype = f16)\n%at = full(shape = [4], value = 0, dtype = i64)
             %r = scatter(%zero, %at, %x, axis = 0, reduce = \"sum\")",
            32.0,
        ),
    ] {
        assert_gives(&on_mesh("tp = 2", "%x: f16[4@tp]!", &format!("{body}\nreturn %r")), &X, &[expected]);
    }
}

#[test]
fn a_split_running_sum_is_the_whole_one() {
    let program = on_mesh("tp = 2", "%x: f16[4@tp]!", "%r = cumsum(%x, axis = 0)\nreturn %r");
    assert_gives(&program, &[-32_768.0, -16_384.0, 49_152.0, 32_768.0], &[-32_768.0, -49_152.0, 0.0, 32_768.0]);
}

#[test]
fn only_terms_that_can_overflow_travel_wider() {
    for (element, reduction, bytes) in [("f16", "sum", 32), ("f16", "max", 16), ("bf16", "sum", 16), ("f32", "sum", 32)]
    {
        let body = format!("%r = {reduction}(%x, axes = [0]) : {element}[8]!\nreturn %r");
        let program = on_mesh("tp = 2", &format!("%x: {element}[64@tp, 8]!"), &body);
        assert_eq!(traffic(&program), [format!("all_reduce(tp) {bytes}")], "{element} {reduction}");
    }
}
