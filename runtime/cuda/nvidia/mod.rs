//! A real GPU, through NVIDIA's driver. The libraries are loaded when they are first needed.

mod blas;
mod nccl;
mod queue;

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute, CUjit_option, CUresult};
use cudarc::driver::{DriverError, result};
use irc_dialects::{Error, Result, bail, ensure, error};
use irc_passes::lower::cuda::Family;
use irc_passes::lower::cuda::code::{Entry, GpuCode};
use irc_passes::lower::kernel::kernel_name;

use self::queue::CudaQueue;
use super::driver::{Kernels, Memory, Queue};
use crate::lock;

/// CUDA 12.0, the first to read PTX 8.0.
const LEAST_DRIVER: i32 = 12_000;

/// Says which call of the driver has failed.
trait Named<T> {
    fn named(self, what: &str) -> Result<T>;
}

impl<T> Named<T> for std::result::Result<T, DriverError> {
    fn named(self, what: &str) -> Result<T> {
        self.map_err(|DriverError(code)| error!(Run, "CUDA cannot {what}: {code:?}"))
    }
}

/// How many GPUs there are, which is one at least.
pub fn count() -> Result<usize> {
    static COUNT: Mutex<Option<usize>> = Mutex::new(None);
    let mut known = lock(&COUNT);
    if let Some(count) = *known {
        return Ok(count);
    }
    // SAFETY: loading the driver's library has no conditions.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        Unsupported,
        "there is no CUDA driver: libcuda.so.1 cannot be loaded; the device `cpu` needs none"
    );
    let mut version = 0;
    // SAFETY: the driver writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().named("tell its version")?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    ensure!(
        version >= LEAST_DRIVER,
        Unsupported,
        "the driver is for CUDA {major}.{minor}, but irc needs 12.0 or later"
    );
    let count = match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
        outcome => outcome.and_then(|()| result::device::get_count()).named("start")?,
    };
    ensure!(count > 0, Unsupported, "the CUDA driver finds no GPU");
    Ok(*known.insert(count as usize))
}

/// A GPU with its primary context, which PyTorch and JAX use too. The context is kept for the life of the process.
pub struct Card {
    ordinal: usize,
    device: sys::CUdevice,
    context: sys::CUcontext,
    capability: (i32, i32),
}

// SAFETY: any thread may use a context, once it has made it current.
unsafe impl Send for Card {}
// SAFETY: as above.
unsafe impl Sync for Card {}

/// Keeps a context current, and then gives the thread back the one that it had.
struct Current;

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this undoes the push that made the value.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Card {
    pub fn open(ordinal: usize) -> Result<Arc<Card>> {
        static OPEN: Mutex<Vec<Arc<Card>>> = Mutex::new(Vec::new());
        count()?;
        let mut open = lock(&OPEN);
        if let Some(card) = open.iter().find(|card| card.ordinal == ordinal) {
            return Ok(card.clone());
        }
        let device = result::device::get(ordinal as i32).named("find the GPU")?;
        // SAFETY: the device is the driver's own.
        let ask = |attribute| unsafe { result::device::get_attribute(device, attribute) }.named("describe the GPU");
        let capability = (
            ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        // SAFETY: as above.
        let context = unsafe { result::primary_ctx::retain(device) }.named("open the GPU")?;
        let card = Arc::new(Card { ordinal, device, context, capability });
        open.push(card.clone());
        Ok(card)
    }

    pub fn check_runs(&self, family: Family) -> Result<()> {
        let ((major, minor), ordinal) = (self.capability, self.ordinal);
        let least = if family == Family::Sm80 { 8 } else { 9 };
        ensure!(
            major >= least,
            Unsupported,
            "GPU {ordinal} is sm_{major}{minor}, but the code is for {family} or later"
        );
        Ok(())
    }

    fn enter(&self) -> Result<Current> {
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.context) }.result().named("use the GPU").map(|()| Current)
    }

    /// Has the driver compile the PTX.
    pub fn load(self: Arc<Self>, code: &GpuCode) -> Result<Modules> {
        self.check_runs(code.gpu.family)?;
        if code.entries.iter().any(|entry| matches!(entry, Entry::Library(_))) {
            blas::check_present()?;
        }
        let _current = self.enter()?;
        let mut loaded = Modules { card: self, modules: Vec::new(), functions: Vec::new() };
        for module in &code.modules {
            let Some(ptx) = &module.ptx else { bail!(Internal, "the code was made for the simulator") };
            loaded.modules.push(load_module(ptx)?);
        }
        for (number, entry) in code.entries.iter().enumerate() {
            let name = CString::new(kernel_name(number)).expect("a name has no NUL");
            loaded.functions.push(match *entry {
                // SAFETY: the module is loaded.
                Entry::Kernel { module, shared_bytes } => unsafe { find(loaded.modules[module], name, shared_bytes)? },
                Entry::Library(_) => (null_mut(), 0),
            });
        }
        Ok(loaded)
    }

    fn shortage(&self, bytes: usize) -> Error {
        let room =
            result::mem_get_info().map(|(free, all)| format!("; {free} of its {all} are free")).unwrap_or_default();
        error!(Run, "out of memory: GPU {} cannot allocate {bytes} bytes{room}", self.ordinal)
    }
}

