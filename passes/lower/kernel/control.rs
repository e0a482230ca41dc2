//! Loops, branches and checks. A region is open just while the closure that fills it runs.

use std::convert::Infallible;

use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::{Block, KernelBuilder, Operand, Parameter, Pointer, Statement, Ty, Val};
use crate::lower::launch::Fault;

/// The turns of one loop: `(start..end).step_by(step)`.
#[derive(Clone, Copy)]
pub struct Turns {
    pub start: Val,
    pub end: Val,
    pub step: Val,
}

impl KernelBuilder {
    /// A loop with values that are carried from one turn to the next. Gives those after the last turn.
    pub fn try_fold<E>(
        &self,
        start: impl Operand,
        end: impl Operand,
        step: impl Operand,
        initial: &[Val],
        body: impl FnOnce(Val, &[Val]) -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        let Turns { start, end, step } = self.turns(start, end, step);
        let operands = [&[start, end, step], initial].concat();
        let types = [Ty::INDEX].into_iter().chain(initial.iter().map(|value| value.ty));
        let body = self.region(false, types, |arguments| {
            let next = body(arguments[0], &arguments[1..])?;
            Ok(self.matching(&next, initial))
        })?;
        let results = self.results_of(&body);
        self.push(Statement::For { operands, body: Box::new(body), results: results.clone() });
        Ok(results)
    }

