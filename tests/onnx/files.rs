//! Weights, their names, and files that must be refused.

use irc::ElementType::Bool;
use irc::{Program, Tensor};

use super::{assert_gives, assert_says, floats, import, import_for, writer};
use crate::support::Scratch;

fn with_external(scratch: &Scratch, path: &str, offset: usize) -> irc::Result<Program> {
    let text = format!("input x f32[2]; external w f32[2] {path} {offset}; y = Add(x,w); output y");
    Program::open(scratch.write("model/model.onnx", writer::model(&text)))
}

#[test]
fn external_weights_are_read_at_any_offset_but_only_inside_the_folder() {
    let (scratch, data) = (Scratch::new(), [&[9][..], &1f32.to_le_bytes(), &2f32.to_le_bytes()].concat());
    scratch.write("model/data/w.bin", &data);
    let program = with_external(&scratch, "data/w.bin", 1).unwrap();
    assert_gives(&program, &[("x", floats(&[2], &[10.0, 20.0]))], &[2], &[11.0, 22.0]);
    assert_says(with_external(&scratch, "data/w.bin", 2), &["initializer `w`", "needs 8 bytes at offset 2"]);
    assert_says(with_external(&scratch, "data", 0), &["not a regular file"]);
    assert_says(with_external(&scratch, "absent.bin", 0), &["cannot read", "absent.bin"]);
    let outside = scratch.write("outside.bin", &data);
    std::os::unix::fs::symlink(&outside, scratch.path("model/link.bin")).unwrap();
    for path in ["../outside.bin", "data/../../outside.bin", &outside, "link.bin"] {
        assert_says(with_external(&scratch, path, 0), &[path, "leaves the model's folder"]);
    }
}

#[test]
fn transposed_weights_get_their_names_back() {
    let program = import(
        "input x f32[1,1]
         const val_1 f32[1,1] 2; folded val_1 ['block.up.weight']; a = MatMul(x,val_1)
         const val_2 f32[1,1] 2; folded val_2 ['block.up.weight']; b = MatMul(a,val_2)
         const onnx::MatMul_3 f32[1,1] 3; c = MatMul(b,onnx::MatMul_3) #/layers/layers.0/fc/MatMul
         const onnx::MatMul_4 f32[1,1] 5; const head.bias f32[1] 1; d = MatMul(c,onnx::MatMul_4); e = Add(head.bias,d)
         const val_5 f32[1,1] 7; folded val_5 ['a.weight','b.weight']; y = MatMul(e,val_5)
         output y",
    );
    let names: Vec<_> = program.weights().map(|(name, _)| name).collect();
    assert_eq!(names, ["block.up.weight.T", "layers.0.fc.weight.T", "head.weight.T", "head.bias", "val_5"]);
    assert_gives(&program, &[("x", floats(&[1, 1], &[1.0]))], &[1, 1], &[427.0]);
}

#[test]
fn an_initializer_is_the_default_of_an_input_with_its_name() {
    let text = "input x f32[1]; input w f32[1]; const w f32[1] 5; y = Add(x,w); output y";
    let inputs = [("x", floats(&[1], &[1.0])), ("w", floats(&[1], &[7.0]))];
    assert_gives(&import(text), &inputs[..1], &[1], &[6.0]);
    assert_gives(&import_for(text, &inputs).unwrap(), &inputs, &[1], &[8.0]);
}

#[test]
fn nodes_may_come_in_any_order() {
    let program = import(
        "input x f32[1]; input c bool[]; y = If(c) then_branch=@then else_branch=@else; b = Add(a,a); a = Neg(x); output y
         graph then; u = Mul(t,t); t = Add(b,x); output u
         graph else; v = Identity(a); output v",
    );
    let inputs = |c: bool| [("x", floats(&[1], &[3.0])), ("c", Tensor::from_bytes(Bool, &[], vec![c.into()]).unwrap())];
    assert_gives(&program, &inputs(true), &[1], &[9.0]);
    assert_gives(&program, &inputs(false), &[1], &[-3.0]);
}

