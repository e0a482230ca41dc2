//! Shapes that a model computes.

use super::{arrays, assert_gives, assert_says, counting, floats, import, import_for, ints};

#[track_caller]
fn assert_type(text: &str, ty: &str) {
    let program = import(&format!("{text}; output y"));
    assert_eq!(program.type_of("y").unwrap().to_string(), ty);
    assert!(!program.to_string().contains("extent("), "{program}");
}

#[test]
fn chains_of_shape_operators_fold_away() {
    let program = import(
        "input x f32[B,S,8]; const one i64[] 1; const axes i64[1] 0; const open i64[2] -1 4
         n = Shape(x); s = Gather(n,one); u = Unsqueeze(s,axes); target = Concat(u,open) axis=0
         y = Reshape(x,target); output y",
    );
    assert!(
        program.to_string().contains("{\n  %y = reshape(%x, shape = [S, 2*B, 4]) : f32[S, 2*B, 4]\n  return"),
        "{program}"
    );
}

#[test]
fn sizes_are_followed_through_every_kind_of_operator() {
    let filled = |steps: &str| format!("input x f32[H,W]; n = Shape(x); {steps}; y = ConstantOfShape(m)");
    assert_type(&filled("m = ReduceProd(n)"), "f32[H*W]");
    assert_type(&filled("h,w = Split(n) num_outputs=2; m = Concat(w,h) axis=0"), "f32[W, H]");
    assert_type(
        &filled(
            "const k i64[2] -1 3; c = Concat(n,k) axis=0; const o i64[] -1; e = Equal(c,o); a = Neg(o); m = Where(e,a,c)",
        ),
        "f32[H, W, 1, 3]",
    );
    assert_type(
        &filled("const k f32[2] 0.5 2; f = Cast(n) to=1; s = Mul(f,k); r = Floor(s); m = Cast(r) to=7"),
        "f32[H // 2, 2*W]",
    );
    assert_type(
        &filled("const k i64[] 1; const two i64[] 2; d = Add(n,k); m = Div(d,two)"),
        "f32[(H + 1) // 2, (W + 1) // 2]",
    );
    assert_type(&filled("i = Cast(n) to=6; s = Add(i,i); m = Cast(s) to=7"), "f32[2*H, 2*W]");
    assert_type(&filled("const i i64[1,1] 0; const k i64[1] 7; m = ScatterND(n,i,k)"), "f32[7, W]");
}

#[test]
fn a_quotient_that_is_no_size_rounds_towards_zero() {
    let program = import(
        "input x f32[N]; const k i64[] 4; const two i64[] 2; n = Size(x); d = Sub(n,k); y = Div(d,two); output y",
    );
    assert_gives(&program, &[("x", counting(&[1]))], &[], &[-1.0]);
    assert_gives(&program, &[("x", counting(&[7]))], &[], &[1.0]);
}

#[test]
fn a_table_cut_to_the_sequence_bounds_it() {
    let text = "input x f32[S]; const table f32[3] 1 2 3; const zero i64[1] 0; n = Shape(x); t = Slice(table,zero,n); y = Add(x,t)";
    assert_type(text, "f32[S]");
    assert_says(
        import(&format!("{text}; output y")).interpret(&arrays(&[("x", counting(&[4]))])),
        &["Add %y", "S <= 3"],
    );
}

#[test]
fn a_dividend_may_be_negative() {
    let half = "input x f32[S]; const eight i64[1] 8; const two i64[1] 2; const zero i64[1] 0
                n = Shape(x); d = Sub(n,eight); h = Div(d,two)";
    let crop = import(&format!("{half}; start = Max(h,zero); end = Add(start,two); y = Slice(x,start,end); output y"));
    assert_gives(&crop, &[("x", counting(&[5]))], &[2], &[0.0, 1.0]);
    assert_gives(&crop, &[("x", counting(&[13]))], &[2], &[2.0, 3.0]);
    let pad = import(&format!("{half}; m = Neg(h); pads = Concat(m,zero) axis=0; y = Pad(x,pads); output y"));
    assert_gives(&pad, &[("x", floats(&[3], &[1.0, 2.0, 3.0]))], &[5], &[0.0, 0.0, 1.0, 2.0, 3.0]);
}

