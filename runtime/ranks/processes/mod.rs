//! Ranks as MPI processes: joining MPI, running on it, and leaving it.

mod link;
mod parcels;
mod peers;

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Mutex;

use irc_dialects::dist::{Communicator, RankGroup};
use irc_dialects::{Result, ensure, error};
use mpi::collective::{CommunicatorCollectives as _, SystemOperation};
use mpi::environment::{is_finalized, is_initialized, library_version};
use mpi::topology::{Communicator as _, Group as _, SimpleCommunicator};
use mpi::{Rank, Threading, ffi};
use rustc_hash::FxHashMap;

use self::link::ProcessLink;
use self::peers::{Ending, Peers};
use super::cores;
use super::launch::{LaunchEnv, Process};
use crate::heap::Heap;
use crate::lock;

/// MPI counts in 32 bits, so longer data go in several calls. Tests reach that case with small arrays.
const MOST_BYTES: usize = if cfg!(test) { 4096 } else { 1 << 30 };

/// All that this process holds of MPI. It uses only duplicates of the world, which is the host program's.
struct Session {
    process: Process,
    peers: Peers,
    /// Apart from that of `peers`, since a library may use its tags while it makes a group's communicator.
    world: SimpleCommunicator,
    groups: RefCell<FxHashMap<Vec<usize>, Rc<SimpleCommunicator>>>,
}

// SAFETY: MPI's handles belong to the process, and none of them, nor any `Rc`, is used but under the lock of `SESSION`.
unsafe impl Send for Session {}

static SESSION: Mutex<Option<Session>> = Mutex::new(None);

/// Joins MPI, if this process has not yet. That waits for all the others.
pub fn this_process() -> Result<Process> {
    with_session(|session| Ok(session.process))
}

/// Runs `work` as this process's rank. It fails if it does on any rank.
pub fn run<T>(heap: &Heap, work: impl FnOnce(&dyn Communicator) -> Result<T>) -> Result<T> {
    with_session(|session| {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&ProcessLink { session, heap })));
        let ending = if matches!(outcome, Ok(Ok(_))) { Ending::Succeeded } else { Ending::Failed };
        let failed = session.peers.finish(ending);
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        failed.map_or(Ok(value), |rank| Err(error!(Run, "rank {rank} failed")))
    })
}

fn with_session<T>(work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
    match &mut *lock(&SESSION) {
        Some(session) => work(session),
        empty => work(empty.insert(Session::join()?)),
    }
}

impl Session {
    fn join() -> Result<Self> {
        ensure!(!is_finalized(), Run, "MPI has been finalised, so the ranks cannot be processes");
        if !is_initialized() {
            initialize()?;
        }
        let everyone = SimpleCommunicator::world();
        let (rank, count) = (everyone.rank() as usize, everyone.size() as usize);
        if let Some(launch) = LaunchEnv::detect() {
            // A library that does not understand the launcher makes each process a world of its own.
            ensure!(launch.rank == rank && launch.count.unwrap_or(count) == count, Run, "{}", wrong_launcher());
        }
        let world = everyone.duplicate();
        let node = world.split_shared(0);
        let own = cores::affinity();
        let mut users = vec![0; own.len()];
        node.all_reduce_into(&own[..], &mut users[..], SystemOperation::sum());
        let process = Process { rank, count, cores: cores::part(&users, node.size() as usize) };
        leave_when_finalized();
        Ok(Self { process, peers: Peers::new(world.duplicate()), world, groups: RefCell::default() })
    }

    /// The communicator of a group, all of whose members ask for it at the same time.
    fn communicator(&self, group: &RankGroup) -> Rc<SimpleCommunicator> {
        if let Some(known) = self.groups.borrow().get(group.ranks()) {
            return known.clone();
        }
        let ranks: Vec<Rank> = group.ranks().iter().map(|&rank| rank as Rank).collect();
        let made = self.world.split_by_subgroup(&self.world.group().include(&ranks));
        let made = Rc::new(made.expect("a rank is in its own group"));
        self.groups.borrow_mut().insert(group.ranks().to_vec(), made.clone());
        made
    }
}

/// The library's name and version.
fn library() -> String {
    let description = library_version().unwrap_or_default();
    let name = description.split([',', '\n', '\0']).next().unwrap_or_default();
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn wrong_launcher() -> String {
    format!(
        "the launcher does not match the MPI library that irc is linked with ({}); use that library's `mpirun`",
        library()
    )
}

/// Starts MPI, and ends it when the process exits.
fn initialize() -> Result<()> {
    // Open MPI would start a daemon for each process before the mismatch showed.
    let is_set = |name| std::env::var_os(name).is_some();
    let is_from_hydra = is_set("MPI_LOCALNRANKS") && !is_set("OMPI_COMM_WORLD_RANK") && !is_set("PMIX_RANK");
    ensure!(!(is_from_hydra && library().starts_with("Open MPI")), Run, "{}", wrong_launcher());
    if let Some((universe, _)) = mpi::initialize_with_threading(Threading::Serialized) {
        std::mem::forget(universe);
        // SAFETY: `finalize` takes no arguments and does not unwind.
        ensure!(unsafe { libc::atexit(finalize) } == 0, Run, "cannot arrange for MPI to be shut down");
    }
    Ok(())
}

extern "C" fn finalize() {
    // While a run is under way MPI is left as it is, and the launcher ends the other processes.
    let is_running = matches!(SESSION.try_lock(), Err(std::sync::TryLockError::WouldBlock));
    if !is_running && !is_finalized() {
        // SAFETY: MPI is running, and no run is.
        unsafe { ffi::MPI_Finalize() };
    }
}

/// `MPI_Finalize` begins by deleting the attributes of `MPI_COMM_SELF`. So whoever calls it, irc or a host program,
/// ranks that still wait for this one hear that it has gone.
fn leave_when_finalized() {
    extern "C" fn leave(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        if let Some(session) = lock(&SESSION).take() {
            session.peers.finish(Ending::Exited);
        }
        ffi::MPI_SUCCESS as c_int
    }
    extern "C" fn never_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes the address of its flag.
        unsafe { *is_copied = 0 };
        ffi::MPI_SUCCESS as c_int
    }
    let mut key = 0;
    // SAFETY: MPI is running, and the callbacks have the signatures that it asks for and read no attribute.
    unsafe {
        ffi::MPI_Comm_create_keyval(Some(never_copy), Some(leave), &mut key, null_mut());
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut());
    }
}
