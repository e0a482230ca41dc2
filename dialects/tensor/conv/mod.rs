//! Convolution of `[N, C, spatial...]` with `[O, C / groups, window...]`: a contraction over unfolded windows.

mod transposed;

use self::transposed::Transposed;
use super::UNFOLD;
use super::composite::{conformed, only, require_before_reshape};
use super::overlap_add::refolded;
use crate::ir::{Attrs, Backward, Builder, OpDef, Value};
use crate::shape::{Dim, Shape};
use crate::{Result, attrs, ensure};

pub static CONV: OpDef = OpDef::composite("conv", 2, &["strides", "low", "high", "dilations", "groups"], |b, call| {
    only(Convolution::read(b, call.operands, call.attrs, ["low", "high"])?.result(b))
})
.with_gradient(|b, back| Convolution::read(b, back.operands, back.attrs, ["low", "high"])?.gradient(b, back));

pub static CONV2D: OpDef = OpDef::composite("conv2d", 2, &["strides", "padding", "dilations", "groups"], |b, call| {
    let rank = b.rank(call.operands[0]);
    ensure!(rank == 4, Invalid, "the input must have 4 dims, not {rank}");
    only(Convolution::read(b, call.operands, call.attrs, ["padding"; 2])?.result(b))
})
.with_gradient(|b, back| Convolution::read(b, back.operands, back.attrs, ["padding"; 2])?.gradient(b, back));

/// The letters of the output's positions and of the window's.
const PLACES: &str = "pqrstuvw";
const TAPS: &str = "defhijkl";

struct Convolution {
    x: Value,
    weight: Value,
    input: Shape,
    kernel: Shape,
    groups: Dim,
    /// The attributes of the `unfold` that takes the windows.
    unfolding: Attrs,
}

/// The operands of the contractions, by their letters.
#[derive(Clone, Copy)]
enum Term {
    Input,
    InputWindows,
    Weight,
    Output,
    OutputWindows,
}

/// The dim of a term that falls into groups.
struct Channels {
    axis: usize,
    count: Dim,
    in_a_group: Dim,
}

impl Convolution {
    /// `low` and `high` are the attributes that state the padding.
    fn read(b: &mut Builder, operands: &[Value], attrs: &Attrs, [low, high]: [&str; 2]) -> Result<Self> {
        let (x, weight) = (operands[0], operands[1]);
        let (mut input, kernel, groups) = (b.shape(x), b.shape(weight), attrs.dim("groups", Some(Dim::ONE))?);
        let (rank, most) = (input.len(), PLACES.len() + 2);
        ensure!((3..=most).contains(&rank), Invalid, "the input must have 3 to {most} dims");
        ensure!(kernel.len() == rank, Invalid, "the weight must have {rank} dims, not {}", kernel.len());
        ensure!(groups.as_constant().is_none_or(|groups| groups >= 1), Invalid, "`groups` must be 1 or more");
        input[1] = groups * kernel[1];
        let x = conformed(b, x, &input, "for this weight, the input")?;
        let mut unfolding = attrs![axes = Vec::from_iter(2..rank), sizes = &kernel[2..]];
        for (key, written, default) in
            [("strides", "strides", 1), ("dilations", "dilations", 1), ("low", low, 0), ("high", high, 0)]
        {
            unfolding = unfolding.with(key, &attrs.dims_of_length(written, rank - 2, Some(default))?[..]);
        }
        Ok(Self { x, weight, input, kernel, groups, unfolding })
    }

    fn result(&self, b: &mut Builder) -> Result<Value> {
        let (windows, outputs, groups) = (self.windows(b)?, self.kernel[0], self.groups);
        if groups != Dim::ONE {
            let even = outputs.modulo(groups).as_constant().is_none_or(|rest| rest == 0);
            ensure!(even, Invalid, "{outputs} output channels do not make {groups} groups");
            require_before_reshape(b, self.weight, 0, outputs.floor_div(groups) * groups)?;
        }
        self.contract(b, [(Term::InputWindows, windows), (Term::Weight, self.weight)], Term::Output)
    }

    fn windows(&self, b: &mut Builder) -> Result<Value> {
        b.emit_one(&UNFOLD, &[self.x], self.unfolding.clone())
    }

    fn gradient(&self, b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
        let output = (Term::Output, back.cotangent);
        let gradient = if back.position == 1 {
            let windows = self.windows(b)?;
            self.contract(b, [output, (Term::InputWindows, windows)], Term::Weight)?
        } else if let Some(transposed) = Transposed::if_better(self, &b.shape(back.cotangent))? {
            transposed.apply(b, back.cotangent)?
        } else {
            let windows = self.contract(b, [output, (Term::Weight, self.weight)], Term::InputWindows)?;
            refolded(b, windows, &self.input, &self.unfolding)?
        };
        b.reshape(gradient, &b.shape(back.operands[back.position])).map(Some)
    }

    /// The product of two terms, taken within each group of channels.
    fn contract(&self, b: &mut Builder, operands: [(Term, Value); 2], result: Term) -> Result<Value> {
        let [first, second] = operands.map(|(term, _)| self.letters(term));
        let equation = format!("{first},{second}->{}", self.letters(result));
        if self.groups == Dim::ONE {
            return b.einsum(&equation, &operands.map(|(_, value)| value));
        }
        let mut grouped = Vec::new();
        for (term, value) in operands {
            let (Channels { axis, in_a_group, .. }, mut shape) = (self.channels(term), b.shape(value));
            shape[axis] = in_a_group;
            shape.insert(axis, self.groups);
            grouped.push(b.reshape(value, &shape)?);
        }
        let product = b.einsum(&equation, &grouped)?;
        let (Channels { axis, count, .. }, mut shape) = (self.channels(result), b.shape(product));
        shape.remove(axis);
        shape[axis] = count;
        b.reshape(product, &shape)
    }

    fn letters(&self, term: Term) -> String {
        let spatial = self.input.len() - 2;
        let (places, taps, group) =
            (&PLACES[..spatial], &TAPS[..spatial], if self.groups == Dim::ONE { "" } else { "g" });
        match term {
            Term::Input => format!("n{group}c{places}"),
            Term::InputWindows => format!("n{group}c{places}{taps}"),
            Term::Weight => format!("{group}oc{taps}"),
            Term::Output => format!("n{group}o{places}"),
            Term::OutputWindows => format!("n{group}o{places}{taps}"),
        }
    }

    fn channels(&self, term: Term) -> Channels {
        let outputs =
            |axis| Channels { axis, count: self.kernel[0], in_a_group: self.kernel[0].floor_div(self.groups) };
        match term {
            Term::Input | Term::InputWindows => Channels { axis: 1, count: self.input[1], in_a_group: self.kernel[1] },
            Term::Weight => outputs(0),
            Term::Output | Term::OutputWindows => outputs(1),
        }
    }
}
