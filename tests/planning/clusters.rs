//! Cluster files.

use irc::Cluster;

use super::{PLAIN, fused, on_cluster, stack};
use crate::support::{Scratch, assert_says, irc};

#[track_caller]
fn assert_refused(text: &str, words: &[&str]) {
    assert_says(Cluster::parse(text), words);
}

#[test]
fn units_and_plain_numbers_mean_the_same() {
    let typed = "\u{feff}[device]\r\n\tflops = \"1 TFLOP/s\"\r\nmemory = \"1000 GB\"\r\n[axis]\r
dp = { bandwidth = \"8 Gb/s\", latency = 0.00001 }\r\ntp = { bandwidth = 100_000_000_000, latency = \"1us\" }";
    assert_eq!(Cluster::parse(typed).unwrap(), Cluster::parse(PLAIN).unwrap());
}

#[test]
fn other_spellings_mean_the_same() {
    let typed = PLAIN
        .replace("flops = 1e12", "flops = '1 TFlop/s'\nefficiency = 1")
        .replace("1e9", "'1 GBps'")
        .replace("1e-6", "'1 usec'")
        .replace('\n', " \t# é \n");
    assert_eq!(Cluster::parse(&typed).unwrap(), Cluster::parse(PLAIN).unwrap());
}

#[test]
fn each_limit_holds_where_the_manual_says() {
    Cluster::parse(&PLAIN.replace("1e-5", "3600\nefficiency = 1e-6")).unwrap();
    assert_refused(&PLAIN.replace("1e-5", "3601"), &[":6:", "the limit is 3600 seconds"]);
    assert_refused(&format!("{PLAIN}efficiency = 9e-7"), &[":10:", "at least 0.000001"]);
    let node =
        |devices| format!("{PLAIN}[nodes]\ncount = 1\ndevices = {devices}\nwithin = {{ bandwidth = 1, latency = 0 }}");
    Cluster::parse(&node(1 << 20)).unwrap();
    assert_refused(&node((1 << 20) + 1), &["at most 1048576 devices"]);
    assert_refused(&PLAIN.replace("1e-5", &format!("{}{}", "[".repeat(81), "]".repeat(81))), &["recursion depth"]);
}

#[test]
fn a_fault_is_named_with_its_place() {
    assert_refused(&PLAIN.replace("memory = 1e12", "memory = \"80 GB/s\""), &[":3:", "bad unit `GB/s`", "GiB"]);
    assert_refused(&PLAIN.replace("1e9", "\"25 GHz\""), &[":5:", "bad unit `GHz`"]);
    assert_refused(&PLAIN.replace("1e9", "-1"), &[":5:", "no possible amount"]);
    assert_refused(&PLAIN.replace("1e9", "nan"), &[":5:", "no possible amount"]);
    assert_refused(&PLAIN.replace("latency = 1e-5", "latncy = 1e-5"), &[":6:", "latncy"]);
    assert_refused(&PLAIN.replace("flops = 1e12", ""), &["flops"]);
    assert_refused(&format!("{PLAIN}[network]\noverlap = 80"), &["from 0 to 1"]);
    let nodes = "[nodes]\ncount = 2\ndevices = 4\nwithin = { bandwidth = 1e9, latency = 0 }";
    assert_refused(&format!("{PLAIN}{nodes}"), &["`between`"]);
}

#[test]
fn a_mesh_must_fit_the_cluster() {
    let meshed = stack(1).with_plan("[mesh]\ndp = 2\nsp = 8\n[shard]\nx0 = [\"dp\", \"sp\"]").unwrap();
    let error = fused(&meshed, &on_cluster(PLAIN)).unwrap_err().to_string();
    assert!(error.contains("lacks the mesh axis `sp`"), "{error}");
    let node = std::fs::read_to_string("examples/clusters/a100_node.toml").unwrap();
    let error = fused(&meshed, &on_cluster(&node)).unwrap_err().to_string();
    assert!(error.contains("16 ranks") && error.contains("8 devices"), "{error}");
}

#[test]
fn the_shipped_files_print_as_they_read() {
    for entry in std::fs::read_dir("examples/clusters").unwrap() {
        let printed = Cluster::open(entry.unwrap().path()).unwrap().to_string();
        assert_eq!(Cluster::parse(&printed).unwrap().to_string(), printed);
    }
}

#[test]
#[cfg(feature = "mlir")]
fn calibrating_writes_a_file_that_prices_any_mesh() {
    let scratch = Scratch::new();
    let file = scratch.path("here.toml");
    irc(&["calibrate", "-o", &file]).output();
    let stats =
        irc(&["examples/mlp.ir", "--dim=B=8,S=8", "--cluster", &file, "--pass=fusion", "--emit=stats"]).output();
    let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
    assert!(stats["step_seconds"].as_f64().unwrap() > 0.0);
}
