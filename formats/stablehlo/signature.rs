//! The entry function, and the names, sizes and pins of its arguments and results.

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::{Origin, Type, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::reader::{Reader, conform};
use super::symbols;
use super::syntax::{Dict, Func, Id, Module, Region};
use crate::import::emitter::Emitter;
use crate::import::identifier;

pub struct Entry<'m> {
    module: &'m Module<'m>,
    pub function: &'m Func<'m>,
    pub body: &'m Region<'m>,
}

impl<'m> Entry<'m> {
    /// `main`, or else the only public function.
    pub fn of(module: &'m Module<'m>) -> Result<Self> {
        let public: Vec<_> = module.functions.values().filter(|it| it.is_public && it.body.is_some()).collect();
        let function = match (module.functions.get("main"), &public[..]) {
            (Some(function), _) | (None, &[function]) => function,
            (None, []) => bail!(Invalid, "there is no public function"),
            _ => bail!(Invalid, "there are {} public functions, and none is `@main`", public.len()),
        };
        let body = function.body.as_ref().ok_or_else(|| error!(Invalid, "`@main` has no body").at(function.offset))?;
        Ok(Self { module, function, body })
    }

    /// The names at the parameters of the function that `jax.export` wraps in `main`, by the values given to it.
    fn wrapped_names(&self) -> FxHashMap<Id, &'m str> {
        let calls = self.body.ops.iter().filter_map(|op| Some((op, op.attrs.text("callee")?)));
        let wrapped = calls.filter(|(_, callee)| callee.starts_with("_wrapped_jax_export_main"));
        let passed = wrapped.filter_map(|(op, callee)| {
            Some(op.operands.iter().zip(&self.module.functions.get(callee)?.body.as_ref()?.params))
        });
        passed.flatten().filter_map(|(&given, &param)| Some((given, self.name_of(param)?))).collect()
    }

    fn name_of(&self, param: Id) -> Option<&'m str> {
        self.module.name_at(&self.module.value(param).location)
    }

    pub fn arguments(&self, b: &mut Emitter, reader: &mut Reader<'m>) -> Result<Values> {
        let (wrapped, stated) = (self.wrapped_names(), symbols::stated_dims(self.body));
        let mut taken: FxHashSet<String> =
            stated.values().flat_map(|dim| dim.symbols()).map(|symbol| symbol.to_string()).collect();
        let mut arguments = Values::new();
        for (position, &param) in self.body.params.iter().enumerate() {
            let (definition, attrs) = (self.module.value(param), self.function.param_attrs.get(position));
            for ty in definition.ty.tensors() {
                let given = self.name_of(param).or(wrapped.get(&param).copied());
                let given = given.or_else(|| attrs?.text("jax.arg_info").filter(|name| !name.is_empty()));
                let name = given.map_or_else(|| format!("arg{}", arguments.len()), str::to_owned);
                let dim = |(axis, size): (usize, &Option<i64>)| match size {
                    Some(size) => Dim::from(*size),
                    None => stated.get(&(param, axis)).copied().unwrap_or_else(|| {
                        Dim::symbol(&distinct(format!("{}_{axis}", identifier(&name)), '_', &mut taken))
                    }),
                };
                let ty = Type::new(ty.element, ty.dims.iter().enumerate().map(dim));
                let argument = b.input(&name, ty).map_err(|error| error.at(definition.offset))?;
                if let Some(sharding) = attrs.and_then(|attrs| attrs.get("sdy.sharding")) {
                    reader.meshes.pin_argument(b, argument, sharding)?;
                }
                arguments.push(argument);
            }
        }
        Ok(arguments)
    }

    pub fn outputs(&self, b: &mut Emitter, reader: &mut Reader<'m>, results: &[Value]) -> Result<()> {
        let Func { result_attrs, result_types, offset, .. } = self.function;
        let stated: Vec<_> =
            result_types.iter().enumerate().flat_map(|(at, ty)| ty.tensors().map(move |ty| (at, ty))).collect();
        if results.is_empty() || stated.len() != results.len() {
            return Err(error!(Invalid, "the function returns {} tensors", results.len()).at(*offset));
        }
        let mut taken = FxHashSet::default();
        for (position, (&result, (at, ty))) in results.iter().zip(stated).enumerate() {
            let attrs = result_attrs.get(at);
            let name = attrs.and_then(result_name).map_or_else(|| format!("out{position}"), str::to_owned);
            let name = distinct(name, '.', &mut taken);
            let origin = Origin { operation: "return", value: Arc::from(&*name), offset: Some(*offset) };
            b.set_origin(origin.clone());
            conform(b, result, ty).map_err(|error| origin.blame(error))?;
            let result = reader.meshes.constrain(b, result, attrs.and_then(|attrs| attrs.get("sdy.sharding")))?;
            b.output(&name, result)?;
        }
        Ok(())
    }
}

/// JAX calls results `result`, `result[0]` and so on where their only name is their position.
fn result_name<'a>(attrs: &'a Dict<'_>) -> Option<&'a str> {
    let is_position = |path: &str| path.bytes().all(|byte| byte.is_ascii_digit() || b"[]".contains(&byte));
    let name = attrs.text("jax.result_info")?;
    let path = name.strip_prefix("result").unwrap_or(name);
    let is_unnamed = path.is_empty() || (path.starts_with('[') && is_position(path));
    (!is_unnamed).then_some(name)
}

/// The name, with a number after it if it is taken.
fn distinct(mut name: String, separator: char, taken: &mut FxHashSet<String>) -> String {
    while !taken.insert(name.clone()) {
        name = format!("{name}{separator}{}", taken.len());
    }
    name
}
