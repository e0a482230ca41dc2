//! Which kernels run while a collective is under way, on two ranks that are threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use irc_dialects::dist::{Communicator, Fill, RankGroup};
use irc_dialects::interp::Tensor;
use irc_dialects::interrupt::Interrupt;
use irc_dialects::ir::{ElementType, Function, Reducer};
use irc_dialects::shape::Bindings;
use irc_dialects::{Name, Result, ensure, text};

use super::{Launches, fused, metered};
use crate::engine::{Engine, Instance, Interpreter};
use crate::lock;
use crate::ranks::{RankMode, Ranks};

/// Rows of 2 kB that are, and that are not, worth a thread.
const MANY: usize = 1024;
const FEW: usize = 4;

/// Comes before each all-reduce and all-gather.
type Gate = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// An engine, an instance or a link, whose collectives pass a gate.
struct Gated<T>(T, Gate);

impl Engine for Gated<Box<dyn Engine>> {
    fn load(&self, rank: usize, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>> {
        Ok(Box::new(Gated(self.0.load(rank, weights, coords)?, self.1.clone())))
    }
}

impl Instance for Gated<Box<dyn Instance>> {
    fn run(&self, sizes: &Bindings, arguments: &mut [Option<Tensor>], link: &dyn Communicator) -> Result<Vec<Tensor>> {
        self.0.run(sizes, arguments, &Gated(link, self.1.clone()))
    }
}

impl Communicator for Gated<&dyn Communicator> {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        self.0.new_array(element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        self.1().and_then(|()| self.0.all_reduce(group, reducer, term))
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.0.reduce_scatter(group, reducer, term, counts)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.1().and_then(|()| self.0.all_gather(group, block, counts))
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        self.0.all_to_all(group, data, sent, received)
    }

    fn permute(&self, ty: ElementType, sends: &[(usize, Tensor)], receives: &[(usize, usize)]) -> Result<Vec<Tensor>> {
        self.0.permute(ty, sends, receives)
    }
}

struct Case {
    function: Arc<Function>,
    launches: Launches,
}

impl Case {
    /// `%terms` is partial and `%rows` is split.
    fn new(body: &[&str]) -> Self {
        let body = body.join("\n");
        let source = format!(
            "mesh m = [x = 2]
             func f(%terms: f32[N, 512] on m partial sum(x), %rows: f32[N@x, 512] on m, %whole: f32[N, 512] on m) {{
               {body}
             }}"
        );
        let function = text::parse(&source, "test").unwrap_or_else(|error| panic!("{error}"));
        Self { function: fused(&function).into(), launches: Launches::default() }
    }

    fn load(&self, engine: &dyn Engine) -> Result<Ranks> {
        Ranks::load(self.function.clone(), engine, RankMode::Threads)
    }

    fn run_on(&self, engine: &dyn Engine, rows: usize) -> Result<Vec<Vec<f32>>> {
        let ranks = self.load(engine)?;
        lock(&self.launches).clear();
        results(&ranks, rows)
    }

    fn run(&self, rows: usize, gate: impl Fn() -> Result<()> + Send + Sync + 'static) -> Result<Vec<Vec<f32>>> {
        let engine = metered(&self.function, &Arc::default(), &self.launches);
        self.run_on(&Gated(engine, Arc::new(gate)), rows)
    }

    /// For each launch of a right run, whether another thread than the rank's made it.
    fn handed_over(&self, rows: usize) -> Vec<bool> {
        let expected = self.run_on(&Interpreter(self.function.clone()), rows).unwrap();
        assert!(self.run(rows, || Ok(())).unwrap() == expected);
        lock(&self.launches).iter().map(|thread| thread.name() == Some("irc-overlap")).collect()
    }

