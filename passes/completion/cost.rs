//! What plans are compared by: bytes moved, then the number of collectives, then memory a rank.

use irc_dialects::dist::{Collective, Transfer, nominal};
use irc_dialects::ir::Type;

/// The three measures in one number, each in bits above those of the next.
pub type Cost = i128;

const ONE_COLLECTIVE: Cost = 1 << 48;
const ONE_BYTE_MOVED: Cost = 1 << 64;

pub fn of_traffic(bytes: i64) -> Cost {
    Cost::from(bytes.min(1 << 44)) * ONE_BYTE_MOVED + ONE_COLLECTIVE
}

pub fn of_collective(kind: Collective, transfer: &Transfer) -> Cost {
    if kind == Collective::LocalSlice { 0 } else { of_traffic(kind.nominal_bytes(transfer)) }
}

/// The cost of holding a block. Its last three bits are left for preferences between equal plans.
pub fn of_memory(ty: &Type) -> Cost {
    Cost::from(nominal(ty.block_bytes()).min(1 << 40)) << 3
}

pub fn bytes_moved(cost: Cost) -> Cost {
    cost / ONE_BYTE_MOVED
}

pub fn communicates(cost: Cost) -> bool {
    cost >= ONE_COLLECTIVE
}
