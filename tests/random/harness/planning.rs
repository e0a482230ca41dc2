//! What a case asks of the planner beyond its pins: a cluster, a search, a memory limit, a pipeline.

use super::generate::Generator;

/// The mesh axis of a pipeline's stages, which no pin may use.
pub const STAGE_AXIS: &str = "pp";

#[derive(Clone, Default, PartialEq)]
pub struct Planning {
    /// The text of a cluster file.
    pub cluster: Option<String>,
    /// Whether a plan is searched on that cluster.
    pub searches: bool,
    /// A limit on memory, from 0 for the least that a rank fits in to 100 for what it takes with no limit.
    pub memory_percent: Option<u64>,
    /// The keys of a plan's table `[pipeline]`, but for `batch`.
    pub pipeline: Option<String>,
}

pub fn choose(g: &mut Generator) {
    // Planning three axes together takes as long as a hundred other cases.
    let is_priced = g.case.mesh.len() < 3 || g.chance(3);
    if g.case.batch.is_some() {
        g.case.planning.pipeline = Some(pipeline(g));
    } else if is_priced && g.chance(5) {
        g.case.planning.searches = true;
    }
    if g.case.planning.searches || (is_priced && g.chance(10)) {
        g.case.planning.cluster = Some(cluster(g));
    }
    if g.chance(if g.case.has_gradients { 40 } else { 8 }) {
        g.case.planning.memory_percent = Some(g.pick(&[0, 0, 30, 70]));
    }
}

fn pipeline(g: &mut Generator) -> String {
    let micro_batches = g.pick(&[1, 2, 2, 3, 4, 5]);
    let Some(&(_, depth)) = g.case.mesh.iter().find(|axis| axis.0 == STAGE_AXIS) else {
        return format!("micro_batches = {micro_batches}");
    };
    let schedule = g.pick(&["gpipe", "1f1b", "1f1b", "interleaved", "zero_bubble"]);
    let micro_batches = if schedule == "interleaved" && g.chance(50) { depth * 2 } else { micro_batches };
    format!("axis = \"{STAGE_AXIS}\"\nmicro_batches = {micro_batches}\nschedule = \"{schedule}\"")
}

/// The rates are so low that it pays to split tensors of a few elements.
fn cluster(g: &mut Generator) -> String {
    let ranks: usize =
        if g.case.mesh.is_empty() { g.pick(&[2, 3, 4, 4]) } else { g.case.mesh.iter().map(|axis| axis.1).product() };
    let nodes = if ranks.is_multiple_of(2) && g.chance(40) { 2 } else { 1 };
    let (flops, bandwidth, overlap) = (g.pick(&[1e3, 1e6]), g.pick(&[1e4, 1e7]), g.pick(&[0.0, 0.8]));
    format!(
        "[device]\nflops = {flops}\nvector_flops = {flops}\nmemory = 1e18\n\n[nodes]\ncount = {nodes}\ndevices = {}\n\
         within = {{ bandwidth = {bandwidth}, latency = 1e-5 }}\nbetween = {{ bandwidth = {}, latency = 1e-4 }}\n\n\
         [network]\noverlap = {overlap}\n",
        ranks / nodes,
        bandwidth / 4.0
    )
}
