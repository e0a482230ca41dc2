//! How many kernels programs take.

use std::fmt::Write;

use irc::{Options, Pass, Program};

use super::{fused, kernels, program};
use crate::support::{assert_right, inputs};

const STAGES: [&str; 8] =
    ["sink", "reduce-tree", "reduce-map", "epilogue", "anchor", "attention", "recompute", "horizontal"];

/// Layers of a post-norm encoder, with attention written out as exporters do.
fn encoder(layers: usize) -> Program {
    let (mut arguments, mut body) = ("%h0: f32[B, S, 32], %keep: bool[B, 1, 1, S]".to_owned(), String::new());
    for n in 0..layers {
        write!(arguments, ", %g{n}: f32[32], %up{n}: f32[32, 48], %down{n}: f32[48, 32], %wo{n}: f32[32, 32]").unwrap();
        for (part, perm) in [("q", "0, 2, 1, 3"), ("k", "0, 2, 3, 1"), ("v", "0, 2, 1, 3")] {
            write!(arguments, ", %w{part}{n}: f32[32, 32]").unwrap();
            write!(
                body,
                "%{part}p{n} = matmul(%h{n}, %w{part}{n}); %{part}b{n} = add(%{part}p{n}, %g{n});
                %{part}r{n} = reshape(%{part}b{n}, shape = [B, S, 2, 16]); %{part}{n} = transpose(%{part}r{n}, perm = [{perm}]);"
            )
            .unwrap();
        }
        write!(
            body,
            "%s{n} = matmul(%q{n}, %k{n}); %c{n} = mul(%s{n}, 0.02); %m{n} = where(%keep, %c{n}, -inf); %p{n} = softmax(%m{n});
            %nan{n} = not_equal(%p{n}, %p{n}); %safe{n} = where(%nan{n}, 0, %p{n}); %a{n} = matmul(%safe{n}, %v{n});
            %t{n} = transpose(%a{n}, perm = [0, 2, 1, 3]); %j{n} = reshape(%t{n}, shape = [B, S, 32]);
            %o{n} = matmul(%j{n}, %wo{n}); %r{n} = add(%o{n}, %h{n}); %l{n} = layer_norm(%r{n}, %g{n}, %g{n});
            %u{n} = matmul(%l{n}, %up{n}); %e{n} = gelu(%u{n}); %d{n} = matmul(%e{n}, %down{n}); %z{n} = add(%d{n}, %l{n});
            %h{} = layer_norm(%z{n}, %g{n}, %g{n});",
            n + 1
        )
        .unwrap();
    }
    program(&arguments, &format!("{body} return %h{layers}"))
}

#[test]
fn an_encoder_layer_takes_seven_kernels() {
    assert_eq!([1, 3].map(|layers| kernels(&encoder(layers))), [7, 21]);
    // With one key, some rows are fully masked.
    assert_right(&encoder(1), &[("B", 9), ("S", 1)]);
    assert_right(&encoder(1), &[("B", 2), ("S", 19)]);
}

#[test]
fn attention_stores_nothing_quadratic() {
    let body = "%i = iota(shape = [S, S], axis = 0, dtype = i32); %j = iota(shape = [S, S], axis = 1, dtype = i32);
        %seen = less_equal(%j, %i); %mask = where(%seen, 0, -inf);
        %s = matmul(%q, %k, transpose_b = true); %m = add(%s, %mask); %p = softmax(%m); %a = matmul(%p, %k);
        %t = matmul(%a, %k, transpose_b = true); %n = add(%t, %mask); %r = softmax(%n); %y = matmul(%r, %k); return %y";
    let program = program("%q: f32[4, S, 8], %k: f32[4, S, 8]", body);
    for program in [program.clone(), program.bind_dims(&[("S", 5120)]).unwrap()] {
        let text = fused(&program, &[]).to_string();
        let groups: Vec<&str> = text.lines().filter(|line| line.contains("fusion.group")).collect();
        assert!(groups.len() == 2 && groups.iter().all(|line| line.contains("\"attention\"")), "{text}");
    }
    assert_right(&program, &[("S", 37)]);
}

