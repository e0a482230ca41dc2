//! The meaning of each operation, against values worked out by hand from NumPy's rules.

use irc::{Arrays, Result, Tensor};

use crate::support::{assert_right, parse, refusal};

/// `%x` is `[[0, 1, 2], [3, 4, 5]]`, and `%e` has no elements.
const PRELUDE: &str = "
    %x = constant(shape = [2, 3], values = [0, 1, 2, 3, 4, 5], dtype = f32)
    %n = constant(shape = [4], values = [-7, 7, -128, 1], dtype = i8)
    %i = constant(shape = [3], values = [-1, 0, 1], dtype = i64)
    %w = constant(shape = [2, 2, 2], values = [0, 1, 2, 3, 4, 5, 6, 7], dtype = f32)
    %e = full(shape = [0, 3])";

fn text(operation: &str) -> String {
    format!("func f() {{ {PRELUDE} %r = {operation} return %r }}")
}

fn evaluated(operation: &str) -> Result<Tensor> {
    parse(&text(operation)).interpret(&Arrays::default())?.get("r").cloned()
}

/// Each line is an operation and its result.
#[track_caller]
fn assert_results(table: &str) {
    for (operation, expected) in table.lines().filter_map(|line| line.split_once("=>")) {
        let result = evaluated(operation).unwrap_or_else(|error| panic!("{operation}: {error}"));
        let values: Vec<String> = result.to_f64().iter().map(f64::to_string).collect();
        assert_eq!(format!("{} {}", result.ty(), values.join(" ")).trim(), expected.trim(), "{operation}");
    }
}

#[test]
fn bitcast_keeps_the_bits() {
    assert_results(
        "bitcast(%x, to = u32) => u32[2, 3] 0 1065353216 1073741824 1077936128 1082130432 1084227584
         bitcast(%n, to = u8) => u8[4] 249 7 128 1",
    );
}

#[test]
fn integers_wrap_and_never_trap() {
    assert_results(
        "div(%n, 2) => i8[4] -3 3 -64 0
         div(%n, -1) => i8[4] 7 -7 -128 -1
         div(%n, 0) => i8[4] 0 0 0 0
         rem(%n, 4) => i8[4] -3 3 0 1
         pow(%n, 3) => i8[4] -87 87 0 1
         pow(%i, -3) => i64[3] -1 0 1
         abs(%n) => i8[4] 7 7 -128 1
         shift_right(%n, 1) => i8[4] 124 3 64 0
         shift_left(%n, 8) => i8[4] 0 0 0 0
         cast(%n, to = u8) => u8[4] 249 7 128 1
         mean(%n) => i8[] -31",
    );
}

#[test]
fn unsigned_integers_use_their_whole_range() {
    let body = "%u = cast(%n, to = TYPE)
        %top = max(%u)
        %least = min(%u)
        %half = div(%u, 2)
        %large = greater(%u, 7)
        %order = argsort(%u)
        return %top, %least, %half, %large, %order";
    for (element, top) in [("u16", u16::MAX.into()), ("u32", u32::MAX.into()), ("u64", u64::MAX)] {
        let program = parse(&format!("func f(%n: i8[4]) {{ {} }}", body.replace("TYPE", element)));
        let inputs = Arrays::from_iter([("n", Tensor::new(&[4], vec![-1i8, 7, -128, 1]).unwrap())]);
        let compiled = program.compile(&Default::default()).unwrap().run(&inputs).unwrap();
        for results in [program.interpret(&inputs).unwrap(), compiled] {
            let bits = |name| results.get(name).unwrap().to_i64().into_iter().map(|x| x as u64).collect::<Vec<_>>();
            assert_eq!((bits("top"), bits("least")), (vec![top], vec![1]), "{element}");
            assert_eq!(bits("half"), [top / 2, 3, (top - 127) / 2, 0], "{element}");
            assert_eq!((bits("large"), bits("order")), (vec![1, 0, 1, 0], vec![3, 1, 2, 0]), "{element}");
        }
    }
    let text = "func f(%w: u64[1] = [18446744073709551615]) { return %w }";
    assert!(parse(text).to_string().contains("[18446744073709551615]"));
}

