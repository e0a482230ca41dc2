//! The ways to arrange a pipeline, and which of them lie next to each other.

use std::collections::BTreeSet;

use irc_dialects::dist::Schedule;

/// The name of the axis that holds the stages.
pub const STAGES: &str = "pp";
const MOST_CHUNKS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrangement {
    /// The size of the axis inside a node.
    pub inner: i64,
    /// The size of the axis that holds the stages.
    pub depth: i64,
    pub micro_batches: i64,
    pub schedule: Schedule,
    pub chunks: i64,
}

/// What there is to arrange.
#[derive(Clone, Copy)]
pub struct Room {
    /// Of the batch.
    pub rows: i64,
    /// None if the mesh is given.
    pub devices: Option<Devices>,
}

#[derive(Clone, Copy)]
pub struct Devices {
    pub all: i64,
    pub of_node: i64,
}

/// In rising order.
fn divisors(number: i64) -> impl DoubleEndedIterator<Item = i64> {
    let small = (1..=number.isqrt()).filter(|divisor| number % divisor == 0);
    small.flat_map(|divisor| [divisor, number / divisor]).collect::<BTreeSet<_>>().into_iter()
}

/// The divisors that are about half of `present`, and about twice as much.
fn steps_from(present: i64, number: i64) -> impl Iterator<Item = i64> {
    let less = divisors(number).rfind(|&divisor| 2 * divisor <= present);
    divisors(number).find(|&divisor| 2 * divisor >= 3 * present).into_iter().chain(less)
}

impl Room {
    /// The size of the axis between the stages and the inner one.
    pub fn outer(self, arrangement: Arrangement) -> i64 {
        self.devices.map_or(1, |devices| devices.all / (arrangement.inner * arrangement.depth))
    }

    /// The rows that one rank has, if the outer axis splits them.
    fn rows_of_a_rank(self, arrangement: Arrangement) -> i64 {
        (self.rows + self.outer(arrangement) - 1) / self.outer(arrangement)
    }

    /// With as many micro-batches as divide a rank's rows, up to a number.
    fn with_micro_batches(self, arrangement: Arrangement, most: i64) -> Arrangement {
        let micro_batches = divisors(self.rows_of_a_rank(arrangement)).rfind(|&count| count <= most).unwrap_or(1);
        Arrangement { micro_batches, ..arrangement }
    }

    /// A node's devices share each layer, and there are as few stages as leave `least_ranks` to share the weights.
    pub fn first_arrangement(self, given_depth: i64, least_ranks: i64) -> Arrangement {
        let (inner, depth) = self.devices.map_or((1, given_depth), |Devices { all, of_node }| {
            let inner = divisors(of_node).rfind(|&inner| inner < all).unwrap_or(1);
            let depth = divisors(all / inner).find(|&depth| depth > 1 && depth * inner >= least_ranks);
            (inner, depth.unwrap_or(all / inner))
        });
        let arrangement = Arrangement { inner, depth, micro_batches: 1, schedule: Schedule::ZeroBubble, chunks: 1 };
        self.with_micro_batches(arrangement, if self.devices.is_some() { 16 * depth } else { 4 * depth })
    }

    /// The arrangements that differ in one respect. Those that need no new layouts come first.
    pub fn neighbours(self, arrangement: Arrangement) -> Vec<Arrangement> {
        let mut near = Vec::new();
        near.extend(
            steps_from(arrangement.micro_batches, self.rows_of_a_rank(arrangement))
                .map(|micro_batches| Arrangement { micro_batches, ..arrangement }),
        );
        if arrangement.depth > 1 {
            near.extend([Schedule::ZeroBubble, Schedule::OneForwardOneBackward].map(|schedule| Arrangement {
                schedule,
                chunks: 1,
                ..arrangement
            }));
            near.push(Arrangement {
                schedule: Schedule::Interleaved,
                chunks: (2 * arrangement.chunks).min(MOST_CHUNKS),
                ..arrangement
            });
        }
        let Some(Devices { all, of_node }) = self.devices else { return near };
        // A micro-batch keeps its rows on each rank.
        let resized = |inner: i64, depth: i64| {
            let plain = Arrangement { schedule: Schedule::OneForwardOneBackward, chunks: 1, ..arrangement };
            let new = Arrangement { inner, depth, ..if depth == 1 { plain } else { arrangement } };
            self.with_micro_batches(new, arrangement.micro_batches * self.outer(arrangement) / self.outer(new))
        };
        near.extend(
            steps_from(arrangement.depth, all / arrangement.inner).map(|depth| resized(arrangement.inner, depth)),
        );
        for inner in steps_from(arrangement.inner, of_node) {
            let depth = divisors(all / inner).find(|&depth| depth * inner >= arrangement.depth * arrangement.inner);
            near.extend(depth.map(|depth| resized(inner, depth)));
        }
        near
    }

    /// The tables of a plan that say all this. `batch` is a list in TOML.
    pub fn tables(self, arrangement: Arrangement, batch: &str) -> String {
        let mut text = String::new();
        if self.devices.is_some() {
            let axes = [(STAGES, arrangement.depth), ("outer", self.outer(arrangement)), ("inner", arrangement.inner)];
            text += "[mesh]\n";
            text.extend(axes.iter().filter(|&&(_, size)| size > 1).map(|(name, size)| format!("{name} = {size}\n")));
        }
        text += &format!("[pipeline]\nmicro_batches = {}\nbatch = {batch}\n", arrangement.micro_batches);
        text.extend((arrangement.depth > 1).then(|| format!("axis = \"{STAGES}\"\n")));
        text + &format!("schedule = \"{}\"\nchunks = {}\n", arrangement.schedule.name(), arrangement.chunks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn divisors_come_once_and_in_order() {
        assert_eq!(Vec::from_iter(divisors(1)), [1]);
        assert_eq!(Vec::from_iter(divisors(36)), [1, 2, 3, 4, 6, 9, 12, 18, 36]);
    }

    #[test]
    fn the_micro_batches_of_a_huge_batch_are_found_at_once() {
        let first = Room { rows: 1 << 40, devices: None }.first_arrangement(4, 1);
        assert_eq!((first.depth, first.micro_batches), (4, 16));
    }
}
