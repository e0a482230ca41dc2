use irc::{Arrays, ErrorKind, Options, Tensor};

use super::{assert_close, assert_kernels_agree, cpus, floats, on, with_weights};
use crate::support::{inputs, irc_with, parse};

const LAYERS: &str = "
    func f(%x: f32[M, 24], %w1: f32[24, 24], %w2: f32[24, 24]) {
      %a = matmul(%x, %w1)
      %b = tanh(%a)
      %scaled = exp(%w2)
      %c = matmul(%b, %scaled)
      %y = tanh(%c)
      return %y
    }";

#[test]
fn equal_layers_share_a_kernel_and_weights_are_prepared_at_load() {
    let program = with_weights(LAYERS);
    let kernels = program.compile(&Options::default()).unwrap().profile(&inputs(&program, &[("M", 5)]), 3).unwrap();
    let [kernel] = &kernels[..] else { panic!("{kernels:?}") };
    assert_eq!((kernel.launches, kernel.flops), (6, 6 * 2 * 5 * 24 * 24));
    assert_eq!(kernel.operations, ["matmul", "tanh"]);
}

#[test]
fn threads_share_an_executable_and_results_outlive_it() {
    let program = with_weights(LAYERS);
    let executable = program.compile(&Options::default()).unwrap();
    let run = |rows| {
        let inputs = inputs(&program, &[("M", rows)]);
        let outputs: Vec<Arrays> = (0..20).map(|_| executable.run(&inputs).unwrap()).collect();
        (inputs, outputs)
    };
    let runs = std::thread::scope(|scope| {
        [1, 60, 200].map(|rows| scope.spawn(move || run(rows))).map(|it| it.join().unwrap())
    });
    drop(executable);
    for (inputs, outputs) in runs {
        let expected = program.interpret(&inputs).unwrap();
        outputs.iter().for_each(|got| assert_close(got, &expected, "from several threads"));
    }
}

#[test]
fn a_view_shares_its_operands_bytes() {
    let program = parse("func f(%x: f32[N, 2]) { %y = reshape(%x, shape = [2 * N]) return %y }");
    let x = floats(&[1, 2], &[1.0, 2.0]);
    let outputs = program.compile(&Options::default()).unwrap().run(&Arrays::from_iter([("x", x.clone())])).unwrap();
    assert_eq!(outputs.get("y").unwrap().bytes().as_ptr(), x.bytes().as_ptr());
}

#[test]
fn regions_run_kernels_on_outer_values_and_weights() {
    let program = with_weights(
        "func f(%x: f32[M, 8], %w: f32[8, 8]) {
           %zero = full(shape = [], value = 0, dtype = i64)
           %go = less(%zero, 3)
           %turns, %y = cf.while(%go, %zero, %x) { |%turn: i64[], %h: f32[M, 8]|
             %next = add(%turn, 1)
             %first = equal(%turn, 0)
             %made = cf.if(%first) {
               %sum = add(%h, %x)
               yield %sum
             } {
               %product = matmul(%h, %w)
               yield %product
             }
             %again = less(%next, 3)
             yield %again, %next, %made
           }
           return %turns, %y
         }",
    );
    assert_kernels_agree(&program, &["M"], &[&[1], &[7]]);
}

#[test]
fn a_bad_index_names_its_own_operation_and_spoils_no_later_run() {
    let program = parse(
        "func f(%t: f32[4, 3], %i: i64[2], %j: i64[2]) {
           %first = gather(%t, %i)
           %second = gather(%t, %j)
           return %first, %second
         }",
    );
    let executable = program.compile(&Options::default()).unwrap();
    let run = |last: i64| {
        let indices = |last| Tensor::new(&[2], vec![0i64, last]).unwrap();
        executable.run(&Arrays::from_iter([
            ("t", floats(&[4, 3], &[1.0; 12])),
            ("i", indices(1)),
            ("j", indices(last)),
        ]))
    };
    let error = run(17).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Run && ["%second", "17"].iter().all(|word| error.message().contains(word)),
        "{error}"
    );
    assert!(error.to_string().contains("--> <text>:3:"), "{error}");
    assert_eq!(run(3).unwrap().get("second").unwrap().to_f64(), [1.0; 6]);
}

#[test]
fn a_masked_load_keeps_its_mask_where_it_feeds_a_masked_sum() {
    let program = parse("func f(%x: f32[2, 1, 1], %rows: f32[2, 1, N]) { %y = matmul(%x, %rows) return %y }");
    assert_kernels_agree(&program, &["N"], &[&[3], &[67]]);
}

