//! A solver for the partitioned Boolean quadratic problem (PBQP): it picks one label for each variable, so that the
//! costs of the labels and of neighbouring pairs add up to the least.
//!
//! A variable with up to two neighbours is eliminated exactly (the reductions R0, RI and RII), which settles chains,
//! trees and residual blocks. In what remains, [`super::trws`] proposes labels; they are taken for a few variables (RN),
//! and elimination goes on. Cost tables are interned and all arithmetic on them is remembered, so a repeated layer
//! costs a few lookups.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::trws;
use crate::sharding::cost::Cost;
use crate::sharding::ids::ids;

ids! { VectorId, MatrixId }

impl MatrixId {
    /// A matrix and its transpose are stored side by side.
    pub fn transposed(self) -> Self {
        Self::new(self.index() ^ 1)
    }
}

const FORBIDDEN: Cost = 1 << 120;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub columns: usize,
    pub cells: Vec<Cost>,
}

impl Matrix {
    pub fn from_fn(rows: usize, columns: usize, mut cell: impl FnMut(usize, usize) -> Cost) -> Self {
        Self { columns, cells: (0..rows * columns).map(|at| cell(at / columns, at % columns)).collect() }
    }

    pub fn at(&self, row: usize, column: usize) -> Cost {
        self.cells[row * self.columns + column]
    }

    pub fn row(&self, row: usize) -> &[Cost] {
        &self.cells[row * self.columns..][..self.columns]
    }

    /// For each column, the least over the rows of its cell plus the row's own cost.
    pub fn least_by_column(&self, of_rows: &[Cost], least: &mut [Cost]) {
        let best = (0..of_rows.len()).min_by_key(|&row| of_rows[row]).expect("a variable has a label");
        least.iter_mut().zip(self.row(best)).for_each(|(least, cell)| *least = cell + of_rows[best]);
        // No cell is negative, so most rows cost too much by themselves.
        let ceiling = least.iter().copied().max().unwrap_or(0);
        for (row, &own) in of_rows.iter().enumerate().filter(|&(row, &own)| own < ceiling && row != best) {
            least.iter_mut().zip(self.row(row)).for_each(|(least, cell)| *least = (*least).min(cell + own));
        }
    }
}

/// Only differences matter, and without the common part equal tables meet more often.
fn lowered(mut costs: Vec<Cost>) -> Vec<Cost> {
    let least = costs.iter().copied().min().unwrap_or(0);
    costs.iter_mut().for_each(|cost| *cost -= least);
    costs
}

#[derive(Default)]
pub struct Tables {
    vectors: IndexSet<Vec<Cost>, FxBuildHasher>,
    matrices: Vec<Matrix>,
    matrix_ids: FxHashMap<Matrix, MatrixId>,
    vector_sums: FxHashMap<(VectorId, VectorId), VectorId>,
    matrix_sums: FxHashMap<(MatrixId, MatrixId), MatrixId>,
    absorbed: FxHashMap<(VectorId, MatrixId), VectorId>,
    bridged: FxHashMap<(MatrixId, VectorId, MatrixId), MatrixId>,
}

impl Tables {
    pub fn add_vector(&mut self, costs: Vec<Cost>) -> VectorId {
        VectorId::new(self.vectors.insert_full(lowered(costs)).0)
    }

    pub fn add_matrix(&mut self, matrix: Matrix) -> MatrixId {
        let matrix = Matrix { cells: lowered(matrix.cells), ..matrix };
        *self.matrix_ids.entry(matrix).or_insert_with_key(|matrix| {
            let transposed = Matrix::from_fn(matrix.columns, matrix.cells.len() / matrix.columns, |row, column| {
                matrix.at(column, row)
            });
            self.matrices.extend([matrix.clone(), transposed]);
            MatrixId::new(self.matrices.len() - 2)
        })
    }

    pub fn vector(&self, id: VectorId) -> &[Cost] {
        &self.vectors[id.index()]
    }

    pub fn matrix(&self, id: MatrixId) -> &Matrix {
        &self.matrices[id.index()]
    }

    fn vector_sum(&mut self, a: VectorId, b: VectorId) -> VectorId {
        self.vector_sums.get(&(a, b)).copied().unwrap_or_else(|| {
            let id = self.add_vector(sum(self.vector(a), self.vector(b)));
            *self.vector_sums.entry((a, b)).or_insert(id)
        })
    }

    fn matrix_sum(&mut self, a: MatrixId, b: MatrixId) -> MatrixId {
        self.matrix_sums.get(&(a, b)).copied().unwrap_or_else(|| {
            let cells = sum(&self.matrix(a).cells, &self.matrix(b).cells);
            let id = self.add_matrix(Matrix { columns: self.matrix(a).columns, cells });
            *self.matrix_sums.entry((a, b)).or_insert(id)
        })
    }

