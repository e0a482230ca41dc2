//! Faults that are planted in kernels, and what stands in for cuBLASLt.

use irc_dialects::dist::Alone;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, text};
use irc_passes::lower::launch::LibraryProduct;
use irc_passes::{Context, Pass, Progress};

use super::blas::{by_loops, by_system};
use crate::code::{Code, Settings};
use crate::cuda::product::Product;
use crate::{CodeOptions, Processor};

/// Runs an operation on an array of ones, once `plant` has changed the LLVM IR of its kernels.
fn run(operation: &str, shape: [usize; 2], plant: impl Fn(&str) -> String) -> Result<Vec<f32>> {
    let mut function = text::parse(&format!("func f(%x: f32{shape:?}) {{\n%y = {operation}\nreturn %y\n}}"), "test")?;
    let mut progress = Progress::evident_in(&function);
    for pass in progress.schedule(&[Pass::Fusion]) {
        function = progress.run(pass, &function, &mut Context::default())?;
    }
    let options = CodeOptions { device: Processor::CudaSimulator, guard_pages: true, ..CodeOptions::default() };
    let settings = Settings::to_run(&function, &options)?;
    let (program, Code::Cuda(mut code)) = settings.generate(&function)? else { unreachable!() };
    code.modules.iter_mut().for_each(|module| module.llvm = plant(&module.llvm));
    let instance = settings.link((program, Code::Cuda(code)))?.load(0, Vec::new(), &Bindings::default())?;
    let ones = Tensor::new(&shape, vec![1f32; shape[0] * shape[1]])?;
    instance.run(&Bindings::default(), &mut [Some(ones)], &Alone)?[0].to_vec()
}

/// Replaces one of the occurrences of some words, counted from 0.
fn replacing(words: &'static str, number: usize, by: &'static str) -> impl Fn(&str) -> String {
    move |llvm| {
        let (at, _) = llvm.match_indices(words).nth(number).unwrap_or_else(|| panic!("no `{words}` in {llvm}"));
        [&llvm[..at], by, &llvm[at + words.len()..]].concat()
    }
}

#[track_caller]
fn assert_caught(outcome: Result<Vec<f32>>, words: &str) {
    let message = outcome.expect_err("the fault should be caught").to_string();
    assert!(message.contains(words), "{message}");
}

const BARRIER: &str = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)";

#[test]
fn each_missing_barrier_is_caught() {
    assert_eq!(run("softmax(%x)", [1, 4096], str::to_owned).unwrap(), [1.0 / 4096.0; 4096]);
    assert_caught(run("softmax(%x)", [1, 4096], replacing(BARRIER, 0, "")), "a barrier is missing");
    assert_caught(run("softmax(%x)", [1, 4096], replacing(BARRIER, 1, "")), "with no barrier between them");
}

#[test]
fn a_read_past_the_end_is_caught() {
    assert_eq!(run("sum(%x, axes = [1])", [1, 37], str::to_owned).unwrap(), [37.0]);
    let one_more = |llvm: &str| llvm.replace(", 37\n", ", 38\n");
    assert_caught(
        run("sum(%x, axes = [1])", [1, 37], one_more),
        "reads 4 bytes at 148 in a buffer of 148: that is out of bounds",
    );
}

#[test]
fn a_misaligned_vector_is_caught() {
    assert_caught(
        run("neg(%x)", [1, 8], |llvm| llvm.replace("getelementptr float", "getelementptr i16")),
        "misaligned",
    );
}

#[test]
fn blocks_that_write_the_same_place_are_caught() {
    let all_first = |llvm: &str| llvm.replace("call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()", "add i32 0, 0");
    assert_caught(run("neg(%x)", [1, 301], all_first), "races with another block");
}

#[test]
fn the_loops_keep_the_conventions_of_a_real_blas() {
    let numbers = |step: usize| Vec::from_iter((0..100).map(|at| (at * step % 11) as f64));
    for transposes in [[false, false], [true, false], [false, true], [true, true]] {
        let kind = LibraryProduct {
            element: ElementType::F64,
            transposes,
            has_bias: false,
            activation: None,
            allows_tf32: false,
        };
        let product = Product::new(kind, &[0, 0, 0, 3, 4, 5, 1, 0, 7, 0, 0, 6, 0, 0, 4, 0]);
        let (a, b) = (numbers(3), numbers(7));
        assert_eq!(by_system(&product, &a, &b).expect("the tests need libblas.so.3"), by_loops(&product, &a, &b));
    }
}
