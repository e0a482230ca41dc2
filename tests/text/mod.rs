//! The text format: what reads back, and how faults are reported.

use irc::{ErrorKind, Program};

use crate::support::{parse, refusal};

/// The text as printed, which must read back the same.
fn printed(text: &str) -> String {
    let first = parse(text).to_string();
    assert_eq!(parse(&first).to_string(), first);
    first
}

fn with_body(body: &str) -> String {
    format!("mesh m = [dp = 2, tp = 2]\nfunc f(%x: f32[B, 4], %n: i32[4]) {{\n  {body}\n  return %y\n}}\n")
}

#[test]
fn dims_follow_pythons_precedence() {
    let program = parse("func f(%x: f32[7 // 2 * 2, 9 + -7 // 2, mod(-7, 4), 2*(S + 1) - S, max(1, 3)]) { return %x }");
    assert_eq!(program.type_of("x").unwrap().to_string(), "f32[6, 5, 1, S + 2, 3]");
}

#[test]
fn numbers_keep_their_values_and_types() {
    let text = printed(&with_body(
        "%a = maximum(%x, -inf)\n%b = add(%a, 1e-05)\n%c = mul(%b, B)\n%d = add(%n, -3)\n\
         %e = where(true, i64(-9223372036854775808), 1)\n%y = sub(%c, -0.0)",
    ));
    for line in ["maximum(%x, -inf)", "add(%a, 1e-5)", "mul(%b, B)", "add(%n, -3) : i32[4]", "sub(%c, -0.0)"] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
    assert!(text.contains("where(bool(1), i64(-9223372036854775808), i64(1)) : i64[]"), "{text}");
}

#[test]
fn odd_names_stay_text() {
    let text =
        printed(r#"func "my f"(%"a \"b\"\n<c> # é": f32[2]) { %"" = neg(%"a \"b\"\n<c> # é") return %"" as "x y" }"#);
    assert!(text.contains(r#"%"" = neg(%"a \"b\"\n<c> # é")"#) && text.contains(r#"as "x y""#), "{text}");
}

#[test]
fn files_as_editors_save_them_read_the_same() {
    let clean = with_body("# コメント\n  %y = relu(%x) # привет");
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("  ", "\t").trim_end());
    assert_eq!(printed(&saved), printed(&clean));
}

#[test]
fn an_unknown_dim_is_inferred_or_becomes_a_new_symbol() {
    let text =
        printed("mesh m = [dp = 2]\nfunc f(%x: f32[?, dim_0, ?]) { %y = neg(%x) : f32[?@dp, ?, ?] on m return %y }");
    assert!(text.contains("%y = neg(%x) : f32[dim__0@dp, dim_0, dim__1] on m"), "{text}");
}

#[test]
fn a_written_type_and_a_late_fact_constrain_the_whole_function() {
    assert!(printed(&with_body("%y = relu(%x) : f32[3, 4]")).contains("%x: f32[3, 4]"));
    assert!(printed(&with_body("%y = relu(%x)\nassume B == 5")).contains("%y = relu(%x) : f32[5, 4]"));
}

#[test]
fn inline_weights_read_back_exactly() {
    let text = printed(
        "func f(%w: f32[4] = [0.1, -inf, nan, 7.038531e-26], %k: i64[1] = [9007199254740993]) { return %w, %k }",
    );
    assert!(text.contains("[0.1, -inf, nan, 7.03853") && text.contains("[9007199254740993]"), "{text}");
}

#[test]
fn an_error_shows_its_line_and_column() {
    let error = Program::parse(&with_body("%y = add(%x, %z)")).unwrap_err();
    let place = error.place().unwrap();
    assert_eq!((error.kind(), place.line, place.column), (ErrorKind::Invalid, 3, 16));
    assert!(error.to_string().ends_with("3 |   %y = add(%x, %z)\n  |                ^"), "{error}");
}

#[test]
fn faults_are_named_at_their_line() {
    let cases = [
        ("%y = gleu(%x)", "did you mean `gelu`"),
        ("%y = sum(%x, axis = 1)", "did you mean `axes`"),
        ("%y = sum(%x, axes = [0], axes = [1])", "given twice"),
        ("%y = neg(x)", "did you mean `%x`"),
        ("%y = neg(%x) : f32[B, 5]", "gives f32[B, 4], not f32[B, 5]"),
        ("%y = neg(%x) : f16[B, 4]", "not f16[B, 4]"),
        ("%y = neg(%x) : f32[B@dp, 4]", "on MESH"),
        ("%y = neg(%x) : f32[B@dpp, 4] on m", "did you mean `dp`"),
        ("%y = neg(%x) : f32[B@dp, 4@dp] on m", "twice"),
        ("%y = neg(%x) : f32[B, 4] on world", "unknown mesh"),
        ("%y = neg(%x) : f32[B, 4] on m partial mean(dp)", "avg"),
        ("%y = add(%n, 0.5)", "not a value of i32"),
        ("%x = neg(%x)", "defined twice"),
        ("%y, %z = neg(%x)", "2 are named"),
        ("%y = reshape(%x, shape = [B / 2, 8])", "`//`"),
        ("%y = reshape(%x, shape = [B // 0, 8])", "divides by zero"),
        ("%y = reshape(%x, shape = [1 + 99999999999999999999])", "64 bits"),
        ("%y = einsum(%x, equation = \"ab)", "not closed"),
        ("assume B < 0", "cannot hold"),
    ];
    for (body, cause) in cases {
        let message = refusal(&with_body(body));
        assert!(message.contains(cause) && message.contains("<text>:3:"), "{body}: {message}");
    }
}

#[test]
fn every_prefix_of_a_program_is_refused_cleanly() {
    let text = with_body("assume B <= 8\n%y = dist.reshard(%x) : f32[B@(dp), {2, 2@tp}] on m # é");
    for (end, _) in text.trim_end().char_indices() {
        assert!(Program::parse(&text[..end]).unwrap_err().place().is_some(), "{}", &text[..end]);
    }
}