    pub fn fold(
        &self,
        start: impl Operand,
        end: impl Operand,
        step: impl Operand,
        initial: &[Val],
        body: impl FnOnce(Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        infallible(self.try_fold(start, end, step, initial, |index, carried| Ok(body(index, carried))))
    }

    pub fn try_for_each<E>(
        &self,
        start: impl Operand,
        end: impl Operand,
        step: impl Operand,
        body: impl FnOnce(Val) -> Result<(), E>,
    ) -> Result<(), E> {
        self.try_fold(start, end, step, &[], |index, _| body(index).map(|()| Vec::new())).map(drop)
    }

    pub fn for_each(&self, start: impl Operand, end: impl Operand, step: impl Operand, body: impl FnOnce(Val)) {
        self.fold(start, end, step, &[], |index, _| {
            body(index);
            Vec::new()
        });
    }

    /// The loop over the tasks of this call, out of so many in all.
    pub fn for_each_task<E>(&self, tasks: Dim, body: impl FnOnce(Dim) -> Result<(), E>) -> Result<(), E> {
        let (begin, end) = self.task_range();
        self.try_for_each(begin, end, 1, |task| body(self.new_index(task, tasks)))
    }

    pub fn turns(&self, start: impl Operand, end: impl Operand, step: impl Operand) -> Turns {
        let index = ElementType::I64;
        Turns { start: start.value(self, index), end: end.value(self, index), step: step.value(self, index) }
    }

    /// Any number of loops inside each other, outermost first. `body` is given the index of each.
    pub fn try_fold_nest<E>(
        &self,
        loops: &[Turns],
        initial: &[Val],
        body: impl FnOnce(&[Val], &[Val]) -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        self.fold_inner_loops(loops, Vec::new(), initial, body)
    }

    pub fn fold_nest(
        &self,
        loops: &[Turns],
        initial: &[Val],
        body: impl FnOnce(&[Val], &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        infallible(self.try_fold_nest(loops, initial, |indices, carried| Ok(body(indices, carried))))
    }

    fn fold_inner_loops<E>(
        &self,
        loops: &[Turns],
        mut indices: Vec<Val>,
        initial: &[Val],
        body: impl FnOnce(&[Val], &[Val]) -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        let Some((outer, inner)) = loops.split_first() else { return body(&indices, initial) };
        self.try_fold(outer.start, outer.end, outer.step, initial, |index, carried| {
            indices.push(index);
            self.fold_inner_loops(inner, indices, carried, body)
        })
    }

    /// Builds only one branch if the condition is a constant.
    pub fn if_else(
        &self,
        condition: Val,
        then: impl FnOnce() -> Vec<Val>,
        otherwise: impl FnOnce() -> Vec<Val>,
    ) -> Vec<Val> {
        infallible(self.try_if_else(condition, || Ok(then()), || Ok(otherwise())))
    }

    pub fn try_if_else<E>(
        &self,
        condition: Val,
        then: impl FnOnce() -> Result<Vec<Val>, E>,
        otherwise: impl FnOnce() -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        match self.as_integer(condition) {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => self.branch(condition, then, otherwise),
        }
    }

    pub fn when(&self, condition: Val, then: impl FnOnce()) {
        let then = || {
            then();
            Vec::new()
        };
        self.if_else(condition, then, Vec::new);
    }

    /// Runs `then` where the condition holds. Nothing is hoisted out of it, even if the condition is a constant.
    pub fn guard<E>(&self, condition: Val, then: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        self.branch(condition, || then().map(|()| Vec::new()), || Ok(Vec::new())).map(drop)
    }

    /// As [`Self::guard`], for a value that is `otherwise` where the condition fails.
    pub fn guarded<E>(&self, condition: Val, otherwise: Val, then: impl FnOnce() -> Result<Val, E>) -> Result<Val, E> {
        let then = || then().map(|value| vec![self.splat(value, value.lanes().max(otherwise.lanes()))]);
        Ok(self.branch(condition, then, || Ok(vec![otherwise]))?[0])
    }

    fn branch<E>(
        &self,
        condition: Val,
        then: impl FnOnce() -> Result<Vec<Val>, E>,
        otherwise: impl FnOnce() -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        assert_eq!(condition.ty, Ty::new(ElementType::Bool, 1));
        let first = self.region(true, [], |_| then())?;
        let second = self.region(true, [], |_| Ok(self.matching(&otherwise()?, &first.yields)))?;
        let results = self.results_of(&second);
        self.push(Statement::If { condition, branches: Box::new([first, second]), results: results.clone() });
        Ok(results)
    }

    /// Makes the run fail if any lane of `failed` is set. The message may show that lane's `{value}`, and
    /// the `{limit}`. The kernel goes on, so it must still keep within its buffers.
    pub fn fail_if(&self, failed: Val, fault: Fault, value: Val, limit: Val) {
        self.when(self.any(failed), || {
            let (number, _) = self.state.borrow_mut().faults.insert_full(fault);
            let shown = self.select(failed, self.cast(value, ElementType::I64), i64::MIN);
            let status = Pointer::writable(self.parameter(Parameter::Status, Ty::ADDRESS), ElementType::I64);
            if self.capabilities.is_gpu {
                return self.report_first(status, number, self.reduce_lanes(shown, |a, b| self.max(a, b)), limit);
            }
            self.store(status, 0, self.index(number as i64 + 1), None);
            self.store(status, 1, self.reduce_lanes(shown, |a, b| self.max(a, b)), None);
            self.store(status, 2, limit, None);
        });
    }

    /// Spreads the scalars among `values` over the lanes that `expected` has.
    fn matching(&self, values: &[Val], expected: &[Val]) -> Vec<Val> {
        assert_eq!(values.len(), expected.len(), "a region yields the wrong number of values");
        let spread = |(&value, expected): (&Val, &Val)| {
            assert_eq!(value.element(), expected.element());
            self.splat(value, expected.lanes())
        };
        values.iter().zip(expected).map(spread).collect()
    }

    /// A block with arguments of these types, which `fill` is given. It yields what `fill` returns.
    fn region<E>(
        &self,
        is_branch: bool,
        types: impl IntoIterator<Item = Ty>,
        fill: impl FnOnce(&[Val]) -> Result<Vec<Val>, E>,
    ) -> Result<Block, E> {
        self.state.borrow_mut().open(is_branch);
        let arguments: Vec<Val> = types.into_iter().map(|ty| self.state.borrow_mut().bound(ty)).collect();
        let yields = fill(&arguments);
        let is_sound = yields.iter().flatten().all(|&value| self.in_scope(value));
        assert!(is_sound, "a region yields a value from a closed scope");
        let statements = self.state.borrow_mut().close();
        Ok(Block { arguments, statements, yields: yields? })
    }

    /// What a statement defines that gives the values which this block yields.
    fn results_of(&self, block: &Block) -> Vec<Val> {
        block.yields.iter().map(|value| self.state.borrow_mut().bound(value.ty)).collect()
    }

    fn push(&self, statement: Statement) {
        self.state.borrow_mut().innermost().statements.push(statement);
    }
}

fn infallible<T>(result: Result<T, Infallible>) -> T {
    let Ok(value) = result;
    value
}
