//! Inputs as people have them.

use irc::{Arrays, ElementType, Tensor};

use crate::support::{Scratch, irc};

const AFFINE: &str = "func f(%x: f32[N], %i: i64[], %w: f32[2] = [10.0, 20.0]) {
  %picked = gather(%w, %i)
  %y = mul(%x, %picked)
  return %y
}";

fn tensor(element: ElementType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_f64(element, shape, values.iter().copied()).unwrap()
}

fn saved(scratch: &Scratch, more: &[(&str, Tensor)]) -> String {
    let usual = [("x", tensor(ElementType::F64, &[2], &[0.5, 0.1])), ("i", tensor(ElementType::I32, &[], &[1.0]))];
    usual.iter().chain(more).cloned().collect::<Arrays>().write_npz(scratch.path("in.npz")).unwrap();
    scratch.path("in.npz")
}

#[test]
fn other_widths_are_converted_unless_a_value_is_lost() {
    let scratch = Scratch::new();
    let program = scratch.write("f.ir", AFFINE);
    let run = |more: &[(&str, Tensor)]| irc(&["run", &program, "--inputs", &saved(&scratch, more)]);
    assert_eq!(run(&[]).output(), "y: f32[2] = [10.0, 2.0]\n");
    run(&[("x", tensor(ElementType::F64, &[1], &[1e300]))]).assert_failed(1, &["%x is f32", "1e300"]);
    run(&[("i", Tensor::new(&[], vec![u64::MAX]).unwrap())]).assert_failed(1, &["%i is i64", "18446744073709551615"]);
    run(&[("i", tensor(ElementType::F32, &[], &[1.0]))]).assert_failed(1, &["%i is i64, but its array is f32"]);
}

#[test]
fn an_array_replaces_its_weight_and_one_for_nothing_gets_a_warning() {
    let scratch = Scratch::new();
    let (program, built) = (scratch.write("f.ir", AFFINE), scratch.path("f.irc"));
    irc(&["build", &program, "-o", &built]).output();
    let weight = tensor(ElementType::F64, &[2], &[0.0, 40.0]);
    for file in [&program, &built] {
        let inputs = saved(&scratch, &[("w", weight.clone()), ("labels", weight.clone())]);
        let exit = irc(&["run", file, "--inputs", &inputs]);
        assert!(exit.stderr.contains("warning") && exit.stderr.contains("`labels`"), "{exit:?}");
        assert_eq!(exit.output(), "y: f32[2] = [20.0, 4.0]\n");
        let inputs = saved(&scratch, &[("w", tensor(ElementType::F32, &[1], &[0.0]))]);
        irc(&["run", file, "--inputs", &inputs]).assert_failed(1, &["%w is f32[2], but its array is f32[1]"]);
    }
}

#[test]
fn a_lone_array_needs_no_name() {
    let scratch = Scratch::new();
    let ramp = scratch.write("ramp.ir", "func f() { %y = iota(shape = [3], dtype = f64) return %y }");
    let negate = scratch.write("negate.ir", "func f(%x: f32[N]) { %y = neg(%x) return %y }");
    let lone = scratch.path("x.npy");
    irc(&["run", &ramp, "-o", &lone]).output();
    assert_eq!(irc(&["run", &negate, "--inputs", &lone]).output(), "y: f32[3] = [-0.0, -1.0, -2.0]\n");
    irc(&["run", &scratch.write("f.ir", AFFINE), "--inputs", &lone]).assert_failed(1, &["2 arguments"]);
}

#[test]
fn safetensors_go_in_and_out() {
    let scratch = Scratch::new();
    let file = |header: &str, data: &[u8]| [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat();
    let header = r#"{"__metadata__":{"format":"pt"},"x":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}"#;
    let (one_and_two, output) = ([0x80, 0x3f, 0, 0x40], scratch.path("out.safetensors"));
    let program = scratch.write("f.ir", "func f(%x: bf16[N]) { %y = neg(%x) return %y }");
    let run =
        |bytes: Vec<u8>| irc(&["run", &program, "--inputs", &scratch.write("in.safetensors", bytes), "-o", &output]);
    run(file(header, &one_and_two)).output();
    let header_out = r#"{"y":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}} "#;
    assert_eq!(std::fs::read(&output).unwrap(), file(header_out, &[0x80, 0xbf, 0, 0xc0]));
    run(file(header, &one_and_two[..3])).assert_failed(1, &["in.safetensors", "not a readable"]);
    run(file(&header.replace("BF16", "BOOL").replace("[2]", "[4]"), &one_and_two)).assert_failed(1, &["`x`", "bool"]);
}
