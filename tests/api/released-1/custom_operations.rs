//! Adds a composite and a primitive. Neither has a shape rule, a sharding rule, a fusion rule or a kernel of its own.

use irc::extend::{
    BinaryOp, Combine, Description, Evaluation, Expr, FactorKind, Index, OpDef, OpView, Reducer, UnaryOp, register,
};
use irc::{Error, ErrorKind, Options, Pass, Program, Result, Tensor};

/// `x / (1 + |x|)`. A composite is only its decomposition.
static SOFTSIGN: OpDef = OpDef::composite("softsign", 1, &[], |b, call| {
    let magnitude = b.abs(call.operands[0])?;
    let divisor = b.add(magnitude, 1.0)?;
    Ok([b.div(call.operands[0], divisor)?].into_iter().collect())
});

/// The L1 distance between each row of `a` and each row of `b`.
static L1_DISTANCE: OpDef = OpDef::primitive("l1_distance", 2, &[], describe, evaluate);

/// `result[i, j] = sum over k of |a[i, k] - b[j, k]|`.
fn describe(op: &OpView<'_>) -> Result<Description> {
    let (a, b) = (op.operands[0], op.operands[1]);
    if a.rank() != 2 || b.rank() != 2 || a.element != b.element {
        return Err(Error::new(ErrorKind::Invalid, "the operands must be matrices of one element type"));
    }
    let mut description = Description::new(a.element);
    let (i, j) = (description.parallel_dim(a.shape[0]), description.parallel_dim(b.shape[0]));
    let k = description.factor(a.shape[1], FactorKind::Reduced);
    let b_columns = description.matching(b.shape[1], k);
    description.operands.push([Index::factor(i), Index::factor(k)].into_iter().collect());
    description.operands.push([Index::factor(j), b_columns].into_iter().collect());
    let difference = Expr::binary(BinaryOp::Sub, Expr::Operand(0), Expr::Operand(1));
    description.body = Expr::Unary(UnaryOp::Abs, Box::new(difference));
    description.combine = Combine::Fold(Reducer::Sum);
    Ok(description)
}

/// Plain array code for the interpreter. It shares nothing with the description, so each checks the other.
fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (a, b, shape) = (run.operands[0].to_f64(), run.operands[1].to_f64(), run.result_shape()?);
    let width = run.operands[0].shape()[1];
    let distance =
        |at: usize| (0..width).map(|k| (a[at / shape[1] * width + k] - b[at % shape[1] * width + k]).abs()).sum();
    Ok(vec![Tensor::from_f64(run.operands[0].element(), &shape, (0..shape[0] * shape[1]).map(distance))?])
}

fn main() -> Result<()> {
    register(&SOFTSIGN)?;
    register(&L1_DISTANCE)?;
    let program = Program::parse(
        "mesh world = [dp = 2, tp = 2]
         func nearness(%points: f32[N@dp, D@tp] on world, %centres: f32[8, D]) {
           %squashed = softsign(%points)
           %distance = l1_distance(%squashed, %centres)
           return %distance
         }",
    )?;
    let options = Options::default();

    let completed = program.run_passes(&[Pass::Completion], &options)?;
    println!("{completed}");
    assert_eq!(completed.type_of("distance")?.to_string(), "f32[N@dp, 8] on world partial sum(tp)");

    let inputs = program.bind_dims(&[("N", 5), ("D", 37)])?.random_inputs(0)?;
    let check = program.check(&[], &inputs, &options)?;
    print!("{check}");
    assert!(check.failure().is_none());
    Ok(())
}
