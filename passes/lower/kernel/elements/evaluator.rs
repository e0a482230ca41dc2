//! Code for the elements of a group's values, pulled from its inputs through the descriptions of its operations.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, ElementType, Expr, Index, Outside, UnaryOp, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, bail, ensure, error};
use rustc_hash::FxHashMap;

use super::hints::{Contiguous, MemoryHints};
use super::lanes::{Active, Lanes};
use super::scalar::{binary, number, unary};
use crate::fusion::index::{factors_at, placed_at};
use crate::fusion::{Group, Node};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Fault};
use crate::unknown;

/// Computes each element once, however many operations read it.
pub struct Evaluator<'a> {
    pub(super) k: &'a KernelBuilder,
    pub(super) group: &'a Group<'a>,
    /// By value, index and the mask under which it was computed, if that is narrower than the loop's own.
    known: FxHashMap<(Value, Shape, Option<Val>), Val>,
    provided: FxHashMap<Value, Val>,
    /// The loop variables that stand for any vector of positions, such as one that was read from data.
    pub(super) scattered: Vec<Dim>,
    hints: Option<Box<dyn MemoryHints>>,
    /// Results that wait until all loads at their point are done, since they may be written over an input.
    unstored: Vec<(Value, Dim, Val)>,
    /// Whether exponentials need only be right to 16 bits.
    pub is_rough: bool,
}

/// One point of a node's loop nest.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub node: &'a Node,
    pub at: &'a [Dim],
    pub active: Active,
}

/// The conditions for an index to lie within its array. One that is missing always holds.
#[derive(Default)]
struct Inside {
    /// Holds for all lanes or for none.
    all_lanes: Option<Val>,
    each_lane: Option<Val>,
}

impl<'a> Evaluator<'a> {
    pub fn new(k: &'a KernelBuilder, group: &'a Group<'a>) -> Self {
        Self {
            k,
            group,
            known: FxHashMap::default(),
            provided: FxHashMap::default(),
            scattered: Vec::new(),
            hints: None,
            unstored: Vec::new(),
            is_rough: false,
        }
    }

    /// Sets the hints for the loads and stores from here on.
    pub fn set_hints(&mut self, hints: impl MemoryHints + 'static) {
        self.hints = Some(Box::new(hints));
    }

    /// The hints, if there are any and they apply to a vector at this offset.
    fn hinted(
        &self,
        value: Value,
        array: Pointer,
        offset: Dim,
        lanes: Lanes,
    ) -> Option<(&dyn MemoryHints, Contiguous)> {
        let hints = self.hints.as_deref()?;
        let is_contiguous = lanes.mask.is_none() && self.step(offset, lanes) == Some(Dim::ONE);
        is_contiguous
            .then(|| (hints, Contiguous { array, array_bytes: self.group.function.ty(value).bytes(), offset, lanes }))
    }

    /// Gives the element of a product or a reduction that belongs to the current position.
    pub fn provide(&mut self, value: Value, element: Val) {
        self.provided.insert(value, element);
    }

    /// Gives an element that has been put aside, which saves reading or computing it.
    pub fn remember(&mut self, value: Value, index: Shape, element: Val) {
        self.known.insert((value, index, None), element);
    }

    /// The elements at an index, one a lane. Lanes outside the mask touch no memory.
    pub fn value(&mut self, value: Value, index: &[Dim], lanes: Lanes) -> Result<Val> {
        Ok(self.k.splat(self.element(value, index, lanes.into())?, lanes.count))
    }

    /// Computes and stores each output that hangs on the elements of a product at this index.
    pub fn store_results(&mut self, product: Value, index: &[Dim], lanes: Lanes) -> Result<()> {
        let mut nests = self.group.plan().into_iter().flat_map(|plan| &plan.nests);
        let nest = nests.find(|nest| nest.products.contains(&product));
        for root in &nest.ok_or_else(|| error!(Internal, "a product has no epilogue"))?.roots {
            self.compute_output(root.value, &placed(&root.index, index), lanes)?;
        }
        self.store_outputs(lanes)
    }

    /// Leaves the elements for [`Self::store_outputs`].
    pub fn compute_output(&mut self, value: Value, index: &[Dim], lanes: Lanes) -> Result<()> {
        let element = self.element(value, index, lanes.into())?;
        self.unstored.push((value, self.offset(value, index)?, element));
        Ok(())
    }

