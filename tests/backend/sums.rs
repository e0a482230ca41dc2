//! Long sums, whose exact values are known by counting.

use irc::{Arrays, Format, Tensor};

use super::{assert_kernels_agree, cpus, on, with_weights};
use crate::support::parse;

/// Runs a program with every element of each argument set to one value, with symbolic and with bound sizes.
/// Gives the last element of `%y` in each run.
fn last_elements(text: &str, dims: &[(&str, usize)], values: &[f64]) -> Vec<f64> {
    let symbolic = parse(text);
    let bound = symbolic.bind_dims(dims).unwrap();
    let mut inputs = Arrays::default();
    for ((name, ty), &value) in bound.arguments().zip(values) {
        let shape: Vec<usize> = ty.shape.iter().map(|dim| dim.as_constant().unwrap() as usize).collect();
        let elements = std::iter::repeat_n(value, shape.iter().product());
        inputs.insert(name, Tensor::from_f64(ty.element, &shape, elements).unwrap());
    }
    let mut found = Vec::new();
    for cpu in cpus() {
        for program in [&symbolic, &bound] {
            let results = program.compile(&on(cpu)).unwrap().run(&inputs).unwrap();
            found.extend(results.get("y").unwrap().to_f64().last());
        }
    }
    found
}

#[test]
fn a_sixteen_bit_scatter_rounds_once() {
    for element in ["f16", "bf16"] {
        let text = format!(
            r#"func f(%table: {element}[3, 19], %rows: i64[N], %updates: {element}[N, 19]) {{
                 %y = scatter(%table, %rows, %updates, axis = 0, reduce = "sum")
                 return %y
               }}"#
        );
        for sum in last_elements(&text, &[("N", 4064)], &[32.0, 2.0, 1.0]) {
            assert_eq!(sum, 4096.0, "in {element}");
        }
    }
}

#[test]
fn no_product_within_an_einsum_is_rounded() {
    let text = r#"func f(%a: f16[N], %b: f16[N]) { %y = einsum(%a, %a, %b, equation = "i,i,i->") return %y }"#;
    for sum in last_elements(text, &[("N", 2)], &[512.0, 1.0 / 1024.0]) {
        assert_eq!(sum, 512.0);
    }
}

/// One running sum of this many equal terms is wrong in its third or fourth digit.
#[test]
fn deep_sums_stay_exact() {
    const STEPS: usize = 300_000;
    let term = f64::from(0.1f32);
    let deep = [
        ("N, 3", "matmul(%x, %x, transpose_a = true)", term * term),
        ("2, 3, 2, N", r#"einsum(%x, %x, equation = "nchw,ndhw->cd")"#, 4.0 * term * term),
        ("9, N", "sum(%x, axes = [1])", term),
        ("N, 5", "sum(%x, axes = [0])", term),
        ("2, N, 4", "sum(%x, axes = [1])", term),
        ("N", "cumsum(%x, axis = 0)", term),
    ];
    for (dims, call, step) in deep {
        let text = format!("func f(%x: f32[{dims}]) {{ %y = {call} return %y }}");
        for sum in last_elements(&text, &[("N", STEPS)], &[term]) {
            let error = (sum / (STEPS as f64 * step) - 1.0).abs();
            assert!(error < 2e-5, "{call} of [{dims}] is off by {error}");
        }
    }
}

#[test]
fn blocks_cover_every_run_of_the_depth() {
    let program = parse(
        r#"func f(%a: f32[B, 3, K], %b: f32[B, 2, K]) {
             %y = einsum(%a, %b, equation = "bmk,bnk->mn")
             %z = sum(%a, axes = [0, 2])
             return %y, %z
           }"#,
    );
    assert_kernels_agree(
        &program,
        &["B", "K"],
        &[&[0, 2000], &[2000, 0], &[1, 1025], &[2, 2051], &[7, 300], &[1100, 1]],
    );
}

#[test]
fn widened_operands_take_no_kernel_and_no_memory() {
    let program = with_weights(
        "func f(%x: f16[M, 21], %w: f16[21, 37]) {
           %a = cast(%x, to = f32)
           %b = cast(%w, to = f32)
           %y = matmul(%a, %b)
           return %y
         }",
    );
    assert_kernels_agree(&program, &["M"], &[&[1], &[7]]);
    let text = program.emit(Format::Mlir, &on("portable")).unwrap();
    let setup = text.lines().find(|line| line.contains("func.func @setup")).unwrap();
    assert!(setup.contains("xf16>") && !setup.contains("f32"), "{setup}");
}
