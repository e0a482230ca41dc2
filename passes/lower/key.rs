//! What decides the code of a group, so that equal layers are lowered once.

use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, ElementType, Function, Op, OpDef, Scalar, Value};
use irc_dialects::shape::Shape;
use rustc_hash::FxHashMap;

/// Equal for two groups that differ only in names and in how fusion arrived at them.
#[derive(PartialEq, Eq, Hash)]
pub struct GroupKey<'a>(Vec<Token<'a>>);

#[derive(PartialEq, Eq, Hash)]
enum Token<'a> {
    Operation(&'static OpDef, &'a Attrs),
    Input {
        is_constant: bool,
    },
    /// A value's first mention.
    New(ElementType, &'a Shape, Option<Scalar>),
    /// A value by the order of first mentions.
    Known(usize),
    End,
}

impl<'a> GroupKey<'a> {
    pub fn of(function: &'a Function, group: &'a Op, is_constant: impl Fn(Value) -> bool) -> GroupKey<'a> {
        let mut tokens: Vec<Token> =
            group.operands.iter().map(|&operand| Token::Input { is_constant: is_constant(operand) }).collect();
        let mut numbers = FxHashMap::default();
        let mut mention = |tokens: &mut Vec<Token<'a>>, values: &[Value]| {
            for &value in values {
                let (data, next) = (function.value(value), numbers.len());
                tokens.push(match *numbers.entry(value).or_insert(next) {
                    number if number == next => Token::New(data.ty.element, &data.ty.shape, data.literal),
                    number => Token::Known(number),
                });
            }
            tokens.push(Token::End);
        };
        mention(&mut tokens, &group.operands);
        let (params, ops, results) = match group.regions().first() {
            Some(body) => (&body.params[..], &body.ops[..], &body.results),
            None => (&[][..], std::slice::from_ref(group), &group.results),
        };
        mention(&mut tokens, params);
        for op in ops {
            tokens.push(Token::Operation(op.def, &op.attrs));
            mention(&mut tokens, &op.operands);
            mention(&mut tokens, &op.results);
        }
        mention(&mut tokens, results);
        GroupKey(tokens)
    }
}
