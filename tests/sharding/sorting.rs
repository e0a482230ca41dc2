//! Sorting, and the best few along a split dim.

use irc::{Arrays, ElementType, Options, Pass, Tensor};

use super::{after, on_mesh, traffic};
use crate::support::assert_right;

#[test]
fn each_rank_offers_only_its_best() {
    let body = "%best = argsort(%x, descending = true, count = 8) : i64[16, 8]! return %best";
    let program = on_mesh("tp = 8", "%x: f32[16, 32000@tp]!", body);
    assert_eq!(traffic(&program), ["all_gather(tp) 3584", "all_gather(tp) 1792"]);
}

#[test]
fn lanes_are_sorted_where_they_lie() {
    let program = on_mesh("dp = 3", "%x: f32[B@dp, 9]!", "%order = argsort(%x) return %order");
    assert_eq!(traffic(&program), [""; 0]);
    assert_right(&program, &[("B", 4)]);
}

#[test]
fn ties_are_broken_as_on_one_rank_whatever_the_blocks() {
    let numbers = [f64::NAN, f64::NEG_INFINITY, 1.0, f64::NEG_INFINITY, -0.0, f64::NAN, 0.0, 1.0, f64::INFINITY];
    for (element, name) in [(ElementType::F32, "f32"), (ElementType::I32, "i32")] {
        let body = "%least = argsort(%x, axis = 0, count = 4)
            %most = argsort(%x, axis = 0, count = 4, descending = true) return %least, %most";
        let program = on_mesh("a = 2, b = 3", &format!("%x: {name}[N@(a, b), 9]!"), body);
        let (local, compiled) = (after(Pass::Partition, &program), program.compile(&Options::default()).unwrap());
        assert_eq!(local.to_string().matches("dist.all_gather(").count(), 4);
        for size in [4, 5, 7, 40] {
            // Each column has its numbers in another order, and the first has only one.
            let values = (0..size * 9).map(|at| numbers[(at / 9 * (at % 9) + at % 9 / 3) % 9]);
            let inputs = Arrays::from_iter([("x", Tensor::from_f64(element, &[size, 9], values).unwrap())]);
            let expected = program.interpret(&inputs).unwrap();
            for results in [local.interpret(&inputs).unwrap(), compiled.run(&inputs).unwrap()] {
                for (name, expected) in expected.iter() {
                    assert_eq!(results.get(name).unwrap().to_i64(), expected.to_i64(), "{name} of {size}");
                }
            }
        }
        let too_few = Arrays::from_iter([("x", Tensor::from_f64(element, &[3, 9], [0.0; 27]).unwrap())]);
        assert!(compiled.run(&too_few).unwrap_err().to_string().contains("argsort %least"));
    }
}
