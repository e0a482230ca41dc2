//! The summary that `irc explain` opens with, and its entries for equal layers.

use irc::{Cluster, Options, Program};

use super::assert_in_order;
use crate::support::{Scratch, irc, parse};

/// Four blocks, each with one all-reduce of 1.5 KiB. `up` is the layout of a block's first weight.
pub fn blocks(up: &str) -> String {
    let weights = |i| format!(", %l{i}.up: f32[{up}] on world, %l{i}.down: f32[64@tp, 16] on world");
    let block = |i| {
        format!(
            "%l{i}.h = matmul(%x{i}, %l{i}.up) %l{i}.a = tanh(%l{i}.h)
             %x{} = matmul(%l{i}.a, %l{i}.down) : f32[16, 16] on world\n",
            i + 1
        )
    };
    let (weights, body): (String, String) = (0..4).map(|i| (weights(i), block(i))).unzip();
    format!("mesh world = [tp = 4]\nfunc f(%x0: f32[16, 16] on world{weights}) {{\n{body}return %x4 }}")
}

fn explained(program: &Program) -> String {
    program.explain(&Options::default()).unwrap()
}

#[test]
fn equal_layers_are_one_entry() {
    let text = explained(&parse(&blocks("16, 64@tp")));
    assert_in_order(
        &text,
        &["6.0 KiB 100%  all_reduce", "6.0 KiB 100%  tp", "1. 4 × all_reduce of %x* over tp: 6.0 KiB"],
    );
    assert_eq!(text.matches("cause:").count(), 1, "{text}");
}

/// A rank does 8192 operations of each of the eight products, and receives 6 KiB in four collectives.
#[test]
fn time_is_given_by_kind_and_by_axis() {
    let scratch = Scratch::new();
    let cluster = "[device]\nflops = 65536\nmemory = 1e9\n[axis.tp]\nbandwidth = 3072\nlatency = 0.25\n";
    let files = [scratch.write("blocks.ir", blocks("16, 64@tp")), scratch.write("cluster.toml", cluster)];
    let text = irc(&["explain", &files[0], "--cluster", &files[1]]).output();
    let pieces = [
        "time ",
        "4.00 s",
        "by kind",
        "3.00 s  75%  all_reduce",
        "1.00 s  25%  contractions",
        "by axis",
        "3.00 s  75%  tp",
    ];
    assert_in_order(&text, &pieces);
}

/// Each block has 2 KiB of weights on a rank, and Adam two means of each.
#[test]
fn memory_is_given_by_kind_with_the_values_at_the_peak() {
    let scratch = Scratch::new();
    let file = scratch.write("step.ir", blocks("16, 64@tp").replace("return %x4", "%loss = sum(%x4) return %loss"));
    let text = irc(&["explain", &file, "--wrt", "l*", "--optimizer", "adam"]).output();
    let state = text.lines().find(|line| line.ends_with("  state")).unwrap_or_else(|| panic!("{text}"));
    assert!(state.trim().starts_with("16.0 KiB"), "{text}");
    assert_in_order(&text, &["Memory at the peak", "state", "4.0 KiB", "%l*.up.m (4 values)", "activations", "%l*.a"]);
}

/// The scatter of a table's gradient takes a step for each element of a row that was read, whatever the table's size.
#[test]
fn shares_of_work_count_turns_and_not_tables() {
    let text = explained(&parse(
        "mesh world = [dp = 2]
         func f(%x: f32[20@dp] on world, %table: f32[1000] on world, %at: i64[10] on world, %y: f32[10] on world) {
           %summed = scatter(%table, %at, %y, reduce = \"sum\")
           %zero = full(shape = [], dtype = i64) %go = full(shape = [], value = 1, dtype = bool)
           %n, %last = cf.while(%go, %zero, %x) { |%i: i64[], %h: f32[20]|
             %next = sin(%h) %j = add(%i, 1) %again = less(%j, 20) yield %again, %j, %next }
           return %summed, %last }",
    ));
    // Of 10 + 20 * (10 + 2) steps, all but the sines are repeated.
    assert_in_order(
        &text,
        &["20% of the other work: the 2 ranks along dp all compute the same in %j, %again and %summed"],
    );
}

#[test]
fn work_that_is_repeated_or_sat_out_is_named() {
    let text = explained(&parse(
        "mesh world = [dp = 4, tp = 2]
         func f(%x: f32[3@dp, 8] on world, %w: f32[8, 24] on world, %v: f32[8, 16@tp] on world) {
           %same = matmul(%x, %w) %split = matmul(%x, %v) return %same, %split }",
    ));
    let idle =
        "100% of the matmul work: a dim of 3 leaves 1 of the 4 ranks along dp with nothing to do in %same and %split";
    assert_in_order(&text, &[idle, "75% of the matmul work: the 2 ranks along tp all compute the same in %same\n"]);
    assert!(!explained(&parse(&blocks("16, 64@tp"))).contains("repeat or sit out"));
}

#[test]
fn stages_repeat_no_work_and_a_send_is_given_no_time() {
    let program = parse(
        "mesh world = [pp = 2]
         func f(%x: f32[8, 16], %w0: f32[16, 16], %w1: f32[16, 16]) {
           %h = matmul(%x, %w0)
           %y = matmul(%h, %w1)
           return %y
         }",
    );
    let staged = program.with_plan("[pipeline]\naxis = \"pp\"\nmicro_batches = 2\nbatch = [\"x\"]").unwrap();
    let cluster = "[device]\nflops = 1e12\nmemory = 1e12\n[axis.pp]\nbandwidth = 1e9\nlatency = 1e-6";
    let mut options = Options::default();
    options.cluster = Some(Cluster::parse(cluster).unwrap());
    let text = staged.explain(&options).unwrap();
    assert!(!text.contains("compute the same") && text.contains(" over pp: 512 bytes"), "{text}");
}

#[test]
fn a_send_to_other_ranks_has_no_axes() {
    let text = explained(&parse(
        "mesh front = [a = 1] on ranks [0]
         mesh back = [b = 1] on ranks [1]
         func f(%x: f32[4] on front) {
           %y = dist.reshard(%x) : f32[4] on back
           return %y
         }",
    ));
    assert_in_order(&text, &["100%  between meshes", "send of %y between meshes: 16 bytes"]);
}
