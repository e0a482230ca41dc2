//! What operators compute. In each model, `x` holds 0, 1, 2, ... and its dims after the first two are symbolic, unless they are 1.

use super::{arrays, assert_gives, assert_says, counting, import};

#[track_caller]
fn check(input: &[usize], nodes: &str, shape: &[usize], values: &[f64]) {
    let is_open = |axis: usize| axis >= 2 && input[axis] > 1;
    let dim = |axis: usize| if is_open(axis) { format!("D{axis}") } else { input[axis].to_string() };
    let dims: Vec<String> = (0..input.len()).map(dim).collect();
    let program = import(&format!("input x f32[{}]; {nodes}; output y", dims.join(",")));
    assert_gives(&program, &[("x", counting(input))], shape, values);
}

#[test]
fn each_opset_keeps_its_own_meaning() {
    check(&[1, 2, 2], "opset 11; y = Softmax(x)", &[1, 2, 2], &[0.0320586, 0.0871443, 0.236883, 0.643914]);
    check(&[1, 2, 2], "opset 13; y = Softmax(x) axis=1", &[1, 2, 2], &[0.119203, 0.119203, 0.880797, 0.880797]);
    check(&[2, 2], "opset 11; y = ReduceSum(x) axes=[0]", &[1, 2], &[2.0, 4.0]);
    check(&[4], "opset 9; y = Slice(x) starts=[1] ends=[-1]", &[2], &[1.0, 2.0]);
    check(&[4], "opset 9; y = Clip(x) min=0.5 max=2.5", &[4], &[0.5, 1.0, 2.0, 2.5]);
    check(&[2], "opset 9; y = Pad(x) pads=[1,0] value=7.0", &[3], &[7.0, 0.0, 1.0]);
    check(
        &[1, 1, 1, 2],
        r#"opset 10; const s f32[4] 1 1 1 2; y = Resize(x,s) mode="linear""#,
        &[1, 1, 1, 4],
        &[0.0, 0.5, 1.0, 1.0],
    );
    check(
        &[1, 4, 1],
        "opset 18; const s f32[2] 1 10; y = GroupNormalization(x,s,s) num_groups=2 epsilon=0.75",
        &[1, 4, 1],
        &[0.5, 1.5, 5.0, 15.0],
    );
}

