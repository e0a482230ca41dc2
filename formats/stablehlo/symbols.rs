//! The symbolic sizes of `jax.export`.
//!
//! Types say only `?`. But `main` checks the sizes of its arguments, and the messages of those checks quote the
//! expression that the user gave for each. The checks themselves become facts, so a message is not trusted.

use irc_dialects::shape::Dim;
use irc_dialects::text::parse_dim;
use rustc_hash::FxHashMap;

use super::syntax::{Attr, Id, Region};

/// The expressions of the sizes of a function's parameters, by parameter and axis.
pub fn stated_dims(main: &Region<'_>) -> FxHashMap<(Id, usize), Dim> {
    let (mut measured, mut stated) = (FxHashMap::default(), FxHashMap::default());
    for op in &main.ops {
        match (&*op.name, &op.operands[..], &op.results[..], op.attrs.get("dimension")) {
            ("stablehlo.get_dimension_size", &[param], &[size], Some(&Attr::Int(axis))) => {
                measured.insert(size, (param, axis as usize));
            }
            ("stablehlo.convert", [size], &[converted], _) => {
                measured.extend(measured.get(size).map(|&place| (converted, place)));
            }
            ("stablehlo.custom_call", [_, quoted @ ..], _, _) => {
                let message = op.attrs.text("error_message").unwrap_or_default();
                for (expression, number) in solved_from(message).chain(compared_with(message)) {
                    let place = number.parse().ok().and_then(|number: usize| measured.get(quoted.get(number)?));
                    stated.extend(place.copied().zip(dim_of(expression)));
                }
            }
            _ => {}
        }
    }
    stated
}

/// Each `from specification 'EXPRESSION' for dimension ... (= {NUMBER})`.
fn solved_from(message: &str) -> impl Iterator<Item = (&str, &str)> {
    message.split("from specification '").skip(1).filter_map(|rest| Some((rest.split_once('\'')?.0, number_in(rest)?)))
}

/// `between dimension size ... (= {NUMBER}) and the specification 'EXPRESSION'`.
fn compared_with(message: &str) -> Option<(&str, &str)> {
    let (size, rest) = message.split_once("between dimension size")?.1.split_once("and the specification '")?;
    Some((rest.split_once('\'')?.0, number_in(size)?))
}

fn number_in(text: &str) -> Option<&str> {
    Some(text.split_once("(= {")?.1.split_once('}')?.0)
}

/// A size that a run could not solve for, such as `floordiv(b, 2)`, gets a symbol of its own and a fact instead.
fn dim_of(expression: &str) -> Option<Dim> {
    let is_polynomial = expression.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+-* ".contains(&byte));
    parse_dim(expression).ok().filter(|dim| is_polynomial && dim.is_valid() && dim.as_constant().is_none())
}
