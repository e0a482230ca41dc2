//! Loops, branches and checks. Each construct has a form with closures, and a `begin`/`end` form for callers whose
//! state cannot be lent to one.

use irc_dialects::ir::ElementType;

use super::{Block, Builder, Operand, Parameter, Pointer, Statement, Ty, Val};
use crate::lower::launch::Fault;

/// The values that the body of an open loop is given.
pub struct Loop {
    pub index: Val,
    pub carried: Vec<Val>,
}

impl Builder {
    /// Opens `for index in (start..end).step_by(step)`, with values that are carried from one turn to the next.
    pub fn begin_for(&self, start: impl Operand, end: impl Operand, step: usize, initial: &[Val]) -> Loop {
        let mut operands =
            vec![start.value(self, ElementType::I64), end.value(self, ElementType::I64), self.index(step as i64)];
        operands.extend(initial);
        let state = &mut *self.state.borrow_mut();
        state.open(false, operands);
        let index = state.bound(Ty::INDEX);
        let carried: Vec<Val> = initial.iter().map(|value| state.bound(value.ty)).collect();
        state.innermost().block.arguments = [&[index], &carried[..]].concat();
        Loop { index, carried }
    }

    /// Closes the innermost loop with the values for its next turn, and gives those after its last.
    pub fn end_for(&self, next: &[Val]) -> Vec<Val> {
        let carried = self.state.borrow_mut().innermost().block.arguments[1..].to_vec();
        let (body, operands, _) = self.close(&self.matching(next, &carried));
        let state = &mut *self.state.borrow_mut();
        let results: Vec<Val> = carried.iter().map(|value| state.bound(value.ty)).collect();
        let statement = Statement::For { operands, body: Box::new(body), results: results.clone() };
        state.innermost().block.statements.push(statement);
        results
    }

    pub fn fold(
        &self,
        start: impl Operand,
        end: impl Operand,
        step: usize,
        initial: &[Val],
        body: impl FnOnce(Val, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let Loop { index, carried } = self.begin_for(start, end, step, initial);
        self.end_for(&body(index, &carried))
    }

    pub fn for_each(&self, start: impl Operand, end: impl Operand, step: usize, body: impl FnOnce(Val)) {
        body(self.begin_for(start, end, step, &[]).index);
        self.end_for(&[]);
    }

    pub fn begin_if(&self, condition: Val) {
        assert_eq!(condition.ty, Ty::new(ElementType::Bool, 1));
        self.state.borrow_mut().open(true, vec![condition]);
    }

    /// Closes the first branch with its values, and opens the second. May be left out where there are no values.
    pub fn begin_else(&self, yields: &[Val]) {
        let (first, operands, _) = self.close(yields);
        let state = &mut *self.state.borrow_mut();
        state.open(true, operands);
        state.innermost().first_branch = Some(first);
    }

    pub fn end_if(&self, yields: &[Val]) -> Vec<Val> {
        let expected = self.state.borrow_mut().innermost().first_branch.as_ref().map(|first| first.yields.clone());
        let (last, operands, first) = self.close(&self.matching(yields, &expected.unwrap_or_default()));
        let state = &mut *self.state.borrow_mut();
        let results: Vec<Val> = last.yields.iter().map(|value| state.bound(value.ty)).collect();
        let branches = Box::new(match first {
            Some(first) => [first, last],
            None => [last, Block::default()],
        });
        state.innermost().block.statements.push(Statement::If {
            condition: operands[0],
            branches,
            results: results.clone(),
        });
        results
    }

    /// Builds only one branch if the condition is a constant.
    pub fn if_else(
        &self,
        condition: Val,
        then: impl FnOnce() -> Vec<Val>,
        otherwise: impl FnOnce() -> Vec<Val>,
    ) -> Vec<Val> {
        match self.as_integer(condition) {
            Some(0) => otherwise(),
            Some(_) => then(),
            None => {
                self.begin_if(condition);
                self.begin_else(&then());
                self.end_if(&otherwise())
            }
        }
    }

    pub fn when(&self, condition: Val, then: impl FnOnce()) {
        let then = || {
            then();
            Vec::new()
        };
        self.if_else(condition, then, Vec::new);
    }

    /// Makes the run fail if any lane of `failed` is set. The message may show that lane's `{value}`, and
    /// the `{limit}`. The kernel goes on, so it must still keep within its buffers.
    pub fn fail_if(&self, failed: Val, fault: Fault, value: Val, limit: Val) {
        self.when(self.any(failed), || {
            let (number, _) = self.state.borrow_mut().faults.insert_full(fault);
            let shown = self.select(failed, self.cast(value, ElementType::I64), i64::MIN);
            let status = Pointer::writable(self.parameter(Parameter::Status, Ty::ADDRESS), ElementType::I64);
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

    fn close(&self, yields: &[Val]) -> (Block, Vec<Val>, Option<Block>) {
        let state = &mut *self.state.borrow_mut();
        assert!(yields.iter().all(|&value| state.in_scope(value)), "a region yields a value from a closed scope");
        let scope = state.scopes.pop().expect("a region is open");
        (Block { yields: yields.to_vec(), ..scope.block }, scope.operands, scope.first_branch)
    }
}
