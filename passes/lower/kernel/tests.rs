//! Compiles small kernels for every processor family that the host runs, and holds them against plain Rust.

use bytemuck::Pod;
use half::{bf16, f16};
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::{KernelBuilder, Val};
use crate::lower::cpu::jit::MachineCode;
use crate::lower::launch::{Buffer, Phase, Slot, Status};
use crate::lower::{Cpu, Target};

fn targets() -> impl Iterator<Item = Target> {
    let cpus = [Cpu::Portable, Cpu::Avx2, Cpu::Avx512].into_iter().filter(|&cpu| cpu <= Cpu::host());
    cpus.map(|cpu| Target { cpu, threads: 1, streams: true })
}

fn call<A: Pod, B: Pod>(phase: &Phase, cpu: Cpu, inputs: &[&[A]], output: &mut [B]) -> Status {
    let library = MachineCode::compile(std::slice::from_ref(&phase.kernel), cpu).unwrap().load().unwrap();
    let mut word = |slot: &Slot| match *slot {
        Slot::Buffer(Buffer::Input(number)) => inputs[number].as_ptr() as u64,
        Slot::Buffer(_) => output.as_mut_ptr() as u64,
        Slot::Size(_) => unreachable!("sizes are constant here"),
    };
    let frame: Vec<u64> = phase.frame.iter().map(&mut word).collect();
    let mut status = Status::default();
    // SAFETY: each test's kernel keeps within the arrays that it passes.
    unsafe { library.function(0)(frame.as_ptr(), 0, 1, std::ptr::null_mut(), &mut status) };
    status
}

/// Applies `body` to equally long arrays, once for each target.
fn map<A: Pod, B: Pod>(
    (from, to): (ElementType, ElementType),
    inputs: &[&[A]],
    body: impl Fn(&KernelBuilder, &[Val]) -> Val,
    check: impl Fn(usize, B),
) {
    for target in targets() {
        let (k, lanes, length) = (KernelBuilder::new(target.capabilities()), target.lanes(), inputs[0].len());
        k.for_each(0, length, lanes, |at| {
            let mask = Some(k.first_lanes(k.sub(length, at), lanes));
            let load = |number| k.load(k.buffer(Buffer::Input(number), from), at, lanes, mask);
            let result = body(&k, &(0..inputs.len()).map(load).collect::<Vec<_>>());
            k.store(k.buffer(Buffer::Output(0), to), at, result, mask);
        });
        let mut output = vec![B::zeroed(); length];
        call(&k.finish(Dim::ONE, Dim::ONE), target.cpu, inputs, &mut output);
        output.into_iter().enumerate().for_each(|(at, got)| check(at, got));
    }
}

const EDGES: [f32; 16] = {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 1e-42, 1e30, -1e30, inf, -inf, nan]
};

/// Floats of every size, and many of moderate size.
fn floats() -> Vec<f32> {
    let everywhere = (0..u32::MAX).step_by(100_003).map(f32::from_bits);
    everywhere.chain((-22_000..22_000).map(|step| step as f32 * 0.005_01)).chain(EDGES).collect()
}

fn is_within(got: f32, exact: f64, units: f64) -> bool {
    let want = exact as f32;
    if want.is_nan() || got.is_nan() || want.is_infinite() || exact == 0.0 {
        return got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan());
    }
    (f64::from(got) - exact).abs() <= units * f64::from(want.abs().next_up() - want.abs())
}

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

