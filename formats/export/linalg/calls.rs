//! The other functions of the module: one for each fused kernel, and declarations of what MLIR has no operation for.

use indexmap::{IndexMap, IndexSet};
use irc_dialects::dist::{Collective, Layout, Mesh, Transfer};
use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{Op, Value};
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Result, ensure};

use super::Writer;
use super::tensors::{Tensor, names, type_of, types};
use crate::export::syntax::{commas, string, symbol};

/// The name of each function, by all of its text that follows the name. Equal functions are one.
#[derive(Default)]
pub struct Callees(IndexMap<String, String>);

impl Callees {
    fn add(&mut self, kind: &str, rest: String) -> String {
        let number = self.0.len();
        self.0.entry(rest).or_insert_with(|| symbol(&format!("irc_{}_{number}", kind.replace('.', "_")))).clone()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(rest, name)| format!("\n  func.func private {name}{rest}\n")).collect()
    }
}

/// Adds the symbols and coordinates of a dim to a list.
fn note_sizes(sizes: &mut IndexSet<Dim>, dim: Dim) {
    dim.mentions(&mut |atom| {
        sizes.extend(matches!(atom, Atom::Symbol(_) | Atom::Coord(..)).then(|| Dim::from(atom)));
        false
    });
}

impl Writer<'_> {
    fn call(&mut self, callee: &str, tensors: &[Tensor], indices: &[String], results: &[Value]) -> Vec<Tensor> {
        let (returned, binding) = self.lines.fresh_results(results.len());
        let arguments = commas(tensors.iter().map(|tensor| &tensor.name).chain(indices));
        let signature = self.signature(tensors, indices.len(), results);
        self.lines.add(format_args!("{binding} = func.call {callee}({arguments}) : {signature}"));
        self.named(&returned, results)
    }

    fn signature(&self, tensors: &[Tensor], indices: usize, results: &[Value]) -> String {
        let arguments = tensors.iter().map(Tensor::ty).chain(vec!["index".into(); indices]);
        let results = results.iter().map(|&result| self.function.ty(result));
        format!("({}) -> ({})", commas(arguments), commas(results.map(|ty| type_of(ty.element, &ty.shape))))
    }

    /// A fused group takes its operands, the other values that it reads, and then its sizes.
    pub(super) fn call_kernel(&mut self, op: &Op) -> Result<Vec<Tensor>> {
        let (function, region) = (self.function, &op.regions()[0]);
        let (mut captured, mut sizes) = (IndexSet::new(), IndexSet::new());
        let mut note = |value: Value| captured.extend(Some(value).filter(|value| self.tensors.contains_key(value)));
        region.walk(|inner| inner.operands.iter().copied().for_each(&mut note));
        region.results.iter().copied().for_each(note);
        region.walk(|inner| function.for_each_dim_of(inner, |dim| note_sizes(&mut sizes, dim)));
        region
            .results
            .iter()
            .flat_map(|&result| function.value(result).dims())
            .for_each(|dim| note_sizes(&mut sizes, dim));

        let (mut kernel, mut arguments) = (Writer::new(function, self.callees), Vec::new());
        for &value in region.params.iter().chain(&captured) {
            kernel.lines.name_after(&function.value(value).name);
            let tensor = Tensor::of(kernel.lines.fresh_name(), function.ty(value));
            arguments.push(format!("{}: {}", tensor.name, tensor.ty()));
            kernel.tensors.insert(value, tensor);
        }
        for &size in &sizes {
            kernel.lines.name_after(&size.to_string());
            let name = kernel.lines.fresh_name();
            arguments.push(format!("{name}: index"));
            kernel.bind(size, name);
        }
        kernel.block(&region.ops)?;
        let returned = kernel.tensors(&region.results)?;
        kernel.lines.add(format_args!("return {} : {}", names(&returned), types(&returned)));
        let (kind, body) = (Kind::of(&op.attrs)?.name(), kernel.lines.finish());
        let rest = format!(
            "({}) -> ({}) attributes {{irc.kernel = \"{kind}\"}} {{\n{body}  }}",
            commas(arguments),
            types(&returned)
        );

        let callee = self.callees.add(kind, rest);
        let tensors = self.tensors(&Vec::from_iter(op.operands.iter().chain(&captured).copied()))?;
        let indices = self.all_indices(sizes)?;
        Ok(self.call(&callee, &tensors, &indices, &op.results))
    }

    /// A collective, or another operation that is no loop nest. It takes its operands, the sizes in its attributes, and
    /// in a partitioned program the rank.
    pub(super) fn call_declared(&mut self, op: &Op) -> Result<Vec<Tensor>> {
        ensure!(op.regions().is_empty(), Unsupported, "{}: its regions cannot be written as linalg", op.origin());
        let (mut sizes, collective) = (IndexSet::new(), Collective::of(op.def));
        op.attrs.for_each_dim(|dim| note_sizes(&mut sizes, dim));
        sizes.retain(|size| size.as_symbol().is_none_or(|symbol| !op.defined_symbols().contains(&symbol)));
        let name = collective.map_or(op.def.name, Collective::name);
        let mut attributes = vec![format!("irc.operation = {}", string(name))];
        if collective.is_some() {
            attributes.extend(self.of_collective(&Transfer::read(&op.attrs)?[0])?);
        }
        attributes.extend(op.attrs.iter().map(|(key, value)| format!("irc.{key} = {}", string(&value.to_string()))));
        attributes.push(format!("irc.sizes = [{}]", commas(sizes.iter().map(|size| string(&size.to_string())))));

        let (tensors, mut indices) = (self.tensors(&op.operands)?, self.all_indices(sizes)?);
        indices.extend(self.rank.clone());
        let signature = self.signature(&tensors, indices.len(), &op.results);
        let callee =
            self.callees.add(name, format!("{signature} attributes {{\n    {}\n  }}", attributes.join(",\n    ")));
        Ok(self.call(&callee, &tensors, &indices, &op.results))
    }

    fn of_collective(&self, transfer: &Transfer) -> Result<Vec<String>> {
        let (mesh, axes) = (transfer.mesh(), transfer.axes());
        let groups = (0..Mesh::world_size(self.function.meshes())?)
            .filter(|&rank| axes.iter().all(|&axis| mesh.position(rank, axis) == 0));
        let groups: Vec<Vec<usize>> = groups.map(|first| mesh.group(first, &axes)).collect();
        let [from, to] =
            [&transfer.sources[0].ty, &transfer.to].map(|ty| ty.dist().as_deref().expect("a transfer has layouts"));
        let split_dims = |layout: &Layout| {
            let is_split = |&dim: &usize| {
                layout.mesh == mesh
                    && layout.dims[dim].parts().iter().flat_map(|part| &part.axes).any(|axis| axes.contains(axis))
            };
            Vec::from_iter((0..layout.dims.len()).filter(is_split))
        };
        let mut attributes = vec![
            format!("irc.groups = dense<{groups:?}> : tensor<{}x{}xi64>", groups.len(), groups[0].len()),
            format!("irc.axes = [{}]", commas(axes.iter().map(|&axis| string(mesh.axes()[axis].0.as_str())))),
            format!("irc.joined_dims = {:?}", split_dims(from)),
            format!("irc.split_dims = {:?}", split_dims(to)),
        ];
        let reducer = transfer.reduced_axes().first().and_then(|&axis| from.reducer_along(axis));
        attributes.extend(reducer.map(|reducer| format!("irc.reduce = \"{}\"", reducer.name())));
        Ok(attributes)
    }
}
