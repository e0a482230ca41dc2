//! How each primitive is applied to the blocks of all devices at once.

use irc_dialects::internal::*;
use irc_dialects::ir::{Op, OpDef, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::tensor::extra::{ARGSORT, BITCAST};
use irc_dialects::tensor::{self, *};
use irc_dialects::{Result, bail};

use super::devices::{Devices, Mask};
use crate::import::emitter::Emitter;
use crate::lowering::span;

/// Those that only need their attribute `axes` shifted, and those with `axis`.
const ALONG_AXES: [&OpDef; 7] = [&SLICE, &UNFOLD, &OVERLAP_ADD, &SUM, &MAX, &MIN, &PROD];
const ALONG_AXIS: [&OpDef; 8] =
    [&CONCAT, &ARGMAX, &ARGMIN, &ARGSORT, &CUMSUM, &CUMPROD, &GATHER_ELEMENTS, &SCATTER_ELEMENTS];

/// The lifted result of an operation of one device, whose mask is that of all its operands together.
pub fn apply(b: &mut Emitter, devices: &Devices, op: &Op, operands: &[(Value, Mask)], mask: Mask) -> Result<Value> {
    let (lead, local, attrs) = (devices.rank(), b.shape(op.result()), op.attrs.clone());
    let (shape, rank) = (devices.shape(mask, &local), b.rank(op.operands[0]));
    let are_matrices = *op.def == MATMUL && op.operands.iter().all(|&x| b.rank(x) >= 2);
    if tensor::is_elementwise(op.def) || *op.def == BITCAST || *op.def == BROADCAST || are_matrices {
        // These broadcast from the last dim, so the device dims must line up with the result's.
        let aligned = |&(x, mask): &(Value, Mask)| match mask {
            Mask::NONE => Ok(x),
            _ => {
                let missing = shape.len() - b.rank(x);
                b.unsqueeze(x, &span(lead..lead + missing))
            }
        };
        let operands: Values = operands.iter().map(aligned).collect::<Result<_>>()?;
        return if *op.def == BROADCAST {
            b.broadcast(operands[0], &shape)
        } else {
            b.emit_one(op.def, &operands, attrs)
        };
    }
    if *op.def == EINSUM {
        let equation = attrs.text("equation", None)?;
        let Some((terms, result)) = equation.split_once("->") else {
            bail!(Unsupported, "an einsum in it has no `->`")
        };
        let term = |(term, &(_, mask)): (&str, &(Value, Mask))| {
            if mask == Mask::NONE { term.into() } else { format!("...{term}") }
        };
        let terms: Vec<String> = terms.split(',').zip(operands).map(term).collect();
        let factors: Values = operands.iter().map(|&(x, _)| x).collect();
        return b.einsum(&format!("{}->...{result}", terms.join(",")), &factors);
    }

    let spread = |&(x, own): &(Value, Mask)| devices.lifted(b, x, own).and_then(|x| devices.spread(b, x, mask));
    let mut all: Values = operands.iter().map(spread).collect::<Result<_>>()?;
    let shifted = |axes: &[usize]| axes.iter().map(|axis| axis + lead).collect::<Vec<_>>();
    match op.def {
        def if *def == RESHAPE => b.reshape(all[0], &shape),
        def if *def == TRANSPOSE => {
            b.transpose(all[0], &[span(0..lead), shifted(&permutation(&attrs, rank)?)].concat())
        }
        def if *def == PAD => {
            let amounts =
                |key| Ok([&vec![Dim::ZERO; lead][..], &op.attrs.dims_of_length(key, rank, Some(0))?].concat());
            let [low, high]: [Result<Vec<Dim>>; 2] = ["low", "high"].map(amounts);
            b.emit_one(def, &all, attrs.with("low", low?).with("high", high?))
        }
        def if ALONG_AXES.contains(&def) => {
            b.emit_one(def, &all, attrs.with("axes", shifted(&op.attrs.axes("axes", rank)?)))
        }
        def if ALONG_AXIS.contains(&def) => {
            b.emit_one(def, &all, attrs.with("axis", lead + op.attrs.axis(rank, None)?))
        }
        def if *def == GATHER || *def == SCATTER => {
            let axis = lead + attrs.axis(rank, None)?;
            if let (indices, Mask::NONE) = operands[1] {
                all[1] = indices;
                return b.emit_one(def, &all, attrs.with("axis", axis));
            }
            // Each device has its own indices, so each element gets one.
            let (mut moved, count): (Shape, Dim) = (b.shape(all[0]), b.ty(op.operands[1]).count());
            moved[axis] = count;
            let line: Shape = (lead..moved.len()).map(|at| if at == axis { count } else { Dim::ONE }).collect();
            all[1] = b.reshape(all[1], &devices.shape(mask, &line)).and_then(|indices| b.broadcast(indices, &moved))?;
            if let Some(updates) = all.get_mut(2) {
                *updates = b.reshape(*updates, &moved)?;
            }
            let def = if *def == GATHER { &GATHER_ELEMENTS } else { &SCATTER_ELEMENTS };
            b.emit_one(def, &all, attrs.with("axis", axis)).and_then(|result| b.reshape(result, &shape))
        }
        _ => bail!(Unsupported, "irc cannot apply {} to the blocks of all devices", op.origin()),
    }
}
