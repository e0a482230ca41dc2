//! A test case: a program in a form that is easy to edit, with the sizes and the data to run it on.

use std::fmt;

use irc::{Arrays, Dim, ElementType, Result, Tensor, Type};
use irc_dialects::internal::*;
use irc_dialects::shape::{Atom, Bindings, Named};

use super::planning::Planning;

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
    /// In a case for a pipeline, the size of the batch. The arguments that begin with it are cut into micro-batches.
    pub batch: Option<Dim>,
    /// The names in the types of all values, those inside regions too.
    pub long_sizes: Vec<Named>,
    pub planning: Planning,
}

/// Whether a text holds a name or a symbol as a whole word.
pub fn mentions(text: &str, word: &str) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let bytes = text.as_bytes();
    text.match_indices(word).any(|(at, _)| is_edge(bytes[..at].last()) && is_edge(bytes.get(at + word.len())))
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

    /// The lines before a function that has this text: the mesh, and the long sizes that the text names.
    pub fn declarations(&self, text: &str) -> String {
        let axes: Vec<String> = self.mesh.iter().map(|(name, size)| format!("{name} = {size}")).collect();
        let mesh = if axes.is_empty() { String::new() } else { format!("mesh world = [{}]\n", axes.join(", ")) };
        self.long_sizes_in(text)
            .iter()
            .fold(mesh, |lines, size| format!("{lines}let {} = {}\n", size.name(), size.definition()))
    }

    fn long_sizes_in(&self, text: &str) -> Vec<Named> {
        let used = self.long_sizes.iter().filter(|size| mentions(text, size.name().as_str()));
        Named::all_in(used.map(|&size| Atom::Named(size).into()))
    }

    /// All operations, types and assumptions.
    fn words(&self) -> String {
        let operations = self.statements.iter().filter_map(|statement| statement.operation.clone());
        let types = self.variables().map(Variable::written_type);
        operations.chain(types).chain(self.assumptions.iter().cloned()).collect::<Vec<_>>().join(" ")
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
        let words = self.words();
        let text = self.declarations(&words) + &words;
        self.sizes.iter().copied().filter(|size| mentions(&text, size.0)).collect()
    }

    pub fn differentiated(&self) -> Vec<String> {
        let floats =
            self.arguments().into_iter().filter(|argument| self.has_gradients && argument.ty.element.is_float());
        floats.map(|argument| argument.name).collect()
    }

    /// The text of a plan file with the case's pipeline, if it has one.
    pub fn pipeline_plan(&self) -> Option<String> {
        let batch = self.arguments().into_iter().filter(|argument| argument.ty.shape.first() == self.batch.as_ref());
        let batch: Vec<String> = batch.map(|argument| argument.name).collect();
        let keys = self.planning.pipeline.as_ref().filter(|_| !batch.is_empty())?;
        Some(format!("[pipeline]\n{keys}\nbatch = {batch:?}\n"))
    }

    pub fn has_loop(&self) -> bool {
        self.statements
            .iter()
            .filter_map(|statement| statement.operation.as_ref())
            .any(|text| text.contains("cf.while("))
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

/// The program's text. Its first lines say how it was run.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.used_sizes().iter().map(|(name, size)| format!("{name}={size}")).collect();
        let (when, wrt) = (if self.is_static { "compile" } else { "run" }, self.differentiated().join(","));
        let gradients = if wrt.is_empty() { wrt } else { format!(", with --pass=grad --wrt {wrt}") };
        writeln!(f, "# Seed {}, sizes [{}] at {when} time{gradients}", self.seed, sizes.join(","))?;
        let Planning { cluster, searches, memory_percent, .. } = &self.planning;
        let files =
            [("plan", self.pipeline_plan()), (if *searches { "search on" } else { "cluster" }, cluster.clone())];
        for (role, text) in files {
            text.iter().try_for_each(|text| writeln!(f, "# {role}: {text:?}"))?;
        }
        memory_percent
            .iter()
            .try_for_each(|percent| writeln!(f, "# memory: {percent}% of the way up from the least"))?;
        writeln!(f, "{}func random(", self.declarations(&self.words()))?;
        self.arguments()
            .iter()
            .try_for_each(|argument| writeln!(f, "  %{}: {},", argument.name, argument.written_type()))?;
        writeln!(f, ") {{")?;
        self.assumptions.iter().try_for_each(|assumption| writeln!(f, "  assume {assumption}"))?;
        let mut computed = self.statements.iter().filter(|statement| statement.operation.is_some());
        computed.try_for_each(|statement| writeln!(f, "  {statement}"))?;
        writeln!(f, "  return %{}\n}}", self.returned.join(", %"))
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (results, operation) = (&self.results, self.operation.as_deref().unwrap_or_default());
        let names: Vec<String> = results.iter().map(Variable::to_string).collect();
        let (call, regions) = operation.split_at(operation.find(" {").unwrap_or(operation.len()));
        write!(f, "{} = {call}", names.join(", "))?;
        if results.iter().any(|result| result.pin.is_some()) {
            write!(f, " : {}", results.iter().map(Variable::written_type).collect::<Vec<_>>().join(", "))?;
        }
        f.write_str(regions)
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.name)
    }
}
