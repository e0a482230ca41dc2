//! The translation of each of ATen's operators, one table a family.

mod activations;
mod arithmetic;
mod arrange;
mod attention;
mod convolve;
mod create;
mod functions;
mod index;
mod losses;
mod norms;
mod order;
mod pools;
mod products;
mod reduce;
mod slices;

use std::sync::LazyLock;

use irc_dialects::Result;
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::node::Node;
use crate::import::emitter::Emitter;

type Translate<T> = fn(&mut Emitter, &Node<'_>) -> Result<T>;
/// An entry names one or more operators, with spaces between. A name with no overload stands for the plain ones.
type Table<T = Value> = &'static [(&'static str, Translate<T>)];

#[derive(Clone, Copy)]
pub enum Translation {
    One(Translate<Value>),
    Several(Translate<Vec<Value>>),
}

/// The overloads that differ only in which arguments are numbers.
const PLAIN: [&str; 8] =
    ["default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor", "TensorScalar", "ScalarTensor"];

static OPERATORS: LazyLock<FxHashMap<&'static str, Translation>> = LazyLock::new(|| {
    let with_one_result = [
        activations::TABLE,
        arithmetic::TABLE,
        arrange::TABLE,
        attention::TABLE,
        convolve::TABLE,
        create::TABLE,
        functions::TABLE,
        index::TABLE,
        losses::TABLE,
        norms::TABLE,
        order::TABLE,
        pools::TABLE,
        products::TABLE,
        reduce::TABLE,
        slices::TABLE,
    ];
    let with_several = [
        activations::SEVERAL,
        attention::SEVERAL,
        convolve::SEVERAL,
        losses::SEVERAL,
        norms::SEVERAL,
        order::SEVERAL,
        pools::SEVERAL,
        reduce::SEVERAL,
        slices::SEVERAL,
    ];
    let one = with_one_result.into_iter().flatten().map(|&(names, f)| (names, Translation::One(f)));
    let several = with_several.into_iter().flatten().map(|&(names, f)| (names, Translation::Several(f)));
    let each_name = |(names, translation): (&'static str, _)| names.split(' ').map(move |name| (name, translation));
    one.chain(several).flat_map(each_name).collect()
});

/// The short name and the translation of an overload such as `add.Tensor`.
pub fn find(overload: &str) -> Option<(&'static str, Translation)> {
    let plain = || overload.rsplit_once('.').filter(|(_, suffix)| PLAIN.contains(suffix)).map(|(name, _)| name);
    let (name, translation) = OPERATORS.get_key_value(overload).or_else(|| OPERATORS.get_key_value(plain()?))?;
    Some((name.strip_prefix("prims.").unwrap_or(name).split('.').next()?, *translation))
}

/// Whether an overload has a translation, which may still refuse some arguments.
pub fn is_known(overload: &str) -> bool {
    find(overload).is_some()
}
