use irc::{Arrays, EngineKind, Options, Tensor};

use crate::support::{Scratch, parse};

/// Written by `numpy.savez_compressed`, each of the first three from the numbers 0 to 23.
const SAVED: &str = "tests/bad_input/as_numpy_saves.npz";

#[test]
fn arrays_are_read_as_numpy_saves_them() {
    let arrays = Arrays::read_npz(SAVED).unwrap();
    for name in ["fortran", "big_endian", "strided"] {
        let array = arrays.get(name).unwrap();
        assert_eq!((array.shape(), array.to_i64()), (&[2, 3, 4][..], (0..24).collect()), "{name}");
    }
    assert_eq!(arrays.get("scalar").unwrap().to_f64(), [2.5]);
    assert_eq!(arrays.get("empty").unwrap().shape(), [0, 3]);
}

#[test]
fn a_damaged_archive_is_refused_or_gives_the_same_numbers() {
    let (scratch, bytes, whole) = (Scratch::new(), std::fs::read(SAVED).unwrap(), Arrays::read_npz(SAVED).unwrap());
    let mut refused = 0;
    for position in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[position] ^= 0x14;
        let Ok(arrays) = Arrays::read_npz(scratch.write("damaged.npz", damaged)) else {
            refused += 1;
            continue;
        };
        for (name, array) in arrays.iter() {
            assert!(whole.get(name).ok().is_none_or(|sound| sound.bytes() == array.bytes()), "{name} at {position}");
        }
    }
    assert!(refused > bytes.len() / 3);
}

#[test]
fn wrong_inputs_name_the_argument_or_the_operation() {
    let program = parse(
        "func f(%ids: i64[B], %table: f32[3, 2*D], %scale: f32[B, 1]) {
          %rows = embedding(%ids, %table)
          %y = mul(%rows, %scale)
          return %y
        }",
    );
    let floats = |shape: &[usize]| Tensor::new(shape, vec![1f32; shape.iter().product()]).unwrap();
    let ids = |ids: [i64; 2]| Tensor::new(&[2], ids.to_vec()).unwrap();
    let cases = [
        ("idz", ids([0, 1]), "no argument `idz`; did you mean `ids`?"),
        ("ids", floats(&[2]), "%ids is i64, but its array is f32"),
        ("table", floats(&[3]), "%table has the shape [3], not 2 dims"),
        ("table", floats(&[4, 2]), "%table has the shape [4, 2], but dim 0 of [3, 2*D] must be 3"),
        ("table", floats(&[3, 5]), "dim 1 of %table has the size 5 for 2*D"),
        (
            "scale",
            floats(&[3, 1]),
            "%scale has the shape [3, 1], but dim 0 of [B, 1] must be 2 where B = 2 (dim 0 of %ids)",
        ),
        ("ids", ids([0, 3]), "embedding %rows: index 3"),
        ("ids", ids([-4, 0]), "embedding %rows: index -4"),
        ("ids", ids([i64::MIN, 0]), "embedding %rows: index"),
    ];
    for engine in [EngineKind::Interpreter, EngineKind::Jit] {
        let mut options = Options::default();
        options.engine = engine;
        let compiled = program.compile(&options).unwrap();
        for (name, array, cause) in &cases {
            let given =
                [("ids", ids([0, -1])), ("table", floats(&[3, 4])), ("scale", floats(&[2, 1])), (name, array.clone())];
            let message = compiled.run(&given.into_iter().collect()).unwrap_err().to_string();
            assert!(message.contains(cause), "{engine:?}: {message}");
        }
    }
}

#[test]
fn a_header_that_claims_gigabytes_is_refused() {
    use std::io::Write;

    let scratch = Scratch::new();
    let mut archive = zip::ZipWriter::new(std::fs::File::create(scratch.path("a.npz")).unwrap());
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{").unwrap();
    archive.finish().unwrap();
    assert!(Arrays::read_npz(scratch.path("a.npz")).unwrap_err().message().contains("header is over"));
}
