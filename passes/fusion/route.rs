//! The search for routes of index transforms, which places the values of a group in its anchor's loop nest.
//!
//! A route follows accesses that are one to one, upstream or downstream and through shared inputs, so a value that it
//! reaches can be stored from the nest. Only where no such route is left does it cross a broadcast, between a row's
//! elements and the one value that the row has.

use std::collections::VecDeque;

use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Factor, FactorKind, Value};
use irc_dialects::shape::{Dim, Shape};
use rustc_hash::FxHashMap;

use super::group::{Group, Node};
use super::index::{KnownFactors, depends_on, digits, flatten, invert, variables};

/// The axes of a nest that a value has one element for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Element,
    Row,
    Column,
    /// None: the value has one element.
    Whole,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub index: Shape,
    pub level: Level,
}

/// The loops of a nest. Indices are written in their [`variables`].
#[derive(Clone, Debug)]
pub struct Space {
    pub sizes: Shape,
    /// The axes that the anchor reduces or scans. The others are the rows.
    pub columns: Vec<usize>,
}

impl Space {
    pub fn rows(&self) -> Vec<usize> {
        (0..self.sizes.len()).filter(|axis| !self.columns.contains(axis)).collect()
    }

    /// Whether the innermost axis is a column, which reductions across rows need to run by vectors.
    fn has_rows_in_one_piece(&self) -> bool {
        self.sizes.iter().rposition(|&size| size != Dim::ONE).is_some_and(|last| self.columns.contains(&last))
    }

    pub fn sizes_of(&self, axes: &[usize]) -> Shape {
        axes.iter().map(|&axis| self.sizes[axis]).collect()
    }

    pub fn extent(&self, axes: &[usize]) -> Dim {
        self.sizes_of(axes).iter().product()
    }
}

pub fn mentions(index: &[Dim], axes: &[usize]) -> bool {
    index.iter().any(|&position| axes.iter().any(|&axis| depends_on(position, axis)))
}

/// For each value, the nodes that read it and as which operand.
pub type Readers = FxHashMap<Value, Vec<(usize, usize)>>;

pub struct Routes<'a> {
    group: &'a Group<'a>,
    readers: &'a Readers,
    space: &'a Space,
    /// Whether products are given, as in an epilogue. No route then leads into their operands, or through an input.
    stops_at_products: bool,
    pub values: FxHashMap<Value, Place>,
    /// Where the factors of each node that was reached stand.
    pub nodes: FxHashMap<usize, Place>,
    direct: VecDeque<Value>,
    broadcast: VecDeque<Crossing>,
}

enum Crossing {
    /// A node whose factors are known but for those along the row.
    Widen(usize, KnownFactors),
    Narrow(Value, Shape),
}

impl<'a> Routes<'a> {
    pub fn new(group: &'a Group<'a>, readers: &'a Readers, space: &'a Space, stops_at_products: bool) -> Self {
        let (values, nodes, direct, broadcast) = Default::default();
        Self { group, readers, space, stops_at_products, values, nodes, direct, broadcast }
    }

    /// Spreads from a node whose factors are the axes.
    pub fn starting_at_node(mut self, node: usize) -> Self {
        self.place_node(node, variables(&self.space.sizes), Level::Element);
        self.spread()
    }

    /// Spreads from a value whose dims are the axes.
    pub fn starting_at_value(mut self, value: Value) -> Self {
        self.place_value(value, variables(&self.space.sizes), Level::Element);
        self.spread()
    }

    fn spread(mut self) -> Self {
        loop {
            while let Some(value) = self.direct.pop_front() {
                self.leave(value);
            }
            match self.broadcast.pop_front() {
                Some(Crossing::Widen(node, at)) => self.widen(node, &at),
                Some(Crossing::Narrow(value, index)) => self.place_value(value, index, Level::Row),
                None => return self,
            }
        }
    }

    fn place_value(&mut self, value: Value, index: Shape, level: Level) {
        let is_literal = self.group.function.value(value).literal.is_some();
        let is_barred = is_literal || self.stops_at_products && self.group.node(value).is_none();
        if !is_barred && !self.values.contains_key(&value) && index.iter().all(|position| position.is_valid()) {
            self.values.insert(value, Place { index, level });
            self.direct.push_back(value);
        }
    }

