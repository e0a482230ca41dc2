//! The threads of one block, as coroutines. A warp runs until it comes to a barrier, and then the next takes its turn.

use std::cell::{Cell, RefCell};
use std::ptr::{null, null_mut};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use irc_passes::lower::cuda::simulated::{AccessKind, Hooks, SimulatedKernel};
use irc_passes::lower::cuda::{BLOCK, WARP};

use super::mma;
use super::watch::Watch;

const STACK_BYTES: usize = 256 << 10;

pub const HOOKS: Hooks = Hooks { thread, block, barrier, shuffle, mma, load_matrices, access };

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    /// With its number in the code.
    Barrier(u32),
    Shuffle,
    /// With the number of its type.
    Mma(u32),
    LoadMatrices {
        transposes: bool,
    },
    End,
}

type Thread = Coroutine<(), Stop, ()>;

struct Running {
    block: u32,
    thread: usize,
    yielders: [*const Yielder<(), Stop>; BLOCK],
    /// What each lane of the running warp has brought to a shuffle, an `mma` or an `ldmatrix`, and what it gets.
    given: [[u32; 10]; WARP],
    gotten: [[u32; 4]; WARP],
    watch: *mut Watch,
}

thread_local! {
    static RUNNING: Cell<*mut Running> = const { Cell::new(null_mut()) };
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Lends the state of the block. `work` must not switch to another thread.
fn with<T>(work: impl FnOnce(&mut Running) -> T) -> T {
    // SAFETY: kernels run only within `run`, which sets the pointer, and one thread of them runs at a time.
    work(unsafe { &mut *RUNNING.get() })
}

fn watched<T>(work: impl FnOnce(&mut Watch, usize) -> T) -> T {
    // SAFETY: `run` has borrowed the watch for as long as the block runs.
    with(|running| work(unsafe { &mut *running.watch }, running.thread))
}

fn stop(why: Stop) {
    let yielder = with(|running| running.yielders[running.thread]);
    // SAFETY: a kernel that waits runs as coroutines, and the yielder of each lives as long as it does.
    unsafe { &*yielder }.suspend(why);
}

extern "C" fn thread() -> u32 {
    with(|running| running.thread as u32)
}

extern "C" fn block() -> u32 {
    with(|running| running.block)
}

extern "C" fn barrier(site: u32) {
    stop(Stop::Barrier(site));
}

extern "C" fn shuffle(word: u32, lane: u32) -> u32 {
    with(|running| running.given[running.thread % WARP][0] = word);
    stop(Stop::Shuffle);
    with(|running| running.gotten[lane as usize % WARP][0])
}

unsafe extern "C" fn mma(ty: u32, words: *mut [u32; 10]) {
    // SAFETY: the words lie on the thread's stack.
    let words = unsafe { &mut *words };
    with(|running| running.given[running.thread % WARP] = *words);
    stop(Stop::Mma(ty));
    with(|running| words[6..].copy_from_slice(&running.gotten[running.thread % WARP]));
}

unsafe extern "C" fn load_matrices(transposes: u32, words: *mut [u32; 4]) {
    // SAFETY: the words lie on the thread's stack.
    let words = unsafe { &mut *words };
    with(|running| running.given[running.thread % WARP][..4].copy_from_slice(words));
    stop(Stop::LoadMatrices { transposes: transposes != 0 });
    with(|running| *words = running.gotten[running.thread % WARP]);
}

extern "C" fn access(address: u64, bytes: u32, kind: AccessKind, site: u32) -> *mut u8 {
    watched(|watch, thread| watch.access(thread, address, bytes.into(), kind, site))
}

/// # Safety
/// The parameters must be those of the kernel.
pub unsafe fn run(kernel: SimulatedKernel, parameters: &[u64], block: u32, watch: &mut Watch) -> Result<(), String> {
    watch.begin_block();
    let (given, gotten) = Default::default();
    let mut running = Running { block, thread: 0, yielders: [null(); BLOCK], given, gotten, watch };
    RUNNING.set(&raw mut running);
    let parameters = parameters.as_ptr();
    // SAFETY: as the caller promises.
    let body = move || unsafe { (kernel.run)(parameters) };
    let outcome = if kernel.waits {
        as_coroutines(body)
    } else {
        (0..BLOCK).for_each(|thread| {
            with(|running| running.thread = thread);
            body();
        });
        Ok(())
    };
    RUNNING.set(null_mut());
    watch.end_block().and(outcome)
}

fn as_coroutines(body: impl Fn() + Copy + 'static) -> Result<(), String> {
    let mut stacks = STACKS.take();
    while stacks.len() < BLOCK {
        stacks.push(DefaultStack::new(STACK_BYTES).map_err(|cause| format!("a thread gets no stack: {cause}"))?);
    }
    let start = move |yielder: &Yielder<(), Stop>, ()| {
        with(|running| running.yielders[running.thread] = yielder);
        body();
    };
    let mut threads: Vec<Thread> = stacks.into_iter().map(|stack| Coroutine::with_stack(stack, start)).collect();
    let outcome = run_threads(&mut threads);
    let stack = |mut thread: Thread| {
        // SAFETY: a thread that has not ended has nothing on its stack that needs to be dropped.
        unsafe { thread.force_reset() };
        thread.into_stack()
    };
    STACKS.set(threads.into_iter().map(stack).collect());
    outcome
}

fn run_threads(threads: &mut [Thread]) -> Result<(), String> {
    loop {
        let stops = threads.chunks_mut(WARP).enumerate().map(|(warp, lanes)| run_warp(warp * WARP, lanes));
        match common(&stops.collect::<Result<Vec<_>, _>>()?, "warps")? {
            Stop::End => return Ok(()),
            _ => watched(|watch, _| watch.pass_barrier()),
        }
    }
}

/// Runs the lanes to their next barrier or to their end.
fn run_warp(first: usize, lanes: &mut [Thread]) -> Result<Stop, String> {
    loop {
        let mut stops = [Stop::End; WARP];
        for (lane, thread) in lanes.iter_mut().enumerate() {
            with(|running| running.thread = first + lane);
            if let CoroutineResult::Yield(stop) = thread.resume(()) {
                stops[lane] = stop;
            }
        }
        match common(&stops, "the lanes of a warp")? {
            Stop::Shuffle => with(|running| running.gotten = running.given.map(|words| [words[0]; 4])),
            Stop::Mma(ty) => with(|running| running.gotten = mma::multiply(ty, &running.given)),
            Stop::LoadMatrices { transposes } => with(|running| running.gotten = mma::deal(&running.given, transposes)),
            stop => return Ok(stop),
        }
    }
}

fn common(stops: &[Stop], who: &str) -> Result<Stop, String> {
    match stops.iter().find(|&&stop| stop != stops[0]) {
        Some(other) => Err(format!("{who} wait in different places: {:?} and {other:?}", stops[0])),
        None => Ok(stops[0]),
    }
}