#[test]
fn a_sparse_initializer_is_placed_by_positions_or_by_coordinates() {
    for indices in ["i64[2] 1 5", "i64[2,2] 0 1 1 2"] {
        let program = import(&format!("input x f32[]; sparse w f32[2,3] {indices} = 7 8; y = Add(x,w); output y"));
        assert_gives(&program, &[("x", floats(&[], &[1.0]))], &[2, 3], &[1.0, 8.0, 1.0, 1.0, 1.0, 9.0]);
    }
}

#[test]
fn all_that_is_unsupported_is_listed_at_once() {
    let text = "input x f32[1]; a = Mystery(x) #first; b = Mystery(a) #second; c = com.example.Fused(b)
                d = Relu(c) tint=1; y = local.f(d); output y
                function f; input p; q = Hidden(p); output q";
    let words =
        ["Mystery, in `first`, `second`", "com.example.Fused, in `c`", "Relu with the attribute `tint`", "Hidden"];
    assert_says(import_for(text, &[]), &words);
}

#[test]
fn faults_name_their_node_and_cause() {
    for (text, words) in [
        ("opset 99; y = Relu(x)", &["opset 99"][..]),
        ("y = Relu(z)", &["Relu `y`", "`z` is not defined"]),
        ("y = Relu(x); y = Relu(x)", &["defined twice"]),
        ("y = Add(x,t); t = Neg(u); u = Neg(y)", &["cycle", "Neg `u` reads `y`"]),
        ("sparse w f32[2,3] i64[1,2] 0 3 = 1; y = Add(x,w)", &["sparse initializer `w`", "index 3 is outside"]),
        ("sparse w f32[2,3] i64[1] 0 = 1 2; y = Add(x,w)", &["i64[1] cannot place 2 values"]),
        ("sparse w f32[1000000,1000000] i64[1] 0 = 1; y = Add(x,w)", &["4000000000000 bytes when dense"]),
        ("y = Add(x)", &["input 1 is missing"]),
        ("y = Relu(x,x)", &["at most 1 inputs"]),
        ("y,z = Relu(x)", &["output 1"]),
        ("y = Softmax(x) axis=2 #soft", &["Softmax `soft`", "axis 2 is out of range"]),
        ("y = Softmax(x) axis=0.5", &["`axis` must be of type Int"]),
        ("const w f32[3] 1 2; y = Add(x,w)", &["initializer `w`", "needs 12 bytes, but has 8"]),
        ("const w f32[4611686018427387904,4]; y = Add(x,w)", &["too many elements"]),
        ("const w bool[1] 2; y = Not(w)", &["neither 0 nor 1"]),
        ("input w string[1]; y = Relu(x)", &["input `w`", "string"]),
        ("const s i64[2] 4 2; y = Reshape(x,s)", &["Reshape `y`"]),
    ] {
        assert_says(import_for(&format!("input x f32[2,3]; {text}; output y"), &[]), words);
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_sound_program() {
    let whole = writer::model(
        "input x f32[B,2,4,4]; const w f32[2,1,1,1] 1 2; const s i64[2] 0 -1; const i i64[1] 1
         c = Conv(x,w) group=2 strides=[1,2] pads=[1,0,0,1]; p = MaxPool(c) kernel_shape=[2,2]; t = Transpose(p) perm=[0,2,3,1]
         r = Reshape(t,s); n = Shape(r); e = Gather(n,i); u = Slice(r,i,e,i); y,z = Split(u) axis=1 num_outputs=2; output y",
    );
    let (scratch, mut refused) = (Scratch::new(), 0);
    for position in 0..whole.len() {
        for byte in [0, 3, 0x7f, 0xff] {
            let mut damaged = whole.clone();
            damaged[position] = byte;
            match Program::open(scratch.write("damaged.onnx", damaged)) {
                Ok(program) => assert!(Program::parse(&program.to_string()).is_ok(), "{program}"),
                Err(error) => {
                    assert_ne!(error.kind(), irc::ErrorKind::Internal, "{byte} at {position}: {error}");
                    refused += 1;
                }
            }
        }
        assert!(Program::open(scratch.write("short.onnx", &whole[..position])).is_err());
    }
    assert!(refused > whole.len());
}
