//! LLVM's first use in a process costs as much as a small kernel. Another core pays for it while the work is still in MLIR.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::lower::Cpu;
use crate::lower::llvm::{Linker, LlvmModule};

const CORES_IN_A_SET: usize = libc::CPU_SETSIZE as usize;

/// A loop that takes the code generator through its usual passes and makes it build its tables.
const WARM_UP: &CStr = c"
define void @warm_up(ptr %data, i64 %count) {
entry:
  br label %loop
loop:
  %at = phi i64 [0, %entry], [%next, %loop]
  %place = getelementptr <16 x float>, ptr %data, i64 %at
  %old = load <16 x float>, ptr %place
  %new = fmul <16 x float> %old, splat (float 3.0)
  store <16 x float> %new, ptr %place
  %next = add i64 %at, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret void
}";

pub fn while_warming_up<T>(cpu: Cpu, work: impl FnOnce() -> T) -> T {
    static IS_COLD: AtomicBool = AtomicBool::new(true);
    std::thread::scope(|scope| {
        if IS_COLD.swap(false, Relaxed) {
            // SAFETY: the call has no conditions.
            let busy_core = unsafe { libc::sched_getcpu() };
            let warm_up = move || {
                keep_off(busy_core);
                Linker::new()?.add(&LlvmModule::parse(WARM_UP)?.into_object(cpu)?)
            };
            // Whatever fails here fails again in the real work, which reports it.
            let _ = std::thread::Builder::new().spawn_scoped(scope, warm_up);
        }
        work()
    })
}

/// In a virtual machine, Linux starts a thread on its parent's core and takes milliseconds to move either.
fn keep_off(core: libc::c_int) {
    let Ok(core @ 0..CORES_IN_A_SET) = usize::try_from(core) else { return };
    // SAFETY: a set of cores is plain bits, of the size that is stated, and `core` is within it.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0 {
            libc::CPU_CLR(core, &mut allowed);
            libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warm_up_compiles() {
        assert!(!LlvmModule::parse(WARM_UP).unwrap().into_object(Cpu::host()).unwrap().is_empty());
    }
}
