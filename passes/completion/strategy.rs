//! One way to split an operation, and the layouts that it asks of the operands and gives the result.

use irc_dialects::dist::{
    Axes, Axis, Collective, DimLayout, Halo, Layout, Mesh, Part, Parts, Shift, Source, Transfer, keeping, nominal,
    spelled_out,
};
use irc_dialects::ir::{Combine, Expr, Index, Outside, Reducer, Type};
use irc_dialects::shape::Dim;
use smallvec::smallvec;

use super::cost::{self, Cost};
use super::linear::Operands;
use super::rule::{Effect, Port, Rule, View};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strategy {
    pub mesh: Mesh,
    /// How each factor of the rule is cut.
    pub factors: Vec<Parts>,
    /// The axes along which some operands are partial, and the result stays so.
    pub carried: Vec<(Reducer, Axis, Operands)>,
}

pub fn axes_of(parts: &[Part]) -> Axes {
    parts.iter().flat_map(|part| part.axes.iter().copied()).collect()
}

impl Strategy {
    /// Every rank does all of the work.
    pub fn replicated(rule: &Rule, mesh: Mesh) -> Self {
        Self { mesh, factors: vec![Parts::new(); rule.factors.len()], carried: Vec::new() }
    }

    pub fn without(&self, axis: Axis) -> Self {
        Self {
            mesh: self.mesh,
            factors: self.factors.iter().map(|parts| keeping(parts, self.mesh, |other| other != axis)).collect(),
            carried: self.carried.iter().copied().filter(|entry| entry.1 != axis).collect(),
        }
    }

    pub fn splits(&self, factor: usize) -> bool {
        !self.factors[factor].is_empty()
    }

    /// The factor that an axis cuts.
    pub fn factor_on(&self, axis: Axis) -> Option<usize> {
        self.factors.iter().position(|parts| axes_of(parts).contains(&axis))
    }

    fn uses(&self, view: &View) -> bool {
        match view {
            View::Product(factors) => factors.iter().any(|&factor| self.splits(factor)),
            View::Shifted(factor) => self.splits(*factor),
        }
    }

    pub fn is_valid(&self, rule: &Rule) -> bool {
        let fits = |(parts, factor): (&Parts, &super::rule::Factor)| {
            parts.is_empty() || (factor.effect != Effect::Whole && (parts.len() == 1 || !factor.unbroken))
        };
        let mut dims = rule.ports.iter().flat_map(|port| &port.dims);
        self.factors.iter().zip(&rule.factors).all(fits)
            && dims.all(|views| views.iter().filter(|view| self.uses(view)).count() <= 1)
            && self.partial(rule, rule.operand_count()).windows(2).all(|pair| pair[0].0 == pair[1].0)
            && !(self.shifts(rule) && rule.units.iter().any(|unit| self.splits(unit.0)))
    }

    /// How a dim of a port is cut.
    pub fn parts(&self, rule: &Rule, port: &Port, dim: usize) -> Parts {
        let size = port.ty.shape[dim];
        match port.dims[dim].iter().find(|view| self.uses(view)) {
            None => Parts::new(),
            Some(View::Shifted(factor)) => smallvec![Part { size, axes: axes_of(&self.factors[*factor]) }],
            Some(View::Product(factors)) => {
                let spelled = |&factor: &usize| spelled_out(&self.factors[factor], rule.factors[factor].size);
                let mut parts: Parts = factors.iter().flat_map(spelled).collect();
                if let [only] = &mut parts[..] {
                    only.size = size;
                }
                parts
            }
        }
    }

    fn partial(&self, rule: &Rule, port: usize) -> Vec<(Reducer, Axis)> {
        let is_result = port == rule.operand_count();
        let carried = self.carried.iter().filter(|entry| is_result || entry.2.meets(Operands::only(port)));
        let mut partial: Vec<_> = carried.map(|entry| (entry.0, entry.1)).collect();
        // What an update starts from must be counted once among the ranks that share the updates.
        let is_start =
            port == 0 && rule.description.as_ref().is_some_and(|nest| matches!(nest.combine, Combine::Update(_)));
        for (parts, factor) in self.factors.iter().zip(&rule.factors) {
            if let (Effect::Term(reducer), true) = (factor.effect, is_result || is_start) {
                partial.extend(axes_of(parts).into_iter().map(|axis| (reducer, axis)));
            }
        }
        partial
    }

