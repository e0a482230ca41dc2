//! Loops that update or grow what they carry, on a device that counts what it is asked for.

mod overlap;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use irc_dialects::dist::Alone;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function};
use irc_dialects::shape::Bindings;
use irc_dialects::{Name, Result, text};
use irc_passes::{Context, Pass, Progress};

use super::Compiled;
use crate::code::{self, Code};
use crate::cpu::{CpuDevice, Settings};
use crate::device::{BoundCall, Device, Stream};
use crate::engine::{Engine, Interpreter};
use crate::{CodeOptions, Processor, lock};

/// Adds up the bytes that are allocated, copied and downloaded, and the elements that kernels touch.
struct Metered<T> {
    inner: T,
    cost: Arc<AtomicUsize>,
    launches: Launches,
}

/// The thread of each launch that has ended.
type Launches = Arc<Mutex<Vec<Thread>>>;

fn metered(function: &Function, cost: &Arc<AtomicUsize>, launches: &Launches) -> Box<dyn Engine> {
    let settings = Settings::new(function, &CodeOptions::default()).unwrap();
    let (program, Code::Cpu(code)) = code::Settings::Cpu(settings).generate(function).unwrap() else { unreachable!() };
    let (library, cost, launches) = (Arc::new(code.load().unwrap()), cost.clone(), launches.clone());
    Box::new(Compiled::new(program, move |_| {
        Ok(Metered { inner: CpuDevice::new(library.clone(), settings), cost: cost.clone(), launches: launches.clone() })
    }))
}

impl<D: Device> Device for Metered<D> {
    type Buffer = D::Buffer;
    type Stream<'a> = Metered<D::Stream<'a>>;

    fn stream(&self) -> Result<Self::Stream<'_>> {
        Ok(Metered { inner: self.inner.stream()?, cost: self.cost.clone(), launches: self.launches.clone() })
    }

    fn finish_setup(&mut self) {
        self.inner.finish_setup();
    }
}

impl<S: Stream> Stream for Metered<S> {
    type Buffer = S::Buffer;

    fn allocate(&mut self, bytes: usize) -> Result<S::Buffer> {
        self.cost.fetch_add(bytes, Relaxed);
        self.inner.allocate(bytes)
    }

    fn upload(&mut self, tensor: Tensor) -> Result<S::Buffer> {
        self.inner.upload(tensor)
    }

    fn download(&mut self, buffer: &S::Buffer, element: ElementType, shape: &[usize]) -> Result<Tensor> {
        self.inner
            .download(buffer, element, shape)
            .inspect(|array| _ = self.cost.fetch_add(array.bytes().len(), Relaxed))
    }

    unsafe fn copy(&mut self, from: &S::Buffer, bytes: usize, to: &S::Buffer, offset: usize) -> Result<()> {
        self.cost.fetch_add(bytes, Relaxed);
        // SAFETY: as the caller promises.
        unsafe { self.inner.copy(from, bytes, to, offset) }
    }

    unsafe fn launch(&mut self, calls: &[BoundCall]) -> Result<()> {
        self.cost.fetch_add(calls.iter().map(|call| call.work as usize).sum(), Relaxed);
        // SAFETY: as the caller promises.
        unsafe { self.inner.launch(calls) }.inspect(|()| lock(&self.launches).push(thread::current()))
    }

    fn guard(&mut self, buffer: &mut S::Buffer, bytes: usize) -> Result<()> {
        self.inner.guard(buffer, bytes)
    }

    fn keeps_addresses(&self) -> bool {
        self.inner.keeps_addresses()
    }

    fn check_guards(&mut self) -> Result<()> {
        self.inner.check_guards()
    }
}

const X: [f32; 3] = [1.0, 2.0, 4.0];

/// What a stack starts as.
enum Start {
    /// A row more than there are turns, each `-X`.
    Room,
    Empty,
}

/// A loop of `%n` turns, in which `body` makes `%next` of `%stack`. In turn `%i`, `%row` is `X` times `%i + 1`.
/// It returns the last stack, and the first, which it must leave alone.
fn counted(start: Start, body: &str) -> Function {
    let (rows, start, defines) = match start {
        Start::Room => ("N", "neg(%room)", ""),
        Start::Empty => ("L", "full(shape = [0, 3], value = 0)", ", defines = [L]"),
    };
    let source = format!(
        "func f(%n: i64[], %x: f32[3], %room: f32[N, 3]) {{
           %zero = full(shape = [], value = 0, dtype = i64)
           %go = less(%zero, %n)
           %start = {start}
           %turns, %all = cf.while(%go, %zero, %start{defines}) {{ |%i: i64[], %stack: f32[{rows}, 3]|
             %count = add(%i, 1)
             %scale = cast(%count, to = f32)
             %row = mul(%x, %scale)
             {body}
             %again = less(%count, %n)
             yield %again, %count, %next
           }}
           return %all, %start
         }}"
    );
    text::parse(&source, "test").unwrap_or_else(|error| panic!("{error}"))
}

fn fused(function: &Function) -> Function {
    let (mut progress, mut function) = (Progress::evident_in(function), function.clone());
    for pass in progress.schedule(&[Pass::Fusion]) {
        function = progress.run(pass, &function, &mut Context::default()).unwrap();
    }
    function
}

