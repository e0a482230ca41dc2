//! Removes the operations and weights that no result depends on, unless they have a pin.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::{Name, cf};
use rustc_hash::FxHashSet;

pub(super) fn remove(function: &mut Function) {
    let mut ops = std::mem::take(&mut function.ops);
    let values = function.values().iter().map(|data| data.ty.dist().is_some()).collect();
    let mut live = Live { function, values, symbols: FxHashSet::default() };
    function.outputs().iter().for_each(|output| live.values[output.value.index()] = true);
    live.sweep(&mut ops);
    let values = live.values;
    function.params_mut().retain(|param| param.weight.is_none() || values[param.value.index()]);
    function.ops = ops;
}

struct Live<'a> {
    function: &'a Function,
    values: Vec<bool>,
    /// An operation that binds one of these from its data is needed for that alone.
    symbols: FxHashSet<Name>,
}

impl Live<'_> {
    fn mark(&mut self, value: Value) {
        self.values[value.index()] = true;
    }

    fn sweep(&mut self, ops: &mut Vec<Op>) {
        ops.reverse();
        ops.retain_mut(|op| self.keep(op));
        ops.reverse();
    }

    fn keep(&mut self, op: &mut Op) -> bool {
        let is_read = op.results.iter().any(|result| self.values[result.index()]);
        if !is_read && !op.defined_symbols().iter().any(|symbol| self.symbols.contains(symbol)) {
            return false;
        }
        if cf::is_control_flow(op.def) {
            for region in op.regions_mut() {
                region.results.iter().for_each(|&result| self.mark(result));
                self.sweep(&mut region.ops);
            }
        }
        op.for_each_use(|value| self.mark(value));
        self.symbols.extend(self.function.symbols_used_by(op));
        true
    }
}
