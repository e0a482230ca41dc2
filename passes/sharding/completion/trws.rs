//! Labels for a graph that elimination cannot finish, by sequential tree-reweighted message passing (TRW-S).

use super::pbqp::{MatrixId, Tables};
use crate::sharding::cost::Cost;

/// The most sweeps there and back.
const SWEEPS: usize = 200;
/// How many sweeps without progress end the search.
const PATIENCE: usize = 3;
/// A labelling is near enough to the lower bound within this part of it, and it has stalled when it rises by less than that.
const NEAR: Cost = 500;
const STALLED: Cost = 10_000;

/// A cost for each label of a variable.
type Beliefs = smallvec::SmallVec<[Cost; 16]>;

#[derive(Clone, Copy)]
struct Neighbour {
    variable: usize,
    matrix: MatrixId,
    /// The message from the neighbour; `incoming ^ 1` is the one to it.
    incoming: usize,
}

/// `edges` join a variable to a later one, and have a row for each label of the first.
pub fn labels(tables: &Tables, own: &[&[Cost]], edges: &[(usize, usize, MatrixId)]) -> Vec<usize> {
    let (mut neighbours, mut messages) = (vec![Vec::new(); own.len()], Vec::with_capacity(2 * edges.len()));
    for &(a, b, matrix) in edges {
        for (here, variable, matrix) in [(a, b, matrix), (b, a, matrix.transposed())] {
            neighbours[here].push(Neighbour { variable, matrix, incoming: messages.len() });
            messages.push(vec![0; own[here].len()]);
        }
    }
    let (mut best, mut bound, mut stale) = ((Cost::MAX, Vec::new()), 0, 0);
    for _ in 0..SWEEPS {
        (0..own.len()).for_each(|at| _ = send(tables, own[at], &neighbours[at], &mut messages, |other| other > at));
        let back =
            (0..own.len()).rev().map(|at| send(tables, own[at], &neighbours[at], &mut messages, |other| other < at));
        let earlier = std::mem::replace(&mut bound, back.sum());
        let found = rounded(tables, own, &neighbours, &messages);
        // Where costs differ by orders of magnitude, the labels can stay poor for dozens of sweeps while the bound rises.
        let is_converging = best.0.min(found.0) - bound > bound / NEAR && bound - earlier > bound / STALLED;
        stale = if found.0 < best.0 || is_converging { 0 } else { stale + 1 };
        best = if found.0 < best.0 { found } else { best };
        if stale == PATIENCE || best.0 <= bound {
            break;
        }
    }
    best.1
}

/// Shares a variable's belief among the neighbours that lie ahead. Gives what that adds to the lower bound.
fn send(
    tables: &Tables,
    own: &[Cost],
    neighbours: &[Neighbour],
    messages: &mut [Vec<Cost>],
    is_ahead: impl Fn(usize) -> bool,
) -> Cost {
    let ahead = neighbours.iter().filter(|neighbour| is_ahead(neighbour.variable));
    let chains = ahead.clone().count().max(neighbours.len() - ahead.clone().count()) as Cost;
    let mut share = Beliefs::from_slice(own);
    neighbours.iter().for_each(|other| add(&mut share, &messages[other.incoming]));
    let mut bound = take_least(&mut share);
    if chains > 1 {
        share.iter_mut().for_each(|belief| *belief /= chains);
    }
    let mut rest = share.clone();
    for neighbour in ahead {
        let terms = share.iter().zip(&messages[neighbour.incoming]);
        rest.iter_mut().zip(terms).for_each(|(rest, (share, echo))| *rest = share - echo);
        let message = &mut messages[neighbour.incoming ^ 1];
        tables.matrix(neighbour.matrix).least_by_column(&rest, message);
        bound += take_least(message);
    }
    bound
}

fn add(sums: &mut [Cost], costs: &[Cost]) {
    sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost);
}

/// Subtracts the least of some costs from all, and gives it.
fn take_least(costs: &mut [Cost]) -> Cost {
    let least = costs.iter().copied().min().unwrap_or(0);
    costs.iter_mut().for_each(|cost| *cost -= least);
    least
}

/// Labels the variables in order, each given the earlier labels and the later messages, and gives the total cost.
fn rounded(
    tables: &Tables,
    own: &[&[Cost]],
    neighbours: &[Vec<Neighbour>],
    messages: &[Vec<Cost>],
) -> (Cost, Vec<usize>) {
    let (mut total, mut labels) = (0, Vec::with_capacity(own.len()));
    for (own, neighbours) in own.iter().zip(neighbours) {
        let (mut settled, mut expected) = (Beliefs::from_slice(own), Beliefs::from_elem(0, own.len()));
        for other in neighbours {
            match labels.get(other.variable) {
                Some(&label) => add(&mut settled, tables.matrix(other.matrix.transposed()).row(label)),
                None => add(&mut expected, &messages[other.incoming]),
            }
        }
        let label = (0..own.len()).min_by_key(|&label| settled[label] + expected[label]).unwrap_or(0);
        total += settled[label];
        labels.push(label);
    }
    (total, labels)
}
