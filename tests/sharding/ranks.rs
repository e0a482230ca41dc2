//! Ranks as threads and as MPI processes.

use std::process::Command;

use irc::{Arrays, Options, Tensor};

use crate::support::{Scratch, assert_right, parse};

/// Only the rank that has the last id can fail, and the others then wait for it in an all-reduce.
const LOOKUP: &str = "mesh world = [dp = 2, tp = 2]
    func f(%ids: i64[N@(dp, tp)] on world, %table: f32[3, 2] on world) {
      %rows = embedding(%ids, %table)\n%total = sum(%rows)\n%scaled = div(%rows, %total)\nreturn %scaled, %total
    }";

/// Each kind of collective, along the outer dim and the inner one.
const EVERY_COLLECTIVE: &str = "mesh m = [x = 2, y = 2]
    func f(%a: f32[N@(x, y), M] on m, %b: f32[N, M@y] on m, %p: f32[N, M] on m partial sum(x, y)) {
      %rows = dist.reshard(%a) : f32[N, M] on m
      %columns = dist.reshard(%b) : f32[N, M] on m
      %turned = dist.reshard(%a) : f32[N, M@(x, y)] on m
      %back = dist.reshard(%b) : f32[N@y, M] on m
      %swapped = dist.reshard(%a) : f32[N@(y, x), M] on m
      %rolled = roll(%b, shifts = [1], axes = [1])
      %scattered = dist.reshard(%p) : f32[N@x, M@y] on m
      %sums = sum(%a, axes = [0]) : f32[M] on m
      %peaks = max(%b, axes = [1]) : f32[N] on m
      return %rows, %columns, %turned, %back, %swapped, %rolled, %scattered, %sums, %peaks
    }";

/// Sizes at which blocks are equal, uneven and empty.
const SIZES: [[(&str, usize); 2]; 3] = [[("N", 8), ("M", 4)], [("N", 7), ("M", 5)], [("N", 2), ("M", 1)]];

fn lookup_inputs(last_id: i64) -> Arrays {
    Arrays::from_iter([
        ("ids", Tensor::new(&[7], vec![0, 1, 2, -1, 0, 1, last_id]).unwrap()),
        ("table", Tensor::new(&[3, 2], vec![0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0]).unwrap()),
    ])
}

#[test]
fn a_failing_rank_ends_the_run_with_its_own_error_and_the_next_run_works() {
    let executable = parse(LOOKUP).compile(&Options::default()).unwrap();
    let error = executable.run(&lookup_inputs(3)).unwrap_err();
    assert!(error.message().contains("embedding %rows"), "{error}");
    assert_eq!(executable.run(&lookup_inputs(0)).unwrap().get("total").unwrap().to_f64(), [31.0]);
}

#[test]
fn an_index_beyond_a_split_table_is_an_error() {
    let program = parse(
        &LOOKUP
            .replace("N@(dp, tp)", "N")
            .replace("[3, 2]", "[3@(dp, tp), 2]")
            .replace("%table)", "%table) : f32[N, 2] on world partial sum(dp, tp)"),
    );
    let executable = program.compile(&Options::default()).unwrap();
    for id in [3, -4] {
        assert!(executable.run(&lookup_inputs(id)).unwrap_err().message().contains("embedding %rows"));
    }
}

#[test]
fn every_collective_takes_uneven_and_empty_blocks() {
    for sizes in SIZES {
        assert_right(&parse(EVERY_COLLECTIVE), &sizes);
    }
}

#[test]
fn a_launcher_that_irc_cannot_work_with_is_an_error() {
    let scratch = Scratch::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_irc"));
    command.args(["run", &scratch.write("f.ir", LOOKUP), "--dim", "N=7"]);
    // As MPICH's launcher sets them.
    let done = command.envs([("PMI_RANK", "1"), ("PMI_SIZE", "4"), ("MPI_LOCALNRANKS", "4")]).output().unwrap();
    let messages = String::from_utf8_lossy(&done.stderr);
    let expected = if cfg!(feature = "mpi") { "does not match the MPI library" } else { "without the `mpi` feature" };
    assert!(done.status.code() == Some(1) && messages.contains(expected), "{messages}");
}

#[cfg(feature = "mpi")]
mod processes {
    use super::*;
    use crate::support::{assert_close, inputs, mpirun};

    #[test]
    fn two_and_four_processes_give_the_results_of_one() {
        let expected = parse(LOOKUP).interpret(&lookup_inputs(2)).unwrap();
        for (count, program) in [(2, &*LOOKUP.replace("tp = 2", "tp = 1")), (4, LOOKUP)] {
            let (status, messages, results) = mpirun(&[], count, program, &lookup_inputs(2));
            assert_eq!(status, Some(0), "{messages}");
            let results = results.unwrap();
            for (name, wanted) in expected.iter() {
                assert_eq!(results.get(name).unwrap().to_f64(), wanted.to_f64(), "{name}");
            }
        }
    }

    #[test]
    fn every_collective_works_between_processes() {
        let program = parse(EVERY_COLLECTIVE);
        for sizes in SIZES {
            let inputs = inputs(&program, &sizes);
            let (status, messages, results) = mpirun(&[], 4, EVERY_COLLECTIVE, &inputs);
            assert_eq!(status, Some(0), "{messages}");
            assert_close(&results.unwrap(), &program.interpret(&inputs).unwrap(), &format!("at {sizes:?}"));
        }
    }

    #[test]
    fn a_launch_that_sets_only_the_variables_of_pmix_is_one_job() {
        let as_pmix = ["env", "-u", "OMPI_COMM_WORLD_RANK", "-u", "OMPI_COMM_WORLD_SIZE"];
        let (status, messages, results) = mpirun(&as_pmix, 4, LOOKUP, &lookup_inputs(0));
        assert_eq!(status, Some(0), "{messages}");
        assert_eq!(results.unwrap().get("total").unwrap().to_f64(), [31.0]);
        let (_, messages, _) = mpirun(&as_pmix, 2, LOOKUP, &lookup_inputs(0));
        assert!(messages.contains("the mesh has 4 ranks, but 2 processes run"), "{messages}");
    }

    #[test]
    fn a_process_count_that_is_not_the_meshs_is_refused() {
        let (status, messages, results) = mpirun(&[], 2, LOOKUP, &lookup_inputs(2));
        assert_eq!((status, results.is_some()), (Some(1), false));
        assert!(messages.contains("the mesh has 4 ranks, but 2 processes run"), "{messages}");
    }

    #[test]
    fn all_processes_end_when_one_fails() {
        let (status, messages, results) = mpirun(&[], 4, LOOKUP, &lookup_inputs(3));
        assert_eq!((status, results.is_some()), (Some(1), false));
        assert!(messages.contains("embedding %rows"), "{messages}");
    }
}
