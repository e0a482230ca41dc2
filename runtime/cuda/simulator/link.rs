//! NCCL's collectives, done by the ranks' own communicator. Results are written as late as a GPU may write them, when
//! they are waited for, so that a missing wait shows.

use std::sync::{Arc, Mutex};

use irc_dialects::dist::{Communicator, RankGroup, end_to_end};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::{Result, ensure};

use super::memory;
use crate::cuda::driver::{Exchange, Link, Memory, Pending, Span};
use crate::lock;

pub struct ThroughHost;

/// An exchange whose result has not been written yet.
struct Delivery {
    sends: Vec<Span>,
    sent: Tensor,
    receives: Vec<Span>,
    received: Tensor,
}

fn lengths(spans: &[Span]) -> Vec<usize> {
    spans.iter().map(|&(_, bytes)| bytes).collect()
}

/// # Safety
/// As for [`Memory::read`].
unsafe fn read(spans: &[Span], element: ElementType) -> Result<Tensor> {
    let mut bytes = vec![0; lengths(spans).iter().sum()];
    for (&(address, _), range) in spans.iter().zip(end_to_end(&lengths(spans))) {
        // SAFETY: as the caller promises.
        unsafe { memory().read(address, &mut bytes[range])? };
    }
    Tensor::from_bytes(element, &[bytes.len() / element.bytes()], bytes)
}

impl Link for ThroughHost {
    unsafe fn start(
        &mut self,
        exchange: &Exchange,
        host: &dyn Communicator,
        group: &RankGroup,
    ) -> Result<Arc<dyn Pending>> {
        let members = group.size();
        let (sends, receives, element) = match *exchange {
            Exchange::Sum { from, to, element, count } => {
                (vec![(from, count * element.bytes())], vec![(to, count * element.bytes())], element)
            }
            Exchange::ScatteredSum { from, to, element, count } => {
                (vec![(from, members * count * element.bytes())], vec![(to, count * element.bytes())], element)
            }
            Exchange::Gather { from, to } => (vec![from], vec![(to, members * from.1)], ElementType::U8),
            Exchange::Pairs { ref sends, ref receives } => (sends.clone(), receives.clone(), ElementType::U8),
        };
        // SAFETY: as the caller promises.
        let sent = unsafe { read(&sends, element)? };
        let received = match *exchange {
            Exchange::Sum { .. } => host.all_reduce(group, Reducer::Sum, &sent),
            Exchange::ScatteredSum { count, .. } => {
                host.reduce_scatter(group, Reducer::Sum, &sent, &vec![count; members])
            }
            Exchange::Gather { .. } => host.all_gather(group, &sent, &vec![sent.count(); members]),
            Exchange::Pairs { .. } => host.all_to_all(group, &sent, &lengths(&sends), &lengths(&receives)),
        }?;
        Ok(Arc::new(Mutex::new(Some(Delivery { sends, sent, receives, received }))))
    }
}

impl Pending for Mutex<Option<Delivery>> {
    fn wait(&self) -> Result<()> {
        let mut delivery = lock(self);
        let Some(Delivery { sends, sent, receives, received }) = delivery.take() else { return Ok(()) };
        // SAFETY: as whoever started the exchange has promised.
        let is_intact = unsafe { read(&sends, sent.element())? }.bytes() == sent.bytes();
        ensure!(is_intact, Internal, "the simulator: the operand of a collective was written while that was under way");
        for (&(address, _), range) in receives.iter().zip(end_to_end(&lengths(&receives))) {
            // SAFETY: as above.
            unsafe { memory().write(address, &received.bytes()[range])? };
        }
        Ok(())
    }
}
