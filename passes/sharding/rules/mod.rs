//! How an operation's work can be split, derived from its description.

mod blocks;
pub mod exchanges;
pub mod linear;
mod sorting;
mod windows;

use std::sync::Arc;

use irc_dialects::Name;
use irc_dialects::internal::*;
use irc_dialects::ir::{
    Combine, Description, ElementType, Expr, FactorKind, Index, Op, OpDef, Outside, Reducer, Type, Window,
};
use irc_dialects::shape::{Dim, Facts};
use smallvec::{SmallVec, smallvec};

use self::blocks::Foreign;
use self::linear::Operands;
pub use self::sorting::{described, has_rule};
pub use self::windows::{Windows, is_piecewise};
use crate::unknown;

/// What splitting a factor does to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Each rank computes its own block.
    Block,
    /// Each rank computes a term of the whole.
    Term(Reducer),
    /// Each rank needs the totals of the ranks before it.
    Scan,
    /// Each rank offers its best few elements, and all choose among those.
    Select,
    /// The factor cannot be split.
    Whole,
}

/// A factor that the rule adds to the description's, and the dim that it lies in.
#[derive(Clone, Copy, Debug)]
pub struct AddedFactor {
    pub factor: usize,
    pub dim: usize,
}

/// A loop of an operation, with what splitting it takes.
#[derive(Clone, Copy, Debug)]
pub struct RuleFactor {
    pub size: Dim,
    pub effect: Effect,
    /// Whether a rank's share must be one unbroken range.
    pub unbroken: bool,
}

/// One way in which a dim follows the factors. At most one view of a dim is split at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    Product(SmallVec<[usize; 2]>),
    /// The dim is cut by the factor's axes, but the blocks do not line up, so their edges travel.
    Shifted(usize),
}

/// An operand or the result.
#[derive(Clone, Debug)]
pub struct Port {
    pub ty: Type,
    pub dims: Vec<SmallVec<[View; 1]>>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    /// The description's factors, and then those that only sharding needs.
    pub factors: Vec<RuleFactor>,
    /// The operands, and last the result.
    pub ports: Vec<Port>,
    /// None for a value that is only handed on.
    pub description: Option<Description>,
    /// The factor that stands for the dim of operand 0 which is indexed by data.
    pub lookup: Option<AddedFactor>,
    /// Factors of windows that move by whole multiples of them.
    pub units: Vec<AddedFactor>,
    /// If windows slide over operand 0, so that a rank runs the operation on its block with a halo.
    pub windows: Option<Windows>,
    pub foreign: Option<Foreign>,
}

/// What a rule depends on besides its operation.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub facts: &'a Arc<Facts>,
    /// Symbols that operations bind from data. Every rank must see such a dim whole.
    pub data_symbols: &'a [Name],
}

impl Rule {
    pub fn result(&self) -> &Port {
        self.ports.last().expect("a rule has a result")
    }

    pub fn operand_count(&self) -> usize {
        self.ports.len() - 1
    }

    pub fn is_contraction(&self) -> bool {
        self.description.as_ref().is_some_and(Description::is_contraction)
    }

    /// The sets of operands that can all be partial under a reducer, to give a partial result.
    pub fn carriers(&self, reducer: Reducer) -> SmallVec<[Operands; 2]> {
        self.description.as_ref().map_or(smallvec![Operands::ALL], |nest| linear::carriers(nest, reducer))
    }

    /// Whether the operation gives its operand unchanged.
    pub fn is_a_copy(&self) -> bool {
        let copies = |nest: &Description| is_piecewise(nest) && nest.operands == [nest.result.clone()];
        self.description.as_ref().is_some_and(copies)
    }

    /// Whether the result is the one operand again, rearranged or converted, so that a pin on it speaks for both.
    pub fn hands_pins_on(&self) -> bool {
        let converts = |nest: &Description| nest.combine == Combine::Assign && matches!(nest.body, Expr::Cast(..));
        self.description
            .as_ref()
            .is_none_or(|nest| nest.operands.len() == 1 && (nest.only_moves_data() || converts(nest)))
    }

