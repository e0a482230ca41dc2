//! Seeded inputs that a program can run on.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Combine, ElementType, Expr, Function, Index, Op, UnaryOp, Value};
use irc_dialects::shape::Bindings;

use super::Arrays;
use irc_formats::pages::filled_tensor;

/// Elements are drawn this many bytes at a time.
const BATCH_BYTES: usize = 1 << 16;

/// What the uses of a value ask of its elements.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// The shortest dim that it indexes.
    limit: Option<usize>,
    /// Whether a root or a logarithm is taken of it.
    positive: bool,
    /// The length of the sum, if it is the second operand of a contraction.
    fan_in: usize,
}

impl Demand {
    fn join(&mut self, other: Self) {
        self.limit = self.limit.into_iter().chain(other.limit).min();
        self.positive |= other.positive;
        self.fan_in = self.fan_in.max(other.fan_in);
    }
}

pub fn inputs(function: &Function, seed: u64) -> Result<Arrays> {
    let bindings = Bindings::solve(&[], function.facts()).unwrap_or_default();
    let function = function.without_composites()?;
    let mut demands = vec![Demand::default(); function.values().len()];
    carry_back(&function, &function.ops, &bindings, &mut demands)?;
    let mut random = fastrand::Rng::with_seed(seed);
    let arguments = function.arguments().map(|param| {
        let (ty, demand) = (function.global_type(param), demands[param.value.index()]);
        let shape = bindings.sizes(&ty.shape)?;
        let fill = |bytes: &mut [u8]| {
            for batch in bytes.chunks_mut(BATCH_BYTES) {
                batch.copy_from_slice(draw(ty.element, batch.len() / ty.element.bytes(), demand, &mut random)?.bytes());
            }
            Ok(())
        };
        Ok((function.value(param.value).name.to_string(), filled_tensor(ty.element, &shape, fill)?))
    });
    arguments.collect()
}

fn draw(element: ElementType, count: usize, demand: Demand, random: &mut fastrand::Rng) -> Result<Tensor> {
    if element.is_float() {
        // A variance of 1 / fan-in keeps the activations of a deep model in range.
        let reach = (3.0 / demand.fan_in.max(1) as f64).sqrt();
        let (low, high) = if demand.positive { (0.1, 2.0) } else { (-reach, reach) };
        return Tensor::from_f64(element, &[count], (0..count).map(|_| low + (high - low) * random.f64()));
    }
    // An integer that indexes nothing is most often a mask.
    let highest = (demand.limit.unwrap_or(2).max(1) as i64 - 1).min(element.integer_range().1);
    Tensor::from_i64(element, &[count], (0..count).map(|_| random.i64(0..=highest)))
}

/// Carries demands from uses back to definitions, through operations that leave elements as they are.
fn carry_back(function: &Function, ops: &[Op], bindings: &Bindings, demands: &mut [Demand]) -> Result<()> {
    for op in ops.iter().rev() {
        for region in op.regions() {
            pass_on(&op.results, &region.results, demands);
            carry_back(function, &region.ops, bindings, demands)?;
            pass_on(&region.params, &op.operands, demands);
        }
        let Some(description) = function.describe(op)? else { continue };
        let inherited = demands[op.result().index()];
        let mut ask = |operand: usize, demand: Demand| demands[op.operands[operand].index()].join(demand);
        let accesses = description.operands.iter().zip(&op.operands).chain([(&description.result, &op.results[0])]);
        for (index, &size) in accesses.flat_map(|(access, &value)| access.iter().zip(&function.ty(value).shape)) {
            if let Index::Data(operand) = index {
                ask(*operand, Demand { limit: bindings.size(size).ok(), ..Demand::default() });
            }
        }
        match description.body {
            _ if description.is_contraction() && op.operands.len() == 2 => {
                let all = bindings.size(description.sizes().iter().product()).unwrap_or(0);
                let fan_in = all / bindings.size(description.ty.count()).unwrap_or(1).max(1);
                ask(1, Demand { fan_in, ..Demand::default() });
            }
            _ if description.combine != Combine::Assign => {}
            Expr::Unary(UnaryOp::Sqrt | UnaryOp::Rsqrt | UnaryOp::Log, _) => {
                ask(0, Demand { positive: true, ..Demand::default() });
            }
            Expr::Operand(operand) => ask(operand, inherited),
            Expr::Cast(..) | Expr::FirstPresent(_) => {
                (0..op.operands.len()).for_each(|operand| ask(operand, inherited))
            }
            _ => {}
        }
    }
    Ok(())
}

/// The lists are matched from their ends, since a loop's operands and yields start with its condition.
fn pass_on(from: &[Value], to: &[Value], demands: &mut [Demand]) {
    for (from, to) in from.iter().rev().zip(to.iter().rev()) {
        let demand = demands[from.index()];
        demands[to.index()].join(demand);
    }
}
