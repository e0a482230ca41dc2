//! NCCL. It is loaded here, since `cudarc` does not look for `libnccl.so.2`, the only name in NVIDIA's wheel.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, LazyLock};

use cudarc::driver::result;
use cudarc::driver::sys::CUstream;
use irc_dialects::dist::{Communicator, RankGroup};
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, ensure};
use libloading::Library;

use super::queue::CudaStream;
use super::{Card, Named};
use crate::cuda::driver::{Exchange, Invitation, KEY_BYTES, Link, Pending};

#[repr(C)]
struct UniqueId([u8; KEY_BYTES]);

type Comm = *mut c_void;
type Reduce = unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Comm, CUstream) -> c_int;
type Transfer = unsafe extern "C" fn(u64, usize, c_int, c_int, Comm, CUstream) -> c_int;

const SUM: c_int = 0;
const BYTE: c_int = 1;

/// The functions of `nccl.h`, with addresses on the GPU as integers.
struct Nccl {
    get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> c_int,
    comm_init_rank: unsafe extern "C" fn(*mut Comm, c_int, UniqueId, c_int) -> c_int,
    comm_destroy: unsafe extern "C" fn(Comm) -> c_int,
    get_error_string: unsafe extern "C" fn(c_int) -> *const c_char,
    all_reduce: Reduce,
    reduce_scatter: Reduce,
    all_gather: unsafe extern "C" fn(u64, u64, usize, c_int, Comm, CUstream) -> c_int,
    send: Transfer,
    recv: Transfer,
    group_start: unsafe extern "C" fn() -> c_int,
    group_end: unsafe extern "C" fn() -> c_int,
    _library: Library,
}

static NCCL: LazyLock<Option<Nccl>> = LazyLock::new(|| {
    // SAFETY: each function has this type in every NCCL 2 that has it, and the library is never unloaded.
    unsafe {
        let library = Library::new("libnccl.so.2").ok()?;
        Some(Nccl {
            get_unique_id: *library.get("ncclGetUniqueId").ok()?,
            comm_init_rank: *library.get("ncclCommInitRank").ok()?,
            comm_destroy: *library.get("ncclCommDestroy").ok()?,
            get_error_string: *library.get("ncclGetErrorString").ok()?,
            all_reduce: *library.get("ncclAllReduce").ok()?,
            reduce_scatter: *library.get("ncclReduceScatter").ok()?,
            all_gather: *library.get("ncclAllGather").ok()?,
            send: *library.get("ncclSend").ok()?,
            recv: *library.get("ncclRecv").ok()?,
            group_start: *library.get("ncclGroupStart").ok()?,
            group_end: *library.get("ncclGroupEnd").ok()?,
            _library: library,
        })
    }
});

impl Nccl {
    fn check(&self, code: c_int) -> Result<()> {
        // SAFETY: NCCL has a static text for every code.
        ensure!(code == 0, Run, "NCCL: {}", unsafe { CStr::from_ptr((self.get_error_string)(code)) }.to_string_lossy());
        Ok(())
    }
}

pub fn invitation(card: &Card, is_first: bool) -> Result<Option<Invitation>> {
    let Some(nccl) = &*NCCL else { return Ok(None) };
    let (_current, mut key) = (card.enter()?, UniqueId([0; KEY_BYTES]));
    if is_first {
        // SAFETY: NCCL writes one id.
        nccl.check(unsafe { (nccl.get_unique_id)(&mut key) })?;
    }
    let gpu = result::device::get_uuid(card.device).named("describe the GPU")?.bytes;
    Ok(Some(Invitation { gpu: bytemuck::cast(gpu), key: key.0 }))
}

pub fn link(card: Arc<Card>, key: &[u8; KEY_BYTES], group: &RankGroup) -> Result<Box<dyn Link>> {
    let nccl = NCCL.as_ref().expect("a rank without NCCL makes no invitation");
    let (_current, stream, mut comm) = (card.enter()?, CudaStream::new(card)?, std::ptr::null_mut());
    // SAFETY: NCCL writes one handle.
    nccl.check(unsafe {
        (nccl.comm_init_rank)(&mut comm, group.size() as c_int, UniqueId(*key), group.position() as c_int)
    })?;
    Ok(Box::new(NcclLink { nccl, comm, stream: Arc::new(LinkStream(stream)) }))
}

/// A communicator with a stream of its own.
struct NcclLink {
    nccl: &'static Nccl,
    comm: Comm,
    stream: Arc<LinkStream>,
}

struct LinkStream(CudaStream);

// SAFETY: the driver lets any threads use a stream at once.
unsafe impl Send for LinkStream {}
// SAFETY: as above.
unsafe impl Sync for LinkStream {}

impl Pending for LinkStream {
    fn wait(&self) -> Result<()> {
        self.0.wait()
    }
}

// SAFETY: any thread may use these handles, one at a time.
unsafe impl Send for NcclLink {}

/// Its `ncclDataType_t`.
fn data_type(element: ElementType) -> c_int {
    use ElementType::*;
    let position = [I8, U8, I32, U32, I64, U64, F16, F32, F64, Bf16].iter().position(|&known| known == element);
    position.expect("the host sums other types") as c_int
}

impl Link for NcclLink {
    unsafe fn start(&mut self, exchange: &Exchange, _: &dyn Communicator, _: &RankGroup) -> Result<Arc<dyn Pending>> {
        let (_current, nccl, comm, stream) = (self.stream.0.card.enter()?, self.nccl, self.comm, self.stream.0.handle);
        // SAFETY: as the caller promises. A group that is started is ended.
        nccl.check(unsafe {
            match *exchange {
                Exchange::Sum { from, to, element, count } => {
                    (nccl.all_reduce)(from, to, count, data_type(element), SUM, comm, stream)
                }
                Exchange::ScatteredSum { from, to, element, count } => {
                    (nccl.reduce_scatter)(from, to, count, data_type(element), SUM, comm, stream)
                }
                Exchange::Gather { from: (from, bytes), to } => (nccl.all_gather)(from, to, bytes, BYTE, comm, stream),
                Exchange::Pairs { ref sends, ref receives } => {
                    nccl.check((nccl.group_start)())?;
                    let mut codes = Vec::new();
                    for (transfer, spans) in [(nccl.send, sends), (nccl.recv, receives)] {
                        let filled = (0..).zip(spans).filter(|(_, (_, bytes))| *bytes > 0);
                        codes.extend(filled.map(|(peer, &(at, bytes))| transfer(at, bytes, BYTE, peer, comm, stream)));
                    }
                    codes.push((nccl.group_end)());
                    codes.into_iter().find(|&code| code != 0).unwrap_or(0)
                }
            }
        })?;
        Ok(self.stream.clone())
    }
}

impl Drop for NcclLink {
    fn drop(&mut self) {
        let _ = self.stream.wait();
        // SAFETY: the communicator is live and idle, and nothing else destroys it.
        let _ = self.stream.0.card.enter().map(|_current| unsafe { (self.nccl.comm_destroy)(self.comm) });
    }
}