    /// The rule of a value that is one of `operands`, unchanged.
    pub fn handing_on(operands: &[&Type], result: &Type, setting: Setting<'_>) -> Self {
        let port = |ty: &Type| Port {
            ty: ty.with_dist(None),
            dims: (0..ty.rank()).map(|dim| smallvec![View::Product(smallvec![dim])]).collect(),
        };
        let mut rule = Self {
            factors: result
                .shape
                .iter()
                .map(|&size| RuleFactor { size, effect: Effect::Block, unbroken: false })
                .collect(),
            ports: operands.iter().copied().chain([result]).map(port).collect(),
            description: None,
            lookup: None,
            units: Vec::new(),
            windows: None,
            foreign: None,
        };
        rule.keep_doubtful_factors_whole(setting);
        rule
    }

    pub fn derive(op: &Op, nest: Description, operands: &[&Type], setting: Setting<'_>) -> Self {
        let windows = Windows::of(op.def, &nest);
        let factor = |factor: &irc_dialects::ir::Factor| {
            let effect = match (factor.kind, nest.combine) {
                (FactorKind::Parallel, _) => Effect::Block,
                _ if windows == Some(Windows::Written) => Effect::Block,
                (FactorKind::Scanned, Combine::Fold(Reducer::Sum)) if runs_along_one_dim(&nest) => Effect::Scan,
                // The product of one rank's share easily overflows so short a range, where the whole does not.
                (_, Combine::Fold(Reducer::Prod)) if nest.ty.element == ElementType::F16 => Effect::Whole,
                (FactorKind::Reduced, Combine::Fold(reducer) | Combine::Update(Some(reducer))) => Effect::Term(reducer),
                (FactorKind::Reduced, Combine::Locate(_)) if sorting::selects(&nest) => Effect::Select,
                // The ranks that hold the extreme offer its position, and the first wins.
                (FactorKind::Reduced, Combine::Locate(_)) if runs_along_one_dim(&nest) => Effect::Term(Reducer::Min),
                _ => Effect::Whole,
            };
            RuleFactor { size: factor.size, effect, unbroken: matches!(effect, Effect::Scan | Effect::Select) }
        };
        let factors = nest.factors.iter().map(factor).collect();
        let foreign = Foreign::of(op, setting.facts);
        let mut rule =
            Self { factors, ports: Vec::new(), description: None, lookup: None, units: Vec::new(), windows, foreign };
        rule.keep_whole(nest.conditions.unsplit().iter().copied().filter(|&factor| factor < nest.factors.len()));
        let edges_travel = windows.is_some() || is_piecewise(&nest);
        for (port, (access, ty)) in nest.operands.iter().zip(operands).chain([(&nest.result, &&nest.ty)]).enumerate() {
            let views =
                access.iter().enumerate().map(|(dim, index)| rule.views(&nest, edges_travel, (port, dim), index, ty));
            let dims = views.collect();
            rule.ports.push(Port { ty: ty.with_dist(None), dims });
        }
        if is_piecewise(&nest) {
            (0..nest.ty.rank()).for_each(|dim| rule.add_unit(&nest, dim));
        }
        rule.keep_unseen_factors_whole(op.def, &nest);
        rule.keep_doubtful_factors_whole(setting);
        Self { description: Some(nest), ..rule }
    }

    fn add_factor(&mut self, size: Dim, effect: Effect) -> usize {
        self.factors.push(RuleFactor { size, effect, unbroken: false });
        self.factors.len() - 1
    }

    fn keep_whole(&mut self, factors: impl IntoIterator<Item = usize>) {
        factors.into_iter().for_each(|factor| self.factors[factor].effect = Effect::Whole);
    }