    fn can_enter(&self, node: &Node) -> bool {
        let is_alone = matches!(node.description.combine, Combine::Update(_))
            || node.description.factors.iter().any(|factor| factor.kind == FactorKind::Scanned);
        !is_alone && !self.is_given(node)
    }

    pub fn is_given(&self, node: &Node) -> bool {
        self.stops_at_products && node.is_product()
    }

    /// Goes on to the producer and the readers of a value that has been placed.
    fn leave(&mut self, value: Value) {
        let (group, Place { index, level }) = (self.group, self.values[&value].clone());
        let shape = &group.function.ty(value).shape;
        let producer = group.position(value).map(|node| (node, None));
        let readers = self.readers.get(&value).into_iter().flatten().map(|&(node, operand)| (node, Some(operand)));
        for (position, operand) in producer.into_iter().chain(readers) {
            let node = &group.nodes[position];
            if self.nodes.contains_key(&position) || !self.can_enter(node) {
                continue;
            }
            let access = operand.map_or(&node.description.result, |operand| &node.description.operands[operand]);
            let Some(at) = invert(access, shape, &node.description.factors, &index) else { continue };
            match at.iter().copied().collect::<Option<Shape>>() {
                Some(at) if node.is_trivial() || operand.is_some() || level == Level::Element => {
                    self.place_node(position, at, level);
                }
                None if level == Level::Row => self.broadcast.push_back(Crossing::Widen(position, at)),
                _ => {}
            }
        }
    }

    fn widen(&mut self, position: usize, known: &KnownFactors) {
        let factors = &self.group.nodes[position].description.factors;
        let open = known.iter().zip(factors).filter(|(at, _)| at.is_none());
        let sizes: Shape = open.map(|(_, factor)| factor.size).collect();
        let (columns, axes) = (&self.space.columns, variables(&self.space.sizes));
        if !self.nodes.contains_key(&position) && sizes.iter().product::<Dim>() == self.space.extent(columns) {
            let along: Shape = columns.iter().map(|&axis| axes[axis]).collect();
            let mut along = digits(flatten(&along, &self.space.sizes_of(columns)), &sizes).into_iter();
            let at = known.iter().filter_map(|at| at.or_else(|| along.next())).collect();
            self.place_node(position, at, Level::Element);
        }
    }

    fn place_node(&mut self, position: usize, at: Shape, level: Level) {
        let (group, space) = (self.group, self.space);
        let (node, rows) = (&group.nodes[position], space.rows());
        let description = &node.description;
        let index = node.result_index(&at);
        let is_reduced = |&(_, factor): &(&Dim, &Factor)| factor.kind != FactorKind::Parallel;
        let reduced: Shape = at.iter().zip(&description.factors).filter(is_reduced).map(|(&at, _)| at).collect();
        let is_split = |kept: &[usize], gone: &[usize]| !mentions(&index, gone) && !mentions(&reduced, kept);
        let reached = match level {
            _ if node.is_trivial() => level,
            Level::Element if is_split(&rows, &space.columns) => Level::Row,
            _ if !matches!(description.combine, Combine::Fold(_)) || !space.has_rows_in_one_piece() => return,
            Level::Element if is_split(&space.columns, &rows) => Level::Column,
            Level::Element | Level::Row if description.ty.count() == Dim::ONE => Level::Whole,
            _ => return,
        };
        self.place_value(node.result, index, reached);
        for (operand, &value) in node.operands.iter().enumerate() {
            let (ty, index) = (group.function.ty(value), node.operand_index(group.function, operand, &at));
            let Some(back) = invert(&description.operands[operand], &ty.shape, &description.factors, &index) else {
                continue;
            };
            if back.iter().all(Option::is_some) {
                self.place_value(value, index, level);
            } else if level == Level::Element && !mentions(&index, &space.columns) && ty.count() == space.extent(&rows)
            {
                self.broadcast.push_back(Crossing::Narrow(value, index));
            }
        }
        self.nodes.insert(position, Place { index: at, level });
    }
}
