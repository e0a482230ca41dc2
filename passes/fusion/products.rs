//! Plans for groups around contractions: products with their epilogues, and attention.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::{Description, FactorId, FactorKind, Index, Value};
use irc_dialects::shape::Dim;

use super::group::Node;
use super::index::{first_step, flatten, variables};
use super::plan::{Nest, Plan, Planner, Refusal, Role, Root};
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
        let is_scattered = |root: &Root| {
            let offset = flatten(&root.index, &group.function.ty(root.value).shape);
            root.role != Role::Store(Level::Element) || last.is_some_and(|last| first_step(offset, last) != 1)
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
        if shape.is_empty()
            || group.function.ty(weights).shape != *shape
            || !are_chained(&scores.description, &mix.description)
        {
            return Err(Refusal::NoRoute);
        }
        let space = Space { sizes: shape.clone(), columns: vec![shape.len() - 1] };
        let routes = Routes::new(group, &self.readers, &space, true).starting_at_value(scores.result);
        let is_open = |node: &&Node| node.result == weights || !(node.is_trivial() || node.is_product());
        let open: Vec<Value> = group.nodes.iter().filter(is_open).map(|node| node.result).collect();
        let roots = self.roots(&routes, &open, &[weights]);
        let is_in_place = |root: &Root| root.role == Role::Store(Level::Element) && root.index == variables(shape);
        if !roots.iter().any(is_in_place) || !roots.iter().all(|root| root.role == Role::Along || is_in_place(root)) {
            return Err(Refusal::NoRoute);
        }
        let products = vec![scores.result];
        self.scheduled(Nest { anchor: scores.result, space: space.clone(), products, roots, uses: Vec::new() })
    }
}

/// What a dim of the scores is to one of the two products.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Batch,
    Row,
    /// Columns of the first product, summed by the second.
    Keys,
}

/// Whether both products have the same batches and the same rows, and the second sums just the first's last dim.
fn are_chained(scores: &Description, mix: &Description) -> bool {
    let has = |of: &Description, operand: usize, id| of.operands[operand].iter().any(|dim| dim.factors().contains(&id));
    let loops = |of: &Description, access: &[Index]| -> Vec<FactorId> {
        access.iter().flat_map(Index::factors).filter(|&id| of.factors[id].size != Dim::ONE).collect()
    };
    let in_scores = |id| match (has(scores, 0, id), has(scores, 1, id)) {
        (true, true) => Part::Batch,
        (false, true) => Part::Keys,
        (_, false) => Part::Row,
    };
    let in_mix = |id: FactorId| match has(mix, 1, id) {
        _ if mix.factors[id].kind == FactorKind::Reduced => Part::Keys,
        true => Part::Batch,
        false => Part::Row,
    };
    let (made, read, kept) = (loops(scores, &scores.result), loops(mix, &mix.operands[0]), loops(mix, &mix.result));
    let parts: Vec<Part> = made.into_iter().map(in_scores).collect();
    let keys = usize::from(scores.ty.shape.last() != Some(&Dim::ONE));
    let summed = mix.factors.iter().filter(|factor| factor.kind == FactorKind::Reduced && factor.size != Dim::ONE);
    let keeps_order = |part| {
        let is_of_part = |id: &&FactorId| read.contains(id) && in_mix(**id) == part;
        kept.iter().filter(is_of_part).eq(read.iter().filter(is_of_part))
    };
    mix.operands[0].iter().all(|dim| matches!(dim, Index::Product(_)))
        && read.iter().copied().map(in_mix).eq(parts.iter().copied())
        && summed.count() == keys
        && parts.iter().position(|&part| part == Part::Keys).unwrap_or(parts.len()) + keys == parts.len()
        && keeps_order(Part::Batch)
        && keeps_order(Part::Row)
}
