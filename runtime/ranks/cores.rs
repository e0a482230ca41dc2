//! How the processes of a node share its cores.

/// The cores that this process could use if it were alone, given its affinity and any quota.
pub fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// For each core that an affinity mask can name, 1 if this process may run on it, and otherwise 0.
pub fn affinity() -> Vec<u32> {
    const MOST_CORES: usize = 1024;
    #[cfg(target_os = "linux")]
    // SAFETY: a mask is plain bits, the call is told its size, and it has a bit for each of `MOST_CORES`.
    unsafe {
        let mut mask: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&mask), &mut mask) == 0 {
            return (0..MOST_CORES).map(|core| libc::CPU_ISSET(core, &mask).into()).collect();
        }
    }
    let cores = available();
    (0..MOST_CORES).map(|core| (core < cores).into()).collect()
}

/// This process's part, where `users` counts for each core the processes that may run on it.
#[cfg(feature = "mpi")]
pub fn part(users: &[u32], processes: usize) -> usize {
    let own = affinity();
    within_quota(fair_part(&own, users), &own, processes)
}

/// As [`part`], knowing only how many processes the node has. Bound ones are taken to be spread evenly.
pub fn guessed_part(processes: usize) -> usize {
    // SAFETY: the call only reads a setting.
    let online = usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(1);
    let processes = processes.max(1);
    within_quota(online / processes, &affinity(), processes)
}

/// Each core counts equally for all who may run on it.
#[cfg(feature = "mpi")]
fn fair_part(own: &[u32], users: &[u32]) -> usize {
    const ROUNDING: f64 = 1e-6;
    let parts = own.iter().zip(users).map(|(&own, &users)| f64::from(own) / f64::from(users.max(1)));
    (parts.sum::<f64>() + ROUNDING) as usize
}

/// Fewer cores are available than the mask allows only under a container's quota, which its processes share.
fn within_quota(cores: usize, own: &[u32], processes: usize) -> usize {
    let (available, allowed) = (available(), own.iter().sum::<u32>() as usize);
    let most = if available < allowed { available / processes } else { available };
    cores.min(most).max(1)
}

#[cfg(all(test, feature = "mpi"))]
mod tests {
    use super::*;

    #[test]
    fn cores_are_divided_only_among_those_who_may_use_them() {
        let first = |cores: usize| (0..24).map(|core| u32::from(core < cores)).collect::<Vec<_>>();
        assert_eq!(fair_part(&first(24), &[3; 24]), 8, "three processes that are not bound");
        assert_eq!(fair_part(&first(8), &[1; 24]), 8, "three with cores of their own");
        assert_eq!(fair_part(&first(12), &[2; 24]), 6, "two on each socket");
    }
}
