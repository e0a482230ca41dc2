//! Sends small all-reduces over the same axes as one.
//!
//! An all-reduce waits, and so does all that reads it, until another collective needs its result.

use std::collections::BTreeMap;

use irc_dialects::Result;
use irc_dialects::dist::{Collective, Transfer, nominal};
use irc_dialects::internal::*;
use irc_dialects::ir::{Op, Value};
use rustc_hash::FxHashMap;

/// The largest block that waits for others.
const SMALL_BYTES: i64 = 1 << 20;
/// The size at which a bucket takes no more.
const BUCKET_BYTES: i64 = 32 << 20;
const MOST_MEMBERS: usize = 256;

struct Bucket {
    op: Op,
    transfers: Vec<Transfer>,
    bytes: i64,
    /// Whether an operation waits for it.
    is_awaited: bool,
}

#[derive(Default)]
struct Bucketing {
    done: Vec<Op>,
    /// By their first results.
    buckets: BTreeMap<Value, Bucket>,
    waiting: Vec<Op>,
    /// The results of the buckets and of the operations that wait, each with the first result of its own.
    pending: FxHashMap<Value, Value>,
}

pub fn join_small_all_reduces(ops: &mut Vec<Op>) -> Result<()> {
    let mut bucketing = Bucketing { done: Vec::with_capacity(ops.len()), ..Bucketing::default() };
    for mut op in std::mem::take(ops) {
        op.regions_mut().iter_mut().try_for_each(|region| join_small_all_reduces(&mut region.ops))?;
        bucketing.add(op)?;
    }
    bucketing.buckets.values_mut().for_each(|bucket| bucket.is_awaited = true);
    bucketing.flush();
    *ops = bucketing.done;
    Ok(())
}

impl Bucketing {
    fn add(&mut self, op: Op) -> Result<()> {
        // What binds a symbol is read through types as well, so it must keep its place among the others.
        let mut waits = !op.defined_symbols().is_empty();
        op.for_each_use(|value| {
            if let Some(first) = self.pending.get(&value) {
                waits = true;
                self.buckets.entry(*first).and_modify(|bucket| bucket.is_awaited = true);
            }
        });
        let kind = Collective::of(op.def).filter(|kind| *kind != Collective::LocalSlice);
        if waits && kind.is_none() && op.regions().is_empty() && op.defined_symbols().is_empty() {
            self.pending.extend(op.results.iter().map(|&result| (result, op.result())));
            self.waiting.push(op);
            return Ok(());
        }
        if waits {
            self.flush();
        }
        if kind == Some(Collective::AllReduce) {
            let transfer = Transfer::read(&op.attrs)?.remove(0);
            let bytes = nominal(transfer.to.block_bytes());
            if bytes <= SMALL_BYTES {
                self.hold(op, transfer, bytes);
                return Ok(());
            }
        }
        self.done.push(op);
        Ok(())
    }

    fn hold(&mut self, op: Op, transfer: Transfer, bytes: i64) {
        let takes = |bucket: &&mut Bucket| {
            let has_room = bucket.bytes + bytes <= BUCKET_BYTES && bucket.transfers.len() < MOST_MEMBERS;
            has_room && bucket.transfers[0].shares_bucket_with(&transfer)
        };
        let Some(bucket) = self.buckets.values_mut().rfind(takes) else {
            self.pending.insert(op.result(), op.result());
            self.buckets.insert(op.result(), Bucket { op, transfers: vec![transfer], bytes, is_awaited: false });
            return;
        };
        self.pending.insert(op.result(), bucket.op.result());
        bucket.op.operands.extend(op.operands);
        bucket.op.results.extend(op.results);
        bucket.transfers.push(transfer);
        bucket.bytes += bytes;
    }

    /// Sends the buckets that are awaited, and lets what waited go on.
    fn flush(&mut self) {
        let sent = self.buckets.extract_if(.., |_, bucket| bucket.is_awaited);
        let sent = sent.map(|(_, mut bucket)| {
            bucket.op.attrs = Collective::bucket_attrs(&bucket.transfers);
            bucket.op
        });
        for op in sent.chain(self.waiting.drain(..)) {
            op.results.iter().for_each(|result| _ = self.pending.remove(result));
            self.done.push(op);
        }
    }
}
