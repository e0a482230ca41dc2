//! The domain `com.microsoft`: what ONNX Runtime's optimiser, quantiser and model builders write.

mod attention;
mod blocks;
mod fused;
mod grouped;
mod norm;
mod quantised;

use super::Family;

pub const DOMAIN: &str = "com.microsoft";

pub const FAMILIES: &[Family] = &[
    ("Attention", attention::OPERATORS),
    ("Grouped attention", grouped::OPERATORS),
    ("Norms", norm::OPERATORS),
    ("Fused", fused::OPERATORS),
    ("Blocks of codes", blocks::OPERATORS),
    ("Quantised", quantised::OPERATORS),
];
