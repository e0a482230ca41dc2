//! How far rounding alone can move a program's results.
//!
//! The program runs a few times with a few units in the last place added to every float that cannot be computed
//! exactly. Results that this leaves alone must come out exactly; the others may move about as far as they did here.

use irc::extend::{
    BinaryOp, Combine, CustomPass, Description, Evaluation, Expr, FactorKind, Function, Op, OpDef, Reducer, Rewriter,
    UnaryOp, attrs,
};
use irc::{Arrays, ElementType, Options, Pass, Program, Result, Tensor, Value};
use irc_dialects::internal::*;

/// How many times the worst noisy run a result may differ by.
const MARGIN: f64 = 8.0;

static JITTER: OpDef = opaque_operation(
    "jitter",
    1,
    &["inexact", "in_parts", "factors_out", "seed", "sign"],
    |op| Ok(vec![op.operands[0].clone()]),
    jitter,
)
.variadic();

/// Runs come in pairs of opposite noise, so that a tie is broken both ways.
static RUNS: [CustomPass; 6] = [
    CustomPass::new("noise", &[], |function| with_noise(function, 0, 1)),
    CustomPass::new("noise", &[], |function| with_noise(function, 0, -1)),
    CustomPass::new("noise", &[], |function| with_noise(function, 1, 1)),
    CustomPass::new("noise", &[], |function| with_noise(function, 1, -1)),
    CustomPass::new("noise", &[], |function| with_noise(function, 2, 1)),
    CustomPass::new("noise", &[], |function| with_noise(function, 2, -1)),
];

fn jitter(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, inexact, sign) = (&run.operands[0], run.attrs.flag("inexact")?, run.attrs.int("sign", None)? as f64);
    let mut random = fastrand::Rng::with_seed(run.attrs.int("seed", None)? as u64);
    // The relative noise, and how many bits a value may have for every route to it to be exact.
    let (noise, bits) = match x.element() {
        ElementType::F64 => (2f64.powi(-50), 40),
        ElementType::F32 => (2f64.powi(-21), 16),
        ElementType::F16 => (2f64.powi(-10), 7),
        _ => (2f64.powi(-7), 4),
    };
    let is_short = |value: f64| value.to_bits().trailing_zeros() >= 52 - bits;
    // The other operands make the terms of a sum. If those are rounded, the sum is off even where they cancel.
    let terms: Vec<Vec<f64>> = run.operands[1..].iter().map(Tensor::to_f64).collect();
    let has_rounded_terms =
        run.attrs.flag("in_parts")? || terms.iter().flatten().any(|&value| value.is_finite() && !is_short(value));
    let greatest = |all: &Vec<f64>| all.iter().filter(|x| x.is_finite()).fold(0.0, |most: f64, x| most.max(x.abs()));
    let floor = if has_rounded_terms { 0.1 * terms.iter().map(greatest).product::<f64>() } else { 0.01 };
    // An infinity times a sum is not the sum of its products with the terms.
    let has_infinite_factor = terms.len() > 1 && terms.iter().flatten().any(|value| value.is_infinite());
    let factors_out = run.attrs.flag("factors_out")?;
    let values = x.to_f64().into_iter().map(|value| {
        let value = match value {
            _ if has_infinite_factor && value.is_infinite() => f64::NAN,
            _ if has_infinite_factor && factors_out && value.is_nan() => f64::INFINITY,
            _ => value,
        };
        // Changes of one size could cancel each other exactly.
        let factor = (1.0 + random.f64()) * if random.bool() { 1.0 } else { -1.0 };
        let change = sign * noise * (value.abs() + floor.max(0.01)) * factor;
        if value.is_finite() && (inexact || has_rounded_terms || !is_short(value)) { value + change } else { value }
    });
    Ok(vec![Tensor::from_f64(x.element(), x.shape(), values)?])
}

