//! `step_seconds`, against figures that are worked out here or were published.

use irc::{Options, Program};

use super::{PLAIN, assert_near, number, on_cluster, stack, stats, training};
use crate::support::parse;

fn seconds(program: &Program, cluster: &str) -> f64 {
    stats(program, &on_cluster(cluster)).step_seconds.unwrap()
}

fn two_nodes(network: &str) -> String {
    format!(
        "[device]\nflops = 1e12\nmemory = 1e12\n[nodes]\ncount = 2\ndevices = 4
         within = {{ bandwidth = 1e11, latency = 1e-6 }}\nbetween = {{ bandwidth = 1e9, latency = 1e-5 }}
         [network]\n{network}"
    )
}

#[test]
fn the_plain_formula_adds_products_and_collectives() {
    let program = parse(
        "mesh world = [dp = 2, tp = 4]
         func f(%x: f32[64@dp, 400@tp] on world, %w: f32[400@tp, 50] on world) {
           %y = matmul(%x, %w) : f32[64@dp, 50] on world
           return %y
         }",
    );
    let (flops, received) = (2.0 * 32.0 * 100.0 * 50.0, 2.0 * 32.0 * 50.0 * 4.0 * 3.0 / 4.0);
    assert_near(seconds(&program, PLAIN), flops / 1e12 + 1e-6 + received / 1e11);
    let halved = PLAIN.replace("memory =", "efficiency = 0.5\nmemory =");
    assert_near(seconds(&program, &halved), flops / 0.5e12 + 1e-6 + received / 1e11);
}

#[test]
fn a_fused_kernel_moves_only_its_operands_and_results() {
    let program = parse("func f(%x: f32[1000, 1000]) { %a = tanh(%x) %b = exp(%a) %c = add(%a, %b) return %c }");
    let cluster = "[device]\nflops = 1e12\nmemory = 1e12\nmemory_bandwidth = 1e10\nlaunch = 1e-4";
    assert_near(seconds(&program, cluster), 1e-4 + 8e6 / 1e10);
}

#[test]
fn slow_links_carry_only_what_they_must() {
    let program = parse(
        "mesh world = [all = 8]
         func f(%x: f32[8000@all] on world) { %y = dist.reshard(%x) : f32[8000] on world return %y }",
    );
    assert_near(seconds(&program, &two_nodes("two_step = false")), 1e-5 + 7.0 * 4000.0 / 1e9);
    assert_near(seconds(&program, &two_nodes("")), 1e-5 + 4000.0 / 1e9 + 1e-6 + 6.0 * 4000.0 / 1e11);
}

#[test]
fn the_reduction_of_gradients_hides_behind_the_backward_pass() {
    let plan = "[mesh]\nall = 8\n[shard]\nx0 = [\"all\", \"_\"]\n\"w*\" = [\"_\", \"_\"]";
    let program = stack(8).with_plan(plan).unwrap().bind_dims(&[("B", 1 << 16), ("H", 512)]).unwrap();
    let step = |network: &str| stats(&program, &training(on_cluster(&two_nodes(network))));
    let (plain, hidden) = (step(""), step("overlap = 1.0").step_seconds.unwrap());
    let working = number(plain.matmul_flops) as f64 / 1e12;
    let waiting = plain.step_seconds.unwrap() - working;
    assert!(working <= hidden && hidden < working + waiting / 4.0, "{working} + {waiting}, and hidden {hidden}");
}

#[test]
fn a_loop_counts_every_turn() {
    let program = parse(
        "mesh world = [tp = 4]
         func f(%x: f32[8, 16@tp] on world, %w: f32[16@tp, 16] on world, %steps: f32[T]) {
           %zero = full(shape = [], value = 0, dtype = i64)
           %start = less(%zero, T)
           %count, %y = cf.while(%start, %zero, %x) { |%turn: i64[], %h: f32[8, 16]|
             %next = matmul(%h, %w) : f32[8, 16@tp] on world
             %later = add(%turn, 1)
             %more = less(%later, T)
             yield %more, %later, %next
           }
           return %y
         }",
    );
    let at = |turns| stats(&program.bind_dims(&[("T", turns)]).unwrap(), &on_cluster(PLAIN));
    let (few, many) = (at(3), at(30));
    assert_eq!([few.matmul_flops, few.comm_bytes].map(number), [3 * 2 * 8 * 4 * 16, 3 * 8 * 16 * 3]);
    assert_eq!(number(few.collectives[0].count), 3);
    assert_near(many.step_seconds.unwrap(), 10.0 * few.step_seconds.unwrap());
    assert_eq!(stats(&program, &Options::default()).matmul_flops.to_string(), "1024*T");
}

