//! The library's front door.

mod check;
mod descriptions;

use irc::{Arrays, Builder, ElementType, Error, ErrorKind, Executable, Options, Program, Tensor};

use crate::support::{Scratch, inputs, parse};

const SCALE: &str = "mesh m = [dp = 2]\nfunc f(%x: f32[B@dp, 3] on m) { %y = mul(%x, 2.0) return %y }";

#[test]
fn one_executable_serves_several_threads_at_different_sizes() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Program, Executable, Error, Tensor)>();
    let program = parse(SCALE);
    let executable = program.compile(&Options::default()).unwrap();
    let run_at = |batch: usize| {
        let inputs = inputs(&program, &[("B", batch)]);
        let doubled: Vec<f64> = inputs.get("x").unwrap().to_f64().iter().map(|x| 2.0 * x).collect();
        (0..20).for_each(|_| assert_eq!(executable.run(&inputs).unwrap().get("y").unwrap().to_f64(), doubled));
    };
    std::thread::scope(|scope| {
        for batch in [0, 1, 5, 4000] {
            scope.spawn(move || run_at(batch));
        }
    });
}

#[test]
fn errors_have_kinds() {
    let executable = parse(SCALE).compile(&Options::default()).unwrap();
    assert_eq!(Program::parse("func").unwrap_err().kind(), ErrorKind::Syntax);
    assert_eq!(Program::open("absent.ir").unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(parse(SCALE).assume("B < 0").unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(executable.run(&Arrays::default()).unwrap_err().kind(), ErrorKind::Input);
}

#[test]
fn a_pin_must_have_its_values_type() {
    let mut b = Builder::new("f");
    b.mesh("m", &[("dp", 2)]).unwrap();
    let x = b.argument("x", b.parse_type("f32[B, 3]").unwrap()).unwrap();
    assert!(b.pin(x, "f32[B@dp, 4] on m").unwrap_err().message().contains("cannot be pinned"));
    b.pin(x, "f32[B@dp, 3] on m").unwrap();
    b.output("y", x).unwrap();
    assert_eq!(Program::from_builder(b).unwrap().type_of("y").unwrap().to_string(), "f32[B@dp, 3] on m");
}

#[test]
fn random_indices_are_in_range_and_cover_it() {
    let text = "func f(%ids: i64[50, 4], %table: f32[7, 2]) {
      %flat = reshape(%ids, shape = [200])
      %y = embedding(%flat, %table)
      return %y
    }";
    let ids = inputs(&parse(text), &[]).get("ids").unwrap().to_i64();
    assert_eq!((ids.iter().min(), ids.iter().max()), (Some(&0), Some(&6)));
}

#[test]
fn arrays_of_every_type_survive_a_file() {
    let scratch = Scratch::new();
    let names = ["f64", "f32", "f16", "bf16", "i64", "i32", "i16", "i8", "u64", "u32", "u16", "u8", "bool"];
    let tensor = |name| Tensor::from_f64(ElementType::from_name(name).unwrap(), &[2, 1], [0.0, 3.0]).unwrap();
    names.iter().map(|name| (*name, tensor(name))).collect::<Arrays>().write_npz(scratch.path("a.npz")).unwrap();
    let read = Arrays::read_npz(scratch.path("a.npz")).unwrap();
    for name in names {
        let stored = read.get(name).unwrap();
        assert_eq!((stored.shape(), stored.to_f64()), (&[2, 1][..], tensor(name).to_f64()));
        assert_eq!(stored.element().name(), if name == "bf16" { "f32" } else { name });
    }
}
