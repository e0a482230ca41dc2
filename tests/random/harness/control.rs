//! Branches and loops, whose regions are random programs themselves.

use irc::{ElementType, Type};

use super::case::{Statement, Variable};
use super::generate::Generator;
use super::{pins, proposals};

/// No loop takes more turns.
pub const MOST_TURNS: usize = 3;
const DEEPEST: usize = 2;

/// Operations as text, and the names of the values that they yield.
type Body = (String, Vec<String>);

pub fn propose(g: &mut Generator, x: &Variable) -> Option<Variable> {
    (g.depth < DEEPEST).then_some(())?;
    match g.random.u8(..10) {
        0..=2 => branch(g, x),
        3 => growing_loop(g, x),
        _ => repeat(g, x),
    }
}

fn branch(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (condition, types) = (g.with_type(ElementType::Bool, &[])?, [x.ty.clone()]);
    let [first, second] = [body(g, &[], &types)?, body(g, &[], &types)?]
        .map(|(operations, yielded)| format!("{{{operations} yield {} }}", yielded[0]));
    g.apply(format!("cf.if({condition}) {first} {second}"))
}

/// The turns are a constant, follow from a size, or end when the data say so.
fn repeat(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let mut initial = vec![x.clone()];
    for _ in 0..g.pick(&[0, 0, 1, 2]) {
        initial.push(if g.chance(50) { g.with_type(x.ty.element, &x.ty.shape) } else { g.subject() }?);
    }
    let turns = match g.chance(30) {
        true => g.symbol().min(MOST_TURNS),
        false => g.pick(&[0, 1, 2, 2, MOST_TURNS, MOST_TURNS]).into(),
    };
    let zero = g.apply("full(shape = [], value = 0, dtype = i32)".into())?;
    let mut starts = g.apply(format!("less({zero}, {turns})"))?;
    let (counter, id) = (g.variable(zero.ty.clone()), g.fresh_name());
    let mut count = format!("%{id}.next = add({counter}, 1) %{id}.more = less(%{id}.next, {turns})");
    let mut goes_on = format!("%{id}.more");
    if g.chance(30) {
        let [first, later] = [g.with_type(ElementType::Bool, &[])?, g.with_type(ElementType::Bool, &[])?];
        starts = g.apply(format!("and({starts}, {first})"))?;
        count += &format!(" %{id}.both = and({goes_on}, {later})");
        goes_on = format!("%{id}.both");
    }
    let types: Vec<Type> = initial.iter().map(|value| value.ty.clone()).collect();
    let mut params: Vec<Variable> = types.iter().map(|ty| g.variable(ty.clone())).collect();
    let (operations, yielded) = body(g, &params, &types)?;
    params.insert(0, counter);
    let params: Vec<String> = params.iter().map(|param| format!("{param}: {}", param.ty)).collect();
    let initial: Vec<String> = initial.iter().map(Variable::to_string).collect();
    let [params, initial, yielded] = [params, initial, yielded].map(|list| list.join(", "));
    let region = format!("|{params}|{operations} {count} yield {goes_on}, %{id}.next, {yielded}");
    g.apply_several(format!("cf.while({starts}, {zero}, {initial}) {{ {region} }}"), 1 + types.len())?;
    // The counter is of no interest.
    g.case.statements.last()?.results.get(1).cloned()
}

/// A loop that appends to what it carries. The branch around it keeps its size from the rest of the program.
fn growing_loop(g: &mut Generator, x: &Variable) -> Option<Variable> {
    let (condition, id, element) = (g.with_type(ElementType::Bool, &[])?, g.fresh_name(), x.ty.element);
    let dims: String = x.ty.shape.iter().map(|dim| format!(", {dim}")).collect();
    g.apply(format!(
        "cf.if({condition}) {{ %{id}.row = unsqueeze({x}, axes = [0]) \
         %{id}.turns, %{id}.rows = cf.while({condition}, i32(0), %{id}.row, defines = [L{id}]) {{ \
         |%{id}.turn: i32[], %{id}.so_far: {element}[L{id}{dims}]| %{id}.scaled = mul(%{id}.so_far, {x}) \
         %{id}.longer = concat(%{id}.scaled, %{id}.row, axis = 0) %{id}.next = add(%{id}.turn, 1) \
         %{id}.more = less(%{id}.next, 2) yield %{id}.more, %{id}.next, %{id}.longer }} \
         %{id}.total = sum(%{id}.rows, axes = [0]) yield %{id}.total }} {{ yield {x} }}"
    ))
}

/// A few operations that see `params` and all values so far, and end in values of these types. The arguments that they
/// add stay with the program.
fn body(g: &mut Generator, params: &[Variable], types: &[Type]) -> Option<Body> {
    let outside = g.case.statements.len();
    g.case.statements.push(Statement { results: params.into(), operation: None });
    g.depth += 1;
    for _ in 0..g.random.usize(1..=4) {
        g.attempt(proposals::propose);
    }
    let yielded: Option<Vec<Variable>> = types.iter().map(|ty| latest_as(g, ty)).collect();
    g.depth -= 1;
    let (mut operations, inside) = (String::new(), g.case.statements.split_off(outside));
    for mut statement in inside.into_iter().skip(1) {
        if statement.operation.is_none() {
            g.case.statements.push(statement);
        } else {
            pins::annotate_statement(g, &mut statement, 15);
            operations += &format!(" {statement}");
        }
    }
    Some((operations, yielded?.iter().map(Variable::to_string).collect()))
}

/// A value of a type, which most often depends on the latest one.
fn latest_as(g: &mut Generator, ty: &Type) -> Option<Variable> {
    let (latest, own) = (g.existing(|_| true)?, g.with_type(ty.element, &ty.shape)?);
    if latest.ty == *ty || g.chance(15) {
        return Some(if latest.ty == *ty { latest } else { own });
    }
    let converted = g.apply(format!("cast({latest}, to = {})", ty.element))?;
    let [reduce, join] = if ty.element == ElementType::Bool { ["max", "xor"] } else { ["sum", "add"] };
    let total = g.apply(format!("{reduce}({converted})"))?;
    g.apply(format!("{join}({own}, {total})"))
}