#[test]
fn a_slow_axis_changes_the_plan() {
    let program = parse(
        "mesh world = [dp = 4, tp = 4]
         func f(%a: f32[256@dp, 64] on world, %b: f32[256@tp, 64] on world) {
           %sum = add(%a, %b)
           return %sum
         }",
    );
    let slowly_moved = |cluster: &str, slow: &str| -> i64 {
        let collectives = stats(&program, &on_cluster(cluster)).collectives;
        collectives.iter().filter(|it| it.axes.iter().any(|axis| axis == slow)).map(|it| number(it.bytes)).sum()
    };
    let swapped = PLAIN.replace("axis.dp", "axis.x").replace("axis.tp", "axis.dp").replace("axis.x", "axis.tp");
    assert_eq!([slowly_moved(PLAIN, "dp"), slowly_moved(&swapped, "tp")], [0, 0]);
}

/// Korthikanti et al. (arXiv 2205.05198, table 5) measured 1.10 s for this step of a GPT with 22 billion parameters.
/// Its 48 layers are priced as 16 times 3, without the embedding and the head.
#[test]
fn a_published_step_on_a_node_of_a100s_is_met() {
    let (mut weights, mut body) = (String::new(), String::new());
    for at in 0..3 {
        weights +=
            &", %w#.qkv: bf16[6144, 3, 64@tp, 96]!, %w#.out: bf16[64@tp, 96, 6144]!, %w#.up: bf16[6144, 24576@tp]!,
            %w#.down: bf16[24576@tp, 6144]!, %w#.gain: bf16[6144], %w#.bias: bf16[6144]"
                .replace('#', &at.to_string());
        body += &r#"%n# = layer_norm(%x#, %w#.gain, %w#.bias)
            %qkv# = einsum(%n#, %w#.qkv, equation = "bsh,hcad->cbasd")
            %q#, %k#, %v# = split(%qkv#, axis = 0, parts = 3)
            %dots# = matmul(%q#, %k#, transpose_b = true)
            %p# = softmax(%dots#)
            %mixed# = matmul(%p#, %v#)
            %o# = einsum(%mixed#, %w#.out, equation = "cbasd,adh->bsh")
            %y# = add(%x#, %o#) : bf16[4, 2048@tp, 6144]!
            %m# = layer_norm(%y#, %w#.gain, %w#.bias)
            %h# = matmul(%m#, %w#.up)
            %a# = gelu(%h#)
            %d# = matmul(%a#, %w#.down)
            %x+ = add(%y#, %d#) : bf16[4, 2048@tp, 6144]!
            "#
        .replace('#', &at.to_string())
        .replace('+', &(at + 1).to_string());
    }
    let text = format!(
        "mesh world = [tp = 8]\nfunc gpt(%x0: bf16[4, 2048@tp, 6144]!{weights}) {{\n{body}
         %square = mul(%x3, %x3)\n%loss = sum(%square)\nreturn %loss }}"
    );
    let options = training(on_cluster(&std::fs::read_to_string("examples/clusters/a100_node.toml").unwrap()));
    let seconds = 16.0 * stats(&parse(&text.replace('!', " on world")), &options).step_seconds.unwrap();
    assert!((seconds / 1.10 - 1.0).abs() < 0.15, "{seconds}");
}

#[test]
fn a_program_with_no_work_takes_a_plain_zero() {
    assert_eq!(seconds(&parse("func f(%x: f32[4]) { return %x }"), PLAIN).to_string(), "0");
}
