//! Collectives that are under way while kernels run.

use irc::{Arrays, Options, Pass, Program, Tensor};
use irc_dialects::dist::staged::Staged;

use crate::support::{assert_close, assert_right, inputs, irc_with, parse};

/// The loss of four layers, whose batch is split. `rows` is the first dim of each weight.
fn layers(rows: &str) -> String {
    let weights: String = (0..4).map(|at| format!(", %w{at}: f32[{rows}, H] on m")).collect();
    let layer = |at| format!("%h{at} = matmul(%x{at}, %w{at}) : f32[B@dp, H] on m\n%x{} = tanh(%h{at})\n", at + 1);
    let body: String = (0..4).map(layer).collect();
    format!("mesh m = [dp = 2]\nfunc f(%x0: f32[B@dp, H] on m{weights}) {{\n{body}%loss = mean(%x4)\nreturn %loss }}")
}

/// The lookup runs beside the all-reduce, and only the rank that has the last id can fail in it.
const LOOKUP: &str = "mesh m = [x = 2]
    func f(%terms: f32[512, 256] on m partial sum(x), %ids: i64[4096@x] on m, %table: f32[3, 256] on m) {
      %total = dist.reshard(%terms) : f32[512, 256] on m
      %rows = embedding(%ids, %table) : f32[4096@x, 256] on m
      return %total, %rows
    }";

/// Two collectives, of which the second reads the first, in each of three turns. The result leaves them room.
const LOOP: &str = "mesh m = [x = 2, y = 2]
    func f(%a: f32[1024@x, 512@y] on m, %b: f32[1024, 512] on m) {
      %zero = full(shape = [], value = 0, dtype = i64)
      %go = less(%zero, 3)
      %turns, %last, %sum = cf.while(%go, %zero, %a, %b) {
        |%i: i64[], %h: f32[1024@x, 512@y] on m, %s: f32[1024, 512] on m|
        %half = dist.reshard(%h) : f32[1024@x, 512] on m
        %whole = dist.reshard(%half) : f32[1024, 512] on m
        %running = cumsum(%s, axis = 1)
        %scaled = mul(%running, 0.125)
        %next = add(%scaled, %whole)
        %doubled = add(%h, %h)
        %count = add(%i, 1)
        %again = less(%count, 3)
        yield %again, %count, %doubled, %next
      }
      %wide = concat(%sum, %sum, %sum, %sum, %sum, %sum)
      return %wide
    }";

/// The steps in order: `k` for some kernels, `C` for a collective, and `w` for a wait.
fn outline(program: &str, flags: &[&str]) -> String {
    let text = irc_with(program, &[&["-", "--emit=mlir"], flags].concat()).output();
    let letter = |callee: &str| {
        let kinds = [("launch", 'k'), ("dist.", 'C'), ("wait", 'w')];
        kinds.into_iter().find(|(kind, _)| callee.starts_with(kind)).map(|(_, letter)| letter)
    };
    let mut letters: Vec<char> = text.split("call @").skip(1).filter_map(letter).collect();
    letters.dedup_by(|next, last| (*last, *next) == ('k', 'k'));
    letters.into_iter().collect()
}

fn lookup_inputs(last_id: i64) -> Arrays {
    let mut inputs = inputs(&parse(LOOKUP), &[]);
    inputs.insert("ids", Tensor::new(&[4096], (0..4095).map(|at| at % 3).chain([last_id]).collect()).unwrap());
    inputs
}

#[test]
fn a_gradient_is_reduced_beside_the_layer_before_it() {
    assert_eq!(outline(&layers("H"), &["--wrt", "w*", "--dim", "B=4096,H=1024"]), "kCkwCkwCkwCC");
}

#[test]
fn a_weight_is_gathered_beside_the_layer_before_it() {
    let steps = outline(&layers("H@dp"), &["--wrt", "w*", "--dim", "B=4096,H=1024"]);
    assert!(steps.starts_with("CCkwCkwCkw"), "{steps}");
}

#[test]
fn a_gpu_gathers_a_weight_beside_the_layer_before_it_too() {
    let steps = outline(&layers("H@dp"), &["--wrt", "w*", "--dim", "B=4096,H=1024", "--device", "cuda-sim"]);
    assert!(steps.starts_with("CCkwCkwCkw"), "{steps}");
}

#[test]
fn small_collectives_end_where_they_start() {
    let steps = outline(&layers("H@dp"), &["--wrt", "w*", "--dim", "B=4096,H=16"]);
    assert!(steps.contains('C') && !steps.contains('w'), "{steps}");
}

#[test]
fn nothing_overlaps_that_would_raise_the_peak() {
    let program = |last: &str| {
        format!(
            "mesh m = [x = 2]
             func f(%p: f32[1024, 512] on m partial sum(x), %c: f32[1024, 512] on m) {{
               %terms = cumsum(%p, axis = 0) : f32[1024, 512] on m partial sum(x)
               %total = dist.reshard(%terms) : f32[1024, 512] on m
               %other = cumsum(%c, axis = 0)
               {last}
               return %total, %other, %last
             }}"
        )
    };
    let arrays_at_peak = |text: &str| {
        let fused = parse(text).run_passes(&[Pass::Fusion], &Options::default()).unwrap();
        fused.stats().unwrap().peak_bytes.as_constant().unwrap() >> 21
    };
    // The terms can be held beside the second sum only if there will be a fifth array anyway.
    let (tight, roomy) = (program("%last = max(%total)"), program("%last = add(%total, %other)"));
    assert_eq!((outline(&tight, &[]).contains('w'), arrays_at_peak(&tight)), (false, 4));
    assert_eq!((outline(&roomy, &[]).contains('w'), arrays_at_peak(&roomy)), (true, 5));
}

