//! Makes sparse initializers and constants dense.

use irc_dialects::interp::{Tensor, byte_size};
use irc_dialects::{Result, ensure, error};

use super::files::{Files, sizes_of};
use super::proto::{self, AttributeKind};

/// All that a dense tensor inside a model's file could take.
const MAX_BYTES: usize = 1 << 31;

pub fn expand_initializers(files: &Files, graph: &mut proto::Graph) -> Result<()> {
    for sparse in std::mem::take(&mut graph.sparse_initializers) {
        let name = sparse.values.as_ref().map_or("", |values| &values.name);
        let blame = |error: irc_dialects::Error| error.context(format_args!("sparse initializer `{name}`"));
        graph.initializers.push(dense(files, &sparse).map_err(blame)?);
    }
    Ok(())
}

/// Turns the `sparse_value` of a `Constant` into its `value`.
pub fn expand_constant(files: &Files, node: &mut proto::Node) -> Result<()> {
    for attribute in node.attributes.iter_mut().filter(|attribute| attribute.name == "sparse_value") {
        if let Some(sparse) = attribute.sparse_tensor.take() {
            attribute.tensor = Some(Box::new(dense(files, &sparse)?));
            (attribute.name, attribute.kind) = ("value".into(), AttributeKind::Tensor as i32);
        }
    }
    Ok(())
}

fn dense(files: &Files, sparse: &proto::SparseTensor) -> Result<proto::Tensor> {
    let read = |part: &str, tensor: Option<&proto::Tensor>| {
        let data = tensor.map(|tensor| files.weight(tensor)).transpose()?.and_then(|weight| weight.data);
        data.ok_or_else(|| error!(Syntax, "it has no {part}"))
    };
    let (values, shape) = (read("values", sparse.values.as_ref())?, sizes_of(&sparse.dims)?);
    let (size, width) = (byte_size(values.element(), &shape)?, values.element().bytes());
    ensure!(size <= MAX_BYTES, Unsupported, "it would take {size} bytes when dense; the limit is {MAX_BYTES}");
    let mut bytes = vec![0; size];
    if values.count() > 0 {
        let positions = flat_positions(&read("indices", sparse.indices.as_ref())?, values.count(), &shape)?;
        for (position, value) in positions.into_iter().zip(values.bytes().chunks(width)) {
            bytes[position * width..][..width].copy_from_slice(value);
        }
    }
    let (name, data_type) = sparse.values.as_ref().map(|x| (x.name.clone(), x.data_type)).unwrap_or_default();
    Ok(proto::Tensor { name, data_type, dims: sparse.dims.clone(), raw: bytes.into(), ..proto::Tensor::default() })
}

/// The indices are row-major positions, or else one row of coordinates for each value.
fn flat_positions(indices: &Tensor, count: usize, shape: &[usize]) -> Result<Vec<usize>> {
    let flat = [shape.iter().product()];
    let limits = if indices.shape() == [count] { &flat } else { shape };
    let fits = indices.shape() == [count] || (indices.shape() == [count, shape.len()] && !shape.is_empty());
    ensure!(fits && indices.element().is_integer(), Syntax, "{} cannot place {count} values", indices.ty());
    let position = |coordinates: &[i64]| {
        coordinates.iter().zip(limits).try_fold(0, |position, (&index, &limit)| {
            ensure!((0..limit as i64).contains(&index), Syntax, "the index {index} is outside {shape:?}");
            Ok(position * limit + index as usize)
        })
    };
    indices.to_i64().chunks(limits.len()).map(position).collect()
}
