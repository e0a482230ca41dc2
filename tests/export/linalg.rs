//! LLVM's `mlir-runner` runs the linalg, and gives the interpreter's results.

use irc::{Arrays, ElementType, Format, Options, Pass, Program, Tensor};

use crate::random::harness::mlir_runner;
use crate::support::{assert_close, inputs, parse};

fn linalg(program: &Program) -> String {
    program.emit(Format::Linalg, &Options::default()).unwrap()
}

fn fused(program: &Program) -> Program {
    program.run_passes(&[Pass::Fusion], &Options::default()).unwrap()
}

#[track_caller]
fn assert_runs_on(program: &Program, given: &Arrays, sizes: &[(&str, usize)]) {
    let weights = program.weight_arrays();
    let all: Arrays = given.iter().chain(weights.iter()).map(|(name, array)| (name, array.clone())).collect();
    let results = mlir_runner::run(program, &all, sizes).unwrap_or_else(|error| panic!("{error}\n{}", linalg(program)));
    assert_close(&results, &program.interpret(given).unwrap(), "as linalg");
}

#[track_caller]
fn assert_runs(program: &Program, sizes: &[(&str, usize)]) {
    assert_runs_on(program, &inputs(program, sizes), sizes);
}

#[test]
fn a_model_runs_with_its_sizes_open_before_and_after_fusion() {
    let model = Program::open("examples/gpt2/model.onnx").unwrap();
    let sizes = [("B", 2), ("S", 3)];
    assert!(linalg(&model).contains("tensor<?x?xi64>"));
    assert_runs(&model, &sizes);
    assert!(linalg(&fused(&model)).contains("irc.kernel = \"attention\""));
    assert_runs_on(&fused(&model), &inputs(&model, &sizes), &sizes);
}

#[test]
fn mlir_recognises_a_product() {
    let module = linalg(&parse("func f(%a: f32[M, K], %b: f32[K, 5]) { %c = matmul(%a, %b) return %c }"));
    let named = mlir_runner::tool("mlir-opt", &["--linalg-specialize-generic-ops"], &module).unwrap();
    assert!(named.contains("linalg.matmul"), "{named}");
}

#[test]
fn sizes_come_from_the_arguments_that_show_them() {
    let program = parse(
        "func f(%x: f32[P + 2*S + 1], %past: f32[P], %halves: f32[T // 2]) {
           %y = full(shape = [S, T], value = P, dtype = i32)
           return %y
         }",
    );
    let module = linalg(&program);
    assert_eq!(module.matches("irc.size").count(), 1, "{module}");
    let sizes = [("P", 3), ("S", 2), ("T", 5)];
    let results = mlir_runner::run(&program, &inputs(&program, &sizes), &sizes).unwrap();
    assert_eq!((results.get("y").unwrap().shape(), results.get("y").unwrap().to_i64()), (&[2, 5][..], vec![3; 10]));
}

#[test]
fn the_data_decide_sizes_and_orders() {
    let program = parse(
        "func f(%x: f32[2, N], %n: i32[]) {
           %at = nonzero(%x, defines = [FOUND])
           %size = extent(%n, defines = [E])
           %count = iota(shape = [E + FOUND])
           %best = argsort(%x, descending = true, count = 6)
           %order = argsort(%x, axis = 1)
           %first = argmax(%x, axis = 1)
           return %at, %count, %best, %order, %first
         }",
    );
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let values = [3.0, 0.0, nan, -0.0, 3.0, -inf, nan, 1.0, 1.0, 0.0, -2.0, 7.0, inf, 7.0];
    let x = Tensor::from_f64(ElementType::F32, &[2, 7], values).unwrap();
    let n = Tensor::from_i64(ElementType::I32, &[], [2]).unwrap();
    assert_runs_on(&program, &Arrays::from_iter([("x", x), ("n", n)]), &[]);
}

