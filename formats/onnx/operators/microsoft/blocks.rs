//! Weights of a few bits, in blocks that each have a scale.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F32, I64, U8};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use crate::import::emitter::Emitter;
use crate::lowering::position;
use crate::lowering::quantised::{Codes, Quantised};
use crate::onnx::node::Node;
use crate::onnx::operators::{Operator, one};

pub const OPERATORS: &[Operator] = &[
    // `accuracy_level` only allows a coarser product.
    one("MatMulNBits", 6, "K N accuracy_level bits block_size", matmul),
    one("GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis", gather),
];

fn bits(n: &Node<'_>) -> Result<i64> {
    let bits = n.int("bits", 4);
    ensure!([2, 4, 8].contains(&bits), Unsupported, "codes of {bits} bits are not supported");
    Ok(bits)
}

fn matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, bytes, scales], bits, block) = (n.first()?, bits(n)?, n.count("block_size")?);
    let (depth, columns) = (Dim::from(n.count("K")?), Dim::from(n.count("N")?));
    ensure!(block % 8 == 0, Invalid, "`block_size` cannot be {block}");
    ensure!(b.element(bytes) == U8, Invalid, "the codes must be u8, not {}", b.element(bytes));
    let (blocks, last) = (depth.ceil_div(block), b.rank_from(x, 1)? - 1);
    let bytes = b.reshape(bytes, &[columns, blocks, (block * bits / 8).into()])?;
    let scales = b.reshape(scales, &[columns, blocks])?;
    let zeros = n.optional(3).map(|zeros| match b.element(zeros) {
        U8 => b.reshape(zeros, &[columns, (blocks * bits).ceil_div(8)]).and_then(|it| b.unpacked(it, bits, blocks)),
        _ => b.reshape(zeros, &[columns, blocks]),
    });
    let rows = match (zeros.transpose()?, n.optional(4)) {
        (zeros, None) => b.dequantised_blocks(bytes, bits, scales, zeros)?,
        (zeros, Some(groups)) => {
            let codes = b.merge(bytes, 1..3).and_then(|bytes| b.unpacked(bytes, bits, depth))?;
            let groups = b.narrow(groups, 0, Dim::ZERO, depth)?;
            let zero = zeros.map(|zeros| b.gather(zeros, groups, 1)).transpose()?;
            let zero = Some(zero.map_or_else(|| b.scalar(1 << (bits - 1), F32), Ok)?);
            let scale = b.gather(scales, groups, 1).and_then(|scales| b.cast(scales, F32))?;
            b.dequantised(Quantised { codes: Codes { value: codes, zero }, scale })?
        }
    };
    let weight = b.transpose(rows, &[1, 0])?;
    n.scope.model.initializers.name_dequantised(b, n.input(1)?, weight);
    let surplus = b.size(weight, 0) - depth;
    b.wide(x, |b, x| {
        // Zeros meet the codes that fill up the last block.
        let filled = b.pad_axis(x, last, Dim::ZERO, surplus, 0)?;
        let product = b.matmul(filled, weight)?;
        n.optional(5).map_or(Ok(product), |bias| b.widened(bias).and_then(|bias| b.add(product, bias)))
    })
}

fn gather(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [table, indices, scales] = n.first()?;
    let (rank, is_packed) = (b.rank(table), !n.scope.model.quantisation.has_four_bits(table));
    let (axis, along) = (position(n.int("gather_axis", 0), rank)?, position(n.int("quantize_axis", 1), rank)?);
    ensure!(axis != along, Unsupported, "it cannot gather along the axis that is quantised");
    ensure!(
        !is_packed || b.element(table) == U8 && along == rank - 1,
        Invalid,
        "packed codes must be u8 along the last axis"
    );
    ensure!(b.rank(scales) == rank, Invalid, "{} are not the scales of {}", b.ty(scales), b.ty(table));
    let (bits, block) = (bits(n)?, n.count_or("block_size", 128)?);
    let size = if is_packed { b.size(table, along) * (8 / bits) } else { b.size(table, along) };
    let (blocks, rows) = (b.size(scales, along), b.size(table, axis));

    // An index out of range gives zeros.
    let indices = b.cast(indices, I64)?;
    let inside = b.clamp(indices, -rows, rows - 1)?;
    let is_inside = b.equal(indices, inside).and_then(|flags| b.along(flags, axis, rank + b.rank(indices) - 1))?;
    let picked = |b: &mut Emitter, x: Value, count: Dim| {
        let rows = b.gather(x, inside, axis)?;
        if is_packed { b.unpacked(rows, bits, count) } else { Ok(rows) }
    };
    let along = if along > axis { along + b.rank(indices) - 1 } else { along };
    let block_of = b.iota(&[size], 0, I64).and_then(|positions| b.div(positions, block))?;
    let zero = match n.optional(3) {
        Some(zeros) => picked(b, zeros, blocks).and_then(|zeros| b.gather(zeros, block_of, along))?,
        None => b.scalar(if is_packed { 1 << (bits - 1) } else { 0 }, F32)?,
    };
    let scale = b.gather(scales, inside, axis).and_then(|scales| b.gather(scales, block_of, along))?;
    let codes = Codes { value: picked(b, table, size)?, zero: Some(zero) };
    let real = b.cast(scale, F32).and_then(|scale| b.dequantised(Quantised { codes, scale }))?;
    b.select(is_inside, real, 0).and_then(|real| b.cast_like(real, scales))
}
