//! Where the time of a run goes.

use std::time::Duration;

use indexmap::IndexMap;
use irc_dialects::interp::Tensor;
use irc_dialects::shape::{Bindings, Dim};
use irc_passes::lower::program::{Action, Program, Step};

use crate::engine::KernelProfile;

/// Sums up the steps that call the same kernels, as those of equal layers do.
#[derive(Default)]
pub struct Recorder(IndexMap<String, KernelProfile>);

impl Recorder {
    pub fn record(
        &mut self,
        program: &Program,
        step: &Step,
        time: Duration,
        registers: &[Option<Tensor>],
        bindings: &Bindings,
    ) {
        let (name, sources, flops) = match &step.action {
            Action::Launch(launch) => {
                let numbers: Vec<String> = launch.calls.iter().map(|call| call.kernel.to_string()).collect();
                (format!("kernel{}", numbers.join("+")), &launch.sources[..], launch.flops)
            }
            Action::Host(number, regions) if regions.is_empty() => {
                (program.hosts[*number].name.to_owned(), &[][..], Dim::ZERO)
            }
            _ => return,
        };
        let entry = self.0.entry(name).or_insert_with_key(|name| KernelProfile {
            name: name.clone(),
            value: step.origin.value.to_string(),
            operations: sources.to_vec(),
            ..KernelProfile::default()
        });
        let touched = step.reads.iter().chain(&step.defines).filter_map(|&register| registers[register].as_ref());
        entry.launches += 1;
        entry.time += time;
        entry.flops += bindings.size(flops).unwrap_or(0) as u64;
        entry.bytes += touched.map(|tensor| tensor.bytes().len() as u64).sum::<u64>();
    }

    /// The dearest first.
    pub fn finish(self) -> Vec<KernelProfile> {
        let mut kernels: Vec<KernelProfile> = self.0.into_values().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.time));
        kernels
    }
}
