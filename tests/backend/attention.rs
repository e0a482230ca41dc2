use super::{assert_close, assert_kernels_agree, cpus, floats, on};
use crate::support::{inputs, parse};

const MASKED: &str = "
    func f(%q: f32[2, S, 12], %k: f32[2, T, 12], %v: f32[2, T, 20], %mask: f32[S, T]) {
      %scores = matmul(%q, %k, transpose_b = true)
      %scaled = mul(%scores, 0.3)
      %masked = add(%scaled, %mask)
      %weights = softmax(%masked)
      %y = matmul(%weights, %v)
      return %y
    }";

#[test]
fn any_numbers_of_queries_and_keys() {
    assert_kernels_agree(
        &parse(MASKED),
        &["S", "T"],
        &[&[1, 1], &[1, 33], &[2, 16], &[7, 5], &[45, 18], &[0, 3], &[3, 0]],
    );
}

#[test]
fn a_fully_masked_row_is_nan_as_written() {
    let program = parse(MASKED);
    let mut given = inputs(&program, &[("S", 2), ("T", 3)]);
    let never = f32::NEG_INFINITY;
    given.insert("mask", floats(&[2, 3], &[never, never, never, 0.0, never, 0.0]));
    let expected = program.interpret(&given).unwrap();
    assert!(expected.get("y").unwrap().to_f64()[0].is_nan());
    for cpu in cpus() {
        assert_close(&program.compile(&on(cpu)).unwrap().run(&given).unwrap(), &expected, cpu);
    }
}

#[test]
fn heads_share_keys_that_grow_by_a_cache() {
    let program = parse(
        "func f(%q: f32[S, 4, 8], %past: f32[2, P, 8], %new: f32[2, S, 8]) {
           %all = concat(%past, %new, axis = 1)
           %spaced = unsqueeze(%all, axes = [1])
           %repeated = broadcast(%spaced, shape = [2, 2, P + S, 8])
           %k = reshape(%repeated, shape = [4, P + S, 8])
           %heads = transpose(%q, perm = [1, 0, 2])
           %scores = matmul(%heads, %k, transpose_b = true)
           %weights = softmax(%scores)
           %mixed = matmul(%weights, %k)
           %y = transpose(%mixed, perm = [1, 0, 2])
           return %y, %all
         }",
    );
    assert_kernels_agree(&program, &["S", "P"], &[&[1, 0], &[1, 20], &[9, 4]]);
}

/// The bytes that one run's kernels are given, which would include the scores if they were stored.
#[test]
fn memory_is_linear_in_the_length() {
    let program = parse(&MASKED.replace("f32[S, T]", "f32[T]"));
    let executable = program.compile(&irc::Options::default()).unwrap();
    let bytes = |length| {
        let kernels = executable.profile(&inputs(&program, &[("S", length), ("T", length)]), 1).unwrap();
        kernels.iter().map(|kernel| kernel.bytes).sum::<u64>()
    };
    assert_eq!(bytes(5120), 10 * bytes(512));
}
