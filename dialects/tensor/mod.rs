//! The tensor dialect: a few primitives, and composites that are defined by their decompositions.

mod activation;
mod arrange;
mod attention;
mod broadcast;
mod channel_norm;
mod composite;
mod concat;
mod conv;
mod einsum;
mod elementary;
mod elementwise;
mod equation;
pub mod extra;
mod fill;
mod indexing;
mod matmul;
mod mean;
mod nibbles;
mod norm;
mod operands;
mod overlap_add;
mod p_norm;
mod pad;
mod pairwise;
mod piecewise;
mod random;
mod reduce;
mod require;
mod reshape;
mod roll;
mod scan;
mod shorthand;
mod slice;
mod softmax;
mod transpose;
mod unfold;

pub use activation::{GELU, GELU_CUBIC, GELU_SCALE, LERP, MISH, SIGMOID, SILU, SOFTPLUS, SOFTSIGN};
pub use arrange::{EMBEDDING, SPLIT, SQUEEZE, STACK, TILE, TRIL, TRIU, UNSQUEEZE, split_gradient};
pub use attention::{ATTENTION, AttentionScores};
pub use broadcast::BROADCAST;
pub use channel_norm::{BATCH_NORM, GROUP_NORM};
pub use concat::CONCAT;
pub use conv::{CONV, CONV2D};
pub use einsum::{EINSUM, einsum_may_stretch};
pub use elementary::{ACOS, ACOSH, ASIN, ASINH, ATAN2, ATANH, COSH, EXPM1, LOG1P, SIGN, SINH, TAN};
pub use elementwise::*;
pub use fill::{CONSTANT, FULL, IOTA};
pub use indexing::{GATHER, GATHER_ELEMENTS, SCATTER, SCATTER_ELEMENTS};
pub use matmul::MATMUL;
pub use mean::MEAN;
pub use nibbles::{DEQUANTIZE_NIBBLES, MIDDLE_CODE, dequantizes_nibbles};
pub use norm::{LAYER_NORM, RMS_NORM};
pub use overlap_add::OVERLAP_ADD;
pub use p_norm::P_NORM;
pub use pad::PAD;
pub use pairwise::einsum_in_pairs;
pub use piecewise::{CLIP, ELU, HARD_SIGMOID, HARD_SWISH, LEAKY_RELU, PRELU, RELU};
pub use random::{DROPOUT, RANDOM_UNIFORM};
pub use reduce::{ARGMAX, ARGMIN, FIRST_MAX, MAX, MIN, PROD, SUM};
pub use require::REQUIRE;
pub use reshape::RESHAPE;
pub use roll::{ROLL, ROTATE};
pub use scan::{CUMPROD, CUMSUM};
pub use slice::{SLICE, Span, spans};
pub use softmax::{CROSS_ENTROPY, LOG_SOFTMAX, LOG_SUM_EXP, SOFTMAX};
pub use transpose::{TRANSPOSE, permutation};
pub use unfold::UNFOLD;

use crate::ir::OpDef;

#[rustfmt::skip]
const ELEMENTWISE_COMPOSITES: &[&OpDef] = &[
    &SIGN, &LOG1P, &EXPM1, &TAN, &ASIN, &ACOS, &ATAN2, &SINH, &COSH, &ASINH, &ACOSH, &ATANH,
    &SIGMOID, &SILU, &GELU, &SOFTPLUS, &MISH, &SOFTSIGN, &LERP,
    &RELU, &LEAKY_RELU, &PRELU, &ELU, &CLIP, &HARD_SIGMOID, &HARD_SWISH,
];

/// Whether each element of the result depends only on the elements at its place in the broadcast operands.
pub fn is_elementwise(def: &OpDef) -> bool {
    let families = [elementwise::UNARY, elementwise::BINARY, ELEMENTWISE_COMPOSITES, &[&WHERE, &CAST]];
    families.iter().any(|family| family.contains(&def))
}

pub(crate) const OPERATIONS: &[&[&OpDef]] = &[
    elementwise::UNARY,
    elementwise::BINARY,
    ELEMENTWISE_COMPOSITES,
    &[&WHERE, &CAST, &STOP_GRADIENT, &FULL, &IOTA, &CONSTANT, &REQUIRE],
    &[&TRANSPOSE, &RESHAPE, &BROADCAST, &SLICE, &PAD, &CONCAT, &ROTATE, &UNFOLD],
    &[&SUM, &MAX, &MIN, &PROD, &ARGMAX, &ARGMIN, &CUMSUM, &CUMPROD, &MATMUL, &EINSUM],
    &[&GATHER, &GATHER_ELEMENTS, &SCATTER, &SCATTER_ELEMENTS, &OVERLAP_ADD, &DEQUANTIZE_NIBBLES],
    &[&SQUEEZE, &UNSQUEEZE, &TILE, &STACK, &SPLIT, &ROLL, &TRIU, &TRIL, &EMBEDDING],
    &[&MEAN, &FIRST_MAX, &P_NORM, &SOFTMAX, &LOG_SOFTMAX, &LOG_SUM_EXP, &CROSS_ENTROPY, &DROPOUT, &RANDOM_UNIFORM],
    &[&LAYER_NORM, &RMS_NORM, &BATCH_NORM, &GROUP_NORM, &CONV, &CONV2D, &ATTENTION],
    extra::OPERATIONS,
];
