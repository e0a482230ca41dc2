//! A remedy saves what it says.

use irc::{Options, Pass, Program};

use super::summary::blocks;
use crate::support::parse;

fn remedies(program: &Program) -> Vec<String> {
    let text = program.explain(&Options::default()).unwrap();
    text.lines().filter_map(|line| Some(line.split_once("remedy: ")?.1.to_owned())).collect()
}

fn bytes(program: &Program) -> i64 {
    let fused = program.run_passes(&[Pass::Fusion], &Options::default()).unwrap();
    fused.stats().unwrap().comm_bytes.as_constant().unwrap()
}

#[test]
fn a_remedy_is_a_line_of_a_plan_for_all_layers() {
    let program = parse(&blocks("16@tp, 64"));
    let remedies = remedies(&program);
    let remedy =
        remedies.iter().find_map(|remedy| remedy.strip_prefix("pin ")).unwrap_or_else(|| panic!("{remedies:?}"));
    let (line, saving) = remedy.split_once(", which saves ").unwrap();
    assert_eq!(line, r#""l*.up" = ["_", "tp"]"#);
    let saved = bytes(&program) - bytes(&program.with_plan(&format!("[shard]\n{line}")).unwrap());
    assert!(saving.starts_with(&format!("{:.1} KiB received", saved as f64 / 1024.0)), "{saved}: {remedy}");
}

#[test]
fn nothing_is_offered_where_nothing_saves() {
    let lone = "mesh world = [dp = 4] func f(%x: f32[64@dp] on world) { %total = sum(%x) return %total }";
    assert_eq!(remedies(&parse(lone)), [""; 0]);
}

#[test]
fn a_pin_that_only_costs_is_to_be_removed() {
    let program = parse(
        "mesh world = [dp = 4]
         func f(%x: f32[64@dp, 8] on world) { %y = exp(%x) : f32[64, 8] on world %z = neg(%y) return %z }",
    );
    assert!(remedies(&program)[0].starts_with(r#"remove the pin of "y", which saves 1.5 KiB received (100%)"#));
}