#[test]
fn the_count_of_a_convolution_s_windows_is_short() {
    assert_type(
        "input x f32[1,1,S]; const w f32[1,1,3] 1 1 1; const one i64[1] 1; const two i64[1] 2; const three i64[1] 3
         c = Conv(x,w) strides=[2]; n = Shape(x) start=2; d = Sub(n,three); h = Div(d,two); count = Add(h,one)
         y = Reshape(c,count)",
        "f32[(S + 1) // 2 - 1]",
    );
}

#[test]
fn arithmetic_on_sizes_wraps_and_rounds_as_its_type_does() {
    for (steps, size, wanted) in [
        ("const k i64[] 2654435761; p = Mul(n,k); i = Cast(p) to=6; y = Cast(i) to=7", 50, -422_198_126),
        ("const k i64[] 60000; p = Mul(n,k); i = Cast(p) to=6; y = Cast(i) to=7", 40_000, -1_894_967_296),
        ("i = Cast(n) to=6; p = Mul(i,i); q = Mul(p,p); y = Cast(q) to=7", 300, -489_934_592),
        ("const k i64[] 8; d = Sub(n,k); u = Cast(d) to=12; y = Cast(u) to=7", 5, 4_294_967_293),
        ("const k i64[] 4001; p = Mul(n,k); f = Cast(p) to=1; i = Cast(f) to=7; y = Sub(i,p)", 5001, -1),
        ("const k i64[] 6364136223846793005; p = Mul(n,k); y = Div(p,k)", 3, 0),
    ] {
        let program = import(&format!("input x f32[S,0]; s = Shape(x) end=1; n = Squeeze(s); {steps}; output y"));
        let outputs = program.interpret(&arrays(&[("x", counting(&[size, 0]))])).unwrap();
        assert_eq!(outputs.get("y").unwrap().to_i64(), [wanted], "{steps}");
    }
}

#[test]
fn a_resampled_length_is_rounded_as_the_model_rounds_it() {
    let program = import(
        "input x f32[S,0]; const val_1 f32[] 441; const val_2 f32[] 160; n = Shape(x) end=1; f = Cast(n) to=1
         p = Mul(f,val_1); q = Div(p,val_2); m = Cast(q) to=7; zeros = ConstantOfShape(m); y = Size(zeros); output y",
    );
    let outputs = program.interpret(&arrays(&[("x", counting(&[38_199, 0]))])).unwrap();
    assert_eq!(outputs.get("y").unwrap().to_i64(), [105_286]);
}

#[test]
fn scales_may_be_ratios_of_sizes() {
    let ratio = "opset 9; input x f32[N,2]; const val_1 f32[2] 1 2; n = Shape(x); f = Cast(n) to=1
                 wanted = Mul(val_1,f); s = Div(wanted,f)";
    assert_type(&format!("{ratio}; y = Upsample(x,s)"), "f32[N, 4]");
    let program = import("input x f32[N]; n = Shape(x); f = Cast(n) to=1; y = Div(f,f); output y");
    assert_gives(&program, &[("x", counting(&[0]))], &[1], &[f64::NAN]);
}

#[test]
fn a_model_that_imports_only_at_fixed_sizes_takes_those_of_its_inputs() {
    let text = "input x f32[N]; n = Shape(x); f = Cast(n) to=1; s = Sqrt(f); k = Cast(s) to=7
                const two i64[1] 2; axes = Sub(k,two); y = Unsqueeze(x,axes); output y";
    assert_says(import_for(text, &[]), &["Unsqueeze `y`", "--dim"]);
    let four = [("x", counting(&[4]))];
    let program = import_for(text, &four).unwrap();
    assert_gives(&program, &four, &[1, 4], &[0.0, 1.0, 2.0, 3.0]);
    assert_says(program.interpret(&arrays(&[("x", counting(&[9]))])), &["%x"]);
}

