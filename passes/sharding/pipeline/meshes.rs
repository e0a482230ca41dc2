//! Places the operations of a program whose meshes lie on chosen ranks.

use irc_dialects::dist::{Collective, Mesh, Phase, SEND, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Type, Value};
use irc_dialects::{Result, ensure};
use rustc_hash::FxHashMap;

use super::Site;
use super::flow::{self, Flow};
use super::writer::{self, Placement, Places};
use crate::sharding::route::layout;

/// The program in tasks, from one that is partitioned as if each rank were in every mesh.
pub fn on_their_ranks(mut function: Function) -> Result<Function> {
    // One mesh stands for all that have the same ranks.
    let mut places: Vec<Mesh> = Vec::new();
    for &mesh in function.meshes() {
        if places.iter().all(|known| !known.lies_with(mesh)) {
            places.push(mesh);
        }
    }
    let place_of = |ty: &Type| places.iter().position(|place| place.lies_with(layout(ty).mesh)).expect("it is listed");
    for op in &mut function.ops {
        if transfer_of(op)?.is_some_and(|transfer| transfer.changes_ranks()) {
            op.def = &SEND;
        }
    }
    let sizes = flow::add_size_values(&mut function);
    let mut flow = Flow::new(&function, &sizes);
    let params = function.params().iter().map(|param| (param.value, place_of(function.global_type(param))));
    let params: FxHashMap<Value, usize> = params.collect();
    // Each operation runs where its operands lie, and one that has none wherever it is needed.
    let (mut lies_at, mut runs_at) = (params.clone(), Vec::new());
    for (op, uses) in function.ops.iter().zip(&flow.uses) {
        let (transfer, inside) = (transfer_of(op)?, transfers_inside(op)?);
        let of_transfers = transfer.iter().chain(&inside).map(|transfer| place_of(&transfer.sources[0].ty));
        let all: Vec<usize> = of_transfers.chain(uses.iter().filter_map(|value| lies_at.get(value).copied())).collect();
        let stays = all.iter().all(|&place| place == all[0]) && !inside.iter().any(Transfer::changes_ranks);
        ensure!(stays, Unsupported, "{}: a branch or a loop must stay on the ranks of one mesh", op.origin());
        let result = transfer.map(|transfer| place_of(&transfer.to)).or(all.first().copied());
        lies_at.extend(op.results.iter().filter_map(|&value| Some((value, result?))));
        runs_at.push(all.first().copied());
    }
    flow.mark_copied(runs_at.iter().map(Option::is_none).collect());
    let outputs: Vec<usize> = function.outputs().iter().map(|output| place_of(function.output_type(output))).collect();
    for (output, &place) in function.outputs().iter().zip(&outputs) {
        flow.producer(output.value).into_iter().for_each(|op| _ = runs_at[op].get_or_insert(place));
    }
    let site =
        |op: usize| (!flow.is_copied[op]).then(|| Site { phase: Phase::Before, stage: runs_at[op].unwrap_or(0) });
    let (sites, is_total) = ((0..flow.len()).map(site).collect(), vec![false; flow.len()]);
    let params = params.into_iter().map(|(param, place)| (param, vec![place])).collect();
    writer::write(&flow, &Placement { places: Places::Meshes(&places), sites, is_total, params, outputs })
}

fn transfer_of(op: &Op) -> Result<Option<Transfer>> {
    let moves = op.def == &SEND || Collective::of(op.def).is_some();
    moves.then(|| Ok(Transfer::read(&op.attrs)?.remove(0))).transpose()
}

fn transfers_inside(op: &Op) -> Result<Vec<Transfer>> {
    let mut inside = Vec::new();
    op.regions().iter().for_each(|region| region.walk(|inner| inside.extend(transfer_of(inner).transpose())));
    inside.into_iter().collect()
}