    /// The results are right even if no collective goes on before all ranks have run all their kernels.
    #[track_caller]
    fn assert_kernels_need_not_wait(&self) {
        let (count, launches) = (self.handed_over(MANY).len(), self.launches.clone());
        assert!(count >= 2, "each rank has a kernel");
        let results = self.run(MANY, move || wait_until(|| lock(&launches).len() == count)).unwrap();
        assert!(results == self.run_on(&Interpreter(self.function.clone()), MANY).unwrap());
    }
}

fn results(ranks: &Ranks, rows: usize) -> Result<Vec<Vec<f32>>> {
    let mut bindings = Bindings::default();
    bindings.set_symbol(Name::new("N"), rows as i64);
    let array = |period: usize| Tensor::new(&[rows, 512], (0..rows * 512).map(|at| (at % period) as f32).collect());
    ranks.run(&bindings, &[array(3)?, array(5)?, array(7)?])?.iter().map(Tensor::to_vec).collect()
}

/// The deadline only turns a hang into a failure.
fn wait_until(condition: impl Fn() -> bool) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        ensure!(Instant::now() < deadline, Run, "a collective is held up for ever");
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

const REDUCE: &str = "%total = dist.reshard(%terms) : f32[N, 512] on m";
const SQUARE: &str = "%product = mul(%whole, %whole)";
const RETURN: &str = "return %total, %product";

#[test]
fn a_later_kernel_runs_while_a_collective_is_under_way() {
    Case::new(&[REDUCE, SQUARE, RETURN]).assert_kernels_need_not_wait();
}

#[test]
fn so_does_an_earlier_kernel() {
    Case::new(&[SQUARE, REDUCE, RETURN]).assert_kernels_need_not_wait();
}

#[test]
fn collectives_in_a_row_are_all_under_way() {
    let gather = "%gathered = dist.reshard(%rows) : f32[N, 512] on m";
    Case::new(&[gather, REDUCE, SQUARE, "return %gathered, %total, %product"]).assert_kernels_need_not_wait();
}

#[test]
fn a_small_collective_takes_no_thread() {
    let case = Case::new(&[REDUCE, SQUARE, RETURN]);
    assert_eq!([case.handed_over(FEW), case.handed_over(MANY)], [[false; 2], [true; 2]]);
}

#[test]
fn nor_does_one_whose_result_is_needed_at_once() {
    assert_eq!(Case::new(&[REDUCE, "%product = mul(%total, %whole)", RETURN]).handed_over(MANY), [false; 2]);
}

#[test]
fn the_runs_of_several_threads_are_all_under_way_at_once_and_keep_apart() {
    const SIZES: [usize; 4] = [FEW, FEW + 1, MANY, MANY + 1];
    let (case, arrived) = (Case::new(&[REDUCE, SQUARE, RETURN]), AtomicUsize::new(0));
    let wait_for_all = move || {
        arrived.fetch_add(1, SeqCst);
        wait_until(|| arrived.load(SeqCst) >= 2 * SIZES.len())
    };
    let engine = Gated(metered(&case.function, &Arc::default(), &case.launches), Arc::new(wait_for_all));
    let ranks = &case.load(&engine).unwrap();
    let all = std::thread::scope(|scope| {
        SIZES.map(|rows| scope.spawn(move || results(ranks, rows))).map(|run| run.join().unwrap().unwrap())
    });
    for (rows, found) in SIZES.into_iter().zip(all) {
        assert!(found == case.run_on(&Interpreter(case.function.clone()), rows).unwrap(), "with {rows} rows");
    }
}

#[test]
fn a_collective_that_fails_on_one_rank_ends_the_run() {
    let has_failed = AtomicBool::new(false);
    let fail_once = move || {
        ensure!(has_failed.swap(true, SeqCst), Run, "the line is down");
        Ok(())
    };
    let error = Case::new(&[REDUCE, SQUARE, RETURN]).run(MANY, fail_once).unwrap_err();
    assert!(error.message().contains("%total") && error.message().contains("the line is down"), "{error}");
}

#[test]
fn an_interrupt_reaches_the_kernels_beside_a_collective() {
    let case = Case::new(&[REDUCE, SQUARE, RETURN]);
    let interrupt = Interrupt::new(|| std::thread::current().name() == Some("irc-overlap"));
    let error = interrupt.during(|| case.run(MANY, || Ok(()))).unwrap_err();
    assert!(error.message().contains("interrupted") && lock(&case.launches).is_empty(), "{error}");
}
