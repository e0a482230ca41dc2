//! Verifies the descriptions of primitives that other crates define, since kernels are generated from them unchecked.
//!
//! A description is sound when:
//!
//! - every factor and operand that it names exists, and it has one index for each dim;
//! - every read lies inside its operand, or is one that the body knows may be absent;
//! - its steps write each element of the result, and no two parallel steps write the same;
//! - its body is well typed, and gives the result's element type.
//!
//! What depends on symbols becomes a requirement, which is checked when the program runs.

use super::{
    BinaryOp, Combine, Description, ElementType, Expr, FactorId, FactorKind, Index, Outside, Reducer, Type, UnaryOp,
    Window,
};
use crate::shape::{Constraint, Dim, Facts, Relation};
use crate::{Result, bail, ensure};

/// Checks the description, and adds to its requirements what only a run can check.
pub(super) fn verify(description: &mut Description, operands: &[&Type], facts: &Facts) -> Result<()> {
    let mut verifier = Verifier { nest: description, operands, facts, needs: Vec::new() };
    verifier.all().map_err(|error| error.context("its description is unsound"))?;
    let needs = verifier.needs;
    description.conditions.requires.extend(needs);
    Ok(())
}

struct Verifier<'a> {
    nest: &'a Description,
    operands: &'a [&'a Type],
    facts: &'a Facts,
    needs: Vec<Constraint>,
}