#[test]
fn each_stage_can_be_switched_off() {
    let program = encoder(1);
    let set = inputs(&program, &[("B", 2), ("S", 5)]);
    for disabled in STAGES.chunks(1).chain([&STAGES[..]]) {
        let mut options = Options::default();
        options.disabled_stages = disabled.iter().map(|&stage| stage.to_owned()).collect();
        let check = program.check(&[], &set, &options).unwrap();
        assert!(check.failure().is_none(), "without {disabled:?}: {:?}", check.failure());
        let text = program.run_passes(&[Pass::Fusion], &options).unwrap().to_string();
        assert!(disabled.iter().all(|stage| !text.contains(&format!("\"{stage} "))), "{text}");
    }
}

#[test]
fn a_chain_of_stencils_is_cut_before_it_grows() {
    let stencil = |n: usize| {
        format!("%r{n} = roll(%v{n}, shifts = [{}], axes = [0]); %v{} = add(%r{n}, %v{n});", 1 << (n % 7), n + 1)
    };
    let program = program("%v0: f32[N]", &format!("{} return %v24", (0..24).map(stencil).collect::<String>()));
    assert!((4..=12).contains(&kernels(&program)), "{}", kernels(&program));
    assert_right(&program, &[("N", 150)]);
}

#[test]
fn a_very_long_chain_is_cut_into_kernels_of_bounded_depth() {
    let step = |n: usize| format!("%v{} = {}(%v{n}, %v0);", n + 1, ["add", "maximum"][n % 2]);
    let program = program("%v0: f32[N]", &format!("{} return %v1000", (0..1000).map(step).collect::<String>()));
    assert!(kernels(&program) <= 16);
    assert_right(&program, &[("N", 20)]);
}

#[test]
fn views_take_no_kernel() {
    let body = "%a = reshape(%x, shape = [N, M]); %b = unsqueeze(%a, axes = [1]); %c = transpose(%b, perm = [1, 0, 2]); return %c";
    assert_eq!(kernels(&program("%x: f32[M, N]", body)), 0);
    assert_eq!(kernels(&program("%x: f32[6, 4]", &body.replace("N, M", "4, 6"))), 0);
    assert_eq!(kernels(&program("%x: f32[4, 4]", "%t = transpose(%x, perm = [1, 0]); return %t")), 1);
}

#[test]
fn work_on_weights_alone_takes_no_kernel() {
    let body = "%s = rsqrt(%w); %y = mul(%x, %s); return %y";
    let program = program("%x: f32[3], %w: f32[3] = [1.0, 4.0, 9.0]", body);
    assert_eq!(kernels(&program), 1);
    assert_right(&program, &[]);
}

#[test]
fn no_wide_copy_is_kept_for_the_backward_pass() {
    let layer = |n: usize| {
        format!(
            "%n{n} = layer_norm(%x{n}, %gain, %gain); %u{n} = matmul(%n{n}, %up); %a{n} = gelu(%u{n});
             %d{n} = matmul(%a{n}, %down); %x{} = add(%x{n}, %d{n});",
            n + 1
        )
    };
    let body = format!("{} %loss = sum(%x3); return %loss", (0..3).map(layer).collect::<String>());
    let arguments = "%x0: bf16[4096, 64], %gain: bf16[64], %up: bf16[64, 96], %down: bf16[96, 64]";
    let mut options = Options::default();
    options.wrt = ["gain", "up", "down"].map(String::from).into();
    let text = program(arguments, &body).run_passes(&[Pass::Grad, Pass::Fusion], &options).unwrap().to_string();
    let (forward, backward) = text.split_once("%loss = fusion.group").unwrap();
    let mut kernels = forward.lines().filter(|line| line.contains("fusion.group"));
    assert!(kernels.all(|line| !line.contains("f32[4096, 64]")) && backward.contains("%grad_gain"), "{text}");
}
