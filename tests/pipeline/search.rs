//! The search for stages, micro-batches and a schedule.

use irc::Cluster;

use super::*;

/// Four nodes of one device, between which a layer's weights take far longer than its activations.
fn on_slow_links() -> Options {
    let cluster = "[device]\nflops = 1e12\nmemory = 1e12\n[nodes]\ncount = 4\ndevices = 1
        within = { bandwidth = 1e9, latency = 1e-5 }\nbetween = { bandwidth = 1e9, latency = 1e-5 }";
    let mut options = training();
    (options.cluster, options.sizes) =
        (Some(Cluster::parse(cluster).unwrap()), vec![("B".into(), 512), ("H".into(), 2048)]);
    options
}

#[test]
fn slow_links_lead_to_a_pipeline_whose_figures_are_those_of_its_plan() {
    let (program, options) = (parse(&stack(8)), on_slow_links());
    let search = program.search_plan(&options, |_| {}).unwrap();
    assert!(
        search.best.summary.starts_with("pp = 4: ") && search.plan.contains("batch = [\"x0\", \"target\"]"),
        "{search}{}",
        search.plan
    );
    assert!(!search.plan.contains("assume"), "{}", search.plan);
    let planned = program.with_plan(&search.plan).unwrap();
    let fused = through(Pass::Fusion, &planned.bind_dims(&[("B", 512), ("H", 2048)]).unwrap(), &options).unwrap();
    assert_eq!(fused.stats_with(&options).unwrap().step_seconds, Some(search.best.step_seconds));
    assert_as_one_rank(&planned, &[("B", 9), ("H", 3)], &training());
}

#[test]
fn a_given_mesh_has_stages_only_along_an_axis_pp() {
    let has_stages = |axis: &str| {
        let search = planned(&stack(8), &format!("[mesh]\n{axis} = 4")).search_plan(&on_slow_links(), |_| {});
        search.unwrap().plan.contains("[pipeline]")
    };
    assert_eq!(["pp", "dp"].map(has_stages), [true, false]);
}

#[test]
fn a_program_that_needs_its_whole_batch_gets_a_plan_with_no_pipeline() {
    let text = stack(8).replace("%a3 = tanh(%h3)", "%a3 = softmax(%h3, axis = 0)");
    assert!(!parse(&text).search_plan(&on_slow_links(), |_| {}).unwrap().plan.contains("[pipeline]"));
}

#[test]
fn a_pipeline_assumes_just_the_sizes_without_which_its_batch_cannot_be_cut() {
    let program = parse(
        &stack(8)
            .replace("%target: f32[B, H]", "%target: f32[B, H], %mask: f32[M, H]")
            .replace("%square = mul(%miss, %miss)", "%masked = mul(%miss, %mask) %square = mul(%masked, %masked)"),
    );
    let mut options = on_slow_links();
    options.sizes.push(("M".into(), 1));
    let plan = program.search_plan(&options, |_| {}).unwrap().plan;
    assert!(plan.starts_with("assume = [\"M == 1\"]\n") && plan.contains("[pipeline]"), "{plan}");
    assert_as_one_rank(&program.with_plan(&plan).unwrap(), &[("B", 9), ("H", 3)], &training());
}

/// The work is so small that repeating it is as fast as splitting it, but the pins that are kept split it.
#[test]
fn the_summary_is_of_the_plan_that_is_written() {
    let pinned = plan("pp = 2, dp = 2", 8, "1f1b", &["x0", "target"], "[shard]\n\"{x0,target}\" = [\"dp\", \"_\"]");
    let mut options = training();
    options.cluster = Some(Cluster::parse(include_str!("../../examples/clusters/h100_node.toml")).unwrap());
    options.sizes = vec![("B".into(), 128), ("H".into(), 256)];
    let search = planned(&stack(4), &pinned).search_plan(&options, |_| {}).unwrap();
    assert!(search.plan.contains("\"w*\" = [\"_\", \"_\"]"), "{}", search.plan);
    assert!(search.best.summary.ends_with("dp = 2: data"), "{search}");
}
