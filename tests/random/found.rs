//! The small programs to which faults shrank. The first line of each gives its sizes, and what is differentiated.

use irc::{Arrays, ElementType, Format, Options, Pass, Program, Tensor};

use crate::support::{assert_right, differentiated, floats, inputs, parse};

#[test]
fn each_reads_back_and_is_right_after_every_pass() {
    for file in irc::snapshot::programs("tests/random/found").unwrap() {
        println!("{}", file.display());
        let text = std::fs::read_to_string(file).unwrap();
        let words: Vec<&str> = text.lines().next().unwrap().split(' ').collect();
        let listed = |flag| words.windows(2).filter(move |pair| pair[0] == flag).flat_map(|pair| pair[1].split(','));
        let sizes = listed("--dim").filter_map(|size| size.split_once('='));
        let sizes: Vec<(&str, usize)> = sizes.map(|(name, size)| (name, size.parse().unwrap())).collect();
        let (mut program, mut options) = (parse(&text), Options::default());
        options.wrt = listed("--wrt").map(String::from).collect();
        if !options.wrt.is_empty() {
            program = program.run_passes(&[Pass::Grad], &options).unwrap();
        }
        assert_right(&program, &sizes);
        assert_right(&program.bind_dims(&sizes).unwrap(), &[]);
        for pass in program.schedule(&[Pass::Fusion]) {
            program = program.run_passes(&[pass], &options).unwrap();
            assert_eq!(parse(&program.to_string()).to_string(), program.to_string());
        }
    }
}

#[test]
fn an_empty_operand_does_not_hide_a_wrong_size() {
    for operation in ["%y, %z = split(%x, axis = 1, parts = 2)", "%y = conv(%x, %w, groups = 2)"] {
        let program = parse(&format!("func f(%x: f32[0, C, 5], %w: f32[4, C // 2, 3]) {{ {operation} return %y }}"));
        let signature = parse("func f(%x: f32[0, C, 5], %w: f32[4, C // 2, 3]) { return %x }");
        assert!(program.interpret(&inputs(&signature, &[("C", 4)])).is_ok());
        assert!(program.interpret(&inputs(&signature, &[("C", 5)])).is_err(), "{operation}");
    }
}

#[test]
fn nor_does_a_part_that_is_always_empty() {
    let arguments = "%x: f32[S, min(T, 2)], %t: bool[T]";
    let program = parse(&format!("func f({arguments}) {{ %a, %b, %c = split(%x, axis = 1, parts = 3) return %a }}"));
    let signature = parse(&format!("func f({arguments}) {{ return %x }}"));
    assert!(program.interpret(&inputs(&signature, &[("S", 2), ("T", 0)])).is_ok());
    assert!(program.interpret(&inputs(&signature, &[("S", 0), ("T", 2)])).is_err());
}

#[test]
fn a_product_does_not_overflow_on_one_rank_alone() {
    let program = parse("mesh m = [x = 2] func f(%x: f16[4@x] on m) { %y = prod(%x) return %y }");
    let factors = Tensor::from_f64(ElementType::F16, &[4], [300.0, 300.0, 0.0, 1.0]).unwrap();
    let outputs = program.compile(&Options::default()).unwrap().run(&Arrays::from_iter([("x", factors)])).unwrap();
    assert_eq!(outputs.get("y").unwrap().to_f64(), [0.0]);
}

#[test]
fn an_infinity_that_a_branch_only_hands_to_an_unused_result_spoils_no_gradient() {
    let program = parse(
        "func f(%x: f32[2]) {
           %huge = exp(%x)
           %first = sum(%x)
           %positive = less(0, %first)
           %unused, %y = cf.if(%positive) { yield %huge, %x } { yield %x, %x }
           %loss = sum(%y)
           return %loss
         }",
    );
    let x = Arrays::from_iter([("x", Tensor::from_f64(ElementType::F32, &[2], [1000.0, 1.0]).unwrap())]);
    let outputs = differentiated(&program, &["x"]).unwrap().interpret(&x).unwrap();
    assert_eq!(outputs.get("grad_x").unwrap().to_f64(), [1.0, 1.0]);
}

#[test]
fn a_running_sum_of_negative_zeros_is_positive() {
    let program = parse("func f(%x: f64[2]) { %sums = cumsum(%x, axis = 0) %y = div(1, %sums) return %y }");
    let zeros = Arrays::from_iter([("x", Tensor::from_f64(ElementType::F64, &[2], [-0.0, -0.0]).unwrap())]);
    for outputs in [program.interpret(&zeros), program.compile(&Options::default()).unwrap().run(&zeros)] {
        assert_eq!(outputs.unwrap().get("y").unwrap().to_f64(), [f64::INFINITY; 2]);
    }
}

#[test]
fn an_einsum_that_sums_nothing_keeps_the_sign_of_a_zero() {
    let program = parse(
        "func f(%a: f32[2], %b: f32[1]) {
           %outer = einsum(%a, %b, equation = \"i,j->ji\")
           %turned = einsum(%outer, equation = \"ji->ij\")
           %y = div(1, %turned)
           return %y
         }",
    );
    let inputs = Arrays::from_iter([("a", floats(&[2], &[-3.0, 3.0])), ("b", floats(&[1], &[0.0]))]);
    for outputs in [program.interpret(&inputs), program.compile(&Options::default()).unwrap().run(&inputs)] {
        assert_eq!(outputs.unwrap().get("y").unwrap().to_f64(), [f64::NEG_INFINITY, f64::INFINITY]);
    }
}

#[test]
fn an_einsum_that_sums_has_no_negative_zero_in_whatever_steps_it_is_taken() {
    for call in [r#"%a, %b, equation = "i,j->i""#, r#"%b, %b, %a, equation = "j,j,i->i""#] {
        let text = format!("func f(%a: f32[2], %b: f32[2]) {{ %sums = einsum({call}) %y = div(1, %sums) return %y }}");
        let (program, options) = (parse(&text), Options::default());
        let inputs = Arrays::from_iter([("a", floats(&[2], &[-3.0, 3.0])), ("b", floats(&[2], &[0.0, 0.0]))]);
        let exported = Program::parse_stablehlo(&program.emit(Format::StableHlo, &options).unwrap()).unwrap();
        let compiled = program.compile(&options).unwrap();
        for outputs in [program.interpret(&inputs), compiled.run(&inputs), exported.interpret(&inputs)] {
            assert_eq!(outputs.unwrap().get("y").unwrap().to_f64(), [f64::INFINITY; 2], "{call}");
        }
    }
}

#[test]
fn the_interpreter_loses_no_digits_in_a_long_sum_of_like_terms() {
    let program = parse("func f(%x: f64[N]) { %y = sum(%x) return %y }");
    let tenths = Arrays::from_iter([("x", Tensor::new(&[100_000], vec![0.1f64; 100_000]).unwrap())]);
    let sum = program.interpret(&tenths).unwrap().get("y").unwrap().to_f64()[0];
    assert!((sum - 10_000.0).abs() < 1e-11, "{sum}");
}
