//! Attention with fewer key heads than ranks.

use irc::{Format, Options, Pass, Program};

use super::{after, on_mesh, traffic};
use crate::support::{assert_right, differentiated, parse};

const GROUPED: &str = r#"%qg = reshape(%q, shape = [B, S, 2, 4, 3])
    %kh = reshape(%k, shape = [B, S, 2, 3])
    %dots = einsum(%qg, %kh, equation = "bskgd,btkd->bkgst")
    %p = softmax(%dots)
    %c = einsum(%p, %kh, equation = "bkgst,btkd->bskgd")"#;

/// Eight query heads share two key heads. Four ranks have two query heads each.
fn layer(end: &str) -> Program {
    let arguments = "%x: f32[B@dp, S, 24]!, %wq: f32[24, 24@tp]!, %wk: f32[24, 6], %wo: f32[24@tp, 24]!";
    let body = format!(
        "%q = matmul(%x, %wq) %k = matmul(%x, %wk) {GROUPED}
         %merged = reshape(%c, shape = [B, S, 24]) %y = matmul(%merged, %wo) : f32[B@dp, S, 24]! {end}"
    );
    on_mesh("dp = 2, tp = 4", arguments, &body)
}

fn at_one_size(program: &Program) -> Program {
    program.bind_dims(&[("B", 2), ("S", 16)]).unwrap()
}

#[test]
fn only_the_result_is_reduced_and_no_rank_is_idle() {
    let program = layer("return %y");
    assert_eq!(traffic(&at_one_size(&program)), ["all_reduce(tp) 2304"]);
    let completed = after(Pass::Completion, &program);
    assert_eq!(completed.type_of("p").unwrap().to_string(), "f32[B@dp, 2@tp_major, 4@tp_minor, S, S] on world_2x2");
    assert_eq!(completed.type_of("wo").unwrap(), program.type_of("wo").unwrap());
    assert_right(&program, &[("B", 3), ("S", 5)]);
}

#[test]
fn the_plan_survives_its_text_and_its_plan_file() {
    let program = at_one_size(&layer("return %y"));
    let frozen = program.with_plan(&program.emit(Format::Plan, &Options::default()).unwrap()).unwrap();
    for again in [parse(&after(Pass::Completion, &program).to_string()), frozen] {
        assert_eq!(traffic(&again), traffic(&program));
    }
}

#[test]
fn the_gradient_of_shared_keys_is_summed() {
    let program = differentiated(&layer("%s = sin(%y) %loss = sum(%s) return %loss"), &["w*", "x"]).unwrap();
    let moved = traffic(&at_one_size(&program));
    assert!(moved.iter().all(|each| each.starts_with("all_reduce")), "{moved:?}");
    assert_right(&program, &[("B", 3), ("S", 5)]);
}