    pub fn store_outputs(&mut self, lanes: Lanes) -> Result<()> {
        for (value, offset, element) in std::mem::take(&mut self.unstored) {
            self.store_output(value, offset, element, lanes)?;
        }
        Ok(())
    }

    pub fn store_output(&self, value: Value, offset: Dim, element: Val, lanes: Lanes) -> Result<()> {
        let pointer = self.output(value)?;
        let plain = || self.store(pointer, offset, element, lanes.into());
        match self.hinted(value, pointer, offset, lanes) {
            Some((hints, access)) => hints.store(self.k, access, element, &plain),
            None => plain(),
        }
        Ok(())
    }

    pub fn output(&self, value: Value) -> Result<Pointer> {
        let number = self.group.outputs.iter().position(|&output| output == value);
        let number = number.ok_or_else(|| error!(Internal, "a kernel stores what is not its result"))?;
        let pointer = self.k.buffer(Buffer::Output(number), self.group.function.ty(value).element);
        Ok(self.group.piece_offset.map_or(pointer, |offset| self.k.offset(pointer, self.k.argument(offset))))
    }

    pub fn offset(&self, value: Value, index: &[Dim]) -> Result<Dim> {
        let offset = self.group.offset(value, index);
        ensure!(
            offset.is_valid(),
            Unsupported,
            "an index into %{} is too complicated",
            self.group.function.value(value).name
        );
        Ok(offset)
    }

    /// As [`Self::value`], but a scalar where all lanes have the same element.
    fn element(&mut self, value: Value, index: &[Dim], active: Active) -> Result<Val> {
        let (k, group, data) = (self.k, self.group, self.group.function.value(value));
        if let Some(&element) = self.provided.get(&value) {
            return Ok(element);
        }
        if let Some(literal) = data.literal {
            return Ok(number(k, literal, data.ty.element));
        }
        let mut known =
            [None, active.guard()].into_iter().filter_map(|guard| self.known.get(&(value, index.into(), guard)));
        if let Some(&element) = known.find(|&&element| k.in_scope(element)) {
            return Ok(element);
        }
        let (place, offset) = self.addressable(value, index, active)?;
        let element = match (group.node(value), group.inputs.iter().position(|&input| input == value)) {
            _ if data.ty.shape.contains(&Dim::ZERO) => k.integer(0, data.ty.element),
            (Some(node), _) if node.is_trivial() => {
                self.body(Point { node, at: &factors_at(&node.description, &place), active })?
            }
            (None, Some(input)) => {
                let (pointer, offset) = self.based(k.buffer(Buffer::Input(input), data.ty.element), offset);
                if let Some((hints, access)) = self.hinted(value, pointer, offset, active.lanes) {
                    hints.before_load(k, access);
                }
                self.load(pointer, offset, active)
            }
            _ => bail!(Internal, "%{} is needed before it is computed", data.name),
        };
        self.known.insert((value, index.into(), active.guard()), element);
        Ok(element)
    }

    /// An index and its offset. Where that would be too long an expression, each position becomes a variable.
    fn addressable(&mut self, value: Value, index: &[Dim], active: Active) -> Result<(Shape, Dim)> {
        if let Ok(offset) = self.offset(value, index) {
            return Ok((index.into(), offset));
        }
        let mut variables = Shape::new();
        for (&position, &size) in index.iter().zip(&self.group.function.ty(value).shape) {
            ensure!(position.is_valid(), Unsupported, "an index is too complicated");
            variables.push(self.variable_for(self.positions(position, ElementType::I64, active), size));
        }
        let offset = self.offset(value, &variables)?;
        Ok((variables, offset))
    }

    /// A loop variable for positions of which the index algebra knows nothing.
    fn variable_for(&mut self, positions: Val, size: Dim) -> Dim {
        let variable = self.k.new_index(positions, size);
        if positions.lanes() > 1 && variable != Dim::ZERO {
            self.scattered.push(variable);
        }
        variable
    }

    /// For one of many pieces, moves the constant part of an offset out of the code.
    fn based(&self, pointer: Pointer, offset: Dim) -> (Pointer, Dim) {
        if self.group.piece_offset.is_none() {
            return (pointer, offset);
        }
        let base = Dim::from(offset.constant_term());
        (self.k.offset(pointer, self.k.argument(base)), offset - base)
    }

