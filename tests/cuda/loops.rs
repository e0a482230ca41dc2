//! Maps, transposes, reductions and scans, at the sizes on either side of each change of schedule.

use irc::KernelProfile;

use super::{assembled, assert_runs, program, simulated};
use crate::support::inputs;

const MATRIX: &str = "%x: f32[N, H]";

fn profile(arguments: &str, body: &str, dims: &[(&str, usize)]) -> Vec<KernelProfile> {
    let program = program(arguments, body);
    program.compile(&simulated()).unwrap().profile(&inputs(&program, dims), 1).unwrap()
}

#[test]
fn maps_move_16_bytes_where_the_sizes_allow() {
    for element in ["f32", "bf16", "f64"] {
        let map =
            program(&format!("%x: {element}[N, H], %b: {element}[H]"), "%s = add(%x, %b); %y = relu(%s); return %y");
        let ptx = assert_runs(&map, &["N", "H"], &[&[3, 7], &[5, 264], &[1, 12], &[0, 8], &[4, 0]]);
        let wide = if element == "f64" { "v2.b64" } else { "v4.b32" };
        assert!(ptx.contains(&format!("ld.global.{wide}")) && ptx.contains(&format!("st.global.{wide}")), "{ptx}");
    }
}

#[test]
fn slices_and_pieces_need_not_be_aligned() {
    let body =
        "%a = slice(%x, starts = [1], ends = [H], axes = [1]); %b = slice(%x, starts = [0], ends = [1], axes = [1]);
        %c = concat(%a, %b, axis = 1); %y = mul(%c, %x); return %y";
    assert_runs(&program(MATRIX, body), &["N", "H"], &[&[3, 8], &[2, 5], &[2, 64]]);
}

#[test]
fn a_row_goes_to_a_thread_a_warp_a_block_or_many() {
    let body = "%y = softmax(%x); %top = argmax(%x, axis = 1); return %y, %top";
    let sizes: &[&[usize]] =
        &[&[300, 2], &[9, 12], &[9, 37], &[3, 300], &[2, 1028], &[2, 2049], &[2, 8195], &[1, 32772]];
    let ptx = assert_runs(&program(MATRIX, body), &["N", "H"], sizes);
    assert!(ptx.contains("shfl.sync") && ptx.contains("bar.sync"));
}

#[test]
fn a_short_row_is_read_once() {
    let body = "%s = add(%x, %r); %y = layer_norm(%s, %g, %g); return %s, %y";
    for element in ["f32", "bf16"] {
        let arguments =
            |length: &str| format!("%x: {element}[N, {length}], %r: {element}[N, {length}], %g: {element}[{length}]");
        assert_runs(
            &program(&arguments("H"), body),
            &["N", "H"],
            &[&[33, 8], &[9, 40], &[3, 776], &[1, 4096], &[1, 4104]],
        );
        assert_runs(&program(&arguments("776"), body), &["N"], &[&[5], &[0]]);
    }
    let kernels = profile("%x: f32[N, 1024]", "%y = softmax(%x); return %y", &[("N", 8)]);
    let accesses_of_a_pass = 8 * 1024 / (32 * 4);
    assert_eq!(kernels[0].accesses, 2 * accesses_of_a_pass);
}

#[test]
fn columns_are_reduced_by_neighbouring_threads() {
    let body = "%y = log_softmax(%x, axis = 0); %low = argmin(%x, axis = 0); return %y, %low";
    assert_runs(&program(MATRIX, body), &["N", "H"], &[&[3, 5], &[70, 36], &[1100, 4], &[1100, 3]]);
}

#[test]
fn sums_of_nothing_and_of_everything() {
    let body =
        "%rows = sum(%x, axes = [1]); %columns = sum(%x, axes = [0]); %all = sum(%x); return %rows, %columns, %all";
    assert_runs(&program(MATRIX, body), &["N", "H"], &[&[0, 4], &[4, 0], &[1, 1], &[37, 20], &[19, 301]]);
}

