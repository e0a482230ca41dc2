//! Where the dims of a value come from, found by following factors back through the operations' descriptions.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Index, Op, Value};
use irc_dialects::{Quoted, Result};

/// A sentence for each dim of the value with this name; none if only a later pass makes the value.
pub fn describe(function: &Function, name: &str) -> Result<Vec<String>> {
    let function = &function.without_composites()?;
    let mut producers = vec![None; function.values().len()];
    let mut values: Vec<Value> = function.params().iter().map(|param| param.value).collect();
    function.walk(|op| {
        op.results.iter().for_each(|result| producers[result.index()] = Some(op));
        values.extend(&op.results);
    });
    let is_wanted = |value: &&Value| !function.value(**value).derived && &*function.value(**value).name == name;
    let Some(&value) = values.iter().find(is_wanted) else { return Ok(Vec::new()) };
    let sentences = function.ty(value).shape.iter().enumerate().map(|(dim, size)| {
        let (mut source, mut source_dim) = (value, dim);
        while let Some(op) = producers[source.index()]
            && let Some(earlier) = operand_dim(function, op, source_dim)?
        {
            (source, source_dim) = earlier;
        }
        let origin = match producers[source.index()] {
            None if source == value => "as declared".to_owned(),
            None => format!("dim {source_dim} of %{}", Quoted(&function.value(source).name)),
            Some(op) => format!("made by {}{}", op.origin(), symbol_sources(function, value, dim)),
        };
        let symbols = size.symbols();
        let facts = function.facts().about(&symbols).map(|fact| format!("; {}", fact.demand()));
        Ok(format!("dim {dim} is {size}: {origin}{}", facts.take(3).collect::<String>()))
    });
    sentences.collect()
}

/// The dim of an operand that a dim of the result simply is.
fn operand_dim(function: &Function, op: &Op, dim: usize) -> Result<Option<(Value, usize)>> {
    let Some(description) = function.describe(op)? else { return Ok(None) };
    let index = &description.result[dim];
    let mut accesses = description.operands.iter().zip(&op.operands);
    let found =
        accesses.find_map(|(access, &operand)| Some((operand, access.iter().position(|other| other == index)?)));
    Ok(found.filter(|_| *index != Index::unit()))
}

fn symbol_sources(function: &Function, value: Value, dim: usize) -> String {
    let sources = function.ty(value).shape[dim].symbols().into_iter().map(|symbol| {
        let source = function.params().iter().find_map(|param| {
            let at = function.global_type(param).shape.iter().position(|size| size.symbols().contains(&symbol))?;
            Some(format!(", with {symbol} from dim {at} of %{}", Quoted(&function.value(param.value).name)))
        });
        source.unwrap_or_else(|| format!(", with {symbol} known only at run time"))
    });
    sources.collect()
}
