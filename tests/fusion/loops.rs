//! Each way in which a loop nest is scheduled, against the interpreter: with open symbols, and with bound ones.

use irc::{Arrays, ElementType, Options, Program, Tensor};

use super::{kernels, program};
use crate::support::{inputs, is_within};

/// Values of `M` and `N`: empty, below a vector, at its edges, and past the unrolled loops.
const SIZES: &[[usize; 2]] = &[[0, 5], [3, 0], [1, 1], [2, 15], [5, 16], [17, 33], [70, 131]];

#[track_caller]
fn assert_close(got: &Arrays, want: &Arrays, context: &str) {
    for (name, want) in want.iter() {
        let got = got.get(name).unwrap();
        assert_eq!((got.element(), got.shape()), (want.element(), want.shape()), "%{name} {context}");
        let (values, wanted) = (got.to_f64(), want.to_f64());
        let scale =
            wanted.iter().filter(|value| value.is_finite()).fold(1e-3, |most: f64, value| most.max(value.abs()));
        let tolerance = match want.element() {
            ElementType::F16 | ElementType::Bf16 => 1e-2,
            ElementType::F32 => 2e-5,
            ElementType::F64 => 1e-12,
            _ => 0.0,
        };
        for (at, (a, b)) in values.into_iter().zip(wanted).enumerate() {
            assert!(is_within(tolerance * scale, a, b), "%{name}[{at}] is {a}, not {b}, {context}");
        }
    }
}

#[track_caller]
fn assert_runs(program: &Program, cpu: &str, sets: &[Arrays]) {
    let mut options = Options::default();
    (options.target_cpu, options.guard_pages) = (Some(cpu.to_owned()), true);
    let compiled = program.compile(&options).unwrap_or_else(|error| panic!("{error}"));
    for set in sets {
        let context = format!("on {cpu} at {:?}", set.iter().map(|(_, array)| array.shape()).collect::<Vec<_>>());
        let got = compiled.run(set).unwrap_or_else(|error| panic!("{error} {context}"));
        assert_close(&got, &program.interpret(set).unwrap(), &context);
    }
}

/// The program is right at these sizes, in so many kernels.
#[track_caller]
fn assert_right_at(sizes: &[[usize; 2]], count: usize, arguments: &str, body: &str) {
    let program = program(arguments, body);
    let dims = |&[m, n]: &[usize; 2]| {
        [("M", m), ("N", n)].into_iter().filter(|dim| arguments.contains(dim.0)).collect::<Vec<_>>()
    };
    let sets: Vec<Arrays> = sizes.iter().map(|size| inputs(&program, &dims(size))).collect();
    assert_runs(&program, "native", &sets);
    assert_runs(&program, "portable", &sets[sets.len() / 2..]);
    for at in [0, sizes.len() - 1] {
        assert_runs(&program.bind_dims(&dims(&sizes[at])).unwrap(), "native", &sets[at..=at]);
    }
    assert_eq!(kernels(&program), count);
}

#[track_caller]
fn assert_one_kernel(arguments: &str, body: &str) {
    assert_right_at(SIZES, 1, arguments, body);
}

#[test]
fn broadcasts_along_either_axis() {
    assert_one_kernel("%x: f32[M, N], %r: f32[M, 1], %c: f32[N]", "%a = mul(%x, %r); %y = add(%a, %c); return %a, %y");
}

#[test]
fn dims_that_may_be_one() {
    let program = program("%x: f32[M, N], %z: f32[P, Q]", "%y = sub(%x, %z); %s = sum(%y, axes = [1]); return %y, %s");
    let at = |m, n, p, q| inputs(&program, &[("M", m), ("N", n), ("P", p), ("Q", q)]);
    assert_runs(
        &program,
        "native",
        &[at(3, 37, 3, 37), at(3, 37, 1, 1), at(1, 1, 4, 20), at(3, 1, 1, 70), at(0, 1, 1, 0)],
    );
}

#[test]
fn slices_with_any_step() {
    for step in [-3, -1, 2, 3, 7] {
        let ends = if step < 0 { "starts = [-1], ends = [-1 - N]" } else { "starts = [1], ends = [N]" };
        assert_one_kernel(
            "%x: f32[M, N]",
            &format!("%s = slice(%x, axes = [1], {ends}, steps = [{step}]); %y = neg(%s); return %y"),
        );
    }
}

#[test]
fn concats_pads_and_rolls() {
    let body = "%n = neg(%x); %c = concat(%n, %z, %x, axis = 1); %d = concat(%c, %c, axis = 0);
        %p = pad(%d, low = [1, 3], high = [2, 18], value = 7); return %p";
    assert_one_kernel("%x: f32[M, N], %z: f32[M, 3]", body);
    assert_one_kernel("%x: f32[M, N]", "%r = roll(%x, shifts = [1, -5], axes = [0, 1]); %y = sub(%r, %x); return %y");
}

#[test]
fn concats_of_many_pieces() {
    for axis in [0, 1] {
        let body = format!("%n = neg(%x); %y = concat(%x, %n, %z, %x, %z, %z, %n, axis = {axis}); return %y");
        assert_one_kernel(["%x: f32[M, N], %z: f32[1, N]", "%x: f32[M, N], %z: f32[M, 1]"][axis], &body);
    }
}

