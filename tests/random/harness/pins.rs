//! Random meshes, and random layouts for some of a program's values.

use irc::{Dim, ElementType, Type};
use irc_dialects::internal::*;

use super::case::Statement;
use super::generate::Generator;
use super::planning::STAGE_AXIS;

const MESHES: &[&[usize]] =
    &[&[2], &[2], &[3], &[4], &[5], &[2, 2], &[2, 2], &[2, 3], &[3, 2], &[4, 2], &[1, 2], &[2, 2, 2]];

/// With a pipeline, these leave room for its stages.
const SMALL_MESHES: &[&[usize]] = &[&[], &[], &[2], &[2], &[3]];

pub fn choose_mesh(g: &mut Generator) {
    let is_pipelined = g.case.batch.is_some();
    let sizes = match is_pipelined {
        true => g.pick(SMALL_MESHES),
        false if g.chance(70) => g.pick(MESHES),
        false => &[],
    };
    g.case.mesh = ["x", "y", "z"].into_iter().zip(sizes.iter().copied()).collect();
    if is_pipelined && g.chance(80) {
        let (position, depth) = (g.random.usize(..=sizes.len()), g.pick(&[2, 2, 2, 3]));
        g.case.mesh.insert(position, (STAGE_AXIS, depth));
    }
}

pub fn annotate(g: &mut Generator) {
    let (mut statements, percent) = (std::mem::take(&mut g.case.statements), g.pick(&[10, 25, 60]));
    statements.iter_mut().for_each(|statement| annotate_statement(g, statement, percent));
    g.case.statements = statements;
}

/// Pins the results of an operation with some chance, and arguments more often.
pub fn annotate_statement(g: &mut Generator, statement: &mut Statement, percent: u8) {
    let percent = match &statement.operation {
        _ if g.case.mesh.is_empty() => 0,
        None => 65,
        Some(text) if text.starts_with("dist.reshard(") => 100,
        Some(_) => percent,
    };
    for result in &mut statement.results {
        result.pin = g.chance(percent).then(|| layout(g, &result.ty));
    }
}

fn layout(g: &mut Generator, ty: &Type) -> String {
    let mut free: Vec<&str> = g.case.mesh.iter().map(|axis| axis.0).filter(|&axis| axis != STAGE_AXIS).collect();
    g.random.shuffle(&mut free);
    let (mut dims, mut order) = (vec![String::new(); ty.rank()], Vec::from_iter(0..ty.rank()));
    g.random.shuffle(&mut order);
    for axis in order {
        let size = ty.shape[axis];
        let divisors = [2.into(), 3.into(), 4.into(), g.symbol()];
        let factors = |major: Dim| Some([major, size.exact_div(major).filter(|minor| *minor != Dim::ONE)?]);
        dims[axis] = match g.random.choice(Vec::from_iter(divisors.into_iter().filter_map(factors))) {
            _ if g.chance(10) => format!("({size})@?"),
            Some(factors) if g.chance(25) => {
                format!("{{{}}}", factors.map(|factor| split(g, factor, &mut free)).join(", "))
            }
            _ => split(g, size, &mut free),
        };
    }
    let reducers: &[&str] = match ty.element {
        ElementType::Bool => &["any", "all"],
        element if element.is_float() => &["sum", "sum", "sum", "max", "min", "prod", "avg"],
        _ => &["sum", "sum", "max", "min", "prod"],
    };
    free.retain(|_| g.chance(12));
    let partial =
        if free.is_empty() { String::new() } else { format!(" partial {}({})", g.pick(reducers), free.join(", ")) };
    format!("{}[{}] on world{partial}", ty.element, dims.join(", "))
}

fn split(g: &mut Generator, size: Dim, free: &mut Vec<&str>) -> String {
    let count = g.pick(&[0, 0, 0, 1, 1, 1, 1, 2]).min(free.len());
    match &free.split_off(free.len() - count)[..] {
        [] => size.to_string(),
        axes => format!("({size})@({})", axes.join(", ")),
    }
}
