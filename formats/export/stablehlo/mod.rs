//! The global program as StableHLO, with its layouts as `sdy` shardings.
//!
//! A primitive becomes a [`nest`] of known sizes. Its operands are brought to one dim a loop (`read`), its body is
//! computed on whole tensors (`elementwise`), and the values are combined (`combine`, `products`, `windows`, `indexed`).

mod combine;
mod control;
mod elementwise;
mod indexed;
mod nest;
mod products;
mod read;
mod shardings;
mod signature;
mod tensors;
mod windows;

use irc_dialects::dist::Collective;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, ElementType, Function, Op, Value};
use irc_dialects::{Result, bail, cf, ensure, fusion, interrupt, tensor};
use rustc_hash::FxHashMap;

use self::nest::{Nest, Operand};
use self::shardings::Shardings;
use self::tensors::{Tensor, sizes};
use super::lines::Lines;

/// A module, and what it could not say of the plan.
pub struct Module {
    pub text: String,
    pub warnings: Vec<String>,
}

/// Writes a function that has no composite. Each of its layouts becomes a constraint.
pub fn write(function: &Function) -> Result<Module> {
    let mut writer = Writer {
        function,
        lines: Lines::new(),
        tensors: FxHashMap::default(),
        deferred: FxHashMap::default(),
        shardings: Shardings::new(function.meshes())?,
    };
    let module = writer.module()?;
    let mut warnings = writer.shardings.warnings();
    if !function.unkept().is_empty() {
        warnings.push("XLA chooses itself what it keeps, so `recompute` and `regather` are left out".into());
    }
    let comments: String = warnings.iter().map(|warning| format!("// {warning}\n")).collect();
    Ok(Module { text: comments + &module, warnings })
}

/// An error unless the function is one that StableHLO can hold: global, and with every size known.
pub fn check(function: &Function) -> Result<()> {
    let is_local = function.is_partitioned();
    ensure!(!is_local, Invalid, "StableHLO holds the global program, so it must be written before `partition`");
    let is_pipelined = function.pipeline().is_some() || function.meshes().iter().any(|mesh| mesh.time().is_some());
    ensure!(
        !is_pipelined,
        Unsupported,
        "XLA runs one program on all ranks, and has no pipelines; take `[pipeline]` out of the plan"
    );
    if let Some(mesh) = function.meshes().iter().find(|mesh| mesh.chosen_ranks().is_some()) {
        bail!(Unsupported, "the mesh `{}` lists its ranks, which irc cannot write for XLA", mesh.name());
    }
    let mut sized_by_data = None;
    function.walk(|op| sized_by_data = sized_by_data.or(Some(op).filter(|op| !op.defined_symbols().is_empty())));
    if let Some(op) = sized_by_data {
        let error = irc_dialects::error!(Unsupported, "the data decide a size here, which XLA cannot compile");
        return Err(op.origin().blame(error));
    }
    let open = super::symbols(function);
    let flags: Vec<String> = open.iter().map(|symbol| format!("{symbol}=SIZE")).collect();
    ensure!(open.is_empty(), Input, "XLA compiles for fixed sizes only; bind them with --dim {}", flags.join(","));
    Ok(())
}

struct Writer<'a> {
    function: &'a Function,
    lines: Lines,
    /// The elements of each value. They may lie in another shape than the value's, until a user needs that.
    tensors: FxHashMap<Value, Tensor>,
    /// Windows, and reshapes of them, that are written only if a user cannot slide over their source itself.
    deferred: FxHashMap<Value, &'a Op>,
    shardings: Shardings,
}

impl<'a> Writer<'a> {
    fn block(&mut self, ops: &'a [Op]) -> Result<()> {
        for op in ops {
            interrupt::check()?;
            let reshapes_windows = op.def == &tensor::RESHAPE && self.deferred.contains_key(&op.operands[0]);
            if op.def == &tensor::UNFOLD || reshapes_windows {
                self.deferred.insert(op.result(), op);
                continue;
            }
            self.lines.name_after(&op.origin().value);
            let results = self.operation(op).map_err(|error| super::blame(op, error))?;
            for (&value, result) in op.results.iter().zip(results) {
                self.define(value, result)?;
            }
        }
        Ok(())
    }

