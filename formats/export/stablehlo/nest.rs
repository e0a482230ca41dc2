//! A primitive's description at known sizes, with each tensor seen in a shape where no dim is a product of loops.

use irc_dialects::Result;
use irc_dialects::ir::{
    Access, Combine, ElementType, Expr, FactorId, FactorKind, Function, Index, Op, Outside, Scalar, Type, Value,
};

use super::shardings::factored_shape;
use super::tensors::{size, sizes};
use crate::export::unknown;

/// The loops are the description's factors, and then the minor parts of any that were split.
pub type LoopId = FactorId;

#[derive(Clone, Copy)]
pub struct Loop {
    pub size: i64,
    pub kind: FactorKind,
}

/// Where a dim is read or written.
#[derive(Clone, PartialEq)]
pub enum Position {
    Loop(LoopId),
    Window(Window),
    /// At the element of this operand.
    Data(usize),
}

/// The position `offset + sum of loop * stride`.
#[derive(Clone, PartialEq)]
pub struct Window {
    pub steps: Vec<Step>,
    pub offset: i64,
    pub wraps: bool,
}

/// How far a window moves with each turn of a loop.
#[derive(Clone, Copy, PartialEq)]
pub struct Step {
    pub id: LoopId,
    pub stride: i64,
}

/// The dims that a tensor is seen with.
#[derive(Clone, PartialEq)]
pub struct View {
    pub dims: Vec<ViewDim>,
}

#[derive(Clone, PartialEq)]
pub struct ViewDim {
    pub size: i64,
    pub position: Position,
}

#[derive(Clone)]
pub struct Operand {
    pub value: Value,
    pub view: View,
    /// What a window finds beyond the tensor.
    pub fill: Scalar,
}

pub struct Nest {
    pub loops: Vec<Loop>,
    pub operands: Vec<Operand>,
    pub result: View,
    pub element: ElementType,
    pub body: Expr,
    pub combine: Combine,
}

impl Position {
    pub fn loops(&self) -> Vec<LoopId> {
        match self {
            Self::Loop(id) => vec![*id],
            Self::Window(window) => window.steps.iter().map(|step| step.id).collect(),
            Self::Data(_) => Vec::new(),
        }
    }
}

impl View {
    fn new(access: &Access, ty: &Type, loops: &[Loop]) -> Result<Self> {
        let (mut dims, mut digits_of) = (Vec::new(), None);
        let whole = |&id: &LoopId| ViewDim { size: loops[id].size, position: Position::Loop(id) };
        for (index, length) in access.iter().zip(sizes(&ty.shape)?) {
            match index {
                Index::Product(factors) => dims.extend(factors.iter().map(whole)),
                Index::Stretch(factor) => dims.extend(Some(whole(factor)).filter(|dim| dim.size == length)),
                // The digits of one number make up its factors together.
                Index::Digit { factors, .. } if digits_of.replace(factors) == Some(factors) => {}
                Index::Digit { factors, .. } => dims.extend(factors.iter().map(whole)),
                Index::Data(operand) => dims.push(ViewDim { size: length, position: Position::Data(*operand) }),
                Index::Window(window) => {
                    let steps = window.steps.iter().map(|&(id, stride)| Ok(Step { id, stride: size(stride)? }));
                    let steps = steps.collect::<Result<_>>()?;
                    let (offset, wraps) = (size(window.offset)?, window.outside == Outside::Wraps);
                    dims.push(ViewDim { size: length, position: Position::Window(Window { steps, offset, wraps }) });
                }
                other => return Err(unknown(other)),
            }
        }
        Ok(Self { dims })
    }

    pub fn shape(&self) -> Vec<i64> {
        self.dims.iter().map(|dim| dim.size).collect()
    }

    pub fn count(&self) -> i64 {
        self.dims.iter().map(|dim| dim.size).product()
    }

    pub fn positions(&self) -> impl Iterator<Item = &Position> {
        self.dims.iter().map(|dim| &dim.position)
    }

    /// The loops that the positions are computed from directly.
    pub fn loops(&self) -> Vec<LoopId> {
        self.positions().flat_map(Position::loops).collect()
    }

    pub fn is_plain(&self) -> bool {
        self.positions().all(|position| matches!(position, Position::Loop(_)))
    }

    pub fn depends_on_data(&self) -> bool {
        self.positions().any(|position| matches!(position, Position::Data(_)))
    }

    fn without_unit_dims(&self) -> Self {
        Self { dims: self.dims.iter().filter(|dim| dim.size != 1).cloned().collect() }
    }

    /// The view with one loop in two, the minor of which is `inner` long. None if a window cannot be cut so.
    fn split(&self, major: LoopId, minor: LoopId, inner: i64) -> Option<Self> {
        let mut dims = Vec::new();
        for ViewDim { size, position } in self.dims.iter().cloned() {
            let outer = match position {
                _ if !position.loops().contains(&major) => {
                    dims.push(ViewDim { size, position });
                    continue;
                }
                Position::Window(window) => {
                    let is_aligned = window.steps == [Step { id: major, stride: 1 }]
                        && window.offset % inner == 0
                        && size % inner == 0;
                    is_aligned.then(|| Position::Window(Window { offset: window.offset / inner, ..window }))?
                }
                _ => position,
            };
            dims.push(ViewDim { size: size / inner, position: outer });
            dims.push(ViewDim { size: inner, position: Position::Loop(minor) });
        }
        Some(Self { dims })
    }
}

