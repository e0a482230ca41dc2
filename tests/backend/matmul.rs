use half::f16;
use irc::{Arrays, Tensor};

use super::{assert_kernels_agree, cpus, on, with_weights};
use crate::support::parse;

const ROWS: &[&[usize]] = &[&[0], &[1], &[2], &[5], &[6], &[7], &[29]];

#[test]
fn every_size_may_be_symbolic() {
    let sizes: &[&[usize]] = &[
        &[1, 1, 1],
        &[7, 13, 5],
        &[12, 8, 32],
        &[1, 70, 49],
        &[0, 3, 3],
        &[3, 0, 3],
        &[3, 3, 0],
        &[400, 3, 17],
        &[70, 270, 3],
    ];
    for (a, b, flags) in [("M, K", "K, N", ""), ("K, M", "N, K", ", transpose_a = true, transpose_b = true")] {
        let text = format!("func f(%a: f32[{a}], %b: f32[{b}]) {{ %y = matmul(%a, %b{flags}) return %y }}");
        assert_kernels_agree(&parse(&text), &["M", "K", "N"], sizes);
    }
}

#[test]
fn a_packed_weight_meets_bias_activation_and_residual() {
    let program = with_weights(
        "func f(%x: f32[M, 21], %w: f32[21, 37], %wb: f32[37], %r: f32[M, 37]) {
           %h = matmul(%x, %w)
           %b = add(%h, %wb)
           %g = gelu(%b)
           %y = add(%g, %r)
           return %y, %b
         }",
    );
    assert_kernels_agree(&program, &["M"], ROWS);
}

#[test]
fn a_weight_may_stand_on_the_left_and_be_used_twice() {
    let program = with_weights(
        "func f(%x: f32[19, M], %w: f32[19, 19]) {
           %h = matmul(%w, %x)
           %t = tanh(%h)
           %y = matmul(%w, %t, transpose_a = true)
           return %y
         }",
    );
    assert_kernels_agree(&program, &["M"], ROWS);
}

#[test]
fn siblings_share_their_input_and_may_share_an_epilogue() {
    let program = with_weights(
        "func f(%x: f32[M, 10], %w1: f32[10, 20], %w2: f32[10, 20], %w3: f32[10, 7]) {
           %gate = matmul(%x, %w1)
           %up = matmul(%x, %w2)
           %open = silu(%gate)
           %y = mul(%open, %up)
           %z = matmul(%x, %w3)
           return %y, %z
         }",
    );
    assert_kernels_agree(&program, &["M"], ROWS);
}

#[test]
fn batches_broadcast_and_several_dims_are_summed() {
    let program = parse(
        r#"func f(%a: f32[B, 1, M, 5], %b: f32[3, 5, 9], %c: f32[9, 3, 11]) {
             %h = matmul(%a, %b)
             %y = einsum(%h, %c, equation = "bhmd,dhe->ebm")
             return %y
           }"#,
    );
    assert_kernels_agree(&program, &["B", "M"], &[&[1, 1], &[2, 7], &[3, 0]]);
}

#[test]
fn every_element_type_multiplies() {
    for element in ["f16", "bf16", "f64", "i32"] {
        let text = format!("func f(%a: {element}[M, 9], %b: {element}[9, 18]) {{ %y = matmul(%a, %b) return %y }}");
        assert_kernels_agree(&parse(&text), &["M"], &[&[1], &[8]]);
    }
}

#[test]
fn vectors_multiply_on_either_side() {
    let program = parse(
        "func f(%v: f32[K], %m: f32[K, K]) {
           %a = matmul(%v, %m)
           %b = matmul(%m, %v)
           %c = matmul(%a, %b)
           return %a, %b, %c
         }",
    );
    assert_kernels_agree(&program, &["K"], &[&[0], &[1], &[35]]);
}

