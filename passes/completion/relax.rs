//! Labels for a graph that elimination cannot finish, by sequential tree-reweighted message passing.

use super::cost::Cost;
use super::solver::{MatrixId, Tables};

/// The most sweeps there and back.
const SWEEPS: usize = 24;
/// How many sweeps without a better labelling end the search.
const PATIENCE: usize = 3;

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
        for (here, variable, matrix) in [(a, b, matrix), (b, a, matrix ^ 1)] {
            neighbours[here].push(Neighbour { variable, matrix, incoming: messages.len() });
            messages.push(vec![0; own[here].len()]);
        }
    }
    let (mut best, mut stale) = ((Cost::MAX, Vec::new()), 0);
    for _ in 0..SWEEPS {
        (0..own.len()).for_each(|at| send(tables, own[at], &neighbours[at], &mut messages, |other| other > at));
        (0..own.len()).rev().for_each(|at| send(tables, own[at], &neighbours[at], &mut messages, |other| other < at));
        let found = rounded(tables, own, &neighbours, &messages);
        (best, stale) = if found.0 < best.0 { (found, 0) } else { (best, stale + 1) };
        if stale == PATIENCE {
            break;
        }
    }
    best.1
}

/// Shares a variable's belief among the neighbours that lie ahead.
fn send(
    tables: &Tables,
    own: &[Cost],
    neighbours: &[Neighbour],
    messages: &mut [Vec<Cost>],
    is_ahead: impl Fn(usize) -> bool,
) {
    let ahead = neighbours.iter().filter(|neighbour| is_ahead(neighbour.variable));
    let chains = ahead.clone().count().max(neighbours.len() - ahead.clone().count()) as Cost;
    let belief =
        |label: usize| own[label] + neighbours.iter().map(|other| messages[other.incoming][label]).sum::<Cost>();
    let share: Vec<Cost> = (0..own.len()).map(|label| belief(label) / chains).collect();
    for neighbour in ahead {
        let rest: Vec<Cost> =
            share.iter().zip(&messages[neighbour.incoming]).map(|(share, echo)| share - echo).collect();
        messages[neighbour.incoming ^ 1] = tables.matrix(neighbour.matrix).least_by_column(&rest);
    }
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
        let settled = |label: usize| {
            let earlier = neighbours
                .iter()
                .filter_map(|other| Some(tables.matrix(other.matrix).at(label, *labels.get(other.variable)?)));
            own[label] + earlier.sum::<Cost>()
        };
        let later = neighbours.iter().filter(|other| other.variable >= labels.len());
        let expected = |label: usize| later.clone().map(|other| messages[other.incoming][label]).sum::<Cost>();
        let label = (0..own.len()).min_by_key(|&label| settled(label) + expected(label)).unwrap_or(0);
        total += settled(label);
        labels.push(label);
    }
    (total, labels)
}
