//! How an operation's work can be split, derived from its description.

use irc_dialects::Name;
use irc_dialects::ir::{
    Combine, Description, ElementType, Expr, FactorKind, Index, OpDef, Outside, Reducer, Type, Window,
};
use irc_dialects::shape::{Dim, Facts};
use irc_dialects::tensor;
use smallvec::{SmallVec, smallvec};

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
    /// The factor cannot be split.
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub struct Factor {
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
    pub factors: Vec<Factor>,
    /// The operands, and last the result.
    pub ports: Vec<Port>,
    /// None for a value that is only handed on.
    pub description: Option<Description>,
    /// The factor that stands for the dim of operand 0 which is indexed by data, and that dim.
    pub lookup: Option<(usize, usize)>,
    /// Factors of windows that move by whole multiples of them, each with its dim.
    pub units: Vec<(usize, usize)>,
}

/// What a rule depends on besides its operation.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub facts: &'a Facts,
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
            factors: result.shape.iter().map(|&size| Factor { size, effect: Effect::Block, unbroken: false }).collect(),
            ports: operands.iter().copied().chain([result]).map(port).collect(),
            description: None,
            lookup: None,
            units: Vec::new(),
        };
        rule.keep_doubtful_factors_whole(setting);
        rule
    }

    pub fn derive(def: &OpDef, nest: Description, operands: &[&Type], setting: Setting<'_>) -> Self {
        let factor = |factor: &irc_dialects::ir::Factor| {
            let effect = match (factor.kind, nest.combine) {
                (FactorKind::Parallel, _) => Effect::Block,
                (FactorKind::Scanned, Combine::Fold(Reducer::Sum)) => Effect::Scan,
                // The product of one rank's share easily overflows so short a range, where the whole does not.
                (_, Combine::Fold(Reducer::Prod)) if nest.ty.element == ElementType::F16 => Effect::Whole,
                (FactorKind::Reduced, Combine::Fold(reducer) | Combine::Update(Some(reducer))) => Effect::Term(reducer),
                // The ranks that hold the extreme offer its position, and the first wins.
                (FactorKind::Reduced, Combine::Locate(_)) => Effect::Term(Reducer::Min),
                _ => Effect::Whole,
            };
            Factor { size: factor.size, effect, unbroken: effect == Effect::Scan }
        };
        let factors = nest.factors.iter().map(factor).collect();
        let mut rule = Self { factors, ports: Vec::new(), description: None, lookup: None, units: Vec::new() };
        // Partition rewrites the padding of `unfold`, so no other window can have a halo.
        let slides = def == &tensor::UNFOLD || is_piecewise(&nest);
        for (port, (access, ty)) in nest.operands.iter().zip(operands).chain([(&nest.result, &&nest.ty)]).enumerate() {
            let views = access.iter().enumerate().map(|(dim, index)| rule.views(&nest, slides, (port, dim), index, ty));
            let dims = views.collect();
            rule.ports.push(Port { ty: ty.with_dist(None), dims });
        }
        if is_piecewise(&nest) {
            (0..nest.ty.rank()).for_each(|dim| rule.add_unit(&nest, dim));
        }
        rule.keep_unseen_factors_whole(def, &nest);
        rule.keep_doubtful_factors_whole(setting);
        Self { description: Some(nest), ..rule }
    }

    fn add_factor(&mut self, size: Dim, effect: Effect) -> usize {
        self.factors.push(Factor { size, effect, unbroken: false });
        self.factors.len() - 1
    }

    fn keep_whole(&mut self, factors: impl IntoIterator<Item = usize>) {
        factors.into_iter().for_each(|factor| self.factors[factor].effect = Effect::Whole);
    }

    fn views(
        &mut self,
        nest: &Description,
        slides: bool,
        (port, dim): (usize, usize),
        index: &Index,
        ty: &Type,
    ) -> SmallVec<[View; 1]> {
        match index {
            Index::Product(factors) => return smallvec![View::Product(factors.clone())],
            Index::Stretch(factor) => self.factors[*factor].unbroken = true,
            Index::Window(Window { steps, .. }) if slides => {
                self.keep_whole(steps[1..].iter().map(|step| step.0));
                self.factors[steps[0].0].unbroken = true;
                return smallvec![View::Shifted(steps[0].0)];
            }
            Index::Window(_) => self.keep_whole(index.factors()),
            Index::Data(_) => {
                if port == 0 && self.lookup.is_none() {
                    self.add_lookup(nest, dim, ty.shape[dim]);
                }
                let shared = self.lookup.filter(|lookup| lookup.1 == dim && (port == 0 || port == nest.operands.len()));
                return shared.map(|lookup| View::Product(smallvec![lookup.0])).into_iter().collect();
            }
            Index::Digit { factors, stride } => {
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
            Combine::Assign if nest.body == Expr::Operand(0) => Effect::Term(nothing_else),
            Combine::Update(Some(_)) if matches!(nest.body, Expr::Operand(_)) => Effect::Block,
            _ => Effect::Whole,
        };
        let factor = self.add_factor(size, effect);
        self.factors[factor].unbroken = true;
        self.lookup = Some((factor, dim));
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
        self.units.push((within, dim));
        for (port, size) in sizes.into_iter().enumerate() {
            let count = self.add_factor(size.exact_div(unit).unwrap_or(Dim::ONE), Effect::Whole);
            self.ports[port].dims[dim].push(View::Product(smallvec![count, within]));
        }
    }

    /// A rank runs the operation itself on its blocks, which must therefore tell it the size of each split factor.
    fn keep_unseen_factors_whole(&mut self, def: &OpDef, nest: &Description) {
        if !def.attrs.contains(&"shape") {
            let operands = nest.operands.iter().flatten();
            let leading: Vec<usize> = operands.filter_map(|index| index.factors().first().copied()).collect();
            self.keep_whole((0..nest.factors.len()).filter(|factor| !leading.contains(factor)));
        }
        // A dim that a reshape makes out of nothing has size 1 on every rank, however it is written.
        if def == &tensor::RESHAPE {
            let read: Vec<usize> = nest.operands.iter().flatten().flat_map(Index::factors).collect();
            self.keep_whole((0..nest.factors.len()).filter(|factor| !read.contains(factor)));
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
            doubtful
                .extend(all.iter().enumerate().filter(|(at, factor)| all[..*at].contains(factor)).map(|each| each.1));
        }
        self.keep_whole(doubtful);
    }
}

/// Whether the result is pieces of the operands, each shifted or strided along some dims.
pub fn is_piecewise(nest: &Description) -> bool {
    let keeps_dim = |(dim, index): (usize, &Index)| match index {
        Index::Window(window) => matches!(window.steps[..], [(factor, _)] if factor == dim),
        _ => *index == Index::factor(dim),
    };
    let keeps_dims =
        |access: &irc_dialects::ir::Access| access.len() == nest.ty.rank() && access.iter().enumerate().all(keeps_dim);
    nest.only_moves_data()
        && nest.result == Description::identity(nest.ty.rank())
        && !nest.operands.is_empty()
        && nest.operands.iter().all(keeps_dims)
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
