//! NCCL's collectives, done by the ranks' own communicator.

use irc_dialects::Result;
use irc_dialects::dist::{Communicator, RankGroup, end_to_end};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};

use super::memory;
use crate::cuda::driver::{Exchange, Link, Memory, Span};

pub struct ThroughHost;

fn lengths(spans: &[Span]) -> Vec<usize> {
    spans.iter().map(|&(_, bytes)| bytes).collect()
}

impl Link for ThroughHost {
    unsafe fn exchange(&mut self, exchange: &Exchange, host: &dyn Communicator, group: &RankGroup) -> Result<()> {
        let (memory, members) = (memory(), group.size());
        let read = |spans: &[Span], element: ElementType| {
            let mut bytes = vec![0; lengths(spans).iter().sum()];
            for (&(address, _), range) in spans.iter().zip(end_to_end(&lengths(spans))) {
                // SAFETY: as the caller promises.
                unsafe { memory.read(address, &mut bytes[range])? };
            }
            Tensor::from_bytes(element, &[bytes.len() / element.bytes()], bytes)
        };
        // SAFETY: as the caller promises.
        let write = |address, bytes: &[u8]| unsafe { memory.write(address, bytes) };
        match *exchange {
            Exchange::Sum { from, to, element, count } => {
                let term = read(&[(from, count * element.bytes())], element)?;
                write(to, host.all_reduce(group, Reducer::Sum, &term)?.bytes())
            }
            Exchange::ScatteredSum { from, to, element, count } => {
                let term = read(&[(from, members * count * element.bytes())], element)?;
                write(to, host.reduce_scatter(group, Reducer::Sum, &term, &vec![count; members])?.bytes())
            }
            Exchange::Gather { from, to } => {
                write(to, host.all_gather(group, &read(&[from], ElementType::U8)?, &vec![from.1; members])?.bytes())
            }
            Exchange::Pairs { ref sends, ref receives } => {
                let received = lengths(receives);
                let all = host.all_to_all(group, &read(sends, ElementType::U8)?, &lengths(sends), &received)?;
                receives
                    .iter()
                    .zip(end_to_end(&received))
                    .try_for_each(|(&(to, _), range)| write(to, &all.bytes()[range]))
            }
        }
    }
}