#[test]
fn a_program_is_specialised_on_an_input_that_gives_axes() {
    let text = "input x f32[2,3]; input axes i64[1]; y = ReduceSum(x,axes) keepdims=0; output y";
    assert_says(import_for(text, &[]), &["ReduceSum `y`", "graph input `axes`", "--inputs"]);
    let inputs = |axis: i64| [("x", counting(&[2, 3])), ("axes", ints(&[1], &[axis]))];
    let program = import_for(text, &inputs(1)).unwrap();
    assert_gives(&program, &inputs(1), &[2], &[3.0, 12.0]);
    assert_says(program.interpret(&arrays(&inputs(0))), &["axes"]);
}

#[test]
fn sizes_from_data_become_symbols() {
    let slice = import("input x f32[5]; input a i64[1]; input b i64[1]; y = Slice(x,a,b); output y");
    let between = |a: i64, b: i64| [("x", counting(&[5])), ("a", ints(&[1], &[a])), ("b", ints(&[1], &[b]))];
    assert_gives(&slice, &between(-2, i64::MAX), &[2], &[3.0, 4.0]);
    assert_gives(&slice, &between(i64::MIN, -4), &[1], &[0.0]);

    let top = import("input x f32[4]; input k i64[1]; v,y = TopK(x,k); output y");
    let best = |k: i64| [("x", floats(&[4], &[1.0, 5.0, f32::NAN, 5.0])), ("k", ints(&[1], &[k]))];
    assert_gives(&top, &best(3), &[3], &[2.0, 1.0, 3.0]);
    assert_says(top.interpret(&arrays(&best(5))), &["TopK", "5 of 4"]);
    assert_says(top.interpret(&arrays(&best(-1))), &["TopK", "cannot be -1"]);

    let found = import("input x f32[2,N]; y = NonZero(x); output y");
    assert_gives(&found, &[("x", floats(&[2, 2], &[0.0, 3.0, 4.0, -0.0]))], &[2, 2], &[0.0, 1.0, 1.0, 0.0]);
    assert_gives(&found, &[("x", counting(&[2, 0]))], &[2, 0], &[]);
}

#[test]
fn a_rank_that_depends_on_a_size_is_fixed_and_checked() {
    let text = "input x f32[B,1,2]; y = Squeeze(x); output y";
    let batch = |size: usize| [("x", counting(&[size, 1, 2]))];
    assert_gives(&import(text), &batch(2), &[2, 2], &[0.0, 1.0, 2.0, 3.0]);
    assert_says(import(text).interpret(&arrays(&batch(1))), &["Squeeze %y", "B != 1"]);
    assert_gives(&import_for(text, &batch(1)).unwrap(), &batch(1), &[2], &[0.0, 1.0]);
}

#[test]
fn an_extreme_of_known_and_unknown_elements_is_not_known() {
    for (operator, x) in [("ReduceMax", 7.0), ("ReduceMin", -7.0)] {
        let text = format!("input x f32[1]; const k f32[1] 3; c = Concat(x,k) axis=0; y = {operator}(c); output y");
        assert_gives(&import(&text), &[("x", floats(&[1], &[x]))], &[1], &[x.into()]);
    }
}

#[test]
fn a_range_may_start_far_beyond_any_size() {
    let program = import(
        "input s i64[]; const n i64[] 3; const one i64[] 1; e = Add(s,n); r = Range(s,e,one); y = Sub(r,s); output y",
    );
    assert_gives(&program, &[("s", ints(&[], &[1_700_000_000_000]))], &[3], &[0.0, 1.0, 2.0]);
}
