//! What safe code can and cannot get past the verifier of descriptions.

use irc::extend::{
    BinaryOp, Combine, Description, Evaluation, Expr, FactorKind, Index, OpDef, OpView, Outside, Reducer, UnaryOp,
    register,
};
use irc::{Arrays, Dim, ElementType, EngineKind, Options, Result, Tensor};

use crate::support::{assert_right, parse, refusal};

/// `x[2:2 + length]`, with the fault that the attribute `fault` names.
static MIDDLE: OpDef = OpDef::primitive("middle", 1, &["length", "fault"], describe, evaluate);

fn describe(op: &OpView<'_>) -> Result<Description> {
    let window = |step: i64, offset: i64, outside| Index::window(&[(0, step.into())], offset.into(), outside);
    let mut nest = Description::over(ElementType::F32, &[op.attrs.dim("length", None)?]);
    nest.operands.push([window(1, 2, Outside::Never)].into_iter().collect());
    match &*op.attrs.text("fault", Some(""))? {
        "backwards" => nest.operands[0][0] = window(-1, 2, Outside::Never),
        "absent" => nest.operands[0][0] = window(1, 2, Outside::Absent),
        "short" => nest.operands[0][0] = Index::factor(0),
        "factor" => nest.operands[0][0] = Index::factor(1),
        "data" => nest.operands[0][0] = Index::Data(0),
        "rank" => nest.operands[0].push(Index::unit()),
        "operand" => nest.body = Expr::Operand(1),
        "mixed" => nest.body = Expr::binary(BinaryOp::Add, Expr::Operand(0), Expr::Position(0)),
        "domain" => nest.body = Expr::Unary(UnaryOp::Not, Expr::Operand(0).into()),
        "element" => nest.ty.element = ElementType::F64,
        "larger" => nest.ty.shape[0] = Dim::constant(9),
        "race" => _ = nest.factor(2.into(), FactorKind::Parallel),
        "unfolded" => _ = nest.factor(2.into(), FactorKind::Reduced),
        "locate" => nest.combine = Combine::Locate(Reducer::Max),
        _ => {}
    }
    Ok(nest)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let shape = run.result_shape()?;
    Ok(vec![Tensor::from_f64(ElementType::F32, &shape, run.operands[0].to_f64().into_iter().skip(2).take(shape[0]))?])
}

fn text(size: &str, attributes: &str) -> String {
    register(&MIDDLE).unwrap();
    format!("func f(%x: f32[{size}]) {{ %y = middle(%x, {attributes}) return %y }}")
}

#[test]
fn an_unsound_description_is_refused_with_its_fault() {
    assert!(refusal(&text("5", "length = 4")).contains("reads past its end"));
    for (fault, words) in [
        ("backwards", "starts before it"),
        ("absent", "only `FirstPresent`"),
        ("short", "do not make its size"),
        ("factor", "no factor 1"),
        ("data", "no integer"),
        ("rank", "1 dims, but 2 indices"),
        ("operand", "no operand 1"),
        ("mixed", "combines f32 with i64"),
        ("domain", "`not` does not take f32"),
        ("element", "computes f32, but the result is f64"),
        ("larger", "the result: dim 0"),
        ("race", "factor 1 is Parallel"),
        ("unfolded", "1 reduced"),
        ("locate", "0 reduced"),
    ] {
        let message = refusal(&text("6", &format!("length = 4, fault = \"{fault}\"")));
        assert!(message.contains("unsound") && message.contains(words), "{fault}: {message}");
    }
}

#[test]
fn a_window_over_a_symbolic_dim_is_checked_in_each_run() {
    let program = parse(&text("N", "length = 4"));
    assert_right(&program, &[("N", 6)]);
    for engine in [EngineKind::Interpreter, EngineKind::Jit] {
        let mut options = Options::default();
        options.engine = engine;
        let short = Arrays::from_iter([("x", Tensor::new(&[5], vec![0f32; 5]).unwrap())]);
        let message = program.compile(&options).unwrap().run(&short).unwrap_err().to_string();
        assert!(message.contains("middle %y needs") && message.contains("N = 5"), "{message}");
    }
    // A nest with no steps reads nothing.
    assert_right(&parse(&text("N", "length = max(N - 2, 0)")), &[("N", 1)]);
}
