//! Moving data between the lanes of vectors.

use irc_dialects::ir::ElementType;

use super::builder::Placement;
use super::{KernelBuilder, Opcode, Operand, Ty, Val};

impl KernelBuilder {
    /// Repeats a scalar. A value that has so many lanes already is left as it is.
    pub fn splat(&self, value: Val, lanes: usize) -> Val {
        if value.lanes() == lanes {
            return value;
        }
        assert_eq!(value.lanes(), 1, "vectors differ in length");
        let ty = Ty::new(value.element(), lanes);
        match self.constant_bits(value) {
            Some(bits) => self.constant(bits, ty),
            None => self.pure(Opcode::Splat, &[value], ty),
        }
    }

    /// The scalar that a vector is known to repeat.
    pub(super) fn splatted(&self, vector: Val) -> Option<Val> {
        if vector.lanes() == 1 {
            return None;
        }
        let definition = self.definition(vector);
        match definition.code {
            Opcode::Splat => Some(definition.operands[0]),
            Opcode::Constant(bits) => Some(self.constant(bits, Ty::new(vector.element(), 1))),
            _ => None,
        }
    }

    /// 0, 1, 2 and so on, in an integer type.
    pub fn iota(&self, element: ElementType, lanes: usize) -> Val {
        match lanes {
            1 => self.integer(0, element),
            _ => self.emit(Opcode::Iota, &[], Ty::new(element, lanes), Placement::Entry),
        }
    }

    /// A mask of the first `count` lanes. The count may be negative, or more than there are lanes.
    pub fn first_lanes(&self, count: impl Operand, lanes: usize) -> Val {
        let count = self.max(self.min(count.value(self, ElementType::I64), lanes), 0);
        self.less(self.iota(ElementType::I32, lanes), self.cast(count, ElementType::I32))
    }

    pub fn extract(&self, vector: Val, lane: usize) -> Val {
        if vector.lanes() == 1 {
            return vector;
        }
        self.splatted(vector)
            .unwrap_or_else(|| self.pure(Opcode::Extract(lane), &[vector], Ty::new(vector.element(), 1)))
    }

    /// A vector of these scalars.
    pub fn vector(&self, scalars: &[Val]) -> Val {
        let insert = |vector: Val, (lane, &scalar)| self.pure(Opcode::Insert(lane), &[scalar, vector], vector.ty);
        scalars.iter().enumerate().skip(1).fold(self.splat(scalars[0], scalars.len()), insert)
    }

    /// Picks lanes out of two vectors of one type, whose lanes are numbered on from the first to the second.
    pub fn shuffle(&self, a: Val, b: Val, picks: impl IntoIterator<Item = usize>) -> Val {
        assert_eq!(a.ty, b.ty);
        let picks: Box<[u8]> = picks.into_iter().map(|lane| lane as u8).collect();
        match *picks {
            [lane] => self.extract([a, b][usize::from(lane) / a.lanes()], usize::from(lane) % a.lanes()),
            _ => {
                let ty = Ty::new(a.element(), picks.len());
                self.pure(Opcode::Shuffle(picks), &[a, b], ty)
            }
        }
    }

    /// Applies a function of so many lanes to each piece of a vector that has a power of two of them.
    pub fn by_pieces(&self, vector: Val, lanes: usize, apply: impl Fn(Val) -> Val + Copy) -> Val {
        let (all, half) = (vector.lanes(), vector.lanes() / 2);
        if all == lanes {
            return apply(vector);
        }
        let [low, high] =
            [0..half, half..all].map(|picks| self.by_pieces(self.shuffle(vector, vector, picks), lanes, apply));
        self.shuffle(low, high, 0..all)
    }

    /// Combines all lanes into a scalar, half against half. Their number must be a power of two.
    pub fn reduce_lanes(&self, mut vector: Val, mut combine: impl FnMut(Val, Val) -> Val) -> Val {
        assert!(vector.lanes().is_power_of_two());
        while vector.lanes() > 1 {
            let half = vector.lanes() / 2;
            let combined = combine(self.shuffle(vector, vector, 0..half), self.shuffle(vector, vector, half..2 * half));
            vector = self.splat(combined, half);
        }
        vector
    }

    /// Whether any lane of a mask is set.
    pub fn any(&self, mask: Val) -> Val {
        let (element, lanes) = match mask.lanes() {
            _ if self.as_integer(mask).is_some() => return self.extract(mask, 0),
            1 => return mask,
            _ if self.capabilities.is_gpu => return self.reduce_lanes(mask, |a, b| self.or(a, b)),
            ..=8 => (ElementType::I8, 8),
            9..=16 => (ElementType::I16, 16),
            17..=32 => (ElementType::I32, 32),
            _ => (ElementType::I64, 64),
        };
        let whole = self.shuffle(mask, mask, (0..lanes).map(|lane| lane % mask.lanes()));
        self.not_equal(self.pure(Opcode::Bitcast, &[whole], Ty::new(element, 1)), 0)
    }

    /// Transposes a square, given as rows. Its side must be a power of two.
    pub fn transpose(&self, rows: &[Val]) -> Vec<Val> {
        let side = rows.len();
        assert!(side.is_power_of_two());
        let mut rows: Vec<Val> = rows.iter().map(|&row| self.splat(row, side)).collect();
        // Each round swaps one bit of the row number with that bit of the lane number.
        for bit in (0..side.ilog2()).map(|shift| 1 << shift) {
            for low in (0..side).filter(|row| row & bit == 0) {
                let (a, b) = (rows[low], rows[low + bit]);
                let picks = |from: usize| (0..side).map(move |lane| (lane & !bit) + from + (lane & bit) / bit * side);
                rows[low] = self.shuffle(a, b, picks(0));
                rows[low + bit] = self.shuffle(a, b, picks(bit));
            }
        }
        rows
    }
}
