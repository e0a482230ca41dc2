//! The program's own function: its arguments, the sizes that they show, and its results.

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::Type;
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Name, Result};

use super::Writer;
use super::tensors::{Tensor, names, types};
use crate::export::syntax::{commas, signature_list, string, symbol};
use crate::export::{parameters, symbols};

/// What MLIR's type does not say of an argument or a result: its name, its sign, its dims and its layout.
fn described(name: &str, ty: &Type) -> String {
    format!("{{irc.name = {}, irc.type = {}}}", string(name), string(&ty.to_string()))
}

impl Writer<'_> {
    pub(super) fn main(mut self) -> Result<String> {
        let (function, mut arguments, mut given) = (self.function, Vec::new(), Vec::new());
        for param in parameters(function) {
            let name = &function.value(param.value).name;
            self.lines.name_after(name);
            let tensor = Tensor::of(self.lines.fresh_name(), function.ty(param.value));
            arguments.push(format!(
                "{}: {} {}",
                tensor.name,
                tensor.ty(),
                described(name, function.global_type(param))
            ));
            self.tensors.insert(param.value, tensor.clone());
            given.push(tensor);
        }
        let rank = function.is_partitioned().then(|| self.bind_coordinates()).transpose()?;
        for symbol in self.solve_symbols(&given)? {
            let name = self.indices[0][&Atom::Symbol(symbol).into()].clone();
            arguments.push(format!("{name}: index {{irc.size = {}}}", string(symbol.as_str())));
        }
        arguments.extend(rank.map(|rank| format!("{rank}: index {{irc.rank}}")));

        self.block(&function.ops)?;
        let returned = self.tensors(&Vec::from_iter(function.outputs().iter().map(|output| output.value)))?;
        self.lines.add(format_args!("return {} : {}", names(&returned), types(&returned)));
        let results = function.outputs().iter().zip(&returned);
        let results = results.map(|(output, tensor)| {
            format!("{} {}", tensor.ty(), described(&output.name, function.output_type(output)))
        });

        let facts: Vec<String> = function.facts().constraints().map(|fact| string(&fact.to_string())).collect();
        let meshes: Vec<String> = function.meshes().iter().map(|mesh| string(&mesh.to_string())).collect();
        let stated = [("assumes", facts), ("meshes", meshes)].into_iter().filter(|(_, list)| !list.is_empty());
        let attributes = commas(stated.map(|(key, list)| format!("irc.{key} = [{}]", commas(list))));
        let attributes = if attributes.is_empty() { attributes } else { format!(" attributes {{{attributes}}}") };
        let [arguments, results] = [arguments, results.collect()].map(|list| signature_list(&list));
        Ok(format!(
            "  func.func {}{arguments} -> {results}{attributes} {{\n{}  }}\n",
            symbol(&function.name),
            self.lines.finish()
        ))
    }

    /// Computes the coordinates from the number of the rank, and gives the name of that.
    fn bind_coordinates(&mut self) -> Result<String> {
        self.lines.name_after("rank");
        let rank = self.lines.fresh_name();
        for &mesh in self.function.meshes() {
            for axis in (0..mesh.axes().len()).filter(|&axis| mesh.size(axis) > 1) {
                self.lines.name_after(mesh.coord_name(axis).as_str());
                let (stride, size) = (self.index(mesh.stride(axis).into())?, self.index(mesh.size(axis).into())?);
                let line = self.on_indices("divui", &rank, &stride);
                let position = self.on_indices("remui", &line, &size);
                self.bind(mesh.coord(axis), position);
            }
        }
        self.rank = Some(rank.clone());
        Ok(rank)
    }

    /// Computes the symbols from the dims of the arguments. Gives those that must be arguments themselves.
    fn solve_symbols(&mut self, arguments: &[Tensor]) -> Result<Vec<Name>> {
        let function = self.function;
        let mut open = symbols(function);
        function.walk(|op| open.retain(|symbol| !op.defined_symbols().contains(symbol)));
        let dims: Vec<(&Tensor, usize)> =
            arguments.iter().flat_map(|tensor| (0..tensor.shape.len()).map(move |dim| (tensor, dim))).collect();
        let mut passed = Vec::new();
        while let Some(&first) = open.first() {
            let solutions =
                dims.iter().filter_map(|&(tensor, dim)| Some((tensor, dim, linear(tensor.shape[dim], &open)?)));
            let simplest = solutions.min_by_key(|&(tensor, dim, _)| tensor.shape[dim].as_symbol().is_none());
            let Some((tensor, dim, Linear { symbol, coefficient, rest })) = simplest else {
                self.lines.name_after(first.as_str());
                let name = self.lines.fresh_name();
                self.bind(Atom::Symbol(first).into(), name);
                passed.extend(open.shift_remove_index(0));
                continue;
            };
            self.lines.name_after(symbol.as_str());
            let mut value = self.dim_of(tensor, dim)?;
            for (operation, operand, neutral) in [("subi", rest, Dim::ZERO), ("divsi", coefficient.into(), Dim::ONE)] {
                if operand != neutral {
                    value = self.index(operand).map(|operand| self.on_indices(operation, &value, &operand))?;
                }
            }
            self.bind(Atom::Symbol(symbol).into(), value);
            open.shift_remove(&symbol);
        }
        Ok(passed)
    }
}

/// `symbol * coefficient + rest`.
struct Linear {
    symbol: Name,
    coefficient: i64,
    rest: Dim,
}

/// A dim in that form, if only that symbol is open.
fn linear(dim: Dim, open: &IndexSet<Name>) -> Option<Linear> {
    dim.terms().iter().find_map(|term| {
        let [Atom::Symbol(symbol)] = term.atoms[..] else { return None };
        let rest = dim - Dim::from(term.clone());
        let is_solved = open.contains(&symbol) && rest.symbols().iter().all(|other| !open.contains(other));
        is_solved.then_some(Linear { symbol, coefficient: term.coefficient, rest })
    })
}