#[test]
fn data_move_as_in_numpy() {
    assert_results(
        "transpose(%x) => f32[3, 2] 0 3 1 4 2 5
         reshape(%e, shape = [5, 0]) => f32[5, 0]
         slice(%x, axes = [1], starts = [100], ends = [-100], steps = [-2]) => f32[2, 2] 2 0 5 3
         slice(%x, axes = [-1], starts = [-2], ends = [9223372036854775807]) => f32[2, 2] 1 2 4 5
         slice(%x, axes = [1], starts = [2], ends = [1]) => f32[2, 0]
         pad(%x, low = [0, -1], high = [-1, 2], value = 9) => f32[1, 4] 1 2 9 9
         pad(%x, low = [0, 4], high = [0, -5], value = 9) => f32[2, 2] 9 9 9 9
         roll(%x, shifts = [1]) => f32[2, 3] 5 0 1 2 3 4
         roll(%x, shifts = [1, -5], axes = [1, -1]) => f32[2, 3] 1 2 0 4 5 3
         concat(%e, %x) => f32[2, 3] 0 1 2 3 4 5
         stack(%i, %i, axis = 1) => i64[3, 2] -1 -1 0 0 1 1
         tile(%i, repeats = [1, 2]) => i64[1, 6] -1 0 1 -1 0 1
         triu(%x, diagonal = 1) => f32[2, 3] 0 1 2 0 0 5
         unfold(%i, sizes = [2], strides = [2], low = [1], value = 7) => i64[2, 2] 7 -1 0 1
         overlap_add(%x, %w, axes = [1], strides = [2], low = [1]) => f32[2, 3] 1 3 5 8 10 12
         gather(%x, %i, axis = 1) => f32[2, 3] 2 0 1 5 3 4
         scatter(%x, %i, %x, axis = 1) => f32[2, 3] 1 2 0 4 5 3",
    );
}

#[test]
fn reductions_and_products() {
    assert_results(
        r#"sum(%x, axes = [0], keepdims = true) => f32[1, 3] 3 5 7
           sum(%x, axes = []) => f32[2, 3] 0 1 2 3 4 5
           prod(%e, axes = [0]) => f32[3] 1 1 1
           max(%e) => f32[] -inf
           argmax(%x) => i64[] 5
           argmin(%x, axis = 0) => i64[3] 0 0 0
           cumsum(%x, axis = 1) => f32[2, 3] 0 1 3 3 7 12
           cumprod(%x, axis = 1) => f32[2, 3] 0 0 0 3 12 60
           first_max(%x, axes = [0]) => f32[3] 3 4 5
           p_norm(%x, p = 1, axes = [1], keepdims = true) => f32[2, 1] 3 12
           log_sum_exp(%e, axes = [0]) => f32[3] -inf -inf -inf
           matmul(%x, %x, transpose_b = true) => f32[2, 2] 5 14 14 50
           matmul(%i, %i, transpose_a = true) => i64[] 2
           matmul(%e, %e, transpose_a = true) => f32[3, 3] 0 0 0 0 0 0 0 0 0
           einsum(%x, equation = "ba") => f32[3, 2] 0 3 1 4 2 5
           einsum(%x, %x, %x, equation = "...j,...j,...j->...") => f32[2] 9 216"#,
    );
}

#[test]
fn atan2_is_that_of_the_standard_library_at_zeros_and_infinities() {
    let numbers = [f64::NEG_INFINITY, -2.0, -1e-310, -0.0, 0.0, 0.5, 2.0, f64::INFINITY, f64::NAN];
    let program = parse("func f(%y: f64[9, 1], %x: f64[9]) { %r = atan2(%y, %x) return %r }");
    let [y, x] = [&[9, 1][..], &[9]].map(|shape| Tensor::new(shape, numbers.to_vec()).unwrap());
    let angles = program.interpret(&Arrays::from_iter([("y", y), ("x", x)])).unwrap().get("r").unwrap().to_f64();
    for (at, got) in angles.into_iter().enumerate() {
        let (y, x) = (numbers[at / 9], numbers[at % 9]);
        let agrees = (got - y.atan2(x)).abs() < 1e-15 || (got.is_nan() && y.atan2(x).is_nan());
        assert!(agrees, "atan2({y}, {x}) is not {got}");
    }
}

