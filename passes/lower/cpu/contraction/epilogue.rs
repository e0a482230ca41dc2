//! What follows the sums of one product in its kernel.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use crate::fusion::{Group, Node};
use crate::lower::Target;
use crate::lower::cpu::cache_hints::CacheHints;
use crate::lower::kernel::elements::Lanes;
use crate::lower::kernel::{KernelBuilder, Val};

pub struct Epilogue<'a> {
    pub group: &'a Group<'a>,
    pub product: &'a Node,
    pub target: Target,
}

impl Epilogue<'_> {
    /// Stores whatever hangs on a vector of the product's sums, where its factors stand at `at`.
    pub fn store(&self, k: &KernelBuilder, at: &[Dim], sums: Val, lanes: Lanes) -> Result<()> {
        let Self { group, product, target } = *self;
        let mut evaluator = CacheHints::plain(target).evaluator(k, group);
        evaluator.provide(product.result, k.cast(sums, product.description.ty.element));
        evaluator.store_results(product.result, &product.result_index(at), lanes)
    }
}
