//! How work is dealt to the blocks of launches, and the sizes that choose between schedules when the program runs.

use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Dim, Named};
use irc_dialects::{Result, ensure};

use super::CAPABILITIES;
use crate::lower::kernel::{BLOCK, KernelBuilder, Val};
use crate::lower::launch::{Phase, Slot};

/// A kernel's parameters take 4 KiB at most, and two of them are the runtime's.
const MOST_WORDS: usize = 510;
/// Where the numbers of the variables start that stand in for what differs from stage to stage.
const STAND_INS: u32 = 1 << 29;
/// About as many blocks as a large GPU runs at once.
pub const BUSY_BLOCKS: i64 = 512;

/// Which block a kernel's code runs as.
#[derive(Clone, Copy)]
pub struct Place {
    /// Counted within the segment.
    pub block: Val,
    pub stage: Val,
}

type Write<'a> = dyn Fn(&KernelBuilder, Place) -> Result<()> + 'a;

/// Blocks that run the same code. All blocks of one stage end before any of the next begins.
pub struct Segment<'a> {
    /// For each stage.
    blocks: Vec<Dim>,
    write: Box<Write<'a>>,
}

impl<'a> Segment<'a> {
    pub fn new(blocks: Vec<Dim>, write: impl Fn(&KernelBuilder, Place) -> Result<()> + 'a) -> Self {
        Segment { blocks: blocks.into_iter().map(settled).collect(), write: Box::new(write) }
    }

    /// One that has blocks in only one stage.
    pub fn in_stage(stage: usize, blocks: Dim, write: impl Fn(&KernelBuilder, Val) -> Result<()> + 'a) -> Self {
        let blocks = std::iter::repeat_n(Dim::ZERO, stage).chain([blocks]).collect();
        Segment::new(blocks, move |k, place| write(k, place.block))
    }

    /// A thread for each of so many elements.
    pub fn of_threads(stage: usize, count: Dim, write: impl Fn(&KernelBuilder, Val) -> Result<()> + 'a) -> Self {
        Segment::in_stage(stage, count.ceil_div(BLOCK), move |k, block| {
            let number = k.add(k.mul(block, BLOCK), k.thread());
            k.guard(k.less(number, count), || write(k, number))
        })
    }

    /// The same where the flag is 1, and no blocks where it is 0.
    pub fn only_if(mut self, flag: Dim) -> Self {
        self.blocks.iter_mut().for_each(|blocks| *blocks = settled(*blocks * flag));
        self
    }

    fn blocks(&self, stage: usize) -> Dim {
        self.blocks.get(stage).copied().unwrap_or(Dim::ZERO)
    }

    fn is_empty(&self) -> bool {
        self.blocks.iter().all(|&blocks| blocks == Dim::ZERO)
    }
}

/// A kernel for each segment, which then has the registers to itself.
pub fn apart(segments: Vec<Segment>) -> Result<Vec<Phase>> {
    in_kernels_of(1, segments)
}

/// One kernel for all the segments, if their parameters fit.
pub fn together(segments: Vec<Segment>) -> Result<Vec<Phase>> {
    in_kernels_of(usize::MAX, segments)
}

fn in_kernels_of(most: usize, mut segments: Vec<Segment>) -> Result<Vec<Phase>> {
    segments.retain(|segment| !segment.is_empty());
    let mut staged = Vec::new();
    segments.chunks(most).try_for_each(|segments| add_stages(segments, &mut staged))?;
    staged.sort_by_key(|&(stage, _)| stage);
    Ok(staged.into_iter().map(|(_, phase)| phase).collect())
}

