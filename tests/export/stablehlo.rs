//! What the StableHLO says, and that irc reads it back as the same function.

use irc::{Arrays, Format, Options, Pass, Program};

use crate::support::{Scratch, assert_close, assert_has, differentiated, inputs, irc, parse};

/// The module of a program, once it has been read back and has given the program's results.
#[track_caller]
fn written(program: &Program) -> String {
    let (module, given) = (program.emit(Format::StableHlo, &Options::default()).unwrap(), inputs(program, &[]));
    let imported = Program::parse_stablehlo(&module).unwrap_or_else(|error| panic!("{error}\n{module}"));
    let weights = program.weight_arrays();
    let all: Arrays = given.iter().chain(weights.iter()).map(|(name, array)| (name, array.clone())).collect();
    assert_close(&imported.interpret(&all).unwrap(), &program.interpret(&given).unwrap(), &module);
    module
}

#[test]
fn the_plan_is_on_arguments_values_and_results() {
    let module = written(&parse(
        "mesh world = [dp = 2, tp = 2]
         func layer(%x: f32[4@dp, 8] on world, %w: f32[8@dp, 6@tp] on world) {
           %y = matmul(%x, %w) : f32[4@dp, 6@tp] on world
           return %y
         }",
    ));
    let expected = r#"module @layer attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @world = <["dp"=2, "tp"=2]>
  func.func public @main(
    %arg0: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@world, [{"dp"}, {}]>} loc("x"),
    %arg1: tensor<8x6xf32> {sdy.sharding = #sdy.sharding<@world, [{"dp"}, {"tp"}]>} loc("w")
  ) -> (
    tensor<4x6xf32> {jax.result_info = "y", sdy.sharding = #sdy.sharding<@world, [{"dp"}, {"tp"}]>}
  ) {
    %y_1 = sdy.sharding_constraint %arg1 <@world, [{}, {"tp"}]> : tensor<8x6xf32>
    %y_2 = stablehlo.dot_general %arg0, %y_1, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
    %y_3 = sdy.sharding_constraint %y_2 <@world, [{"dp"}, {"tp"}]> : tensor<4x6xf32>
    return %y_3 : tensor<4x6xf32>
  }
}
"#;
    assert_eq!(module, expected);
}

#[test]
fn factors_stay_apart_for_as_long_as_a_layout_splits_them() {
    let module = written(&parse(
        "mesh world = [tp = 4]
         func fused(%x: f32[5, 16] on world, %w: f32[16, {3, 8@tp}] on world) {
           %qkv = matmul(%x, %w)
           %q, %k, %v = split(%qkv, axis = 1, parts = 3)
           %y = mul(%q, %v)
           return %y
         }",
    ));
    assert_has(
        &module,
        &[
            "// XLA takes and returns only unbroken blocks, so the minor factors are whole in the argument %w\n",
            r#"<@world, [{}, {}, {"tp"}]> : tensor<16x3x8xf32>"#,
            "(tensor<5x16xf32>, tensor<16x3x8xf32>) -> tensor<5x3x8xf32>",
            "[0:5, 2:3, 0:8]",
        ],
    );
    assert!(!module.contains("5x24"), "{module}");
}