fn with_noise(function: &Function, round: usize, sign: i32) -> Result<Function> {
    fn visit<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op, round: usize, sign: i32) -> Result<()> {
        use {BinaryOp as B, UnaryOp as U};
        let mut results = rewriter.copy_with(op, &mut |rewriter, inner| visit(rewriter, inner, round, sign))?;
        if ["prod", "cumprod"].contains(&op.def.name) && rewriter.source.ty(op.result()).element.is_float() {
            results[0] = unless_it_may_overflow(rewriter, op, results[0])?;
        }
        let description = rewriter.source.describe(op)?;
        if description.as_ref().is_some_and(|nest| nest.combine == Combine::Fold(Reducer::Sum)) {
            results.extend(rewriter.get_all(&op.operands)?);
        }
        let factors_out = description.as_ref().is_some_and(has_a_factor_outside_a_sum);
        let inexact = match description {
            Some(nest) if nest.ty.element.is_float() && !nest.only_moves_data() => match nest.body {
                Expr::Unary(U::Neg | U::Abs | U::Floor | U::Ceil | U::Round, _) => false,
                Expr::Unary(..) | Expr::Binary(B::Div | B::Pow, _) => true,
                _ => false,
            },
            _ => return Ok(()),
        };
        // Each rank rounds its part of a split sum to the element type, which 16 bits feel.
        let is_short = rewriter.source.ty(op.result()).element.bytes() == 2;
        let in_parts = is_short && results.len() > 1 && !rewriter.source.meshes().is_empty();
        let seed = 3 * op.result().index() + round;
        let attrs = attrs![inexact = inexact, in_parts = in_parts, factors_out = factors_out, seed = seed, sign = sign];
        let noisy = rewriter.builder.emit_one(&JITTER, &results, attrs)?;
        rewriter.set(op.result(), noisy);
        Ok(())
    }
    let function = function.without_composites()?;
    let mut rewriter = Rewriter::new(&function)?;
    function.ops.iter().try_for_each(|op| visit(&mut rewriter, op, round, sign))?;
    rewriter.finish()
}

/// Whether some operand is the same in all terms of a sum, so that it may as well multiply their total.
fn has_a_factor_outside_a_sum(nest: &Description) -> bool {
    let mut summed = (0..nest.factors.len()).filter(|&factor| nest.factors[factor].kind == FactorKind::Reduced);
    summed.any(|factor| nest.operands.iter().any(|dims| dims.iter().all(|dim| !dim.factors().contains(&factor))))
}

/// A product, or NaN where some order of its factors overflows before it meets a small one.
fn unless_it_may_overflow(rewriter: &mut Rewriter<'_>, op: &Op, product: Value) -> Result<Value> {
    let (factors, b) = (rewriter.get(op.operands[0])?, &mut rewriter.builder);
    let large = b.widened(factors).and_then(|x| b.abs(x)).and_then(|x| b.maximum(x, 1.0))?;
    let greatest = b.emit_one(op.def, &[large], op.attrs.clone())?;
    let zero_or_nan = b.sub(greatest, greatest).and_then(|x| b.cast(x, b.element(product)))?;
    b.add(product, zero_or_nan)
}

/// The greatest difference between two tensors. It is infinite if they differ in type, in an integer, or in being finite.
pub fn distance(a: &Tensor, b: &Tensor) -> f64 {
    if a.ty() != b.ty() || !a.element().is_float() {
        return if a.ty() == b.ty() && a.bytes() == b.bytes() { 0.0 } else { f64::INFINITY };
    }
    let apart = |(a, b): (f64, f64)| match (a - b).abs() {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        difference if difference.is_nan() => f64::INFINITY,
        difference => difference,
    };
    a.to_f64().into_iter().zip(b.to_f64()).map(apart).fold(0.0, f64::max)
}

/// How far each result may lie from the expected one. It is infinite where rounding decides a comparison.
pub fn tolerances(program: &Program, inputs: &Arrays, expected: &Arrays) -> Result<Vec<f64>> {
    let mut tolerances = vec![0.0f64; expected.iter().len()];
    for run in &RUNS {
        let noisy = program.run_passes(&[Pass::Custom(run)], &Options::default())?.interpret(inputs)?;
        for (tolerance, (name, tensor)) in tolerances.iter_mut().zip(expected.iter()) {
            *tolerance = tolerance.max(MARGIN * distance(tensor, noisy.get(name)?));
        }
    }
    Ok(tolerances)
}
