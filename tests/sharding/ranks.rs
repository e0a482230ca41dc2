//! Ranks as threads and as MPI processes.

use irc::{Arrays, Options, Tensor};

use crate::support::parse;

/// Only the rank that has the last id can fail, and the others then wait for it in an all-reduce.
const LOOKUP: &str = "mesh world = [dp = 2, tp = 2]
    func f(%ids: i64[N@(dp, tp)] on world, %table: f32[3, 2] on world) {
      %rows = embedding(%ids, %table)\n%total = sum(%rows)\n%scaled = div(%rows, %total)\nreturn %scaled, %total
    }";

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

#[cfg(feature = "mpi")]
mod processes {
    use std::process::Command;

    use super::*;
    use crate::support::Scratch;

    /// Runs the program on so many processes of this host, and gives the status, the messages and any results.
    fn mpirun(count: usize, program: &str, inputs: &Arrays) -> (Option<i32>, String, Option<Arrays>) {
        let scratch = Scratch::new();
        inputs.write_npz(scratch.path("in.npz")).unwrap();
        let mut command = Command::new("mpirun");
        command.args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120", "-n", &count.to_string()]);
        command.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]);
        command.args([env!("CARGO_BIN_EXE_irc"), "run", &scratch.write("f.ir", program)]);
        let done =
            command.args(["--inputs", &scratch.path("in.npz"), "-o", &scratch.path("out.npz")]).output().unwrap();
        (
            done.status.code(),
            String::from_utf8_lossy(&done.stderr).into(),
            Arrays::read_npz(scratch.path("out.npz")).ok(),
        )
    }

    #[test]
    fn two_and_four_processes_give_the_results_of_one() {
        let expected = parse(LOOKUP).interpret(&lookup_inputs(2)).unwrap();
        for (count, program) in [(2, &*LOOKUP.replace("tp = 2", "tp = 1")), (4, LOOKUP)] {
            let (status, messages, results) = mpirun(count, program, &lookup_inputs(2));
            assert_eq!(status, Some(0), "{messages}");
            for (name, tensor) in results.unwrap().iter() {
                assert_eq!(tensor.to_f64(), expected.get(name).unwrap().to_f64());
            }
        }
    }

    #[test]
    fn a_process_count_that_is_not_the_meshs_is_refused() {
        let (status, messages, results) = mpirun(2, LOOKUP, &lookup_inputs(2));
        assert_eq!((status, results.is_some()), (Some(1), false));
        assert!(messages.contains("the mesh has 4 ranks, but 2 processes run"), "{messages}");
    }

    #[test]
    fn all_processes_end_when_one_fails() {
        let (status, messages, results) = mpirun(4, LOOKUP, &lookup_inputs(3));
        assert_eq!((status, results.is_some()), (Some(1), false));
        assert!(messages.contains("embedding %rows"), "{messages}");
    }
}