impl Nest {
    /// Its loops are split as the layouts around it factor their dims, so that no reshape has to hide a sharding.
    pub fn of(function: &Function, op: &Op) -> Result<Self> {
        let description = function.describe(op)?.expect("the operation is a primitive");
        let loops = description.factors.iter().map(|factor| Ok(Loop { size: size(factor.size)?, kind: factor.kind }));
        let loops = loops.collect::<Result<Vec<_>>>()?;
        let fill = if let Expr::FirstPresent(fill) = description.body { fill } else { 0.into() };
        let mut operands = Vec::new();
        for (&value, access) in op.operands.iter().zip(&description.operands) {
            operands.push(Operand { value, view: View::new(access, function.ty(value), &loops)?, fill });
        }
        let (result, element) = (View::new(&description.result, &description.ty, &loops)?, description.ty.element);
        let mut nest = Self { loops, operands, result, element, body: description.body, combine: description.combine };
        nest.follow(|nest| &nest.result, &factored_shape(function.ty(op.result()))?);
        for (at, &value) in op.operands.iter().enumerate() {
            nest.follow(|nest| &nest.operands[at].view, &factored_shape(function.ty(value))?);
        }
        Ok(nest)
    }

    pub fn sizes(&self, loops: &[LoopId]) -> Vec<i64> {
        loops.iter().map(|&id| self.loops[id].size).collect()
    }

    pub fn loops_of_kind(&self, kind: FactorKind) -> Vec<LoopId> {
        (0..self.loops.len()).filter(|&id| self.loops[id].kind == kind).collect()
    }

    /// Whether the result is the elements of operand 0 in their order.
    pub fn is_copy(&self) -> bool {
        self.combine == Combine::Assign && self.body == Expr::Operand(0) && self.operands[0].view == self.result
    }

    /// Splits loops, where they can be, so that a view has a new dim begin wherever `shape` has.
    fn follow(&mut self, view: impl Fn(&Self) -> &View, shape: &[i64]) {
        for first in 1..shape.len() {
            let mut inner: i64 = shape[first..].iter().product();
            let mut dims = view(self).dims.iter().rev().skip_while(|&&ViewDim { size, .. }| {
                let lies_within = size > 0 && inner % size == 0;
                inner /= if lies_within { size } else { 1 };
                lies_within
            });
            if let Some([id]) = dims.next().map(|dim| dim.position.loops()).as_deref() {
                self.split(*id, inner);
            }
        }
    }

    fn split(&mut self, id: LoopId, inner: i64) -> Option<()> {
        let Loop { size, kind } = self.loops[id];
        let is_summed = kind == FactorKind::Reduced && matches!(self.combine, Combine::Fold(_));
        let is_free = (kind == FactorKind::Parallel || is_summed) && !reads_position(&self.body, id);
        (is_free && inner > 1 && size % inner == 0).then_some(())?;
        let minor = self.loops.len();
        let views = self.operands.iter().map(|operand| operand.view.split(id, minor, inner));
        let views = views.collect::<Option<Vec<_>>>()?;
        self.result = self.result.split(id, minor, inner)?;
        self.operands.iter_mut().zip(views).for_each(|(operand, view)| operand.view = view);
        self.loops[id].size /= inner;
        self.loops.push(Loop { size: inner, kind });
        Some(())
    }

    /// This nest only moves the elements of its operand. What a user reads of its result, as a read of that operand.
    pub fn read_through(mut self, user: &View) -> Option<Operand> {
        self.follow(|nest| &nest.result, &user.shape());
        let (own, wanted) = (self.result.without_unit_dims(), user.without_unit_dims());
        (user.is_plain() && own.shape() == wanted.shape()).then_some(())?;
        let pairs: Vec<(LoopId, LoopId)> = own.loops().into_iter().zip(wanted.loops()).collect();
        // A loop with no partner takes one step.
        let renamed = |id: LoopId| pairs.iter().find(|&&(own, _)| own == id).map(|&(_, users)| users);
        let mut operand = self.operands.swap_remove(0);
        let dims = operand.view.dims.into_iter().filter_map(|ViewDim { size, position }| match position {
            Position::Window(window) => {
                let steps =
                    window.steps.iter().filter_map(|&step| Some(Step { id: renamed(step.id)?, ..step })).collect();
                Some(ViewDim { size, position: Position::Window(Window { steps, ..window }) })
            }
            _ => Some(ViewDim { size, position: Position::Loop(renamed(position.loops()[0])?) }),
        });
        operand.view = View { dims: dims.collect() };
        Some(operand)
    }
}

fn reads_position(body: &Expr, id: LoopId) -> bool {
    match body {
        Expr::Position(factor) => *factor == id,
        Expr::Unary(_, x) | Expr::Cast(_, x) => reads_position(x, id),
        Expr::Binary(_, sides) => sides.iter().any(|side| reads_position(side, id)),
        Expr::Select(parts) => parts.iter().any(|part| reads_position(part, id)),
        _ => false,
    }
}
