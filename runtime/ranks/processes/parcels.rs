//! What tasks send each other between processes. A sender does not wait, and a receiver may take them in any order.
//!
//! A parcel is a label, with its tag and its shape, and then its bytes as any other message.

use std::cell::RefCell;
use std::ops::Range;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, error};
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Equivalence;
use mpi::{Count, Rank, Tag, ffi};
use rustc_hash::FxHashMap;

pub struct Label {
    pub tag: u64,
    pub element: ElementType,
    pub shape: Vec<usize>,
}

impl Label {
    /// The label of an array, as the words that are sent.
    pub fn encode(tag: u64, array: &Tensor) -> Result<Tensor> {
        let element = ElementType::ALL.iter().position(|&element| element == array.element());
        let head = [tag, element.expect("all are listed") as u64];
        let words: Vec<u64> = head.into_iter().chain(array.shape().iter().map(|&size| size as u64)).collect();
        Tensor::new(&[words.len()], words)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let [tag, element, ref sizes @ ..] = words[..] else { return Err(error!(Internal, "a label is cut short")) };
        Ok(Self {
            tag,
            element: ElementType::ALL[element as usize],
            shape: sizes.iter().map(|&size| size as usize).collect(),
        })
    }
}

#[derive(Default)]
pub struct Parcels {
    /// The sends that are under way, each with the array that MPI reads.
    posted: RefCell<Vec<(ffi::MPI_Request, Tensor)>>,
    /// Those that came before they were asked for, by sender and tag.
    pub arrived: RefCell<FxHashMap<(usize, u64), Tensor>>,
}

impl Parcels {
    /// Starts to send some bytes of an array.
    pub fn post(&self, world: &SimpleCommunicator, receiver: usize, tag: Tag, array: &Tensor, bytes: Range<usize>) {
        let (data, byte) = (&array.bytes()[bytes], u8::equivalent_datatype().as_raw());
        // SAFETY: MPI is running, and `posted` keeps the array, which nothing writes while it is shared, until MPI is done.
        let request = unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            ffi::MPI_Isend(
                data.as_ptr().cast(),
                data.len() as Count,
                byte,
                receiver as Rank,
                tag,
                world.as_raw(),
                &mut request,
            );
            request
        };
        self.posted.borrow_mut().push((request, array.clone()));
    }

    /// Lets go of the arrays that have been sent.
    pub fn drop_delivered(&self) {
        self.posted.borrow_mut().retain_mut(|(request, _)| {
            let mut is_done = 0;
            // SAFETY: the request is live, and is dropped here once MPI has completed it.
            unsafe { ffi::MPI_Test(request, &mut is_done, ffi::RSMPI_STATUS_IGNORE) };
            is_done == 0
        });
    }

    /// Waits for all sends, and forgets what nobody asked for.
    pub fn finish(&self) {
        for (mut request, _array) in self.posted.take() {
            // SAFETY: the request is live, and its array outlives the wait.
            unsafe { ffi::MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE) };
        }
        self.arrived.take();
    }
}