#[test]
fn layouts() {
    check(
        &[5],
        "const a i64[1] -9; const b i64[1] -99; const z i64[1] 0; const s i64[1] -1; y = Slice(x,a,b,z,s)",
        &[1],
        &[0.0],
    );
    check(
        &[5],
        "const a i64[1] -1; const b i64[1] -9223372036854775808; const z i64[1] 0; const s i64[1] -2; y = Slice(x,a,b,z,s)",
        &[3],
        &[4.0, 2.0, 0.0],
    );
    check(&[4], r#"const p i64[2] 2 -1; y = Pad(x,p) mode="reflect""#, &[5], &[2.0, 1.0, 0.0, 1.0, 2.0]);
    check(&[3], r#"opset 19; const p i64[2] 2 1; y = Pad(x,p) mode="wrap""#, &[6], &[1.0, 2.0, 0.0, 1.0, 2.0, 0.0]);
    check(&[5], "a,b,y = Split(x) num_outputs=3", &[1], &[4.0]);
    check(&[2, 1], "const s i64[3] 1 1 2; y = Expand(x,s)", &[1, 2, 2], &[0.0, 0.0, 1.0, 1.0]);
    check(&[1, 8, 1, 1], "y = DepthToSpace(x) blocksize=2", &[1, 2, 2, 2], &[0.0, 2.0, 4.0, 6.0, 1.0, 3.0, 5.0, 7.0]);
    check(&[2, 3], "const k i64[] 1; y = Trilu(x,k) upper=0", &[2, 3], &[0.0, 1.0, 0.0, 3.0, 4.0, 5.0]);
    check(&[1], "const a i64[] 2; const b i64[] -1; const s i64[] -1; y = Range(a,b,s)", &[3], &[2.0, 1.0, 0.0]);
    check(&[1], "const a i64[] 2; const b i64[] 3; const s i64[] -2; y = Range(a,b,s)", &[0], &[]);
}

#[test]
fn indexing() {
    check(&[2, 3], "const i i64[2,2] 1 -1 -2 1; y = GatherND(x,i)", &[2], &[5.0, 1.0]);
    check(&[2, 3], "const i i64[2,1] 2 0; y = GatherND(x,i) batch_dims=1", &[2], &[2.0, 3.0]);
    check(
        &[2, 2],
        r#"const i i64[2,2] 1 -1 1 1; const u f32[2] 10 20; y = ScatterND(x,i,u) reduction="add""#,
        &[2, 2],
        &[0.0, 1.0, 2.0, 33.0],
    );
    check(
        &[1],
        r#"opset 29; const d i64[2] -2 1; const i i64[2] 0 0; const u i64[2] -3 -3; y = ScatterElements(d,i,u) reduction="mean""#,
        &[2],
        &[-3.0, 1.0],
    );
    check(
        &[1],
        "const i i64[2] -1 5; const n i64[] 3; const v f32[2] 2 7; y = OneHot(i,n,v)",
        &[2, 3],
        &[2.0, 2.0, 7.0, 2.0, 2.0, 2.0],
    );
    check(&[1], "const v f32[5] 3 1 3 2 1; u,f,y = Unique(v) sorted=0", &[5], &[0.0, 1.0, 0.0, 2.0, 1.0]);
    check(&[3], "const a i64[] 0; y = CumSum(x,a) exclusive=1 reverse=1", &[3], &[3.0, 2.0, 0.0]);
    check(&[1], "const v f32[3] 5 5 1; y = ArgMax(v) select_last_index=1", &[1], &[1.0]);
}

/// The lengths are ONNX Runtime's. The distance is not rounded to f32 either.
#[test]
fn a_float_range_is_counted_in_f64() {
    for (start, limit, step, count) in
        [(0.0, 1.0, 0.01, 101), (0.0, 1.0, 0.1, 10), (0.3, 1.0, 0.7, 1), (1.0, 0.0, -0.01, 101)]
    {
        let range = format!("const a f32[] {start}; const b f32[] {limit}; const s f32[] {step}; r = Range(a,b,s)");
        check(&[1], &format!("{range}; y = Size(r)"), &[], &[f64::from(count)]);
    }
    let up_to_size =
        "const a f32[] 0; const s f32[] 0.04; n = Size(x); b = Cast(n) to=1; r = Range(a,b,s); y = Size(r)";
    check(&[1, 1, 2], up_to_size, &[], &[51.0]);
}

#[test]
fn a_step_of_any_length_takes_one_element() {
    let bounds = "const a i64[1] 1; const z i64[1] 2; const far i64[1] 9223372036854775807";
    check(&[1, 1, 5], &format!("{bounds}; y = Slice(x,a,far,z,far)"), &[1, 1, 1], &[1.0]);
    check(&[1, 1, 5], &format!("{bounds}; back = Neg(far); y = Slice(x,a,back,z,back)"), &[1, 1, 1], &[1.0]);
}

#[test]
fn indices_may_be_shorter_than_what_they_scatter_into() {
    let writes = "const i i64[1,1,2] 1 0; const u f32[1,1,2] 70 90";
    let kept = [6.0, 7.0, 8.0, 9.0, 10.0, 11.0];
    check(
        &[2, 2, 3],
        &format!("{writes}; y = ScatterElements(x,i,u) axis=1"),
        &[2, 2, 3],
        &[[0.0, 90.0, 2.0, 70.0, 4.0, 5.0], kept].concat(),
    );
    check(
        &[1, 2, 2],
        &format!(r#"{writes}; y = ScatterElements(x,i,u) axis=1 reduction="add""#),
        &[1, 2, 2],
        &[0.0, 91.0, 72.0, 3.0],
    );
}

#[test]
fn a_real_signal_needs_no_last_dim() {
    let nodes = "const step i64[] 2; const length i64[] 2; z = STFT(x,step,,length); y = Round(z)";
    check(&[1, 4], nodes, &[1, 2, 2, 2], &[1.0, 0.0, -1.0, 0.0, 5.0, 0.0, -1.0, 0.0]);
}

#[test]
fn windows() {
    check(
        &[1, 1, 4],
        r#"const w f32[1,1,2] 1 10; y = Conv(x,w) auto_pad="SAME_LOWER""#,
        &[1, 1, 4],
        &[0.0, 10.0, 21.0, 32.0],
    );
    check(
        &[1, 2, 2],
        "const w f32[2,1,3] 1 2 3 4 5 6; y = ConvTranspose(x,w) group=2 strides=[2] pads=[1,0] output_padding=[1]",
        &[1, 2, 5],
        &[0.0, 1.0, 2.0, 3.0, 0.0, 10.0, 24.0, 15.0, 18.0, 0.0],
    );
    check(
        &[1, 1, 3],
        "const w f32[1,1,2] 1 10; y = ConvTranspose(x,w) strides=[2] dilations=[3]",
        &[1, 1, 8],
        &[0.0, 0.0, 1.0, 0.0, 2.0, 10.0, 0.0, 20.0],
    );
    check(
        &[1, 1, 6],
        "y = AveragePool(x) kernel_shape=[3] strides=[2] pads=[1,1] ceil_mode=1 count_include_pad=1",
        &[1, 1, 4],
        &[0.333333, 2.0, 4.0, 2.5],
    );
    check(&[1, 1, 4], "y = AveragePool(x) kernel_shape=[3] pads=[1,1]", &[1, 1, 4], &[0.5, 1.0, 2.0, 2.5]);
    check(
        &[1, 1, 5],
        "y = MaxPool(x) kernel_shape=[2] strides=[2] pads=[1,1] ceil_mode=1",
        &[1, 1, 3],
        &[0.0, 2.0, 4.0],
    );
    check(&[1, 2, 2, 3], "m,y = MaxPool(x) kernel_shape=[2,2] storage_order=1", &[1, 2, 1, 2], &[3.0, 5.0, 9.0, 11.0]);
}

#[test]
fn resizing() {
    check(&[2], "const s f32[1] 2; y = Resize(x,,s)", &[4], &[0.0, 0.0, 1.0, 1.0]);
    check(&[5], r#"const s i64[1] 3; y = Resize(x,,,s) nearest_mode="ceil""#, &[3], &[1.0, 2.0, 4.0]);
    check(
        &[1, 4],
        r#"const s f32[2] 1 0.6; y = Resize(x,,s) mode="linear" coordinate_transformation_mode="align_corners""#,
        &[1, 2],
        &[0.0, 3.0],
    );
    check(
        &[1, 3],
        r#"const s i64[2] 1 4; y = Resize(x,,,s) mode="cubic""#,
        &[1, 4],
        &[-0.0717773, 0.529785, 1.47021, 2.07178],
    );
    // At the last output, the weights inside the image sum to almost nothing. The value is NumPy's, in `f64`.
    check(
        &[1, 2],
        r#"const s i64[2] 1 10000; const last i64[1] 9999;
           r = Resize(x,,,s) mode="cubic" coordinate_transformation_mode="asymmetric" exclude_outside=1;
           y = Gather(r,last) axis=1"#,
        &[1, 1],
        &[1.0002],
    );
    // An image whose shape stays is copied, as in ONNX Runtime.
    check(&[1, 3], r#"const s f32[2] 1 1.2; y = Resize(x,,s) mode="linear""#, &[1, 3], &[0.0, 1.0, 2.0]);
    check(&[1, 6], r#"const s i64[2] 1 2; y = Resize(x,,,s) mode="linear" antialias=1"#, &[1, 2], &[1.11111, 3.88889]);
    check(&[1, 1, 2, 2], "const g f32[1,1,2,2] 0.25 0 1 1; y = GridSample(x,g)", &[1, 1, 1, 2], &[1.75, 0.75]);
    // Ties beyond the image are rounded before they are mirrored, as in ONNX's reference.
    check(
        &[1, 1, 4, 1],
        r#"const g f32[1,1,3,2] 0 -1.5 0 1.5 0 2; y = GridSample(x,g) mode="nearest" padding_mode="reflection""#,
        &[1, 1, 1, 3],
        &[1.0, 3.0, 1.0],
    );
}

#[test]
fn norms_and_losses() {
    check(&[2, 2], "const s f32[2,1] 1 10; y = LayerNormalization(x,s) epsilon=0.75", &[2, 2], &[-0.5, 0.5, -5.0, 5.0]);
    check(
        &[1, 2, 2],
        "const s f32[2] 1 10; y = InstanceNormalization(x,s,s) epsilon=0.75",
        &[1, 2, 2],
        &[0.5, 1.5, 5.0, 15.0],
    );
    check(
        &[1, 2, 1],
        "const s f32[2] 1 4; y = BatchNormalization(x,s,s,s,s) epsilon=3.0",
        &[1, 2, 1],
        &[0.5, -0.535574],
    );
    check(
        &[3, 2],
        "const l i64[3] 1 -1 0; const w f32[2] 1 3; y = SoftmaxCrossEntropyLoss(x,l,w) ignore_index=-1",
        &[],
        &[0.563262],
    );
    check(
        &[1],
        "const v f32[3] 0 -18 -18; k = Mul(x,v); s = Add(k,v); y = LogSoftmax(s)",
        &[3],
        &[-3.046e-08, -18.0, -18.0],
    );
}

#[test]
fn scalar_functions_at_their_extremes() {
    check(&[1], "const v f32[3] 1e-20 -2 1e30; k = Add(v,x); y = Asinh(k)", &[3], &[1e-20, -1.44364, 69.7707]);
    check(&[1], "const v f32[3] 1e-20 -2 89; k = Add(v,x); y = Sinh(k)", &[3], &[1e-20, -3.62686, 2.24481e38]);
    check(&[1], "const v f32[3] 1e-20 -0.5 1; k = Add(v,x); y = Atanh(k)", &[3], &[1e-20, -0.549306, f64::INFINITY]);
    check(&[1], "const v f32[3] 0 1 1e30; k = Add(v,x); y = Acosh(k)", &[3], &[f64::NAN, 0.0, 69.7707]);
    check(
        &[1],
        "const v f32[3] -50 0 200; k = Add(v,x); y = Softplus(k)",
        &[3],
        &[1.92875e-22, std::f64::consts::LN_2, 200.0],
    );
    check(&[1], "const a i64[3] -7 7 6; const b i64[3] 3 -3 -3; y = Mod(a,b)", &[3], &[2.0, -2.0, 0.0]);
}

#[test]
fn attention_and_recurrence() {
    check(
        &[1, 2, 2, 1],
        "opset 23; const k f32[1,1,2,1] 1 2; y = Attention(x,k,k) is_causal=1",
        &[1, 2, 2, 1],
        &[1.0, 1.73106, 1.0, 1.95257],
    );
    check(&[1, 1, 2, 1], "opset 23; const m bool[2,2] 0 0 0 1; y = Attention(x,x,x,m)", &[1, 1, 2, 1], &[0.0, 1.0]);
    check(
        &[1, 1, 1, 4],
        "opset 23; const c f32[1,1,2] 1 0; const s f32[1,1,2] 0 1; y = RotaryEmbedding(x,c,s) interleaved=1",
        &[1, 1, 1, 4],
        &[0.0, 1.0, -3.0, 2.0],
    );
    check(
        &[2, 1, 1],
        r#"const w f32[1,4,1] 0.5 1 -1 2; y = LSTM(x,w,w) hidden_size=1 direction="reverse""#,
        &[2, 1, 1, 1],
        &[0.321351, 0.39265],
    );
    check(
        &[3, 1, 1],
        "const w f32[1,3,1] 0.5 1 -1; const b f32[1,6] 0 0 0 0 0 1; a,y = GRU(x,w,w,b) hidden_size=1 linear_before_reset=1",
        &[1, 1, 1],
        &[-0.205815],
    );
}

#[test]
fn other_families() {
    check(&[3], "const s f32[] 0.4; y = QuantizeLinear(x,s)", &[3], &[0.0, 2.0, 5.0]);
    check(&[1, 3, 1], "y = DFT(x) onesided=1", &[1, 2, 2], &[3.0, 0.0, -1.5, 0.866025]);
    for boxes in ["0 0 2 2 0 0 2 3 5 5 6 6", "2 0 0 2 2 3 0 0 5 6 6 5"] {
        let rest = "const s f32[1,1,3] 1 3 2; const n i64[1] 9; const t f32[1] 0.5; y = NonMaxSuppression(b,s,n,t)";
        check(&[1], &format!("const b f32[1,3,4] {boxes}; {rest}"), &[2, 3], &[0.0, 0.0, 1.0, 0.0, 0.0, 2.0]);
    }
    check(
        &[1, 1, 3, 3],
        "const r f32[1,4] 0 0 3 2; const i i64[1] 0; y = RoiAlign(x,r,i) output_width=2",
        &[1, 1, 1, 2],
        &[1.8125, 3.1875],
    );
}

#[test]
fn each_member_of_a_tuple_must_be_in_range() {
    let program = import("input x f32[2,3]; const i i64[1,2] 0 3; y = GatherND(x,i); output y");
    assert_says(program.interpret(&arrays(&[("x", counting(&[2, 3]))])), &["GatherND %y", "index 3 is out of range"]);
}