    /// What a node's body gives at a point. A product that feeds a sum is not rounded to 16 bits.
    pub(super) fn body(&mut self, point: Point) -> Result<Val> {
        match self.factors(point)? {
            Some([a, b]) => Ok(binary(self.k, BinaryOp::Mul, a, b)),
            None => Ok(self.expression(&point.node.description.body, point)?.0),
        }
    }

    /// The two sides of the product that a contraction sums.
    pub(super) fn factors(&mut self, point: Point) -> Result<Option<[Val; 2]>> {
        match &point.node.description.body {
            Expr::Binary(BinaryOp::Mul, sides) if point.node.description.is_contraction() => {
                Ok(Some([self.unrounded(&sides[0], point)?, self.unrounded(&sides[1], point)?]))
            }
            _ => Ok(None),
        }
    }

    /// Whether a division is a softmax's. Its operands are inexact already, and dividing would take longer than `exp`.
    fn normalises_exponentials(&self, node: &Node) -> bool {
        let [dividend, divisor] = node.operands[..] else { return false };
        let is_exp =
            self.group.node(dividend).is_some_and(|it| matches!(it.description.body, Expr::Unary(UnaryOp::Exp, _)));
        let is_its_sum = self.group.node(divisor).is_some_and(|it| !it.is_trivial() && it.operands[..] == [dividend]);
        is_exp && is_its_sum && node.description.ty.element == ElementType::F32
    }

    /// A side of a contraction's product, which may be a product itself.
    fn unrounded(&mut self, side: &Expr, point: Point) -> Result<Val> {
        let Expr::Binary(BinaryOp::Mul, sides) = side else { return Ok(self.expression(side, point)?.0) };
        let (a, b) = (self.unrounded(&sides[0], point)?, self.unrounded(&sides[1], point)?);
        Ok(binary(self.k, BinaryOp::Mul, a, b))
    }

    fn expression(&mut self, expression: &Expr, point: Point) -> Result<(Val, ElementType)> {
        let k = self.k;
        Ok(match expression {
            Expr::Operand(operand) => {
                let element = self.group.function.ty(point.node.operands[*operand]).element;
                (self.operand(point, *operand, k.integer(0, element))?, element)
            }
            Expr::Constant(value, element) => (number(k, *value, *element), *element),
            Expr::Position(factor) => {
                (self.positions(point.at[*factor], ElementType::I64, point.active), ElementType::I64)
            }
            Expr::Cast(to, inner) => match **inner {
                Expr::Position(factor) if to.is_integer() => (self.positions(point.at[factor], *to, point.active), *to),
                _ => (k.cast(self.expression(inner, point)?.0, *to), *to),
            },
            Expr::Unary(op, inner) => {
                let (x, element) = self.expression(inner, point)?;
                let y = if self.is_rough && *op == UnaryOp::Exp { k.rough_exp(x) } else { unary(k, *op, x) };
                (k.cast(y, element), element)
            }
            Expr::Binary(op, sides) => {
                let ((a, element), (b, _)) = (self.expression(&sides[0], point)?, self.expression(&sides[1], point)?);
                let element = if op.is_comparison() { ElementType::Bool } else { element };
                let shares_divisor = b.lanes() < a.lanes() || k.capabilities.is_gpu;
                let by_inverse = *op == BinaryOp::Div && shares_divisor && self.normalises_exponentials(point.node);
                (k.cast(if by_inverse { k.div_by_inverse(a, b) } else { binary(k, *op, a, b) }, element), element)
            }
            Expr::Select(parts) => {
                let (condition, (a, element)) =
                    (self.expression(&parts[0], point)?.0, self.expression(&parts[1], point)?);
                (k.select(condition, a, self.expression(&parts[2], point)?.0), element)
            }
            Expr::FirstPresent(otherwise) => (
                self.first_present(point, number(k, *otherwise, point.node.description.ty.element))?,
                point.node.description.ty.element,
            ),
            other => unknown(other),
        })
    }

    /// The element of an operand, or `absent` where the access names none.
    pub(super) fn operand(&mut self, point: Point, operand: usize, absent: Val) -> Result<Val> {
        let (k, value) = (self.k, point.node.operands[operand]);
        let shape = &self.group.function.ty(value).shape;
        let (index, inside) = self.locate(point, &point.node.description.operands[operand], shape)?;
        if shape.contains(&Dim::ZERO) || inside.all_lanes.is_some_and(|holds| k.as_integer(holds) == Some(0)) {
            return Ok(absent);
        }
        let mut read = || match inside.each_lane {
            Some(mask) => Ok(k.select(mask, self.element(value, &index, point.active.narrowed(k, mask))?, absent)),
            None => self.element(value, &index, point.active),
        };
        match inside.all_lanes {
            Some(condition) => k.guarded(condition, absent, read),
            None => read(),
        }
    }

