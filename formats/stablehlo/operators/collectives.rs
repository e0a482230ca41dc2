//! The operations that may stand only in a manual computation.

use super::{Operator, many, one};
use crate::stablehlo::manual;

pub const OPERATORS: &[Operator] = &[
    many("stablehlo.all_reduce", 1, manual::all_reduce)
        .or_more()
        .with("replica_groups channel_handle use_global_device_ids"),
    many("stablehlo.all_gather", 1, manual::all_gather)
        .or_more()
        .with("all_gather_dim replica_groups channel_handle use_global_device_ids"),
    many("stablehlo.reduce_scatter", 1, manual::reduce_scatter)
        .with("scatter_dimension replica_groups channel_handle use_global_device_ids"),
    many("stablehlo.all_to_all", 1, manual::all_to_all)
        .or_more()
        .with("split_dimension concat_dimension split_count replica_groups channel_handle"),
    one("stablehlo.collective_permute", 1, manual::permute).with("source_target_pairs channel_handle"),
    one("stablehlo.partition_id", 0, manual::partition_id),
];

pub fn is_collective(name: &str) -> bool {
    OPERATORS.iter().any(|operator| operator.name == name)
}
