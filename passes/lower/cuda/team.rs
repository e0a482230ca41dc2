//! Teams: the threads of a block that share a row, and how they combine what each has found.

use irc_dialects::ir::ElementType::{I32, I64};
use irc_dialects::shape::Dim;

use crate::lower::kernel::elements::State;
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val, WARP};

/// Joins two states. The first is of the earlier elements.
pub type Merge<'a> = &'a dyn Fn(&[Val], &[Val]) -> State;

/// One thread's view of its team. All threads of the block must call its methods together.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    k: &'a KernelBuilder,
    /// A power of two, up to a block.
    pub size: Val,
    pub member: Val,
    /// The number of the team among those of all blocks.
    pub number: Val,
    /// Whether neighbouring threads are in neighbouring teams, as opposed to the same.
    is_strided: bool,
}

impl<'a> Team<'a> {
    pub fn new(k: &'a KernelBuilder, block: Val, size: Dim, is_strided: bool) -> Self {
        let (size, thread) = (k.dim(size), k.cast(k.thread(), I32));
        let (narrow, wide) = (k.cast(size, I32), |value| k.cast(value, I64));
        let teams = k.div_index(BLOCK, narrow);
        let (own, member) = match k.as_integer(size) {
            Some(1) => (k.thread(), k.index(0)),
            _ if is_strided => (wide(k.and(thread, k.sub(teams, 1))), wide(k.div_index(thread, teams))),
            _ => (wide(k.div_index(thread, narrow)), wide(k.and(thread, k.sub(narrow, 1)))),
        };
        Team { k, size, member, number: k.add(k.mul(block, wide(teams)), own), is_strided }
    }

    /// How many blocks so many teams of this size take.
    pub fn blocks(teams: Dim, size: Dim) -> Dim {
        (teams * size).ceil_div(BLOCK)
    }

    pub fn is_leader(self) -> Val {
        self.k.equal(self.member, 0)
    }

    /// The merge of all members' states, for each of them. Unless the team is strided, states must be scalars.
    pub fn combine(self, mut state: State, merge: Merge) -> State {
        let k = self.k;
        if self.is_strided {
            let teams = k.div_index(BLOCK, self.size);
            let first = k.and(k.thread(), k.sub(teams, 1));
            return self.above(1, &state, || {
                self.exchange(&state, BLOCK, k.thread(), None, |read| {
                    k.fold(k.add(first, teams), BLOCK, teams, &read(first), |at, so_far| merge(so_far, &read(at)))
                })
            });
        }
        for distance in distances() {
            state = self.above(distance, &state, || merge(&state, &self.of_lane(&state, k.xor(self.lane(), distance))));
        }
        self.above(WARP, &state, || {
            self.among_warps(&state, |[first, end], read| {
                k.fold(k.add(first, 1), end, 1, &read(first), |warp, so_far| merge(so_far, &read(warp)))
            })
        })
    }

    /// The merge of the states up to this member's own, and that of all. The team must not be strided.
    pub fn prefix(self, mut state: State, identity: &[Val], merge: Merge) -> [State; 2] {
        let (k, lane) = (self.k, self.lane());
        let within = k.sub(k.min(self.size, WARP), 1);
        for distance in distances() {
            state = self.above(distance, &state, || {
                let merged = merge(&self.of_lane(&state, k.and(k.sub(lane, distance), WARP - 1)), &state);
                choose(k, k.less(k.and(lane, within), distance), &state, &merged)
            });
        }
        let of_warp = self.above(1, &state, || self.of_lane(&state, k.or(lane, within)));
        let mut both = self.above(WARP, &[&state[..], &of_warp].concat(), || {
            self.among_warps(&of_warp, |[first, end], read| {
                let mut sums = k.fold(first, end, 1, &[identity, identity].concat(), |warp, sums| {
                    let (before, all) = sums.split_at(identity.len());
                    [choose(k, k.equal(warp, self.warp()), all, before), merge(all, &read(warp))].concat()
                });
                let all = sums.split_off(identity.len());
                [merge(&sums, &state), all].concat()
            })
        });
        let all = both.split_off(identity.len());
        [both, all]
    }

    fn lane(self) -> Val {
        self.k.and(self.k.thread(), WARP - 1)
    }

    fn warp(self) -> Val {
        self.k.div_index(self.k.thread(), WARP)
    }

    fn of_lane(self, state: &[Val], lane: Val) -> State {
        state.iter().map(|&value| self.k.of_lane(value, lane)).collect()
    }

    /// What `work` gives if the team has more than so many members.
    fn above(self, members: usize, otherwise: &[Val], work: impl FnOnce() -> State) -> State {
        self.k.if_else(self.k.less(members, self.size), work, || otherwise.to_vec())
    }

    /// `gather` is given the range of the team's warps, and a way to read the state that each has.
    fn among_warps(self, state: &[Val], gather: impl FnOnce([Val; 2], &dyn Fn(Val) -> State) -> State) -> State {
        let k = self.k;
        let first = k.div_index(k.sub(k.thread(), self.member), WARP);
        let warps = [first, k.add(first, k.div_index(self.size, WARP))];
        self.exchange(state, BLOCK / WARP, self.warp(), Some(k.equal(self.lane(), 0)), |read| gather(warps, read))
    }

    /// Puts the state in one of so many places of shared memory, and lets `gather` read them all.
    fn exchange(
        self,
        state: &[Val],
        places: usize,
        own: Val,
        writes: Option<Val>,
        gather: impl FnOnce(&dyn Fn(Val) -> State) -> State,
    ) -> State {
        let k = self.k;
        k.lending_shared(|| {
            let arrays: Vec<Pointer> =
                state.iter().map(|value| k.shared(value.element(), places * value.lanes())).collect();
            let each = || arrays.iter().copied().zip(state.iter().copied());
            let write = || each().for_each(|(array, value)| k.store_aligned(array, k.mul(own, value.lanes()), value));
            writes.map_or_else(write, |writes| k.when(writes, write));
            k.barrier();
            let read = |place| {
                each().map(|(array, like)| k.load_aligned(array, k.mul(place, like.lanes()), like.lanes())).collect()
            };
            let gathered = gather(&read);
            k.barrier();
            gathered
        })
    }
}

fn distances() -> impl Iterator<Item = usize> {
    (0..WARP.ilog2()).map(|shift| 1 << shift)
}

pub fn choose(k: &KernelBuilder, condition: Val, a: &[Val], b: &[Val]) -> State {
    a.iter().zip(b).map(|(&a, &b)| k.select(condition, a, b)).collect()
}
