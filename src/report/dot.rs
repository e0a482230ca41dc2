//! The graph of a program, for Graphviz. A region is a box around its operations.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use irc_dialects::Quoted;
use irc_dialects::dist::Collective;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::text::value_names;

pub fn graph(function: &Function) -> String {
    let graph = |f: &mut Formatter<'_>| {
        let nodes = vec![None; function.values().len()];
        Writer { function, names: value_names(function), nodes, edges: Vec::new() }.function(f)
    };
    fmt::from_fn(graph).to_string()
}

/// Text as a DOT string. Graphviz would read a bare backslash as an escape and an ampersand as an entity.
fn label(text: &str) -> impl Display {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{escaped}\"")
}

struct Writer<'a> {
    function: &'a Function,
    names: Vec<Arc<str>>,
    /// The node that makes each value. A node is numbered after its first value.
    nodes: Vec<Option<usize>>,
    /// Written last, since an edge inside a box would pull both its ends into it.
    edges: Vec<(usize, usize)>,
}

impl Writer<'_> {
    fn function(&mut self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph {} {{", label(&Quoted(&self.function.name).to_string()))?;
        writeln!(f, "  node [shape=box, style=\"rounded,filled\", fontname=monospace, fontsize=10];")?;
        writeln!(f, "  graph [fontname=monospace, fontsize=10, labeljust=l, style=rounded];")?;
        for param in self.function.params() {
            let (role, colour) = if param.weight.is_some() { ("weight", "gray92") } else { ("argument", "lightblue") };
            self.node(f, &[param.value], role, colour)?;
        }
        self.function.ops.iter().try_for_each(|op| self.op(f, op))?;
        for (position, output) in self.function.outputs().iter().enumerate() {
            let node = self.nodes.len() + position;
            writeln!(
                f,
                "  n{node} [label={}, fillcolor=palegreen];",
                label(&format!("return {}", Quoted(&output.name)))
            )?;
            self.connect(&[output.value], node);
        }
        self.edges.iter().try_for_each(|(from, to)| writeln!(f, "  n{from} -> n{to};"))?;
        writeln!(f, "}}")
    }

    fn node(&mut self, f: &mut Formatter<'_>, values: &[Value], title: &str, colour: &str) -> fmt::Result {
        let mut text = title.to_owned();
        for &value in values {
            self.nodes[value.index()] = Some(values[0].index());
            text += &format!("\n%{}: {}", Quoted(&self.names[value.index()]), self.function.ty(value));
        }
        writeln!(f, "  n{} [label={}, fillcolor={colour}];", values[0].index(), label(&text))
    }

    fn connect(&mut self, values: &[Value], to: usize) {
        self.edges.extend(values.iter().filter_map(|value| Some((self.nodes[value.index()]?, to))));
    }

    fn op(&mut self, f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
        if *op.def == GROUP {
            return self.group(f, op);
        }
        let node = op.result().index();
        for (number, region) in op.regions().iter().enumerate() {
            writeln!(f, "  subgraph cluster_{node}_{number} {{ label=\"region {number}\";")?;
            region.params.iter().try_for_each(|&param| self.node(f, &[param], "parameter", "lightblue"))?;
            region.ops.iter().try_for_each(|inner| self.op(f, inner))?;
            writeln!(f, "  }}")?;
            self.connect(&region.results, node);
        }
        self.connect(&op.operands, node);
        self.node(f, &op.results, op.def.name, if Collective::of(op.def).is_some() { "orange" } else { "white" })
    }

    /// A group has no node of its own: edges go straight to and from the operations inside.
    fn group(&mut self, f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
        let (region, kind) = (&op.regions()[0], super::group::kind(op));
        writeln!(f, "  subgraph cluster_{} {{ label=\"{kind} kernel\"; bgcolor=lavender;", op.result().index())?;
        self.forward(&op.operands, &region.params);
        region.ops.iter().try_for_each(|inner| self.op(f, inner))?;
        self.forward(&region.results, &op.results);
        writeln!(f, "  }}")
    }

    fn forward(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(from, to)| self.nodes[to.index()] = self.nodes[from.index()]);
    }
}
