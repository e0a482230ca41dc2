//! The structure of a program file.

use irc_dialects::ir::{ElementType, Type};
use irc_dialects::{Result, bail, ensure, error};
use serde::Deserialize;
use serde_json::Value as Json;

/// The newest version of the format whose operations are known to mean what is assumed here.
const NEWEST_VERSION: u64 = 4;

#[derive(Deserialize)]
struct File {
    base_code: Header,
    program: Program,
}

#[derive(Deserialize)]
struct Header {
    magic: String,
    version: u64,
}

#[derive(Deserialize)]
struct Program {
    regions: [Region; 1],
}

#[derive(Deserialize)]
pub struct Region {
    blocks: [Block; 1],
}

#[derive(Deserialize)]
pub struct Block {
    pub args: Vec<Defined>,
    pub ops: Vec<Operation>,
}

/// The number by which a program knows a value.
pub type Id = i64;
/// What stands for an optional operand that is left out.
pub const ABSENT: Id = 0;

/// A block's argument or an operation's result.
#[derive(Deserialize)]
pub struct Defined {
    #[serde(rename = "%", alias = "#")]
    pub id: Id,
    #[serde(rename = "TT", default)]
    pub ty: Json,
}

#[derive(Deserialize)]
pub struct Used {
    #[serde(rename = "%")]
    pub id: Id,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Results {
    Many(Vec<Defined>),
    One(Defined),
}

#[derive(Deserialize)]
pub struct Operation {
    #[serde(rename = "#")]
    pub kind: String,
    #[serde(rename = "I", default)]
    pub operands: Vec<Used>,
    #[serde(rename = "O")]
    results: Results,
    #[serde(rename = "A", default)]
    attrs: Vec<Json>,
    #[serde(default)]
    pub regions: Vec<Region>,
}

pub fn decode(text: &[u8]) -> Result<Block> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let file: File = serde_json::from_slice(text).map_err(|cause| error!(Syntax, "not a Paddle program: {cause}"))?;
    let Header { magic, version } = file.base_code;
    ensure!(magic == "pir", Syntax, "not a Paddle program: its magic is `{magic}`");
    ensure!(version <= NEWEST_VERSION, Unsupported, "it has version {version}; the newest known is {NEWEST_VERSION}");
    let [Region { blocks: [block] }] = file.program.regions;
    Ok(block)
}

impl Region {
    pub fn block(&self) -> &Block {
        &self.blocks[0]
    }
}

impl Block {
    /// Calls `visit` on every operation, those in regions too. The decoder limits how deep they nest.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Operation)) {
        for op in &self.ops {
            visit(op);
            op.regions.iter().for_each(|region| region.block().walk(visit));
        }
    }
}

impl Operation {
    pub fn results(&self) -> &[Defined] {
        match &self.results {
            Results::Many(results) => results,
            Results::One(result) => std::slice::from_ref(result),
        }
    }

    pub fn result(&self) -> Result<&Defined> {
        self.results().first().ok_or_else(|| error!(Syntax, "it has no result"))
    }

    /// The name as Paddle prints it.
    pub fn name(&self) -> String {
        match self.kind.split_once('.') {
            Some(("0", name)) => format!("builtin.{name}"),
            Some(("1", name)) => format!("pd_op.{name}"),
            Some(("2", name)) => format!("cf.{name}"),
            Some(("3", name)) => format!("custom_op.{name}"),
            _ => self.kind.clone(),
        }
    }

    /// The name of the weight that this operation stands for, if it does.
    pub fn weight_name(&self) -> Option<&str> {
        (self.kind == "p").then(|| self.attrs.get(3)?.as_str())?
    }

    /// Whether this is the state of a recurrent layer's dropout, which is declared as a weight and never saved.
    pub fn is_dropout_state(&self) -> bool {
        self.weight_name().is_some_and(|name| name.contains("dropout_state__non_persistable"))
    }

    /// An attribute, as an object with its kind and its data.
    pub fn attr(&self, name: &str) -> Option<&Json> {
        self.attrs.iter().find(|attr| attr["N"] == name).map(|attr| &attr["AT"])
    }
}

impl Defined {
    fn dense(&self) -> &Json {
        if self.layout().is_some() { &self.ty["D"][0] } else { &self.ty }
    }

    /// The mesh, the mesh axis of each dim, and the partial axes.
    pub fn layout(&self) -> Option<&Json> {
        (self.ty["#"] == "4.t_dist_dtensor").then(|| &self.ty["D"][1]["D"])
    }

    pub fn element(&self) -> Result<ElementType> {
        ensure!(
            self.dense()["#"] == "0.t_dtensor",
            Unsupported,
            "the type {} is not a dense tensor",
            self.dense()["#"]
        );
        let name = self.dense()["D"][0]["#"].as_str().unwrap_or_default().trim_start_matches("0.t_");
        match ElementType::from_name(if name == "ui8" { "u8" } else { name }) {
            Some(element) => Ok(element),
            None => bail!(Unsupported, "the element type `{name}` is not supported"),
        }
    }

    /// The size of each dim, unless it is dynamic.
    pub fn sizes(&self) -> Result<Vec<Option<usize>>> {
        let sizes = integers(&self.dense()["D"][1])?;
        ensure!(sizes.len() <= Type::MAX_RANK, Unsupported, "{} dims; the limit is {}", sizes.len(), Type::MAX_RANK);
        Ok(sizes.into_iter().map(|size| usize::try_from(size).ok()).collect())
    }
}

pub fn list(json: &Json) -> Result<&[Json]> {
    json.as_array().map(Vec::as_slice).ok_or_else(|| error!(Syntax, "expected a list, not {json}"))
}

/// An integer that is bare or is an attribute.
pub fn integer(json: &Json) -> Result<i64> {
    json.get("D").unwrap_or(json).as_i64().ok_or_else(|| error!(Syntax, "expected an integer, not {json}"))
}

pub fn integers(json: &Json) -> Result<Vec<i64>> {
    list(json)?.iter().map(integer).collect()
}