fn add_stages(segments: &[Segment], staged: &mut Vec<(usize, Phase)>) -> Result<()> {
    let stages = segments.iter().map(|segment| segment.blocks.len()).max().unwrap_or(0);
    let total = |stage| segments.iter().map(|segment| segment.blocks(stage)).sum::<Dim>();
    let kernel = kernel(segments)?;
    let fits = kernel.frame.len() <= MOST_WORDS;
    if segments.len() > 1 && !(fits && (0..stages).all(|stage| total(stage).is_valid())) {
        return segments.chunks(segments.len().div_ceil(2)).try_for_each(|half| add_stages(half, staged));
    }
    ensure!(fits, Unsupported, "a kernel has more arrays and sizes than a GPU can be given");
    for stage in (0..stages).filter(|&stage| total(stage) != Dim::ZERO) {
        let filled = |slot: &Slot| match *slot {
            Slot::Size(size) if size == stand_in(segments.len()) => Slot::Size(stage.into()),
            Slot::Size(size) => {
                let of_segment = (0..segments.len()).find(|&number| size == stand_in(number));
                Slot::Size(of_segment.map_or(size, |number| segments[number].blocks(stage)))
            }
            buffer => buffer,
        };
        let frame = kernel.frame.iter().map(filled).collect();
        let threads = Some(total(stage) * BLOCK).filter(|threads| threads.is_valid());
        let work = threads.unwrap_or(total(stage));
        staged.push((stage, Phase { frame, tasks: total(stage), work, ..kernel.clone() }));
    }
    Ok(())
}

/// For the blocks of the segment with this number, or after the last for the stage.
fn stand_in(number: usize) -> Dim {
    Dim::index(STAND_INS + number as u32, i64::MAX.into())
}

fn kernel(segments: &[Segment]) -> Result<Phase> {
    let k = KernelBuilder::new(CAPABILITIES);
    let (mut block, stage) = (k.block(), k.argument(stand_in(segments.len())));
    for (number, segment) in segments.iter().enumerate() {
        let write = || k.lending_shared(|| (segment.write)(&k, Place { block, stage }));
        k.assume_multiples(1, &[]);
        if segments.len() == 1 {
            write()?;
        } else {
            let blocks = k.argument(stand_in(number));
            k.guard(k.in_range(block, blocks), write)?;
            block = k.sub(block, blocks);
        }
    }
    Ok(k.finish_grid(Dim::ZERO))
}

/// A size that is never negative, as one atom, so that products of such sizes are not multiplied out.
pub fn settled(size: Dim) -> Dim {
    let atom = Atom::Max(size, Dim::ZERO);
    if size.as_constant().is_some() || size.as_atom().is_some() || !size.is_valid() || !Dim::from(atom).is_valid() {
        size
    } else if size.mentions(&mut |atom| matches!(atom, Atom::Coord(..))) {
        atom.into()
    } else {
        Atom::Named(Named::new(atom)).into()
    }
}

/// 1 where a size is greater than the bound, and else 0.
pub fn exceeds(size: Dim, bound: i64) -> Dim {
    (size - bound).clamp(0, 1)
}

/// 1, or the value of the last step whose bound the size exceeds. Bounds and values must rise.
pub fn stepped(size: Dim, steps: &[(i64, i64)]) -> Dim {
    let before = [1].into_iter().chain(steps.iter().map(|&(_, value)| value));
    let rises = steps.iter().zip(before).map(|(&(bound, value), before)| exceeds(size, bound) * (value - before));
    settled(rises.sum::<Dim>() + 1)
}

/// The positions, major first, that have this number among those of dims of these sizes.
pub fn unflattened(k: &KernelBuilder, mut number: Val, sizes: &[Dim]) -> Vec<Val> {
    let count = sizes.iter().try_fold(1i64, |count, size| count.checked_mul(size.as_constant()?));
    let mut positions = Vec::new();
    for &size in sizes.iter().skip(1).rev() {
        let major = k.divide_within(count.unwrap_or(i64::MAX).into(), [number, k.dim(size)], KernelBuilder::div_index);
        positions.push(k.sub(number, k.mul(major, size)));
        number = major;
    }
    positions.extend(sizes.first().map(|_| number));
    positions.reverse();
    positions
}
