//! Plans for groups around contractions: products with their epilogues.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;

use super::group::Node;
use super::index::{first_step, flatten, variables};
use super::plan::{KernelPlan, Nest, NestPlanner, Refusal, Role, Root};
use super::route::{Level, Routes, Space};

impl NestPlanner<'_> {
    pub fn products(&self) -> Result<KernelPlan, Refusal> {
        let group = self.group;
        let is_plain = |node: &&Node| node.operands.iter().all(|&operand| self.detached(operand).is_ok());
        let (plain, others): (Vec<&Node>, Vec<&Node>) = group.contractions().partition(is_plain);
        if !others.is_empty() {
            if !group.contractions().all(Node::suits_attention) {
                return Err(Refusal::NotAnOperand);
            }
            return self.covering(self.attention(&plain, &others)?);
        }
        let mut nests: Vec<Nest> = Vec::new();
        for product in plain {
            if !nests.iter().any(|nest| nest.products.contains(&product.result)) {
                nests.push(self.epilogue(product, &group.outputs)?);
            }
        }
        self.covering(KernelPlan { kind: Kind::Contraction, nests, attention: None })
    }

    /// The plan, if it stores each output once and leaves no reduction out.
    fn covering(&self, plan: KernelPlan) -> Result<KernelPlan, Refusal> {
        let stored = || plan.nests.iter().flat_map(|nest| &nest.roots).filter(|root| root.role != Role::Along);
        let stores = |value| stored().filter(|root| root.value == value).count();
        let is_swept = |value| plan.nests[0].roots.iter().any(|root| root.value == value && root.role == Role::Along);
        let is_done = |node: &Node| node.is_trivial() || node.is_product() || is_swept(node.result);
        let is_covered =
            self.group.outputs.iter().all(|&output| stores(output) == 1) && self.group.nodes.iter().all(is_done);
        if is_covered { Ok(plan) } else { Err(Refusal::NotAnEpilogue) }
    }

    /// The nest over the result of a product, which like products at the same index share.
    pub fn epilogue(&self, product: &Node, stored: &[Value]) -> Result<Nest, Refusal> {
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
}
