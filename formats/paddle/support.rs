//! Which of a program's operations cannot be read.

use indexmap::IndexMap;
use irc_dialects::{Result, ensure};

use super::json::Block;
use super::operators;

/// Those that the reader of blocks handles itself.
const STRUCTURAL: [&str; 10] = [
    "p",
    "0.combine",
    "0.split",
    "0.slice",
    "1.data",
    "1.fetch",
    "1.if",
    "1.while",
    "dist_op.shard_tensor",
    "dist_op.reshard",
];
pub const YIELD: &str = "2.yield";

/// One error for all the operations that have no translation.
pub fn check(program: &Block) -> Result<()> {
    let mut missing: IndexMap<String, Vec<String>> = IndexMap::new();
    program.walk(&mut |op| {
        if !STRUCTURAL.contains(&op.kind.as_str()) && op.kind != YIELD && operators::find(&op.kind).is_none() {
            missing.entry(op.name()).or_default().extend(op.results().first().map(|result| format!("%{}", result.id)));
        }
    });
    let line = |(name, places): (&String, &Vec<String>)| {
        let more = if places.len() > 3 { format!(" and {} more", places.len() - 3) } else { String::new() };
        format!("\n  {name} {}{more}", places[..places.len().min(3)].join(", "))
    };
    ensure!(missing.is_empty(), Unsupported, "unsupported operations:{}", missing.iter().map(line).collect::<String>());
    Ok(())
}
