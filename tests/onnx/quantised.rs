//! Quantised files keep their parameters' names, can be split, and stay narrow. `conformance` has their values.

use irc::{ElementType, Options, Pass, Program};

use super::{assert_says, import, import_for};
use crate::support::assert_right;

fn codes(count: usize) -> String {
    (0..count).map(|at| format!("{} ", at * 37 % 101)).collect()
}

/// One layer of 32 inputs and 20 outputs, as each quantiser leaves it.
fn layers() -> [(Program, &'static str); 3] {
    let start = "input x f32[B,32]; output y; folded val_1 ['fc.weight']; const scale f32[] 0.01; const zero u8[] 3";
    let bytes = format!("{start}; const val_1_quantized u8[32,20] {}", codes(640));
    let dynamic = "q,s,z = DynamicQuantizeLinear(x); p = MatMulInteger(q,val_1_quantized,z,zero)
                   c = Cast(p) to=1; both = Mul(s,scale); y = Mul(c,both)";
    let paired = "w = DequantizeLinear(val_1_quantized,scale,zero); y = MatMul(x,w)";
    let blocks = format!(
        "{start}; const val_1_Q4 u8[20,2,8] {}; const scales f32[20,2] {}
         y = com.microsoft.MatMulNBits(x,val_1_Q4,scales) K=32 N=20 bits=4 block_size=16",
        codes(320),
        codes(40)
    );
    [
        (format!("{bytes}; {dynamic}"), "fc.weight.T"),
        (format!("{bytes}; {paired}"), "fc.weight.T"),
        (blocks, "fc.weight.T.codes"),
    ]
    .map(|(text, codes)| (import(&text), codes))
}

#[test]
fn the_plan_of_the_float_model_splits_the_codes() {
    for (layer, codes) in layers() {
        for layout in ["[\"_\", \"tp\"]", "[\"tp\", \"_\"]"] {
            let planned = layer.with_plan(&format!("[mesh]\ntp = 2\n[shard]\n\"fc.weight.T\" = {layout}\n")).unwrap();
            let completed = planned.run_passes(&[Pass::Completion], &Options::default()).unwrap();
            let ty = completed.type_of(codes).unwrap();
            assert!(ty.element == ElementType::U8 && ty.to_string().contains("@tp"), "{codes} is {ty}");
            assert_right(&planned, &[("B", 3)]);
        }
    }
}

#[test]
fn a_plan_may_use_the_file_s_own_name() {
    let [(layer, _), ..] = layers();
    assert_right(
        &layer.with_plan("[mesh]\ntp = 2\n[shard]\nval_1_quantized = [\"_\", \"tp\"]\n").unwrap(),
        &[("B", 3)],
    );
}

#[test]
fn no_kernel_writes_a_wide_copy_of_the_codes() {
    for (layer, _) in layers() {
        let fused = layer.run_passes(&[Pass::Fusion], &Options::default()).unwrap().to_string();
        let groups = fused.lines().filter(|line| line.contains("fusion.group"));
        let results: Vec<&str> = groups.filter_map(|line| line.split_once(") : ")?.1.split('{').next()).collect();
        assert!(!results.is_empty(), "{fused}");
        for types in results {
            assert!(!["32[32, 20]", "32[20, 32]", "32[20, 2, 16]"].iter().any(|wide| types.contains(wide)), "{fused}");
        }
    }
}

#[test]
fn dequantised_operands_are_multiplied_as_integers() {
    let program = import(&format!(
        "input x u8[B,32]; const scale f32[] 0.01; const zero u8[] 3; const w u8[32,20] {}
         a = DequantizeLinear(x,scale,zero); b = DequantizeLinear(w,scale,zero); y = MatMul(a,b); output y",
        codes(640)
    ));
    assert!(
        program.to_string().lines().any(|line| line.contains("matmul(") && line.ends_with("i32[B, 20]")),
        "{program}"
    );
}

#[test]
fn the_scales_of_blocks_have_the_rank_of_the_codes() {
    let text = "opset 21; input x u8[4]; input i i64[1]; const s f32[2,4] 1 2 3 4 5 6 7 8
                d = DequantizeLinear(x,s) axis=0 block_size=2; y = Gather(d,i); output y";
    assert_says(import_for(text, &[]), &["f32[2, 4] does not fit the blocks of u8[4]"]);
}