/// Each with the C library's, and how many units in the last place it may be from that in `f32` and in `f64`.
type Function = (&'static str, fn(&KernelBuilder, Val) -> Val, fn(f64) -> f64, [f64; 2]);
const FUNCTIONS: [Function; 7] = [
    ("exp", KernelBuilder::exp, f64::exp, [1.5, 1.0]),
    ("log", KernelBuilder::log, f64::ln, [1.5, 1.0]),
    ("tanh", KernelBuilder::tanh, f64::tanh, [6.0, 4.0]),
    ("erf", KernelBuilder::erf, |x| erf(x), [6.5, 2.0]),
    ("sin", KernelBuilder::sin, f64::sin, [1.0, 3.0]),
    ("cos", KernelBuilder::cos, f64::cos, [1.0, 3.0]),
    ("atan", KernelBuilder::atan, f64::atan, [3.0, 3.0]),
];

#[test]
fn elementary_functions_are_accurate_everywhere() {
    let xs = floats();
    for (name, ours, exact, [units, _]) in FUNCTIONS {
        let check = |at: usize, got| assert!(is_within(got, exact(xs[at].into()), units), "{name}({}) = {got}", xs[at]);
        map((ElementType::F32, ElementType::F32), &[&xs], |k, x| ours(k, x[0]), check);
    }
}

#[test]
fn elementary_functions_of_doubles_are_accurate_everywhere() {
    let everywhere = (0..u64::MAX).step_by(400_000_000_000_031).map(f64::from_bits);
    let moderate = (-22_000..22_000)
        .flat_map(|step| [0.000_301, 0.034_1, std::f64::consts::FRAC_PI_2].map(|by| f64::from(step) * by));
    let xs: Vec<f64> = everywhere.chain(moderate).chain(EDGES.map(f64::from)).collect();
    for (name, ours, exact, [_, units]) in FUNCTIONS {
        map(
            (ElementType::F64, ElementType::F64),
            &[&xs],
            |k, x| ours(k, x[0]),
            |at, got: f64| {
                let want = exact(xs[at]);
                let is_close = want.is_finite() && got.to_bits().abs_diff(want.to_bits()) as f64 <= units;
                assert!(
                    is_close || got == want && want.is_infinite() || got.is_nan() && want.is_nan(),
                    "{name}({}) = {got}, not {want}",
                    xs[at]
                );
            },
        );
    }
}

#[test]
fn pow_follows_c() {
    let sweep = floats().into_iter().step_by(97).chain(EDGES);
    let (xs, ys): (Vec<f32>, Vec<f32>) =
        sweep.flat_map(|x| EDGES.into_iter().chain([0.3, -7.7, 41.0]).map(move |y| (x, y))).unzip();
    let check = |at: usize, got| {
        let (x, y) = (xs[at], ys[at]);
        let exact = f64::from(x).powf(y.into());
        // Whether a signalling NaN to the power of 0 is 1 differs between libraries.
        assert!(is_within(got, exact, 1.0) || (x.is_nan() && y == 0.0), "pow({x}, {y}) = {got}");
    };
    map((ElementType::F32, ElementType::F32), &[&xs, &ys], |k, x| k.pow(x[0], x[1]), check);
}

#[test]
fn half_precision_converts_exactly() {
    let same = |got: f32, want: f32| assert!(is_within(got, want.into(), 0.0), "{got} is not {want}");
    let all: Vec<u16> = (0..=u16::MAX).collect();
    map(
        (ElementType::F16, ElementType::F32),
        &[&all],
        |_, x| x[0],
        |at, got| same(got, f16::from_bits(all[at]).into()),
    );
    let xs = floats();
    map(
        (ElementType::F32, ElementType::F16),
        &[&xs],
        |_, x| x[0],
        |at, got: f16| same(got.into(), f16::from_f32(xs[at]).into()),
    );
    map(
        (ElementType::F32, ElementType::F32),
        &[&xs],
        |k, x| k.cast(x[0], ElementType::Bf16),
        |at, got| same(got, bf16::from_f32(xs[at]).into()),
    );
}

#[test]
fn casts_to_integers_saturate() {
    let xs = floats();
    let cast = |to| move |k: &KernelBuilder, x: &[Val]| k.cast(x[0], to);
    map((ElementType::F32, ElementType::I64), &[&xs], cast(ElementType::I64), |at, got: i64| {
        assert_eq!(got, xs[at] as i64)
    });
    map((ElementType::F32, ElementType::U8), &[&xs], cast(ElementType::U8), |at, got: u8| {
        assert_eq!(got, xs[at] as u8)
    });
    map((ElementType::F32, ElementType::Bool), &[&xs], cast(ElementType::Bool), |at, got: u8| {
        assert_eq!(got, u8::from(xs[at] != 0.0))
    });
}

#[test]
fn integer_division_never_traps() {
    let (a, b) = ([7, -7, 7, -7, 5, i32::MIN, 6], [2, 2, -2, -2, 0, -1, -3]);
    let types = (ElementType::I32, ElementType::I32);
    let expect = |want: [i32; 7]| move |at: usize, got: i32| assert_eq!(got, want[at]);
    map(types, &[&a, &b], |k, x| k.div(x[0], x[1]), expect([3, -3, -3, 3, 0, i32::MIN, -2]));
    map(types, &[&a, &b], |k, x| k.floor_div(x[0], x[1]), expect([3, -4, -4, 3, 0, i32::MIN, -2]));
    map(types, &[&a, &b], |k, x| k.floor_mod(x[0], x[1]), expect([1, 1, -1, -1, 0, 0, 0]));
    map(types, &[&a, &b], |k, x| k.pow(x[0], x[1]), expect([49, 49, 0, 0, 1, 0, 0]));
}

#[test]
fn a_square_is_transposed_and_gathered_back() {
    for target in targets() {
        let (k, side) = (KernelBuilder::new(target.capabilities()), target.lanes());
        let (input, output) =
            (k.buffer(Buffer::Input(0), ElementType::F32), k.buffer(Buffer::Output(0), ElementType::F32));
        let rows: Vec<Val> = (0..side).map(|row| k.load(input, row * side, side, None)).collect();
        for (number, column) in k.transpose(&rows).into_iter().enumerate() {
            let places = k.mul_add(k.iota(ElementType::I64, side), side, number);
            k.store(output, places, k.add(column, k.load(input, places, side, None)), None);
        }
        let xs: Vec<f32> = (0..side * side).map(|x| x as f32).collect();
        let mut doubled = vec![0f32; xs.len()];
        call(&k.finish(Dim::ONE, Dim::ONE), target.cpu, &[&xs], &mut doubled);
        assert_eq!(doubled, xs.iter().map(|x| 2.0 * x).collect::<Vec<_>>());
    }
}

#[test]
fn a_failed_check_reports_its_lane() {
    let k = KernelBuilder::new(Target::host().capabilities());
    let indices = k.load(k.buffer(Buffer::Input(0), ElementType::I32), 0, 4, None);
    let fault = crate::lower::launch::Fault { message: "out of range".into(), offset: None };
    k.fail_if(k.not(k.in_range(indices, 5)), fault, indices, k.index(5));
    let status = call::<i32, u8>(&k.finish(Dim::ONE, Dim::ONE), Cpu::host(), &[&[0, 4, -9, 1]], &mut []);
    assert_eq!((status.fault, status.value, status.limit), (1, -9, 5));
}

#[test]
fn invariants_leave_loops_but_not_branches() {
    let k = KernelBuilder::new(Target::host().capabilities());
    let (begin, end) = k.task_range();
    let mut made = Vec::new();
    k.for_each(0, 8, 1, |turn| {
        made.extend([k.mul(begin, end), k.mul(begin, turn)]);
        k.when(k.less(turn, 3), || made.push(k.sub(end, begin)));
    });
    assert_eq!(made.iter().map(|&value| k.in_scope(value)).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(k.mul(begin, end), made[0]);
}
