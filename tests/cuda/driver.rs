//! `--device cuda`, on stand-ins for NVIDIA's libraries. They play several machines, and run no kernel.

use std::process::Command;

use crate::support::{Exit, Scratch};

const TWO_KERNELS: &str = "func f(%x: f32[N, 8]) {
    %s = cumsum(%x, axis = 1)
    %y = softmax(%s)
    return %y
}";

struct Machine(Scratch);

impl Machine {
    fn new() -> Machine {
        Machine::with(&["libcuda"])
    }

    fn with(libraries: &[&str]) -> Machine {
        let scratch = Scratch::new();
        for name in libraries {
            let source = format!("{}/tests/cuda/{name}.c", env!("CARGO_MANIFEST_DIR"));
            let library = scratch.path(&format!("{name}.so{}", if *name == "libnccl" { ".2" } else { "" }));
            assert!(Command::new("cc").args(["-shared", "-fPIC", &source, "-o", &library]).status().unwrap().success());
        }
        Machine(scratch)
    }

    fn irc(&self, settings: &[(&str, &str)], text: &str, arguments: &[&str]) -> Exit {
        let mut command = Command::new(env!("CARGO_BIN_EXE_irc"));
        command.args(arguments).args([&self.0.write("program.ir", text), "--device", "cuda"]);
        let done = command.env("LD_LIBRARY_PATH", self.0.path("")).envs(settings.iter().copied()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Exit { status: done.status.code().expect("no signal"), stdout: text(done.stdout), stderr: text(done.stderr) }
    }
}

#[test]
fn what_a_machine_lacks_is_a_clear_error() {
    let machine = Machine::new();
    for (setting, words) in [
        (("FAKE_VERSION", "11080"), "the driver is for CUDA 11.8, but irc needs 12.0"),
        (("FAKE_GPUS", "0"), "the CUDA driver finds no GPU"),
        (("FAKE_MAJOR", "7"), "GPU 0 is sm_70, but the code is for sm_80 or later"),
        (("FAKE_BYTES", "1000"), "out of memory: GPU 0 cannot allocate 3328 bytes; 1000 of its 1000 are free"),
    ] {
        machine.irc(&[setting], TWO_KERNELS, &["run", "--dim", "N=100"]).assert_failed(1, &[words]);
    }
    let newer = ["run", "--dim", "N=1", "--target-gpu", "sm_90"];
    machine.irc(&[], TWO_KERNELS, &newer).assert_failed(1, &["GPU 0 is sm_80, but the code is for sm_90"]);
}

#[test]
fn no_driver_is_a_clear_error() {
    let exit = Machine::with(&[]).irc(&[], TWO_KERNELS, &["run", "--dim", "N=1"]);
    let libraries = Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
    let has_driver = String::from_utf8_lossy(&libraries).contains("libcuda.so");
    assert_eq!(exit.status == 1 && exit.stderr.contains("there is no CUDA driver"), !has_driver, "{exit:?}");
}

#[test]
fn a_benchmark_keeps_its_arrays_on_the_gpu_and_replays_a_graph() {
    let exit = Machine::new().irc(&[], TWO_KERNELS, &["bench", "--dim", "N=100", "--runs", "2"]);
    let calls: Vec<&str> = exit.stderr.lines().filter_map(|line| line.strip_prefix("driver: ")).collect();
    assert_eq!(exit.status, 0, "{exit:?}");
    assert_eq!(calls, ["open 0", "launch", "launch", "record", "record", "replay", "replay", "replay", "replay"]);
}

#[test]
fn each_rank_has_a_gpu() {
    let sharded = "mesh world = [dp = 2]\nfunc f(%x: f32[4@dp] on world) {\n%y = neg(%x)\nreturn %y\n}";
    let exit = Machine::new().irc(&[("FAKE_GPUS", "2")], sharded, &["run"]);
    assert!(exit.status == 0 && exit.stderr.contains("open 0") && exit.stderr.contains("open 1"), "{exit:?}");
}

#[test]
fn cublaslt_is_told_of_the_layouts_and_the_epilogue() {
    let text = "func f(%a: f32[2, 3, 9], %b: f32[2, 4, 5], %x: f32[3, 5], %w: f32[5, 6], %bias: f32[6]) {
        %part = slice(%a, starts = [1], ends = [6], axes = [2])
        %batch = matmul(%part, %b, transpose_b = true)
        %p = matmul(%x, %w)
        %s = add(%p, %bias)
        %y = relu(%s)
        return %batch, %y
    }";
    let report = Machine::with(&["libcuda", "libcublasLt"]).irc(&[], text, &["check"]).output();
    assert!(report.contains("lower         ok"), "{report}");
}

#[test]
fn nccl_takes_the_collectives_of_ranks_that_have_a_gpu_each() {
    let text = "mesh world = [tp = 2]
        func f(%a: f32[3, 4@tp] on world, %b: f32[4@tp, 2] on world, %c: f32[6, 4@tp] on world,
               %even: f32[4@tp] on world, %uneven: f32[5@tp] on world) {
          %whole = matmul(%a, %b) : f32[3, 2] on world
          %rows = matmul(%c, %b) : f32[6@tp, 2] on world
          %all = dist.reshard(%even) : f32[4] on world
          %odd = dist.reshard(%uneven) : f32[5] on world
          return %whole, %rows, %all, %odd
        }";
    let machine = Machine::with(&["libcuda", "libcublasLt", "libnccl"]);
    for (gpus, uses_nccl) in [("2", true), ("1", false)] {
        let exit = machine.irc(&[("FAKE_GPUS", gpus)], text, &["check"]);
        assert!(exit.stdout.contains("lower         ok"), "{exit:?}");
        for call in ["all-reduce", "reduce-scatter", "all-gather", "pairs"] {
            assert_eq!(exit.stderr.contains(&format!("nccl: {call}")), uses_nccl, "{call}: {exit:?}");
        }
    }
}

#[test]
fn a_kernel_is_launched_before_a_collective_is_waited_for() {
    let text = "mesh world = [tp = 2]
        func f(%a: f32[N@tp] on world, %b: f32[N] on world) {
          %all = dist.reshard(%a) : f32[N] on world
          %other = exp(%b)
          return %all, %other
        }";
    let settings = [("FAKE_GPUS", "2"), ("FAKE_TELLS_OF_WAITS", "1")];
    let exit = Machine::with(&["libcuda", "libnccl"]).irc(&settings, text, &["run", "--dim", "N=2000000"]);
    let after_start = exit.stderr.rsplit_once("nccl: all-gather\n").map(|(_, calls)| calls);
    assert!(exit.status == 0 && after_start.is_some_and(|calls| calls.starts_with("driver: launch")), "{exit:?}");
}
