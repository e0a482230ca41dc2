//! Partitioned programs on threads.

use std::cell::Cell;
use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::dist::{Communicator, Fill, RankGroup, concatenate, end_to_end, stretch_of};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function, Reducer};
use irc_dialects::shape::Bindings;
use irc_passes::{Context, Pass, Progress};

use crate::engine::Interpreter;
use crate::heap::Heap;
use crate::ranks::common::{combined, even_counts};
use crate::ranks::{RankMode, Ranks};

/// Does each collective by messages between pairs, as a network would, and counts the bytes that reach its rank.
struct Meter<'a> {
    link: &'a dyn Communicator,
    bytes: Cell<usize>,
}

impl Meter<'_> {
    /// Sends each member its array, and gives the array from each.
    fn swap(&self, group: &RankGroup, arrays: Vec<Tensor>, counts: &[usize]) -> Result<Vec<Tensor>> {
        let mut sends: Vec<_> = group.ranks().iter().copied().zip(arrays).collect();
        let mut receives: Vec<_> = group.ranks().iter().copied().zip(counts.iter().copied()).collect();
        let (_, own) = sends.remove(group.position());
        receives.remove(group.position());
        let mut arrived = self.permute(own.element(), &sends, &receives)?;
        arrived.insert(group.position(), own);
        Ok(arrived)
    }

    fn joined(&self, arrays: &[Tensor]) -> Result<Tensor> {
        self.new_array(arrays[0].element(), arrays.iter().map(Tensor::count).sum(), &mut |bytes| {
            concatenate(arrays, bytes);
            Ok(())
        })
    }
}

fn cut(array: &Tensor, counts: &[usize]) -> Result<Vec<Tensor>> {
    end_to_end(counts).map(|range| stretch_of(array, range)).collect()
}

impl Communicator for Meter<'_> {
    fn rank(&self) -> usize {
        self.link.rank()
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        self.link.new_array(element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        let counts = even_counts(term.count(), group.size());
        self.all_gather(group, &self.reduce_scatter(group, reducer, term, &counts)?, &counts)
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let terms = self.swap(group, cut(term, counts)?, &vec![counts[group.position()]; group.size()])?;
        combined(&Heap::default(), reducer, &terms)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.joined(&self.swap(group, vec![block.clone(); group.size()], counts)?)
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        self.joined(&self.swap(group, cut(data, sent)?, received)?)
    }

    fn permute(
        &self,
        element: ElementType,
        sends: &[(usize, Tensor)],
        receives: &[(usize, usize)],
    ) -> Result<Vec<Tensor>> {
        let arrived = self.link.permute(element, sends, receives)?;
        self.bytes.update(|bytes| bytes + arrived.iter().map(|array| array.bytes().len()).sum::<usize>());
        Ok(arrived)
    }
}

fn loaded(from: &str, body: &str) -> (Arc<Function>, Ranks, Tensor) {
    let text = format!("mesh m = [x = 2, y = 4]\nfunc f(%a: f32{from}) {{\n{body}\nreturn %next_a }}");
    let mut function = irc_dialects::text::parse(&text, "test").unwrap();
    let mut progress = Progress::evident_in(&function);
    for pass in progress.schedule(&[Pass::Partition]) {
        function = progress.run(pass, &function, &mut Context::default()).unwrap();
    }
    let function = Arc::new(function);
    let ranks = Ranks::load(function.clone(), &Interpreter(function.clone()), RankMode::Threads).unwrap();
    (function, ranks, Tensor::new(&[16, 8], (0..128u8).map(f32::from).collect()).unwrap())
}

#[test]
fn the_reported_bytes_are_those_that_the_busiest_rank_receives() {
    let layouts = ["[16, 8] on m", "[16@y, 8] on m", "[16@x, 8@y] on m", "[16, 8@(y, x)] on m", "[{2, 8@y}, 8@x] on m"];
    let sources = layouts.iter().chain(&["[16, 8] on m partial sum(x, y)", "[16@x, 8] on m partial max(y)"]);
    let reshards = sources.flat_map(|&from| layouts.map(|to| (from, format!("%next_a = dist.reshard(%a) : f32{to}"))));
    let shift = ("[16@y, 8] on m", "%next_a = roll(%a, shifts = [1], axes = [0])".to_owned());
    for (from, body) in reshards.chain([shift]) {
        let ((program, ranks, array), bindings) = (loaded(from, &body), Bindings::default());
        let argument = ranks.scatter(0, &array, &bindings).unwrap();
        let received = ranks.on_each(|link| {
            let (rank, meter) = (link.rank(), Meter { link, bytes: Cell::new(0) });
            let (bindings, block) = (ranks.with_coords(rank, &bindings), &argument.blocks[rank]);
            let run = |link| ranks.instances[rank].run(&bindings, &mut [Some(block.clone())], link);
            assert_eq!(run(&meter)?[0].bytes(), run(link)?[0].bytes(), "{from} {body}");
            Ok(meter.bytes.get() as i64)
        });
        assert_eq!(
            received.unwrap().into_iter().max(),
            irc_passes::sharding::cost::Totals::of(&program).unwrap().comm_bytes.as_constant(),
            "{from} {body}"
        );
    }
}

#[test]
fn an_output_goes_back_in_without_leaving_its_ranks() {
    let ((_, ranks, array), bindings) = (loaded("[16@y, 8] on m", "%next_a = add(%a, 1)"), Bindings::default());
    let mut state = ranks.scatter(0, &array, &bindings).unwrap();
    for _ in 0..3 {
        state = ranks.run_sharded(&bindings, &mut [Some(state)]).unwrap().remove(0);
        assert!(state.blocks.iter().all(|block| block.shape() == [4, 8]));
    }
    assert!(ranks.gather(&state, &bindings).unwrap().to_f64().into_iter().eq((3..131).map(f64::from)));
}
