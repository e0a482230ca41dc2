//! The module around the operations: its meshes, and the arguments and results of `main`.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Type;
use rustc_hash::FxHashMap;

use super::Writer;
use super::tensors::{Tensor, names, sizes, types};
use crate::export::lines::Lines;
use crate::export::parameters;
use crate::export::syntax::{commas, signature_list, string, symbol};

impl Writer<'_> {
    pub(super) fn module(&mut self) -> Result<String> {
        let arguments = self.arguments()?;
        self.block(&self.function.ops)?;
        let results = self.results()?;
        let body = std::mem::replace(&mut self.lines, Lines::new()).finish();

        let (name, ranks, meshes) = (symbol(&self.function.name), self.shardings.ranks(), self.shardings.meshes());
        let [arguments, results] = [arguments, results].map(|list| signature_list(&list));
        Ok(format!(
            "module {name} attributes {{mhlo.num_partitions = {ranks} : i32, mhlo.num_replicas = 1 : i32}} {{\n\
             {meshes}  func.func public @main{arguments} -> {results} {{\n{body}  }}\n}}\n"
        ))
    }

    fn arguments(&mut self) -> Result<Vec<String>> {
        let function = self.function;
        let replaced: FxHashMap<_, _> = function.replaced_arguments().into_iter().collect();
        let mut arguments = Vec::new();
        for (position, param) in parameters(function).enumerate() {
            let (name, ty) = (&function.value(param.value).name, function.ty(param.value));
            let (sharding, is_exact) = self.shardings.at_boundary("argument", name, ty)?;
            let mut attributes =
                Vec::from_iter(sharding.iter().map(|sharding| format!("sdy.sharding = #sdy.sharding{sharding}")));
            let takes_its_place =
                |&&result: &&usize| same_blocks(function.output_type(&function.outputs()[result]), ty);
            if let Some(result) = replaced.get(&param.value).filter(takes_its_place) {
                attributes.push(format!("tf.aliasing_output = {result} : i32"));
            }
            let mut tensor = Tensor::new(format!("%arg{position}"), ty.element, sizes(&ty.shape)?);
            tensor.sharding = sharding.filter(|_| is_exact);
            arguments.push(format!("{}: {}{} loc({})", tensor.name, tensor.ty(), braced(&attributes), string(name)));
            self.lines.name_after(name);
            self.define(param.value, tensor)?;
        }
        Ok(arguments)
    }

    fn results(&mut self) -> Result<Vec<String>> {
        let (function, mut results, mut returned) = (self.function, Vec::new(), Vec::new());
        for output in function.outputs() {
            self.lines.name_after(&output.name);
            let tensor = self.value(output.value)?;
            let (sharding, _) = self.shardings.at_boundary("result", &output.name, function.output_type(output))?;
            let mut attributes = vec![format!("jax.result_info = {}", string(&output.name))];
            attributes.extend(sharding.map(|sharding| format!("sdy.sharding = #sdy.sharding{sharding}")));
            results.push(tensor.ty() + &braced(&attributes));
            returned.push(tensor);
        }
        self.lines.add(format_args!("return {} : {}", names(&returned), types(&returned)));
        Ok(results)
    }
}

fn same_blocks(a: &Type, b: &Type) -> bool {
    a.element == b.element && a.shape == b.shape && a.dist() == b.dist()
}

fn braced(attributes: &[String]) -> String {
    if attributes.is_empty() { String::new() } else { format!(" {{{}}}", commas(attributes)) }
}