#[test]
fn a_loop_may_swap_what_it_carries() {
    let program = parse(
        "func f(%a: f32[N], %b: f32[N]) {
           %i, %c, %d = cf.while(bool(1), i32(0), %a, %b) { |%turn: i32[], %p: f32[N], %q: f32[N]|
             %next = add(%turn, 1)
             %again = less(%next, 3)
             %sum = add(%p, %q)
             yield %again, %next, %sum, %p
           }
           return %c, %d
         }",
    );
    assert_runs(&program, &[("N", 3)]);
}

#[test]
fn what_is_no_loop_nest_is_declared() {
    let module = linalg(&parse(
        r#"func "a b"(%boxes: f32[1, K, 4], %scores: f32[1, 2, K]) {
             %kept = suppress(%boxes, %scores, i64(3), 0.5, 0.0, defines = [N])
             %numbers = iota(shape = [N])
             return %numbers
           }"#,
    ));
    assert!(module.contains("irc.operation = \"suppress\""), "{module}");
    mlir_runner::tool("mlir-opt", &["--one-shot-bufferize=bufferize-function-boundaries"], &module).unwrap();
}

/// A collective of one operand, as its declaration states it.
struct Declared<'a> {
    text: &'a str,
}

impl Declared<'_> {
    fn attribute(&self, key: &str) -> &str {
        self.text.split_once(&format!("irc.{key} = ")).unwrap().1.lines().next().unwrap()
    }

    fn dim(&self, key: &str) -> Option<usize> {
        self.attribute(key).trim_matches(['[', ']', ',']).parse().ok()
    }

    /// What a rank receives, from the matrices that all ranks hand in.
    fn result(&self, rank: usize, blocks: &[Tensor]) -> Tensor {
        let groups = self.attribute("groups").trim_start_matches("dense<").split_once('>').unwrap().0;
        let groups: Vec<Vec<usize>> = serde_json::from_str(groups).unwrap();
        let group = groups.iter().find(|group| group.contains(&rank)).unwrap();
        let mut steps: Vec<String> = Vec::new();
        let names: Vec<String> = group.iter().map(|member| format!("%r{member}")).collect();
        steps.push(match self.dim("joined_dims") {
            Some(dim) => format!("%all = concat({}, axis = {dim})", names.join(", ")),
            None => {
                assert_eq!(self.attribute("reduce"), "\"sum\",");
                format!("%terms = stack({}) %all = sum(%terms, axes = [0])", names.join(", "))
            }
        });
        let position = group.iter().position(|&member| member == rank).unwrap();
        steps.push(match self.dim("split_dims") {
            Some(dim) => {
                let length = blocks[rank].shape()[dim].div_ceil(group.len());
                format!(
                    "%own = slice(%all, axes = [{dim}], starts = [{}], ends = [{}])",
                    position * length,
                    (position + 1) * length
                )
            }
            None => "%own = stop_gradient(%all)".into(),
        });
        let arguments: Vec<String> =
            group.iter().map(|&member| format!("%r{member}: {}", blocks[member].ty())).collect();
        let program = parse(&format!("func f({}) {{ {} return %own }}", arguments.join(", "), steps.join(" ")));
        let given = group.iter().map(|&member| (format!("r{member}"), blocks[member].clone())).collect();
        program.interpret(&given).unwrap().get("own").unwrap().clone()
    }

    /// A definition that returns a given tensor, or else prints its operand and ends the process.
    fn defined(&self, result: Option<&Tensor>) -> String {
        let (name, rest) = self.text.split_once('(').unwrap();
        let (parameters, rest) = rest.split_once(") -> (").unwrap();
        let (types, returned): (Vec<&str>, _) = (parameters.split(", ").collect(), rest.split_once(')').unwrap().0);
        let parameters: Vec<String> = types.iter().enumerate().map(|(at, ty)| format!("%p{at}: {ty}")).collect();
        let body = match result {
            Some(result) => mlir_runner::constant("%result", result, returned),
            None => {
                let open = vec!["%zero"; returned.matches('?').count()].join(", ");
                mlir_runner::print("%p0", types[0], ElementType::F32)
                    + "%ok = arith.constant 0 : i32\n func.call @exit(%ok) : (i32) -> ()\n %zero = arith.constant 0 : index\n"
                    + &format!("%result = tensor.empty({open}) : {returned}\n")
            }
        };
        format!("{name}({}) -> {returned} {{\n{body}return %result : {returned}\n}}\n", parameters.join(", "))
    }
}

