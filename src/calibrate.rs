//! Measures this machine with small programs, each of which strains one thing.

use std::time::{Duration, Instant};

use irc_dialects::dist::{self, Cache, Device, Link, Nodes};
use irc_dialects::{Result, error, interrupt};

use crate::{Arrays, Cluster, ElementType, Options, Program};

/// How long each program runs.
const PATIENCE: Duration = Duration::from_millis(250);
/// The arrays that are read to find the cache, from one that any has room for to one that none has.
const SWEEPS_IN_MIB: [usize; 9] = [4, 8, 12, 16, 24, 32, 48, 96, 512];
const LINKS_IN_A_CHAIN: usize = 64;

impl Cluster {
    /// This machine, whose ranks are threads that share it. It takes some seconds, during which nothing else should run.
    ///
    /// The figures hold for compiled code under `options`. `progress` is told what is being measured.
    pub fn calibrate(options: &Options, mut progress: impl FnMut(&str)) -> Result<Self> {
        let options =
            &Options { threads: options.threads, target_cpu: options.target_cpu.clone(), ..Options::default() };
        progress("measuring products");
        let flops = product_rate(ElementType::F32, options)?;
        let others = [ElementType::Bf16, ElementType::F16, ElementType::F64, ElementType::I32];
        let flops_of =
            others.into_iter().map(|element| Ok((element, product_rate(element, options)?))).collect::<Result<_>>()?;
        progress("measuring kernels");
        let (launch, vector_flops) = (launch(options)?, vector_rate(options)?);
        progress("measuring memory");
        let (cache, memory_bandwidth) = memory_rates(options)?;
        progress("measuring collectives");
        let link = link(options)?;
        let device = Device {
            flops,
            flops_of,
            efficiency: 1.0,
            memory: physical_memory()?,
            memory_bandwidth: Some(memory_bandwidth),
            cache: Some(cache),
            vector_flops: Some(vector_flops),
            launch,
            overlaps: true,
        };
        let devices = std::thread::available_parallelism().map_or(1, usize::from) as i64;
        let nodes = Some(Nodes { count: 1, devices, are_threads: true, within: link, between: link });
        let file = "this machine".into();
        Ok(Self(dist::Cluster { file, device, axes: Vec::new(), nodes, two_step: true, overlap: 0.0 }.into()))
    }
}

fn seconds(text: &str, options: &Options) -> Result<f64> {
    let program = Program::parse(text)?;
    seconds_on(&program, &program.random_inputs(0)?, options)
}

/// The median time of a run.
fn seconds_on(program: &Program, inputs: &Arrays, options: &Options) -> Result<f64> {
    let executable = program.compile(options)?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed() < PATIENCE {
        interrupt::check()?;
        let before = Instant::now();
        executable.run(inputs)?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// More digits would be noise.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.2e}").parse().expect("a float reads back")
}

/// A function whose result is `%x0` after so many steps, each of which reads `%x` and gives `%y`.
fn chain(head: &str, step: &str, length: usize) -> String {
    let steps = (0..length).map(|at| step.replace("%x", &format!("%x{at}")).replace("%y", &format!("%x{}", at + 1)));
    format!("{head} {{\n{}\nreturn %x{length}\n}}", steps.collect::<Vec<_>>().join("\n"))
}

fn product_rate(element: ElementType, options: &Options) -> Result<f64> {
    let size = if matches!(element, ElementType::F64 | ElementType::I32) { 256 } else { 768 };
    let text = format!(
        "func f(%a: {element}[{size}, {size}], %b: {element}[{size}, {size}]) {{ %y = matmul(%a, %b) return %y }}"
    );
    Ok(rounded(2.0 * f64::from(size).powi(3) / seconds(&text, options)?))
}

/// Running sums do not fuse, so each is a kernel.
fn launch(options: &Options) -> Result<f64> {
    let text = chain("func f(%x0: f32[256, 4])", "%y = cumsum(%x, axis = 0)", LINKS_IN_A_CHAIN);
    Ok(rounded(seconds(&text, options)? / LINKS_IN_A_CHAIN as f64))
}

/// The rate at which the cost model's own count of a kernel's arithmetic gives its time.
fn vector_rate(options: &Options) -> Result<f64> {
    let text =
        "func f(%x: f32[512, 1024], %g: f32[1024]) { %a = gelu(%x) %n = rms_norm(%a, %g) %p = softmax(%n) return %p }";
    let counting = Cluster::parse("[device]\nflops = 1\nvector_flops = 1\nmemory = 1e15")?;
    let counting = Options { cluster: Some(counting), ..Options::default() };
    let stats = Program::parse(text)?.run_passes(&[crate::Pass::Fusion], &counting)?.stats_with(&counting)?;
    Ok(rounded(stats.step_seconds.unwrap_or(0.0) / seconds(text, options)?))
}

/// The cache ends where reading has slowed half way to the speed of memory.
fn memory_rates(options: &Options) -> Result<(Cache, f64)> {
    let mut rates = Vec::new();
    for mib in SWEEPS_IN_MIB {
        let rows = mib * 64;
        let text = format!("func f(%a: f32[4096]) {{ %y = broadcast(%a, shape = [{rows}, 4096]) return %y }}");
        let filling = Program::parse(&text)?;
        let array = filling.compile(options)?.run(&filling.random_inputs(0)?)?;
        let text = format!("func f(%y: f32[{rows}, 4096]) {{ %s = sum(%y, axes = [1]) return %s }}");
        rates.push((mib << 20) as f64 / seconds_on(&Program::parse(&text)?, &array, options)?);
    }
    let (fastest, slowest) = (rates.iter().copied().fold(0.0, f64::max), rates[rates.len() - 1]);
    let last_cached = rates.iter().rposition(|&rate| rate >= (fastest + slowest) / 2.0).unwrap_or(0);
    Ok((Cache { size: (SWEEPS_IN_MIB[last_cached] << 20) as f64, bandwidth: rounded(fastest) }, rounded(slowest)))
}

/// Between two ranks, from a chain of all-gathers of two sizes.
fn link(options: &Options) -> Result<Link> {
    let gather = |elements: usize| {
        let head = format!("mesh m = [p = 2]\nfunc f(%x0: f32[{elements}] on m)");
        let step = format!(
            "%y.half = dist.reshard(%x) : f32[{elements}@p] on m\n%y = dist.reshard(%y.half) : f32[{elements}] on m"
        );
        seconds(&chain(&head, &step, LINKS_IN_A_CHAIN), options).map(|all| all / LINKS_IN_A_CHAIN as f64)
    };
    const LARGE: usize = 1 << 19;
    let (small, large) = (gather(2)?, gather(LARGE)?);
    let received = (LARGE / 2 * size_of::<f32>()) as f64;
    Ok(Link { bandwidth: rounded(received / (large - small).max(large / 2.0)), latency: rounded(small) })
}

fn physical_memory() -> Result<f64> {
    let unknown = |cause: &dyn std::fmt::Display| error!(Io, "cannot tell the size of the memory: {cause}");
    let text = std::fs::read_to_string("/proc/meminfo").map_err(|cause| unknown(&cause))?;
    let kib = text.strip_prefix("MemTotal:").and_then(|rest| rest.split_whitespace().next()?.parse::<f64>().ok());
    kib.map(|kib| rounded(1024.0 * kib)).ok_or_else(|| unknown(&"/proc/meminfo does not begin with it"))
}
