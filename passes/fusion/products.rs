//! Plans for groups around contractions: products with their epilogues, and attention.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::{FactorKind, Value};
use irc_dialects::shape::Dim;
use smallvec::SmallVec;

use super::group::Node;
use super::index::{stride, variables};
use super::plan::{Nest, Plan, Planner, Refusal, Role};
use super::route::{Level, Routes, Space};

impl Planner<'_> {
    pub fn products(&self) -> Result<Plan, Refusal> {
        let group = self.group;
        let products: Vec<&Node> = group.contractions().collect();
        let is_plain = |node: &Node| node.operands.iter().try_for_each(|&operand| self.detached(operand));
        if let [scores, mix] = products[..]
            && is_plain(mix).is_err()
        {
            is_plain(scores)?;
            self.detached(mix.operands[1])?;
            let nests = vec![self.rows(scores, mix)?, self.epilogue(mix, &group.outputs)?];
            return self.covering(Plan { kind: Kind::Attention, nests });
        }
        let mut nests: Vec<Nest> = Vec::new();
        for product in products {
            is_plain(product)?;
            if !nests.iter().any(|nest| nest.products.contains(&product.result)) {
                nests.push(self.epilogue(product, &group.outputs)?);
            }
        }
        self.covering(Plan { kind: Kind::Contraction, nests })
    }

    /// The plan, if it stores each output once and leaves no reduction out.
    fn covering(&self, plan: Plan) -> Result<Plan, Refusal> {
        let epilogues = &plan.nests[usize::from(plan.kind == Kind::Attention)..];
        let stores = |value| epilogues.iter().flat_map(|nest| &nest.roots).filter(|root| root.value == value).count();
        let is_swept = |value| plan.nests[0].roots.iter().any(|root| root.value == value && root.role == Role::Along);
        let is_done = |node: &Node| node.is_trivial() || node.is_product() || is_swept(node.result);
        let is_covered =
            self.group.outputs.iter().all(|&output| stores(output) == 1) && self.group.nodes.iter().all(is_done);
        if is_covered { Ok(plan) } else { Err(Refusal::NotAnEpilogue) }
    }

    /// The nest over the result of a product, which like products at the same index share.
    fn epilogue(&self, product: &Node, stored: &[Value]) -> Result<Nest, Refusal> {
        let group = self.group;
        let space = Space { sizes: product.description.ty.shape.clone(), columns: Vec::new() };
        let routes = Routes::new(group, &self.readers, &space, true).starting_at_value(product.result);
        let axes = variables(&space.sizes);
        let meets = |other: &&Node| {
            other.description == product.description
                && routes.values.get(&other.result).is_some_and(|place| place.index == axes)
        };
        let products = group.contractions().filter(meets).map(|node| node.result).collect();
        let roots = self.roots(&routes, stored, stored);
        // Tiles are stored by vectors along the last dim, which must stay in runs of neighbours.
        let last = space.sizes.iter().rposition(|&size| size != Dim::ONE);
        let is_scattered = |root: &super::plan::Root| {
            let step = |last| {
                let offset = group.offset(root.value, &root.index);
                let at = |position: i64| offset.evaluate(&mut |atom| Some(step_probe(atom, last, position)));
                stride(offset, last)
                    .map_or_else(|| at(1).zip(at(0)).is_some_and(|(b, a)| b - a == 1), |step| step == Dim::ONE)
            };
            root.role != Role::Store(Level::Element) || !last.is_none_or(step)
        };
        if roots.iter().any(is_scattered) {
            return Err(Refusal::NotAnEpilogue);
        }
        let nest = Nest { anchor: product.result, space: space.clone(), products, roots, uses: Vec::new() };
        self.scheduled(nest)
            .map_err(|refusal| if refusal == Refusal::Unfinished { Refusal::NotAnEpilogue } else { refusal })
    }

    /// The nest that turns each row of scores into a row of the second product's left operand.
    fn rows(&self, scores: &Node, mix: &Node) -> Result<Nest, Refusal> {
        let (group, weights) = (self.group, mix.operands[0]);
        let shape = &scores.description.ty.shape;
        if shape.is_empty() || group.function.ty(weights).shape != *shape || !are_chained(scores, mix) {
            return Err(Refusal::NoRoute);
        }
        let space = Space { sizes: shape.clone(), columns: vec![shape.len() - 1] };
        let routes = Routes::new(group, &self.readers, &space, true).starting_at_value(scores.result);
        let is_open = |node: &&Node| node.result == weights || !(node.is_trivial() || node.is_product());
        let open: Vec<Value> = group.nodes.iter().filter(is_open).map(|node| node.result).collect();
        let roots = self.roots(&routes, &open, &[weights]);
        let is_in_place =
            |root: &super::plan::Root| root.role == Role::Store(Level::Element) && root.index == variables(shape);
        if !roots.iter().any(is_in_place) || !roots.iter().all(|root| root.role == Role::Along || is_in_place(root)) {
            return Err(Refusal::NoRoute);
        }
        let products = vec![scores.result];
        self.scheduled(Nest { anchor: scores.result, space: space.clone(), products, roots, uses: Vec::new() })
    }
}

fn step_probe(atom: irc_dialects::shape::Atom, variable: usize, position: i64) -> i64 {
    match atom {
        irc_dialects::shape::Atom::Index(id, _) if id as usize == variable => position,
        other => super::index::typical(other.into()),
    }
}

/// What a dim of the scores is to one of the two products.
#[derive(PartialEq)]
enum Part {
    Batch,
    Row,
    /// Columns of the first product, summed by the second.
    Keys,
}

/// Whether both products have the same batches and rows, in the same order, and the second sums the first's last dim.
fn are_chained(scores: &Node, mix: &Node) -> bool {
    let has = |node: &Node, operand: usize, factor| {
        node.description.operands[operand].iter().any(|dim| dim.factors().contains(&factor))
    };
    let loops = |node: &Node, access: &[irc_dialects::ir::Index]| -> SmallVec<[usize; 6]> {
        access
            .iter()
            .flat_map(|dim| dim.factors())
            .filter(|&id| node.description.factors[id].size != Dim::ONE)
            .collect()
    };
    let is_plain = mix.description.operands[0].iter().all(|dim| matches!(dim, irc_dialects::ir::Index::Product(_)));
    let (made, read) = (loops(scores, &scores.description.result), loops(mix, &mix.description.operands[0]));
    let first = made.iter().map(|&id| match (has(scores, 0, id), has(scores, 1, id)) {
        (true, true) => Part::Batch,
        (false, true) => Part::Keys,
        (_, false) => Part::Row,
    });
    let is_summed = |id: usize| mix.description.factors[id].kind == FactorKind::Reduced;
    let second = read.iter().map(|&id| match has(mix, 1, id) {
        _ if is_summed(id) => Part::Keys,
        true => Part::Batch,
        false => Part::Row,
    });
    let parts: Vec<Part> = first.collect();
    let keys = usize::from(scores.description.ty.shape.last() != Some(&Dim::ONE));
    let summed =
        (0..mix.description.factors.len()).filter(|&id| is_summed(id) && mix.description.factors[id].size != Dim::ONE);
    let kept = loops(mix, &mix.description.result).into_iter().filter(|id| read.contains(id));
    is_plain
        && parts.iter().rev().take_while(|part| **part == Part::Keys).count() == keys
        && parts.iter().filter(|part| **part == Part::Keys).count() == keys
        && summed.count() == keys
        && kept.eq(read.iter().copied().filter(|&id| !is_summed(id)))
        && second.eq(parts)
}