#[test]
fn large_results_are_streamed_whether_or_not_their_rows_are_aligned() {
    let program = parse("func f(%x: f32[N, 1], %b: f32[H]) { %y = add(%x, %b) return %y }");
    let executable = program.compile(&on(cpus().last().unwrap())).unwrap();
    for (rows, columns) in [(2048, 1024), (2048, 1029)] {
        let counting = |count: usize, step: usize| (0..count).map(|at| (at * step) as f32).collect::<Vec<_>>();
        let (x, b) = (floats(&[rows, 1], &counting(rows, columns)), floats(&[columns], &counting(columns, 1)));
        let outputs = executable.run(&Arrays::from_iter([("x", x), ("b", b)])).unwrap();
        assert!(outputs.get("y").unwrap().bytes() == floats(&[rows, columns], &counting(rows * columns, 1)).bytes());
    }
}

#[test]
fn runs_at_changing_sizes_reuse_the_same_memory() {
    let program = with_weights(LAYERS);
    let executable = program.compile(&Options::default()).unwrap();
    let address = |run: usize| {
        let rows = 1 + run * 37 % 100;
        let outputs = executable.run(&Arrays::from_iter([("x", floats(&[rows, 24], &vec![0.5; rows * 24]))])).unwrap();
        outputs.get("y").unwrap().bytes().as_ptr().addr()
    };
    let addresses: Vec<usize> = (0..1000).map(address).collect();
    let largest_activation = 100 * 24 * size_of::<f32>();
    assert!(addresses.iter().max().unwrap() - addresses.iter().min().unwrap() <= 2 * largest_activation);
}

#[test]
fn too_large_a_result_is_an_error() {
    let program = parse("func f(%x: f32[N]) { %y = broadcast(%x, shape = [N, N, N, N, N]) return %y }");
    let error = program.compile(&Options::default()).unwrap().run(&inputs(&program, &[("N", 2000)])).unwrap_err();
    assert!(error.kind() == ErrorKind::Run && error.message().contains("cannot allocate"), "{error}");
}

#[test]
fn the_driver_lists_kernels_with_their_operations() {
    let table = irc_with(LAYERS, &["bench", "-", "--dim", "M=4", "--runs", "2", "--profile"]).output();
    assert!(table.contains("GFLOP/s") && table.contains("matmul tanh"), "{table}");
}

#[test]
fn a_result_goes_over_an_operand_only_where_nothing_reads_that_later() {
    // With guard pages each operand is a copy that the kernel may write over.
    let bodies = [
        "%y = add(%x, %z) %w = sub(%x, %z) return %y, %w",
        "%t = transpose(%x, perm = [1, 0]) %y = add(%x, %t) return %y",
        "%r = roll(%x, shifts = [1], axes = [1]) %y = add(%x, %r) return %y",
        "%y = add(%x, 1.0) %w = softmax(%x, axis = 1) return %y, %w",
        "%y = neg(%x) %w = sum(%x, axes = [0]) %v = roll(%x, shifts = [3], axes = [0]) return %y, %w, %v",
        "%p = matmul(%x, %z) %y = add(%p, %x) %w = mul(%p, %z) return %y, %w",
        "%p = matmul(%z, %z) %y = add(%p, %x) %w = mul(%p, %x) return %y, %w",
    ];
    for body in bodies {
        let program = parse(&format!("func f(%x: f32[N, N], %z: f32[N, N]) {{ {body} }}"));
        assert_kernels_agree(&program, &["N"], &[&[5], &[70]]);
    }
}

#[test]
fn memory_that_a_view_or_a_loop_shares_is_not_written_over() {
    let program = parse(
        "func f(%x: f32[4, 6]) {
           %c = cumsum(%x, axis = 1)
           %view = reshape(%c, shape = [24])
           %d = cumsum(%c, axis = 0)
           %e = add(%c, %d)
           %go = full(shape = [], value = 1, dtype = bool)
           %y = cf.while(%go, %e) { |%carried: f32[4, 6]|
             %half = mul(%carried, 0.5)
             %top = max(%half)
             %again = greater(%top, 1.0)
             yield %again, %half
           }
           return %view, %y, %e
         }",
    );
    let inputs = inputs(&program, &[]);
    let outputs = program.compile(&Options::default()).unwrap().run(&inputs).unwrap();
    assert_close(&outputs, &program.interpret(&inputs).unwrap(), "without guard pages");
}

#[test]
fn a_weight_is_not_written_over_at_load() {
    let program = with_weights("func f(%w1: f32[4], %w2: f32[4]) { %a = neg(%w1) %b = add(%w1, %w2) return %a, %b }");
    assert_kernels_agree(&program, &[], &[&[]]);
}