    fn views(
        &mut self,
        nest: &Description,
        edges_travel: bool,
        (port, dim): (usize, usize),
        index: &Index,
        ty: &Type,
    ) -> SmallVec<[View; 1]> {
        match index {
            Index::Product(factors) => return smallvec![View::Product(factors.clone())],
            Index::Stretch(factor) => self.factors[*factor].unbroken = true,
            Index::Window(Window { steps, .. }) if edges_travel => {
                let (moving, _) = steps[0];
                self.keep_whole(steps[1..].iter().map(|&(within, _)| within));
                self.factors[moving].unbroken = true;
                return smallvec![View::Shifted(moving)];
            }
            Index::Window(_) => self.keep_whole(index.factors()),
            Index::Data(_) => {
                if port == 0 && self.lookup.is_none() {
                    self.add_lookup(nest, dim, ty.shape[dim]);
                }
                let shared =
                    self.lookup.filter(|lookup| lookup.dim == dim && (port == 0 || port == nest.operands.len()));
                return shared.map(|lookup| View::Product(smallvec![lookup.factor])).into_iter().collect();
            }
            Index::Digit { factors, stride, .. } => {
                self.keep_whole(factors.iter().skip(1).copied());
                let count: Dim = factors.iter().map(|&factor| nest.factors[factor].size).product();
                if let Some(&first) = factors.first().filter(|_| ty.shape[dim] * *stride == count) {
                    // The most significant digit begins with the first factor, if that divides it.
                    if let Some(rest) =
                        ty.shape[dim].exact_div(nest.factors[first].size).filter(|_| nest.only_moves_data())
                    {
                        return smallvec![View::Product(smallvec![first, self.add_factor(rest, Effect::Whole)])];
                    }
                }
                let leads = |views: &Index| matches!(views, Index::Digit { factors: same, .. } if same == factors);
                if !nest.operands.get(port).is_some_and(|access| access[..dim].iter().any(leads)) {
                    self.keep_whole(factors.first().copied());
                }
            }
            other => unknown(other),
        }
        SmallVec::new()
    }

    /// A rank that holds some rows of a table answers for the indices that fall among them.
    fn add_lookup(&mut self, nest: &Description, dim: usize, size: Dim) {
        let nothing_else = if nest.ty.element == ElementType::Bool { Reducer::Any } else { Reducer::Sum };
        let effect = match nest.combine {
            _ if !has_plain_lookup(nest, dim) => Effect::Whole,
            Combine::Assign if nest.body == Expr::Operand(0) => Effect::Term(nothing_else),
            Combine::Update(Some(_)) if matches!(nest.body, Expr::Operand(_)) => Effect::Block,
            _ => Effect::Whole,
        };
        let factor = self.add_factor(size, effect);
        self.factors[factor].unbroken = true;
        self.lookup = Some(AddedFactor { factor, dim });
    }

    /// Where pieces begin at multiples of the shortest one, splitting within that unit moves nothing.
    fn add_unit(&mut self, nest: &Description, dim: usize) {
        let sizes: Vec<Dim> = self.ports.iter().map(|port| port.ty.shape[dim]).collect();
        let multiple = |size: Dim, unit: Dim| size.exact_div(unit).and_then(Dim::as_constant);
        let lines_up = |unit: Dim| {
            let whole_steps = |access: &irc_dialects::ir::Access| {
                matches!(&access[dim], Index::Window(window) if window.outside != Outside::Wraps
                    && window.steps[0].1 == Dim::ONE && multiple(window.offset, unit).is_some())
            };
            sizes.iter().all(|&size| multiple(size, unit).is_some_and(|count| count > 0))
                && nest.operands.iter().all(whole_steps)
        };
        let Some(unit) =
            [sizes[0], sizes[sizes.len() - 1]].into_iter().find(|&unit| unit != Dim::ONE && lines_up(unit))
        else {
            return;
        };
        let within = self.add_factor(unit, Effect::Block);
        self.units.push(AddedFactor { factor: within, dim });
        for (port, size) in sizes.into_iter().enumerate() {
            let count = self.add_factor(size.exact_div(unit).unwrap_or(Dim::ONE), Effect::Whole);
            self.ports[port].dims[dim].push(View::Product(smallvec![count, within]));
        }
    }

