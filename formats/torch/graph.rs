//! The JSON of a graph. Types, sizes and facts are strings in the text format.

use indexmap::IndexMap;
use irc_dialects::{Result, error};
use rustc_hash::FxHashMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Graph {
    pub name: String,
    /// The element type that a Python float has beside integers.
    pub default_float: String,
    pub facts: Vec<String>,
    pub inputs: Vec<Declaration>,
    pub calls: Vec<Call>,
    /// The tensor that each result returns.
    pub outputs: IndexMap<String, String>,
}

#[derive(Deserialize)]
pub struct Declaration {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

#[derive(Deserialize)]
pub struct Call {
    pub name: String,
    /// Such as `add.Tensor`.
    pub op: String,
    /// All that the operator's schema lists, in its order.
    pub arguments: IndexMap<String, Argument>,
    /// None for a result that PyTorch leaves undefined.
    pub results: Vec<Option<Declaration>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Argument {
    None,
    Tensor(String),
    /// A Python float that only the run knows, as the tensor that holds it.
    Number(String),
    Flag(bool),
    Int(i64),
    /// An integer that depends on symbols.
    Size(String),
    /// As text, since JSON has no infinities.
    Float(String),
    Text(String),
    List(Vec<Argument>),
}

impl Graph {
    pub fn decode(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| error!(Syntax, "this is no graph of PyTorch: {error}"))
    }

    pub fn tensors(&self) -> FxHashMap<&str, &Declaration> {
        let results = self.calls.iter().flat_map(|call| call.results.iter().flatten());
        self.inputs.iter().chain(results).map(|tensor| (tensor.name.as_str(), tensor)).collect()
    }
}

impl Call {
    /// The names of the tensors that it reads.
    pub fn operands(&self) -> Vec<&str> {
        self.arguments.values().flat_map(Argument::tensors).collect()
    }
}

impl Argument {
    fn tensors(&self) -> Vec<&str> {
        match self {
            Self::Tensor(name) | Self::Number(name) => vec![name],
            Self::List(items) => items.iter().flat_map(Self::tensors).collect(),
            _ => Vec::new(),
        }
    }
}
