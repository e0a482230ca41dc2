//! `argsort`, and with it top-k. A few positions are selected one after the other; many are sorted by a block.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F64, I64, U64};
use irc_dialects::ir::{Function, Op};
use irc_dialects::shape::Dim;

use super::grid::{Segment, apart, exceeds, stepped, unflattened};
use super::team::{Team, choose};
use crate::lower::kernel::{BLOCK, KernelBuilder, Val};
use crate::lower::launch::{Buffer, Fault, Launch};

/// Up to so many positions, a pass over the row for each is less work than sorting it.
const MOST_SELECTED: i64 = 64;

struct Sort {
    element: ElementType,
    /// The product of the dims before the axis.
    before: Dim,
    /// The elements of a row, how far apart they lie, and how many positions are wanted.
    size: Dim,
    stride: Dim,
    count: Dim,
    descending: bool,
    too_many: Fault,
}

pub fn lower(function: &Function, op: &Op) -> Result<Launch> {
    let ty = function.ty(op.operands[0]);
    let axis = op.attrs.axis(ty.rank(), Some(-1))?;
    let [before, stride] = [&ty.shape[..axis], &ty.shape[axis + 1..]].map(|sizes| sizes.iter().product::<Dim>());
    let (rows, size, count) = (before * stride, ty.shape[axis], function.ty(op.result()).shape[axis]);
    let message = format!("{}: cannot take {{value}} of {{limit}} elements", op.origin());
    let too_many = Fault { message, offset: op.origin().offset };
    let descending = op.attrs.flag("descending")?;
    let sort = Sort { element: ty.element, before, size, stride, count, descending, too_many };

    let (mut launch, is_long) = (Launch::default(), exceeds(count, MOST_SELECTED));
    let pairs = [(); 2].map(|()| launch.add_temporary(I64, rows * size * is_long));
    let team = stepped(size, &[(4, 8), (32, 32), (512, 256)]);
    let selecting = Segment::in_stage(0, Team::blocks(rows, team), |k, block| {
        sort.select(k, Team::new(k, block, team, false), rows);
        Ok(())
    });
    let sorting = Segment::in_stage(0, rows, |k, row| {
        sort.sort(k, row, pairs);
        Ok(())
    });
    launch.phases = apart(vec![selecting.only_if(Dim::ONE - is_long), sorting.only_if(is_long)])?;
    Ok(launch)
}

/// Whether one pair of a key and a position comes before another.
fn precedes(k: &KernelBuilder, a: &[Val], b: &[Val]) -> Val {
    k.or(k.less(a[0], b[0]), k.and(k.equal(a[0], b[0]), k.less(a[1], b[1])))
}

impl Sort {
    /// Where an element of a row of this length lies.
    fn offset(&self, k: &KernelBuilder, row: Val, length: Dim, at: Val) -> Val {
        let row = unflattened(k, row, &[self.before, self.stride]);
        k.add(k.mul(k.add(k.mul(row[0], length), at), self.stride), row[1])
    }

    /// An integer that rises in the order that is wanted. The two zeros are equal, and so are all NaNs.
    fn key(&self, k: &KernelBuilder, row: Val, at: Val) -> Val {
        let x = k.load(k.buffer(Buffer::Input(0), self.element), self.offset(k, row, self.size, at), 1, None);
        let key = match self.element {
            U64 => k.xor(k.cast(x, I64), i64::MIN),
            element if element.is_float() => {
                let size = k.bitcast(k.cast(k.abs(x), F64), I64);
                k.select(k.is_nan(x), i64::MAX, k.select(k.less(x, 0.0), k.neg(size), size))
            }
            _ => k.cast(x, I64),
        };
        if self.descending { k.not(key) } else { key }
    }

    fn put(&self, k: &KernelBuilder, row: Val, rank: Val, position: Val) {
        k.store(k.buffer(Buffer::Output(0), I64), self.offset(k, row, self.count, rank), position, None);
    }

    fn check_count(&self, k: &KernelBuilder) {
        if !self.count.is_at_most(self.size) {
            k.fail_if(k.less(self.size, self.count), self.too_many.clone(), k.dim(self.count), k.dim(self.size));
        }
    }

    fn select(&self, k: &KernelBuilder, team: Team, rows: Dim) {
        self.check_count(k);
        let (row, is_inside) = (team.number, k.less(team.number, rows));
        let earlier = |a: &[Val], b: &[Val]| choose(k, precedes(k, b, a), b, a);
        k.fold(0, self.count, 1, &[k.index(i64::MIN), k.index(-1)], |rank, last| {
            let end = k.select(is_inside, self.size, 0);
            let own = k.fold(team.member, end, team.size, &[k.index(i64::MAX); 2], |at, best| {
                let pair = [self.key(k, row, at), at];
                choose(k, precedes(k, last, &pair), &earlier(best, &pair), best)
            });
            let next = team.combine(own, &earlier);
            k.when(k.and(is_inside, team.is_leader()), || self.put(k, row, rank, next[1]));
            next
        });
    }

    /// A bitonic network in which every comparison sorts upwards, so that it needs no padding.
    fn sort(&self, k: &KernelBuilder, row: Val, pairs: [Buffer; 2]) {
        self.check_count(k);
        let arrays = pairs.map(|buffer| k.offset(k.buffer(buffer, I64), k.mul(row, self.size)));
        let read = |at: Val| arrays.map(|array| k.load(array, at, 1, None));
        let write =
            |at: Val, pair: [Val; 2]| arrays.iter().zip(pair).for_each(|(&array, it)| k.store(array, at, it, None));
        k.for_each(k.thread(), self.size, BLOCK, |at| write(at, [self.key(k, row, at), at]));
        k.barrier();
        let levels = k.fold(0, 62, 1, &[k.index(0)], |level, levels| {
            vec![k.add(levels[0], k.cast(k.less(k.shift_left(1, level), self.size), I64))]
        });
        k.for_each(0, levels[0], 1, |level| {
            k.for_each(0, k.add(level, 1), 1, |step| {
                let mirror = k.sub(k.shift_left(2, level), 1);
                let flipped = k.select(k.equal(step, 0), mirror, k.shift_left(1, k.sub(level, step)));
                k.for_each(k.thread(), self.size, BLOCK, |low| {
                    let high = k.xor(low, flipped);
                    k.when(k.and(k.less(low, high), k.less(high, self.size)), || {
                        let (a, b) = (read(low), read(high));
                        k.when(precedes(k, &b, &a), || {
                            write(low, b);
                            write(high, a);
                        });
                    });
                });
                k.barrier();
            });
        });
        k.for_each(k.thread(), k.min(self.count, self.size), BLOCK, |rank| self.put(k, row, rank, read(rank)[1]));
    }
}
