//! `irc explain`, and the page and the graph as their viewers show them.

mod remedies;
mod summary;

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use irc::{Format, Options, Pass, Program};

use crate::support::{Scratch, irc, parse};

/// Two collectives of different sizes, the cheap one first.
const TWO_SUMS: &str = r#"mesh world = [tp = 2]
func f(%x: f32[4, 8@tp] on world, %w: f32[8, 64]) {
  %small = sum(%x, axes = [1])
  %a = exp(%small) : f32[4] on world
  %column = unsqueeze(%a, axes = [1])
  %scaled = mul(%x, %column)
  %large = matmul(%scaled, %w)
  %b = exp(%large) : f32[4, 64] on world
  %unused = neg(%x)
  return %a, %b
}"#;

const ODD_NAMES: &str = r#"mesh world = [tp = 2]
func "</title>"(%"</script><img src=x> \" \\N &lt;\n/*DATA*/": f32[5@tp] on world) {
  %"<!--" = exp(%"</script><img src=x> \" \\N &lt;\n/*DATA*/")
  return %"<!--"
}"#;

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("no `{piece}` in its place in:\n{text}")).1;
    }
}

#[test]
fn collectives_come_dearest_first_with_their_causes() {
    let text = parse(TWO_SUMS).explain(&Options::default()).unwrap();
    let pieces = ["received 1.0 KiB", "1. ", "%large", "1.0 KiB", "cause:", "2. ", "%small", "16 bytes", "cause:"];
    assert_in_order(&text, &pieces);
}

#[test]
fn a_value_is_explained_from_the_annotation_on() {
    let text = irc(&["explain", "examples/mlp.ir", "%y"]).output();
    let layout = ["Layout", "%w1:", "pinned", "%h:", "%a:", "%y:", "partial"];
    let rest = ["dim 0 is B: dim 0 of %x", "dim 2 is 768: dim 1 of %w2", "Kernel", "contraction", "Not fused", "%a"];
    assert_in_order(&text, &[&layout[..], &rest].concat());
    irc(&["explain", "examples/mlp.ir", "w11"]).assert_failed(1, &["did you mean `w1`"]);
    assert!(parse(TWO_SUMS).explain_value("unused", &Options::default()).unwrap().contains("removes it"));
}

#[test]
fn explaining_changes_no_decision() {
    let model = Program::open("examples/gpt2/model.onnx").unwrap().with_plan_file("examples/gpt2/plan.toml").unwrap();
    let stats = model.run_passes(&[Pass::Fusion], &Options::default()).unwrap().stats().unwrap();
    let text = model.explain(&Options::default()).unwrap();
    assert!(text.contains(&format!("kernels        {}\n", stats.kernels)), "{text}");
    let moving = stats.collectives.iter().filter(|collective| collective.kind != "local_slice");
    let entries = text.lines().filter(|line| line.contains(" of %") && line.contains(" over "));
    let count = |entry: &str| {
        entry.split_once(" × ").map_or(1, |(start, _)| start.split(' ').next_back().unwrap().parse().unwrap())
    };
    assert_eq!(entries.map(count).sum::<usize>(), moving.count(), "{text}");
}

fn shown(text: &str) -> String {
    in_a_browser(&parse(text).emit(Format::Html, &Options::default()).unwrap())
}

/// A page's document after its script has run.
pub fn in_a_browser(page: &str) -> String {
    let scratch = Scratch::new();
    let page = scratch.write("page.html", page);
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--disable-component-update"]);
    // Chromium refuses to start as root with its sandbox on.
    browser.args((std::fs::metadata(&page).unwrap().uid() == 0).then_some("--no-sandbox"));
    let done =
        browser.arg(format!("--user-data-dir={}", scratch.path("profile"))).arg(format!("file://{page}")).output();
    let document = String::from_utf8(done.expect("chromium runs").stdout).unwrap();
    document.split_once("<noscript>").expect("a whole page").0.to_owned()
}

#[test]
fn the_page_draws_its_views_in_a_browser() {
    let pieces = [
        "over tp",
        "peak ",
        "class=\"memory\"",
        "Memory at the peak",
        "node argument",
        "node kernel",
        "node collective",
        "<table",
        "1.0 KiB",
        "class=\"added\"",
        "0:4",
        "4:8",
    ];
    assert_in_order(&shown(TWO_SUMS), &pieces);
}

#[test]
fn names_stay_text_on_the_page() {
    let document = shown(ODD_NAMES);
    assert!(document.contains(">%&lt;/script&gt;&lt;img src=x&gt; \" \\N &amp;lt;\n/*DATA*/</button>"), "{document}");
    assert_in_order(&document, &[">%&lt;!--</button>", "0:3", "3:5"]);
}

#[test]
fn graphviz_draws_the_graph_and_names_stay_text() {
    let drawn = |text: &str| {
        let (scratch, options) = (Scratch::new(), Options::default());
        let graph = parse(text).run_passes(&[Pass::Fusion], &options).unwrap().emit(Format::Dot, &options).unwrap();
        let done = Command::new("dot").args(["-Tsvg", &scratch.write("graph.dot", graph)]).output().expect("dot runs");
        assert!(done.status.success(), "{done:?}");
        String::from_utf8(done.stdout).unwrap()
    };
    let picture = drawn(TWO_SUMS);
    assert!(
        picture.contains("contraction kernel") && picture.contains("dist.all_reduce") && picture.contains("return b")
    );
    assert!(drawn(ODD_NAMES).contains(r"&lt;img src=x&gt; \&quot; \\N &amp;lt;\n"));
}
