//! Forms and operations that JAX does not write, against values worked out by hand from StableHLO's specification.

use irc::{Arrays, Program};

use super::parse;

/// Each result, as its type and its elements.
#[track_caller]
fn results(program: &Program) -> Vec<String> {
    let results = program.interpret(&Arrays::default()).unwrap_or_else(|error| panic!("{error}"));
    let words = |numbers: Vec<f64>| numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" ");
    results.iter().map(|(_, result)| format!("{} {}", result.ty(), words(result.to_f64()))).collect()
}

/// The value `%r` of this type, after `%x`, which is `[[3, -1, 2], [0, 5, -4]]`.
#[track_caller]
fn result(ty: &str, body: &str) -> String {
    let text = format!(
        "func.func @main() -> tensor<{ty}> {{
           %x = stablehlo.constant dense<[[3.0, -1.0, 2.0], [0.0, 5.0, -4.0]]> : tensor<2x3xf32>
           {body}
           func.return %r : tensor<{ty}>
         }}"
    );
    results(&parse(&text)).remove(0)
}

#[test]
fn constants_come_in_every_spelling() {
    let constant = |ty: &str, value: &str| result(ty, &format!("%r = stablehlo.constant {value} : tensor<{ty}>"));
    assert_eq!(constant("2xf32", r#"dense<"0x0000803F000000C0">"#), "f32[2] 1 -2");
    assert_eq!(constant("3xbf16", r#"dense<"0xC03F">"#), "bf16[3] 1.5 1.5 1.5");
    assert_eq!(constant("2xf16", "dense<[0xFC00, 2.5e-1]>"), "f16[2] -inf 0.25");
    assert_eq!(constant("10xi1", r#"dense<"0x0502">"#), "bool[10] 1 0 1 0 0 0 0 0 0 1");
    assert_eq!(constant("3xi1", r#"dense<"0x010001">"#), "bool[3] 1 0 1");
    assert_eq!(constant("2xi8", "dense<[255, -128]>"), "i8[2] -1 -128");
    assert_eq!(constant("2xf32", "dense<[1, // in -> out\r\n\t2.5// last\r\n]>"), "f32[2] 1 2.5");
    assert_eq!(constant("0x3xi32", "dense<>"), "i32[0, 3] ");
    let odd = "%c = stablehlo.constant dense<[18446744073709551615, 9223372036854775809]> : tensor<2xui64>
               %r = stablehlo.convert %c : (tensor<2xui64>) -> tensor<2xui8>";
    assert_eq!(result("2xui8", odd), "u8[2] 255 1");

    let resource = r#"module { func.func @forward() -> tensor<2xi16> {
          %0 = stablehlo.constant dense_resource<table> : tensor<2xi16>
          return %0 : tensor<2xi16> } }
        {-# dialect_resources: { builtin: { table: "0x020000000700FFFF" } } #-}"#;
    assert_eq!(results(&parse(resource)), ["i16[2] 7 -1"]);
}

#[test]
fn the_sign_of_a_nan_survives_printing() {
    let program = parse(
        "func.func @main() -> tensor<3xi32> {
           %x = stablehlo.constant dense<[0xFFC00000, 1.0, 0x7FC00000]> : tensor<3xf32>
           %v, %i = chlo.top_k(%x, k = 3) : tensor<3xf32> -> (tensor<3xf32>, tensor<3xi32>)
           return %i : tensor<3xi32> }",
    );
    assert_eq!(results(&program), ["i32[3] 2 1 0"]);
    let scratch = crate::support::Scratch::new();
    program.save(scratch.path("saved.ir")).unwrap();
    assert_eq!(results(&Program::open(scratch.path("saved.ir")).unwrap()), ["i32[3] 2 1 0"]);
}

#[test]
fn a_sort_takes_any_comparator() {
    let sorted = |comparison: &str| {
        let body = format!(
            r#"%r = "stablehlo.sort"(%x) ({{
               ^bb0(%a: tensor<f32>, %b: tensor<f32>):
                 {comparison} : (tensor<f32>, tensor<f32>) -> tensor<i1>
                 stablehlo.return %c : tensor<i1>
               }}) : (tensor<2x3xf32>) -> tensor<2x3xf32>"#
        );
        result("2x3xf32", &body)
    };
    assert_eq!(sorted("%c = stablehlo.compare LT, %b, %a"), "f32[2, 3] 3 2 -1 5 0 -4");
    let sizes = "%s = stablehlo.abs %a : tensor<f32> %t = stablehlo.abs %b : tensor<f32>";
    assert_eq!(sorted(&format!("{sizes} %c = stablehlo.compare LT, %s, %t")), "f32[2, 3] -1 2 3 0 -4 5");
    let difference = "%d = stablehlo.subtract %a, %b : tensor<f32> %z = stablehlo.constant dense<0.0> : tensor<f32>";
    assert_eq!(sorted(&format!("{difference} %c = stablehlo.compare LT, %d, %z")), "f32[2, 3] -1 2 3 -4 0 5");
}

#[test]
fn tuples_branches_and_composites_are_taken_apart() {
    let program = parse(
        r#"func.func private @twice(%x: tensor<i32>) -> tensor<i32> {
             %0 = stablehlo.add %x, %x : tensor<i32>
             return %0 : tensor<i32>
           }
           func.func @main() -> (tuple<tensor<i32>, tensor<i32>>, tensor<i32>) {
             %one = stablehlo.constant dense<1> : tensor<i32>
             %nine = "stablehlo.constant"() {value = dense<9> : tensor<i32>} : () -> tensor<i32>
             %start = stablehlo.tuple %nine, %one : tuple<tensor<i32>, tensor<i32>>
             %end = stablehlo.while(%t = %start) : tuple<tensor<i32>, tensor<i32>>
             cond {
               %n = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
               %c = stablehlo.compare LT, %n, %nine : (tensor<i32>, tensor<i32>) -> tensor<i1>
               stablehlo.return %c : tensor<i1>
             } do {
               %n = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
               %m = stablehlo.composite "my.twice" %n {decomposition = @twice} : (tensor<i32>) -> tensor<i32>
               %u = stablehlo.tuple %n, %m : tuple<tensor<i32>, tensor<i32>>
               stablehlo.return %u : tuple<tensor<i32>, tensor<i32>>
             }
             %half = stablehlo.get_tuple_element %end[0] : (tuple<tensor<i32>, tensor<i32>>) -> tensor<i32>
             %less = stablehlo.compare LT, %half, %nine : (tensor<i32>, tensor<i32>) -> tensor<i1>
             %r = "stablehlo.if"(%less) ({ stablehlo.return %one : tensor<i32> }, {
               stablehlo.return %nine : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
             return %end, %r : tuple<tensor<i32>, tensor<i32>>, tensor<i32>
           }"#,
    );
    assert_eq!(results(&program), ["i32[] 8", "i32[] 16", "i32[] 1"]);
}

#[test]
fn older_operations_are_read() {
    let mapped = r#"%r = "stablehlo.map"(%x, %x) ({
          ^bb0(%a: tensor<f32>, %b: tensor<f32>):
            %c = stablehlo.multiply %a, %b : tensor<f32>
            stablehlo.return %c : tensor<f32>
        }) {dimensions = dense<[0, 1]> : tensor<2xi64>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>"#;
    assert_eq!(result("2x3xf32", mapped), "f32[2, 3] 9 1 4 0 25 16");
    let vector = "%v = stablehlo.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>";
    let dot = format!("{vector} %r = stablehlo.dot %x, %v : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>");
    assert_eq!(result("2xf32", &dot), "f32[2] 9 -6");
    let sum = format!("{vector} %r = chlo.broadcast_add %x, %v : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>");
    assert_eq!(result("2x3xf32", &sum), "f32[2, 3] 4 1 6 1 7 0");
}

#[test]
fn batch_norms_take_statistics_over_all_but_the_features() {
    let program = parse(
        r#"func.func @main() -> (tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>) {
             %x = stablehlo.constant dense<[[1.0], [1.0], [5.0], [5.0]]> : tensor<4x1xf32>
             %g = stablehlo.constant dense<[[4.0], [0.0], [0.0], [0.0]]> : tensor<4x1xf32>
             %s = stablehlo.constant dense<3.0> : tensor<1xf32>
             %y, %m, %v = "stablehlo.batch_norm_training"(%x, %s, %s) {epsilon = 0.0 : f32, feature_index = 1 : i64}
               : (tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>)
             %d:3 = "stablehlo.batch_norm_grad"(%x, %s, %m, %v, %g) {epsilon = 0.0 : f32, feature_index = 1 : i64}
               : (tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<4x1xf32>)
               -> (tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>)
             return %y, %m, %v, %d#0, %d#1, %d#2
               : tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>
           }"#,
    );
    let expected = ["f32[4, 1] 0 0 6 6", "f32[1] 3", "f32[1] 4", "f32[4, 1] 3 -3 0 0", "f32[1] -4", "f32[1] 4"];
    assert_eq!(results(&program), expected);
}

#[test]
fn shardings_become_pins() {
    let program = parse(
        r#"sdy.mesh @unused = <["z"=3]>
           sdy.mesh @grid = <["x"=4, "y"=2]>
           func.func @main(
             %a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@grid, [{"y", "x":(1)2}, {?}]>} loc("left"),
             %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@grid, [{"x"}p1, {}], replicated={"y"}>}
           ) -> (tensor<8x8xf32> {jax.result_info = "sum", sdy.sharding = #sdy.sharding<@grid, [{}, {"y"}]>}) {
             %p = stablehlo.dot %a, %b {sdy.sharding = #sdy.sharding_per_value<[<@grid, [{}, {}], unreduced={"y"}>]>}
               : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
             %n = stablehlo.negate %p : tensor<8x8xf32>
             %c = sdy.sharding_constraint %n <@grid, [{"y"}, {}]> : tensor<8x8xf32>
             %s = stablehlo.add %c, %n : tensor<8x8xf32>
             return %s : tensor<8x8xf32>
           }"#,
    );
    assert!(program.to_string().starts_with("mesh grid = [x_0 = 2, x_1 = 2, y = 2]\n\n"), "{program}");
    for (name, expected) in [
        ("left", "f32[8@(y, x_0), 8@?] on grid"),
        ("arg1", "f32[8@(x_0, x_1), 8] on grid"),
        ("p", "f32[8, 8] on grid partial sum(y)"),
        ("n", "f32[8, 8]"),
        ("c", "f32[8@y, 8] on grid"),
        ("s", "f32[8, 8@y] on grid"),
    ] {
        assert_eq!(program.type_of(name).unwrap().to_string(), expected);
    }
    crate::support::assert_right(&program, &[]);
}

#[test]
fn open_sizes_that_meet_are_equal() {
    let program = parse(
        "func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x4xf32>) -> tensor<?x?xf32> {
           %0 = stablehlo.add %a, %b : (tensor<?x?xf32>, tensor<?x4xf32>) -> tensor<?x?xf32>
           return %0 : tensor<?x?xf32> }",
    );
    let types: Vec<String> = program.arguments().chain(program.results()).map(|(_, ty)| ty.to_string()).collect();
    assert!(types[0].ends_with(", 4]") && types.iter().all(|ty| *ty == types[0]), "{types:?}");
}

#[test]
fn what_only_looks_like_a_softmax_stays() {
    let is_softmax = |summed: usize| {
        let text = format!(
            "func.func @main(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {{
               %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
               %zero = stablehlo.constant dense<0.0> : tensor<f32>
               %0 = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1]
                 : (tensor<3x3xf32>, tensor<f32>) -> tensor<3xf32>
               %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<3xf32>) -> tensor<3x3xf32>
               %2 = stablehlo.subtract %x, %1 : tensor<3x3xf32>
               %3 = stablehlo.exponential %2 : tensor<3x3xf32>
               %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1]
                 : (tensor<3x3xf32>, tensor<f32>) -> tensor<3xf32>
               %5 = stablehlo.broadcast_in_dim %4, dims = [{summed}] : (tensor<3xf32>) -> tensor<3x3xf32>
               %6 = stablehlo.divide %3, %5 : tensor<3x3xf32>
               return %6 : tensor<3x3xf32> }}"
        );
        parse(&text).to_string().contains("softmax")
    };
    assert!(is_softmax(0) && !is_softmax(1));
}
