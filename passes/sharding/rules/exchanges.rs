//! What the ranks exchange inside an operation that is split. Completion prices it, and partition carries it out.

use irc_dialects::dist::{Collective, DimLayout, Halo, Layout, Part, Parts, Shift, Source, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, ElementType, Expr, Index, Outside, Reducer, Type};
use irc_dialects::shape::Dim;
use smallvec::smallvec;

use super::{Effect, Rule, View, Windows};
use crate::sharding::route::layout;
use crate::sharding::strategy::{Strategy, axes_of};

/// A split factor along which no rank can finish alone, with the dim of operand 0 that it is.
#[derive(Clone, Copy)]
pub struct Joint {
    pub factor: usize,
    pub dim: usize,
    pub kind: JointKind,
}

#[derive(Clone, Copy)]
pub enum JointKind {
    /// The totals of the blocks are gathered.
    Scan,
    /// The extremes of the blocks are reduced.
    Locate(Reducer),
    /// The best few elements of each block are gathered, and then their positions.
    Select,
}

impl Strategy {
    /// In the order in which they are made. `types` are the [working types](Self::working_types).
    pub fn exchanges(&self, rule: &Rule, types: &[Type]) -> Vec<(Collective, Transfer)> {
        if let Some(transfer) = self.transfer(rule, types) {
            return vec![(Collective::Permute, transfer)];
        }
        let Some(Joint { factor, dim, kind }) = self.joint(rule) else { return Vec::new() };
        let (parts, axes) = (&self.factors[factor], axes_of(&self.factors[factor]));
        let gather = |element: ElementType, from_each: Dim| {
            let all = Part { size: from_each * self.mesh.group_size(&axes), axes: axes.clone() };
            let [from, to] = [smallvec![all.clone()], Parts::new()]
                .map(|parts| summary(&types[0], dim, all.size, parts, &[]).with_element(element));
            (Collective::AllGather, Transfer::between(&from, &to))
        };
        match kind {
            JointKind::Scan => vec![gather(types[0].element, Dim::ONE)],
            JointKind::Locate(reducer) => {
                let pending: Vec<_> = axes.iter().map(|&axis| (reducer, axis)).collect();
                let [from, to] =
                    [&pending[..], &[]].map(|partial| summary(&types[0], dim, Dim::ONE, Parts::new(), partial));
                vec![(Collective::AllReduce, Transfer::between(&from, &to))]
            }
            JointKind::Select => {
                let count = types[1].shape[dim].min(parts[0].full_block(self.mesh));
                vec![gather(types[0].element, count), gather(narrowest_for(types[0].shape[dim]), count)]
            }
        }
    }

    pub fn joint(&self, rule: &Rule) -> Option<Joint> {
        let nest = rule.description.as_ref()?;
        (0..nest.factors.len()).filter(|&factor| self.splits(factor)).find_map(|factor| {
            let kind = match (rule.factors[factor].effect, nest.combine) {
                (Effect::Scan, _) => JointKind::Scan,
                (Effect::Select, _) => JointKind::Select,
                (Effect::Term(_), Combine::Locate(reducer)) => JointKind::Locate(reducer),
                _ => return None,
            };
            let dim = nest.operands[0].iter().position(|index| *index == Index::factor(factor))?;
            Some(Joint { factor, dim, kind })
        })
    }

    /// Whether the edges of some blocks travel.
    pub fn shifts(&self, rule: &Rule) -> bool {
        let mut views = rule.ports.iter().flat_map(|port| port.dims.iter().flatten());
        views.any(|view| matches!(view, View::Shifted(factor) if self.splits(*factor)))
    }

    /// What brings each rank the elements that its windows cover, where some lie on other ranks. Where windows are
    /// written, it goes the other way.
    pub fn transfer(&self, rule: &Rule, types: &[Type]) -> Option<Transfer> {
        let nest = rule.description.as_ref().filter(|_| self.shifts(rule))?;
        let (result, operands) = types.split_last()?;
        let slides = rule.windows.is_some();
        let (mut to, operands) = match rule.windows {
            None => (result.clone(), operands),
            Some(_) => (operands[0].clone(), &operands[..1]),
        };
        let (mut halos, mut sources, mut gaps) = (Vec::new(), Vec::new(), false);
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
                    let mut layout = to.dist().as_deref()?.clone();
                    layout.dims[dim] = DimLayout::Parts(self.factors[factor].clone());
                    (to.shape[dim], *to.dist_mut(), step) = (rule.factors[factor].size, Some(layout.into()), Dim::ONE);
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
        let fetch = Transfer { sources, to, halos, fill, adds: false };
        Some(if rule.windows == Some(Windows::Written) { fetch.reversed() } else { fetch })
    }
}

/// A type with one dim replaced, and with further reductions pending.
fn summary(ty: &Type, dim: usize, size: Dim, parts: Parts, partial: &[(Reducer, usize)]) -> Type {
    let (mut summary, Layout { mesh, mut dims, partial: pending }) = (ty.clone(), layout(ty).clone());
    (summary.shape[dim], dims[dim]) = (size, DimLayout::Parts(parts));
    summary.with_dist(Some(Layout::new(mesh, dims, [&pending, partial].concat()).into()))
}

/// The narrowest integers that hold the numbers up to `size`.
fn narrowest_for(size: Dim) -> ElementType {
    let holds = |element: &ElementType| size.as_constant().is_some_and(|size| size <= element.integer_range().1);
    [ElementType::U16, ElementType::U32].into_iter().find(holds).unwrap_or(ElementType::I64)
}
