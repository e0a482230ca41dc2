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
        &filled("const k i64[] 1; const two i64[] 2; d = Sub(n,k); m = Div(d,two)"),
        "f32[(H + 1) // 2 - 1, (W + 1) // 2 - 1]",
    );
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
fn dim_names_are_expressions_only_of_other_dims() {
    let program = import("input a f32[P,S,P+S]; input b f32[batch-size,?,min,batch-size]; y = Relu(a); output y");
    let types: Vec<_> = program.arguments().map(|(_, ty)| ty.to_string()).collect();
    assert_eq!(types[0], "f32[P, S, P + S]");
    assert!(types[1].starts_with("f32[batch_size, b_1, ") && types[1].ends_with(", batch_size]"), "{}", types[1]);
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