    /// A rank runs the operation itself on its blocks, which must therefore tell it the size of each split factor.
    fn keep_unseen_factors_whole(&mut self, def: &OpDef, nest: &Description) {
        if !def.takes_block_sizes() {
            let operands = nest.operands.iter().flatten();
            let leading: Vec<usize> = operands.filter_map(|index| index.factors().first().copied()).collect();
            self.keep_whole((0..nest.factors.len()).filter(|factor| !leading.contains(factor)));
        }
        if counted_factor(nest).is_none() {
            visit_positions(&nest.body, &mut |factor| self.keep_whole([factor]));
        }
    }

    fn keep_doubtful_factors_whole(&mut self, setting: Setting<'_>) {
        let from_data = |size: Dim| size.symbols().iter().any(|symbol| setting.data_symbols.contains(symbol));
        let mut doubtful: Vec<usize> = Vec::new();
        for (views, &size) in self.ports.iter().flat_map(|port| port.dims.iter().zip(&port.ty.shape)) {
            for view in views {
                let View::Product(factors) = view else { continue };
                let product = factors.iter().map(|&factor| self.factors[factor].size).product();
                let unproven = product != size && !setting.facts.equal(setting.facts.simplify(product), size);
                if unproven || (!setting.data_symbols.is_empty() && from_data(size)) {
                    doubtful.extend(factors);
                }
            }
        }
        // The same factor on two dims of one tensor reads a diagonal, which no layout holds.
        for port in &self.ports {
            let products = port.dims.iter().flatten().filter_map(|view| match view {
                View::Product(factors) => Some(factors),
                View::Shifted(_) => None,
            });
            let all: Vec<usize> = products.flatten().copied().collect();
            doubtful.extend((0..all.len()).filter(|&at| all[..at].contains(&all[at])).map(|at| all[at]));
        }
        self.keep_whole(doubtful);
    }
}

/// Whether a scan or a search goes over the elements of its one operand as they are, along one dim, keeping the others'
/// order. Only then can ranks exchange the totals or the extremes of their blocks.
fn runs_along_one_dim(nest: &Description) -> bool {
    let serial = nest.factors.iter().filter(|factor| factor.kind != FactorKind::Parallel);
    let is_scan = nest.factors.iter().any(|factor| factor.kind == FactorKind::Scanned);
    nest.body == Expr::Operand(0)
        && nest.operands == [Description::identity(nest.factors.len())]
        && serial.count() == 1
        && nest.result.iter().flat_map(Index::factors).is_sorted()
        && (!is_scan || nest.result == nest.operands[0])
}

/// Whether indices pick along just this dim of operand 0, and lie in the order of the elements that they move. Only
/// then does a mask over the indices serve for those elements.
fn has_plain_lookup(nest: &Description, dim: usize) -> bool {
    let lookup = &nest.operands[0][dim];
    let (&Index::Data(indices), &Expr::Operand(moved)) = (lookup, &nest.body) else { return false };
    let (of_indices, of_moved) =
        (&nest.operands[indices], if moved == 0 { &nest.result } else { &nest.operands[moved] });
    let is_spanned = |index: &&Index| **index != Index::unit() && of_indices.contains(index);
    nest.operands.iter().flatten().filter(|&index| index == lookup).count() == 1
        && of_moved.iter().filter(is_spanned).eq(of_indices.iter().filter(is_spanned))
}

/// The dim along which the result counts its own positions, if that is all that it does.
pub fn counted_factor(nest: &Description) -> Option<usize> {
    let body = if let Expr::Cast(_, inner) = &nest.body { inner } else { &nest.body };
    let plain = nest.combine == Combine::Assign && nest.result == Description::identity(nest.ty.rank());
    if let (Expr::Position(factor), true) = (body, plain) { Some(*factor) } else { None }
}

fn visit_positions(body: &Expr, visit: &mut impl FnMut(usize)) {
    match body {
        Expr::Position(factor) => visit(*factor),
        Expr::Unary(_, inner) | Expr::Cast(_, inner) => visit_positions(inner, visit),
        Expr::Binary(_, sides) => sides.iter().for_each(|side| visit_positions(side, visit)),
        Expr::Select(sides) => sides.iter().for_each(|side| visit_positions(side, visit)),
        Expr::Operand(_) | Expr::Constant(..) | Expr::FirstPresent(_) => {}
        other => unknown(other),
    }
}