    /// RI: the least that a variable and its edge cost, for each label of its neighbour.
    fn absorb(&mut self, own: VectorId, edge: MatrixId) -> VectorId {
        self.absorbed.get(&(own, edge)).copied().unwrap_or_else(|| {
            let mut least = vec![0; self.matrix(edge).columns];
            self.matrix(edge).least_by_column(self.vector(own), &mut least);
            let id = self.add_vector(least);
            *self.absorbed.entry((own, edge)).or_insert(id)
        })
    }

    /// RII: the least that a variable and its two edges cost, for each pair of its neighbours' labels.
    fn bridge(&mut self, left: MatrixId, own: VectorId, right: MatrixId) -> MatrixId {
        let key = (left, own, right);
        self.bridged.get(&key).copied().unwrap_or_else(|| {
            let (left, own, right) = (self.matrix(left), self.vector(own), self.matrix(right));
            let cell = |a, b| {
                let through = |label: usize| left.at(label, a) + own[label] + right.at(label, b);
                (0..own.len()).map(through).min().unwrap_or(0)
            };
            let id = self.add_matrix(Matrix::from_fn(left.columns, right.columns, cell));
            *self.bridged.entry(key).or_insert(id)
        })
    }
}

fn sum(a: &[Cost], b: &[Cost]) -> Vec<Cost> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// One direction of an edge; `id ^ 1` is the other. The rows of its matrix are the labels of the variable it leaves.
#[derive(Clone, Copy)]
struct Link {
    to: u32,
    matrix: MatrixId,
}

pub struct Problem<'a> {
    tables: &'a mut Tables,
    own: Vec<VectorId>,
    /// The links that leave each variable. Those to eliminated variables are dropped lazily.
    leaving: Vec<SmallVec<[u32; 4]>>,
    degrees: Vec<u32>,
    links: Vec<Link>,
    eliminated: Vec<bool>,
    order: Vec<u32>,
}

impl<'a> Problem<'a> {
    pub fn new(tables: &'a mut Tables, own: Vec<VectorId>) -> Self {
        let count = own.len();
        let leaving = std::iter::repeat_with(SmallVec::new).take(count).collect();
        Self {
            tables,
            own,
            leaving,
            degrees: vec![0; count],
            links: Vec::with_capacity(4 * count),
            eliminated: vec![false; count],
            order: Vec::with_capacity(count),
        }
    }

    /// Adds the costs of a pair, with a row for each label of `a`.
    pub fn connect(&mut self, a: u32, b: u32, matrix: MatrixId) {
        let table = self.tables.matrix(matrix);
        if a == b {
            let diagonal = self.tables.add_vector((0..table.columns).map(|label| table.at(label, label)).collect());
            return self.charge(a, diagonal);
        }
        if table.columns == 1 || table.columns == table.cells.len() {
            let (fixed, other, matrix) = if table.columns == 1 { (b, a, matrix.transposed()) } else { (a, b, matrix) };
            return self.absorb(fixed, Link { to: other, matrix });
        }
        let (a, b, matrix) = if self.degrees[a as usize] <= self.degrees[b as usize] {
            (a, b, matrix)
        } else {
            (b, a, matrix.transposed())
        };
        self.prune(a);
        if let Some(&link) = self.leaving[a as usize].iter().find(|&&link| self.links[link as usize].to == b) {
            let sum = self.tables.matrix_sum(self.links[link as usize].matrix, matrix);
            (self.links[link as usize].matrix, self.links[link as usize ^ 1].matrix) = (sum, sum.transposed());
            return;
        }
        for (from, to, matrix) in [(a, b, matrix), (b, a, matrix.transposed())] {
            self.leaving[from as usize].push(self.links.len() as u32);
            self.degrees[from as usize] += 1;
            self.links.push(Link { to, matrix });
        }
    }

    fn prune(&mut self, variable: u32) {
        let leaving = &mut self.leaving[variable as usize];
        if leaving.len() != self.degrees[variable as usize] as usize {
            leaving.retain(|link| !self.eliminated[self.links[*link as usize].to as usize]);
        }
    }

    fn charge(&mut self, variable: u32, costs: VectorId) {
        let own = &mut self.own[variable as usize];
        *own = self.tables.vector_sum(*own, costs);
    }

    fn absorb(&mut self, variable: u32, link: Link) {
        let costs = self.tables.absorb(self.own[variable as usize], link.matrix);
        self.charge(link.to, costs);
    }

