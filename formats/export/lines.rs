//! The lines of a function's body, and the names of its values.

use std::fmt::{Display, Write};

use rustc_hash::FxHashMap;

pub struct Lines {
    text: String,
    depth: usize,
    /// What the next names begin with.
    stem: String,
    /// How many names each stem has.
    counts: FxHashMap<String, usize>,
}

impl Lines {
    /// For a function of a module.
    pub fn new() -> Self {
        Self { text: String::new(), depth: 2, stem: "v".into(), counts: FxHashMap::default() }
    }

    /// Names the next values after one of the program's, as far as MLIR's names allow.
    pub fn name_after(&mut self, value: &str) {
        self.stem = value.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !self.stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.stem.insert(0, 'v');
        }
    }

    pub fn fresh_name(&mut self) -> String {
        let count = self.counts.entry(self.stem.clone()).or_default();
        *count += 1;
        format!("%{}_{count}", self.stem)
    }

    /// The names of the results of one operation, and the text that binds them.
    pub fn fresh_results(&mut self, count: usize) -> (Vec<String>, String) {
        let name = self.fresh_name();
        match count {
            1 => (vec![name.clone()], name),
            _ => ((0..count).map(|at| format!("{name}#{at}")).collect(), format!("{name}:{count}")),
        }
    }

    pub fn add(&mut self, line: impl Display) {
        writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.depth).expect("a string takes any text");
    }

    /// Adds an operation with one result, and gives its name.
    pub fn define(&mut self, operation: impl Display) -> String {
        let name = self.fresh_name();
        self.add(format_args!("{name} = {operation}"));
        name
    }

    /// Adds a line that opens a region.
    pub fn open(&mut self, line: impl Display) {
        self.add(line);
        self.depth += 1;
    }

    /// Adds a line that closes a region.
    pub fn close(&mut self, line: impl Display) {
        self.depth -= 1;
        self.add(line);
    }

    /// Adds a line that stands between two regions, or a block's label.
    pub fn divide(&mut self, line: impl Display) {
        self.close(line);
        self.depth += 1;
    }

    pub fn finish(self) -> String {
        self.text
    }
}
