//! Long loops of small kernels, whose calls are repeated from a recording.

use irc::Options;

use crate::support::{assert_close, inputs, parse};

#[test]
fn a_loop_may_end_at_any_turn_of_its_cycle() {
    // Three values change places, one is written in place, and one is passed on untouched.
    let program = parse(
        "func f(%a: f32[5], %b: f32[5], %c: f32[5], %w: f32[5, 5], %rows: f32[T, 5]) {
           %zero = constant(shape = [], values = [0], dtype = i64)
           %starts = less(%zero, T)
           %n, %x, %y, %z, %same, %all = cf.while(%starts, %zero, %a, %b, %c, %a, %rows) {
             |%i: i64[], %p: f32[5], %q: f32[5], %r: f32[5], %kept: f32[5], %stack: f32[T, 5]|
             %m = matmul(%p, %w) %s = add(%m, %kept) %t = sin(%s) %half = mul(%t, 0.3)
             %written = scatter(%stack, %i, %half, axis = 0)
             %next = add(%i, 1) %more = less(%next, T)
             yield %more, %next, %q, %r, %half, %kept, %written
           }
           return %n, %x, %y, %z, %same, %all
         }",
    );
    let executable = program.compile(&Options::default()).unwrap();
    for turns in 0..30 {
        let inputs = inputs(&program, &[("T", turns)]);
        assert_close(
            &executable.run(&inputs).unwrap(),
            &program.interpret(&inputs).unwrap(),
            &format!("after {turns}"),
        );
    }
}
