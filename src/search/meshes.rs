//! The meshes that a search tries.

use irc_dialects::dist::{Cluster, Nodes};
use irc_dialects::internal::*;
use irc_dialects::{Result, error};

use crate::Program;

/// The program on its own mesh. If it has none, on each way to arrange all devices in one axis, or in two of which the
/// inner lies within a node or spans two. The likeliest comes first.
pub fn candidates(program: &Program, cluster: &Cluster) -> Result<Vec<Program>> {
    if !program.function.meshes().is_empty() {
        return Ok(vec![program.clone()]);
    }
    let lacking = || {
        let file = &cluster.file;
        error!(
            Input,
            "the program has no mesh, and {file} has no [nodes] to choose one for; add those, or a [mesh] with --plan"
        )
    };
    let Nodes { count, devices, .. } = cluster.nodes.ok_or_else(lacking)?;
    let all = count * devices;
    let inner = (2..=devices).rev().filter(|size| devices % size == 0).chain([2 * devices]);
    let pairs = inner.filter(|&size| size < all && all % size == 0);
    let mut meshes: Vec<String> = pairs.map(|size| format!("outer = {}\ninner = {size}", all / size)).collect();
    meshes.insert(usize::from(count > 1).min(meshes.len()), format!("all = {all}"));
    meshes.iter().map(|axes| program.with_plan(&format!("[mesh]\n{axes}"))).collect()
}