#[test]
fn the_gradient_of_a_norm_reduces_along_and_across_rows() {
    let norm = program(
        "%x: f32[N, H], %g: f32[H], %b: f32[H], %t: f32[N, H]",
        "%n = layer_norm(%x, %g, %b); %m = mul(%n, %t); %loss = sum(%m); return %loss",
    );
    let mut options = simulated();
    options.wrt = ["x", "g", "b"].map(String::from).into();
    let sizes: &[&[usize]] = &[&[21, 40], &[9, 131], &[11, 1024], &[3, 2052]];
    assert_runs(&norm.run_passes(&[irc::Pass::Grad], &options).unwrap(), &["N", "H"], sizes);
}

#[test]
fn transposes_go_through_shared_memory() {
    let body = "%t = transpose(%x, perm = [0, 2, 1]); %y = add(%t, %z); %e = neg(%y); %u = transpose(%e, perm = [0, 2, 1]); return %y, %u";
    let arguments = "%x: f32[2, N, H], %z: f32[2, H, N]";
    assert!(
        assert_runs(&program(arguments, body), &["N", "H"], &[&[35, 19], &[36, 72], &[1, 1]]).contains("st.shared")
    );
    let kernels = profile(arguments, body, &[("N", 64), ("H", 96)]);
    assert!(matches!(&kernels[..], [it] if it.accesses > 0 && it.coalesced_accesses == it.accesses), "{kernels:?}");
    assert_eq!(kernels[0].moved_bytes, 4 * 2 * 64 * 96 * 4);
}

#[test]
fn a_strided_read_counts_as_not_coalesced() {
    let kernels =
        profile("%x: f32[N, 16]", "%y = slice(%x, starts = [0], ends = [1], axes = [1]); return %y", &[("N", 64)]);
    assert_eq!((kernels[0].accesses, kernels[0].coalesced_accesses, kernels[0].moved_bytes), (4, 2, 64 * 32 + 64 * 4));
}

#[test]
fn a_horizontal_group_is_one_launch() {
    let (arguments, body) = ("%x: f32[N, H], %v: f16[M]", "%y = exp(%x); %w = neg(%v); return %y, %w");
    let ptx = assert_runs(&program(arguments, body), &["N", "H", "M"], &[&[4, 300, 9], &[3, 3, 16], &[0, 1, 5]]);
    assert_eq!(ptx.matches(".entry").count(), 1);
    let kernels = profile(arguments, body, &[("N", 2), ("H", 2), ("M", 3)]);
    assert!(matches!(&kernels[..], [only] if only.name == "kernel0"), "{kernels:?}");
}

#[test]
fn scans() {
    let body = "%along = cumsum(%x, axis = 1); %down = cumsum(%x, axis = 0); %whole = cumsum(%n, axis = 1); return %along, %down, %whole";
    assert_runs(
        &program("%x: f32[N, H], %n: i8[N, H]", body),
        &["N", "H"],
        &[&[40, 2], &[5, 7], &[3, 75], &[2, 700], &[2, 0]],
    );
}

#[test]
fn both_families_assemble() {
    let mut options = simulated();
    options.target_gpu = Some("sm_90".into());
    let ptx = assembled(&program("%q: bf16[B, S, 64]", "%y = attention(%q, %q, %q); return %y"), &options);
    assert!(ptx.contains(".target sm_90") && ptx.contains("mma.sync"));
}

#[test]
fn rows_may_differ_in_length_from_rank_to_rank() {
    let text = "mesh world = [x = 2, y = 2, z = 2]
        func f(%x: f32[33@x, (S // 2)@z] on world, %g: f32[max(S // 2 - 1, 0)]) {
          %part = slice(%x, axes = [0, 1], starts = [-100, 0], ends = [S, -1], steps = [2, 1])
          %y = mul(%part, %g)
          %top = argmax(%y, axis = 1) : i64[((min(S, 33) + 1) // 2)@z] on world partial max(y)
          return %top
        }";
    assembled(&crate::support::parse(text), &simulated());
}
