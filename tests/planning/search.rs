//! The search, against plans that experts know.

use irc::{Options, Program, Search};

use super::{PLAIN, assert_near, number, on_cluster, stack, stats, training};
use crate::support::{Scratch, assert_right, irc, parse};

const MESH: &str = "[mesh]\ndp = 2\ntp = 4\n";
const DATA: &str = "[shard]\n\"x*\" = [[\"dp\", \"tp\"], \"_\"]\n\"w*\" = [\"_\", \"_\"]";
const MEGATRON: &str = "[shard]\nx0 = [\"dp\", \"_\"]\n\"w*.up\" = [\"_\", \"tp\"]\n\"w*.down\" = [\"tp\", \"_\"]";

fn at(batch: usize, width: usize, cluster: &str) -> Options {
    let mut options = training(on_cluster(cluster));
    options.sizes = vec![("B".into(), batch), ("H".into(), width)];
    options
}

#[track_caller]
fn search(program: &Program, options: &Options) -> Search {
    program.search_plan(options, |_| {}).unwrap_or_else(|error| panic!("{error}"))
}

fn priced(plan: &str, options: &Options) -> irc::Stats {
    let sizes: Vec<_> = options.sizes.iter().map(|(name, size)| (name.as_str(), *size)).collect();
    stats(&stack(4).with_plan(plan).unwrap().bind_dims(&sizes).unwrap(), options)
}

#[test]
fn no_expert_is_faster_and_the_plan_holds_at_other_sizes() {
    for (batch, width) in [(1 << 16, 64), (64, 2048), (4096, 512)] {
        let options = at(batch, width, PLAIN);
        let found = search(&stack(4).with_plan(MESH).unwrap(), &options);
        assert_near(priced(&found.plan, &options).step_seconds.unwrap(), found.best.step_seconds);
        for expert in [DATA, MEGATRON] {
            let theirs = priced(&format!("{MESH}{expert}"), &options).step_seconds.unwrap();
            assert!(found.best.step_seconds <= 1.002 * theirs, "{found}\nagainst {theirs} for {expert}");
        }
        assert!(found.plan.lines().count() < 20, "{}", found.plan);
        assert!(!found.runners_up.is_empty() && found.runners_up.iter().all(|other| !other.remark.is_empty()));
        assert_right(&stack(4).with_plan(&found.plan).unwrap(), &[("B", 5), ("H", 3)]);
    }
}

#[test]
fn a_tight_memory_gives_a_slower_plan_that_fits() {
    let (program, mut options) = (stack(4).with_plan(MESH).unwrap(), at(1 << 14, 512, PLAIN));
    let free = search(&program, &options).best;
    options.memory = Some(free.peak_bytes * 2 / 3);
    let tight = search(&program, &options);
    assert!(number(priced(&tight.plan, &options).peak_bytes) as u64 <= free.peak_bytes * 2 / 3);
    assert!(tight.best.step_seconds > free.step_seconds);
    options.memory = Some(1000);
    assert!(program.search_plan(&options, |_| {}).unwrap_err().to_string().contains("the least that it fits in"));
}

#[test]
fn pins_are_kept() {
    let program = stack(4).with_plan(&format!("{MESH}[shard]\n\"w2.up\" = [\"tp\", \"dp\"]")).unwrap();
    let found = search(&program, &at(1 << 16, 64, PLAIN));
    let planned = stack(4).with_plan(&found.plan).unwrap();
    assert_eq!(planned.type_of("w2.up").unwrap(), program.type_of("w2.up").unwrap());
}

#[test]
fn a_mesh_is_chosen_for_the_nodes() {
    let cluster = "[device]\nflops = 1e12\nmemory = 1e12\n[nodes]\ncount = 2\ndevices = 4
        within = { bandwidth = 1e11, latency = 1e-6 }\nbetween = { bandwidth = 1e9, latency = 1e-5 }";
    let options = at(4096, 512, cluster);
    let found = search(&stack(4), &options);
    let whole = stats(&stack(4).bind_dims(&[("B", 4096), ("H", 512)]).unwrap(), &options);
    // Each node takes a stage, so that little crosses the slow link. The second has 12 of the 23 products.
    assert!(found.best.summary.starts_with("pp = 2: "), "{found}");
    assert_eq!(number(priced(&found.plan, &options).matmul_flops), number(whole.matmul_flops) / 23 * 12 / 4);
    let theirs = priced(&format!("{MESH}{MEGATRON}"), &options).step_seconds.unwrap();
    assert!(found.best.step_seconds <= 1.002 * theirs, "{found}");
    assert!(stack(4).search_plan(&at(8, 8, PLAIN), |_| {}).unwrap_err().message().contains("no [nodes]"));
}

#[test]
fn the_command_writes_the_plan_and_prints_the_runners_up() {
    let scratch = Scratch::new();
    let (file, cluster) = (scratch.write("stack.ir", stack(2).to_string()), scratch.write("c.toml", PLAIN));
    let (mesh, plan) = (scratch.write("mesh.toml", MESH), scratch.path("found.toml"));
    irc(&["plan", &file, "--plan", &mesh]).assert_failed(1, &["--cluster"]);
    let flags = ["plan", &file, "--plan", &mesh, "--cluster", &cluster, "--wrt", "w*", "--dim", "H=256", "-o"];
    irc(&[&flags[..], &[&cluster]].concat()).assert_failed(1, &["c.toml"]);
    let report = irc(&[&flags[..], &[&plan]].concat()).output();
    assert!(report.contains("Runners-up:") && report.contains("This is at B = 128"), "{report}");
    irc(&["check", &file, "--plan", &plan, "--wrt", "w*", "--dim", "B=3,H=5"]).output();
}

#[test]
fn a_pin_keeps_its_symbolic_factors() {
    for (factors, written) in [("{B, 4@tp}", "{B, *@tp}"), ("{0, B@tp}", "{0, *@tp}")] {
        let text = format!("mesh m = [tp = 4] func f(%v: f32[{factors}] on m, %sizes: f32[B, H]) {{ return %v }}");
        for batch in [0, 5] {
            let mut options = at(batch, 8, PLAIN);
            options.wrt.clear();
            let plan = search(&parse(&text), &options).plan;
            assert!(plan.contains(written), "{plan}");
            assert_right(&parse(&text).with_plan(&plan).unwrap(), &[("B", 3), ("H", 2)]);
        }
    }
}
