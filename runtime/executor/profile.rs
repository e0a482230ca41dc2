//! Where the time of a run goes.

use std::time::Duration;

use indexmap::IndexMap;
use irc_dialects::shape::{Bindings, Dim};
use irc_passes::lower::program::{Action, LoweredProgram, Step};

use crate::engine::{KernelProfile, Traffic};

/// Sums up the steps that call the same kernels, as those of equal layers do.
#[derive(Default)]
pub struct Recorder(IndexMap<String, KernelProfile>);

impl Recorder {
    pub fn record(
        &mut self,
        program: &LoweredProgram,
        step: &Step,
        time: Duration,
        bytes: usize,
        traffic: Traffic,
        bindings: &Bindings,
    ) {
        let (name, sources, flops) = match &step.action {
            Action::Launch(launch) => {
                let numbers: Vec<String> = launch.calls.iter().map(|call| call.kernel.index().to_string()).collect();
                (format!("kernel{}", numbers.join("+")), &launch.sources[..], launch.flops)
            }
            Action::Append => ("append".to_owned(), &[][..], Dim::ZERO),
            Action::Host(host) => (program.host(*host).name.to_owned(), &[][..], Dim::ZERO),
            _ => return,
        };
        let entry = self.0.entry(name).or_insert_with_key(|name| KernelProfile {
            name: name.clone(),
            value: step.origin.value.to_string(),
            operations: sources.to_vec(),
            ..KernelProfile::default()
        });
        entry.launches += 1;
        entry.time += time;
        entry.flops += bindings.size(flops).unwrap_or(0) as u64;
        entry.bytes += bytes as u64;
        entry.moved_bytes += traffic.moved_bytes;
        entry.accesses += traffic.accesses;
        entry.coalesced_accesses += traffic.coalesced_accesses;
    }

    /// The dearest first.
    pub fn finish(self) -> Vec<KernelProfile> {
        let mut kernels: Vec<KernelProfile> = self.0.into_values().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.time));
        kernels
    }
}