    /// The index that an access names, and where it lies within `shape`. A position that is read from data is checked
    /// here.
    fn locate(&mut self, point: Point, access: &[Index], shape: &[Dim]) -> Result<(Shape, Inside)> {
        let k = self.k;
        let (mut index, mut conditions) = (Shape::new(), Inside::default());
        for (dim, &size) in access.iter().zip(shape) {
            let (position, inside) = match (dim, dim.position(size, &point.node.description.factors, point.at)) {
                (_, Some(position)) if !position.is_valid() => {
                    return Err(point.node.origin.blame(error!(Unsupported, "an index is too complicated")));
                }
                (Index::Window(window), Some(position)) if window.outside == Outside::Absent => {
                    (position, self.within(position, size, point.active))
                }
                (Index::Data(source), _) => self.checked_position(point, *source, size)?,
                (_, position) => (position.unwrap_or(Dim::ZERO), None),
            };
            index.push(position);
            if let Some(inside) = inside.filter(|&inside| k.as_integer(inside) != Some(1)) {
                let condition = if inside.lanes() > 1 { &mut conditions.each_lane } else { &mut conditions.all_lanes };
                *condition = Some(condition.map_or(inside, |earlier| k.and(earlier, inside)));
            }
        }
        Ok((index, conditions))
    }

    fn checked_position(&mut self, point: Point, source: usize, size: Dim) -> Result<(Dim, Option<Val>)> {
        let k = self.k;
        let given = self.expression(&Expr::Operand(source), point)?.0;
        // A large `u64` looks negative as an `i64`, but does not count from the end.
        let (is_signed, given) = (!given.element().is_unsigned(), k.cast(given, ElementType::I64));
        let position = if is_signed { k.select(k.less(given, 0), k.add(given, size), given) } else { given };
        let inside = k.in_range(position, size);
        let mask = if given.lanes() > 1 { point.active.lanes.mask } else { point.active.guard() };
        let failed = mask.map_or(k.not(inside), |mask| k.and(k.not(inside), mask));
        let message = format!("{}: index {{value}} is out of range for a dim of size {{limit}}", point.node.origin);
        k.fail_if(failed, Fault { message, offset: point.node.origin.offset }, given, k.dim(size));
        Ok((self.variable_for(position, size), Some(inside)))
    }

    /// Makes the checks of [`Self::update`], and writes nothing.
    pub fn rehearse(&mut self, point: Point) -> Result<()> {
        let description = &point.node.description;
        self.body(point)?;
        self.locate(point, &description.result, &description.ty.shape).map(drop)
    }

    /// The index that a step of a scatter writes. It is checked, but may be out of range.
    pub fn destination(&mut self, point: Point) -> Result<Shape> {
        let description = &point.node.description;
        Ok(self.locate(point, &description.result, &description.ty.shape)?.0)
    }

    /// Does one step of a scatter, on an array that is laid out as its result is.
    pub fn update(&mut self, point: Point, pointer: Pointer) -> Result<()> {
        let (k, description) = (self.k, &point.node.description);
        let update = self.body(point)?;
        let (index, inside) = self.locate(point, &description.result, &description.ty.shape)?;
        if description.ty.shape.contains(&Dim::ZERO) {
            return Ok(());
        }
        let offset = self.offset(point.node.result, &index)?;
        let active = inside.each_lane.map_or(point.active, |mask| point.active.narrowed(k, mask));
        let write = || {
            let element = match description.combine {
                Combine::Update(Some(reducer)) => {
                    binary(k, reducer.step(), self.load_written(pointer, offset, active), update)
                }
                _ => update,
            };
            self.store(pointer, offset, element, active);
            Ok(())
        };
        match inside.all_lanes {
            Some(condition) => k.guard(condition, write),
            None => write(),
        }
    }
}

/// An index over the axes of a nest, with these positions in their place.
pub fn placed(index: &[Dim], positions: &[Dim]) -> Shape {
    index.iter().map(|&position| placed_at(position, positions)).collect()
}