    /// Takes a variable out. With more than two neighbours, it must have only one label left.
    fn eliminate(&mut self, variable: u32, ready: &mut Vec<u32>) {
        self.prune(variable);
        self.eliminated[variable as usize] = true;
        self.order.push(variable);
        let leaving = std::mem::take(&mut self.leaving[variable as usize]);
        leaving.iter().for_each(|&link| self.degrees[self.links[link as usize].to as usize] -= 1);
        if let [left, right] = leaving[..] {
            let (left, right) = (self.links[left as usize], self.links[right as usize]);
            let bridge = self.tables.bridge(left.matrix, self.own[variable as usize], right.matrix);
            self.connect(left.to, right.to, bridge);
        } else {
            leaving.iter().for_each(|&link| self.absorb(variable, self.links[link as usize]));
        }
        let neighbours = leaving.iter().map(|&link| self.links[link as usize].to);
        ready.extend(neighbours.filter(|&other| self.degrees[other as usize] <= 2));
        self.leaving[variable as usize] = leaving;
    }

    fn eliminate_ready(&mut self, ready: &mut Vec<u32>) {
        while let Some(variable) = ready.pop() {
            if !self.eliminated[variable as usize] && self.degrees[variable as usize] <= 2 {
                self.eliminate(variable, ready);
            }
        }
    }

    pub fn solve(mut self) -> Vec<usize> {
        let count = self.own.len() as u32;
        let mut ready: Vec<u32> = (0..count).rev().collect();
        self.eliminate_ready(&mut ready);
        let core: Vec<u32> = (0..count).filter(|&variable| !self.eliminated[variable as usize]).collect();
        let mut proposed: Vec<(u32, usize)> = core.iter().copied().zip(self.propose(&core)).collect();
        proposed.sort_by_key(|&(variable, _)| std::cmp::Reverse(self.degrees[variable as usize]));
        for (variable, label) in proposed {
            if !self.eliminated[variable as usize] {
                let labels = 0..self.tables.vector(self.own[variable as usize]).len();
                let only = labels.map(|other| if other == label { 0 } else { FORBIDDEN }).collect();
                self.own[variable as usize] = self.tables.add_vector(only);
                self.eliminate(variable, &mut ready);
                self.eliminate_ready(&mut ready);
            }
        }
        self.labels()
    }

    /// Each variable takes its best label beside those of the variables that were eliminated after it.
    fn labels(&self) -> Vec<usize> {
        let (mut labels, mut totals) = (vec![0; self.own.len()], Vec::new());
        for &variable in self.order.iter().rev() {
            totals.clear();
            totals.extend_from_slice(self.tables.vector(self.own[variable as usize]));
            for &link in &self.leaving[variable as usize] {
                let Link { to, matrix } = self.links[link as usize];
                let beside = self.tables.matrix(matrix.transposed()).row(labels[to as usize]);
                totals.iter_mut().zip(beside).for_each(|(total, cost)| *total += cost);
            }
            labels[variable as usize] = (0..totals.len()).min_by_key(|&label| totals[label]).unwrap_or(0);
        }
        labels
    }

    fn propose(&mut self, core: &[u32]) -> Vec<usize> {
        core.iter().for_each(|&variable| self.prune(variable));
        let mut edges = Vec::new();
        for (at, &variable) in core.iter().enumerate() {
            let later = self.leaving[variable as usize]
                .iter()
                .map(|&link| self.links[link as usize])
                .filter(|link| link.to > variable);
            edges.extend(later.map(|link| (at, core.partition_point(|&other| other < link.to), link.matrix)));
        }
        let own: Vec<&[Cost]> = core.iter().map(|&variable| self.tables.vector(self.own[variable as usize])).collect();
        trws::labels(self.tables, &own, &edges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// A ladder has no variable with three neighbours left once its ends are gone, so the result must be exact.
        #[test]
        fn a_ladder_is_solved_exactly(costs in prop::collection::vec(0..50i128, 81)) {
            let pairs = [(0, 1), (2, 3), (4, 5), (0, 2), (2, 4), (1, 3), (3, 5)];
            let (own, cells) = costs.split_at(18);
            let total = |labels: &[usize]| -> Cost {
                let beside = pairs.iter().zip(cells.chunks(9)).map(|(&(a, b), cells)| cells[3 * labels[a] + labels[b]]);
                own.chunks(3).zip(labels).map(|(own, &label)| own[label]).chain(beside).sum()
            };
            let mut tables = Tables::default();
            let vectors = own.chunks(3).map(|own| tables.add_vector(own.to_vec())).collect();
            let matrices: Vec<_> = cells.chunks(9).map(|cells| tables.add_matrix(Matrix { columns: 3, cells: cells.to_vec() })).collect();
            let mut problem = Problem::new(&mut tables, vectors);
            pairs.iter().zip(matrices).for_each(|(&(a, b), matrix)| problem.connect(a as u32, b as u32, matrix));
            let every = (0..729).map(|code| total(&[1, 3, 9, 27, 81, 243].map(|place| code / place % 3)));
            prop_assert_eq!(Some(total(&problem.solve())), every.min());
        }
    }
}