/// Each rank runs up to the next collective, which the test then carries out by its attributes alone.
#[test]
fn ranks_give_the_results_if_collectives_do_what_their_attributes_say() {
    let program = parse(
        "mesh world = [dp = 2, tp = 2]
         func f(%x: f32[B@dp, 4@tp] on world, %w: f32[4@tp, 6] on world) {
           %terms = matmul(%x, %w) : f32[B@dp, 6] on world partial sum(tp)
           %h = dist.reshard(%terms) : f32[B@dp, 6@tp] on world
           %y = tanh(%h) : f32[B, 6@tp] on world
           return %y
         }",
    );
    let (given, module) = (inputs(&program, &[("B", 3)]), linalg(&fused(&program)));
    let block = |array: &Tensor, rows: std::ops::Range<usize>, columns: std::ops::Range<usize>| {
        let (values, shape) = (array.to_f64(), [rows.len(), columns.len()]);
        let elements = rows.flat_map(|row| columns.clone().map(move |column| row * array.shape()[1] + column));
        Tensor::from_f64(ElementType::F32, &shape, elements.map(|at| values[at])).unwrap()
    };
    let rows = |rank: usize| [0..2, 2..3][rank / 2].clone();
    let half = |size: usize, which: usize| which * size / 2..(which + 1) * size / 2;

    let functions: Vec<&str> = module.trim_end().strip_suffix('}').unwrap().split("func.func private ").collect();
    let collectives: Vec<usize> = (0..functions.len()).filter(|&at| functions[at].contains("irc.groups")).collect();
    assert_eq!(collectives.len(), 2, "{module}");
    let mut printed: Vec<Vec<Tensor>> = Vec::new();
    for _ in 0..=collectives.len() {
        let run_rank = |rank: usize| {
            let mut texts: Vec<String> = functions.iter().map(|&text| text.into()).collect();
            for (turn, &at) in collectives.iter().enumerate() {
                let declared = Declared { text: functions[at] };
                texts[at] = declared.defined(printed.get(turn).map(|blocks| declared.result(rank, blocks)).as_ref());
            }
            texts.push("@exit(i32)\n}".into());
            let x = block(given.get("x").unwrap(), rows(rank), half(4, rank % 2));
            let w = block(given.get("w").unwrap(), half(4, rank % 2), 0..6);
            let numbers = [("B", 3), ("rank", rank)];
            let output = mlir_runner::call(&texts.join("func.func private "), &[&x, &w], &numbers, &[ElementType::F32]);
            mlir_runner::printed(&output.unwrap()[0], ElementType::F32)
        };
        let blocks = (0..4).map(run_rank).collect();
        printed.push(blocks);
    }
    let expected = program.interpret(&given).unwrap();
    for (rank, own) in printed.pop().unwrap().into_iter().enumerate() {
        let expected = block(expected.get("y").unwrap(), 0..3, half(6, rank % 2));
        assert_close(
            &Arrays::from_iter([("y", own)]),
            &Arrays::from_iter([("y", expected)]),
            &format!("on rank {rank}"),
        );
    }
}

#[test]
fn an_empty_tensor_is_sorted() {
    for axis in [0, 1] {
        let module = linalg(&parse(&format!("func f(%x: f32[0, 3]) {{ %y = argsort(%x, axis = {axis}) return %y }}")));
        mlir_runner::tool("mlir-opt", &[], &module).unwrap_or_else(|error| panic!("{error}\n{module}"));
    }
}
