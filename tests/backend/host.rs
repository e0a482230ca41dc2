//! The operations that compiled programs leave to the host.

use irc::{Arrays, ElementType, Options, Tensor};

use crate::support::{Scratch, irc_under, parse};

/// The result of `%y = OPERATION`, whose operand is `%x`.
fn result(operation: &str, x: &Tensor) -> Vec<i64> {
    let program = parse(&format!("func f(%x: {}) {{ %y = {operation} return %y }}", x.ty()));
    let outputs = program.compile(&Options::default()).unwrap().run(&Arrays::from_iter([("x", x.clone())])).unwrap();
    outputs.get("y").unwrap().to_vec().unwrap()
}

#[test]
fn floats_of_each_type_sort_with_equal_zeros_and_nan_last() {
    let values = [f64::NAN, 0.0, -1.5, f64::INFINITY, -0.0, -f64::NAN, f64::NEG_INFINITY, 0.25, -0.25, 0.0];
    for element in [ElementType::F64, ElementType::F32, ElementType::F16, ElementType::Bf16] {
        let x = Tensor::from_f64(element, &[10], values).unwrap();
        assert_eq!(result("argsort(%x)", &x), [6, 2, 8, 1, 4, 9, 7, 3, 0, 5], "{element}");
        assert_eq!(result("argsort(%x, descending = true, count = 7)", &x), [0, 5, 3, 7, 1, 4, 9], "{element}");
        assert_eq!(result("nonzero(%x, defines = [N])", &x), [0, 2, 3, 5, 6, 7, 8], "{element}");
    }
}

#[test]
fn integers_of_each_type_sort_over_their_whole_range() {
    use ElementType::{I8, I16, I32, I64, U8, U16, U32, U64};
    for (signed, unsigned, least) in
        [(I8, U8, -128), (I16, U16, -32768), (I32, U32, i32::MIN.into()), (I64, U64, i64::MIN)]
    {
        let bits = [-1, !least, 0, least, !least - 1, 0];
        let [signed, unsigned] = [signed, unsigned].map(|element| Tensor::from_i64(element, &[6], bits).unwrap());
        assert_eq!(result("argsort(%x)", &signed), [3, 0, 2, 5, 4, 1]);
        assert_eq!(result("argsort(%x, descending = true)", &unsigned), [0, 3, 1, 4, 2, 5]);
        assert_eq!(result("nonzero(%x, defines = [N])", &signed), [0, 1, 3, 4]);
    }
}

#[test]
fn lanes_may_lie_along_any_axis() {
    let x = Tensor::from_i64(ElementType::Bool, &[2, 3, 2], [1, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0, 0]).unwrap();
    assert_eq!(result("argsort(%x, axis = 1, count = 2)", &x), [1, 0, 0, 2, 0, 2, 2, 0]);
    assert_eq!(result("nonzero(%x, defines = [N])", &x), [0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 1, 0, 1, 0, 1, 0, 1]);
}

/// Each operand fits under the limit, and what the operation needs beside it does not.
#[test]
fn an_operation_without_its_memory_is_an_error() {
    let scratch = Scratch::new();
    let large = "u8[400000000]";
    let tall = format!("u8[{}25000000]", "1, ".repeat(15));
    let cases = [
        ("jit", large, "argsort(%w, count = 1)"),
        ("jit", large, "argsort(%w)"),
        ("jit", &tall, "nonzero(%ones, defines = [N])"),
        ("interp", large, "max(%w)"),
        ("interp", large, "argmax(%w)"),
        ("interp", large, "matmul(%w, %w)"),
    ];
    std::fs::File::create(scratch.path("zeros")).unwrap().set_len(400_000_000).unwrap();
    for (engine, ty, operation) in cases {
        let ones = if operation.contains("%ones") { "%ones = add(%w, 1)" } else { "" };
        let text = format!("func f(%w: {ty} = file(\"zeros\", 0)) {{ {ones} %y = {operation} return %y }}");
        let (file, engine) = (scratch.write("large.ir", text), format!("--engine={engine}"));
        let done =
            irc_under("ulimit -v 3400000", &["run", &file, &engine]).env("RAYON_NUM_THREADS", "1").output().unwrap();
        let message = String::from_utf8_lossy(&done.stderr);
        assert_eq!(done.status.code(), Some(1), "{operation}: {message}");
        assert!(message.contains("%y") && message.contains("out of memory"), "{operation}: {message}");
    }
}

#[test]
fn the_first_few_are_those_of_a_whole_sort() {
    let mut random = fastrand::Rng::with_seed(3);
    for (size, count) in [(64, 2), (256, 8), (300, 1), (1001, 50), (1001, 600)] {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0];
        let draw = |_| special.get(random.usize(..400)).copied().unwrap_or_else(|| random.i8(..).into());
        let values: Vec<f64> = (0..size).map(draw).collect();
        for (element, descending) in [(ElementType::F32, true), (ElementType::F32, false), (ElementType::F64, true)] {
            let x = Tensor::from_f64(element, &[size], values.iter().copied()).unwrap();
            let rank = |at: &i64| {
                let value = values[*at as usize];
                if value.is_nan() { i64::MAX } else { value.clamp(-1e9, 1e9) as i64 }
            };
            let mut order: Vec<i64> = (0..size as i64).collect();
            order.sort_by_key(|at| if descending { -rank(at) } else { rank(at) });
            assert_eq!(result(&format!("argsort(%x, descending = {descending}, count = {count})"), &x), order[..count]);
        }
    }
}
