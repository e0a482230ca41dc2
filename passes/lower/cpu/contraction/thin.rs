//! Products whose open sizes may leave one row or one column in a run. Packing and tiles would then take several times as
//! long as reading the matrix once, so such a run takes plain loops instead.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Constraint, Dim};

use super::left::is_window;
use super::{IsConstant, is_packed_once};
use crate::fusion::Group;
use crate::fusion::index::typical;
use crate::lower::Target;
use crate::lower::cpu::loops;
use crate::lower::form::Form;
use crate::lower::launch::{Buffer, Launch, Slot};

/// A smaller matrix stays in the cache, where packing it costs little.
const LEAST_ELEMENTS: i64 = 128 * 128;

/// The extents of the rows and of the columns, of those that may be 1 and are worth a schedule for that.
pub fn extents(group: &Group, form: &Form, is_constant: IsConstant) -> Vec<Dim> {
    if group.contractions().count() > 1 || group.nodes.iter().any(|node| is_window(group, node.result)) {
        return Vec::new();
    }
    let [rows, columns, depth] = [&form.rows, &form.columns, &form.depth].map(|axis| form.extent(axis));
    let may_be_one = |extent: Dim| {
        let is_symbol = |symbol: Dim| group.function.facts().decide(&Constraint::equal(symbol, 1)).is_none();
        let symbols = extent.symbols().into_iter().map(|name| Dim::from(Atom::Symbol(name)));
        extent != Dim::ONE && symbols.clone().product::<Dim>() == extent && symbols.into_iter().all(is_symbol)
    };
    let pays = |&(extent, other): &(Dim, Dim)| {
        may_be_one(extent) && extent != other && typical(other * depth) >= LEAST_ELEMENTS
    };
    let thin = [(rows, columns), (columns, rows)].into_iter().filter(pays).map(|(extent, _)| extent);
    thin.filter(|_| !is_packed_once(group, form, is_constant)).collect()
}

/// Adds loops for the runs in which `extent` is 1, and leaves the other runs to the phases that the launch has.
pub fn add_variant(
    launch: &mut Launch,
    group: &Group,
    extent: Dim,
    is_constant: IsConstant,
    target: Target,
) -> Result<()> {
    let Some(mut thin) = loops::lower_where_one(group, &extent.symbols(), target)? else { return Ok(()) };
    let is_one = extent.min((Dim::from(2) - extent).max(0));
    run_only_if(launch, Dim::ONE - is_one, is_constant);
    run_only_if(&mut thin, is_one, &vec![false; is_constant.len()]);
    launch.in_place.retain(|pair| thin.in_place.iter().any(|own| (own.input, own.output) == (pair.input, pair.output)));
    launch.append(thin, Ok)
}

/// What is prepared from weights is still prepared at load.
fn run_only_if(launch: &mut Launch, flag: Dim, is_constant: IsConstant) {
    let mut is_kept = vec![false; launch.temporaries.len()];
    for phase in &mut launch.phases {
        let varies = |slot: &Slot| matches!(*slot, Slot::Buffer(Buffer::Input(number)) if !is_constant[number]);
        match phase.prepares.filter(|_| !phase.frame.iter().any(varies)) {
            Some(Buffer::Temporary(number)) => is_kept[number] = true,
            _ => phase.tasks = phase.tasks * flag,
        }
    }
    for (temporary, _) in launch.temporaries.iter_mut().zip(is_kept).filter(|(_, is_kept)| !is_kept) {
        temporary.length = temporary.length * flag;
    }
}
