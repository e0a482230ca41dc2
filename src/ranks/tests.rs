use std::cell::Cell;

use super::*;
use crate::engine::Interpreter;
use crate::{Options, Pass, Program};

/// Counts the bytes that reach a rank.
struct Meter<'a>(&'a dyn Communicator, Cell<usize>);

impl Communicator for Meter<'_> {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>> {
        let received = self.0.exchange(messages, sources)?;
        self.1.set(self.1.get() + received.iter().map(Vec::len).sum::<usize>());
        Ok(received)
    }
}

fn loaded(from: &str, body: &str) -> (Program, Ranks, Tensor) {
    let text = format!("mesh m = [x = 2, y = 4]\nfunc f(%a: f32{from}) {{\n{body}\nreturn %next_a }}");
    let program =
        Program::parse(&text).and_then(|read| read.run_passes(&[Pass::Partition], &Options::default())).unwrap();
    let ranks = Ranks::load(program.function.clone(), &Interpreter(program.function.clone())).unwrap();
    (program, ranks, Tensor::new(&[16, 8], (0..128u8).map(f32::from).collect()).unwrap())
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
            let (rank, meter) = (link.rank(), Meter(link, Cell::new(0)));
            ranks.instances[rank].run(
                &ranks.on(rank, &bindings),
                &mut [Some(argument.blocks[rank].clone())],
                &meter,
            )?;
            Ok(meter.1.get() as i64)
        });
        assert_eq!(
            received.unwrap().into_iter().max(),
            program.stats().unwrap().comm_bytes.as_constant(),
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
