//! The element type in which PyTorch combines two operands. Only comparisons need it: other results have that type.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::{self, Bool, F32, I16, I64};

use super::node::{Item, Node};
use crate::import::emitter::Emitter;

/// Between two types of one category, the operand of higher priority decides.
#[derive(PartialEq, PartialOrd)]
enum Priority {
    Number,
    NoDims,
    Dims,
}

#[derive(PartialEq, PartialOrd)]
enum Category {
    Bool,
    Integer,
    Float,
}

fn category(element: ElementType) -> Category {
    match element {
        Bool => Category::Bool,
        _ if element.is_float() => Category::Float,
        _ => Category::Integer,
    }
}

fn type_and_priority(b: &Emitter, n: &Node<'_>, at: usize) -> Result<(ElementType, Priority)> {
    Ok(match n.item(at) {
        Item::Flag(_) => (Bool, Priority::Number),
        Item::Int(_) => (I64, Priority::Number),
        Item::Float(_) | Item::Number(_) => (n.default_float, Priority::Number),
        _ => {
            let ty = b.ty(n.tensor(at)?);
            (ty.element, if ty.rank() == 0 { Priority::NoDims } else { Priority::Dims })
        }
    })
}

/// The common type of the first two arguments.
pub fn common_element(b: &Emitter, n: &Node<'_>) -> Result<ElementType> {
    let ((left, left_priority), (right, right_priority)) = (type_and_priority(b, n, 0)?, type_and_priority(b, n, 1)?);
    let left_rank = (category(left), left_priority, left.bytes());
    let right_rank = (category(right), right_priority, right.bytes());
    Ok(match left_rank == right_rank {
        true if left == right => left,
        true if left.is_float() => F32,
        true => I16,
        false if left_rank > right_rank => left,
        false => right,
    })
}