    fn define(&mut self, value: Value, tensor: Tensor) -> Result<()> {
        let tensor = self.constrained(tensor, value)?;
        self.tensors.insert(value, tensor);
        Ok(())
    }

    /// The elements of a value, in whatever shape they have.
    fn elements(&mut self, value: Value) -> Result<Tensor> {
        let data = self.function.value(value);
        if let Some(number) = data.literal {
            return self.scalar(number, data.ty.element);
        }
        match self.deferred.get(&value) {
            Some(&op) => self.primitive(op).and_then(|windows| self.constrained(windows, value)),
            None => Ok(self.tensors[&value].clone()),
        }
    }

    /// A value in its own shape.
    fn value(&mut self, value: Value) -> Result<Tensor> {
        let elements = self.elements(value)?;
        Ok(self.reshape(elements, &sizes(&self.function.ty(value).shape)?))
    }

    fn values(&mut self, values: &[Value]) -> Result<Vec<Tensor>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn operation(&mut self, op: &'a Op) -> Result<Vec<Tensor>> {
        match op.def {
            def if def.is_primitive() => Ok(vec![self.primitive(op)?]),
            def if def == &tensor::CONSTANT => {
                let ty = self.function.ty(op.result());
                Ok(vec![self.listed(&op.attrs.scalars("values")?, ty.element, &sizes(&ty.shape)?)?])
            }
            def if def == &tensor::extra::ARGSORT => Ok(vec![self.argsort(op)?]),
            def if def == &tensor::extra::BITCAST => {
                let (x, to) = (self.elements(op.operands[0])?, self.function.ty(op.result()).element);
                if x.element == ElementType::Bool {
                    // StableHLO's `i1` is one bit, and irc's `bool` a byte.
                    return Ok(vec![self.convert(x, to)]);
                }
                Ok(vec![self.typed(format_args!("stablehlo.bitcast_convert {}", x.name), &[&x], to, x.shape.clone())])
            }
            def if def == &cf::IF => self.branch(op),
            def if def == &cf::WHILE => self.repeat(op),
            def if def == &fusion::GROUP => {
                let operands = self.values(&op.operands)?;
                self.region(&op.regions()[0], operands)
            }
            def if Collective::of(def).is_some() => bail!(Invalid, "a global program has no collectives"),
            def => bail!(Unsupported, "StableHLO has nothing like `{}`", def.name),
        }
    }

    fn primitive(&mut self, op: &Op) -> Result<Tensor> {
        if let Some(need) = self.function.requirements(op)?.first() {
            bail!(Input, "{need} does not hold");
        }
        let mut nest = Nest::of(self.function, op)?;
        if nest.result.count() == 0 {
            return self.full(0.into(), nest.element, &sizes(&self.function.ty(op.result()).shape)?);
        }
        if nest.is_copy() {
            return self.elements(nest.operands[0].value);
        }
        match nest.combine {
            Combine::Assign => {
                let loops = nest.result.loops();
                self.body(&nest, &loops)
            }
            Combine::Fold(reducer) => {
                for at in 0..nest.operands.len() {
                    if let Some(source) = self.under_windows(&nest.operands[at])? {
                        nest.operands[at] = source;
                    }
                }
                self.fold(&nest, reducer)
            }
            Combine::Locate(reducer) => self.locate(&nest, reducer),
            Combine::Update(reducer) => self.update(&nest, reducer),
            other => Err(super::unknown(other)),
        }
    }

    /// An operand that is deferred windows, as a read of the tensor that they slide over.
    fn under_windows(&self, operand: &Operand) -> Result<Option<Operand>> {
        let mut value = operand.value;
        while let Some(&op) = self.deferred.get(&value) {
            if op.def == &tensor::UNFOLD {
                return Ok(Nest::of(self.function, op)?.read_through(&operand.view));
            }
            value = op.operands[0];
        }
        Ok(None)
    }
}
