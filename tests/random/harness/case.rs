//! A test case: a program in a form that is easy to edit, with the sizes and the data to run it on.

use std::fmt;

use irc::{Arrays, Dim, ElementType, Result, Tensor, Type};
use irc_dialects::internal::*;
use irc_dialects::shape::Bindings;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    /// The type with a layout, as it is written.
    pub pin: Option<String>,
    /// For indices, the dim that they must lie in.
    pub limit: Option<Dim>,
}

#[derive(Clone)]
pub struct Statement {
    pub results: Vec<Variable>,
    /// The operation's text; None for an argument.
    pub operation: Option<String>,
}

#[derive(Clone, Default)]
pub struct Case {
    pub seed: u64,
    pub mesh: Vec<(&'static str, usize)>,
    pub sizes: Vec<(&'static str, usize)>,
    pub assumptions: Vec<String>,
    pub statements: Vec<Statement>,
    pub returned: Vec<String>,
    /// Whether the sizes are given at compile time.
    pub is_static: bool,
    /// Whether the first result is differentiated by every floating-point argument.
    pub has_gradients: bool,
}

/// Whether a text holds a name or a symbol as a whole word.
pub fn mentions(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|found| found == word)
}

impl Variable {
    fn written_type(&self) -> String {
        self.pin.clone().unwrap_or_else(|| self.ty.to_string())
    }

    /// Small multiples of a quarter, so that sums and products are exact and ties are common.
    fn data(&self, seed: u64, bindings: &Bindings) -> Result<Tensor> {
        let mut random = fastrand::Rng::with_seed(
            self.name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(131) ^ u64::from(byte)),
        );
        let (element, shape) = (self.ty.element, bindings.sizes(&self.ty.shape)?);
        let (count, (least, most)) = (shape.iter().product::<usize>(), element.integer_range());
        let range = match self.limit {
            Some(limit) => bindings.evaluate(limit).map(|size| (-size).max(least)..=(size - 1).clamp(0, most))?,
            None if element.is_integer() && random.u8(..8) == 0 => least..=most,
            None => least.max(-8)..=most.min(8),
        };
        // As `u64`, a negative number is in the upper half of the range.
        let range = if element == ElementType::U64 && range == (least..=most) { i64::MIN..=most } else { range };
        let values = (0..count).map(|_| random.i64(range.clone()));
        match element.is_float() {
            true => Tensor::from_f64(element, &shape, values.map(|quarters| quarters as f64 / 4.0)),
            false => Tensor::from_i64(element, &shape, values),
        }
    }
}

impl Case {
    pub fn bindings(&self) -> Bindings {
        let mut bindings = Bindings::default();
        self.sizes.iter().for_each(|&(symbol, size)| bindings.set_symbol(symbol.into(), size as i64));
        bindings
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.statements.iter().flat_map(|statement| &statement.results)
    }

    /// The arguments, with one more for each symbol that is no dim of any.
    pub fn arguments(&self) -> Vec<Variable> {
        let declared = self.statements.iter().filter(|statement| statement.operation.is_none());
        let mut arguments: Vec<Variable> = declared.flat_map(|statement| statement.results.clone()).collect();
        for (symbol, _) in self.used_sizes() {
            if !arguments.iter().any(|argument| argument.ty.shape.contains(&Dim::symbol(symbol))) {
                let ty = Type::new(ElementType::Bool, [Dim::symbol(symbol)]);
                arguments.push(Variable { name: format!("size_of_{symbol}"), ty, pin: None, limit: None });
            }
        }
        arguments
    }

    pub fn used_sizes(&self) -> Vec<(&'static str, usize)> {
        let operations = self.statements.iter().filter_map(|statement| statement.operation.clone());
        let types = self.variables().map(Variable::written_type);
        let text = operations.chain(types).chain(self.assumptions.iter().cloned()).collect::<Vec<_>>().join(" ");
        self.sizes.iter().copied().filter(|size| mentions(&text, size.0)).collect()
    }

    pub fn differentiated(&self) -> Vec<String> {
        let floats =
            self.arguments().into_iter().filter(|argument| self.has_gradients && argument.ty.element.is_float());
        floats.map(|argument| argument.name).collect()
    }

    pub fn inputs(&self) -> Result<Arrays> {
        let bindings = self.bindings();
        self.arguments()
            .into_iter()
            .map(|argument| Ok((argument.name.clone(), argument.data(self.seed, &bindings)?)))
            .collect()
    }

    /// The case without the statements that no result depends on.
    pub fn pruned(mut self) -> Self {
        let mut needed = self.returned.join(" ");
        self.statements.reverse();
        self.statements.retain(|statement| {
            let is_needed = statement.results.iter().any(|result| mentions(&needed, &result.name));
            needed.extend(statement.operation.iter().filter(|_| is_needed).flat_map(|text| [" ", text]));
            is_needed
        });
        self.statements.reverse();
        self
    }
}

/// The program's text. Its first line says how it was run.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |items: &[(&str, usize)], equals: &str| -> Vec<String> {
            items.iter().map(|(name, size)| format!("{name}{equals}{size}")).collect()
        };
        let (when, wrt) = (if self.is_static { "compile" } else { "run" }, self.differentiated().join(","));
        let gradients = if wrt.is_empty() { wrt } else { format!(", with --pass=grad --wrt {wrt}") };
        writeln!(
            f,
            "# Seed {}, sizes [{}] at {when} time{gradients}",
            self.seed,
            list(&self.used_sizes(), "=").join(",")
        )?;
        if !self.mesh.is_empty() {
            writeln!(f, "mesh world = [{}]", list(&self.mesh, " = ").join(", "))?;
        }
        writeln!(f, "func random(")?;
        self.arguments()
            .iter()
            .try_for_each(|argument| writeln!(f, "  %{}: {},", argument.name, argument.written_type()))?;
        writeln!(f, ") {{")?;
        self.assumptions.iter().try_for_each(|assumption| writeln!(f, "  assume {assumption}"))?;
        for Statement { results, operation } in &self.statements {
            let Some(operation) = operation else { continue };
            let names: Vec<String> = results.iter().map(|result| format!("%{}", result.name)).collect();
            let (call, regions) = operation.split_at(operation.find(" {").unwrap_or(operation.len()));
            write!(f, "  {} = {call}", names.join(", "))?;
            if results.iter().any(|result| result.pin.is_some()) {
                write!(f, " : {}", results.iter().map(Variable::written_type).collect::<Vec<_>>().join(", "))?;
            }
            writeln!(f, "{regions}")?;
        }
        writeln!(f, "  return %{}\n}}", self.returned.join(", %"))
    }
}