#[test]
fn sub_axes_and_smaller_meshes_span_the_same_ranks() {
    let heads = parse(
        r#"mesh world = [tp = 8]
           func heads(%q: f32[3, 256@tp] on world, %k: f32[3, 2, 16]) {
             %grouped = reshape(%q, shape = [3, 2, 8, 16])
             %dots = einsum(%grouped, %k, equation = "skgd,tkd->kgst")
             return %dots
           }"#,
    );
    assert_has(&written(&heads), &[r#"[{"tp":(1)2}, {"tp":(2)4}, {}, {}]"#]);
    let two = parse(
        "mesh world = [x = 4] mesh pair = [y = 2]
         func f(%a: f32[8@x] on world) { %b = neg(%a) : f32[8@y] on pair return %b }",
    );
    assert_has(&written(&two), &[r#"sdy.mesh @pair = <["copies of the mesh"=2, "y"=2]>"#]);
}

#[test]
fn windows_become_convolutions_and_pools_in_both_directions() {
    let program = parse(
        "func f(%x: f32[2, 4, 9, 8], %w: f32[6, 2, 3, 2]) {
           %c = conv(%x, %w, strides = [2, 1], low = [1, 0], high = [0, 2], dilations = [1, 2], groups = 2)
           %windows = unfold(%c, axes = [2, 3], sizes = [3, 3], strides = [2, 2], low = [1, 1], high = [1, 1], value = -inf)
           %pooled = max(%windows, axes = [4, 5])
           %loss = sum(%pooled)
           return %loss
         }",
    );
    let forward = written(&program);
    assert_has(&forward, &["stride = [2, 1], pad = [[1, 0], [0, 2]], rhs_dilate = [1, 2]", "feature_group_count = 2"]);
    assert_has(&forward, &["window_dimensions = array<i64: 1, 1, 3, 3>"]);
    assert!(!forward.contains("concatenate"), "{forward}");
    let backward = written(&differentiated(&program, &["w"]).unwrap());
    assert_eq!(backward.matches("stablehlo.convolution").count(), 2, "{backward}");
}

#[test]
fn weights_follow_the_arguments_and_names_stay_text() {
    let program = parse(
        r#"func f(%unused: f32[1] = [9], %w: f32[2] = [1, 2], %"a\"\n// b": f32[2], %count: i32[]) {
             %"y\\é" = mul(%"a\"\n// b", %w)
             %next_count = add(%count, 1)
             return %"y\\é", %next_count
           }"#,
    );
    let module = written(&program);
    assert_has(&module, &[r#"%arg1: tensor<i32> {tf.aliasing_output = 1 : i32} loc("count")"#]);
    let imported = Program::parse_stablehlo(&module).unwrap();
    let names: Vec<&str> = imported.arguments().chain(imported.results()).map(|(name, _)| name).collect();
    assert_eq!(names, ["a\"\n// b", "count", "unused", "w", "y\\é", "next_count"]);
}

#[test]
fn a_planned_model_reads_back() {
    let model = Program::open("examples/gpt2/model.onnx").unwrap().with_plan_file("examples/gpt2/plan.toml").unwrap();
    written(&model.bind_dims(&[("B", 2), ("S", 4)]).unwrap());
}

#[test]
fn the_driver_says_what_xla_cannot_express() {
    let scratch = Scratch::new();
    let uneven = scratch.write(
        "uneven.ir",
        "mesh m = [x = 2, y = 2]
         func f(%a: f32[N@x, 4] on m partial sum(y)) { %b = exp(%a) : f32[N@x, 4] on m return %b }",
    );
    let exit = irc(&[&uneven, "--dim", "N=5", "--emit=stablehlo"]);
    assert_has(
        &exit.stderr,
        &[
            "only even blocks, so the uneven axes do not split the argument %a, the result %b",
            "no partial value, so every rank has the total of the argument %a",
            "XLA pads uneven blocks",
        ],
    );
    assert_has(&exit.output(), &["%arg0: tensor<5x4xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>}"]);

    irc(&[&uneven, "--emit=stablehlo"]).assert_failed(1, &["fixed sizes only", "--dim N=SIZE"]);
    irc(&[&uneven, "--dim", "N=4", "--pass=partition", "--emit=stablehlo"]).assert_failed(1, &["before `partition`"]);
    let found = scratch.write("found.ir", "func f(%x: f32[4]) {\n  %at = nonzero(%x, defines = [N])\n  return %at\n}");
    irc(&[&found, "--emit=stablehlo"]).assert_failed(1, &["nonzero %at", "the data decide a size", "found.ir:2"]);
}

#[test]
fn windows_of_one_element_are_added() {
    written(&parse("func f(%x: f32[2, 3], %w: f32[2, 3, 1]) { %y = overlap_add(%x, %w, axes = [1]) return %y }"));
}

#[test]
fn the_gradient_of_a_loop_that_never_turns_is_written() {
    let program = parse(
        "func f(%x: f32[3]) {
           %start = full(shape = [], value = 0, dtype = i32)
           %starts = less(%start, 0)
           %turns, %y = cf.while(%starts, %start, %x) { |%turn: i32[], %current: f32[3]|
             %next = sin(%current)
             %next_turn = add(%turn, 1)
             %again = less(%next_turn, 0)
             yield %again, %next_turn, %next
           }
           %loss = sum(%y)
           return %loss
         }",
    );
    let mut options = Options::default();
    options.wrt = vec!["x".into()];
    // `canonicalize` would drop the loops, and with them the tape of size 0.
    let module = written(&program.run_passes(&[Pass::Grad, Pass::Completion], &options).unwrap());
    assert_has(&module, &["stablehlo.while", "tensor<0x3xf32>"]);
    let results = Program::parse_stablehlo(&module).unwrap().interpret(&inputs(&program, &[])).unwrap();
    assert_eq!(results.get("grad_x").unwrap().to_f64(), [1.0; 3]);
}

#[test]
fn a_branch_that_is_not_taken_may_index_an_empty_tensor() {
    for operation in [
        "gather(%empty, %at, axis = 0)",
        "gather_elements(%empty, %at, axis = 0)",
        "scatter(%empty, %at, %x, axis = 0)",
        "scatter_elements(%empty, %at, %x, axis = 0, reduce = \"sum\")",
    ] {
        written(&parse(&format!(
            "func f(%empty: f32[0], %x: f32[2]) {{
               %at = argsort(%x)
               %total = sum(%x)
               %never = greater(%total, 1e9)
               %y = cf.if(%never) {{ %moved = {operation} %other = sum(%moved) yield %other }} {{ yield %total }}
               return %y
             }}"
        )));
    }
}
