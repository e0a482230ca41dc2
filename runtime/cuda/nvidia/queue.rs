//! A CUDA stream, and the graphs that are captured from it.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::result::{self, stream::StreamKind};
use cudarc::driver::sys::{self, CUstreamCaptureMode};
use irc_dialects::Result;
use irc_dialects::dist::RankGroup;
use irc_passes::lower::cuda::BLOCK;

use super::blas::Blas;
use super::{Card, Modules, Named, nccl};
use crate::cuda::driver::{Command, Invitation, KEY_BYTES, Link, Queue};

/// A stream that does not wait for the default one.
pub struct CudaStream {
    pub card: Arc<Card>,
    pub handle: sys::CUstream,
}

impl CudaStream {
    pub fn new(card: Arc<Card>) -> Result<CudaStream> {
        let _current = card.enter()?;
        Ok(CudaStream { handle: result::stream::create(StreamKind::NonBlocking).named("make a stream")?, card })
    }

    pub fn wait(&self) -> Result<()> {
        let _current = self.card.enter()?;
        // SAFETY: the stream is live.
        unsafe { result::stream::synchronize(self.handle) }.named("finish its work")
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        // SAFETY: the stream is live, and nothing else destroys it.
        let _ = self.card.enter().map(|_current| unsafe { result::stream::destroy(self.handle) });
    }
}

pub struct CudaQueue {
    graphs: Vec<sys::CUgraphExec>,
    /// Made for the first product.
    blas: Option<Blas>,
    stream: CudaStream,
    modules: Arc<Modules>,
}

// SAFETY: any thread may use these handles, one at a time.
unsafe impl Send for CudaQueue {}

impl CudaQueue {
    pub fn new(modules: Arc<Modules>) -> Result<CudaQueue> {
        Ok(CudaQueue { graphs: Vec::new(), blas: None, stream: CudaStream::new(modules.card.clone())?, modules })
    }

    /// # Safety
    /// As for [`Queue::run`], and the context must be current.
    unsafe fn send(&mut self, command: &Command) -> Result<()> {
        let stream = self.stream.handle;
        match *command {
            Command::Kernel { number, blocks, ref parameters } => {
                let mut places: Vec<*mut c_void> =
                    parameters.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()).collect();
                let ((function, shared_bytes), threads) = (self.modules.functions[number], (BLOCK as u32, 1, 1));
                // SAFETY: as the caller promises. Every parameter is one word, which the driver only copies.
                unsafe { result::launch_kernel(function, (blocks, 1, 1), threads, shared_bytes, stream, &mut places) }
                    .named("launch a kernel")
            }
            Command::Product(ref product) => {
                let blas = match &mut self.blas {
                    Some(blas) => blas,
                    none => none.insert(Blas::new(self.stream.card.clone())?),
                };
                // SAFETY: as the caller promises.
                unsafe { blas.multiply(product, stream) }
            }
            Command::Copy { bytes: 0, .. } => Ok(()),
            Command::Copy { from, to, bytes } => {
                // SAFETY: as the caller promises.
                unsafe { result::memcpy_dtod_async(to, from, bytes, stream) }.named("copy")
            }
        }
    }
}

impl Queue for CudaQueue {
    fn wait_for_others(&mut self) -> Result<()> {
        let _current = self.stream.card.enter()?;
        // SAFETY: the default stream is always there.
        unsafe { result::stream::synchronize(null_mut()) }.named("finish its work")
    }

    unsafe fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let _current = self.stream.card.enter()?;
        // SAFETY: as the caller promises.
        unsafe { result::memcpy_htod_async(address, bytes, self.stream.handle) }.named("copy to the GPU")?;
        // Pageable bytes have been staged by now, but pinned ones are read when the stream comes to them.
        self.stream.wait()
    }

    unsafe fn run(&mut self, commands: &[Command]) -> Result<()> {
        let _current = self.stream.card.enter()?;
        // SAFETY: as the caller promises.
        commands.iter().try_for_each(|command| unsafe { self.send(command) })
    }

    unsafe fn record(&mut self, commands: &[Command]) -> Result<usize> {
        let (_current, stream, mut executable) = (self.stream.card.enter()?, self.stream.handle, null_mut());
        // SAFETY: the stream is live, the capture is ended whatever its outcome, and the graph is not used again.
        unsafe {
            result::stream::begin_capture(stream, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
                .named("record a graph")?;
            let sent = self.run(commands);
            let graph = result::stream::end_capture(stream).named("record a graph");
            let graph = graph.map_err(|error| sent.clone().err().unwrap_or(error))?;
            let made = sent.and_then(|()| {
                sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result().named("make a graph")
            });
            let _ = result::graph::destroy(graph);
            made?;
        }
        self.graphs.push(executable);
        Ok(self.graphs.len() - 1)
    }

    unsafe fn replay(&mut self, graph: usize) -> Result<()> {
        let _current = self.stream.card.enter()?;
        // SAFETY: as the caller promises.
        unsafe { result::graph::launch(self.graphs[graph], self.stream.handle) }.named("launch a graph")
    }

    fn forget_graphs(&mut self) {
        let Ok(_current) = self.stream.card.enter() else { return };
        // SAFETY: each is live. The driver frees one that is running when it has ended.
        self.graphs.drain(..).for_each(|graph| _ = unsafe { result::graph::exec_destroy(graph) });
    }

    fn wait(&mut self) -> Result<()> {
        self.stream.wait()
    }

    fn invitation(&mut self, is_first: bool) -> Result<Option<Invitation>> {
        nccl::invitation(&self.stream.card, is_first)
    }

    fn link(&mut self, key: &[u8; KEY_BYTES], group: &RankGroup) -> Result<Box<dyn Link>> {
        nccl::link(self.stream.card.clone(), key, group)
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        let _ = self.stream.wait();
        self.forget_graphs();
    }
}
