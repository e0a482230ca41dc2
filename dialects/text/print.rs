//! Prints a function: one parameter or operation a line, with every type.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::value_names;
use crate::Quoted;
use crate::dist::TASK;
use crate::ir::{Attr, Block, Choice, ElementType, Function, Op, Scalar, Value, Weight};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer { function: self, names: &value_names(self) }.function(f)
    }
}

/// An operation without its regions, given the function's [`value_names`].
pub fn display_op<'a>(function: &'a Function, names: &'a [Arc<str>], op: &'a Op) -> impl Display + 'a {
    fmt::from_fn(move |f| Printer { function, names }.op_head(f, op))
}

#[derive(Clone, Copy)]
struct Printer<'a> {
    function: &'a Function,
    names: &'a [Arc<str>],
}

fn commas<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    for (position, item) in items.into_iter().enumerate() {
        f.write_str(if position == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    Ok(())
}

impl Printer<'_> {
    fn value(self, f: &mut Formatter<'_>, value: Value) -> fmt::Result {
        write!(f, "%{}", Quoted(&self.names[value.index()]))
    }

    fn typed_value(self, f: &mut Formatter<'_>, value: Value) -> fmt::Result {
        self.value(f, value)?;
        write!(f, ": {}", self.function.ty(value))
    }

    fn function(self, f: &mut Formatter<'_>) -> fmt::Result {
        let Function { name, meshes, params, facts, ops, outputs, unkept, pipeline, .. } = self.function;
        meshes.iter().try_for_each(|mesh| writeln!(f, "{mesh}"))?;
        f.write_str(if meshes.is_empty() { "" } else { "\n" })?;
        super::sizes::write_named_sizes(f, self.function)?;
        write!(f, "func {}({}", Quoted(name), if params.is_empty() { "" } else { "\n" })?;
        for param in params {
            f.write_str("  ")?;
            self.typed_value(f, param.value)?;
            param.global.iter().try_for_each(|global| write!(f, " of {global}"))?;
            param.weight.iter().try_for_each(|weight| write_weight(f, weight))?;
            f.write_str(",\n")?;
        }
        f.write_str(") {\n")?;
        for fact in facts.constraints() {
            write!(f, "  assume {fact}")?;
            fact.origin.iter().try_for_each(|origin| write!(f, " from {}", Attr::Text(origin.clone())))?;
            f.write_str("\n")?;
        }
        for (keyword, names) in [("recompute", &unkept.recompute), ("regather", &unkept.regather)] {
            names.iter().try_for_each(|name| writeln!(f, "  {keyword} %{}", Quoted(name)))?;
        }
        pipeline.iter().try_for_each(|pipeline| writeln!(f, "  {pipeline}"))?;
        params.iter().try_for_each(|param| self.share(f, param.value, 2))?;
        ops.iter().try_for_each(|op| self.op(f, op, 2))?;
        f.write_str("  return ")?;
        commas(f, outputs, |f, output| {
            self.value(f, output.value)?;
            if output.name != self.names[output.value.index()] {
                write!(f, " as {}", Quoted(&output.name))?;
            }
            output.global.iter().try_for_each(|global| write!(f, " of {global}"))
        })?;
        f.write_str("\n}\n")
    }

    fn op(self, f: &mut Formatter<'_>, op: &Op, indent: usize) -> fmt::Result {
        write!(f, "{}{:indent$}", if op.def == &TASK { "\n" } else { "" }, "")?;
        self.op_head(f, op)?;
        op.regions.iter().try_for_each(|region| self.region(f, region, indent))?;
        f.write_str("\n")?;
        for choice in op.results.first().map_or(&[][..], |&first| self.choices(first)) {
            match choice {
                Choice::Split(member, split) if member.position == 0 && member.operation.as_str() == op.def.name => {
                    writeln!(f, "{:indent$}  split {split}", "")?;
                }
                Choice::Split(member, split) => writeln!(f, "{:indent$}  split {member} {split}", "")?,
                Choice::ShareMember(member, ty) => writeln!(f, "{:indent$}  share {member} as {ty}", "")?,
                Choice::Share(_) => {}
            }
        }
        op.results.iter().try_for_each(|&result| self.share(f, result, indent))
    }

    /// Choices mean nothing once the meshes are taken away.
    fn choices(&self, value: Value) -> &[Choice] {
        if self.function.meshes.is_empty() { &[] } else { self.function.choices.of(value) }
    }

    fn share(self, f: &mut Formatter<'_>, value: Value, indent: usize) -> fmt::Result {
        for choice in self.choices(value) {
            if let Choice::Share(ty) = choice {
                writeln!(f, "{:indent$}share %{} as {ty}", "", Quoted(&self.names[value.index()]))?;
            }
        }
        Ok(())
    }

    fn op_head(self, f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
        commas(f, &op.results, |f, &result| self.value(f, result))?;
        write!(f, " = {}{}(", crate::ir::qualifier(op.def), op.def.name)?;
        let bare = self.numbers_need_no_type(op);
        commas(f, &op.operands, |f, &operand| match self.function.value(operand).literal {
            None => self.value(f, operand),
            Some(number) if bare => write!(f, "{number}"),
            Some(number) => write!(f, "{}({number})", self.function.ty(operand).element),
        })?;
        for (position, (key, value)) in op.attrs.iter().enumerate() {
            write!(f, "{}{key} = {value}", if position + op.operands.len() == 0 { "" } else { ", " })?;
        }
        f.write_str(") : ")?;
        commas(f, &op.results, |f, &result| write!(f, "{}", self.function.ty(result)))
    }

    /// Whether the parser would give each number among the operands the element type that it has.
    fn numbers_need_no_type(self, op: &Op) -> bool {
        let operands = || op.operands.iter().map(|&operand| self.function.value(operand));
        let peers = || operands().map(|data| data.literal.is_none().then_some(data.ty.element));
        let mut numbers = operands().enumerate().filter(|(_, data)| data.literal.is_some());
        numbers.all(|(position, data)| op.def.number_type(position, peers()) == data.ty.element)
    }

    fn region(self, f: &mut Formatter<'_>, region: &Block, indent: usize) -> fmt::Result {
        f.write_str(" {")?;
        if !region.params.is_empty() {
            f.write_str(" |")?;
            commas(f, &region.params, |f, &param| self.typed_value(f, param))?;
            f.write_str("|")?;
        }
        f.write_str("\n")?;
        region.params.iter().try_for_each(|&param| self.share(f, param, indent + 2))?;
        region.ops.iter().try_for_each(|op| self.op(f, op, indent + 2))?;
        write!(f, "{:indent$}  yield ", "")?;
        commas(f, &region.results, |f, &result| self.value(f, result))?;
        write!(f, "\n{:indent$}}}", "")
    }
}

fn write_weight(f: &mut Formatter<'_>, weight: &Weight) -> fmt::Result {
    if let Some((path, offset)) = &weight.file {
        return write!(f, " = file({}, {offset})", Attr::Text(path.clone()));
    }
    let Some(data) = &weight.data else { return Ok(()) };
    f.write_str(" = [")?;
    match data.element() {
        ElementType::F64 => commas(f, data.to_f64(), |f, x| write!(f, "{}", Scalar::Float(x))),
        element if element.is_float() => commas(f, data.to_f64(), |f, x| write!(f, "{}", Scalar::Float(shortest(x)))),
        _ => commas(f, data.to_i128(), |f, x| write!(f, "{x}")),
    }?;
    f.write_str("]")
}

/// The `f64` with the fewest digits that rounds to the same `f32`.
fn shortest(value: f64) -> f64 {
    let short = format!("{:e}", value as f32).parse::<f64>().ok();
    short.filter(|short| *short as f32 == value as f32).unwrap_or(value)
}
