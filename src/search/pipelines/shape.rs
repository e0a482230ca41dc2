//! The ways to arrange a pipeline, and which of them lie next to each other.

use irc_dialects::dist::Schedule;

/// The name of the axis that holds the stages.
pub const STAGES: &str = "pp";
const MOST_CHUNKS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// The size of the axis inside a node.
    pub inner: i64,
    pub depth: i64,
    pub micro_batches: i64,
    pub schedule: Schedule,
    pub chunks: i64,
}

/// What the shapes are made for.
#[derive(Clone, Copy)]
pub struct Room {
    /// Of the batch.
    pub rows: i64,
    /// All the devices and those of a node; None if the mesh is given.
    pub devices: Option<(i64, i64)>,
}

fn divisors(number: i64) -> impl DoubleEndedIterator<Item = i64> {
    (1..=number).filter(move |divisor| number % divisor == 0)
}

/// The divisors that are about half of `present`, and about twice as much.
fn steps_from(present: i64, number: i64) -> impl Iterator<Item = i64> {
    let less = divisors(number).rfind(|&divisor| 2 * divisor <= present);
    divisors(number).find(|&divisor| 2 * divisor >= 3 * present).into_iter().chain(less)
}

impl Room {
    /// The size of the axis between the stages and the inner one.
    pub fn outer(self, shape: Shape) -> i64 {
        self.devices.map_or(1, |(all, _)| all / (shape.inner * shape.depth))
    }

    /// The rows that one rank has, if the outer axis splits them.
    fn rows_of_a_rank(self, shape: Shape) -> i64 {
        (self.rows + self.outer(shape) - 1) / self.outer(shape)
    }

    /// The shape with as many micro-batches as divide a rank's rows, up to a number.
    fn with_micro_batches(self, shape: Shape, most: i64) -> Shape {
        let micro_batches = divisors(self.rows_of_a_rank(shape)).rfind(|&count| count <= most).unwrap_or(1);
        Shape { micro_batches, ..shape }
    }

    /// A node's devices share each layer, and there are as few stages as leave `least_ranks` to share the weights.
    pub fn first_shape(self, given_depth: i64, least_ranks: i64) -> Shape {
        let (inner, depth) = self.devices.map_or((1, given_depth), |(all, of_node)| {
            let inner = divisors(of_node).rfind(|&inner| inner < all).unwrap_or(1);
            let depth = divisors(all / inner).find(|&depth| depth > 1 && depth * inner >= least_ranks);
            (inner, depth.unwrap_or(all / inner))
        });
        let shape = Shape { inner, depth, micro_batches: 1, schedule: Schedule::ZeroBubble, chunks: 1 };
        self.with_micro_batches(shape, if self.devices.is_some() { 16 * depth } else { 4 * depth })
    }

    /// The shapes that differ in one respect. Those that need no new layouts come first.
    pub fn neighbours(self, shape: Shape) -> Vec<Shape> {
        let mut near = Vec::new();
        near.extend(
            steps_from(shape.micro_batches, self.rows_of_a_rank(shape))
                .map(|micro_batches| Shape { micro_batches, ..shape }),
        );
        if shape.depth > 1 {
            near.extend([Schedule::ZeroBubble, Schedule::OneForwardOneBackward].map(|schedule| Shape {
                schedule,
                chunks: 1,
                ..shape
            }));
            near.push(Shape { schedule: Schedule::Interleaved, chunks: (2 * shape.chunks).min(MOST_CHUNKS), ..shape });
        }
        let Some((all, of_node)) = self.devices else { return near };
        // A micro-batch keeps its rows on each rank.
        let resized = |inner: i64, depth: i64| {
            let plain = Shape { schedule: Schedule::OneForwardOneBackward, chunks: 1, ..shape };
            let new = Shape { inner, depth, ..if depth == 1 { plain } else { shape } };
            self.with_micro_batches(new, shape.micro_batches * self.outer(shape) / self.outer(new))
        };
        near.extend(steps_from(shape.depth, all / shape.inner).map(|depth| resized(shape.inner, depth)));
        for inner in steps_from(shape.inner, of_node) {
            let depth = divisors(all / inner).find(|&depth| depth * inner >= shape.depth * shape.inner);
            near.extend(depth.map(|depth| resized(inner, depth)));
        }
        near
    }

    /// The tables of a plan that say all this. `batch` is a list in TOML.
    pub fn tables(self, shape: Shape, batch: &str) -> String {
        let mut text = String::new();
        if self.devices.is_some() {
            let axes = [(STAGES, shape.depth), ("outer", self.outer(shape)), ("inner", shape.inner)];
            text += "[mesh]\n";
            text.extend(axes.iter().filter(|axis| axis.1 > 1).map(|(name, size)| format!("{name} = {size}\n")));
        }
        text += &format!("[pipeline]\nmicro_batches = {}\nbatch = {batch}\n", shape.micro_batches);
        text.extend((shape.depth > 1).then(|| format!("axis = \"{STAGES}\"\n")));
        text + &format!("schedule = \"{}\"\nchunks = {}\n", shape.schedule.name(), shape.chunks)
    }
}
