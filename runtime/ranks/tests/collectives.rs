//! Each communicator against what its collectives mean, on the same checks.

use irc_dialects::dist::{Communicator, RankGroup, stretch_of};
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::{Result, bail};

use crate::heap::Heap;
use crate::ranks::threads;

const RANKS: usize = 4;

type Work<'a> = &'a (dyn Fn(&dyn Communicator) -> Result<()> + Sync);

/// `run` runs some work on all ranks.
fn check_all(run: &dyn Fn(Work<'_>) -> Result<()>) {
    // Each failure comes before other runs, which must not notice it.
    for collective in 0..5 {
        let failure = run(&|link| {
            if link.rank() == 2 {
                bail!(Run, "rank 2 gives up");
            }
            call(collective, link, 3000)
        });
        assert!(failure.unwrap_err().message().contains("rank"), "{collective}");
        let disagreement = run(&|link| call(collective, link, 3000 + usize::from(link.rank() == 1)));
        assert!(disagreement.is_err(), "{collective}");
    }
    run(&|link| {
        for group in groups(link.rank()) {
            // The longest are shared out among threads, and take several calls of MPI.
            for scale in [0, 1, 4099] {
                check_movements(link, &group, scale)?;
                check_sums(link, &group, scale)?;
            }
        }
        check_special_values(link)
    })
    .unwrap();
}

/// One of the five collectives among all ranks, with stretches of `count` elements.
fn call(collective: usize, link: &dyn Communicator, count: usize) -> Result<()> {
    let (rank, counts) = (link.rank(), [count; RANKS]);
    let (group, data) =
        (RankGroup::new((0..RANKS).collect(), rank), Tensor::new(&[RANKS * count], vec![1f32; RANKS * count])?);
    let block = stretch_of(&data, 0..count)?;
    match collective {
        0 => link.all_reduce(&group, Reducer::Sum, &data).map(drop),
        1 => link.reduce_scatter(&group, Reducer::Sum, &data, &counts).map(drop),
        2 => link.all_gather(&group, &block, &counts).map(drop),
        3 => link.all_to_all(&group, &data, &counts, &counts).map(drop),
        _ => link.permute(ElementType::F32, &[((rank + 1) % RANKS, block)], &[((rank + 3) % RANKS, count)]).map(drop),
    }
}

/// The groups of a rank in three divisions of the world.
fn groups(rank: usize) -> impl Iterator<Item = RankGroup> {
    let all: [&[usize]; 5] = [&[0, 1, 2, 3], &[0, 2], &[1, 3], &[0], &[1, 2, 3]];
    all.into_iter().filter(move |ranks| ranks.contains(&rank)).map(move |ranks| RankGroup::new(ranks.into(), rank))
}

fn check_movements(link: &dyn Communicator, group: &RankGroup, scale: usize) -> Result<()> {
    // Messages differ in length, and some are empty.
    let message = |from: usize, to: usize| -> Vec<i32> {
        (0..(from + 2 * to) % 4 * scale).map(|at| (100 * at + 10 * from + to) as i32).collect()
    };
    let flat = |elements: Vec<i32>| Tensor::new(&[elements.len()], elements);
    let lengths = |messages: &[Vec<i32>]| messages.iter().map(Vec::len).collect::<Vec<_>>();
    let (rank, members) = (link.rank(), group.ranks());

    let blocks: Vec<_> = members.iter().map(|&member| message(member, 0)).collect();
    let own_block = Tensor::from_bytes(
        ElementType::I32,
        &[blocks[group.position()].len()],
        bytemuck::cast_slice(&message(rank, 0)).to_vec(),
    )?;
    assert_eq!(link.all_gather(group, &own_block, &lengths(&blocks))?.to_vec::<i32>()?, blocks.concat());

    let sent: Vec<_> = members.iter().map(|&member| message(rank, member)).collect();
    let received: Vec<_> = members.iter().map(|&member| message(member, rank)).collect();
    let arrived = link.all_to_all(group, &flat(sent.concat())?, &lengths(&sent), &lengths(&received))?;
    assert_eq!(arrived.to_vec::<i32>()?, received.concat());

    let others = || members.iter().copied().filter(|&member| member != rank);
    let sends = others().map(|other| Ok((other, flat(message(rank, other))?))).collect::<Result<Vec<_>>>()?;
    let receives: Vec<_> = others().map(|other| (other, message(other, rank).len())).collect();
    let arrived = link.permute(ElementType::I32, &sends, &receives)?;
    assert!(arrived.iter().map(|array| array.to_vec::<i32>().unwrap()).eq(others().map(|other| message(other, rank))));
    Ok(())
}

fn check_sums(link: &dyn Communicator, group: &RankGroup, scale: usize) -> Result<()> {
    let counts: Vec<usize> = group.ranks().iter().map(|member| (member + 2) % 3 * scale).collect();
    let (count, start) = (counts.iter().sum(), counts[..group.position()].iter().sum::<usize>());
    let value = |rank: usize, at: usize| ((at + 1) * (rank + 1) % 29) as i64;
    let sums: Vec<i64> = (0..count).map(|at| group.ranks().iter().map(|&member| value(member, at)).sum()).collect();
    for element in [ElementType::F64, ElementType::F32, ElementType::Bf16, ElementType::I8] {
        let term = Tensor::from_i64(element, &[count], (0..count).map(|at| value(link.rank(), at)))?;
        let unaligned = std::sync::Arc::new([&[0], term.bytes()].concat());
        assert_eq!(link.all_reduce(group, Reducer::Sum, &term)?.to_i64(), sums);
        let own =
            link.reduce_scatter(group, Reducer::Sum, &Tensor::from_storage(element, &[count], unaligned, 1)?, &counts)?;
        assert_eq!(own.to_i64(), sums[start..][..counts[group.position()]]);
    }
    // These sums depend on their order.
    let inexact = Tensor::new(&[count], (0..count).map(|at| 1.0 / (3 * at + link.rank() + 1) as f32).collect())?;
    let total = link.all_reduce(group, Reducer::Sum, &inexact)?;
    let all_totals = link.all_gather(group, &total, &vec![count; group.size()])?;
    assert!(all_totals.bytes() == total.bytes().repeat(group.size()), "the ranks have different bits");
    Ok(())
}

fn check_special_values(link: &dyn Communicator) -> Result<()> {
    use ElementType::{Bf16, Bool, F16, F32, F64, I8, I16, I32, U8, U32, U64};
    use Reducer::{All, Any, Avg, Max, Min, Prod, Sum};
    const NAN: f64 = f64::NAN;
    let cases = [
        (F16, Sum, [60000.0, 60000.0, -60000.0, -59968.0], 32.0),
        (Bf16, Sum, [256.0, 1.0, 1.0, 2.0], 260.0),
        (F16, Avg, [60000.0; 4], 60000.0),
        (F32, Prod, [2f64.powi(100), 2f64.powi(100), 2f64.powi(-100), 0.5], 2f64.powi(99)),
        (F32, Max, [NAN, 1.0, 2.0, 3.0], NAN),
        (F64, Max, [1.0, 2.0, 3.0, NAN], NAN),
        (F16, Min, [1.0, NAN, 0.0, 3.0], NAN),
        (F32, Max, [-0.0, 0.0, -0.0, -1.0], 0.0),
        (F32, Min, [0.0, -0.0, 0.0, 1.0], -0.0),
        (I8, Sum, [100.0, 100.0, 0.0, 1.0], -55.0),
        (U8, Sum, [200.0, 100.0, 0.0, 1.0], 45.0),
        (I16, Prod, [256.0, 129.0, 1.0, 1.0], -32512.0),
        (I32, Avg, [2e9, 2e9, 2e9, 2e9 - 1.0], 2e9 - 1.0),
        (U32, Min, [4e9, 7.0, 3e9, 9.0], 7.0),
        (U64, Max, [1.0, 2f64.powi(63), 3.0, 4.0], 2f64.powi(63)),
        (Bool, Any, [0.0, 1.0, 1.0, 0.0], 1.0),
        (Bool, Sum, [0.0, 1.0, 1.0, 0.0], 1.0),
        (Bool, All, [1.0, 1.0, 0.0, 1.0], 0.0),
    ];
    // Long enough for a library's vector instructions.
    const COUNT: usize = 300;
    let everyone = RankGroup::new((0..RANKS).collect(), link.rank());
    for (element, reducer, terms, expected) in cases {
        let array = |value: f64| Tensor::from_f64(element, &[COUNT], [value; COUNT]);
        let total = link.all_reduce(&everyone, reducer, &array(terms[link.rank()])?)?;
        assert!(total.bytes() == array(expected)?.bytes(), "{reducer:?} of {element} {terms:?}: {}", total.to_f64()[0]);
    }
    Ok(())
}

#[test]
fn threads_do_what_each_collective_means() {
    let heap = Heap::default();
    check_all(&|work| threads::run(RANKS, &heap, work).map(drop));
}

#[test]
fn threads_share_the_one_result_of_an_all_reduce() {
    let totals = threads::run(2, &Heap::default(), |link| {
        link.all_reduce(
            &RankGroup::new(vec![0, 1], link.rank()),
            Reducer::Sum,
            &Tensor::new(&[1 << 16], vec![1f32; 1 << 16])?,
        )
    });
    let totals = totals.unwrap();
    assert_eq!(totals[0].bytes().as_ptr(), totals[1].bytes().as_ptr());
}

#[cfg(feature = "mpi")]
mod processes {
    use std::process::Command;

    use mpi::topology::Communicator as _;
    use mpi::traits::{Destination, Source};

    use super::*;
    use crate::ranks::launch::Process;
    use crate::ranks::{RankMode, is_launched, processes};

    /// Runs the calling test again on processes of this host, where it does `body`.
    fn launched(body: impl FnOnce()) {
        if is_launched() {
            return body();
        }
        let mut command = Command::new("mpirun");
        command.args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120", "-n", &RANKS.to_string()]);
        command.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]);
        command.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
        let done = command.output().unwrap();
        let (output, messages) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
        assert!(done.status.success() && output.matches("1 passed").count() == RANKS, "{output}{messages}");
    }

    #[test]
    fn processes_do_what_each_collective_means() {
        let heap = Heap::default();
        launched(|| check_all(&|work| processes::run(&heap, work)));
    }

    #[test]
    fn mpi_is_left_alone_until_it_is_asked_for() {
        launched(|| {
            assert!(Process::of(RankMode::Threads).unwrap().is_none());
            let announced = Process::of(RankMode::Auto).unwrap().unwrap();
            assert!(!mpi::environment::is_initialized());
            let joined = Process::of(RankMode::Processes).unwrap().unwrap();
            assert!(mpi::environment::is_initialized());
            assert_eq!((joined.rank, joined.count), (announced.rank, RANKS));
        });
    }

    #[test]
    fn a_host_program_keeps_its_world_and_ends_it() {
        launched(|| {
            let (universe, heap) = (mpi::initialize().unwrap(), Heap::default());
            let world = universe.world();
            let (rank, partner) = (world.rank(), world.process_at_rank(world.rank() ^ 1));
            // The host's message is under way throughout a run.
            mpi::request::scope(|scope| {
                let request = partner.immediate_send(scope, &rank);
                processes::run(&heap, |link| (0..5).try_for_each(|collective| call(collective, link, 10))).unwrap();
                assert_eq!(partner.receive::<i32>().0, rank ^ 1);
                request.wait_without_status();
            });
            // Rank 0 leaves early.
            if rank > 0 {
                assert!(processes::run(&heap, |link| call(0, link, 10)).is_err());
            }
            drop(universe);
            assert!(processes::run(&heap, |_| Ok(())).unwrap_err().message().contains("finalised"));
        });
    }
}