#[test]
fn deep_products_are_summed_in_slabs() {
    let program = parse(
        r#"func f(%a: f32[M, 6147], %b: f32[6147, 20], %c: f32[M, 5, 1300], %d: f32[1300, 5, 20]) {
             %first = matmul(%a, %b)
             %part = slice(%c, axes = [2], starts = [0], ends = [1296])
             %cut = slice(%d, axes = [0], starts = [0], ends = [1296])
             %second = einsum(%part, %cut, equation = "mhk,khn->mn")
             %y = add(%first, %second)
             return %y
           }"#,
    );
    assert_kernels_agree(&program, &["M"], &[&[1], &[19]]);
}

/// Arguments with few rows and many panels.
#[test]
fn tasks_pack_their_own_panels() {
    let program = parse(
        "func f(%x: bf16[13, K], %a: bf16[K, 1601], %b: bf16[1601, K]) {
           %gate = matmul(%x, %a)
           %up = matmul(%x, %b, transpose_b = true)
           %y = maximum(%gate, %up)
           return %y
         }",
    );
    assert_kernels_agree(&program, &["K"], &[&[0], &[37]]);
}

/// The operands are too large for the interpreter, so they repeat, and so does the result.
#[test]
fn tasks_copy_their_own_rows_of_a_large_operand() {
    let (rows, depth) = (4099, 1031);
    for (shape, flag) in [([rows, depth], false), ([depth, rows], true)] {
        let text = format!(
            "func f(%a: f16{shape:?}, %b: f16[{depth}, 2]) {{
               %wide = cast(%a, to = f32) %other = cast(%b, to = f32)
               %y = matmul(%wide, %other, transpose_a = {flag}) return %y }}"
        );
        let left = |row: usize, step: usize| (row % 7 + step % 5) as f32;
        let a =
            (0..rows * depth).map(|at| if flag { left(at % rows, at / rows) } else { left(at / depth, at % depth) });
        let halves = |shape: &[usize], all: Vec<f32>| Tensor::new(shape, all.into_iter().map(f16::from_f32).collect());
        let b = halves(&[depth, 2], (0..2 * depth).map(|at| (at % 3) as f32).collect());
        let given = Arrays::from_iter([("a", halves(&shape, a.collect()).unwrap()), ("b", b.unwrap())]);
        let sum = |at: usize| (0..depth).map(|step| left(at / 2, step) * ((2 * step + at % 2) % 3) as f32).sum::<f32>();
        let period: Vec<f64> = (0..2 * 7).map(|at| sum(at).into()).collect();
        for cpu in cpus() {
            let y = parse(&text).compile(&on(cpu)).unwrap().run(&given).unwrap().get("y").unwrap().to_f64();
            assert_eq!(y.len(), 2 * rows);
            assert!(y.iter().zip(period.iter().cycle()).all(|(got, wanted)| got == wanted), "{flag} on {cpu}");
        }
    }
}

/// One strip of rows unpacks the weights in registers, and several share a copy. The deep product goes by slabs.
#[test]
fn four_bit_weights_meet_any_number_of_rows() {
    for (columns, blocks, zeros) in [(37, 3, ""), (300, 2, ", %z"), (33, 201, ", %z")] {
        let depth = 32 * blocks;
        let codes: Vec<String> = (0..columns * blocks * 16).map(|at| (at * 89 % 257 % 256).to_string()).collect();
        let program = with_weights(&format!(
            r#"func f(%x: f32[M, {depth}], %codes: u8[{columns}, {blocks}, 16] = [{}], %ws: f32[{columns}, {blocks}],
                      %wz: f32[{columns}, {blocks}]) {{
                 %z = add(%wz, 7)
                 %blocks = dequantize_nibbles(%codes, %ws{zeros})
                 %w = reshape(%blocks, shape = [{columns}, {depth}])
                 %y = matmul(%x, %w, transpose_b = true)
                 return %y
               }}"#,
            codes.join(", ")
        ));
        assert_kernels_agree(&program, &["M"], ROWS);
    }
}
