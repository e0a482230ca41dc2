//! Primitives from another crate, split over ranks.

use irc::extend::{
    BinaryOp, Combine, Description, Evaluation, Expr, FactorKind, Index, OpDef, OpView, Outside, Reducer, register,
};
use irc::{Dim, Program, Result, Tensor};

use super::{on_mesh, traffic};
use crate::support::assert_right;

/// Evaluates a primitive on a matrix row by row.
fn by_rows(run: &Evaluation<'_>, of_row: impl Fn(&[f64]) -> Vec<f64>) -> Result<Vec<Tensor>> {
    let (x, shape) = (&run.operands[0], run.result_shape()?);
    let (values, width) = (x.to_f64(), x.shape()[1]);
    let rows = (0..x.shape()[0]).flat_map(|row| of_row(&values[row * width..][..width]));
    Ok(vec![Tensor::from_f64(x.element(), &shape, rows.collect::<Vec<_>>())?])
}

/// `result[i] = sum over k of x[i, k] / divisor`.
fn scaled_row_sums(op: &OpView<'_>, divisor: Expr) -> Description {
    let x = op.operands[0];
    let mut nest = Description::over(x.element, &x.shape[..1]);
    nest.factor(x.shape[1], FactorKind::Reduced);
    nest.operands.push(Description::identity(2));
    nest.body = Expr::binary(BinaryOp::Div, Expr::Operand(0), divisor);
    nest.combine = Combine::Fold(Reducer::Sum);
    nest
}

static ROW_MEAN: OpDef = OpDef::primitive(
    "row_mean",
    1,
    &[],
    |op| Ok(scaled_row_sums(op, Expr::Constant(op.operands[0].shape[1].into(), op.operands[0].element))),
    |run| by_rows(run, |row| vec![row.iter().map(|x| x / row.len() as f64).sum()]),
);

/// Divides by the number of rows, so that here it is a parallel factor that the body depends on.
static ROW_SHARE: OpDef = OpDef::primitive(
    "row_share",
    1,
    &[],
    |op| Ok(scaled_row_sums(op, Expr::Constant(op.operands[0].shape[0].into(), op.operands[0].element))),
    |run| by_rows(run, |row| vec![row.iter().sum::<f64>() / run.operands[0].shape()[0] as f64]),
);

static ROW_SUM_OVER: OpDef = OpDef::primitive(
    "row_sum_over",
    1,
    &["count"],
    |op| Ok(scaled_row_sums(op, Expr::Constant(op.attrs.scalar("count", None)?, op.operands[0].element))),
    |run| {
        let count = run.scalar("count", irc::ElementType::F64)?.to_f64()[0];
        by_rows(run, |row| vec![row.iter().sum::<f64>() / count])
    },
);

static RUNNING_ENERGY: OpDef = OpDef::primitive(
    "running_energy",
    1,
    &[],
    |op| {
        let x = op.operands[0];
        let mut nest = Description::over(x.element, &x.shape[..1]);
        let along = nest.factor(x.shape[1], FactorKind::Scanned);
        nest.result_dim(&[along]);
        nest.operands.push(Description::identity(2));
        nest.body = Expr::binary(BinaryOp::Mul, Expr::Operand(0), Expr::Operand(0));
        nest.combine = Combine::Fold(Reducer::Sum);
        Ok(nest)
    },
    |run| by_rows(run, |row| (1..=row.len()).map(|end| row[..end].iter().map(|x| x * x).sum()).collect()),
);

/// Sums of three neighbours along each row, after `pad` zeros at both ends.
static MOVING_SUM: OpDef = OpDef::primitive(
    "moving_sum",
    1,
    &["pad"],
    |op| {
        let (x, pad) = (op.operands[0], op.attrs.int("pad", Some(0))?);
        let mut nest = Description::over(x.element, &[x.shape[0], x.shape[1] + 2 * pad - 2]);
        let within = nest.factor(3.into(), FactorKind::Reduced);
        let outside = if pad == 0 { Outside::Never } else { Outside::Absent };
        let window = Index::window(&[(1, Dim::ONE), (within, Dim::ONE)], (-pad).into(), outside);
        nest.operands.push([Index::factor(0), window].into_iter().collect());
        nest.body = if pad == 0 { Expr::Operand(0) } else { Expr::FirstPresent(0.into()) };
        nest.combine = Combine::Fold(Reducer::Sum);
        Ok(nest)
    },
    |run| {
        let zeros = vec![0.0; run.attrs.int("pad", Some(0))? as usize];
        by_rows(run, |row| [&zeros, row, &zeros].concat().windows(3).map(|three| three.iter().sum()).collect())
    },
)
.with_block_attrs(|block| {
    Ok(if block.halos.contains(&1) { block.attrs.clone().with("pad", 0) } else { block.attrs.clone() })
});

/// The kinds of the collectives of one operation, which is also checked at some sizes.
#[track_caller]
fn collectives_of(operation: &str, ty: &str, dims: &[(&str, usize)]) -> Vec<String> {
    for def in [&ROW_MEAN, &ROW_SHARE, &ROW_SUM_OVER, &RUNNING_ENERGY, &MOVING_SUM] {
        register(def).unwrap();
    }
    let program: Program = on_mesh("tp = 2", &format!("%x: {ty}!"), &format!("%r = {operation}\nreturn %r"));
    assert_right(&program, dims);
    traffic(&program).iter().map(|each| each[..each.find('(').unwrap()].to_owned()).collect()
}

#[test]
fn a_loop_whose_size_the_body_uses_is_not_split() {
    assert_eq!(collectives_of("row_mean(%x)", "f32[4, 64@tp]", &[]), ["all_to_all"]);
    assert_eq!(collectives_of("row_mean(%x)", "f32[4, N@tp]", &[("N", 7)]), ["all_to_all"]);
    assert_eq!(collectives_of("row_mean(%x)", "f32[M@tp, N]", &[("M", 3), ("N", 7)]), [""; 0]);
    assert_eq!(collectives_of("row_share(%x)", "f32[4@tp, 64]", &[]), ["all_to_all", "reduce_scatter"]);
}

#[test]
fn a_size_that_an_attribute_gives_stays_whole_while_its_loop_is_split() {
    assert_eq!(collectives_of("row_sum_over(%x, count = N)", "f32[4, N@tp]", &[("N", 7)]), ["reduce_scatter"]);
    assert_eq!(collectives_of("row_sum_over(%x, count = 64)", "f16[4, 64@tp]", &[]), ["reduce_scatter"]);
}

#[test]
fn a_scan_with_a_body_is_right() {
    assert_eq!(collectives_of("running_energy(%x)", "f32[4, 64@tp]", &[]), ["all_to_all"]);
}

#[test]
fn sliding_windows_get_halos() {
    for operation in ["moving_sum(%x)", "moving_sum(%x, pad = 1)"] {
        assert_eq!(collectives_of(operation, "f32[4, 64@tp]", &[]), ["permute"], "{operation}");
        assert_eq!(collectives_of(operation, "f32[4, 63@tp]", &[]), ["permute"], "{operation}");
    }
}