impl Verifier<'_> {
    fn all(&mut self) -> Result<()> {
        let (nest, count) = (self.nest, self.operands.len());
        ensure!(nest.operands.len() == count, Invalid, "it reads {} operands, not {count}", nest.operands.len());
        for (number, (access, ty)) in nest.operands.iter().zip(self.operands).enumerate() {
            self.access(access, ty).map_err(|error| error.context(format_args!("operand {number}")))?;
        }
        self.access(&nest.result, &nest.ty).map_err(|error| error.context("the result"))?;
        self.writes()?;
        self.combination(self.element_of(&nest.body)?)
    }

    fn access(&mut self, access: &[Index], ty: &Type) -> Result<()> {
        ensure!(access.len() == ty.rank(), Invalid, "it has {} dims, but {} indices", ty.rank(), access.len());
        for (axis, (index, &size)) in access.iter().zip(&ty.shape).enumerate() {
            self.index(index, size).map_err(|error| error.context(format_args!("dim {axis}")))?;
        }
        Ok(())
    }

    fn size_of(&self, factor: FactorId) -> Result<Dim> {
        ensure!(factor < self.nest.factors.len(), Invalid, "there is no factor {factor}");
        Ok(self.nest.factors[factor].size)
    }

    fn index(&mut self, index: &Index, size: Dim) -> Result<()> {
        let sizes = index.factors().into_iter().map(|factor| self.size_of(factor)).collect::<Result<Vec<_>>>()?;
        match index {
            Index::Product(_) => {
                self.require(Constraint::equal(sizes.iter().product::<Dim>(), size), "its factors do not make its size")
            }
            Index::Stretch(_) => {
                self.require(Constraint::new(size, Relation::Stretches, sizes[0]), "it does not stretch to its factor")
            }
            Index::Window(window) => self.window(window, &sizes, size),
            Index::Data(operand) => self.positions(*operand),
            Index::Digit { .. } => bail!(Invalid, "only a reshape reads by digits"),
        }
    }

    fn window(&mut self, window: &Window, sizes: &[Dim], size: Dim) -> Result<()> {
        let (mut lowest, mut highest) = (window.offset, window.offset);
        for (&(_, step), &steps) in window.steps.iter().zip(sizes) {
            lowest = lowest + step.min(0) * (steps - 1);
            highest = highest + step.max(0) * (steps - 1);
        }
        ensure!(lowest.is_valid() && highest.is_valid(), Invalid, "its window overflows");
        match window.outside {
            Outside::Absent => Ok(()),
            Outside::Wraps => self.require_unless_empty(Dim::ONE, size, "its window wraps round no elements"),
            Outside::Never => {
                self.require_unless_empty(Dim::ZERO, lowest, "its window starts before it")?;
                self.require_unless_empty(highest + 1, size, "its window reads past its end")
            }
        }
    }

    fn positions(&self, operand: usize) -> Result<()> {
        let element = self.read(operand)?;
        ensure!(element.is_integer(), Invalid, "its positions are read from {element}, which is no integer");
        let is_indirect = self.nest.operands[operand].iter().any(|index| matches!(index, Index::Data(_)));
        ensure!(!is_indirect, Invalid, "its positions are themselves found through data");
        Ok(())
    }

    fn require(&mut self, need: Constraint, complaint: &str) -> Result<()> {
        match self.facts.decide(&need) {
            Some(true) => {}
            Some(false) => bail!(Invalid, "{complaint}, since {need} fails"),
            None => self.needs.push(need),
        }
        Ok(())
    }

    /// `low <= high` wherever the nest takes a step at all.
    fn require_unless_empty(&mut self, low: Dim, high: Dim, complaint: &str) -> Result<()> {
        let plain = Constraint::at_most(low, high);
        let least_steps = self.nest.factors.iter().fold(Dim::ONE, |least, factor| least.min(factor.size));
        match self.facts.decide(&plain) {
            Some(true) => Ok(()),
            Some(false) if least_steps != Dim::ZERO => bail!(Invalid, "{complaint}, since {plain} fails"),
            _ => self.require(Constraint::at_most(least_steps.min(low - high), 0), complaint),
        }
    }

    fn writes(&self) -> Result<()> {
        let (nest, updates) = (self.nest, matches!(self.nest.combine, Combine::Update(_)));
        let mut uses = vec![0; nest.factors.len()];
        for index in &nest.result {
            match index {
                Index::Product(factors) => factors.iter().for_each(|&factor| uses[factor] += 1),
                Index::Data(_) if updates => {}
                _ => bail!(Invalid, "the result's indices must be products of factors"),
            }
        }
        for (number, (factor, uses)) in nest.factors.iter().zip(uses).enumerate() {
            let wanted = usize::from(factor.kind != FactorKind::Reduced);
            ensure!(
                uses == wanted,
                Invalid,
                "factor {number} is {:?}, but the result has it {uses} times",
                factor.kind
            );
        }
        Ok(())
    }

    fn combination(&self, body: ElementType) -> Result<()> {
        let (nest, result) = (self.nest, self.nest.ty.element);
        let count = |kind| nest.factors.iter().filter(|factor| factor.kind == kind).count();
        let (reduced, scanned) = (count(FactorKind::Reduced), count(FactorKind::Scanned));
        let folds = |reducer| match reducer {
            Reducer::Sum | Reducer::Prod => body != ElementType::Bool,
            Reducer::Max | Reducer::Min => true,
            Reducer::Avg | Reducer::Any | Reducer::All => false,
        };
        let (fits, gives) = match nest.combine {
            Combine::Assign => (reduced + scanned == 0, body),
            Combine::Fold(reducer) => (folds(reducer) && (scanned == 0 || (scanned, reduced) == (1, 0)), body),
            Combine::Locate(reducer) => {
                (matches!(reducer, Reducer::Max | Reducer::Min) && (reduced, scanned) == (1, 0), ElementType::I64)
            }
            Combine::Update(reducer) => {
                let starts =
                    self.operands.first().is_some_and(|first| first.with_dist(None) == nest.ty.with_dist(None));
                ensure!(starts, Invalid, "an update's result must have the type of operand 0");
                (reducer.is_none_or(folds) && scanned == 0, body)
            }
        };
        let combine = nest.combine;
        ensure!(fits, Invalid, "{combine:?} does not go with {body}, {reduced} reduced and {scanned} scanned factors");
        ensure!(gives == result, Invalid, "it computes {gives}, but the result is {result}");
        Ok(())
    }

    /// The element type of an operand that must be present at every step.
    fn read(&self, operand: usize) -> Result<ElementType> {
        ensure!(operand < self.operands.len(), Invalid, "there is no operand {operand}");
        let may_be_absent = |index: &Index| matches!(index, Index::Window(window) if window.outside == Outside::Absent);
        let is_present = !self.nest.operands[operand].iter().any(may_be_absent);
        ensure!(is_present, Invalid, "operand {operand} may have no element, so only `FirstPresent` can read it");
        Ok(self.operands[operand].element)
    }

    fn element_of(&self, expr: &Expr) -> Result<ElementType> {
        Ok(match expr {
            Expr::Operand(0) if matches!(self.nest.combine, Combine::Update(_)) => {
                bail!(Invalid, "the body of an update cannot read operand 0")
            }
            Expr::Operand(operand) => self.read(*operand)?,
            Expr::Constant(number, element) => number.fitted(*element).map(|_| *element)?,
            Expr::Position(factor) => self.size_of(*factor).map(|_| ElementType::I64)?,
            Expr::Cast(to, inner) => self.element_of(inner).map(|_| *to)?,
            Expr::Unary(op, inner) => {
                let element = self.element_of(inner)?;
                ensure!(unary_takes(*op, element), Invalid, "`{}` does not take {element}", op.name());
                element
            }
            Expr::Binary(op, pair) => {
                let element = self.common(&pair[0], &pair[1])?;
                ensure!(binary_takes(*op, element), Invalid, "`{}` does not take {element}", op.name());
                if op.is_comparison() { ElementType::Bool } else { element }
            }
            Expr::Select(parts) => {
                let condition = self.element_of(&parts[0])?;
                ensure!(condition == ElementType::Bool, Invalid, "a selection's condition is {condition}, not bool");
                self.common(&parts[1], &parts[2])?
            }
            Expr::FirstPresent(number) => {
                let element = self.nest.ty.element;
                let alike = self.operands.iter().all(|operand| operand.element == element);
                ensure!(alike, Invalid, "`FirstPresent` needs operands of the result's element type");
                number.fitted(element).map(|_| element)?
            }
        })
    }

    fn common(&self, a: &Expr, b: &Expr) -> Result<ElementType> {
        let (a, b) = (self.element_of(a)?, self.element_of(b)?);
        ensure!(a == b, Invalid, "its body combines {a} with {b}");
        Ok(a)
    }
}

fn unary_takes(op: UnaryOp, element: ElementType) -> bool {
    match op {
        UnaryOp::Not => !element.is_float(),
        UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round => element != ElementType::Bool,
        _ => element.is_float(),
    }
}

fn binary_takes(op: BinaryOp, element: ElementType) -> bool {
    match op {
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => !element.is_float(),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => element.is_integer(),
        BinaryOp::Sub | BinaryOp::Div | BinaryOp::Rem | BinaryOp::Pow => element != ElementType::Bool,
        _ => true,
    }
}