#[test]
fn an_operand_is_written_over_only_after_its_collective() {
    let program = "mesh m = [x = 2]
        func f(%p: f32[1024, 512] on m partial sum(x), %c: f32[1024, 512] on m) {
          %terms = cumsum(%p, axis = 0) : f32[1024, 512] on m partial sum(x)
          %total = dist.reshard(%terms) : f32[1024, 512] on m
          %other = cumsum(%c, axis = 0)
          %scaled = mul(%terms, %other) : f32[1024, 512] on m partial sum(x)
          return %total, %other, %scaled
        }";
    assert_eq!(outline(program, &[]), "kCkwk");
    assert_right(&parse(program), &[]);
}

#[test]
fn collectives_overlap_in_each_turn_of_a_loop() {
    let steps = outline(LOOP, &[]);
    assert!(steps.contains("CCkww"), "{steps}");
    assert_right(&parse(LOOP), &[]);
}

#[test]
fn collectives_overlap_in_each_stage_of_a_pipeline() {
    let layer = |at: usize| {
        format!(
            "%h{at} = matmul(%x{at}, %w{at}) : f32[4096, 256] on m
             %running{at} = cumsum(%x{at}, axis = 1) : f32[4096, 256] on m
             %both{at} = mul(%h{at}, %running{at})
             %wide{at} = concat(%both{at}, %both{at}, %both{at}, %both{at}, axis = 1) : f32[4096, 1024] on m
             %sums{at} = cumsum(%wide{at}, axis = 1) : f32[4096, 1024] on m
             %x{} = slice(%sums{at}, axes = [1], starts = [0], ends = [1024], steps = [4]) : f32[4096, 256] on m\n",
            at + 1
        )
    };
    let program = parse(&format!(
        "mesh m = [pp = 2, tp = 2]
         func f(%x0: f32[4096, 256] on m, %w0: f32[256, 256@tp] on m, %w1: f32[256, 256@tp] on m) {{
           pipeline(axis = pp, micro_batches = 2, schedule = \"gpipe\", batch = [%x0])
           {}{} return %x2
         }}",
        layer(0),
        layer(1)
    ));
    let fused = program.run_passes(&[Pass::Fusion], &Options::default()).unwrap().to_string();
    let fused = irc_dialects::text::parse(&fused, "").unwrap();
    // Each task is compiled on its own.
    let staged = Staged::read(&fused).unwrap();
    let outlines = (0..staged.tasks.len()).map(|task| outline(&staged.excerpt(task).function.to_string(), &[]));
    assert_eq!(outlines.filter(|steps| steps.contains("Ckw")).count(), 2);
    let run = |it: &Program| it.compile(&Options::default()).unwrap().run(&inputs(&program, &[])).unwrap();
    assert_close(&run(&program), &run(&program.without_layouts()), "against one rank");
}

#[test]
fn a_rank_that_fails_beside_a_collective_ends_the_run_and_the_next_run_works() {
    assert_eq!(outline(LOOKUP, &[]), "Ckw");
    let (program, inputs) = (parse(LOOKUP), lookup_inputs(0));
    let executable = program.compile(&Options::default()).unwrap();
    let error = executable.run(&lookup_inputs(3)).unwrap_err();
    assert!(error.message().contains("embedding %rows"), "{error}");
    assert_close(&executable.run(&inputs).unwrap(), &program.interpret(&inputs).unwrap(), "after a failure");
}

#[cfg(feature = "mpi")]
mod processes {
    use super::*;
    use crate::support::{differentiated, mpirun};

    #[test]
    fn processes_give_the_bits_that_threads_do() {
        let step = parse(&layers("H@dp")).bind_dims(&[("B", 2048), ("H", 384)]).unwrap();
        let step = differentiated(&step, &["w*"]).unwrap().to_string();
        for (count, text) in [(2, &*step), (4, LOOP)] {
            assert!(outline(text, &[]).contains('w'));
            let (program, inputs) = (parse(text), inputs(&parse(text), &[]));
            let (status, messages, results) = mpirun(&[], count, text, &inputs);
            assert_eq!(status, Some(0), "{messages}");
            let results = results.unwrap();
            for (name, expected) in program.compile(&Options::default()).unwrap().run(&inputs).unwrap().iter() {
                assert!(results.get(name).unwrap().bytes() == expected.bytes(), "{name}");
            }
        }
    }

    #[test]
    fn all_processes_end_when_one_fails_beside_a_collective() {
        let (status, messages, results) = mpirun(&[], 2, LOOKUP, &lookup_inputs(3));
        assert_eq!((status, results.is_some()), (Some(1), false));
        assert!(messages.contains("embedding %rows"), "{messages}");
    }
}