    /// The global type and layout of each operand, and last of the result.
    pub fn types(&self, rule: &Rule) -> Vec<Type> {
        let ty = |(at, port): (usize, &Port)| {
            let dims = (0..port.ty.rank()).map(|dim| DimLayout::Parts(self.parts(rule, port, dim))).collect();
            port.ty.with_dist(Some(Layout::new(self.mesh, dims, self.partial(rule, at)).into()))
        };
        rule.ports.iter().enumerate().map(ty).collect()
    }

    fn shifts(&self, rule: &Rule) -> bool {
        let mut views = rule.ports.iter().flat_map(|port| port.dims.iter().flatten());
        views.any(|view| matches!(view, View::Shifted(_)) && self.uses(view))
    }

    /// What brings each rank the elements that its windows cover, where some lie on other ranks.
    pub fn transfer(&self, rule: &Rule, types: &[Type]) -> Option<Transfer> {
        let nest = rule.description.as_ref().filter(|_| self.shifts(rule))?;
        let (result, operands) = types.split_last()?;
        let slides = operands[0].rank() != result.rank();
        let (mut to, mut halos, mut sources, mut gaps) = (result.clone(), Vec::new(), Vec::new(), false);
        if slides {
            to = operands[0].clone();
        }
        for (access, ty) in nest.operands.iter().zip(operands) {
            let mut shifts = Vec::new();
            for (dim, index) in access.iter().enumerate() {
                let Index::Window(window) = index else { continue };
                let (factor, mut step) = window.steps[0];
                if slides && !self.splits(factor) {
                    continue;
                }
                if let Some(&(within, dilation)) = window.steps.get(1) {
                    halos.push(Halo { dim, stride: step, extent: (rule.factors[within].size - 1) * dilation + 1 });
                    let mut layout = to.dist.as_deref()?.clone();
                    layout.dims[dim] = DimLayout::Parts(self.factors[factor].clone());
                    (to.shape[dim], to.dist, step) = (rule.factors[factor].size, Some(layout.into()), Dim::ONE);
                }
                gaps |= window.outside == Outside::Absent;
                let wraps = window.outside == Outside::Wraps;
                shifts.push(Shift { dim, offset: window.offset, step, low: Dim::ZERO, high: ty.shape[dim], wraps });
            }
            sources.push(Source { ty: ty.clone(), shifts });
        }
        let fill = if let (Expr::FirstPresent(fill), true, 1) = (&nest.body, gaps, sources.len()) {
            Some(*fill)
        } else {
            None
        };
        Some(Transfer { sources, to, halos, fill })
    }

    /// What the ranks must exchange inside the operation.
    pub fn inner_cost(&self, rule: &Rule, types: &[Type]) -> Cost {
        let mut total =
            self.transfer(rule, types).map_or(0, |transfer| cost::of_collective(Collective::Permute, &transfer));
        let locates = rule.description.as_ref().is_some_and(|nest| matches!(nest.combine, Combine::Locate(_)));
        for (parts, factor) in self.factors.iter().zip(&rule.factors).filter(|each| !each.0.is_empty()) {
            let ranks = self.mesh.group_size(&axes_of(parts));
            let length = nominal(parts.iter().map(|part| part.full_block(self.mesh)).product()).max(1);
            let row = || nominal(types[0].block_bytes()) / length;
            match factor.effect {
                Effect::Scan => total += cost::of_traffic(row().saturating_mul(ranks - 1)),
                Effect::Term(_) if locates => total += cost::of_traffic(row().saturating_mul(2 * (ranks - 1)) / ranks),
                _ => {}
            }
        }
        total
    }
}
