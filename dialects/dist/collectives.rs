//! The collectives. Each states the global type and layout that it starts `from` and leads `to`.

use super::transfer::one_or_list;
use super::{Transfer, exchange};
use crate::ir::{Attrs, Evaluate, Infer, OpDef, OpView, Type};
use crate::{Result, attrs, ensure};

/// A kind of collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// Takes several operands when it is a bucket.
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    /// Any exchange of pieces between pairs of ranks.
    Permute,
    LocalSlice,
}

const fn collective(name: &'static str, infer: Infer, evaluate: Evaluate) -> OpDef {
    OpDef::opaque(name, 1, &["from", "to"], infer, evaluate)
}

pub(super) static ALL_REDUCE: OpDef =
    collective("dist.all_reduce", |op| infer(Collective::AllReduce, op), exchange::all_reduce).variadic();
pub(super) static ALL_GATHER: OpDef =
    collective("dist.all_gather", |op| infer(Collective::AllGather, op), exchange::redistribute);
pub(super) static REDUCE_SCATTER: OpDef =
    collective("dist.reduce_scatter", |op| infer(Collective::ReduceScatter, op), exchange::reduce_scatter);
pub(super) static ALL_TO_ALL: OpDef =
    collective("dist.all_to_all", |op| infer(Collective::AllToAll, op), exchange::redistribute);
pub(super) static LOCAL_SLICE: OpDef =
    collective("dist.local_slice", |op| infer(Collective::LocalSlice, op), exchange::permute);
pub(super) static PERMUTE: OpDef = OpDef {
    attrs: &["from", "to", "shifts", "halos", "adds", "value"],
    ..collective("dist.permute", |op| infer(Collective::Permute, op), exchange::permute).variadic()
};

impl Collective {
    const ALL: [Self; 6] =
        [Self::AllReduce, Self::AllGather, Self::ReduceScatter, Self::AllToAll, Self::Permute, Self::LocalSlice];

    pub fn def(self) -> &'static OpDef {
        match self {
            Self::AllReduce => &ALL_REDUCE,
            Self::AllGather => &ALL_GATHER,
            Self::ReduceScatter => &REDUCE_SCATTER,
            Self::AllToAll => &ALL_TO_ALL,
            Self::Permute => &PERMUTE,
            Self::LocalSlice => &LOCAL_SLICE,
        }
    }

    /// The kind of an operation that is a collective.
    pub fn of(def: &OpDef) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.def() == def)
    }

    /// The name without the dialect.
    pub fn name(self) -> &'static str {
        self.def().name.trim_start_matches("dist.")
    }

    /// The attributes of one all-reduce that does the work of several.
    pub fn bucket_attrs(transfers: &[Transfer]) -> Attrs {
        let from = transfers.iter().map(|transfer| transfer.sources[0].ty.clone()).collect();
        attrs![from = one_or_list(from), to = one_or_list(transfers.iter().map(|each| each.to.clone()).collect())]
    }
}

fn infer(kind: Collective, op: &OpView<'_>) -> Result<Vec<Type>> {
    let transfers = Transfer::read(op.attrs)?;
    let sources: Vec<&Type> = transfers.iter().flat_map(|each| &each.sources).map(|source| &source.ty).collect();
    ensure!(sources.len() == op.operands.len(), Invalid, "`from` must give one type for each operand");
    for (from, operand) in sources.into_iter().zip(op.operands) {
        from.layout().validate(from, op.facts)?;
        let fits = from.element == operand.element && from.rank() == operand.rank();
        ensure!(fits, Invalid, "{operand} is not a block of {from}");
    }
    let reduces = matches!(kind, Collective::AllReduce | Collective::ReduceScatter);
    for transfer in &transfers {
        let (from, to, first) = (&transfer.sources[0].ty, &transfer.to, &transfers[0]);
        to.layout().validate(to, op.facts)?;
        // A dim that is written as factors reads back as their product, which only a fact may equate with it.
        let keeps_shape =
            from.rank() == to.rank() && from.shape.iter().zip(&to.shape).all(|(&a, &b)| op.facts.equal(a, b));
        let mut fits = transfer.reduced_axes().is_empty() != reduces && (kind == Collective::Permute || keeps_shape);
        fits &= match kind {
            Collective::AllReduce => from.layout().dims == to.layout().dims && transfer.sources.len() == 1,
            Collective::LocalSlice => transfer.axes().is_empty(),
            _ => true,
        };
        fits &= transfer.reductions().array_windows().all(|[(reducer, _), (next, _)]| reducer == next);
        fits &= transfers.len() == 1 || (kind == Collective::AllReduce && first.shares_bucket_with(transfer));
        ensure!(fits, Invalid, "`{}` cannot make {to} of {from}", kind.def().name);
    }
    Ok(transfers.iter().map(|transfer| transfer.local_result(op.facts)).collect())
}

impl Transfer {
    /// Whether two all-reduces can go out as one.
    pub fn shares_bucket_with(&self, other: &Self) -> bool {
        let key = |transfer: &Self| (transfer.mesh(), transfer.to.element, transfer.reductions());
        key(self) == key(other)
    }
}
