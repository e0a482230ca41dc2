//! Bad input gets an error with its place, and input beyond a limit is refused.

use irc::{Error, ErrorKind, Program};

use super::parse;
use crate::support::{Scratch, irc};

#[track_caller]
fn refusal(text: &str) -> Error {
    Program::parse_stablehlo(text).expect_err("the text should be refused")
}

fn function(body: &str) -> String {
    format!("func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{\n{body}\nreturn %y : tensor<4xf32>\n}}\n")
}

#[test]
fn errors_name_the_cause_and_the_column() {
    let table = r#"%y = stablehlo.add %x, %z : tensor<4xf32> => 24 => %z is not defined
%y = stablehlo.add %x %x tensor<4xf32> => 26 => expected `:`, found `tensor`
%y = stablehlo.add %x : tensor<4xf32> => 6 => it takes 2 operands, not 1
%y = stablehlo.abs %x : tensor<5xf32> => 6 => a value of f32[4] is stated to be f32[5]
%y = stablehlo.abs %x : (tensor<4xf16>) -> tensor<4xf32> => 25 => %x is f32[4], not f16[4]
%x = stablehlo.abs %x : tensor<4xf32> => 1 => %x is defined twice
%y = stablehlo.slice %x [1:5] : (tensor<4xf32>) -> tensor<4xf32> => 6 => 1:5 does not lie in a dim of 4
%y = stablehlo.reverse %x, dims = [1] : tensor<4xf32> => 6 => 1 is out of range for 1 dims
%y = stablehlo.constant dense<[1.0, 2.0]> : tensor<4xf32> => 40 => expected `,`, since the elements make f32[4]
%y = stablehlo.constant dense<"0x00"> : tensor<4xf32> => 31 => 1 bytes do not make f32[4]
%y = stablehlo.constant dense_resource<__elided__> : tensor<4xf32> => 40 => without eliding constants
%y = call @other(%x) : (tensor<4xf32>) -> tensor<4xf32> => 6 => there is no `@other`
%y = call @main(%x) : (tensor<4xf32>) -> tensor<4xf32> => 6 => a function calls itself
%y = sdy.sharding_constraint %x <@m, [{}]> : tensor<4xf32> => 33 => there is no mesh `@m`"#;
    for line in table.lines() {
        let [body, column, words] = line.split(" => ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let error = refusal(&function(body));
        let place = error.place().unwrap_or_else(|| panic!("{error}"));
        assert!(
            error.message().contains(words) && (place.line, place.column) == (2, column.parse().unwrap()),
            "{error}"
        );
    }
}

#[test]
fn all_that_is_lacking_is_listed_at_once() {
    let error = refusal(&function(
        r#"%c = stablehlo.fft %x, type = RFFT, length = [4] : (tensor<4xf32>) -> tensor<3xcomplex<f32>>
           %d = stablehlo.fft %x, type = RFFT, length = [4] : (tensor<4xf32>) -> tensor<3xcomplex<f32>>
           %e = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf8E4M3FN>
           %f = stablehlo.custom_call @lapack_sgetrf_ffi(%x) : (tensor<4xf32>) -> tensor<4xf32>
           %g = stablehlo.partition_id : tensor<ui32>
           %y = "stablehlo.reverse"(%x) <{dims = array<i64: 0>}> : (tensor<4xf32>) -> tensor<4xf32>"#,
    ));
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let expected = "irc lacks:
  stablehlo.fft, in lines 2, 3
  the type f8E4M3FN, in line 4
  @lapack_sgetrf_ffi, in line 5
  stablehlo.partition_id outside sdy.manual_computation, in line 6
  stablehlo.reverse with the attribute `dims`, in line 7";
    assert_eq!(error.message(), expected);
}

#[test]
fn bytecode_is_told_how_to_become_text() {
    let scratch = Scratch::new();
    let file = scratch.write("model.mlir", b"ML\xefR\x0dStableHLO_v1.9.3\x00\x01");
    irc(&[&file]).assert_failed(1, &["bytecode", "stablehlo-translate --deserialize", "as_text()"]);
}

#[test]
fn a_text_that_is_cut_anywhere_is_refused() {
    let text = std::fs::read_to_string("tests/stablehlo/programs/manual_mlp.mlir").unwrap();
    for length in 0..text.trim_end().len() {
        assert_ne!(refusal(&text[..length]).kind(), ErrorKind::Internal);
    }
}

/// Functions that each call the next so many times.
fn chain(length: usize, calls: usize) -> String {
    let call =
        |at: usize, to: &str, from: &str| format!("%{to} = call @f{at}(%{from}) : (tensor<4xf32>) -> tensor<4xf32>\n");
    let body = |at: usize| if calls == 1 { call(at, "y", "x") } else { call(at, "h", "x") + &call(at, "y", "h") };
    let named = |at: usize, body: &str| function(body).replace("@main", &format!("private @f{at}"));
    let inner: String = (1..length).map(|at| named(at, &body(at + 1))).collect();
    function(&body(1)) + &inner + &named(length, "%y = stablehlo.negate %x : tensor<4xf32>")
}

#[test]
fn each_limit_holds_where_the_manual_says() {
    parse(&chain(64, 1));
    assert!(refusal(&chain(65, 1)).message().contains("more than 64 deep"));
    assert!(refusal(&chain(40, 2)).message().contains("over 4000000"));

    let nested = |depth: usize| {
        let list = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        function(&format!("%y = stablehlo.abs %x {{my.note = {list}}} : tensor<4xf32>"))
    };
    parse(&nested(127));
    assert!(refusal(&nested(128)).message().contains("more than 128 deep"));
    let regions = "\"stablehlo.case\"(%x) ({\n".repeat(100_000);
    assert!(refusal(&function(&regions)).message().contains("more than 128 deep"));

    let of_rank = |rank: usize| function("%y = stablehlo.abs %x : tensor<4xf32>").replace("4x", &"1x".repeat(rank));
    parse(&of_rank(32));
    assert!(refusal(&of_rank(33)).message().contains("the limit is 32"));
}