#[test]
fn reshapes_that_share_no_factor() {
    assert_one_kernel(
        "%x: f32[M, N], %b: f32[N], %c: f32[M]",
        "%a = add(%x, %b); %r = reshape(%a, shape = [N, M]); %y = mul(%r, %c); return %y",
    );
}

#[test]
fn transposes_by_tiles() {
    let body = "%t = transpose(%z, perm = [1, 0]); %y = add(%x, %t); return %y";
    assert_right_at(&[[0, 5], [1, 1], [16, 16], [17, 33], [70, 300]], 1, "%x: f32[M, N], %z: f32[N, M]", body);
    assert_one_kernel("%x: i16[N, 3, M]", "%y = transpose(%x, perm = [2, 1, 0]); return %y");
    assert_one_kernel("%x: f32[M, N]", "%e = exp(%x); %y = transpose(%e, perm = [1, 0]); return %e, %y");
}

#[test]
fn reductions_between_transposes() {
    let body =
        "%t = transpose(%z, perm = [1, 0]); %a = add(%x, %t); %s = softmax(%a); %y = transpose(%s, perm = [1, 0]);
        %m = max(%a, axes = [1]); return %y, %m";
    assert_one_kernel("%x: f32[M, N], %z: f32[N, M]", body);
}

#[test]
fn merged_dims_are_taken_apart_again() {
    let body = "%t = transpose(%x, perm = [1, 0]); %r = reshape(%t, shape = [M*N]); %y = add(%r, %b); return %y";
    assert_one_kernel("%x: f32[M, N], %b: f32[M*N]", body);
    let body = "%a = add(%x, %c); %r = reshape(%a, shape = [2, M*N]); %y = softmax(%r); return %y";
    assert_one_kernel("%x: f32[2, M, N], %c: f32[M, 1]", body);
}

#[test]
fn rows_swept_several_times() {
    assert_one_kernel("%x: f32[M, N]", "%y = softmax(%x); return %y");
    assert_one_kernel("%x: f32[M, 2, N], %g: f32[2, N]", "%y = layer_norm(%x, %g, %g, axis = 1); return %y");
}

#[test]
fn a_row_in_each_lane() {
    assert_one_kernel("%x: f32[2, M, N]", "%y = softmax(%x, axis = 1); return %y");
    assert_one_kernel("%x: f32[2, M, N]", "%y = mean(%x, axes = [1]); return %y");
}

#[test]
fn reductions_down_columns() {
    let body = "%e = mul(%x, %x); %m = mean(%e, axes = [0]); %t = max(%x, axes = [0]); return %e, %m, %t";
    assert_right_at(&[[0, 5], [3, 0], [1, 1], [9, 17], [300, 21], [9, 8200]], 1, "%x: f32[M, N]", body);
}

#[test]
fn reductions_along_and_across_rows() {
    let body =
        "%r = sum(%x, axes = [1], keepdims = true); %d = sub(%x, %r); %c = max(%d, axes = [0]); return %r, %d, %c";
    assert_one_kernel("%x: f32[M, N]", body);
}

#[test]
fn totals_beside_and_over_row_reductions() {
    let body = "%r = max(%x, axes = [1]); %e = tanh(%r); %loss = mean(%e); %all = sum(%x); %c = sum(%x, axes = [0]);
        %both = add(%loss, %all); return %both, %r, %c";
    assert_one_kernel("%x: f32[M, N]", body);
    assert_one_kernel("%x: f32[M, N]", "%p = softmax(%x); %top = max(%p); return %top");
}

#[test]
fn long_rows_in_parts() {
    let sizes = [[1, 0], [1, 1], [1, 8192], [1, 20001]];
    assert_right_at(&sizes, 1, "%x: f32[N]", "%a = abs(%x); %m = mean(%a); %t = min(%x); return %m, %t");
    assert_right_at(&sizes, 1, "%x: f32[N, 3, 2]", "%a = abs(%x); %m = sum(%a, axes = [0, 2]); return %m");
}

#[test]
fn sweeps_that_are_phases() {
    assert_right_at(&[[1, 0], [1, 7], [1, 70001]], 1, "%x: f32[N]", "%a = abs(%x); %y = softmax(%a); return %a, %y");
    assert_one_kernel(
        "%x: f32[M, N]",
        "%m = mean(%x, axes = [0]); %d = sub(%x, %m); %y = softmax(%d, axis = 0); return %m, %y",
    );
}

#[test]
fn positions_of_extremes_are_the_first() {
    let body = "%r = floor(%x); %q = sqrt(%r); %a = argmax(%r, axis = 1); %b = argmin(%q, axis = 1); return %a, %b";
    assert_right_at(&SIZES[2..], 1, "%x: f32[M, N]", body);
    assert_right_at(&SIZES[2..], 1, "%x: i32[M, N]", "%a = argmax(%x, axis = 0); return %a");
}

