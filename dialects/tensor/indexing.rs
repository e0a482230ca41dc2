//! Reads and writes at positions that are themselves data.
//!
//! `gather` and `scatter` move whole slices: the dims of the indices take the place of `axis`. The `_elements`
//! forms move single elements, and their indices have as many dims as the tensor.

use super::composite::shared_among;
use super::operands::{Domain, shifted};
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Sizes, Tensor, array, element_count, reserved};
use crate::ir::{
    Access, Attrs, Backward, Builder, Combine, Description, ElementType, Expr, FactorKind, Index, OpDef, OpView,
    Outside, Reducer, Value,
};
use crate::shape::{Constraint, Dim, List, Shape};
use crate::{Result, attrs, bail, ensure, with_number};

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Slices,
    Elements,
}

macro_rules! pair {
    ($unit:ident: $gather:ident = $gather_name:literal, $scatter:ident = $scatter_name:literal) => {
        pub static $gather: OpDef = OpDef::primitive(
            $gather_name,
            2,
            &["axis"],
            |op| describe_gather(Unit::$unit, op),
            |run| evaluate_gather(Unit::$unit, run),
        )
        .with_odd_operand(1, ElementType::I64)
        .with_gradient(|b, back| gather_gradient(Unit::$unit, &$scatter, b, back).map(Some));

        pub static $scatter: OpDef = OpDef::primitive(
            $scatter_name,
            3,
            &["axis", "reduce"],
            |op| describe_scatter(Unit::$unit, op),
            |run| with_number!(run.operands[0].element(), evaluate_scatter(Unit::$unit, run)),
        )
        .with_odd_operand(1, ElementType::I64)
        .with_gradient(|b, back| scatter_gradient(&$gather, &$scatter, b, back).map(Some));
    };
}
pair!(Slices: GATHER = "gather", SCATTER = "scatter");
pair!(Elements: GATHER_ELEMENTS = "gather_elements", SCATTER_ELEMENTS = "scatter_elements");

fn reducer(attrs: &Attrs) -> Result<Option<Reducer>> {
    let Some(written) = attrs.get("reduce") else { return Ok(None) };
    match Reducer::from_name(&attrs.text("reduce", None)?) {
        Some(reducer @ (Reducer::Sum | Reducer::Max | Reducer::Min | Reducer::Prod)) => Ok(Some(reducer)),
        _ => bail!(Invalid, "`reduce` must be \"sum\", \"max\", \"min\" or \"prod\", not {written}"),
    }
}

fn describe_gather(unit: Unit, op: &OpView<'_>) -> Result<Description> {
    let (x, indices) = (op.operands[0], op.operands[1]);
    ensure!(indices.element.is_integer(), Invalid, "indices must be integers, not {}", indices.element);
    let axis = op.attrs.axis(x.rank(), Some(0))?;
    if unit == Unit::Slices {
        let shape: Shape = x.shape[..axis].iter().chain(&indices.shape).chain(&x.shape[axis + 1..]).copied().collect();
        let mut access = Description::identity(shape.len());
        let of_indices: Access = access.drain(axis..axis + indices.rank()).collect();
        access.insert(axis, Index::Data(1));
        return Ok(Description { operands: vec![access, of_indices], ..Description::over(x.element, &shape) });
    }
    ensure!(indices.rank() == x.rank(), Invalid, "the indices must have {} dims, not {}", x.rank(), indices.rank());
    let (mut nest, mut access) = (Description::over(x.element, &indices.shape), Description::identity(x.rank()));
    for at in (0..x.rank()).filter(|&at| at != axis && !op.facts.equal(x.shape[at], indices.shape[at])) {
        nest.conditions.requires.push(Constraint::at_most(indices.shape[at], x.shape[at]));
        access[at] = shifted(&nest, at, x.shape[at], Dim::ZERO, Outside::Never);
    }
    access[axis] = Index::Data(1);
    Ok(Description { operands: vec![access, Description::identity(x.rank())], ..nest })
}

/// The nest of the matching gather, run the other way.
fn describe_scatter(unit: Unit, op: &OpView<'_>) -> Result<Description> {
    let (x, indices, updates, reducer) = (op.operands[0], op.operands[1], op.operands[2], reducer(op.attrs)?);
    let counts = matches!(reducer, Some(Reducer::Sum | Reducer::Prod));
    let domain = if counts { Domain::Numbers } else { Domain::Any };
    domain.common(&[x, updates])?;
    let (mut nest, axis) = (describe_gather(unit, op)?, op.attrs.axis(x.rank(), Some(0))?);
    let fits = updates.rank() == nest.ty.rank();
    ensure!(fits, Invalid, "the updates must have the shape {}, not {}", List(&nest.ty.shape), List(&updates.shape));
    let of_updates = updates.shape.iter().enumerate().map(|(factor, &size)| nest.matching(size, factor)).collect();
    nest.operands.push(of_updates);
    if unit == Unit::Elements {
        for at in (0..x.rank()).filter(|&at| at != axis) {
            nest.operands[0][at] = nest.matching(x.shape[at], at);
        }
    }
    let spread = if unit == Unit::Slices { indices.rank() } else { 1 };
    nest.factors[axis..axis + spread].iter_mut().for_each(|factor| factor.kind = FactorKind::Reduced);
    let (result, ty) = (nest.operands[0].clone(), x.with_dist(None));
    Ok(Description { result, ty, body: Expr::Operand(2), combine: Combine::Update(reducer), ..nest })
}

