//! Whether ranks are threads or processes, and what a launcher of MPI programs says of this process.

use irc_dialects::Result;

use super::cores;

/// Whether the ranks of a mesh are threads of this process, or MPI processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RankMode {
    /// With the `mpi` feature, processes if an MPI launcher started this one, and otherwise threads. Without the
    /// feature, threads.
    #[default]
    Auto,
    /// Threads, whoever started this process. Neither MPI nor its environment is looked at.
    Threads,
    /// One rank for each process of `MPI_COMM_WORLD`. Every process must compile the program, as well as run it.
    Processes,
}

/// What the environment says of a process that a launcher has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LaunchEnv {
    pub rank: usize,
    /// The number of processes. PMIx tells it only to the MPI library.
    pub count: Option<usize>,
    /// How many of them are on this node.
    pub on_node: Option<usize>,
}

impl LaunchEnv {
    pub fn detect() -> Option<Self> {
        Self::read(|name| std::env::var(name).ok()?.parse().ok())
    }

    /// Open MPI's variables come first, since its launcher may itself run in a step of Slurm's.
    fn read(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let launchers = [
            ("OMPI_COMM_WORLD_RANK", number("OMPI_COMM_WORLD_SIZE"), number("OMPI_COMM_WORLD_LOCAL_SIZE")),
            ("PMI_RANK", number("PMI_SIZE"), number("MPI_LOCALNRANKS")),
            ("PMI_ID", None, number("MPI_LOCALNRANKS")),
            ("PMIX_RANK", None, None),
        ];
        launchers.into_iter().find_map(|(rank, count, on_node)| Some(Self { rank: number(rank)?, count, on_node }))
    }
}

/// Whether a launcher of MPI programs started this process. This reads the environment, so it is for the driver.
pub fn is_launched() -> bool {
    LaunchEnv::detect().is_some()
}

/// Whether this process writes outputs: under a launcher, only rank 0 does. For the driver, as [`is_launched`].
pub fn is_leader() -> bool {
    LaunchEnv::detect().is_none_or(|launch| launch.rank == 0)
}

/// This process among those of an MPI job.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub rank: usize,
    pub count: usize,
    /// Its part of the node's cores.
    pub cores: usize,
}

impl Process {
    /// None where ranks are threads.
    pub fn of(mode: RankMode) -> Result<Option<Self>> {
        if mode == RankMode::Threads || (mode == RankMode::Auto && !cfg!(feature = "mpi")) {
            return Ok(None);
        }
        match LaunchEnv::detect() {
            None if mode == RankMode::Auto => Ok(None),
            // Unless asked, MPI is left alone until the first run: the caller may yet start it, or compile on one rank.
            Some(LaunchEnv { rank, count: Some(count), on_node }) if mode == RankMode::Auto || count == 1 => {
                Ok(Some(Self { rank, count, cores: cores::guessed_part(on_node.unwrap_or(count)) }))
            }
            _ => Self::from_mpi().map(Some),
        }
    }

    #[cfg(feature = "mpi")]
    fn from_mpi() -> Result<Self> {
        super::processes::this_process()
    }

    #[cfg(not(feature = "mpi"))]
    fn from_mpi() -> Result<Self> {
        irc_dialects::bail!(
            Unsupported,
            "this irc was built without the `mpi` feature, so its ranks cannot be processes; \
             start it without an MPI launcher, or build it with `--features mpi`"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, usize)]) -> Option<LaunchEnv> {
        LaunchEnv::read(|name| variables.iter().find(|(set, _)| *set == name).map(|&(_, value)| value))
    }

    #[test]
    fn each_launcher_is_known_by_its_variables() {
        let open_mpi = [("OMPI_COMM_WORLD_RANK", 3), ("OMPI_COMM_WORLD_SIZE", 4), ("OMPI_COMM_WORLD_LOCAL_SIZE", 2)];
        let hydra = [("PMI_RANK", 3), ("PMI_SIZE", 4), ("MPI_LOCALNRANKS", 2)];
        let all_known = Some(LaunchEnv { rank: 3, count: Some(4), on_node: Some(2) });
        assert_eq!(read(&[&open_mpi[..], &[("PMI_RANK", 0), ("PMI_SIZE", 1)]].concat()), all_known);
        assert_eq!(read(&hydra), all_known);
        assert_eq!(read(&[("PMIX_RANK", 1)]), Some(LaunchEnv { rank: 1, count: None, on_node: None }));
    }

    #[test]
    fn a_batch_script_is_no_launch() {
        assert_eq!(read(&[("SLURM_PROCID", 0), ("SLURM_NTASKS", 8)]), None);
    }
}
