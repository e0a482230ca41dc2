//! The tensor dialect: a few primitives, and composites that are defined by their decompositions.

mod activation;
mod arrange;
mod broadcast;
mod composite;
mod concat;
mod conv;
mod dropout;
mod einsum;
mod elementwise;
mod equation;
pub mod extra;
mod fill;
mod indexing;
mod matmul;
mod mean;
mod norm;
mod operands;
mod pad;
mod reduce;
mod reshape;
mod roll;
mod shorthand;
mod slice;
mod softmax;
mod transpose;
mod unfold;

pub use activation::{GELU, LERP, RELU, SIGMOID, SILU};
pub use arrange::{EMBEDDING, SPLIT, SQUEEZE, STACK, TILE, TRIL, TRIU, UNSQUEEZE};
pub use broadcast::BROADCAST;
pub use concat::CONCAT;
pub use conv::{CONV, CONV2D};
pub use dropout::DROPOUT;
pub use einsum::EINSUM;
pub use elementwise::*;
pub use fill::{CONSTANT, FULL, IOTA};
pub use indexing::{GATHER, GATHER_ELEMENTS, SCATTER, SCATTER_ELEMENTS};
pub use matmul::MATMUL;
pub use mean::MEAN;
pub use norm::{LAYER_NORM, RMS_NORM};
pub use pad::PAD;
pub use reduce::{ARGMAX, ARGMIN, CUMSUM, MAX, MIN, PROD, SUM, reduction_def};
pub use reshape::RESHAPE;
pub use roll::{ROLL, ROTATE};
pub use slice::{SLICE, Span, spans};
pub use softmax::{CROSS_ENTROPY, LOG_SOFTMAX, SOFTMAX};
pub use transpose::{TRANSPOSE, permutation};
pub use unfold::UNFOLD;

use crate::ir::OpDef;

pub(crate) const OPERATIONS: &[&[&OpDef]] = &[
    elementwise::UNARY,
    elementwise::BINARY,
    &[&WHERE, &CAST, &STOP_GRADIENT, &FULL, &IOTA, &CONSTANT],
    &[&TRANSPOSE, &RESHAPE, &BROADCAST, &SLICE, &PAD, &CONCAT, &ROTATE, &UNFOLD],
    &[&SUM, &MAX, &MIN, &PROD, &ARGMAX, &ARGMIN, &CUMSUM, &MATMUL, &EINSUM],
    &[&GATHER, &GATHER_ELEMENTS, &SCATTER, &SCATTER_ELEMENTS],
    &[&RELU, &SIGMOID, &SILU, &GELU, &LERP, &DROPOUT],
    &[&SQUEEZE, &UNSQUEEZE, &TILE, &STACK, &SPLIT, &ROLL, &TRIU, &TRIL, &EMBEDDING],
    &[&MEAN, &SOFTMAX, &LOG_SOFTMAX, &CROSS_ENTROPY, &LAYER_NORM, &RMS_NORM, &CONV, &CONV2D],
    extra::OPERATIONS,
];