fn load_module(ptx: &str) -> Result<sys::CUmodule> {
    let text = CString::new(ptx).map_err(|cause| error!(Internal, "{cause}"))?;
    let (mut module, mut log) = (null_mut(), vec![0u8; 4096]);
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len())];
    // SAFETY: the text ends in a NUL, and the log is as long as the driver is told.
    let code = unsafe {
        sys::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
    };
    let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
    ensure!(code == CUresult::CUDA_SUCCESS, Run, "CUDA cannot load the kernels: {code:?} {}", log.trim());
    Ok(module)
}

/// A kernel, which may then be given so much shared memory.
///
/// # Safety
/// The module must be loaded.
unsafe fn find(module: sys::CUmodule, name: CString, shared_bytes: usize) -> Result<(sys::CUfunction, u32)> {
    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    // SAFETY: as the caller promises.
    unsafe {
        let function = result::module::get_function(module, name).named("find a kernel")?;
        sys::cuFuncSetAttribute(function, limit, shared_bytes as i32).result().named("give a kernel shared memory")?;
        Ok((function, shared_bytes as u32))
    }
}

impl Memory for Card {
    fn ordinal(&self) -> Option<usize> {
        Some(self.ordinal)
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let _current = self.enter()?;
        // SAFETY: nothing is assumed of the new bytes.
        match unsafe { result::malloc_sync(bytes.max(1)) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Err(self.shortage(bytes)),
            outcome => outcome.named("allocate"),
        }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: as the caller promises. A driver that is shutting down has freed it already.
        let _ = self.enter().map(|_current| unsafe { result::free_sync(address) });
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let _current = self.enter()?;
        // SAFETY: as the caller promises.
        unsafe { result::memcpy_dtoh_sync(bytes, address) }.named("copy to the host")
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let _current = self.enter()?;
        // SAFETY: as the caller promises. The copy returns once the bytes are staged, so its stream is waited for.
        unsafe { result::memcpy_htod_sync(address, bytes).and_then(|()| result::stream::synchronize(null_mut())) }
            .named("copy to the GPU")
    }
}

pub struct Modules {
    card: Arc<Card>,
    modules: Vec<sys::CUmodule>,
    /// With the bytes of their shared memory. Null for a call of cuBLASLt.
    functions: Vec<(sys::CUfunction, u32)>,
}

// SAFETY: the handles belong to the card's context, and never change.
unsafe impl Send for Modules {}
// SAFETY: as above.
unsafe impl Sync for Modules {}

impl Kernels for Modules {
    fn memory(&self) -> Arc<dyn Memory> {
        self.card.clone()
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::new(self)?))
    }
}

impl Drop for Modules {
    fn drop(&mut self) {
        let Ok(_current) = self.card.enter() else { return };
        // SAFETY: each queue holds the modules, and waits for its work before it lets go.
        self.modules.iter().for_each(|&module| _ = unsafe { result::module::unload(module) });
    }
}