#[test]
fn a_composite_requires_its_sizes_of_an_empty_tensor_too() {
    let program = parse("func f(%x: f32[0, S]) { %a, %b = split(%x, axis = 1, sizes = [1, 2]) return %a }");
    let run = |size| program.interpret(&Arrays::from_iter([("x", Tensor::new(&[0, size], vec![0f32; 0]).unwrap())]));
    assert_eq!(run(3).unwrap().get("a").unwrap().shape(), [0, 1]);
    assert!(run(4).unwrap_err().to_string().contains("split"));
}

#[test]
fn an_index_out_of_range_names_its_operation() {
    let error = evaluated("gather(%x, 2)").unwrap_err();
    assert_eq!(error.message(), "gather %r: index 2 is out of range for a dim of size 2");
    let error = evaluated("embedding(-4, %i)").unwrap_err();
    assert_eq!(error.message(), "embedding %r: index -4 is out of range for a dim of size 3");
}

#[test]
fn what_does_not_fit_is_refused() {
    let table = r#"
        add(%x, %i) => the element types f32 and i64 differ
        exp(%i) => expected floats, not i64
        bitcast(%x, to = f16) => f32 and f16 differ in size
        bitcast(%n, to = bool) => not every byte is a bool
        add(%x, %e) => f32[2, 3] with f32[0, 3]
        matmul(%x, %x) => needs 3 == 2
        transpose(%x, perm = [0]) => `perm` must have 2 entries
        reshape(%x, shape = [4, -1]) => cannot reshape [2, 3] to [4, -1]
        reshape(%x, shape = [-1, -1]) => only one entry
        slice(%x, axes = [0], starts = [0], ends = [1], steps = [0]) => a step cannot be 0
        pad(%x, low = [0, -4]) => a dim cannot be -1
        squeeze(%x, axes = [0]) => must have the shape [1, 3], not [2, 3]
        split(%x, axis = 1, parts = 2) => a dim of 3 does not split into 2 equal parts
        split(%x, sizes = [1]) => must have the shape [1, 3]
        argmax(%e, axis = 0) => needs 0 >= 1
        layer_norm(%x, %x, %x) => the scale must have the shape [3], not [2, 3]
        cross_entropy(%x, %i) => the labels must have the shape [2], not [3]
        gather(%x, %x) => indices must be integers
        einsum(%x, equation = "ab->ac") => no operand of the equation has `c`
        einsum(%x, equation = "a") => names 1 dims, but its operand has 2
        p_norm(%x, p = 0) => `p` cannot be 0
        group_norm(%x, %x, %x, groups = 2) => 3 channels do not make 2 groups
        batch_norm(%x, %x, %x, %x, %x) => the mean must have the shape [3], not [2, 3]
        attention(%x, %x, 1) => must have at least 2 dims
        require(size = 2, equals = 3) => needs 2 == 3
        dropout(%x, rate = 2) => `rate` must be a number from 0 to 1"#;
    for (operation, words) in table.lines().filter_map(|line| line.split_once("=>")) {
        let message = refusal(&text(operation));
        assert!(message.lines().next().unwrap().contains(words.trim()), "{operation}: {message}");
    }
}

#[test]
fn symbolic_dims_come_out_short() {
    let cases = [
        ("slice(%x, axes = [1], starts = [1], ends = [S])", "f32[B, max(S - 1, 0), 6]"),
        ("slice(%x, axes = [1], starts = [-8], ends = [S])", "f32[B, min(S, 8), 6]"),
        ("slice(%x, axes = [1], starts = [-1], ends = [-S - 1], steps = [-1])", "f32[B, S, 6]"),
        ("reshape(%x, shape = [B, -1, 2])", "f32[B, 3*S, 2]"),
    ];
    for (operation, expected) in cases {
        let program = parse(&format!("func f(%x: f32[B, S, 6]) {{ %r = {operation} return %r }}"));
        assert_eq!(program.type_of("r").unwrap().to_string(), expected);
    }
}

#[test]
fn a_minus_one_survives_a_size_of_zero() {
    let program = parse("func f(%x: f32[B, S, 6]) { %r = reshape(%x, shape = [B, -1]) return %r }");
    assert_right(&program, &[("B", 0), ("S", 2)]);
    assert_eq!(program.bind_dims(&[("B", 0), ("S", 2)]).unwrap().type_of("r").unwrap().to_string(), "f32[0, 12]");
}
