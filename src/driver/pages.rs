//! The size of the pages that this process takes.

use irc_dialects::Result;
use irc_runtime::ranks::{self, RankMode};

use crate::Executable;

/// With fewer threads than this, the waste is small beside the rest of the process.
const MANY_RANKS: usize = 16;

/// The driver's allocator gives each thread a block for each size of object, which huge pages make resident: nearly
/// 1 MB a rank. Where ranks outnumber the cores, that memory is worth more than the speed of huge pages.
pub fn suit_to_ranks(executable: &Executable) -> Result<()> {
    let threads = executable.ranks.in_this_process();
    if threads >= MANY_RANKS && threads > ranks::cores(RankMode::Threads)? {
        #[cfg(target_os = "linux")]
        // SAFETY: the call only sets a flag of the process. If it fails, the pages stay as they are.
        unsafe {
            let [on, unused]: [libc::c_ulong; 2] = [1, 0];
            libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused)
        };
    }
    Ok(())
}