/// The elements of the last stack.
fn run(engine: &dyn Engine, turns: i32) -> Vec<f32> {
    let (rows, mut bindings) = (turns as usize + 1, Bindings::default());
    bindings.set_symbol(Name::new("N"), rows as i64);
    let mut arguments = [
        Tensor::new(&[], vec![i64::from(turns)]),
        Tensor::new(&[3], X.to_vec()),
        Tensor::new(&[rows, 3], X.repeat(rows)),
    ]
    .map(Result::ok);
    let outputs =
        engine.load(0, Vec::new(), &Bindings::default()).unwrap().run(&bindings, &mut arguments, &Alone).unwrap();
    assert!(outputs[1].to_vec::<f32>().unwrap().chunks(3).all(|row| row == X.map(|x| -x)));
    outputs[0].to_vec().unwrap()
}

/// However the loop is run, it leaves rows that are `X` times `factors(turns)`. Says whether ten times the turns cost
/// at most 13 times as much.
#[track_caller]
fn is_linear_and_gives(source: Function, factors: impl Fn(i32) -> Vec<i32>) -> bool {
    let (function, cost) = (fused(&source), Arc::new(AtomicUsize::new(0)));
    let metered = metered(&function, &cost, &Launches::default());
    let guarded = crate::compile(&function, &CodeOptions { guard_pages: true, ..CodeOptions::default() }).unwrap();
    let on_gpu = CodeOptions { device: Processor::CudaSimulator, ..CodeOptions::default() };
    let simulated = crate::compile(&function, &on_gpu).unwrap();
    let engines: [&dyn Engine; 5] =
        [&*metered, &*guarded, &*simulated, &Interpreter(source.into()), &Interpreter(function.into())];
    for turns in [0, 1, 2, 37] {
        let expected: Vec<f32> = factors(turns).into_iter().flat_map(|factor| X.map(|x| x * factor as f32)).collect();
        for (number, engine) in engines.into_iter().enumerate() {
            assert_eq!(run(engine, turns), expected, "after {turns} turns of engine {number}");
        }
    }
    let [few, many] = [100, 1000].map(|turns| {
        cost.store(0, Relaxed);
        run(&*metered, turns);
        cost.load(Relaxed)
    });
    many <= 13 * few
}

fn counting_then_room(turns: i32) -> Vec<i32> {
    (1..=turns).chain([-1]).collect()
}

#[test]
fn a_scatter_updates_what_a_loop_carries_in_place() {
    assert!(is_linear_and_gives(counted(Start::Room, "%next = scatter(%stack, %i, %row)"), counting_then_room));
}

#[test]
fn so_it_does_through_views() {
    let body = "%wide = reshape(%stack, shape = [N, 1, 3])
                %layer = reshape(%row, shape = [1, 3])
                %written = scatter(%wide, %i, %layer)
                %next = reshape(%written, shape = [N, 3])";
    assert!(is_linear_and_gives(counted(Start::Room, body), counting_then_room));
}

#[test]
fn so_it_does_in_a_branch() {
    let body = "%parity = rem(%i, 2)
                %is_even = equal(%parity, 0)
                %next = cf.if(%is_even) { %written = scatter(%stack, %i, %row) yield %written } { yield %stack }";
    let factors = |turns| (0..=turns).map(|i| if i < turns && i % 2 == 0 { i + 1 } else { -1 }).collect();
    assert!(is_linear_and_gives(counted(Start::Room, body), factors));
}

#[test]
fn so_it_does_in_an_inner_loop() {
    let body = "%once = less(%i, %count)
                %next = cf.while(%once, %stack) { |%inner: f32[N, 3]|
                  %written = scatter(%inner, %i, %row, reduce = \"sum\")
                  %never = less(%count, %i)
                  yield %never, %written
                }";
    assert!(is_linear_and_gives(counted(Start::Room, body), |turns| (0..turns).chain([-1]).collect()));
}

#[test]
fn so_it_does_where_the_old_value_is_read_after_it() {
    let body = "%written = scatter(%stack, %i, %row)
                %old = gather(%stack, %i)
                %new = gather(%written, %i)
                %sum = add(%old, %new)
                %next = scatter(%written, %count, %sum)";
    let factors = |turns| (1..=turns).chain([turns * (turns + 1) / 2 - 1]).collect();
    assert!(is_linear_and_gives(counted(Start::Room, body), factors));
}

#[test]
fn a_value_that_is_needed_after_its_update_is_copied() {
    let body = "%written = scatter(%stack, %i, %row)
                %change = sub(%written, %stack)
                %next = add(%written, %change)";
    let factors = |turns| (1..=turns).map(|count| 2 * count + 1).chain([-1]).collect();
    assert!(!is_linear_and_gives(counted(Start::Room, body), factors));
}

#[test]
fn a_concat_appends_to_what_a_loop_carries() {
    let body = "%layer = reshape(%row, shape = [1, 3])
                %negated = neg(%layer)
                %next = concat(%stack, %layer, %negated)";
    let factors = |turns| (1..=turns).flat_map(|count| [count, -count]).collect();
    assert!(is_linear_and_gives(counted(Start::Empty, body), factors));
}

#[test]
fn two_appends_to_one_value_do_not_share_its_room() {
    let body = "%layer = reshape(%row, shape = [1, 3])
                %negated = neg(%layer)
                %kept = concat(%stack, %layer)
                %other = concat(%stack, %negated)
                %always = less(%i, %count)
                %next = cf.if(%always) { yield %kept } { yield %other }";
    assert!(!is_linear_and_gives(counted(Start::Empty, body), |turns| (1..=turns).collect()));
}