/// The shape of what moves, and for each of its elements the row-major number of its place in operand 0.
fn places(unit: Unit, run: &Evaluation<'_>) -> Result<(Sizes, Vec<usize>)> {
    let (whole, indices) = (run.operands[0].shape(), &run.operands[1]);
    let axis = run.attrs.axis(whole.len(), Some(0))?;
    let (before, size, after) = array::around(whole, axis);
    let shape: Sizes = match unit {
        Unit::Slices => [&whole[..axis], indices.shape(), &whole[axis + 1..]].concat().into(),
        Unit::Elements => indices.shape().into(),
    };
    let mut places = reserved(element_count(&shape)?)?;
    // Where nothing moves, no index is used and so none is wrong.
    if shape.contains(&0) {
        return Ok((shape, places));
    }
    let positions = array::positions(indices, size)?;
    if unit == Unit::Slices {
        let rows = (0..before).flat_map(|outer| positions.iter().map(move |position| outer * size + position));
        places.extend(rows.flat_map(|row| row * after..(row + 1) * after));
    } else {
        array::for_each_index(&shape, |index| {
            let position = positions[places.len()];
            places.push(array::flat(whole, (0..whole.len()).map(|at| if at == axis { position } else { index[at] })));
        });
    }
    Ok((shape, places))
}

fn evaluate_gather(unit: Unit, run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (shape, places) = places(unit, run)?;
    Ok(vec![array::from_positions(&run.operands[0], &shape, &places)?])
}

fn evaluate_scatter<N: Number>(unit: Unit, run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, reducer) = (&run.operands[0], reducer(run.attrs)?);
    let mut values = N::load(x)?;
    let (_, places) = places(unit, run)?;
    for (place, update) in places.into_iter().zip(N::load(&run.operands[2])?) {
        values[place] = reducer.map_or(update, |reducer| N::binary(reducer.step(), values[place], update, x.element()));
    }
    Ok(vec![N::store(x.element(), x.shape(), values)?])
}

fn gather_gradient(unit: Unit, scatter: &'static OpDef, b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (whole, indices) = (b.shape(back.operands[0]), back.operands[1]);
    let axis = back.attrs.axis(whole.len(), Some(0))?;
    let mut reached = if unit == Unit::Slices { whole.clone() } else { b.shape(indices) };
    reached[axis] = whole[axis];
    let zeros = b.full(&reached, 0, b.element(back.result))?;
    let summed = b.emit_one(scatter, &[zeros, indices, back.cotangent], attrs![axis = axis, reduce = "sum"])?;
    let beyond: Shape = whole.iter().zip(reached).map(|(&whole, reached)| whole - reached).collect();
    b.pad(summed, &vec![Dim::ZERO; whole.len()], &beyond, 0)
}

fn scatter_gradient(
    gather: &'static OpDef,
    scatter: &'static OpDef,
    b: &mut Builder,
    back: &Backward<'_>,
) -> Result<Value> {
    let (x, indices, updates, g) = (back.operands[0], back.operands[1], back.operands[2], back.cotangent);
    let (axis, own) = (back.attrs.axis(b.rank(x), Some(0))?, back.operands[back.position]);
    let read = |b: &mut Builder, from| b.emit_one(gather, &[from, indices], attrs![axis = axis]);
    let write = |b: &mut Builder, into, values, reduce: &str| {
        b.emit_one(scatter, &[into, indices, values], attrs![axis = axis, reduce = reduce])
    };
    // Brings a value of the result's shape to the shape of the operand in question.
    let aligned = |b: &mut Builder, value| if back.position == 0 { Ok(value) } else { read(b, value) };
    let count = |b: &mut Builder, of_x, of_updates| {
        let (of_x, of_updates) = (b.cast(of_x, ElementType::I64)?, b.cast(of_updates, ElementType::I64)?);
        write(b, of_x, of_updates, "sum")
    };
    match reducer(back.attrs)? {
        Some(Reducer::Sum) => aligned(b, g),
        None if back.position == 0 => {
            let zeros = b.full_like(updates, 0)?;
            b.emit_one(scatter, &[g, indices, zeros], attrs![axis = axis])
        }
        None if b.ty(indices).count() == Dim::ONE => read(b, g),
        None => {
            // Of several writes to one place, only the last counts.
            let order = b.iota(&[b.ty(updates).count()], 0, ElementType::I64)?;
            let (order, unwritten) = (b.reshape(order, &b.shape(updates))?, b.full(&b.shape(x), -1, ElementType::I64)?);
            let last = write(b, unwritten, order, "max").and_then(|last| read(b, last))?;
            let (survives, passed) = (b.equal(order, last)?, read(b, g)?);
            b.select(survives, passed, 0)
        }
        Some(Reducer::Prod) => {
            let (x_zero, update_zero, own_zero) = (b.equal(x, 0)?, b.equal(updates, 0)?, b.equal(own, 0)?);
            let (safe_x, safe_updates) = (b.select(x_zero, 1, x)?, b.select(update_zero, 1, updates)?);
            let scaled = write(b, safe_x, safe_updates, "prod").and_then(|product| b.mul(g, product))?;
            let gradient = aligned(b, scaled)
                .and_then(|all| b.div(all, if back.position == 0 { safe_x } else { safe_updates }))?;
            let zeros = count(b, x_zero, update_zero).and_then(|zeros| aligned(b, zeros))?;
            let others_nonzero = b.cast(own_zero, ElementType::I64).and_then(|own| b.equal(zeros, own))?;
            b.select(others_nonzero, gradient, 0)
        }
        Some(_) => {
            let x_chosen = b.equal(x, back.result)?;
            let update_chosen = read(b, back.result).and_then(|extreme| b.equal(updates, extreme))?;
            let ties = count(b, x_chosen, update_chosen)?;
            let share = shared_among(b, g, ties)?;
            let share = aligned(b, share)?;
            b.select(if back.position == 0 { x_chosen } else { update_chosen }, share, 0)
        }
    }
}