#[test]
fn scans_along_either_axis() {
    assert_one_kernel("%x: f32[M, N]", "%a = abs(%x); %y = cumsum(%a, axis = 0); return %y");
    assert_one_kernel("%x: f32[M, N]", "%y = cumsum(%x, axis = 1); return %y");
    assert_one_kernel("%x: i64[M, N]", "%y = cumsum(%x, axis = 1); return %y");
}

#[test]
fn pooling_windows() {
    let body =
        "%w = unfold(%x, axes = [1, 2], sizes = [3, 3], strides = [2, 2], low = [1, 1], high = [1, 1], value = -inf);
        %y = max(%w, axes = [3, 4]); return %y";
    assert_right_at(&SIZES[2..], 1, "%x: f32[2, M, N]", body);
}

#[test]
fn gathers_and_scatters() {
    let indices = "%n = iota(shape = [N], axis = 0, dtype = i64); %t = mul(%n, -7); %i = rem(%t, M);";
    let sizes = &SIZES[1..];
    assert_right_at(
        sizes,
        1,
        "%x: f32[M, 19], %u: f32[N, 19]",
        &format!("{indices} %g = gather(%x, %i, axis = 0); %y = add(%g, %u); return %y"),
    );
    assert_right_at(
        sizes,
        1,
        "%x: f32[3, M], %u: f32[N]",
        &format!("{indices} %g = gather(%x, %i, axis = 1); %y = add(%g, %u); return %y"),
    );
    for reduce in ["", ", reduce = \"sum\"", ", reduce = \"max\""] {
        let body = format!("%s = neg(%x); %y = scatter(%s, %i, %u, axis = 0{reduce}); return %y");
        let program = program("%x: f32[3, N], %i: i64[6], %u: f32[6, N]", &body);
        let mut set = inputs(&program, &[("N", 70)]);
        set.insert("i", Tensor::new(&[6], vec![2i64, 0, -1, 2, 0, -3]).unwrap());
        assert_runs(&program, "native", &[set]);
    }
}

#[test]
fn an_index_out_of_range_names_its_operation() {
    for (axis, shape) in [(0, "[5, 20]"), (1, "[20, 5]")] {
        let program = program(
            &format!("%x: f32{shape}, %i: i64[N]"),
            &format!("%g = gather(%x, %i, axis = {axis}); %y = exp(%g); return %y"),
        );
        let (compiled, mut set) = (program.compile(&Options::default()).unwrap(), inputs(&program, &[("N", 3)]));
        for bad in [5, -6, i64::MAX] {
            set.insert("i", Tensor::new(&[3], vec![4, -5, bad]).unwrap());
            let message = compiled.run(&set).unwrap_err().to_string();
            assert!(
                message.contains(&format!("gather %g: index {bad} is out of range for a dim of size 5")),
                "{message}"
            );
        }
    }
}

#[test]
fn products_that_are_not_tiled() {
    assert_one_kernel("%x: i32[M, N], %w: i32[N, M]", "%p = matmul(%x, %w); %y = neg(%p); return %y");
    assert_one_kernel("%x: f32[M, N], %v: f32[N]", "%p = matmul(%x, %v); %y = tanh(%p); return %y");
    assert_one_kernel("%x: f32[M], %w: f32[M, N]", "%p = matmul(%x, %w); %y = tanh(%p); return %y");
}

#[test]
fn every_element_type() {
    for element in ["f64", "f16", "bf16", "i64", "i32", "i16", "i8", "u8"] {
        let body = "%a = mul(%x, %z); %b = less(%a, %x); %c = where(%b, %a, %z); %s = sum(%c, axes = [1]);
            %t = min(%a, axes = [1]); %any = max(%b, axes = [1]); return %c, %s, %t, %any";
        let program = program(&format!("%x: {element}[M, N], %z: {element}[N]"), body);
        assert_runs(&program, "native", &[inputs(&program, &[("M", 3), ("N", 77)])]);
    }
}

#[test]
fn casts_round_and_nan_spreads() {
    let body = "%h = cast(%x, to = f16); %b = cast(%h, to = f32); %d = sub(%x, %b); %l = log(%x); %q = div(%d, 0);
        %t = max(%l, axes = [1]); %m = maximum(%l, %q); return %d, %t, %m";
    assert_one_kernel("%x: f32[M, N]", body);
}

#[test]
fn independent_nests_in_one_launch() {
    let body = "%a = exp(%x); %b = sum(%z, axes = [0]); %c = sum(%v); %d = softmax(%w); return %a, %b, %c, %d";
    assert_one_kernel("%x: f32[M, N], %z: f32[N, 5], %v: f32[M], %w: f32[2, N]", body);
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let program =
        program("%x: f32[600, 700], %v: f32[300000]", "%c = sum(%x, axes = [0]); %t = sum(%v); return %c, %t");
    let set = inputs(&program, &[]);
    let [one, three] = [1, 3].map(|threads| {
        let mut options = Options::default();
        options.threads = Some(threads);
        program.compile(&options).unwrap().run(&set).unwrap()
    });
    assert!(one.iter().zip(three.iter()).all(|(a, b)| a.1.bytes() == b.1.bytes()));
}
