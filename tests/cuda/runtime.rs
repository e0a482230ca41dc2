//! Runs on the simulator: repeated, sharded, from artefacts, and with state.

use irc::{Arrays, DeviceKind, Executable, Format, Options, Pass, Tensor, Trainer};

use super::{assembled, program, simulated};
use crate::support::{Scratch, assert_close, inputs, irc, parse};

/// With buffers from the pool, and with graphs.
fn pooled() -> Options {
    let mut options = simulated();
    options.guard_pages = false;
    options
}

const LAYER: &str = "%p = matmul(%x, %w); %s = softmax(%p); %y = matmul(%s, %w); return %y";

#[test]
fn runs_repeat_with_other_values_and_sizes_and_from_several_threads() {
    let layer = program("%x: f32[N, 8], %w: f32[8, 8]", LAYER);
    let executable = layer.compile(&pooled()).unwrap();
    let runs = || {
        let run = |(seed, rows)| {
            let inputs = layer.bind_dims(&[("N", rows)]).unwrap().random_inputs(seed).unwrap();
            let results = executable.run(&inputs).unwrap();
            (seed % 3 == 0).then_some((inputs.clone(), results.clone())).or_else(|| {
                assert_close(&results, &layer.interpret(&inputs).unwrap(), "at once");
                None
            })
        };
        for (inputs, kept) in (0..).zip([5, 5, 5, 5, 5, 9, 5, 5]).filter_map(run).collect::<Vec<_>>() {
            assert_close(&kept, &layer.interpret(&inputs).unwrap(), "after later runs");
        }
    };
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(runs)));
}

#[test]
fn ranks_exchange_even_and_uneven_blocks() {
    let sharded = parse(
        "mesh world = [tp = 3]
         func f(%x: f32[N, K@tp] on world, %w: f32[K@tp, 6] on world, %z: f32[N@tp, K] on world,
                %u: f32[N@tp, K] on world, %v: f32[K@tp, 6] on world) {
           %p = matmul(%x, %w)
           %whole = exp(%p) : f32[N, 6] on world
           %q = matmul(%x, %v)
           %rows = tanh(%q) : f32[N@tp, 6] on world
           %all = neg(%z) : f32[N, K] on world
           %turned = abs(%u) : f32[N, K@tp] on world
           %top = max(%x, axes = [1])
           return %whole, %rows, %all, %turned, %top
         }",
    );
    let executable = sharded.compile(&pooled()).unwrap();
    let text = executable.program().to_string();
    assert!(
        ["all_reduce", "all_gather", "all_to_all", "reduce_scatter"].iter().all(|name| text.contains(name)),
        "{text}"
    );
    for dims in [[("N", 6), ("K", 9)], [("N", 4), ("K", 2)]] {
        let inputs = inputs(&sharded, &dims);
        assert_close(&executable.run(&inputs).unwrap(), &sharded.interpret(&inputs).unwrap(), &format!("at {dims:?}"));
    }
    assembled(&sharded, &pooled());
}

#[test]
fn state_is_updated_on_the_device_and_outlives_a_bad_index() {
    let body = "%row = gather(%table, %i); %next_table = scatter(%table, %j, %row); %step = sum(%next_table);
        %next_total = add(%total, %step); return %next_total, %next_table";
    let step = program("%total: f32[8], %table: f32[3, 2], %i: i64[], %j: i64[]", body).compile(&pooled()).unwrap();
    let table = Tensor::new(&[3, 2], vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    let state = Arrays::from_iter([("total", Tensor::new(&[8], vec![0f32; 8]).unwrap()), ("table", table)]);
    let mut trainer = Trainer::new(step, state).unwrap();
    for (i, j, fails) in [(0, 1, false), (2, 0, false), (3, 0, true), (0, 3, true), (1, 2, false), (1, 2, false)] {
        let indices = [("i", i), ("j", j)].map(|(name, index)| (name, Tensor::new(&[], vec![index as i64]).unwrap()));
        assert_eq!(trainer.step(&Arrays::from_iter(indices)).is_err(), fails);
    }
    let state = trainer.state().unwrap();
    assert_eq!(state.get("total").unwrap().to_f64(), [17.0 + 25.0 + 17.0 + 17.0; 8]);
    assert_eq!(state.get("table").unwrap().to_f64(), [5.0, 6.0, 1.0, 2.0, 1.0, 2.0]);
}

#[test]
fn an_artefact_for_a_gpu_is_built_without_one_and_runs_anywhere() {
    let (scratch, layer) = (Scratch::new(), program("%x: f32[N, 8], %w: f32[8, 8]", LAYER));
    let (source, path) = (scratch.write("layer.ir", layer.to_string()), scratch.path("layer.irc"));
    irc(&["build", &source, "--device", "cuda", "--target-gpu", "sm_90", "-o", &path]).output();
    assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(".target sm_90"));
    let inputs = inputs(&layer, &[("N", 3)]);
    for device in [DeviceKind::CudaSimulator, DeviceKind::Cpu] {
        let mut options = Options::default();
        options.device = device;
        let results = Executable::open(&path, &options).unwrap().run(&inputs).unwrap();
        assert_close(&results, &layer.interpret(&inputs).unwrap(), &format!("on {device:?}"));
    }
}

#[test]
fn the_cache_keeps_the_devices_apart() {
    let (scratch, layer) = (Scratch::new(), program("%x: f32[3, 8], %w: f32[8, 8]", LAYER));
    for device in [DeviceKind::Cpu, DeviceKind::CudaSimulator].repeat(2) {
        let mut options = Options::default();
        (options.device, options.cache) = (device, Some(scratch.path("cache").into()));
        let kernels = layer.compile(&options).unwrap().profile(&inputs(&layer, &[]), 1).unwrap();
        assert_eq!(kernels.iter().any(|kernel| kernel.accesses > 0), device != DeviceKind::Cpu);
    }
}

#[test]
fn the_peak_is_that_of_the_gpu_s_own_steps() {
    let beyond = |arguments, body, arrays: i64| {
        let fused = program(arguments, body).run_passes(&[Pass::Fusion], &pooled()).unwrap();
        fused.stats_with(&pooled()).unwrap().peak_bytes.as_constant().unwrap() - 4 * arrays
    };
    let unpacked =
        beyond("%a: f32[64, 512], %b: f32[512, 512]", "%y = matmul(%a, %b); return %y", (2 * 64 + 512) * 512);
    let partial_sums = beyond("%a: f32[8192, 64]", "%y = sum(%a, axes = [0]); return %y", 8193 * 64);
    assert!(unpacked == 0 && partial_sums > 0, "{unpacked}, {partial_sums}");
}

#[test]
fn kernels_run_while_a_collective_is_under_way() {
    let sharded = parse(
        "mesh world = [tp = 2]
         func f(%x: f32[N, K@tp] on world, %w: f32[K@tp, 6] on world, %z: f32[N@tp, K] on world) {
           %p = matmul(%x, %w) : f32[N, 6] on world
           %all = dist.reshard(%z) : f32[N, K] on world
           %other = exp(%x)
           %y = tanh(%p)
           return %y, %all, %other
         }",
    );
    assert!(sharded.emit(Format::Mlir, &pooled()).unwrap().contains("wait"));
    for options in [pooled(), simulated()] {
        let (executable, inputs) = (sharded.compile(&options).unwrap(), inputs(&sharded, &[("N", 5), ("K", 7)]));
        (0..3).for_each(|_| assert_close(&executable.run(&inputs).unwrap(), &sharded.interpret(&inputs).unwrap(), ""));
    }
}
