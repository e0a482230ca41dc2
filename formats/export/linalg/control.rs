//! Branches and loops in `scf`: the program's own, and those that other operations are made of.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Op, Value};
use irc_dialects::shape::Dim;

use super::Writer;
use super::tensors::{Tensor, names, types};
use crate::export::syntax::commas;

/// The first value of something that a loop carries, and its type.
pub struct Start {
    pub name: String,
    pub ty: String,
}

impl Start {
    pub fn index(name: String) -> Self {
        Self { name, ty: "index".into() }
    }

    pub fn tensor(tensor: &Tensor) -> Self {
        Self { name: tensor.name.clone(), ty: tensor.ty() }
    }
}

impl Writer<'_> {
    /// Takes a value of some type through `count` turns. `turn` gets the number of the turn and the value.
    pub(super) fn counting(
        &mut self,
        count: Dim,
        first: &str,
        ty: &str,
        turn: impl FnOnce(&mut Self, &str, String) -> Result<String>,
    ) -> Result<String> {
        let range = format!("{} to {} step {}", self.index(Dim::ZERO)?, self.index(count)?, self.index(Dim::ONE)?);
        let [last, number, so_far] = [(); 3].map(|()| self.lines.fresh_name());
        self.lines.open(format_args!("{last} = scf.for {number} = {range} iter_args({so_far} = {first}) -> ({ty}) {{"));
        let next = self.scoped(|this| turn(this, &number, so_far))?;
        self.lines.add(format_args!("scf.yield {next} : {ty}"));
        self.lines.close("}");
        Ok(last)
    }

    /// Takes values through turns for as long as a condition holds.
    pub(super) fn looping(
        &mut self,
        first: &[Start],
        condition: impl FnOnce(&mut Self, &[String]) -> String,
        turn: impl FnOnce(&mut Self, &[String]) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        let (last, binding) = self.lines.fresh_results(first.len());
        let [tested, taken] = [(); 2].map(|()| Vec::from_iter(first.iter().map(|_| self.lines.fresh_name())));
        let starts = commas(tested.iter().zip(first).map(|(name, first)| format!("{name} = {}", first.name)));
        let types = commas(first.iter().map(|first| &first.ty));
        self.lines.open(format_args!("{binding} = scf.while ({starts}) : ({types}) -> ({types}) {{"));
        let holds = condition(self, &tested);
        self.lines.add(format_args!("scf.condition({holds}) {} : {types}", commas(&tested)));
        self.lines.divide("} do {");
        let declared = taken.iter().zip(first).map(|(name, first)| format!("{name}: {}", first.ty));
        self.lines.divide(format_args!("^bb0({}):", commas(declared)));
        let next = self.scoped(|this| turn(this, &taken))?;
        self.lines.add(format_args!("scf.yield {} : {types}", commas(next)));
        self.lines.close("}");
        Ok(last)
    }

    /// What `then` gives if a condition holds or there is none, and `otherwise` if it does not.
    pub(super) fn only_if(
        &mut self,
        condition: Option<String>,
        otherwise: &str,
        ty: &str,
        then: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<String> {
        let Some(condition) = condition else { return then(self) };
        let result = self.lines.fresh_name();
        self.lines.open(format_args!("{result} = scf.if {condition} -> ({ty}) {{"));
        let value = self.scoped(then)?;
        self.lines.add(format_args!("scf.yield {value} : {ty}"));
        self.lines.divide("} else {");
        self.lines.add(format_args!("scf.yield {otherwise} : {ty}"));
        self.lines.close("}");
        Ok(result)
    }

    fn condition(&mut self, value: Value) -> Result<String> {
        let tensor = self.tensor(value)?;
        Ok(self.extract(&tensor, &[]).name)
    }

    /// Values under the types of others.
    fn typed_as(&mut self, values: &[Value], like: &[Value]) -> Result<Vec<Tensor>> {
        let tensors = self.tensors(values)?.into_iter().zip(like);
        Ok(tensors.map(|(tensor, &like)| self.cast(tensor, &self.function.ty(like).shape)).collect())
    }

    /// The tensors that have these names and the types of these values.
    pub(super) fn named(&self, names: &[String], values: &[Value]) -> Vec<Tensor> {
        names.iter().zip(values).map(|(name, &value)| Tensor::of(name.clone(), self.function.ty(value))).collect()
    }

    pub(super) fn branch(&mut self, op: &Op) -> Result<Vec<Tensor>> {
        let (condition, (results, binding)) =
            (self.condition(op.operands[0])?, self.lines.fresh_results(op.results.len()));
        let results = self.named(&results, &op.results);
        let region = |this: &mut Self, region: &Block| {
            this.scoped(|this| {
                this.block(&region.ops)?;
                let yielded = this.typed_as(&region.results, &op.results)?;
                this.lines.add(format_args!("scf.yield {} : {}", names(&yielded), types(&yielded)));
                Ok(())
            })
        };
        self.lines.open(format_args!("{binding} = scf.if {condition} -> ({}) {{", types(&results)));
        region(self, &op.regions()[0])?;
        self.lines.divide("} else {");
        region(self, &op.regions()[1])?;
        self.lines.close("}");
        Ok(results)
    }

    /// The condition is carried as the first value.
    pub(super) fn repeat(&mut self, op: &Op) -> Result<Vec<Tensor>> {
        let (region, changing) = (&op.regions()[0], op.defined_symbols());
        let keeps_its_size = |param: &Tensor| {
            !param.shape.iter().filter_map(|dim| dim.as_symbol()).any(|symbol| changing.contains(&symbol))
        };
        let mut first = vec![Start { name: self.condition(op.operands[0])?, ty: "i1".into() }];
        first.extend(self.typed_as(&op.operands[1..], &region.params)?.iter().map(Start::tensor));
        let last = self.looping(
            &first,
            |_, carried| carried[0].clone(),
            |this, carried| {
                let params = this.named(&carried[1..], &region.params);
                this.bind_symbols(&changing, &params)?;
                this.tensors.extend(region.params.iter().copied().zip(params.clone()));
                this.block(&region.ops)?;
                let condition = this.condition(region.results[0])?;
                let next = this.typed_as(&region.results[1..], &region.params)?;
                Ok([condition].into_iter().chain(this.written_back(next, &params, keeps_its_size)?).collect())
            },
        )?;
        Ok(self.named(&last[1..], &op.results))
    }

    /// MLIR bufferizes a loop only if each turn leaves a value in the memory that it came in. The next values may still
    /// lie in that of others, so all are set aside before any is written.
    fn written_back(
        &mut self,
        mut next: Vec<Tensor>,
        params: &[Tensor],
        keeps_its_size: impl Fn(&Tensor) -> bool,
    ) -> Result<Vec<String>> {
        let moved: Vec<usize> =
            (0..next.len()).filter(|&at| next[at].name != params[at].name && keeps_its_size(&params[at])).collect();
        for &at in &moved {
            next[at] =
                self.empty(params[at].element, &params[at].shape).map(|aside| self.copy_into(&next[at], &aside))?;
        }
        for &at in &moved {
            next[at] = self.copy_into(&next[at], &params[at]);
        }
        Ok(next.into_iter().map(|tensor| tensor.name).collect())
    }
}
