//! Gathers, scatters and sorting.

use irc::{Arrays, Format, Program, Tensor};

use super::{assembled, assert_runs, program, simulated};
use crate::support::{assert_close, inputs};

/// Random inputs, but for indices that repeat and count from either end of a dim of size `V`.
fn with_indices(program: &Program, [v, n, h]: [usize; 3]) -> Arrays {
    let mut inputs = inputs(program, &[("V", v), ("N", n), ("H", h)]);
    let indices = (0..n).map(|at| (at * at % (2 * v)) as i64 - v as i64).collect();
    inputs.insert("i", Tensor::new(&[n], indices).unwrap());
    inputs
}

#[test]
fn gathers_and_scatters_with_indices_that_repeat() {
    let scatters = r#"%g = gather(%x, %i); %last = scatter(%x, %i, %u); %sum = scatter(%x, %i, %u, reduce = "sum");
        %most = scatter(%x, %i, %u, reduce = "max"); return %g, %last, %sum, %most"#;
    for element in ["f32", "f16"] {
        let program = program(&format!("%x: {element}[V, H], %i: i64[N], %u: {element}[N, H]"), scatters);
        let executable = program.compile(&simulated()).unwrap();
        for sizes in [[5, 7, 8], [23, 50, 3], [200, 520, 1], [3, 0, 2]] {
            let inputs = with_indices(&program, sizes);
            assert_close(
                &executable.run(&inputs).unwrap(),
                &program.interpret(&inputs).unwrap(),
                &format!("at {sizes:?}"),
            );
        }
        assembled(&program, &simulated());
    }
}

#[test]
fn an_index_out_of_range_is_an_error_that_names_its_operation() {
    let body = "%g = gather(%x, %i); %e = exp(%g); %y = scatter(%z, %j, %e); return %y";
    let program = program("%x: f32[V, H], %z: f32[3, H], %i: i64[N], %j: i64[N]", body);
    let (executable, mut inputs) = (program.compile(&simulated()).unwrap(), with_indices(&program, [5, 2, 4]));
    let pair = |index: i64| Tensor::new(&[2], vec![0, index]).unwrap();
    for (i, j, operation, index, size) in [(7, 0, "gather", 7, 5), (4, -4, "scatter", -4, 3)] {
        inputs.insert("i", pair(i));
        inputs.insert("j", pair(j));
        let message = executable.run(&inputs).unwrap_err().to_string();
        let expected = format!("index {index} is out of range for a dim of size {size}");
        assert!(message.contains(operation) && message.contains(&expected), "{message}");
    }
    inputs.insert("j", pair(-3));
    assert_close(&executable.run(&inputs).unwrap(), &program.interpret(&inputs).unwrap(), "after the errors");
}

#[test]
fn top_k_and_sorting_stay_on_the_device() {
    let body = "%top = argsort(%x, descending = true, count = 3); %all = argsort(%n, axis = 0); return %top, %all";
    let sort = program("%x: f32[N, H], %n: i8[H, N]", body);
    assert_runs(&sort, &["N", "H"], &[&[5, 3], &[3, 40], &[2, 65], &[1, 600]]);

    let mut inputs = inputs(&sort, &[("N", 1), ("H", 6)]);
    inputs.insert("x", Tensor::new(&[1, 6], vec![-0.0, f32::NAN, 0.0, -1.0, -f32::NAN, f32::NEG_INFINITY]).unwrap());
    let executable = sort.compile(&simulated()).unwrap();
    assert_eq!(executable.run(&inputs).unwrap().get("top").unwrap().to_i64(), [1, 4, 0]);
    assert!(executable.profile(&inputs, 1).unwrap().iter().all(|step| step.name.starts_with("kernel")));

    let too_few = crate::support::inputs(&program("%x: f32[1, 2], %n: i8[2, 1]", "return %x"), &[]);
    assert!(executable.run(&too_few).is_err_and(|error| error.message().contains("cannot take 3 of 2 elements")));
}

#[test]
fn a_sort_numbers_its_rows_in_32_bits_only_where_they_are_few() {
    let narrow_divisions = |rows: &str| {
        let sort = program(&format!("%x: i8[{rows}, 2, 3]"), "%y = argsort(%x, axis = 1); return %y");
        let text = sort.emit(Format::Mlir, &simulated()).unwrap();
        text.lines().filter(|line| line.contains("arith.divui") && line.contains("i32")).count()
    };
    assert!(narrow_divisions("N") < narrow_divisions("5"));
}
